//! All requests that change the cluster, for the length of one mandate. Dropping the writer ends them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use tokio::task::JoinSet;
use wasched_cluster::{Key, Object};

use super::events::Event;
use super::lease::Mandate;
use super::status::Notice;
use super::volumes::Write;
use crate::Connection;
use crate::api::{Api, ApiError};

/// How many requests of each lane may be unanswered. Cycles stop while the first is full, so the queue's order holds
/// and an urgent pod is never far from the API server.
const WIDTHS: [usize; 3] = [64, 16, 64];
/// Some 5 MiB. Beyond this, events are dropped rather than bindings held up.
const MAX_UNSENT_EVENTS: usize = 10_000;
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Lane {
    Placements,
    Statuses,
    Events,
}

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
    Eviction {
        preemptor: Arc<Object>,
        victim: Arc<Object>,
        result: Result<bool, ApiError>,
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
    tasks: JoinSet<(Lane, Done)>,
    under_way: [usize; 3],
    events: VecDeque<Event>,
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
        let api = Api(connection.gated_client(Arc::new(move || gate.holds()))?);
        let (tasks, under_way, events) = Default::default();
        Ok(Self { mandate, api, instance, tasks, under_way, events, dropped_events, complained: None })
    }

    pub fn has_room(&self, lane: Lane) -> bool {
        self.under_way[lane as usize] < WIDTHS[lane as usize]
    }

    /// Whether the API server has so much to do for us that a short delay here leaves it no less busy.
    pub fn is_far_ahead(&self) -> bool {
        self.under_way[Lane::Placements as usize] > WIDTHS[Lane::Placements as usize] / 2
    }

    pub fn is_idle(&self) -> bool {
        self.tasks.is_empty() && self.events.is_empty()
    }

    /// Starts a request, whether or not its lane has room.
    pub fn start<F: Future<Output = Done> + Send + 'static>(&mut self, lane: Lane, request: impl FnOnce(Api) -> F) {
        self.under_way[lane as usize] += 1;
        // Boxed, or its kilobytes would be copied at each step of the way into the task.
        let request = Box::pin(request(self.api.clone()));
        self.tasks.spawn(async move { (lane, request.await) });
    }

    pub fn record(&mut self, mut event: Event) {
        event.reporting_instance = self.instance.clone();
        if self.events.len() < MAX_UNSENT_EVENTS {
            self.events.push_back(event);
        } else {
            self.drop_event(&"too many are waiting for the API server");
        }
    }

    pub fn send_events(&mut self) {
        while self.has_room(Lane::Events)
            && let Some(event) = self.events.pop_front()
        {
            self.start(Lane::Events, |api| async { Done::Event(event.write(api).await) });
        }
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

    fn count(&mut self, ended: Result<(Lane, Done), tokio::task::JoinError>) -> Done {
        let (lane, done) = ended.expect("requests neither panic nor are aborted one by one");
        self.under_way[lane as usize] -= 1;
        done
    }
}
