//! Watches every kind that decisions rest on, and says what a [`Cluster`] has to undergo to follow the API server.

mod followed;
mod observed;
mod release;
mod unknown_fields;
mod unreadable;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use kube::Client;
use tokio::sync::mpsc;
use wasched_cluster::{Cluster, DEVICE_KINDS, GROUP_KINDS, Key, Object, STANDARD_KINDS, kind};
use wasched_driver::{Observed, WatchEvent};
use wasched_engine::PolicySet;

use self::followed::{Followed, is_dispensable};
pub(crate) use self::observed::unscheduled;
use self::release::ReleasePoll;
use self::unreadable::Unreadable;
use crate::api::{Api, ApiError};
use crate::connection::Connection;
use crate::departed::Departed;
use crate::finished;
use crate::watch::{self, Lookout, Update};

pub(crate) type Delivery = watch::Delivery<Observed>;

/// Beyond this many updates the watches wait, and so in the end does the API server.
const MAX_UNAPPLIED: usize = 512;

/// The cluster's nodes, unfinished pods, devices, PodGroups and standard kinds, and any further kinds that are asked for.
pub struct Mirror {
    client: Client,
    lookout: Lookout,
    kinds: BTreeMap<Arc<str>, Followed>,
    sender: mpsc::Sender<Delivery>,
    inbox: mpsc::Receiver<Delivery>,
    unreadable: Unreadable,
    departed: Departed,
    kinds_changed: bool,
    /// How the request for the API server's version has ended.
    release: Option<Result<(), ApiError>>,
    _release_poll: ReleasePoll,
}

