//! Carries out a preemption as kube-scheduler does: nominates the node, evicts the victims, and waits for them to go.

use std::sync::Arc;

use wasched_cluster::{Key, Object, kind};
use wasched_engine::Spared;

use crate::action::{PodEvent, Request};
use crate::event::{Evictions, WriteError, WriteFailure};
use crate::lifecycle::Lifecycle;
use crate::placing;
use crate::pod::{LONGEST_BACKOFF, PodState};
use crate::queue::{Line, Stage};

/// Holds room for a pod that has no node, or stops doing so, from the next cycle on.
pub fn nominate(pods: &mut Lifecycle, key: &Key, node: Option<&str>) {
    let Some(pod) = pods.by_key.get_mut(key) else { return };
    pod.status.nominate(&pod.observed.object, node);
    pods.cluster.apply(pod.unplaced());
    pods.queue_status(key);
}

/// Where a pod may not preempt for now.
pub fn spared(pods: &mut Lifecycle, key: &Key) -> Spared {
    let Some(pod) = pods.by_key.get_mut(key) else { return Spared::Nowhere };
    pod.preemptions.confirm(pods.cluster, pods.now);
    pod.preemptions.spared(pods.now)
}

pub fn preempt(pods: &mut Lifecycle, preemptor: Arc<Object>, node: &str, mut victims: Vec<Arc<Object>>) {
    let key = preemptor.key().clone();
    let priority = preemptor.pod().priority;
    let names = Vec::from_iter(victims.iter().map(|victim| victim.key().to_string())).join(",");
    tracing::info!(pod = %key, node, victims = names, "preempting");

    let on_node = pods.cluster.nominees().filter(|(row, _)| pods.cluster.node(*row).name() == node);
    let rivals = on_node.flat_map(|(_, slots)| slots).map(|&slot| pods.cluster.pod(slot));
    for rival in Vec::from_iter(rivals.filter(|rival| rival.pod().priority < priority).map(|rival| rival.key().clone()))
    {
        nominate(pods, &rival, None);
        pods.hurry(&rival);
    }
    nominate(pods, &key, Some(node));

    victims.retain(|victim| {
        // A pod that only waits for its volumes loses its place, and not its life.
        let is_provisioning = pods.provisioning().contains(victim.key());
        placing::give_up_provisioning(pods, victim.key(), "its place went to a pod of higher priority");
        !(is_provisioning || victim.is_terminating() && victim.pod().preempted)
    });
    if !victims.is_empty() {
        pods.by_key.get_mut(&key).into_iter().for_each(|pod| pod.preemptions.begin(node, pods.now));
        let request = Request::Evict { preemptor, node: node.to_owned(), victims: victims.clone() };
        pods.outbox.queue_placement(&key, priority, request, pods.now);
    }
    pods.set_state(&key, PodState::Evicting(victims));
    // In case a victim leaves in a way that does not show as a preemption.
    pods.give_turn(&key, Line::Main, Stage::Delayed(pods.now + LONGEST_BACKOFF));
    resume_preemptors(pods);
}

/// The victim as the cluster now shows it, unless it is gone.
pub fn find_victim<'p>(pods: &'p Lifecycle, victim: &Object) -> Option<&'p Arc<Object>> {
    pods.cluster.get(kind::POD, victim.key()).filter(|shown| shown.uid() == victim.uid())
}

/// Queues the preemptors whose victims are all gone, or shown to be going.
pub fn resume_preemptors(pods: &mut Lifecycle) {
    let is_going = |victim: &Arc<Object>| {
        find_victim(pods, victim).is_none_or(|shown| shown.is_terminating() && shown.pod().preempted)
    };
    let is_done =
        |key: &&Key| matches!(&pods.by_key[*key].state, PodState::Evicting(victims) if victims.iter().all(is_going));
    for key in Vec::from_iter(pods.evicting.iter().filter(is_done).cloned()) {
        pods.enqueue(&key, Line::Main, Stage::Due);
    }
}

pub fn end_evictions(pods: &mut Lifecycle, preemptor: &Arc<Object>, node: &str, evictions: Evictions) {
    let Evictions { deleted, failed, untouched } = evictions;
    let key = preemptor.key();
    let is_denial = |error: &WriteError| error.failure == WriteFailure::Denied;
    for (victim, error) in &failed {
        let next = if is_denial(error) { "trying other nodes" } else { "trying again" };
        tracing::warn!(pod = %key, victim = %victim.key(), %error, "cannot evict; {next}");
    }
    for victim in deleted.iter().cloned() {
        let event = PodEvent::Preempted { victim, preemptor: preemptor.clone(), node: node.to_owned() };
        pods.outbox.queue_event(event, pods.now);
    }
    let Some(pod) = pods.by_key.get_mut(key).filter(|pod| pod.observed.object.uid() == preemptor.uid()) else {
        return;
    };
    deleted.iter().for_each(|victim| pod.preemptions.forget_unconfirmed(victim));
    if deleted.is_empty() {
        let unclear = failed.iter().filter(|(_, error)| error.failure == WriteFailure::Unknown);
        pod.preemptions.cancel(node, unclear.map(|(victim, _)| victim.clone()));
    }
    if failed.iter().any(|(_, error)| is_denial(error)) {
        pod.preemptions.refused(node, pods.now);
    }
    if let PodState::Evicting(victims) = &mut pod.state
        && !failed.is_empty()
    {
        let staying = Vec::from_iter(failed.iter().map(|(victim, _)| victim).chain(&untouched));
        victims.retain(|victim| staying.iter().all(|other| other.key() != victim.key()));
        // Were it resumed as soon as the others have left, it would repeat the failed request without a pause.
        pods.evicting.remove(key);
        let until = pod.attempted + pod.backoff();
        pods.give_turn(key, Line::Retries, Stage::Delayed(until));
    }
}
