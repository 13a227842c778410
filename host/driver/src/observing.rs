//! Keeps pods' states in step with what the watch of pods shows.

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

/// `is_ours` says that this version is for this scheduler to place.
pub fn observe_pod(pods: &mut Lifecycle, observed: Observed, is_ours: bool) {
    let object = observed.object.clone();
    let known = pods.by_key.get(object.key()).filter(|pod| pod.observed.object.uid() == object.uid());
    match known {
        // A list repeats what is known, and must not take back a placement.
        Some(pod) if pod.observed.version == observed.version => {}
        Some(_) if is_ours => observe_pending_again(pods, observed),
        _ => {
            forget(pods, object.key(), known.and(object.node_name()));
            pods.cluster.apply(object.clone());
            if is_ours {
                pods.enter(observed);
            } else if object.pod().finished || object.is_pending() {
                // It may be a member, and the journal shows nothing of a pod that is on no node.
                pods.gangs.fellows_of(&object).iter().for_each(|member| pods.hurry(member));
            }
        }
    }
    preempting::resume_preemptors_of(pods, object.key());
}

pub fn observe_pod_deleted(pods: &mut Lifecycle, key: &Key) {
    forget(pods, key, None);
    if let Some(gone) = pods.cluster.remove(kind::POD, key).filter(|gone| gone.is_pending()) {
        pods.gangs.fellows_of(&gone).iter().for_each(|member| pods.hurry(member));
    }
    preempting::resume_preemptors_of(pods, key);
}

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
        // It is judged again, as it then is, before it is bound.
        PodState::Provisioning(_) => pods.launches.doubt(&key),
        PodState::Queued | PodState::Parked(_) | PodState::AwaitingVictims(_) => {
            let is_edited = pods.cluster.apply(pod.unplaced()) || old.problem != pod.observed.problem;
            if was_gated || has_new_claims {
                // It is as good as new, and a read of the policies that has begun already does not serve it.
                pods.enqueue(&key, Line::Main, Stage::Due);
            } else if is_edited {
                pods.hurry(&key);
            }
        }
    }
    pods.queue_status(&key);
}

/// The pod needs no node any more. `node` is the one that it has got, if any.
fn forget(pods: &mut Lifecycle, key: &Key, node: Option<&str>) {
    pods.withdraw_request(key);
    pods.set_gang(key, None);
    pods.launches.leave(key);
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

/// Takes back all that was assumed, and knows no more than the watches have shown.
pub fn forget_own_work(pods: &mut Lifecycle) {
    let mut ranked: Vec<_> = pods.by_key.iter().map(|(key, pod)| (pod.rank, key.clone())).collect();
    ranked.sort_unstable();
    for (_, key) in ranked {
        placing::unplace(pods, &key);
        let Some(pod) = pods.by_key.remove(&key) else { continue };
        pods.cluster.apply(pod.observed.object.clone());
        pods.enter(pod.observed);
    }
    pods.gangs = WaitingGangs::default();
    pods.claim_turns = ClaimTurns::default();
    pods.volumes.revert_all(pods.cluster);
    pods.claims.lift_all(pods.cluster);
    pods.outbox.abandon_requests();
}
