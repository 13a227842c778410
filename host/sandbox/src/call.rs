//! The data of a call's wasmtime store: the guest's log, fuel and limits. State that refers to the cluster is in
//! `host_state`.

use std::time::Duration;

use wasched_cluster::{ReadError, View};
use wasmtime::{ResourceLimiter, Result, UpdateDeadline};

use crate::budget::Budget;
use crate::engine::{MAX_CORE_INSTANCES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::failure::FailureKind;
use crate::host_state::HostState;
use crate::job::{Ending, Job};
use crate::os;
use crate::scheduler_client::SchedulerClient;
use crate::text::Log;

/// Where the guest's reads and answers go.
pub enum Host<'a, 'v> {
    InProcess(&'a mut View<'v>, &'a mut HostState),
    /// The instance is in a worker, which forwards requests to the scheduler.
    Scheduler(&'a mut SchedulerClient),
}

impl<'v> Host<'_, 'v> {
    /// Reborrows the host for a second instance, while the first one waits.
    pub fn lend(&mut self) -> Host<'_, 'v> {
        match self {
            Self::InProcess(view, host_state) => Host::InProcess(view, host_state),
            Self::Scheduler(client) => Host::Scheduler(client),
        }
    }
}

/// Runs `derive` for a key, with this much fuel, in another instance of the call's component.
pub type Derive<'a> = &'a (dyn Fn(Host, &str, u64) -> Ending + 'a);

/// A store's data, which wasmtime requires to be `'static`. It really borrows the cluster and the policy's arguments:
/// `instance::run` drops the store before those borrows end, so an import must not keep a reference taken from it.
pub type Call = CallState<'static, 'static>;

pub struct CallState<'a, 'v> {
    pub job: Job<'a>,
    pub host: Host<'a, 'v>,
    pub derive: Derive<'a>,
    /// The guest functions that a derivation was in when it ran out of fuel or time.
    pub deriving_in: Vec<String>,
    /// The store's fuel, while an imported function runs.
    pub fuel: u64,
    pub independent: bool,
    pub has_read_clock: bool,
    pub log: Log,
    pub rng: fastrand::Rng,
    pub limiter: Limiter,
    /// The thread's CPU time at the first epoch. Most calls end before that, and so never pay for reading it.
    cpu_start: Option<Duration>,
}

impl<'a, 'v> CallState<'a, 'v> {
    pub fn new(job: Job<'a>, host: Host<'a, 'v>, derive: Derive<'a>) -> Self {
        Self {
            job,
            host,
            derive,
            deriving_in: Vec::new(),
            fuel: 0,
            independent: false,
            has_read_clock: false,
            log: Log::default(),
            rng: fastrand::Rng::with_seed(0),
            limiter: Limiter { budget: job.budget, peak: 0 },
            cpu_start: None,
        }
    }

    pub fn spend(&mut self, fuel: usize) -> Result<(), ReadError> {
        self.fuel = self.fuel.checked_sub(fuel as u64).ok_or(ReadError::OutOfFuel)?;
        Ok(())
    }

    /// Enforces the limit on CPU time. It uses the thread's CPU time and not the clock, so a plugin does not fail
    /// because the host was stopped or starved.
    pub fn on_epoch(&mut self) -> Result<UpdateDeadline> {
        let now = os::thread_cpu_time();
        let allowed = self.job.cpu_time();
        if now.saturating_sub(*self.cpu_start.get_or_insert(now)) > allowed {
            return Err(FailureKind::OutOfTime(allowed).into());
        }
        Ok(UpdateDeadline::Continue(1))
    }
}

/// Keeps the guest's memory and tables within their limits.
pub struct Limiter {
    budget: Budget,
    /// The greatest size of the guest's memory.
    pub peak: usize,
}

/// Exceeding a limit traps at once. A guest whose request merely fails tends to retry, or to abort without saying why.
impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        FailureKind::check_memory(desired, self.budget)?;
        self.peak = desired;
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> Result<()> {
        // Growth past a maximum that the module declares for itself fails too, and that is the guest's to handle.
        if error.chain().any(|cause| cause.is::<rustix::io::Errno>()) {
            return Err(FailureKind::of_host(&error).into());
        }
        Ok(())
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            return Err(FailureKind::Violation(format!("it grew a table beyond {MAX_TABLE_ELEMENTS} elements")).into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        1
    }
}

#[cfg(test)]
mod tests {
    use wasched_cluster::{Access, Cluster, Object, Scene};

    use super::*;
    use crate::contract::Hook;

    #[test]
    fn the_backstop_counts_cpu_time_and_not_time_spent_waiting() {
        let cluster = Cluster::default();
        let pod = Object::placeholder_pod();
        let access = Access::default();
        let scene = Scene::new(&cluster, &pod, cluster.rows(), 0);
        let budget = Budget { fuel: 0, ..Budget::default() };
        let job = Job {
            hook: Hook::Filter,
            args: "{}",
            budget,
            wants_detail: false,
            now: 0,
            max_argument_bytes: 0,
            may_derive: false,
        };
        let mut view = View::new(scene, &access);
        let mut host_state = HostState::new(&view, &job, "");
        let mut call = CallState::new(job, Host::InProcess(&mut view, &mut host_state), &|_, _, _| unreachable!());
        assert!(call.on_epoch().is_ok());
        std::thread::sleep(2 * budget.cpu_time());
        assert!(call.on_epoch().is_ok());
        let error = (0..10_000_000).find_map(|_| call.on_epoch().err()).expect("spinning must use up the time");
        assert_eq!(FailureKind::classify(&error, budget), FailureKind::OutOfTime(budget.cpu_time()));
    }
}
