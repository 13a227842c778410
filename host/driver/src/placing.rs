//! Carries out a placement: assumes it, writes to volumes and claims, binds the pod, and undoes it all on failure.
//!
//! The placement is committed to the cluster at once, so the next cycle sees the pod and its effects. Volumes and
//! devices are written before the binding. Undoing reverts that commit, and sends requests that take back those writes.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Effect, Group, Key, Object, PodClaim, kind};
use wasched_engine::Placement;
use wasched_sandbox::printable;

use crate::action::{AttemptResult, ClaimRelease, Report, Request};
use crate::annotations::annotations_to_bind;
use crate::event::{ClaimVersion, Observed, WriteError, WriteFailure};
use crate::lifecycle::Lifecycle;
use crate::outbox::FailedWrite;
use crate::pod::{Assumed, BindingRetries, POD_BACKOFF, PodState};
use crate::status::Message;
use crate::time::Uptime;
use crate::volumes::{is_to_storage, storage_effects};

/// A gang's member keeps its room for this long while its bindings fail, which outlasts the restart of a webhook.
const MEMBER_BINDING_TIMEOUT: Duration = Duration::from_secs(120);

/// Assumes a placement, and queues its first requests.
pub fn place(pods: &mut Lifecycle, object: Arc<Object>, placement: Placement) {
    place_pod(pods, object, placement, None);
}

/// As [`place`], for the members of a gang. None is bound before all are ready to be.
pub fn place_gang(pods: &mut Lifecycle, group: &Group, members: Vec<(Key, Placement)>) {
    let has_to_wait = |(key, placement): &(Key, Placement)| {
        placement.effects.iter().any(|effect| !matches!(effect, Effect::AnnotatePod { .. }))
            || pods.by_key.get(key).is_some_and(|pod| pod.status.is_being_written())
    };
    if pods.barriers.of_gang(&group.mark).is_some() || members.iter().any(has_to_wait) {
        for (key, placement) in &members {
            pods.barriers.join(group, key, waits_for_controller(placement));
        }
    }
    for (key, placement) in members {
        // Each placement builds on the earlier ones.
        if let Some(why) = why_gang_gives_up(pods, &key) {
            fail(pods, &key, &why, pods.now);
        } else if let Some(object) = pods.by_key.get(&key).map(|pod| pod.unplaced()) {
            place_pod(pods, object, placement, Some(BindingRetries::default()));
        }
    }
}

/// Why a member of a gang must give up its placement, if another has lost its own before any was bound.
pub fn why_gang_gives_up(pods: &Lifecycle, key: &Key) -> Option<String> {
    let (_, barrier) = pods.barriers.of_member(key)?;
    Some(format!("member {} of its gang lost its place", barrier.lost_member.as_ref()?.name))
}

/// `retries` is set for a member of a gang.
fn place_pod(pods: &mut Lifecycle, object: Arc<Object>, placement: Placement, retries: Option<BindingRetries>) {
    let key = object.key().clone();
    let on_claims = Vec::from_iter(placement.effects.iter().filter_map(Effect::on_resource_claim).cloned());
    if let Some(problem) = pods.device_problem.clone().filter(|_| !on_claims.is_empty()) {
        return fail(pods, &key, &problem, pods.now);
    }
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
    if let Some(pod) = pods.by_key.get_mut(&key) {
        pod.status.forget_unwritten();
    }
    let to_storage = committed.split_off(is_to_storage);
    let to_claims =
        committed.split_off(|write| write.after.as_ref().is_some_and(|new| new.kind() == kind::RESOURCE_CLAIM));
    let has_volumes = storage_effects(&placement).next().is_some();
    let has_to_wait = has_volumes || !on_claims.is_empty() || pods.barriers.of_member(&key).is_some();
    if has_volumes {
        let request = pods.volumes.begin(&key, to_storage);
        pods.outbox.queue_placement(&key, object.pod().priority, request, pods.now);
    }
    if !on_claims.is_empty() {
        let request = pods.claims.begin(&object, on_claims, &to_claims, pods.cluster);
        if let Some(request) = pods.claim_turns.admit(request) {
            send_claim_writes(pods, request);
        }
    }
    let is_long_wait = waits_for_controller(&placement);
    let assumed = Box::new(Assumed {
        placement,
        judged: object.clone(),
        committed,
        started: pods.now,
        failure: None,
        is_nominated_for_autoscalers: false,
        retries,
    });
    if !has_to_wait {
        return bind(pods, &key, assumed);
    }
    pods.set_state(&key, PodState::Provisioning(assumed));
    if is_long_wait {
        nominate_for_autoscalers(pods, &key);
    }
}

