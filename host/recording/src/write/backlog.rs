//! The queue from the scheduling thread to the writer. It is bounded, so a disk that hangs causes only a gap in the
//! recording.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use wasched_cluster::{Object, Written};
use wasched_engine::{PolicySet, Profile};

use crate::format::{Entry, Event};

/// Beyond this size the backlog is dropped, as it keeps old versions of objects alive. It holds a few seconds of the
/// busiest cluster.
const MAX_BYTES: usize = 128 << 20;

pub enum Item {
    /// The start of a segment.
    Snapshot(Box<Snapshot>),
    Writes(Vec<Written>),
    Policies(i64, PolicySet),
    Entry(Entry),
    /// The replica has stopped leading, or is shutting down.
    Stopped(i64),
    /// The items before this one were dropped, and held this many decisions.
    Dropped(u64),
}

/// The cluster, profiles and policies at one moment.
pub struct Snapshot {
    pub time: i64,
    pub objects: Vec<Arc<Object>>,
    pub seed: u64,
    pub profiles: Vec<Profile>,
    pub policies: PolicySet,
}

impl Item {
    pub fn decisions(&self) -> u64 {
        match self {
            Self::Entry(Entry(_, Event::Decided(_))) => 1,
            Self::Dropped(decisions) => *decisions,
            _ => 0,
        }
    }

    /// Estimates the memory that only this item may keep alive.
    fn bytes(&self) -> usize {
        let size = |(Written::Present(object) | Written::Removed(object)): &Written| object.size();
        size_of::<Self>()
            + match self {
                Self::Snapshot(snapshot) => size_of_val(&*snapshot.objects),
                Self::Writes(writes) => writes.iter().map(size).sum(),
                Self::Policies(_, set) => 64 * set.policies.len() + 1024 * set.awaited.len(),
                Self::Entry(Entry(_, Event::Decided(decision))) => decision.bytes(),
                Self::Entry(_) | Self::Stopped(_) | Self::Dropped(_) => 1024,
            }
    }
}

/// The state of the recording, for metrics.
#[derive(Debug, Default)]
pub struct Health {
    /// Whether decisions are being written.
    pub is_recording: AtomicBool,
    /// The total size of the recording's files.
    pub bytes: AtomicU64,
    /// The decisions that were made during gaps.
    pub missed_decisions: AtomicU64,
}

#[derive(Default)]
pub struct Backlog {
    queue: Mutex<Queue>,
    closing: Condvar,
    /// The writer is ready for a new segment.
    pub wants_snapshot: AtomicBool,
    pub health: Arc<Health>,
}

#[derive(Default)]
struct Queue {
    items: Vec<Item>,
    bytes: usize,
    is_closed: bool,
}

impl Backlog {
    /// Queues an item. This never wakes the writer or waits for the disk.
    pub fn push(&self, item: Item) {
        let mut queue = self.queue();
        if queue.bytes > MAX_BYTES {
            let dropped = std::mem::take(&mut queue.items);
            self.report_loss(&dropped);
            queue.items.push(Item::Dropped(dropped.iter().map(Item::decisions).sum()));
            queue.bytes = 0;
        }
        queue.bytes += item.bytes();
        queue.items.push(item);
    }

    /// Counts and logs dropped items. The writer cannot do that, since it is blocked on the disk.
    fn report_loss(&self, dropped: &[Item]) {
        let uncounted = dropped.iter().filter(|item| !matches!(item, Item::Dropped(_)));
        self.health.missed_decisions.fetch_add(uncounted.map(Item::decisions).sum(), Relaxed);
        if self.health.is_recording.swap(false, Relaxed) {
            tracing::warn!("the recording's disk is too slow; scheduling goes on, and the recording will have a gap");
        }
    }

    pub fn close(&self) {
        self.queue().is_closed = true;
        self.closing.notify_one();
    }

    /// Waits for `pause`, or until the backlog is closed. Returns all queued items, and whether the backlog is closed.
    pub fn take_after(&self, pause: Duration) -> (Vec<Item>, bool) {
        let waited = self.closing.wait_timeout_while(self.queue(), pause, |queue| !queue.is_closed);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.bytes = 0;
        (std::mem::take(&mut queue.items), queue.is_closed)
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
