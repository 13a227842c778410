//! Calls a new version of a policy for real pods, on a copy of the cluster as it stands, before any pod depends on it.

mod sample;
mod verdict;

use std::sync::Arc;

use kube::Client;
use tokio::sync::{mpsc, oneshot};
use wasched_driver::Observed;
use wasched_engine::Policy;
use wasched_kube::ClusterCopy;
use wasched_kube::watch::list_kind;

pub use self::verdict::Trial;
use super::lane::Turn;
use crate::refusal::{Reason, Refusal};

pub struct Trials {
    client: Client,
    copy_requests: mpsc::UnboundedSender<oneshot::Sender<ClusterCopy>>,
}

impl Trials {
    pub fn new(client: Client, copy_requests: mpsc::UnboundedSender<oneshot::Sender<ClusterCopy>>) -> Self {
        Self { client, copy_requests }
    }

    /// A version that passes may come with a warning. `turn` belongs to the trial's thread, which goes on if the
    /// attempt is dropped.
    pub async fn run(
        &self,
        new: Arc<Policy>,
        trial: Trial,
        turn: impl Future<Output = Turn>,
    ) -> Result<Option<String>, Refusal> {
        let unavailable = |why: String| Reason::Unavailable.of_source(format!("it cannot be tried out: {why}"));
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
        let thread = wasched_sandbox::thread().name("trial".into()).spawn(move || {
            let _turn = turn;
            if new.privileges().charged_to.is_some() {
                wasched_sandbox::lower_thread_priority();
            }
            let _ = sender.send(trial.judge(&new, copy));
        });
        thread.map_err(|error| unavailable(error.to_string()))?;
        verdict.await.map_err(|error| unavailable(error.to_string()))?
    }
}
