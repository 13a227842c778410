//! Nodes, as columns that are fetched on first use, and as single rows of those columns.

use std::cell::{OnceCell, RefCell};

use crate::bindings::wasched::policy::cluster;
use crate::{AffinityKind, Column, Objects, Pod, PodQuery, Selections, Taint, TermGroup, TextColumn};

/// Some nodes of the cluster. Methods answer for every row at once, in row order.
///
/// Methods that return a reference ask the host only the first time.
/// Amounts are in millicores for `cpu`, and in whole units for other resources.
pub struct Nodes<'a> {
    handle: Handle<'a>,
    len: OnceCell<usize>,
    positions: OnceCell<Vec<u32>>,
    names: OnceCell<Vec<String>>,
    taints: OnceCell<Column<Vec<Taint>>>,
    capacity: OnceCell<Vec<u32>>,
    labels: Fetched<TextColumn>,
    domains: Fetched<Vec<u32>>,
    annotations: Fetched<TextColumn>,
    fields: Fetched<TextColumn>,
    allocatable: Fetched<Vec<i64>>,
    requested: Fetched<Vec<i64>>,
}

enum Handle<'a> {
    Lent(&'a cluster::Nodes),
    Owned(cluster::Nodes),
}

impl<'a> Nodes<'a> {
    pub(crate) fn lent(handle: &'a cluster::Nodes) -> Self {
        Self::new(Handle::Lent(handle))
    }

    fn new(handle: Handle<'a>) -> Self {
        Self {
            handle,
            len: OnceCell::new(),
            positions: OnceCell::new(),
            names: OnceCell::new(),
            taints: OnceCell::new(),
            capacity: OnceCell::new(),
            labels: Fetched::new(),
            domains: Fetched::new(),
            annotations: Fetched::new(),
            fields: Fetched::new(),
            allocatable: Fetched::new(),
            requested: Fetched::new(),
        }
    }

    pub(crate) fn is_batch(&self) -> bool {
        matches!(self.handle, Handle::Lent(_))
    }

    fn host(&self) -> &cluster::Nodes {
        match &self.handle {
            Handle::Lent(handle) => handle,
            Handle::Owned(handle) => handle,
        }
    }

    /// The whole cluster, sorted by name, for rules that span nodes.
    pub fn all() -> Self {
        Self::new(Handle::Owned(cluster::Nodes::all()))
    }

    /// The given rows alone, in the given order.
    pub fn select(&self, rows: &[u32]) -> Nodes<'static> {
        Nodes::new(Handle::Owned(self.host().select(rows)))
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        *self.len.get_or_init(|| self.host().len() as usize)
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One row. Reading from it panics if there is no such row.
    pub fn get(&self, row: usize) -> Node<'_> {
        Node { nodes: self, row }
    }

    /// Every row, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Where each row stands in [`all`](Self::all).
    pub fn positions(&self) -> &[u32] {
        self.positions.get_or_init(|| self.host().positions())
    }

    /// Each node's name. This costs a string per node: prefer [`named`](Self::named) where it will do.
    pub fn names(&self) -> &[String] {
        self.names.get_or_init(|| self.host().names())
    }

    /// The rows whose node has one of these names, in ascending order.
    pub fn named(&self, names: &[String]) -> Vec<u32> {
        self.host().named(names)
    }

    /// Each node's value of a label.
    #[inline]
    pub fn label(&self, key: &str) -> &TextColumn {
        self.labels.get(key, || TextColumn::from_host(self.host().label(key)))
    }

    /// The topology domains of a label, without their text: 0 where a node lacks the label, and otherwise a number from
    /// 1, in order of first appearance, that rows share when their values are equal.
    pub fn domains(&self, key: &str) -> &[u32] {
        self.domains.get(key, || self.host().domains(key))
    }

    /// Reads a field of each object as a label selector, and finds the rows whose labels match. No text crosses, so this
    /// suits thousands of selectors. A field that is absent or not a selector picks no row.
    pub fn selected_by(&self, objects: &Objects, pointer: &str) -> Selections {
        self.host().selected_by(&objects.0, pointer)
    }

    /// Each node's value of an annotation.
    #[inline]
    pub fn annotation(&self, key: &str) -> &TextColumn {
        self.annotations.get(key, || TextColumn::from_host(self.host().annotation(key)))
    }

    /// Any field, by JSON Pointer: a string as itself, other values as JSON.
    #[inline]
    pub fn field(&self, pointer: &str) -> &TextColumn {
        self.fields.get(pointer, || TextColumn::from_host(self.host().field(pointer)))
    }

    /// A field read as a quantity, rounded up; `None` where it is absent or not a quantity.
    pub fn quantity(&self, pointer: &str) -> Vec<Option<i64>> {
        self.host().quantity(pointer)
    }

    /// Each node's taints.
    pub fn taints(&self) -> &Column<Vec<Taint>> {
        self.taints.get_or_init(|| {
            let column = self.host().taints();
            Column::new(column.values, column.index)
        })
    }

    /// How much of a resource each node offers to pods.
    #[inline]
    pub fn allocatable(&self, resource: &str) -> &[i64] {
        self.allocatable.get(resource, || self.host().allocatable(resource))
    }

    /// How much of a resource each node's residents request. Every resident requests 1 of `pods`.
    #[inline]
    pub fn requested(&self, resource: &str) -> &[i64] {
        self.requested.get(resource, || self.host().requested(resource))
    }

    /// As [`requested`](Self::requested), if each container that states no request asked for `fallback`.
    pub fn requested_or(&self, resource: &str, fallback: i64) -> Vec<i64> {
        self.host().requested_or(resource, fallback)
    }

    /// The rows that hold an image under exactly this name, each with its size in bytes.
    pub fn image(&self, name: &str) -> Vec<(u32, i64)> {
        self.host().image(name)
    }

    /// How many of each node's residents the query describes.
    pub fn count_pods(&self, query: &PodQuery) -> Vec<u32> {
        self.host().count_pods(query)
    }

    /// The residents' own affinity terms of one kind that select `pod`.
    pub fn terms_selecting(&self, pod: &Pod, kind: AffinityKind) -> Vec<TermGroup> {
        self.host().terms_selecting(pod, kind)
    }

    /// While scoring: the least capacity that any predicate reported, or `u32::MAX` if none did.
    pub fn capacity(&self) -> &[u32] {
        self.capacity.get_or_init(|| self.host().capacity())
    }

    /// The residents that the query describes. [`Objects::parents`] gives the row of each one's node.
    pub fn residents(&self, query: &PodQuery) -> Objects {
        Objects(self.host().residents(query))
    }

    /// The PersistentVolumeClaims that residents use, each once per node.
    pub fn claims(&self) -> Objects {
        Objects(self.host().claims())
    }

    /// The objects of `kind` that name one of these nodes in the field at `node_name`.
    pub fn related(&self, kind: &str, node_name: &str) -> Objects {
        Objects(self.host().related(kind, node_name))
    }
}

