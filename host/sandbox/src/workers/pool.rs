//! The pool of workers. It starts them, keeps each namespace's idle one, and gives out memory and turns in lanes.
//!
//! A worker starts with its namespace's first call, and is ended once it has been idle for `idle_time`.

use std::collections::HashMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

use super::artifact::Artifact;
use super::lane::{Lane, LaneState, Pace, Turn};
use super::worker::{Footprint, Worker};
use crate::child_memory::{ChildMemory, Reservation};
use crate::engine::Layout;
use crate::failure::FailureKind;
use crate::os::{self, Role};
use crate::protocol::MAX_ARTIFACTS;

/// How long a call waits for other children to free memory for its worker.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(10);
/// The bytes that a child maps before it sets its limits, besides its program: libraries, a stack, and the allocator's
/// first arena.
const START_BYTES: u64 = 48 << 20;
/// Each idle worker is a process and an open file. Beyond this many, or a quarter of the limit on open files, the one
/// that has been idle longest is ended.
const MAX_IDLE_WORKERS: u64 = 256;

type SpawnRequest = (Command, Sender<io::Result<Child>>);

pub struct WorkerPool {
    pub program: PathBuf,
    /// The memory that any child may use besides the limit for its job.
    pub program_bytes: u64,
    pub child_memory: Arc<ChildMemory>,
    /// Indexed by `Pace as usize`. The quick lane has one turn for each core, from 4 to 16. Each of the other two has
    /// one for every two cores, up to 8.
    lanes: [Lane; 3],
    idle_time: Duration,
    tenants: Mutex<HashMap<Arc<str>, Tenant>>,
    /// The kernel kills a worker when the thread that started it ends, so one long-lived thread starts them all.
    spawner: OnceLock<Sender<SpawnRequest>>,
}

#[derive(Default)]
struct Tenant {
    artifacts: Vec<Weak<Artifact>>,
    idle_worker: Option<Worker>,
    was_slow: bool,
}

