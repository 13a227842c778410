//! Enforces `maxPolicies`: finds the policies over a namespace's quota, and the pods that wait because of them.

use std::collections::{BTreeMap, BTreeSet};

use wasched_engine::{Awaited, Scope};
use wasched_manifests::Problem;

use crate::object::{Declared, PolicyId};
use crate::refusal::{LoadRefusal, Reason};
use crate::settings::Settings;

/// Every pod is compared with the list of awaited policies. So a namespace that is over its quota by more than this
/// many gets a single place in the list, which holds all of its pods.
pub const MAX_SURPLUS: usize = 8;

/// Returns the policies over their namespace's quota. The oldest are within it, and ties go by name, so every
/// replica and command picks the same ones.
pub(crate) fn over_quota<'a>(settings: &Settings, policies: impl Iterator<Item = &'a Declared>) -> BTreeSet<PolicyId> {
    let mut by_namespace = BTreeMap::<&String, Vec<&Declared>>::new();
    for declared in policies {
        if let Some(namespace) = &declared.id.namespace {
            by_namespace.entry(namespace).or_default().push(declared);
        }
    }
    let mut surplus = BTreeSet::new();
    for (namespace, mut policies) in by_namespace {
        policies.sort_by_key(|declared| (&declared.created, &declared.id));
        let allowed = settings.tenant(namespace).limits.max_policies as usize;
        surplus.extend(policies.iter().skip(allowed).map(|declared| declared.id.clone()));
    }
    surplus
}

/// The refusal of a policy that is over its namespace's quota.
pub(crate) fn quota_refusal(settings: &Settings, declared: &Declared) -> LoadRefusal {
    let max = settings.limits(declared).unwrap_or(settings.tenant_limits()).max_policies;
    Reason::Forbidden.because(Problem::new(format!("the administrator allows a namespace at most {max} policies")))
}

/// Merges the awaited policies of each namespace that has more than [`MAX_SURPLUS`] over its quota.
pub fn summarize(surplus: impl IntoIterator<Item = Awaited>) -> Vec<Awaited> {
    let mut by_namespace = BTreeMap::<Option<String>, Vec<Awaited>>::new();
    for awaited in surplus {
        by_namespace.entry(awaited.scope.namespace.clone()).or_default().push(awaited);
    }
    for (namespace, own) in by_namespace.iter_mut().filter(|(_, own)| own.len() > MAX_SURPLUS) {
        own.truncate(1);
        own[0].scope = Scope { namespace: namespace.clone(), ..Scope::default() };
    }
    by_namespace.into_values().flatten().collect()
}
