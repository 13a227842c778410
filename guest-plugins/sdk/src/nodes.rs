//! Nodes, as columns that are fetched on first use.

use std::cell::OnceCell;

use crate::bindings::wasched::policy::{cluster, types};
use crate::fetched::Fetched;
use crate::parts::{Decided, Parts};
use crate::{AffinityKind, Column, Node, Objects, Pod, PodQuery, Pods, Selections, Taint, TermGroup, TextColumn};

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
    named: Fetched<Vec<u32>>,
    labels: Fetched<TextColumn>,
    domains: Fetched<Vec<u32>>,
    annotations: Fetched<TextColumn>,
    fields: Fetched<TextColumn>,
    json_fields: Fetched<TextColumn>,
    published: Fetched<TextColumn>,
    counts: Fetched<Vec<u32>>,
    allocatable: Fetched<Vec<i64>>,
    requested: Fetched<Vec<i64>>,
}

enum Handle<'a> {
    Lent(&'a cluster::Nodes),
    Owned(cluster::Nodes),
    /// The nodes that a rule is given. Each column that the rule reads splits the parts.
    InParts(&'a cluster::Nodes, &'a Parts),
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
            named: Fetched::new(),
            labels: Fetched::new(),
            domains: Fetched::new(),
            annotations: Fetched::new(),
            fields: Fetched::new(),
            json_fields: Fetched::new(),
            published: Fetched::new(),
            counts: Fetched::new(),
            allocatable: Fetched::new(),
            requested: Fetched::new(),
        }
    }

    pub(crate) fn is_batch(&self) -> bool {
        matches!(self.handle, Handle::Lent(_))
    }

    fn host(&self) -> &cluster::Nodes {
        match &self.handle {
            Handle::Lent(handle) | Handle::InParts(handle, _) => handle,
            Handle::Owned(handle) => handle,
        }
    }

    /// Set while a rule goes through parts of these nodes.
    #[inline]
    pub(crate) fn parts(&self) -> Option<&Parts> {
        match self.handle {
            Handle::InParts(_, parts) => Some(parts),
            _ => None,
        }
    }

    /// Returns a column that has just been fetched, after splitting the parts by it.
    fn splitting<T>(&self, column: T, split: impl FnOnce(&Parts, &T)) -> T {
        if let Some(parts) = self.parts() {
            split(parts, &column);
        }
        column
    }

    fn text_column(&self, column: types::TextColumn) -> TextColumn {
        self.splitting(TextColumn::from_host(column), Parts::split_by_column)
    }

    fn numbers<T: Copy + Into<i64>>(&self, numbers: Vec<T>) -> Vec<T> {
        self.splitting(numbers, |parts, numbers| parts.split_by_values(numbers))
    }

    /// Applies `rule` once for each set of nodes that it cannot tell apart.
    pub(crate) fn decide<T>(&self, rule: impl Fn(Node) -> T) -> Decided<T> {
        /// Up to here, sorting the nodes into parts costs more than it saves.
        const FEW: usize = 4;
        let rows = self.len();
        if rows <= FEW {
            return Decided::ByPart(Column::new(self.iter().map(rule).collect(), (0..rows as u32).collect()));
        }
        // These have no columns yet, so each one that the rule reads splits the parts.
        let parts = Parts::of(rows);
        let in_parts = Nodes::new(Handle::InParts(self.host(), &parts));
        parts.decide(|row| rule(in_parts.get(row)))
    }

    /// Each node's answer to a rule about one node, as a column.
    ///
    /// The rule runs once for each distinct set of the values that it reads of a node, so it must depend on nothing
    /// else that changes, such as how often it has run. Equal answers may repeat among the column's values.
    pub fn map<T>(&self, rule: impl Fn(Node) -> T) -> Column<T> {
        match self.decide(rule) {
            Decided::Same(answer) => Column::new(vec![answer], vec![0; self.len()]),
            Decided::ByPart(answers) => answers,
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
    #[inline]
    pub fn get(&self, row: usize) -> Node<'_> {
        Node::new(self, row)
    }

    /// Every row, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        (0..self.len()).map(|row| self.get(row))
    }

    /// Each node's row in [`all`](Self::all).
    pub fn positions(&self) -> &[u32] {
        self.positions.get_or_init(|| self.splitting(self.host().positions(), |parts, _| parts.split_by_row()))
    }

    /// Each node's name. This costs a string per node: prefer [`named`](Self::named) where it will do.
    pub fn names(&self) -> &[String] {
        self.names.get_or_init(|| self.splitting(self.host().names(), |parts, _| parts.split_by_row()))
    }

    /// The rows whose node has one of these names, in ascending order.
    pub fn named(&self, names: &[String]) -> Vec<u32> {
        if self.parts().is_none() {
            return self.host().named(names);
        }
        // A rule asks once for each part, and only the first time should cost a split.
        let mut rows: Vec<u32> = names.iter().flat_map(|name| self.rows_named(name)).copied().collect();
        rows.sort_unstable();
        rows.dedup();
        rows
    }

    /// As [`named`](Self::named) for one name, asking the host only the first time.
    #[inline]
    pub(crate) fn rows_named(&self, name: &str) -> &[u32] {
        self.named
            .get(name, || self.splitting(self.host().named(&[name.to_owned()]), |parts, rows| parts.split_off(rows)))
    }

    /// Each node's value of a label.
    #[inline]
    pub fn label(&self, key: &str) -> &TextColumn {
        self.labels.get(key, || self.text_column(self.host().label(key)))
    }

    /// The topology domains of a label, without their text: 0 where a node lacks the label, and otherwise a number from
    /// 1, in order of first appearance, that rows share when their values are equal.
    pub fn domains(&self, key: &str) -> &[u32] {
        self.domains.get(key, || self.numbers(self.host().domains(key)))
    }

    /// Reads a field of each object as a label selector, and finds the rows whose labels match. No text is copied, so
    /// this suits thousands of selectors. A field that is absent or not a selector picks no row.
    pub fn selected_by(&self, objects: &Objects, pointer: &str) -> Selections {
        self.host().selected_by(&objects.0, pointer)
    }

    /// Each node's value of an annotation.
    #[inline]
    pub fn annotation(&self, key: &str) -> &TextColumn {
        self.annotations.get(key, || self.text_column(self.host().annotation(key)))
    }

    /// Any field, by JSON Pointer: a string as itself, other values as JSON.
    #[inline]
    pub fn field(&self, pointer: &str) -> &TextColumn {
        self.fields.get(pointer, || self.text_column(self.host().field(pointer)))
    }

    /// As [`field`](Self::field), but a string keeps its quotes, so that `"8"` and `8` can be told apart.
    #[inline]
    pub fn field_json(&self, pointer: &str) -> &TextColumn {
        self.json_fields.get(pointer, || self.text_column(self.host().field_json(pointer)))
    }

    /// A field read as a quantity, rounded up; `None` where it is absent or not a quantity.
    pub fn quantity(&self, pointer: &str) -> Vec<Option<i64>> {
        self.host().quantity(pointer)
    }

    /// Each node's taints.
    pub fn taints(&self) -> &Column<Vec<Taint>> {
        self.taints.get_or_init(|| {
            let column = self.host().taints();
            self.splitting(Column::new(column.values, column.index), Parts::split_by_column)
        })
    }

    /// How much of a resource each node offers to pods.
    #[inline]
    pub fn allocatable(&self, resource: &str) -> &[i64] {
        self.allocatable.get(resource, || self.numbers(self.host().allocatable(resource)))
    }

    /// How much of a resource each node's residents request. Every resident requests 1 of `pods`.
    #[inline]
    pub fn requested(&self, resource: &str) -> &[i64] {
        self.requested.get(resource, || self.numbers(self.host().requested(resource)))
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

    /// How many of `pods` each node holds.
    pub fn count(&self, pods: &Pods) -> &[u32] {
        let (query, number) = pods.numbered_query();
        self.counts.get(&number.to_string(), || self.numbers(self.host().count_pods(query)))
    }

    /// The residents' own affinity terms of one kind that select `pod`.
    pub fn terms_selecting(&self, pod: &Pod, kind: AffinityKind) -> Vec<TermGroup> {
        self.host().terms_selecting(pod, kind)
    }

    /// In `score` and `propose`: the least capacity that any predicate reported, or `u32::MAX` if none did. In `propose`
    /// it is 0 for a node that rejects the pod as things stand.
    pub fn capacity(&self) -> &[u32] {
        self.capacity.get_or_init(|| self.numbers(self.host().capacity()))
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

    /// The ResourceSlices of each node's local pools. A pool is local if all of its slices name the same node.
    pub fn local_slices(&self) -> Objects {
        Objects(self.host().local_slices())
    }

    /// The ResourceClaims that hold a device of [a local pool](Self::local_slices).
    pub fn local_claims(&self) -> Objects {
        Objects(self.host().local_claims())
    }

    /// During a preemption trial, the ResourceClaims that evicting the victims would free. Otherwise there are none.
    pub fn released_claims(&self) -> Objects {
        Objects(self.host().released_claims())
    }

    /// What another policy says of each node under `key`. The policy's description must say `needs_published(key)`.
    pub fn published(&self, key: &str) -> &TextColumn {
        self.published.get(key, || self.text_column(self.host().published(key)))
    }
}
