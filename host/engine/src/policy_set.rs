//! The policies that are declared, and whether a pod may go on while some of them cannot run. Every command asks here.

use std::fmt;
use std::sync::Arc;

use foldhash::HashSet;
use wasched_cluster::Object;

use crate::policy::{Policy, Scope};

/// The policies that run after those of every profile.
#[derive(Clone, Debug, Default)]
pub struct PolicySet {
    /// Those in force, in order.
    pub policies: Vec<Arc<Policy>>,
    /// Those that cannot run, and that pods must wait for.
    pub awaited: Vec<Awaited>,
}

/// A policy that is declared and cannot run. The pods in its scope wait, so that none is placed without it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    /// As in [`Policy::name`].
    pub name: String,
    /// The pods that it will run for.
    pub scope: Scope,
    /// Namespaces whose pods go on without it.
    pub exempt_namespaces: Vec<String>,
    /// Why it cannot run and what can be done, on one printable line that the pod's owner may see.
    pub why: String,
}

impl PolicySet {
    /// The first policy that `pod` has to wait for. Without one, the pod may go on.
    pub fn holding(&self, pod: &Object) -> Option<&Awaited> {
        let is_exempt = |awaited: &Awaited| awaited.exempt_namespaces.iter().any(|name| name == pod.namespace());
        self.awaited.iter().find(|awaited| awaited.scope.covers(pod) && !is_exempt(awaited))
    }

    /// Takes the policies out of force for which `obstacle` gives a reason. Pods wait for those that are required.
    pub fn suspend(&mut self, obstacle: impl Fn(&Policy) -> Option<String>) {
        self.policies.retain(|policy| {
            let Some(why) = obstacle(policy) else { return true };
            if policy.enforcement().is_required() {
                let name = policy.name.clone();
                self.awaited.push(Awaited { name, scope: policy.scope.clone(), exempt_namespaces: Vec::new(), why });
            }
            false
        });
    }

    /// The scopes of the pods that this set and `other` may treat differently.
    pub fn differing_scopes<'a>(&'a self, other: &'a Self) -> Vec<&'a Scope> {
        self.scopes_not_in(other).chain(other.scopes_not_in(self)).collect()
    }

    fn scopes_not_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Scope> {
        let in_other: HashSet<_> = other.policies.iter().map(Arc::as_ptr).collect();
        let policies = self.policies.iter().filter(move |policy| !in_other.contains(&Arc::as_ptr(policy)));
        let awaited = self.awaited.iter().filter(|awaited| !other.awaited.contains(awaited));
        policies.map(|policy| &policy.scope).chain(awaited.map(|awaited| &awaited.scope))
    }
}

impl fmt::Display for Awaited {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "waiting for policy {:?}, which is not loaded: {}", self.name, self.why)
    }
}
