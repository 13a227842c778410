//! Workloads become the pods that their controllers would make.

use std::collections::HashSet;

use serde_json::json;

use crate::{assert_refused, load, node, object, pod, workload};

#[test]
fn deployment_becomes_a_replica_set_that_owns_and_selects_its_pods() {
    let input = workload("Deployment", "replicas: 300", "");
    let outcome = load(&input);
    let set = outcome.one("ReplicaSet");
    assert_eq!(outcome.names("Pod").into_iter().collect::<HashSet<_>>().len(), 300);
    for pod in outcome.all("Pod") {
        assert_eq!(pod["metadata"]["labels"], set["spec"]["selector"]["matchLabels"]);
        assert_eq!(pod["metadata"]["ownerReferences"][0]["uid"], set["metadata"]["uid"]);
    }
    assert!(set["metadata"]["labels"]["pod-template-hash"].is_string());
    assert_eq!(outcome.first_pods["default/web"], outcome.names("Pod")[0]);
    assert_eq!(load(&input).objects, outcome.objects);
}

#[test]
fn manifest_or_export_that_makes_no_pods_says_why() {
    let job = |spec: &str| {
        object(
            "batch/v1",
            "Job",
            "web",
            &format!("spec: {{template: {{spec: {{containers: [{{name: a}}]}}}}, {spec}}}"),
        )
    };
    for (input, why) in [
        (workload("Deployment", "replicas: 0", ""), "it wants none"),
        (crate::dumped(&workload("StatefulSet", "replicas: 0", "")), "it wants none"),
        (workload("Deployment", "paused: true", ""), "it is paused"),
        (job("suspend: true"), "it is suspended"),
        (job("managedBy: kueue.x-k8s.io/multikueue"), "another controller manages it"),
        (cron_job("suspend: true", ""), "it is suspended"),
    ] {
        let outcome = load(&input);
        assert_eq!(outcome.all("Pod").len(), 0, "{input}");
        outcome.assert_warns(&format!("default/web: makes no pods, since {why}"));
    }
}

pub fn cron_job(spec: &str, job_spec: &str) -> String {
    let job = format!("jobTemplate: {{spec: {{template: {{spec: {{containers: [{{name: a}}]}}}}, {job_spec}}}}}");
    object("batch/v1", "CronJob", "web", &format!("spec: {{schedule: '@daily', {job}, {spec}}}"))
}

#[test]
fn cron_job_makes_one_run() {
    let outcome = load(cron_job("", "parallelism: 3, completions: 9"));
    assert_eq!(outcome.names("Job"), ["web-next"]);
    assert_eq!(outcome.pending().len(), 3);
    assert_eq!(outcome.first_pods["default/web"], outcome.names("Pod")[0]);
    assert_refused(cron_job("", "parallelism: -1"), "CronJob default/web: spec.jobTemplate.spec.parallelism: -1");
}

#[test]
fn autoscaler_keeps_replicas_within_its_bounds() {
    let scaler = |kind: &str, bounds: &str| {
        let spec = format!("spec: {{scaleTargetRef: {{kind: {kind}, name: web}}, {bounds}}}");
        object("autoscaling/v2", "HorizontalPodAutoscaler", "scaler", &spec)
    };
    let keda =
        object("keda.sh/v1alpha1", "ScaledObject", "scaler", "spec: {scaleTargetRef: {name: web}, minReplicaCount: 2}");
    let three_to_five = "minReplicas: 3, maxReplicas: 5";
    for (kind, replicas, scaler, pods) in [
        ("Deployment", "", scaler("Deployment", three_to_five), 3),
        ("Deployment", "replicas: 4", scaler("Deployment", three_to_five), 4),
        ("Deployment", "replicas: 9", scaler("Deployment", three_to_five), 5),
        ("Deployment", "replicas: 0", scaler("Deployment", three_to_five), 0),
        ("Deployment", "", scaler("StatefulSet", three_to_five), 1),
        ("StatefulSet", "replicas: 1", scaler("StatefulSet", three_to_five), 3),
        ("Deployment", "replicas: 0", keda.replace("minReplicaCount", "idleReplicaCount: 0, minReplicaCount"), 0),
        (
            "Deployment",
            "",
            keda.replace("name: scaler", "name: scaler, annotations: {autoscaling.keda.sh/paused-replicas: '0'}"),
            0,
        ),
        ("Deployment", "replicas: 0", keda, 2),
    ] {
        assert_eq!(load(scaler.clone() + &workload(kind, replicas, "")).pending().len(), pods, "{replicas} {scaler}");
    }
    assert_refused(scaler("Deployment", "minReplicas: '3'"), "HorizontalPodAutoscaler scaler: spec.minReplicas: \"3\"");
}

#[test]
fn terminating_pod_is_replaced_at_once() {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]";
    let made = ["", "deletionTimestamp: '2025-01-01T00:00:00Z',"].map(|mark| {
        let old = pod("nodeName: a").replace("name: web,", &format!("name: old, uid: '1', {owner}, {mark}"));
        load(node("a") + &old + &workload("ReplicaSet", "replicas: 1", "")).all("Pod").len() - 1
    });
    assert_eq!(made, [0, 1]);
}

#[test]
fn unknown_kind_that_describes_pods_gets_a_warning() {
    let deployment = workload("Deployment", "", "");
    for input in [deployment.replace("Deployment", "Deploy"), deployment.replace("apps/v1", "apps.k8s.io/v1")] {
        assert!(load(&input).warnings[0].contains("makes no pods here"), "{input}");
    }
}

