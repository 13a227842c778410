//! Collects the driver's writes and decisions on the scheduling thread, and queues them for the writer.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use wasched_driver::{Driver, Report};

use super::backlog::{Backlog, Health, Item, Snapshot};
use super::writer::Writer;
use crate::format::{Decision, Entry, Event, PodId};

/// An idle scheduler writes an entry this often, which tells a reader up to when the journal is complete.
const IDLE_SECONDS: i64 = 10;

/// Records a driver's decisions while it leads. No method but [`finish`](Self::finish) waits for the disk.
pub struct Recorder {
    backlog: Arc<Backlog>,
    /// This channel disconnects when the writer's thread ends.
    writer_ended: mpsc::Receiver<()>,
    is_following: bool,
    policy_sets: u64,
    /// The time of the driver's next step.
    now: i64,
    last_entry: i64,
}

impl Recorder {
    /// Starts the writer's thread. The files in `directory` will take at most `max_bytes`. Disk errors are logged and
    /// retried.
    pub fn start(directory: PathBuf, max_bytes: u64) -> std::io::Result<Self> {
        let backlog = Arc::<Backlog>::default();
        let writer = Writer::new(directory, max_bytes, backlog.clone());
        let (alive, writer_ended) = mpsc::channel();
        std::thread::Builder::new().name("recorder".into()).spawn(move || {
            let _alive = alive;
            writer.run();
        })?;
        Ok(Self { backlog, writer_ended, is_following: false, policy_sets: 0, now: 0, last_entry: 0 })
    }

    /// The state of the recording, for metrics.
    pub fn health(&self) -> Arc<Health> {
        self.backlog.health.clone()
    }

    /// Records changes to the cluster and the policies. Call it right before each of the driver's steps, after passing
    /// all earlier reports to [`note`](Self::note).
    pub fn follow(&mut self, driver: &mut Driver) {
        self.now = driver.unix_second();
        if !driver.is_leading() {
            driver.track_writes(false);
            return self.stop();
        }
        if !self.is_following && !driver.may_schedule() {
            return;
        }
        if self.backlog.wants_snapshot.swap(false, Relaxed) || !self.is_following {
            return self.take_snapshot(driver);
        }
        let writes = driver.take_writes();
        if !writes.is_empty() {
            self.backlog.push(Item::Writes(writes));
        }
        if std::mem::replace(&mut self.policy_sets, driver.policy_sets()) != driver.policy_sets() {
            self.backlog.push(Item::Policies(self.now, driver.scheduler().policies().clone()));
        }
        if self.now >= self.last_entry + IDLE_SECONDS {
            self.add(Event::Idle);
        }
    }

    /// Records one of the driver's reports.
    pub fn note(&mut self, report: &Report) {
        if !self.is_following {
            return;
        }
        self.add(match report {
            Report::Decided { pod, spared, decision } => Event::Decided(Box::new(Decision::new(pod, spared, decision))),
            Report::Bound { pod, .. } => Event::Bound(PodId::of(pod)),
            Report::Undone { pod, message } => Event::Undone(PodId::of(pod), message.clone()),
            Report::Evicted { victim, preemptor } => Event::Evicted(PodId::of(victim), PodId::of(preemptor)),
            Report::Rechecked { .. }
            | Report::AttemptEnded { .. }
            | Report::Gang(_)
            | Report::EventDropped
            | Report::DoubleAllocation => return,
        });
    }

    /// Ends the recording, and waits at most this long for the rest of it to be written.
    pub fn finish(mut self, timeout: Duration) {
        self.stop();
        self.backlog.close();
        let _ = self.writer_ended.recv_timeout(timeout);
    }

    fn take_snapshot(&mut self, driver: &mut Driver) {
        driver.track_writes(true);
        self.is_following = true;
        self.policy_sets = driver.policy_sets();
        self.last_entry = self.now;
        let scheduler = driver.scheduler();
        self.backlog.push(Item::Snapshot(Box::new(Snapshot {
            time: self.now,
            objects: driver.cluster().all_objects().cloned().collect(),
            seed: scheduler.options().seed,
            profiles: scheduler.profiles().to_vec(),
            policies: scheduler.policies().clone(),
        })));
    }

    fn add(&mut self, event: Event) {
        self.last_entry = self.now;
        self.backlog.push(Item::Entry(Entry(self.now, event)));
    }

    fn stop(&mut self) {
        if std::mem::take(&mut self.is_following) {
            self.backlog.push(Item::Stopped(self.now));
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.backlog.close();
    }
}
