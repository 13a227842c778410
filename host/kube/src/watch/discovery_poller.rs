//! Polls discovery for kinds that most clusters lack. One round of requests serves the watchers of all those kinds.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use tokio::sync::watch;

use crate::api::Api;
use crate::discovery;

/// The time between two rounds. A round takes two requests in a cluster that serves none of the kinds.
pub const DISCOVERY_INTERVAL: Duration = Duration::from_secs(10);

/// Tells watchers whether the cluster may serve their kind. The polling task ends when the last clone is dropped.
#[derive(Clone)]
pub struct DiscoveryPoller(watch::Receiver<Option<Arc<[&'static str]>>>);

impl DiscoveryPoller {
    /// Starts a task on the current runtime. `kinds` are written as `Kind.group`.
    pub fn start(client: Client, kinds: &'static [&'static str]) -> Self {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            let api = Api(client);
            tokio::select! {
                () = sender.closed() => {}
                () = poll(&api, kinds, &sender) => {}
            }
        });
        Self(receiver)
    }

    /// Whether the last round showed that the cluster lacks the kind. Waits for the first round.
    pub(super) async fn rules_out(&self, kind: &str) -> bool {
        let mut rounds = self.0.clone();
        let round = rounds.wait_for(Option::is_some).await;
        round.is_ok_and(|served| served.as_ref().is_some_and(|served| !served.contains(&kind)))
    }

    /// Waits until the kind is no longer ruled out.
    pub(super) async fn found(&self, kind: &str) {
        let mut rounds = self.0.clone();
        let _ = rounds.wait_for(|served| served.as_ref().is_some_and(|served| served.contains(&kind))).await;
    }
}

async fn poll(api: &Api, kinds: &[&'static str], sender: &watch::Sender<Option<Arc<[&'static str]>>>) {
    let mut has_answered = false;
    loop {
        let round = async {
            if !has_answered {
                discovery::check_started(api).await?;
            }
            discovery::served_among(api, kinds).await
        };
        let round = round.await;
        has_answered = round.is_ok();
        match round {
            Ok(served) => drop(sender.send_replace(Some(served.into()))),
            // The first round has failed. No kind is ruled out, so each watcher meets the error itself and reports it.
            Err(_) if sender.borrow().is_none() => drop(sender.send_replace(Some(kinds.into()))),
            Err(_) => {}
        }
        tokio::time::sleep(DISCOVERY_INTERVAL).await;
    }
}
