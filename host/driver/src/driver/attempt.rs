//! One attempt to schedule a pod: whether it can be made now, its cycle, and what follows from the decision.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Key, Object, kind};
use wasched_engine::{Backoff, Grouping, Nomination, Outcome, Pending, PendingKind, Policy, Wait};

use super::Driver;
use crate::action::{AttemptResult, PodEvent, Report};
use crate::pod::PodState;
use crate::queue::{Line, ParkedSetId, Stage};
use crate::shares::Work;
use crate::status::Message;
use crate::time::Uptime;
use crate::worker_waits::{Cycle, WorkerWait};
use crate::{placing, preempting};

/// The delay for a pod whose turn comes while a write for it is unsettled. It grows, as each turn costs a policy read.
const SETTLING_BACKOFF: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(1) };

/// A gang's members and its PodGroup usually arrive within this time of each other, so a shorter wait gets no message.
const GANG_GRACE: Duration = Duration::from_secs(2);

/// The result of an attempt, as far as the pod's parked set needs to know it.
pub enum Attempted {
    Placed,
    Parked(ParkedSetId, Wait, Message),
    Other,
}

impl Driver<'_> {
    /// Runs a cycle for a pod whose turn it is, and acts on the decision. `earlier` is set if the cycle is run again
    /// because a worker has answered.
    pub(super) fn attempt(
        &mut self,
        key: &Key,
        line: Line,
        earlier: Option<&WorkerWait>,
        work: &mut Work,
    ) -> Attempted {
        let now = self.pods.now;
        if self.is_unsettled(key) {
            let stage = self.settling_stage(key);
            self.pods.give_turn(key, line, stage);
            return Attempted::Other;
        }
        let Some(object) = self.begin_attempt(key, earlier.is_none()) else { return Attempted::Other };
        work.namespace = key.namespace.clone();
        let groupers_result = match self.scheduler.grouping(self.pods.cluster, &object, self.unix_second) {
            Grouping::Single(failures) => Ok(failures),
            Grouping::Unknown(decision) => Err(decision),
            Grouping::Gang(gang) => {
                self.attempt_gang(key, &gang, line, earlier, work);
                return Attempted::Other;
            }
        };
        self.pods.set_gang(key, None);
        if let Some(pending) = self.unsupported_reason(&object) {
            self.pods.end_settling(key);
            return self.leave_pending(object, pending, work);
        }

        let spared = preempting::spared(&mut self.pods, key);
        let mut decision = match groupers_result {
            Err(decision) => decision.map(Some),
            Ok(mut failures) => {
                let mut decision = self.scheduler.try_decide(self.pods.cluster, &object, self.unix_second, &spared);
                decision.failures.append(&mut failures);
                decision
            }
        };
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
        if self.relies_on_leaving_members([&outcome]) {
            self.pods.uncount_attempt(key);
            let stage = self.settling_stage(key);
            self.pods.give_turn(key, line, stage);
            return Attempted::Other;
        }
        self.pods.end_settling(key);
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

    /// Moves a pod to `Queued`, and returns it as the cycle will see it. `is_new` is false when an attempt resumes
    /// after a worker's call, so that it is counted once.
    pub(super) fn begin_attempt(&mut self, key: &Key, is_new: bool) -> Option<Arc<Object>> {
        let now = self.pods.now;
        self.pods.set_state(key, PodState::Queued);
        let object = self.pods.cluster.get(kind::POD, key)?.clone();
        let pod = self.pods.by_key.get_mut(key)?;
        pod.attempts = pod.attempts.saturating_add(is_new.into());
        pod.attempted = now;
        if let Some(fields) = &pod.observed.unknown_fields
            && !pod.is_warned
        {
            pod.is_warned = true;
            let message = format!("wasched does not know {fields}, and enforces no constraint that is stated there");
            let event = PodEvent::Warning { pod: object.clone(), reason: "UnknownField", message };
            self.pods.outbox.queue_event(event, now);
        }
        Some(object)
    }

    /// Why no cycle can run for a pod: it cannot be read, or it needs devices while their watches are out of date.
    pub(super) fn unsupported_reason(&self, pod: &Object) -> Option<Pending> {
        if let Some(problem) = &self.pods.by_key.get(pod.key())?.observed.problem {
            let why = format!("wasched cannot read this pod: {problem}");
            return Some(Pending::new(PendingKind::Unsupported, why, Wait::Edit));
        }
        let needs_devices = pod.pod().scheduling_gates.is_empty() && !pod.pod().resource_claims.is_empty();
        let problem = self.pods.device_problem.clone().filter(|_| needs_devices)?;
        Some(Pending::new(PendingKind::Unsupported, problem, Wait::Backoff))
    }

    /// Whether a write for the pod is unsettled, so that a cycle now would use stale state.
    fn is_unsettled(&self, key: &Key) -> bool {
        self.pods.by_key.get(key).is_some_and(|pod| pod.status.is_being_written()) || self.has_unsettled_room(key)
    }

    /// Whether a write for the pod that frees or takes room is unsettled: an eviction, or a write to a volume or a
    /// claim.
    pub(super) fn has_unsettled_room(&self, key: &Key) -> bool {
        let Some(pod) = self.pods.by_key.get(key) else { return false };
        let is_staying = |victim: &Arc<Object>| {
            preempting::find_victim(&self.pods, victim).is_some_and(|shown| !shown.is_terminating())
        };
        let awaits_victims = matches!(&pod.state, PodState::AwaitingVictims(victims) if victims.iter().any(is_staying));
        awaits_victims || self.pods.volumes.is_busy_for(key) || self.pods.claims.is_busy_for(key)
    }

    /// Whether a chosen victim belongs to a gang of which another member is being evicted, though the watch does not
    /// show that yet. The cycle has then wrongly assumed that the other member stays.
    pub(super) fn relies_on_leaving_members<'o>(&mut self, outcomes: impl IntoIterator<Item = &'o Outcome>) -> bool {
        let cluster = &*self.pods.cluster;
        let mut victims = outcomes.into_iter().flat_map(Outcome::victims).peekable();
        if victims.peek().is_none() {
            return false;
        }
        let leaving = self.pods.preemptors.victims().filter_map(|victim| cluster.get(kind::POD, victim));
        let leaving: Vec<&Arc<Object>> = leaving.filter(|pod| !pod.is_terminating()).collect();
        let shares_namespace = |victim: &Object| leaving.iter().any(|other| other.namespace() == victim.namespace());
        victims.filter(|victim| shares_namespace(victim)).any(|victim| {
            let group = self.scheduler.group_of(cluster, victim, self.unix_second);
            group.is_some_and(|group| leaving.iter().any(|other| group.mark.is_on(other)))
        })
    }

    /// Returns the delay for a pod with an unsettled write. Each call for the same pod doubles the delay.
    pub(super) fn settling_stage(&mut self, key: &Key) -> Stage {
        let Some(pod) = self.pods.by_key.get_mut(key) else { return Stage::Due };
        pod.unsettled_turns = pod.unsettled_turns.saturating_add(1);
        Stage::Delayed(self.pods.now + SETTLING_BACKOFF.after(pod.unsettled_turns))
    }

    /// The end of [`GANG_GRACE`] for a pod that arrived at `since`, unless that has passed.
    pub(super) fn end_of_grace(&self, since: Uptime) -> Option<Uptime> {
        Some(since + self.settings.paced(GANG_GRACE)).filter(|&until| self.pods.now < until)
    }

    /// Parks a pod without writing its status, and without counting the attempt.
    pub(super) fn park_without_message(&mut self, pod: &Object, pending: &Pending) {
        self.pods.uncount_attempt(pod.key());
        self.pods.park(pod, pending);
    }

    /// Ends an attempt that found no node. A gated pod, or one within [`GANG_GRACE`], gets no message.
    fn leave_pending(&mut self, pod: Arc<Object>, pending: Pending, work: &mut Work) -> Attempted {
        let since = self.pods.by_key.get(pod.key()).map(|own| own.since);
        let grace =
            since.filter(|_| pending.kind == PendingKind::AwaitsGang).and_then(|since| self.end_of_grace(since));
        // The API server sets a gated pod's condition itself, and a controller is probably about to complete a new
        // gang.
        if pending.kind == PendingKind::Gated || grace.is_some() {
            self.park_without_message(&pod, &pending);
            if let Some(until) = grace {
                self.pods.give_turn(pod.key(), Line::Retries, Stage::Delayed(until));
            }
            return Attempted::Other;
        }
        self.report_and_wait(pod, pending, work)
    }

    /// Records in the pod's status why it is pending. Then starts its preemption, backs it off or parks it.
    pub(super) fn report_and_wait(&mut self, pod: Arc<Object>, pending: Pending, work: &mut Work) -> Attempted {
        let key = pod.key();
        tracing::debug!(pod = %key, reason = pending.message, "not scheduled");
        let result = if matches!(pending.kind, PendingKind::Unschedulable | PendingKind::AwaitsGang) {
            AttemptResult::Unschedulable
        } else {
            AttemptResult::Error
        };
        let is_tenants = |policy: &Arc<Policy>| policy.privileges().charged_to.is_some();
        work.is_caused_by_tenant = pending.policies.iter().any(is_tenants);
        let message = Message::new(result, pending.message.clone()).caused_by_tenant(work.is_caused_by_tenant);
        self.pods.end_attempt(key, result, &message, self.pods.now);
        match pending.nomination {
            Nomination::Node { node, victims } => {
                let priority = pod.pod().priority;
                let nomination = (key.clone(), node);
                preempting::preempt(&mut self.pods, pod, priority, &[nomination], victims);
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
        match self.pods.park(&pod, &pending) {
            Some(set) => Attempted::Parked(set, pending.wait, message),
            None => Attempted::Other,
        }
    }
}
