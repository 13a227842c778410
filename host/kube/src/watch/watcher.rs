//! The task that lists a kind and then follows its changes, through every failure.
//!
//! ```text
//! list -> watch -> ended -> is the server at our version or later? -> watch from the same version
//!   ^        \-> broken      \-> no
//!   \------------/-------------/
//! ```
//!
//! After etcd is restored from a backup, a watch from a version that was lost is accepted and stays silent. So a watch
//! is resumed only where nothing suggests that the server has been down.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use kube::Client;
use tokio::sync::{mpsc, watch};
use tokio::task::AbortHandle;

use super::decode::Decode;
use super::discovery_poller::{DISCOVERY_INTERVAL, DiscoveryPoller};
use super::list::{PAGE_SIZE, current_version, for_each_page};
use super::resource::Resource;
use super::stream::{Event, EventStream};
use super::update::{Delivery, Update, Verb};
use crate::api::{Api, ApiError};
use crate::discovery;
use crate::retry::RetryBackoff;

/// A watch lasts between this many seconds and twice as many, so that the watches do not all end together.
const WATCH_SECONDS: u64 = 300;
/// The timeout of a watch that only catches up. The API server sends a bookmark 2 s before a watch ends, and looks for
/// such watches once a second.
const CATCH_UP_SECONDS: u64 = 3;
/// How long after its `timeoutSeconds` a watch is given up, in case the server's end of it never arrives.
const WATCH_TIMEOUT_MARGIN: Duration = Duration::from_secs(30);
/// A watch that ends sooner is followed by a backoff, even if it ends without an error.
const MIN_HEALTHY_WATCH: Duration = Duration::from_secs(1);
/// A sync or relist request restarts a list that has run for less than this. A list that is further on is finished
/// first, since catching up from its version is quicker than starting again.
const MAX_DISCARDED_LIST: Duration = Duration::from_secs(1);
/// Deleting a CRD deletes its objects first. If a kind vanishes while it has objects, the API server may be mistaken,
/// and they are kept for this long.
const ABSENCE_GRACE: Duration = Duration::from_secs(30);
const ABSENT_POLL_INTERVAL: Duration = Duration::from_secs(1);

/// What a [`Watcher`] follows.
pub struct Target {
    /// The kind, written as `Kind.group`.
    pub kind: Arc<str>,
    /// Where the kind is served. If this is `None`, discovery is asked before each list.
    pub resource: Option<Resource>,
    /// Whether the cluster may lack the kind. If not, a 404 is a failure like any other.
    pub is_optional: bool,
    /// How often to look for the kind while the cluster lacks it.
    pub absent_poll: Duration,
    /// A shared poller that looks for the kind. The watcher then makes no request of its own while the cluster lacks
    /// the kind.
    pub poller: Option<DiscoveryPoller>,
}

impl Target {
    /// Makes the target for a kind that the cluster may lack.
    pub fn new(kind: Arc<str>, resource: Option<Resource>) -> Self {
        Self { kind, resource, is_optional: true, absent_poll: ABSENT_POLL_INTERVAL, poller: None }
    }

    /// Makes the target for a kind whose API version is known, and that the cluster may lack.
    pub fn optional(resource: Resource) -> Self {
        Self::new(resource.qualified_kind().into(), Some(resource))
    }
}

/// Follows one kind in all namespaces, until it is dropped.
pub struct Watcher {
    task: AbortHandle,
    requests: watch::Sender<Requests>,
}

/// Sync and relist requests are numbered together, from 1.
#[derive(Clone, Copy, Default)]
struct Requests {
    last: u64,
    last_relist: u64,
}

impl Watcher {
    /// Starts a task on the current runtime. While `outbox` is full, the task stops reading from the API server.
    pub fn start<T: Decode>(client: Client, target: Target, outbox: mpsc::Sender<Delivery<T>>) -> Self {
        let (requests, receiver) = watch::channel(Requests::default());
        let task = Task {
            api: Api(client),
            target,
            outbox,
            position: None,
            object_count: AtomicUsize::new(0),
            answered: 0,
            presence: Presence::Served,
            backoff: RetryBackoff::default(),
        };
        Self { task: tokio::spawn(task.run(receiver)).abort_handle(), requests }
    }

    /// Asks for every write from before now to be delivered. [`Update::Watching`] or [`Update::Absent`] answers.
    pub fn request_sync(&self) {
        self.requests.send_modify(|requests| requests.last += 1);
    }

    /// Asks for a list that begins after now. [`Update::Listed`] or [`Update::Absent`] answers.
    pub fn request_relist(&self) {
        self.requests.send_modify(|requests| {
            requests.last += 1;
            requests.last_relist = requests.last;
        });
    }

