//! A cached column: the value of one field for every object of a kind, interned.
//!
//! Cells are filled when first read and emptied when their object is written, so a column is never stale.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use foldhash::HashMap;

use crate::fair_cache::Measured;
use crate::field::Field;
use crate::quantity::Quantity;
use crate::table::{Slot, Table, TableId, remove_slot};

const UNREAD: u32 = u32::MAX;
/// The id of the absent value.
pub const ABSENT: u32 = 0;

pub struct FieldColumn {
    field: Field,
    /// The id of each slot's value.
    cells: Vec<u32>,
    values: Vec<Interned>,
    ids: HashMap<Arc<str>, u32>,
    text_bytes: usize,
    /// For each id except [`ABSENT`], the slots that have this value, sorted by key. While this index exists, every
    /// cell is filled.
    holders: Option<Vec<Vec<Slot>>>,
}

/// One distinct value of the field, with cached conversions of it.
#[derive(Default)]
pub struct Interned {
    pub text: Option<Arc<str>>,
    quantity: OnceCell<Option<i64>>,
    pub timestamp: OnceCell<Option<i64>>,
    /// The result of using the value as a label selector for nodes, if it selects at most one.
    pub selected: Cell<Option<Selected>>,
    /// The last lookup of the value as an object's name: the table, its `membership` count then, and the slot found.
    pub named: Cell<Option<(TableId, u64, Option<Slot>)>>,
}

/// The one node that a selector picks, or that it picks none.
#[derive(Clone, Copy)]
pub struct Selected {
    /// The result is valid while `Cluster::node_labels_version` equals this.
    pub labels_version: u64,
    /// The node's position among all nodes, by name.
    pub position: Option<u32>,
    /// The fuel that the first evaluation cost. Later reads pay the same, so that prices do not depend on the cache.
    pub price: u32,
}

impl Interned {
    pub fn as_quantity(&self) -> Option<i64> {
        *self.quantity.get_or_init(|| self.text.as_ref()?.parse().ok().map(Quantity::value))
    }
}

impl FieldColumn {
    pub fn new(field: &Field) -> Self {
        Self {
            field: field.clone(),
            cells: Vec::new(),
            values: vec![Interned::default()],
            ids: HashMap::default(),
            text_bytes: 0,
            holders: None,
        }
    }

    /// The id of each slot's value. A slot without an object has [`ABSENT`].
    pub fn ids(&mut self, table: &Table, slots: &[Slot]) -> Vec<u32> {
        self.cells.resize(table.capacity(), UNREAD);
        let cell = |&slot: &Slot| self.cells.get(slot as usize).copied().unwrap_or(ABSENT);
        let mut ids: Vec<u32> = slots.iter().map(cell).collect();
        if ids.contains(&UNREAD) {
            for (id, &slot) in ids.iter_mut().zip(slots).filter(|(id, _)| **id == UNREAD) {
                if self.cells[slot as usize] == UNREAD {
                    self.read(table, slot);
                }
                *id = self.cells[slot as usize];
            }
        }
        ids
    }

    pub fn values(&self) -> &[Interned] {
        &self.values
    }

    /// The slots that hold `value`, sorted by key. The first call reads every object; writes keep the index current.
    pub fn holders(&mut self, table: &Table, value: &str) -> &[Slot] {
        if self.holders.is_none() {
            let slots: Vec<Slot> = table.iter(None).map(|(slot, _)| slot).collect();
            let ids = self.ids(table, &slots);
            let mut holders = vec![Vec::new(); self.values.len()];
            for (slot, id) in slots.into_iter().zip(ids).filter(|(_, id)| *id != ABSENT) {
                holders[id as usize].push(slot);
            }
            self.holders = Some(holders);
        }
        self.ids.get(value).zip(self.holders.as_ref()).map_or(&[], |(&id, holders)| &holders[id as usize])
    }

    /// Updates the column after a write to `slot`. Returns false if most interned values are no longer in use, so that
    /// the caller drops the column and frees them.
    pub fn on_write(&mut self, table: &Table, slot: Slot) -> bool {
        self.cells.resize(table.capacity(), UNREAD);
        let old = std::mem::replace(&mut self.cells[slot as usize], UNREAD);
        if let Some(mut holders) = self.holders.take() {
            let new = self.read(table, slot);
            if new != old {
                holders.resize(self.values.len(), Vec::new());
                if let Some(list) = holders.get_mut(old as usize) {
                    remove_slot(list, slot);
                }
                if new != ABSENT {
                    table.insert_sorted(&mut holders[new as usize], slot);
                }
            }
            self.holders = Some(holders);
        }
        self.values.len() <= 2 * table.len() + 1024
    }

    fn read(&mut self, table: &Table, slot: Slot) -> u32 {
        let text = table.at(slot).and_then(|object| object.read_field(&self.field));
        let id = text.map_or(ABSENT, |text| self.intern(&text));
        self.cells[slot as usize] = id;
        id
    }

    fn intern(&mut self, text: &str) -> u32 {
        if let Some(&id) = self.ids.get(text) {
            return id;
        }
        let id = self.values.len() as u32;
        let text = Arc::<str>::from(text);
        self.text_bytes += text.len();
        self.ids.insert(text.clone(), id);
        self.values.push(Interned { text: Some(text), ..Interned::default() });
        id
    }
}

impl Measured for FieldColumn {
    fn bytes(&self) -> usize {
        let per_cell = if self.holders.is_some() { 8 } else { 4 };
        per_cell * self.cells.len() + (size_of::<Interned>() + 64) * self.values.len() + self.text_bytes
    }
}
