//! What a cycle concludes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Effect, Object};
use wasched_sandbox::{Failure, Hook};

use crate::{FailurePolicy, Policy, Wait};

/// The result of one cycle, or of one step of it.
#[derive(Debug)]
pub struct Decision<T = Outcome> {
    /// What becomes of the pod.
    pub outcome: T,
    /// Every call that failed, whether or not its failure policy let the pod go on.
    pub failures: Vec<PolicyFailure>,
    /// What policies in shadow mode would have changed.
    pub shadows: Vec<ShadowNote>,
    /// The policies whose promise of independent rows this cycle found to be false.
    pub broken_promises: Vec<BrokenPromise>,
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

    /// The line for the pod's owner. Only a tenant's policy is quoted: any other can read what the owner may not.
    pub fn for_owner(&self) -> String {
        if self.policy.is_tenant() {
            return self.to_string();
        }
        format!("{}: it {}; the scheduler's log has the details", self.subject(), self.failure.redacted())
    }

    fn subject(&self) -> String {
        let state = if self.resting { "is resting after repeated failures" } else { "failed" };
        format!("plugin {:?} {state} in {}", self.policy.name, self.hook)
    }
}

impl fmt::Display for PolicyFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: it {}", self.subject(), self.failure)
    }
}

/// A hook that promised independent rows, and answered otherwise for a node when it was asked among others.
#[derive(Clone, Debug)]
pub struct BrokenPromise {
    /// The policy. None of this version's answers is reused any more.
    pub policy: Arc<Policy>,
    /// The hook.
    pub hook: Hook,
}

impl fmt::Display for BrokenPromise {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "plugin {:?} promises independent rows in {}, but its answer for a node depends on the others in the \
             batch; its answers are no longer reused, and the promise should be removed",
            self.policy.name, self.hook
        )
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
