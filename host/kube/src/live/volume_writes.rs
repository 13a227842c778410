//! The requests that make a placement's effects on claims and volumes, and that take them back.

use serde_json::{Value, json};
use wasched_cluster::{Effect, Key, Object, kind};
use wasched_driver::{VolumeWrite, WriteError, WriteFailure};

use crate::api::{Api, ApiError, FENCE, Pauses, parse};

const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// For about a quarter of a minute.
const MAX_TRIES: u32 = 7;

/// Stops at the first that fails.
pub async fn write_all(api: &Api, writes: &[VolumeWrite]) -> Result<(), WriteError> {
    for write in writes {
        make(api, write).await?;
    }
    Ok(())
}

/// Returns for each write whether its object has changed at all since the cycle saw it.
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
    let mut pauses = Pauses::default();
    loop {
        match api.patch(&path, &patch).await {
            // The earlier try may be what changed it. The watch will tell.
            Err(error) if error.is_stale() && pauses.count() > 0 => return Ok(()),
            Err(error) if error.is_stale() || error.is_refusal() || pauses.count() == MAX_TRIES => {
                let error = WriteError::from(error);
                // Whatever became of this try, an earlier one may yet land.
                let failure = if pauses.count() > 0 { WriteFailure::Unknown } else { error.failure };
                return Err(WriteError { failure, ..error });
            }
            Err(_) => pauses.next().await,
            Ok(_) => return Ok(()),
        }
    }
}

async fn undo(api: &Api, write: &VolumeWrite) -> Result<bool, ApiError> {
    let mut pauses = Pauses::default();
    loop {
        match try_undo(api, write).await {
            Err(error) if error.code == Some(404) => return Ok(true),
            Err(error) if !error.is_refusal() && pauses.count() < MAX_TRIES => pauses.next().await,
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
        let fence = json!({"metadata": {"resourceVersion": version, "annotations": {FENCE: version}}});
        return api.patch(&path, &fence).await.map(|_| true);
    }
    let (mark, is_bound) = match write.after.kind() {
        kind::CLAIM => {
            ("/metadata/annotations/volume.kubernetes.io~1selected-node", present["spec"]["volumeName"].is_string())
        }
        // The volume controller sets this before it touches the claim.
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

/// Gives the fields that effects touch the values that they have in `object`, if that is at `version`.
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
