//! The thread that writes: which segment is open, and what happens when the disk fails.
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

use super::backlog::{Backlog, Item, Snapshot};
use super::directory::Directory;
use super::segment::Segment;

/// A process that is killed loses what has gathered in this time.
const FLUSH_INTERVAL: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Each try costs a snapshot.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub struct Writer {
    path: PathBuf,
    max_bytes: u64,
    backlog: Arc<Backlog>,
    segment: Option<Segment>,
    /// A snapshot has been asked for to end the open segment.
    is_rotating: bool,
    /// Why there is no open segment.
    gap: String,
    /// The decisions that have been made since there last was one.
    missed: u64,
    /// After a failure, when to ask for a snapshot.
    retry: Option<Instant>,
    pause: Duration,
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
            pause: FIRST_PAUSE,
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
            self.segment.iter().for_each(|segment| health.bytes.store(segment.bytes_in_directory(), Relaxed));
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
        // This lets go of the directory too.
        let is_seamless = self.segment.take().is_some();
        let gap = match self.missed {
            _ if is_seamless => None,
            0 => Some(self.gap.clone()),
            missed => Some(format!("{}; decisions not recorded: {missed}", self.gap)),
        };
        let begun = Directory::open(&self.path, self.max_bytes);
        match begun.and_then(|directory| Segment::begin(directory, snapshot, gap)) {
            Ok(segment) => {
                if !is_seamless {
                    tracing::info!(directory = %self.path.display(), missed = self.missed, "recording");
                }
                self.segment = Some(segment);
                self.is_rotating = false;
                self.missed = 0;
                self.retry = None;
                // Only a segment that was filled shows that the trouble is over.
                self.pause = if is_seamless { FIRST_PAUSE } else { self.pause };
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
        self.retry = Some(Instant::now() + self.pause);
        self.pause = (2 * self.pause).min(LONGEST_PAUSE);
    }

    fn miss(&mut self, decisions: u64) {
        self.missed += decisions;
        self.backlog.health.missed_decisions.fetch_add(decisions, Relaxed);
    }
}
