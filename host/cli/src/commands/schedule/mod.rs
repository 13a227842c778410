//! `wasched schedule`: places pending pods in a simulation, and answers `--drain` and `--grow`.

mod text;

use std::process::ExitCode;

use super::offline_flags::OfflineFlags;
use crate::live_input::{DAEMON_SETS, JOBS, QUOTAS};
use crate::planning::{self, Grower};
use crate::run_result::{self, RunResult};
use crate::simulation::Simulation;
use crate::{exit, html};

/// Place the pending pods of a cluster, a dump or manifests, and change nothing
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched schedule -f examples/clusters/shop
  helm template ./chart | wasched schedule -f cluster.json -f - --fail-on-pending
  wasched schedule --drain topology.kubernetes.io/zone=eu-west-1a
  wasched schedule -f cluster.json -f release.yaml --grow worker-1
  wasched schedule -f cluster.json --config scheduler.yaml --plugin mine.wasm --html report.html")]
pub struct Args {
    /// Take these nodes away, and place their pods again: a name, or a label selector such as zone=a. May be repeated
    #[arg(long, value_name = "NODES")]
    drain: Vec<String>,
    /// Add copies of this node, with its DaemonSets' pods, for as long as they help
    #[arg(long, value_name = "NODE")]
    grow: Option<String>,
    #[command(flatten)]
    flags: OfflineFlags,
    #[command(flatten)]
    report: html::HtmlFlags,
    /// Exit with status 3 if any pod is left pending, an object would be refused, or a drain would lose a pod or hang
    #[arg(long)]
    fail_on_pending: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (mut snapshot, mut scheduler) = self.flags.load()?;
        if !self.drain.is_empty() {
            snapshot.include_optional(&[QUOTAS, JOBS]);
        }
        if self.grow.is_some() {
            snapshot.include_optional(&[DAEMON_SETS]);
        }
        snapshot.warn_of_incomplete_input();
        let run = self.simulate(&mut Simulation::new(&mut scheduler, &mut snapshot.world))?;
        if run.results.is_empty() && run.drain.is_none() {
            snapshot.warn_of_no_pods("");
        }

        self.flags.output.print(&run, || text::describe(&run, self.flags.all))?;
        self.report
            .write(&[html::Side { name: "Policies", description: self.flags.rules.describe(), run: &run }], None)?;
        Ok(if self.fail_on_pending && !run.is_complete() { exit::FINDINGS.into() } else { ExitCode::SUCCESS })
    }

    fn simulate(&self, simulation: &mut Simulation<'_>) -> anyhow::Result<RunResult> {
        let cluster = simulation.cluster();
        let drained_nodes = planning::select_nodes(cluster, "--drain", &self.drain)?;
        let model = self.grow.as_ref().map(|name| planning::find_node(cluster, "--grow", name)).transpose()?;
        let mut grower = model.map(|node| Grower::new(simulation.world, node));
        // `--drain` and `--grow` ask whether every pod runs in the end, and that includes the replacements of victims.
        simulation.replaces_victims = grower.is_some() || !drained_nodes.is_empty();

        let mut place = |simulation: &mut Simulation<'_>| match &mut grower {
            Some(grower) => grower.grow(simulation),
            None => simulation.settle(),
        };
        let drained = if drained_nodes.is_empty() {
            place(simulation)?;
            None
        } else {
            Some(planning::drain(simulation, drained_nodes, place)?)
        };
        simulation.warn_of_refusals_and_stuck_rollouts();
        let mut run = run_result::summarize(simulation);
        run.drain = drained.map(|drained| drained.report(simulation));
        run.growth = grower.map(|grower| grower.report(simulation)).transpose()?;
        run.summary.nodes_added = run.growth.as_ref().map(|growth| growth.nodes.len());
        Ok(run)
    }
}
