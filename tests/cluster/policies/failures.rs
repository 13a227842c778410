//! Policies that are only being tried out, and policies that fail.

use super::*;

#[test]
fn a_shadow_changes_nothing_and_a_failing_policy_is_rested_without_letting_its_pods_through() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let wasched = Wasched::run(&plane.kubeconfig(), &[]);
    let status_when = |name: &str, is_wanted: &dyn Fn(&Value) -> bool| {
        api.wait_for("ClusterSchedulingPolicy", name, |found| is_wanted(&found["status"]))["status"].take()
    };

    let prefer = |disk| json!({"score": {"require": ["disk", disk]}});
    api.enforce(puppet_policy("usual", prefer("hdd")).with(json!({"spec": {"weight": 100}})));
    let shadows = [
        ("agrees", require("hdd")),
        ("outranks", prefer("ssd")),
        ("rejects", require("ssd")),
        ("starves", require("nvme")),
    ];
    for (name, args) in shadows {
        api.enforce(
            puppet_policy(name, args).with(only("tried")).with(json!({"spec": {"mode": "Shadow", "weight": 200}})),
        );
    }
    assert_placed_on(api, "shop", "tried", "hdd");
    let last = api.pod_of("shop", "tried");
    assert_eq!(api.wait_until_bound(&last), "hdd");
    let lacked = json!(["node(s) lacked the label"]);
    for (name, instead, reasons) in [
        ("outranks", json!("ssd"), json!([])),
        ("rejects", json!("ssd"), lacked.clone()),
        ("starves", Value::Null, lacked),
    ] {
        let samples = status_when(name, &|status| status["shadow"]["count"] == 7)["shadow"]["samples"].take();
        assert_eq!(samples.as_array().unwrap().len(), 5);
        let wanted = json!({"pod": last, "node": "hdd", "reasons": reasons}).with(json!({"instead": instead}));
        assert_eq!(samples[0].clone().with(json!({"time": null})), wanted);
    }
    assert_eq!(api.wait_for_reason("agrees", "Loaded")["shadow"]["count"], 0);
    api.patch("ClusterSchedulingPolicy", "rejects", json!({"spec": {"mode": "Enforce"}}));
    assert_eq!(api.wait_for_reason("rejects", "Loaded")["shadow"], Value::Null);
    assert_placed_on(api, "shop", "tried", "ssd");

    for (name, args, spec) in [
        ("scorer", json!({"score": "panic"}), json!({})),
        ("ignored", json!({"filter": "panic"}), json!({"failurePolicy": "Ignore"})),
    ] {
        api.enforce(puppet_policy(name, args).with(only(name)).with(json!({"spec": spec})));
        api.place("shop", name);
        let status = status_when(name, &|status| status["failures"]["count"] == 1);
        let message = status["failures"]["samples"][0]["message"].as_str().unwrap();
        assert_contains(message, "the puppet's string");
        assert!(!message.contains('\x1b'), "{message:?}");
    }

    let fragile = puppet_policy("fragile", json!({"obeyPod": true})).with(only("fragile"));
    api.enforce(fragile.clone().with(json!({"spec": {"budget": {"fuel": "5M"}}})));
    let flood: Vec<String> = (0..30).map(|number| format!("shop/flood-{number}")).collect();
    for name in &flood {
        api.create(pod(name, "0").labelled("case", "fragile").annotated("puppet/filter", "\"loop\""));
    }
    let messages: Vec<String> = flood.iter().map(|name| api.wait_until_refused(name, "plugin \"fragile\"")).collect();
    assert!(messages.iter().any(|message| message.contains("is resting after repeated failures")), "{messages:?}");
    status_when("fragile", &|status| status["failures"]["count"].as_u64() >= Some(30));
    let calls = wasched.metric("wasched_policy_calls_total", &["policy=\"fragile\""]);
    assert!(calls < 15.0, "it was called {calls} times");
    // Pods that were made to trip a policy do not take it from another namespace.
    api.place("bank", "fragile");
    assert!(flood.iter().all(|name| api.node_of(name).is_none()));
    api.enforce(fragile.with(json!({"spec": {"args": {"obeyPod": false}}})));
    flood.iter().for_each(|name| drop(api.wait_until_bound(name)));
}

