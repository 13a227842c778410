//! Workloads become the pods that their controllers would make.

use std::collections::HashSet;

use serde_json::json;

use crate::{assert_refused, load, object, pod};

fn workload(kind: &str, spec: &str, pod_spec: &str) -> String {
    let template =
        format!("template: {{metadata: {{labels: {{app: web}}}}, spec: {{containers: [{{name: a}}], {pod_spec}}}}}");
    object("apps/v1", kind, "web", &format!("spec: {{selector: {{matchLabels: {{app: web}}}}, {template}, {spec}}}"))
}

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
    assert_eq!(outcome.loaded.first_pods["default/web"], outcome.names("Pod")[0]);
    assert_eq!(load(&input).objects, outcome.objects);
}

#[test]
fn workload_from_a_dump_or_without_replicas_makes_no_pods() {
    let live = workload("Deployment", "", "").replace("{name: web}", "{name: web, uid: '1'}");
    for input in [&live, &workload("Deployment", "replicas: 0", ""), &workload("Deployment", "paused: true", "")] {
        assert_eq!(load(input).all("Pod").len(), 0, "{input}");
    }
}

#[test]
fn manifest_of_a_running_workload_adds_only_the_pods_that_it_lacks() {
    let running = pod("nodeName: a").replace(
        "name: web, labels: {",
        "name: web-abc-1, uid: '2', ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-abc, controller: true}],
         labels: {pod-template-hash: abc, ",
    );
    let live = workload("Deployment", "", "").replace("{name: web}", "{name: web, uid: '1'}");
    for dump in [running.clone(), running + &live] {
        for replicas in [1, 4] {
            let outcome = load(workload("Deployment", &format!("replicas: {replicas}"), "") + &dump);
            assert_eq!((outcome.all("Pod").len(), outcome.all("Deployment").len()), (replicas, 1));
            assert!(outcome.warnings[0].contains("Deployment default/web: has pods in the dump already"));
        }
    }
}

#[test]
fn terminating_pod_is_replaced_at_once() {
    let owner = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]";
    let made = ["", "deletionTimestamp: '2025-01-01T00:00:00Z',"].map(|mark| {
        let old = pod("nodeName: a").replace("name: web,", &format!("name: old, uid: '1', {owner}, {mark}"));
        load(old + &workload("ReplicaSet", "replicas: 1", "")).all("Pod").len() - 1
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
    assert_eq!(outcome.names("PersistentVolumeClaim"), ["data-web-5", "data-web-4"]);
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
    assert_eq!(targets, ["plain", "tolerated", "soft", "cordoned"]);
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
