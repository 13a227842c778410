//! The driver's input: time, watch events, policies, leadership, and the answers to its requests.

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
        /// The monotonic time, which backoffs and timeouts use.
        uptime: Uptime,
        /// Seconds since 1970, which is what plugins are told.
        unix_second: i64,
    },
    /// A step took this long. [`Work::took`](crate::Work::took) makes it.
    TimeSpent {
        /// The namespace of the pod that the step worked on.
        namespace: Arc<str>,
        /// The time to charge to the namespace's share.
        by_namespace: Duration,
        /// The time to charge to the share for retries.
        by_retries: Duration,
    },
    /// A watch has shown something.
    Watch(WatchEvent),
    /// Whether the watches are up to date. No pod is attempted while they are not.
    Synced(bool),
    /// Whether the watches of devices and ResourceClaims are up to date, or why not. Until they are, pods that need
    /// devices wait.
    DeviceWatches(Result<(), String>),
    /// These policies replace the current ones. No pod is attempted before the first set arrives.
    Policies(PolicySet),
    /// A new value for [`Settings::time_share`](crate::Settings::time_share).
    TimeShare(f64),
    /// The last [`Action::ReadPolicies`](crate::Action::ReadPolicies) has ended, and the driver's policies are at least
    /// as new as that read.
    PoliciesRead,
    /// Whether this replica is the leader, and so may write. When it stops leading, the driver abandons its requests
    /// and ignores their answers. When it starts, the adapter must send `Synced(false)` until the watches show all that
    /// other replicas wrote.
    Leading(bool),
    /// The answer to the [`Action::Send`](crate::Action::Send) with this id. A second answer is ignored.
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
    /// Applies the change to `cluster` directly, which suits only a caller that has no assumed state there.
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
    /// The object, reduced to the fields that wasched keeps.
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
    /// Wraps an object that has no `resourceVersion`, such as one from a file.
    pub fn unversioned(object: Arc<Object>) -> Self {
        Self { object, version: Arc::default(), unscheduled: None, problem: None, unknown_fields: None }
    }
}

/// A `PodScheduled` condition that is false.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unscheduled {
    /// Such as `Unschedulable`.
    pub reason: String,
    /// The condition's message.
    pub message: String,
}

/// The outcome of a [`Request`](crate::Request).
#[derive(Clone, Debug)]
pub enum Answer {
    /// Answers `Bind`, `WriteVolumes` and `Event`.
    Written(Result<(), WriteError>),
    /// Answers `Status`. On success, it says whether the write made a new version.
    Status(Result<bool, WriteError>),
    /// Answers `Evict`.
    Evicted(Evictions),
    /// Answers `UndoVolumes`, with a result for each write. On success, that says whether the object has a later
    /// version than the write named.
    Undone(Vec<Result<bool, WriteError>>),
    /// Answers `ReserveClaims`, `ReleaseClaims` and `Deallocate`, with a result for each claim that was tried.
    Claims(Vec<ClaimVersion>),
}

/// The `resourceVersion` at which a ResourceClaim was in the requested state, or `None` if the claim is gone.
pub type ClaimVersion = Result<Option<Arc<str>>, WriteError>;

/// The outcome of one preemption's requests.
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
    /// Whether the request had an effect, and whether another try can help.
    pub failure: WriteFailure,
    /// One printable line.
    pub message: String,
}

/// How a request failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFailure {
    /// The object is gone, or is not in the version that the request named.
    Stale,
    /// Admission or authorization denied the request. It had no effect, and another try would be denied too.
    Denied,
    /// The request had no effect, for a reason that may be temporary.
    Deferred,
    /// The request may have taken effect, or may still do so.
    Unknown,
}
