//! Tracks what must be written to one pending pod: its `PodScheduled` condition, its nomination, and a
//! `FailedScheduling` event.
//!
//! A message is written again when its reasons change, and not when only its counts of nodes do. Each write is
//! conditional on the pod's version, so none can land on a pod that has been bound since.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::Object;
use wasched_engine::digest_of_reasons;

use crate::action::{AttemptResult, StatusWrite};
use crate::event::{Observed, Unscheduled};
use crate::time::Uptime;

/// Events expire after an hour, so a pod that keeps waiting gets a new one this often.
const EVENT_INTERVAL: Duration = Duration::from_secs(30 * 60);
/// After this many failed writes, the status is left as it is until the pod's next attempt.
const MAX_TRIES: u32 = 8;

/// A condition, with the digest by which it is compared.
#[derive(Clone)]
pub struct Message {
    condition: Arc<Unscheduled>,
    digest: u64,
    is_caused_by_tenant: bool,
}

impl Message {
    pub fn new(result: AttemptResult, message: String) -> Self {
        // Autoscalers add nodes for the first of these reasons, and nodes would not cure an error.
        let reason = if result == AttemptResult::Unschedulable { "Unschedulable" } else { "SchedulerError" };
        Self::of(Arc::new(Unscheduled { reason: reason.into(), message }))
    }

    fn of(condition: Arc<Unscheduled>) -> Self {
        Self { digest: digest_of_reasons(&condition.message), condition, is_caused_by_tenant: false }
    }

    /// Records whether a tenant's policy has caused the message.
    pub fn caused_by_tenant(self, is_caused_by_tenant: bool) -> Self {
        Self { is_caused_by_tenant, ..self }
    }

    fn has_same_reasons_as(&self, other: &Self) -> bool {
        self.digest == other.digest && self.condition.reason == other.condition.reason
    }
}

#[derive(Default)]
pub struct PodStatus {
    /// The condition as the watch last showed it.
    shown: Option<Message>,
    /// The condition that the pod should have, until it has been written or given up.
    wanted: Option<Message>,
    /// The last message that the pod was given, and when its event was due.
    last_message: Option<(Message, Uptime)>,
    needs_event: bool,
    /// A nomination, or its removal, that the watch has not shown yet.
    nomination: Option<Option<String>>,
    /// The next write has to make a new version, whatever the pod's condition is.
    needs_fence: bool,
    /// A write is under way, or has made a version that the watch has not shown yet.
    is_being_written: bool,
    failed_tries: u32,
    /// The pod is queued in one of the outbox's lanes for routine writes.
    pub is_queued: bool,
}

impl PodStatus {
    /// Starts from the condition that the pod has, so that an earlier leader's message is not repeated.
    pub fn new(observed: &Observed, now: Uptime) -> Self {
        let shown = observed.unscheduled.clone().map(Message::of);
        Self { last_message: shown.clone().map(|shown| (shown, now)), shown, ..Self::default() }
    }

    pub fn is_being_written(&self) -> bool {
        self.is_being_written
    }

    /// Whether a write that would make a binding conflict is in flight or about to be. A write that has failed is not
    /// waited for.
    pub fn delays_binding(&self) -> bool {
        self.is_being_written || self.nomination.is_some() && self.failed_tries == 0
    }

    /// Whether a tenant's policy is among the reasons that the pod was last given.
    pub fn is_caused_by_tenant(&self) -> bool {
        self.last_message.as_ref().is_some_and(|(last_message, _)| last_message.is_caused_by_tenant)
    }

    /// Whether there is something to write or to post.
    pub fn needs_write(&self) -> bool {
        self.needs_event || self.is_urgent() || self.condition_to_write().is_some()
    }

    /// Whether a fence or a nomination must be written. Both decide which room is taken, so they do not wait behind
    /// messages.
    pub fn is_urgent(&self) -> bool {
        self.needs_fence || self.nomination.is_some() && self.failed_tries < MAX_TRIES
    }

