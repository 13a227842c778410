//! Queues requests, and decides when each is sent. Namespaces take turns, and messages give way to bindings.
//!
//! A *message* is a routine write of a pod's `PodScheduled` condition. Fences and nominations are urgent writes of it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::Key;

use crate::action::{Action, PodEvent, Report, Request, RequestId};
use crate::lane::{Lane, QueuedRequest, Ticket};
use crate::message_pace::MessagePace;
use crate::time::Uptime;

// How many requests of each kind one namespace may have in flight.
const PLACEMENTS_IN_FLIGHT: usize = 64;
const URGENT_STATUSES_IN_FLIGHT: usize = 16;
const ROUTINE_STATUSES_IN_FLIGHT: usize = 4;
const EVENTS_IN_FLIGHT: usize = 64;
/// Cycles stop while this many placements are unanswered, so that a decision is never much older than its binding. Slow
/// namespaces do not count: their pods are still judged in the queue's order, and their requests wait.
const MAX_BACKLOG: usize = PLACEMENTS_IN_FLIGHT;
/// Beyond this for one namespace, or twice this for all, events are dropped rather than bindings held up.
const MAX_UNSENT_EVENTS: usize = 10_000;
/// For this long after a placement, messages are paced.
const BUSY_TIME: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// The kind of a request. Each kind has its own lane and limits.
#[derive(Clone, Copy)]
enum RequestKind {
    Placement,
    UrgentStatus,
    RoutineStatus,
    TenantsStatus,
    Event,
}

/// Why a pod's status has to be written.
#[derive(Clone, Copy)]
pub enum StatusCause {
    Urgent,
    Message,
    /// A tenant's policy is among the message's reasons.
    TenantsMessage,
}

/// A pod's write that has failed, and is retried after a pause.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum FailedWrite {
    Status(Key),
    Undoing(Key),
    Release(Key),
}

/// Permission to write one pod's status now. It must be returned through [`Outbox::end_status_turn`].
pub struct StatusTurn {
    pub pod: Key,
    kind: RequestKind,
    ticket: Ticket,
}

impl StatusTurn {
    pub fn is_routine(&self) -> bool {
        matches!(self.kind, RequestKind::RoutineStatus | RequestKind::TenantsStatus)
    }
}

pub struct Outbox {
    /// Bindings, evictions, and writes to claims and volumes.
    placements: Lane<Request>,
    /// The pods that may have a status to write. What is written is decided only when their turn comes.
    urgent_statuses: Lane<Key>,
    routine_statuses: Lane<Key>,
    tenants_statuses: Lane<Key>,
    events: Lane<Request>,
    /// The failed writes, by the moment at which each is retried.
    retries: BTreeSet<(Uptime, FailedWrite)>,
    in_flight: HashMap<RequestId, (RequestKind, Ticket, Arc<Request>)>,
    last_id: RequestId,
    /// Messages are paced until this moment.
    busy_until: Uptime,
    messages: MessagePace,
    tenants_messages: MessagePace,
    next_warning: Uptime,
    actions: VecDeque<Action>,
}

impl Default for Outbox {
    fn default() -> Self {
        Self {
            placements: Lane::new(PLACEMENTS_IN_FLIGHT),
            urgent_statuses: Lane::new(URGENT_STATUSES_IN_FLIGHT),
            routine_statuses: Lane::new(ROUTINE_STATUSES_IN_FLIGHT),
            tenants_statuses: Lane::new(ROUTINE_STATUSES_IN_FLIGHT),
            events: Lane::new(EVENTS_IN_FLIGHT),
            retries: BTreeSet::new(),
            in_flight: HashMap::default(),
            last_id: 0,
            busy_until: Uptime::ZERO,
            messages: MessagePace::FOR_ALL,
            tenants_messages: MessagePace::FOR_TENANTS,
            next_warning: Uptime::ZERO,
            actions: VecDeque::new(),
        }
    }
}

impl Outbox {
    /// Abandons every request. Ids are never reused, so a late answer cannot be mistaken for a later request's.
    pub fn abandon_requests(&mut self) {
        let mut actions = std::mem::take(&mut self.actions);
        actions.retain(|action| !matches!(action, Action::Send(..)));
        *self = Self { last_id: self.last_id, actions, ..Self::default() };
    }

    pub fn push_action(&mut self, action: Action) {
        self.actions.push_back(action);
    }

    pub fn report(&mut self, report: Report) {
        self.push_action(Action::Report(report));
    }

    pub fn pop_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// Queues a request that is part of placing `pod`, or of undoing that.
    pub fn queue_placement(&mut self, pod: &Key, priority: i32, request: Request, now: Uptime) -> QueuedRequest {
        self.busy_until = now + BUSY_TIME;
        self.placements.push(&pod.namespace, priority, request, now)
    }

    /// Removes a request unless it has been sent. Returns whether it did.
    pub fn withdraw_placement(&mut self, request: QueuedRequest) -> bool {
        self.placements.withdraw(request)
    }

    pub fn queue_status(&mut self, pod: &Key, cause: StatusCause, now: Uptime) {
        let lane = match cause {
            StatusCause::Urgent => &mut self.urgent_statuses,
            StatusCause::Message => &mut self.routine_statuses,
            StatusCause::TenantsMessage => &mut self.tenants_statuses,
        };
        lane.push(&pod.namespace, 0, pod.clone(), now);
    }

    /// Whether a namespace's policies cause messages faster than they are sent.
    pub fn has_backlog_of_tenant(&self, namespace: &str) -> bool {
        self.tenants_statuses.unfinished_in(namespace) > ROUTINE_STATUSES_IN_FLIGHT
    }

