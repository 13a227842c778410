//! Turns requests about ResourceClaims into calls, as `host/kube/src/live/claims` does.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Allocation, ClaimEffect, Object};
use wasched_driver::{ClaimRelease, ClaimVersion, ClaimWrite};

use super::calls::{Call, CallError};
use super::devices::{consumers_of, is_reserved_for};
use super::server::{node_of, uid_of, version_of};
use super::writer::{Api, MAX_RETRIES};

type Try = Result<Option<Arc<str>>, CallError>;

pub async fn reserve_all(api: &Api, pod: &Arc<Object>, writes: &[ClaimWrite]) -> Vec<ClaimVersion> {
    let mut versions: Vec<ClaimVersion> = Vec::new();
    for write in writes {
        if versions.last().is_none_or(Result::is_ok) {
            versions.push(persist(|tries| try_reserving(api, pod, write, tries)).await);
        }
    }
    versions
}

pub async fn release_all(api: &Api, pod: &Arc<Object>, releases: &[ClaimRelease]) -> Vec<ClaimVersion> {
    let mut versions = Vec::new();
    for release in releases {
        versions.push(persist(|tries| try_releasing(api, pod, release, tries)).await);
    }
    versions
}

/// `one_try` is told how many have failed.
async fn persist<F: Future<Output = Try>>(one_try: impl Fn(u32) -> F) -> ClaimVersion {
    let mut failures = 0;
    let mut may_land = false;
    loop {
        match one_try(failures).await {
            Err(error @ (CallError::Conflict | CallError::Timeout)) if failures < MAX_RETRIES => {
                may_land |= error == CallError::Timeout;
                failures += 1;
            }
            Err(_) if may_land => return Err(CallError::Timeout.into()),
            result => return Ok(result?),
        }
    }
}

async fn try_reserving(api: &Api, pod: &Arc<Object>, write: &ClaimWrite, failures: u32) -> Try {
    let (seen, seen_version) = write.seen.clone().expect("no simulated pod has extended resources");
    let (claim, version) = match failures {
        0 => (Rc::new(seen.to_json()), seen_version),
        _ => api
            .retry(failures, Call::Get(seen.clone()))
            .await
            .map(|claim| (claim.clone(), version_of(&claim).into()))?,
    };
    let call = match allocation_of(&claim) {
        _ if uid_of(&claim) != seen.uid() => return Err(CallError::NotFound),
        Some(present) if present.has_same_devices(&write.effect.devices()) => {
            Call::JoinClaim { claim: seen, pod: pod.clone() }
        }
        None if write.effect.allocates => {
            let allocation: Value = serde_json::from_str(&write.effect.allocation).unwrap();
            let status = json!({"allocation": allocation, "reservedFor": [ClaimEffect::consumer(pod)]});
            Call::SetClaimStatus { claim: seen, version, status }
        }
        _ => return Err(CallError::NotFound),
    };
    api.call(call).await.map(|claim| Some(version_of(&claim).into()))
}

async fn try_releasing(api: &Api, pod: &Arc<Object>, release: &ClaimRelease, failures: u32) -> Try {
    let is_bound = match api.retry(failures, Call::Get(pod.clone())).await {
        Err(CallError::NotFound) => false,
        present => present.map(|present| uid_of(&present) == pod.uid() && node_of(&present).is_some())?,
    };
    match leave(api, pod, release, is_bound).await {
        Err(CallError::NotFound) => Ok(None),
        claim => claim.map(|claim| Some(version_of(&claim).into())),
    }
}

async fn leave(api: &Api, pod: &Object, release: &ClaimRelease, is_bound: bool) -> Result<Rc<Value>, CallError> {
    let present = api.call(Call::Get(release.claim.clone())).await?;
    if is_bound || uid_of(&present) != release.claim.uid() {
        return Ok(present);
    }
    let claim = release.claim.clone();
    let version = version_of(&present).into();
    let others = Vec::from_iter(consumers_of(&present).iter().filter(|consumer| consumer["uid"] != pod.uid()).cloned());
    let allocations = allocation_of(&present).zip(release.deallocates.clone());
    if others.is_empty() && allocations.is_some_and(|(present, ours)| present.has_same_devices(&ours)) {
        api.call(Call::SetClaimStatus { claim, version, status: Value::Null }).await
    } else if is_reserved_for(&present, pod.uid()) {
        let mut status = present["status"].clone();
        status["reservedFor"] = others.into();
        api.call(Call::SetClaimStatus { claim, version, status }).await
    } else if release.needs_fence {
        api.call(Call::FenceStorage { like: claim, version }).await
    } else {
        Ok(present)
    }
}

fn allocation_of(claim: &Value) -> Option<Allocation> {
    claim["status"].get("allocation").map(|allocation| Allocation::parse(&allocation.to_string()).unwrap())
}
