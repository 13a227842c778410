//! Plugins in use: which, with what arguments, for which pods, and in what order.

use std::borrow::Cow;
use std::sync::Arc;

use wasched_cluster::{Object, Selector};
use wasched_sandbox::{Hook, Plugin, Setup};

use crate::privileges::Privileges;

/// The greatest weight of a scorer. With it, the totals of hundreds of scorers still fit 32 bits.
pub const MAX_WEIGHT: u32 = 100_000;

/// No policy's name has a space.
const CANDIDATE_SUFFIX: &str = " (candidate)";

/// What becomes of a pod when a policy fails on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailurePolicy {
    /// The pod stays pending.
    Fail,
    /// The pod goes on without the policy.
    Ignore,
}

/// All that decides whether a pod may go on without a policy, be that because it fails, is not loaded or cannot read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enforcement {
    /// It is in shadow mode.
    pub is_shadow: bool,
    /// Its `failurePolicy`, if it states one.
    pub on_failure: Option<FailurePolicy>,
    /// What is missing would only have ranked nodes.
    pub only_scores: bool,
}

impl Enforcement {
    /// Whether pods have to wait. Unless the policy says otherwise, they do for a rule and not for a preference.
    pub fn is_required(self) -> bool {
        !self.is_shadow && self.on_failure.map_or(!self.only_scores, |chosen| chosen == FailurePolicy::Fail)
    }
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
        self.reaches(pod.namespace()) && self.selector.matches(pod.labels())
    }

    /// Whether pods of this namespace can be in scope.
    pub fn reaches(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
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
    /// Its arguments, grants and budget.
    pub setup: Setup,
    /// The pods that it runs for.
    pub scope: Scope,
    /// What its scores are multiplied by, unless a profile says otherwise. At most [`MAX_WEIGHT`].
    pub weight: u32,
    /// It runs, and what it would have changed is reported, but it changes nothing.
    pub shadow: bool,
    /// If unset, a failed `score` is ignored and a failure of any other hook is not.
    pub on_failure: Option<FailurePolicy>,
    /// It is the next version of the policy of its name.
    pub is_candidate: bool,
    /// For people. No decision depends on it.
    pub provenance: Provenance,
}

/// Where a version of a policy came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// That of its object when this version was loaded. A file has none.
    pub generation: Option<i64>,
    /// Its source, with a registry's tag replaced by the digest that it led to.
    pub reference: Option<String>,
}

impl Policy {
    /// A cluster policy of weight 1, enforced for every pod. `plugin` is what [`Plugin::validate`] returned.
    pub fn new(name: impl Into<String>, plugin: Plugin, setup: Setup) -> Self {
        Self {
            name: name.into(),
            plugin,
            setup,
            scope: Scope::default(),
            weight: 1,
            shadow: false,
            on_failure: None,
            is_candidate: false,
            provenance: Provenance::default(),
        }
    }

    /// Its name, in a form that tells a candidate from the stable version: `NAME (candidate)`.
    pub fn title(&self) -> Cow<'_, str> {
        if self.is_candidate { format!("{}{CANDIDATE_SUFFIX}", self.name).into() } else { self.name.as_str().into() }
    }

    /// The name of the policy that has this [`title`](Self::title).
    pub fn name_in(title: &str) -> &str {
        title.strip_suffix(CANDIDATE_SUFFIX).unwrap_or(title)
    }

    /// What it may read, cause and use.
    pub fn privileges(&self) -> Privileges<'_> {
        Privileges::of(&self.name, &self.setup)
    }

    /// Whether pods may go on without the whole of it.
    pub fn enforcement(&self) -> Enforcement {
        let only_scores = self.plugin.only_scores();
        Enforcement { is_shadow: self.shadow, on_failure: self.on_failure, only_scores }
    }

    /// The resources that other policies leave to it. If pods could go on without its `filter`, nobody would check them.
    pub(crate) fn accounted_resources(&self) -> impl Iterator<Item = &String> {
        self.plugin.description().accounts_for.iter().filter(|_| {
            self.privileges().may_account_for_resources && self.failure_policy(Hook::Filter) == FailurePolicy::Fail
        })
    }

    /// Whether other policies are given what its `filter` publishes.
    pub(crate) fn publishes(&self) -> bool {
        !self.plugin.description().publishes.is_empty()
            && self.plugin.has(Hook::Filter)
            && self.privileges().may_publish
    }

    /// What becomes of a pod when `hook` fails on it.
    pub fn failure_policy(&self, hook: Hook) -> FailurePolicy {
        let of_hook = Enforcement { only_scores: hook == Hook::Score, ..self.enforcement() };
        if of_hook.is_required() { FailurePolicy::Fail } else { FailurePolicy::Ignore }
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

impl Preemption {
    /// How many it looks for, if preemption may help on so many nodes.
    pub(crate) fn candidates_among(self, nodes: usize) -> usize {
        (nodes * self.min_candidate_percentage as usize / 100).max(self.min_candidate_count as usize).max(1)
    }
}

impl Default for Preemption {
    fn default() -> Self {
        Self { min_candidate_percentage: 10, min_candidate_count: 100 }
    }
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
    /// In order: the first that says anything of a pod counts.
    pub groupers: Vec<Arc<Policy>>,
    /// In order: domains are tried in that of the first that proposes any.
    pub proposers: Vec<Arc<Policy>>,
    /// `None` turns preemption off.
    pub preemption: Option<Preemption>,
}

impl Profile {
    /// A profile with preemption and no plugins.
    pub fn empty(name: impl Into<String>) -> Self {
        let preemption = Some(Preemption::default());
        Self {
            name: name.into(),
            predicates: Vec::new(),
            scorers: Vec::new(),
            reservers: Vec::new(),
            groupers: Vec::new(),
            proposers: Vec::new(),
            preemption,
        }
    }
}
