//! A third party's grouper and proposer, within the contract and outside it.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::{RACK, REQUIRED, Results, gang, gang_with, given, member, rack, schedule, worker, workers};
use crate::guests;
use crate::scene::{NAMESPACE, labelled, on, urgent};
use crate::support::{Files, assert_contains, stderr};

/// It makes the calls in its arguments. Those of `assign` are for pods with the label `team`.
static GANG_PUPPET: LazyLock<PathBuf> = LazyLock::new(|| guests::build("tests/guests/gang-puppet"));

const TEAM: &str = "/metadata/labels/team";

fn policy(args: Value) -> Vec<Value> {
    let spec = json!({"source": *GANG_PUPPET, "args": args});
    vec![
        json!({"apiVersion": "wasched.io/v1alpha1", "kind": "ClusterSchedulingPolicy", "metadata": {"name": "puppet"}, "spec": spec}),
    ]
}

/// Rows 0 and 1 are the rack `r1`, and rows 2 and 3 the rack `r2`. Each node has two GPUs.
fn nodes() -> Vec<Value> {
    [rack("r1", &[2, 2]), rack("r2", &[2, 2])].concat()
}

fn team(size: u32) -> Vec<Value> {
    workers("g", size, |pod| labelled(pod, "team", "red"))
}

fn assigning(calls: Value, pods: Vec<Value>) -> Results {
    schedule(&[nodes(), policy(json!({"assign": calls})), pods])
}

fn proposing(calls: Value, gang: Vec<Value>) -> Results {
    schedule(&[nodes(), policy(json!({"propose": calls})), gang])
}

#[test]
fn a_grouper_makes_a_gang_of_pods_with_its_own_mark() {
    assert_eq!(assigning(json!([{"join": [TEAM, 8]}]), team(8)).nodes("g").len(), 8);
    assert_contains(assigning(json!([{"join": [TEAM, 9]}]), team(9)).message("g"), "gang t1/red: 8 of 9 fit");
}

#[test]
fn a_policys_word_counts_before_the_built_in_marks_and_its_silence_does_not() {
    let pods = [team(2), workers("other", 1, |pod| pod)].concat().into_iter().map(|pod| member(pod, "missing"));
    let results = assigning(json!([{"join": [TEAM, 2]}]), pods.collect());
    assert_eq!((results.field("g", "gang"), results.nodes("g").len()), ("t1/red", 2));
    assert_contains(results.message("other"), "waiting for PodGroup.scheduling.x-k8s.io t1/missing");
}

#[test]
fn a_grouper_holds_or_refuses_pods_in_its_own_words() {
    assert_contains(assigning(json!([{"hold": "the roster is late"}]), team(2)).message("g"), "the roster is late");
    let calls = json!([{"join": [TEAM, 2]}, {"refuse": "no red teams"}, {"refuse": "a second reason"}]);
    assert_eq!(assigning(calls, team(2)).message("g"), "no red teams");
}

#[test]
fn a_grouper_has_members_evicted_together() {
    let victims = |calls: Value| {
        let running = team(2).into_iter().map(|pod| on(pod, "r1-0")).collect();
        let objects = [rack("r1", &[2]), policy(json!({"assign": calls})), running, vec![urgent(worker("urgent"))]];
        schedule(&objects).all("urgent")[0]["preempted"].as_array().unwrap().len()
    };
    assert_eq!(victims(json!([{"join": [TEAM, 1]}])), 1);
    assert_eq!(victims(json!([{"join": [TEAM, 1]}, "evictTogether"])), 2);
}

#[test]
fn a_proposer_reads_the_group_its_members_and_which_nodes_are_open() {
    let mut objects = gang("g", 4);
    objects[1..3].iter_mut().for_each(|pod| *pod = on(pod.take(), "r1-1"));
    assert_contains(
        proposing(json!(["report"]), objects).message("g"),
        "g of kind PodGroup.scheduling.x-k8s.io by /metadata/labels/scheduling.x-k8s.io~1pod-group=g has a minimum of 4; \
         pending g-2 g-3; needed 2; placed [0, 2, 0, 0]; open [true, false, true, true]",
    );
}

