//! A tenant's component, and the steps of one call to it in a worker.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::View;

use super::artifact::Artifact;
use super::lane::LaneState;
use super::pool::WorkerPool;
use super::request_server::{Report, RequestServer};
use super::supervisor::{Supervisor, Usage};
use super::worker::Worker;
use crate::component_info::ComponentInfo;
use crate::contract::Hook;
use crate::failure::{FailureKind, LoadError};
use crate::host_state::HostState;
use crate::job::{Ending, Job};
use crate::os;
use crate::protocol::{FromWorker, MAX_POSTED_BYTES, Reply, Request, StartCall, malformed_message};
use crate::text::worker_line;

/// Linking the largest components takes some 10 ms.
const MAX_START_TIME: Duration = Duration::from_secs(2);
/// Extra bytes allowed in a message, for descriptions of components, names of functions, and a log.
const MESSAGE_SLACK: usize = 512 << 10;

/// Serves a worker's requests. Returns the reply, and how long the scheduling thread took for it.
pub type Serve<'a> = &'a mut dyn FnMut(Vec<Request>) -> (Reply, Duration);

#[derive(Clone)]
pub struct TenantCode {
    pub(super) workers: Arc<WorkerPool>,
    pub(super) artifact: Arc<Artifact>,
}

impl TenantCode {
    /// Starts a temporary worker that links the component and reports its imports and exports.
    pub fn load(workers: &Arc<WorkerPool>, artifact: Arc<Artifact>) -> Result<(Self, ComponentInfo), LoadError> {
        let code = Self { workers: workers.clone(), artifact };
        let (_, info) =
            code.start(std::slice::from_ref(&code.artifact), &mut LaneState::Exempt, &mut Usage::default())?;
        code.artifact.record_requirements(&info);
        Ok((code, info))
    }

    pub fn is_lost(&self) -> bool {
        self.artifact.is_lost()
    }

    /// Runs a call to its end, and serves its reads on this thread.
    pub fn call(&self, job: Job, view: &mut View, host_state: &mut HostState) -> Ending {
        let mut server = RequestServer::new(job.budget.fuel);
        let (report, _) = self.run(job, LaneState::Exempt, &mut |requests| {
            let began = os::thread_cpu_time();
            (server.serve(view, host_state, &requests), os::thread_cpu_time().saturating_sub(began))
        });
        server.end(view, host_state, report)
    }

    /// Waits for the namespace's turn, and then runs a call to its end. Also returns the total time that the call took.
    pub(super) fn run_in_turn(&self, job: Job, serve: Serve) -> (Report, Duration) {
        let pace = self.workers.pace_of(&self.artifact.namespace);
        self.run(job, LaneState::InLane(pace, self.workers.enter(pace)), serve)
    }

    fn run<'a>(&'a self, job: Job, mut lane_state: LaneState<'a>, serve: Serve) -> (Report, Duration) {
        self.artifact.note_memory_budget(job.budget.memory_limit() as u64);
        let mut start = Usage::default();
        let (mut worker, artifact) = match self.worker_for(job.hook, &mut lane_state, &mut start) {
            Ok(found) => found,
            Err(failure) => return (Err(failure), start.total()),
        };
        let mut supervisor = Supervisor::new(&self.workers, &mut worker, &mut lane_state, job.cpu_time());
        let report = exchange_messages(&mut supervisor, &StartCall { artifact, job }, serve);
        let usage = supervisor.usage;
        // The worker is not kept after a call at load time, because most namespaces have no pod to place then.
        if job.hook.is_called_at_load() {
            self.workers.register(&self.artifact);
        } else {
            let mut worker = report.is_ok().then_some(worker);
            if let Some(worker) = &mut worker {
                worker.pause();
            }
            self.workers.put_back(&self.artifact.namespace, worker, usage.is_slow());
        }
        (report, start.total() + usage.total())
    }

    /// Resumes or starts a worker for this code. Returns it with the artifact's index among the worker's files.
    fn worker_for(
        &self,
        hook: Hook,
        lane_state: &mut LaneState,
        usage: &mut Usage,
    ) -> Result<(Worker, usize), FailureKind> {
        let mut artifacts = vec![self.artifact.clone()];
        if !hook.is_called_at_load() {
            if let Some(mut worker) = self.workers.take_idle(&self.artifact.namespace)
                && let Some(index) = worker.index_of(&self.artifact)
            {
                self.workers.resume(&mut worker, lane_state)?;
                return Ok((worker, index));
            }
            artifacts = self.workers.with_siblings(&self.artifact);
        }
        let (worker, _) =
            self.start(&artifacts, lane_state, usage).map_err(|error| FailureKind::Host(error.to_string()))?;
        Ok((worker, 0))
    }

    /// Starts a worker, and returns it with its report on the first of `artifacts`.
    fn start(
        &self,
        artifacts: &[Arc<Artifact>],
        lane_state: &mut LaneState,
        usage: &mut Usage,
    ) -> Result<(Worker, ComponentInfo), LoadError> {
        let of_host = |failure| match failure {
            FailureKind::Host(why) => LoadError::Host(why),
            failure => LoadError::Host(format!("while it was being loaded, it {failure}")),
        };
        let mut worker = self.workers.start_worker(artifacts, lane_state).map_err(of_host)?;
        // The start-up is not charged to the call's turn or to the worker's CPU credit.
        let mut starting = LaneState::Exempt;
        let mut supervisor = Supervisor::new(&self.workers, &mut worker, &mut starting, MAX_START_TIME);
        let message = supervisor.receive(MESSAGE_SLACK);
        *usage = supervisor.usage;
        match message.map_err(of_host)? {
            FromWorker::Started(infos) => match infos.into_iter().next() {
                Some(Ok(info)) => Ok((worker, info.sanitized())),
                Some(Err(why)) => Err(LoadError::Invalid(worker_line(&why))),
                None => Err(of_host(malformed_message())),
            },
            FromWorker::Unconfined(why) => Err(LoadError::Unconfined(worker_line(&why))),
            FromWorker::Requests(_) | FromWorker::Ended(..) => Err(of_host(malformed_message())),
        }
    }
}

/// Starts the call in the worker, and serves its requests until it ends.
fn exchange_messages(supervisor: &mut Supervisor, start_call: &StartCall, serve: Serve) -> Report {
    // A number's encoding can be a quarter longer than the number.
    let max_bytes = start_call.job.max_argument_bytes / 4 * 5 + MAX_POSTED_BYTES + MESSAGE_SLACK;
    let mut has_failed = false;
    supervisor.send(start_call)?;
    loop {
        match supervisor.receive(max_bytes)? {
            FromWorker::Ended(posted, ending) => return supervisor.check_page_tables().map(|()| (posted, ending)),
            // A failed request traps the guest, so a well-behaved worker sends no further one.
            FromWorker::Requests(requests) if !has_failed => {
                let (reply, serving) = serve(requests);
                has_failed = reply.is_err();
                supervisor.throttle(serving)?;
                supervisor.send(&reply)?;
            }
            _ => return Err(malformed_message()),
        }
    }
}
