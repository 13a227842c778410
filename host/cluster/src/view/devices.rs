//! Reads of a pod's ResourceClaims, and of pools of devices with the claims that hold them.

use std::collections::BTreeSet;

use super::nodes::NodeSet;
use super::objects::ObjectSet;
use super::{Result, View};
use crate::cluster::Cluster;
use crate::devices::Pool;
use crate::fuel::Fuel;
use crate::object::{Key, kind};
use crate::pod_claims::PodClaim;
use crate::pool_index::{claims_in, slices_of};
use crate::reads::{Extent, PodRead};
use crate::table::{Row, Slot};

/// The fuel for finding one object through the indexes, and sorting it into the result.
const FINDING: usize = 8 * Fuel::VISIT;

impl<'a> View<'a> {
    /// Records `read` and returns the pod's claims. The caller must give the guest only the answer to `read`.
    pub fn pod_claims(&mut self, read: PodRead) -> Result<Vec<PodClaim<'a>>> {
        let claims = PodClaim::all_of(self.pod(read), self.scene.cluster);
        if !claims.is_empty() {
            self.access.check_kind(kind::RESOURCE_CLAIM)?;
        }
        let bytes: usize = claims.iter().filter_map(|claim| claim.object).map(|claim| claim.size()).sum();
        self.fuel.spend(FINDING * claims.len() + 2 * bytes)?;
        Ok(claims)
    }

    pub fn local_slices(&mut self, nodes: &NodeSet) -> Result<ObjectSet> {
        self.reads.devices.local_slices = self.reads.devices.local_slices.max(extent(nodes));
        self.by_node(nodes, kind::RESOURCE_SLICE, |cluster, row| slices(cluster, pools_on(cluster, row)))
    }

    pub fn local_claims(&mut self, nodes: &NodeSet) -> Result<ObjectSet> {
        self.reads.devices.local_claims = self.reads.devices.local_claims.max(extent(nodes));
        self.by_node(nodes, kind::RESOURCE_CLAIM, |cluster, row| claims(cluster, pools_on(cluster, row)))
    }

    pub fn released_claims(&mut self, nodes: &NodeSet) -> Result<ObjectSet> {
        self.reads.devices.released_claims = self.reads.devices.released_claims.max(extent(nodes));
        self.by_node(nodes, kind::RESOURCE_CLAIM, released_on)
    }

    pub fn network_slices(&mut self) -> Result<ObjectSet> {
        self.reads.devices.network_slices = true;
        let mut found = self.no_objects(kind::RESOURCE_SLICE)?;
        self.append(&mut found, slices(self.scene.cluster, self.scene.cluster.pools.network()), None)?;
        Ok(found)
    }

    pub fn network_claims(&mut self) -> Result<ObjectSet> {
        self.reads.devices.network_claims = true;
        let mut found = self.no_objects(kind::RESOURCE_CLAIM)?;
        self.append(&mut found, claims(self.scene.cluster, self.scene.cluster.pools.network()), None)?;
        Ok(found)
    }

    fn by_node(&mut self, nodes: &NodeSet, kind: &str, find: fn(&Cluster, Row) -> Vec<Slot>) -> Result<ObjectSet> {
        self.note_node_set(nodes);
        let mut found = self.no_objects(kind)?;
        for (index, &row) in (0..).zip(nodes.rows.iter()) {
            self.append(&mut found, find(self.scene.cluster, row), Some(index))?;
        }
        Ok(found)
    }

    /// An empty set of this kind, if the policy may read device pools.
    fn no_objects(&self, kind: &str) -> Result<ObjectSet> {
        self.access.check_kind(kind)?;
        if self.access.namespace.is_some() {
            return Err("pools of devices serve all namespaces, so a tenant's policy may not read them"
                .to_owned()
                .into());
        }
        Ok(ObjectSet { table: self.scene.cluster.table_id(kind), slots: Vec::new(), parents: Vec::new() })
    }

    /// Adds `slots` to `found`, sorted by key. Without a `parent`, each row is its own parent.
    fn append(&mut self, found: &mut ObjectSet, mut slots: Vec<Slot>, parent: Option<u32>) -> Result<()> {
        self.fuel.spend(FINDING * (1 + slots.len()))?;
        self.scene.cluster.table(found.table).sort(&mut slots);
        slots.dedup();
        found.parents.extend((0..slots.len() as u32).map(|own| parent.unwrap_or(own)));
        found.slots.extend(slots);
        Ok(())
    }
}

fn extent(nodes: &NodeSet) -> Extent {
    if nodes.of_batch { Extent::Batch } else { Extent::AllNodes }
}

fn pools_on(cluster: &Cluster, row: Row) -> BTreeSet<&Pool> {
    cluster.pools.local(cluster, cluster.node(row).name())
}

fn slices(cluster: &Cluster, pools: BTreeSet<&Pool>) -> Vec<Slot> {
    pools.into_iter().flat_map(|pool| slices_of(cluster, pool)).map(|(slot, _)| slot).collect()
}

fn claims(cluster: &Cluster, pools: BTreeSet<&Pool>) -> Vec<Slot> {
    pools.into_iter().flat_map(|pool| claims_in(cluster, pool)).map(|(slot, _)| slot).collect()
}

/// The claims that a preemption trial would free on a node: those that are reserved only for its victims.
fn released_on(cluster: &Cluster, row: Row) -> Vec<Slot> {
    let Some(staying) = cluster.trial_residents_on(row) else { return Vec::new() };
    let evicted = cluster.residents.on(row).iter().filter(|slot| !staying.contains(slot));
    let evicted: Vec<_> = evicted.map(|&slot| cluster.pod(slot)).collect();
    let claims = cluster.table(cluster.table_id(kind::RESOURCE_CLAIM));
    let released = |key: Key| {
        let slot = claims.slot_of(&key)?;
        let consumers = &claims.at(slot)?.resource_claim().reserved_for;
        let pods = || evicted.iter().filter(|pod| pod.key().namespace == key.namespace);
        let all_leave = consumers.iter().all(|consumer| pods().any(|pod| consumer.is(pod.name(), pod.uid())));
        (all_leave && !consumers.is_empty()).then_some(slot)
    };
    evicted.iter().flat_map(|pod| PodClaim::keys_of(pod)).filter_map(released).collect()
}
