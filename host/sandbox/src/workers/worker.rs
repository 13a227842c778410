//! One worker process, as the scheduler holds it. Between calls it is stopped, so that it can neither run nor grow.

use std::fs::File;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use rustix::process::{Pid, Signal};

use super::Workers;
use super::artifact::Artifact;
use super::lane::Standing;
use crate::child::{Allowance, WORKER_ARGUMENT};
use crate::failure::FailureKind;
use crate::os::{self, Role};
use crate::protocol::MAX_ARTIFACTS;
use crate::room::Reservation;

/// For wasmtime's records of its components, and for the largest answer to a read.
const WORKING_BYTES: u64 = 48 << 20;
/// How long a call waits for other children to leave its worker room.
const ROOM_PATIENCE: Duration = Duration::from_secs(10);
/// The kernel lets no priority rise again, so a worker that lost its own and is quick once more is soon replaced.
const DEMOTED_IDLE_TIME: Duration = Duration::from_secs(2);
/// A worker keeps its priority while it uses less than this share of one processor.
const FREE_SHARE: f64 = 0.02;
/// It may save up that share to this much, and starts with as much.
const MAX_SAVINGS: Duration = Duration::from_millis(10);

pub struct Worker {
    process: Child,
    pub channel: UnixStream,
    /// In the order in which it was given them.
    artifacts: Vec<Weak<Artifact>>,
    allowance: Allowance,
    /// What it may have put into files in memory, which does not show as its own.
    file_bytes: u64,
    /// All that its limits let it use.
    most_bytes: u64,
    reservation: Reservation,
    stopped: Instant,
    /// The CPU time that it may use before it runs only when nothing else wants to. `None` once it does.
    savings: Option<Duration>,
}

impl Worker {
    /// Starts a worker for the first of `artifacts`, and for those of the others that can be opened.
    pub fn start(
        workers: &Arc<Workers>,
        artifacts: &[Arc<Artifact>],
        standing: &mut Standing,
    ) -> Result<Self, FailureKind> {
        let guest = artifacts.iter().map(|artifact| artifact.memory_budget()).max().unwrap_or(0);
        let initial = artifacts.iter().map(|artifact| artifact.initial_memory().min(guest)).max().unwrap_or(0);
        let instances = artifacts.iter().map(|artifact| artifact.instances()).max().unwrap_or(1);
        let allowance = Allowance { guest, total: WORKING_BYTES + instances * (guest + initial) };
        let sizes = artifacts.iter().map(|artifact| artifact.bytes);
        let file_bytes = sizes.clone().max().unwrap_or(0) * artifacts.len() as u64;
        let most_bytes = workers.program_bytes + allowance.total + sizes.sum::<u64>() + file_bytes;
        let mut reservation = workers.room.open(Role::Worker);
        reserve(workers, &mut reservation, most_bytes, standing)?;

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
        let (process, channel) = spawn(workers, allowance, &files)
            .map_err(|error| FailureKind::Host(format!("its worker cannot be started: {error}")))?;
        Ok(Self {
            process,
            channel,
            artifacts: given,
            allowance,
            file_bytes,
            most_bytes,
            reservation,
            stopped: Instant::now(),
            savings: Some(MAX_SAVINGS),
        })
    }

    /// Where `artifact` is among its own, if it is alive and can run that with all its budget.
    pub fn index_of(&mut self, artifact: &Arc<Artifact>) -> Option<usize> {
        let is_fit = artifact.memory_budget() <= self.allowance.guest && matches!(self.process.try_wait(), Ok(None));
        self.artifacts.iter().position(|own| own.as_ptr() == Arc::as_ptr(artifact)).filter(|_| is_fit)
    }

    pub fn stop(&mut self, workers: &Workers) {
        self.signal(Signal::STOP);
        self.stopped = Instant::now();
        if workers.room.is_limited()
            && let Ok(private_bytes) = os::private_memory(Some(self.process.id()))
        {
            self.reservation.lower(private_bytes + self.file_bytes);
        }
    }

    /// Lets it run again, once there is room for all that it may come to use.
    pub fn resume(&mut self, workers: &Workers, standing: &mut Standing) -> Result<(), FailureKind> {
        reserve(workers, &mut self.reservation, self.most_bytes, standing)?;
        let earned = self.stopped.elapsed().mul_f64(FREE_SHARE);
        self.savings = self.savings.map(|savings| MAX_SAVINGS.min(savings + earned));
        self.signal(Signal::CONT);
        Ok(())
    }

    /// Takes CPU time from its savings. When those are used up, it runs only when nothing else wants to.
    pub fn spend(&mut self, cpu_time: Duration) {
        let Some(savings) = self.savings else { return };
        self.savings = savings.checked_sub(cpu_time);
        if self.savings.is_none() {
            os::run_when_idle(self.process.id());
        }
    }

    pub fn has_priority(&self) -> bool {
        self.savings.is_some()
    }

    pub fn savings(&self) -> Option<Duration> {
        self.savings
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    pub fn idle_since(&self) -> Instant {
        self.stopped
    }

    /// Whether it has been idle for long enough to be ended.
    pub fn is_due(&self, idle_time: Duration, was_slow: bool) -> bool {
        let deserves_priority = !self.has_priority() && !was_slow;
        self.stopped.elapsed() > if deserves_priority { idle_time.min(DEMOTED_IDLE_TIME) } else { idle_time }
    }

    /// Ends a worker that has closed its channel, and words how it had ended.
    pub fn loss(&mut self) -> FailureKind {
        let _ = self.process.kill();
        FailureKind::Worker(self.process.wait().map_or("ended".into(), |status| format!("ended ({status})")))
    }

    /// Its id is still its own: a worker that has been waited for is dropped before it is signalled again.
    fn signal(&self, signal: Signal) {
        let _ = rustix::process::kill_process(Pid::from_child(&self.process), signal);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.loss();
    }
}

/// Those who hold the memory may need the turn in order to finish, so it is not held during a wait.
fn reserve(
    workers: &Workers,
    reservation: &mut Reservation,
    bytes: u64,
    standing: &mut Standing,
) -> Result<(), FailureKind> {
    let mut raise = |patience| reservation.raise(bytes, patience, || workers.end_longest_idle());
    if raise(Duration::ZERO) || standing.aside(|| raise(ROOM_PATIENCE)) {
        return Ok(());
    }
    let why =
        format!("the scheduler's memory limit leaves no room for the {} MiB that its worker may take", bytes >> 20);
    Err(FailureKind::Host(why))
}

fn spawn(workers: &Arc<Workers>, allowance: Allowance, files: &[File]) -> io::Result<(Child, UnixStream)> {
    let (channel, far_end) = UnixStream::pair()?;
    let descriptors: Vec<_> = files.iter().map(File::as_fd).collect();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_ARTIFACTS))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    ancillary.push(SendAncillaryMessage::ScmRights(&descriptors));
    rustix::net::sendmsg(&channel, &[IoSlice::new(&[0])], &mut ancillary, SendFlags::empty())?;
    channel.set_nonblocking(true)?;

    let mut command = workers.command();
    let numbers = [std::process::id().into(), allowance.guest, allowance.total];
    command.arg(WORKER_ARGUMENT).args(numbers.map(|number| number.to_string()));
    command.stdin(OwnedFd::from(far_end)).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((workers.spawn(command)?, channel))
}
