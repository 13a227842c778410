//! Sends the driver's requests to the API server, while this replica holds the lease. Dropping the writer cancels them.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::task::{JoinError, JoinSet};
use wasched_driver::{Answer, Event, Request, RequestId};

use super::claims::{release_all, reserve_all};
use super::events::post_event;
use super::evict::evict_all;
use super::lease::LeaseGuard;
use super::pod_writes::{bind, write_status};
use super::volume_writes::{undo_all, write_all};
use crate::api::Api;
use crate::connection::Connection;

pub struct Writer {
    guard: LeaseGuard,
    api: Api,
    /// The `reportingInstance` of Events.
    identity: Arc<str>,
    tasks: JoinSet<Event>,
}

impl Writer {
    pub fn new(connection: &Connection, guard: LeaseGuard, identity: Arc<str>) -> anyhow::Result<Self> {
        let gate = guard.clone();
        let api = Api(connection.gated_client(Arc::new(move || gate.holds()))?);
        Ok(Self { guard, api, identity, tasks: JoinSet::new() })
    }

    /// A client that refuses requests once the lease is lost.
    pub fn api(&self) -> Api {
        self.api.clone()
    }

    pub fn may_write(&self) -> bool {
        self.guard.holds()
    }

    pub fn send(&mut self, id: RequestId, request: Arc<Request>) {
        let api = self.api.clone();
        let identity = self.identity.clone();
        self.tasks.spawn(async move { Event::Answered(id, make(&api, &request, &identity).await) });
    }

    /// Waits for a request to end. This is cancel safe.
    pub async fn next(&mut self) -> Event {
        match self.tasks.join_next().await {
            Some(ended) => answer_of(ended),
            None => std::future::pending().await,
        }
    }

    pub fn try_next(&mut self) -> Option<Event> {
        self.tasks.try_join_next().map(answer_of)
    }
}

/// Starts a request. Each kind of future is boxed separately, or every task would be as large as the largest kind.
fn make<'a>(api: &'a Api, request: &'a Request, identity: &'a str) -> BoxFuture<'a, Answer> {
    match request {
        Request::Bind { pod, version, node, annotations } => {
            bind(api, pod, version, node, annotations).map(Answer::Written).boxed()
        }
        Request::Status(write) => write_status(api, write).map(Answer::Status).boxed(),
        Request::Evict { preemptor, victims, .. } => {
            evict_all(api, &preemptor.pod().scheduler_name, victims).map(Answer::Evicted).boxed()
        }
        Request::WriteVolumes(_, writes) => write_all(api, writes).map(Answer::Written).boxed(),
        Request::UndoVolumes(pod, writes) => undo_all(api, pod, writes).map(Answer::Undone).boxed(),
        Request::ReserveClaims(pod, writes) => reserve_all(api, pod, writes).map(Answer::Claims).boxed(),
        Request::ReleaseClaims(pod, releases) => release_all(api, pod, releases).map(Answer::Claims).boxed(),
        Request::Deallocate(pod, release) => {
            release_all(api, pod, std::slice::from_ref(release)).map(Answer::Claims).boxed()
        }
        Request::Event(event) => post_event(api, event, identity).map(Answer::Written).boxed(),
    }
}

fn answer_of(ended: Result<Event, JoinError>) -> Event {
    ended.expect("requests neither panic nor are aborted one by one")
}
