//! Calls a new version of a policy for real pods, on a copy of the cluster as it stands, before any pod depends on it.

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
use super::debts::Debts;
use super::lane::Turn;
use crate::refusal::{Reason, Refusal};

pub struct Trials {
    client: Client,
    copy_requests: mpsc::UnboundedSender<oneshot::Sender<ClusterCopy>>,
    debts: Arc<Debts>,
}

impl Trials {
    pub fn new(client: Client, copy_requests: mpsc::UnboundedSender<oneshot::Sender<ClusterCopy>>) -> Self {
        Self { client, copy_requests, debts: Arc::default() }
    }

    /// A version that passes may come with a warning. `turn` belongs to the trial's thread, which goes on if the
    /// attempt is dropped. A tenant's trial waits until its namespace is within `time_share`.
    pub async fn run(
        &self,
        new: Arc<Policy>,
        trial: Trial,
        time_share: f64,
        turn: impl Future<Output = Turn>,
    ) -> Result<Option<String>, Refusal> {
        let unavailable = |why: String| Reason::Unavailable.of_source(format!("it cannot be tried out: {why}"));
        if let Some(namespace) = new.privileges().charged_to {
            tokio::time::sleep(self.debts.overdrawn_for(namespace, time_share, Instant::now())).await;
        }
        let turn = turn.await;
        let (request, answer) = oneshot::channel();
        let _ = self.copy_requests.send(request);
        let mut copy = answer.await.map_err(|_| unavailable("the scheduler is stopping".into()))?;
        // The scheduler follows a kind only once a policy in force is granted it.
        for kind in new.setup.access.kinds.iter().filter(|kind| !copy.kinds.iter().any(|known| **known == **kind)) {
            let listed =
                list_kind::<Observed>(&self.client, kind).await.map_err(|error| unavailable(error.to_string()))?;
            copy.objects.extend(listed.into_iter().filter(|found| found.problem.is_none()).map(|found| found.object));
        }

        let (sender, verdict) = oneshot::channel();
        let debts = self.debts.clone();
        let thread = wasched_sandbox::thread().name("trial".into()).spawn(move || {
            let _turn = turn;
            let tenant = new.privileges().charged_to;
            if tenant.is_some() {
                wasched_sandbox::lower_thread_priority();
            }
            let start = Instant::now();
            let verdict = trial.judge(&new, copy);
            if let Some(namespace) = tenant {
                debts.charge(namespace, time_share, start, start.elapsed());
            }
            let _ = sender.send(verdict);
        });
        thread.map_err(|error| unavailable(error.to_string()))?;
        verdict.await.map_err(|error| unavailable(error.to_string()))?
    }
}
