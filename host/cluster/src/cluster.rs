//! Every object that the scheduler knows of, with the indexes, caches and journal that follow each write.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use crate::column_cache::{ColumnCache, Reader};
use crate::derived::{DerivedId, KeptValue};
use crate::device_pools;
use crate::devices::Pool;
use crate::field::Field;
use crate::field_columns::FieldColumn;
use crate::group::Mark;
use crate::images::Images;
use crate::journal::{Change, Journal, Tick};
use crate::node_columns::NodeColumns;
use crate::node_order::NodeOrder;
use crate::object::{Key, Object, kind};
use crate::pending_pods::{PendingPods, nomination};
use crate::release::Release;
use crate::residents::Residents;
use crate::table::{CLAIMS, NODES, PODS, Row, Slot, Table, TableId, Tag};
use crate::topics::Topics;

/// The table of every kind of which there has been no object. It stays empty.
const UNSEEN: TableId = 3;

/// The cluster's state.
///
/// A node keeps its [`Row`] for life, and a later node may then get it. Rows so depend on the order in which nodes
/// arrived, and whatever must not depend on that goes by [`rows`](Self::rows), which is in the order of their names.
pub struct Cluster {
    tables: Vec<Table>,
    kinds: HashMap<Box<str>, TableId>,
    rows_by_name: HashMap<Box<str>, Row>,
    order: OnceCell<NodeOrder>,
    node_labels_version: u64,
    write_count: u64,
    release: Release,
    /// The pools of devices that are not local to one node.
    pub(crate) network_pools: BTreeSet<Pool>,
    pub(crate) images: Images,
    pub(crate) residents: Residents,
    pending: PendingPods,
    pub(crate) journal: Journal,
    /// While writes are tracked, some version of each object that has been written since they were last taken.
    written: Option<Vec<Arc<Object>>>,
    /// While a transaction is open, what each write since the outermost one began has replaced.
    pub(crate) undo_log: Option<Vec<Replaced>>,
    /// The lists from [`Transaction::set_residents`](crate::Transaction::set_residents), sorted by row. Reads lay them
    /// over the indexes and caches, which know nothing of them.
    pub(crate) tried_residents: Vec<(Row, Box<[Slot]>)>,
    pub(crate) field_columns: RefCell<ColumnCache<(TableId, Field), FieldColumn>>,
    pub(crate) node_columns: RefCell<NodeColumns>,
    pub(crate) derived_values: RefCell<ColumnCache<DerivedId, Option<KeptValue>>>,
}

/// How an object stands after a write.
#[derive(Clone, Debug)]
pub enum Written {
    /// It is there, in this version.
    Present(Arc<Object>),
    /// It is gone, and this was one of its versions.
    Removed(Arc<Object>),
}

/// What stood under a key before a write.
pub(crate) struct Replaced {
    pub table: TableId,
    pub key: Key,
    pub object: Option<Arc<Object>>,
    /// A pending pod's place in the order of arrival.
    arrival: Option<u64>,
}

impl Default for Cluster {
    fn default() -> Self {
        let known = [(kind::NODE, NODES), (kind::POD, PODS), (kind::CLAIM, CLAIMS)];
        Self {
            tables: (0..=UNSEEN).map(|_| Table::default()).collect(),
            kinds: known.into_iter().map(|(kind, table)| (kind.into(), table)).collect(),
            rows_by_name: HashMap::default(),
            order: OnceCell::new(),
            node_labels_version: 0,
            write_count: 0,
            release: Release::default(),
            network_pools: BTreeSet::new(),
            images: Images::default(),
            residents: Residents::default(),
            pending: PendingPods::default(),
            journal: Journal::default(),
            written: None,
            undo_log: None,
            tried_residents: Vec::new(),
            field_columns: RefCell::default(),
            node_columns: RefCell::default(),
            derived_values: RefCell::default(),
        }
    }
}

