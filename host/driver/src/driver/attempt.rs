//! One attempt to schedule a pod: whether it can be made now, its cycle, and what follows from the decision.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Key, Object, kind};
use wasched_engine::{Nomination, Outcome, Pending, PendingKind, Policy, Wait};

use super::Driver;
use crate::action::{AttemptResult, PodEvent, Report};
use crate::pod::PodState;
use crate::queue::{GroupId, Line, Stage};
use crate::shares::Work;
use crate::status::Message;
use crate::worker_waits::{Cycle, WorkerWait};
use crate::{placing, preempting};

/// How soon a pod is looked at again when its turn comes before the watch has shown what was done about it.
const FIRST_SETTLING_PAUSE: Duration = Duration::from_millis(50);
/// The pause doubles up to this, as each look costs a read of the policy objects.
const LONGEST_SETTLING_PAUSE: Duration = Duration::from_secs(1);

/// What an attempt came to, as far as the pod's group cares.
pub enum Attempted {
    Placed,
    Parked(GroupId, Wait, Message),
    Other,
}

impl Driver<'_> {
    /// Runs a cycle for a pod whose turn it is, and acts on the decision. `earlier` is the wait that has just ended.
    pub(super) fn attempt(
        &mut self,
        key: &Key,
        line: Line,
        earlier: Option<&WorkerWait>,
        work: &mut Work,
    ) -> Attempted {
        let now = self.pods.now;
        if self.is_unsettled(key) {
            self.put_off(key, line);
            return Attempted::Other;
        }
        self.pods.set_state(key, PodState::Queued);
        let object = self.pods.cluster.get(kind::POD, key).cloned();
        let Some((pod, object)) = self.pods.by_key.get_mut(key).zip(object) else { return Attempted::Other };
        pod.attempts = pod.attempts.saturating_add(earlier.is_none().into());
        pod.attempted = now;
        pod.settling_pause = Duration::ZERO;
        work.namespace = key.namespace.clone();
        if let Some(problem) = &pod.observed.problem {
            let pending =
                Pending::new(PendingKind::Unsupported, format!("wasched cannot read this pod: {problem}"), Wait::Edit);
            return self.leave_pending(object, pending, work);
        }
        if let Some(fields) =
            pod.observed.unknown_fields.as_ref().filter(|_| !std::mem::replace(&mut pod.is_warned, true))
        {
            let message = format!("wasched does not know {fields}, and enforces no constraint that is stated there");
            self.pods
                .outbox
                .queue_event(PodEvent::Warning { pod: object.clone(), reason: "UnknownField", message }, now);
        }
        let is_gated = !object.pod().scheduling_gates.is_empty();
        if let Some(problem) =
            self.pods.device_problem.clone().filter(|_| !is_gated && !object.pod().resource_claims.is_empty())
        {
            return self.leave_pending(object, Pending::new(PendingKind::Unsupported, problem, Wait::Backoff), work);
        }

        let spared = preempting::spared(&mut self.pods, key);
        let mut decision = self.scheduler.try_decide(self.pods.cluster, &object, self.unix_second, &spared);
        work.tenant_time = decision.tenant_time;
        let Some(outcome) = decision.outcome.take() else {
            if !decision.broken_promises.is_empty() {
                self.pods.outbox.report(Report::Rechecked { pod: object, decision: Box::new(decision.map(|_| None)) });
            }
            work.awaits_worker = true;
            self.pods.give_turn(key, line, Stage::Ready(now));
            self.worker_waits.begin(key, Cycle::Attempt, earlier, &mut self.shares);
            return Attempted::Other;
        };
        let decision = decision.map(|_| outcome.clone());
        self.pods.outbox.report(Report::Decided { pod: object.clone(), spared, decision: Box::new(decision) });
        match outcome {
            Outcome::Placed(placement) => {
                work.is_fruitless_retry = false;
                placing::place(&mut self.pods, object, placement);
                Attempted::Placed
            }
            Outcome::Pending(pending) => self.leave_pending(object, pending, work),
        }
    }

    /// Whether the watch has yet to show what was last done about a pod. A cycle now would go by what is out of date.
    pub(super) fn is_unsettled(&self, key: &Key) -> bool {
        let Some(pod) = self.pods.by_key.get(key) else { return false };
        let is_staying = |victim: &Arc<Object>| {
            preempting::find_victim(&self.pods, victim).is_some_and(|shown| !shown.is_terminating())
        };
        let awaits_victims = matches!(&pod.state, PodState::AwaitingVictims(victims) if victims.iter().any(is_staying));
        awaits_victims
            || pod.status.is_being_written()
            || self.pods.volumes.is_busy_for(key)
            || self.pods.claims.is_busy_for(key)
    }

    pub(super) fn put_off(&mut self, key: &Key, line: Line) {
        let Some(pod) = self.pods.by_key.get_mut(key) else { return };
        pod.settling_pause = (2 * pod.settling_pause).clamp(FIRST_SETTLING_PAUSE, LONGEST_SETTLING_PAUSE);
        let until = self.pods.now + pod.settling_pause;
        self.pods.give_turn(key, line, Stage::Delayed(until));
    }

    fn leave_pending(&mut self, pod: Arc<Object>, pending: Pending, work: &mut Work) -> Attempted {
        let key = pod.key();
        // A gated pod is not attempted. The API server has given it its condition, or a controller is about to serve it.
        if pending.kind == PendingKind::Gated {
            self.pods.by_key.entry(key.clone()).and_modify(|pod| pod.attempts = pod.attempts.saturating_sub(1));
            self.pods.park(&pod, &pending);
            return Attempted::Other;
        }
        tracing::debug!(pod = %key, reason = pending.message, "not scheduled");
        let result = if pending.kind == PendingKind::Unschedulable {
            AttemptResult::Unschedulable
        } else {
            AttemptResult::Error
        };
        let is_tenants = |policy: &Arc<Policy>| policy.privileges().charged_to.is_some();
        work.is_tenants_doing = pending.policies.iter().any(is_tenants);
        let message = Message::new(result, pending.message.clone()).caused_by_tenant(work.is_tenants_doing);
        self.pods.end_attempt(key, result, &message, self.pods.now);
        match pending.nomination {
            Nomination::Node { node, victims } => {
                preempting::preempt(&mut self.pods, pod, &node, victims);
                return Attempted::Other;
            }
            Nomination::Clear => self.pods.nominate(key, None),
            Nomination::Keep => {}
        }
        if let Some(claim) = &pending.deallocation {
            placing::deallocate(&mut self.pods, &pod, claim);
        }
        if matches!(pending.wait, Wait::Backoff) {
            self.pods.back_off(key);
            return Attempted::Other;
        }
        self.pods.park(&pod, &pending).map_or(Attempted::Other, |group| Attempted::Parked(group, pending.wait, message))
    }
}
