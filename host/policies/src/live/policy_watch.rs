//! Watches the cluster's policy objects of one kind for the controller, and answers the scheduler's read requests.
//!
//! Before it places a batch of pods, the scheduler requests a consistent read. So a pod that is created after a policy
//! cannot be placed without it, however far the watch lags.
//!
//! A read lists only metadata, which usually matches what the watch has delivered. If it does not, the whole objects
//! are listed, and the watch's older events about them are dropped when they arrive. Before the first list, and after a
//! failed read, the watcher's next list answers the request instead.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use futures::future::try_join_all;
use kube::Client;
use tokio::sync::{mpsc, watch};
use wasched_kube::ReadRequest;
use wasched_kube::watch::{Delivery, ObjectMeta, Resource, Target, Update, Verb, Watcher, list};

use super::event::{Event, ObservedPolicy};
use crate::cluster::PolicyObject;
use crate::object::{API_VERSION, CLUSTER_KIND, Declared, PolicyId};
use crate::reported::ReportedStatus;

/// If a batch has pods of more namespaces than this, one list of all namespaces is cheaper.
const MAX_NAMESPACE_LISTS: usize = 8;
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// Beyond this many updates the watcher waits.
const MAX_QUEUED_UPDATES: usize = 64;

/// A UID and a generation. Together they stand for a spec.
type SpecVersion = (String, i64);

pub struct PolicyWatch {
    client: Client,
    kind: &'static str,
    resource: Resource,
    watcher: Watcher,
    updates: mpsc::Receiver<Delivery<PolicyObject>>,
    events: mpsc::Sender<Event>,
    read_requests: watch::Receiver<ReadRequest>,
    /// The objects that the controller has been sent.
    known: BTreeMap<PolicyId, SpecVersion>,
    /// The greatest `resourceVersion` that has been seen.
    newest: u64,
    /// By namespace, or under `None` for all, the `resourceVersion` of a read that was ahead of the watch.
    read_at: HashMap<Option<String>, u64>,
    state: State,
    /// Whether the CRD is missing, so that this is logged only once.
    is_absent: bool,
    /// Whether a requested relist is still to come. No read is made meanwhile.
    awaits_relist: bool,
    /// The number of the read request that the relist will answer.
    deferred_read: Option<u64>,
    failure: Option<(Verb, String)>,
}

/// How far the watcher has got with the kind.
enum State {
    /// The list has not begun or has failed, or the CRD is not installed.
    Unlisted,
    /// A list is under way, and has delivered these objects so far.
    Listing(Vec<PolicyObject>),
    Listed,
}

impl PolicyWatch {
    /// Starts the watcher, as a task of the current runtime.
    pub fn new(
        client: Client,
        kind: &'static str,
        events: mpsc::Sender<Event>,
        read_requests: watch::Receiver<ReadRequest>,
    ) -> Self {
        let resource = Resource::new(API_VERSION, kind);
        let (outbox, updates) = mpsc::channel(MAX_QUEUED_UPDATES);
        Self {
            watcher: Watcher::start(client.clone(), Target::optional(resource.clone()), outbox),
            client,
            kind,
            resource,
            updates,
            events,
            read_requests,
            known: BTreeMap::new(),
            newest: 0,
            read_at: HashMap::new(),
            state: State::Unlisted,
            is_absent: false,
            awaits_relist: false,
            deferred_read: None,
            failure: None,
        }
    }

    /// Runs until the controller has ended.
    pub async fn run(mut self) {
        loop {
            tokio::select! {
                Some(delivery) = self.updates.recv() => self.handle(delivery.update).await,
                Ok(()) = self.read_requests.changed() => self.answer_read_request().await,
                () = self.events.closed() => return,
            }
        }
    }

    async fn handle(&mut self, update: Update<PolicyObject>) {
        match update {
            Update::Listing => self.state = State::Listing(Vec::new()),
            Update::Applied(object) => match &mut self.state {
                State::Listing(objects) => objects.push(object),
                State::Listed | State::Unlisted => self.apply(&object).await,
            },
            Update::Deleted(metadata) => self.delete(&metadata).await,
            Update::Listed { version, request } => {
                self.is_absent = false;
                if let State::Listing(objects) = std::mem::replace(&mut self.state, State::Listed) {
                    self.accept_list(&objects, parse_version(&version), request).await;
                }
                if matches!(self.failure, Some((Verb::List, _))) {
                    self.set_failure(None).await;
                }
            }
            Update::Absent { request } => {
                if !std::mem::replace(&mut self.is_absent, true) {
                    tracing::info!(kind = self.kind, "the CRD is not installed; it will be followed once it is");
                }
                self.state = State::Unlisted;
                self.accept_list(&[], 0, request).await;
                self.set_failure(None).await;
            }
            Update::Watching { .. } => self.set_failure(None).await,
            // The watch's version has expired, which is routine. The watcher lists again.
            Update::Failed(Verb::Watch, error) if error.code == Some(410) => {}
            Update::Failed(verb, error) => {
                if verb == Verb::List {
                    self.state = State::Unlisted;
                }
                self.set_failure(Some((verb, error.to_string()))).await;
            }
        }
    }

