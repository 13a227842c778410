//! Custom resources that run pods.

use serde_json::Value;

use crate::{Outcome, assert_refused, dumped, load, node, object, owned_pod, workload};

const TEMPLATE: &str = "{spec: {containers: [{name: node}]}}";
const GANG_MINIMUM: &str = "gang.scheduling.koordinator.sh/min-available";

/// A document with an object called `web`. `spec` is in flow style without its braces, and `POD` in it is a pod template.
fn resource(api_version: &str, kind: &str, spec: &str) -> String {
    object(api_version, kind, "web", &format!("spec: {{{}}}", spec.replace("POD", TEMPLATE)))
}

fn job_set(spec: &str) -> String {
    let jobs = "replicatedJobs: [{name: driver, template: {spec: {template: POD}}},
                {name: workers, replicas: 2, template: {spec: {parallelism: 3, completions: 3, template: POD}}}]";
    resource("jobset.x-k8s.io/v1alpha2", "JobSet", &format!("{jobs}, {spec}"))
}

fn leader_worker_set() -> String {
    resource(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        "replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: POD}",
    )
}

const RAY: &str = "headGroupSpec: {template: POD}, workerGroupSpecs: [
    {groupName: small, replicas: 1, minReplicas: 2, template: POD},
    {groupName: tpu, replicas: 9, maxReplicas: 2, numOfHosts: 4, template: POD},
    {groupName: off, replicas: 9, suspend: true, template: POD}]";

fn py_torch_job(spec: &str) -> String {
    let roles = "pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 2, template: POD}}";
    resource("kubeflow.org/v1", "PyTorchJob", &format!("{roles}, {spec}"))
}

fn rollout(spec: &str) -> String {
    workload("Rollout", spec, "").replace("apps/v1", "argoproj.io/v1alpha1")
}

fn runtime() -> String {
    let job = "{name: node, template: {metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: POD}}}";
    let spec = format!("podGroupPolicy: {{coscheduling: {{}}}}, template: {{spec: {{replicatedJobs: [{job}]}}}}");
    resource("trainer.kubeflow.org/v1alpha1", "ClusterTrainingRuntime", &spec)
}

fn train_job() -> String {
    let spec = "runtimeRef: {name: web}, trainer: {numNodes: 4, resourcesPerNode: {limits: {a.io/gpu: 8}}}";
    resource("trainer.kubeflow.org/v1alpha1", "TrainJob", spec)
}

fn every_kind() -> [(String, usize); 9] {
    [
        (job_set(""), 7),
        (leader_worker_set(), 6),
        // The head, 2 small workers, and 2 replicas of 4 hosts.
        (resource("ray.io/v1", "RayCluster", RAY), 11),
        (resource("ray.io/v1", "RayJob", &format!("rayClusterSpec: {{{RAY}}}")), 11),
        (resource("ray.io/v1", "RayService", &format!("rayClusterConfig: {{{RAY}}}")), 11),
        (py_torch_job(""), 3),
        (
            resource(
                "kubeflow.org/v2beta1",
                "MPIJob",
                "mpiReplicaSpecs: {Launcher: {template: POD}, Worker: {replicas: 4, template: POD}}",
            ),
            5,
        ),
        (train_job() + &runtime(), 4),
        (rollout("replicas: 3"), 3),
    ]
}

fn gang_minimums(outcome: &Outcome) -> Vec<&Value> {
    let mut minimums =
        Vec::from_iter(outcome.pending().into_iter().map(|pod| &pod["metadata"]["annotations"][GANG_MINIMUM]));
    minimums.dedup();
    minimums
}

#[test]
fn well_known_kinds_become_their_pods_from_a_manifest_or_an_export() {
    for (input, pods) in every_kind() {
        for input in [dumped(&input), input] {
            let outcome = load(&input);
            assert_eq!((outcome.pending().len(), &outcome.warnings), (pods, &vec![]), "{input}");
            assert!(outcome.pending().iter().all(|pod| pod["metadata"]["namespace"] == "default"));
        }
    }
}

#[test]
fn pods_have_their_operators_names_and_labels() {
    assert_eq!(load(leader_worker_set()).names("Pod"), ["web-0", "web-1", "web-0-1", "web-0-2", "web-1-1", "web-1-2"]);
    assert_eq!(load(py_torch_job("")).names("Pod"), ["web-master-0", "web-worker-0", "web-worker-1"]);
    let outcome = load(job_set(""));
    let labels = &outcome.pending()[6]["metadata"]["labels"];
    let keys = ["job-name", "jobset.sigs.k8s.io/job-index", "batch.kubernetes.io/job-completion-index"];
    assert_eq!(keys.map(|key| &labels[key]), ["web-workers-1", "1", "2"]);
    let outcome = load(train_job() + &runtime());
    assert_eq!(outcome.pending()[0]["spec"]["containers"][0]["resources"]["requests"]["a.io/gpu"], 8);
}

#[test]
fn object_that_asks_for_a_gang_gets_one() {
    let ray = resource("ray.io/v1", "RayCluster", RAY).replacen(
        "name: web",
        "name: web, labels: {ray.io/gang-scheduling-enabled: 'true'}",
        1,
    );
    assert_eq!(gang_minimums(&load(ray)), ["11"]);
    assert_eq!(gang_minimums(&load(py_torch_job("runPolicy: {schedulingPolicy: {}}"))), ["3"]);
    assert_eq!(gang_minimums(&load(py_torch_job("runPolicy: {schedulingPolicy: {minAvailable: 2}}"))), ["2"]);
    assert_eq!(gang_minimums(&load(train_job() + &runtime())), ["4"]);
    assert_eq!(gang_minimums(&load(py_torch_job(""))), [&Value::Null]);
}

