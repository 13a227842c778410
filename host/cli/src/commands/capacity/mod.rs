//! `wasched capacity`.
//!
//! Copies are placed one by one, through whole cycles, so the answer honours what no sum over nodes could: spreading,
//! anti-affinity, storage that nodes share, and any third party's policy.

mod copies;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitCode;

use serde::Serialize;
use wasched_cluster::{Cluster, Object, kind};
use wasched_engine::{Outcome, Scheduler};

use self::copies::Copies;
use crate::input::Input;
use crate::outcome::IgnoredFailures;
use crate::output::{Output, Progress, Table, count, printable};
use crate::rules::{Cycles, Rules};
use crate::simulate;

/// Count how many more such pods fit, where, and what stops the next
///
/// Copies of the pod are placed one after another, under every policy, until one does not fit. Nobody is preempted.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched capacity shop/web -f examples/clusters/shop --after-pending
  wasched capacity big-job -f cluster.json -f job.yaml -o json")]
pub struct Args {
    /// A pod, or a workload to take a pod of. It may be running or pending
    #[arg(value_name = "[NAMESPACE/]POD")]
    pod: String,
    /// First place all pending pods, as `schedule` does. Otherwise they take up no room
    #[arg(long)]
    after_pending: bool,
    /// Stop counting here
    #[arg(long, value_name = "NUMBER", default_value_t = 150_000)]
    max: usize,
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    cycles: Cycles,
    #[command(flatten)]
    output: Output,
    /// Show every row of long tables
    #[arg(long)]
    all: bool,
}

#[derive(Serialize)]
struct Report {
    pod: String,
    /// How many copies fit.
    count: usize,
    /// The nodes that take any, with how many.
    nodes: BTreeMap<String, usize>,
    /// Why the next does not fit; `None` if counting stopped at `--max`.
    message: Option<String>,
    /// Each reason that the next was given, with the number of nodes that gave it.
    reasons: BTreeMap<String, usize>,
    /// For each node, what keeps the next off it.
    #[serde(skip)]
    limits: BTreeMap<String, String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut snapshot = self.input.load()?;
        let mut scheduler = self.rules.scheduler(&mut snapshot, &[], &self.cycles)?;
        let mut cluster = snapshot.cluster();
        let original = snapshot.find_pod(&cluster, &self.pod)?;
        snapshot.warn_of_gaps(&cluster);
        let mut copies = Copies::of(&original, &cluster);
        let mut others_pending = 0;
        if self.after_pending {
            simulate::place(&mut scheduler, &mut cluster, snapshot.now);
        } else {
            // Its nomination would hold room against its own copies.
            if original.is_pending() {
                cluster.remove(kind::POD, original.key());
            }
            others_pending = cluster.pending_pods().len();
        }

        let report = self.fill(&mut scheduler, &mut cluster, &original, &mut copies, snapshot.now)?;
        self.output.print(&report, || self.tables(&report, others_pending))?;
        Ok(ExitCode::SUCCESS)
    }

    fn fill(
        &self,
        scheduler: &mut Scheduler,
        cluster: &mut Cluster,
        original: &Object,
        copies: &mut Copies,
        now: i64,
    ) -> anyhow::Result<Report> {
        let (nodes, reasons, limits) = Default::default();
        let mut report = Report { pod: original.key().to_string(), count: 0, nodes, message: None, reasons, limits };
        let (mut progress, mut ignored) = (Progress::new("Placing copies", None), IgnoredFailures::default());
        while report.count < self.max {
            let (claims, pod) = copies.next(cluster)?;
            for claim in claims {
                cluster.apply(claim);
            }
            let decision = scheduler.decide(cluster, &pod, now);
            ignored.warn(&pod, &decision);
            match decision.outcome {
                Outcome::Placed(placement) => {
                    placement.commit(cluster, &pod)?;
                    *report.nodes.entry(placement.node).or_default() += 1;
                    report.count += 1;
                    progress.advance();
                }
                Outcome::Pending(pending) => {
                    (report.message, report.reasons) = (Some(pending.summary), pending.reasons.into_iter().collect());
                    let nodes = scheduler.explain(cluster, &pod, now).nodes.into_iter();
                    let limits = nodes.filter_map(|node| Some((node.name, node.rejection?)));
                    report.limits = limits
                        .map(|(node, why)| (node, why.detail.unwrap_or_else(|| why.reasons.join(", "))))
                        .collect();
                    break;
                }
            }
        }
        Ok(report)
    }

    fn tables(&self, report: &Report, others_pending: usize) -> String {
        let (pod, nodes) = (printable(&report.pod), count(report.nodes.len(), "node"));
        let mut head = match (&report.message, report.count) {
            (None, most) => format!("At least {most} more like {pod} fit, on {nodes}; --max stopped the count.\n"),
            (Some(message), 0) => format!("No more like {pod} fit: {}\n", printable(message)),
            (Some(message), number) => {
                let fit = if number == 1 { "fits" } else { "fit" };
                format!("{number} more like {pod} {fit}, on {nodes}.\nThe next does not: {}\n", printable(message))
            }
        };
        if others_pending > 0 {
            head += &format!(
                "This leaves out {}; --after-pending places them first.\n",
                count(others_pending, "other pending pod")
            );
        }
        let mut rows: BTreeMap<&str, usize> = report.limits.keys().map(|node| (&**node, 0)).collect();
        rows.extend(report.nodes.iter().map(|(node, number)| (&**node, *number)));
        let mut rows: Vec<_> = rows.into_iter().collect();
        rows.sort_by_key(|&(_, number)| Reverse(number));
        if rows.is_empty() {
            return head;
        }
        let mut table = Table::new(["NODE", ">MORE", "WHAT STOPS THE NEXT"]).brief_unless(self.all);
        for (node, number) in rows {
            table.row([node, &number.to_string(), report.limits.get(node).map_or("", String::as_str)]);
        }
        format!("{head}\n{table}")
    }
}
