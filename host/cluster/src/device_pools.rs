//! Checks of allocated devices: whether two claims hold the same device, and whether devices are about to be freed.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;

use crate::cluster::Cluster;
use crate::devices::AllocatedDevice;
use crate::object::{Key, Object, kind};
use crate::pool_index::{claims_in, slices_of, tagged};
use crate::quantity::Quantity;
use crate::table::Tag;

/// The claims that have been given some or all of a device, sorted by key.
fn holders_of<'a>(cluster: &'a Cluster, device: &AllocatedDevice) -> Vec<&'a Arc<Object>> {
    let candidates = tagged(cluster, kind::RESOURCE_CLAIM, &Tag::Device(&device.driver, &device.pool, &device.device));
    let holds = |claim: &&Arc<Object>| claim.resource_claim().devices().iter().any(|own| own.is_same_device(device));
    let mut holders: Vec<_> = candidates.map(|(_, claim)| claim).filter(holds).collect();
    holders.sort_by_key(|claim| claim.key());
    holders
}

/// Whether some devices that this node can reach are about to be freed. That is so if their claim is reserved only for
/// pods that are gone, or that lost their placement before they were bound.
pub fn has_claims_of_departed_pods(cluster: &Cluster, node: &str) -> bool {
    let is_for_departed_pods = |claim: &Object| {
        let consumers = &claim.resource_claim().reserved_for;
        !consumers.is_empty()
            && consumers.iter().all(|consumer| {
                let same_name = cluster.get(kind::POD, &Key::new(claim.namespace(), &consumer.name));
                let stays = |pod: &Object| consumer.is(pod.name(), pod.uid()) && pod.resident_of().is_some();
                consumer.is_pod() && !same_name.is_some_and(|pod| stays(pod))
            })
    };
    let pools = cluster.pools.local(cluster, node).into_iter().chain(cluster.pools.network());
    pools.flat_map(|pool| claims_in(cluster, pool)).any(|(_, claim)| is_for_departed_pods(claim))
}

/// Finds a device of `claim` that is also allocated to another claim, and returns it with that other claim. Shares of
/// one device conflict only if together they exceed its capacity.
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

/// Whether `shares` together consume more of some capacity than the newest slice lists for `device`.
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
