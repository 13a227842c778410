//! Sets of nodes.

use std::cell::OnceCell;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::Cluster;

/// Some of the cluster's rows. They are listed only if a plugin has to be called with them.
#[derive(Clone)]
pub struct Rows {
    bits: FixedBitSet,
    count: usize,
    list: OnceCell<Arc<[u32]>>,
}

impl Rows {
    /// `bits` has one bit for each node of the cluster.
    pub fn new(bits: FixedBitSet) -> Self {
        Self { count: bits.count_ones(..), bits, list: OnceCell::new() }
    }

    pub fn all(cluster: &Cluster) -> Self {
        let mut bits = FixedBitSet::with_capacity(cluster.node_count());
        bits.insert_range(..);
        Self::new(bits)
    }

    /// The given rows, as far as the cluster has them.
    pub fn of(cluster: &Cluster, rows: &[u32]) -> Self {
        let mut bits = FixedBitSet::with_capacity(cluster.node_count());
        bits.extend(rows.iter().map(|&row| row as usize).filter(|&row| row < cluster.node_count()));
        Self::new(bits)
    }

    pub fn bits(&self) -> &FixedBitSet {
        &self.bits
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// In ascending order.
    pub fn list(&self, cluster: &Cluster) -> &Arc<[u32]> {
        self.list.get_or_init(|| {
            if self.bits.is_full() {
                return cluster.rows().clone();
            }
            let mut rows = Vec::with_capacity(self.count);
            self.bits.ones().for_each(|row| rows.push(row as u32));
            rows.into()
        })
    }
}
