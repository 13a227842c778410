//! Kubeflow's training jobs: those with replica specs, such as a PyTorchJob or an MPIJob, and Trainer's TrainJobs.

use serde_json::Value;

use super::job_set;
use super::resource::{Field, Resource, set_label};
use crate::error::Problem;
use crate::identity::Identity;
use crate::values::{count, drop_nulls, each_mut, entries, list, text};
use crate::workloads::{Observed, Plan};

pub(super) const NAME_LABEL: &str = "training.kubeflow.org/job-name";
pub(super) const TRAIN_JOB: &str = "TrainJob.trainer.kubeflow.org";

/// Plans a job that has a field such as `pytorchReplicaSpecs`, which gives each role its `replicas` and `template`.
pub(super) fn plan_replicas(job: &Resource<'_>) -> Result<Plan, Problem> {
    let spec = job.spec();
    let Some((field, roles)) = entries(spec.value).find(|(field, _)| field.ends_with("ReplicaSpecs")) else {
        return Ok(Plan::unsimulated("it has no replica specs"));
    };
    let mut plan = Plan::default();
    for (role, value) in entries(roles) {
        let replica_spec = Field { value, path: format!("spec.{field}.{role}") };
        let template = replica_spec.at("template");
        let role = Field { value: &role.to_lowercase().into(), path: replica_spec.path.clone() }.name()?;
        let mut model = job.pod(&template)?;
        set_label(&mut model, NAME_LABEL, job.name());
        set_label(&mut model, "training.kubeflow.org/replica-type", &role);
        let prefix = format!("{}-{role}", job.name());
        plan.batches.push(job.batch(&template, replica_spec.at("replicas").count_or(1)?, move |index| {
            let mut pod = model.clone();
            pod["metadata"]["name"] = format!("{prefix}-{index}").into();
            set_label(&mut pod, "training.kubeflow.org/replica-index", index);
            pod
        })?);
    }
    let policy = spec.at("runPolicy.schedulingPolicy");
    if !policy.value.is_null() {
        let minimum = policy.at("minAvailable").count_or(plan.pod_count())?;
        job.make_gang(&mut plan, Some(minimum));
    }
    Ok(plan)
}

/// The runtime that a TrainJob names.
pub(super) fn runtime_of(job: &Value, namespace: &str) -> Identity {
    let reference = &job["spec"]["runtimeRef"];
    let kind = reference["kind"].as_str().unwrap_or("ClusterTrainingRuntime");
    let namespace = if kind == "ClusterTrainingRuntime" { "" } else { namespace };
    Identity::new(&format!("{kind}.trainer.kubeflow.org"), namespace, text(&reference["name"]))
}

/// Plans a TrainJob as its runtime's JobSet, with the TrainJob's own number of nodes and resources.
pub(super) fn plan_train_job(job: &Resource<'_>, observed: &Observed<'_>) -> Result<Plan, Problem> {
    let spec = job.spec();
    let Some(runtime) = observed.input(&runtime_of(job.object(), &job.workload.identity.key.namespace)) else {
        return Ok(Plan::unsimulated("its runtime is not in the input"));
    };
    let mut runtime = runtime.object()["spec"].take();
    drop_nulls(&mut runtime);
    let overrides = ["runtimePatches", "podTemplateOverrides", "podSpecOverrides"];
    if overrides.iter().any(|field| !list(spec.at(field).value).is_empty()) {
        return Ok(Plan::unsimulated("patches to its runtime are not simulated"));
    }
    if !runtime["mlPolicy"]["mpi"].is_null() {
        return Ok(Plan::unsimulated("MPI runtimes are not simulated"));
    }
    let trainer = spec.at("trainer");
    let nodes = trainer.at("numNodes").count_or(count(&runtime["mlPolicy"]["numNodes"]).unwrap_or(1))?;
    for replicated in each_mut(&mut runtime, "/template/spec/replicatedJobs") {
        let labels = &replicated["template"]["metadata"]["labels"];
        let is_trainer = labels["trainer.kubeflow.org/trainjob-ancestor-step"] == "trainer";
        let Some(job_spec) = replicated.pointer_mut("/template/spec").filter(|spec| is_trainer && spec.is_object())
        else {
            continue;
        };
        job_spec["parallelism"] = nodes.into();
        job_spec["completions"] = nodes.into();
        let mut containers = each_mut(job_spec, "/template/spec/containers").iter_mut();
        if let Some(container) = containers.find(|container| container["name"] == "node")
            && let Some(resources) = trainer.value.get("resourcesPerNode")
        {
            container["resources"] = resources.clone();
        }
    }
    let set_spec = Field { value: &runtime["template"]["spec"], path: "its runtime's spec.template.spec".to_owned() };
    let mut plan = job_set::plan_jobs(job, &set_spec, &runtime["template"]["metadata"]["annotations"])?;
    if !runtime["podGroupPolicy"].is_null() {
        job.make_gang(&mut plan, None);
    }
    Ok(plan)
}
