//! The score.

use super::*;

fn controlled(mut pod: Value, uid: &str, controller: bool) -> Value {
    let owner =
        json!({"apiVersion": "example.com/v1", "kind": "Pool", "name": uid, "uid": uid, "controller": controller});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod
}

#[test]
fn a_batch_is_dealt_in_rounds_from_the_roomiest_host() {
    let cluster = cluster([("a", 5), ("b", 2), ("c", 1)].map(|(name, cores)| offering(plain_host(name), "cpu", cores)));
    assert_eq!(ask(&cluster, json!({"vcpus": "8"})).capacities(), [("a", 5), ("b", 2), ("c", 1)]);
    let named: Vec<_> = (1..=9).map(|at| guest(&format!("vm-{at}"), json!({"vcpus": "8", "batch": "nine"}))).collect();
    let owned: Vec<_> =
        (1..=9).map(|at| controlled(guest(&format!("vm-{at}"), json!({"vcpus": "8"})), "pool-1", true)).collect();
    for batch in [named, owned] {
        assert_eq!(scene::nodes_of(&cluster.schedule(&batch)), ["a", "b", "c", "a", "b", "a", "a", "a", "-"]);
    }
}

#[test]
fn only_guests_of_the_same_namespace_and_batch_cost_a_host_its_turn() {
    let plain = |host: &str| resident(&format!("on-{host}"), host, json!({}));
    let cluster = cluster(["a", "b", "c", "d", "e"].map(plain_host)).with([
        controlled(plain("a"), "pool-1", true),
        controlled(plain("b"), "pool-1", false),
        controlled(plain("c"), "pool-10", true),
        described(controlled(plain("d"), "pool-1", true), json!({"batch": "other"})),
        plain("e"),
        in_namespace(controlled(plain("e"), "pool-1", true), "t2"),
    ]);
    let scores = cluster.explain(controlled(guest("new", json!({})), "pool-1", true));
    assert_eq!(scores.scores(), [("a", 49), ("b", 100), ("c", 100), ("d", 100), ("e", 100)]);
}

#[test]
fn tenants_pending_guests_and_groups_rank_the_hosts_of_a_round() {
    let mut pending = in_namespace(resident("pending", "c", json!({})), "t2");
    pending["status"]["phase"] = "Pending".into();
    let cluster = cluster(["a", "b", "c", "d", "e"].map(plain_host)).with([
        resident("tenant", "b", json!({})),
        pending,
        resident("cache", "d", json!({"groups": "cache"})),
        resident("noisy", "e", json!({"groups": "noisy"})),
    ]);
    let request = json!({"group-relations": "cache=prefer,noisy=avoid"});
    // Against host a: -50, -20, 100 - 50 and -100 - 50. The score is 51 + 49 * (that + 150) / 200.
    assert_eq!(ask(&cluster, request.clone()).scores(), [("a", 87), ("b", 75), ("c", 82), ("d", 100), ("e", 51)]);
    let ungrouped = ask(&cluster.args(json!({"disabled": ["Group"]})), request);
    assert_eq!(ungrouped.scores(), [("a", 100), ("b", 51), ("c", 80), ("d", 51), ("e", 51)]);
}

#[test]
fn the_example_fleet_fills_its_network_under_the_default_profile() {
    let results = scene::schedule_example("vms");
    let result = |name: &str| results.iter().find(|result| result["pod"] == format!("default/{name}")).unwrap();
    assert_eq!(results.iter().filter(|result| result["node"].is_string()).count(), 6);
    assert_ne!(result("db-0")["node"], result("db-1")["node"]);
    assert_eq!(result("db-0")["annotations"]["wasched.io/selected-storages"], r#"["nvme0","ceph"]"#);
    assert_eq!(result("render")["annotations"]["wasched.io/selected-devices"], r#"["0000:3b:00.0"]"#);
    assert!(result("workstation-3")["message"].as_str().unwrap().contains("3 node(s) failed Network: no free address"));
}
