//! The cluster as one plugin call sees it: within its grants, charged to its fuel, and with every read recorded.
//!
//! The methods mirror the `cluster` interface of `wit/policy.wit`, which documents what each returns.

#![allow(missing_docs, reason = "wit/policy.wit documents each read")]

mod derivation;
mod devices;
pub mod nodes;
pub mod objects;
pub mod partition;
pub mod paused;
pub mod published;
pub mod residents;
pub mod selection;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use self::paused::PauseState;
use self::published::Published;
use crate::fair_cache::CacheUser;
use crate::field::Field;
use crate::field_columns::{FieldColumn, Interned};
use crate::fuel::{Fuel, ReadError};
use crate::reads::ObjectRead;
use crate::table::{Slot, TableId};
use crate::{
    Access, Cluster, Key, Object, PodFilter, PodRead, Query, Reads, Release, Requirement, Row, Selector, kind,
};

/// No name, label or resource in Kubernetes is nearly this long, and reads are kept, so their keys must be bounded.
const MAX_KEY_BYTES: usize = 1024;

/// The inputs of one plugin call: the cluster, the pod and the nodes in question.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Object,
    /// The nodes that the call is asked about, in the order of their names.
    pub batch: &'a Arc<[Row]>,
    /// Set for `score` and `propose`: for every row of the cluster, the least capacity that any predicate reported.
    /// Empty if none reported any.
    pub capacity: Option<&'a [u32]>,
    /// Seconds since 1970.
    pub now: i64,
    pub published: Published<'a>,
    /// Set for `propose`.
    pub members: Option<Members<'a>>,
}

/// The members of a group that are to be placed.
#[derive(Clone, Copy)]
pub struct Members<'a> {
    pub pending: &'a [Slot],
    /// How many of the pending members must be placed for any of them to be.
    pub needed: u32,
}

impl<'a> Scene<'a> {
    /// A scene without capacities, publications or group members.
    pub fn new(cluster: &'a Cluster, pod: &'a Object, batch: &'a Arc<[Row]>, now: i64) -> Self {
        Self { cluster, pod, batch, capacity: None, now, published: Published::Given(&[]), members: None }
    }
}

type Result<T> = std::result::Result<T, ReadError>;

/// A dictionary-encoded column: row `i` holds `values[index[i]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column<T> {
    pub values: Vec<T>,
    pub index: Vec<u32>,
}

/// Answers one call's reads of the cluster. It checks the policy's grants, charges fuel, and records each read.
pub struct View<'a> {
    scene: Scene<'a>,
    access: &'a Access,
    reads: Reads,
    fuel: Fuel,
    pause_state: PauseState,
}

impl<'a> View<'a> {
    pub fn new(scene: Scene<'a>, access: &'a Access) -> Self {
        let mut reads = Reads::default();
        reads.confined_to = access.namespace.as_deref().map(Arc::from);
        Self { scene, access, reads, fuel: Fuel::default(), pause_state: PauseState::default() }
    }

