//! Finds the slices of a pool of devices, and the claims that hold its devices.
//!
//! A pool is *local* if all its slices name the same node. A change to it or to its claims then bears on that node alone.
//! All other pools are *network* pools, which any node may reach.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Deserialize;

use crate::cluster::Cluster;
use crate::devices::{AllocatedDevice, Pool};
use crate::journal::Change;
use crate::object::{Key, Object, kind};
use crate::quantity::Quantity;
use crate::table::{Slot, Tag};

/// The slots and objects of a kind that have `tag`, and perhaps others.
fn tagged<'a>(cluster: &'a Cluster, kind: &str, tag: &Tag) -> impl Iterator<Item = (Slot, &'a Arc<Object>)> + use<'a> {
    let table = cluster.table(cluster.table_id(kind));
    table.tagged(tag).filter_map(|slot| Some((slot, table.at(slot)?)))
}

/// Of every generation, in no particular order.
pub fn slices_of<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = (Slot, &'a Arc<Object>)> {
    let candidates = tagged(cluster, kind::RESOURCE_SLICE, &Tag::Pool(&pool.driver, &pool.name));
    candidates.filter(move |(_, slice)| slice.pool() == Some(pool))
}

/// In no particular order.
pub(crate) fn claims_in<'a>(cluster: &'a Cluster, pool: &'a Pool) -> impl Iterator<Item = (Slot, &'a Arc<Object>)> {
    let candidates = tagged(cluster, kind::RESOURCE_CLAIM, &Tag::Pool(&pool.driver, &pool.name));
    candidates.filter(move |(_, claim)| claim.resource_claim().devices().iter().any(|device| device.is_in(pool)))
}

/// The local pools of the node of this name.
pub(crate) fn local_pools<'a>(cluster: &'a Cluster, node: &str) -> BTreeSet<&'a Pool> {
    let slices = tagged(cluster, kind::RESOURCE_SLICE, &Tag::SliceOn(node));
    let pools = slices.filter(|(_, slice)| slice.node_name() == Some(node)).filter_map(|(_, slice)| slice.pool());
    pools.filter(|pool| !cluster.network_pools.contains(pool)).collect()
}

pub(crate) fn network_pools(cluster: &Cluster) -> BTreeSet<&Pool> {
    cluster.network_pools.iter().collect()
}

/// The node of a local pool that has any slice.
fn only_node_of<'a>(cluster: &'a Cluster, pool: &'a Pool) -> Option<&'a str> {
    let mut nodes = slices_of(cluster, pool).map(|(_, slice)| slice.node_name());
    let first = nodes.next()??;
    nodes.all(|node| node == Some(first)).then_some(first)
}

/// Takes in a write to a slice or a claim, and says whom it concerns. `versions` are the object before and after; the
/// cluster's tables show the write.
pub(crate) fn follow(cluster: &mut Cluster, versions: &[&Object]) -> Option<Change> {
    let is_to_slice = versions.first()?.kind() == kind::RESOURCE_SLICE;
    let held = versions.iter().flat_map(|claim| claim.resource_claim().devices()).map(AllocatedDevice::pool);
    let pools: BTreeSet<Pool> = versions.iter().filter_map(|slice| slice.pool().cloned()).chain(held).collect();
    let mut is_to_network_pool = !cluster.network_pools.is_disjoint(&pools);
    for pool in pools.iter().filter(|_| is_to_slice) {
        if slices_of(cluster, pool).next().is_some() && only_node_of(cluster, pool).is_none() {
            is_to_network_pool = true;
            cluster.network_pools.insert(pool.clone());
        } else {
            cluster.network_pools.remove(pool);
        }
    }
    // A slice can turn a local pool into a network pool, which that pool's node then no longer has.
    let are_local = |pool: &&Pool| is_to_slice || !cluster.network_pools.contains(pool);
    let present = pools.iter().filter(are_local).flat_map(|pool| slices_of(cluster, pool)).map(|(_, slice)| &**slice);
    let slices = present.chain(versions.iter().copied().filter(|_| is_to_slice));
    let mut nodes: BTreeSet<Option<&str>> = slices.map(Object::node_name).collect();

    // What an eviction would free on a node depends on who else uses its residents' claims.
    let consumers = versions.iter().flat_map(|claim| {
        let pods = claim.resource_claim().reserved_for.iter();
        pods.filter_map(|consumer| cluster.get(kind::POD, &Key::new(claim.namespace(), &consumer.name)))
    });
    nodes.extend(consumers.map(|pod| pod.resident_of()));
    let rows: Box<[_]> = nodes.into_iter().flatten().filter_map(|node| cluster.row_of(node)).collect();
    (is_to_network_pool || !rows.is_empty()).then_some(Change::Devices { is_to_slice, is_to_network_pool, rows })
}