impl Cluster {
    /// Adds an object, or replaces the one of the same kind and key. Returns whether a plugin could tell the difference.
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
        self.write(self.table_id(new.kind()), &new.key().clone(), Some(new))
    }

    /// Removes an object, and returns it if it was there.
    pub fn remove(&mut self, kind: &str, key: &Key) -> Option<Arc<Object>> {
        let old = self.get(kind, key)?.clone();
        self.write(self.table_id(kind), key, None);
        Some(old)
    }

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

    /// Starts afresh, or stops, keeping track of writes for [`take_writes`](Self::take_writes).
    pub fn track_writes(&mut self, is_wanted: bool) {
        self.written = is_wanted.then(Vec::new);
    }

    /// The objects that have been written since the last call, as they now stand. Unlike the journal, this shows every
    /// pending pod and forgets nothing, so a copy of the cluster can follow it.
    pub fn take_writes(&mut self) -> Vec<Written> {
        let mut written = self.written.as_mut().map(std::mem::take).unwrap_or_default();
        written.sort_by(|left, right| (left.kind(), left.key()).cmp(&(right.kind(), right.key())));
        written.dedup_by(|left, right| left.kind() == right.kind() && left.key() == right.key());
        let as_it_stands = |object: Arc<Object>| match self.get(object.kind(), object.key()) {
            Some(present) => Written::Present(present.clone()),
            None => Written::Removed(object),
        };
        written.into_iter().map(as_it_stands).collect()
    }

    /// The pods that wait for a node, in the order in which they were first applied.
    pub fn pending_pods(&self) -> Vec<Arc<Object>> {
        self.pending.in_order_of_arrival().map(|slot| self.pod(slot).clone()).collect()
    }

    /// The pods that have `mark`, be they pending, residents or finished, sorted by name. The first call for a field
    /// reads every pod.
    pub fn marked_pods(&self, mark: &Mark) -> Vec<Slot> {
        let in_namespace = |column: &mut FieldColumn| {
            let holders = column.holders(&self.tables[PODS], &mark.value);
            let start = holders.partition_point(|&slot| self.pod(slot).key().namespace < mark.namespace);
            let end = holders.partition_point(|&slot| self.pod(slot).key().namespace <= mark.namespace);
            holders[start..end].to_vec()
        };
        let key = (PODS, mark.field.clone());
        let reader = Reader { namespace: None, max_bytes: self.cache_bytes() };
        self.field_columns.borrow_mut().with(&key, reader, || FieldColumn::new(&mark.field), in_namespace)
    }

    /// The slot of the pod of this name.
    pub fn slot_of_pod(&self, pod: &Key) -> Option<Slot> {
        self.tables[PODS].slot_of(pod)
    }

    /// While this stands still, so does every object. Unlike the [`tick`](Self::tick), it counts pending pods too.
    pub fn write_count(&self) -> u64 {
        self.write_count
    }

    /// The release to decide as. To set it, apply [`Release::to_object`].
    pub fn release(&self) -> Release {
        self.release
    }

    /// How many nodes there are.
    pub fn node_count(&self) -> usize {
        self.tables[NODES].len()
    }

    /// One more than the greatest row that a node has ever had, and so the length of a list that goes by row.
    pub fn row_capacity(&self) -> usize {
        self.tables[NODES].capacity()
    }

    /// The row of every node, in the order of their names.
    pub fn rows(&self) -> &Arc<[Row]> {
        &self.order().rows
    }

    /// As [`rows`](Self::rows), as a set of [`row_capacity`](Self::row_capacity) bits.
    pub fn occupied_rows(&self) -> &FixedBitSet {
        &self.order().occupied
    }

    /// For each row that has a node, its index in [`rows`](Self::rows).
    pub fn positions(&self) -> &[u32] {
        &self.order().positions
    }

    /// Whether each node's row is its position, as it is after a list of nodes.
    pub fn rows_are_positions(&self) -> bool {
        self.order().is_identity
    }

    /// The node in a row. Panics if the row has none.
    pub fn node(&self, row: Row) -> &Arc<Object> {
        self.tables[NODES].at(row).expect("callers take rows from the cluster as it stands")
    }

    /// The row of the node with this name.
    pub fn row_of(&self, name: &str) -> Option<Row> {
        self.rows_by_name.get(name).copied()
    }

    /// The residents of the node in a row, sorted by key unless a transaction has set them.
    pub fn residents(&self, row: Row) -> &[Slot] {
        self.tried_residents_on(row).unwrap_or_else(|| self.residents.on(row))
    }

    /// The rows for which pending pods are nominated, by name, each with those pods.
    pub fn nominees(&self) -> impl Iterator<Item = (Row, &[Slot])> {
        self.pending.nominees.iter().filter_map(|(node, pods)| Some((self.row_of(node)?, pods.as_slice())))
    }

    /// The pending pods that are nominated for the node of this name, sorted by key.
    pub fn nominees_for(&self, node: &str) -> &[Slot] {
        self.pending.nominees.get(node).map_or(&[], Vec::as_slice)
    }

    /// The pod in a slot that this cluster gave out since its last change. Panics otherwise.
    pub fn pod(&self, slot: Slot) -> &Arc<Object> {
        self.tables[PODS].at(slot).expect("lists of slots follow every write")
    }

    /// The lowest priority that any resident has.
    pub fn lowest_priority(&self) -> Option<i32> {
        self.residents.lowest_priority()
    }

    /// The present moment.
    pub fn tick(&self) -> Tick {
        self.journal.now()
    }

    /// What has changed since `tick`. `None` means that anything may have, because it is too long ago.
    pub fn changes_since(&self, tick: Tick) -> Option<impl Iterator<Item = &Change>> {
        self.journal.since(tick)
    }

    /// Whether anything has changed since `tick`, apart from what was only tried out.
    pub fn has_changed_since(&self, tick: Tick) -> bool {
        self.journal.lasting_since(tick).is_none_or(|mut changes| changes.next().is_some())
    }

    pub(crate) fn table_id(&self, kind: &str) -> TableId {
        self.kinds.get(kind).copied().unwrap_or(UNSEEN)
    }

    pub(crate) fn table(&self, id: TableId) -> &Table {
        &self.tables[id]
    }

    pub(crate) fn tried_residents_on(&self, row: Row) -> Option<&[Slot]> {
        let index = self.tried_residents.binary_search_by_key(&row, |(row, _)| *row).ok()?;
        Some(&self.tried_residents[index].1)
    }

    /// While this stands still, so do the set of nodes and all their labels.
    pub fn node_labels_version(&self) -> u64 {
        self.node_labels_version
    }

    /// The memory that cluster policies may take in each column cache, and tenants again. It grows as columns do.
    pub(crate) fn cache_bytes(&self) -> usize {
        (8 << 20) + 2048 * self.node_count() + 256 * self.tables.iter().map(Table::len).sum::<usize>()
    }

    /// Puts back what a write replaced. When writes are undone last first, every object gets its old slot again.
    pub(crate) fn restore(&mut self, replaced: Replaced) {
        self.write(replaced.table, &replaced.key, replaced.object);
        let slot = self.tables[replaced.table].slot_of(&replaced.key);
        self.pending.arrivals.extend(slot.zip(replaced.arrival));
    }

    /// Stores `new` under `key`, or removes what is there. Returns whether a plugin could tell the difference.
    pub(crate) fn write(&mut self, table: TableId, key: &Key, new: Option<Arc<Object>>) -> bool {
        let new = new.map(|object| object.counted_as(self.release.sums_resizes_first()).map_or(object, Arc::new));
        let old_slot = self.tables[table].slot_of(key);
        let old = old_slot.and_then(|slot| self.tables[table].at(slot)).cloned();
        if let Some(log) = &mut self.undo_log {
            let arrival = old_slot.filter(|_| table == PODS).and_then(|slot| self.pending.arrivals.get(&slot).copied());
            log.push(Replaced { table, key: key.clone(), object: old.clone(), arrival });
        }
        let slot = match (old_slot, new.clone()) {
            (Some(slot), Some(equal)) if old == new => {
                self.tables[table].swap_equal(slot, equal);
                return false;
            }
            (_, Some(object)) => self.tables[table].put(object),
            (Some(slot), None) => {
                self.tables[table].remove(key);
                slot
            }
            (None, None) => return false,
        };
        self.write_count += 1;
        if let Some(written) = &mut self.written {
            written.extend(new.as_ref().or(old.as_ref()).cloned());
        }
        let written = &self.tables[table];
        self.field_columns.get_mut().retain(|(id, _), column| *id != table || column.follow_write(written, slot));
        match table {
            NODES => self.follow_node(slot, old, new),
            PODS => self.follow_pod(slot, old, new),
            _ => self.follow_object(table, old, new),
        }
        true
    }

    fn order(&self) -> &NodeOrder {
        self.order.get_or_init(|| NodeOrder::of(&self.tables[NODES]))
    }

    fn follow_node(&mut self, row: Row, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        self.node_labels_version += u64::from(old.as_deref().map(Object::labels) != new.as_deref().map(Object::labels));
        self.images.follow_write(row, old.as_deref(), new.as_deref());
        match (old, new) {
            (Some(old), Some(new)) => {
                let topics = Topics::of_node_change(&old, &new);
                self.node_columns.get_mut().forget(row, topics, |read| read.differs_between_nodes(&old, &new));
                self.journal.push(Change::Node { row, old, new, topics });
            }
            (None, Some(new)) => {
                self.rows_by_name.insert(new.name().into(), row);
                self.residents.add_node(new.name(), row);
                self.follow_membership(row);
                for pod in self.pods_on(row) {
                    self.follow_resident(Some(row), None, Some(pod));
                }
            }
            (Some(old), None) => {
                for pod in self.pods_on(row) {
                    self.follow_resident(Some(row), Some(pod), None);
                }
                self.rows_by_name.remove(old.name());
                self.residents.remove_node(old.name(), row);
                self.follow_membership(row);
            }
            (None, None) => {}
        }
    }

    fn pods_on(&self, row: Row) -> Vec<Arc<Object>> {
        self.residents.on(row).iter().map(|&slot| self.pod(slot).clone()).collect()
    }

    fn follow_membership(&mut self, row: Row) {
        self.order.take();
        self.node_columns.get_mut().forget_node(row);
        self.journal.push(Change::Membership { row });
    }

    fn follow_pod(&mut self, slot: Slot, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        self.pending.follow_write(&self.tables[PODS], slot, old.as_deref(), new.as_deref());
        if let Some(row) = nomination(old.as_deref()).and_then(|node| self.row_of(node)) {
            self.journal.push(Change::Nominee { row });
        }
        let [old_place, new_place] =
            [&old, &new].map(|pod| pod.as_deref().map(|pod| (pod.resident_of(), pod.pod().priority)));
        if old_place == new_place {
            return self.follow_resident(self.residents.home(slot), old, new);
        }
        let old_row = old.as_deref().and_then(|pod| self.residents.remove(slot, pod, pod.resident_of()?));
        let new_row = new.as_deref().and_then(|pod| {
            let node = pod.resident_of()?;
            let row = self.row_of(node);
            self.residents.add(&self.tables[PODS], slot, pod, node, row);
            row
        });
        if old_row == new_row {
            self.follow_resident(new_row, old, new);
        } else {
            self.follow_resident(old_row, old, None);
            self.follow_resident(new_row, None, new);
        }
    }

    fn follow_resident(&mut self, row: Option<Row>, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        let Some(row) = row else { return };
        let topics = Topics::of_resident_change(old.as_deref(), new.as_deref());
        self.node_columns
            .get_mut()
            .forget(row, topics, |read| read.differs_between_residents(old.as_deref(), new.as_deref()));
        self.journal.push(Change::Resident { row, old, new, topics });
    }

    fn follow_object(&mut self, table: TableId, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        for object in old.iter().chain(&new) {
            self.node_columns.get_mut().forget_related(object, |name| self.rows_by_name.get(name).copied());
        }
        if let Some(claim) = old.as_ref().or(new.as_ref()).filter(|_| table == CLAIMS) {
            let users = self.tables[PODS].tagged(&Tag::Claim(claim.namespace(), claim.name()));
            let rows: Box<[Row]> = users.filter_map(|user| self.residents.home(user)).collect();
            rows.iter().for_each(|&row| self.node_columns.get_mut().forget(row, Topics::CLAIMS, |_| true));
            if !rows.is_empty() {
                self.journal.push(Change::ClaimInUse { namespace: claim.key().namespace.clone(), rows });
            }
        }
        let versions: Vec<&Object> = old.iter().chain(&new).map(|object| &**object).collect();
        match versions.first().map(|object| object.kind()) {
            Some(kind::RESOURCE_CLAIM | kind::RESOURCE_SLICE) => {
                device_pools::follow(self, &versions).into_iter().for_each(|change| self.journal.push(change));
            }
            Some(kind::RELEASE) => self.follow_release(new.as_deref().and_then(Release::of_object).unwrap_or_default()),
            _ => {}
        }
        self.journal.push(Change::Object { old, new });
    }

    fn follow_release(&mut self, release: Release) {
        if std::mem::replace(&mut self.release, release) == release {
            return;
        }
        self.journal.push(Change::Release);
        for pod in
            Vec::from_iter(self.objects(kind::POD).filter_map(|pod| pod.counted_as(release.sums_resizes_first())))
        {
            self.apply(pod);
        }
    }
}