    /// The number of the last request of either sort, or 0.
    pub fn last_request(&self) -> u64 {
        self.requests.borrow().last
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Task<T> {
    api: Api,
    target: Target,
    outbox: mpsc::Sender<Delivery<T>>,
    /// `None` while a list is due.
    position: Option<Position>,
    /// How many objects the owner holds. During a list, and after one that failed, it is an upper bound.
    object_count: AtomicUsize,
    /// Every write from before the request with this number has been delivered.
    answered: u64,
    presence: Presence,
    backoff: RetryBackoff,
}

/// The `resourceVersion` up to which a kind's changes have been delivered.
#[derive(Clone)]
struct Position {
    resource: Resource,
    version: String,
}

/// Whether the cluster serves the kind.
#[derive(Clone, Copy, PartialEq)]
enum Presence {
    /// The kind is served, as far as is known.
    Served,
    /// Discovery has lacked the kind since this time. Its objects are kept for [`ABSENCE_GRACE`].
    MissingSince(Instant),
    /// The kind counts as having no objects. This is when discovery last lacked it.
    Absent(Instant),
}

impl<T: Decode> Task<T> {
    /// A sync or relist request cancels the step that is under way, so `position` must be accurate at every `await`.
    async fn run(mut self, mut receiver: watch::Receiver<Requests>) {
        loop {
            let requests = *receiver.borrow_and_update();
            let must_finish = AtomicBool::new(false);
            let interruption = async {
                if receiver.changed().await.is_err() || must_finish.load(Relaxed) {
                    std::future::pending().await
                }
            };
            tokio::select! {
                biased;
                () = interruption => {}
                () = self.step(requests, &must_finish) => {}
            }
        }
    }

    /// Makes one list or one watch, and backs off if it fails.
    async fn step(&mut self, requests: Requests, must_finish: &AtomicBool) {
        let must_sync = requests.last > self.answered;
        // A list of one page is quicker than the bookmark that a quiet watch has to wait for.
        if requests.last_relist > self.answered || (must_sync && self.object_count.load(Relaxed) < PAGE_SIZE) {
            self.position = None;
        }
        let (verb, result) = match self.position.clone() {
            None => (Verb::List, self.list_or_find_absent(requests.last, must_finish).await),
            Some(position) if must_sync => (Verb::Watch, self.catch_up(position, requests.last).await),
            Some(position) => (Verb::Watch, self.watch(position).await),
        };
        if let Err(error) = result {
            // List again if the server may have been down, the kind is gone, or the version is too old.
            if matches!(error.code, None | Some(404 | 410 | 500..)) {
                self.position = None;
            }
            // An administrator who uses no gangs may never grant the right to read their kinds, so retry those slowly.
            let is_withheld = self.target.poller.is_some() && error.code == Some(403);
            self.deliver(Update::Failed(verb, error)).await;
            if is_withheld {
                tokio::time::sleep(DISCOVERY_INTERVAL).await;
            }
            self.backoff.wait().await;
        }
    }

    async fn list_or_find_absent(&mut self, request: u64, must_finish: &AtomicBool) -> Result<(), ApiError> {
        if let Some(poller) = self.target.poller.clone().filter(|_| self.object_count.load(Relaxed) == 0)
            && poller.rules_out(&self.target.kind).await
        {
            self.presence = Presence::Absent(Instant::now());
            self.deliver(Update::Absent { request }).await;
            self.backoff = RetryBackoff::default();
            poller.found(&self.target.kind).await;
        }
        let error = match self.list(request, must_finish).await {
            Err(error) if self.target.is_optional => error,
            result => return result,
        };
        // Each batch of pods asks for a list of the policy objects. If their CRD is missing, skipping discovery here
        // halves the cost of that.
        let is_confirmed = matches!(self.presence, Presence::Absent(when) if when.elapsed() < ABSENT_POLL_INTERVAL);
        if is_confirmed && error.code == Some(404) {
            return self.stay_absent(request).await;
        }
        discovery::confirm_absent(&self.api, &self.target.kind, error, matches!(self.presence, Presence::Absent(_)))
            .await?;
        if self.presence == Presence::Served {
            self.presence = Presence::MissingSince(Instant::now());
        }
        let is_recent = matches!(self.presence, Presence::MissingSince(since) if since.elapsed() < ABSENCE_GRACE);
        if is_recent && self.object_count.load(Relaxed) > 0 {
            return Err(ApiError::new(Some(404), "the API server has stopped serving the kind"));
        }
        self.presence = Presence::Absent(Instant::now());
        self.stay_absent(request).await
    }

    async fn stay_absent(&mut self, request: u64) -> Result<(), ApiError> {
        self.deliver(Update::Absent { request }).await;
        self.object_count.store(0, Relaxed);
        self.backoff = RetryBackoff::default();
        tokio::time::sleep(self.target.absent_poll).await;
        Ok(())
    }

    async fn list(&mut self, request: u64, must_finish: &AtomicBool) -> Result<(), ApiError> {
        self.deliver(Update::Listing).await;
        let resource = match &self.target.resource {
            Some(resource) => resource.clone(),
            None => Resource::discover(&self.api, &self.target.kind).await?,
        };
        let started = Instant::now();
        let mut listed = 0;
        let task = &*self;
        let deliver_page = |objects: Vec<T>| {
            listed += objects.len();
            task.object_count.fetch_add(objects.len(), Relaxed);
            must_finish.store(started.elapsed() > MAX_DISCARDED_LIST, Relaxed);
            async move {
                for object in objects {
                    task.deliver(Update::Applied(object)).await;
                }
            }
        };
        let version = for_each_page(&self.api, &resource, None, deliver_page).await?;
        self.deliver(Update::Listed { version: version.clone(), request }).await;
        self.position = Some(Position { resource, version });
        self.object_count.store(listed, Relaxed);
        self.answered = request;
        self.presence = Presence::Served;
        Ok(())
    }

    /// Watches up to the server's present version, which spares a list. If that is not reached, a list is due.
    async fn catch_up(&mut self, position: Position, request: u64) -> Result<(), ApiError> {
        let present = current_version(&self.api, &position.resource).await?;
        if !is_at_least(&present, &position.version) {
            self.position = None;
        } else if present != position.version {
            self.follow(position, CATCH_UP_SECONDS, Some(&present)).await?;
        }
        match &self.position {
            Some(reached) if is_at_least(&reached.version, &present) => self.answered = request,
            _ => self.position = None,
        }
        Ok(())
    }

    /// Watches until the server ends the watch. Unless the server is then at our version or later, a list is due.
    async fn watch(&mut self, position: Position) -> Result<(), ApiError> {
        let started = Instant::now();
        let result = self.follow(position, WATCH_SECONDS + fastrand::u64(..WATCH_SECONDS), None).await;
        if started.elapsed() > MIN_HEALTHY_WATCH {
            self.backoff = RetryBackoff::default();
        } else if result.is_ok() {
            self.backoff.wait().await;
        }
        result?;
        let Some(position) = &self.position else { return Ok(()) };
        let present = current_version(&self.api, &position.resource).await;
        self.position.take_if(|own| !present.as_ref().is_ok_and(|present| is_at_least(present, &own.version)));
        present.map(drop)
    }

    /// Delivers the events of one watch request, until it ends or reaches the version `goal`.
    async fn follow(&mut self, from: Position, seconds: u64, goal: Option<&str>) -> Result<(), ApiError> {
        let deliver_events = async {
            let mut events = EventStream::open::<T>(&self.api, from.resource, &from.version, seconds).await?;
            if goal.is_none() {
                self.deliver(Update::Watching { request: self.answered }).await;
            }
            while let Some(event) = events.next().await? {
                let is_at_goal = goal.is_some_and(|goal| is_at_least(event.resource_version(), goal));
                self.deliver_event(event).await;
                if is_at_goal {
                    break;
                }
            }
            Ok(())
        };
        let timeout = Duration::from_secs(seconds) + WATCH_TIMEOUT_MARGIN;
        tokio::time::timeout(timeout, deliver_events).await.unwrap_or(Ok(()))
    }

    async fn deliver_event(&mut self, event: Event<T>) {
        let version = event.resource_version().to_owned();
        let (update, growth) = match event {
            Event::Added(object) => (Some(Update::Applied(object)), 1),
            Event::Modified(object) => (Some(Update::Applied(object)), 0),
            Event::Deleted(metadata) => (Some(Update::Deleted(metadata)), -1),
            Event::Bookmark(_) => (None, 0),
        };
        if let Some(update) = update {
            self.deliver(update).await;
        }
        let count = self.object_count.get_mut();
        *count = count.saturating_add_signed(growth);
        if let Some(position) = &mut self.position {
            position.version = version;
        }
    }

    async fn deliver(&self, update: Update<T>) {
        // An owner that has dropped its receiver drops the `Watcher` too, which ends this task.
        let _ = self.outbox.send(Delivery { kind: self.target.kind.clone(), update }).await;
    }
}

/// Whether both `resourceVersion`s are numbers, and `version` is not the older.
fn is_at_least(version: &str, other: &str) -> bool {
    matches!((version.parse::<u64>(), other.parse::<u64>()), (Ok(version), Ok(other)) if version >= other)
}
