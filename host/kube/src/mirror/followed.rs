//! How far the watch of one kind can be trusted.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use kube::Client;
use tokio::sync::mpsc;
use wasched_cluster::{DEVICE_KINDS, GROUP_KINDS, Key, STANDARD_KINDS, kind};

use super::Delivery;
use crate::api::ApiError;
use crate::watch::{Lookout, Resource, Target, Watcher};

/// Kubernetes' own kinds come and go only when an API server is restarted, and CRDs for gangs hardly more often.
const ABSENT_OPTIONAL_KIND_POLL: Duration = Duration::from_secs(15);

pub struct Followed {
    pub watcher: Watcher,
    /// The objects of the list that is under way.
    pub listed_keys: Option<HashSet<Key>>,
    pub is_listed: bool,
    /// The cluster did not serve the kind when it was last asked.
    pub is_absent: bool,
    /// The API server does not let it be watched. Unlike an outage, that leaves what is known stale for ever.
    pub is_refused: bool,
    /// The last sync request that was answered, unless the watch has broken since.
    pub synced_request: Option<u64>,
    pub failure: Option<ApiError>,
}

/// Whether a kind tells how much room there is, so that no decision may be made while its watch is broken.
fn is_vital(kind: &str) -> bool {
    matches!(kind, kind::NODE | kind::POD | kind::CLAIM | kind::VOLUME)
}

/// Whether a kind is always followed, although most pods can do without it.
pub fn is_dispensable(kind: &str) -> bool {
    DEVICE_KINDS.contains(&kind) || GROUP_KINDS.contains(&kind)
}

impl Followed {
    /// `lookout` looks for the kinds that describe gangs.
    pub fn start(kind: Arc<str>, client: Client, lookout: &Lookout, sender: mpsc::Sender<Delivery>) -> Self {
        let mut target =
            Target { is_optional: !is_vital(&kind), ..Target::new(kind.clone(), Resource::built_in(&kind)) };
        if is_dispensable(&kind) {
            target.absent_poll = ABSENT_OPTIONAL_KIND_POLL;
        }
        target.lookout = GROUP_KINDS.contains(&&*kind).then(|| lookout.clone());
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

    /// Returns whether this was its first list.
    pub fn mark_listed(&mut self) -> bool {
        !std::mem::replace(&mut self.is_listed, true)
    }

    /// Returns whether its watch had been refused.
    pub fn mark_synced(&mut self, kind: &str, request: u64) -> bool {
        self.synced_request = Some(request);
        if self.failure.take().is_some() {
            tracing::info!(%kind, "watching again");
        }
        std::mem::take(&mut self.is_refused)
    }

    /// Tries at once, and is awaited again, if its first list has failed for another reason than a missing right.
    pub fn retry_first_list(&mut self) {
        if !self.is_listed && !self.is_refused && self.failure.take().is_some() {
            self.watcher.request_sync();
        }
    }

    pub fn is_usable(&self) -> bool {
        self.is_listed && !self.is_refused
    }

    /// Whether the objects that are known will do for a decision that needs them.
    pub fn is_current(&self, kind: &str) -> bool {
        if is_vital(kind) || kind == kind::RESOURCE_CLAIM {
            return self.synced_request == Some(self.watcher.last_request());
        }
        self.is_usable()
    }

    /// Whether every pod has to wait for it. Once a kind of devices or gangs has failed, only its own pods do.
    pub fn holds_all_pods(&self, kind: &str) -> bool {
        let is_awaited = match is_dispensable(kind) {
            true => self.failure.is_none(),
            false => is_vital(kind) || STANDARD_KINDS.contains(&kind),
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
