//! A cache of per-node answers that take more than one field to work out: totals, counts and lists.
//!
//! Cells are by node slot, so they outlive the coming and going of other nodes. A write empties just the cells that it
//! touches, and the next read works those out again.

use foldhash::HashMap;

use crate::Object;
use crate::reads::NodeRead;
use crate::table::Slot;

/// Every change to a resident is tested against all columns, so there cannot be many.
const MAX_COLUMNS: usize = 384;

/// Marks a number that has to be worked out. Real ones are never negative.
pub const UNKNOWN: i64 = -1;

#[derive(Default)]
pub struct NodeColumns {
    numbers: Cache<i64>,
    lists: Cache<Option<Box<[Slot]>>>,
}

/// A cell of a column.
pub trait Cell: Clone {
    const EMPTY: Self;

    fn cache(columns: &mut NodeColumns) -> &mut Cache<Self>;

    fn heap_bytes(&self) -> usize {
        0
    }
}

impl Cell for i64 {
    const EMPTY: Self = UNKNOWN;

    fn cache(columns: &mut NodeColumns) -> &mut Cache<Self> {
        &mut columns.numbers
    }
}

impl Cell for Option<Box<[Slot]>> {
    const EMPTY: Self = None;

    fn cache(columns: &mut NodeColumns) -> &mut Cache<Self> {
        &mut columns.lists
    }

    fn heap_bytes(&self) -> usize {
        self.as_deref().map_or(0, size_of_val)
    }
}

impl NodeColumns {
    /// Empties a node's cell in each column for which `touched` holds.
    pub fn forget(&mut self, node: Slot, touched: impl Fn(&NodeRead) -> bool) {
        self.numbers.forget(|read| touched(read).then_some(node));
        self.lists.forget(|read| touched(read).then_some(node));
    }

    /// Empties the cells of the nodes that `object` names.
    pub fn forget_related(&mut self, object: &Object, slot_of: impl Fn(&str) -> Option<Slot>) {
        self.lists.forget(|read| match read {
            NodeRead::Related(kind, field) if object.kind() == &**kind => slot_of(&field.read(object)?),
            _ => None,
        });
    }
}

pub struct Cache<T> {
    columns: HashMap<NodeRead, Column<T>>,
    uses: u64,
}

struct Column<T> {
    cells: Vec<T>,
    /// As of when it was made.
    bytes: usize,
    last_use: u64,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { columns: HashMap::default(), uses: 0 }
    }
}

impl<T: Cell> Cache<T> {
    /// The cells of a column, at least `slots` of them. A new column starts as `make` says.
    pub fn cells<E>(
        &mut self,
        read: &NodeRead,
        slots: usize,
        max_bytes: usize,
        make: impl FnOnce() -> Result<Vec<T>, E>,
    ) -> Result<&mut [T], E> {
        if !self.columns.contains_key(read) {
            let cells = make()?;
            let mut columns: Vec<_> = self.columns.values().map(|column| (column.last_use, column.bytes)).collect();
            if let Some(oldest_kept) = oldest_to_keep(&mut columns, MAX_COLUMNS, max_bytes) {
                self.columns.retain(|_, column| column.last_use >= oldest_kept);
            }
            // A heavy question counts as a large one, which bounds the time that writes spend on testing it too.
            let bytes = slots * size_of::<T>() + cells.iter().map(T::heap_bytes).sum::<usize>() + 1024 * read.weight();
            self.columns.insert(read.clone(), Column { cells, bytes, last_use: 0 });
        }
        let column = self.columns.get_mut(read).expect("it was just inserted");
        self.uses += 1;
        column.last_use = self.uses;
        column.cells.resize(slots, T::EMPTY);
        Ok(&mut column.cells)
    }

    fn forget(&mut self, touched: impl Fn(&NodeRead) -> Option<Slot>) {
        for (read, column) in &mut self.columns {
            if let Some(cell) = touched(read).and_then(|node| column.cells.get_mut(node as usize)) {
                *cell = T::EMPTY;
            }
        }
    }
}

/// Takes the last use and size of each column. If there are too many or too large, says from which use on they may stay.
pub fn oldest_to_keep(columns: &mut [(u64, usize)], max_columns: usize, max_bytes: usize) -> Option<u64> {
    if columns.len() < max_columns && columns.iter().map(|(_, bytes)| bytes).sum::<usize>() <= max_bytes {
        return None;
    }
    columns.sort_unstable_by(|left, right| right.cmp(left));
    let mut total = 0;
    let first_to_go = columns.iter().enumerate().find(|(index, (_, bytes))| {
        total += bytes;
        index + 1 >= max_columns || total > max_bytes
    });
    first_to_go.map(|(_, (last_use, _))| last_use + 1)
}