    /// Accepts the watcher's list of all namespaces. `request` is the number of the last relist request before it
    /// began.
    async fn accept_list(&mut self, objects: &[PolicyObject], version: u64, request: u64) {
        let is_awaited = self.awaits_relist && request == self.watcher.last_request();
        // Either a read has overtaken this list, which would undo what the read found, or etcd was restored.
        // A list that begins after the last read is right in both cases.
        if version < self.newest && !is_awaited {
            if !self.awaits_relist {
                self.request_relist();
            }
            return;
        }
        self.newest = version;
        self.read_at.clear();
        self.replace(None, objects).await;
        if is_awaited {
            self.awaits_relist = false;
            if let Some(number) = self.deferred_read.take() {
                self.send(Event::Read(self.kind, number)).await;
            }
        }
    }

    fn request_relist(&mut self) {
        self.watcher.request_relist();
        self.awaits_relist = true;
    }

    async fn answer_read_request(&mut self) {
        let request = self.read_requests.borrow_and_update().clone();
        if matches!(self.state, State::Listed) && !self.awaits_relist {
            let read = tokio::time::timeout(READ_TIMEOUT, self.read(&request)).await;
            match read.unwrap_or_else(|_| Err("the API server does not answer".into())) {
                Ok(()) => return self.send(Event::Read(self.kind, request.number)).await,
                Err(why) => self.set_failure(Some((Verb::List, why))).await,
            }
        }
        self.deferred_read = Some(request.number);
        self.request_relist();
    }

    async fn read(&mut self, request: &ReadRequest) -> Result<(), String> {
        let namespaces: Vec<Option<&str>> =
            if self.kind == CLUSTER_KIND || request.namespaces.len() > MAX_NAMESPACE_LISTS {
                vec![None]
            } else {
                request.namespaces.iter().map(|namespace| Some(&**namespace)).collect()
            };
        let lists = namespaces.iter().map(|namespace| list::<ObjectMeta>(&self.client, &self.resource, *namespace));
        let lists = try_join_all(lists).await.map_err(|error| error.to_string())?;
        if lists.iter().any(|metadata| parse_version(&metadata.version) < self.newest) {
            return Err("the API server has gone back in time, as after a restore of etcd".into());
        }
        for (namespace, metadata) in namespaces.into_iter().zip(lists) {
            self.newest = self.newest.max(parse_version(&metadata.version));
            let present = BTreeMap::from_iter(metadata.items.iter().map(identify));
            if present.iter().eq(self.known.iter().filter(|(id, _)| id.is_in(namespace))) {
                continue;
            }
            let whole = list(&self.client, &self.resource, namespace).await.map_err(|error| error.to_string())?;
            let version = parse_version(&whole.version);
            self.newest = self.newest.max(version);
            self.read_at.insert(namespace.map(String::from), version);
            self.replace(namespace, &whole.items).await;
        }
        Ok(())
    }

    async fn replace(&mut self, namespace: Option<&str>, objects: &[PolicyObject]) {
        self.known.retain(|id, _| !id.is_in(namespace));
        self.known.extend(objects.iter().map(|object| identify(&object.metadata)));
        let observed = objects.iter().filter_map(parse_object).collect();
        self.send(Event::Listed { kind: self.kind, namespace: namespace.map(String::from), observed }).await;
    }

    async fn apply(&mut self, object: &PolicyObject) {
        if self.is_after_reads(&object.metadata)
            && let Some(observed) = parse_object(object)
        {
            self.known.extend([identify(&object.metadata)]);
            self.send(Event::Applied(Box::new(observed))).await;
        }
    }

    async fn delete(&mut self, metadata: &ObjectMeta) {
        if self.is_after_reads(metadata) {
            let (id, _) = identify(metadata);
            self.known.remove(&id);
            self.send(Event::Deleted(id)).await;
        }
    }

    /// Whether a watch event is later than every read that covered its object.
    fn is_after_reads(&mut self, metadata: &ObjectMeta) -> bool {
        let Ok(version) = metadata.resource_version.parse::<u64>() else { return true };
        self.newest = self.newest.max(version);
        let scopes = [&None, &metadata.namespace];
        scopes.into_iter().all(|scope| self.read_at.get(scope).is_none_or(|read| version > *read))
    }

    async fn set_failure(&mut self, failure: Option<(Verb, String)>) {
        if self.failure == failure {
            return;
        }
        let problem = failure.as_ref().map(|(verb, why)| match verb {
            Verb::List => format!("cannot read {} objects: {why}", self.kind),
            Verb::Watch => format!("cannot watch {} objects: {why}", self.kind),
        });
        match &problem {
            Some(problem) => tracing::warn!("{problem}; trying again"),
            None => tracing::info!(kind = self.kind, "watching again"),
        }
        self.failure = failure;
        self.send(Event::Problem(self.kind, problem)).await;
    }

    async fn send(&self, event: Event) {
        // The error can be ignored, since `run` returns once the controller has ended.
        let _ = self.events.send(event).await;
    }
}

fn identify(metadata: &ObjectMeta) -> (PolicyId, SpecVersion) {
    let id = PolicyId { namespace: metadata.namespace.clone(), name: metadata.name.clone() };
    (id, (metadata.uid.clone(), metadata.generation))
}

fn parse_version(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}

/// Parses an object from the API server. Only its kind and names could make that fail, and the server has checked
/// those.
fn parse_object(PolicyObject { json, .. }: &PolicyObject) -> Option<ObservedPolicy> {
    Some(ObservedPolicy { declared: Declared::new(json, "").ok()?, reported: ReportedStatus::of(json) })
}
