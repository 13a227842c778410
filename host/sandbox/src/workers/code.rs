//! A tenant's component, and the course of one call to it.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::View;

use super::Workers;
use super::artifact::Artifact;
use super::lane::Standing;
use super::service::{Report, Service};
use super::supervisor::{Supervisor, Usage};
use super::worker::Worker;
use crate::component_info::ComponentInfo;
use crate::contract::Hook;
use crate::failure::{FailureKind, LoadError};
use crate::holdings::Holdings;
use crate::job::{Ending, Job};
use crate::os;
use crate::protocol::{FromWorker, MAX_POSTED_BYTES, Order, Reply, Request, nonsense};
use crate::text::reline;

/// Linking the largest components takes some 10 ms.
const MAX_START_TIME: Duration = Duration::from_secs(2);
/// Room in a message for descriptions of components, for the names of functions, and for a log.
const MESSAGE_SLACK: usize = 512 << 10;

/// Serves a worker's requests. Returns the reply, and how long that kept the cluster's owner.
pub type Serve<'a> = &'a mut dyn FnMut(Vec<Request>) -> (Reply, Duration);

#[derive(Clone)]
pub struct TenantCode {
    pub(super) workers: Arc<Workers>,
    pub(super) artifact: Arc<Artifact>,
}

impl TenantCode {
    /// Has a worker of its own link the component and describe it.
    pub fn load(workers: &Arc<Workers>, artifact: Arc<Artifact>) -> Result<(Self, ComponentInfo), LoadError> {
        let code = Self { workers: workers.clone(), artifact };
        let (_, info) =
            code.start(std::slice::from_ref(&code.artifact), &mut Standing::Awaited, &mut Usage::default())?;
        code.artifact.set_needs(&info);
        Ok((code, info))
    }

    pub fn is_lost(&self) -> bool {
        self.artifact.is_lost()
    }

    /// Runs a call to its end, and serves its reads on this thread.
    pub fn call(&self, job: Job, view: &mut View, holdings: &mut Holdings) -> Ending {
        let mut service = Service::new(job.budget.fuel);
        let (report, _) = self.run(job, Standing::Awaited, &mut |requests| {
            let began = os::thread_cpu_time();
            (service.serve(view, holdings, &requests), os::thread_cpu_time().saturating_sub(began))
        });
        service.end(view, holdings, report)
    }

    /// Waits for the namespace's turn, and then runs a call to its end. Also returns all that it has taken.
    pub(super) fn run_in_turn(&self, job: Job, serve: Serve) -> (Report, Duration) {
        let pace = self.workers.pace_of(&self.artifact.namespace);
        self.run(job, Standing::InLane(pace, self.workers.enter(pace)), serve)
    }

    fn run<'a>(&'a self, job: Job, mut standing: Standing<'a>, serve: Serve) -> (Report, Duration) {
        self.artifact.note_memory_budget(job.budget.memory_limit() as u64);
        let mut start = Usage::default();
        let (mut worker, artifact) = match self.worker_for(job.hook, &mut standing, &mut start) {
            Ok(found) => found,
            Err(failure) => return (Err(failure), start.total()),
        };
        let mut supervisor = Supervisor::new(&self.workers, &mut worker, &mut standing, job.cpu_time());
        let report = converse(&mut supervisor, &Order { artifact, job }, serve);
        let usage = supervisor.usage;
        // A policy is validated when it is loaded, and most namespaces have no pod to place then.
        if job.hook.is_called_at_load() {
            self.workers.enlist(&self.artifact);
        } else {
            let mut worker = report.is_ok().then_some(worker);
            worker.iter_mut().for_each(|worker| worker.stop(&self.workers));
            self.workers.put_back(&self.artifact.namespace, worker, usage.is_slow());
        }
        (report, start.total() + usage.total())
    }

    /// A running worker, with the artifact's index in it.
    fn worker_for(
        &self,
        hook: Hook,
        standing: &mut Standing,
        usage: &mut Usage,
    ) -> Result<(Worker, usize), FailureKind> {
        let mut artifacts = vec![self.artifact.clone()];
        if !hook.is_called_at_load() {
            if let Some(mut worker) = self.workers.take_idle(&self.artifact.namespace)
                && let Some(index) = worker.index_of(&self.artifact)
            {
                worker.resume(&self.workers, standing)?;
                return Ok((worker, index));
            }
            artifacts = self.workers.with_siblings(&self.artifact);
        }
        let (worker, _) =
            self.start(&artifacts, standing, usage).map_err(|error| FailureKind::Host(error.to_string()))?;
        Ok((worker, 0))
    }

    /// Starts a worker, and returns it with what it says of the first of `artifacts`.
    fn start(
        &self,
        artifacts: &[Arc<Artifact>],
        standing: &mut Standing,
        usage: &mut Usage,
    ) -> Result<(Worker, ComponentInfo), LoadError> {
        let of_host = |failure| match failure {
            FailureKind::Host(why) => LoadError::Host(why),
            failure => LoadError::Host(format!("while it was being loaded, it {failure}")),
        };
        let mut worker = Worker::start(&self.workers, artifacts, standing).map_err(of_host)?;
        // Starting costs it neither its turn nor its priority.
        let mut starting = Standing::Awaited;
        let mut supervisor = Supervisor::new(&self.workers, &mut worker, &mut starting, MAX_START_TIME);
        let message = supervisor.receive(MESSAGE_SLACK);
        *usage = supervisor.usage;
        match message.map_err(of_host)? {
            FromWorker::Started(infos) => match infos.into_iter().next() {
                Some(Ok(info)) => Ok((worker, info.sanitized())),
                Some(Err(why)) => Err(LoadError::Invalid(reline(&why))),
                None => Err(of_host(nonsense())),
            },
            FromWorker::Unconfined(why) => Err(LoadError::Unconfined(reline(&why))),
            FromWorker::Requests(_) | FromWorker::Ended(..) => Err(of_host(nonsense())),
        }
    }
}

fn converse(supervisor: &mut Supervisor, order: &Order, serve: Serve) -> Report {
    // A number's encoding can be a quarter longer than the number.
    let max_bytes = order.job.max_argument_bytes / 4 * 5 + MAX_POSTED_BYTES + MESSAGE_SLACK;
    let mut has_failed = false;
    supervisor.send(order)?;
    loop {
        match supervisor.receive(max_bytes)? {
            FromWorker::Ended(posted, ending) => return supervisor.check_page_tables().map(|()| (posted, ending)),
            // A failed request traps the guest, so an honest worker makes no other.
            FromWorker::Requests(requests) if !has_failed => {
                let (reply, serving) = serve(requests);
                has_failed = reply.is_err();
                supervisor.pace(serving)?;
                supervisor.send(&reply)?;
            }
            _ => return Err(nonsense()),
        }
    }
}
