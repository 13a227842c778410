//! The cluster's objects, together with the indexes, caches and journal that every write keeps up to date.

use std::cell::{OnceCell, RefCell};
use std::ops::Deref;
use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::derived::{CachedValue, DerivedId};
use crate::fair_cache::{CacheUser, FairCache};
use crate::field::Field;
use crate::field_columns::FieldColumn;
use crate::group::Mark;
use crate::images::Images;
use crate::journal::{Change, Journal, Tick};
use crate::node_columns::NodeColumns;
use crate::node_order::NodeOrder;
use crate::object::{Key, Object, kind};
use crate::pending_pods::{PendingPods, nomination};
use crate::pool_index::PoolIndex;
use crate::release::Release;
use crate::residents::Residents;
use crate::table::{CLAIMS, NODES, PODS, Row, Slot, TableId, Tag};
use crate::tables::Tables;
use crate::topics::Topics;

/// The cluster's state. It dereferences to its [`Tables`], which look objects up by kind and key.
///
/// A node keeps its [`Row`] until it is deleted, and a later node may then get that row. Rows therefore depend on the
/// order in which nodes arrived. Code that must not depend on that order uses [`rows`](Self::rows), which is sorted by
/// node name.
pub struct Cluster {
    tables: Tables,
    order: OnceCell<NodeOrder>,
    node_labels_version: u64,
    write_count: u64,
    release: Release,
    pub(crate) pools: PoolIndex,
    pub(crate) images: Images,
    pub(crate) residents: Residents,
    pending: PendingPods,
    pub(crate) journal: Journal,
    /// While writes are tracked: one version of each object that has been written since the last `take_writes`.
    written: Option<Vec<Arc<Object>>>,
    /// While a transaction is open: what each write has replaced since the outermost transaction began.
    pub(crate) undo_log: Option<Vec<Replaced>>,
    /// The lists from [`Transaction::set_residents`](crate::Transaction::set_residents), sorted by row. The indexes and
    /// caches do not include them, so each read applies them on top.
    pub(crate) trial_residents: Vec<(Row, Box<[Slot]>)>,
    pub(crate) field_columns: RefCell<FairCache<(TableId, Field), FieldColumn>>,
    pub(crate) node_columns: RefCell<NodeColumns>,
    pub(crate) derived_values: RefCell<FairCache<DerivedId, Option<CachedValue>>>,
}

/// The state of an object after a write.
#[derive(Clone, Debug)]
pub enum Written {
    /// The object exists, in this version.
    Present(Arc<Object>),
    /// The object has been deleted, and this was one of its versions.
    Removed(Arc<Object>),
}

/// An entry of the undo log: what was stored under a key before a write.
pub(crate) struct Replaced {
    pub table: TableId,
    pub key: Key,
    pub object: Option<Arc<Object>>,
    /// A pending pod's place in the order of arrival.
    arrival: Option<u64>,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            tables: Tables::new(),
            order: OnceCell::new(),
            node_labels_version: 0,
            write_count: 0,
            release: Release::default(),
            pools: PoolIndex::default(),
            images: Images::default(),
            residents: Residents::default(),
            pending: PendingPods::default(),
            journal: Journal::default(),
            written: None,
            undo_log: None,
            trial_residents: Vec::new(),
            field_columns: RefCell::default(),
            node_columns: RefCell::default(),
            derived_values: RefCell::default(),
        }
    }
}

impl Deref for Cluster {
    type Target = Tables;

    #[inline]
    fn deref(&self) -> &Tables {
        &self.tables
    }
}

impl Cluster {
    /// Adds an object, or replaces the one of the same kind and key. Returns whether a plugin could tell the
    /// difference. Secrets are not kept.
    pub fn apply(&mut self, object: impl Into<Arc<Object>>) -> bool {
        let new: Arc<Object> = object.into();
        if new.kind() == kind::SECRET {
            return false;
        }
        self.tables.add_kind(new.kind());
        self.write(self.table_id(new.kind()), &new.key().clone(), Some(new))
    }

    /// Removes an object, and returns it if it was there.
    pub fn remove(&mut self, kind: &str, key: &Key) -> Option<Arc<Object>> {
        let old = self.get(kind, key)?.clone();
        self.write(self.table_id(kind), key, None);
        Some(old)
    }

