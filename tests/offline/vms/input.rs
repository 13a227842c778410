//! Malformed and extreme input.

use super::*;

fn equipped(name: &str) -> Value {
    let offers = json!({
        "storages": [{"name": "s", "capacity": "1Ti"}], "networks": [{"name": "n/x", "addresses": 9}],
        "devices": [{"id": "g0"}],
    });
    labelled(labelled(host(name, offers), "wasched.io/nested", "true"), "wasched.io/allow-containers", "true")
}

fn malformed_requests() -> Vec<(&'static str, Value)> {
    vec![
        ("hypervisor", json!("")),
        ("vcpus", json!("1.5")),
        ("vcpus", json!("-1")),
        ("memory", json!("8GB")),
        ("memory", json!("-8Gi")),
        ("nested", json!("yes")),
        ("migrate-from", json!("")),
        ("groups", json!("db web")),
        ("group-relations", json!("db=shun")),
        ("group-relations", json!("=exclude")),
        (MULTUS, json!("a/b/c")),
        (MULTUS, json!([{"namespace": "t1"}])),
        ("nics", json!({})),
        ("nics", json!([{"network": "n/x", "exit": true}])),
        ("disks", json!([{"backend": "local"}])),
        ("disks", json!([{"size": "0", "storage": "s"}])),
        ("disks", json!([{"size": "1Ti", "storage": "s", "backnd": "rbd"}])),
        ("disks", json!(vec![json!({"size": "1Ti", "storage": "s"}); 65])),
        ("device-requests", json!([{"id": 7}])),
        ("device-requests", json!("[".repeat(10_000))),
    ]
}

#[test]
fn a_malformed_request_rejects_only_its_guest_and_names_the_key() {
    let requests = malformed_requests();
    let mut guests: Vec<_> = requests
        .iter()
        .zip(0..)
        .map(|((key, value), at)| guest(&format!("bad-{at:02}"), json!({*key: value})))
        .collect();
    guests.push(guest("good", json!({})));
    let placed = cluster([equipped("a")]).schedule(&guests);
    for ((key, value), placement) in requests.iter().zip(&placed) {
        assert!(
            placement.node.is_none() && placement.message.contains(&format!("{key} is malformed")),
            "{value}: {}",
            placement.message
        );
    }
    assert!(placed[requests.len()].node.is_some());
}

#[test]
fn a_malformed_value_on_a_resident_counts_as_absent() {
    let residents = malformed_requests()
        .into_iter()
        .zip(0..)
        .map(|((key, value), at)| resident(&format!("bad-{at}"), "a", json!({key: value})));
    let no_guest = resident("no-guest", "a", json!({"hypervisor": "", "vcpus": "100", "groups": "db"}));
    let cluster = cluster([equipped("a"), equipped("b"), no_guest]).with(residents);
    for (request, capacity) in [
        (json!({"vcpus": "1", "group-relations": "db=exclude"}), 120),
        (json!({"memory": "1Gi"}), 56),
        (json!({"disks": [{"size": "100Gi"}]}), 9),
        (json!({"nics": [{}]}), 9),
        (json!({"device-requests": [{}]}), 1),
    ] {
        assert_eq!(ask(&cluster, request).capacities(), [("a", capacity), ("b", capacity)]);
    }
}

#[test]
fn a_malformed_offer_fails_only_its_host_in_the_predicate_that_reads_it() {
    let annotations = [
        ("CPU", "cpu-overcommit", json!("0")),
        ("CPU", "cpu-overcommit", json!("1.2345")),
        ("Memory", "memory-overcommit", json!("-1")),
        ("Memory", "memory-overcommit", json!("1e3")),
        ("Storage", "storages", json!([{"name": "s", "capacity": "big"}])),
        ("Storage", "storages", json!([{"name": "s", "capacity": "1Ti", "overcommit": 0}])),
        ("Storage", "storages", json!([{"name": "s", "capacity": "1Ti", "shard": true}])),
        ("Network", "networks", json!([{"name": "n/x", "addresses": -1}])),
        ("Network", "networks", json!([{"name": "x", "addresses": 1}])),
        ("IsolatedDevice", "devices", json!([{"id": "g0"}, {"id": "g0"}])),
        ("IsolatedDevice", "devices", (0..257).map(|id| json!({"id": id.to_string()})).collect()),
    ];
    let labels = [("Hypervisor", "hypervisor", ""), ("Hypervisor", "allow-containers", "yes"), ("Nest", "nested", "1")];
    let mut cases: Vec<_> =
        annotations.map(|(check, key, value)| (check, key, described(equipped(""), json!({key: value})))).into();
    cases.extend(
        labels.map(|(check, key, value)| (check, key, labelled(equipped(""), &format!("wasched.io/{key}"), value))),
    );
    for (at, (.., host)) in cases.iter_mut().enumerate() {
        host["metadata"]["name"] = format!("bad-{at}").into();
    }
    let cluster = cluster(cases.iter().map(|(.., host)| host.clone())).with([equipped("good")]);

    let everything = json!({
        "hypervisor": "container", "nested": "true", "vcpus": "1", "memory": "1Gi", "disks": [{"size": "1Gi"}],
        "nics": [{}], "device-requests": [{}],
    });
    let answer = ask(&cluster, everything);
    assert_eq!(answer.feasible(), ["good"]);
    for (at, (check, key, _)) in cases.iter().enumerate() {
        assert_eq!(answer.reason(&format!("bad-{at}")), format!("node(s) failed {check}: malformed wasched.io/{key}"));
    }
    // Only the hosts with a malformed type or CPU ratio matter to this one.
    assert_eq!(ask(&cluster, json!({"vcpus": "1"})).feasible().len(), cases.len() + 1 - 3);
}

