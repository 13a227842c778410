//! What the driver knows of one pod that it has to place.
//!
//! ```text
//!              +--------------------(victims are leaving)------ AwaitingVictims
//!              v                                                   ^
//! (seen) -> Queued --------------------- a cycle ------------------+--> Parked --(woken, or edited)--> Queued
//!            ^  ^                           |
//!            |  +--(those fail)---- Provisioning <--(it has effects on volumes or devices)
//!            |                          |   |
//!            +--(binding is void)---- Binding --> (the watch shows it bound)
//! ```
//!
//! The members of a gang go through their cycles together. They stay in `Provisioning` until all are ready, and go back
//! there when a binding is void.
//!
//! From any state, a pod that is deleted or bound by another is forgotten.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Committed, Mark, Object};
use wasched_engine::{Backoff, Placement};

use crate::event::{Observed, WriteError};
use crate::lane::Queued;
use crate::preemption_record::PreemptionRecord;
use crate::queue::{GroupId, Rank};
use crate::status::PodStatus;
use crate::time::Uptime;

/// Between two attempts to place a pod. The longest is kube-scheduler's.
pub const POD_BACKOFF: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(10) };

pub enum PodState {
    /// It has a turn in the queue, or is having it.
    Queued,
    /// It waits for a change, with the others of its group.
    Parked(GroupId),
    /// It is nominated, and the watch has yet to show these victims leaving. An attempt now would choose more.
    AwaitingVictims(Vec<Arc<Object>>),
    /// It takes up room on its node, and waits for its volumes to be bound and its devices to be ready, or for its gang's.
    Provisioning(Box<Assumed>),
    /// Its binding is sent, on condition that the pod is still as it was seen. So the first other version that
    /// the watch shows settles it for good. The room stays taken until then, unless the binding was plainly refused.
    Binding(Box<Assumed>),
}

/// A placement that the cluster shows, and the API server does not yet.
pub struct Assumed {
    pub placement: Placement,
    /// The pod as it was judged.
    pub judged: Arc<Object>,
    /// What took the pod to its node. Its effects on volumes and devices are kept apart, as they take longer to undo.
    pub committed: Committed,
    /// When its attempt began.
    pub started: Uptime,
    /// The answer to the binding, if that was an error.
    pub failure: Option<WriteError>,
    /// The pod was nominated for its node only to tell autoscalers where it is going.
    pub is_announced: bool,
    /// Set for a member of a gang, which keeps its room when its binding fails.
    pub retries: Option<BindingRetries>,
}

/// When a gang's member is bound again.
#[derive(Clone, Copy, Default)]
pub struct BindingRetries {
    /// When its binding first failed.
    pub first_failure: Option<Uptime>,
    /// No binding is sent before this moment.
    pub next: Uptime,
}

impl Assumed {
    pub fn lacks_nomination(&self) -> bool {
        !self.is_announced && self.judged.pod().nominated_node.as_deref() != Some(&self.placement.node)
    }
}

pub struct Pod {
    /// As the watch last showed it.
    pub observed: Observed,
    pub state: PodState,
    pub rank: Rank,
    /// When it was first seen without scheduling gates.
    pub since: Uptime,
    pub attempts: u32,
    pub attempted: Uptime,
    /// Since when all its attempts have ended in an error.
    pub failing_since: Option<Uptime>,
    /// How often in a row its turn was put off, because the watch had yet to show what was done about it.
    pub unsettled_turns: u32,
    /// Its last binding or eviction, which may still be waiting to be sent.
    pub request: Option<Queued>,
    pub status: PodStatus,
    pub preemptions: PreemptionRecord,
    /// It has been told of the fields of its spec that we do not know.
    pub is_warned: bool,
    /// The gang with which it waits.
    pub gang: Option<Box<Mark>>,
    /// The node on which room is held for it, as a member of that gang.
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

    /// The pod as the cluster shows it while it has no node.
    pub fn unplaced(&self) -> Arc<Object> {
        let pod = self.status.with_nomination(&self.observed.object);
        self.held_node.as_ref().and_then(|node| pod.holding_room_on(node).ok()).map_or(pod, Arc::new)
    }

    pub fn is_binding(&self) -> bool {
        matches!(self.state, PodState::Binding(_))
    }

    /// How long after its last attempt the next one waits.
    pub fn backoff(&self) -> Duration {
        POD_BACKOFF.after(self.attempts)
    }
}