    /// Turns the tracking of writes for [`take_writes`](Self::take_writes) on or off, and forgets those tracked so far.
    pub fn track_writes(&mut self, is_wanted: bool) {
        self.written = is_wanted.then(Vec::new);
    }

    /// The current state of each object that has been written since the last call. Unlike the journal, this includes
    /// pending pods and drops nothing, so it can keep a copy of the cluster up to date.
    pub fn take_writes(&mut self) -> Vec<Written> {
        let mut written = self.written.as_mut().map(std::mem::take).unwrap_or_default();
        written.sort_by(|left, right| (left.kind(), left.key()).cmp(&(right.kind(), right.key())));
        written.dedup_by(|left, right| left.kind() == right.kind() && left.key() == right.key());
        let current_state = |object: Arc<Object>| match self.get(object.kind(), object.key()) {
            Some(present) => Written::Present(present.clone()),
            None => Written::Removed(object),
        };
        written.into_iter().map(current_state).collect()
    }

    /// The pods that wait for a node, in the order in which they were first applied.
    pub fn pending_pods(&self) -> Vec<Arc<Object>> {
        self.pending.in_order_of_arrival().map(|slot| self.pod(slot).clone()).collect()
    }

    /// The pods that have `mark`, whether pending, resident or finished, sorted by name. The first call for a field
    /// reads every pod.
    pub fn marked_pods(&self, mark: &Mark) -> Vec<Slot> {
        let in_namespace = |column: &mut FieldColumn| {
            let holders = column.holders(self.tables.table(PODS), &mark.value);
            let start = holders.partition_point(|&slot| self.pod(slot).key().namespace < mark.namespace);
            let end = holders.partition_point(|&slot| self.pod(slot).key().namespace <= mark.namespace);
            holders[start..end].to_vec()
        };
        let key = (PODS, mark.field.clone());
        let cache_user = CacheUser { namespace: None, max_bytes: self.cache_bytes() };
        self.field_columns.borrow_mut().with(&key, cache_user, || FieldColumn::new(&mark.field), in_namespace)
    }

    /// Rises whenever any object changes. Unlike the [`tick`](Self::tick), it also counts changes to pending pods.
    pub fn write_count(&self) -> u64 {
        self.write_count
    }

    /// The Kubernetes release whose behaviour the scheduler follows. To set it, apply [`Release::to_object`].
    pub fn release(&self) -> Release {
        self.release
    }

    /// The row of every node, in the order of their names.
    pub fn rows(&self) -> &Arc<[Row]> {
        &self.order().rows
    }

    /// As [`rows`](Self::rows), as a set of [`row_capacity`](Tables::row_capacity) bits.
    pub fn occupied_rows(&self) -> &FixedBitSet {
        &self.order().occupied
    }

    /// For each row that has a node, its index in [`rows`](Self::rows).
    pub fn positions(&self) -> &[u32] {
        &self.order().positions
    }

    /// Whether each node's row equals its position in name order, as it does after the nodes have first been listed.
    pub fn rows_are_positions(&self) -> bool {
        self.order().is_identity
    }

    /// The residents of the node in a row, sorted by key unless a transaction has set them.
    pub fn residents(&self, row: Row) -> &[Slot] {
        self.trial_residents_on(row).unwrap_or_else(|| self.residents.on(row))
    }

    /// Each row that has nominated pods, with those pods, in the order of the nodes' names.
    pub fn nominees(&self) -> impl Iterator<Item = (Row, &[Slot])> {
        self.pending.nominees.iter().filter_map(|(node, pods)| Some((self.row_of(node)?, pods.as_slice())))
    }

    /// The pending pods that are nominated for the node of this name, sorted by key.
    pub fn nominees_for(&self, node: &str) -> &[Slot] {
        self.pending.nominees.get(node).map_or(&[], Vec::as_slice)
    }

    /// The lowest priority that any resident has.
    pub fn lowest_priority(&self) -> Option<i32> {
        self.residents.lowest_priority()
    }

    /// The current position in the journal.
    pub fn tick(&self) -> Tick {
        self.journal.now()
    }