#[test]
fn the_first_proposed_domain_that_takes_the_gang_wins() {
    let calls = json!([
        {"domain": ["small", [0], null]},
        {"domain": ["said to be small", [0, 1], 2]},
        {"domain": ["odd", [3, 1], null]},
        {"domain": ["even", [0, 2], null]},
    ]);
    let results = proposing(calls, gang("g", 4));
    assert_eq!((results.field("g", "domain"), results.nodes("g")), ("odd", vec!["r1-1", "r1-1", "r2-1", "r2-1"]));
}

#[test]
fn a_proposers_domains_are_intersected_with_the_built_in_ones() {
    let calls = json!([{"domain": ["cooled", [1, 2, 3], null]}]);
    assert_eq!(proposing(calls, gang_with("g", 3, &[(REQUIRED, RACK)])).racks("g"), ["r2"]);
}

#[test]
fn a_proposer_requires_members_or_rejects_the_group() {
    let mut objects = gang("g", 2);
    objects.push(member(worker("last"), "g"));
    let results = proposing(json!([{"domain": ["one", [0], null]}, {"require": [2]}]), objects);
    assert_eq!((results.nodes("g"), results.nodes("last")), (vec!["r1-0"], vec!["r1-0"]));
    assert_contains(proposing(json!([{"reject": "not today"}]), gang("g", 2)).message("g"), "not today");
}

#[test]
fn a_call_that_breaks_the_contract_fails_and_nothing_that_it_said_counts() {
    let cases = [
        (json!({"assign": [{"join": [TEAM, 0]}]}), "minimum"),
        (json!({"assign": [{"join": ["/metadata/labels/other", 2]}]}), "/metadata/labels/other"),
        (json!({"assign": [{"join": ["team", 2]}]}), "must start with"),
        (json!({"assign": [{"join": [TEAM, 9]}, {"fail": "out of ideas"}]}), "out of ideas"),
        (json!({"propose": [{"domain": ["beyond", [4], null]}]}), "row 4"),
        (json!({"propose": [{"require": [2]}]}), "row 2"),
        (json!({"propose": [{"domains": 100_000}]}), "domains"),
        (json!({"propose": [{"domain": ["long", vec![0; 100_000], null]}]}), "rows"),
        (json!({"propose": [{"reject": "never"}, {"fail": "out of ideas"}]}), "out of ideas"),
    ];
    let objects: Vec<Value> = gang("g", 2).into_iter().map(|object| labelled(object, "team", "red")).collect();
    for (args, expected) in cases {
        let mut policy = policy(args);
        let results = schedule(&[nodes(), policy.clone(), objects.clone()]);
        assert_eq!(results.nodes("g"), [""; 0]);
        let message = results.field("g-0", "message");
        assert_contains(message, "puppet");
        assert_contains(message, expected);

        policy[0]["spec"]["failurePolicy"] = "Ignore".into();
        let results = schedule(&[nodes(), policy, objects.clone()]);
        assert_eq!((results.field("g", "gang"), results.nodes("g").len()), ("t1/g", 2), "{expected}");
    }
}

#[test]
fn a_tenants_grouper_or_proposer_is_refused() {
    let mut policy = policy(json!({}));
    policy[0]["kind"] = "SchedulingPolicy".into();
    policy[0]["metadata"]["namespace"] = NAMESPACE.into();
    policy[0]["spec"]["source"] = "puppet.wasm".into();
    let files = Files::new();
    files.write("puppet.wasm", std::fs::read(&*GANG_PUPPET).unwrap());
    let path = files.write("policy.json", policy[0].to_string());
    let error = stderr(given("schedule", &[nodes(), gang("g", 2)]).arg("-f").arg(path), 2);
    assert_contains(&error, "the hook `assign`");
    assert_contains(&error, "a tenant's may not");
}
