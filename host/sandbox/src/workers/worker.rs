//! The scheduler's handle to one worker process. Between calls the process is stopped, so that it can neither run nor
//! grow.
//!
//! A worker starts from a fresh copy of the program, with one socket to the scheduler and no environment except one
//! setting of the allocator. Its address space is limited, and it is killed if its page tables exceed 16 MiB. The
//! kernel kills it when the scheduler ends, and the worker cannot undo that.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Signal};

use super::artifact::Artifact;
use crate::child::{MemoryLimits, WORKER_ARGUMENT};
use crate::child_memory::Reservation;
use crate::failure::FailureKind;
use crate::os;
use crate::protocol::MAX_ARTIFACTS;

/// Memory for wasmtime's data about the worker's components, and for the largest answer to a read.
const WORKING_BYTES: u64 = 48 << 20;
/// An unprivileged process cannot raise a priority again. So a worker that has lost its priority, and whose calls are
/// quick again, is replaced after this much idle time.
const DEMOTED_IDLE_TIME: Duration = Duration::from_secs(2);
/// A worker keeps its priority while it uses less than this share of one processor.
const FREE_SHARE: f64 = 0.02;
/// A worker can save up its unused share as CPU credit, up to this much, and starts with this much.
const MAX_CPU_CREDIT: Duration = Duration::from_millis(10);

/// The memory that a worker for some artifacts needs.
pub struct Footprint {
    memory_limits: MemoryLimits,
    /// The most that the worker may have written to memfds, which does not show in its private memory.
    file_bytes: u64,
    /// The most memory that the worker's limits let it use.
    pub most_bytes: u64,
}

impl Footprint {
    pub fn of(artifacts: &[Arc<Artifact>], program_bytes: u64) -> Self {
        let guest = artifacts.iter().map(|artifact| artifact.memory_budget()).max().unwrap_or(0);
        let initial = artifacts.iter().map(|artifact| artifact.initial_memory().min(guest)).max().unwrap_or(0);
        let instances = artifacts.iter().map(|artifact| artifact.instances()).max().unwrap_or(1);
        let memory_limits = MemoryLimits { guest, total: WORKING_BYTES + instances * (guest + initial) };
        let sizes = artifacts.iter().map(|artifact| artifact.bytes);
        let file_bytes = sizes.clone().max().unwrap_or(0) * artifacts.len() as u64;
        let most_bytes = program_bytes + memory_limits.total + sizes.sum::<u64>() + file_bytes;
        Self { memory_limits, file_bytes, most_bytes }
    }
}

pub struct Worker {
    process: Child,
    pub channel: UnixStream,
    /// The worker's artifacts, in the order in which it received them.
    artifacts: Vec<Weak<Artifact>>,
    pub footprint: Footprint,
    pub reservation: Reservation,
    stopped: Instant,
    /// The CPU time that the worker may still use before it loses its priority. `None` once it has.
    cpu_credit: Option<Duration>,
}

impl Worker {
    /// Starts a worker for the first of `artifacts`, and for those of the others that can be opened.
    ///
    /// `reservation` must cover the `footprint`. `spawn` is given `command` with the worker's arguments and channel
    /// added.
    pub fn start(
        artifacts: &[Arc<Artifact>],
        footprint: Footprint,
        reservation: Reservation,
        command: Command,
        spawn: impl FnOnce(Command) -> io::Result<Child>,
    ) -> Result<Self, FailureKind> {
        let mut files = Vec::new();
        let mut given = Vec::new();
        for artifact in artifacts {
            match artifact.open() {
                Ok(file) => files.push(file),
                Err(error) if files.is_empty() => {
                    return Err(FailureKind::Host(format!("its compiled code cannot be opened: {error}")));
                }
                Err(_) => continue,
            }
            given.push(Arc::downgrade(artifact));
        }
        let (process, channel) = spawn_with_channel(command, footprint.memory_limits, &files, spawn)
            .map_err(|error| FailureKind::Host(format!("its worker cannot be started: {error}")))?;
        Ok(Self {
            process,
            channel,
            artifacts: given,
            footprint,
            reservation,
            stopped: Instant::now(),
            cpu_credit: Some(MAX_CPU_CREDIT),
        })
    }

