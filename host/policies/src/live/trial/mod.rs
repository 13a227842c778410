//! Tries a new version of a policy on recent pods, in a copy of the cluster, before it goes into force.

mod sample;
mod verdict;

use std::sync::Arc;
use std::time::Instant;

use kube::Client;
use tokio::sync::{mpsc, oneshot};
use wasched_driver::Observed;
use wasched_engine::Policy;
use wasched_kube::ClusterCopy;
use wasched_kube::watch::list_kind;

pub use self::verdict::Trial;
use super::fair_semaphore::Permit;
use super::time_shares::TimeShares;
use crate::refusal::{LoadRefusal, Reason};

pub struct Trials {
    client: Client,
    copy_requests: mpsc::UnboundedSender<oneshot::Sender<ClusterCopy>>,
    time_shares: Arc<TimeShares>,
}

impl Trials {
    pub fn new(client: Client, copy_requests: mpsc::UnboundedSender<oneshot::Sender<ClusterCopy>>) -> Self {
        Self { client, copy_requests, time_shares: Arc::default() }
    }

    /// Runs a trial, and returns its warning, if any. A tenant's trial first waits until its namespace is within
    /// `time_share`. The permit moves to the trial's thread, which goes on even if the attempt is dropped.
    pub async fn run(
        &self,
        new: Arc<Policy>,
        trial: Trial,
        time_share: f64,
        permit: impl Future<Output = Permit>,
    ) -> Result<Option<String>, LoadRefusal> {
        let unavailable = |why: String| Reason::Unavailable.at_source(format!("it cannot be tried out: {why}"));
        if let Some(namespace) = new.privileges().charged_to {
            tokio::time::sleep(self.time_shares.time_until_within_share(namespace, time_share, Instant::now())).await;
        }
        let permit = permit.await;
        let (request, answer) = oneshot::channel();
        let _ = self.copy_requests.send(request);
        let mut copy = answer.await.map_err(|_| unavailable("the scheduler is stopping".into()))?;
        // The scheduler watches a kind only once a policy in force is granted it, so new kinds are listed here.
        for kind in new.setup.access.kinds.iter().filter(|kind| !copy.kinds.iter().any(|known| **known == **kind)) {
            let listed =
                list_kind::<Observed>(&self.client, kind).await.map_err(|error| unavailable(error.to_string()))?;
            copy.objects.extend(listed.into_iter().filter(|found| found.problem.is_none()).map(|found| found.object));
        }

        let (sender, verdict) = oneshot::channel();
        let time_shares = self.time_shares.clone();
        let thread = wasched_sandbox::thread().name("trial".into()).spawn(move || {
            let _permit = permit;
            let tenant = new.privileges().charged_to;
            if tenant.is_some() {
                wasched_sandbox::lower_thread_priority();
            }
            let start = Instant::now();
            let verdict = trial.judge(&new, copy);
            if let Some(namespace) = tenant {
                time_shares.charge(namespace, time_share, start, start.elapsed());
            }
            let _ = sender.send(verdict);
        });
        thread.map_err(|error| unavailable(error.to_string()))?;
        verdict.await.map_err(|error| unavailable(error.to_string()))?
    }
}
