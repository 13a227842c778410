//! What a cycle concludes.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Cluster, Committed, Effect, FieldError, Key, Object, Transaction};

use crate::circumstances::Circumstances;
use crate::failure::{BrokenPromise, PolicyFailure};
use crate::node_report::PassedOver;
use crate::policy::Policy;
use crate::tenant_rejection::TenantRejection;
use crate::wait::Wait;

/// The result of one cycle, or of one step of it.
#[derive(Clone, Debug)]
pub struct Decision<T = Outcome> {
    /// What becomes of the pod.
    pub outcome: T,
    /// Every call that failed, whether or not its failure policy let the pod go on.
    pub failures: Vec<PolicyFailure>,
    /// What policies in shadow mode would have changed, and candidates whose share does not hold the pod.
    pub shadows: Vec<ShadowNote>,
    /// All of those that were compared with it, whether or not they would have changed it.
    pub compared: Vec<Arc<Policy>>,
    /// The candidates that took their stable versions' places in it.
    pub by_candidates: Vec<Arc<Policy>>,
    /// What it owed to timing.
    pub circumstances: Circumstances,
    /// The policies whose promise of independent rows this cycle found to be false.
    pub broken_promises: Vec<BrokenPromise>,
    /// The time spent in calls to tenants' policies.
    pub tenant_time: Duration,
    /// The gang with which the pod was decided.
    pub gang: Option<Arc<GangNote>>,
    /// Why the pod was not given the node that [`Scheduler::account_for`](crate::Scheduler::account_for) names for it.
    pub passed_over: Option<Box<PassedOver>>,
}

/// What a decision about a gang has in common for all its members.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GangNote {
    /// As `namespace/name`.
    pub name: String,
    /// The domain that its members were given or nominated for, if that has a name.
    pub domain: Option<String>,
}

impl<T> Decision<T> {
    /// An outcome that no cycle has any notes on.
    pub fn new(outcome: T) -> Self {
        Self {
            outcome,
            failures: Vec::new(),
            shadows: Vec::new(),
            compared: Vec::new(),
            by_candidates: Vec::new(),
            circumstances: Circumstances::default(),
            broken_promises: Vec::new(),
            tenant_time: Duration::ZERO,
            gang: None,
            passed_over: None,
        }
    }

    /// The same notes, with another outcome.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Decision<U> {
        Decision {
            outcome: convert(self.outcome),
            failures: self.failures,
            shadows: self.shadows,
            compared: self.compared,
            by_candidates: self.by_candidates,
            circumstances: self.circumstances,
            broken_promises: self.broken_promises,
            tenant_time: self.tenant_time,
            gang: self.gang,
            passed_over: self.passed_over,
        }
    }
}

/// What becomes of a pod.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It has a node.
    Placed(Placement),
    /// It has none.
    Pending(Pending),
}

impl Outcome {
    /// The pods that are to be evicted for the pod.
    pub fn victims(&self) -> &[Arc<Object>] {
        match self {
            Self::Pending(Pending { nomination: Nomination::Node { victims, .. }, .. }) => victims,
            _ => &[],
        }
    }

    /// The name of the pod's node, if it has one.
    pub fn node(&self) -> Option<&str> {
        match self {
            Self::Placed(placement) => Some(&placement.node),
            Self::Pending(_) => None,
        }
    }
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

impl Placement {
    /// Has the cluster show `pod` on its node with all the effects, or with an error nothing of it.
    pub fn commit(&self, cluster: &mut Cluster, pod: &Object) -> Result<Committed, FieldError> {
        let mut transaction = Transaction::begin(cluster);
        transaction.place(pod, &self.node, &self.effects)?;
        Ok(transaction.commit())
    }
}

/// Why a pod has no node.
#[derive(Clone, Debug)]
pub struct Pending {
    /// The kind of reason.
    pub kind: PendingKind,
    /// One sentence. For an unschedulable pod it is kube-scheduler's: `0/8 nodes are available: 8 Insufficient cpu.`
    pub summary: String,
    /// The summary, then what each tenant's policy refused, then what preemption would do or why it does nothing.
    pub message: String,
    /// Each reason with the number of nodes that gave it, sorted by reason. Empty unless the pod is unschedulable.
    pub reasons: Vec<(String, usize)>,
    /// The policies that rejected nodes, or the one that failed.
    pub policies: Vec<Arc<Policy>>,
    /// What those of them that are a tenant's had against the pod, if it is unschedulable.
    pub tenant_rejections: Vec<TenantRejection>,
    /// The name of the policy that is not loaded, if the pod waits for one.
    pub awaited: Option<String>,
    /// What to do about `status.nominatedNodeName`.
    pub nomination: Nomination,
    /// One of its ResourceClaims whose allocation is in the way, and is to be cleared before the next attempt.
    pub deallocation: Option<Key>,
    /// When another attempt is worthwhile.
    pub wait: Wait,
}

impl Pending {
    /// An outcome with one sentence for a message, that blames no policy.
    pub fn new(kind: PendingKind, summary: String, wait: Wait) -> Self {
        Self {
            kind,
            message: summary.clone(),
            summary,
            reasons: Vec::new(),
            policies: Vec::new(),
            tenant_rejections: Vec::new(),
            awaited: None,
            nomination: Nomination::Keep,
            deallocation: None,
            wait,
        }
    }

    /// The names of the policies that stand in the pod's way.
    pub fn policy_names(&self) -> impl Iterator<Item = &String> {
        self.policies.iter().map(|policy| &policy.name).chain(&self.awaited)
    }
}

/// The kinds of reason for which a pod stays pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingKind {
    /// No node passed.
    Unschedulable,
    /// It has scheduling gates, is being deleted, or waits for a ResourceClaim to be generated. It was not attempted.
    Gated,
    /// Its gang has too few members so far, or a grouper expects something else to come.
    AwaitsGang,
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
        /// makes the pod wait for them. The members of a gang that goes whole may be on other nodes.
        victims: Vec<Arc<Object>>,
    },
}

/// A decision that a policy in shadow mode, or a candidate, would have changed.
#[derive(Clone, Debug)]
pub struct ShadowNote {
    /// The policy.
    pub policy: Arc<Policy>,
    /// A node that would have been chosen, or `None` if the pod would have stayed pending.
    pub instead: Option<String>,
    /// Why it would have rejected the chosen node. Empty if it would only have ranked another higher.
    pub reasons: Vec<String>,
}
