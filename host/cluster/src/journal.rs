//! The journal of recent changes to the cluster. Code that caches an answer reads it to find out whether the answer is
//! still valid.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::object::Object;
use crate::table::Row;
use crate::topics::Topics;

/// With this many changes, a replica still finds the previous replica's answers when hundreds of applications are
/// scheduled in turn. Checking all of them costs about as much as calling the plugin again.
const KEPT_CHANGES: usize = 8192;
/// A change keeps the object's old version in memory, and any user can rewrite a large object repeatedly, so bytes are
/// limited too.
const KEPT_BYTES: usize = 64 << 20;

/// A position in the journal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tick {
    /// The number of changes before this position.
    position: u64,
    /// The serial number of the last of those changes. It distinguishes this tick from an erased one at the same
    /// position.
    serial: u64,
}

/// One change to the cluster.
#[derive(Clone, Debug)]
pub enum Change {
    /// A node was added or removed. Pods that are bound to it arrive after this change or leave before it, each in a
    /// change of its own.
    Membership {
        /// The row that the node took or gave up.
        row: Row,
    },
    /// A node's own object changed.
    Node {
        /// The node's row.
        row: Row,
        /// The node before.
        old: Arc<Object>,
        /// The node after.
        new: Arc<Object>,
        /// What differs.
        topics: Topics,
    },
    /// A resident arrived, changed or left.
    Resident {
        /// The node's row.
        row: Row,
        /// The pod before, if it was a resident of this node.
        old: Option<Arc<Object>>,
        /// The pod after, if it is a resident of this node.
        new: Option<Arc<Object>>,
        /// What may differ.
        topics: Topics,
    },
    /// A claim that residents use appeared, changed or went away.
    ClaimInUse {
        /// The claim's namespace.
        namespace: Arc<str>,
        /// The row of each resident's node.
        rows: Box<[Row]>,
    },
    /// A ResourceSlice, or a ResourceClaim that holds devices, appeared, changed or went away.
    Devices {
        /// The object is a slice, so the change may also alter which claims belong to a node.
        is_slice_change: bool,
        /// One of the object's pools is not local to a node.
        is_in_network_pool: bool,
        /// The nodes on which the object's pools have slices, and the nodes of a claim's consumers.
        rows: Box<[Row]>,
    },
    /// The Kubernetes release has changed.
    Release,
    /// A pending pod that is nominated for a node changed, or is nominated for it no longer. A new nomination frees
    /// nothing and alters no read, so it is not recorded.
    Nominee {
        /// The node's row.
        row: Row,
    },
    /// An object that is neither a node nor a pod appeared, changed or went away.
    Object {
        /// The object before.
        old: Option<Arc<Object>>,
        /// The object after.
        new: Option<Arc<Object>>,
    },
}

impl Change {
    /// Roughly the memory that only this change keeps alive. The new version of an object is not counted, as the
    /// cluster or the next change holds it.
    fn bytes(&self) -> usize {
        match self {
            Self::Node { old, .. } | Self::Resident { old: Some(old), .. } | Self::Object { old: Some(old), .. } => {
                old.size()
            }
            Self::ClaimInUse { rows, .. } | Self::Devices { rows, .. } => size_of_val(&**rows),
            _ => 0,
        }
    }
}

struct Entry {
    bytes: usize,
    change: Change,
    /// If a transaction began with this change and was dropped: the number of entries, from this one, that hold its
    /// changes and their undoing. Readers skip them.
    cancelled: usize,
    /// Unique among all entries, including erased ones.
    serial: u64,
    /// The change belongs to a transaction that is open or was dropped.
    is_uncommitted: bool,
}

#[derive(Default)]
pub struct Journal {
    entries: VecDeque<Entry>,
    /// The tick before the first of `entries`.
    start: Tick,
    /// The sum of the entries' `bytes`.
    bytes: usize,
    last_serial: u64,
    /// The tick at which the outermost open transaction began. No old entry is dropped until it ends, because its own
    /// entries may yet be erased.
    transaction_began: Option<Tick>,
}

impl Journal {
    pub fn now(&self) -> Tick {
        self.tick_at(self.entries.len())
    }

    /// The latest tick that is not inside a transaction.
    pub fn last_committed(&self) -> Tick {
        self.transaction_began.unwrap_or_else(|| self.now())
    }

    pub fn push(&mut self, change: Change) {
        let bytes = change.bytes();
        self.bytes += bytes;
        self.last_serial += 1;
        let serial = self.last_serial;
        self.entries.push_back(Entry {
            bytes,
            change,
            cancelled: 0,
            serial,
            is_uncommitted: self.transaction_began.is_some(),
        });
        if self.transaction_began.is_none() {
            self.drop_oldest();
        }
    }

