//! Follows the cluster's policy objects of one kind, and answers the scheduler's requests for a consistent read.
//!
//! A read lists only metadata, and in the usual case finds what the watch has already delivered. Where it finds
//! otherwise, the objects are listed whole, and the watch's older events about them are dropped when they come.

use std::collections::{BTreeMap, HashMap};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{DynamicObject, ListMeta, ListParams, ObjectMeta, WatchEvent, WatchParams};
use kube::{Client, ResourceExt};
use tokio::sync::{mpsc, watch};
use wasched_kube::{Pauses, ReadRequest};

use super::event::{Event, Found};
use crate::cluster::{api, describe, list_all};
use crate::object::{CLUSTER_KIND, Declared, Id};
use crate::reported::Reported;

/// With pods of more namespaces than this in a batch, one list of all namespaces is the cheaper.
const MAX_NAMESPACE_LISTS: usize = 8;
const READ_PATIENCE: Duration = Duration::from_secs(10);
/// After this the kind is listed again, whether or not the server has ended the watch.
const WATCH_TIME: Duration = Duration::from_secs(300);
/// A watch that has lasted this long was accepted.
const WATCH_PROBATION: Duration = Duration::from_secs(1);
const ABSENT_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// Deleting a CRD deletes its objects first. If some are known when it vanishes, the API server may be mistaken.
const CRD_ABSENCE: Duration = Duration::from_secs(30);

/// A UID and a generation. Together they stand for a spec.
type SpecVersion = (String, i64);

pub struct Follower {
    client: Client,
    kind: &'static str,
    events: mpsc::Sender<Event>,
    requests: watch::Receiver<ReadRequest>,
    /// What the keeper has been told.
    known: BTreeMap<Id, SpecVersion>,
    /// The greatest `resourceVersion` that has been seen.
    newest: u64,
    /// By namespace, or under `None` for all, the `resourceVersion` of a list that was ahead of the watch.
    listed_at: HashMap<Option<String>, u64>,
    is_absent: bool,
    missing_since: Option<Instant>,
    failure: Option<Failure>,
}

#[derive(Clone, PartialEq)]
enum Failure {
    Read(String),
    Watch(String),
}

impl Follower {
    pub fn new(
        client: Client,
        kind: &'static str,
        events: mpsc::Sender<Event>,
        requests: watch::Receiver<ReadRequest>,
    ) -> Self {
        Self {
            client,
            kind,
            events,
            requests,
            known: BTreeMap::new(),
            newest: 0,
            listed_at: HashMap::new(),
            is_absent: false,
            missing_since: None,
            failure: None,
        }
    }

    pub async fn run(mut self) {
        let mut pauses = Pauses::default();
        while !self.events.is_closed() {
            let started = Instant::now();
            if let Err(failure) = self.list_and_watch().await {
                self.set_failure(Some(failure)).await;
            }
            if started.elapsed() > READ_PATIENCE {
                pauses = Pauses::default();
            }
            // Pods that wait for a read can be served by the next list, unless it is lists that fail.
            let can_list = !matches!(self.failure, Some(Failure::Read(_)));
            tokio::select! {
                () = pauses.next(), if !(can_list && self.is_absent) => {}
                () = tokio::time::sleep(ABSENT_POLL_INTERVAL), if can_list && self.is_absent => {}
                Ok(()) = self.requests.changed(), if can_list => {}
            }
        }
    }

    async fn list_and_watch(&mut self) -> Result<(), Failure> {
        let request = self.requests.borrow_and_update().number;
        let version = self.list().await.map_err(Failure::Read)?;
        self.send(Event::Read(self.kind, request)).await;
        if version.is_none() || matches!(self.failure, Some(Failure::Read(_))) {
            self.set_failure(None).await;
        }
        match version {
            Some(version) => self.watch(&version).await,
            None => Ok(()),
        }
    }

    /// Returns the list's `resourceVersion`, or `None` if the CRD is not installed.
    async fn list(&mut self) -> Result<Option<String>, String> {
        let Some(list) = list_all(&self.client, self.kind, self.is_absent).await? else {
            if !self.known.is_empty() && self.missing_since.get_or_insert_with(Instant::now).elapsed() < CRD_ABSENCE {
                return Err("its CRD has vanished".into());
            }
            if !std::mem::replace(&mut self.is_absent, true) {
                tracing::info!(kind = self.kind, "the CRD is not installed; it will be followed once it is");
                self.replace(None, Vec::new()).await;
            }
            return Ok(None);
        };
        self.is_absent = false;
        self.missing_since = None;
        self.listed_at.clear();
        self.newest = list_version(&list.metadata);
        self.replace(None, list.items).await;
        Ok(Some(list.metadata.resource_version.unwrap_or_default()))
    }

