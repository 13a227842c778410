//! Serves a worker's requests with the same checks, prices and records as a guest's in this process.

use wasched_cluster::View;

use crate::failure::FailureKind;
use crate::holdings::Holdings;
use crate::imports;
use crate::job::Ending;
use crate::protocol::{MAX_REQUESTS, Reply, Request, Served, nonsense};
use crate::text::Log;

/// How a worker says that a call has ended, with its last requests. The error is why it never said so.
pub type Report = Result<(Vec<Request>, Ending), FailureKind>;

/// The scheduler's own account of one call.
pub struct Service {
    /// The worker's word can lower this, and never raise it. Only a derivation exchanges it, for the call's second budget.
    fuel: u64,
    /// After one request has failed, the call has, whatever the worker goes on to say.
    failure: Option<FailureKind>,
}

impl Service {
    pub fn new(fuel: u64) -> Self {
        Self { fuel, failure: None }
    }

    /// Answers the last of `requests`.
    pub fn serve(&mut self, view: &mut View, holdings: &mut Holdings, requests: &[Request]) -> Reply {
        let (last, posted) = requests.split_last().ok_or_else(nonsense)?;
        self.serve_posted(view, holdings, posted);
        let answer = self.run(view, holdings, last, true)?;
        Ok(Served { fuel_left: self.fuel, answer })
    }

    /// How the call ended, by the scheduler's account as far as that goes.
    pub fn end(&mut self, view: &mut View, holdings: &mut Holdings, report: Report) -> Ending {
        let (posted, mut ending) = report.unwrap_or_else(|failure| (Vec::new(), failed(failure)));
        self.serve_posted(view, holdings, &posted);
        ending.result = self.failure.take().map_or(ending.result.map_err(FailureKind::sanitized), Err);
        ending.fuel_left = ending.fuel_left.min(self.fuel);
        ending
    }

    fn serve_posted(&mut self, view: &mut View, holdings: &mut Holdings, posted: &[Request]) {
        if posted.len() > MAX_REQUESTS {
            self.failure.get_or_insert_with(nonsense);
        }
        let _ = posted.iter().try_for_each(|request| self.run(view, holdings, request, false).map(drop));
    }

    /// Only one request of a message is awaited, so that a message costs the scheduler no more than one read does.
    fn run(
        &mut self,
        view: &mut View,
        holdings: &mut Holdings,
        request: &Request,
        is_awaited: bool,
    ) -> Result<Vec<u8>, FailureKind> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.fuel = self.fuel.min(request.fuel);
        let function = imports::functions().find(|function| function.name == request.function);
        let function = function.filter(|function| is_awaited || !function.delivery.is_awaited()).ok_or_else(nonsense);
        let answer = function.and_then(|function| (function.serve)(view, holdings, &mut self.fuel, &request.arguments));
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
