//! Tracks the watch of one kind: whether it has been listed, is current, or has failed.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use kube::Client;
use tokio::sync::mpsc;
use wasched_cluster::{DEVICE_KINDS, GROUP_KINDS, Key, STANDARD_KINDS, kind};
use wasched_driver::Observed;

use crate::api::ApiError;
use crate::watch::{Delivery, DiscoveryPoller, Resource, Target, Watcher};

/// How often to look for a missing kind of devices or gangs. Built-in kinds appear only when an API server restarts,
/// and CRDs for gangs hardly more often.
const ABSENT_OPTIONAL_KIND_POLL: Duration = Duration::from_secs(15);

pub struct WatchedKind {
    pub watcher: Watcher,
    /// The keys of the objects that have arrived so far, while a list is under way.
    pub listed_keys: Option<HashSet<Key>>,
    pub is_listed: bool,
    /// The cluster did not serve the kind when it was last asked.
    pub is_absent: bool,
    /// The API server forbids the watch. Unlike an outage, that leaves the known objects stale for ever.
    pub is_refused: bool,
    /// The last sync request that was answered, unless the watch has broken since.
    pub synced_request: Option<u64>,
    pub failure: Option<ApiError>,
}

/// Whether a kind tells how much room there is, so that no decision may be made while its watch is broken.
fn tracks_capacity(kind: &str) -> bool {
    matches!(kind, kind::NODE | kind::POD | kind::CLAIM | kind::VOLUME)
}

/// Whether a kind describes devices or gangs. Those are always watched, although most pods can do without them.
pub fn is_device_or_gang_kind(kind: &str) -> bool {
    DEVICE_KINDS.contains(&kind) || GROUP_KINDS.contains(&kind)
}

impl WatchedKind {
    /// Starts the watch. For a kind that describes gangs, the shared `poller` finds out whether the cluster serves it.
    pub fn start(
        kind: Arc<str>,
        client: Client,
        poller: &DiscoveryPoller,
        sender: mpsc::Sender<Delivery<Observed>>,
    ) -> Self {
        let mut target =
            Target { is_optional: !tracks_capacity(&kind), ..Target::new(kind.clone(), Resource::built_in(&kind)) };
        if is_device_or_gang_kind(&kind) {
            target.absent_poll = ABSENT_OPTIONAL_KIND_POLL;
        }
        target.poller = GROUP_KINDS.contains(&&*kind).then(|| poller.clone());
        Self {
            watcher: Watcher::start(client, target, sender),
            listed_keys: None,
            is_listed: false,
            is_absent: false,
            is_refused: false,
            synced_request: None,
            failure: None,
        }
    }

    /// Records a complete list. Returns whether it was the kind's first.
    pub fn mark_listed(&mut self) -> bool {
        !std::mem::replace(&mut self.is_listed, true)
    }

    /// Records that the watch has caught up with `request`. Returns whether the watch had been forbidden until now.
    pub fn mark_synced(&mut self, kind: &str, request: u64) -> bool {
        self.synced_request = Some(request);
        if self.failure.take().is_some() {
            tracing::info!(%kind, "watching again");
        }
        std::mem::take(&mut self.is_refused)
    }

    /// If the first list has failed, other than for a missing right, retries it at once. Pods then wait for it again.
    pub fn retry_first_list(&mut self) {
        if !self.is_listed && !self.is_refused && self.failure.take().is_some() {
            self.watcher.request_sync();
        }
    }

    pub fn is_usable(&self) -> bool {
        self.is_listed && !self.is_refused
    }

    /// Whether the known objects are recent enough for a decision that needs them.
    pub fn is_current(&self, kind: &str) -> bool {
        if tracks_capacity(kind) || kind == kind::RESOURCE_CLAIM {
            return self.synced_request == Some(self.watcher.last_request());
        }
        self.is_usable()
    }

    /// Whether all pods must wait for this kind. Once a kind of devices or gangs has failed, only the pods that need it
    /// wait.
    pub fn holds_all_pods(&self, kind: &str) -> bool {
        let is_awaited = match is_device_or_gang_kind(kind) {
            true => self.failure.is_none(),
            false => tracks_capacity(kind) || STANDARD_KINDS.contains(&kind),
        };
        is_awaited && !self.is_current(kind)
    }

    pub fn describe(&self, kind: &str) -> String {
        match &self.failure {
            Some(error) => format!("cannot read {kind} objects: {error}"),
            None => format!("{kind} objects are still being read"),
        }
    }
}
