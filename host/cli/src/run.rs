//! One offline run over all pending pods, and what it came to.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use wasched_cluster::kind;
use wasched_driver::Settled;
use wasched_engine::{Outcome, PendingKind};

use crate::devices::{self, DeviceUse};
use crate::outcome::PodResult;
use crate::output::by_message;
use crate::questions::{Drain, Growth};
use crate::simulation::Simulation;
use crate::usage::{self, Allocation, NodeUse};

#[derive(Serialize)]
pub struct Run {
    /// In the order of the queue.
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
    /// Without loading and compiling.
    pub scheduling_seconds: f64,
    pub nodes: usize,
    pub nodes_used: usize,
    /// With `--grow`. They are among `nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes_added: Option<usize>,
    pub allocation: BTreeMap<String, Allocation>,
    /// By driver.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, DeviceUse>,
    /// For each reason, the number of pending pods that were given it.
    pub reasons: BTreeMap<String, usize>,
    pub policies: BTreeMap<String, Cost>,
}

/// What a policy's hooks took together.
#[derive(Default, Serialize)]
pub struct Cost {
    pub seconds: f64,
    pub calls: u64,
    pub failures: u64,
}

/// Sums up a simulation that has settled.
pub fn sum_up(simulation: &Simulation<'_>) -> Run {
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
    Run { results, refused, drain: None, growth: None, summary, nodes }
}

impl Run {
    /// Whether all that was asked for would happen.
    pub fn is_complete(&self) -> bool {
        self.summary.pending == 0 && self.refused.is_empty() && self.drain.as_ref().is_none_or(Drain::is_possible)
    }

    /// Each message that refused objects have, commonest first, after those objects: `Pod shop/web-0 and 2 more`.
    pub fn refused_groups(&self) -> Vec<(String, &str)> {
        by_message(self.refused.iter().map(|refused| (format!("{} {}", refused.kind, refused.name), &*refused.message)))
    }

    /// Each placed pod with its node and notes.
    pub fn placements(&self) -> impl Iterator<Item = [String; 3]> {
        self.results
            .iter()
            .filter_map(|result| Some([result.pod.clone(), result.node.clone()?, result.notes().join("; ")]))
    }

    /// Each message that pending pods have, commonest first, after those pods: `shop/web-0 and 2 more`.
    pub fn pending_groups(&self) -> Vec<(String, &str)> {
        by_message(self.results.iter().filter_map(|result| Some((result.pod.clone(), result.message.as_deref()?))))
    }
}