    /// Ends without an error when the kind is merely due to be listed again.
    async fn watch(&mut self, version: &str) -> Result<(), Failure> {
        let api = api(&self.client, self.kind, None);
        let parameters = WatchParams::default();
        // Opening the watch is part of the stream, so that reads are answered even while that hangs.
        let changes = stream::once(api.watch(&parameters, version)).try_flatten();
        let mut changes = pin!(changes.take_until(tokio::time::sleep(WATCH_TIME)));
        let mut probation = pin!(tokio::time::sleep(WATCH_PROBATION));
        loop {
            tokio::select! {
                change = changes.next() => match change {
                    Some(Ok(WatchEvent::Added(object) | WatchEvent::Modified(object))) => self.apply(&object).await,
                    Some(Ok(WatchEvent::Deleted(object))) => self.delete(&object).await,
                    Some(Ok(WatchEvent::Bookmark(_))) => {}
                    Some(Ok(WatchEvent::Error(status)) | Err(kube::Error::Api(status))) => {
                        return match status.code {
                            410 => Ok(()),
                            _ => Err(Failure::Watch(describe(&kube::Error::Api(status)))),
                        };
                    }
                    Some(Err(error)) => return Err(Failure::Watch(describe(&error))),
                    None => return Ok(()),
                },
                Ok(()) = self.requests.changed() => {
                    let request = self.requests.borrow_and_update().clone();
                    match tokio::time::timeout(READ_PATIENCE, self.read(&request)).await {
                        Ok(Ok(())) => self.send(Event::Read(self.kind, request.number)).await,
                        Ok(Err(why)) => return Err(Failure::Read(why)),
                        Err(_) => return Err(Failure::Read("the API server does not answer".into())),
                    }
                }
                () = &mut probation, if self.failure.is_some() => self.set_failure(None).await,
            }
        }
    }

    async fn read(&mut self, request: &ReadRequest) -> Result<(), String> {
        let namespaces: Vec<Option<&str>> =
            if self.kind == CLUSTER_KIND || request.namespaces.len() > MAX_NAMESPACE_LISTS {
                vec![None]
            } else {
                request.namespaces.iter().map(|namespace| Some(&**namespace)).collect()
            };
        let apis = Vec::from_iter(namespaces.iter().map(|namespace| api(&self.client, self.kind, *namespace)));
        let everything = ListParams::default();
        let lists = try_join_all(apis.iter().map(|api| api.list_metadata(&everything))).await;
        let lists = lists.map_err(|error| describe(&error))?;
        if lists.iter().any(|list| list_version(&list.metadata) < self.newest) {
            return Err("the API server has gone back in time, as after a restore of etcd".into());
        }
        for ((namespace, api), list) in namespaces.into_iter().zip(&apis).zip(lists) {
            self.newest = self.newest.max(list_version(&list.metadata));
            let present = BTreeMap::from_iter(list.iter().map(|object| identify(&object.metadata)));
            if present.iter().eq(self.known.iter().filter(|(id, _)| id.is_in(namespace))) {
                continue;
            }
            let list = api.list(&everything).await.map_err(|error| describe(&error))?;
            self.listed_at.insert(namespace.map(String::from), list_version(&list.metadata));
            self.replace(namespace, list.items).await;
        }
        Ok(())
    }

    async fn replace(&mut self, namespace: Option<&str>, objects: Vec<DynamicObject>) {
        self.known.retain(|id, _| !id.is_in(namespace));
        self.known.extend(objects.iter().map(|object| identify(&object.metadata)));
        let found = objects.iter().filter_map(found).collect();
        self.send(Event::Listed { kind: self.kind, namespace: namespace.map(String::from), found }).await;
    }

    async fn apply(&mut self, object: &DynamicObject) {
        if self.is_news(object)
            && let Some(found) = found(object)
        {
            self.known.extend([identify(&object.metadata)]);
            self.send(Event::Applied(Box::new(found))).await;
        }
    }

    async fn delete(&mut self, object: &DynamicObject) {
        if self.is_news(object) {
            let (id, _) = identify(&object.metadata);
            self.known.remove(&id);
            self.send(Event::Deleted(id)).await;
        }
    }

    /// Whether a watch's event is later than every list that covered its object.
    fn is_news(&mut self, object: &DynamicObject) -> bool {
        let Some(version) = object.resource_version().and_then(|text| text.parse::<u64>().ok()) else { return true };
        self.newest = self.newest.max(version);
        [None, object.namespace()].iter().all(|scope| self.listed_at.get(scope).is_none_or(|listed| version > *listed))
    }

    async fn set_failure(&mut self, failure: Option<Failure>) {
        if self.failure == failure {
            return;
        }
        let problem = failure.as_ref().map(|failure| match failure {
            Failure::Read(why) => format!("cannot read {} objects: {why}", self.kind),
            Failure::Watch(why) => format!("cannot watch {} objects: {why}", self.kind),
        });
        match &problem {
            Some(problem) => tracing::warn!("{problem}; trying again"),
            None => tracing::info!(kind = self.kind, "watching again"),
        }
        self.failure = failure;
        self.send(Event::Problem(self.kind, problem)).await;
    }

    async fn send(&self, event: Event) {
        // The task ends once the keeper has gone.
        let _ = self.events.send(event).await;
    }
}

fn identify(metadata: &ObjectMeta) -> (Id, SpecVersion) {
    let id = Id { namespace: metadata.namespace.clone(), name: metadata.name.clone().unwrap_or_default() };
    (id, (metadata.uid.clone().unwrap_or_default(), metadata.generation.unwrap_or_default()))
}

fn list_version(metadata: &ListMeta) -> u64 {
    metadata.resource_version.as_deref().and_then(|text| text.parse().ok()).unwrap_or_default()
}

/// The API server has checked the kind and the names, which are all that can be wrong at this stage.
fn found(object: &DynamicObject) -> Option<Found> {
    let json = serde_json::to_value(object).ok()?;
    Some(Found { declared: Declared::new(&json, "").ok()?, enforced: Reported::of(&json).enforced() })
}
