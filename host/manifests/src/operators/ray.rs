//! KubeRay's clusters, also those of a RayJob or a RayService: a head, and groups of workers.

use serde_json::{Value, json};

use super::resource::{Field, Resource, set_label};
use crate::error::Problem;
use crate::values::push;
use crate::workloads::{Batch, Plan};

pub(super) const CLUSTER_LABEL: &str = "ray.io/cluster";

/// `cluster` is the spec of a RayCluster.
pub(super) fn plan(owner: &Resource<'_>, cluster: &Field<'_>) -> Result<Plan, Problem> {
    if cluster.value.is_null() && !owner.spec().at("clusterSelector").value.is_null() {
        return Ok(Plan::idle("it runs on a cluster that exists already"));
    }
    let is_autoscaled = *cluster.at("enableInTreeAutoscaling").value == true;
    let mut head = cluster.at("headGroupSpec").value.clone();
    if is_autoscaled && let Some(containers) = head.pointer_mut("/template/spec/containers") {
        push(containers, autoscaler(cluster));
    }
    let head = Field { value: &head, path: cluster.at("headGroupSpec").path };
    let mut plan = Plan::default();
    plan.batches.push(batch(owner, &head, "head", "headgroup", 1)?);
    // An autoscaled cluster starts once each group has its `minReplicas`.
    let mut gang_minimum: usize = 1;
    for group in cluster.at("workerGroupSpecs").elements()?.iter().filter(|group| group.value["suspend"] != true) {
        let least = group.at("minReplicas").count_or(0)?;
        let most = group.at("maxReplicas").count_or(usize::MAX)?;
        let replicas = group.at("replicas").count_or(least)?.min(most).max(least);
        let hosts = group.at("numOfHosts").count_or(1)?;
        plan.batches.push(batch(
            owner,
            group,
            "worker",
            &group.at("groupName").name()?,
            replicas.saturating_mul(hosts),
        )?);
        gang_minimum += hosts.saturating_mul(if is_autoscaled { least } else { replicas });
    }
    let labels = &owner.object()["metadata"]["labels"];
    if !labels["ray.io/gang-scheduling-enabled"].is_null() || labels["ray.io/scheduler-name"] == "volcano" {
        owner.make_gang(&mut plan, Some(gang_minimum));
    }
    if !owner.spec().at("submitterPodTemplate").value.is_null() {
        let template = owner.spec().at("submitterPodTemplate");
        let mut pod = owner.pod(&template)?;
        pod["metadata"]["generateName"] = format!("{}-", owner.name()).into();
        plan.batches.push(owner.batch(&template, 1, move |_| pod.clone())?);
    }
    Ok(plan)
}

/// The container that the operator adds to the head.
fn autoscaler(cluster: &Field<'_>) -> Value {
    let usual = json!({"limits": {"cpu": "500m", "memory": "512Mi"}});
    json!({"name": "autoscaler", "resources": cluster.at("autoscalerOptions").value.get("resources").unwrap_or(&usual)})
}

fn batch(
    owner: &Resource<'_>,
    group: &Field<'_>,
    node_type: &str,
    group_name: &str,
    count: usize,
) -> Result<Batch, Problem> {
    let template = group.at("template");
    let mut pod = owner.pod(&template)?;
    let role = if node_type == "head" { node_type.to_owned() } else { format!("{group_name}-{node_type}") };
    pod["metadata"]["generateName"] = format!("{}-{role}-", owner.name()).into();
    set_label(&mut pod, CLUSTER_LABEL, owner.name());
    set_label(&mut pod, "ray.io/node-type", node_type);
    set_label(&mut pod, "ray.io/group", group_name);
    set_label(&mut pod, "ray.io/is-ray-node", "yes");
    owner.batch(&template, count, move |_| pod.clone())
}
