//! Which claims count against which node.

use super::*;
use crate::scene::{annotated, on};

/// What the plugin takes to be outstanding on node `a`, as it says when a claim is far too large.
fn outstanding(cluster: &Scene, class: &str) -> String {
    ask(cluster, &[(class, 9999)]).detail("a").rsplit("outstanding ").next().unwrap().to_owned()
}

fn two_nodes() -> Scene {
    cluster(["a", "b"].map(|name| annotated(node(name, &[("lvm-a", 100)]), TOPOLVM_FREE, "100Gi")))
}

#[test]
fn a_claim_counts_once_however_many_pods_and_volumes_use_it() {
    let users = ["one", "two"].map(|name| on(pod(name, &["shared"]), "a"));
    assert_eq!(outstanding(&two_nodes().with(users).with([claim("shared", "lvm-a", 30)]), "lvm-a"), "30Gi");
    let twice = two_nodes().with([claim("big", "lvm-a", 60)]).explain(pod("p", &["big", "big"]));
    assert_eq!(twice.feasible(), ["a", "b"]);
}

#[test]
fn claims_of_every_namespace_and_class_of_a_pool_count() {
    let mut foreign = selected(claim("x", "lvm-a", 1), "a");
    foreign["metadata"]["namespace"] = "other".into();
    let sibling = [class("fast-lvm-a", json!({"vgName": "lvm-a"})), selected(claim("y", "fast-lvm-a", 2), "a")];
    let other_pools = [selected(claim("z", "lvm-b", 4), "a"), selected(claim("t", "lvm-thin", 8), "a")];
    assert_eq!(outstanding(&two_nodes().with([foreign]).with(sibling).with(other_pools), "lvm-a"), "3Gi");
}

#[test]
fn the_volume_outranks_the_selected_node_which_outranks_a_user() {
    let claims = [selected(claim("selected", "lvm-a", 1), "b"), claim("used", "lvm-a", 2)];
    let cluster = two_nodes()
        .with(claims)
        .with(mounted(selected(claim("mounted", "lvm-a", 4), "a"), "b"))
        .with(mounted(claim("stranded", "lvm-a", 8), "gone"))
        .with([on(pod("user", &["selected", "used", "mounted", "stranded"]), "a")]);
    assert_eq!(outstanding(&cluster, "lvm-a"), "2Gi");
    for (claim, home) in [("selected", vec!["b"]), ("used", vec!["a"]), ("mounted", vec!["b"]), ("stranded", vec![])] {
        assert_eq!(cluster.explain(pod("p", &[claim])).feasible(), home, "{claim}");
    }
}

#[test]
fn a_claim_that_has_only_a_user_on_a_node_must_fit_its_pool() {
    let node =
        annotated(node("a", &[("lvm-a", 100), ("lvm-a/thin", 50), ("lvm-a/thin-total", 50)]), TOPOLVM_FREE, "100Gi");
    let scene = cluster([node, on(pod("first", &["data"]), "a")]);
    let fits = |claim: Value| !scene.clone().with([claim]).explain(pod("second", &["data"])).feasible().is_empty();
    for class in ["lvm-a", "lvm-thin", "topo"] {
        assert!(fits(claim("data", class, 100)), "{class}");
        assert!(!fits(claim("data", class, 101)), "{class}");
        assert!(fits(selected(claim("data", class, 101), "a")), "{class}");
    }
}

#[test]
fn a_finished_pod_gives_its_claim_no_home() {
    let mut finished = on(pod("old", &["data"]), "a");
    finished["status"] = json!({"phase": "Succeeded"});
    let cluster = two_nodes().with([finished, claim("data", "lvm-a", 30)]);
    assert_eq!(outstanding(&cluster, "lvm-a"), "0");
    assert_eq!(cluster.explain(pod("p", &["data"])).feasible(), ["a", "b"]);
}

#[test]
fn a_volume_pins_its_pod_after_its_class_is_deleted() {
    let cluster =
        two_nodes().with(mounted(claim("old", "lvm-deleted", 5), "b")).with(mounted(claim("other", "deleted", 5), "b"));
    assert_eq!(cluster.explain(pod("p", &["old"])).feasible(), ["b"]);
    assert_eq!(cluster.explain(pod("p", &["other"])).feasible(), ["a", "b"]);
}

#[test]
fn sizes_round_up_to_whole_extents() {
    let nodes = [("a", "11Mi"), ("b", "12Mi")].map(|(name, free)| scene::labelled(node(name, &[]), "lvm-a", free));
    let cluster = cluster(nodes).with([claim_of("byte", "lvm-a", "1"), claim_of("over", "lvm-a", "4097Ki")]);
    assert_eq!(cluster.explain(pod("p", &["byte", "over"])).feasible(), ["b"]);
}

