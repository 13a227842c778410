//! Small clusters whose answers are worked out by hand.

use super::*;
use crate::scene::on;

#[test]
fn nodes_with_room_score_by_their_free_space() {
    let nodes = [node("a", &[("lvm-a", 100)]), node("b", &[("lvm-a", 40)]), node("c", &[("lvm-a", 8)]), node("d", &[])];
    let answer = ask(&cluster(nodes), &[("lvm-a", 10)]);
    assert_eq!(answer.scores(), [("a", 100), ("b", 40)]);
    assert_eq!(answer.reason("c"), "node(s) had too little free space in LVM pool lvm-a");
    assert_eq!(answer.detail("c"), "pool lvm-a: demand 10Gi, published 8Gi, outstanding 0");
    assert_eq!(answer.reason("d"), "node(s) had no valid label lvm-a for LVM pool lvm-a");
}

#[test]
fn claims_in_one_group_are_added_together() {
    let nodes = [node("a", &[("lvm-a", 50)]), node("b", &[("lvm-a", 60)]), node("c", &[("lvm-a", 200)])];
    assert_eq!(ask(&cluster(nodes), &[("lvm-a", 30), ("lvm-a", 30)]).scores(), [("b", 30), ("c", 100)]);
}

#[test]
fn each_group_adds_a_term_to_the_score() {
    let nodes =
        [("a", 100, 20), ("b", 50, 80), ("c", 30, 30)].map(|(name, a, b)| node(name, &[("lvm-a", a), ("lvm-b", b)]));
    // 100 + 25, 50 + 100 and 30 + 37, out of 150.
    assert_eq!(ask(&cluster(nodes), &[("lvm-a", 10), ("lvm-b", 10)]).scores(), [("a", 83), ("b", 100), ("c", 44)]);
}

#[test]
fn a_burst_cannot_overcommit_while_the_annotations_are_stale() {
    let names = ["p1", "p2", "p3", "p4", "p5"];
    let mut cluster =
        cluster([topolvm_node("a", 100), topolvm_node("b", 50)]).with(names.map(|name| claim(name, "topo", 30)));
    let pods = names.map(|name| pod(name, &[name]));
    let placed = cluster.schedule(&pods);
    assert_eq!(scene::nodes_of(&placed), ["a", "a", "b", "a", "-"]);

    // Free before each pod: 100 and 50, 70 and 50, 40 and 50.
    for (at, scores) in [[100, 50], [100, 71], [80, 100]].into_iter().enumerate() {
        assert_eq!(cluster.explain(pods[at].clone()).scores(), [("a", scores[0]), ("b", scores[1])]);
        cluster = cluster.with(placed[at].resident());
    }
    assert_eq!(cluster.explain(pods[3].clone()).feasible(), ["a"]);
    let last = cluster.with(placed[3].resident()).explain(pods[4].clone());
    assert_eq!(
        last.detail("a"),
        "pool 00default: demand 30Gi, published 100Gi, outstanding 90Gi, total 100Gi, homed 90Gi"
    );
    assert_eq!(
        last.detail("b"),
        "pool 00default: demand 30Gi, published 50Gi, outstanding 30Gi, total 50Gi, homed 30Gi"
    );
}

#[test]
fn a_bound_claim_is_outstanding_until_its_volume_is_mounted() {
    let before =
        cluster([node("a", &[("lvm-a", 100)]), on(pod("old", &["old"]), "a")]).with(bound(claim("old", "lvm-a", 60)));
    assert_eq!(
        ask(&before, &[("lvm-a", 50)]).detail("a"),
        "pool lvm-a: demand 50Gi, published 100Gi, outstanding 60Gi"
    );

    let after = cluster([node("a", &[("lvm-a", 40)]), on(pod("old", &["old"]), "a")])
        .with(mounted(claim("old", "lvm-a", 60), "a"));
    assert_eq!(ask(&after, &[("lvm-a", 40)]).feasible(), ["a"]);
}

#[test]
fn the_total_bounds_a_label_that_is_stuck() {
    let cluster =
        cluster([node("a", &[("lvm-a", 100), ("total/lvm-a", 100)])]).with(mounted(claim("old", "lvm-a", 60), "a"));
    let detail = "pool lvm-a: demand 50Gi, published 100Gi, outstanding 0, total 100Gi, homed 60Gi";
    assert_eq!(ask(&cluster, &[("lvm-a", 50)]).detail("a"), detail);
    assert_eq!(ask(&cluster, &[("lvm-a", 40)]).feasible(), ["a"]);
}

