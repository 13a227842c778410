//! The stored forms of policies and profiles.

use serde::{Deserialize, Serialize};
use wasched_cluster::{Access, Requirement, Selector};
use wasched_engine::{FailurePolicy, Policy, Provenance, Share};
use wasched_sandbox::{Budget, Plugin, Setup};

/// Identifies a [`Version`] within one segment.
pub type VersionId = u32;

/// The stored form of a [`Policy`], with a digest in place of the component.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub(crate) id: VersionId,
    /// The policy's name. A tenant's is `NAMESPACE/NAME`.
    pub name: String,
    /// Whether this is the candidate version of the policy.
    pub is_candidate: bool,
    /// The `metadata.generation` of the policy object when this replica loaded the version.
    pub generation: Option<i64>,
    /// The component's source, with a tag replaced by a digest.
    pub reference: Option<String>,
    /// The component's digest.
    pub digest: String,
    /// The arguments, as the JSON object that the plugin got.
    pub args: String,
    /// The pods that the policy runs for.
    pub scope: Scope,
    /// The factor for the policy's scores, unless a profile gives another.
    pub weight: u32,
    /// Whether the policy is a shadow, which changes no decision.
    pub is_shadow: bool,
    /// Whether the `failurePolicy` is `Fail`, or `None` if the policy states none.
    is_required: Option<bool>,
    /// The namespace that a tenant's policy may read.
    pub(crate) tenant: Option<String>,
    pub(crate) kinds: Vec<String>,
    node_fields: Option<Vec<String>>,
    fuel: u64,
    memory: usize,
}

impl Version {
    pub(crate) fn of(id: VersionId, policy: &Policy) -> Self {
        let Setup { args, access, budget } = policy.setup.clone();
        Self {
            id,
            name: policy.name.clone(),
            is_candidate: policy.is_candidate,
            generation: policy.provenance.generation,
            reference: policy.provenance.reference.clone(),
            digest: policy.plugin.digest().to_owned(),
            args,
            scope: Scope(policy.scope.clone()),
            weight: policy.weight,
            is_shadow: policy.shadow,
            is_required: policy.on_failure.map(|chosen| chosen == FailurePolicy::Fail),
            tenant: access.namespace,
            kinds: access.kinds,
            node_fields: access.node_fields,
            fuel: budget.fuel,
            memory: budget.memory,
        }
    }

    /// The name of the built-in plugin, if this version is one.
    pub fn builtin(&self) -> Option<&str> {
        self.reference.as_ref()?.strip_prefix("builtin://")
    }

    pub(crate) fn setup(&self) -> Setup {
        let access =
            Access { namespace: self.tenant.clone(), kinds: self.kinds.clone(), node_fields: self.node_fields.clone() };
        Setup { args: self.args.clone(), access, budget: Budget { fuel: self.fuel, memory: self.memory } }
    }

    /// Rebuilds the policy around `plugin`, which must have been validated with [`setup`](Self::setup). The result is
    /// never a shadow, because a replay loads a shadow only to enforce a new component for it.
    pub(crate) fn enforced(&self, plugin: Plugin) -> Policy {
        let on_failure = |is_required| if is_required { FailurePolicy::Fail } else { FailurePolicy::Ignore };
        Policy {
            scope: self.scope.0.clone(),
            weight: self.weight,
            on_failure: self.is_required.map(on_failure),
            is_candidate: self.is_candidate,
            provenance: Provenance { generation: self.generation, reference: self.reference.clone() },
            ..Policy::new(&self.name, plugin, self.setup())
        }
    }
}

/// The pods that a policy runs for.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "WrittenScope", into = "WrittenScope")]
pub struct Scope(pub wasched_engine::Scope);

#[derive(Deserialize, Serialize)]
struct WrittenScope {
    namespace: Option<String>,
    /// Each requirement's key, operator and values.
    selector: Vec<(String, String, Vec<String>)>,
}

impl From<Scope> for WrittenScope {
    fn from(Scope(scope): Scope) -> Self {
        let requirements = scope.selector.requirements().iter().cloned();
        let selector = requirements.map(|Requirement { key, operator, values }| (key, operator, values)).collect();
        Self { namespace: scope.namespace, selector }
    }
}

impl TryFrom<WrittenScope> for Scope {
    type Error = String;

    fn try_from(WrittenScope { namespace, selector }: WrittenScope) -> Result<Self, String> {
        let requirements = selector.into_iter().map(|(key, operator, values)| Requirement { key, operator, values });
        Ok(Self(wasched_engine::Scope { namespace, selector: Selector::new(requirements.collect())? }))
    }
}

/// The stored form of a [`wasched_engine::Profile`].
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Profile {
    pub(crate) name: String,
    pub(crate) predicates: Vec<VersionId>,
    pub(crate) scorers: Vec<(VersionId, u32)>,
    pub(crate) reservers: Vec<VersionId>,
    #[serde(default)]
    pub(crate) groupers: Vec<VersionId>,
    #[serde(default)]
    pub(crate) proposers: Vec<VersionId>,
    /// The minimum percentage and the minimum number of candidate nodes for preemption, or `None` if preemption is off.
    pub(crate) preemption: Option<(u32, u32)>,
}

impl Profile {
    pub(crate) fn version_ids(&self) -> impl Iterator<Item = VersionId> {
        let scorers = self.scorers.iter().map(|(id, _)| id);
        self.predicates
            .iter()
            .chain(scorers)
            .chain(&self.reservers)
            .chain(&self.groupers)
            .chain(&self.proposers)
            .copied()
    }
}

/// The stored form of a [`wasched_engine::PolicySet`].
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Policies {
    pub(crate) policies: Vec<VersionId>,
    pub(crate) candidates: Vec<Candidate>,
    pub(crate) awaited: Vec<Awaited>,
}

impl Policies {
    pub(crate) fn version_ids(&self) -> impl Iterator<Item = VersionId> {
        let candidates = self.candidates.iter().flat_map(|candidate| [candidate.stable, candidate.version]);
        self.policies.iter().copied().chain(candidates)
    }
}

/// The stored form of a [`wasched_engine::Candidate`].
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Candidate {
    pub(crate) stable: VersionId,
    pub(crate) version: VersionId,
    pub(crate) percent: u8,
}

/// The stored form of a [`wasched_engine::Awaited`].
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Awaited {
    name: String,
    scope: Scope,
    percent: Option<u8>,
    exempt_namespaces: Vec<String>,
    why: String,
}

impl Awaited {
    pub(crate) fn of(awaited: &wasched_engine::Awaited) -> Self {
        let wasched_engine::Awaited { name, scope, share, exempt_namespaces, why } = awaited.clone();
        Self { name, scope: Scope(scope), percent: share.map(|share| share.0), exempt_namespaces, why }
    }

    pub(crate) fn restored(&self) -> wasched_engine::Awaited {
        let Self { name, scope, percent, exempt_namespaces, why } = self.clone();
        wasched_engine::Awaited { name, scope: scope.0, share: percent.map(Share), exempt_namespaces, why }
    }
}
