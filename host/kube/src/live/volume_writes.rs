//! Writes a placement's effects to PersistentVolumeClaims and volumes, and undoes them.
//!
//! An effect is a claim's `selected-node` annotation or a volume's `claimRef`. A scheduler that stops leaves its
//! effects in place, and its successor carries on from there.

use serde_json::{Value, json};
use wasched_cluster::{Effect, Key, Object, kind};
use wasched_driver::{VolumeWrite, WriteError};

use crate::api::{Api, ApiError, FENCE_ANNOTATION, parse};
use crate::retry::{MAX_WRITE_RETRIES, RetryBackoff};

const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";

/// Makes the writes in order, and stops at the first that fails.
pub async fn write_all(api: &Api, writes: &[VolumeWrite]) -> Result<(), WriteError> {
    for write in writes {
        make(api, write).await?;
    }
    Ok(())
}

/// Undoes every write. Returns for each whether its object has changed at all since the cycle saw it.
pub async fn undo_all(api: &Api, pod: &Key, writes: &[VolumeWrite]) -> Vec<Result<bool, WriteError>> {
    let mut has_changed = Vec::new();
    for write in writes {
        has_changed.push(undo(api, write).await.map_err(|error| {
            tracing::warn!(%pod, kind = write.after.kind(), name = %write.after.key(), %error, "cannot undo an effect");
            error.into()
        }));
    }
    has_changed
}

async fn make(api: &Api, write: &VolumeWrite) -> Result<(), WriteError> {
    let path = path(&write.after);
    let patch = patch(&write.after, &write.version);
    let mut backoff = RetryBackoff::default();
    loop {
        match api.patch(&path, &patch).await {
            // An earlier try may have caused the conflict by succeeding. The driver learns the outcome from the watch.
            Err(error) if error.is_stale() && backoff.retries() > 0 => return Ok(()),
            Err(error) if error.is_stale() || error.is_refusal() || backoff.retries() == MAX_WRITE_RETRIES => {
                return Err(backoff.write_error(error));
            }
            Err(_) => backoff.wait().await,
            Ok(_) => return Ok(()),
        }
    }
}

async fn undo(api: &Api, write: &VolumeWrite) -> Result<bool, ApiError> {
    let mut backoff = RetryBackoff::default();
    loop {
        match try_undo(api, write).await {
            Err(error) if error.code == Some(404) => return Ok(true),
            Err(error) if !error.is_refusal() && backoff.retries() < MAX_WRITE_RETRIES => backoff.wait().await,
            result => return result,
        }
    }
}

/// Takes the effect back unless it has led to a bound volume.
async fn try_undo(api: &Api, write: &VolumeWrite) -> Result<bool, ApiError> {
    let path = path(&write.after);
    let present: Value = parse(&api.get(&path).await?)?;
    let version = present["metadata"]["resourceVersion"].as_str().unwrap_or_default();
    if write.needs_fence && *version == *write.version {
        let fence = json!({"metadata": {"resourceVersion": version, "annotations": {FENCE_ANNOTATION: version}}});
        return api.patch(&path, &fence).await.map(|_| true);
    }
    let (mark, is_bound) = match write.after.kind() {
        kind::CLAIM => {
            ("/metadata/annotations/volume.kubernetes.io~1selected-node", present["spec"]["volumeName"].is_string())
        }
        // The volume controller sets the volume's phase before it touches the claim.
        _ => ("/spec/claimRef/uid", present["status"]["phase"] == "Bound"),
    };
    let is_ours = present["metadata"]["uid"] == write.after.uid()
        && present.pointer(mark).and_then(Value::as_str) == write.after.field(mark).as_deref();
    if is_ours && !is_bound {
        api.patch(&path, &patch(&write.before, version)).await?;
    }
    Ok(*version != *write.version)
}

fn path(object: &Object) -> String {
    match object.kind() {
        kind::CLAIM => format!("/api/v1/namespaces/{}/persistentvolumeclaims/{}", object.namespace(), object.name()),
        _ => format!("/api/v1/persistentvolumes/{}", object.name()),
    }
}

/// Builds a patch that sets the fields which effects touch to their values in `object`. `version` is its precondition.
fn patch(object: &Object, version: &str) -> Value {
    let key = if object.kind() == kind::CLAIM { Effect::SELECTED_NODE } else { BOUND_BY_CONTROLLER };
    let annotations = json!({key: object.annotations().get(key)});
    let mut patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
    if object.kind() == kind::VOLUME {
        let mut reference = object.to_json()["spec"]["claimRef"].take();
        if reference.is_object() {
            // Indexing makes an absent field null, which is what removes it.
            reference["uid"] = reference["uid"].take();
        }
        patch["spec"] = json!({"claimRef": reference});
    }
    patch
}