impl WorkerPool {
    pub fn new(program: PathBuf, memory_limit: Option<u64>, idle_time: Duration) -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let slow_cores = os::cores_for_slow_work();
        Arc::new(Self {
            program_bytes: START_BYTES + std::fs::metadata(&program).map_or(0, |file| file.len()),
            program,
            child_memory: ChildMemory::new(memory_limit),
            lanes: [cores.clamp(4, 16), slow_cores, slow_cores].map(Lane::new),
            idle_time,
            tenants: Mutex::default(),
            spawner: OnceLock::new(),
        })
    }

    /// The command for a worker or a compiler, without its arguments.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // The allocator would otherwise reserve a gibibyte before the limit is set, and then be free to fill it.
        command.env_clear().env("MIMALLOC_ARENA_RESERVE", "32MiB");
        // A child gets its own process group. A terminal's signals are meant for the scheduler alone, and a stopped
        // member can cause its whole group to get SIGHUP.
        command.arg0("wasched").process_group(0);
        command
    }

    /// The role whose share of memory a compiler may use. Without tenants no memory need be left for workers, so the
    /// compiler gets the workers' larger share.
    pub fn role_of_compiler(&self, layout: Layout) -> Role {
        if layout == Layout::Scheduler && self.tenants().is_empty() { Role::Worker } else { Role::Compiler }
    }

    /// Waits for a turn in a lane.
    pub fn enter(&self, pace: Pace) -> Turn<'_> {
        self.lanes[pace as usize].enter()
    }

    /// Ends the worker that has been idle for longest. Returns false if none is idle.
    pub fn end_longest_idle(&self) -> bool {
        let mut tenants = self.tenants();
        let idle = tenants.values_mut().map(|tenant| &mut tenant.idle_worker).filter(|worker| worker.is_some());
        let longest = idle.min_by_key(|worker| worker.as_ref().map(Worker::idle_since)).and_then(Option::take);
        drop(tenants);
        longest.is_some()
    }

    /// Registers `artifact`, so that the namespace's next worker loads it too, whichever artifact that worker is
    /// started for.
    pub(super) fn register(&self, artifact: &Arc<Artifact>) {
        let mut tenants = self.tenants();
        let artifacts = &mut tenants.entry(artifact.namespace.clone()).or_default().artifacts;
        artifacts.retain(|other| other.upgrade().is_some_and(|other| !Arc::ptr_eq(&other, artifact)));
        artifacts.push(Arc::downgrade(artifact));
    }

    /// The artifacts for a new worker: `artifact`, followed by the newest of its namespace's others.
    pub(super) fn with_siblings(&self, artifact: &Arc<Artifact>) -> Vec<Arc<Artifact>> {
        let tenants = self.tenants();
        let registered = tenants.get(&artifact.namespace).into_iter().flat_map(|tenant| tenant.artifacts.iter().rev());
        let siblings = registered.filter_map(Weak::upgrade).filter(|other| !Arc::ptr_eq(other, artifact));
        [artifact.clone()].into_iter().chain(siblings).take(MAX_ARTIFACTS).collect()
    }

    /// The lane in which a namespace's next call starts.
    pub(super) fn pace_of(&self, namespace: &str) -> Pace {
        let pace =
            |tenant: &Tenant| Pace::of(tenant.was_slow, tenant.idle_worker.as_ref().is_none_or(Worker::has_priority));
        self.tenants().get(namespace).map_or(Pace::Quick, pace)
    }

    pub(super) fn take_idle(&self, namespace: &str) -> Option<Worker> {
        self.tenants().get_mut(namespace)?.idle_worker.take()
    }

    /// Takes back a worker after a call. `worker` must be stopped, or be `None` if it cannot be used again.
    pub(super) fn put_back(&self, namespace: &Arc<str>, worker: Option<Worker>, was_slow: bool) {
        let mut tenants = self.tenants();
        let tenant = tenants.entry(namespace.clone()).or_default();
        tenant.was_slow = was_slow;
        // Dropping a worker waits for its process, which must not happen under the lock.
        let replaced = std::mem::replace(&mut tenant.idle_worker, worker);
        drop(tenants);
        drop(replaced);
    }

    /// Reserves memory for a new worker, and starts it.
    pub(super) fn start_worker(
        self: &Arc<Self>,
        artifacts: &[Arc<Artifact>],
        lane_state: &mut LaneState,
    ) -> Result<Worker, FailureKind> {
        let footprint = Footprint::of(artifacts, self.program_bytes);
        let mut reservation = self.child_memory.open(Role::Worker);
        self.reserve(&mut reservation, footprint.most_bytes, lane_state)?;
        Worker::start(artifacts, footprint, reservation, self.command(), |command| self.spawn(command))
    }

    /// Lets a stopped worker run again, once all the memory that it may use is reserved.
    pub(super) fn resume(&self, worker: &mut Worker, lane_state: &mut LaneState) -> Result<(), FailureKind> {
        self.reserve(&mut worker.reservation, worker.footprint.most_bytes, lane_state)?;
        worker.resume();
        Ok(())
    }

    /// Raises `reservation` to `bytes`. The children that hold the memory may need a turn in order to finish, so the
    /// caller's turn is given up during a wait.
    fn reserve(
        &self,
        reservation: &mut Reservation,
        bytes: u64,
        lane_state: &mut LaneState,
    ) -> Result<(), FailureKind> {
        let mut raise = |timeout| reservation.raise(bytes, timeout, || self.end_longest_idle());
        if raise(Duration::ZERO) || lane_state.release_during(|| raise(MEMORY_TIMEOUT)) {
            return Ok(());
        }
        let why =
            format!("the scheduler's memory limit leaves no room for the {} MiB that its worker may take", bytes >> 20);
        Err(FailureKind::Host(why))
    }

    fn spawn(self: &Arc<Self>, command: Command) -> io::Result<Child> {
        let most =
            getrlimit(Resource::Nofile).current.map_or(MAX_IDLE_WORKERS, |files| MAX_IDLE_WORKERS.min(files / 4));
        let idle = self.tenants().values().filter(|tenant| tenant.idle_worker.is_some()).count();
        if idle as u64 >= most {
            self.end_longest_idle();
        }
        let spawner = match self.spawner.get() {
            Some(spawner) => spawner,
            None => {
                let started = self.start_spawner()?;
                self.spawner.get_or_init(|| started)
            }
        };
        let (reply, child) = mpsc::channel();
        let _ = spawner.send((command, reply));
        child.recv().map_err(io::Error::other)?
    }

    /// Starts the thread that spawns workers. Between requests it ends idle workers, and it exits when the pool is
    /// dropped.
    fn start_spawner(self: &Arc<Self>) -> io::Result<Sender<SpawnRequest>> {
        let (spawner, requests) = mpsc::channel::<SpawnRequest>();
        let workers = Arc::downgrade(self);
        let interval = self.idle_time.min(Duration::from_secs(1));
        std::thread::Builder::new().name("workers".into()).spawn(move || {
            loop {
                match requests.recv_timeout(interval) {
                    Ok((mut command, reply)) => drop(reply.send(command.spawn())),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                workers.upgrade().inspect(|workers| workers.end_idle());
            }
        })?;
        Ok(spawner)
    }

    fn end_idle(&self) {
        let mut ended = Vec::new();
        self.tenants().retain(|_, tenant| {
            tenant.artifacts.retain(|artifact| artifact.strong_count() > 0);
            let has_policies = !tenant.artifacts.is_empty();
            let was_slow = tenant.was_slow;
            ended.extend(
                tenant.idle_worker.take_if(|worker| !has_policies || worker.has_idled_out(self.idle_time, was_slow)),
            );
            has_policies
        });
        // A worker with low priority can take long to die, so another thread waits for it while this one spawns new
        // workers.
        if !ended.is_empty() {
            let _ = std::thread::Builder::new().name("ending-workers".into()).spawn(|| drop(ended));
        }
    }

    fn tenants(&self) -> MutexGuard<'_, HashMap<Arc<str>, Tenant>> {
        self.tenants.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
