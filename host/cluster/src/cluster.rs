//! Every object that the scheduler knows of, with the indexes that follow each write.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::field_columns::FieldColumns;
use crate::journal::Journal;
use crate::node_columns::NodeColumns;
use crate::reads::NodeRead;
use crate::table::{Slot, Table, Tag};
use crate::{Change, Key, Object, Tick, kind};

/// The index of a kind's table.
pub(crate) type TableId = usize;

pub(crate) const NODES: TableId = 0;
pub(crate) const PODS: TableId = 1;
pub(crate) const CLAIMS: TableId = 2;
/// Stands for every kind of which there has been no object. It stays empty.
const UNSEEN: TableId = 3;

/// The cluster's state.
///
/// Nodes are numbered by *row*, in the order of their names, so nothing depends on the order in which objects arrived.
/// Rows hold until a node is added or removed.
pub struct Cluster {
    tables: Vec<Table>,
    kinds: HashMap<Box<str>, TableId>,
    /// By node name, sorted by key. A pod may name a node that is not there, or not yet.
    residents: HashMap<Box<str>, Vec<Slot>>,
    /// Pending pods by the node that they are nominated for.
    nominees: BTreeMap<Box<str>, Vec<Slot>>,
    /// Pending pods, each with a number that rises in order of arrival.
    pending: HashMap<Slot, u64>,
    arrivals: u64,
    nominations_freed: u64,
    node_labels_version: u64,
    /// How many residents there are of each priority.
    priorities: BTreeMap<i32, usize>,
    node_slots: HashMap<Box<str>, Slot>,
    layout: OnceCell<Layout>,
    journal: Journal,
    pub(crate) field_columns: RefCell<FieldColumns>,
    pub(crate) node_columns: RefCell<NodeColumns>,
}

pub(crate) struct Layout {
    /// The slot of each row.
    pub slots: Vec<Slot>,
    /// The row of each occupied slot.
    pub rows: Vec<u32>,
    /// 0, 1, 2 and so on.
    pub every_row: Arc<[u32]>,
    /// Nodes arrived in the order of their names, as they do from a list.
    pub rows_are_slots: bool,
    /// For the images that were asked about and that some node holds: those nodes' rows in order, with the sizes.
    pub images: RefCell<HashMap<Box<str>, Sizes>>,
}

type Sizes = Vec<(u32, i64)>;

impl Default for Cluster {
    fn default() -> Self {
        let known = [(kind::NODE, NODES), (kind::POD, PODS), (kind::CLAIM, CLAIMS)];
        Self {
            tables: (0..=UNSEEN).map(|_| Table::default()).collect(),
            kinds: known.into_iter().map(|(kind, table)| (kind.into(), table)).collect(),
            residents: HashMap::default(),
            nominees: BTreeMap::new(),
            pending: HashMap::default(),
            arrivals: 0,
            nominations_freed: 0,
            node_labels_version: 0,
            priorities: BTreeMap::new(),
            node_slots: HashMap::default(),
            layout: OnceCell::new(),
            journal: Journal::default(),
            field_columns: RefCell::default(),
            node_columns: RefCell::default(),
        }
    }
}

impl Cluster {
    /// Adds an object, or replaces the one of the same kind and key. Returns whether that changed anything.
    /// Secrets are not kept.
    pub fn apply(&mut self, object: impl Into<Arc<Object>>) -> bool {
        let new: Arc<Object> = object.into();
        if new.kind() == kind::SECRET {
            return false;
        }
        if !self.kinds.contains_key(new.kind()) {
            self.kinds.insert(new.kind().into(), self.tables.len());
            self.tables.push(Table::default());
        }
        let table = self.table_id(new.kind());
        let old = self.tables[table].get(new.key()).cloned();
        if old.as_ref() == Some(&new) {
            return false;
        }
        let slot = self.tables[table].put(new.clone());
        self.follow_write(table, slot, old, Some(new));
        true
    }

    /// Removes an object, and returns it if it was there.
    pub fn remove(&mut self, kind: &str, key: &Key) -> Option<Arc<Object>> {
        let table = self.table_id(kind);
        let old = self.tables[table].get(key)?.clone();
        let slot = self.tables[table].remove(key)?;
        self.follow_write(table, slot, Some(old.clone()), None);
        Some(old)
    }

    /// One object. `kind` is as in [`Object::kind`].
    pub fn get(&self, kind: &str, key: &Key) -> Option<&Arc<Object>> {
        self.tables[self.table_id(kind)].get(key)
    }

