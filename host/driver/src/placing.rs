//! Makes a placement true: assumes it in the cluster, writes to volumes, binds the pod, and undoes it all on failure.

use std::sync::Arc;

use wasched_cluster::{Key, Object};
use wasched_engine::Placement;
use wasched_sandbox::printable;

use crate::action::{AttemptResult, Report, Request};
use crate::annotations::annotations_to_bind;
use crate::event::{Observed, WriteError, WriteFailure};
use crate::lifecycle::Lifecycle;
use crate::outbox::FailedWrite;
use crate::pod::{Assumed, PodState};
use crate::status::Message;
use crate::time::Uptime;
use crate::volumes::{claim_effects, is_to_storage};

/// Has the cluster show a placement, and begins to make it true.
pub fn place(pods: &mut Lifecycle, object: Arc<Object>, placement: Placement) {
    let key = object.key().clone();
    let mut committed = match placement.commit(pods.cluster, &object) {
        Ok(committed) => committed,
        Err(error) => {
            let message = format!("the effects of placing it on {} cannot be applied: {error}", placement.node);
            return fail(pods, &key, &message, pods.now);
        }
    };
    if let Some(contested) = pods.volumes.contested(&committed).cloned() {
        committed.revert(pods.cluster);
        return fail(pods, &key, &format!("{contested} is being changed for another pod"), pods.now);
    }
    pods.by_key.get_mut(&key).into_iter().for_each(|pod| pod.status.forget_unwritten());
    let to_storage = committed.split_off(is_to_storage);
    let has_claim_effects = claim_effects(&placement).next().is_some();
    let assumed = Box::new(Assumed { placement, judged: object.clone(), committed, started: pods.now, failure: None });
    if has_claim_effects {
        let request = pods.volumes.begin(&key, to_storage);
        pods.outbox.queue_placement(&key, object.pod().priority, request, pods.now);
        pods.set_state(&key, PodState::Provisioning(assumed));
    } else {
        bind(pods, &key, assumed);
    }
}

pub fn bind(pods: &mut Lifecycle, key: &Key, assumed: Box<Assumed>) {
    let Some(Observed { object, version, .. }) = pods.by_key.get(key).map(|pod| pod.observed.clone()) else { return };
    let annotations = annotations_to_bind(&object, &assumed.placement);
    let priority = object.pod().priority;
    let request = Request::Bind { pod: object, version, node: assumed.placement.node.clone(), annotations };
    let queued = pods.outbox.queue_placement(key, priority, request, pods.now);
    pods.by_key.entry(key.clone()).and_modify(|pod| pod.request = Some(queued));
    pods.set_state(key, PodState::Binding(assumed));
}

pub fn binding_failed(pods: &mut Lifecycle, key: &Key, version: &str, error: WriteError) {
    let Some(pod) = pods.by_key.get_mut(key).filter(|pod| *pod.observed.version == *version) else { return };
    let PodState::Binding(assumed) = &mut pod.state else { return };
    let message = binding_error(&assumed.placement, &error);
    let had_no_effect = matches!(error.failure, WriteFailure::Denied | WriteFailure::Deferred);
    assumed.failure = Some(error);
    if had_no_effect {
        void_binding(pods, key);
    } else {
        // A write of the status forces a new version, which settles it.
        pod.status.fence(message);
        pods.queue_status(key);
    }
}

/// It is now certain that the pod was not bound, and will not be by the request that was sent.
pub fn void_binding(pods: &mut Lifecycle, key: &Key) {
    let Some(assumed) = unplace(pods, key) else { return };
    let failure = assumed.failure.map(|error| (binding_error(&assumed.placement, &error), error.failure));
    let was_fenced = |message: &str| pods.by_key.get(key).is_some_and(|pod| pod.status.shows(message));
    match failure {
        Some((message, failure)) if failure != WriteFailure::Stale || was_fenced(&message) => {
            fail(pods, key, &message, assumed.started);
        }
        // Somebody wrote to the pod while it was being judged.
        _ => {
            pods.back_off(key);
            pods.hurry(key);
        }
    }
}

pub fn end_volume_writes(pods: &mut Lifecycle, key: &Key, result: Result<(), WriteError>) {
    match (pods.volumes.end_writes(key, &result, pods.now), result) {
        (Some(undoing), _) => pods.queue_undoing(key, undoing),
        (None, Err(error)) => give_up_provisioning(pods, key, &error.message),
        (None, Ok(())) => {}
    }
}

pub fn end_undoing(pods: &mut Lifecycle, key: &Key, results: Vec<Result<bool, WriteError>>) {
    if pods.volumes.end_undoing(key, results, pods.cluster, pods.now) {
        pods.outbox.retry_later(FailedWrite::Undoing(key.clone()), pods.now);
    }
}

pub fn give_up_provisioning(pods: &mut Lifecycle, key: &Key, why: &str) {
    if pods.provisioning().contains(key)
        && let Some(assumed) = unplace(pods, key)
    {
        abandon_volumes(pods, key);
        fail(pods, key, &format!("binding volumes for {} failed: {why}", assumed.placement.node), assumed.started);
    }
}

/// Gives a pod's place to a preemptor, if the pod waits for its volumes or its binding has not been sent yet.
/// Returns whether it did.
pub fn displace(pods: &mut Lifecycle, key: &Key) -> bool {
    let why = "its place went to a pod of higher priority";
    match pods.by_key.get(key).map(|pod| &pod.state) {
        Some(PodState::Provisioning(_)) => give_up_provisioning(pods, key, why),
        Some(PodState::Binding(_)) => {
            let Some(assumed) = pods.withdraw_request(key).then(|| unplace(pods, key)).flatten() else { return false };
            fail(pods, key, &format!("binding to {} failed: {why}", assumed.placement.node), assumed.started);
        }
        _ => return false,
    }
    true
}

pub fn abandon_volumes(pods: &mut Lifecycle, key: &Key) {
    if let Some(undoing) = pods.volumes.abandon(key) {
        pods.queue_undoing(key, undoing);
    }
}

/// Takes a pod out of its state, and off its node if it was placed. The caller must give it a turn.
pub fn unplace(pods: &mut Lifecycle, key: &Key) -> Option<Box<Assumed>> {
    let (PodState::Provisioning(mut assumed) | PodState::Binding(mut assumed)) =
        pods.set_state(key, PodState::Queued)?
    else {
        return None;
    };
    pods.withdraw_request(key);
    std::mem::take(&mut assumed.committed).revert(pods.cluster);
    let pod = pods.by_key.get_mut(key)?;
    pod.status.forget_unwritten();
    // The watch may have shown a later version while the pod was placed.
    pods.cluster.apply(pod.unplaced());
    Some(assumed)
}

/// Ends an attempt whose placement came to nothing.
fn fail(pods: &mut Lifecycle, key: &Key, message: &str, started: Uptime) {
    let message = printable(message);
    if let Some(pod) = pods.by_key.get(key).map(|pod| pod.observed.object.clone()) {
        pods.outbox.report(Report::Undone { pod, message: message.clone() });
    }
    if pods.end_attempt(key, AttemptResult::Error, &Message::new(AttemptResult::Error, message.clone()), started) {
        tracing::warn!(pod = %key, error = message, "a placement was undone");
    }
    pods.back_off(key);
}

fn binding_error(placement: &Placement, error: &WriteError) -> String {
    format!("binding to {} failed: {error}", placement.node)
}
