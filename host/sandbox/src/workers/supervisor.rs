//! Watches a worker during one call: its CPU time, whether it hangs, and which lane it belongs in.
//!
//! A *lane* limits how many workers run at once, each for a turn. Short calls have a lane of their own, so that slow
//! tenants do not delay them. A *request* is a message in which the worker asks the scheduler for a read of the cluster.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use serde::Serialize;

use super::lane::{LaneState, Pace};
use super::pool::WorkerPool;
use super::worker::Worker;
use crate::failure::FailureKind;
use crate::os;
use crate::protocol::{self, FromWorker};

/// A call that has taken this long, in the worker and in serving its reads, moves to the slow lane.
const QUICK_TIME: Duration = Duration::from_millis(10);
/// In the slow lane, a worker is paused for this many times as long as the scheduler spent serving its reads.
const PAUSE_PER_SERVING: u32 = 9;
/// Shorter pauses accumulate until they reach this length.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
/// The scheduler's overhead for a request besides the read itself: waking up, and one pass through its loop.
const WAKING_TIME: Duration = Duration::from_micros(10);
/// A request costs a worker some system calls that fuel does not count, so each request adds this to the call's time
/// limit.
const GRACE_PER_REQUEST: Duration = Duration::from_micros(50);
/// The most that requests can add to the time limit.
const MAX_GRACE: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const SHORTEST_POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A well-behaved worker never sleeps while the scheduler waits for it, so one that sleeps this long is hung.
const MAX_ASLEEP: Duration = Duration::from_millis(200);
/// A worker has a low priority, so on a busy machine it may take this much longer than its CPU time.
const MAX_STARVATION: Duration = Duration::from_secs(30);

/// The time that a call has taken so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu_time: Duration,
    /// The time that the scheduler has spent on the call's reads.
    pub serving: Duration,
    /// For how long the worker has been found asleep.
    pub asleep: Duration,
}

impl Usage {
    pub fn total(&self) -> Duration {
        self.cpu_time + self.serving + self.asleep
    }

    pub fn is_slow(&self) -> bool {
        self.total() > QUICK_TIME
    }
}

pub struct Supervisor<'a, 'w> {
    workers: &'w WorkerPool,
    worker: &'a mut Worker,
    lane_state: &'a mut LaneState<'w>,
    max_cpu_time: Duration,
    /// The worker's CPU time at the last check.
    cpu_clock: Duration,
    grace: Duration,
    pause_owed: Duration,
    waited: Duration,
    waited_at_last_sample: Duration,
    pub usage: Usage,
}