    /// The changes since `tick`. `None` means that the journal no longer reaches back to `tick`, so anything may have
    /// changed.
    pub fn changes_since(&self, tick: Tick) -> Option<impl Iterator<Item = &Change>> {
        self.journal.since(tick)
    }

    /// Whether anything has changed since `tick`, not counting uncommitted transactions.
    pub fn has_changed_since(&self, tick: Tick) -> bool {
        self.journal.committed_since(tick).is_none_or(|mut changes| changes.next().is_some())
    }

    pub(crate) fn trial_residents_on(&self, row: Row) -> Option<&[Slot]> {
        let index = self.trial_residents.binary_search_by_key(&row, |(row, _)| *row).ok()?;
        Some(&self.trial_residents[index].1)
    }

    /// Rises whenever a node is added or removed, or a node's labels change.
    pub fn node_labels_version(&self) -> u64 {
        self.node_labels_version
    }

    /// The bytes that cluster policies may use in each cache. Tenants together may use as much again. The limit grows
    /// with the cluster, as columns do.
    pub(crate) fn cache_bytes(&self) -> usize {
        (8 << 20) + 2048 * self.node_count() + 256 * self.object_count()
    }

    /// Undoes one write. When writes are undone in reverse order, every object gets its old slot back.
    pub(crate) fn restore(&mut self, replaced: Replaced) {
        self.write(replaced.table, &replaced.key, replaced.object);
        let slot = self.tables.table(replaced.table).slot_of(&replaced.key);
        self.pending.arrivals.extend(slot.zip(replaced.arrival));
    }

    /// Stores `new` under `key`, or removes what is there. Returns whether a plugin could tell the difference.
    pub(crate) fn write(&mut self, table: TableId, key: &Key, new: Option<Arc<Object>>) -> bool {
        let new =
            new.map(|object| object.with_resize_counting(self.release.sums_resizes_first()).map_or(object, Arc::new));
        let old_slot = self.tables.table(table).slot_of(key);
        let old = old_slot.and_then(|slot| self.tables.table(table).at(slot)).cloned();
        if let Some(log) = &mut self.undo_log {
            let arrival = old_slot.filter(|_| table == PODS).and_then(|slot| self.pending.arrivals.get(&slot).copied());
            log.push(Replaced { table, key: key.clone(), object: old.clone(), arrival });
        }
        let slot = match (old_slot, new.clone()) {
            (Some(slot), Some(equal)) if old == new => {
                self.tables.table_mut(table).swap_equal(slot, equal);
                return false;
            }
            (_, Some(object)) => self.tables.table_mut(table).put(object),
            (Some(slot), None) => {
                self.tables.table_mut(table).remove(key);
                slot
            }
            (None, None) => return false,
        };
        self.write_count += 1;
        if let Some(written) = &mut self.written {
            written.extend(new.as_ref().or(old.as_ref()).cloned());
        }
        let objects = self.tables.table(table);
        self.field_columns.get_mut().retain(|(id, _), column| *id != table || column.on_write(objects, slot));
        match table {
            NODES => self.on_node_write(slot, old, new),
            PODS => self.on_pod_write(slot, old, new),
            _ => self.on_object_write(table, old, new),
        }
        true
    }

    fn order(&self) -> &NodeOrder {
        self.order.get_or_init(|| NodeOrder::of(self.tables.table(NODES)))
    }

    fn on_node_write(&mut self, row: Row, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        self.node_labels_version += u64::from(old.as_deref().map(Object::labels) != new.as_deref().map(Object::labels));
        self.images.on_write(row, old.as_deref(), new.as_deref());
        match (old, new) {
            (Some(old), Some(new)) => {
                let topics = Topics::of_node_change(&old, &new);
                self.node_columns.get_mut().forget(row, topics, |read| read.differs_between_nodes(&old, &new));
                self.journal.push(Change::Node { row, old, new, topics });
            }
            (None, Some(new)) => {
                self.tables.add_node_name(new.name(), row);
                self.residents.add_node(new.name(), row);
                self.on_membership_change(row);
                for pod in self.pods_on(row) {
                    self.on_resident_change(Some(row), None, Some(pod));
                }
            }
            (Some(old), None) => {
                for pod in self.pods_on(row) {
                    self.on_resident_change(Some(row), Some(pod), None);
                }
                self.tables.remove_node_name(old.name());
                self.residents.remove_node(old.name(), row);
                self.on_membership_change(row);
            }
            (None, None) => {}
        }
    }