    pub fn retry_later(&mut self, retry: FailedWrite, now: Uptime) {
        self.retries.insert((now + RETRY_PAUSE, retry));
    }

    /// Removes and returns a failed write whose pause is over.
    pub fn pop_retry(&mut self, now: Uptime) -> Option<FailedWrite> {
        self.retries.first().filter(|(due, _)| *due <= now)?;
        self.retries.pop_first().map(|(_, retry)| retry)
    }

    pub fn queue_event(&mut self, event: PodEvent, now: Uptime) {
        let namespace = event.pod().key().namespace.clone();
        if self.events.unfinished_in(&namespace) < MAX_UNSENT_EVENTS && self.events.unfinished() < 2 * MAX_UNSENT_EVENTS
        {
            self.events.push(&namespace, 0, Request::Event(event), now);
        } else {
            self.drop_event(&"too many are waiting for the API server", now);
        }
    }

    pub fn drop_event(&mut self, error: &dyn std::fmt::Display, now: Uptime) {
        self.report(Report::EventDropped);
        self.warn("events are being dropped", error, now);
    }

    /// Logs an error that can come in floods, at most once in [`WARNING_INTERVAL`].
    pub fn warn(&mut self, message: &str, error: &dyn std::fmt::Display, now: Uptime) {
        if now >= self.next_warning {
            self.next_warning = now + WARNING_INTERVAL;
            tracing::warn!(%error, "{message}");
        }
    }

    /// Sends the placements and events that there is room for.
    pub fn send_queued(&mut self) {
        while let Some((ticket, request)) = self.placements.pop() {
            self.send(RequestKind::Placement, ticket, request);
        }
        while let Some((ticket, request)) = self.events.pop() {
            self.send(RequestKind::Event, ticket, request);
        }
    }

    /// The next pod whose status may be written now.
    pub fn next_status_turn(&mut self, now: Uptime) -> Option<StatusTurn> {
        if let Some((ticket, pod)) = self.urgent_statuses.pop() {
            return Some(StatusTurn { pod, kind: RequestKind::UrgentStatus, ticket });
        }
        if now >= self.next_message(&self.tenants_messages)
            && let Some((ticket, pod)) = self.tenants_statuses.pop()
        {
            return Some(StatusTurn { pod, kind: RequestKind::TenantsStatus, ticket });
        }
        if now < self.next_message(&self.messages) {
            return None;
        }
        let (ticket, pod) = self.routine_statuses.pop()?;
        Some(StatusTurn { pod, kind: RequestKind::RoutineStatus, ticket })
    }

    /// Ends a status turn, and sends its request if there is one.
    pub fn end_status_turn(&mut self, turn: StatusTurn, request: Option<Request>, now: Uptime) {
        let Some(request) = request else { return self.finish(turn.kind, turn.ticket) };
        if turn.is_routine() {
            self.messages.record(now);
        }
        if matches!(turn.kind, RequestKind::TenantsStatus) {
            self.tenants_messages.record(now);
        }
        self.send(turn.kind, turn.ticket, request);
    }

    /// Finishes a request and returns it, unless it was answered before or abandoned.
    pub fn take_answered(&mut self, id: RequestId) -> Option<Arc<Request>> {
        let (kind, ticket, request) = self.in_flight.remove(&id)?;
        self.finish(kind, ticket);
        Some(request)
    }

    /// When a request that waits only for time to pass may be sent.
    pub fn next_send(&self, now: Uptime) -> Option<Uptime> {
        let lanes = [(&self.routine_statuses, &self.messages), (&self.tenants_statuses, &self.tenants_messages)];
        let waiting = lanes.into_iter().filter(|(lane, _)| lane.has_queued());
        let messages = waiting.map(|(_, pace)| self.next_message(pace)).filter(|&moment| moment > now);
        self.retries.first().map(|(due, _)| *due).into_iter().chain(messages).min()
    }

    /// If the backlog of placements has to stop cycles, returns when to check again at the latest.
    pub fn congested_until(&self, now: Uptime) -> Option<Uptime> {
        let (backlog, next_change) = self.placements.backlog(now);
        next_change.filter(|_| backlog >= MAX_BACKLOG)
    }

    /// Whether so many placements are unanswered that a brief pause would not leave the API server idle.
    pub fn is_far_ahead(&self, now: Uptime) -> bool {
        self.placements.backlog(now).0 > MAX_BACKLOG / 2
    }

    /// Whether some request about a placement waits for its turn to be sent.
    pub fn has_unsent_placements(&self) -> bool {
        self.placements.has_queued()
    }

    /// Whether nothing is left but messages that have not been sent, which the next leader would write anew.
    pub fn is_settled(&self) -> bool {
        self.in_flight.is_empty()
            && self.placements.unfinished() + self.urgent_statuses.unfinished() + self.events.unfinished() == 0
    }

    fn next_message(&self, pace: &MessagePace) -> Uptime {
        pace.next().min(self.busy_until)
    }

    fn send(&mut self, kind: RequestKind, ticket: Ticket, request: Request) {
        self.last_id += 1;
        let request = Arc::new(request);
        self.in_flight.insert(self.last_id, (kind, ticket, request.clone()));
        self.push_action(Action::Send(self.last_id, request));
    }

    fn finish(&mut self, kind: RequestKind, ticket: Ticket) {
        match kind {
            RequestKind::Placement => self.placements.finish(ticket),
            RequestKind::UrgentStatus => self.urgent_statuses.finish(ticket),
            RequestKind::RoutineStatus => self.routine_statuses.finish(ticket),
            RequestKind::TenantsStatus => self.tenants_statuses.finish(ticket),
            RequestKind::Event => self.events.finish(ticket),
        }
    }
}
