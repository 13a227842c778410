//! All requests that change the cluster, for the length of one mandate. Dropping the writer ends them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use prometheus_client::metrics::counter::Counter;
use tokio::task::JoinSet;
use wasched_cluster::{Key, Object};

use super::events::Event;
use super::evict::Evictions;
use super::lane::{Lane, Ticket};
use super::lease::Mandate;
use super::status::Notice;
use super::volumes::Write;
use crate::Connection;
use crate::api::{Api, ApiError};

/// Cycles stop while this many placements are unanswered, so that a decision is never much older than its binding.
/// Those of slow namespaces do not count: their pods are still judged in the queue's order, and their requests wait.
const PLACEMENTS_WIDTH: usize = 64;
const STATUSES_WIDTH: usize = 16;
const EVENTS_WIDTH: usize = 64;
/// Some 5 MiB. Beyond this for one namespace, or twice this for all, events are dropped rather than bindings held up.
const MAX_UNSENT_EVENTS: usize = 10_000;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

/// What came of a request. A `version` is that of the pod on which it was conditional.
pub enum Done {
    Binding {
        pod: Key,
        version: Arc<str>,
        result: Result<(), ApiError>,
    },
    /// On success, whether it made a new version.
    Status {
        pod: Key,
        version: Arc<str>,
        notice: Notice,
        result: Result<bool, ApiError>,
    },
    Evictions {
        preemptor: Arc<Object>,
        evictions: Evictions,
    },
    VolumeWrites {
        pod: Key,
        writes: Vec<Write>,
        result: Result<(), ApiError>,
    },
    /// With those of the writes that never happened.
    VolumeUndoing {
        pod: Key,
        unwritten: Vec<Write>,
    },
    Event(Result<(), ApiError>),
}

pub struct Writer {
    pub mandate: Mandate,
    api: Api,
    instance: Arc<str>,
    tasks: JoinSet<(Ticket, Done)>,
    /// Bindings, evictions, and writes to claims and volumes.
    placements: Lane<BoxFuture<'static, Done>>,
    /// The pods that may have a status to write. What is written is decided only when their turn comes.
    statuses: Lane<Key>,
    events: Lane<Event>,
    dropped_events: Counter,
    complained: Option<Instant>,
}

impl Writer {
    pub fn new(
        connection: &Connection,
        mandate: Mandate,
        instance: Arc<str>,
        dropped_events: Counter,
    ) -> anyhow::Result<Self> {
        let gate = mandate.clone();
        Ok(Self {
            mandate,
            api: Api(connection.gated_client(Arc::new(move || gate.holds()))?),
            instance,
            tasks: JoinSet::new(),
            placements: Lane::new(PLACEMENTS_WIDTH),
            statuses: Lane::new(STATUSES_WIDTH),
            events: Lane::new(EVENTS_WIDTH),
            dropped_events,
            complained: None,
        })
    }

    /// If cycles have to stop for now, the latest moment at which they may go on.
    pub fn busy_until(&self, now: Instant) -> Option<Instant> {
        let (backlog, next_change) = self.placements.backlog(now);
        next_change.filter(|_| backlog >= PLACEMENTS_WIDTH)
    }

    /// Whether the API server has so much to do for us that a short delay here leaves it no less busy.
    pub fn is_far_ahead(&self) -> bool {
        self.placements.backlog(Instant::now()).0 > PLACEMENTS_WIDTH / 2
    }

    pub fn is_idle(&self) -> bool {
        self.placements.unfinished() + self.statuses.unfinished() + self.events.unfinished() == 0
    }

    /// Queues a request that is part of placing `pod`, or of undoing that.
    pub fn queue_placement<F>(&mut self, pod: &Key, priority: i32, request: impl FnOnce(Api) -> F)
    where
        F: Future<Output = Done> + Send + 'static,
    {
        self.placements.push(&pod.namespace, priority, Box::pin(request(self.api.clone())), Instant::now());
    }

    pub fn queue_status(&mut self, pod: &Key, is_urgent: bool) {
        self.statuses.push(&pod.namespace, is_urgent.into(), pod.clone(), Instant::now());
    }

    pub fn queue_event(&mut self, mut event: Event) {
        event.reporting_instance = self.instance.clone();
        let namespace = event.namespace().clone();
        if self.events.unfinished_in(&namespace) < MAX_UNSENT_EVENTS && self.events.unfinished() < 2 * MAX_UNSENT_EVENTS
        {
            self.events.push(&namespace, 0, event, Instant::now());
        } else {
            self.drop_event(&"too many are waiting for the API server");
        }
    }

    /// Starts all requests that there is room for. `status_request` gives the one for a pod, if it still needs any.
    pub fn send<F>(&mut self, mut status_request: impl FnMut(Api, Key) -> Option<F>)
    where
        F: Future<Output = Done> + Send + 'static,
    {
        while let Some((ticket, request)) = self.placements.pop() {
            self.spawn(ticket, request);
        }
        while let Some((ticket, pod)) = self.statuses.pop() {
            match status_request(self.api.clone(), pod) {
                Some(request) => self.spawn(ticket, Box::pin(request)),
                None => self.statuses.finish(ticket),
            }
        }
        while let Some((ticket, event)) = self.events.pop() {
            let api = self.api.clone();
            self.spawn(ticket, Box::pin(async { Done::Event(event.write(api).await) }));
        }
    }

    /// The request is boxed, or its kilobytes would be copied at each step of the way into the task.
    fn spawn(&mut self, ticket: Ticket, request: BoxFuture<'static, Done>) {
        self.tasks.spawn(async move { (ticket, request.await) });
    }

    pub fn drop_event(&mut self, error: &dyn std::fmt::Display) {
        self.dropped_events.inc();
        self.complain("events are being dropped", error);
    }

    /// Logs a failure of a kind that comes in floods, though only now and then.
    pub fn complain(&mut self, message: &str, error: &dyn std::fmt::Display) {
        if self.complained.is_none_or(|then| then.elapsed() > COMPLAINT_INTERVAL) {
            self.complained = Some(Instant::now());
            tracing::warn!(%error, "{message}");
        }
    }

    /// Waits for a request to end. Nothing is lost if this is cancelled.
    pub async fn next(&mut self) -> Done {
        match self.tasks.join_next().await {
            Some(ended) => self.count(ended),
            None => std::future::pending().await,
        }
    }

    pub fn try_next(&mut self) -> Option<Done> {
        self.tasks.try_join_next().map(|ended| self.count(ended))
    }

    fn count(&mut self, ended: Result<(Ticket, Done), tokio::task::JoinError>) -> Done {
        let (ticket, done) = ended.expect("requests neither panic nor are aborted one by one");
        match done {
            Done::Status { .. } => self.statuses.finish(ticket),
            Done::Event(_) => self.events.finish(ticket),
            _ => self.placements.finish(ticket),
        }
        done
    }
}
