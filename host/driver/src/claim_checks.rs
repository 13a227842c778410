//! Checks whether an assumed pod's ResourceClaims let it be bound, and reports devices that are allocated twice.
//!
//! Before a pod is bound, no other claim may have one of its devices or overdraw a shared one. If one does, our
//! allocation is undone and the pod is attempted again, unless a bound pod already uses the claim. Partitions that
//! overdraw their pool's counters are not checked.

use serde::Deserialize;
use wasched_cluster::device_pools::rival_of;
use wasched_cluster::{AllocatedDevice, ClaimEffect, Key, Object, kind};
use wasched_sandbox::printable;

use crate::action::{PodEvent, Report};
use crate::claims::is_reserved_for;
use crate::lifecycle::Lifecycle;

/// Why an assumed pod will never be ready to bind on its node.
#[derive(Debug, PartialEq)]
pub struct ProvisioningError {
    pub why: String,
    /// The claim whose allocation is the cause.
    pub claim: Option<Key>,
}

impl<T: Into<String>> From<T> for ProvisioningError {
    fn from(why: T) -> Self {
        Self { why: why.into(), claim: None }
    }
}

/// One entry of a ResourceClaim's `status.devices`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceStatus {
    driver: String,
    pool: String,
    device: String,
    #[serde(rename = "shareID")]
    share_id: Option<String>,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

/// Whether a claim is allocated and reserved as `effect` asked, with all binding conditions true.
///
/// `pod` is as the watch shows it. The watch of claims must have shown our own write, and therefore all earlier ones.
pub fn is_claim_ready(pods: &Lifecycle, pod: &Object, effect: &ClaimEffect) -> Result<bool, ProvisioningError> {
    let name = &effect.claim.name;
    let claim = pods.cluster.get(kind::RESOURCE_CLAIM, &effect.claim);
    let claim = claim.ok_or_else(|| format!("ResourceClaim {name} was deleted"))?;
    let allocation = claim.resource_claim().allocation.as_ref().filter(|_| is_reserved_for(claim, pod));
    let allocation = allocation.filter(|allocation| allocation.has_same_devices(&effect.devices()));
    let allocation = allocation.ok_or_else(|| format!("ResourceClaim {name} has lost its allocation"))?;
    let unusable = |why: String| ProvisioningError { why, claim: Some(effect.claim.clone()) };

    // Once a pod runs with the claim, giving up the allocation would not end the conflict.
    if let Some((device, _)) = rival_of(pods.cluster, claim).filter(|_| !has_bound_consumer(pods, claim)) {
        return Err(unusable(format!("device {device} was given to another claim too")));
    }
    let mut is_ready = effect.creation.is_none() || pod.pod().extended_resource_claim.as_ref() == Some(name);
    if allocation.has_binding_conditions() {
        let statuses = claim.field("/status/devices").and_then(|text| serde_json::from_str(&text).ok());
        let statuses: Vec<DeviceStatus> = statuses.unwrap_or_default();
        for device in &allocation.devices {
            let is_true = |condition: &&String| statuses.iter().any(|status| status.has_condition(device, condition));
            if let Some(failure) = device.binding_failure_conditions.iter().find(is_true) {
                return Err(unusable(format!("device {device} has condition {failure}")));
            }
            is_ready &= device.binding_conditions.iter().all(|condition| is_true(&condition));
        }
    }
    Ok(is_ready)
}

impl DeviceStatus {
    fn has_condition(&self, device: &AllocatedDevice, condition: &str) -> bool {
        let is_of_device = self.driver == device.driver && self.pool == device.pool && self.device == device.device;
        let is_of_share = self.share_id.is_none() || self.share_id == device.share_id;
        is_of_device && is_of_share && self.conditions.iter().any(|one| one.r#type == condition && one.status == "True")
    }
}

fn has_bound_consumer(pods: &Lifecycle, claim: &Object) -> bool {
    claim.resource_claim().reserved_for.iter().any(|consumer| {
        let key = Key::new(claim.namespace(), &consumer.name);
        let is_bound = |pod: &Object| consumer.is(pod.name(), pod.uid()) && pod.node_name().is_some();
        !pods.by_key.contains_key(&key) && pods.cluster.get(kind::POD, &key).is_some_and(|pod| is_bound(pod))
    })
}

/// Reports each newly allocated claim that has a device of another claim. The watch must be synced, because a deleted
/// claim can linger during a relist. `may_post` allows Event objects, which only the leader may create.
pub fn report_double_allocations(pods: &mut Lifecycle, may_post: bool) {
    while let Some(key) = pods.claims.newly_allocated.pop_first() {
        report_if_allocated_twice(pods, &key, may_post);
    }
}

fn report_if_allocated_twice(pods: &mut Lifecycle, key: &Key, may_post: bool) {
    let Some(claim) = pods.cluster.get(kind::RESOURCE_CLAIM, key).cloned() else { return };
    // Ignore a claim with an overlay, since that write of ours may never succeed.
    let found = rival_of(pods.cluster, &claim).filter(|(_, rival)| !pods.claims.has_overlay(rival.key()));
    let Some((device, rival)) = found.map(|(device, rival)| (printable(&device.to_string()), rival.clone())) else {
        return;
    };
    tracing::error!(device, claim = %claim.key(), other = %rival.key(), "a device is allocated to two claims");
    pods.outbox.report(Report::DoubleAllocation);
    pods.claims.newly_allocated.remove(rival.key());
    for claim in [claim, rival].iter().filter(|_| may_post) {
        // The other claim may be another tenant's, so it is not named.
        let message = format!("device {device} of ResourceClaim {} is allocated to another claim too", claim.name());
        let consumer = claim.resource_claim().reserved_for.iter().find(|consumer| consumer.is_pod());
        let pod_key = consumer.map(|consumer| Key::new(claim.namespace(), &consumer.name));
        let pod = pod_key.and_then(|key| pods.cluster.get(kind::POD, &key));
        if let Some(pod) = pod.cloned() {
            pods.outbox.queue_event(PodEvent::Warning { pod, reason: "DeviceAllocatedTwice", message }, pods.now);
        }
    }
}