/// Queues a `ReserveClaims` request that `ClaimTurns` has admitted.
pub fn send_claim_writes(pods: &mut Lifecycle, request: Request) {
    if let Request::ReserveClaims(pod, _) = &request {
        let pod = pod.clone();
        pods.outbox.queue_placement(pod.key(), pod.pod().priority, request, pods.now);
    }
}

/// Whether the pod's binding has to wait for a volume controller or a device driver.
pub fn waits_for_controller(placement: &Placement) -> bool {
    placement.effects.iter().any(|effect| match effect {
        Effect::AnnotatePod { .. } => false,
        Effect::SelectNodeForClaim { .. } | Effect::BindVolume { .. } => true,
        Effect::ReserveClaim(effect) => effect.devices().has_binding_conditions(),
    })
}

/// Nominates a provisioning pod for its node, so that autoscalers can see where it is going.
pub fn nominate_for_autoscalers(pods: &mut Lifecycle, key: &Key) {
    let Some(pod) = pods.by_key.get_mut(key) else { return };
    if let PodState::Provisioning(assumed) = &mut pod.state
        && assumed.lacks_nomination()
    {
        assumed.is_nominated_for_autoscalers = true;
        pod.status.nominate(&pod.observed.object, Some(&assumed.placement.node));
        pods.queue_status(key);
    }
}

/// Queues a pod's binding, conditional on the version that the watch last showed.
pub fn bind(pods: &mut Lifecycle, key: &Key, assumed: Box<Assumed>) {
    let Some(Observed { object, version, .. }) = pods.by_key.get(key).map(|pod| pod.observed.clone()) else { return };
    let annotations = annotations_to_bind(&object, &assumed.placement);
    let priority = object.pod().priority;
    let request = Request::Bind { pod: object, version, node: assumed.placement.node.clone(), annotations };
    let queued = pods.outbox.queue_placement(key, priority, request, pods.now);
    pods.by_key.entry(key.clone()).and_modify(|pod| pod.request = Some(queued));
    pods.set_state(key, PodState::Binding(assumed));
}

/// Handles an error from the binding of this `version` of a pod. It is ignored if the watch has shown another version.
pub fn binding_failed(pods: &mut Lifecycle, key: &Key, version: &str, error: WriteError) {
    let Some(pod) = pods.by_key.get_mut(key).filter(|pod| *pod.observed.version == *version) else { return };
    let PodState::Binding(assumed) = &mut pod.state else { return };
    let message = binding_error(&assumed.placement, &error);
    let had_no_effect = matches!(error.failure, WriteFailure::Denied | WriteFailure::Deferred);
    assumed.failure = Some(error);
    if had_no_effect {
        void_binding(pods, key);
    } else {
        // The binding may have succeeded, or still may. A fence forces a new version of the pod, which settles that.
        pod.status.fence(message);
        pods.queue_status(key);
    }
}

/// Handles a binding that is now certain not to have happened, and that can no longer happen.
pub fn void_binding(pods: &mut Lifecycle, key: &Key) {
    if keep_room_for_retry(pods, key) {
        return;
    }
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
            pods.retry_soon(key);
        }
    }
}

