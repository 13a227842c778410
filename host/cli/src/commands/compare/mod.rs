//! `wasched compare`: schedules one cluster under two sets of policies, or replays a recording under a new set.

mod runs;
mod side;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use wasched_recording::Recording;

use self::side::Side;
use super::offline_flags::OfflineFlags;
use crate::exit::bad_input;
use crate::html;
use crate::moves::{self, Move, PolicyDiff};
use crate::output::{Table, count, duration, percent, printable};
use crate::planning;
use crate::recording::{RECORDED_FLAGS, parse_time};
use crate::replay::{Replay, text};
use crate::run_result::{RunResult, Summary};

/// Schedule the same pods under two sets of policies, and show the outcomes side by side
///
/// --config, --plugin and the policies among the input apply to both sides. --baseline and --candidate add to one
/// side: a .wasm component, a file or directory of policies, or a KubeSchedulerConfiguration that replaces --config.
///
/// With --recording, the candidate is asked about each recorded decision, against the cluster as it was then. It
/// replaces the recorded policy of its name. Without one, the recording is held against its own outcomes.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched compare -f examples/clusters/shop --candidate examples/config/bin-packing.yaml
  wasched compare -f cluster.json --baseline old.wasm --candidate new.wasm --html report.html
  wasched compare --all-pods --candidate examples/config/bin-packing.yaml
  wasched compare --recording /var/lib/wasched/recording --candidate next.yaml --since 1h")]
pub struct Args {
    /// What the first side has: a component, policies or a configuration
    #[arg(long, value_name = "PATH")]
    baseline: Vec<PathBuf>,
    /// What the second side has instead
    #[arg(long, value_name = "PATH", required_unless_present_any = ["baseline", "recording"])]
    candidate: Vec<PathBuf>,
    /// Also place the running pods that have a controller afresh, except those of DaemonSets
    #[arg(long, conflicts_with = "recording")]
    all_pods: bool,
    /// Take the first side from what `run --record` kept there. Give it once for each replica
    #[arg(long, value_name = "DIR", conflicts_with_all = RECORDED_FLAGS, conflicts_with = "baseline")]
    recording: Vec<PathBuf>,
    /// With --recording, leave out the decisions before this time, or this long ago
    #[arg(long, value_name = "TIME", requires = "recording", value_parser = parse_time)]
    since: Option<i64>,
    /// With --recording, leave out the decisions after this time, or this long ago
    #[arg(long, value_name = "TIME", requires = "recording", value_parser = parse_time)]
    until: Option<i64>,
    #[command(flatten)]
    flags: OfflineFlags,
    #[command(flatten)]
    report: html::HtmlFlags,
}

