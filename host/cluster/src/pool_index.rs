//! Finds the slices of a pool of devices and the claims that hold its devices, and tracks which pools are local.
//!
//! A pool is *local* if all its slices name the same node. A change to the pool or to its claims then affects only that
//! node. All other pools are *network* pools, which any node may reach.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::devices::{AllocatedDevice, Pool};
use crate::journal::Change;
use crate::object::{Key, Object, kind};
use crate::table::{Slot, Tag};
use crate::tables::Tables;

#[derive(Default)]
pub struct PoolIndex {
    network: BTreeSet<Pool>,
}

impl PoolIndex {
    /// The local pools of the node of this name.
    pub fn local<'a>(&self, tables: &'a Tables, node: &str) -> BTreeSet<&'a Pool> {
        let slices = tagged(tables, kind::RESOURCE_SLICE, &Tag::SliceOn(node));
        let pools = slices.filter(|(_, slice)| slice.node_name() == Some(node)).filter_map(|(_, slice)| slice.pool());
        pools.filter(|pool| !self.network.contains(pool)).collect()
    }

    /// The pools that are not local to one node.
    pub fn network(&self) -> BTreeSet<&Pool> {
        self.network.iter().collect()
    }

    /// Updates the index after a write to a slice or a claim, and returns the change to record if any node is affected.
    /// `versions` are the object before and after the write, which `tables` already include.
    pub fn on_write(&mut self, tables: &Tables, versions: &[&Object]) -> Option<Change> {
        let is_slice_change = versions.first()?.kind() == kind::RESOURCE_SLICE;
        let held = versions.iter().flat_map(|claim| claim.resource_claim().devices()).map(AllocatedDevice::pool);
        let pools: BTreeSet<Pool> = versions.iter().filter_map(|slice| slice.pool().cloned()).chain(held).collect();
        let mut is_in_network_pool = !self.network.is_disjoint(&pools);
        for pool in pools.iter().filter(|_| is_slice_change) {
            if slices_of(tables, pool).next().is_some() && only_node_of(tables, pool).is_none() {
                is_in_network_pool = true;
                self.network.insert(pool.clone());
            } else {
                self.network.remove(pool);
            }
        }
        // A slice can turn a local pool into a network pool, which affects the node that the pool was local to.
        let are_local = |pool: &&Pool| is_slice_change || !self.network.contains(pool);
        let present =
            pools.iter().filter(are_local).flat_map(|pool| slices_of(tables, pool)).map(|(_, slice)| &**slice);
        let slices = present.chain(versions.iter().copied().filter(|_| is_slice_change));
        let mut nodes: BTreeSet<Option<&str>> = slices.map(Object::node_name).collect();

        // What an eviction would free on a node depends on which other pods use its residents' claims.
        let consumers = versions.iter().flat_map(|claim| {
            let pods = claim.resource_claim().reserved_for.iter();
            pods.filter_map(|consumer| tables.get(kind::POD, &Key::new(claim.namespace(), &consumer.name)))
        });
        nodes.extend(consumers.map(|pod| pod.resident_of()));
        let rows: Box<[_]> = nodes.into_iter().flatten().filter_map(|node| tables.row_of(node)).collect();
        (is_in_network_pool || !rows.is_empty()).then_some(Change::Devices {
            is_slice_change,
            is_in_network_pool,
            rows,
        })
    }
}

/// The objects of a kind that have `tag`, with their slots. A hash collision can add others, so callers check each.
pub fn tagged<'a>(
    tables: &'a Tables,
    kind: &str,
    tag: &Tag,
) -> impl Iterator<Item = (Slot, &'a Arc<Object>)> + use<'a> {
    let table = tables.table(tables.table_id(kind));
    table.tagged(tag).filter_map(|slot| Some((slot, table.at(slot)?)))
}

/// The slices of `pool`, of every generation, in no particular order.
pub fn slices_of<'a>(tables: &'a Tables, pool: &'a Pool) -> impl Iterator<Item = (Slot, &'a Arc<Object>)> {
    let candidates = tagged(tables, kind::RESOURCE_SLICE, &Tag::Pool(&pool.driver, &pool.name));
    candidates.filter(move |(_, slice)| slice.pool() == Some(pool))
}

/// The claims that hold any device of `pool`, in no particular order.
pub fn claims_in<'a>(tables: &'a Tables, pool: &'a Pool) -> impl Iterator<Item = (Slot, &'a Arc<Object>)> {
    let candidates = tagged(tables, kind::RESOURCE_CLAIM, &Tag::Pool(&pool.driver, &pool.name));
    candidates.filter(move |(_, claim)| claim.resource_claim().devices().iter().any(|device| device.is_in(pool)))
}

/// The node that all slices of `pool` name, if there is one.
fn only_node_of<'a>(tables: &'a Tables, pool: &'a Pool) -> Option<&'a str> {
    let mut nodes = slices_of(tables, pool).map(|(_, slice)| slice.node_name());
    let first = nodes.next()??;
    nodes.all(|node| node == Some(first)).then_some(first)
}
