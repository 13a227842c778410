//! Watches a worker during one call: its CPU time, whether it hangs, and which lane it belongs in.

use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use serde::Serialize;

use super::Workers;
use super::lane::{Pace, Standing};
use super::worker::Worker;
use crate::failure::FailureKind;
use crate::os;
use crate::protocol::{self, FromWorker};

/// A call that has taken this long, in the worker and in serving its reads, moves to the slow lane.
const QUICK_TIME: Duration = Duration::from_millis(10);
/// In the slow lane, each serving of reads is followed by a pause this many times as long.
const PAUSE_PER_SERVING: u32 = 9;
/// Shorter pauses are put together.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
/// What a request costs the scheduler besides the read itself: it is woken, and goes once round its loop.
const WAKING_TIME: Duration = Duration::from_micros(10);
/// A request costs a worker some system calls, which fuel does not pay for. So each adds this to the call's time...
const GRACE_PER_REQUEST: Duration = Duration::from_micros(50);
/// ... up to this much in all.
const MAX_GRACE: Duration = Duration::from_secs(1);
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
const SHORTEST_LOOK_INTERVAL: Duration = Duration::from_millis(1);
/// An honest worker never sleeps while the scheduler waits for it.
const MAX_ASLEEP: Duration = Duration::from_millis(200);
/// A worker has a low priority, so on a busy machine it may take this much longer than its CPU time.
const MAX_STARVATION: Duration = Duration::from_secs(30);

/// What a call has taken so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub cpu_time: Duration,
    /// What the scheduler has spent on its reads.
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
    workers: &'w Workers,
    worker: &'a mut Worker,
    standing: &'a mut Standing<'w>,
    max_cpu_time: Duration,
    /// The worker's CPU time at the last look.
    cpu_clock: Duration,
    grace: Duration,
    pause_owed: Duration,
    waited: Duration,
    waited_at_last_look: Duration,
    pub usage: Usage,
}

impl<'a, 'w> Supervisor<'a, 'w> {
    pub fn new(
        workers: &'w Workers,
        worker: &'a mut Worker,
        standing: &'a mut Standing<'w>,
        max_cpu_time: Duration,
    ) -> Self {
        let cpu_clock = os::cpu_time(worker.id()).unwrap_or_default();
        Self {
            workers,
            worker,
            standing,
            max_cpu_time,
            cpu_clock,
            grace: Duration::ZERO,
            pause_owed: Duration::ZERO,
            waited: Duration::ZERO,
            waited_at_last_look: Duration::ZERO,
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

    /// Counts the time that the scheduler has spent on the worker's requests, and keeps that to a small share.
    pub fn pace(&mut self, serving: Duration) -> Result<(), FailureKind> {
        let serving = serving + WAKING_TIME;
        self.usage.serving += serving;
        self.grace = MAX_GRACE.min(self.grace + GRACE_PER_REQUEST);
        if let Standing::InLane(Pace::Slow, _) = self.standing {
            self.pause_owed += serving * PAUSE_PER_SERVING;
        }
        if self.pause_owed >= SHORTEST_PAUSE {
            let pause = std::mem::take(&mut self.pause_owed);
            self.worker.stop(self.workers);
            self.standing.aside(|| std::thread::sleep(pause));
            self.worker.resume(self.workers, self.standing)?;
        }
        self.change_lanes()
    }

    pub fn check_page_tables(&self) -> Result<(), FailureKind> {
        if os::hoards_page_tables(self.worker.id()) {
            return Err(FailureKind::Worker("took too much of the kernel's memory".into()));
        }
        Ok(())
    }

    fn check_time(&mut self) -> Result<(), FailureKind> {
        // The clock of a worker that has ended is gone, and its channel shows that.
        let clock = os::cpu_time(self.worker.id()).unwrap_or(self.cpu_clock);
        let used = clock.saturating_sub(std::mem::replace(&mut self.cpu_clock, clock));
        self.usage.cpu_time += used;
        if let Standing::InLane(..) = self.standing {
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
        let Standing::InLane(pace, turn) = &*self.standing else { return Ok(()) };
        let next_pace = Pace::of(self.usage.is_slow(), self.worker.has_priority()).max(*pace);
        if next_pace == *pace && !turn.is_over() {
            return Ok(());
        }
        self.worker.stop(self.workers);
        // One turn is given up before the wait for the next.
        *self.standing = Standing::Awaited;
        *self.standing = Standing::InLane(next_pace, self.workers.enter(next_pace));
        self.worker.resume(self.workers, self.standing)
    }

    /// Returns when the channel may be ready, or with the reason why the worker is given up.
    fn wait(&mut self, readiness: PollFlags) -> Result<(), FailureKind> {
        self.look(readiness)?;
        let interval = self.worker.savings().unwrap_or(LOOK_INTERVAL).clamp(SHORTEST_LOOK_INTERVAL, LOOK_INTERVAL);
        let timeout = Timespec { tv_sec: 0, tv_nsec: interval.subsec_nanos().into() };
        let began = Instant::now();
        let _ = self.poll(readiness, timeout);
        // Any more is time for which the scheduler itself was stopped or starved.
        self.waited += began.elapsed().min(interval);
        self.check_time()?;
        self.change_lanes()
    }

    /// Samples what the worker is doing, before a wait. Going by the sum of the waits also catches a worker that sends
    /// a byte just before each would end.
    fn look(&mut self, readiness: PollFlags) -> Result<(), FailureKind> {
        let since_last_look = self.waited - self.waited_at_last_look;
        if since_last_look < LOOK_INTERVAL {
            return Ok(());
        }
        self.waited_at_last_look = self.waited;
        let is_asleep = os::is_runnable(self.worker.id()).is_ok_and(|is_runnable| !is_runnable);
        // An honest worker may have done its part, and fallen asleep, since the channel was last tried.
        let at_once = Timespec { tv_sec: 0, tv_nsec: 0 };
        if is_asleep && self.poll(readiness, at_once) == Ok(0) {
            self.usage.asleep += since_last_look;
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

    fn failure(&mut self, error: io::Error) -> FailureKind {
        error.downcast().unwrap_or_else(|_| self.worker.loss())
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
