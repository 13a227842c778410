//! `TopologyPlacementGenerator`: which domain a gang gets, and what it is told when there is none.

use serde_json::{Value, json};

use super::{
    GPU, PREFERRED, RACK, REQUIRED, gang, gang_with, gpu_node, member, object, rack, schedule, schedule_with_args,
    worker, workers,
};
use crate::devices;
use crate::scene::{annotated, labelled, on, pod, requesting, urgent};
use crate::support::assert_contains;

const BLOCK: &str = "example.com/block";
const RACK_THEN_BLOCK: &str = "example.com/rack, example.com/block";

/// Racks of 8, 3 and 5 GPUs.
fn racks() -> Vec<Value> {
    [rack("r1", &[4, 4]), rack("r2", &[2, 1]), rack("r3", &[3, 2])].concat()
}

fn in_block(block: &str, nodes: Vec<Value>) -> Vec<Value> {
    nodes.into_iter().map(|node| labelled(node, BLOCK, block)).collect()
}

/// A block of 4 + 3 GPUs, and one of 2 + 3.
fn blocks() -> Vec<Value> {
    let first = in_block("b1", [rack("r1", &[2, 2]), rack("r2", &[3])].concat());
    [first, in_block("b2", [rack("r3", &[2]), rack("r4", &[3])].concat())].concat()
}

fn in_one_rack(size: u32) -> Vec<Value> {
    gang_with("g", size, &[(REQUIRED, RACK)])
}

/// Changes each pod among a gang's objects.
fn each_pod(objects: Vec<Value>, change: impl Fn(Value) -> Value) -> Vec<Value> {
    objects.into_iter().map(|object| if object["kind"] == "Pod" { change(object) } else { object }).collect()
}

/// Puts a gang's first pod on a node.
fn started_on(node: &str, mut objects: Vec<Value>) -> Vec<Value> {
    objects[1] = on(objects[1].take(), node);
    objects
}

#[test]
fn a_gang_takes_the_required_domain_that_leaves_least_waste() {
    for (size, expected) in [(3, "r2"), (4, "r3"), (6, "r1")] {
        let results = schedule(&[racks(), in_one_rack(size)]);
        assert_eq!(results.racks("g"), [expected]);
        assert_eq!(results.field("g", "domain"), format!("rack {expected}"));
    }
}

#[test]
fn a_gang_that_fits_no_domain_is_told_which_came_closest() {
    // A node without the label is in no domain.
    let results = schedule(&[racks(), vec![gpu_node("spare", 16)], in_one_rack(9)]);
    let expected = "gang t1/g: 8 of 9 fit; rack r1 came closest with 8; the rest: Insufficient nvidia.com/gpu";
    assert_contains(results.message("g"), expected);
}

#[test]
fn the_constraint_may_be_on_pods_on_a_workload_or_in_kubernetes_own_field() {
    let mut on_one_pod = gang("g", 4);
    on_one_pod[3] = annotated(on_one_pod[3].take(), REQUIRED, RACK);

    let naming = |field: &'static str, value: Value| {
        workers("g", 4, move |mut pod| {
            pod["spec"][field] = value.clone();
            pod
        })
    };
    let policy = json!({"gang": {"minCount": 4}});
    let workload =
        object("scheduling.k8s.io/v1alpha1", "Workload", "w", json!({"podGroups": [{"name": "g", "policy": policy}]}));
    let on_workload =
        [vec![annotated(workload, REQUIRED, RACK)], naming("workloadRef", json!({"name": "w", "podGroup": "g"}))];
    let in_field = |policy: Value| {
        let spec = json!({"schedulingPolicy": policy, "schedulingConstraints": {"topology": [{"key": RACK}]}});
        let group = object("scheduling.k8s.io/v1beta1", "PodGroup", "g", spec);
        [vec![group], naming("schedulingGroup", json!({"podGroupName": "g"}))].concat()
    };
    for objects in [on_one_pod, on_workload.concat(), in_field(policy), in_field(json!({"basic": {}}))] {
        assert_eq!(schedule(&[racks(), objects]).racks("g"), ["r3"]);
    }
}