fn always_followed() -> impl Iterator<Item = &'static str> {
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
            lookout: Lookout::start(client.clone(), &GROUP_KINDS),
            client,
            kinds: BTreeMap::new(),
            sender,
            inbox,
            unreadable: Unreadable::default(),
            departed: Departed::default(),
            kinds_changed: false,
        };
        mirror.follow([], &Cluster::default());
        Ok(mirror)
    }

    /// Follows these kinds, as `Kind.group`, in place of those of the last call. Secrets are never followed.
    /// Returns the deletions of the objects in `cluster` that are no longer followed.
    pub fn follow(&mut self, kinds: impl IntoIterator<Item = String>, cluster: &Cluster) -> Vec<WatchEvent> {
        let wanted: BTreeSet<String> = kinds.into_iter().chain(always_followed().map(String::from)).collect();
        let unwanted: Vec<_> = self.kinds.keys().filter(|kind| !wanted.contains(&***kind)).cloned().collect();
        let mut deletions = Vec::new();
        for kind in unwanted {
            self.drop_all_but(&kind, |_| false, cluster, &mut deletions);
            self.kinds.remove(&kind);
        }
        for kind in wanted.into_iter().filter(|kind| kind != kind::SECRET).map(Arc::<str>::from) {
            let start = || Followed::start(kind.clone(), self.client.clone(), &self.lookout, self.sender.clone());
            self.kinds.entry(kind.clone()).or_insert_with(start);
        }
        deletions
    }

    /// Applies updates to `cluster` until every followed kind has been listed, or one cannot be. A kind of devices
    /// or gangs that is not served to us is no error: [`device_watches`](Self::device_watches) and
    /// [`group_watches`](Self::group_watches) tell of that.
    pub async fn list_into(&mut self, cluster: &mut Cluster) -> Result<(), String> {
        loop {
            let is_awaited = |(kind, followed): &(&Arc<str>, &Followed)| {
                let is_withheld = followed.failure.as_ref().is_some_and(|error| matches!(error.code, Some(403 | 404)));
                !(followed.is_listed || is_withheld && is_dispensable(kind))
            };
            let mut unlisted = self.kinds.iter().filter(is_awaited).peekable();
            if unlisted.peek().is_none() && self.release.is_some() {
                return self.release_readiness();
            }
            if let Some((kind, followed)) = unlisted.find(|(_, followed)| followed.failure.is_some()) {
                return Err(followed.describe(kind));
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
        let worst = self.unsynced().min_by_key(|(_, followed)| followed.failure.is_none());
        worst.map_or_else(|| self.release_readiness(), |(kind, followed)| Err(followed.describe(kind)))
    }

    fn release_readiness(&self) -> Result<(), String> {
        match &self.release {
            Some(Ok(())) => Ok(()),
            Some(Err(error)) => Err(format!("cannot read the API server's version: {error}")),
            None => Err("the API server's version is still being read".to_owned()),
        }
    }

    fn unsynced(&self) -> impl Iterator<Item = (&Arc<str>, &Followed)> {
        self.kinds.iter().filter(|(kind, followed)| followed.holds_all_pods(kind))
    }

    /// An error, with the reason, if it is not known which devices are free although other pods can be scheduled.
    pub fn device_watches(&self) -> Result<(), String> {
        for (kind, followed) in DEVICE_KINDS.into_iter().filter_map(|kind| self.kinds.get_key_value(kind)) {
            if followed.failure.is_some() && !followed.is_current(kind) {
                return Err(followed.describe(kind));
            }
            // Without a slice or a class there are fewer devices to give, but without a rule there would be more.
            if **kind == *kind::DEVICE_TAINT_RULE && self.unreadable.keys(kind).next().is_some() {
                return Err(format!("a {kind} object cannot be read; the scheduler's log names it"));
            }
        }
        Ok(())
    }

    /// An error, with the reason, if the cluster serves a kind that describes gangs, and it could not be listed.
    pub fn group_watches(&self) -> Result<(), String> {
        let mut kinds = GROUP_KINDS.into_iter().filter_map(|kind| self.kinds.get_key_value(kind));
        let failed = kinds.find(|(_, followed)| followed.failure.is_some() && !followed.is_listed);
        failed.map_or(Ok(()), |(kind, followed)| Err(followed.describe(kind)))
    }

    /// Lists the pods that have succeeded, and that may count towards the minimum of a gang that waits in `cluster`.
    pub async fn succeeded_members(&self, cluster: &Cluster) -> Result<Vec<Arc<Object>>, ApiError> {
        finished::succeeded_members(&self.api(), cluster).await
    }

    /// For further reads, on the connection of the watches.
    pub(crate) fn api(&self) -> Api {
        Api(self.client.clone())
    }

    /// A line for each object that cannot be read.
    pub fn unreadable(&self) -> impl Iterator<Item = &str> {
        self.unreadable.messages()
    }

    /// As [`follow`](Self::follow), for the kinds that the policies of `set` are granted.
    pub(crate) fn follow_grants(&mut self, set: &PolicySet, cluster: &Cluster) -> Vec<WatchEvent> {
        let granted: BTreeSet<&String> = set.versions().flat_map(|policy| &policy.privileges().reads.kinds).collect();
        self.follow(granted.into_iter().cloned(), cluster)
    }

    /// `set`, with the policies suspended that need a kind which cannot be read at present.
    pub(crate) fn runnable(&self, set: &PolicySet) -> PolicySet {
        let mut runnable = set.clone();
        runnable.suspend(|policy| {
            let needed = policy.privileges().reads.kinds.iter().chain(&policy.plugin.description().kinds);
            let mut kinds = needed.filter_map(|kind| self.kinds.get_key_value(&**kind));
            kinds.find(|(_, followed)| !followed.is_usable()).map(|(kind, followed)| followed.describe(kind))
        });
        runnable
    }

    /// Whether [`runnable`](Self::runnable) might answer otherwise than when this was last asked.
    pub(crate) fn take_kinds_changed(&mut self) -> bool {
        std::mem::take(&mut self.kinds_changed)
    }

    /// Whether the first list of some kind has neither ended nor failed.
    pub(crate) fn is_listing(&self) -> bool {
        self.kinds.values().any(|followed| !followed.is_listed && followed.failure.is_none())
    }

    /// Stops being synced until it has seen all that was written before now to the kinds that schedulers write to.
    pub(crate) fn catch_up(&mut self) {
        let written = [kind::POD, kind::CLAIM, kind::VOLUME, kind::RESOURCE_CLAIM];
        for followed in written.into_iter().filter_map(|kind| self.kinds.get(kind)) {
            followed.watcher.request_sync();
        }
    }

    pub(crate) async fn next(&mut self) -> Delivery {
        self.inbox.recv().await.expect("the mirror keeps a sender")
    }

    pub(crate) fn try_next(&mut self) -> Option<Delivery> {
        self.inbox.try_recv().ok()
    }

    /// What a delivery means for `cluster`. That must be applied before the next is interpreted.
    pub(crate) fn interpret(&mut self, Delivery { kind, update }: Delivery, cluster: &Cluster) -> Vec<WatchEvent> {
        let mut events = Vec::new();
        if *kind == *kind::RELEASE {
            return self.interpret_release(update).into_iter().collect();
        }
        // A task that was ended may have left deliveries behind.
        let is_live = self.kinds.get_key_value(&kind).is_some_and(|(own, _)| Arc::ptr_eq(own, &kind));
        let Some(followed) = self.kinds.get_mut(&kind).filter(|_| is_live) else { return events };
        match update {
            Update::Listing => {
                // Looking again for a kind that the cluster lacks holds nothing up.
                followed.synced_request.take_if(|_| !followed.is_absent);
                followed.listed_keys = Some(HashSet::default());
            }
            Update::Applied(observed) => {
                followed.synced_request.take_if(|_| std::mem::take(&mut followed.is_absent));
                let key = observed.object.key().clone();
                if let Some(keys) = &mut followed.listed_keys {
                    keys.insert(key.clone());
                }
                self.unreadable.screen(&kind, key, Some(observed), cluster, &mut events);
            }
            Update::Deleted(metadata) => self.unreadable.screen(&kind, metadata.key(), None, cluster, &mut events),
            Update::Listed { .. } => {
                followed.is_absent = false;
                let keys = followed.listed_keys.take().unwrap_or_default();
                self.kinds_changed |= followed.mark_listed();
                self.drop_all_but(&kind, |key| keys.contains(key), cluster, &mut events);
                if *kind == *kind::POD {
                    self.retry_group_kinds();
                }
            }
            Update::Absent { request } => {
                followed.is_absent = true;
                followed.listed_keys = None;
                self.kinds_changed |= followed.mark_listed();
                self.kinds_changed |= followed.mark_synced(&kind, request);
                self.drop_all_but(&kind, |_| false, cluster, &mut events);
            }
            Update::Watching { request } => self.kinds_changed |= followed.mark_synced(&kind, request),
            Update::Failed(_, error) => {
                let is_news = followed.failure.as_ref().is_none_or(|earlier| earlier.code != error.code);
                if is_news {
                    tracing::warn!(%kind, %error, "cannot watch; trying again");
                }
                followed.is_refused |= matches!(error.code, Some(403 | 405));
                followed.synced_request = None;
                followed.failure = Some(error);
                self.kinds_changed |= is_news && !followed.is_usable();
            }
        }
        events.iter().for_each(|event| self.departed.observe(event, cluster));
        events
    }

    /// An API server that was down at the start has failed every list. When it is back, the pods must not be
    /// scheduled ahead of the PodGroups, or the members of a running gang could be evicted one by one.
    fn retry_group_kinds(&mut self) {
        let kinds = self.kinds.iter_mut().filter(|(kind, _)| GROUP_KINDS.contains(&&***kind));
        kinds.for_each(|(_, followed)| followed.retry_first_list());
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
    pub(crate) fn departed_pods(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.departed.pods()
    }

    /// The kinds whose objects are known.
    pub(crate) fn listed_kinds(&self) -> impl Iterator<Item = &Arc<str>> {
        self.kinds.iter().filter(|(_, followed)| followed.is_usable()).map(|(kind, _)| kind)
    }

    /// No deletion is ever delivered for an object that went while the watch was down.
    fn drop_all_but(
        &mut self,
        kind: &Arc<str>,
        stays: impl Fn(&Key) -> bool,
        cluster: &Cluster,
        out: &mut Vec<WatchEvent>,
    ) {
        let known = cluster.objects(kind).map(|object| object.key()).chain(self.unreadable.keys(kind));
        let gone: BTreeSet<Key> = known.filter(|key| !stays(key)).cloned().collect();
        gone.into_iter().for_each(|key| self.unreadable.screen(kind, key, None, cluster, out));
    }
}
