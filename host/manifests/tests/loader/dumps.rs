//! Workloads that have a uid, and manifests of workloads that run already.

use serde_json::Value;

use crate::workloads::cron_job;
use crate::{Outcome, dumped, load, node, object, owned_pod, workload};

const RUNNING: &str = "phase: Running";

fn replica(number: u32, node: &str) -> String {
    owned_pod(&format!("web-abc-{number}"), "apps/v1 ReplicaSet web-abc", &format!("nodeName: {node}"), RUNNING)
}

/// The ReplicaSet of the Deployment `web`, with the defaults that an API server adds.
fn stored_set(replicas: u32, container: &str, pod_spec: &str) -> String {
    let defaults = "imagePullPolicy: IfNotPresent, terminationMessagePolicy: File";
    let pod_spec = format!(
        "containers: [{{name: a, {defaults}, {container}}}], dnsPolicy: ClusterFirst, securityContext: {{}}, {pod_spec}"
    );
    let set = dumped(&workload("ReplicaSet", &format!("replicas: {replicas}"), &pod_spec));
    set.replace("name: web}", "name: web-abc, labels: {app: web}}")
        .replace("{app: web}", "{app: web, pod-template-hash: abc}")
}

fn pending_names(outcome: &Outcome) -> Vec<&str> {
    outcome.pending().iter().map(|pod| pod["metadata"]["name"].as_str().unwrap()).collect()
}

#[test]
fn exported_workload_makes_all_its_pods() {
    for kind in ["Deployment", "ReplicaSet", "StatefulSet"] {
        assert_eq!(load(dumped(&workload(kind, "replicas: 3", ""))).pending().len(), 3, "{kind}");
    }
    assert_eq!(load(dumped(&workload("DaemonSet", "", "")) + &node("a") + &node("b")).pending().len(), 2);
    assert_eq!(load(dumped(&cron_job("", ""))).pending().len(), 1);
}

#[test]
fn deployment_and_its_replica_set_make_each_lacking_pod_once() {
    let deployment = dumped(&workload("Deployment", "replicas: 3", ""));
    let set = stored_set(3, "", "");
    for workloads in [deployment.clone() + &set, deployment, set] {
        let outcome = load(node("a") + &replica(1, "a") + &workloads);
        assert_eq!(outcome.pending().len(), 2, "{workloads}");
        assert!(pending_names(&outcome).iter().all(|name| name.starts_with("web-abc-")), "{workloads}");
        assert_eq!(outcome.warnings, [""; 0]);
    }
}

#[test]
fn paused_deployment_scales_its_old_revision() {
    let paused = workload("Deployment", "replicas: 4, paused: true", "nodeSelector: {new: template}");
    for paused in [dumped(&paused), paused] {
        let outcome = load(node("a") + &replica(1, "a") + &stored_set(1, "", "") + &paused);
        assert_eq!(outcome.pending().len(), 3);
        assert!(outcome.pending().iter().all(|pod| pod["spec"]["nodeSelector"].is_null()));
    }
}