impl<'a, 'w> Supervisor<'a, 'w> {
    pub fn new(
        workers: &'w WorkerPool,
        worker: &'a mut Worker,
        lane_state: &'a mut LaneState<'w>,
        max_cpu_time: Duration,
    ) -> Self {
        let cpu_clock = os::cpu_time(worker.id()).unwrap_or_default();
        Self {
            workers,
            worker,
            lane_state,
            max_cpu_time,
            cpu_clock,
            grace: Duration::ZERO,
            pause_owed: Duration::ZERO,
            waited: Duration::ZERO,
            waited_at_last_sample: Duration::ZERO,
            usage: Usage::default(),
        }
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<(), FailureKind> {
        protocol::send(self, message).map_err(|error| self.failure(error))
    }

    pub fn receive(&mut self, max_bytes: usize) -> Result<FromWorker, FailureKind> {
        let bytes = protocol::receive(self, max_bytes).map_err(|error| self.failure(error))?;
        let message = protocol::decode(&bytes)?;
        self.check_time()?;
        Ok(message)
    }

    /// Counts the time that the scheduler has spent on the worker's requests, and pauses a slow worker so that it gets
    /// only a small share of the scheduler's time.
    pub fn throttle(&mut self, serving: Duration) -> Result<(), FailureKind> {
        let serving = serving + WAKING_TIME;
        self.usage.serving += serving;
        self.grace = MAX_GRACE.min(self.grace + GRACE_PER_REQUEST);
        if let LaneState::InLane(Pace::Slow, _) = self.lane_state {
            self.pause_owed += serving * PAUSE_PER_SERVING;
        }
        if self.pause_owed >= SHORTEST_PAUSE {
            let pause = std::mem::take(&mut self.pause_owed);
            self.worker.pause();
            self.lane_state.release_during(|| std::thread::sleep(pause));
            self.workers.resume(self.worker, self.lane_state)?;
        }
        self.change_lanes()
    }

    /// Fails if the worker has made the kernel hold large page tables, which its memory limit does not count.
    pub fn check_page_tables(&self) -> Result<(), FailureKind> {
        if os::exceeds_page_table_limit(self.worker.id()) {
            return Err(FailureKind::Worker("took too much of the kernel's memory".into()));
        }
        Ok(())
    }

    fn check_time(&mut self) -> Result<(), FailureKind> {
        // A worker that has exited has no clock. The next use of its channel reports the exit.
        let clock = os::cpu_time(self.worker.id()).unwrap_or(self.cpu_clock);
        let used = clock.saturating_sub(std::mem::replace(&mut self.cpu_clock, clock));
        self.usage.cpu_time += used;
        if let LaneState::InLane(..) = self.lane_state {
            self.worker.spend(used);
        }
        if self.usage.cpu_time + self.usage.serving > self.max_cpu_time + self.grace {
            return Err(FailureKind::OutOfTime(self.max_cpu_time));
        }
        if self.usage.asleep > MAX_ASLEEP {
            return Err(FailureKind::Worker("hung".into()));
        }
        if self.waited > self.max_cpu_time + MAX_STARVATION {
            return Err(FailureKind::Host("its worker got no processor time".into()));
        }
        Ok(())
    }

    fn change_lanes(&mut self) -> Result<(), FailureKind> {
        let LaneState::InLane(pace, turn) = &*self.lane_state else { return Ok(()) };
        let next_pace = Pace::of(self.usage.is_slow(), self.worker.has_priority()).max(*pace);
        if next_pace == *pace && !turn.is_over() {
            return Ok(());
        }
        self.worker.pause();
        // Drop the current turn before waiting for the next one. `Exempt` only fills the place meanwhile.
        *self.lane_state = LaneState::Exempt;
        *self.lane_state = LaneState::InLane(next_pace, self.workers.enter(next_pace));
        self.workers.resume(self.worker, self.lane_state)
    }

    /// Waits briefly for the channel to become ready. Fails if the worker has exceeded a limit.
    fn wait(&mut self, readiness: PollFlags) -> Result<(), FailureKind> {
        self.sample(readiness)?;
        let interval = self.worker.cpu_credit().unwrap_or(POLL_INTERVAL).clamp(SHORTEST_POLL_INTERVAL, POLL_INTERVAL);
        let timeout = Timespec { tv_sec: 0, tv_nsec: interval.subsec_nanos().into() };
        let began = Instant::now();
        let _ = self.poll(readiness, timeout);
        // Any time beyond the interval passed while the scheduler itself was stopped or starved.
        self.waited += began.elapsed().min(interval);
        self.check_time()?;
        self.change_lanes()
    }

    /// Samples the worker's state before a wait. Samples are timed by the sum of all waits, which also catches a worker
    /// that sends a byte just before each wait would end.
    fn sample(&mut self, readiness: PollFlags) -> Result<(), FailureKind> {
        let since_last_sample = self.waited - self.waited_at_last_sample;
        if since_last_sample < POLL_INTERVAL {
            return Ok(());
        }
        self.waited_at_last_sample = self.waited;
        let is_asleep = os::is_runnable(self.worker.id()).is_ok_and(|is_runnable| !is_runnable);
        // A well-behaved worker may have sent its message, and fallen asleep, since the channel was last tried.
        let at_once = Timespec { tv_sec: 0, tv_nsec: 0 };
        if is_asleep && self.poll(readiness, at_once) == Ok(0) {
            self.usage.asleep += since_last_sample;
        }
        self.check_page_tables()
    }

    fn poll(&self, readiness: PollFlags, timeout: Timespec) -> rustix::io::Result<usize> {
        rustix::event::poll(&mut [PollFd::new(&self.worker.channel, readiness)], Some(&timeout))
    }

    fn when_ready<T>(
        &mut self,
        readiness: PollFlags,
        mut transfer: impl FnMut(&mut Worker) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            match transfer(self.worker) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    self.wait(readiness).map_err(io::Error::other)?
                }
                result => return result,
            }
        }
    }

    /// The exceeded limit that `error` carries. Any other error means a broken channel, so the worker is killed.
    fn failure(&mut self, error: io::Error) -> FailureKind {
        error.downcast().unwrap_or_else(|_| self.worker.kill())
    }
}

impl Read for Supervisor<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, |worker| worker.channel.read(buffer))
    }
}

impl Write for Supervisor<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::OUT, |worker| worker.channel.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