    /// The objects of a kind, sorted by key. Nodes thus come in row order.
    pub fn objects(&self, kind: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.tables[self.table_id(kind)].iter(None).map(|(_, object)| object)
    }

    /// The pods that wait for a node, in the order in which they were first applied.
    pub fn pending_pods(&self) -> Vec<Arc<Object>> {
        let mut pending: Vec<_> = self.pending.iter().map(|(&slot, &arrival)| (arrival, slot)).collect();
        pending.sort_unstable();
        pending.into_iter().map(|(_, slot)| self.pod(slot).clone()).collect()
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.tables[NODES].len()
    }

    /// Every row, in order.
    pub fn rows(&self) -> &Arc<[u32]> {
        &self.layout().every_row
    }

    /// The node in a row. Panics if there is no such row.
    pub fn node(&self, row: u32) -> &Arc<Object> {
        self.tables[NODES].at(self.layout().slots[row as usize]).expect("the layout is dropped when a node is removed")
    }

    /// The row of the node with this name.
    pub fn row_of(&self, name: &str) -> Option<u32> {
        self.node_slots.get(name).map(|&slot| self.layout().rows[slot as usize])
    }

    /// The residents of the node in a row, sorted by key.
    pub fn residents(&self, row: u32) -> &[Slot] {
        self.residents.get(self.node(row).name()).map_or(&[], Vec::as_slice)
    }

    /// The rows for which pending pods are nominated, in order, each with those pods.
    pub fn nominees(&self) -> impl Iterator<Item = (u32, &[Slot])> {
        self.nominees.iter().filter_map(|(node, pods)| Some((self.row_of(node)?, pods.as_slice())))
    }

    /// How many times a pending pod has stopped being nominated for a node. The journal does not record that.
    pub fn nominations_freed(&self) -> u64 {
        self.nominations_freed
    }

    /// The pod in a slot that this cluster gave out since its last change. Panics otherwise.
    pub fn pod(&self, slot: Slot) -> &Arc<Object> {
        self.tables[PODS].at(slot).expect("lists of slots follow every write")
    }

    /// The lowest priority that any resident has.
    pub fn lowest_priority(&self) -> Option<i32> {
        self.priorities.keys().next().copied()
    }

    /// The present moment.
    pub fn tick(&self) -> Tick {
        self.journal.now()
    }

    /// What has changed since `tick`. `None` means that anything may have: nodes came or went, or it is too long ago.
    pub fn changes_since(&self, tick: Tick) -> Option<impl ExactSizeIterator<Item = &Change>> {
        self.journal.since(tick)
    }

    pub(crate) fn table_id(&self, kind: &str) -> TableId {
        self.kinds.get(kind).copied().unwrap_or(UNSEEN)
    }

    pub(crate) fn table(&self, id: TableId) -> &Table {
        &self.tables[id]
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.layout.get_or_init(|| {
            let slots: Vec<Slot> = self.tables[NODES].iter(None).map(|(slot, _)| slot).collect();
            let mut rows = vec![0; self.tables[NODES].capacity()];
            for (row, &slot) in (0..).zip(&slots) {
                rows[slot as usize] = row;
            }
            let every_row: Arc<[u32]> = (0..slots.len() as u32).collect();
            Layout { rows_are_slots: *every_row == *slots, every_row, slots, rows, images: RefCell::default() }
        })
    }

    /// While this stands still, so do the rows and the labels of all nodes.
    pub(crate) fn node_labels_version(&self) -> u64 {
        self.node_labels_version
    }

    pub(crate) fn node_slot(&self, name: &str) -> Option<Slot> {
        self.node_slots.get(name).copied()
    }

    /// The memory that each of the two column caches may take. It grows with the cluster, as columns do.
    pub(crate) fn cache_bytes(&self) -> usize {
        (8 << 20) + 2048 * self.node_count() + 256 * self.tables.iter().map(Table::len).sum::<usize>()
    }

    fn follow_write(&mut self, table: TableId, slot: Slot, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        self.field_columns.get_mut().follow_write(table, &self.tables[table], slot);
        match table {
            NODES => self.follow_node(slot, old, new),
            PODS => self.follow_pod(slot, old, new),
            _ => self.follow_object(table, old, new),
        }
    }