#[test]
fn pod_whose_template_names_a_missing_node_is_pending_and_tied_to_it() {
    for pods in [String::new(), replica(1, "gone")] {
        let outcome = load(node("a") + &pods + &stored_set(1, "", "nodeName: gone"));
        let [pod] = outcome.pending()[..] else { panic!("{outcome:?}") };
        assert!(pod["spec"]["affinity"].to_string().contains(r#""values":["gone"]"#));
    }
}

#[test]
fn stateful_set_goes_by_its_revisions() {
    let pod = |ordinal, hash: &str| {
        let pod = owned_pod(&format!("web-{ordinal}"), "apps/v1 StatefulSet web", "nodeName: a", RUNNING);
        pod.replace("pod-template-hash: abc", &format!("controller-revision-hash: {hash}"))
    };
    let set = dumped(&workload("StatefulSet", "replicas: 2", "")).replacen(
        "spec: {",
        "status: {updateRevision: new}, spec: {",
        1,
    );
    assert_eq!(pending_names(&load(node("a") + &set + &pod(0, "old") + &pod(1, "new"))), ["web-0"]);
    let dump = node("a") + &set + &pod(0, "new") + &pod(1, "new");
    let restarting = dump.replace("uid: web-1,", "uid: web-1, deletionTimestamp: '2026-01-01T00:00:00Z',");
    assert_eq!(pending_names(&load(restarting)), ["web-1"]);

    let spec = "replicas: 4, updateStrategy: {rollingUpdate: {partition: 3}}";
    let outcome = load(dump + &workload("StatefulSet", spec, "nodeSelector: {new: template}"));
    assert_eq!(
        Vec::from_iter(outcome.pending().iter().map(|pod| pod["spec"]["nodeSelector"].is_object())),
        [false, true]
    );
}

#[test]
fn pods_on_a_missing_node_come_back_if_they_have_a_controller_that_is_not_the_nodes() {
    let daemon = owned_pod("agent", "apps/v1 DaemonSet agent", "nodeName: gone", RUNNING);
    let bare = dumped(&crate::pod("nodeName: gone"));
    let pods = node("a") + &replica(1, "a") + &replica(2, "gone") + &daemon + &bare;
    for workloads in [String::new(), stored_set(2, "", "")] {
        let outcome = load(pods.clone() + &workloads);
        assert_eq!(outcome.names("Pod"), ["web", "web-abc-1", "web-abc-2"]);
        assert_eq!(pending_names(&outcome), ["web-abc-2"]);
        outcome.assert_warns("pod default/web-abc-2 on node gone: its node is not in the input");
    }
}

#[test]
fn workload_of_a_dump_gets_the_priority_that_its_pods_show_and_never_fails_the_input() {
    let set = stored_set(2, "", "priorityClassName: gold");
    let sibling =
        owned_pod("old", "apps/v1 ReplicaSet web-abc", "nodeName: a, priorityClassName: gold, priority: 7", RUNNING);
    assert_eq!(load(node("a") + &sibling + &set).pending()[0]["spec"]["priority"], 7);
    let alone = load(set);
    assert_eq!(alone.refusals.len(), 2);
    assert!(alone.refusals[0].contains("the input has no such PriorityClass"), "{:?}", alone.refusals);
}

#[test]
fn manifest_scales_a_running_workload_up_and_down() {
    let dump = node("a") + &replica(1, "a") + &replica(2, "a") + &replica(3, "a") + &stored_set(3, "", "");
    for (replicas, pods) in [("replicas: 1", 1), ("replicas: 5", 5), ("", 3)] {
        let outcome = load(workload("Deployment", replicas, "") + &dump);
        assert_eq!(outcome.all("Pod").len(), pods, "{replicas}");
        assert_eq!(outcome.names("ReplicaSet"), ["web-abc"]);
    }
    load(workload("Deployment", "", "") + &dump).assert_warns("makes no pods, since it has all that it wants");
}

#[test]
fn only_a_real_change_to_the_template_starts_a_rollout() {
    let half_a_core = "resources: {requests: {cpu: 500m}}";
    let variable = "env: [{name: A, value: '1'}]";
    let in_zone = "nodeSelector: {zone: a}";
    // The stored container and pod spec, the manifest's, and whether that is a change.
    for (stored, wanted, is_changed) in [
        (("resources: {}", ""), ("", ""), false),
        ((half_a_core, ""), ("resources: {requests: {cpu: 0.5}}", ""), false),
        (("ports: [{containerPort: 80, protocol: TCP}]", ""), ("ports: [{containerPort: 80}]", ""), false),
        (("", ""), ("env: [], args: null", "hostNetwork: false, tolerations: []"), false),
        (("env: [{name: A}]", ""), ("env: [{name: A, value: ''}]", ""), false),
        ((half_a_core, ""), ("resources: {requests: {cpu: 1}}", ""), true),
        ((half_a_core, ""), ("", ""), true),
        (("image: app:1", ""), ("image: app:2", ""), true),
        ((variable, ""), ("env: [{name: A, value: '2'}]", ""), true),
        ((variable, ""), ("env: [{name: A, value: '1.0'}]", ""), true),
        ((variable, ""), ("", ""), true),
        (("args: [--slow]", ""), ("", ""), true),
        (("", in_zone), ("", ""), true),
        (("", ""), ("", in_zone), true),
        (("", "nodeSelector: {zone: a, disk: ssd}"), ("", in_zone), true),
    ] {
        let manifest = workload("Deployment", "", &format!("containers: [{{name: a, {}}}], {}", wanted.0, wanted.1));
        let outcome = load(node("a") + &replica(1, "a") + &stored_set(1, stored.0, stored.1) + &manifest);
        assert_eq!(outcome.pending().len(), usize::from(is_changed), "{stored:?} to {wanted:?}");
    }
}

#[test]
fn without_a_stored_template_pods_tell_whether_it_has_changed() {
    let admitted = "nodeName: a, tolerations: [{operator: Exists}],
                    containers: [{name: proxy}, {name: a, image: 'app:1', env: [{name: A, value: secret}]}]";
    let dump = node("a") + &owned_pod("web-abc-1", "apps/v1 ReplicaSet web-abc", admitted, RUNNING);
    for (image, pending) in [("app:1", 0), ("app:2", 1)] {
        let containers = format!("containers: [{{name: a, image: '{image}', env: [{{name: A, value: secret}}]}}]");
        assert_eq!(load(dump.clone() + &workload("Deployment", "", &containers)).pending().len(), pending, "{image}");
    }
}

#[test]
fn rollout_begins_as_its_strategy_allows() {
    let dump = (0..10).fold(node("a") + &stored_set(10, "", ""), |dump, number| dump + &replica(number, "a"));
    for (strategy, old, new) in [
        // A quarter of 10 is rounded up for the surge, and down for the unavailable.
        ("", 8, 5),
        ("rollingUpdate: {maxSurge: 1, maxUnavailable: 0}", 10, 1),
        ("rollingUpdate: {maxSurge: 0, maxUnavailable: 5%}", 9, 1),
        ("rollingUpdate: {maxSurge: 100%, maxUnavailable: 0}", 10, 10),
        ("type: Recreate", 0, 10),
    ] {
        let manifest =
            workload("Deployment", &format!("replicas: 10, strategy: {{{strategy}}}"), "nodeSelector: {new: template}");
        let outcome = load(dump.clone() + &manifest);
        assert_eq!([outcome.all("Pod").len(), outcome.pending().len()], [old + new, new], "{strategy}");
    }
    crate::assert_refused(
        workload("Deployment", "strategy: {rollingUpdate: {maxSurge: '2'}}", ""),
        "spec.strategy.rollingUpdate.maxSurge: \"2\": must be a whole number without quotes",
    );
}

#[test]
fn stateful_set_is_replaced_from_its_highest_ordinal_down_to_its_partition() {
    let pod = |ordinal| owned_pod(&format!("web-{ordinal}"), "apps/v1 StatefulSet web", "nodeName: a", RUNNING);
    let dump = node("a") + &pod(0) + &pod(1) + &pod(2) + &dumped(&workload("StatefulSet", "replicas: 3", ""));
    for (spec, replaced) in [
        ("replicas: 3", &["web-2"][..]),
        ("replicas: 2", &["web-1"]),
        ("replicas: 3, updateStrategy: {rollingUpdate: {partition: 3}}", &[]),
        ("replicas: 3, updateStrategy: {rollingUpdate: {maxUnavailable: 2}}", &["web-2", "web-1"]),
        ("replicas: 3, updateStrategy: {type: OnDelete}", &[]),
    ] {
        let outcome = load(dump.clone() + &workload("StatefulSet", spec, "nodeSelector: {new: template}"));
        assert_eq!(pending_names(&outcome), replaced, "{spec}");
    }
}

#[test]
fn workload_that_its_controller_has_seen_is_not_rolled_out_for_what_a_webhook_changed() {
    let wanted = "containers: [{name: a, resources: {requests: {cpu: 1}}}]";
    let pod =
        owned_pod("web-0", "apps/v1 StatefulSet web", &format!("nodeName: a, {}", wanted.replace('1', "2")), RUNNING);
    let set = dumped(&workload("StatefulSet", "", wanted)).replacen("spec: {", "status: {replicas: 1}, spec: {", 1);
    let outcome = load(node("a") + &pod + &set);
    assert_eq!(outcome.pending().len(), 0);
    outcome.assert_warns("its pods have other resources than its template");
}

#[test]
fn job_makes_only_the_pods_that_are_still_to_run() {
    let job = |spec: &str, status: &str| {
        let spec = format!("spec: {{template: {{spec: {{containers: [{{name: a}}]}}}}, {spec}}}, status: {{{status}}}");
        dumped(&object("batch/v1", "Job", "web", &spec))
    };
    let pod = |name: &str, phase: &str| owned_pod(name, "batch/v1 Job web", "nodeName: a", &format!("phase: {phase}"));
    for (input, pending) in [
        (job("", ""), 1),
        (job("", "succeeded: 1"), 0),
        (job("", "conditions: [{type: Failed, status: 'True'}]"), 0),
        (job("", "conditions: [{type: Failed, status: 'False'}]"), 1),
        (job("", "") + &pod("done", "Succeeded"), 0),
        (job("", "") + &pod("failed", "Failed"), 1),
        (job("backoffLimit: 0", "") + &pod("failed", "Failed"), 0),
        (job("parallelism: 4, completions: 10", "succeeded: 7") + &pod("busy", "Running"), 2),
        (job("parallelism: 4", "") + &pod("done", "Succeeded") + &pod("busy", "Running"), 0),
    ] {
        assert_eq!(load(node("a") + &input).pending().len(), pending, "{input}");
    }

    let indexed =
        job("completionMode: Indexed, parallelism: 3, completions: 9", "succeeded: 4, completedIndexes: '0-2,4'");
    let outcome = load(indexed);
    let indexes =
        outcome.pending().into_iter().map(|pod| &pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"]);
    assert_eq!(Vec::<&Value>::from_iter(indexes), ["3", "5", "6"]);
}

#[test]
fn cron_job_of_a_dump_makes_no_run_beside_one_that_is_under_way() {
    for (phase, pending) in [("Running", 0), ("Succeeded", 1)] {
        let run = owned_pod("run", "batch/v1 Job web-29000000", "nodeName: a", &format!("phase: {phase}"));
        assert_eq!(load(node("a") + &run + &dumped(&cron_job("", ""))).pending().len(), pending, "{phase}");
    }
}

#[test]
fn cron_job_that_keeps_its_schedule_makes_a_run_only_in_an_export() {
    let scheduled =
        dumped(&cron_job("", "")).replacen("spec: {", "status: {lastScheduleTime: '2026-01-01T00:00:00Z'}, spec: {", 1);
    assert_eq!(load(node("a") + &scheduled).pending().len(), 1);
    let outcome = load(node("a") + &scheduled + &replica(1, "a"));
    assert_eq!(outcome.pending().len(), 0);
    outcome.assert_warns("CronJob default/web: makes no pods here, since it is between runs");
}

#[test]
fn added_node_gets_a_warning_if_the_dump_lacks_the_daemon_sets() {
    let dump = dumped(&node("a")) + &owned_pod("agent", "apps/v1 DaemonSet web", "nodeName: a", RUNNING);
    load(dump.clone() + &node("new")).assert_warns("Node new: gets no pod of DaemonSet default/web");
    let outcome = load(dump + &node("new") + &dumped(&workload("DaemonSet", "", "")));
    assert_eq!((outcome.pending().len(), outcome.warnings), (1, vec![]));
}
