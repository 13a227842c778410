//! Plugins in use: which, with what arguments, for which pods, and in what order.

use std::fmt;
use std::sync::Arc;

use wasched_cluster::{Object, Selector};
use wasched_sandbox::{Hook, Plugin, Setup};

/// The greatest weight of a scorer. With it, the totals of hundreds of scorers still fit 32 bits.
pub const MAX_WEIGHT: u32 = 100_000;

/// What becomes of a pod when a policy fails on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailurePolicy {
    /// The pod stays pending.
    Fail,
    /// The pod goes on without the policy.
    Ignore,
}

/// The pods that a policy runs for. The default is every pod.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Only the pods of this namespace.
    pub namespace: Option<String>,
    /// Only the pods whose labels match.
    pub selector: Selector,
}

impl Scope {
    /// Whether `pod` is in scope.
    pub fn covers(&self, pod: &Object) -> bool {
        self.namespace.as_ref().is_none_or(|namespace| namespace == pod.namespace())
            && self.selector.matches(pod.labels())
    }
}

/// One version of a plugin in use.
///
/// Its identity is that of its `Arc`: answers are kept for as long as the scheduler is given the same one, and any
/// change, to arguments or to bytes, makes another.
#[derive(Clone, Debug)]
pub struct Policy {
    /// As shown in messages and scores; a tenant's is `namespace/name`.
    pub name: String,
    /// The component.
    pub plugin: Plugin,
    /// Its arguments, grants and budget. A policy whose access is confined to a namespace is a tenant's.
    pub setup: Setup,
    /// The pods that it runs for.
    pub scope: Scope,
    /// What its scores are multiplied by, unless a profile says otherwise. At most [`MAX_WEIGHT`].
    pub weight: u32,
    /// It runs, and what it would have changed is reported, but it changes nothing.
    pub shadow: bool,
    /// If unset, a failed `score` is ignored and a failed `filter` or `reserve` is not.
    pub on_failure: Option<FailurePolicy>,
}

impl Policy {
    /// A cluster policy of weight 1, enforced for every pod. Call [`Plugin::validate`] before using it.
    pub fn new(name: impl Into<String>, plugin: Plugin, setup: Setup) -> Self {
        Self { name: name.into(), plugin, setup, scope: Scope::default(), weight: 1, shadow: false, on_failure: None }
    }

    /// Whether it is a tenant's: one that sees no trial state, reports no capacity, and only annotates its own pod.
    pub fn is_tenant(&self) -> bool {
        self.setup.access.namespace.is_some()
    }

    /// For a tenant's policy, what the keys of its annotations must start with: `NAME.NAMESPACE.tenant.wasched.io/`.
    pub fn annotation_prefix(&self) -> Option<String> {
        let namespace = self.setup.access.namespace.as_ref()?;
        let name = self.name.rsplit('/').next().unwrap_or_default();
        Some(format!("{name}.{namespace}.tenant.wasched.io/"))
    }

    /// What becomes of a pod when `hook` fails on it.
    pub fn failure_policy(&self, hook: Hook) -> FailurePolicy {
        match self.on_failure {
            _ if self.shadow => FailurePolicy::Ignore,
            Some(chosen) => chosen,
            None if hook == Hook::Score => FailurePolicy::Ignore,
            None => FailurePolicy::Fail,
        }
    }
}

/// An enforcing policy that is declared and not loaded. The pods in its scope wait, so that none is placed without it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    /// As in [`Policy::name`].
    pub name: String,
    /// The pods that it will run for.
    pub scope: Scope,
    /// Namespaces whose pods go on without it.
    pub exempt_namespaces: Vec<String>,
    /// Why it is not loaded and what can be done, on one printable line that the pod's owner may see.
    pub why: String,
}

impl Awaited {
    /// Whether `pod` has to wait.
    pub fn holds(&self, pod: &Object) -> bool {
        self.scope.covers(pod) && !self.exempt_namespaces.iter().any(|namespace| namespace == pod.namespace())
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "waiting for policy {:?}, which is not loaded: {}", self.name, self.why)
    }
}

/// How many nodes preemption looks for before it picks one: the larger of the two. Defaults are kube-scheduler's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preemption {
    /// A share, from 0 to 100, of the nodes on which preemption may help.
    pub min_candidate_percentage: u32,
    /// A number of nodes.
    pub min_candidate_count: u32,
}

impl Default for Preemption {
    fn default() -> Self {
        Self { min_candidate_percentage: 10, min_candidate_count: 100 }
    }
}

/// The nodes from which nobody is evicted for one pod, because earlier evictions for it came to nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Spared {
    /// Preemption is free to choose.
    #[default]
    Nowhere,
    /// Each node's name, with the reason as a clause for the pod's message.
    Nodes(Vec<(String, String)>),
    /// The reason, as a clause for the pod's message.
    Everywhere(String),
}

/// The plugins for the pods of one scheduler name. A policy is left out of a list whose hook it lacks.
#[derive(Clone, Debug)]
pub struct Profile {
    /// The `schedulerName` of its pods.
    pub name: String,
    /// In order: a node's rejection is that of the first that rejects it.
    pub predicates: Vec<Arc<Policy>>,
    /// Each with its weight.
    pub scorers: Vec<(Arc<Policy>, u32)>,
    /// In order.
    pub reservers: Vec<Arc<Policy>>,
    /// `None` turns preemption off.
    pub preemption: Option<Preemption>,
}

impl Profile {
    /// A profile with preemption and no plugins.
    pub fn empty(name: impl Into<String>) -> Self {
        let preemption = Some(Preemption::default());
        Self { name: name.into(), predicates: Vec::new(), scorers: Vec::new(), reservers: Vec::new(), preemption }
    }
}
