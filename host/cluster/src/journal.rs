//! The recent changes to the cluster, so that whoever remembers an answer can find out whether it still holds.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::object::Object;
use crate::table::Row;
use crate::topics::Topics;

/// Enough for every replica of hundreds of interleaved applications to find its predecessor's answers, and little enough
/// that going through all of it costs about as much as asking afresh.
const KEPT_CHANGES: usize = 8192;
/// A change keeps the object's old version alive, and anybody may rewrite a large object over and over.
const KEPT_BYTES: usize = 64 << 20;

/// A moment in the cluster's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tick {
    /// How many changes lead up to it.
    position: u64,
    /// That of the last of them. It tells the moment from one that has been erased.
    serial: u64,
}

/// One change.
#[derive(Clone, Debug)]
pub enum Change {
    /// A node came or went. The pods that name it arrive after it and leave before it, each in a change of its own.
    Membership {
        /// The row that it took or gave up.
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
        /// It is a slice, and so may also alter which claims belong to a node.
        is_to_slice: bool,
        /// One of its pools is not local.
        is_to_network_pool: bool,
        /// The nodes that its pools have slices on, and those of a claim's consumers.
        rows: Box<[Row]>,
    },
    /// The cluster is now of another Kubernetes release.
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
    /// Roughly the memory that only this change keeps alive. A new version is the cluster's, or the next change's.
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
    /// If a transaction began with this change and was dropped, how many entries it and its undoing take up.
    cancelled: usize,
    /// No other entry has had this number.
    serial: u64,
    /// It belongs to a transaction that is open or was dropped.
    is_tentative: bool,
}

#[derive(Default)]
pub struct Journal {
    entries: VecDeque<Entry>,
    /// The moment before the first of `entries`.
    start: Tick,
    /// The sum of the entries' own.
    bytes: usize,
    last_serial: u64,
    /// When the outermost open transaction began. Nothing is let go meanwhile, as that may yet be erased.
    transaction_began: Option<Tick>,
}

impl Journal {
    pub fn now(&self) -> Tick {
        self.tick_at(self.entries.len())
    }

    /// The latest moment that is not within a transaction.
    pub fn last_lasting(&self) -> Tick {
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
            is_tentative: self.transaction_began.is_some(),
        });
        if self.transaction_began.is_none() {
            self.let_oldest_go();
        }
    }

    /// The outermost transaction begins.
    pub fn begin_transaction(&mut self) {
        self.transaction_began = Some(self.now());
    }

    /// The outermost transaction ends.
    pub fn end_transaction(&mut self, is_committed: bool) {
        if let Some(first) = self.transaction_began.take().filter(|_| is_committed).and_then(|tick| self.index_of(tick))
        {
            self.entries.range_mut(first..).for_each(|entry| entry.is_tentative = false);
        }
        self.let_oldest_go();
    }

    /// Records that the cluster is again as it was at `tick`. Whoever last looked before then is shown no change.
    pub fn cancel_since(&mut self, tick: Tick) {
        let Some(first) = self.index_of(tick) else { return };
        let count = self.entries.len() - first;
        if let Some(entry) = self.entries.get_mut(first) {
            entry.cancelled = count;
        }
    }

    /// As [`cancel_since`](Self::cancel_since), but it is `tick` again, and the moments since then are forgotten.
    pub fn erase_since(&mut self, tick: Tick) {
        let Some(first) = self.index_of(tick) else { return };
        self.bytes -= self.entries.drain(first..).map(|entry| entry.bytes).sum::<usize>();
    }

    pub fn since(&self, tick: Tick) -> Option<impl Iterator<Item = &Change>> {
        Some(self.entries_since(tick)?.map(|entry| &entry.change))
    }

    /// As [`since`](Self::since), without the changes of transactions that are open or were dropped.
    pub fn lasting_since(&self, tick: Tick) -> Option<impl Iterator<Item = &Change>> {
        Some(self.entries_since(tick)?.filter(|entry| !entry.is_tentative).map(|entry| &entry.change))
    }

    /// Whether the changes since `tick` may soon be let go, for their number or for the size of their objects.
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

    fn let_oldest_go(&mut self) {
        while (self.entries.len() > KEPT_CHANGES || self.bytes > KEPT_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.bytes;
            self.start = Tick { position: self.start.position + 1, serial: oldest.serial };
        }
    }

    /// The moment before the entry at `index`.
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
