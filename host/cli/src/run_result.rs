//! The result of simulating all pending pods once, which `schedule` prints and `compare` prints for each side.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use wasched_cluster::kind;
use wasched_driver::Settled;
use wasched_engine::{Outcome, PendingKind};

use crate::devices::{self, DeviceUse};
use crate::output::by_message;
use crate::planning::{Drain, Growth};
use crate::pod_result::PodResult;
use crate::simulation::Simulation;
use crate::usage::{self, Allocation, NodeUse};

#[derive(Serialize)]
pub struct RunResult {
    /// One result for each pending pod, in the order of the queue.
    pub results: Vec<PodResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<Refused>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain: Option<Drain>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<Growth>,
    pub summary: Summary,
    #[serde(skip)]
    pub nodes: Vec<NodeUse>,
}

/// An object that the API server would not create.
#[derive(Serialize)]
pub struct Refused {
    pub kind: &'static str,
    /// As `namespace/name`.
    pub name: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct Summary {
    pub placed: usize,
    pub pending: usize,
    pub preempted: usize,
    pub refused: usize,
    /// The time spent scheduling, without loading and compiling.
    pub scheduling_seconds: f64,
    pub nodes: usize,
    pub nodes_used: usize,
    /// How many of `nodes` were added by `--grow`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes_added: Option<usize>,
    pub allocation: BTreeMap<String, Allocation>,
    /// The devices of each driver.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, DeviceUse>,
    /// For each reason, the number of pending pods that were given it.
    pub reasons: BTreeMap<String, usize>,
    pub policies: BTreeMap<String, Cost>,
}

/// The cost of all the hooks of one policy.
#[derive(Default, Serialize)]
pub struct Cost {
    pub seconds: f64,
    pub calls: u64,
    pub failures: u64,
}

/// Builds the result of a simulation that has finished.
pub fn summarize(simulation: &Simulation<'_>) -> RunResult {
    let Simulation { scheduler, world, settled, .. } = simulation;
    let cluster = &world.cluster;
    let evictors: HashMap<_, _> =
        settled.iter().flat_map(|by| by.victims.iter().map(|victim| (victim.key(), by.pod.key()))).collect();
    let mut reasons = BTreeMap::new();
    let mut results = Vec::new();
    for Settled { pod, decision, victims } in settled {
        let is_gone = cluster.get(kind::POD, pod.key()).is_none();
        if is_gone && !evictors.contains_key(pod.key()) {
            // A rollout has replaced it, or its node was drained.
            continue;
        }
        let mut result = PodResult::new(pod, decision, victims);
        result.reasons = match &decision.outcome {
            Outcome::Pending(pending) if pending.kind == PendingKind::PolicyFailed && !pending.policies.is_empty() => {
                vec![format!("plugin {} failed", pending.policies[0].name)]
            }
            Outcome::Pending(pending) if pending.reasons.is_empty() => vec![pending.summary.clone()],
            Outcome::Pending(pending) => pending.reasons.iter().map(|(reason, _)| reason.clone()).collect(),
            // A pod of higher priority that had to wait for another can evict one that this same run placed.
            Outcome::Placed(_) if is_gone => {
                result.message = Some(format!("placed, and then preempted by {}", evictors[pod.key()]));
                result.node = None;
                result.passed_over = None;
                result.annotations.clear();
                result.devices.clear();
                vec!["preempted".to_owned()]
            }
            Outcome::Placed(_) => Vec::new(),
        };
        result.reasons.iter().for_each(|reason| *reasons.entry(reason.clone()).or_default() += 1);
        results.push(result);
    }

    let mut policies = BTreeMap::<String, Cost>::new();
    for (policy, _, stats) in scheduler.stats() {
        let cost = policies.entry(policy.title().into_owned()).or_default();
        cost.seconds += stats.time.as_secs_f64();
        cost.calls += stats.calls;
        cost.failures += stats.failures;
    }
    let refused = world.control_plane.refusals().iter().map(|refusal| Refused {
        kind: refusal.kind,
        name: refusal.key.to_string(),
        message: refusal.message.clone(),
    });
    let refused: Vec<Refused> = refused.collect();
    let nodes = usage::nodes(cluster);
    let placed = results.iter().filter(|result| result.node.is_some()).count();
    let summary = Summary {
        placed,
        pending: results.len() - placed,
        preempted: evictors.len(),
        refused: refused.len(),
        scheduling_seconds: simulation.seconds,
        nodes: nodes.len(),
        nodes_used: nodes.iter().filter(|node| node.is_used).count(),
        nodes_added: None,
        allocation: usage::totals(&nodes),
        devices: devices::usage(cluster),
        reasons,
        policies,
    };
    RunResult { results, refused, drain: None, growth: None, summary, nodes }
}

impl RunResult {
    /// Whether every pod is placed, no object is refused and any drain would finish. `--fail-on-pending` fails
    /// otherwise.
    pub fn is_complete(&self) -> bool {
        self.summary.pending == 0 && self.refused.is_empty() && self.drain.as_ref().is_none_or(Drain::is_possible)
    }

    /// Groups the refused objects by message, commonest first. A group is named like `Pod shop/web-0 and 2 more`.
    pub fn refused_groups(&self) -> Vec<(String, &str)> {
        by_message(self.refused.iter().map(|refused| (format!("{} {}", refused.kind, refused.name), &*refused.message)))
    }

    /// Each placed pod with its node and notes.
    pub fn placements(&self) -> impl Iterator<Item = [String; 3]> {
        self.results
            .iter()
            .filter_map(|result| Some([result.pod.clone(), result.node.clone()?, result.notes().join("; ")]))
    }

    /// Groups the pending pods by message, commonest first. A group is named like `shop/web-0 and 2 more`.
    pub fn pending_groups(&self) -> Vec<(String, &str)> {
        by_message(self.results.iter().filter_map(|result| Some((result.pod.clone(), result.message.as_deref()?))))
    }
}
