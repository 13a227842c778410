//! Watches every kind that decisions depend on, and produces the events that keep a [`Cluster`] equal to the API
//! server's.

mod observed;
mod release;
mod unknown_fields;
mod unreadable;
mod watched_kind;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use kube::Client;
use tokio::sync::mpsc;
use wasched_cluster::{Cluster, DEVICE_KINDS, GROUP_KINDS, Key, Object, STANDARD_KINDS, kind};
use wasched_driver::{Observed, WatchEvent};
use wasched_engine::PolicySet;

pub(crate) use self::observed::unscheduled;
use self::release::ReleasePoll;
use self::unreadable::Unreadable;
use self::watched_kind::{WatchedKind, is_device_or_gang_kind};
use crate::api::{Api, ApiError};
use crate::connection::Connection;
use crate::deleted_pods::DeletedPods;
use crate::finished;
use crate::watch::{self, DiscoveryPoller, Update};

pub(crate) type Delivery = watch::Delivery<Observed>;

/// When this many updates are queued, the watches stop reading, which in the end slows the API server's sending.
const MAX_UNAPPLIED: usize = 512;

/// Watches nodes, unfinished pods, devices, PodGroups, the standard kinds, and any further kinds that are asked for.
pub struct Mirror {
    client: Client,
    poller: DiscoveryPoller,
    kinds: BTreeMap<Arc<str>, WatchedKind>,
    sender: mpsc::Sender<Delivery>,
    inbox: mpsc::Receiver<Delivery>,
    unreadable: Unreadable,
    deleted_pods: DeletedPods,
    kinds_changed: bool,
    /// The outcome of the request for the API server's version, or `None` while the first is under way.
    release: Option<Result<(), ApiError>>,
    _release_poll: ReleasePoll,
}

fn always_watched() -> impl Iterator<Item = &'static str> {
    [kind::NODE, kind::POD].into_iter().chain(STANDARD_KINDS).chain(DEVICE_KINDS).chain(GROUP_KINDS)
}

impl Mirror {
    /// Starts the watches, as tasks of the current runtime.
    pub fn start(connection: &Connection) -> anyhow::Result<Self> {
        let (sender, inbox) = mpsc::channel(MAX_UNAPPLIED);
        let client = connection.client()?;
        let mut mirror = Self {
            release: None,
            _release_poll: ReleasePoll::start(Api(client.clone()), sender.clone()),
            poller: DiscoveryPoller::start(client.clone(), &GROUP_KINDS),
            client,
            kinds: BTreeMap::new(),
            sender,
            inbox,
            unreadable: Unreadable::default(),
            deleted_pods: DeletedPods::default(),
            kinds_changed: false,
        };
        mirror.follow([], &Cluster::default());
        Ok(mirror)
    }

    /// Follows these kinds, as `Kind.group`, in place of those of the last call. Secrets are never followed.
    /// Returns the deletions of the objects in `cluster` that are no longer followed.
    pub fn follow(&mut self, kinds: impl IntoIterator<Item = String>, cluster: &Cluster) -> Vec<WatchEvent> {
        let wanted: BTreeSet<String> = kinds.into_iter().chain(always_watched().map(String::from)).collect();
        let unwanted: Vec<_> = self.kinds.keys().filter(|kind| !wanted.contains(&***kind)).cloned().collect();
        let mut deletions = Vec::new();
        for kind in unwanted {
            self.delete_all_except(&kind, |_| false, cluster, &mut deletions);
            self.kinds.remove(&kind);
        }
        for kind in wanted.into_iter().filter(|kind| kind != kind::SECRET).map(Arc::<str>::from) {
            let start = || WatchedKind::start(kind.clone(), self.client.clone(), &self.poller, self.sender.clone());
            self.kinds.entry(kind.clone()).or_insert_with(start);
        }
        deletions
    }

    /// Applies updates to `cluster` until every watched kind has been listed, or one cannot be. A kind of devices or
    /// gangs that is forbidden or missing is no error here. [`device_watches`](Self::device_watches) and
    /// [`group_watches`](Self::group_watches) report those.
    pub async fn list_into(&mut self, cluster: &mut Cluster) -> Result<(), String> {
        loop {
            let is_awaited = |(kind, watched): &(&Arc<str>, &WatchedKind)| {
                let is_withheld = watched.failure.as_ref().is_some_and(|error| matches!(error.code, Some(403 | 404)));
                !(watched.is_listed || is_withheld && is_device_or_gang_kind(kind))
            };
            let mut unlisted = self.kinds.iter().filter(is_awaited).peekable();
            if unlisted.peek().is_none() && self.release.is_some() {
                return self.release_readiness();
            }
            if let Some((kind, watched)) = unlisted.find(|(_, watched)| watched.failure.is_some()) {
                return Err(watched.describe(kind));
            }
            let delivery = self.next().await;
            self.interpret(delivery, cluster).into_iter().for_each(|event| event.apply_to(cluster));
        }
    }

