//! `wasched explain`: shows each node's verdict and scores for one pod.

mod history;
mod past_decision;
mod trace;
mod verdicts;

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;
use wasched_cluster::{Object, kind};
use wasched_driver::queue_order;
use wasched_engine::{Grouping, Scheduler};

use self::history::HistoryQuery;
use self::verdicts::Verdicts;
use super::offline_flags::OfflineFlags;
use crate::output::{self, count, paragraph};
use crate::pod_result::{IgnoredFailures, PodResult};
use crate::recording::{RECORDED_FLAGS, parse_time};
use crate::simulation::Simulation;
use crate::world::World;

/// Show each node's verdict and scores for one pod, against the cluster as it stands or as it was recorded
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched explain shop/recommender -f examples/clusters/shop
  wasched explain web -n shop -f cluster.json -f web.yaml -o json
  wasched explain web -f cluster.json -f policy.yaml --trace=my-policy
  wasched explain shop/web-7d4b9-x2x8p --recording /var/lib/wasched/recording")]
pub struct Args {
    /// A pod, or a workload to take a pod of. One that has a node is judged as if it had none
    #[arg(value_name = "[NAMESPACE/]POD")]
    pod: String,
    /// First place the pending pods that are ahead of it in the queue, as `schedule` does
    #[arg(long)]
    after_pending: bool,
    /// Show the decision as it was made, from what `run --record` kept there. Give it once for each replica
    #[arg(
        long,
        value_name = "DIR",
        conflicts_with_all = RECORDED_FLAGS,
        conflicts_with_all = ["after_pending", "files", "kubeconfig", "context", "policy_settings"]
    )]
    recording: Vec<PathBuf>,
    /// With --recording, go by what had happened at this time, or this long ago
    #[arg(long, value_name = "TIME", requires = "recording", value_parser = parse_time)]
    at: Option<i64>,
    #[command(flatten)]
    flags: OfflineFlags,
    /// List each plugin's reads with their answers; --trace=NAME lists one plugin's
    #[arg(long, value_name = "PLUGIN", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    trace: Option<String>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    result: PodResult,
    #[serde(flatten)]
    verdicts: Verdicts,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        if !self.recording.is_empty() {
            return self.explain_recorded();
        }
        let (mut snapshot, mut scheduler) = self.flags.load()?;
        let given = snapshot.find_pod(&self.pod)?;
        snapshot.warn_of_incomplete_input();
        if let Some(node) = given.node_name() {
            output::note(format_args!("note: {} is on {node}; this is how it would be placed anew", given.key()));
        }
        let world = &mut snapshot.world;
        let pod = given.on_node(None);
        world.cluster.apply(pod.clone());
        Simulation::new(&mut scheduler, world).place_new_daemon_pods(pod.key())?;
        if self.after_pending {
            place_pods_ahead_of(&mut scheduler, world, &pod)?;
        }
        world.control_plane.refusal_warnings().iter().for_each(output::warning);

        let explanation = scheduler.explain(&mut world.cluster, &pod, world.now);
        IgnoredFailures::default().warn(&pod, &explanation.decision);
        let result = PodResult::new(&pod, &explanation.decision, &[]);
        let report = Report { result, verdicts: Verdicts::new(explanation, self.trace.as_deref())? };
        self.flags.output.print(&report, || self.tables(&report))?;
        Ok(ExitCode::SUCCESS)
    }

    fn explain_recorded(&self) -> anyhow::Result<ExitCode> {
        let namespace = self.flags.input.namespace().unwrap_or("default");
        let (namespace, name) = self.pod.split_once('/').unwrap_or((namespace, &self.pod));
        let query = HistoryQuery {
            directories: &self.recording,
            namespace,
            name,
            until: self.at,
            traced: self.trace.as_deref(),
        };
        let history = query.look_up()?;
        self.flags.output.print(&history, || history.text(self.flags.all))?;
        Ok(ExitCode::SUCCESS)
    }

    fn tables(&self, Report { result, verdicts }: &Report) -> String {
        let PodResult { pod, node, message, .. } = result;
        let mut lines = vec![match node {
            Some(node) => {
                let nodes = count(verdicts.nodes.len(), "node");
                format!("{pod} goes to {node}; it fits {} of {nodes}.", verdicts.feasible.len())
            }
            None => format!("{pod} stays pending: {}", message.as_deref().unwrap_or_default()),
        }];
        if let Some((node, victims)) = verdicts.preemption() {
            lines.push(format!("  to make room on {node}, preemption would evict {}", victims.join(", ")));
        }
        lines.extend(result.notes().iter().map(|note| format!("  {note}")));
        [vec![paragraph(lines)], verdicts.paragraphs(node.as_deref(), self.flags.all)].concat().join("\n")
    }
}

/// Places the pending pods that come before `pod` in the queue, and leaves the others pending.
fn place_pods_ahead_of(scheduler: &mut Scheduler, world: &mut World, pod: &Object) -> anyhow::Result<()> {
    let cluster = &mut world.cluster;
    let mut queue = cluster.pending_pods();
    queue.sort_by_key(|pod| queue_order(pod));
    // A pod's turn is (priority, is not in a partly bound gang, position). All members of a gang share the turn of its
    // first member, and a partly bound gang goes before the other pods of its priority.
    let mut turns = HashMap::new();
    for (index, other) in queue.iter().enumerate() {
        if turns.contains_key(other.key()) {
            continue;
        }
        let (priority, _) = queue_order(other);
        match scheduler.grouping(cluster, other, world.now) {
            Grouping::Gang(gang) => {
                let turn = (priority, !gang.is_partly_bound(), index);
                turns.extend(gang.members.iter().map(|member| (member.key().clone(), turn)));
            }
            Grouping::Single(_) | Grouping::Unknown(_) => {
                turns.insert(other.key().clone(), (priority, true, index));
            }
        }
    }
    let own_turn = turns.get(pod.key());
    let is_behind = |other: &Arc<Object>| own_turn.is_some() && turns.get(other.key()) >= own_turn;
    let behind: Vec<_> = queue.into_iter().filter(is_behind).collect();
    for other in &behind {
        cluster.remove(kind::POD, other.key());
    }
    Simulation::new(scheduler, world).settle()?;
    for other in behind {
        world.cluster.apply(other);
    }
    Ok(())
}
