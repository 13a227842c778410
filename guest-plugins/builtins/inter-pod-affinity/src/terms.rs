//! Parses the pod's own affinity terms, turns them into queries, and describes them for details.

use serde::Deserialize;
use wasched_sdk::prelude::*;
use wasched_sdk::{AffinityKind, LabelSelector, Requirement};

pub struct AffinityTerm {
    /// The API server has merged `matchLabelKeys` and `mismatchLabelKeys` into it.
    selector: Option<Vec<Requirement>>,
    namespaces: Vec<String>,
    namespace_selector: Option<Vec<Requirement>>,
    pub topology_key: String,
    /// 0 for a required term.
    pub weight: i32,
}

/// A term as the pod's JSON has it: a required term, or a preferred one that wraps its term in `podAffinityTerm`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TermSpec {
    label_selector: Option<LabelSelector>,
    namespaces: Vec<String>,
    namespace_selector: Option<LabelSelector>,
    topology_key: String,
    weight: i32,
    pod_affinity_term: Option<Box<TermSpec>>,
}

/// The pod's terms of one kind.
pub fn of_pod(pod: &Pod, kind: AffinityKind) -> Result<Vec<AffinityTerm>> {
    let (affinity, strength) = match kind {
        AffinityKind::RequiredAffinity => ("podAffinity", "required"),
        AffinityKind::RequiredAntiAffinity => ("podAntiAffinity", "required"),
        AffinityKind::PreferredAffinity => ("podAffinity", "preferred"),
        AffinityKind::PreferredAntiAffinity => ("podAntiAffinity", "preferred"),
    };
    let pointer = ["/spec/affinity/", affinity, "/", strength, "DuringSchedulingIgnoredDuringExecution"].concat();
    let term = |mut outer: TermSpec| {
        let weight = outer.weight;
        let mut term = outer.pod_affinity_term.take().map_or(outer, |inner| *inner);
        if term.namespaces.is_empty() && term.namespace_selector.is_none() {
            term.namespaces.push(pod.namespace());
        }
        AffinityTerm {
            selector: term.label_selector.map(LabelSelector::into_requirements),
            namespaces: term.namespaces,
            namespace_selector: term.namespace_selector.map(LabelSelector::into_requirements),
            topology_key: term.topology_key,
            weight,
        }
    };
    Ok(pod.json::<Vec<TermSpec>>(&pointer)?.into_iter().flatten().map(term).collect())
}

/// The pods that match all of `terms`. `None` if one has no selector, and so matches no pod.
pub fn query(terms: &[AffinityTerm]) -> Option<PodQuery> {
    let selectors: Vec<&[Requirement]> = terms.iter().map(|term| term.selector.as_deref()).collect::<Option<_>>()?;
    let query = PodQuery::new(&selectors.concat());
    for term in terms {
        query.in_namespaces(&term.namespaces, namespace_selector(term));
    }
    Some(query)
}

/// kube-scheduler 1.34 also tries the selector of the pod's own term on an empty set of labels, whatever the namespace.
/// So one with only `NotIn` and `DoesNotExist` requirements selects every namespace, as the empty selector does.
fn namespace_selector(term: &AffinityTerm) -> Option<&[Requirement]> {
    let selector = term.namespace_selector.as_deref()?;
    Some(if selector.iter().all(|requirement| requirement.admits(None)) { &[] } else { selector })
}

/// The pods that a term is about, as in `{app=web} in namespace shop`.
pub fn describe(term: &AffinityTerm) -> String {
    let braced = |selector: &[Requirement]| {
        format!("{{{}}}", selector.iter().map(Requirement::to_string).collect::<Vec<_>>().join(", "))
    };
    let Some(selector) = &term.selector else { return "a term without a labelSelector".to_owned() };
    let mut scopes: Vec<String> = term.namespaces.iter().map(|name| format!("namespace {name}")).collect();
    scopes.extend(namespace_selector(term).map(|selector| match selector {
        [] => "any namespace".to_owned(),
        _ => format!("namespaces with {}", braced(selector)),
    }));
    format!("{} in {}", braced(selector), scopes.join(" or "))
}

/// A node's domain, as in `zone=a`.
pub fn domain(node: Node, key: &str) -> String {
    format!("{key}={}", node.label(key).unwrap_or_default())
}
