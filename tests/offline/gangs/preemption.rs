//! Preemption for a gang, and of one.

use serde_json::{Value, json};

use super::{
    GPU, RACK, REQUIRED, Results, gang, gang_with, gpu_node, member, object, pod_group, rack, schedule, worker,
};
use crate::scene::{labelled, on, requesting, urgent};
use crate::support::assert_contains;

fn each_pod(objects: Vec<Value>, change: impl Fn(Value) -> Value) -> Vec<Value> {
    objects.into_iter().map(|object| if object["kind"] == "Pod" { change(object) } else { object }).collect()
}

fn taking(name: &str, gpus: u32, node: &str) -> Value {
    on(requesting(worker(name), GPU, &gpus.to_string()), node)
}

/// A PodGroup, and a member with one GPU on each of `nodes`.
fn running(name: &str, minimum: u32, nodes: &[&str]) -> Vec<Value> {
    let members =
        nodes.iter().enumerate().map(|(index, node)| member(taking(&format!("{name}-{index}"), 1, node), name));
    [pod_group(name, minimum)].into_iter().chain(members).collect()
}

/// The names of the pods that were evicted for these, sorted.
fn victims<'a>(results: &'a Results, name: &str) -> Vec<&'a str> {
    let lists = results.all(name).into_iter().filter_map(|result| result["preempted"].as_array());
    let mut names: Vec<&str> =
        lists.flatten().map(|victim| victim.as_str().unwrap().split_once('/').unwrap().1).collect();
    names.sort_unstable();
    names
}

#[test]
fn nobody_is_evicted_unless_the_whole_gang_then_fits() {
    let residents = vec![taking("low-a", 1, "r1-0"), taking("low-b", 1, "r1-1"), urgent(taking("high", 1, "r1-2"))];
    let too_large = schedule(&[rack("r1", &[1, 1, 1]), residents.clone(), each_pod(gang("train", 3), urgent)]);
    assert_contains(too_large.message("train"), "would not make room for the gang");
    assert_eq!(victims(&too_large, "train"), [""; 0]);

    let fitting = schedule(&[rack("r1", &[1, 1, 1]), residents, each_pod(gang("train", 2), urgent)]);
    assert_eq!(fitting.nodes("train"), ["r1-0", "r1-1"]);
    assert_eq!(victims(&fitting, "train"), ["low-a", "low-b"]);
}

#[test]
fn a_victim_is_spared_when_a_later_one_makes_room_for_both_members() {
    let mut large = taking("large", 2, "r1-1");
    large["spec"]["priority"] = 5.into();
    let results =
        schedule(&[rack("r1", &[1, 2]), vec![taking("small", 1, "r1-0"), large], each_pod(gang("train", 2), urgent)]);
    assert_eq!(results.nodes("train"), ["r1-1", "r1-1"]);
    assert_eq!(victims(&results, "train"), ["large"]);
}

#[test]
fn a_gang_evicts_in_the_one_domain_that_costs_least() {
    let residents = [("a", "r1-0"), ("b", "r1-1"), ("c", "r2-0")].map(|(name, node)| taking(name, 1, node)).to_vec();
    let train = each_pod(gang_with("train", 2, &[(REQUIRED, RACK)]), urgent);
    let results = schedule(&[rack("r1", &[1, 1]), rack("r2", &[1, 1]), residents, train]);
    assert_eq!(results.racks("train"), ["r2"]);
    assert_eq!(victims(&results, "train"), ["c"]);
}

#[test]
fn the_victims_of_all_members_draw_on_one_disruption_budget() {
    let guarded = |name, node| labelled(taking(name, 1, node), "app", "db");
    let mut unguarded = taking("batch", 1, "r1-2");
    unguarded["spec"]["priority"] = 5.into();
    let mut budget =
        object("policy/v1", "PodDisruptionBudget", "db", json!({"selector": {"matchLabels": {"app": "db"}}}));
    budget["status"] = json!({"disruptionsAllowed": 1});
    let residents = vec![budget, guarded("db-a", "r1-0"), guarded("db-b", "r1-1"), unguarded];
    let results = schedule(&[rack("r1", &[1, 1, 1]), residents, each_pod(gang("train", 2), urgent)]);
    assert!(matches!(victims(&results, "train")[..], ["batch", "db-a" | "db-b"]), "{:?}", victims(&results, "train"));
}

