//! A PodGroup's `minResources`: what must be free in the cluster as a whole before its first member is placed.

use std::collections::BTreeMap;

use serde_json::Value;
use support::device_classes::class_serving;
use support::resources::amount;
use wasched_sdk::prelude::*;
use wasched_sdk::{parse_millis, parse_quantity};

use crate::gang::has_started;
use crate::spec::Spec;

/// The amount that must be free of each node resource.
pub struct MinResources(BTreeMap<String, i64>);

impl MinResources {
    pub fn take(spec: &mut Spec) -> Self {
        let mut amounts = BTreeMap::new();
        spec.within("minResources", |list| {
            for key in list.names() {
                let Some((value, resource)) = list.take(&key).zip(node_resource(&key)) else { continue };
                let text = if let Value::String(text) = &value { text.clone() } else { value.to_string() };
                let parsed = if resource == "cpu" { parse_millis(&text) } else { parse_quantity(&text) };
                let Some(wanted) = parsed.filter(|wanted| *wanted >= 0) else {
                    list.refuse(&key, &format!("is {value}, but must be a quantity of 0 or more"));
                    continue;
                };
                let known = amounts.entry(resource.to_owned()).or_default();
                *known = wanted.max(*known);
            }
        });
        Self(amounts)
    }

    /// Whether any amount is more than this one pod requests.
    pub fn exceed(&self, pod: &Pod) -> bool {
        self.0.iter().any(|(resource, &wanted)| wanted > if resource == "pods" { 1 } else { pod.request(resource) })
    }

    /// Checks that the cluster has the amounts free; an error says what it lacks. Amounts that the members' own
    /// requests cover are skipped, since placing the members is the better test, and may preempt.
    pub fn check(
        &self,
        pod: &Pod,
        minimum: u32,
        nodes: &Nodes,
        proposals: &Proposals,
    ) -> std::result::Result<(), String> {
        let pending = proposals.pending();
        let requested = |resource: &str| match resource {
            "pods" => pending.len() as i64,
            _ => pending.request(resource).into_iter().fold(0, i64::saturating_add),
        };
        let beyond: Vec<_> = self.0.iter().filter(|(resource, wanted)| **wanted > requested(resource)).collect();
        if beyond.is_empty() || has_started(pod, minimum, proposals) {
            return Ok(());
        }
        for (resource, &wanted) in beyond {
            let columns = nodes.allocatable(resource).iter().zip(nodes.requested(resource));
            let free = columns.map(|(all, taken)| all.saturating_sub(*taken).max(0)).fold(0, i64::saturating_add);
            if free < wanted && is_offered_by_nodes_alone(pod, resource) {
                // The message omits the free amount, or the pods' status would be written again whenever that changes.
                let wanted = amount(resource, wanted);
                return Err(format!("its minResources ask for {wanted} {resource}, and the cluster has less free"));
            }
        }
        Ok(())
    }
}

/// The resource of nodes that a key stands for. Volcano's controllers write keys as a ResourceQuota has them.
fn node_resource(key: &str) -> Option<&str> {
    let resource = key.strip_prefix("requests.").unwrap_or(key);
    let is_for_quota_only = key.starts_with("limits.")
        || key.starts_with("count/")
        || key.contains(".deviceclass.resource.k8s.io/")
        || resource == "storage";
    (!is_for_quota_only).then_some(resource)
}

/// Whether the nodes' `allocatable` shows all that there is of a resource.
fn is_offered_by_nodes_alone(pod: &Pod, resource: &str) -> bool {
    let is_accounted = || pod.accounted_resources().iter().any(|accounted| accounted == resource);
    !resource.contains('/') || !(is_accounted() || class_serving(resource).is_some())
}