/// One row of [`Nodes`]. Each method fetches its whole column the first time that any row asks.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    nodes: &'a Nodes<'a>,
    row: usize,
}

impl<'a> Node<'a> {
    pub(crate) fn nodes(self) -> &'a Nodes<'a> {
        self.nodes
    }

    /// The node's index into the columns of its [`Nodes`].
    #[inline]
    pub fn row(self) -> usize {
        self.row
    }

    /// The node's index into the columns of [`Nodes::all`].
    #[inline]
    pub fn position(self) -> usize {
        self.nodes.positions()[self.row] as usize
    }

    /// The node's name.
    pub fn name(self) -> &'a str {
        &self.nodes.names()[self.row]
    }

    /// The value of a label.
    #[inline]
    pub fn label(self, key: &str) -> Option<&'a str> {
        self.nodes.label(key).text(self.row)
    }

    /// The value of an annotation.
    #[inline]
    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.nodes.annotation(key).text(self.row)
    }

    /// Any field, by JSON Pointer: a string as itself, other values as JSON.
    #[inline]
    pub fn field(self, pointer: &str) -> Option<&'a str> {
        self.nodes.field(pointer).text(self.row)
    }

    /// The node's taints.
    #[inline]
    pub fn taints(self) -> &'a [Taint] {
        self.nodes.taints().get(self.row)
    }

    /// How much of a resource the node offers to pods.
    #[inline]
    pub fn allocatable(self, resource: &str) -> i64 {
        self.nodes.allocatable(resource)[self.row]
    }

    /// How much of a resource the node's residents request.
    #[inline]
    pub fn requested(self, resource: &str) -> i64 {
        self.nodes.requested(resource)[self.row]
    }

    /// While scoring: the least capacity that any predicate reported, or `u32::MAX` if none did.
    #[inline]
    pub fn capacity(self) -> u32 {
        self.nodes.capacity()[self.row]
    }
}

/// Columns by key. They are leaked so that references outlive later insertions; an instance serves one call only.
struct Fetched<T: 'static>(RefCell<Vec<(String, &'static T)>>);

impl<T> Fetched<T> {
    fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    #[inline]
    fn get(&self, key: &str, fetch: impl FnOnce() -> T) -> &'static T {
        let known =
            self.0.borrow().iter().find(|(known, _)| same_key(known.as_bytes(), key.as_bytes())).map(|entry| entry.1);
        known.unwrap_or_else(|| self.insert(key, fetch()))
    }

    #[cold]
    fn insert(&self, key: &str, column: T) -> &'static T {
        let column = Box::leak(Box::new(column));
        self.0.borrow_mut().push((key.to_owned(), column));
        column
    }
}

/// Equality, eight bytes at a time. It runs once per node and column, and `memcmp` on wasm goes byte by byte.
#[inline]
fn same_key(left: &[u8], right: &[u8]) -> bool {
    let word = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
    left.len() == right.len()
        && match (left.last_chunk(), right.last_chunk()) {
            (Some(left_end), Some(right_end)) => {
                let mut words = left.as_chunks().0.iter().zip(right.as_chunks().0);
                word(left_end) == word(right_end) && words.all(|(left, right)| word(left) == word(right))
            }
            _ => left.iter().zip(right).all(|(left, right)| left == right),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_in_any_one_byte_are_told_apart() {
        for length in 0..30 {
            let key = vec![b'a'; length];
            assert!(same_key(&key, &key.clone()));
            assert!(!same_key(&key, &vec![b'a'; length + 1]));
            for at in 0..length {
                let mut other = key.clone();
                other[at] = b'b';
                assert!(!same_key(&key, &other), "length {length}, byte {at}");
            }
        }
    }
}