#[derive(Serialize)]
struct Comparison<'a> {
    baseline: &'a RunResult,
    candidate: &'a RunResult,
    moved: Vec<Move<'a>>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if !self.recording.is_empty() {
            return self.compare_recorded();
        }
        let baseline = Side::read(&self.flags.rules, &self.baseline)?;
        let candidate = Side::read(&self.flags.rules, &self.candidate)?;
        let mut snapshot = self.flags.input.load()?;
        let mut scheduler = |side: &Side| side.rules.scheduler(&mut snapshot, &side.policies, &self.flags.cycles);
        let baseline_scheduler = scheduler(&baseline)?;
        let candidate_scheduler = scheduler(&candidate)?;
        let differences = PolicyDiff::between(&baseline_scheduler, &candidate_scheduler);
        snapshot.warn_of_incomplete_input();
        if self.all_pods {
            planning::unplace_workloads(&mut snapshot.world)?;
        }
        let runs = runs::run_both(&baseline_scheduler, candidate_scheduler, &mut snapshot.world)?;
        if runs.iter().all(|run| run.results.is_empty()) {
            let hint = if self.all_pods { "" } else { "; --all-pods places the running workloads afresh" };
            snapshot.warn_of_no_pods(hint);
        }

        let descriptions = [&baseline, &candidate].map(|Side { rules, policies }| {
            let files: BTreeSet<&str> = policies.iter().map(|policy| &*policy.origin.file).collect();
            files.into_iter().fold(rules.describe(), |text, file| format!("{text}, {file}"))
        });
        let comparison = Comparison {
            baseline: &runs[0],
            candidate: &runs[1],
            moved: moves::between(&runs[0], &runs[1], &differences),
        };
        self.flags.output.print(&comparison, || self.tables(&comparison, &descriptions))?;
        let side =
            |index: usize, name| html::Side { name, description: descriptions[index].clone(), run: &runs[index] };
        self.report.write(&[side(0, "Baseline"), side(1, "Candidate")], Some(&comparison.moved))?;
        Ok(ExitCode::SUCCESS)
    }

    fn compare_recorded(&self) -> anyhow::Result<ExitCode> {
        let recording = Recording::open(&self.recording).map_err(bad_input)?;
        let side = Side::read(&self.flags.rules, &self.candidate)?;
        let changes = side.into_changes(&recording, &self.flags.input)?;
        let since = self.since.unwrap_or(i64::MIN);
        let until = self.until.unwrap_or(i64::MAX);
        let replay = Replay::run(&recording, changes.as_ref(), since, until)?;
        let candidates = Vec::from_iter(self.candidate.iter().map(|path| path.display().to_string()));
        let candidate = if candidates.is_empty() {
            "the recorded policies, with this wasched's built-in plugins".into()
        } else {
            candidates.join(", ")
        };
        self.flags.output.print(&replay, || text::report(&replay, &candidate, self.flags.all))?;
        self.report.html.iter().try_for_each(|path| html::write_replay(path, &replay, &candidate))?;
        Ok(ExitCode::SUCCESS)
    }

    fn tables(&self, comparison: &Comparison<'_>, descriptions: &[String; 2]) -> String {
        let sides = [&comparison.baseline.summary, &comparison.candidate.summary];
        let mut parts =
            vec![format!("Baseline:  {}\nCandidate: {}\n", printable(&descriptions[0]), printable(&descriptions[1]))];

        let mut outcome = Table::new(["OUTCOME", ">BASELINE", ">CANDIDATE", ">CHANGE"]);
        let mut counts = |label: &str, number: fn(&Summary) -> usize| {
            let [before, after] = sides.map(number);
            let change = if before == after { String::new() } else { format!("{:+}", after as i64 - before as i64) };
            outcome.row([label, &before.to_string(), &after.to_string(), &change]);
        };
        counts("Pods placed", |summary| summary.placed);
        counts("Pods pending", |summary| summary.pending);
        counts("Pods preempted", |summary| summary.preempted);
        counts("Nodes used", |summary| summary.nodes_used);
        for resource in sides[0].allocation.keys() {
            let [before, after] = sides.map(|side| side.allocation[resource].share());
            let change = if before == after { String::new() } else { format!("{:+.1}", 100.0 * (after - before)) };
            outcome.row([format!("Requested {resource}"), percent(before), percent(after), change]);
        }
        parts.push(outcome.to_string());

        let mut time = Table::new(["TIME", ">BASELINE", ">CANDIDATE"]);
        for policy in sides.iter().flat_map(|side| side.policies.keys()).collect::<BTreeSet<_>>() {
            let [before, after] =
                sides.map(|side| side.policies.get(policy).map_or("-".into(), |own| duration(own.seconds)));
            time.row([policy, &before, &after]);
        }
        time.row(["Whole run", &duration(sides[0].scheduling_seconds), &duration(sides[1].scheduling_seconds)]);
        parts.push(time.to_string());

        if !comparison.moved.is_empty() {
            let mut causes = Table::new([">MOVES", "CAUSE"]).brief_unless(self.flags.all);
            moves::causes(&comparison.moved).iter().for_each(|(cause, count)| causes.row([&count.to_string(), *cause]));
            parts.push(causes.to_string());
            let mut moved = Table::new(["MOVED", "BASELINE", "CANDIDATE", "CAUSE"]).brief_unless(self.flags.all);
            comparison.moved.iter().for_each(|pod| moved.row(pod.cells()));
            parts.push(moved.to_string());
        }
        parts.push(format!(
            "{} of {} ended up elsewhere.\n",
            comparison.moved.len(),
            count(comparison.baseline.results.len(), "pod")
        ));
        parts.join("\n")
    }
}