    /// The index of `artifact` among the worker's files. `None` if the worker lacks it, has exited, or has too little
    /// memory for its budget.
    pub fn index_of(&mut self, artifact: &Arc<Artifact>) -> Option<usize> {
        let is_fit = artifact.memory_budget() <= self.footprint.memory_limits.guest
            && matches!(self.process.try_wait(), Ok(None));
        self.artifacts.iter().position(|own| own.as_ptr() == Arc::as_ptr(artifact)).filter(|_| is_fit)
    }

    /// Stops the process, and shrinks its reservation to the memory that it is using.
    pub fn pause(&mut self) {
        self.signal(Signal::STOP);
        self.stopped = Instant::now();
        if self.reservation.is_limited()
            && let Ok(private_bytes) = os::private_memory(Some(self.process.id()))
        {
            self.reservation.lower(private_bytes + self.footprint.file_bytes);
        }
    }

    /// Lets the process run again. The caller must first raise the reservation to `Footprint::most_bytes`.
    pub fn resume(&mut self) {
        let earned = self.stopped.elapsed().mul_f64(FREE_SHARE);
        self.cpu_credit = self.cpu_credit.map(|cpu_credit| MAX_CPU_CREDIT.min(cpu_credit + earned));
        self.signal(Signal::CONT);
    }

    /// Subtracts CPU time from the worker's credit. When that is used up, the worker runs only when no other process
    /// wants to.
    pub fn spend(&mut self, cpu_time: Duration) {
        let Some(cpu_credit) = self.cpu_credit else { return };
        self.cpu_credit = cpu_credit.checked_sub(cpu_time);
        if self.cpu_credit.is_none() {
            os::run_when_idle(self.process.id());
        }
    }

    pub fn has_priority(&self) -> bool {
        self.cpu_credit.is_some()
    }

    pub fn cpu_credit(&self) -> Option<Duration> {
        self.cpu_credit
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn idle_since(&self) -> Instant {
        self.stopped
    }

    /// Whether the worker has been idle for long enough to be ended.
    pub fn has_idled_out(&self, idle_time: Duration, was_slow: bool) -> bool {
        let deserves_priority = !self.has_priority() && !was_slow;
        self.stopped.elapsed() > if deserves_priority { idle_time.min(DEMOTED_IDLE_TIME) } else { idle_time }
    }

    /// Kills the process if it still runs, waits for it, and returns a failure that gives its exit status.
    pub fn kill(&mut self) -> FailureKind {
        let _ = self.process.kill();
        FailureKind::Worker(self.process.wait().map_or("ended".into(), |status| format!("ended ({status})")))
    }

    /// The process id cannot have been reused, because a worker that has been waited for is dropped before it is
    /// signalled again.
    fn signal(&self, signal: Signal) {
        let _ = rustix::process::kill_process(Pid::from_child(&self.process), signal);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Starts the process with a socket as its standard input, on which `files` are already waiting.
fn spawn_with_channel(
    mut command: Command,
    memory_limits: MemoryLimits,
    files: &[File],
    spawn: impl FnOnce(Command) -> io::Result<Child>,
) -> io::Result<(Child, UnixStream)> {
    let (channel, far_end) = UnixStream::pair()?;
    let descriptors: Vec<_> = files.iter().map(File::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_ARTIFACTS))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(&channel, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::empty())?;
    channel.set_nonblocking(true)?;

    let numbers = [std::process::id().into(), memory_limits.guest, memory_limits.total];
    command.arg(WORKER_ARGUMENT).args(numbers.map(|number| number.to_string()));
    command.stdin(OwnedFd::from(far_end)).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((spawn(command)?, channel))
}
