//! The requests that reserve ResourceClaims for a pod, and that release them again.
//!
//! ```text
//! reserve: [create] -> finalizer -> allocation and reservedFor -> [the pod's extendedResourceClaimStatus]
//! release: reservedFor and allocation -> [the pod's extendedResourceClaimStatus -> finalizer -> delete]
//! ```
//!
//! Each try goes on from whatever it finds, so it also finishes the work of a scheduler that was killed half-way.

mod claim;
mod protobuf;
mod release;
mod reserve;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use wasched_cluster::Object;
use wasched_driver::{ClaimVersion, WriteError, WriteFailure};

pub use self::release::release_all;
pub use self::reserve::reserve_all;
use crate::api::{Api, ApiError, Pauses, parse, pod_path};

/// For about a quarter of a minute.
const MAX_TRIES: u32 = 7;
/// All the pods that share a claim may be writing to it at once.
const MAX_CONFLICTS: u64 = 20;

/// Repeats a try while it meets a conflict or gets no clear answer. `is_repeat` tells it to read the claim anew.
async fn persist<F>(one_try: impl Fn(bool) -> F) -> ClaimVersion
where
    F: Future<Output = Result<Option<Arc<str>>, ApiError>>,
{
    let mut pauses = Pauses::default();
    let mut conflicts = 0;
    loop {
        match one_try(conflicts > 0 || pauses.count() > 0).await {
            Ok(version) => return Ok(version),
            Err(error) if error.code == Some(409) && conflicts < MAX_CONFLICTS => {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..=20 * conflicts))).await;
                conflicts += 1;
            }
            Err(error) if error.is_stale() || error.is_refusal() || pauses.count() == MAX_TRIES => {
                let error = WriteError::from(error);
                // Whatever became of this try, an earlier one may yet land.
                let failure = if pauses.count() > 0 { WriteFailure::Unknown } else { error.failure };
                return Err(WriteError { failure, ..error });
            }
            Err(_) => pauses.next().await,
        }
    }
}

/// Returns the field as the API server has stored it.
async fn set_extended_claim_status(api: &Api, pod: &Object, status: Value) -> Result<Value, ApiError> {
    let patch = json!({"metadata": {"uid": pod.uid()}, "status": {"extendedResourceClaimStatus": status}});
    let mut stored: Value = parse(&api.patch(&pod_path(pod.key(), "/status"), &patch).await?)?;
    Ok(stored.pointer_mut("/status/extendedResourceClaimStatus").map(Value::take).unwrap_or_default())
}
