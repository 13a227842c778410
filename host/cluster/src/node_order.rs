//! The nodes sorted by name. Plugins see nodes in this order, and ties are broken in it.
//!
//! Rows depend on the order in which nodes arrived. This order does not, so neither does any decision.

use std::sync::Arc;

use fixedbitset::FixedBitSet;

use crate::table::{Row, Table};

pub struct NodeOrder {
    /// The row of each node, sorted by node name.
    pub rows: Arc<[Row]>,
    /// For each row that has a node, its index in `rows`.
    pub positions: Vec<u32>,
    /// The rows that have a node.
    pub occupied: FixedBitSet,
    /// `rows` is 0, 1, 2 and so on, as it is after the nodes have first been listed.
    pub is_identity: bool,
}

impl NodeOrder {
    pub fn of(nodes: &Table) -> Self {
        let rows: Arc<[Row]> = nodes.slots_by_key().collect();
        let mut positions = vec![0; nodes.capacity()];
        let mut occupied = FixedBitSet::with_capacity(nodes.capacity());
        for (position, &row) in (0..).zip(rows.iter()) {
            positions[row as usize] = position;
            occupied.insert(row as usize);
        }
        let is_identity = rows.iter().copied().eq(0..rows.len() as Row);
        Self { rows, positions, occupied, is_identity }
    }
}
