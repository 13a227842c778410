//! The steps that an attempt to schedule a pod and an attempt to schedule a gang have in common.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Key, Object, kind};
use wasched_engine::{Backoff, Nomination, Outcome, Pending, PendingKind, Policy, Scheduler, Wait};

use crate::action::{AttemptResult, PodEvent};
use crate::lifecycle::Lifecycle;
use crate::pod::PodState;
use crate::queue::{ParkedSetId, Stage};
use crate::settings::Settings;
use crate::shares::{Shares, Work};
use crate::status::Message;
use crate::time::Uptime;
use crate::worker_waits::WorkerWaits;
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

/// The parts of the driver that it lends to one attempt.
pub struct Attempt<'driver, 'cluster> {
    pub scheduler: &'driver mut Scheduler,
    pub pods: &'driver mut Lifecycle<'cluster>,
    pub settings: &'driver Settings,
    pub shares: &'driver mut Shares,
    pub worker_waits: &'driver mut WorkerWaits,
    /// The time that plugins are told.
    pub unix_second: i64,
}

impl Attempt<'_, '_> {
    /// Moves a pod to `Queued`, and returns it as the cycle will see it. `is_new` is false when an attempt resumes
    /// after a worker's call, so that it is counted once.
    pub fn begin_attempt(&mut self, key: &Key, is_new: bool) -> Option<Arc<Object>> {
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
    pub fn unsupported_reason(&self, pod: &Object) -> Option<Pending> {
        if let Some(problem) = &self.pods.by_key.get(pod.key())?.observed.problem {
            let why = format!("wasched cannot read this pod: {problem}");
            return Some(Pending::new(PendingKind::Unsupported, why, Wait::Edit));
        }
        let needs_devices = pod.pod().scheduling_gates.is_empty() && !pod.pod().resource_claims.is_empty();
        let problem = self.pods.device_problem.clone().filter(|_| needs_devices)?;
        Some(Pending::new(PendingKind::Unsupported, problem, Wait::Backoff))
    }

    /// Whether a write for the pod that frees or takes room is unsettled: an eviction, or a write to a volume or a
    /// claim.
    pub fn has_unsettled_room(&self, key: &Key) -> bool {
        let Some(pod) = self.pods.by_key.get(key) else { return false };
        let is_staying = |victim: &Arc<Object>| {
            preempting::find_victim(self.pods, victim).is_some_and(|shown| !shown.is_terminating())
        };
        let awaits_victims = matches!(&pod.state, PodState::AwaitingVictims(victims) if victims.iter().any(is_staying));
        awaits_victims || self.pods.volumes.is_busy_for(key) || self.pods.claims.is_busy_for(key)
    }

    /// Whether a chosen victim belongs to a gang of which another member is being evicted, though the watch does not
    /// show that yet. The cycle has then wrongly assumed that the other member stays.
    pub fn relies_on_leaving_members<'o>(&mut self, outcomes: impl IntoIterator<Item = &'o Outcome>) -> bool {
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
    pub fn settling_stage(&mut self, key: &Key) -> Stage {
        let Some(pod) = self.pods.by_key.get_mut(key) else { return Stage::Due };
        pod.unsettled_turns = pod.unsettled_turns.saturating_add(1);
        Stage::Delayed(self.pods.now + SETTLING_BACKOFF.after(pod.unsettled_turns))
    }

    /// The end of [`GANG_GRACE`] for a pod that arrived at `since`, unless that has passed.
    pub fn end_of_grace(&self, since: Uptime) -> Option<Uptime> {
        Some(since + self.settings.paced(GANG_GRACE)).filter(|&until| self.pods.now < until)
    }

    /// Parks a pod without writing its status, and without counting the attempt.
    pub fn park_without_message(&mut self, pod: &Object, pending: &Pending) {
        self.pods.uncount_attempt(pod.key());
        self.pods.park(pod, pending);
    }

    /// Records in the pod's status why it is pending. Then starts its preemption, backs it off or parks it.
    pub fn report_and_wait(&mut self, pod: Arc<Object>, pending: Pending, work: &mut Work) -> Attempted {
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
                preempting::preempt(self.pods, pod, priority, &[nomination], victims);
                return Attempted::Other;
            }
            Nomination::Clear => self.pods.nominate(key, None),
            Nomination::Keep => {}
        }
        if let Some(claim) = &pending.deallocation {
            placing::deallocate(self.pods, &pod, claim);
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