    fn follow_node(&mut self, slot: Slot, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        self.node_labels_version += u64::from(old.as_deref().map(Object::labels) != new.as_deref().map(Object::labels));
        if let (Some(old), Some(new)) = (old.clone(), new.clone()) {
            self.node_columns.get_mut().forget(slot, |read| read.differs_between_nodes(&old, &new));
            if let Some(layout) = self.layout.get_mut() {
                let names = old.node().image_names().chain(new.node().image_names());
                for name in names.filter(|name| old.node().image_size(name) != new.node().image_size(name)) {
                    layout.images.get_mut().remove(name);
                }
            }
            return self.record(slot, |row| Change::Node { row, old, new });
        }
        if let Some(old) = old {
            self.node_slots.remove(old.name());
        }
        if let Some(new) = new {
            self.node_slots.insert(new.name().into(), slot);
        }
        self.node_columns.get_mut().forget(slot, |_| true);
        self.layout.take();
        self.journal.restart();
    }

    fn follow_pod(&mut self, slot: Slot, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        self.follow_pending(slot, old.as_deref(), new.as_deref());
        let [old, new] = [old, new].map(|pod| pod.filter(|pod| pod.resident_of().is_some()));
        if let Some((pod, node)) = old.as_ref().and_then(|pod| Some((pod, pod.resident_of()?))) {
            if self.residents.get_mut(node).is_some_and(|list| withdraw(list, slot)) {
                self.residents.remove(node);
            }
            let count = self.priorities.entry(pod.pod().priority).or_insert(1);
            *count -= 1;
            if *count == 0 {
                self.priorities.remove(&pod.pod().priority);
            }
        }
        if let Some((pod, node)) = new.as_ref().and_then(|pod| Some((pod, pod.resident_of()?))) {
            self.tables[PODS].insert_sorted(self.residents.entry(node.into()).or_default(), slot);
            *self.priorities.entry(pod.pod().priority).or_default() += 1;
        }
        if old.as_ref().map(|pod| pod.resident_of()) == new.as_ref().map(|pod| pod.resident_of()) {
            self.follow_resident(old, new);
        } else {
            self.follow_resident(old, None);
            self.follow_resident(None, new);
        }
    }

    fn follow_pending(&mut self, slot: Slot, old: Option<&Object>, new: Option<&Object>) {
        let [old, new] = [old, new].map(|pod| pod.filter(|pod| pod.is_pending()));
        let [was, is] = [old, new].map(|pod| pod.and_then(|pod| pod.pod().nominated_node.as_ref()));
        self.nominations_freed += u64::from(was.is_some() && was != is);
        if let Some(node) = was
            && self.nominees.get_mut(node).is_some_and(|list| withdraw(list, slot))
        {
            self.nominees.remove(node);
        }
        let Some(new) = new else {
            self.pending.remove(&slot);
            return;
        };
        self.arrivals += 1;
        self.pending.entry(slot).or_insert(self.arrivals);
        if let Some(node) = &new.pod().nominated_node {
            self.tables[PODS].insert_sorted(self.nominees.entry(node.clone()).or_default(), slot);
        }
    }

    /// `old` and `new` are residents of the same node.
    fn follow_resident(&mut self, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        let Some(node) = old.as_ref().or(new.as_ref()).and_then(|pod| self.node_slot(pod.resident_of()?)) else {
            return;
        };
        self.node_columns.get_mut().forget(node, |read| read.differs_between_residents(old.as_deref(), new.as_deref()));
        self.record(node, |row| Change::Resident { row, old, new });
    }

    fn follow_object(&mut self, table: TableId, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        for object in old.iter().chain(&new) {
            self.node_columns.get_mut().forget_related(object, |name| self.node_slots.get(name).copied());
        }
        if let Some(claim) = old.as_ref().or(new.as_ref()).filter(|_| table == CLAIMS) {
            let users = self.tables[PODS].tagged(&Tag::Claim(claim.namespace(), claim.name()));
            let nodes: Vec<Slot> = users.filter_map(|user| self.node_slot(self.pod(user).resident_of()?)).collect();
            for node in nodes {
                self.node_columns.get_mut().forget(node, |read| matches!(read, NodeRead::Claims));
                self.record(node, |row| Change::ClaimInUse { row });
            }
        }
        match self.layout.get() {
            Some(_) => self.journal.push(Change::Object { old, new }),
            None => self.journal.restart(),
        }
    }

    /// Without a layout, nobody has looked at a node since they last came or went, and a bulk load needs no journal.
    fn record(&mut self, node: Slot, change: impl FnOnce(u32) -> Change) {
        match self.layout.get() {
            Some(layout) => self.journal.push(change(layout.rows[node as usize])),
            None => self.journal.restart(),
        }
    }
}

/// Takes `slot` out of `list`, and returns whether that left it empty.
pub(crate) fn withdraw(list: &mut Vec<Slot>, slot: Slot) -> bool {
    list.retain(|&other| other != slot);
    list.is_empty()
}
