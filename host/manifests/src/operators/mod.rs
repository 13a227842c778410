//! Plans the pods of custom resources. The objects of well-known operators become their pods, and any other object that
//! seems to run pods gets a warning.

mod argo;
mod job_set;
mod kubeflow;
mod leader_worker_set;
mod ray;
mod resource;

use serde_json::Value;

use self::resource::Resource;
use crate::error::Problem;
use crate::identity::Identity;
use crate::values::{entries, has_condition, list, text};
use crate::workloads::{ARGO_ROLLOUT, Observed, Plan, Workload};

const JOB_SET: &str = "JobSet.jobset.x-k8s.io";
const LEADER_WORKER_SET: &str = "LeaderWorkerSet.leaderworkerset.x-k8s.io";
const RAY_CLUSTER: &str = "RayCluster.ray.io";
const RAY_JOB: &str = "RayJob.ray.io";
const RAY_SERVICE: &str = "RayService.ray.io";
const TRAINING_RUNTIME: &str = "TrainingRuntime.trainer.kubeflow.org";

/// The kinds whose pods are simulated, and the TrainingRuntime that a TrainJob may refer to. All are namespaced.
pub(crate) const NAMESPACED_KINDS: [&str; 14] = [
    ARGO_ROLLOUT,
    JOB_SET,
    LEADER_WORKER_SET,
    RAY_CLUSTER,
    RAY_JOB,
    RAY_SERVICE,
    "JAXJob.kubeflow.org",
    "MPIJob.kubeflow.org",
    "PaddleJob.kubeflow.org",
    "PyTorchJob.kubeflow.org",
    "TFJob.kubeflow.org",
    "XGBoostJob.kubeflow.org",
    kubeflow::TRAIN_JOB,
    TRAINING_RUNTIME,
];

/// Kinds that only point to the manifests that they deploy.
const DEPLOYERS: [&str; 5] = [
    "Application.argoproj.io",
    "ApplicationSet.argoproj.io",
    "HelmChart.helm.cattle.io",
    "HelmRelease.helm.toolkit.fluxcd.io",
    "Kustomization.kustomize.toolkit.fluxcd.io",
];

/// Whether an object of a kind that is not built in looks as if something would run pods for it.
pub(crate) fn describes_pods(object: &Value) -> bool {
    let kind = Identity::of(object).kind;
    if matches!(&*kind, "CustomResourceDefinition.apiextensions.k8s.io" | "ControllerRevision.apps" | "ConfigMap") {
        return false;
    }
    let mut content = entries(object).filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"));
    NAMESPACED_KINDS.contains(&&*kind)
        || DEPLOYERS.contains(&&*kind)
        || content.any(|(key, value)| has_pod_fields(key, value))
}

/// Whether a field, or any within it, is one by which operators describe containers, replicas or virtual machines.
fn has_pod_fields(key: &str, value: &Value) -> bool {
    let is_one = match key {
        "containers" => list(value).iter().any(Value::is_object),
        "manifest" => text(value).contains("containers:"),
        "spec" => value["replicas"].is_number() || value["instances"].is_number() || value["nodeSets"].is_array(),
        "domain" => value["devices"].is_object() || value["memory"].is_object(),
        "image" => !text(value).is_empty(),
        "podTemplate" | "podTemplateSpec" | "podSpec" => value.is_object(),
        "resources" => {
            value["requests"].get("cpu").or(value["requests"].get("memory")).or(value.get("limits")).is_some()
        }
        _ => false,
    };
    is_one
        || entries(value).any(|(key, value)| has_pod_fields(key, value))
        || list(value).iter().any(|element| has_pod_fields("", element))
}

/// The runtime that an object uses, if it is a TrainJob.
pub(crate) fn runtime_used_by(identity: &Identity, object: impl FnOnce() -> Value) -> Option<Identity> {
    (identity.kind == kubeflow::TRAIN_JOB).then(|| kubeflow::runtime_of(&object(), &identity.key.namespace))
}

