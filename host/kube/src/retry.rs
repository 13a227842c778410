//! The backoff between tries of a request to the API server.

use std::time::Duration;

use wasched_driver::{WriteError, WriteFailure};
use wasched_engine::Backoff;

use crate::api::ApiError;

const API_BACKOFF: Backoff = Backoff { first: Duration::from_millis(250), longest: Duration::from_secs(4) };
/// A write to a claim or a volume is retried this often, which takes about a quarter of a minute.
pub const MAX_WRITE_RETRIES: u32 = 7;

/// Counts the retries of one request, and sleeps before each.
#[derive(Default)]
pub struct RetryBackoff {
    retries: u32,
}

impl RetryBackoff {
    pub fn retries(&self) -> u32 {
        self.retries
    }

    /// Sleeps until the next try. Jitter keeps replicas from retrying in step.
    pub async fn wait(&mut self) {
        self.retries = self.retries.saturating_add(1);
        let jitter = 1.0 + fastrand::f64() / 4.0;
        tokio::time::sleep(API_BACKOFF.after(self.retries).mul_f64(jitter)).await;
    }

    /// Converts the error of a write's last try. After a retry the outcome is unknown, as an earlier try may yet land.
    pub fn write_error(&self, last_error: ApiError) -> WriteError {
        let error = WriteError::from(last_error);
        if self.retries > 0 { WriteError { failure: WriteFailure::Unknown, ..error } } else { error }
    }
}