#[test]
fn an_ephemeral_volume_needs_room_too() {
    let mut pod = scene::pod("p");
    let template = json!({"spec": claim("", "lvm-a", 50)["spec"]});
    pod["spec"]["volumes"] = json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": template}}]);
    assert_eq!(cluster([node("a", &[("lvm-a", 49)]), node("b", &[("lvm-a", 50)])]).explain(pod).feasible(), ["b"]);
}

#[test]
fn exactly_the_young_topolvm_volumes_are_outstanding() {
    // Sizes are powers of two, so the sum says which were counted. A negative age is a clock that runs ahead.
    let ages = [31, 5, 86_400, 29, 30, 0, 45];
    let volumes =
        ages.iter().zip(0..).flat_map(|(&age, at)| provisioned(claim(&format!("c{at}"), "topo", 1 << at), "a", age));
    let cluster = two_nodes().with(volumes);
    assert_eq!(outstanding(&cluster, "topo"), "42Gi");
    assert_eq!(ask(&cluster, &[("topo", 9999)]).retry_in(), Some(1));
    assert_eq!(outstanding(&cluster.clone().args(json!({"settleSeconds": 40})), "topo"), "59Gi");
    assert_eq!(outstanding(&cluster.with(provisioned(claim("ahead", "topo", 128), "a", -600)), "topo"), "170Gi");
}

#[test]
fn a_topolvm_volume_is_found_wherever_its_affinity_names_the_node() {
    let [claim, mut volume] = provisioned(claim("old", "topo", 30), "a", 1);
    let expressions = &mut volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"];
    expressions.as_array_mut().unwrap().insert(0, json!({"key": "zone", "operator": "In", "values": ["b"]}));
    let cluster = two_nodes().with([claim, volume]);
    assert_eq!(outstanding(&cluster, "topo"), "30Gi");
    assert_eq!(cluster.explain(pod("p", &["old"])).feasible(), ["a"]);
}

#[test]
fn a_topolvm_claim_whose_volume_is_not_seen_yet_is_outstanding_and_not_new() {
    let [homed, _] = bound(selected(claim("homed", "topo", 30), "a"));
    let [homeless, _] = bound(claim("homeless", "topo", 500));
    let cluster = two_nodes().with([homed, homeless]);
    assert_eq!(outstanding(&cluster, "topo"), "30Gi");
    assert_eq!(cluster.explain(pod("p", &["homeless"])).feasible(), ["a", "b"]);
}

#[test]
fn the_default_device_class_shares_the_account_of_the_class_that_it_names() {
    let provisioner = "topolvm.cybozu.com";
    let classes = [
        topolvm_class("unnamed", provisioner, json!({})),
        topolvm_class("named", provisioner, json!({"topolvm.cybozu.com/device-class": "ssd"})),
    ];
    let node = annotated(node("a", &[]), "capacity.topolvm.cybozu.com/ssd", "100Gi");
    let node = annotated(node, "capacity.topolvm.cybozu.com/00default", "99Gi");
    let cluster = cluster([node, selected(claim("old", "named", 30), "a")]).with(classes);
    assert_eq!(outstanding(&cluster, "unnamed"), "0");
    assert_eq!(outstanding(&cluster.args(json!({"defaultDeviceClass": "ssd"})), "unnamed"), "30Gi");
}

#[test]
fn the_strictest_limits_of_a_thin_pools_classes_apply() {
    let nodes = [thin_node("a", 49, 100), thin_node("b", 50, 50), thin_node("c", 50, 100)];
    let cluster = cluster(nodes).with([thin_class("lvm-half", "50", "10")]);
    // The minimum is 50% from one class, and the multiplier 2 from the other.
    let answer = ask(&cluster, &[("lvm-half", 100), ("lvm-thin", 100)]);
    assert_eq!(answer.feasible(), ["c"]);
    assert_eq!(answer.reason("a"), "node(s) had too little physical space in LVM thin pool lvm-a/thin");
    assert_eq!(answer.reason("b"), "node(s) would overprovision LVM thin pool lvm-a/thin");
}

#[test]
fn a_thin_pool_is_not_overprovisioned_by_default() {
    let plain = class("lvm-plain", json!({"vgName": "lvm-a", "thinpool": "thin"}));
    let cluster = cluster([thin_node("a", 0, 100), thin_node("b", 99, 99), plain]);
    assert_eq!(ask(&cluster, &[("lvm-plain", 100)]).feasible(), ["a"]);
}

#[test]
fn a_pod_of_high_priority_evicts_nobody_for_space() {
    let cluster = cluster([node("a", &[("lvm-a", 100)]), on(pod("old", &["old"]), "a"), claim("old", "lvm-a", 60)]);
    let answer = cluster.with([claim("new", "lvm-a", 60)]).explain(scene::urgent(pod("p", &["new"])));
    assert!(!answer.rejection("a").preemption_may_help && answer.victims().is_empty());
}
