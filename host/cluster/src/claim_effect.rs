//! The effect of a placement on one ResourceClaim, and how the claim and the pod look once it has happened.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::devices::Allocation;
use crate::object::{FieldError, Key, Object};
use crate::pod_claims::{ClaimState, PodClaim};

/// Reserves a ResourceClaim for a pod. All texts are JSON.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimEffect {
    /// One of the pod's claims, or the one to create.
    pub claim: Key,
    /// The `status.allocation` that the claim has, or will get.
    pub allocation: Arc<str>,
    /// The claim has no allocation yet, so this effect writes one.
    pub allocates: bool,
    /// Set if the claim must first be created, for the pod's extended resources.
    pub creation: Option<ClaimCreation>,
}

/// What it takes to create a claim for extended resources.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimCreation {
    /// The claim's `spec`.
    pub spec: String,
    /// For the pod's `status.extendedResourceClaimStatus`.
    pub request_mappings: String,
}

impl ClaimEffect {
    /// Keeps a claim from being deleted while it is allocated.
    pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

    /// Makes the effect for `effects.allocate-claim`. The error says why `pod` may not have it.
    pub fn allocating(claim: Key, allocation: Option<String>, pod: &Object, cluster: &Cluster) -> Result<Self, String> {
        let own = PodClaim::all_of(pod, cluster).into_iter().find(|own| own.key == claim);
        let own = own.filter(|own| own.state == ClaimState::Usable);
        let own = own.ok_or_else(|| format!("the pod cannot use ResourceClaim {claim}"))?;
        let allocates = allocation.is_some();
        let allocation = match (own.allocation(), allocation) {
            (Some(present), None) => present.into(),
            (None, Some(new)) => checked_allocation(new)?,
            (Some(_), Some(_)) => return Err(format!("ResourceClaim {claim} is allocated already")),
            (None, None) => return Err(format!("ResourceClaim {claim} needs an allocation")),
        };
        Ok(Self { claim, allocation, allocates, creation: None })
    }

    /// As [`allocating`](Self::allocating), for `effects.create-claim`.
    pub fn creating(
        creation: ClaimCreation,
        allocation: String,
        pod: &Object,
        cluster: &Cluster,
    ) -> Result<Self, String> {
        let claim = PodClaim::extended_claim_key(pod);
        if pod.pod().requests.extended().next().is_none() {
            return Err("the pod requests no extended resource".to_owned());
        }
        if PodClaim::all_of(pod, cluster).iter().any(|own| own.is_for_extended_resources) {
            return Err("the pod has a claim for its extended resources already".to_owned());
        }
        if cluster.get(crate::kind::RESOURCE_CLAIM, &claim).is_some() {
            return Err(format!("ResourceClaim {claim} exists, and is not the pod's"));
        }
        if !parsed(&creation.spec).is_object() || !parsed(&creation.request_mappings).is_array() {
            return Err("a claim's spec must be a JSON object, and its request mappings an array".to_owned());
        }
        Ok(Self { claim, allocation: checked_allocation(allocation)?, allocates: true, creation: Some(creation) })
    }

    /// The devices of the allocation.
    pub fn devices(&self) -> Allocation {
        Allocation::parse(&self.allocation).unwrap_or_default()
    }

    /// The total length of the effect's JSON texts.
    pub fn bytes(&self) -> usize {
        self.allocation.len() + self.creation.as_ref().map_or(0, |new| new.spec.len() + new.request_mappings.len())
    }

    /// The claim to create, without its status.
    pub fn new_claim(&self, pod: &Object) -> Option<Value> {
        let owner =
            json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid(), "controller": true});
        Some(json!({
            "apiVersion": "resource.k8s.io/v1",
            "kind": "ResourceClaim",
            "metadata": {
                "namespace": self.claim.namespace,
                "name": self.claim.name,
                "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
                "finalizers": [Self::FINALIZER],
                "ownerReferences": [owner],
            },
            "spec": parsed(&self.creation.as_ref()?.spec),
        }))
    }

    /// The pod's `status.extendedResourceClaimStatus`, if the claim is to be created.
    pub fn pod_status(&self) -> Option<Value> {
        let mappings = parsed(&self.creation.as_ref()?.request_mappings);
        Some(json!({"resourceClaimName": self.claim.name, "requestMappings": mappings}))
    }

    /// Returns `claim`, or the claim to create, as it is once reserved for `pod`. An existing allocation is kept.
    pub fn applied_to(&self, claim: Option<&Object>, pod: &Object) -> Result<Option<Object>, FieldError> {
        let Some(mut json) = claim.map(Object::to_json).or_else(|| self.new_claim(pod)) else { return Ok(None) };
        let present = claim.map(Object::resource_claim);
        if !json["status"].is_object() {
            json["status"] = json!({});
        }
        let status = &mut json["status"];
        if present.is_none_or(|present| present.allocation.is_none()) {
            status["allocation"] = parsed(&self.allocation);
        }
        if !present.is_some_and(|present| present.reserved_for.iter().any(|one| one.is(pod.name(), pod.uid()))) {
            let mut consumers = status["reservedFor"].as_array_mut().map(std::mem::take).unwrap_or_default();
            consumers.push(Self::consumer(pod));
            status["reservedFor"] = consumers.into();
        }
        Object::from_json(json).map(Some)
    }

    /// The pod's entry in `reservedFor`.
    pub fn consumer(pod: &Object) -> Value {
        json!({"resource": "pods", "name": pod.name(), "uid": pod.uid()})
    }
}

fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_default()
}

fn checked_allocation(json: String) -> Result<Arc<str>, String> {
    let allocation = Allocation::parse(&json).map_err(|why| format!("the allocation cannot be read: {why}"))?;
    let is_named = |name: &&String| !name.is_empty();
    if !allocation.devices.iter().all(|one| [&one.request, &one.driver, &one.pool, &one.device].iter().all(is_named)) {
        return Err("each result of an allocation needs a request, a driver, a pool and a device".to_owned());
    }
    Ok(json.into())
}

/// Returns a ResourceClaim without `pod` among its consumers. If `deallocates` is set and no consumer is left, the
/// allocation is removed too.
pub fn released(claim: &Object, pod: &Object, deallocates: bool) -> Option<Object> {
    let mut status = claim.to_json()["status"].take();
    let consumers = status["reservedFor"].as_array().into_iter().flatten().zip(&claim.resource_claim().reserved_for);
    let others = consumers.filter(|(_, consumer)| !consumer.is(pod.name(), pod.uid()));
    let others: Vec<Value> = others.map(|(json, _)| json.clone()).collect();
    if others.is_empty() && deallocates {
        status = Value::Null;
    } else {
        status["reservedFor"] = others.into();
    }
    claim.with_field(&["status"], status).ok()
}
