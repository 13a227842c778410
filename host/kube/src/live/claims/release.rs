//! Takes a pod out of its claims, and clears the allocations that were made for it alone.
//!
//! kube-scheduler would leave such an allocation. A claim that was created for extended resources is deleted.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::Object;
use wasched_driver::{ClaimRelease, ClaimVersion};

use super::claim::{Claim, Edit, set_extended_claim_status};
use super::conflicts::retry_on_conflict;
use crate::api::{Api, ApiError, parse, pod_path};

/// Releases each claim, even if releasing an earlier one fails.
pub async fn release_all(api: &Api, pod: &Object, releases: &[ClaimRelease]) -> Vec<ClaimVersion> {
    let mut versions = Vec::new();
    for release in releases {
        let version = retry_on_conflict(|_| try_releasing(api, pod, release)).await;
        if let Err(error) = &version {
            tracing::warn!(pod = %pod.key(), claim = release.claim.name(), error = error.message, "cannot release a claim");
        }
        versions.push(version);
    }
    versions
}

async fn try_releasing(api: &Api, pod: &Object, release: &ClaimRelease) -> Result<Option<Arc<str>>, ApiError> {
    let present = unless_gone(api.get(&pod_path(pod.key(), "")).await)?;
    let present: Option<Value> = present.map(|answer| parse(&answer)).transpose()?;
    let present = present.filter(|present| present["metadata"]["uid"] == pod.uid()).unwrap_or_default();
    let mut claim = unless_gone(Claim::get(api, release.claim.key()).await)?;
    // Somebody has bound the pod after all, and its kubelet may be using the devices.
    if present["spec"]["nodeName"].is_string() {
        return Ok(claim.map(|claim| claim.version));
    }
    let is_ours = |claim: &mut Claim| match release.deletes {
        true => claim.belongs_to(pod),
        false => claim.object.uid() == release.claim.uid(),
    };
    if let Some(own) = claim.take_if(is_ours) {
        claim = unless_gone(leave(api, own, pod, release).await)?.flatten();
    }
    let extended_claim = &present["status"]["extendedResourceClaimStatus"]["resourceClaimName"];
    if release.deletes && *extended_claim == release.claim.name() {
        unless_gone(set_extended_claim_status(api, pod, Value::Null).await)?;
    }
    Ok(claim.map(|claim| claim.version))
}

/// Removes the pod from the claim. Returns the new claim, or `None` if it has been deleted.
async fn leave(api: &Api, mut claim: Claim, pod: &Object, release: &ClaimRelease) -> Result<Option<Claim>, ApiError> {
    let consumers = claim.object.resource_claim().reserved_for.iter();
    let (own, others): (Vec<_>, Vec<_>) = consumers.partition(|consumer| consumer.is(pod.name(), pod.uid()));
    let is_unwanted = claim.allocation().is_some_and(|present| {
        release.deletes || release.deallocates.as_ref().is_some_and(|ours| ours.has_same_devices(present))
    });
    if is_unwanted && others.is_empty() {
        claim = claim.patch_status(api, json!({"allocation": null, "reservedFor": null, "devices": null})).await?;
    } else if !own.is_empty() {
        claim = claim.edit(api, Edit::RemoveConsumer(pod)).await?;
    } else if release.needs_fence && !release.deletes {
        claim = claim.edit(api, Edit::Fence).await?;
    }
    if !release.deletes || claim.allocation().is_some() {
        return Ok(Some(claim));
    }
    if claim.has_finalizer() {
        claim = claim.edit(api, Edit::RemoveFinalizer).await?;
    }
    claim.delete(api).await.map(|()| None)
}

fn unless_gone<T>(answer: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match answer {
        Err(error) if error.code == Some(404) => Ok(None),
        answer => answer.map(Some),
    }
}
