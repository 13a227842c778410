//! Updates pods' states from the watch of pods, and resets them when this replica stops leading.

use wasched_cluster::{Key, kind};
use wasched_engine::Placement;

use crate::action::{AttemptResult, PodEvent, Report};
use crate::claim_turns::ClaimTurns;
use crate::event::Observed;
use crate::lifecycle::Lifecycle;
use crate::pod::PodState;
use crate::queue::{Line, Stage};
use crate::waiting_gangs::WaitingGangs;
use crate::{placing, preempting};

/// Handles a pod that was added or changed. `is_ours` says that this scheduler has to place this version of it.
pub fn observe_pod(pods: &mut Lifecycle, observed: Observed, is_ours: bool) {
    let object = observed.object.clone();
    let known = pods.by_key.get(object.key()).filter(|pod| pod.observed.object.uid() == object.uid());
    match known {
        // A relist repeats known versions, and must not revert an assumed placement.
        Some(pod) if pod.observed.version == observed.version => {}
        Some(_) if is_ours => observe_pending_again(pods, observed),
        _ => {
            forget(pods, object.key(), known.and(object.node_name()));
            pods.cluster.apply(object.clone());
            if is_ours {
                pods.add_pod(observed);
            } else if object.pod().finished || object.is_pending() {
                // The pod may belong to a waiting gang. The journal has no changes for pods that are on no node, so
                // nothing else would wake that gang.
                for member in pods.gangs.members_of_gangs_with(&object) {
                    pods.retry_soon(&member);
                }
            }
        }
    }
    preempting::resume_preemptors_of(pods, object.key());
}

pub fn observe_pod_deleted(pods: &mut Lifecycle, key: &Key) {
    forget(pods, key, None);
    if let Some(gone) = pods.cluster.remove(kind::POD, key).filter(|gone| gone.is_pending()) {
        for member in pods.gangs.members_of_gangs_with(&gone) {
            pods.retry_soon(&member);
        }
    }
    preempting::resume_preemptors_of(pods, key);
}

/// Handles a new version of a pod that is still pending.
fn observe_pending_again(pods: &mut Lifecycle, observed: Observed) {
    let key = observed.object.key().clone();
    let Some(pod) = pods.by_key.get_mut(&key) else { return };
    pod.status.observe(&observed);
    let old = std::mem::replace(&mut pod.observed, observed);
    pods.claim_users.remove(&old.object);
    pods.claim_users.add(&pod.observed.object);
    let was_gated = !old.object.pod().scheduling_gates.is_empty();
    let has_new_claims =
        pod.attempts == 0 && old.object.pod().resource_claims != pod.observed.object.pod().resource_claims;
    if was_gated {
        pod.since = pods.now;
    }
    match pod.state {
        PodState::Binding(_) => placing::void_binding(pods, &key),
        // The pod's latest version is judged again before it is bound.
        PodState::Provisioning(_) => pods.barriers.unconfirm(&key),
        PodState::Queued | PodState::Parked(_) | PodState::AwaitingVictims(_) => {
            let is_edited = pods.cluster.apply(pod.unplaced()) || old.problem != pod.observed.problem;
            if was_gated || has_new_claims {
                // The pod counts as new, so it needs a policy read that begins after this change.
                pods.enqueue(&key, Line::Main, Stage::Due);
            } else if is_edited {
                pods.retry_soon(&key);
            }
        }
    }
    pods.queue_status(&key);
}

/// Drops the state of a pod that no longer needs scheduling. `node` is the node that it was bound to, if any.
fn forget(pods: &mut Lifecycle, key: &Key, node: Option<&str>) {
    pods.withdraw_request(key);
    pods.set_gang(key, None);
    pods.barriers.leave(key);
    let state = pods.set_state(key, PodState::Queued);
    let Some(pod) = pods.by_key.remove(key) else { return };
    pods.claim_users.remove(&pod.observed.object);
    match node {
        Some(_) => pods.claims.keep(key, pods.cluster),
        None => placing::abandon_claims(pods, key),
    }
    match state {
        Some(PodState::Provisioning(_)) if node.is_some() => pods.volumes.keep(key),
        Some(PodState::Provisioning(_)) => placing::abandon_volumes(pods, key),
        Some(PodState::Binding(assumed)) if node == Some(&assumed.placement.node) => {
            let Placement { node, feasible, .. } = assumed.placement;
            tracing::debug!(pod = %key, node, feasible, attempts = pod.attempts, "scheduled");
            pods.report_attempt(&pod.observed.object, AttemptResult::Scheduled, assumed.started);
            pods.outbox.report(Report::Bound {
                pod: pod.observed.object.clone(),
                attempts: pod.attempts,
                waited: pods.now - pod.since,
            });
            pods.outbox.queue_event(PodEvent::Scheduled { pod: pod.observed.object, node }, pods.now);
        }
        _ => {}
    }
}

/// Reverts every assumed placement and effect, abandons all requests, and queues each pod afresh as the watch shows it.
pub fn revert_all_assumed(pods: &mut Lifecycle) {
    let mut ranked: Vec<_> = pods.by_key.iter().map(|(key, pod)| (pod.rank, key.clone())).collect();
    ranked.sort_unstable();
    for (_, key) in ranked {
        placing::unplace(pods, &key);
        let Some(pod) = pods.by_key.remove(&key) else { continue };
        pods.cluster.apply(pod.observed.object.clone());
        pods.add_pod(pod.observed);
    }
    pods.gangs = WaitingGangs::default();
    pods.claim_turns = ClaimTurns::default();
    pods.volumes.revert_all(pods.cluster);
    pods.claims.lift_all(pods.cluster);
    pods.outbox.abandon_requests();
}
