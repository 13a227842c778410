//! Counts a cluster's devices, and warns when the input says too little about them.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use wasched_cluster::device_pools::{generation, rival_of};
use wasched_cluster::{Cluster, PodClaim, kind};

use crate::output;

/// How many devices one driver has, and how many of them are in use.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct DeviceUse {
    /// The devices that a claim holds, whole or in part. Admin access does not count.
    pub allocated: usize,
    pub total: usize,
}

#[derive(Deserialize)]
struct Device {
    name: String,
}

impl DeviceUse {
    pub fn share(self) -> f64 {
        self.allocated as f64 / self.total.max(1) as f64
    }
}

/// Counts the devices of each driver. Only the newest generation of each pool counts.
pub fn usage(cluster: &Cluster) -> BTreeMap<String, DeviceUse> {
    let held = cluster.objects(kind::RESOURCE_CLAIM).flat_map(|claim| claim.resource_claim().devices());
    let held: HashSet<_> =
        held.filter(|one| !one.admin_access).map(|one| (&one.driver, &one.pool, &one.device)).collect();
    let slices = || cluster.objects(kind::RESOURCE_SLICE).filter_map(|slice| Some((slice.pool()?, slice)));
    let mut newest = HashMap::new();
    for (pool, slice) in slices() {
        let known = newest.entry(pool).or_insert(i64::MIN);
        *known = generation(slice).max(*known);
    }
    let mut drivers = BTreeMap::<String, DeviceUse>::new();
    for (pool, slice) in slices().filter(|(pool, slice)| generation(slice) == newest[pool]) {
        let devices: Vec<Device> =
            serde_json::from_str(&slice.field("/spec/devices").unwrap_or_default()).unwrap_or_default();
        let driver = drivers.entry(pool.driver.clone()).or_default();
        driver.total += devices.len();
        driver.allocated += devices.iter().filter(|one| held.contains(&(&pool.driver, &pool.name, &one.name))).count();
    }
    drivers
}

/// Warns of flaws in the input that make answers about devices misleading, with one example of each flaw.
pub fn warn_of_incomplete_input(cluster: &Cluster) {
    let users = || cluster.objects(kind::POD).filter(|pod| !pod.pod().resource_claims.is_empty());
    if cluster.objects(kind::RESOURCE_SLICE).next().is_none() {
        if users().any(|pod| pod.is_pending()) {
            output::warning(
                "pods need devices, and there are no ResourceSlices; a dump gets them from \
                 `kubectl get deviceclasses,resourceslices,resourceclaims,resourceclaimtemplates -A -o yaml`",
            );
        }
        return;
    }
    let unallocated = users().filter(|pod| pod.is_running()).find_map(|pod| {
        let claim = PodClaim::all_of(pod, cluster).into_iter().find(|claim| claim.allocation().is_none())?;
        Some((pod.key(), claim.key.name))
    });
    if let Some((pod, claim)) = unallocated {
        let outcome = "has no status.allocation, so its devices count as free";
        output::warning(format_args!("pod {pod} is on a node, but its ResourceClaim {claim} is missing or {outcome}"));
    }
    let mut claims = cluster.objects(kind::RESOURCE_CLAIM);
    if let Some((claim, (device, rival))) = claims.find_map(|claim| Some((claim.key(), rival_of(cluster, claim)?))) {
        output::warning(format_args!("device {device} is allocated to both {claim} and {}", rival.key()));
    }
}