    pub fn scene(&self) -> Scene<'a> {
        self.scene
    }

    pub fn access(&self) -> &'a Access {
        self.access
    }

    /// The fuel that reads may spend.
    pub fn fuel(&mut self) -> &mut u64 {
        &mut self.fuel.0
    }

    pub fn spend(&mut self, fuel: usize) -> Result<()> {
        self.fuel.spend(fuel)
    }

    /// Takes the record of the call's reads. Nothing may be read afterwards.
    pub fn take_reads(&mut self) -> Reads {
        std::mem::take(&mut self.reads)
    }

    /// Records that the call read the clock, which differs from one call to the next. Call this after the last read.
    pub fn note_clock(&mut self) {
        self.reads.note_clock();
    }

    /// Records that the answer refers to rows of the batch, whether or not the call read them.
    pub fn note_batch(&mut self) {
        self.reads.saw_batch = true;
    }

    pub fn reached(&mut self, moment: i64) -> bool {
        let reached = self.scene.now >= moment;
        let period = &mut self.reads.period;
        if reached {
            period.start = period.start.max(moment);
        } else {
            period.end = period.end.min(moment);
        }
        reached
    }

    pub fn release(&mut self) -> Release {
        self.reads.saw_release = true;
        self.scene.cluster.release()
    }

    /// Records `read` and returns the pod. The caller must give the guest only the answer to `read`, since nothing else
    /// is recorded.
    pub fn pod(&mut self, read: PodRead) -> &'a Object {
        self.reads.note_pod(read);
        self.scene.pod
    }

    pub fn pod_label(&mut self, key: &str) -> Result<Option<String>> {
        self.pod_text(Field::Label(bounded(key)?))
    }

    pub fn pod_annotation(&mut self, key: &str) -> Result<Option<String>> {
        self.pod_text(Field::Annotation(bounded(key)?))
    }

    pub fn pod_field(&mut self, pointer: &str) -> Result<Option<String>> {
        self.pod_text(Field::parse(pointer)?)
    }

    pub fn pod_field_json(&mut self, pointer: &str) -> Result<Option<String>> {
        self.pod_text(Field::parse(pointer)?.quoted())
    }

    pub fn pod_request_or(&mut self, resource: &str, fallback: i64) -> Result<i64> {
        Ok(self.pod(PodRead::RequestOr(bounded(resource)?, fallback)).pod().requests.or(resource, fallback))
    }

    pub fn pod_matches(&mut self, query: &Arc<Query>) -> Result<bool> {
        self.fuel.spend(Fuel::VISIT * query.weight())?;
        Ok(query.matches(self.pod(PodRead::Matches(query.clone()))))
    }

    fn pod_text(&mut self, field: Field) -> Result<Option<String>> {
        self.fuel.spend(2 * Fuel::VISIT + if field.is_in_text() { self.scene.pod.size() } else { 0 })?;
        let text = self.scene.pod.read_field(&field).map(String::from);
        self.fuel.spend(text.as_ref().map_or(0, String::len))?;
        self.reads.note_pod(PodRead::Field(field));
        Ok(text)
    }

    /// A query for the pods that match `selector` and that the policy may see.
    pub fn query(&self, selector: Vec<Requirement>) -> Result<Query> {
        let confined_to = self.reads.confined_to.clone();
        Ok(Query { confined_to, selector: Selector::new(selector)?, filters: Vec::new() })
    }

    /// Narrows `query` to the named namespaces and those that match `selector` now.
    pub fn in_namespaces(
        &mut self,
        query: &mut Query,
        names: Vec<String>,
        selector: Option<Vec<Requirement>>,
    ) -> Result<()> {
        let mut names = BTreeSet::from_iter(names);
        if let Some(selector) = selector.map(Selector::new).transpose()? {
            if selector.requirements().is_empty() {
                return Ok(());
            }
            let cluster = self.scene.cluster;
            let visible: Vec<_> = match &self.access.namespace {
                Some(own) => cluster.get(kind::NAMESPACE, &Key::new("", own)).into_iter().collect(),
                None => cluster.objects(kind::NAMESPACE).collect(),
            };
            self.fuel.spend(visible.len().saturating_mul(Fuel::VISIT + 8 * selector.weight()))?;
            let matching = visible.into_iter().filter(|namespace| selector.matches(namespace.labels()));
            names.extend(matching.map(|namespace| namespace.name().to_owned()));
            self.reads.note_objects(ObjectRead::Listed(kind::NAMESPACE.into(), None, selector));
        }
        query.narrow(PodFilter::InNamespaces(names));
        Ok(())
    }

    /// Looks up `field` for each slot, and passes `finish` the ids and the interned values that they index.
    fn field_with<T>(
        &mut self,
        id: TableId,
        slots: &[Slot],
        field: &Field,
        finish: impl FnOnce(&mut Self, Vec<u32>, &[Interned]) -> Result<T>,
    ) -> Result<T> {
        if slots.is_empty() {
            return finish(self, Vec::new(), &[Interned::default()]);
        }
        let cluster = self.scene.cluster;
        let table = cluster.table(id);
        let text_bytes = if field.is_in_text() { table.size_of(slots) } else { 0 };
        self.fuel.spend(Fuel::VISIT * slots.len() + text_bytes / Fuel::TEXT_BYTES_PER_UNIT)?;
        let cache_user = self.cache_user();
        let read = |column: &mut FieldColumn| finish(self, column.ids(table, slots), column.values());
        cluster.field_columns.borrow_mut().with(&(id, field.clone()), cache_user, || FieldColumn::new(field), read)
    }

    /// The objects of all namespaces in which `field` has `value`, sorted by key. The caller must charge fuel for them.
    fn holders(&self, id: TableId, field: &Field, value: &str) -> Vec<Slot> {
        self.with_holders(id, field, value, <[Slot]>::to_vec)
    }

    /// Passes the [`holders`](Self::holders) to `take` without copying them.
    fn with_holders<T>(&self, id: TableId, field: &Field, value: &str, take: impl FnOnce(&[Slot]) -> T) -> T {
        let cluster = self.scene.cluster;
        let read = |column: &mut FieldColumn| take(column.holders(cluster.table(id), value));
        cluster.field_columns.borrow_mut().with(
            &(id, field.clone()),
            self.cache_user(),
            || FieldColumn::new(field),
            read,
        )
    }

    fn cache_user(&self) -> CacheUser<'a> {
        CacheUser { namespace: self.access.namespace.as_deref(), max_bytes: self.scene.cluster.cache_bytes() }
    }

    fn quantities(&mut self, ids: Vec<u32>, values: &[Interned]) -> Result<Vec<Option<i64>>> {
        self.convert(&ids, values, Interned::as_quantity)
    }

    fn convert<T>(&mut self, ids: &[u32], values: &[Interned], convert: impl Fn(&Interned) -> T) -> Result<Vec<T>> {
        self.fuel.spend(16 * ids.len())?;
        Ok(ids.iter().map(|&id| convert(&values[id as usize])).collect())
    }

    fn text_column(&mut self, ids: Vec<u32>, values: &[Interned]) -> Result<Column<Option<String>>> {
        let Column { values: used, index } = renumber(ids, values.len());
        let texts = used.iter().map(|&id| values[id as usize].text.as_deref());
        self.fuel.spend(texts.clone().map(|text| Fuel::VISIT + text.map_or(0, str::len)).sum::<usize>())?;
        Ok(Column { values: texts.map(|text| text.map(String::from)).collect(), index })
    }
}

