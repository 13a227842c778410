//! The scheduler's side of workers: the confined processes in which tenants' policies run, one for each namespace.
//!
//! ```text
//! a call -> a turn in a lane -> the namespace's worker, woken or started -> requests, served by whoever has the cluster
//!        -> the worker is stopped again, and ended once it has been idle for long
//! ```
//!
//! Nothing that a worker sends is trusted, and nothing that it does or fails to do costs more than that one call.

mod artifact;
mod background;
mod code;
mod lane;
mod service;
mod supervisor;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod worker;

use std::collections::HashMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use rustix::process::{Resource, getrlimit};

pub use self::artifact::{Artifact, Place};
pub use self::background::{BackgroundCall, Progress};
pub use self::code::TenantCode;
use self::lane::Lane;
pub use self::lane::{Pace, Turn};
use self::worker::Worker;
use crate::engine::Layout;
use crate::os::{self, Role};
use crate::protocol::MAX_ARTIFACTS;
use crate::room::Room;

/// What a child maps before it limits itself, besides its program: libraries, a stack, and the allocator's first arena.
const START_BYTES: u64 = 48 << 20;
/// Each is a process and an open file. Beyond this many, or a quarter of the limit on open files, the longest idle ends.
const MAX_IDLE_WORKERS: u64 = 256;

type SpawnOrder = (Command, Sender<io::Result<Child>>);

pub struct Workers {
    pub program: PathBuf,
    /// The memory that any child may come to use besides what it is allowed for its job.
    pub program_bytes: u64,
    pub room: Arc<Room>,
    /// By `Pace as usize`.
    lanes: [Lane; 3],
    idle_time: Duration,
    tenants: Mutex<HashMap<Arc<str>, Tenant>>,
    /// The kernel ends a worker with the thread that started it, so one lasting thread starts them all.
    starter: OnceLock<Sender<SpawnOrder>>,
}

#[derive(Default)]
struct Tenant {
    artifacts: Vec<Weak<Artifact>>,
    idle_worker: Option<Worker>,
    was_slow: bool,
}

impl Workers {
    pub fn new(program: PathBuf, memory_limit: Option<u64>, idle_time: Duration) -> Arc<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let slow_cores = os::cores_for_slow_work();
        Arc::new(Self {
            program_bytes: START_BYTES + std::fs::metadata(&program).map_or(0, |file| file.len()),
            program,
            room: Room::new(memory_limit),
            lanes: [cores.clamp(4, 16), slow_cores, slow_cores].map(Lane::new),
            idle_time,
            tenants: Mutex::default(),
            starter: OnceLock::new(),
        })
    }

    /// The start of a command for a worker or a compiler.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // The allocator would otherwise reserve a gibibyte before the limit is set, and then be free to fill it.
        command.env_clear().env("MIMALLOC_ARENA_RESERVE", "32MiB");
        // A terminal's signals are for the scheduler alone, and a stopped member can get a whole group hung up on.
        command.arg0("wasched").process_group(0);
        command
    }

    /// Whose share of memory a compiler may use. Without tenants there are no workers to leave room for, so it has theirs.
    pub fn role_of_compiler(&self, layout: Layout) -> Role {
        if layout == Layout::Scheduler && self.tenants().is_empty() { Role::Worker } else { Role::Compiler }
    }

    /// Waits for a turn.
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

    /// Has the namespace's next worker load `artifact` along with the one that it is started for.
    fn enlist(&self, artifact: &Arc<Artifact>) {
        let mut tenants = self.tenants();
        let artifacts = &mut tenants.entry(artifact.namespace.clone()).or_default().artifacts;
        artifacts.retain(|other| other.upgrade().is_some_and(|other| !Arc::ptr_eq(&other, artifact)));
        artifacts.push(Arc::downgrade(artifact));
    }

    /// `artifact`, and then the newest of its namespace's others.
    fn with_siblings(&self, artifact: &Arc<Artifact>) -> Vec<Arc<Artifact>> {
        let tenants = self.tenants();
        let enlisted = tenants.get(&artifact.namespace).into_iter().flat_map(|tenant| tenant.artifacts.iter().rev());
        let siblings = enlisted.filter_map(Weak::upgrade).filter(|other| !Arc::ptr_eq(other, artifact));
        [artifact.clone()].into_iter().chain(siblings).take(MAX_ARTIFACTS).collect()
    }

    /// The lane in which a namespace's next call starts.
    fn pace_of(&self, namespace: &str) -> Pace {
        let pace =
            |tenant: &Tenant| Pace::of(tenant.was_slow, tenant.idle_worker.as_ref().is_none_or(Worker::has_priority));
        self.tenants().get(namespace).map_or(Pace::Quick, pace)
    }

    fn take_idle(&self, namespace: &str) -> Option<Worker> {
        self.tenants().get_mut(namespace)?.idle_worker.take()
    }

    /// Notes the end of a call. `worker` is stopped, or `None` if it is of no more use.
    fn put_back(&self, namespace: &Arc<str>, worker: Option<Worker>, was_slow: bool) {
        let mut tenants = self.tenants();
        let tenant = tenants.entry(namespace.clone()).or_default();
        tenant.was_slow = was_slow;
        // Ending a worker waits for it, which must not be done under the lock.
        let replaced = std::mem::replace(&mut tenant.idle_worker, worker);
        drop(tenants);
        drop(replaced);
    }

    fn spawn(self: &Arc<Self>, command: Command) -> io::Result<Child> {
        let most =
            getrlimit(Resource::Nofile).current.map_or(MAX_IDLE_WORKERS, |files| MAX_IDLE_WORKERS.min(files / 4));
        let idle = self.tenants().values().filter(|tenant| tenant.idle_worker.is_some()).count();
        if idle as u64 >= most {
            self.end_longest_idle();
        }
        let starter = match self.starter.get() {
            Some(starter) => starter,
            None => {
                let started = self.start_starter()?;
                self.starter.get_or_init(|| started)
            }
        };
        let (reply, child) = mpsc::channel();
        let _ = starter.send((command, reply));
        child.recv().map_err(io::Error::other)?
    }

    /// Between orders, the same thread ends idle workers. It ends when `self` is dropped.
    fn start_starter(self: &Arc<Self>) -> io::Result<Sender<SpawnOrder>> {
        let (starter, orders) = mpsc::channel::<SpawnOrder>();
        let workers = Arc::downgrade(self);
        let interval = self.idle_time.min(Duration::from_secs(1));
        std::thread::Builder::new().name("workers".into()).spawn(move || {
            loop {
                match orders.recv_timeout(interval) {
                    Ok((mut command, reply)) => drop(reply.send(command.spawn())),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                workers.upgrade().inspect(|workers| workers.end_idle());
            }
        })?;
        Ok(starter)
    }

    fn end_idle(&self) {
        let mut ended = Vec::new();
        self.tenants().retain(|_, tenant| {
            tenant.artifacts.retain(|artifact| artifact.strong_count() > 0);
            let has_policies = !tenant.artifacts.is_empty();
            let was_slow = tenant.was_slow;
            ended.extend(tenant.idle_worker.take_if(|worker| !has_policies || worker.is_due(self.idle_time, was_slow)));
            has_policies
        });
        // A worker of low priority can take long to die, and others are waiting to be started.
        if !ended.is_empty() {
            let _ = std::thread::Builder::new().name("ending-workers".into()).spawn(|| drop(ended));
        }
    }

    fn tenants(&self) -> MutexGuard<'_, HashMap<Arc<str>, Tenant>> {
        self.tenants.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
