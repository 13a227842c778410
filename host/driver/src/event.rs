//! All that a driver is ever told.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Cluster, Key, Object};
use wasched_engine::PolicySet;

use crate::time::Uptime;

/// Something that has happened.
#[derive(Clone, Debug)]
pub enum Event {
    /// Time has passed.
    Time {
        /// For pauses and timeouts.
        uptime: Uptime,
        /// Seconds since 1970, which is what plugins are told.
        unix_second: i64,
    },
    /// A step took this long. [`Work::took`](crate::Work::took) makes it.
    TimeSpent {
        /// That of the pod that the step was for.
        namespace: Arc<str>,
        /// What counts against the namespace's share.
        by_namespace: Duration,
        /// What counts against the share for retries.
        by_retries: Duration,
    },
    /// A watch has shown something.
    Watch(WatchEvent),
    /// Whether the watches show the present. No pod is attempted while they do not.
    Synced(bool),
    /// Why the watches of devices and their claims do not show the present, if they do not. Pods that need devices wait.
    DeviceWatches(Result<(), String>),
    /// These policies are in force from now on. No pod is attempted before the first set.
    Policies(PolicySet),
    /// The share of time that one namespace's policies may use is now this, as in [`Settings`](crate::Settings).
    TimeShare(f64),
    /// The policies in force are no older than the last [`Action::ReadPolicies`](crate::Action::ReadPolicies).
    PoliciesRead,
    /// Whether this replica may write. When it stops leading, its requests are given up and their answers ignored.
    /// When it starts, the adapter must say that the watches are not synced until they show all that others wrote.
    Leading(bool),
    /// A request has ended, by the number in its [`Action::Send`](crate::Action::Send). A second answer is ignored.
    Answered(u64, Answer),
}

/// A change to one object. A list may repeat a version that is known.
#[derive(Clone, Debug)]
pub enum WatchEvent {
    /// The object exists, in this version.
    Applied(Observed),
    /// The object of this kind and key is gone.
    Deleted(Arc<str>, Key),
}

impl WatchEvent {
    /// Has `cluster` show the change, for a caller that assumes nothing of its own.
    pub fn apply_to(self, cluster: &mut Cluster) {
        match self {
            Self::Applied(observed) => drop(cluster.apply(observed.object)),
            Self::Deleted(kind, key) => drop(cluster.remove(&kind, &key)),
        }
    }
}

/// One version of an object.
#[derive(Clone, Debug)]
pub struct Observed {
    /// What is kept of it.
    pub object: Arc<Object>,
    /// Its `resourceVersion`.
    pub version: Arc<str>,
    /// A pod's `PodScheduled` condition, while that is false.
    pub unscheduled: Option<Arc<Unscheduled>>,
    /// Why the object cannot be read. `object` is then a stand-in with its names, labels and node.
    pub problem: Option<Arc<str>>,
    /// The fields of a pending pod's spec that wasched does not know, with commas between them.
    pub unknown_fields: Option<Arc<str>>,
}

impl Observed {
    /// An object that no API server sent in this form.
    pub fn unversioned(object: Arc<Object>) -> Self {
        Self { object, version: Arc::default(), unscheduled: None, problem: None, unknown_fields: None }
    }
}

/// A `PodScheduled` condition that is false.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unscheduled {
    /// Such as `Unschedulable`.
    pub reason: String,
    /// For people.
    pub message: String,
}

/// What came of a [`Request`](crate::Request).
#[derive(Clone, Debug)]
pub enum Answer {
    /// For a binding, writes to volumes, or an event.
    Written(Result<(), WriteError>),
    /// For a status. On success, whether it made a new version.
    Status(Result<bool, WriteError>),
    /// For evictions.
    Evicted(Evictions),
    /// For the undoing of writes to volumes, one for each. On success, whether the object has a later version than the
    /// write named.
    Undone(Vec<Result<bool, WriteError>>),
    /// For requests about ResourceClaims, one for each claim that was tried.
    Claims(Vec<ClaimVersion>),
}

/// The `resourceVersion` at which a ResourceClaim was found to be as it was asked to be, or `None` if it is gone.
pub type ClaimVersion = Result<Option<Arc<str>>, WriteError>;

/// What came of one preemption's requests.
#[derive(Clone, Debug, Default)]
pub struct Evictions {
    /// The victims that these requests deleted.
    pub deleted: Vec<Arc<Object>>,
    /// The victims that could not be marked or deleted, as far as is known.
    pub failed: Vec<(Arc<Object>, WriteError)>,
    /// The victims that were left alone because another one cannot be deleted.
    pub untouched: Vec<Arc<Object>>,
}

/// A request that did not succeed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct WriteError {
    /// What that means for the cluster.
    pub failure: WriteFailure,
    /// One printable line.
    pub message: String,
}

/// How a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFailure {
    /// The object is gone, or is not in the version that the request named.
    Stale,
    /// Admission or authorization said no. It had no effect, and another try would not either.
    Denied,
    /// It had no effect, for a reason that may pass.
    Deferred,
    /// It may have had its effect, or may yet.
    Unknown,
}