#[test]
fn other_object_that_the_dump_has_is_left_out_with_a_warning() {
    let outcome = load(pod("") + &pod("nodeName: a").replace("name: web", "name: web, uid: '1'"));
    assert_eq!(outcome.one("Pod")["spec"]["nodeName"], "a");
    assert!(outcome.warnings[0].contains("Pod default/web: left out, since the dump has it already (in.yaml:7)"));
}

#[test]
fn deployment_leaves_its_pods_to_a_replica_set_of_its_own_in_the_input() {
    let owned =
        "{name: web-1, ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, controller: true}]}";
    let set = workload("ReplicaSet", "replicas: 2", "").replace("{name: web}", owned);
    assert_eq!(load(workload("Deployment", "replicas: 2", "") + &set).all("Pod").len(), 2);
}

#[test]
fn daemon_set_that_no_node_suits_gets_a_warning() {
    let node = object("v1", "Node", "a", "status: {capacity: {pods: 9}}");
    let warnings = load(workload("DaemonSet", "", "nodeSelector: {os: linux}") + &node).warnings;
    assert!(warnings[0].contains("DaemonSet default/web: makes no pods"), "{warnings:?}");
}

#[test]
fn pods_that_a_workload_controls_already_count_as_its_replicas() {
    let owner = "name: web, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}],";
    assert_eq!(
        load(workload("ReplicaSet", "replicas: 3", "") + &pod("").replace("name: web,", owner)).all("Pod").len(),
        3
    );
}

#[test]
fn stateful_set_gets_ordinals_and_the_claims_that_it_lacks() {
    let claim = |size| format!("spec: {{resources: {{requests: {{storage: {size}}}}}}}");
    let spec = format!(
        "replicas: 2, ordinals: {{start: 4}}, volumeClaimTemplates: [{{metadata: {{name: data}}, {}}}]",
        claim("1Gi")
    );
    let outcome = load(
        workload("StatefulSet", &spec, "volumes: [{name: data}, {name: tmp}]")
            + &object("v1", "PersistentVolumeClaim", "data-web-4", &claim("9Gi")),
    );
    assert_eq!(outcome.names("Pod"), ["web-4", "web-5"]);
    assert_eq!(outcome.names("PersistentVolumeClaim"), ["data-web-4", "data-web-5"]);
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-web-5"}}, {"name": "tmp"}]);
    assert_eq!(outcome.all("Pod")[1]["spec"]["volumes"], volumes);
}

#[test]
fn ephemeral_volume_gets_a_claim_that_its_pod_owns() {
    let outcome = load(pod(
        "volumes: [{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {resources: {requests: {storage: 1Gi}}}}}}]",
    ));
    let claim = &outcome.one("PersistentVolumeClaim")["metadata"];
    assert_eq!(claim["name"], "web-tmp");
    assert_eq!(claim["ownerReferences"][0]["uid"].as_str().unwrap(), outcome.one("Pod")["metadata"]["uid"]);
}

#[test]
fn daemon_set_gets_a_pod_tied_to_each_eligible_node() {
    let node = |name: &str, os: &str, taint: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{os: {os}}}}}, spec: {{taints: [{taint}]}}}}\n"
        )
    };
    let outcome = load(
        workload("DaemonSet", "", "nodeSelector: {os: linux}, tolerations: [{key: gpu, operator: Exists}]")
            + &node("plain", "linux", "")
            + &node("windows", "windows", "")
            + &node("tolerated", "linux", "{key: gpu, value: a, effect: NoSchedule}")
            + &node("tainted", "linux", "{key: db, effect: NoSchedule}")
            + &node("soft", "linux", "{key: db, effect: PreferNoSchedule}")
            + &node("cordoned", "linux", "{key: node.kubernetes.io/unschedulable, effect: NoSchedule}"),
    );
    let target = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
    let targets: Vec<_> = outcome.all("Pod").iter().map(|pod| pod.pointer(target).unwrap()).collect();
    assert_eq!(targets, ["cordoned", "plain", "soft", "tolerated"]);
}

#[test]
fn job_starts_as_many_pods_as_may_run_at_once() {
    for (spec, pods) in [
        ("", 1),
        ("parallelism: 5", 5),
        ("parallelism: 5, completions: 2", 2),
        ("completions: 9", 1),
        ("suspend: true", 0),
    ] {
        let job = object(
            "batch/v1",
            "Job",
            "etl",
            &format!("spec: {{template: {{spec: {{containers: [{{name: a}}]}}}}, {spec}}}"),
        );
        let outcome = load(job);
        assert_eq!(outcome.all("Pod").len(), pods, "{spec}");
        assert!(
            outcome.all("Pod").iter().all(|pod| pod["metadata"]["labels"]["batch.kubernetes.io/job-name"] == "etl")
        );
    }
}

#[test]
fn mistakes_in_a_workload_name_the_field_as_it_was_written() {
    assert_refused(
        workload("Deployment", "replicas: 150001", ""),
        "spec.replicas: 150001: is above the limit of 150000",
    );
    assert_refused(workload("Deployment", "replicas: -1", ""), "spec.replicas: -1: must be at least 0");
    assert_refused(
        workload("Deployment", "", "priorityClassName: x"),
        "Deployment default/web: spec.template.spec.priorityClassName",
    );
    assert_refused(
        workload("ReplicaSet", "", "").replacen("app: web", "app: other", 1),
        "does not match spec.template.metadata.labels",
    );
}