/// Keeps a gang's member on its node for another try at binding, since the rest of its gang is bound or about to be.
/// Returns false for other pods, and once [`MEMBER_BINDING_TIMEOUT`] has passed.
fn keep_room_for_retry(pods: &mut Lifecycle, key: &Key) -> bool {
    let now = pods.now;
    let Some(PodState::Binding(assumed)) = pods.by_key.get_mut(key).map(|pod| &mut pod.state) else { return false };
    let Some(retries) = &mut assumed.retries else { return false };
    let failing_for = now - *retries.first_failure.get_or_insert(now);
    if failing_for >= MEMBER_BINDING_TIMEOUT {
        return false;
    }
    let failure = assumed.failure.take().filter(|error| error.failure != WriteFailure::Stale);
    let shortest = if failure.is_some() { POD_BACKOFF.first } else { Duration::ZERO };
    retries.next = now + failing_for.clamp(shortest, POD_BACKOFF.longest);
    let message = failure.map(|error| printable(&binding_error(&assumed.placement, &error)));
    pods.withdraw_request(key);
    if let Some(PodState::Binding(assumed)) = pods.set_state(key, PodState::Queued) {
        pods.set_state(key, PodState::Provisioning(assumed));
    }
    if let Some(pod) = pods.by_key.get_mut(key) {
        pod.status.forget_unwritten();
    }
    let Some(message) = message else { return true };
    let is_new = pods.set_message(key, &Message::new(AttemptResult::Error, message.clone()));
    if is_new {
        tracing::warn!(pod = %key, error = message, "a member of a gang is not bound yet; keeping its room");
    }
    true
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

pub fn end_claim_writes(pods: &mut Lifecycle, key: &Key, versions: Vec<ClaimVersion>) {
    match pods.claims.end_writes(key, versions, pods.cluster, pods.now) {
        Ok(Some(release)) => pods.queue_undoing(key, release),
        Ok(None) => {}
        Err(error) => give_up_provisioning(pods, key, &error.message),
    }
}

pub fn end_release(pods: &mut Lifecycle, key: &Key, versions: Vec<ClaimVersion>) {
    if pods.claims.end_release(key, versions, pods.cluster, pods.now) {
        pods.outbox.retry_later(FailedWrite::Release(key.clone()), pods.now);
    }
}

/// Asks for the allocation of one of an unplaced pod's claims to be cleared. The pod is woken when the watch shows
/// that.
pub fn deallocate(pods: &mut Lifecycle, pod: &Arc<Object>, claim: &Key) {
    let Some(own) = PodClaim::all_of(pod, pods.cluster).into_iter().find(|own| own.key == *claim) else { return };
    let Some(claim) = own.object.cloned() else { return };
    let deallocates = claim.resource_claim().allocation.clone();
    let release = ClaimRelease { claim, deallocates, deletes: own.is_for_extended_resources, needs_fence: false };
    pods.claims.begin_deallocation(pod.key());
    pods.queue_undoing(pod.key(), Request::Deallocate(pod.clone(), release));
}

pub fn end_deallocation(pods: &mut Lifecycle, key: &Key, versions: &[ClaimVersion]) {
    pods.claims.end_deallocation(key);
    if let Some(Err(error)) = versions.first() {
        pods.outbox.warn("cannot deallocate a ResourceClaim", error, pods.now);
        if pods.by_key.get(key).is_some_and(|pod| matches!(pod.state, PodState::Parked(_))) {
            pods.back_off(key);
        }
    }
}

/// Undoes the placement of a provisioning pod, and backs the pod off with `why` in its message.
pub fn give_up_provisioning(pods: &mut Lifecycle, key: &Key, why: &str) {
    if pods.provisioning().contains(key)
        && let Some(assumed) = unplace(pods, key)
    {
        abandon_volumes(pods, key);
        let has_devices = assumed.placement.effects.iter().any(|effect| effect.on_resource_claim().is_some());
        let step = match (storage_effects(&assumed.placement).next(), has_devices) {
            (Some(_), true) => "binding volumes and reserving devices",
            (None, true) => "reserving devices",
            (None, false) if assumed.retries.is_some() => "starting its gang",
            (_, false) => "binding volumes",
        };
        fail(pods, key, &format!("{step} for {} failed: {why}", assumed.placement.node), assumed.started);
    }
}

/// Gives a pod's placement up for a preemptor, if the pod is provisioning or its binding has not been sent yet.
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

pub fn abandon_claims(pods: &mut Lifecycle, key: &Key) {
    if let Some(release) = pods.claims.abandon(key) {
        pods.queue_undoing(key, release);
    }
}

/// Moves a pod to `Queued`. If it was assumed, reverts its placement, releases its ResourceClaims and returns the
/// placement. The caller must give the pod a turn.
pub fn unplace(pods: &mut Lifecycle, key: &Key) -> Option<Box<Assumed>> {
    let (PodState::Provisioning(mut assumed) | PodState::Binding(mut assumed)) =
        pods.set_state(key, PodState::Queued)?
    else {
        return None;
    };
    pods.withdraw_request(key);
    pods.barriers.leave(key);
    std::mem::take(&mut assumed.committed).revert(pods.cluster);
    abandon_claims(pods, key);
    let pod = pods.by_key.get_mut(key)?;
    pod.status.forget_unwritten();
    if assumed.is_nominated_for_autoscalers {
        pod.status.nominate(&pod.observed.object, None);
    }
    // The watch may have shown a later version while the pod was placed.
    pods.cluster.apply(pod.unplaced());
    pods.queue_status(key);
    Some(assumed)
}

/// Ends an attempt whose placement has been undone, and backs the pod off.
fn fail(pods: &mut Lifecycle, key: &Key, message: &str, started: Uptime) {
    let message = printable(message);
    pods.barriers.leave(key);
    if let Some(pod) = pods.by_key.get(key).map(|pod| pod.observed.object.clone()) {
        pods.outbox.report(Report::Undone { pod, message: message.clone() });
    }
    let status = Message::new(AttemptResult::Error, message.clone());
    let is_new = pods.end_attempt(key, AttemptResult::Error, &status, started);
    if is_new {
        tracing::warn!(pod = %key, error = message, "a placement was undone");
    }
    pods.back_off(key);
}

fn binding_error(placement: &Placement, error: &WriteError) -> String {
    format!("binding to {} failed: {error}", placement.node)
}
