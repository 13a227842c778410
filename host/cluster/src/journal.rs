//! The recent changes to the cluster, so that whoever remembers an answer can find out whether it still holds.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::Object;

/// Enough for every replica of hundreds of interleaved applications to find its predecessor's answers, and little enough
/// that going through all of it costs about as much as asking afresh.
const KEPT_CHANGES: usize = 8192;

/// A moment in the cluster's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(u64);

/// One change. Nodes that come or go are not among them: those renumber the rows, and end the journal.
#[derive(Clone, Debug)]
pub enum Change {
    /// A node's own object changed.
    Node {
        /// The node's row.
        row: u32,
        /// The node before.
        old: Arc<Object>,
        /// The node after.
        new: Arc<Object>,
    },
    /// A resident arrived, changed or left.
    Resident {
        /// The node's row.
        row: u32,
        /// The pod before, if it was a resident of this node.
        old: Option<Arc<Object>>,
        /// The pod after, if it is a resident of this node.
        new: Option<Arc<Object>>,
    },
    /// A claim that a resident uses appeared, changed or went away.
    ClaimInUse {
        /// The row of the resident's node.
        row: u32,
    },
    /// An object that is neither a node nor a pod appeared, changed or went away.
    Object {
        /// The object before.
        old: Option<Arc<Object>>,
        /// The object after.
        new: Option<Arc<Object>>,
    },
}

#[derive(Default)]
pub struct Journal {
    changes: VecDeque<Change>,
    /// The moment before the first of `changes`.
    start: u64,
}

impl Journal {
    pub fn now(&self) -> Tick {
        Tick(self.start + self.changes.len() as u64)
    }

    pub fn push(&mut self, change: Change) {
        if self.changes.len() == KEPT_CHANGES {
            self.changes.pop_front();
            self.start += 1;
        }
        self.changes.push_back(change);
    }

    /// Records that anything may have changed.
    pub fn restart(&mut self) {
        self.start = self.now().0 + 1;
        self.changes.clear();
    }

    pub fn since(&self, tick: Tick) -> Option<impl ExactSizeIterator<Item = &Change>> {
        let skipped = usize::try_from(tick.0.checked_sub(self.start)?).ok()?;
        (skipped <= self.changes.len()).then(|| self.changes.range(skipped..))
    }
}
