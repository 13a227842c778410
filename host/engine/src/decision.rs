//! What a cycle concludes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Effect, Object};
use wasched_sandbox::{Failure, Hook};

use crate::{FailurePolicy, Policy, Wait};

/// The result of one cycle.
#[derive(Debug)]
pub struct Decision {
    /// What becomes of the pod.
    pub outcome: Outcome,
    /// Every call that failed, whether or not its failure policy let the pod go on.
    pub failures: Vec<PolicyFailure>,
    /// What policies in shadow mode would have changed.
    pub shadows: Vec<ShadowNote>,
    /// The time spent in calls to tenants' policies.
    pub tenant_time: Duration,
}

/// What becomes of a pod.
#[derive(Debug)]
pub enum Outcome {
    /// It has a node.
    Placed(Placement),
    /// It has none.
    Pending(Pending),
}

/// A pod's node, and what goes with it.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The node's name.
    pub node: String,
    /// In the order of the policies that asked for them.
    pub effects: Vec<Effect>,
    /// How many nodes were feasible.
    pub feasible: usize,
    /// The enforced policies that ran for the pod without a failure, besides those of its profile.
    pub policies: Vec<Arc<Policy>>,
}

/// Why a pod has no node.
#[derive(Debug)]
pub struct Pending {
    /// The kind of reason.
    pub kind: PendingKind,
    /// One sentence. For an unschedulable pod it is kube-scheduler's: `0/8 nodes are available: 8 Insufficient cpu.`
    pub summary: String,
    /// The summary, then what preemption would do or why it does nothing.
    pub message: String,
    /// Each reason with the number of nodes that gave it, sorted by reason. Empty unless the pod is unschedulable.
    pub reasons: Vec<(String, usize)>,
    /// The policies that rejected nodes, or that the pod is waiting for.
    pub policies: Vec<String>,
    /// What to do about `status.nominatedNodeName`.
    pub nomination: Nomination,
    /// When another attempt is worthwhile.
    pub wait: Wait,
}

impl Pending {
    pub(crate) fn new(kind: PendingKind, summary: String, policies: Vec<String>, wait: Wait) -> Self {
        Self {
            kind,
            message: summary.clone(),
            summary,
            reasons: Vec::new(),
            policies,
            nomination: Nomination::Keep,
            wait,
        }
    }
}

/// The kinds of reason for which a pod stays pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingKind {
    /// No node passed.
    Unschedulable,
    /// It has scheduling gates, or is being deleted. It was not attempted.
    Gated,
    /// It has a hard constraint that wasched does not implement.
    Unsupported,
    /// An enforcing policy for it is not loaded.
    PolicyNotLoaded,
    /// A policy failed, and its failure policy is `Fail`.
    PolicyFailed,
}

/// What preemption decided.
#[derive(Clone, Debug, PartialEq)]
pub enum Nomination {
    /// Leave any nomination as it is.
    Keep,
    /// Take any nomination away.
    Clear,
    /// Evict `victims` and nominate the pod. Pods of lower priority lose their nominations for that node.
    Node {
        /// The node's name.
        node: String,
        /// Most important first. Those that are terminating already are listed too: marking them as preempted is what
        /// makes the pod wait for them.
        victims: Vec<Arc<Object>>,
    },
}

/// A call that gave no answer. It displays as one line that names the policy and the hook.
#[derive(Clone, Debug)]
pub struct PolicyFailure {
    /// The policy that failed.
    pub policy: Arc<Policy>,
    /// Where it failed.
    pub hook: Hook,
    /// How it failed; for a policy that is resting, how it last did.
    pub failure: Failure,
    /// It was not called, because it has failed several times in a row for this namespace.
    pub resting: bool,
}

impl PolicyFailure {
    /// Whether the pod went on without the policy.
    pub fn is_ignored(&self) -> bool {
        self.policy.failure_policy(self.hook) == FailurePolicy::Ignore
    }
}

impl fmt::Display for PolicyFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let state = if self.resting { "is resting after repeated failures" } else { "failed" };
        write!(formatter, "plugin {:?} {state} in {}: it {}", self.policy.name, self.hook, self.failure)
    }
}

/// A placement that a policy in shadow mode would have changed.
#[derive(Clone, Debug)]
pub struct ShadowNote {
    /// The policy.
    pub policy: Arc<Policy>,
    /// A node that would have been chosen, or `None` if the pod would have stayed pending.
    pub instead: Option<String>,
    /// Why it would have rejected the chosen node. Empty if it would only have ranked another higher.
    pub reasons: Vec<String>,
}
