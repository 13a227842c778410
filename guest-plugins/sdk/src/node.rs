//! One node, as a row of columns.

use crate::{Nodes, Pods, Taint};

/// One row of [`Nodes`]. Each method fetches its whole column the first time that any row asks.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    nodes: &'a Nodes<'a>,
    row: usize,
}

impl<'a> Node<'a> {
    #[inline]
    pub(crate) fn new(nodes: &'a Nodes<'a>, row: usize) -> Self {
        Self { nodes, row }
    }

    /// Its index into the columns of [`nodes`](Self::nodes). Unlike [`row`](Self::row), this tells no nodes apart.
    #[inline]
    pub(crate) fn index(self) -> usize {
        self.row
    }

    pub(crate) fn nodes(self) -> &'a Nodes<'a> {
        self.nodes
    }

    /// The node's index into the columns of its [`Nodes`]. A rule that reads it runs for every node.
    #[inline]
    pub fn row(self) -> usize {
        if let Some(parts) = self.nodes.parts() {
            parts.split_by_row();
        }
        self.row
    }

    /// The node's index into the columns of [`Nodes::all`].
    #[inline]
    pub fn position(self) -> usize {
        self.nodes.positions()[self.row] as usize
    }

    /// The node's name. A rule that reads it runs for every node.
    pub fn name(self) -> &'a str {
        &self.nodes.names()[self.row]
    }

    /// Whether the node has this name. Unlike comparing [`name`](Self::name), this does not make a rule run for every node.
    #[inline]
    pub fn is_named(self, name: &str) -> bool {
        self.nodes.rows_named(name).contains(&(self.row as u32))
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

    /// As [`field`](Self::field), but a string keeps its quotes, so that `"8"` and `8` can be told apart.
    #[inline]
    pub fn field_json(self, pointer: &str) -> Option<&'a str> {
        self.nodes.field_json(pointer).text(self.row)
    }

    /// What another policy says of the node. The policy's description must say `needs_published(key)`.
    #[inline]
    pub fn published(self, key: &str) -> Option<&'a str> {
        self.nodes.published(key).text(self.row)
    }

    /// How many of `pods` are on the node.
    #[inline]
    pub fn count(self, pods: &Pods) -> u32 {
        self.nodes.count(pods)[self.row]
    }

    /// The node's taints.
    #[inline]
    pub fn taints(self) -> &'a [Taint] {
        self.nodes.taints().get(self.row)
    }

    /// How much of a resource the node offers to pods: millicores for `cpu`, whole units otherwise.
    #[inline]
    pub fn allocatable(self, resource: &str) -> i64 {
        self.nodes.allocatable(resource)[self.row]
    }

    /// How much of a resource the pods on the node request, in the same units.
    #[inline]
    pub fn requested(self, resource: &str) -> i64 {
        self.nodes.requested(resource)[self.row]
    }

    /// In `score` and `propose`: how many such pods the node could take. It is the least that any predicate reported with
    /// [`Verdicts::capacity`](crate::Verdicts::capacity), or `u32::MAX` if none did.
    #[inline]
    pub fn capacity(self) -> u32 {
        self.nodes.capacity()[self.row]
    }
}
