//! Plans the pods of a LeaderWorkerSet, which has a number of groups, each with a leader and its workers.

use serde_json::Value;

use super::resource::{Resource, make_exclusive, set_label};
use crate::error::Problem;
use crate::names;
use crate::values::{list, namespace};
use crate::workloads::Plan;

pub(super) const NAME_LABEL: &str = "leaderworkerset.sigs.k8s.io/name";
const GROUP_KEY_LABEL: &str = "leaderworkerset.sigs.k8s.io/group-key";

/// `groups` is the set's number of replicas.
pub(super) fn plan(set: &Resource<'_>, groups: usize) -> Result<Plan, Problem> {
    let annotations = &set.object()["metadata"]["annotations"];
    let templates = set.spec().at("leaderWorkerTemplate");
    if !annotations["leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology"].is_null() {
        return Ok(Plan::unsimulated("exclusive placement of subgroups is not simulated"));
    }
    if !list(templates.at("volumeClaimTemplates").value).is_empty() {
        return Ok(Plan::unsimulated("its volumeClaimTemplates are not simulated"));
    }
    let worker_template = templates.at("workerTemplate");
    let leader_template = Some(templates.at("leaderTemplate")).filter(|template| !template.value.is_null());
    let leader_template = leader_template.unwrap_or_else(|| worker_template.clone());
    let workers_per_group = templates.at("size").count_or(1)?.saturating_sub(1);
    let leaders = Members {
        model: set.pod(&leader_template)?,
        set_name: set.name().to_owned(),
        exclusive_topology: annotations["leaderworkerset.sigs.k8s.io/exclusive-topology"].as_str().map(String::from),
    };
    let workers = Members { model: set.pod(&worker_template)?, ..leaders.clone() };
    let worker = move |number| workers.pod(number / workers_per_group, 1 + number % workers_per_group);
    let batches = vec![
        set.batch(&leader_template, groups, move |group| leaders.pod(group, 0))?,
        set.batch(&worker_template, groups.saturating_mul(workers_per_group), worker)?,
    ];
    Ok(Plan { batches, ..Plan::default() })
}

#[derive(Clone)]
struct Members {
    model: Value,
    set_name: String,
    exclusive_topology: Option<String>,
}

impl Members {
    /// Makes one pod of a group. The leader is member 0.
    fn pod(&self, group: usize, member: usize) -> Value {
        let leader_name = format!("{}-{group}", self.set_name);
        let mut pod = self.model.clone();
        set_label(&mut pod, NAME_LABEL, &self.set_name);
        set_label(&mut pod, "leaderworkerset.sigs.k8s.io/group-index", group);
        set_label(&mut pod, "leaderworkerset.sigs.k8s.io/worker-index", member);
        set_label(&mut pod, GROUP_KEY_LABEL, names::uid("Pod", namespace(&self.model), &leader_name));
        pod["metadata"]["name"] = if member == 0 { leader_name } else { format!("{leader_name}-{member}") }.into();
        self.exclusive_topology.iter().for_each(|topology_key| make_exclusive(&mut pod, GROUP_KEY_LABEL, topology_key));
        pod
    }
}
