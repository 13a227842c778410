//! `wasched capacity`: counts how many more copies of a pod or a gang fit.
//!
//! Each copy goes through a whole scheduling cycle, so the count honours what no sum over nodes could: spreading,
//! anti-affinity, shared storage and third parties' policies. Another order of placements might fit more copies.

mod gangs;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;
use wasched_cluster::{FieldError, Object, kind};
use wasched_engine::{Decision, Outcome, Scheduler};
use wasched_manifests::{Copies, PodCopy};

use self::gangs::GangCopies;
use super::offline_flags::OfflineFlags;
use crate::live_input::QUOTAS;
use crate::output::{self, Progress, Table, count, printable};
use crate::pod_result::IgnoredFailures;
use crate::simulation::Simulation;
use crate::world::World;

/// Count how many more such pods fit, where, and what stops the next
///
/// Copies of the pod are placed one after another, under every policy, until one does not fit. Nobody is preempted.
/// For a member of a gang, whole gangs are counted.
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
    flags: OfflineFlags,
}

/// The pod or the gang that is copied.
enum Model {
    Pod(Copies),
    Gang(GangCopies),
}

impl Model {
    fn gang_size(&self) -> Option<usize> {
        if let Self::Gang(gang) = self { Some(gang.size()) } else { None }
    }

    /// Makes the pods of the next copy.
    fn next_pods(&mut self, world: &World) -> Vec<PodCopy> {
        match self {
            Self::Gang(gang) => gang.next_members(&world.cluster),
            Self::Pod(copies) => vec![copies.next_in(&world.cluster)],
        }
    }

    /// Adds the pods of one copy to the cluster, and places them if they fit. Returns each pod with its decision.
    fn place(
        &self,
        scheduler: &mut Scheduler,
        world: &mut World,
        copies: Vec<PodCopy>,
    ) -> Result<Vec<(Arc<Object>, Decision)>, FieldError> {
        let World { cluster, control_plane, now } = world;
        let pods: Result<Vec<_>, _> = copies.into_iter().map(|copy| control_plane.add_copy(cluster, copy)).collect();
        let Some(pod) = pods?.pop() else { return Ok(Vec::new()) };
        if let Self::Gang(gang) = self {
            return gang.place(scheduler, cluster, &pod, *now);
        }
        let decision = scheduler.decide(cluster, &pod, *now);
        if let Outcome::Placed(placement) = &decision.outcome {
            placement.commit(cluster, &pod)?;
        }
        Ok(vec![(pod, decision)])
    }
}

#[derive(Default, Serialize)]
struct Report {
    pod: String,
    /// The number of pods in the pod's gang, if it is in one. Each copy is then a whole gang.
    #[serde(skip_serializing_if = "Option::is_none")]
    gang_size: Option<usize>,
    /// How many copies fit.
    count: usize,
    /// How many new pods each node takes. Nodes that take none are left out.
    nodes: BTreeMap<String, usize>,
    /// Why the next copy does not fit, or `None` if `--max` stopped the count.
    message: Option<String>,
    /// Each reason for which nodes rejected the next copy, with the number of those nodes.
    reasons: BTreeMap<String, usize>,
    /// Why each node rejects the next copy.
    #[serde(skip)]
    limits: BTreeMap<String, String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (mut snapshot, mut scheduler) = self.flags.load()?;
        snapshot.include_optional(&[QUOTAS]);
        let original = snapshot.find_pod(&self.pod)?;
        snapshot.warn_of_incomplete_input();
        let world = &mut snapshot.world;
        let mut model = match GangCopies::of(&mut scheduler, &mut world.cluster, &original, world.now)? {
            Some(gang) => Model::Gang(gang),
            None => Model::Pod(Copies::of(&original, &world.cluster)),
        };
        let mut simulation = Simulation::new(&mut scheduler, world);
        if self.after_pending {
            simulation.settle()?;
            simulation.warn_of_refusals_and_stuck_rollouts();
        } else {
            simulation.place_new_daemon_pods(original.key())?;
            world.control_plane.refusal_warnings().iter().for_each(output::warning);
            leave_out_pending(world, &original);
        }
        if let Model::Gang(gang) = &model {
            gang.set_original_aside(&mut world.cluster)?;
        }
        let others_pending = if self.after_pending { 0 } else { world.cluster.pending_pods().len() };

        let report = self.fill(&mut scheduler, world, &original, &mut model)?;
        self.flags.output.print(&report, || self.tables(&report, others_pending))?;
        Ok(ExitCode::SUCCESS)
    }

    /// Places copies until one does not fit, a quota refuses it, or `--max` is reached.
    fn fill(
        &self,
        scheduler: &mut Scheduler,
        world: &mut World,
        original: &Object,
        model: &mut Model,
    ) -> anyhow::Result<Report> {
        let mut report = Report { pod: original.key().to_string(), gang_size: model.gang_size(), ..Report::default() };
        let mut progress = Progress::new("Placing copies", None);
        let mut ignored = IgnoredFailures::default();
        while report.count < self.max {
            let copies = model.next_pods(world);
            if let Err(message) = copies.iter().try_for_each(|copy| world.control_plane.charge_quota(copy)) {
                report.message = Some(message);
                return Ok(report);
            }
            let decisions = model.place(scheduler, world, copies)?;
            decisions.iter().for_each(|(pod, decision)| ignored.warn(pod, decision));
            for (pod, decision) in &decisions {
                let Outcome::Pending(pending) = &decision.outcome else { continue };
                report.message = Some(pending.summary.clone());
                report.reasons = pending.reasons.iter().cloned().collect();
                for node in scheduler.explain(&mut world.cluster, pod, world.now).nodes {
                    let Some(rejection) = node.rejection else { continue };
                    let why = rejection.detail.unwrap_or_else(|| rejection.reasons.join(", "));
                    report.limits.insert(node.name, why);
                }
                return Ok(report);
            }
            for node in decisions.iter().filter_map(|(_, decision)| decision.outcome.node()) {
                *report.nodes.entry(node.to_owned()).or_default() += 1;
            }
            report.count += 1;
            progress.advance();
        }
        Ok(report)
    }

    fn tables(&self, report: &Report, others_pending: usize) -> String {
        let pod = match report.gang_size {
            Some(size) => format!("the gang of {} ({})", printable(&report.pod), count(size, "pod")),
            None => printable(&report.pod).to_string(),
        };
        let nodes = count(report.nodes.len(), "node");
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
        let mut table = Table::new(["NODE", ">MORE", "WHAT STOPS THE NEXT"]).brief_unless(self.flags.all);
        for (node, number) in rows {
            table.row([node, &number.to_string(), report.limits.get(node).map_or("", String::as_str)]);
        }
        format!("{head}\n{table}")
    }
}

/// Releases the quota that pending pods use, since they take no room on nodes either.
fn leave_out_pending(world: &mut World, original: &Object) {
    for pod in world.cluster.pending_pods() {
        world.control_plane.release_quota_of(&world.cluster, &pod);
    }
    if original.is_pending() {
        // The original's nomination would hold room that its copies could use.
        world.cluster.remove(kind::POD, original.key());
    }
}