#[test]
fn an_update_that_reads_a_kind_which_the_scheduler_may_not_list_waits_for_the_right() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let role = |groups: &[&str]| {
        let apps = json!({"apiGroups": ["apps"], "resources": ["replicasets", "statefulsets"], "verbs": ["*"]});
        let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}, apps]);
        object("ClusterRole", "scheduler").with(json!({"rules": rules}))
    };
    api.create(role(&["", "events.k8s.io", "policy", "storage.k8s.io", "wasched.io"]));
    api.create(object("ClusterRoleBinding", "scheduler").with(json!({
        "roleRef": {"kind": "ClusterRole", "name": "scheduler"},
        "subjects": [{"kind": "ServiceAccount", "name": "scheduler", "namespace": "default"}],
    })));
    let _wasched = Wasched::run(&plane.kubeconfig_for(&plane.service_account("scheduler")), &[]);
    let rule = |disk, kinds: &[&str]| puppet_policy("rule", require(disk)).with(json!({"spec": {"kinds": kinds}}));

    api.enforce(rule("ssd", &["ConfigMap", "Absent.example.com"]));
    api.declare(rule("hdd", &["ConfigMap", "Deployment.apps"]));
    api.assert_refused("rule", "Unavailable", "spec.kinds[1]: \"Deployment.apps\": deployments.apps is forbidden");
    assert_placed_on(api, "shop", "any", "ssd");
    // What was listed once and cannot be watched would be stale for ever.
    let mut listing = role(&["", "events.k8s.io", "policy", "storage.k8s.io", "wasched.io"]);
    let rules = listing["rules"].as_array_mut().unwrap();
    rules.push(json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list"]}));
    api.patch("ClusterRole", "scheduler", listing);
    api.wait_for("ClusterSchedulingPolicy", "rule", |found| {
        found["status"].to_string().contains("cannot watch resource")
    });
    assert_placed_on(api, "shop", "any", "ssd");
    api.patch("ClusterRole", "scheduler", role(&["*"]));
    api.wait_for_reason("rule", "Loaded");
    assert_placed_on(api, "shop", "any", "hdd");
}

#[test]
fn a_policy_that_pods_go_without_is_degraded_and_counts_every_one_of_them() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let wasched = Wasched::run(&plane.kubeconfig(), &[]);
    let crashing =
        puppet_policy("crashing", json!({"filter": "panic"})).with(json!({"spec": {"failurePolicy": "Ignore"}}));
    let is_degraded = |found: &Value| condition_in(&found["status"], "Degraded")["status"] == "True";
    assert_eq!(condition_in(&api.enforce(crashing.clone()), "Degraded")["status"], "False");
    [(); 30].map(|()| api.pod_of("shop", "any")).iter().for_each(|pod| drop(api.wait_until_bound(pod)));

    let found =
        api.wait_for("ClusterSchedulingPolicy", "crashing", |found| found["status"]["failures"]["skippedPods"] == 30);
    assert_eq!(found["status"]["failures"]["count"], 30);
    let degraded = condition_in(&found["status"], "Degraded");
    assert_eq!([&degraded["status"], &degraded["reason"]], ["True", "Failing"]);
    assert_contains(degraded["message"].as_str().unwrap(), "pods are being placed without it: in filter it crashed");
    assert_contains(&api.wait_for_event("crashing", "Failing"), "pods are being placed without it");
    assert_contains(&wasched.log(), "a policy is failing, and pods go on without it");
    wait_until("the metric", || wasched.metric("wasched_policy_failures_total", &["policy=\"crashing\""]) == 30.0);

    // This version rejects whichever node comes first in its batch, and promises that it does not.
    let lie = json!({"filter": {"script": ["promise", {"reject": [[0], "came first", false]}]}});
    assert_eq!(
        condition_in(&api.enforce(crashing.with(json!({"spec": {"args": lie}}))), "Degraded")["status"],
        "False"
    );
    for name in ["first", "second", "third"] {
        api.create(pod(name, "1"));
        assert_eq!(api.wait_until_bound(name), "ssd");
    }
    let found = api.wait_for("ClusterSchedulingPolicy", "crashing", is_degraded);
    assert_eq!(condition_in(&found["status"], "Degraded")["reason"], "BrokenPromise");
    assert_contains(&api.wait_for_event("crashing", "BrokenPromise"), "no longer reused");
}

#[test]
fn what_a_cluster_policy_prints_reaches_its_status_and_the_log_and_no_pod_or_event() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    api.patch("Node", "ssd", json!({}).annotated("contract", "confidential"));
    let wasched = Wasched::run(&plane.kubeconfig(), &[]);
    for (name, args, output) in [
        ("quoting", json!({"filter": {"leakNodes": "/metadata/annotations/contract"}}), "confidential"),
        ("printing", json!({"reserve": "panic"}), "the puppet's string"),
        ("refusing", json!({"validate": "error"}), "the puppet declines"),
    ] {
        api.declare(puppet_policy(name, args).with(only(name)));
        let pod = api.pod_of("shop", name);
        api.wait_for("ClusterSchedulingPolicy", name, |found| found["status"].to_string().contains(output));
        wasched.wait_for_log(output);
        let message = api.wait_until_refused(&pod, if name == "refusing" { "checked" } else { "failed in" });
        api.wait_for_event(name, if name == "refusing" { "HoldingPods" } else { "Failing" });
        assert_contains(&message, name);
        let public = json!([api.list("Pod"), api.list("Event")]).to_string();
        assert!(!public.contains(output), "{output:?} has leaked; the pod says: {message}");
    }
}
