//! Checks the assumed pods that wait for volumes, devices or their gang, and binds each once it is ready.
//!
//! After a long wait the policies judge the pod on its node again, in a transaction that first takes it off the node.

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Effect, Key, Mark, Object, Tick, Transaction};
use wasched_engine::Scheduler;

use crate::action::Report;
use crate::claim_checks::{ProvisioningError, is_claim_ready};
use crate::lifecycle::Lifecycle;
use crate::placing;
use crate::pod::{Assumed, PodState};
use crate::settings::Settings;
use crate::shares::{Shares, Work};
use crate::time::{LONGEST_WRITE, Uptime};
use crate::volumes::{are_volumes_bound, storage_effects};

/// The pause between passes grows with the number of waiting pods, so that passes take a small part of the scheduler's
/// time.
const PAUSE_PER_POD: Duration = Duration::from_micros(50);
/// Without any change, passes are this far apart, and serve only the pods' timeouts.
const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// A pod that has waited for nothing but our own writes is bound as it was decided, like a pod without claims. It is
/// judged again only if the watch took longer than this to show them.
const LONGEST_WATCH_LAG: Duration = Duration::from_secs(10);

/// A pod that waits only for our own writes is nominated for its node if they take longer than this. Doing so at once
/// would cost every such pod a write and a watch event.
const NOMINATION_DELAY: Duration = Duration::from_secs(2);

/// What the check of a waiting pod has found.
pub enum CheckResult {
    Ready,
    /// The pod has waited long enough to be nominated for its node.
    Slow,
    Failed(ProvisioningError),
}

/// Makes passes over the provisioning pods. A pass takes one step for each pod that needs action.
#[derive(Default)]
pub struct ProvisioningChecks {
    /// The last pod that the current pass has checked. `None` between passes.
    cursor: Option<Key>,
    /// The cluster's tick when the last pass began, unless something else has changed since.
    checked: Option<Tick>,
    last_pass_ended: Uptime,
    /// For each gang that this pass has checked, whether all its members were ready.
    ready_gangs: HashMap<Mark, bool>,
}

impl ProvisioningChecks {
    /// Brings the next pass forward after a change that does not advance the cluster's tick, such as the answer to a
    /// request.
    pub fn note_change(&mut self) {
        self.checked = None;
    }

    pub fn next_due(&self, pods: &Lifecycle) -> Option<Uptime> {
        if self.cursor.is_some() {
            return Some(pods.now);
        }
        let waiting = pods.provisioning().len();
        let has_changed = self.checked != Some(pods.cluster.tick());
        let pause = if has_changed { PAUSE_PER_POD * waiting as u32 } else { IDLE_INTERVAL };
        (waiting > 0).then_some(self.last_pass_ended + pause)
    }

    /// Continues or begins a pass if one is due, and returns the next pod that needs action.
    pub fn next_result(
        &mut self,
        pods: &Lifecycle,
        settings: &Settings,
        shares: &Shares,
    ) -> Option<(Key, CheckResult)> {
        self.next_due(pods).filter(|due| *due <= pods.now)?;
        let start = self.cursor.take().map_or(Bound::Unbounded, Bound::Excluded);
        if start == Bound::Unbounded {
            self.checked = Some(pods.cluster.tick());
            self.ready_gangs.clear();
        }
        // In a backlog, thousands of pods can be waiting for their claims to be written. Nominating them would only add
        // requests.
        let has_backlog = pods.outbox.has_unsent_placements();
        let waiting = pods.provisioning().range((start, Bound::Unbounded));
        for key in waiting.filter(|key| !(has_backlog && pods.claims.is_writing_for(key))) {
            let result = match is_ready_to_bind(pods, key, settings) {
                Ok(true) if !shares.is_blocked(&key.namespace) && self.is_gang_ready(pods, key, settings) => {
                    CheckResult::Ready
                }
                Ok(_) if !has_backlog && is_slow(pods, key) => CheckResult::Slow,
                Ok(_) => continue,
                Err(error) => CheckResult::Failed(error),
            };
            self.cursor = Some(key.clone());
            return Some((key.clone(), result));
        }
        self.last_pass_ended = pods.now;
        None
    }

