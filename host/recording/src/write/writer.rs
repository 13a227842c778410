//! The writer's thread, which rotates segments and recovers from disk errors.
//!
//! ```text
//!                  snapshot                     it is full: a snapshot is asked for, and ends it
//! no segment ---------------------> segment open ---------------------------------------------\
//!     ^                               |    ^                                                   |
//!     \-- a write fails, items are ---/    \---------------------------------------------------/
//!         dropped, or the replica stops
//! ```

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use wasched_engine::Backoff;

use super::backlog::{Backlog, Item, Snapshot};
use super::directory::Directory;
use super::segment::Segment;

/// A process that is killed loses at most this much of its recording. A machine that crashes also loses what its kernel
/// had not written.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
/// The pause before recording is tried again after a failure. It grows, because each try costs a snapshot.
const RETRY_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(60) };

pub struct Writer {
    path: PathBuf,
    max_bytes: u64,
    backlog: Arc<Backlog>,
    segment: Option<Segment>,
    /// A snapshot has been asked for to end the open segment.
    is_rotating: bool,
    /// Why there is no open segment.
    gap: String,
    /// The decisions that have been made since a segment was last open.
    missed: u64,
    /// After a failure, when to ask for a snapshot.
    retry: Option<Instant>,
    /// The failures since a segment was last filled.
    failures: u32,
}

impl Writer {
    pub fn new(path: PathBuf, max_bytes: u64, backlog: Arc<Backlog>) -> Self {
        Self {
            path,
            max_bytes,
            backlog,
            segment: None,
            is_rotating: false,
            gap: "this replica was not running, or not leading".into(),
            missed: 0,
            retry: None,
            failures: 0,
        }
    }

    pub fn run(mut self) {
        loop {
            let (items, is_last) = self.backlog.take_after(FLUSH_INTERVAL);
            items.into_iter().for_each(|item| self.take(item));
            self.write(Segment::flush);
            if is_last {
                return;
            }
            let is_full = self.segment.as_ref().is_some_and(Segment::is_full);
            let is_due = self.retry.take_if(|retry| *retry <= Instant::now()).is_some();
            if is_due || is_full && !std::mem::replace(&mut self.is_rotating, true) {
                self.backlog.wants_snapshot.store(true, Relaxed);
            }
            let health = &self.backlog.health;
            health.is_recording.store(self.segment.is_some(), Relaxed);
            if let Some(segment) = &self.segment {
                health.bytes.store(segment.bytes_in_directory(), Relaxed);
            }
        }
    }

    fn take(&mut self, item: Item) {
        match item {
            Item::Snapshot(snapshot) => self.begin(&snapshot),
            Item::Dropped(decisions) => {
                self.missed += decisions;
                self.fail(&io::Error::other("the disk is too slow"));
            }
            Item::Stopped(time) => {
                self.write(|segment| segment.end(time));
                if self.segment.take().is_some() {
                    self.gap = "this replica was not leading".into();
                }
            }
            item if self.segment.is_none() => self.miss(item.decisions()),
            Item::Writes(writes) => self.write(|segment| segment.add_writes(writes)),
            Item::Policies(time, set) => self.write(|segment| segment.add_policies(time, &set)),
            Item::Entry(entry) => self.write(|segment| segment.add_entry(entry)),
        }
    }

    fn begin(&mut self, snapshot: &Snapshot) {
        self.write(|segment| segment.end(snapshot.time));
        // Dropping the old segment also unlocks the directory.
        let is_rotation = self.segment.take().is_some();
        let gap = match self.missed {
            _ if is_rotation => None,
            0 => Some(self.gap.clone()),
            missed => Some(format!("{}; decisions not recorded: {missed}", self.gap)),
        };
        let begun = Directory::open(&self.path, self.max_bytes);
        match begun.and_then(|directory| Segment::begin(directory, snapshot, gap)) {
            Ok(segment) => {
                if !is_rotation {
                    tracing::info!(directory = %self.path.display(), missed = self.missed, "recording");
                }
                self.segment = Some(segment);
                self.is_rotating = false;
                self.missed = 0;
                self.retry = None;
                // Only a segment that was filled shows that the trouble is over.
                if is_rotation {
                    self.failures = 0;
                }
            }
            Err(error) => self.fail(&error),
        }
    }

    /// Does nothing without an open segment.
    fn write(&mut self, step: impl FnOnce(&mut Segment) -> io::Result<()>) {
        if let Some(Err(error)) = self.segment.as_mut().map(step) {
            self.fail(&error);
        }
    }

    fn fail(&mut self, error: &io::Error) {
        let gap = format!("the recording could not be written: {error}");
        let segment = self.segment.take();
        if segment.is_some() || gap != self.gap {
            let directory = self.path.display();
            tracing::warn!(%directory, %error, "cannot record; scheduling goes on, and the recording will have a gap");
        }
        self.miss(segment.map_or(0, |segment| segment.unwritten_decisions()));
        self.gap = gap;
        self.failures = self.failures.saturating_add(1);
        self.retry = Some(Instant::now() + RETRY_BACKOFF.after(self.failures));
    }

    fn miss(&mut self, decisions: u64) {
        self.missed += decisions;
        self.backlog.health.missed_decisions.fetch_add(decisions, Relaxed);
    }
}
