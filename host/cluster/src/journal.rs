//! The recent changes to the cluster, so that whoever remembers an answer can find out whether it still holds.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::object::Object;
use crate::table::Row;
use crate::topics::Topics;

/// Enough for every replica of hundreds of interleaved applications to find its predecessor's answers, and little enough
/// that going through all of it costs about as much as asking afresh.
const KEPT_CHANGES: usize = 8192;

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
    /// A claim that a resident uses appeared, changed or went away.
    ClaimInUse {
        /// The row of the resident's node.
        row: Row,
    },
    /// A pending pod that is nominated for a node changed, or is nominated for it no longer.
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

struct Entry {
    change: Change,
    /// If a transaction began with this change and was dropped, how many entries it and its undoing take up.
    cancelled: usize,
}

#[derive(Default)]
pub struct Journal {
    entries: VecDeque<Entry>,
    /// The moment before the first of `entries`.
    start: u64,
}

impl Journal {
    pub fn now(&self) -> Tick {
        Tick(self.start + self.entries.len() as u64)
    }

    pub fn push(&mut self, change: Change) {
        if self.entries.len() == KEPT_CHANGES {
            self.entries.pop_front();
            self.start += 1;
        }
        self.entries.push_back(Entry { change, cancelled: 0 });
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

    fn index_of(&self, tick: Tick) -> Option<usize> {
        let index = usize::try_from(tick.0.checked_sub(self.start)?).ok()?;
        (index <= self.entries.len()).then_some(index)
    }
}
