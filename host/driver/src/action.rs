//! The driver's output: the requests, policy reads and reports that its adapter carries out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Allocation, ClaimEffect, Group, Key, Object};
use wasched_engine::{Decision, PendingKind, Spared};

use crate::event::Unscheduled;

/// Identifies a request in the event that answers it.
pub type RequestId = u64;

/// Something for the adapter to do.
#[derive(Clone, Debug)]
pub enum Action {
    /// Send this request now, and pass the outcome to the driver as [`Event::Answered`](crate::Event::Answered).
    Send(RequestId, Arc<Request>),
    /// Read the current cluster-wide policy objects and those of these namespaces. Then pass
    /// [`Event::PoliciesRead`](crate::Event::PoliciesRead) to the driver.
    ReadPolicies(BTreeSet<Arc<str>>),
    /// Information for metrics, logs or results. No answer is expected.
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
        /// Annotations that are set in the same write as the node.
        annotations: BTreeMap<String, String>,
    },
    /// Changes a pending pod's status.
    Status(StatusWrite),
    /// Marks each victim as preempted, and deletes it.
    Evict {
        /// The pod that the victims make room for.
        preemptor: Arc<Object>,
        /// The name of the node for which the preemptor is nominated.
        node: String,
        /// The pods to delete, with the most important first.
        victims: Vec<Arc<Object>>,
    },
    /// Makes a pod's writes to claims and volumes, in order, up to the first that fails.
    WriteVolumes(Key, Vec<VolumeWrite>),
    /// Reverts each of a pod's `WriteVolumes` writes that was made, unless it has led to a bound volume.
    UndoVolumes(Key, Vec<VolumeWrite>),
    /// Reserves a pod's ResourceClaims for it, in order, up to the first that fails.
    ReserveClaims(Arc<Object>, Vec<ClaimWrite>),
    /// Takes a pod out of each of these claims, unless it has been bound.
    ReleaseClaims(Arc<Object>, Vec<ClaimRelease>),
    /// Like `ReleaseClaims`, for an unplaced pod whose claim has an allocation that keeps the pod off every node.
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
    /// The write must make a new version, so that a binding which is conditional on the old one can no longer succeed.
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
    /// The write got no clear answer, and may still succeed while the object is at `version`. Undoing it must therefore
    /// make a new version, even if there is nothing to revert.
    pub needs_fence: bool,
}

/// The reservation of one ResourceClaim.
#[derive(Clone, Debug)]
pub struct ClaimWrite {
    /// The claim as the watch last showed it, with its `resourceVersion`. `None` if it is to be created.
    pub seen: Option<(Arc<Object>, Arc<str>)>,
    /// The change to make. The write fails if the claim has other devices than the effect's, or if it has none and the
    /// effect does not allocate.
    pub effect: ClaimEffect,
}

/// The end of a pod's use of one ResourceClaim.
#[derive(Clone, Debug)]
pub struct ClaimRelease {
    /// The claim, in any version.
    pub claim: Arc<Object>,
    /// If the claim has these devices and no other consumer, its allocation is cleared.
    pub deallocates: Option<Allocation>,
    /// The claim was created for the pod's extended resources, and is to be deleted.
    pub deletes: bool,
    /// A write to the claim got no clear answer, and may still succeed while the claim keeps its version.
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
    /// The pod that the event is about.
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
        /// The nodes on which the pod was not allowed to preempt.
        spared: Spared,
        /// What the cycle concluded.
        decision: Box<Decision>,
    },
    /// Policies were called for a pod that is parked, or whose volumes are ready.
    Rechecked {
        /// The pod.
        pod: Arc<Object>,
        /// The outcome is the pod's node if the policies have confirmed the placement, and otherwise `None`.
        decision: Box<Decision<Option<String>>>,
    },
    /// An attempt has ended, its binding included.
    AttemptEnded {
        /// The pod's `schedulerName`.
        profile: Box<str>,
        /// How the attempt ended.
        result: AttemptResult,
        /// The time since the attempt's cycle began.
        duration: Duration,
    },
    /// The watch has shown a pod on the node that we gave it.
    Bound {
        /// The pod.
        pod: Arc<Object>,
        /// How many attempts the pod needed.
        attempts: u32,
        /// The time since the pod was first seen without scheduling gates.
        waited: Duration,
    },
    /// A placement has been undone, and the pod will be attempted again.
    Undone {
        /// The pod.
        pod: Arc<Object>,
        /// The message for the pod's `PodScheduled` condition.
        message: String,
    },
    /// The API server has deleted a victim.
    Evicted {
        /// The pod that was deleted.
        victim: Arc<Object>,
        /// The pod that the victim made room for.
        preemptor: Arc<Object>,
    },
    /// A gang has been attempted. Each of its members' decisions is reported before this.
    Gang(GangReport),
    /// The watch has shown a device in two ResourceClaims.
    DoubleAllocation,
    /// An Event object was not created.
    EventDropped,
}

/// The result of an attempt to schedule a gang.
#[derive(Clone, Debug)]
pub struct GangReport {
    /// The gang, as its members' grouper describes it.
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
