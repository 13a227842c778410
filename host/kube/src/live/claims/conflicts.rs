//! Retries the writes to a ResourceClaim, which other pods and controllers write to as well.

use std::sync::Arc;
use std::time::Duration;

use wasched_driver::ClaimVersion;

use crate::api::ApiError;
use crate::retry::{MAX_WRITE_RETRIES, RetryBackoff};

/// This is high because all the pods that share a claim may be writing to it at once.
const MAX_CONFLICTS: u64 = 20;

/// Calls `one_try` again after a conflict or an unclear answer. Its argument is true if it must read the claim anew.
pub async fn retry_on_conflict<F>(one_try: impl Fn(bool) -> F) -> ClaimVersion
where
    F: Future<Output = Result<Option<Arc<str>>, ApiError>>,
{
    let mut backoff = RetryBackoff::default();
    let mut conflicts = 0;
    loop {
        match one_try(conflicts > 0 || backoff.retries() > 0).await {
            Ok(version) => return Ok(version),
            Err(error) if error.code == Some(409) && conflicts < MAX_CONFLICTS => {
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..=20 * conflicts))).await;
                conflicts += 1;
            }
            Err(error) if error.is_stale() || error.is_refusal() || backoff.retries() == MAX_WRITE_RETRIES => {
                return Err(backoff.write_error(error));
            }
            Err(_) => backoff.wait().await,
        }
    }
}
