//! Carries out a preemption as kube-scheduler does: nominates the node, evicts the victims, and waits for them to go.

use std::collections::BTreeSet;
use std::sync::Arc;

use wasched_cluster::{Key, Object, kind};
use wasched_engine::Spared;

use crate::action::{PodEvent, Report, Request};
use crate::event::{Evictions, WriteError, WriteFailure};
use crate::lifecycle::Lifecycle;
use crate::placing;
use crate::pod::{POD_BACKOFF, PodState};
use crate::queue::{Line, Stage};

/// The nodes on which a pod may not preempt for now, given its earlier preemptions.
pub fn spared(pods: &mut Lifecycle, key: &Key) -> Spared {
    let Some(pod) = pods.by_key.get_mut(key) else { return Spared::Nowhere };
    pod.preemptions.confirm(pods.cluster, pods.now);
    pod.preemptions.spared(pods.now)
}

/// Starts a preemption. `nominations` has the preemptor or its gang's members, each with its node, and is not empty.
pub fn preempt(
    pods: &mut Lifecycle,
    preemptor: Arc<Object>,
    priority: i32,
    nominations: &[(Key, String)],
    mut victims: Vec<Arc<Object>>,
) {
    let key = preemptor.key().clone();
    let Some((_, node)) = nominations.first() else { return };
    let names = Vec::from_iter(victims.iter().map(|victim| victim.key().to_string())).join(",");
    tracing::info!(pod = %key, node, victims = names, "preempting");

    // A victim that is only assumed, and whose binding is not sent, loses its placement instead of being deleted.
    victims.retain(|victim| !placing::displace(pods, victim.key()) && !is_being_preempted(victim));
    for (nominee, node) in nominations {
        let others = pods.cluster.nominees_for(node).iter().map(|&slot| pods.cluster.pod(slot));
        let rivals = others.filter(|other| other.pod().priority < priority).map(|rival| rival.key().clone());
        for rival in Vec::from_iter(rivals) {
            take_nomination(pods, &rival, node);
        }
        pods.nominate(nominee, Some(node));
    }

    if !victims.is_empty() {
        let request = Request::Evict { preemptor, node: node.to_owned(), victims: victims.clone() };
        let queued = pods.outbox.queue_placement(&key, priority, request, pods.now);
        if let Some(pod) = pods.by_key.get_mut(&key) {
            pod.preemptions.begin(node, pods.now);
            pod.request = Some(queued);
        }
    }
    pods.set_state(&key, PodState::AwaitingVictims(victims));
    // The delayed turn is a fallback, in case a victim leaves in a way that does not show as a preemption.
    pods.give_turn(&key, Line::Main, Stage::Delayed(pods.now + POD_BACKOFF.longest));
    resume_if_victims_are_leaving(pods, &key);
}

/// Clears a pod's nomination, because a pod of higher priority has been nominated for its node.
fn take_nomination(pods: &mut Lifecycle, rival: &Key, node: &str) {
    pods.nominate(rival, None);
    // The rival's victims would now be evicted for nothing.
    if pods.withdraw_request(rival) {
        pods.by_key.entry(rival.clone()).and_modify(|pod| pod.preemptions.cancel(node, []));
        pods.back_off(rival);
    }
    pods.retry_soon(rival);
}

fn is_being_preempted(victim: &Object) -> bool {
    victim.is_terminating() && victim.pod().preempted
}

/// The victim as the cluster now shows it, unless it is gone.
pub fn find_victim<'p>(pods: &'p Lifecycle, victim: &Object) -> Option<&'p Arc<Object>> {
    pods.cluster.get(kind::POD, victim.key()).filter(|shown| shown.uid() == victim.uid())
}

/// After a watch event for `victim`, queues each of its preemptors whose victims are now all leaving.
pub fn resume_preemptors_of(pods: &mut Lifecycle, victim: &Key) {
    for preemptor in pods.preemptors.of(victim) {
        resume_if_victims_are_leaving(pods, &preemptor);
    }
}

fn resume_if_victims_are_leaving(pods: &mut Lifecycle, preemptor: &Key) {
    let Some(PodState::AwaitingVictims(victims)) = pods.by_key.get(preemptor).map(|pod| &pod.state) else { return };
    if victims.iter().all(|victim| find_victim(pods, victim).is_none_or(|shown| is_being_preempted(shown))) {
        pods.enqueue(preemptor, Line::Main, Stage::Due);
    }
}

/// Handles the answer to a preemptor's `Evict` request: reports the deletions, and records any errors.
pub fn end_evictions(pods: &mut Lifecycle, preemptor: &Arc<Object>, node: &str, evictions: Evictions) {
    let Evictions { deleted, failed, untouched } = evictions;
    let key = preemptor.key();
    let is_denial = |error: &WriteError| error.failure == WriteFailure::Denied;
    for (victim, error) in &failed {
        let next = if is_denial(error) { "trying other nodes" } else { "trying again" };
        tracing::warn!(pod = %key, victim = %victim.key(), %error, "cannot evict; {next}");
    }
    for victim in deleted.iter().cloned() {
        pods.outbox.report(Report::Evicted { victim: victim.clone(), preemptor: preemptor.clone() });
        let node = victim.node_name().unwrap_or(node).to_owned();
        let event = PodEvent::Preempted { victim, preemptor: preemptor.clone(), node };
        pods.outbox.queue_event(event, pods.now);
    }
    let Some(pod) = pods.by_key.get_mut(key).filter(|pod| pod.observed.object.uid() == preemptor.uid()) else {
        return;
    };
    for victim in &deleted {
        pod.preemptions.forget_unconfirmed(victim);
    }
    if deleted.is_empty() {
        let unclear = failed.iter().filter(|(_, error)| error.failure == WriteFailure::Unknown);
        pod.preemptions.cancel(node, unclear.map(|(victim, _)| victim.clone()));
    }
    if failed.iter().any(|(_, error)| is_denial(error)) {
        pod.preemptions.denied(node, pods.now);
        // A gang's victims are on many nodes.
        let others = failed.iter().filter(|(_, error)| is_denial(error)).filter_map(|(victim, _)| victim.node_name());
        for other in BTreeSet::from_iter(others.filter(|other| *other != node)) {
            pod.preemptions.denied(other, pods.now);
        }
    } else if failed.is_empty() {
        pod.preemptions.succeeded();
    } else {
        pod.preemptions.failed(node, pods.now);
    }
    if let PodState::AwaitingVictims(victims) = &mut pod.state
        && !failed.is_empty()
    {
        // Wait for a backoff. If the preemptor resumed as soon as the other victims left, it would repeat the failed
        // request without a pause.
        pods.preemptors.remove(key, victims);
        let staying = Vec::from_iter(failed.iter().map(|(victim, _)| victim).chain(&untouched));
        victims.retain(|victim| staying.iter().all(|other| other.key() != victim.key()));
        let until = pod.attempted + pod.backoff();
        pods.give_turn(key, Line::Retries, Stage::Delayed(until));
    }
}