#[test]
fn a_topolvm_volume_is_outstanding_until_it_has_settled() {
    let aged = |age| {
        ask(&cluster([topolvm_node("a", 70)]).with(provisioned(claim("old", "topo", 30), "a", age)), &[("topo", 50)])
    };
    assert_eq!(aged(10).detail("a"), "pool 00default: demand 50Gi, published 70Gi, outstanding 30Gi");
    assert_eq!([aged(10).retry_in(), aged(29).retry_in()], [Some(20), Some(1)]);
    assert_eq!(aged(30).feasible(), ["a"]);
}

#[test]
fn a_thin_pool_is_held_to_its_minimum_and_its_multiplier() {
    let nodes = [thin_node("a", 80, 100), thin_node("b", 40, 200), thin_node("c", 15, 100), thin_node("d", 90, 100)];
    let homed = [("a", 100), ("b", 50), ("d", 160)].map(|(node, size)| mounted(claim(node, "lvm-thin", size), node));
    let answer = ask(&cluster(nodes).with(homed.into_iter().flatten()), &[("lvm-thin", 50)]);
    assert_eq!(answer.detail("c"), "pool lvm-a/thin: published 15Gi, minimum 20% of 100Gi");
    assert_eq!(answer.detail("d"), "pool lvm-a/thin: demand 50Gi, homed 160Gi, limit 200Gi");
    // Free 100 and 50; room 50 and 300, so 16 and 100. Raw 5 * 100 + 16 = 516 and 5 * 50 + 100 = 350.
    assert_eq!(answer.scores(), [("a", 100), ("b", 67)]);
}

#[test]
fn an_existing_volume_does_not_excuse_the_other_claims() {
    let cluster = cluster([node("a", &[("lvm-a", 100)]), node("b", &[("lvm-a", 10)]), claim("new", "lvm-a", 20)]);
    let answer = cluster.with(mounted(claim("old", "lvm-a", 5), "b")).explain(pod("p", &["old", "new"]));
    assert_eq!(answer.reason("a"), "node(s) did not hold the pod's LVM volumes");
    assert_eq!(answer.detail("a"), "claim old is on node b");
    assert_eq!(answer.reason("b"), "node(s) had too little free space in LVM pool lvm-a");
}

#[test]
fn a_pod_returns_to_its_volume_although_the_group_is_full() {
    let cluster = cluster([node("a", &[("lvm-a", 100)]), node("b", &[("lvm-a", 0)])])
        .with(mounted(claim("old", "lvm-a", 5), "b"));
    let answer = cluster.explain(pod("p", &["old"]));
    assert_eq!((answer.feasible(), answer.scores()), (vec!["b"], vec![]));
}

#[test]
fn other_claims_are_left_alone() {
    let mut classless = claim("classless", "", 10);
    classless["spec"].as_object_mut().unwrap().remove("storageClassName");
    let classes = [class("standard", json!({"vgName": "lvm-a"})), class("topolvm-foreign", json!({}))];
    let claims = ["standard", "topolvm-foreign", "lvm-unknown"].map(|class| claim(class, class, 10));
    let cluster = cluster([node("a", &[]), node("b", &[]), classless]).with(classes).with(claims);
    for claims in [&["standard"][..], &["topolvm-foreign", "lvm-unknown", "classless"], &[]] {
        let answer = cluster.explain(pod("p", claims));
        assert_eq!((answer.feasible(), answer.scores()), (vec!["a", "b"], vec![]), "{claims:?}");
    }
}

#[test]
fn the_example_cluster_holds_three_of_four_replicas_under_the_default_profile() {
    let results = scene::schedule_example("lvm");
    let nodes: Vec<_> = results.iter().map(|result| result["node"].as_str()).collect();
    assert_eq!(nodes, [Some("db-a"), Some("db-b"), Some("db-a"), None]);
    assert!(
        results[3]["message"].as_str().unwrap().contains("3 node(s) had too little free space in LVM pool lvm-ssd")
    );
}