    /// Whether decisions may be made: the standard kinds are listed, and nodes, pods and storage are being followed.
    pub fn is_synced(&self) -> bool {
        self.unsynced().next().is_none() && matches!(self.release, Some(Ok(())))
    }

    /// As [`is_synced`](Self::is_synced), with the reason if it is not.
    pub fn readiness(&self) -> Result<(), String> {
        let worst = self.unsynced().min_by_key(|(_, watched)| watched.failure.is_none());
        worst.map_or_else(|| self.release_readiness(), |(kind, watched)| Err(watched.describe(kind)))
    }

    fn release_readiness(&self) -> Result<(), String> {
        match &self.release {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => Err(format!("cannot read the API server's version: {error}")),
            None => Err("the API server's version is still being read".to_owned()),
        }
    }

    fn unsynced(&self) -> impl Iterator<Item = (&Arc<str>, &WatchedKind)> {
        self.kinds.iter().filter(|(kind, watched)| watched.holds_all_pods(kind))
    }

    /// Fails, with the reason, if it is not known which devices are free. Pods without devices can still be scheduled.
    pub fn device_watches(&self) -> Result<(), String> {
        for (kind, watched) in DEVICE_KINDS.into_iter().filter_map(|kind| self.kinds.get_key_value(kind)) {
            if watched.failure.is_some() && !watched.is_current(kind) {
                return Err(watched.describe(kind));
            }
            // Ignoring an unreadable slice or class only hides devices. Ignoring a taint rule would hand out tainted
            // ones.
            if **kind == *kind::DEVICE_TAINT_RULE && self.unreadable.keys(kind).next().is_some() {
                return Err(format!("a {kind} object cannot be read; the scheduler's log names it"));
            }
        }
        Ok(())
    }

    /// Fails, with the reason, if the cluster serves a kind that describes gangs and that kind could not be listed.
    pub fn group_watches(&self) -> Result<(), String> {
        let mut kinds = GROUP_KINDS.into_iter().filter_map(|kind| self.kinds.get_key_value(kind));
        let failed = kinds.find(|(_, watched)| watched.failure.is_some() && !watched.is_listed);
        failed.map_or(Ok(()), |(kind, watched)| Err(watched.describe(kind)))
    }

    /// Lists the pods that have succeeded, and that may count towards the minimum of a gang that waits in `cluster`.
    pub async fn succeeded_members(&self, cluster: &Cluster) -> Result<Vec<Arc<Object>>, ApiError> {
        finished::succeeded_members(&self.api(), cluster).await
    }

    /// A client for further reads, which shares the connection of the watches.
    pub(crate) fn api(&self) -> Api {
        Api(self.client.clone())
    }

    /// One message for each object that cannot be read.
    pub fn unreadable(&self) -> impl Iterator<Item = &str> {
        self.unreadable.messages()
    }

    /// As [`follow`](Self::follow), for the kinds that the policies of `set` are granted.
    pub(crate) fn follow_grants(&mut self, set: &PolicySet, cluster: &Cluster) -> Vec<WatchEvent> {
        let granted: BTreeSet<&String> = set.versions().flat_map(|policy| &policy.privileges().reads.kinds).collect();
        self.follow(granted.into_iter().cloned(), cluster)
    }

    /// Returns a copy of `set` in which every policy is suspended that needs a kind which cannot be read at present.
    pub(crate) fn runnable(&self, set: &PolicySet) -> PolicySet {
        let mut runnable = set.clone();
        runnable.suspend(|policy| {
            let needed = policy.privileges().reads.kinds.iter().chain(&policy.plugin.description().kinds);
            let mut kinds = needed.filter_map(|kind| self.kinds.get_key_value(&**kind));
            kinds.find(|(_, watched)| !watched.is_usable()).map(|(kind, watched)| watched.describe(kind))
        });
        runnable
    }

    /// Whether the result of [`runnable`](Self::runnable) may have changed since the last call.
    pub(crate) fn take_kinds_changed(&mut self) -> bool {
        std::mem::take(&mut self.kinds_changed)
    }

    /// Whether the first list of some kind has neither ended nor failed.
    pub(crate) fn is_listing(&self) -> bool {
        self.kinds.values().any(|watched| !watched.is_listed && watched.failure.is_none())
    }

    /// Makes the mirror unsynced until it has seen every earlier write to the kinds that schedulers write. A new leader
    /// calls this, so that it knows all of its predecessor's placements.
    pub(crate) fn catch_up(&mut self) {
        let written = [kind::POD, kind::CLAIM, kind::VOLUME, kind::RESOURCE_CLAIM];
        for watched in written.into_iter().filter_map(|kind| self.kinds.get(kind)) {
            watched.watcher.request_sync();
        }
    }

