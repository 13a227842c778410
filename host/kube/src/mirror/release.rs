//! Polls the API server's Kubernetes version, which changes when the control plane is upgraded.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use wasched_cluster::{Release, kind};
use wasched_driver::Observed;

use crate::api::{Api, ApiError, parse};
use crate::retry::RetryBackoff;
use crate::watch::{Delivery, Update, Verb};

const POLL_INTERVAL: Duration = Duration::from_secs(60);

/// A task that delivers the release as an object of the kind [`kind::RELEASE`]. Dropping this ends the task.
pub struct ReleasePoll(AbortHandle);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version {
    git_version: String,
    /// A control plane can be told to behave as an earlier release than its binaries are.
    emulation_minor: String,
}

impl ReleasePoll {
    pub fn start(api: Api, outbox: mpsc::Sender<Delivery<Observed>>) -> Self {
        Self(tokio::spawn(poll(api, outbox)).abort_handle())
    }
}

impl Drop for ReleasePoll {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn poll(api: Api, outbox: mpsc::Sender<Delivery<Observed>>) {
    let deliver = async |update| drop(outbox.send(Delivery { kind: kind::RELEASE.into(), update }).await);
    let mut known = None;
    let mut backoff = RetryBackoff::default();
    loop {
        let release = match (ask(&api).await, known) {
            (Ok(release), _) | (Err(_), Some(release)) => release,
            (Err(error), None) if matches!(error.code, Some(200 | 403 | 404)) => {
                tracing::warn!(%error, "cannot tell the API server's version; deciding as {}", Release::default());
                Release::default()
            }
            (Err(error), None) => {
                deliver(Update::Failed(Verb::List, error)).await;
                backoff.wait().await;
                continue;
            }
        };
        if known.replace(release) != Some(release) {
            deliver(Update::Applied(Observed::unversioned(Arc::new(release.to_object())))).await;
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

async fn ask(api: &Api) -> Result<Release, ApiError> {
    let version: Version = parse(&api.get("/version").await?).unwrap_or_default();
    version.release().map_err(|why| ApiError::new(Some(200), &format!("gitVersion {why}")))
}

impl Version {
    fn release(&self) -> Result<Release, String> {
        format!("1.{}", self.emulation_minor).parse().or_else(|_| self.git_version.parse())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_emulated_release_counts_before_that_of_the_binary() {
        let minor = |text: &str| parse::<Version>(text.as_bytes()).unwrap().release().map(|release| release.minor);
        assert_eq!(minor(r#"{"gitVersion": "v1.37.1-eks-5", "emulationMinor": "36"}"#), Ok(36));
        assert_eq!(minor(r#"{"gitVersion": "v1.37.1-eks-5"}"#), Ok(37));
    }
}