#[test]
fn a_hosts_malformed_list_does_not_free_what_its_guests_hold_of_a_shared_network() {
    let cluster = cluster([
        host("a", json!({"networks": [{"name": "n/x", "addresses": 3, "shared": true}]})),
        host("b", json!({"networks": "oops"})),
        resident("old", "b", json!({"selected-networks": ["n/x"]})),
    ]);
    assert_eq!(ask(&cluster, json!({"nics": [{}]})).capacities(), [("a", 2)]);
}

#[test]
fn huge_sizes_do_not_wrap() {
    let vast = json!({"memory-overcommit": "999999999999", "storages": [{"name": "s", "capacity": "7Ei"}]});
    let hogs = ["x", "y", "z"]
        .map(|name| resident(name, "b", json!({"memory": "7Ei", "disks": [{"size": "7Ei", "storage": "s"}]})));
    let cluster = cluster([host("a", vast.clone()), host("b", vast)]).with(hogs);
    assert_eq!(ask(&cluster, json!({"memory": "1Gi"})).capacities(), [("a", UNBOUNDED)]);
    assert_eq!(ask(&cluster, json!({"disks": [{"size": "1Ei"}]})).capacities(), [("a", 7)]);
    assert!(ask(&cluster, json!({"disks": vec![json!({"size": "4Ei"}); 4]})).feasible().is_empty());
}

#[test]
fn the_longest_lists_are_judged_within_the_default_budget() {
    let device = |at| json!({"id": format!("g{at}"), "type": if at < 128 { "GPU" } else { "NIC" }});
    let offers = json!({
        "storages": (0..256).map(|at| json!({"name": format!("s{at}"), "capacity": "100Gi"})).collect::<Vec<_>>(),
        "devices": (0..256).map(device).collect::<Vec<_>>(),
    });
    let requests: Vec<_> = (0..64).map(|at| if at < 32 { json!({}) } else { json!({"type": "GPU"}) }).collect();
    let request = json!({"disks": vec![json!({"size": "30Gi"}); 64], "device-requests": requests});
    let cluster = cluster([host("a", offers)]);
    assert_eq!(ask(&cluster, request.clone()).capacities(), [("a", 4)]);
    assert_eq!(select(&cluster, "devices", request), (0..64).map(|at| format!("g{at}")).collect::<Vec<_>>());
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (field, value) in [
        ("disabled", json!(["Cpu"])),
        ("devicePrefixes", json!([""])),
        ("holdPerDevice", json!({"memory": "lots"})),
        ("clouds", json!([])),
    ] {
        let error = cluster([plain_host("a")]).args(json!({field: value})).refusal();
        assert!(error.contains(field), "{error}");
    }
}

#[test]
fn a_misspelt_annotation_holds_its_pod_and_names_the_key() {
    let pods = [
        (guest("slip", json!({"vcpu": "64"})), Some("wasched.io/vcpu is not known; did you mean wasched.io/vcpus?")),
        (guest("domain", json!({"washed.io/memory": "1Ti"})), Some("did you mean wasched.io/memory?")),
        (guest("invented", json!({"cores": "64"})), Some("the guest's annotation wasched.io/cores is not known")),
        (described(scene::pod("no-guest"), json!({"hypervizor": "kvm"})), Some("did you mean wasched.io/hypervisor?")),
        (guest("copy", json!({"policies": "", "selected-devices": "[]", "example.com/vcpus": "1"})), None),
        (described(scene::pod("ordinary"), json!({"anything": "else"})), None),
    ];
    let results = scene::schedule_objects(pods.iter().map(|(pod, _)| pod.clone()).chain([equipped("a")]));
    for ((pod, complaint), result) in pods.iter().zip(&results) {
        assert!(result["pod"].as_str().unwrap().ends_with(pod["metadata"]["name"].as_str().unwrap()));
        assert_eq!(result["node"].is_null(), complaint.is_some(), "{result}");
        assert!(complaint.is_none_or(|part| result["message"].as_str().unwrap().contains(part)), "{result}");
    }
}
