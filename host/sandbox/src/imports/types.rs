//! Conversions between the cluster's types and those generated from the contract.

use wasched_cluster as model;
use wasmtime::component::Resource;

use super::bindings::{cluster, wit};
use super::dispatch::Plain;

// A guest's handles to the resources of the interface `cluster`.
pub type Nodes = Resource<cluster::Nodes>;
pub type Objects = Resource<cluster::Objects>;
pub type Partition = Resource<cluster::Partition>;
pub type Pod = Resource<cluster::Pod>;
pub type PodQuery = Resource<cluster::PodQuery>;

impl Plain for wit::AffinityKind {}
impl Plain for wit::ObjectName {}
impl Plain for wit::Selections {}
impl Plain for wit::TaintColumn {}
impl Plain for wit::TextColumn {}

/// Converts each element.
pub fn each<'a, T: 'a, U: From<&'a T>>(items: impl IntoIterator<Item = &'a T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

pub fn pairs(labels: &model::Labels) -> Vec<(String, String)> {
    labels.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

pub fn requirements(selector: Vec<wit::Requirement>) -> Vec<model::Requirement> {
    selector
        .into_iter()
        .map(|wit::Requirement { key, operator, values }| model::Requirement { key, operator, values })
        .collect()
}

impl From<wit::ObjectName> for model::Key {
    fn from(name: wit::ObjectName) -> Self {
        Self::new(&name.namespace, &name.name)
    }
}

impl From<wit::AffinityKind> for model::AffinityKind {
    fn from(kind: wit::AffinityKind) -> Self {
        match kind {
            wit::AffinityKind::RequiredAffinity => Self::RequiredAffinity,
            wit::AffinityKind::RequiredAntiAffinity => Self::RequiredAntiAffinity,
            wit::AffinityKind::PreferredAffinity => Self::PreferredAffinity,
            wit::AffinityKind::PreferredAntiAffinity => Self::PreferredAntiAffinity,
        }
    }
}

impl From<model::Column<Option<String>>> for wit::TextColumn {
    fn from(model::Column { values, index }: model::Column<Option<String>>) -> Self {
        Self { values, index }
    }
}

impl From<model::Column<Vec<model::Taint>>> for wit::TaintColumn {
    fn from(model::Column { values, index }: model::Column<Vec<model::Taint>>) -> Self {
        let taint = |model::Taint { key, value, effect }| wit::Taint { key, value, effect };
        Self { values: values.into_iter().map(|taints| taints.into_iter().map(taint).collect()).collect(), index }
    }
}

impl From<model::Selections> for wit::Selections {
    fn from(model::Selections { index, ends, rows }: model::Selections) -> Self {
        Self { index, ends, rows }
    }
}

impl From<model::TermGroup> for wit::TermGroup {
    fn from(model::TermGroup { topology_key, weight, rows }: model::TermGroup) -> Self {
        Self { topology_key, weight, rows }
    }
}

impl From<&model::Requirement> for wit::Requirement {
    fn from(requirement: &model::Requirement) -> Self {
        let model::Requirement { key, operator, values } = requirement.clone();
        Self { key, operator, values }
    }
}

impl From<&model::Toleration> for wit::Toleration {
    fn from(toleration: &model::Toleration) -> Self {
        let model::Toleration { key, operator, value, effect } = toleration.clone();
        Self { key, operator, value, effect }
    }
}

impl From<&model::Owner> for wit::Owner {
    fn from(owner: &model::Owner) -> Self {
        let model::Owner { kind, name, uid } = owner.clone();
        Self { kind, name, uid }
    }
}

impl From<&model::Group> for wit::Group {
    fn from(group: &model::Group) -> Self {
        Self {
            name: group.name.clone(),
            kind: group.kind.clone(),
            minimum: group.minimum,
            mark: group.mark.pointer.to_string(),
            value: group.mark.value.to_string(),
        }
    }
}

impl From<&model::Claim> for wit::Claim {
    fn from(claim: &model::Claim) -> Self {
        Self { name: claim.name.to_string(), ephemeral: claim.ephemeral }
    }
}

impl From<&model::NodeSelectorTerm> for wit::NodeSelectorTerm {
    fn from(term: &model::NodeSelectorTerm) -> Self {
        Self { match_expressions: each(&term.match_expressions), match_fields: each(&term.match_fields) }
    }
}

impl From<&model::PreferredNodeTerm> for wit::PreferredNodeTerm {
    fn from(term: &model::PreferredNodeTerm) -> Self {
        Self { weight: term.weight, preference: (&term.preference).into() }
    }
}

impl From<&model::PodClaim<'_>> for wit::ResourceClaim {
    fn from(claim: &model::PodClaim) -> Self {
        let state = match claim.state {
            model::ClaimState::Usable => wit::ClaimState::Usable,
            model::ClaimState::NotGenerated => wit::ClaimState::NotGenerated,
            model::ClaimState::Missing => wit::ClaimState::Missing,
            model::ClaimState::NotOwned => wit::ClaimState::NotOwned,
            model::ClaimState::Terminating => wit::ClaimState::Terminating,
            model::ClaimState::FullyReserved => wit::ClaimState::FullyReserved,
            model::ClaimState::Unfinished => wit::ClaimState::Unfinished,
        };
        Self {
            state,
            spec: claim.spec().into_owned(),
            allocation: claim.allocation().map(String::from),
            has_other_consumers: claim.has_other_consumers,
            is_for_extended_resources: claim.is_for_extended_resources,
        }
    }
}