    /// Records a new version of the pod, which settles any write in flight.
    pub fn observe(&mut self, observed: &Observed) {
        self.shown = observed.unscheduled.clone().map(Message::of);
        self.is_being_written = false;
        self.nomination.take_if(|node| node.as_deref() == observed.object.pod().nominated_node.as_deref());
        if self.condition_to_write().is_none() {
            self.wanted = None;
        }
    }

    /// Sets the message that the pod should show. Returns whether its reasons differ from the last message's.
    pub fn set_message(&mut self, message: &Message, now: Uptime) -> bool {
        let is_new =
            !self.last_message.as_ref().is_some_and(|(last_message, _)| last_message.has_same_reasons_as(message));
        let last_event = self.last_message.as_ref().map_or(now, |(_, when)| *when);
        let is_event_due = is_new || now > last_event + EVENT_INTERVAL;
        self.needs_event |= is_event_due;
        self.last_message = Some((message.clone(), if is_event_due { now } else { last_event }));
        self.wanted = Some(message.clone());
        self.failed_tries = 0;
        is_new
    }

    /// Asks for a fence: a write that makes a new version of the pod, with this error as its message.
    pub fn fence(&mut self, message: String) {
        self.wanted = Some(Message::new(AttemptResult::Error, message));
        self.needs_fence = true;
    }

    /// Whether a fence with this error is what the watch shows.
    pub fn shows(&self, message: &str) -> bool {
        self.shown.as_ref().is_some_and(|shown| shown.condition.message == message)
    }

    /// Drops what is unwritten, as the pod has been placed or its binding has been settled.
    pub fn forget_unwritten(&mut self) {
        self.wanted = None;
        self.needs_event = false;
        self.needs_fence = false;
    }

    pub fn nominate(&mut self, pod: &Object, node: Option<&str>) {
        // A write in flight may be about to change the nomination that the watch showed.
        let is_new = self.is_being_written || pod.pod().nominated_node.as_deref() != node;
        self.nomination = is_new.then(|| node.map(str::to_owned));
        self.failed_tries = 0;
    }

    /// The pod with the nomination that was last decided.
    pub fn with_nomination(&self, pod: &Arc<Object>) -> Arc<Object> {
        let nominate = |node: &Option<String>| pod.with_field(&["status", "nominatedNodeName"], node.as_deref().into());
        self.nomination.as_ref().and_then(|node| nominate(node).ok()).map_or_else(|| pod.clone(), Arc::new)
    }

    /// The message for an event, if one is due.
    pub fn take_event(&mut self) -> Option<String> {
        let (last_message, _) = self.last_message.as_ref().filter(|_| self.needs_event)?;
        self.needs_event = false;
        Some(last_message.condition.message.clone())
    }

    /// Returns the write to send now, if any. While the pod is being bound only a fence is sent, as any write makes the
    /// binding conflict.
    pub fn begin_write(&mut self, observed: &Observed, is_binding: bool) -> Option<StatusWrite> {
        let condition = self.condition_to_write().map(|message| message.condition.clone());
        let is_needed = if is_binding { self.needs_fence } else { condition.is_some() || self.is_urgent() };
        if self.is_being_written || !is_needed {
            return None;
        }
        self.is_being_written = true;
        Some(StatusWrite {
            pod: observed.object.key().clone(),
            version: observed.version.clone(),
            condition,
            is_first_condition: self.shown.is_none(),
            is_fence: self.needs_fence,
            nomination: self.nomination.clone(),
        })
    }

    /// Handles a write that made no new version of the pod. Returns whether the next write should wait for a pause.
    pub fn end_write_without_version(&mut self, has_failed: bool) -> bool {
        self.is_being_written = false;
        self.failed_tries = if has_failed { self.failed_tries.saturating_add(1) } else { MAX_TRIES };
        if self.failed_tries >= MAX_TRIES && !self.needs_fence {
            self.wanted = None;
        }
        self.needs_fence || self.failed_tries > 1
    }

    fn condition_to_write(&self) -> Option<&Message> {
        let is_shown = |wanted: &Message| self.shown.as_ref().is_some_and(|shown| shown.has_same_reasons_as(wanted));
        // A write that is under way may be about to replace what is shown.
        self.wanted.as_ref().filter(|wanted| self.needs_fence || self.is_being_written || !is_shown(wanted))
    }
}
