//! Places every pending pod of a snapshot, as a scheduler would that was left to run until nothing more moved.

use std::cmp::Reverse;
use std::sync::Arc;

use wasched_cluster::{Cluster, Object, kind};

use crate::{Decision, Nomination, Outcome, Pending, PendingKind, Scheduler, Wait, assume};

/// What became of one pending pod.
#[derive(Debug)]
pub struct Settled {
    /// The pod as it was given.
    pub pod: Arc<Object>,
    /// Its last decision.
    pub decision: Decision,
    /// The pods that were evicted for it. They are gone from the cluster.
    pub victims: Vec<Arc<Object>>,
}

/// Sorts pods from the first to be scheduled: by priority, then by age. Pods that were never applied come last.
pub fn queue_order(pod: &Object) -> impl Ord + use<> {
    (Reverse(pod.pod().priority), pod.created().unwrap_or(i64::MAX))
}

/// Places the cluster's pending pods, in [`queue_order`] and then in order of arrival, and returns them in that order.
///
/// Victims of preemption leave at once. A pod that stays pending is tried again if a later placement changes something
/// that its rejecters read. `progress` is called once per pod, after its first attempt.
pub fn place_pending(
    scheduler: &mut Scheduler,
    cluster: &mut Cluster,
    now: i64,
    mut progress: impl FnMut(&Settled),
) -> Vec<Settled> {
    let mut pods = cluster.pending_pods();
    pods.sort_by_key(|pod| queue_order(pod));
    let mut results = Vec::with_capacity(pods.len());
    for pod in pods {
        let mut victims = Vec::new();
        let decision = attempt(scheduler, cluster, &pod, now, &mut victims);
        results.push(Settled { pod, decision, victims });
        results.last().into_iter().for_each(&mut progress);
    }
    // Every round but the last places a pod, so this ends.
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for Settled { pod, decision, victims } in &mut results {
            if let Outcome::Pending(pending) = &mut decision.outcome
                && pending.wait.is_over(cluster, now)
            {
                *decision = attempt(scheduler, cluster, pod, now, victims);
                moved |= matches!(decision.outcome, Outcome::Placed(_));
            }
        }
    }
    results
}

fn attempt(
    scheduler: &mut Scheduler,
    cluster: &mut Cluster,
    pod: &Arc<Object>,
    now: i64,
    evicted: &mut Vec<Arc<Object>>,
) -> Decision {
    let current = |cluster: &Cluster| cluster.get(kind::POD, pod.key()).unwrap_or(pod).clone();
    let mut decision = scheduler.decide(cluster, &current(cluster), now);
    if let Outcome::Pending(Pending { nomination: Nomination::Node { node, victims }, .. }) = &decision.outcome {
        evicted.extend(victims.iter().filter_map(|victim| cluster.remove(kind::POD, victim.key())));
        make_way(cluster, pod, node);
        nominate(cluster, &current(cluster), Some(node));
        decision = scheduler.decide(cluster, &current(cluster), now);
    }
    match &decision.outcome {
        Outcome::Placed(placement) => {
            if let Err(error) = assume(cluster, &current(cluster), placement) {
                let summary = format!("the effects of placing it on {} cannot be applied: {error}", placement.node);
                decision.outcome =
                    Outcome::Pending(Pending::new(PendingKind::PolicyFailed, summary, Vec::new(), Wait::for_edit()));
            }
        }
        Outcome::Pending(Pending { nomination: Nomination::Clear, .. }) => nominate(cluster, &current(cluster), None),
        Outcome::Pending(_) => {}
    }
    decision
}

/// On the node that is cleared for `pod`, lesser pods lose their nominations, and those that are terminating finish.
fn make_way(cluster: &mut Cluster, pod: &Object, node: &str) {
    let Some(row) = cluster.row_of(node) else { return };
    let nominees = cluster.nominees().filter(|(other, _)| *other == row).flat_map(|(_, pods)| pods);
    let pods = nominees.chain(cluster.residents(row)).map(|&slot| cluster.pod(slot));
    let lesser: Vec<_> = pods.filter(|other| other.pod().priority < pod.pod().priority).cloned().collect();
    for other in lesser {
        if other.is_pending() {
            nominate(cluster, &other, None);
        } else if other.is_terminating() {
            cluster.remove(kind::POD, other.key());
        }
    }
}

fn nominate(cluster: &mut Cluster, pod: &Object, node: Option<&str>) {
    if pod.pod().nominated_node.as_deref() != node
        && let Ok(changed) = pod.with_field(&["status", "nominatedNodeName"], node.into())
    {
        cluster.apply(changed);
    }
}