    /// Records that the outermost transaction has begun.
    pub fn begin_transaction(&mut self) {
        self.transaction_began = Some(self.now());
    }

    /// Records that the outermost transaction has ended.
    pub fn end_transaction(&mut self, is_committed: bool) {
        let began = self.transaction_began.take();
        if is_committed && let Some(first) = began.and_then(|tick| self.index_of(tick)) {
            self.entries.range_mut(first..).for_each(|entry| entry.is_uncommitted = false);
        }
        self.drop_oldest();
    }

    /// Records that the cluster is back in its state at `tick`. Readers that start at or before `tick` skip the changes
    /// in between.
    pub fn cancel_since(&mut self, tick: Tick) {
        let Some(first) = self.index_of(tick) else { return };
        let count = self.entries.len() - first;
        if let Some(entry) = self.entries.get_mut(first) {
            entry.cancelled = count;
        }
    }

    /// As [`cancel_since`](Self::cancel_since), but removes the entries. The journal is back at `tick`, and later ticks
    /// become invalid.
    pub fn erase_since(&mut self, tick: Tick) {
        let Some(first) = self.index_of(tick) else { return };
        self.bytes -= self.entries.drain(first..).map(|entry| entry.bytes).sum::<usize>();
    }

    pub fn since(&self, tick: Tick) -> Option<impl Iterator<Item = &Change>> {
        Some(self.entries_since(tick)?.map(|entry| &entry.change))
    }

    /// As [`since`](Self::since), without the changes of transactions that are open or were dropped.
    pub fn committed_since(&self, tick: Tick) -> Option<impl Iterator<Item = &Change>> {
        Some(self.entries_since(tick)?.filter(|entry| !entry.is_uncommitted).map(|entry| &entry.change))
    }

    /// Whether the changes since `tick` may soon be dropped, because of their number or the size of their objects.
    pub fn is_far_behind(&self, tick: Tick) -> bool {
        let behind = self.now().position.saturating_sub(tick.position);
        behind > KEPT_CHANGES as u64 / 8 || behind > 0 && self.bytes > KEPT_BYTES / 2
    }

    fn entries_since(&self, tick: Tick) -> Option<impl Iterator<Item = &Entry>> {
        let mut next = self.index_of(tick)?;
        Some(std::iter::from_fn(move || {
            loop {
                let entry = self.entries.get(next)?;
                next += entry.cancelled.max(1);
                if entry.cancelled == 0 {
                    return Some(entry);
                }
            }
        }))
    }

    fn drop_oldest(&mut self) {
        while (self.entries.len() > KEPT_CHANGES || self.bytes > KEPT_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.bytes;
            self.start = Tick { position: self.start.position + 1, serial: oldest.serial };
        }
    }

    /// The tick before the entry at `index`.
    fn tick_at(&self, index: usize) -> Tick {
        let serial = index.checked_sub(1).map_or(self.start.serial, |last| self.entries[last].serial);
        Tick { position: self.start.position + index as u64, serial }
    }

    fn index_of(&self, tick: Tick) -> Option<usize> {
        let index = usize::try_from(tick.position.checked_sub(self.start.position)?).ok()?;
        (index <= self.entries.len() && self.tick_at(index) == tick).then_some(index)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn old_versions_of_a_large_object_are_let_go_long_before_the_journal_is_full() {
        let metadata = json!({"name": "s", "annotations": {"large": "x".repeat(256 << 10)}});
        let service = Object::from_json(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata})).unwrap();
        let service = Arc::new(service);
        let mut journal = Journal::default();
        (0..1000).for_each(|_| journal.push(Change::Object { old: Some(service.clone()), new: None }));
        assert_eq!(Arc::strong_count(&service) - 1, KEPT_BYTES / service.size());
        assert!(journal.since(Tick::default()).is_none());
        assert_eq!(journal.since(Tick { position: 900, serial: 900 }).unwrap().count(), 100);
    }

    #[test]
    fn an_erased_transaction_of_any_length_leaves_earlier_moments_as_they_were_and_voids_its_own() {
        let mut journal = Journal::default();
        journal.push(Change::Release);
        let before = journal.now();
        journal.begin_transaction();
        journal.push(Change::Release);
        let within = journal.now();
        (0..2 * KEPT_CHANGES).for_each(|_| journal.push(Change::Release));
        journal.erase_since(before);
        journal.end_transaction(false);
        assert_eq!(journal.now(), before);

        journal.push(Change::Release);
        assert_eq!(journal.since(Tick::default()).unwrap().count(), 2);
        assert!(journal.since(within).is_none());
    }
}
