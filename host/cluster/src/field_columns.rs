//! A cache of fields that plugins have asked for: for each kind and field, every object's value, interned.
//!
//! Cells are filled when first read and emptied when their object is written, so the cache is never stale.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use foldhash::HashMap;

use crate::cluster::{TableId, withdraw};
use crate::field::Field;
use crate::quantity::Quantity;
use crate::table::{Slot, Table};
use crate::view::{Fuel, ReadError};

/// Every write goes through all columns of its kind, so there cannot be many.
const MAX_COLUMNS: usize = 512;
const UNREAD: u32 = u32::MAX;
/// The id of the absent value.
pub const ABSENT: u32 = 0;

#[derive(Default)]
pub struct FieldColumns {
    columns: HashMap<TableId, HashMap<Field, FieldColumn>>,
    uses: u64,
    /// Set while the column that was handed out last may have grown.
    growing: Option<(TableId, Field, usize)>,
}

pub struct FieldColumn {
    field: Field,
    /// The id of each slot's value.
    cells: Vec<u32>,
    values: Vec<Interned>,
    ids: HashMap<Arc<str>, u32>,
    text_bytes: usize,
    /// For each id but [`ABSENT`], the slots that hold it, sorted by key. While this exists, no cell is unread.
    holders: Option<Vec<Vec<Slot>>>,
    last_use: u64,
}

/// A distinct value, with what has been worked out from it.
#[derive(Default)]
pub struct Interned {
    pub text: Option<Arc<str>>,
    quantity: OnceCell<Option<i64>>,
    pub timestamp: OnceCell<Option<i64>>,
    /// As a label selector: the row of the one node that it picks, if any, as of this version of the nodes' labels.
    pub selected: Cell<Option<(u64, Option<u32>)>>,
    /// The object of this name, as last looked up in a table with the given membership count.
    pub named: Cell<Option<(TableId, u64, Option<Slot>)>>,
}

impl Interned {
    pub fn as_quantity(&self) -> Option<i64> {
        *self.quantity.get_or_init(|| self.text.as_ref()?.parse().ok().map(Quantity::value))
    }
}

impl FieldColumns {
    /// The column of one field, making room for it among at most `max_bytes` of others.
    pub fn column(
        &mut self,
        id: TableId,
        table: &Table,
        field: &Field,
        max_bytes: usize,
        fuel: &mut Fuel,
    ) -> Result<&mut FieldColumn, ReadError> {
        if self.growing.take().is_some_and(|(id, field, bytes)| self.bytes_of(id, &field) > bytes) {
            self.evict(max_bytes);
        }
        let bytes = self.bytes_of(id, field);
        if bytes == 0 {
            fuel.spend(16 * MAX_COLUMNS + 4 * table.capacity())?;
        }
        self.growing = Some((id, field.clone(), bytes));
        self.uses += 1;
        let column =
            self.columns.entry(id).or_default().entry(field.clone()).or_insert_with(|| FieldColumn::new(field));
        column.cells.resize(table.capacity(), UNREAD);
        column.last_use = self.uses;
        Ok(column)
    }

    pub fn follow_write(&mut self, id: TableId, table: &Table, slot: Slot) {
        let Some(columns) = self.columns.get_mut(&id) else { return };
        columns.retain(|_, column| {
            column.follow_write(table, slot);
            // Values that nothing holds any more are dropped by starting over.
            column.values.len() <= 2 * table.len() + 1024
        });
    }

    fn bytes_of(&self, id: TableId, field: &Field) -> usize {
        self.columns.get(&id).and_then(|columns| columns.get(field)).map_or(0, FieldColumn::bytes)
    }

    fn evict(&mut self, max_bytes: usize) {
        let mut columns: Vec<_> =
            self.columns.values().flat_map(HashMap::values).map(|one| (one.last_use, one.bytes())).collect();
        if let Some(oldest_kept) = crate::node_columns::oldest_to_keep(&mut columns, MAX_COLUMNS, max_bytes) {
            self.columns.values_mut().for_each(|columns| columns.retain(|_, column| column.last_use >= oldest_kept));
        }
    }
}

impl FieldColumn {
    fn new(field: &Field) -> Self {
        Self {
            field: field.clone(),
            cells: Vec::new(),
            values: vec![Interned::default()],
            ids: HashMap::default(),
            text_bytes: 0,
            holders: None,
            last_use: 0,
        }
    }

    /// The id of each slot's value. A slot without an object has [`ABSENT`].
    pub fn ids(&mut self, table: &Table, slots: &[Slot], fuel: &mut Fuel) -> Result<Vec<u32>, ReadError> {
        fuel.spend(4 * slots.len())?;
        let mut ids: Vec<u32> =
            slots.iter().map(|&slot| self.cells.get(slot as usize).copied().unwrap_or(ABSENT)).collect();
        if ids.contains(&UNREAD) {
            for (id, &slot) in ids.iter_mut().zip(slots).filter(|(id, _)| **id == UNREAD) {
                if self.cells[slot as usize] == UNREAD {
                    fuel.spend(table.at(slot).map_or(0, |object| self.field.cost(object)))?;
                    self.read(table, slot);
                }
                *id = self.cells[slot as usize];
            }
        }
        Ok(ids)
    }

    pub fn values(&self) -> &[Interned] {
        &self.values
    }

    /// The slots that hold `value`, sorted by key. The first call reads every object; writes keep the index current.
    pub fn holders(&mut self, table: &Table, value: &str, fuel: &mut Fuel) -> Result<&[Slot], ReadError> {
        if self.holders.is_none() {
            let slots: Vec<Slot> = table.iter(None).map(|(slot, _)| slot).collect();
            let ids = self.ids(table, &slots, fuel)?;
            let mut holders = vec![Vec::new(); self.values.len()];
            for (slot, id) in slots.into_iter().zip(ids).filter(|(_, id)| *id != ABSENT) {
                holders[id as usize].push(slot);
            }
            self.holders = Some(holders);
        }
        Ok(self.ids.get(value).zip(self.holders.as_ref()).map_or(&[], |(&id, holders)| &holders[id as usize]))
    }

    fn follow_write(&mut self, table: &Table, slot: Slot) {
        self.cells.resize(table.capacity(), UNREAD);
        let old = std::mem::replace(&mut self.cells[slot as usize], UNREAD);
        let Some(mut holders) = self.holders.take() else { return };
        let new = self.read(table, slot);
        if new != old {
            holders.resize(self.values.len(), Vec::new());
            if let Some(list) = holders.get_mut(old as usize) {
                withdraw(list, slot);
            }
            if new != ABSENT {
                table.insert_sorted(&mut holders[new as usize], slot);
            }
        }
        self.holders = Some(holders);
    }

    fn read(&mut self, table: &Table, slot: Slot) -> u32 {
        let text = table.at(slot).and_then(|object| self.field.read(object));
        let id = text.map_or(ABSENT, |text| {
            self.ids.get(&*text).copied().unwrap_or_else(|| {
                let (id, text) = (self.values.len() as u32, Arc::<str>::from(text));
                self.text_bytes += text.len();
                self.ids.insert(text.clone(), id);
                self.values.push(Interned { text: Some(text), ..Interned::default() });
                id
            })
        });
        self.cells[slot as usize] = id;
        id
    }

    fn bytes(&self) -> usize {
        let per_cell = if self.holders.is_some() { 8 } else { 4 };
        per_cell * self.cells.len() + (size_of::<Interned>() + 64) * self.values.len() + self.text_bytes
    }
}
