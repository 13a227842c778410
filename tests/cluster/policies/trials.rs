//! A version is tried on recent pods before any pod depends on it.

use super::*;

#[test]
fn an_update_that_fails_where_the_last_good_version_does_not_is_refused() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let first = Wasched::run(&plane.kubeconfig(), &[]);
    let rule = |args: Value| puppet_policy("rule", args).with(only("db"));
    api.enforce(rule(require("ssd")));

    // Without a pod to go by, a plain one still shows a crash.
    api.declare(rule(json!({"score": "panic"})));
    api.assert_refused(
        "rule",
        "FailedTrial",
        "it fails for a plain pod, and the last good version does not: in score it crashed",
    );

    // This version fails for one pod alone, which has come and gone.
    let picky = rule(require("hdd").with(json!({"obeyPod": true})));
    let odd_pod = |name: &str| pod(name, "0").labelled("case", "db").annotated("puppet/reserve", "\"error\"");
    api.create(odd_pod("shop/odd"));
    api.wait_until_bound("shop/odd");
    api.delete("Pod", "shop/odd");
    assert_placed_on(api, "shop", "db", "ssd");
    api.declare(picky.clone());
    let status = api.assert_refused(
        "rule",
        "FailedTrial",
        "it fails for pod shop/odd, and the last good version does not: in reserve",
    );
    assert_eq!([&status["inForce"]["generation"], &status["history"][1]], [&json!(1), &Value::Null]);
    api.create(odd_pod("shop/odd"));
    assert_eq!(api.wait_until_bound("shop/odd"), "ssd");
    api.delete("Pod", "shop/odd");

    // A new pod of the scheduler has never seen that pod, and still does not put the declared version in force.
    drop(first);
    let waiting = api.pod_of("shop", "db");
    let second = in_new_pod(Wasched::command("run", &plane.kubeconfig(), &[]), &plane);
    second.wait_for_log("FailedTrial");
    assert_eq!(api.wait_until_bound(&waiting), "ssd");

    // Where both versions fail, the new one is no worse.
    let other =
        |args: Value| puppet_policy("other", args).with(only("db")).with(json!({"spec": {"failurePolicy": "Ignore"}}));
    api.enforce(other(json!({"filter": "error"})));
    api.enforce(other(json!({"filter": "panic"})));

    // A failure that cost no pod its node does not excuse one that does.
    api.enforce(puppet_policy("third", json!({"score": "error"})).with(only("any")));
    api.declare(puppet_policy("third", json!({"filter": "panic"})).with(only("any")));
    api.assert_refused("third", "FailedTrial", "in filter it crashed");
}

#[test]
fn a_busy_namespace_does_not_fill_the_sample_and_a_standby_takes_the_leaders_word() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let start = || Wasched::run(&plane.kubeconfig(), &["--leader-elect"]);
    let mut leader = start();
    leader.wait_for_log("leading");
    api.enforce(puppet_policy("rule", require("ssd")));
    api.create(pod("shop/odd", "0").annotated("puppet/reserve", "\"error\""));
    api.wait_until_bound("shop/odd");
    api.delete("Pod", "shop/odd");
    for _ in 0..20 {
        api.place("bank", "any");
    }

    // The standby has never seen the odd pod.
    let standby = start();
    standby.wait_for_log("policy is in force");
    api.declare(puppet_policy("rule", require("hdd").with(json!({"obeyPod": true}))));
    api.assert_refused("rule", "FailedTrial", "it fails for pod shop/odd");
    standby.wait_for_log("FailedTrial");
    leader.signal(Signal::TERM);
    leader.wait_for_exit();
    assert_placed_on(api, "bank", "any", "ssd");
    assert_eq!(api.enforce(puppet_policy("rule", require("hdd")))["failedTrial"], Value::Null);
}

#[test]
fn an_update_is_tried_with_the_objects_of_a_kind_that_it_is_the_first_to_read() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);
    api.create(config_map("shop/only-here", "key", b""));
    api.enforce(puppet_policy("rule", require("ssd")));
    api.place("shop", "any");
    let quoting = json!({"filter": {"leakObjects": ["ConfigMap", "/metadata/name"]}});
    api.declare(puppet_policy("rule", quoting).with(json!({"spec": {"kinds": ["ConfigMap"]}})));
    api.assert_refused("rule", "FailedTrial", "only-here");
}

#[test]
fn a_first_version_that_is_over_its_budget_says_what_it_needs_and_whom_to_ask() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let files = Files::new();
    let allow = |fuel: &str| {
        files.write("settings.json", json!({"namespaces": {"shop": {"maxBudget": {"fuel": fuel}}}}).to_string())
    };
    let _wasched = Wasched::run(&plane.kubeconfig(), &["--policy-settings", allow("1M").to_str().unwrap()]);
    api.create(config_map("shop/code", "puppet.wasm", &puppet(1)));
    let costly = json!({"filter": {"readLabels": 400}});
    api.declare(policy("shop/costly", "configmap://code/puppet.wasm", costly.clone()));
    let status = api.assert_refused(
        "shop/costly",
        "OverBudget",
        "ask the cluster's administrator to raise maxBudget.fuel for namespace shop",
    );
    let message = status["conditions"][0]["message"].as_str().unwrap();
    let needed = message.split("its filter needs about ").nth(1).unwrap().split(' ').next().unwrap();
    assert_contains(message, "of fuel, and its budget is 1M");
    let waiting = api.pod_of("shop", "any");
    api.wait_until_refused(&waiting, "ask the cluster's administrator");

    // The figure is enough.
    allow(needed);
    api.wait_for_reason("shop/costly", "Loaded");
    api.wait_until_bound(&waiting);

    let budget = json!({"spec": {"budget": {"fuel": "1M"}}});
    api.declare(puppet_policy("own-limit", costly).with(only("none")).with(budget.clone()));
    api.assert_refused("own-limit", "OverBudget", "raise spec.budget.fuel");
    let looping = api.enforce(puppet_policy("looping", json!({"filter": "loop"})).with(only("none")).with(budget));
    assert_eq!(condition_in(&looping, "Degraded")["reason"], "OverBudget");
    assert_contains(condition_in(&looping, "Degraded")["message"].as_str().unwrap(), "needs over 1000M of fuel");
}
