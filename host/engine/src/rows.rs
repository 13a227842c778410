//! Sets of nodes.

use std::cell::OnceCell;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Row};

/// A set of the cluster's nodes. The ordered list is built only when it is needed, as for a call to a plugin.
#[derive(Clone)]
pub struct Rows {
    bits: FixedBitSet,
    count: usize,
    list: OnceCell<Arc<[Row]>>,
}

impl Rows {
    /// `bits` must have the cluster's [`row_capacity`](wasched_cluster::Tables::row_capacity), and be set only for rows
    /// that have a node.
    pub fn new(bits: FixedBitSet) -> Self {
        Self { count: bits.count_ones(..), bits, list: OnceCell::new() }
    }

    pub fn none() -> Self {
        Self::new(FixedBitSet::new())
    }

    pub fn all(cluster: &Cluster) -> Self {
        Self::new(cluster.occupied_rows().clone())
    }

    /// The set of `rows`, without any that have no node.
    pub fn of(cluster: &Cluster, rows: impl IntoIterator<Item = Row>) -> Self {
        let mut bits = FixedBitSet::with_capacity(cluster.row_capacity());
        bits.extend(rows.into_iter().map(|row| row as usize).filter(|&row| cluster.occupied_rows().contains(row)));
        Self::new(bits)
    }

    pub fn bits(&self) -> &FixedBitSet {
        &self.bits
    }

    pub fn contains(&self, row: Row) -> bool {
        self.bits.contains(row as usize)
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The rows, in the order of the nodes' names.
    pub fn list(&self, cluster: &Cluster) -> &Arc<[Row]> {
        self.list.get_or_init(|| {
            if self.count == cluster.node_count() {
                return cluster.rows().clone();
            }
            let mut rows = Vec::with_capacity(self.count);
            if cluster.rows_are_positions() || 16 * self.count < cluster.node_count() {
                self.bits.ones().for_each(|row| rows.push(row as Row));
                sort_by_name(cluster, &mut rows);
            } else {
                rows.extend(cluster.rows().iter().copied().filter(|&row| self.contains(row)));
            }
            rows.into()
        })
    }
}

/// Sorts `rows`, which must be in ascending order, by their nodes' names.
fn sort_by_name(cluster: &Cluster, rows: &mut [Row]) {
    if !cluster.rows_are_positions() {
        let positions = cluster.positions();
        rows.sort_unstable_by_key(|&row| positions[row as usize]);
    }
}
