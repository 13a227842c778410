//! One offline run over all pending pods, and what it came to.

use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use serde::Serialize;
use wasched_cluster::Cluster;
use wasched_driver::{Settled, place_pending};
use wasched_engine::{Outcome, PendingKind, Scheduler};

use crate::devices::{self, DeviceUse};
use crate::outcome::{IgnoredFailures, PodResult};
use crate::output::Progress;
use crate::usage::{self, Allocation, NodeUse};

#[derive(Serialize)]
pub struct Run {
    /// In the order of the queue.
    pub results: Vec<PodResult>,
    pub summary: Summary,
    #[serde(skip)]
    pub nodes: Vec<NodeUse>,
}

#[derive(Serialize)]
pub struct Summary {
    pub placed: usize,
    pub pending: usize,
    pub preempted: usize,
    /// Without loading and compiling.
    pub scheduling_seconds: f64,
    pub nodes: usize,
    pub nodes_used: usize,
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

/// A pod that two runs treat differently.
#[derive(Serialize)]
pub struct Move<'a> {
    pod: &'a str,
    baseline: Option<&'a str>,
    candidate: Option<&'a str>,
}

/// Places the pending pods, with progress and warnings on standard error.
pub fn place(scheduler: &mut Scheduler, cluster: &mut Cluster, now: i64) -> (Vec<Settled>, f64) {
    let mut progress = Progress::new("Scheduling pods", Some(cluster.pending_pods().len()));
    let started = Instant::now();
    let settled = place_pending(scheduler, cluster, now, || progress.advance());
    let seconds = started.elapsed().as_secs_f64();
    drop(progress);
    let mut ignored = IgnoredFailures::default();
    settled.iter().for_each(|settled| ignored.warn(&settled.pod, &settled.decision));
    (settled, seconds)
}

/// As [`place`], and sums up.
pub fn run(scheduler: &mut Scheduler, cluster: &mut Cluster, now: i64) -> Run {
    let (settled, scheduling_seconds) = place(scheduler, cluster, now);
    let evictors: HashMap<_, _> =
        settled.iter().flat_map(|by| by.victims.iter().map(|victim| (victim.key(), by.pod.key()))).collect();
    let mut reasons = BTreeMap::new();
    let mut results = Vec::new();
    for Settled { pod, decision, victims } in &settled {
        let mut result = PodResult::new(pod, decision, victims);
        let own = match &decision.outcome {
            Outcome::Pending(pending) if pending.kind == PendingKind::PolicyFailed && !pending.policies.is_empty() => {
                vec![format!("plugin {} failed", pending.policies[0].name)]
            }
            Outcome::Pending(pending) if pending.reasons.is_empty() => vec![pending.summary.clone()],
            Outcome::Pending(pending) => pending.reasons.iter().map(|(reason, _)| reason.clone()).collect(),
            // A pod of higher priority that had to wait for another can evict one that this same run placed.
            Outcome::Placed(_) if evictors.contains_key(pod.key()) => {
                result.message = Some(format!("placed, and then preempted by {}", evictors[pod.key()]));
                result.node = None;
                result.annotations.clear();
                result.devices.clear();
                vec!["preempted".to_owned()]
            }
            Outcome::Placed(_) => Vec::new(),
        };
        own.into_iter().for_each(|reason| *reasons.entry(reason).or_default() += 1);
        results.push(result);
    }

    let mut policies = BTreeMap::<String, Cost>::new();
    for (policy, _, stats) in scheduler.stats() {
        let cost = policies.entry(policy.title().into_owned()).or_default();
        cost.seconds += stats.time.as_secs_f64();
        cost.calls += stats.calls;
        cost.failures += stats.failures;
    }
    let nodes = usage::nodes(cluster);
    let placed = results.iter().filter(|result| result.node.is_some()).count();
    let summary = Summary {
        placed,
        pending: results.len() - placed,
        preempted: evictors.len(),
        scheduling_seconds,
        nodes: nodes.len(),
        nodes_used: nodes.iter().filter(|node| node.is_used).count(),
        allocation: usage::totals(&nodes),
        devices: devices::usage(cluster),
        reasons,
        policies,
    };
    Run { results, summary, nodes }
}

impl Run {
    /// Each placed pod with its node and notes.
    pub fn placements(&self) -> impl Iterator<Item = [String; 3]> {
        self.results
            .iter()
            .filter_map(|result| Some([result.pod.clone(), result.node.clone()?, result.notes().join("; ")]))
    }

    /// Each message that pending pods have, commonest first, after those pods: `shop/web-0 and 2 more`.
    pub fn pending_groups(&self) -> Vec<(String, &str)> {
        let mut groups: Vec<(&str, usize, &str)> = Vec::new();
        let mut by_message = HashMap::new();
        for (pod, message) in self.results.iter().filter_map(|result| Some((&*result.pod, result.message.as_deref()?)))
        {
            let index = *by_message.entry(message).or_insert(groups.len());
            match groups.get_mut(index) {
                Some((_, others, _)) => *others += 1,
                None => groups.push((pod, 0, message)),
            }
        }
        groups.sort_by_key(|&(_, others, _)| std::cmp::Reverse(others));
        let pods =
            |first: &str, others| if others == 0 { first.to_owned() } else { format!("{first} and {others} more") };
        groups.into_iter().map(|(first, others, message)| (pods(first, others), message)).collect()
    }
}

/// The runs are of one snapshot, so their results are in the same order.
pub fn moves<'a>(baseline: &'a Run, candidate: &'a Run) -> Vec<Move<'a>> {
    let differing = baseline.results.iter().zip(&candidate.results).filter(|(before, after)| before.node != after.node);
    differing
        .map(|(before, after)| Move {
            pod: &before.pod,
            baseline: before.node.as_deref(),
            candidate: after.node.as_deref(),
        })
        .collect()
}

impl Move<'_> {
    pub fn cells(&self) -> [&str; 3] {
        [self.pod, self.baseline.unwrap_or("(pending)"), self.candidate.unwrap_or("(pending)")]
    }
}