    /// Whether a ready pod may go on to its last check: it is at no barrier, or all members are ready and it is not yet
    /// confirmed.
    fn is_gang_ready(&mut self, pods: &Lifecycle, key: &Key, settings: &Settings) -> bool {
        let Some((mark, barrier)) = pods.barriers.of_member(key) else { return true };
        let are_all_ready =
            || barrier.members.iter().all(|member| is_ready_to_bind(pods, member, settings) == Ok(true));
        !pods.barriers.is_confirmed(key) && *self.ready_gangs.entry(mark.clone()).or_insert_with(are_all_ready)
    }
}

fn is_slow(pods: &Lifecycle, key: &Key) -> bool {
    pods.by_key.get(key).is_some_and(|pod| match &pod.state {
        PodState::Provisioning(assumed) => pods.now > assumed.started + NOMINATION_DELAY && assumed.lacks_nomination(),
        _ => false,
    })
}

/// Whether an assumed pod's own volumes, devices and status allow its binding now. An error says why they never will.
pub fn is_ready_to_bind(pods: &Lifecycle, key: &Key, settings: &Settings) -> Result<bool, ProvisioningError> {
    let Some(pod) = pods.by_key.get(key) else { return Ok(false) };
    let PodState::Provisioning(assumed) = &pod.state else { return Ok(false) };
    pods.cluster.row_of(&assumed.placement.node).ok_or("the node was deleted")?;
    if let Some(why) = placing::why_gang_gives_up(pods, key) {
        return Err(why.into());
    }
    if pods.volumes.is_busy_for(key) || assumed.retries.is_some_and(|retries| pods.now < retries.next) {
        return Ok(false);
    }
    let profile = &pod.observed.object.pod().scheduler_name;
    let waited = pods.now - assumed.started;
    let mut is_ready = are_volumes_bound(pods.cluster, &assumed.placement)?;
    let timeout = settings.volume_timeout(profile);
    if !is_ready && waited > timeout {
        return Err(format!("its claims were not bound in {} s", timeout.as_secs()).into());
    }
    let are_devices_known = !pods.claims.is_busy_for(key) && pods.device_problem.is_none();
    for effect in assumed.placement.effects.iter().filter_map(Effect::on_resource_claim) {
        if are_devices_known && is_claim_ready(pods, &pod.observed.object, effect)? {
            continue;
        }
        is_ready = false;
        // The timeout is meant for binding conditions and may be 0, so our own writes get a minimum time.
        let timeout = settings.device_timeout(profile);
        let limit = if are_devices_known { timeout } else { timeout.max(LONGEST_WRITE) };
        if waited > limit {
            let why = format!("ResourceClaim {} was not ready in {} s", effect.claim.name, timeout.as_secs());
            return Err(ProvisioningError { why, claim: Some(effect.claim.clone()) });
        }
    }
    if is_ready && pod.observed.problem.is_some() {
        return Err("the pod can no longer be read".into());
    }
    Ok(is_ready && !pod.status.delays_binding())
}

/// Whether the pod can be bound without being judged again: it has waited only briefly for our own writes, and is
/// unchanged.
fn is_fresh(assumed: &Assumed, pod: &Object, pods: &Lifecycle) -> bool {
    let written = pods.claims.written_at(pod.key()).or(assumed.retries.map(|_| assumed.started));
    written.is_some_and(|written| pods.now <= written + LONGEST_WATCH_LAG)
        && !placing::waits_for_controller(&assumed.placement)
        && pods.barriers.of_member(pod.key()).is_none_or(|(_, barrier)| !barrier.is_long_wait)
        && has_same_metadata(assumed, pod)
        && assumed.judged.field("/spec") == pod.field("/spec")
}

fn has_same_metadata(assumed: &Assumed, pod: &Object) -> bool {
    assumed.judged.labels() == pod.labels() && assumed.judged.annotations() == pod.annotations()
}

