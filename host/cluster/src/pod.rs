//! The fields of a pod that the host indexes, or hands to plugins in typed form.

#![allow(missing_docs, reason = "public fields are those of the Kubernetes API and of wit/policy.wit")]

pub(crate) mod decode;
mod status;

use std::sync::Arc;

use serde::Deserialize;

use crate::{Labels, Requests, Requirement, Selector};

/// The decoded fields of a pod.
#[derive(Debug, Default, PartialEq)]
pub struct Pod {
    /// `default-scheduler` if the pod names none.
    pub scheduler_name: Box<str>,
    pub priority: i32,
    /// `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    pub scheduling_gates: Box<[String]>,
    /// `spec.resourceClaims`, without those for which its status says that no claim is needed.
    pub resource_claims: Box<[ClaimReference]>,
    /// The name in `status.extendedResourceClaimStatus`.
    pub extended_resource_claim: Option<Arc<str>>,
    /// `spec` names a workload or a pod group to be scheduled with.
    pub names_group: bool,
    pub controller: Option<Box<Owner>>,
    pub requests: Requests,
    /// Set only if the pod is being resized and Kubernetes releases disagree on its requests. It is true if `requests`
    /// are counted as in 1.37.
    pub(crate) sums_resizes_first: Option<bool>,
    pub tolerations: Box<[Toleration]>,
    pub node_selector: Labels,
    pub required_node_terms: Option<Box<[NodeSelectorTerm]>>,
    pub preferred_node_terms: Box<[PreferredNodeTerm]>,
    pub affinity_terms: Box<[(AffinityKind, AffinityTerm)]>,
    pub claims: Box<[Claim]>,
    /// The phase is `Succeeded` or `Failed`.
    pub finished: bool,
    /// The phase is `Succeeded`.
    pub succeeded: bool,
    /// `status.startTime`, in seconds since 1970.
    pub started: Option<i64>,
    pub nominated_node: Option<Box<str>>,
    /// A scheduler has marked the pod as the victim of a preemption.
    pub preempted: bool,
}

impl Pod {
    /// The inter-pod affinity terms of one kind.
    pub fn terms(&self, kind: AffinityKind) -> impl Iterator<Item = &AffinityTerm> {
        self.affinity_terms.iter().filter(move |(known, _)| *known == kind).map(|(_, term)| term)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    /// As `Kind.group`.
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: String,
    pub operator: String,
    pub value: String,
    pub effect: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelectorTerm {
    pub match_expressions: Vec<Requirement>,
    pub match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct PreferredNodeTerm {
    pub weight: i32,
    pub preference: NodeSelectorTerm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AffinityKind {
    RequiredAffinity,
    RequiredAntiAffinity,
    PreferredAffinity,
    PreferredAntiAffinity,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AffinityTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: String,
    #[serde(skip)]
    pub weight: i32,
}

impl AffinityTerm {
    /// The namespaces in which the term can select pods. `None` if it has a namespace selector or names many.
    pub(crate) fn few_namespaces(&self) -> Option<&[String]> {
        const FEW: usize = 4;
        (self.namespace_selector.is_none() && self.namespaces.len() <= FEW).then_some(&self.namespaces)
    }

    /// The label keys that the term's selector tests.
    pub fn label_keys(&self) -> impl Iterator<Item = &str> {
        self.label_selector.iter().flat_map(Selector::requirements).map(|requirement| requirement.key.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub name: Arc<str>,
    pub ephemeral: bool,
}

/// One of a pod's `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClaimReference {
    /// The name by which the pod's containers refer to the claim.
    pub name: Arc<str>,
    /// The name of the ResourceClaim, unless that is yet to be generated.
    pub claim: Option<Arc<str>>,
    /// The entry names a ResourceClaimTemplate, from which the claim is generated.
    pub is_generated: bool,
}