    pub(crate) async fn next(&mut self) -> Delivery {
        self.inbox.recv().await.expect("the mirror keeps a sender")
    }

    pub(crate) fn try_next(&mut self) -> Option<Delivery> {
        self.inbox.try_recv().ok()
    }

    /// Turns a delivery into events for `cluster`. The caller must apply them before it interprets the next delivery.
    pub(crate) fn interpret(&mut self, Delivery { kind, update }: Delivery, cluster: &Cluster) -> Vec<WatchEvent> {
        let mut events = Vec::new();
        if *kind == *kind::RELEASE {
            return self.interpret_release(update).into_iter().collect();
        }
        // A watcher that has been dropped may have left deliveries in the channel.
        let is_live = self.kinds.get_key_value(&kind).is_some_and(|(own, _)| Arc::ptr_eq(own, &kind));
        let Some(watched) = self.kinds.get_mut(&kind).filter(|_| is_live) else { return events };
        match update {
            Update::Listing => {
                // A kind that the cluster lacks stays synced while it is polled for, so that polling holds up no pod.
                watched.synced_request.take_if(|_| !watched.is_absent);
                watched.listed_keys = Some(HashSet::default());
            }
            Update::Applied(observed) => {
                watched.synced_request.take_if(|_| std::mem::take(&mut watched.is_absent));
                let key = observed.object.key().clone();
                if let Some(keys) = &mut watched.listed_keys {
                    keys.insert(key.clone());
                }
                self.unreadable.translate(&kind, key, Some(observed), cluster, &mut events);
            }
            Update::Deleted(metadata) => self.unreadable.translate(&kind, metadata.key(), None, cluster, &mut events),
            Update::Listed { .. } => {
                watched.is_absent = false;
                let keys = watched.listed_keys.take().unwrap_or_default();
                self.kinds_changed |= watched.mark_listed();
                self.delete_all_except(&kind, |key| keys.contains(key), cluster, &mut events);
                if *kind == *kind::POD {
                    self.retry_group_kinds();
                }
            }
            Update::Absent { request } => {
                watched.is_absent = true;
                watched.listed_keys = None;
                self.kinds_changed |= watched.mark_listed();
                self.kinds_changed |= watched.mark_synced(&kind, request);
                self.delete_all_except(&kind, |_| false, cluster, &mut events);
            }
            Update::Watching { request } => self.kinds_changed |= watched.mark_synced(&kind, request),
            Update::Failed(_, error) => {
                let is_new_failure = watched.failure.as_ref().is_none_or(|earlier| earlier.code != error.code);
                if is_new_failure {
                    tracing::warn!(%kind, %error, "cannot watch; trying again");
                }
                watched.is_refused |= matches!(error.code, Some(403 | 405));
                watched.synced_request = None;
                watched.failure = Some(error);
                self.kinds_changed |= is_new_failure && !watched.is_usable();
            }
        }
        events.iter().for_each(|event| self.deleted_pods.observe(event, cluster));
        events
    }

    /// Lists the kinds of gangs again at once. If the API server was down at the start, every list has failed. When it
    /// is back, pods must not be scheduled before the PodGroups are known, or a running gang's members could be evicted
    /// one by one.
    fn retry_group_kinds(&mut self) {
        let kinds = self.kinds.iter_mut().filter(|(kind, _)| GROUP_KINDS.contains(&&***kind));
        kinds.for_each(|(_, watched)| watched.retry_first_list());
    }

    fn interpret_release(&mut self, update: Update<Observed>) -> Option<WatchEvent> {
        match update {
            Update::Applied(release) => {
                self.release = Some(Ok(()));
                return Some(WatchEvent::Applied(release));
            }
            Update::Failed(_, error) => self.release = Some(Err(error)),
            _ => {}
        }
        None
    }

    /// Some of the pods that have been deleted lately.
    pub(crate) fn deleted_pods(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.deleted_pods.pods()
    }

    /// The kinds whose objects are known.
    pub(crate) fn listed_kinds(&self) -> impl Iterator<Item = &Arc<str>> {
        self.kinds.iter().filter(|(_, watched)| watched.is_usable()).map(|(kind, _)| kind)
    }

    /// Deletes the known objects of a kind, except those for which `stays` is true. A relist needs this, because no
    /// deletion is delivered for an object that went while the watch was down.
    fn delete_all_except(
        &mut self,
        kind: &Arc<str>,
        stays: impl Fn(&Key) -> bool,
        cluster: &Cluster,
        out: &mut Vec<WatchEvent>,
    ) {
        let known = cluster.objects(kind).map(|object| object.key()).chain(self.unreadable.keys(kind));
        let gone: BTreeSet<Key> = known.filter(|key| !stays(key)).cloned().collect();
        gone.into_iter().for_each(|key| self.unreadable.translate(kind, key, None, cluster, out));
    }
}