/// Plans an object that [describes pods](describes_pods). Faults in its pod templates are added to `warnings`.
pub(crate) fn plan(workload: &Workload, observed: &Observed<'_>, warnings: &mut Vec<Problem>) -> Result<Plan, Problem> {
    let kind = &*workload.identity.kind;
    let pods_present = count_pods(workload, observed);
    let is_running = pods_present > 0 || observed.controllers.contains(&workload.identity);
    let note = match kind {
        _ if kind == ARGO_ROLLOUT || !is_running => return plan_from_scratch(workload, observed, warnings),
        _ if !workload.is_dumped => {
            Some("it runs already, and what a change to it would do is not simulated".to_owned())
        }
        // The object's Jobs, StatefulSets or RayClusters are in the input, and those make the pods.
        JOB_SET | LEADER_WORKER_SET | RAY_JOB | RAY_SERVICE | kubeflow::TRAIN_JOB
            if observed.controllers.contains(&workload.identity) =>
        {
            None
        }
        _ => {
            let wanted = plan_from_scratch(workload, observed, &mut Vec::new()).map_or(0, |plan| plan.pod_count());
            (wanted > pods_present)
                .then(|| format!("only {pods_present} of its {wanted} pods are in the input, and no more are made"))
        }
    };
    Ok(Plan { note, ..Plan::default() })
}

/// As [`plan`], for an object that has no pods yet.
fn plan_from_scratch(
    workload: &Workload,
    observed: &Observed<'_>,
    warnings: &mut Vec<Problem>,
) -> Result<Plan, Problem> {
    let kind = &*workload.identity.kind;
    let resource = Resource::new(workload);
    let spec = resource.spec();
    let planned = match kind {
        _ if kind == TRAINING_RUNTIME || !NAMESPACED_KINDS.contains(&kind) => Ok(unknown(workload)),
        _ if has_ended(&workload.object) => Ok(Plan::idle("it has finished")),
        _ if spec.value["suspend"] == true || spec.value["runPolicy"]["suspend"] == true => {
            Ok(Plan::idle("it is suspended"))
        }
        ARGO_ROLLOUT => argo::plan(&resource, observed),
        JOB_SET => job_set::plan(&resource),
        LEADER_WORKER_SET => {
            spec.at("replicas").count_or(1)?;
            leader_worker_set::plan(&resource, observed.replicas(workload)?)
        }
        RAY_CLUSTER => ray::plan(&resource, &spec),
        RAY_JOB => ray::plan(&resource, &spec.at("rayClusterSpec")),
        RAY_SERVICE => ray::plan(&resource, &spec.at("rayClusterConfig")),
        kubeflow::TRAIN_JOB => kubeflow::plan_train_job(&resource, observed),
        _ => kubeflow::plan_replicas(&resource),
    };
    warnings.append(&mut resource.warnings.borrow_mut());
    let mut plan = planned?;
    if plan.pod_count() == 0 && plan.note.is_none() {
        let has_pods = !observed.pods_of(&workload.identity).is_empty();
        plan.idle_because.get_or_insert(if has_pods { "it has all that it wants" } else { "it wants none" });
    }
    Ok(plan)
}

fn unknown(workload: &Workload) -> Plan {
    // If a dump's object has a controller, as Kueue's Workload has its Job, that controller makes the pods and no
    // warning is due.
    let is_derived = workload.is_dumped && Identity::of_controller(&workload.object).is_some();
    let why = "no controller of this kind and apiVersion is simulated";
    if is_derived { Plan::default() } else { Plan::unsimulated(why) }
}

/// Counts the input's pods that belong to the object, by its operator's label or by their owner.
fn count_pods(workload: &Workload, observed: &Observed<'_>) -> usize {
    let Identity { kind, key } = &workload.identity;
    let status = &workload.running.as_ref().unwrap_or(&workload.object)["status"];
    let ray_cluster = status["rayClusterName"].as_str().or(status["activeServiceStatus"]["rayClusterName"].as_str());
    let (label, value) = match &**kind {
        JOB_SET | kubeflow::TRAIN_JOB => (job_set::NAME_LABEL, &*key.name),
        LEADER_WORKER_SET => (leader_worker_set::NAME_LABEL, &*key.name),
        RAY_CLUSTER | RAY_JOB | RAY_SERVICE => (ray::CLUSTER_LABEL, ray_cluster.unwrap_or(&key.name)),
        _ if NAMESPACED_KINDS.contains(&&**kind) => (kubeflow::NAME_LABEL, &*key.name),
        _ => return 0,
    };
    observed.count_pods_labelled(&key.namespace, label, value).max(observed.pods_of(&workload.identity).len())
}

fn has_ended(object: &Value) -> bool {
    let is_long_running = matches!(text(&object["kind"]), "Rollout" | "RayService" | "LeaderWorkerSet");
    !object["metadata"]["deletionTimestamp"].is_null()
        || matches!(text(&object["status"]["jobDeploymentStatus"]), "Complete" | "Failed")
        || (!is_long_running && has_condition(object, &["Complete", "Completed", "Succeeded", "Failed"]))
}
