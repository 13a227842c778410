//! All that a driver ever asks of its adapter.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Allocation, ClaimEffect, Group, Key, Object};
use wasched_engine::{Decision, PendingKind, Spared};

use crate::event::Unscheduled;

/// The number by which a request is answered.
pub type RequestId = u64;

/// Something for the adapter to do.
#[derive(Clone, Debug)]
pub enum Action {
    /// Make this request now, and tell the driver what came of it.
    Send(RequestId, Arc<Request>),
    /// Read the cluster's policy objects and these namespaces', as they are now, and then say that they were read.
    ReadPolicies(BTreeSet<Arc<str>>),
    /// Take note. No answer is expected.
    Report(Report),
}

/// A write to the cluster.
#[derive(Clone, Debug)]
pub enum Request {
    /// Gives a pod its node, if the pod is still at `version`.
    Bind {
        /// The pod.
        pod: Arc<Object>,
        /// Its `resourceVersion`.
        version: Arc<str>,
        /// The node's name.
        node: String,
        /// They land in the same write.
        annotations: BTreeMap<String, String>,
    },
    /// Changes a pending pod's status.
    Status(StatusWrite),
    /// Marks each victim as preempted, and deletes it.
    Evict {
        /// The pod that they make room for.
        preemptor: Arc<Object>,
        /// Their node's name.
        node: String,
        /// Most important first.
        victims: Vec<Arc<Object>>,
    },
    /// Makes a pod's writes to claims and volumes, in order, up to the first that fails.
    WriteVolumes(Key, Vec<VolumeWrite>),
    /// Takes back each of those writes that was made, unless it has led to a bound volume.
    UndoVolumes(Key, Vec<VolumeWrite>),
    /// Reserves a pod's ResourceClaims for it, in order, up to the first that fails.
    ReserveClaims(Arc<Object>, Vec<ClaimWrite>),
    /// Takes a pod out of each of these claims, unless it has been bound.
    ReleaseClaims(Arc<Object>, Vec<ClaimRelease>),
    /// As `ReleaseClaims`, for a pod that is not placed, and whose claim has an allocation that is in its way.
    Deallocate(Arc<Object>, ClaimRelease),
    /// Creates an Event object.
    Event(PodEvent),
}

/// A change to a pod's status, if the pod is still at `version`.
#[derive(Clone, Debug)]
pub struct StatusWrite {
    /// The pod.
    pub pod: Key,
    /// Its `resourceVersion`.
    pub version: Arc<str>,
    /// Its new `PodScheduled` condition, if that changes.
    pub condition: Option<Arc<Unscheduled>>,
    /// The pod has no such condition yet.
    pub is_first_condition: bool,
    /// It has to make a new version, so that a binding which is conditional on the old one can no longer happen.
    pub is_fence: bool,
    /// Its new `nominatedNodeName` or the removal of that, if it changes.
    pub nomination: Option<Option<String>>,
}

/// An effect's change to one claim or volume, if that is still at `version`.
#[derive(Clone, Debug)]
pub struct VolumeWrite {
    /// The object's `resourceVersion`.
    pub version: Arc<str>,
    /// The object as the cycle saw it.
    pub before: Arc<Object>,
    /// The object with the effect.
    pub after: Arc<Object>,
    /// It was sent without a clear answer, and may land for as long as the object is at `version`. Undoing it has to
    /// make another version even if there is nothing to take back.
    pub needs_fence: bool,
}

/// The reservation of one ResourceClaim.
#[derive(Clone, Debug)]
pub struct ClaimWrite {
    /// The claim as the watch last showed it, with its `resourceVersion`. `None` if it is to be created.
    pub seen: Option<(Arc<Object>, Arc<str>)>,
    /// It fails if the claim has other devices than these, or if it has none and the effect does not allocate.
    pub effect: ClaimEffect,
}

/// The end of a pod's use of one ResourceClaim.
#[derive(Clone, Debug)]
pub struct ClaimRelease {
    /// The claim, in any version.
    pub claim: Arc<Object>,
    /// If the claim has these devices and no other consumer, its allocation is cleared.
    pub deallocates: Option<Allocation>,
    /// It was created for the pod's extended resources, and is deleted.
    pub deletes: bool,
    /// A write to it had no clear answer, and may land for as long as the claim keeps its version.
    pub needs_fence: bool,
}

/// What an Event object says.
#[allow(missing_docs, reason = "the fields are what kube-scheduler's events of these reasons name")]
#[derive(Clone, Debug)]
pub enum PodEvent {
    Scheduled { pod: Arc<Object>, node: String },
    FailedScheduling { pod: Arc<Object>, message: String },
    Preempted { victim: Arc<Object>, preemptor: Arc<Object>, node: String },
    Warning { pod: Arc<Object>, reason: &'static str, message: String },
}

impl PodEvent {
    /// The pod that it is about.
    pub fn pod(&self) -> &Arc<Object> {
        match self {
            Self::Scheduled { pod, .. } | Self::FailedScheduling { pod, .. } | Self::Warning { pod, .. } => pod,
            Self::Preempted { victim, .. } => victim,
        }
    }
}

/// What the driver has done, for metrics, logs and results.
#[derive(Clone, Debug)]
pub enum Report {
    /// A cycle has run, on the cluster as it stood before this step.
    Decided {
        /// The pod as it was judged.
        pod: Arc<Object>,
        /// Where it was not allowed to preempt.
        spared: Spared,
        /// What the cycle concluded.
        decision: Box<Decision>,
    },
    /// Policies were called for a pod that is parked, or whose volumes are ready.
    Rechecked {
        /// The pod.
        pod: Arc<Object>,
        /// With the pod's node, if it is confirmed in it.
        decision: Box<Decision<Option<String>>>,
    },
    /// An attempt has ended, its binding included.
    AttemptEnded {
        /// The pod's `schedulerName`.
        profile: Box<str>,
        /// How it ended.
        result: AttemptResult,
        /// Since its cycle began.
        duration: Duration,
    },
    /// The watch has shown a pod on the node that we gave it.
    Bound {
        /// The pod.
        pod: Arc<Object>,
        /// How many it took.
        attempts: u32,
        /// Since it was first seen without scheduling gates.
        waited: Duration,
    },
    /// A placement has come to nothing, and the pod will be tried again.
    Undone {
        /// The pod.
        pod: Arc<Object>,
        /// What the pod is told.
        message: String,
    },
    /// The API server has deleted a victim.
    Evicted {
        /// The pod that was deleted.
        victim: Arc<Object>,
        /// The pod that it made room for.
        preemptor: Arc<Object>,
    },
    /// A gang has been attempted. Each of its members' decisions is reported before this.
    Gang(GangReport),
    /// The watch has shown a device in two ResourceClaims.
    DoubleAllocation,
    /// An Event object was not created.
    EventDropped,
}

/// What came of an attempt at a gang.
#[derive(Clone, Debug)]
pub struct GangReport {
    /// As its members' grouper describes it.
    pub group: Arc<Group>,
    /// `None` if enough members were placed.
    pub waiting: Option<GangWait>,
}

/// Why a gang's pending members have no nodes.
#[derive(Clone, Debug)]
pub struct GangWait {
    /// The kind of reason.
    pub kind: PendingKind,
    /// One printable line.
    pub message: String,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptResult {
    /// The pod is bound.
    Scheduled,
    /// No node passed.
    Unschedulable,
    /// Something failed, or is missing, that more nodes would not cure.
    Error,
}
