//! Cached columns of per-node answers that depend on more than one field: totals, counts and lists.
//!
//! Cells are indexed by row, so they stay valid when other nodes are added or removed. A write empties only the cells
//! that it affects, and the next read computes those again.

use crate::fair_cache::{FairCache, Measured};
use crate::node_read::NodeRead;
use crate::object::Object;
use crate::table::{Row, Slot};
use crate::topics::Topics;

/// Marks a cell that has to be computed. Real numbers are never negative.
pub const UNKNOWN: i64 = -1;

#[derive(Default)]
pub struct NodeColumns {
    pub numbers: FairCache<NodeRead, NodeColumn<i64>>,
    pub lists: FairCache<NodeRead, NodeColumn<Option<Box<[Slot]>>>>,
}

pub struct NodeColumn<T> {
    /// Indexed by row.
    pub cells: Vec<T>,
    /// The bytes besides the cells. A read that is costly to test counts as large, which bounds the time that each
    /// write spends testing cached reads.
    other_bytes: usize,
    topics: Topics,
}

impl<T> NodeColumn<T> {
    pub fn new(read: &NodeRead) -> Self {
        Self { cells: Vec::new(), other_bytes: 1024 * read.weight(), topics: read.topics() }
    }

    fn forget(&mut self, row: Option<Row>, empty: T) -> bool {
        if let Some(cell) = row.and_then(|row| self.cells.get_mut(row as usize)) {
            *cell = empty;
        }
        true
    }
}

impl NodeColumn<Option<Box<[Slot]>>> {
    /// A column that counts the memory of the lists that it starts with.
    pub fn of_lists(read: &NodeRead, cells: Vec<Option<Box<[Slot]>>>) -> Self {
        let list_bytes: usize = cells.iter().flatten().map(|list| size_of_val(&**list)).sum();
        let empty = Self::new(read);
        Self { cells, other_bytes: empty.other_bytes + list_bytes, ..empty }
    }
}

impl<T> Measured for NodeColumn<T> {
    fn bytes(&self) -> usize {
        size_of_val(&*self.cells) + self.other_bytes
    }
}

impl NodeColumns {
    /// Empties a node's cell in each column that is about one of `topics`, and for which `is_touched` holds.
    pub fn forget(&mut self, row: Row, topics: Topics, is_touched: impl Fn(&NodeRead) -> bool) {
        let row_if_touched = |read: &NodeRead, own: Topics| (own.meets(topics) && is_touched(read)).then_some(row);
        self.numbers.retain(|read, column| column.forget(row_if_touched(read, column.topics), UNKNOWN));
        self.lists.retain(|read, column| column.forget(row_if_touched(read, column.topics), None));
    }

    /// Empties a node's cell in every column.
    pub fn forget_node(&mut self, row: Row) {
        self.numbers.retain(|_, column| column.forget(Some(row), UNKNOWN));
        self.lists.retain(|_, column| column.forget(Some(row), None));
    }

    /// Empties the cells of the nodes that `object` names.
    pub fn forget_related(&mut self, object: &Object, row_of: impl Fn(&str) -> Option<Row>) {
        self.lists
            .retain(|read, column| column.forget(read.node_named_by(object).and_then(|name| row_of(&name)), None));
    }
}
