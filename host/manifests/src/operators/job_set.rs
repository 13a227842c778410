//! Plans the pods of a JobSet, which has a number of Jobs from each of several templates.

use serde_json::{Value, json};

use super::resource::{Field, Resource, make_exclusive, set_label};
use crate::error::Problem;
use crate::names;
use crate::values::{list, namespace};
use crate::workloads::job::job_pod;
use crate::workloads::{Batch, Plan};

pub(super) const NAME_LABEL: &str = "jobset.sigs.k8s.io/jobset-name";
const JOB_KEY_LABEL: &str = "jobset.sigs.k8s.io/job-key";
const EXCLUSIVE_TOPOLOGY: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
const NODE_SELECTOR_STRATEGY: &str = "alpha.jobset.sigs.k8s.io/node-selector";

pub(super) fn plan(set: &Resource<'_>) -> Result<Plan, Problem> {
    plan_jobs(set, &set.spec(), &set.object()["metadata"]["annotations"])
}

/// Plans the Jobs of a JobSet's `spec` and `annotations`. `owner` is that JobSet, or the TrainJob that stands for it.
pub(super) fn plan_jobs(owner: &Resource<'_>, spec: &Field<'_>, annotations: &Value) -> Result<Plan, Problem> {
    if !list(spec.at("volumeClaimPolicies").value).is_empty() {
        return Ok(Plan::unsimulated("volumeClaimPolicies are not simulated"));
    }
    let mut plan = Plan::default();
    for replicated in spec.at("replicatedJobs").elements()? {
        let annotation = |key: &str| {
            replicated.at("template.metadata.annotations").value[key].as_str().or(annotations[key].as_str())
        };
        if annotation(NODE_SELECTOR_STRATEGY).is_some() {
            return Ok(Plan::unsimulated("exclusive placement by node selector is not simulated"));
        }
        if list(replicated.at("dependsOn").value).iter().any(|dependency| dependency["status"] == "Complete") {
            plan.note =
                Some("its jobs are placed all at once, though some start only when others are complete".to_owned());
        }
        plan.batches.push(batch(owner, &replicated, annotation(EXCLUSIVE_TOPOLOGY).map(String::from))?);
    }
    Ok(plan)
}

fn batch(owner: &Resource<'_>, replicated: &Field<'_>, exclusive_topology: Option<String>) -> Result<Batch, Problem> {
    let job_spec = replicated.at("template.spec");
    let template = job_spec.at("template");
    let mut model = owner.pod(&template)?;
    let replicated_name = replicated.at("name").name()?;
    set_label(&mut model, NAME_LABEL, owner.name());
    set_label(&mut model, "jobset.sigs.k8s.io/replicatedjob-name", &replicated_name);
    let parallelism = job_spec.at("parallelism").count_or(1)?;
    let pods_per_job = parallelism.min(job_spec.at("completions").count_or(parallelism)?);
    let count = replicated.at("replicas").count_or(1)?.saturating_mul(pods_per_job);
    let mode = job_spec.value["completionMode"].as_str().unwrap_or("Indexed").to_owned();
    let prefix = format!("{}-{replicated_name}", owner.name());

    owner.batch(&template, count, move |number| {
        let job_index = number / pods_per_job;
        let job_name = format!("{prefix}-{job_index}");
        let uid = names::uid("Job", namespace(&model), &job_name);
        let job = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": job_name, "namespace": namespace(&model), "uid": uid},
            "spec": {"completionMode": mode, "template": model},
        });
        let mut pod = job_pod(&job, number % pods_per_job);
        set_label(&mut pod, "jobset.sigs.k8s.io/job-index", job_index);
        set_label(&mut pod, JOB_KEY_LABEL, uid);
        exclusive_topology.iter().for_each(|topology_key| make_exclusive(&mut pod, JOB_KEY_LABEL, topology_key));
        pod
    })
}
