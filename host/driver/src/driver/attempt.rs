//! One attempt to schedule a pod: whether it can be made now, its cycle, and what follows from the decision.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Key, Object, kind};
use wasched_engine::{Backoff, Grouping, Nomination, Outcome, Pending, PendingKind, Policy, Wait};

use super::Driver;
use crate::action::{AttemptResult, PodEvent, Report};
use crate::pod::PodState;
use crate::queue::{GroupId, Line, Stage};
use crate::shares::Work;
use crate::status::Message;
use crate::time::Uptime;
use crate::worker_waits::{Cycle, WorkerWait};
use crate::{placing, preempting};

/// How soon a pod is looked at again when its turn comes before the watch has shown what was done about it.
/// The delay grows, as each look costs a read of the policy objects.
const SETTLING_BACKOFF: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(1) };

/// A gang's members and its object mostly come within this long of each other, which is no cause for a message.
const GANG_GRACE: Duration = Duration::from_secs(2);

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
            let stage = self.settling_stage(key);
            self.pods.give_turn(key, line, stage);
            return Attempted::Other;
        }
        let Some(object) = self.begin_attempt(key, earlier.is_none()) else { return Attempted::Other };
        work.namespace = key.namespace.clone();
        let alone = match self.scheduler.grouping(self.pods.cluster, &object, self.unix_second) {
            Grouping::Single(failures) => Ok(failures),
            Grouping::Unknown(decision) => Err(decision),
            Grouping::Gang(gang) => {
                self.attempt_gang(key, &gang, line, earlier, work);
                return Attempted::Other;
            }
        };
        self.pods.set_gang(key, None);
        if let Some(pending) = self.obstacle_to(&object) {
            self.pods.end_settling(key);
            return self.leave_pending(object, pending, work);
        }

        let spared = preempting::spared(&mut self.pods, key);
        let mut decision = match alone {
            Err(of_groupers) => of_groupers.map(Some),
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
        if self.counts_on_leaving_members([&outcome]) {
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

    /// Takes a pod out of its state, and returns it as it is to be judged. An attempt that goes on is not `is_new`.
    pub(super) fn begin_attempt(&mut self, key: &Key, is_new: bool) -> Option<Arc<Object>> {
        let now = self.pods.now;
        self.pods.set_state(key, PodState::Queued);
        let object = self.pods.cluster.get(kind::POD, key)?.clone();
        let pod = self.pods.by_key.get_mut(key)?;
        pod.attempts = pod.attempts.saturating_add(is_new.into());
        pod.attempted = now;
        if let Some(fields) =
            pod.observed.unknown_fields.as_ref().filter(|_| !std::mem::replace(&mut pod.is_warned, true))
        {
            let message = format!("wasched does not know {fields}, and enforces no constraint that is stated there");
            self.pods
                .outbox
                .queue_event(PodEvent::Warning { pod: object.clone(), reason: "UnknownField", message }, now);
        }
        Some(object)
    }

    /// Why no policy can be asked about a pod.
    pub(super) fn obstacle_to(&self, pod: &Object) -> Option<Pending> {
        if let Some(problem) = &self.pods.by_key.get(pod.key())?.observed.problem {
            let why = format!("wasched cannot read this pod: {problem}");
            return Some(Pending::new(PendingKind::Unsupported, why, Wait::Edit));
        }
        let needs_devices = pod.pod().scheduling_gates.is_empty() && !pod.pod().resource_claims.is_empty();
        let problem = self.pods.device_problem.clone().filter(|_| needs_devices)?;
        Some(Pending::new(PendingKind::Unsupported, problem, Wait::Backoff))
    }

    /// Whether the watch has yet to show what was last done about a pod. A cycle now would go by what is out of date.
    fn is_unsettled(&self, key: &Key) -> bool {
        self.pods.by_key.get(key).is_some_and(|pod| pod.status.is_being_written()) || self.has_unsettled_room(key)
    }

    /// As `is_unsettled`, for what bears on where there is room.
    pub(super) fn has_unsettled_room(&self, key: &Key) -> bool {
        let Some(pod) = self.pods.by_key.get(key) else { return false };
        let is_staying = |victim: &Arc<Object>| {
            preempting::find_victim(&self.pods, victim).is_some_and(|shown| !shown.is_terminating())
        };
        let awaits_victims = matches!(&pod.state, PodState::AwaitingVictims(victims) if victims.iter().any(is_staying));
        awaits_victims || self.pods.volumes.is_busy_for(key) || self.pods.claims.is_busy_for(key)
    }

    /// Whether a victim is in a gang of which another member is being evicted, though the watch does not show that yet.
    /// The cycle has then counted on that one to stay.
    pub(super) fn counts_on_leaving_members<'o>(&mut self, outcomes: impl IntoIterator<Item = &'o Outcome>) -> bool {
        let cluster = &*self.pods.cluster;
        let mut victims = outcomes.into_iter().flat_map(Outcome::victims).peekable();
        if victims.peek().is_none() {
            return false;
        }
        let leaving = self.pods.preemptors.victims().filter_map(|victim| cluster.get(kind::POD, victim));
        let leaving: Vec<&Arc<Object>> = leaving.filter(|pod| !pod.is_terminating()).collect();
        victims.filter(|victim| leaving.iter().any(|other| other.namespace() == victim.namespace())).any(|victim| {
            let group = self.scheduler.group_of(cluster, victim, self.unix_second);
            group.is_some_and(|group| leaving.iter().any(|other| group.mark.is_on(other)))
        })
    }

    /// When a pod that is unsettled is looked at again. Each call doubles its pause.
    pub(super) fn settling_stage(&mut self, key: &Key) -> Stage {
        let Some(pod) = self.pods.by_key.get_mut(key) else { return Stage::Due };
        pod.unsettled_turns = pod.unsettled_turns.saturating_add(1);
        Stage::Delayed(self.pods.now + SETTLING_BACKOFF.after(pod.unsettled_turns))
    }

    /// Until when a pod that came at `since` is not told that it waits for its gang, if that is still ahead.
    pub(super) fn end_of_grace(&self, since: Uptime) -> Option<Uptime> {
        Some(since + self.settings.paced(GANG_GRACE)).filter(|&until| self.pods.now < until)
    }

    /// Parks a pod that has not really been attempted.
    pub(super) fn park_in_silence(&mut self, pod: &Object, pending: &Pending) {
        self.pods.uncount_attempt(pod.key());
        self.pods.park(pod, pending);
    }

    fn leave_pending(&mut self, pod: Arc<Object>, pending: Pending, work: &mut Work) -> Attempted {
        let since = self.pods.by_key.get(pod.key()).map(|own| own.since);
        let grace =
            since.filter(|_| pending.kind == PendingKind::AwaitsGang).and_then(|since| self.end_of_grace(since));
        // The API server has given a gated pod its condition, or a controller is about to serve it.
        if pending.kind == PendingKind::Gated || grace.is_some() {
            self.park_in_silence(&pod, &pending);
            grace.into_iter().for_each(|until| self.pods.give_turn(pod.key(), Line::Retries, Stage::Delayed(until)));
            return Attempted::Other;
        }
        self.tell_and_wait(pod, pending, work)
    }

    pub(super) fn tell_and_wait(&mut self, pod: Arc<Object>, pending: Pending, work: &mut Work) -> Attempted {
        let key = pod.key();
        tracing::debug!(pod = %key, reason = pending.message, "not scheduled");
        let result = if matches!(pending.kind, PendingKind::Unschedulable | PendingKind::AwaitsGang) {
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
        self.pods.park(&pod, &pending).map_or(Attempted::Other, |group| Attempted::Parked(group, pending.wait, message))
    }
}
