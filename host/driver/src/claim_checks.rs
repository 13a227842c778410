//! Whether the ResourceClaims of a placed pod let it be bound, and the reporting of devices that are given twice.

use serde::Deserialize;
use wasched_cluster::device_pools::rival_of;
use wasched_cluster::{AllocatedDevice, ClaimEffect, Key, Object, kind};
use wasched_sandbox::printable;

use crate::action::{PodEvent, Report};
use crate::claims::is_reserved_for;
use crate::lifecycle::Lifecycle;

/// Why a placed pod will never be bound there.
#[derive(Debug, PartialEq)]
pub struct Setback {
    pub why: String,
    /// The claim whose allocation is the cause.
    pub claim: Option<Key>,
}

impl<T: Into<String>> From<T> for Setback {
    fn from(why: T) -> Self {
        Self { why: why.into(), claim: None }
    }
}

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

/// `pod` is as the watch shows it. The watch of claims must have shown our own write, and so has shown all earlier ones.
pub fn is_claim_ready(pods: &Lifecycle, pod: &Object, effect: &ClaimEffect) -> Result<bool, Setback> {
    let name = &effect.claim.name;
    let claim = pods.cluster.get(kind::RESOURCE_CLAIM, &effect.claim);
    let claim = claim.ok_or_else(|| format!("ResourceClaim {name} was deleted"))?;
    let allocation = claim.resource_claim().allocation.as_ref().filter(|_| is_reserved_for(claim, pod));
    let allocation = allocation.filter(|allocation| allocation.has_same_devices(&effect.devices()));
    let allocation = allocation.ok_or_else(|| format!("ResourceClaim {name} has lost its allocation"))?;
    let unusable = |why: String| Setback { why, claim: Some(effect.claim.clone()) };

    // Giving way helps nobody once a pod runs with the claim.
    if let Some((device, _)) = rival_of(pods.cluster, claim).filter(|_| !has_bound_consumer(pods, claim)) {
        return Err(unusable(format!("device {device} was given to another claim too")));
    }
    let mut is_ready = effect.creation.is_none() || pod.pod().extended_resource_claim.as_ref() == Some(name);
    if allocation.has_binding_conditions() {
        let statuses = claim.field("/status/devices").and_then(|text| serde_json::from_str(&text).ok());
        let statuses: Vec<DeviceStatus> = statuses.unwrap_or_default();
        for device in &allocation.devices {
            let is_true = |condition: &&String| statuses.iter().any(|status| status.says(device, condition));
            if let Some(failure) = device.binding_failure_conditions.iter().find(is_true) {
                return Err(unusable(format!("device {device} has condition {failure}")));
            }
            is_ready &= device.binding_conditions.iter().all(|condition| is_true(&condition));
        }
    }
    Ok(is_ready)
}

impl DeviceStatus {
    fn says(&self, device: &AllocatedDevice, condition: &str) -> bool {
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

/// Looks at the claims whose allocations the watch has lately shown. During a list, one that is gone may still be
/// there, so the watch must be synced. Only a leader may post events.
pub fn report_double_allocations(pods: &mut Lifecycle, may_post: bool) {
    while let Some(key) = pods.claims.newly_allocated.pop_first() {
        report_rival(pods, &key, may_post);
    }
}

fn report_rival(pods: &mut Lifecycle, key: &Key, may_post: bool) {
    let Some(claim) = pods.cluster.get(kind::RESOURCE_CLAIM, key).cloned() else { return };
    // A hold of ours may never be written.
    let found = rival_of(pods.cluster, &claim).filter(|(_, rival)| !pods.claims.is_held(rival.key()));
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
        let pod =
            consumer.and_then(|consumer| pods.cluster.get(kind::POD, &Key::new(claim.namespace(), &consumer.name)));
        if let Some(pod) = pod.cloned() {
            pods.outbox.queue_event(PodEvent::Warning { pod, reason: "DeviceAllocatedTwice", message }, pods.now);
        }
    }
}
