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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u64);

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
}

#[derive(Default)]
pub struct Journal {
    entries: VecDeque<Entry>,
    /// The moment before the first of `entries`.
    start: u64,
    /// The sum of the entries' own.
    bytes: usize,
}

impl Journal {
    pub fn now(&self) -> Tick {
        Tick(self.start + self.entries.len() as u64)
    }

    pub fn push(&mut self, change: Change) {
        let bytes = change.bytes();
        self.bytes += bytes;
        while (self.entries.len() == KEPT_CHANGES || self.bytes > KEPT_BYTES)
            && let Some(oldest) = self.entries.pop_front()
        {
            self.bytes -= oldest.bytes;
            self.start += 1;
        }
        self.entries.push_back(Entry { bytes, change, cancelled: 0 });
    }

    /// Records that the cluster is again as it was at `tick`. Whoever last looked before then is shown no change.
    pub fn cancel_since(&mut self, tick: Tick) {
        let Some(first) = self.index_of(tick) else { return };
        let count = self.entries.len() - first;
        if let Some(entry) = self.entries.get_mut(first) {
            entry.cancelled = count;
        }
    }

    pub fn since(&self, tick: Tick) -> Option<impl Iterator<Item = &Change>> {
        let mut next = self.index_of(tick)?;
        Some(std::iter::from_fn(move || {
            loop {
                let entry = self.entries.get(next)?;
                next += entry.cancelled.max(1);
                if entry.cancelled == 0 {
                    return Some(&entry.change);
                }
            }
        }))
    }

    /// Whether the changes since `tick` may soon be let go, for their number or for the size of their objects.
    pub fn is_far_behind(&self, tick: Tick) -> bool {
        let behind = self.now().0.saturating_sub(tick.0);
        behind > KEPT_CHANGES as u64 / 8 || behind > 0 && self.bytes > KEPT_BYTES / 2
    }

    fn index_of(&self, tick: Tick) -> Option<usize> {
        let index = usize::try_from(tick.0.checked_sub(self.start)?).ok()?;
        (index <= self.entries.len()).then_some(index)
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
        assert_eq!(journal.since(Tick(900)).unwrap().count(), 100);
    }
}