/// Binds a pod whose wait has ended, or confirms it at its gang's barrier. The wait can take minutes, so the current
/// policies first judge the pod on its node again, unless the decision is still fresh.
pub fn bind_after_wait(pods: &mut Lifecycle, key: &Key, scheduler: &mut Scheduler, now: i64) -> Work {
    let mut work = Work { namespace: key.namespace.clone(), ..Work::default() };
    let Some(object) = pods.by_key.get(key).map(|pod| pod.unplaced()) else { return work };
    let Some(PodState::Provisioning(mut assumed)) = pods.set_state(key, PodState::Queued) else { return work };
    let verdict = if is_fresh(&assumed, &object, pods) {
        Ok(())
    } else {
        judge_again(pods, object, &mut assumed, scheduler, now, &mut work)
    };
    match verdict.and_then(|()| check_gang_has_its_minimum(pods, key)) {
        Ok(()) if work.awaits_worker => drop(pods.set_state(key, PodState::Provisioning(assumed))),
        Ok(()) => {
            pods.set_state(key, PodState::Provisioning(assumed));
            for ready in pods.barriers.confirm(key) {
                if let Some(PodState::Provisioning(assumed)) = pods.set_state(&ready, PodState::Queued) {
                    pods.volumes.keep(&ready);
                    placing::bind(pods, &ready, assumed);
                }
            }
        }
        Err(why) => {
            pods.set_state(key, PodState::Provisioning(assumed));
            placing::give_up_provisioning(pods, key, &why);
        }
    }
    work
}

/// Checks a gang's size just before its bindings are sent, because members that were running when it was placed may
/// have gone since.
fn check_gang_has_its_minimum(pods: &Lifecycle, key: &Key) -> Result<(), String> {
    let Some((mark, barrier)) = pods.barriers.completed_by(key) else { return Ok(()) };
    let marked = Vec::from_iter(pods.cluster.marked_pods(mark).into_iter().map(|slot| pods.cluster.pod(slot)));
    let (assumed, others): (Vec<&Object>, Vec<&Object>) =
        marked.iter().map(|pod| pod.as_ref()).partition(|pod| barrier.members.contains(pod.key()));
    // As when the gang was decided, pods that an earlier run has left behind count only while a member runs.
    let has_running_member = others.iter().any(|pod| pod.is_running());
    let shares_controller = |pod: &Object| assumed.iter().any(|member| member.pod().controller == pod.pod().controller);
    let has_succeeded = |pod: &Object| pod.pod().succeeded && (has_running_member || shares_controller(pod));
    let count = marked.iter().filter(|pod| pod.is_running() || has_succeeded(pod)).count();
    if count < barrier.minimum {
        return Err(format!("only {count} of the {} members that its gang needs are left", barrier.minimum));
    }
    Ok(())
}

/// Runs a cycle for the pod on its assumed node alone, and updates the placement. If a worker has to answer first, it
/// sets `work.awaits_worker` and changes nothing.
fn judge_again(
    pods: &mut Lifecycle,
    pod: Arc<Object>,
    assumed: &mut Assumed,
    scheduler: &mut Scheduler,
    now: i64,
    work: &mut Work,
) -> Result<(), String> {
    let is_same_pod = has_same_metadata(assumed, &pod);
    let placement = &mut assumed.placement;
    let mut transaction = Transaction::begin(pods.cluster);
    transaction.apply(pod.clone());
    let row = transaction.row_of(&placement.node).ok_or("the node was deleted")?;
    let decision = scheduler.try_decide_on(&mut transaction, &pod, row, now);
    work.tenant_time = decision.tenant_time;
    let outcome = decision.outcome.clone();
    let decision = decision.map(|outcome| outcome?.ok().map(|fresh| fresh.node));
    pods.outbox.report(Report::Rechecked { pod: pod.clone(), decision: Box::new(decision) });
    let Some(fresh) = outcome.transpose()? else {
        work.awaits_worker = true;
        return Ok(());
    };
    let is_provided = |claim: &Key| storage_effects(placement).any(|(_, earlier)| earlier == claim);
    if let Some((_, claim)) = storage_effects(&fresh).find(|(_, claim)| !is_provided(claim)) {
        return Err(format!("a policy now has an effect on claim {} too", claim.name));
    }
    if let Some(effect) = fresh.effects.iter().filter_map(Effect::on_resource_claim).find(|effect| effect.allocates) {
        return Err(format!("a policy now allocates ResourceClaim {} too", effect.claim.name));
    }

    // Later placements rely on what was first reserved, so that is kept unless the policies or the pod's metadata have
    // changed.
    let has_same_policies = fresh.policies.iter().map(Arc::as_ptr).eq(placement.policies.iter().map(Arc::as_ptr));
    if !has_same_policies || !is_same_pod {
        *placement = fresh;
    }
    placement.effects.retain(|effect| matches!(effect, Effect::AnnotatePod { .. }));
    transaction.place(&pod, &placement.node, &placement.effects).map_err(|error| error.to_string())?;
    // The commit need not be kept for reverting: `unplace` applies the pod's latest version anyway.
    transaction.commit();
    Ok(())
}
