//! Plans the pods of ReplicaSets and ReplicationControllers.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use wasched_cluster::{Key, Object, Selector};

use super::observed::{Observed, is_passive};
use super::plan::{Plan, Workload};
use crate::control_plane::PodMaker;
use crate::error::Problem;
use crate::kinds::Kind;
use crate::templates::pod_of;

pub(super) fn plan(set: &Workload, observed: &Observed<'_>) -> Result<Plan, Problem> {
    if observed.deployment_of(&set.identity).is_some_and(|deployment| !is_passive(deployment)) {
        return Ok(Plan::default());
    }
    let replicas = observed.replicas(set)?;
    let mut pods = observed.active_pods_of(&set.identity);
    let surplus = if set.is_dumped { Vec::new() } else { surplus(&mut pods, replicas) };
    let lacking = replicas.saturating_sub(pods.len());
    let lacking = lacking - adoptable(set, observed).take(lacking).count();
    let pod = pod_of(&set.object);
    let maker = PodMaker::new(set.source("spec.template"), move |_| pod.clone().into());
    Ok(Plan { surplus, ..Plan::of(maker, vec![0; lacking]) })
}

/// The pods without a controller that the set's selector matches.
fn adoptable<'a>(set: &'a Workload, observed: &'a Observed<'_>) -> impl Iterator<Item = &'a Arc<Object>> {
    let spec = set.spec();
    let selector = match set.kind {
        Some(Kind::ReplicaSet) => spec["selector"].clone(),
        _ => json!({"matchLabels": spec.get("selector").unwrap_or(&spec["template"]["metadata"]["labels"])}),
    };
    let selector = Selector::deserialize(selector).ok().filter(|selector| !selector.requirements().is_empty());
    let orphans = observed.orphans_in(&set.identity.key.namespace).iter().copied();
    orphans.filter(move |pod| pod.is_active() && selector.as_ref().is_some_and(|it| it.matches(pod.labels())))
}

/// Takes the pods beyond `replicas` out of `pods`.
pub(super) fn surplus(pods: &mut Vec<&Arc<Object>>, replicas: usize) -> Vec<Key> {
    let beyond = pods.len().saturating_sub(replicas);
    if beyond > 0 {
        sort_for_deletion(pods);
    }
    pods.drain(..beyond).map(|pod| pod.key().clone()).collect()
}

/// Sorts pods in the order in which the ReplicaSet controller deletes them: pending pods first, then by deletion cost,
/// then pods that share a node, then the newest.
pub(super) fn sort_for_deletion(pods: &mut Vec<&Arc<Object>>) {
    let cost = |pod: &Object| pod.annotations().get("controller.kubernetes.io/pod-deletion-cost")?.parse::<i32>().ok();
    pods.sort_by_key(|pod| pod.created());
    // Ranking a pod by the number of older pods on its node spreads the deletions over the nodes.
    let mut on_node = HashMap::<_, usize>::new();
    let mut ranked = Vec::new();
    for pod in pods.drain(..) {
        let older_neighbours = on_node.entry(pod.node_name()).or_default();
        let rank = (
            pod.node_name().is_some(),
            cost(pod).unwrap_or_default(),
            Reverse(*older_neighbours),
            Reverse(pod.created()),
        );
        ranked.push((rank, pod));
        *older_neighbours += 1;
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    pods.extend(ranked.into_iter().map(|(_, pod)| pod));
}
