//! Computes how full the nodes are.

use std::collections::BTreeMap;

use serde::Serialize;
use wasched_cluster::{Cluster, Labels, Object};

/// The amounts of one resource, in millicores for `cpu` and in whole units otherwise.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Allocation {
    pub requested: i64,
    pub allocatable: i64,
}

impl Allocation {
    /// The requested fraction of what is allocatable. It exceeds 1 on an overcommitted node.
    pub fn share(self) -> f64 {
        if self.allocatable > 0 { self.requested as f64 / self.allocatable as f64 } else { 0.0 }
    }
}

pub struct NodeUse {
    pub name: String,
    pub labels: Labels,
    /// The resources that the node offers.
    pub resources: BTreeMap<String, Allocation>,
    /// Whether the node runs a pod that is neither a DaemonSet's nor static.
    pub is_used: bool,
}

/// The use of every node, in the order of their names.
pub fn nodes(cluster: &Cluster) -> Vec<NodeUse> {
    cluster.rows().iter().map(|&row| node(cluster, row)).collect()
}

fn node(cluster: &Cluster, row: u32) -> NodeUse {
    let node = cluster.node(row);
    let residents = || cluster.residents(row).iter().map(|&slot| &**cluster.pod(slot));
    let allocation = |resource: &str| {
        let request = |pod: &Object| if resource == "pods" { 1 } else { pod.pod().requests.get(resource) };
        Allocation {
            requested: residents().map(request).fold(0, i64::saturating_add),
            allocatable: node.node().allocatable(resource),
        }
    };
    let offered = node.node().resources().filter(|resource| node.node().allocatable(resource) > 0);
    NodeUse {
        name: node.name().to_owned(),
        labels: node.labels().clone(),
        resources: offered.map(|resource| (resource.to_owned(), allocation(resource))).collect(),
        is_used: !residents().all(Object::comes_with_node),
    }
}

/// Sums each resource over these nodes.
pub fn totals<'a>(nodes: impl IntoIterator<Item = &'a NodeUse>) -> BTreeMap<String, Allocation> {
    let mut totals = BTreeMap::<String, Allocation>::new();
    for (resource, allocation) in nodes.into_iter().flat_map(|node| &node.resources) {
        let total = totals.entry(resource.clone()).or_default();
        total.requested = total.requested.saturating_add(allocation.requested);
        total.allocatable = total.allocatable.saturating_add(allocation.allocatable);
    }
    totals
}