/// The claims that have been given some or all of a device, sorted by key.
fn holders_of<'a>(cluster: &'a Cluster, device: &AllocatedDevice) -> Vec<&'a Arc<Object>> {
    let candidates = tagged(cluster, kind::RESOURCE_CLAIM, &Tag::Device(&device.driver, &device.pool, &device.device));
    let holds = |claim: &&Arc<Object>| claim.resource_claim().devices().iter().any(|own| own.is_same_device(device));
    let mut holders: Vec<_> = candidates.map(|(_, claim)| claim).filter(holds).collect();
    holders.sort_by_key(|claim| claim.key());
    holders
}

/// Whether a claim in a pool that the node of this name may reach is reserved only for pods that are gone,
/// or that have lost their place before they were bound. Its devices are then about to be freed.
pub fn has_claims_of_departed_pods(cluster: &Cluster, node: &str) -> bool {
    let is_of_departed_pods = |claim: &Object| {
        let consumers = &claim.resource_claim().reserved_for;
        !consumers.is_empty()
            && consumers.iter().all(|consumer| {
                let namesake = cluster.get(kind::POD, &Key::new(claim.namespace(), &consumer.name));
                let stays = |pod: &Object| consumer.is(pod.name(), pod.uid()) && pod.resident_of().is_some();
                consumer.is_pod() && !namesake.is_some_and(|pod| stays(pod))
            })
    };
    let pools = local_pools(cluster, node).into_iter().chain(network_pools(cluster));
    pools.flat_map(|pool| claims_in(cluster, pool)).any(|(_, claim)| is_of_departed_pods(claim))
}

/// A device of `claim` that another claim has been given too, with that claim. Shares of one device are rivals only if
/// together they take more than it has.
pub fn rival_of<'a>(cluster: &'a Cluster, claim: &'a Object) -> Option<(&'a AllocatedDevice, &'a Arc<Object>)> {
    claim.resource_claim().devices().iter().filter(|device| !device.admin_access).find_map(|device| {
        let holders = holders_of(cluster, device);
        let uses = holders
            .into_iter()
            .flat_map(|holder| holder.resource_claim().devices().iter().map(move |one| (holder, one)));
        let uses: Vec<_> = uses.filter(|(_, one)| !one.admin_access && one.is_same_device(device)).collect();
        let (rival, _) = uses.iter().find(|(holder, _)| holder.key() != claim.key())?;
        let shares = || uses.iter().map(|(_, one)| *one);
        let is_shared = shares().all(|one| one.share_id.is_some()) && !is_overdrawn(cluster, device, shares());
        (!is_shared).then_some((device, *rival))
    })
}

fn is_overdrawn<'a>(
    cluster: &Cluster,
    device: &AllocatedDevice,
    shares: impl Iterator<Item = &'a AllocatedDevice> + Clone,
) -> bool {
    #[derive(Deserialize)]
    struct Device {
        name: String,
        #[serde(default)]
        capacity: BTreeMap<String, Capacity>,
    }
    #[derive(Deserialize)]
    struct Capacity {
        value: Quantity,
    }
    let pool = device.pool();
    let listed = slices_of(cluster, &pool).filter_map(|(_, slice)| {
        let devices: Vec<Device> = serde_json::from_str(&slice.field("/spec/devices")?).ok()?;
        Some((generation(slice), devices.into_iter().find(|listed| listed.name == device.device)?))
    });
    let Some((_, listed)) = listed.max_by_key(|(generation, _)| *generation) else { return false };
    listed.capacity.iter().any(|(name, capacity)| {
        let consumed = shares.clone().filter_map(|share| share.consumed_capacity.get(name));
        consumed.map(|amount| amount.nanos().max(0)).sum::<i128>() > capacity.value.nanos()
    })
}

/// A slice's `spec.pool.generation`.
pub fn generation(slice: &Object) -> i64 {
    slice.field("/spec/pool/generation").and_then(|text| text.parse().ok()).unwrap_or_default()
}
