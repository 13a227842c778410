//! Which request is sent when. Namespaces take turns, and messages give way to bindings.
//!
//! A *message* is a routine write of a pod's `PodScheduled` condition. Fences and nominations are urgent writes of it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::Key;

use crate::action::{Action, PodEvent, Report, Request, RequestId};
use crate::lane::{Lane, Queued, Ticket};
use crate::message_pace::MessagePace;
use crate::time::Uptime;

// How many requests of each sort one namespace may have in flight.
const PLACEMENTS_IN_FLIGHT: usize = 64;
const URGENT_STATUSES_IN_FLIGHT: usize = 16;
const ROUTINE_STATUSES_IN_FLIGHT: usize = 4;
const EVENTS_IN_FLIGHT: usize = 64;
/// Cycles stop while this many placements are unanswered, so that a decision is never much older than its binding.
/// Those of slow namespaces do not count: their pods are still judged in the queue's order, and their requests wait.
const MAX_BACKLOG: usize = PLACEMENTS_IN_FLIGHT;
/// Beyond this for one namespace, or twice this for all, events are dropped rather than bindings held up.
const MAX_UNSENT_EVENTS: usize = 10_000;
/// For this long after a placement, messages are paced.
const BUSY_TIME: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// A request's sort, each of which has its own limits.
#[derive(Clone, Copy)]
enum Sort {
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

/// What has failed for a pod, and is tried again after a pause.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum FailedWrite {
    Status(Key),
    Undoing(Key),
    Release(Key),
}

/// Leave to write one pod's status now. It must be given back, by sending or by declining.
pub struct StatusTurn {
    pub pod: Key,
    sort: Sort,
    ticket: Ticket,
}

impl StatusTurn {
    pub fn is_routine(&self) -> bool {
        matches!(self.sort, Sort::RoutineStatus | Sort::TenantsStatus)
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
    /// Each with the moment at which it is due.
    retries: BTreeSet<(Uptime, FailedWrite)>,
    in_flight: HashMap<RequestId, (Sort, Ticket, Arc<Request>)>,
    last_id: RequestId,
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
            messages: MessagePace::OF_ALL,
            tenants_messages: MessagePace::OF_TENANTS,
            next_warning: Uptime::ZERO,
            actions: VecDeque::new(),
        }
    }
}

impl Outbox {
    /// Gives up every request. Numbers are not used again, so a late answer is taken for no later request's.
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
    pub fn queue_placement(&mut self, pod: &Key, priority: i32, request: Request, now: Uptime) -> Queued {
        self.busy_until = now + BUSY_TIME;
        self.placements.push(&pod.namespace, priority, request, now)
    }

    /// Returns whether the request was still waiting to be sent.
    pub fn withdraw_placement(&mut self, request: Queued) -> bool {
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

    /// A retry whose pause is over.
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

    /// Logs a failure of a kind that comes in floods, though only now and then.
    pub fn warn(&mut self, message: &str, error: &dyn std::fmt::Display, now: Uptime) {
        if now >= self.next_warning {
            self.next_warning = now + WARNING_INTERVAL;
            tracing::warn!(%error, "{message}");
        }
    }

    /// Sends the placements and events that there is room for.
    pub fn send_queued(&mut self) {
        while let Some((ticket, request)) = self.placements.pop() {
            self.send(Sort::Placement, ticket, request);
        }
        while let Some((ticket, request)) = self.events.pop() {
            self.send(Sort::Event, ticket, request);
        }
    }

    /// The next pod whose status may be written now.
    pub fn next_status_turn(&mut self, now: Uptime) -> Option<StatusTurn> {
        if let Some((ticket, pod)) = self.urgent_statuses.pop() {
            return Some(StatusTurn { pod, sort: Sort::UrgentStatus, ticket });
        }
        if now >= self.next_message(&self.tenants_messages)
            && let Some((ticket, pod)) = self.tenants_statuses.pop()
        {
            return Some(StatusTurn { pod, sort: Sort::TenantsStatus, ticket });
        }
        let (ticket, pod) =
            if now >= self.next_message(&self.messages) { self.routine_statuses.pop()? } else { return None };
        Some(StatusTurn { pod, sort: Sort::RoutineStatus, ticket })
    }

    /// Gives a turn back, with the request to send in it if there is any.
    pub fn end_status_turn(&mut self, turn: StatusTurn, request: Option<Request>, now: Uptime) {
        let Some(request) = request else { return self.finish(turn.sort, turn.ticket) };
        if turn.is_routine() {
            self.messages.record(now);
        }
        if matches!(turn.sort, Sort::TenantsStatus) {
            self.tenants_messages.record(now);
        }
        self.send(turn.sort, turn.ticket, request);
    }

    /// The request that has been answered, unless it was answered before or given up.
    pub fn take_answered(&mut self, id: RequestId) -> Option<Arc<Request>> {
        let (sort, ticket, request) = self.in_flight.remove(&id)?;
        self.finish(sort, ticket);
        Some(request)
    }

    /// When a request that waits only for time to pass may be sent.
    pub fn next_send(&self, now: Uptime) -> Option<Uptime> {
        let lanes = [(&self.routine_statuses, &self.messages), (&self.tenants_statuses, &self.tenants_messages)];
        let waiting = lanes.into_iter().filter(|(lane, _)| lane.has_queued());
        let messages = waiting.map(|(_, pace)| self.next_message(pace)).filter(|&moment| moment > now);
        self.retries.first().map(|(due, _)| *due).into_iter().chain(messages).min()
    }

    /// If cycles have to stop for now, the latest moment at which they may go on.
    pub fn congested_until(&self, now: Uptime) -> Option<Uptime> {
        let (backlog, next_change) = self.placements.backlog(now);
        next_change.filter(|_| backlog >= MAX_BACKLOG)
    }

    /// Whether the API server has so much to do for us that a short delay here leaves it no less busy.
    pub fn is_far_ahead(&self, now: Uptime) -> bool {
        self.placements.backlog(now).0 > MAX_BACKLOG / 2
    }

    /// Whether some request about a placement waits for its turn to be sent.
    pub fn has_unsent_placements(&self) -> bool {
        self.placements.has_unsent()
    }

    /// Whether nothing is left but messages that have not been sent, which the next leader would write anew.
    pub fn is_settled(&self) -> bool {
        self.in_flight.is_empty()
            && self.placements.unfinished() + self.urgent_statuses.unfinished() + self.events.unfinished() == 0
    }

    fn next_message(&self, pace: &MessagePace) -> Uptime {
        pace.next().min(self.busy_until)
    }

    fn send(&mut self, sort: Sort, ticket: Ticket, request: Request) {
        self.last_id += 1;
        let request = Arc::new(request);
        self.in_flight.insert(self.last_id, (sort, ticket, request.clone()));
        self.push_action(Action::Send(self.last_id, request));
    }

    fn finish(&mut self, sort: Sort, ticket: Ticket) {
        match sort {
            Sort::Placement => self.placements.finish(ticket),
            Sort::UrgentStatus => self.urgent_statuses.finish(ticket),
            Sort::RoutineStatus => self.routine_statuses.finish(ticket),
            Sort::TenantsStatus => self.tenants_statuses.finish(ticket),
            Sort::Event => self.events.finish(ticket),
        }
    }
}
