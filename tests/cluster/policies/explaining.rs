//! `explain` on a live cluster says what the running scheduler does.

use super::*;
use crate::handmade::{MEMORY, scorer};

fn explain(plane: &Plane, pod: &str) -> Value {
    json(wasched().args(["explain", pod, "--kubeconfig"]).arg(plane.kubeconfig()))
}

/// Checks that a new pod gets this node, or waits with this in its message, and that `explain` says the same.
#[track_caller]
fn assert_both_say(plane: &Plane, namespace: &str, case: &str, wanted: Result<&str, &str>) {
    let pod = plane.api.pod_of(namespace, case);
    match wanted {
        Ok(node) => {
            assert_eq!(plane.api.wait_until_bound(&pod), node);
            assert_eq!(explain(plane, &pod)["feasible"], json!([node]));
        }
        Err(part) => {
            plane.api.wait_until_refused(&pod, part);
            assert_contains(explain(plane, &pod)["message"].as_str().unwrap_or("it has a node"), part);
        }
    }
}

#[test]
fn explain_goes_by_the_schedulers_quota_and_by_the_versions_in_force() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    for namespace in ["shop", "bank"] {
        api.create(config_map(&format!("{namespace}/code"), "p.wasm", &puppet(0)));
    }
    let tenants = |name: &str, disk: &str| {
        policy(name, "configmap://code/p.wasm", require(disk)).with(only(name.rsplit('/').next().unwrap()))
    };

    // The oldest five count, although the sixth has the first name. With no scheduler yet, there are no statuses.
    let oldest = api.create(tenants("shop/z", "ssd"))["metadata"]["creationTimestamp"].take();
    ["v", "w", "x", "y"].iter().for_each(|name| drop(api.create(tenants(&format!("shop/{name}"), "hdd"))));
    let latest = api.get("SchedulingPolicy", "shop/y")["metadata"]["creationTimestamp"].take();
    wait_until("the next second", || {
        Some(&*format!("{:.0}", jiff::Timestamp::now())) > latest.as_str().max(oldest.as_str())
    });
    api.create(tenants("shop/a", "hdd"));
    assert_eq!(explain(&plane, &api.pod_of("shop", "z"))["feasible"], json!(["ssd"]));
    let wasched = Wasched::run(&plane.kubeconfig(), &[]);
    api.wait_for_reason("shop/z", "Loaded");
    assert_both_say(&plane, "shop", "z", Ok("ssd"));
    assert_both_say(&plane, "shop", "a", Err("at most 5 policies"));

    // A scorer that is refused holds nobody.
    let crashing = scorer(&format!("{MEMORY} (func $start unreachable) (start $start)"), "");
    api.create(config_map("shop/scorer", "s.wasm", &crashing));
    api.assert_refused(
        &api.declare(policy("taste", "configmap://shop/scorer/s.wasm", json!({}))),
        "ValidationFailed",
        "crashed",
    );
    assert_both_say(&plane, "shop", "z", Ok("ssd"));

    // After a bad update the earlier arguments hold, which the object's spec no longer shows.
    api.enforce(tenants("bank/rule", "hdd"));
    api.declare(tenants("bank/rule", "hdd").with(json!({"spec": {"args": {"filter": null, "validate": "error"}}})));
    api.assert_refused("bank/rule", "ValidationFailed", "the last good version is in force");
    assert_both_say(&plane, "bank", "rule", Ok("hdd"));

    // Only the scheduler still has a component that has been overwritten, and `explain` does not guess.
    api.enforce(tenants("bank/rule", "ssd"));
    api.patch("ConfigMap", "bank/code", config_map("bank/code", "p.wasm", b"garbage"));
    api.wait_for_reason("bank/rule", "InvalidComponent");
    let pod = api.pod_of("bank", "rule");
    assert_eq!(api.wait_until_bound(&pod), "ssd");
    assert_contains(explain(&plane, &pod)["message"].as_str().unwrap(), "cannot be loaded here");
    drop(wasched);

    // The scheduler's settings allow more than the defaults, which are all that `explain` has.
    let _wasched = Wasched::start(scheduler(&plane, json!({"tenants": {"maxPolicies": 6}}))).ready();
    api.wait_for_reason("shop/a", "Loaded");
    assert_both_say(&plane, "shop", "a", Ok("hdd"));
}
