//! The cluster's objects, in one table for each kind, and the lookups that need nothing else.
//!
//! This is the layer below [`Cluster`](crate::Cluster), which owns the tables and is their only writer. The indexes and
//! caches that the cluster also owns look objects up here, and so do not depend on the cluster.

use std::sync::Arc;

use foldhash::HashMap;

use crate::object::{Key, Object, kind};
use crate::table::{CLAIMS, NODES, PODS, Row, Slot, Table, TableId};

/// The table that stands in for every kind of which no object has been seen. It stays empty.
const UNSEEN: TableId = 3;

/// Every object of a [`Cluster`](crate::Cluster), by kind and key.
pub struct Tables {
    tables: Vec<Table>,
    kinds: HashMap<Box<str>, TableId>,
    rows_by_name: HashMap<Box<str>, Row>,
}

impl Tables {
    /// One object. `kind` is as in [`Object::kind`].
    pub fn get(&self, kind: &str, key: &Key) -> Option<&Arc<Object>> {
        self.tables[self.table_id(kind)].get(key)
    }

    /// The objects of a kind, sorted by key.
    pub fn objects(&self, kind: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.tables[self.table_id(kind)].iter(None).map(|(_, object)| object)
    }

    /// As [`objects`](Self::objects), in one namespace.
    pub fn objects_in<'a>(&'a self, kind: &str, namespace: &'a str) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.tables[self.table_id(kind)].iter(Some(namespace)).map(|(_, object)| object)
    }

    /// The objects of every kind.
    pub fn all_objects(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.tables.iter().flat_map(|table| table.iter(None)).map(|(_, object)| object)
    }

    /// The slot of the pod of this name.
    pub fn slot_of_pod(&self, pod: &Key) -> Option<Slot> {
        self.tables[PODS].slot_of(pod)
    }

    /// The pod in a slot. Panics if the slot is empty, so callers must not keep slots across writes.
    pub fn pod(&self, slot: Slot) -> &Arc<Object> {
        self.tables[PODS].at(slot).expect("lists of slots follow every write")
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.tables[NODES].len()
    }

    /// One more than the greatest row that a node has ever had. A list that is indexed by row needs this length.
    pub fn row_capacity(&self) -> usize {
        self.tables[NODES].capacity()
    }

    /// The node in a row. Panics if the row has none.
    pub fn node(&self, row: Row) -> &Arc<Object> {
        self.tables[NODES].at(row).expect("callers take rows from the cluster as it stands")
    }

    /// The row of the node with this name.
    pub fn row_of(&self, name: &str) -> Option<Row> {
        self.rows_by_name.get(name).copied()
    }

    pub(crate) fn table_id(&self, kind: &str) -> TableId {
        self.kinds.get(kind).copied().unwrap_or(UNSEEN)
    }

    pub(crate) fn table(&self, id: TableId) -> &Table {
        &self.tables[id]
    }

    pub(crate) fn table_mut(&mut self, id: TableId) -> &mut Table {
        &mut self.tables[id]
    }

    pub(crate) fn new() -> Self {
        let known = [(kind::NODE, NODES), (kind::POD, PODS), (kind::CLAIM, CLAIMS)];
        Self {
            tables: (0..=UNSEEN).map(|_| Table::default()).collect(),
            kinds: known.into_iter().map(|(kind, table)| (kind.into(), table)).collect(),
            rows_by_name: HashMap::default(),
        }
    }

    /// The number of objects of all kinds.
    pub(crate) fn object_count(&self) -> usize {
        self.tables.iter().map(Table::len).sum()
    }

    /// Creates the table of `kind`, unless it exists.
    pub(crate) fn add_kind(&mut self, kind: &str) {
        if !self.kinds.contains_key(kind) {
            self.kinds.insert(kind.into(), self.tables.len());
            self.tables.push(Table::default());
        }
    }

    /// Lets [`row_of`](Self::row_of) find a new node.
    pub(crate) fn add_node_name(&mut self, name: &str, row: Row) {
        self.rows_by_name.insert(name.into(), row);
    }

    pub(crate) fn remove_node_name(&mut self, name: &str) {
        self.rows_by_name.remove(name);
    }
}
