//! The state of one pending pod that this scheduler is responsible for.
//!
//! ```text
//!              +--------------------(victims are leaving)------ AwaitingVictims
//!              v                                                   ^
//! (seen) -> Queued --------------------- a cycle ------------------+--> Parked --(woken, or edited)--> Queued
//!            ^  ^                           |
//!            |  +--(effects fail)-- Provisioning <--(it has effects on volumes or devices)
//!            |                          |   |
//!            +--(binding is void)---- Binding --> (the watch shows it bound)
//! ```
//!
//! The members of a gang go through their cycles together. They stay in `Provisioning` until all are ready, and go back
//! there when a binding is void.
//!
//! A binding is *void* once it is certain that it has not happened and cannot happen. From any state, a pod is
//! forgotten when it is deleted or another scheduler binds it.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Committed, Mark, Object};
use wasched_engine::{Backoff, Placement};

use crate::event::{Observed, WriteError};
use crate::lane::QueuedRequest;
use crate::preemption_record::PreemptionRecord;
use crate::queue::{ParkedSetId, Rank};
use crate::status::PodStatus;
use crate::time::Uptime;

/// The delay between two attempts to place a pod. The maximum is kube-scheduler's.
pub const POD_BACKOFF: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(10) };

pub enum PodState {
    /// The pod is in the queue, or is being attempted.
    Queued,
    /// The pod waits for a change, with the other pods of this parked set.
    Parked(ParkedSetId),
    /// The pod is nominated, and the watch has yet to show these victims leaving. An attempt now would choose more
    /// victims.
    AwaitingVictims(Vec<Arc<Object>>),
    /// The pod is assumed on its node. It waits for its volumes and devices, or for those of its gang's other members.
    Provisioning(Box<Assumed>),
    /// The pod's binding is queued or sent, and is conditional on the pod's `resourceVersion`. The next version that
    /// the watch shows therefore settles whether it succeeded. The room stays taken until then, unless the answer says
    /// that the binding had no effect.
    Binding(Box<Assumed>),
}

/// A placement that the scheduler counts, and that the API server does not show yet.
pub struct Assumed {
    pub placement: Placement,
    /// The pod as it was judged.
    pub judged: Arc<Object>,
    /// The writes that put the pod on its node, kept so that they can be reverted. `Volumes` and `Claims` keep the
    /// effects on volumes and devices, which take longer to undo.
    pub committed: Committed,
    /// When the pod's attempt began.
    pub started: Uptime,
    /// The answer to the binding, if that was an error.
    pub failure: Option<WriteError>,
    /// The pod was nominated for its node only to tell autoscalers where it is going.
    pub is_nominated_for_autoscalers: bool,
    /// Set for a member of a gang, which keeps its room when its binding fails.
    pub retries: Option<BindingRetries>,
}

/// When the failed binding of a gang's member is retried.
#[derive(Clone, Copy, Default)]
pub struct BindingRetries {
    /// When its binding first failed.
    pub first_failure: Option<Uptime>,
    /// No binding is sent before this moment.
    pub next: Uptime,
}

impl Assumed {
    /// Whether nothing tells autoscalers yet which node the pod is going to.
    pub fn lacks_nomination(&self) -> bool {
        !self.is_nominated_for_autoscalers && self.judged.pod().nominated_node.as_deref() != Some(&self.placement.node)
    }
}

/// A pending pod, with all that the driver remembers about it.
pub struct Pod {
    /// The pod as the watch last showed it.
    pub observed: Observed,
    pub state: PodState,
    pub rank: Rank,
    /// When the pod was first seen without scheduling gates.
    pub since: Uptime,
    pub attempts: u32,
    /// When the last attempt began.
    pub attempted: Uptime,
    /// When the current run of attempts that ended in an error began.
    pub failing_since: Option<Uptime>,
    /// How many turns in a row were postponed because a write for the pod was unsettled.
    pub unsettled_turns: u32,
    /// The pod's last binding or eviction request, which can be withdrawn until it is sent.
    pub request: Option<QueuedRequest>,
    pub status: PodStatus,
    pub preemptions: PreemptionRecord,
    /// The pod has had its `UnknownField` event.
    pub is_warned: bool,
    /// The waiting gang that the pod belongs to.
    pub gang: Option<Box<Mark>>,
    /// The node on which room is held for the pod, as a member of that gang.
    pub held_node: Option<String>,
}

impl Pod {
    pub fn new(observed: Observed, rank: Rank, now: Uptime) -> Self {
        Self {
            status: PodStatus::new(&observed, now),
            observed,
            state: PodState::Queued,
            rank,
            since: now,
            attempts: 0,
            attempted: now,
            failing_since: None,
            unsettled_turns: 0,
            request: None,
            preemptions: PreemptionRecord::default(),
            is_warned: false,
            gang: None,
            held_node: None,
        }
    }

    /// The pod as cycles should see it while it has no node: the watched version, with our nomination or hold.
    pub fn unplaced(&self) -> Arc<Object> {
        let pod = self.status.with_nomination(&self.observed.object);
        let with_hold = self.held_node.as_ref().and_then(|node| pod.holding_room_on(node).ok());
        with_hold.map_or(pod, Arc::new)
    }

    pub fn is_binding(&self) -> bool {
        matches!(self.state, PodState::Binding(_))
    }

    /// The delay between the pod's last attempt and its next.
    pub fn backoff(&self) -> Duration {
        POD_BACKOFF.after(self.attempts)
    }
}
