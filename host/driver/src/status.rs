//! What one pod is told of why it waits: its `PodScheduled` condition, its nomination, and a `FailedScheduling` event.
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

/// Events last an hour, so a pod that waits for longer is told again.
const EVENT_INTERVAL: Duration = Duration::from_secs(30 * 60);
/// After these, the pod's next attempt is its next chance.
const MAX_TRIES: u32 = 8;

/// A condition, with the digest by which it is compared.
#[derive(Clone)]
pub struct Message {
    condition: Arc<Unscheduled>,
    digest: u64,
    is_tenants_doing: bool,
}

impl Message {
    pub fn new(result: AttemptResult, message: String) -> Self {
        // Autoscalers add nodes for the first of these reasons, and nodes would not cure an error.
        let reason = if result == AttemptResult::Unschedulable { "Unschedulable" } else { "SchedulerError" };
        Self::of(Arc::new(Unscheduled { reason: reason.into(), message }))
    }

    fn of(condition: Arc<Unscheduled>) -> Self {
        Self { digest: digest_of_reasons(&condition.message), condition, is_tenants_doing: false }
    }

    /// Marks it as one that a tenant's policy has caused.
    pub fn caused_by_tenant(self, is_tenants_doing: bool) -> Self {
        Self { is_tenants_doing, ..self }
    }

    fn says_the_same_as(&self, other: &Self) -> bool {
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
    told: Option<(Message, Uptime)>,
    needs_event: bool,
    /// A nomination, or its removal, that the watch has not shown yet.
    nomination: Option<Option<String>>,
    /// The next write has to make a new version, whatever the pod's condition is.
    needs_fence: bool,
    /// A write is under way, or has made a version that the watch has not shown yet.
    is_being_written: bool,
    failed_tries: u32,
    /// The pod stands in the outbox's line of routine writes.
    pub is_in_line: bool,
}

impl PodStatus {
    /// The pod is not told again what an earlier leader has told it.
    pub fn new(observed: &Observed, now: Uptime) -> Self {
        let shown = observed.unscheduled.clone().map(Message::of);
        Self { told: shown.clone().map(|shown| (shown, now)), shown, ..Self::default() }
    }

    pub fn is_being_written(&self) -> bool {
        self.is_being_written
    }

    /// Whether a write that would spoil a binding is under way or about to be. One that has failed is not waited for.
    pub fn delays_binding(&self) -> bool {
        self.is_being_written || self.nomination.is_some() && self.failed_tries == 0
    }

    /// Whether a tenant's policy is among the reasons that the pod was last given.
    pub fn is_tenants_doing(&self) -> bool {
        self.told.as_ref().is_some_and(|(told, _)| told.is_tenants_doing)
    }

    /// Whether there is something to write or to post.
    pub fn is_behind(&self) -> bool {
        self.needs_event || self.is_urgent() || self.condition_to_write().is_some()
    }

    /// Room hangs on fences and nominations, so they do not wait behind a flood of messages.
    pub fn is_urgent(&self) -> bool {
        self.needs_fence || self.nomination.is_some() && self.failed_tries < MAX_TRIES
    }

    /// Takes in a new version of the pod.
    pub fn observe(&mut self, observed: &Observed) {
        self.shown = observed.unscheduled.clone().map(Message::of);
        self.is_being_written = false;
        self.nomination.take_if(|node| node.as_deref() == observed.object.pod().nominated_node.as_deref());
        if self.condition_to_write().is_none() {
            self.wanted = None;
        }
    }

    /// Returns whether that is news to the pod.
    pub fn tell(&mut self, message: &Message, now: Uptime) -> bool {
        let is_news = !self.told.as_ref().is_some_and(|(told, _)| told.says_the_same_as(message));
        let last_event = self.told.as_ref().map_or(now, |(_, when)| *when);
        let is_event_due = is_news || now > last_event + EVENT_INTERVAL;
        self.needs_event |= is_event_due;
        self.told = Some((message.clone(), if is_event_due { now } else { last_event }));
        self.wanted = Some(message.clone());
        self.failed_tries = 0;
        is_news
    }

    /// Asks for a write that makes a new version, with this error.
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
        // A write that is under way may be about to change what was seen.
        let is_news = self.is_being_written || pod.pod().nominated_node.as_deref() != node;
        self.nomination = is_news.then(|| node.map(str::to_owned));
        self.failed_tries = 0;
    }

    /// The pod with the nomination that was last decided.
    pub fn with_nomination(&self, pod: &Arc<Object>) -> Arc<Object> {
        let nominate = |node: &Option<String>| pod.with_field(&["status", "nominatedNodeName"], node.as_deref().into());
        self.nomination.as_ref().and_then(|node| nominate(node).ok()).map_or_else(|| pod.clone(), Arc::new)
    }

    /// The message for an event, if one is due.
    pub fn take_event(&mut self) -> Option<String> {
        let (told, _) = self.told.as_ref().filter(|_| self.needs_event)?;
        self.needs_event = false;
        Some(told.condition.message.clone())
    }

    /// The write to make now, if any. While the pod is being bound, any write but a fence would only spoil that.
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

    /// A write that named the pod's present version has made no new one. Returns whether the next should wait a while.
    pub fn end_fruitless_write(&mut self, has_failed: bool) -> bool {
        self.is_being_written = false;
        self.failed_tries = if has_failed { self.failed_tries.saturating_add(1) } else { MAX_TRIES };
        if self.failed_tries >= MAX_TRIES && !self.needs_fence {
            self.wanted = None;
        }
        self.needs_fence || self.failed_tries > 1
    }

    fn condition_to_write(&self) -> Option<&Message> {
        let is_shown = |wanted: &Message| self.shown.as_ref().is_some_and(|shown| shown.says_the_same_as(wanted));
        // A write that is under way may be about to replace what is shown.
        self.wanted.as_ref().filter(|wanted| self.needs_fence || self.is_being_written || !is_shown(wanted))
    }
}
