//! What `explain` and `capacity` say of a gang, and which configurations keep gangs whole.

use serde_json::{Value, json};

use super::{RACK, REQUIRED, Results, gang, gang_with, given, rack};
use crate::scene::on;
use crate::support::{self, Files, assert_contains};

fn racks() -> Vec<Value> {
    [rack("r1", &[2, 1]), rack("r2", &[4, 4])].concat()
}

#[test]
fn explain_shows_a_member_in_its_gangs_domain_or_says_what_the_gang_lacks() {
    let fitting =
        support::json(&mut given("explain t1/train-1", &[racks(), gang_with("train", 3, &[(REQUIRED, RACK)])]));
    assert_eq!((&fitting["gang"], &fitting["domain"]), (&json!("t1/train"), &json!("rack r1")));
    assert!(fitting["feasible"].as_array().unwrap().iter().all(|node| node.as_str().unwrap().starts_with("r1-")));
    assert!(fitting["feasible"].as_array().unwrap().contains(&fitting["node"]));

    let text =
        support::stdout(&mut given("explain t1/train-1", &[racks(), gang_with("train", 9, &[(REQUIRED, RACK)])]));
    assert_contains(&text, "8 of 9 fit; rack r2 came closest with 8; the rest: Insufficient nvidia.com/gpu");
}

#[test]
fn explain_after_pending_places_earlier_gangs_whole_and_none_of_its_own() {
    let objects = [racks(), gang("first", 6), gang("second", 6)];
    let node =
        |pod: &str| support::json(&mut given(&format!("explain t1/{pod} --after-pending"), &objects))["node"].take();
    assert_eq!((node("first-5").is_string(), node("second-0").is_string()), (true, false));
}

#[test]
fn capacity_counts_whole_gangs_each_in_a_domain_of_its_own_choice() {
    let count = |objects: Vec<Value>| {
        let report = support::json(&mut given("capacity t1/train-0", &[racks(), objects]));
        (report["count"].as_u64().unwrap(), report["gang_size"].as_u64().unwrap())
    };
    // The racks have 3 and 8 GPUs.
    assert_eq!(count(gang("train", 5)), (2, 5));
    assert_eq!(count(gang_with("train", 5, &[(REQUIRED, RACK)])), (1, 5));
    assert_eq!(count(gang_with("train", 3, &[(REQUIRED, RACK)])), (3, 3));
    // One pod stands for all members, and a gang that runs leaves 1 and 8.
    assert_eq!(count(gang("train", 5)[..2].to_vec()), (2, 5));
    let running = gang_with("train", 2, &[(REQUIRED, RACK)]).into_iter();
    assert_eq!(count(running.map(|one| if one["kind"] == "Pod" { on(one, "r1-0") } else { one }).collect()), (4, 2));
}

#[test]
fn only_disabling_gang_scheduling_by_name_has_members_placed_singly() {
    let placed = |disabled: &str| {
        let plugins =
            json!({"multiPoint": {"disabled": [{"name": disabled}], "enabled": [{"name": "NodeResourcesFit"}]}});
        let kind = "KubeSchedulerConfiguration";
        let config =
            json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": kind, "profiles": [{"plugins": plugins}]});
        let files = Files::new();
        let mut command = given("schedule", &[racks(), gang("train", 12)]);
        Results::of(command.arg("--config").arg(files.write("config.json", config.to_string()))).nodes("train").len()
    };
    assert_eq!((placed("*"), placed("GangScheduling")), (0, 11));
}

#[test]
fn explain_takes_a_member_that_has_finished_for_a_single_pod() {
    let mut train = gang("train", 2)[..2].to_vec();
    train[1]["status"] = json!({"phase": "Succeeded"});
    let report = support::json(&mut given("explain t1/train-0", &[racks(), train]));
    assert!(report["node"].is_string() && report["gang"].is_null(), "{report}");
}

#[test]
fn explain_after_pending_serves_a_partly_bound_gang_first_as_schedule_does() {
    let mut train = gang("train", 2);
    train[1] = on(train[1].take(), "r1-0");
    let objects = [rack("r1", &[1, 1]), vec![super::worker("older")], train];
    assert!(support::json(&mut given("explain t1/older --after-pending", &objects))["node"].is_null());
}
