//! The result of a cycle: a placement, or the reason why the pod stays pending.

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
    /// What shadow policies would have changed, and likewise candidates whose share does not include the pod.
    pub shadows: Vec<ShadowNote>,
    /// All shadows and candidates that were compared with the decision, whether or not they would have changed it.
    pub compared: Vec<Arc<Policy>>,
    /// The candidates that decided in place of their stable versions.
    pub by_candidates: Vec<Arc<Policy>>,
    /// The parts of the decision that depended on timing.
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

/// The part of a gang's decision that is the same for all members.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GangNote {
    /// As `namespace/name`.
    pub name: String,
    /// The domain that its members were given or nominated for, if that has a name.
    pub domain: Option<String>,
}

impl<T> Decision<T> {
    /// A decision with this outcome and no failures or other notes.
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
    /// The pod has a node.
    Placed(Placement),
    /// The pod has no node.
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

/// A pod's node, and the effects of placing it there.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The node's name.
    pub node: String,
    /// The effects, in the order of the policies that asked for them.
    pub effects: Vec<Effect>,
    /// How many nodes were feasible.
    pub feasible: usize,
    /// The enforced policies that ran for the pod without a failure, besides those of its profile.
    pub policies: Vec<Arc<Policy>>,
}

impl Placement {
    /// Puts `pod` on its node in the cluster, with all the effects. On an error, the cluster is unchanged.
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
    /// The summary, followed by the rejections of tenants' policies and by the result of preemption.
    pub message: String,
    /// Each reason with the number of nodes that gave it, sorted by reason. Empty unless the pod is unschedulable.
    pub reasons: Vec<(String, usize)>,
    /// The policies that rejected nodes, or the one that failed.
    pub policies: Vec<Arc<Policy>>,
    /// For an unschedulable pod, the reasons of each tenant's policy among `policies`.
    pub tenant_rejections: Vec<TenantRejection>,
    /// The name of the policy that is not loaded, if the pod waits for one.
    pub awaited: Option<String>,
    /// What to do about `status.nominatedNodeName`.
    pub nomination: Nomination,
    /// A ResourceClaim of the pod whose allocation is in the way, and must be cleared before the next attempt.
    pub deallocation: Option<Key>,
    /// When another attempt is worthwhile.
    pub wait: Wait,
}

impl Pending {
    /// An outcome that has a one-sentence message and names no policy.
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

    /// The names of the policies that keep the pod pending.
    pub fn policy_names(&self) -> impl Iterator<Item = &String> {
        self.policies.iter().map(|policy| &policy.name).chain(&self.awaited)
    }
}

/// The kinds of reason for which a pod stays pending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PendingKind {
    /// No node passed.
    Unschedulable,
    /// The pod was not attempted: it has scheduling gates, is being deleted, or waits for a generated ResourceClaim.
    Gated,
    /// The pod's gang has too few members so far, or a grouper holds the pod back.
    AwaitsGang,
    /// The pod has a hard constraint that wasched does not implement.
    Unsupported,
    /// A policy that the pod requires is not loaded.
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
        /// The pods to evict, most important first. Pods that are already terminating are listed too, because the
        /// preemptor waits only for pods that are marked as preempted. If a whole gang is evicted, some of its members
        /// may be on other nodes.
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
    /// Why the policy would have rejected the chosen node. Empty if it would only have ranked another node higher.
    pub reasons: Vec<String>,
}