#[test]
fn a_constraint_that_is_malformed_disputed_or_met_by_no_node_is_named() {
    let mut disputed = gang_with("disputed", 2, &[(REQUIRED, RACK)]);
    disputed[2] = annotated(disputed[2].take(), REQUIRED, BLOCK);
    let results = schedule(&[
        racks(),
        disputed,
        gang_with("two", 2, &[(REQUIRED, RACK_THEN_BLOCK)]),
        gang_with("gap", 2, &[(PREFERRED, "rack,,block")]),
        gang_with("absent", 2, &[(REQUIRED, BLOCK)]),
    ]);
    assert_contains(
        results.message("disputed"),
        r#"t1/disputed is "example.com/rack", but the annotation wasched.io/required-topology of a member is "example.com/block""#,
    );
    assert_contains(results.message("two"), "but must be one node label key");
    assert_contains(results.message("gap"), r#"is "rack,,block", but must be up to 16 different node label keys"#);
    assert_contains(results.message("absent"), "no node has the label example.com/block");
}

#[test]
fn a_replacement_joins_the_running_members_or_waits() {
    assert_eq!(schedule(&[racks(), started_on("r1-0", in_one_rack(3))]).racks("g"), ["r1"]);
    assert_contains(schedule(&[racks(), started_on("r2-0", in_one_rack(4))]).message("g"), "rack r2");
    let outside = schedule(&[racks(), vec![gpu_node("spare", 8)], started_on("spare", in_one_rack(2))]);
    assert_contains(outside.message("g"), "the nodes of its running members lack the label example.com/rack");
}

#[test]
fn a_member_that_is_being_deleted_does_not_tie_the_gang_to_its_domain() {
    let mut leaving = on(member(worker("leaving"), "g"), "r2-0");
    leaving["metadata"]["uid"] = "leaving".into();
    leaving["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert_eq!(schedule(&[racks(), vec![leaving], in_one_rack(4)]).racks("g"), ["r3"]);
}

#[test]
fn a_gang_takes_the_narrowest_preferred_level_that_fits() {
    let cases = [
        (2, "rack r3", &["r3"][..]),
        (4, "rack r1", &["r1"]),
        (5, "block b2", &["r3", "r4"]),
        (7, "block b1", &["r1", "r2"]),
    ];
    for (size, domain, racks) in cases {
        let results = schedule(&[blocks(), gang_with("g", size, &[(PREFERRED, RACK_THEN_BLOCK)])]);
        assert_eq!((results.field("g", "domain"), results.racks("g")), (domain, racks.to_vec()));
    }
    let results = schedule(&[blocks(), gang_with("g", 12, &[(PREFERRED, RACK_THEN_BLOCK)])]);
    assert_eq!((results.field("g", "domain"), results.nodes("g").len()), ("", 12));
}

#[test]
fn a_preference_yields_to_the_required_label() {
    let outcome = |size| schedule(&[blocks(), gang_with("g", size, &[(PREFERRED, RACK), (REQUIRED, BLOCK)])]);
    assert_eq!(outcome(4).field("g", "domain"), "rack r1");
    assert_eq!(outcome(5).field("g", "domain"), "block b2");
    assert_contains(outcome(8).message("g"), "block b1 came closest with 7");
}

#[test]
fn a_replacement_prefers_the_domains_of_the_running_members() {
    let outcome =
        |size| schedule(&[blocks(), started_on("r2-0", gang_with("g", size, &[(PREFERRED, RACK_THEN_BLOCK)]))]);
    assert_eq!(outcome(3).racks("g"), ["r2"]);
    assert_eq!(outcome(4).field("g", "domain"), "block b1");
}

#[test]
fn racks_of_one_name_in_different_blocks_are_different_domains() {
    let node = |name, block, rack, gpus| labelled(labelled(gpu_node(name, gpus), BLOCK, block), RACK, rack);
    let nodes = vec![node("a", "b1", "first", 1), node("b", "b2", "first", 1), node("c", "b2", "second", 3)];
    assert_eq!(schedule(&[nodes, gang_with("g", 2, &[(PREFERRED, RACK_THEN_BLOCK)])]).nodes("g"), ["c"; 2]);
}

#[test]
fn nodes_that_refuse_the_members_do_not_count_as_waste() {
    let mut nodes = racks();
    // This leaves `r1` with 4 GPUs, fewer than the 5 of `r3`.
    nodes[0]["spec"]["unschedulable"] = true.into();
    assert_eq!(schedule(&[nodes, in_one_rack(4)]).nodes("g"), ["r1-1"; 4]);
}

#[test]
fn a_launcher_without_gpus_does_not_hide_what_its_workers_need() {
    let launcher = member(requesting(pod("a-launcher"), "cpu", "1"), "g");
    let results = schedule(&[racks(), vec![launcher], gang_with("g", 4, &[(PREFERRED, RACK)])]);
    assert_eq!((results.racks("g"), results.racks("a-launcher")), (vec!["r3"], vec!["r3"]));
}

#[test]
fn a_domain_is_tried_where_only_the_smaller_members_fit() {
    let mut objects = in_one_rack(2);
    objects.extend(workers("big", 3, |pod| member(requesting(pod, GPU, "8"), "g")));
    assert_eq!(schedule(&[rack("r1", &[1, 1]), objects]).racks("g"), ["r1"]);
}

#[test]
fn a_gang_preempts_in_a_domain_that_is_full() {
    let residents = ["r1-0", "r1-1"].map(|node| on(requesting(pod(node), GPU, "4"), node));
    assert_eq!(schedule(&[racks(), residents.into(), each_pod(in_one_rack(6), urgent)]).racks("g"), ["r1"]);
}

#[test]
fn resources_that_nodes_need_not_offer_do_not_rule_a_domain_out() {
    let asking = |resource: &'static str| each_pod(in_one_rack(4), move |pod| requesting(pod, resource, "1"));
    assert_eq!(schedule(&[racks(), asking("topolvm.io/capacity")]).racks("g"), ["r3"]);

    let ignored = json!({"ignoredResources": ["example.com/licence"]});
    assert_eq!(
        schedule_with_args("NodeResourcesFit", ignored, &[racks(), asking("example.com/licence")]).racks("g"),
        ["r3"]
    );

    let mut class = devices::class();
    class["spec"]["extendedResourceName"] = GPU.into();
    let slice = devices::slice("r4-0", (0..4).map(|index| devices::gpu(&format!("gpu-{index}"), 16, 0)));
    assert_eq!(schedule(&[racks(), rack("r4", &[0]), vec![class, slice], in_one_rack(4)]).racks("g"), ["r4"]);
}

#[test]
fn a_thousand_members_find_their_level_among_five_thousand_nodes_within_the_budget() {
    // Racks of 20, blocks of 200 and zones of 1,000 nodes.
    let node = |index: u32| {
        let labels = [(RACK, index / 20), (BLOCK, index / 200), ("zone", index / 1000)];
        let add = |node, (key, value): (&str, u32)| labelled(node, key, &value.to_string());
        labels.into_iter().fold(gpu_node(&format!("n{index:04}"), 1), add)
    };
    let levels = format!("{RACK_THEN_BLOCK}, zone");
    let results = schedule(&[(0..5000).map(node).collect(), gang_with("g", 1000, &[(PREFERRED, &levels)])]);
    assert_eq!((results.field("g", "domain"), results.nodes("g").len()), ("zone 0", 1000));
}
