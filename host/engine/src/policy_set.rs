//! The declared policies, and the rule for whether a pod may go on while some of them cannot run. Every command uses
//! this rule.

use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;
use wasched_cluster::Object;

use crate::candidate::{Candidate, Share};
use crate::policy::{Policy, Scope};

/// The policies that run after those of every profile.
#[derive(Clone, Debug, Default)]
pub struct PolicySet {
    /// The policies that are in force, in order.
    pub policies: Vec<Arc<Policy>>,
    /// The next versions of some of `policies`.
    pub candidates: Vec<Candidate>,
    /// The policies that cannot run, and that pods must wait for.
    pub awaited: Vec<Awaited>,
}

/// A policy that is declared and cannot run. The pods in its scope wait, so that none is placed without it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    /// As in [`Policy::name`].
    pub name: String,
    /// The pods that the policy will run for.
    pub scope: Scope,
    /// For a candidate, the workloads in `scope` that it will decide for.
    pub share: Option<Share>,
    /// Namespaces whose pods go on without the policy.
    pub exempt_namespaces: Vec<String>,
    /// Why the policy cannot run and what can be done, on one printable line that the pod's owner may see.
    pub why: String,
}

impl PolicySet {
    /// Every version that runs, stable ones first.
    pub fn versions(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.policies.iter().chain(self.candidates.iter().map(|candidate| &candidate.policy))
    }

    /// The first policy that `pod` has to wait for. `None` if the pod may go on.
    pub fn holding(&self, pod: &Object) -> Option<&Awaited> {
        let is_exempt = |awaited: &Awaited| awaited.exempt_namespaces.iter().any(|name| name == pod.namespace());
        let is_of_share = |awaited: &Awaited| awaited.share.is_none_or(|share| share.holds(&awaited.name, pod));
        self.awaited.iter().find(|awaited| awaited.scope.covers(pod) && !is_exempt(awaited) && is_of_share(awaited))
    }

    /// Suspends each policy for which `obstacle` gives a reason. Pods wait for the suspended policies that are
    /// required.
    pub fn suspend(&mut self, obstacle: impl Fn(&Policy) -> Option<String>) {
        self.policies.retain(|policy| {
            let Some(why) = obstacle(policy) else { return true };
            if policy.enforcement().is_required() {
                self.awaited.push(Awaited::new(policy.name.clone(), policy.scope.clone(), why));
            }
            false
        });
        self.candidates
            .retain(|candidate| obstacle(&candidate.stable).or_else(|| obstacle(&candidate.policy)).is_none());
    }

    /// The scopes of the pods that this set and `other` may treat differently.
    pub fn differing_scopes<'a>(&'a self, other: &'a Self) -> Vec<&'a Scope> {
        self.scopes_not_in(other).chain(other.scopes_not_in(self)).collect()
    }

    fn scopes_not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Scope> {
        let in_other: HashSet<_> = other.policies.iter().map(Arc::as_ptr).collect();
        let policies = self.policies.iter().filter(move |policy| !in_other.contains(&Arc::as_ptr(policy)));
        let awaited = self.awaited.iter().filter(|awaited| !other.awaited.contains(awaited));
        let candidates = self.candidates.iter().filter(|candidate| !other.candidates.contains(candidate));
        let policies = policies.chain(candidates.map(|candidate| &candidate.stable));
        policies.map(|policy| &policy.scope).chain(awaited.map(|awaited| &awaited.scope))
    }
}

impl Awaited {
    /// A policy that every pod in `scope` waits for.
    pub fn new(name: String, scope: Scope, why: String) -> Self {
        Self { name, scope, share: None, exempt_namespaces: Vec::new(), why }
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "waiting for policy {:?}, which is not loaded: {}", self.name, self.why)
    }
}
