//! Serves a worker's requests with the same checks, prices and records as those of a guest in this process.

use wasched_cluster::View;

use crate::failure::FailureKind;
use crate::host_state::HostState;
use crate::imports;
use crate::job::Ending;
use crate::protocol::{MAX_REQUESTS, Reply, Request, Served, malformed_message};
use crate::text::Log;

/// A worker's report that a call has ended, with its last requests. The error says why no report arrived.
pub type Report = Result<(Vec<Request>, Ending), FailureKind>;

/// Serves the requests of one call, and tracks its fuel and failure independently of the worker.
pub struct RequestServer {
    /// The fuel that the call has left. A worker's request can lower this, but never raise it. Only a derivation swaps
    /// it, for the call's second budget.
    fuel: u64,
    /// The first failure of any request. It fails the call, whatever the worker reports later.
    failure: Option<FailureKind>,
}

impl RequestServer {
    pub fn new(fuel: u64) -> Self {
        Self { fuel, failure: None }
    }

    /// Answers the last of `requests`.
    pub fn serve(&mut self, view: &mut View, host_state: &mut HostState, requests: &[Request]) -> Reply {
        let (last, posted) = requests.split_last().ok_or_else(malformed_message)?;
        self.serve_posted(view, host_state, posted);
        let answer = self.run(view, host_state, last, true)?;
        Ok(Served { fuel_left: self.fuel, answer })
    }

    /// Returns how the call ended. The scheduler's own record of fuel and failure overrides the worker's report.
    pub fn end(&mut self, view: &mut View, host_state: &mut HostState, report: Report) -> Ending {
        let (posted, mut ending) = report.unwrap_or_else(|failure| (Vec::new(), failed(failure)));
        self.serve_posted(view, host_state, &posted);
        ending.result = self.failure.take().map_or(ending.result.map_err(FailureKind::sanitized), Err);
        ending.fuel_left = ending.fuel_left.min(self.fuel);
        ending
    }

    fn serve_posted(&mut self, view: &mut View, host_state: &mut HostState, posted: &[Request]) {
        if posted.len() > MAX_REQUESTS {
            self.failure.get_or_insert_with(malformed_message);
        }
        let _ = posted.iter().try_for_each(|request| self.run(view, host_state, request, false).map(drop));
    }

    /// Runs one request. Only the last request of a message may be a read, so a message costs the scheduler no more
    /// than one read does.
    fn run(
        &mut self,
        view: &mut View,
        host_state: &mut HostState,
        request: &Request,
        is_awaited: bool,
    ) -> Result<Vec<u8>, FailureKind> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.fuel = self.fuel.min(request.fuel);
        let function = imports::functions().find(|function| function.name == request.function);
        let function =
            function.filter(|function| is_awaited || !function.delivery.is_awaited()).ok_or_else(malformed_message);
        let answer =
            function.and_then(|function| (function.serve)(view, host_state, &mut self.fuel, &request.arguments));
        answer.inspect_err(|failure| self.failure = Some(failure.clone()))
    }
}

fn failed(failure: FailureKind) -> Ending {
    Ending {
        result: Err(failure),
        log: Log::default(),
        running: Vec::new(),
        fuel_left: 0,
        memory: 0,
        independent: false,
        has_read_clock: false,
    }
}