    fn pods_on(&self, row: Row) -> Vec<Arc<Object>> {
        self.residents.on(row).iter().map(|&slot| self.pod(slot).clone()).collect()
    }

    fn on_membership_change(&mut self, row: Row) {
        self.order.take();
        self.node_columns.get_mut().forget_node(row);
        self.journal.push(Change::Membership { row });
    }

    fn on_pod_write(&mut self, slot: Slot, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        self.pending.on_write(self.tables.table(PODS), slot, old.as_deref(), new.as_deref());
        if let Some(row) = nomination(old.as_deref()).and_then(|node| self.row_of(node)) {
            self.journal.push(Change::Nominee { row });
        }
        // The index of residents goes by node and priority, so it needs no update while both stay the same.
        let old_place = old.as_deref().map(|pod| (pod.resident_of(), pod.pod().priority));
        let new_place = new.as_deref().map(|pod| (pod.resident_of(), pod.pod().priority));
        if old_place == new_place {
            return self.on_resident_change(self.residents.row_of_pod(slot), old, new);
        }
        let old_row = old.as_deref().and_then(|pod| self.residents.remove(slot, pod, pod.resident_of()?));
        let new_row = new.as_deref().and_then(|pod| {
            let node = pod.resident_of()?;
            let row = self.row_of(node);
            self.residents.add(self.tables.table(PODS), slot, pod, node, row);
            row
        });
        if old_row == new_row {
            self.on_resident_change(new_row, old, new);
        } else {
            self.on_resident_change(old_row, old, None);
            self.on_resident_change(new_row, None, new);
        }
    }

    fn on_resident_change(&mut self, row: Option<Row>, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        let Some(row) = row else { return };
        let topics = Topics::of_resident_change(old.as_deref(), new.as_deref());
        self.node_columns
            .get_mut()
            .forget(row, topics, |read| read.differs_between_residents(old.as_deref(), new.as_deref()));
        self.journal.push(Change::Resident { row, old, new, topics });
    }

    fn on_object_write(&mut self, table: TableId, old: Option<Arc<Object>>, new: Option<Arc<Object>>) {
        for object in old.iter().chain(&new) {
            self.node_columns.get_mut().forget_related(object, |name| self.tables.row_of(name));
        }
        if let Some(claim) = old.as_ref().or(new.as_ref()).filter(|_| table == CLAIMS) {
            let users = self.tables.table(PODS).tagged(&Tag::Claim(claim.namespace(), claim.name()));
            let rows: Box<[Row]> = users.filter_map(|user| self.residents.row_of_pod(user)).collect();
            rows.iter().for_each(|&row| self.node_columns.get_mut().forget(row, Topics::CLAIMS, |_| true));
            if !rows.is_empty() {
                self.journal.push(Change::ClaimInUse { namespace: claim.key().namespace.clone(), rows });
            }
        }
        let versions: Vec<&Object> = old.iter().chain(&new).map(|object| &**object).collect();
        match versions.first().map(|object| object.kind()) {
            Some(kind::RESOURCE_CLAIM | kind::RESOURCE_SLICE) => {
                if let Some(change) = self.pools.on_write(&self.tables, &versions) {
                    self.journal.push(change);
                }
            }
            Some(kind::RELEASE) => self.set_release(new.as_deref().and_then(Release::of_object).unwrap_or_default()),
            _ => {}
        }
        self.journal.push(Change::Object { old, new });
    }

    fn set_release(&mut self, release: Release) {
        if std::mem::replace(&mut self.release, release) == release {
            return;
        }
        self.journal.push(Change::Release);
        let sums_first = release.sums_resizes_first();
        let recounted: Vec<Object> =
            self.objects(kind::POD).filter_map(|pod| pod.with_resize_counting(sums_first)).collect();
        for pod in recounted {
            self.apply(pod);
        }
    }
}
