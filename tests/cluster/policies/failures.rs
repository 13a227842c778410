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
    let calls =
        status_when("fragile", &|status| status["failures"]["count"].as_u64() >= Some(3))["failures"]["count"].take();
    assert!(calls.as_u64() < Some(15), "it was called {calls} times");
    assert!(wasched.metric("wasched_policy_failures_total", &["policy=\"fragile\""]) < 15.0);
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
    let wasched = Wasched::run(&plane.kubeconfig_for(&plane.service_account("scheduler")), &[]);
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
    wasched.wait_for_log("cannot watch resource");
    let held = api.pod_of("shop", "any");
    api.wait_until_refused(&held, "cannot read Deployment.apps objects");
    api.patch("ClusterRole", "scheduler", role(&["*"]));
    assert_eq!(api.wait_until_bound(&held), "hdd");
    api.wait_for_reason("rule", "Loaded");
    assert_placed_on(api, "shop", "any", "hdd");
}
