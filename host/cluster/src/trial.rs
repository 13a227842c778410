//! A state that might be: some nodes with other residents than they have.

use crate::Slot;

/// Replaces the residents of some nodes for one call. The cluster itself, its caches and its journal stay as they are.
#[derive(Clone, Debug, Default)]
pub struct Trial<'a> {
    /// Sorted by row.
    nodes: Vec<(u32, &'a [Slot])>,
}

impl<'a> Trial<'a> {
    /// Takes the row of each changed node, once, with the pods that it would hold.
    pub fn new(mut nodes: Vec<(u32, &'a [Slot])>) -> Self {
        nodes.sort_unstable_by_key(|(row, _)| *row);
        Self { nodes }
    }

    /// Whether it changes no node.
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub(crate) fn nodes(&self) -> &[(u32, &'a [Slot])] {
        &self.nodes
    }

    pub(crate) fn residents(&self, row: u32) -> Option<&'a [Slot]> {
        self.nodes.binary_search_by_key(&row, |(row, _)| *row).ok().map(|index| self.nodes[index].1)
    }
}
