//! Decodes a pod's JSON into a [`Pod`].

use std::sync::Arc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::status::{ContainerSpec, Status};
use super::{
    AffinityKind, AffinityTerm, Claim, ClaimReference, NodeSelectorTerm, Owner, Pod, PreferredNodeTerm, Toleration,
};
use crate::decode::{FieldError, decode};
use crate::json::Json;
use crate::requests::{Amounts, Role};
use crate::{Labels, kind};

/// With `sums_first`, the requests of a pod that is being resized are counted as in Kubernetes 1.37 and later.
pub(crate) fn decode_pod(json: &Json, namespace: &str, name: &str, sums_first: bool) -> Result<Pod, FieldError> {
    let Manifest { metadata, spec, status } = decode(json)?;
    let init_role =
        |container: &Container| if container.restart_policy == "Always" { Role::Sidecar } else { Role::Init };
    let containers = (spec.init_containers.into_iter().map(|init| (init_role(&init), init)))
        .chain(spec.containers.into_iter().map(|main| (Role::Main, main)))
        .map(|(role, Container { name, resources, .. })| ContainerSpec { name, role, requests: resources.requests });
    let containers: Vec<ContainerSpec> = containers.collect();
    let mut requests = status.requests_by_container(&containers, &spec.resources.requests, &spec.overhead);
    let summed = status.requests_by_total(&containers, &spec.resources.requests, &spec.overhead);
    let summed = summed.filter(|summed| !summed.iter().eq(requests.iter()));
    let sums_resizes_first = summed.is_some().then_some(sums_first);
    if let Some(summed) = summed.filter(|_| sums_first) {
        requests = summed;
    }
    let Affinity { node_affinity, pod_affinity, pod_anti_affinity } = spec.affinity;
    let attracting = pod_affinity.terms(namespace, AffinityKind::RequiredAffinity, AffinityKind::PreferredAffinity);
    let repelling =
        pod_anti_affinity.terms(namespace, AffinityKind::RequiredAntiAffinity, AffinityKind::PreferredAntiAffinity);
    let controller = metadata.owner_references.into_iter().find(|owner| owner.controller).map(|owner| {
        Box::new(Owner { kind: kind::qualified(&owner.api_version, &owner.kind), name: owner.name, uid: owner.uid })
    });
    Ok(Pod {
        scheduler_name: or_default(&spec.scheduler_name, "default-scheduler").into(),
        priority: spec.priority,
        never_preempts: spec.preemption_policy == "Never",
        scheduling_gates: spec.scheduling_gates.into_iter().map(|gate| gate.name).collect(),
        resource_claims: spec.resource_claims.into_iter().filter_map(|claim| claim.resolve(&status)).collect(),
        extended_resource_claim: status.extended_resource_claim_status.resource_claim_name.clone(),
        names_group: spec.workload_ref.is_some() || spec.scheduling_group.is_some(),
        controller,
        requests,
        sums_resizes_first,
        tolerations: spec.tolerations,
        node_selector: spec.node_selector,
        required_node_terms: node_affinity.required.map(|required| required.node_selector_terms),
        preferred_node_terms: node_affinity.preferred,
        affinity_terms: attracting.chain(repelling).collect(),
        claims: spec.volumes.into_iter().filter_map(|volume| volume.claim(name)).collect(),
        finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
        succeeded: status.phase == "Succeeded",
        started: status.start_time.map(|time| time.0),
        preempted: status.has_condition("DisruptionTarget", "PreemptionByScheduler"),
        nominated_node: status.nominated_node_name.filter(|node| !node.is_empty()),
    })
}

fn or_default<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    owner_references: Vec<OwnerReference>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OwnerReference {
    api_version: String,
    kind: String,
    name: String,
    uid: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scheduler_name: String,
    priority: i32,
    preemption_policy: String,
    scheduling_gates: Vec<Named>,
    resource_claims: Vec<PodResourceClaim>,
    workload_ref: Option<IgnoredAny>,
    scheduling_group: Option<IgnoredAny>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
    resources: Resources,
    overhead: Amounts,
    tolerations: Box<[Toleration]>,
    node_selector: Labels,
    affinity: Affinity,
    volumes: Vec<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodResourceClaim {
    name: Arc<str>,
    resource_claim_name: Option<Arc<str>>,
}

impl PodResourceClaim {
    /// Finds the claim's name. `None` if the pod's status says that this entry needs no claim.
    fn resolve(self, status: &Status) -> Option<ClaimReference> {
        let Self { name, resource_claim_name } = self;
        if resource_claim_name.is_some() {
            return Some(ClaimReference { name, claim: resource_claim_name, is_generated: false });
        }
        let claim = match status.resource_claim_statuses.iter().find(|generated| generated.name == name) {
            Some(generated) => Some(generated.resource_claim_name.clone()?),
            None => None,
        };
        Some(ClaimReference { name, claim, is_generated: true })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: String,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity {
    node_affinity: NodeAffinity,
    pod_affinity: PodAffinity,
    pod_anti_affinity: PodAffinity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Box<[PreferredNodeTerm]>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Box<[NodeSelectorTerm]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<AffinityTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WeightedTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WeightedTerm {
    weight: i32,
    pod_affinity_term: AffinityTerm,
}

impl PodAffinity {
    fn terms(
        self,
        namespace: &str,
        required: AffinityKind,
        preferred: AffinityKind,
    ) -> impl Iterator<Item = (AffinityKind, AffinityTerm)> {
        let weighted =
            move |term: WeightedTerm| (preferred, AffinityTerm { weight: term.weight, ..term.pod_affinity_term });
        let terms = self.required.into_iter().map(move |term| (required, term));
        terms.chain(self.preferred.into_iter().map(weighted)).map(move |(kind, mut term)| {
            if term.namespaces.is_empty() && term.namespace_selector.is_none() {
                term.namespaces.push(namespace.to_owned());
            }
            (kind, term)
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    name: String,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

impl Volume {
    fn claim(self, pod_name: &str) -> Option<Claim> {
        match (self.persistent_volume_claim, self.ephemeral) {
            (Some(source), _) => Some(Claim { name: source.claim_name.into(), ephemeral: false }),
            (None, Some(_)) => Some(Claim { name: format!("{pod_name}-{}", self.name).into(), ephemeral: true }),
            (None, None) => None,
        }
    }
}