#[test]
fn a_pod_takes_members_above_the_minimum_or_else_the_whole_gang() {
    let evicted = |minimum, gpus: &str| {
        let pod = urgent(requesting(worker("urgent"), GPU, gpus));
        let results =
            schedule(&[rack("r1", &[2, 1, 1]), running("old", minimum, &["r1-0", "r1-0", "r1-1", "r1-2"]), vec![pod]]);
        assert_eq!(results.nodes("urgent").len(), 1);
        victims(&results, "urgent").len()
    };
    assert_eq!([evicted(3, "1"), evicted(4, "1"), evicted(2, "2"), evicted(3, "2")], [1, 4, 2, 4]);
}

#[test]
fn a_whole_gang_counts_against_its_node_and_a_single_pod_goes_in_its_place() {
    let singles = vec![taking("single-a", 1, "r1-1"), taking("single-b", 1, "r1-1")];
    let mut old = running("old", 3, &["r1-0", "r1-2", "r1-3"]);
    old[1] = member(taking("old-0", 2, "r1-0"), "old");
    let pod = urgent(requesting(worker("urgent"), GPU, "2"));
    let results = schedule(&[rack("r1", &[2, 2, 1, 1]), old, singles, vec![pod]]);
    assert_eq!(victims(&results, "urgent"), ["single-a", "single-b"]);

    // On one node too, the single pod goes although it is the more important.
    let mut single = taking("single", 1, "n");
    single["spec"]["priority"] = 5.into();
    let results = schedule(&[vec![gpu_node("n", 3), single, urgent(worker("urgent"))], running("old", 2, &["n", "n"])]);
    assert_eq!(victims(&results, "urgent"), ["single"]);
}

#[test]
fn a_pod_stays_where_the_whole_gang_beside_it_makes_room_enough() {
    let pod = urgent(requesting(worker("urgent"), GPU, "2"));
    let results = schedule(&[vec![gpu_node("n", 3), taking("single", 1, "n"), pod], running("old", 2, &["n", "n"])]);
    assert_eq!(victims(&results, "urgent"), ["old-0", "old-1"]);
}

#[test]
fn a_gang_with_a_member_that_may_not_be_evicted_keeps_its_minimum() {
    let mut old = running("old", 2, &["r1-0", "r1-1"]);
    old[2] = urgent(old[2].take());
    let results = schedule(&[rack("r1", &[1, 1]), old, vec![urgent(worker("urgent"))]]);
    assert_contains(results.message("urgent"), "would not make room on any node");
}

#[test]
fn a_member_evicts_none_of_its_own_gang() {
    let mut train = running("train", 2, &["r1-0"]);
    train.push(urgent(member(worker("late"), "train")));
    assert_contains(schedule(&[rack("r1", &[1]), train]).message("late"), "1 of 2 fit");
}

#[test]
fn a_gang_that_waits_for_members_gives_up_its_nominations() {
    let mut train = each_pod(gang("train", 2), urgent)[..2].to_vec();
    train[1]["status"] = json!({"nominatedNodeName": "n"});
    assert_eq!(schedule(&[vec![gpu_node("n", 1), worker("plain")], train]).nodes("plain"), ["n"]);
}

#[test]
fn victims_of_a_large_gang_are_spared_too() {
    // The 21st member has the large pod evicted, which leaves room for two: one of the 20 small pods can then stay.
    let mut residents: Vec<Value> =
        (0..20).map(|index| taking(&format!("small-{index}"), 1, &format!("r1-{index}"))).collect();
    residents.push(taking("large", 2, "r2-0"));
    residents[20]["spec"]["priority"] = 5.into();
    let results = schedule(&[rack("r1", &[1; 20]), rack("r2", &[2]), residents, each_pod(gang("train", 21), urgent)]);
    assert_eq!((results.nodes("train").len(), victims(&results, "train").len()), (21, 20));
}
