//! Policies and profiles: which plugins run, with what arguments, for which pods, and in what order.

use std::borrow::Cow;
use std::sync::Arc;

use wasched_cluster::{Object, Selector};
use wasched_sandbox::{Hook, Plugin, Setup};

use crate::privileges::Privileges;

/// The greatest weight of a scorer. With it, the totals of hundreds of scorers still fit 32 bits.
pub const MAX_WEIGHT: u32 = 100_000;

/// This suffix cannot be part of a name, because no policy's name has a space.
const CANDIDATE_SUFFIX: &str = " (candidate)";

/// What becomes of a pod when a policy fails on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailurePolicy {
    /// The pod stays pending.
    Fail,
    /// The pod goes on without the policy.
    Ignore,
}

/// The settings that decide whether a pod may go on without a policy that fails, is not loaded or cannot read a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enforcement {
    /// The policy is in shadow mode.
    pub is_shadow: bool,
    /// The policy's `failurePolicy`, if it states one.
    pub on_failure: Option<FailurePolicy>,
    /// The missing policy or hook would only have scored nodes.
    pub only_scores: bool,
}

impl Enforcement {
    /// Whether pods must wait for the policy. By default they wait unless the policy only scores.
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
/// A policy is identified by its `Arc`. Its answers are kept for as long as the scheduler is given the same `Arc`. Any
/// change to bytes, arguments, grants, budget or scope makes a new policy, which is swapped in between two cycles and
/// starts with no kept answers.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The name in messages and scores. A tenant's policy is named `namespace/name`.
    pub name: String,
    /// The component.
    pub plugin: Plugin,
    /// The policy's arguments, grants and budget.
    pub setup: Setup,
    /// The pods that it runs for.
    pub scope: Scope,
    /// What its scores are multiplied by, unless a profile says otherwise. At most [`MAX_WEIGHT`].
    pub weight: u32,
    /// In shadow mode, the policy runs and what it would have changed is reported, but it changes nothing.
    pub shadow: bool,
    /// If unset, a failed `score` is ignored and a failure of any other hook is not.
    pub on_failure: Option<FailurePolicy>,
    /// This is a [`Candidate`](crate::Candidate): the next version of the policy with the same name.
    pub is_candidate: bool,
    /// Where this version came from. No decision depends on it.
    pub provenance: Provenance,
}

/// Where a version of a policy came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// The generation of the policy's object when this version was loaded. A policy from a file has none.
    pub generation: Option<i64>,
    /// The policy's source, with a registry's tag replaced by the digest that it resolved to.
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

    /// The policy's name, or `NAME (candidate)` for a candidate.
    pub fn title(&self) -> Cow<'_, str> {
        if self.is_candidate { format!("{}{CANDIDATE_SUFFIX}", self.name).into() } else { self.name.as_str().into() }
    }

    /// The name of the policy that has this [`title`](Self::title).
    pub fn name_in(title: &str) -> &str {
        title.strip_suffix(CANDIDATE_SUFFIX).unwrap_or(title)
    }

    /// What the policy may read, cause and use.
    pub fn privileges(&self) -> Privileges<'_> {
        Privileges::of(&self.name, &self.setup)
    }

    /// The settings that decide whether pods may go on without the whole policy.
    pub fn enforcement(&self) -> Enforcement {
        let only_scores = self.plugin.only_scores();
        Enforcement { is_shadow: self.shadow, on_failure: self.on_failure, only_scores }
    }

    /// The resources that other policies leave to this one. There are none if pods may go on without its `filter`,
    /// since nothing would then check those resources.
    pub(crate) fn accounted_resources(&self) -> impl Iterator<Item = &String> {
        self.plugin.description().accounts_for.iter().filter(|_| {
            self.privileges().may_account_for_resources && self.failure_policy(Hook::Filter) == FailurePolicy::Fail
        })
    }

    /// Whether other policies are given what this policy's `filter` publishes.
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

/// How many candidate nodes preemption looks for before it picks one. The larger of the two fields applies, and the
/// defaults are kube-scheduler's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preemption {
    /// A share, from 0 to 100, of the nodes on which preemption may help.
    pub min_candidate_percentage: u32,
    /// A number of nodes.
    pub min_candidate_count: u32,
}

impl Preemption {
    /// How many candidate nodes to look for, if preemption may help on `nodes` nodes.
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
    /// The predicates, in order. A node is reported with the rejection of the first predicate that rejects it.
    pub predicates: Vec<Arc<Policy>>,
    /// Each scorer with its weight.
    pub scorers: Vec<(Arc<Policy>, u32)>,
    /// The reservers, in order.
    pub reservers: Vec<Arc<Policy>>,
    /// The groupers, in order. The first that has an answer for a pod decides its group.
    pub groupers: Vec<Arc<Policy>>,
    /// The proposers, in order. Domains are tried in the order of the first proposer that gives any.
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
