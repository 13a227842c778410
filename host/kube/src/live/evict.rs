//! Evicts the victims of one preemption. As in kube-scheduler, each gets the condition `DisruptionTarget`, and is then
//! deleted with its own grace period.
//!
//! Every request names its victim's UID, so a newer pod of the same name is never affected.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use wasched_cluster::Object;
use wasched_driver::{Evictions, WriteError, WriteFailure};

use crate::api::{Api, ApiError, now_as_time, pod_path};

const VICTIMS_AT_ONCE: usize = 8;

/// Evicts the victims. Several are first deleted in a dry run: if one may not be deleted, the others would go in vain.
pub async fn evict_all(api: &Api, scheduler: &str, victims: &[Arc<Object>]) -> Evictions {
    let mut evictions = Evictions::default();
    if victims.len() > 1 {
        for (victim, result) in for_each(victims, |victim| try_deleting(api, victim)).await {
            match result {
                Ok(_) => evictions.untouched.push(victim),
                Err(error) => evictions.failed.push((victim, error.into())),
            }
        }
        if !evictions.failed.is_empty() {
            return evictions;
        }
        evictions.untouched.clear();
    }
    for (victim, result) in for_each(victims, |victim| evict(api, victim, scheduler)).await {
        match result {
            Ok(was_deleted) => evictions.deleted.extend(was_deleted.then_some(victim)),
            Err(error) => evictions.failed.push((victim, error)),
        }
    }
    evictions
}

async fn for_each<F: Future>(
    victims: &[Arc<Object>],
    request: impl Fn(Arc<Object>) -> F,
) -> Vec<(Arc<Object>, F::Output)> {
    let requests: Vec<F> = victims.iter().cloned().map(request).collect();
    let results: Vec<F::Output> = stream::iter(requests).buffered(VICTIMS_AT_ONCE).collect().await;
    victims.iter().cloned().zip(results).collect()
}

async fn try_deleting(api: &Api, victim: Arc<Object>) -> Result<bool, ApiError> {
    delete(api, &victim, &["All"]).await
}

/// Marks and deletes one victim. Returns false if it was already gone or terminating.
async fn evict(api: &Api, victim: Arc<Object>, scheduler: &str) -> Result<bool, WriteError> {
    let mark = json!({
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": format!("{scheduler}: preempting to accommodate a higher priority pod"),
        "lastTransitionTime": now_as_time(),
    });
    match patch_condition(api, &victim, mark).await {
        Err(error) if error.code == Some(404) => return Ok(false),
        // The API server took the patch for a change of UID, so the victim is gone and a new pod has its name.
        Err(error) if error.code == Some(422) && error.to_string().contains("metadata.uid") => return Ok(false),
        answer => answer?,
    }
    let deleted = delete(api, &victim, &[]).await.map_err(WriteError::from);
    if deleted.as_ref().is_err_and(|error| error.failure == WriteFailure::Denied) {
        // The pod stays, and controllers must not take it for disrupted. If this fails, the disruption controller
        // clears the condition after two minutes.
        let _ = patch_condition(api, &victim, json!({"type": "DisruptionTarget", "$patch": "delete"})).await;
    }
    deleted
}

async fn patch_condition(api: &Api, victim: &Object, condition: Value) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"uid": victim.uid()}, "status": {"conditions": [condition]}});
    api.patch(&pod_path(victim.key(), "/status"), &patch).await.map(drop)
}

async fn delete(api: &Api, victim: &Object, dry_run: &[&str]) -> Result<bool, ApiError> {
    if victim.is_terminating() {
        return Ok(false);
    }
    let options = json!({"preconditions": {"uid": victim.uid()}, "dryRun": dry_run});
    match api.delete(&pod_path(victim.key(), ""), &options).await {
        Err(error) if error.code == Some(404) => Ok(false),
        answer => answer.map(|_| true),
    }
}
