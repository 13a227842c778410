//! Cached per-node answers that take more than one field to work out: totals, counts, lists and images.
//!
//! Cells are by row, so they outlive the coming and going of other nodes. A write empties just the cells that it
//! touches, and the next read works those out again.

use foldhash::HashMap;

use crate::column_cache::{ColumnCache, Measured};
use crate::node_read::NodeRead;
use crate::object::Object;
use crate::table::{Row, Slot};

/// Marks a number that has to be worked out. Real ones are never negative.
pub const UNKNOWN: i64 = -1;

#[derive(Default)]
pub struct NodeColumns {
    pub numbers: ColumnCache<NodeRead, NodeColumn<i64>>,
    pub lists: ColumnCache<NodeRead, NodeColumn<Option<Box<[Slot]>>>>,
    /// For the images that were asked about and that some node holds: those nodes by name, with the image's size.
    pub images: HashMap<Box<str>, Vec<(Row, i64)>>,
}

pub struct NodeColumn<T> {
    /// By row.
    pub cells: Vec<T>,
    /// Besides the cells. A heavy question counts as a large one, which bounds the time that writes spend testing it.
    other_bytes: usize,
}

impl<T> NodeColumn<T> {
    pub fn new(read: &NodeRead) -> Self {
        Self { cells: Vec::new(), other_bytes: 1024 * read.weight() }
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
        Self { cells, other_bytes: Self::new(read).other_bytes + list_bytes }
    }
}

impl<T> Measured for NodeColumn<T> {
    fn bytes(&self) -> usize {
        size_of_val(&*self.cells) + self.other_bytes
    }
}

impl NodeColumns {
    /// Empties a node's cell in each column for which `is_touched` holds.
    pub fn forget(&mut self, row: Row, is_touched: impl Fn(&NodeRead) -> bool) {
        self.numbers.retain(|read, column| column.forget(is_touched(read).then_some(row), UNKNOWN));
        self.lists.retain(|read, column| column.forget(is_touched(read).then_some(row), None));
    }

    /// Empties the cells of the nodes that `object` names.
    pub fn forget_related(&mut self, object: &Object, row_of: impl Fn(&str) -> Option<Row>) {
        self.lists
            .retain(|read, column| column.forget(read.node_named_by(object).and_then(|name| row_of(&name)), None));
    }

    /// Forgets the holders of each image that a node gains or loses, or whose size it reports anew.
    pub fn forget_images(&mut self, old: Option<&Object>, new: Option<&Object>) {
        let size_on = |node: Option<&Object>, name: &str| node?.node().image_size(name);
        for name in old.into_iter().chain(new).flat_map(|node| node.node().image_names()) {
            if size_on(old, name) != size_on(new, name) {
                self.images.remove(name);
            }
        }
    }
}