fn bounded(key: &str) -> Result<Arc<str>> {
    if key.len() > MAX_KEY_BYTES {
        return Err(format!("a key of {} bytes is longer than {MAX_KEY_BYTES}", key.len()).into());
    }
    Ok(key.into())
}

/// Renumbers `ids`, which are all below `bound`, in order of first appearance. The original ids depend on the cache's
/// history, which a plugin must not see.
fn renumber(mut ids: Vec<u32>, bound: usize) -> Column<u32> {
    let mut used = Vec::new();
    // For a few rows, a linear search is cheaper than zeroing a table of all ids.
    if ids.len() <= 16 {
        for id in &mut ids {
            let known = used.iter().position(|known| known == id).unwrap_or_else(|| {
                used.push(*id);
                used.len() - 1
            });
            *id = known as u32;
        }
    } else {
        let mut numbers = vec![0_u32; bound];
        for id in &mut ids {
            let number = &mut numbers[*id as usize];
            if *number == 0 {
                used.push(*id);
                *number = used.len() as u32;
            }
            *id = *number - 1;
        }
    }
    Column { values: used, index: ids }
}

/// For each of the `count` values of a column that [`renumber`] has made, the first row that holds it.
fn first_rows(index: &[u32], count: usize) -> impl Iterator<Item = u32> {
    // Values are numbered in order of first appearance, so each is found after the one before it.
    let mut rows = (0..).zip(index);
    (0..count as u32).filter_map(move |value| rows.find(|(_, found)| **found == value).map(|(row, _)| row))
}

/// The given rows of `column`.
fn pick<T: Copy>(column: &[T], rows: &[u32]) -> Result<Vec<T>> {
    let out_of_range = |row| format!("row {row} is out of range: there are {} rows", column.len()).into();
    rows.iter().map(|&row| column.get(row as usize).copied().ok_or_else(|| out_of_range(row))).collect()
}
