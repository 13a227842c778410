//! What a tenant can learn of its policy's refusals from its own pods and the policy's status.

use std::time::Instant;

use super::*;
use crate::guests::without_reserve;

const CODE: &str = "configmap://shop/code/p.wasm";

/// As [`two_disks`], with the CRDs, a third node that has no room, and a component that an extender can use too.
fn three_nodes() -> Option<Plane> {
    let plane = two_disks()?;
    plane.install_crds();
    plane.api.create(node("tiny", 1));
    plane.api.create(config_map("shop/code", "p.wasm", &std::fs::read(without_reserve()).unwrap()));
    Some(plane)
}

/// Waits until this field of the status of `shop/rule` has this count, and returns the field.
#[track_caller]
fn refusals(api: &Api, field: &str, count: usize) -> Value {
    api.wait_for("SchedulingPolicy", "shop/rule", |found| found["status"][field]["count"] == count)["status"][field]
        .take()
}

fn status_writes(proxy: &Proxy) -> usize {
    proxy.requests().iter().filter(|line| line.starts_with("PATCH ") && line.contains("policies/")).count()
}

#[test]
fn a_tenant_reads_what_its_policy_refused_in_events_and_in_a_status_that_is_seldom_written() {
    let Some(plane) = three_nodes() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    let _wasched = Wasched::run(&kubeconfig, &[]);
    api.enforce(policy("fence", CODE, json!({"filter": {"say": "node(s) were fenced"}})).with(only("fenced")));
    api.enforce(policy("shop/rule", CODE, require("tape")).with(json!({"spec": {"args": {"obeyPod": true}}})));

    api.create(pod("shop/fenced", "2").labelled("case", "fenced"));
    assert!(!api.wait_until_refused("shop/fenced", "2 node(s) were fenced").contains("SchedulingPolicy"));
    api.create(pod("shop/web", "2"));
    let message = "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) lacked the label. \
                   SchedulingPolicy shop/rule refused: 2 node(s) lacked the label. preemption: ";
    assert_contains(&api.wait_until_refused("shop/web", ""), message);
    assert_contains(&api.wait_for_event("shop/web", "FailedScheduling"), message);
    let mut samples = refusals(api, "refusals", 1)["samples"].take();
    assert!(samples[0]["time"].is_string());
    let reasons = json!([{"reason": "node(s) lacked the label", "nodes": 2}]);
    assert_eq!(
        samples[0].take().with(json!({"time": null})),
        json!({"pod": "shop/web", "nodes": 2, "reasons": reasons})
    );
    assert_eq!(api.get("ClusterSchedulingPolicy", "fence")["status"]["refusals"], Value::Null);

    // An event holds 1 KiB, which this reason alone would fill.
    let rant = json!({"say": format!("\u{1b}[2J{}", "x".repeat(5000))});
    api.create(pod("shop/rant", "0").annotated("puppet/filter", &rant.to_string()));
    assert_contains(&api.wait_for_event("shop/rant", "FailedScheduling"), r"shop/rule refused: 3 \u{1b}[2Jxxx");

    let start = Instant::now();
    let writes_before = status_writes(&proxy);
    for _ in 0..200 {
        api.pod_of("shop", "flood");
    }
    // A label has a pod tried again, which does not count.
    api.patch("Pod", "shop/web", json!({}).labelled("edited", "yes"));
    api.pod_of("shop", "last");
    assert_eq!(refusals(api, "refusals", 203)["samples"].as_array().unwrap().len(), 5);
    let writes = status_writes(&proxy) - writes_before;
    assert!(writes as u64 <= 1 + start.elapsed().as_secs() / 10, "{writes} writes in {:?}", start.elapsed());

    assert_eq!(api.enforce(policy("shop/rule", CODE, require("ssd")))["refusals"], Value::Null);
    assert_eq!(api.wait_until_bound("shop/web"), "ssd");
}

#[test]
fn the_extender_records_refusals_in_a_field_of_its_own_and_works_without_the_right_to() {
    let Some(plane) = three_nodes() else { return };
    let api = &plane.api;
    api.declare(policy("shop/rule", CODE, require("ssd")));
    let (proxy, kubeconfig) = plane.proxy();
    let extender = Wasched::start(Wasched::command("extender", &kubeconfig, &[])).ready();
    let filter = |name: &str, nodes: &[&str]| {
        let question = json!({"Pod": pod(name, "0"), "NodeNames": nodes});
        wait_until("a verdict", || extender.post("/filter", &question).1.contains("lacked the label (shop/rule)"));
    };

    let forbidden = proxy.inject("PATCH", "/status", ALWAYS, Fault::Refuse(403));
    filter("shop/first", &["hdd"]);
    extender.wait_for_log("cannot record refusals in the status");
    forbidden.release();

    filter("shop/passes", &["hdd", "ssd"]);
    for _ in 0..20 {
        filter("shop/second", &["hdd", "tiny"]);
    }
    let sample = refusals(api, "extenderRefusals", 2)["samples"][0].take();
    assert_eq!(sample["pod"], "shop/second");
    assert_eq!(sample["reasons"], json!([{"reason": "node(s) lacked the label", "nodes": 2}]));
    let status = || api.get("SchedulingPolicy", "shop/rule")["status"].take();
    assert_eq!(Vec::from_iter(status().as_object().unwrap().keys()), ["extenderRefusals"]);
    assert_eq!(status_writes(&proxy), 2);

    api.declare(policy("shop/rule", CODE, require("hdd")));
    wait_until("a new version to start afresh", || status()["extenderRefusals"].is_null());
}