#[test]
fn exclusive_topology_becomes_affinity_to_the_own_group_and_anti_affinity_to_all_others() {
    for (input, annotation) in [
        (job_set(""), "alpha.jobset.sigs.k8s.io/exclusive-topology"),
        (leader_worker_set(), "leaderworkerset.sigs.k8s.io/exclusive-topology"),
    ] {
        let outcome = load(input.replacen("name: web", &format!("name: web, annotations: {{{annotation}: rack}}"), 1));
        let pod = outcome.pending()[1];
        let [together, apart] = ["podAffinity", "podAntiAffinity"]
            .map(|side| &pod["spec"]["affinity"][side]["requiredDuringSchedulingIgnoredDuringExecution"][0]);
        assert_eq!([&together["topologyKey"], &apart["topologyKey"]], ["rack", "rack"]);
        let own = &together["labelSelector"]["matchExpressions"][0];
        assert_eq!(own["values"][0], pod["metadata"]["labels"][own["key"].as_str().unwrap()]);
        assert_eq!(apart["labelSelector"]["matchExpressions"][1]["values"], own["values"]);
    }
}

#[test]
fn object_whose_pods_are_in_the_input_makes_no_more() {
    let running =
        node("a") + &owned_pod("web-master-0", "kubeflow.org/v1 PyTorchJob web", "nodeName: a", "phase: Running");
    let exported = dumped(&py_torch_job(""));
    let outcome = load(running.clone() + &exported);
    assert_eq!(outcome.pending().len(), 0);
    outcome.assert_warns("PyTorchJob web: only 1 of its 3 pods are in the input");
    assert_eq!(load(running.clone() + &exported.replace("replicas: 2", "replicas: 0")).warnings, [""; 0]);
    load(running + &py_torch_job("")).assert_warns("PyTorchJob web: it runs already");
}

#[test]
fn argo_rollout_over_running_pods_surges_as_its_strategy_says() {
    let pod = |name| owned_pod(name, "apps/v1 ReplicaSet web-abc", "nodeName: a", "phase: Running");
    let running =
        node("a") + &["a", "b", "c", "d"].map(pod).concat().replace("pod-template-hash", "rollouts-pod-template-hash");
    for (strategy, pending) in [("canary: {maxSurge: 1, maxUnavailable: 0}", 1), ("blueGreen: {activeService: web}", 4)]
    {
        let changed =
            rollout(&format!("replicas: 4, strategy: {{{strategy}}}")).replace("{name: a}", "{name: a, image: new}");
        assert_eq!(load(running.clone() + &changed).pending().len(), pending, "{strategy}");
    }
}

#[test]
fn whatever_else_describes_pods_is_named_in_a_warning() {
    let input = [
        resource("serving.knative.dev/v1", "Service", "template: POD"),
        resource("batch.volcano.sh/v1alpha1", "Job", "tasks: [{template: POD}]"),
        resource("sparkoperator.k8s.io/v1beta2", "SparkApplication", "image: spark, executor: {instances: 9}"),
        resource(
            "kubevirt.io/v1",
            "VirtualMachine",
            "template: {spec: {domain: {resources: {requests: {memory: 1Gi}}}}}",
        ),
        resource("argoproj.io/v1alpha1", "Workflow", "templates: [{container: {image: a}}]")
            .replace("name:", "generateName:"),
        resource("argoproj.io/v1alpha1", "CronWorkflow", "templates: [{resource: {manifest: 'containers: []'}}]"),
        resource("postgresql.cnpg.io/v1", "Cluster", "instances: 3"),
        resource("helm.toolkit.fluxcd.io/v2", "HelmRelease", "chart: {}"),
        object("v1", "PodTemplate", "web", &format!("template: {TEMPLATE}")),
        dumped(&resource("apps.openshift.io/v1", "DeploymentConfig", "template: POD")),
        runtime().replace("name: web", "name: web-unused"),
        train_job(),
        job_set("suspend: true"),
    ];
    let outcome = load(input.concat());
    assert_eq!((outcome.pending().len(), outcome.warnings.len()), (0, input.len()), "{:?}", outcome.warnings);
    assert!(outcome.warnings.iter().all(|warning| warning.contains(" web") && warning.contains("makes no pods")));
}

#[test]
fn mistakes_name_the_field_as_it_was_written() {
    assert_refused(
        job_set("").replace("replicas: 2", "replicas: two"),
        "JobSet web: spec.replicatedJobs[1].replicas: \"two\"",
    );
    assert_refused(py_torch_job("").replace("replicas: 2", "replicas: 999999999999"), "above the limit of 150000 pods");
    assert_refused(
        leader_worker_set().replace("{name: node}", "{name: node, resources: {limits: {cpu: lots}}}"),
        "spec.leaderWorkerTemplate.workerTemplate.spec.containers[0].resources.limits.cpu: \"lots\"",
    );
}

#[test]
fn any_value_in_any_field_loads_or_is_refused_by_name() {
    let sample = String::from_iter(every_kind().map(|(input, _)| input));
    crate::formats::try_odd_values_in_each_document(&sample);
}
