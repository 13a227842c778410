//! Allocates a pod's claims and reserves them for it, in kube-scheduler's order.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{ClaimEffect, Object};
use wasched_driver::{ClaimVersion, ClaimWrite};

use super::claim::{Claim, Edit, set_extended_claim_status};
use super::conflicts::retry_on_conflict;
use crate::api::{Api, ApiError, now_as_time, parse};

/// Reserves the claims in order, and stops at the first that fails.
pub async fn reserve_all(api: &Api, pod: &Object, writes: &[ClaimWrite]) -> Vec<ClaimVersion> {
    let mut versions: Vec<ClaimVersion> = Vec::new();
    for write in writes {
        if versions.last().is_some_and(Result::is_err) {
            break;
        }
        versions.push(retry_on_conflict(|is_repeat| try_reserving(api, pod, write, is_repeat)).await);
    }
    versions
}

/// Reserves one claim. It writes even if nothing seems to need changing, since the watch may be behind.
async fn try_reserving(
    api: &Api,
    pod: &Object,
    ClaimWrite { seen, effect }: &ClaimWrite,
    is_repeat: bool,
) -> Result<Option<Arc<str>>, ApiError> {
    let mut claim = match (seen, effect.new_claim(pod)) {
        (Some((object, version)), _) if !is_repeat => Claim { object: object.clone(), version: version.clone() },
        (None, Some(new)) => match Claim::create(api, &effect.claim, &new).await {
            Err(error) if error.code == Some(409) => Claim::get(api, &effect.claim).await?,
            created => created?,
        },
        _ => Claim::get(api, &effect.claim).await?,
    };
    // The claim is no longer as the decision saw it. A 404 makes the driver treat the write as stale.
    let overtaken = |what| Err(ApiError::new(Some(404), &format!("ResourceClaim {} {what}", effect.claim.name)));
    if !seen.as_ref().map_or(claim.belongs_to(pod), |(seen, _)| seen.uid() == claim.object.uid()) {
        return overtaken("has been replaced by another of its name");
    }
    if claim.object.is_terminating() {
        return overtaken("is being deleted");
    }
    claim = match claim.allocation() {
        Some(present) if present.has_same_devices(&effect.devices()) && is_for_same_nodes(&claim, effect) => {
            claim.edit(api, Edit::AddConsumer(pod)).await?
        }
        Some(_) => return overtaken("has been allocated other devices meanwhile"),
        None if !effect.allocates => return overtaken("has lost its allocation"),
        None => {
            if !claim.has_finalizer() {
                claim = claim.edit(api, Edit::AddFinalizer).await?;
            }
            claim.patch_status(api, allocated_status(effect, pod)?).await?
        }
    };
    if let Some(status) = effect.pod_status()
        && set_extended_claim_status(api, pod, status).await?.is_null()
    {
        let text = "the API server drops status.extendedResourceClaimStatus; is DRAExtendedResource enabled?";
        return Err(ApiError::new(Some(422), text));
    }
    Ok(Some(claim.version))
}

/// Whether the claim's allocation has the effect's node selector. Another scheduler may have given a shared claim the
/// same network devices, and tied them to another node.
fn is_for_same_nodes(claim: &Claim, effect: &ClaimEffect) -> bool {
    let selector = |allocation: &str| parse::<Value>(allocation.as_bytes()).ok()?.get("nodeSelector").cloned();
    selector(&claim.object.field("/status/allocation").unwrap_or_default()) == selector(&effect.allocation)
}

fn allocated_status(effect: &ClaimEffect, pod: &Object) -> Result<Value, ApiError> {
    let mut allocation: serde_json::Map<String, Value> = parse(effect.allocation.as_bytes())?;
    if effect.devices().has_binding_conditions() {
        allocation.insert("allocationTimestamp".to_owned(), now_as_time().into());
    }
    Ok(json!({"allocation": allocation, "reservedFor": [ClaimEffect::consumer(pod)]}))
}
