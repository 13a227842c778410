//! Storage, Network and IsolatedDevice: what fits, what is selected, and what residents use.

use super::*;
use crate::scene::requesting;

fn storages(sizes: &[(&str, &str)]) -> Value {
    json!({"storages": sizes.iter().map(|(name, size)| json!({"name": name, "capacity": size})).collect::<Vec<_>>()})
}

fn disks(sizes: &[&str]) -> Value {
    json!({"disks": sizes.iter().map(|size| json!({"size": size})).collect::<Vec<_>>()})
}

#[test]
fn disks_go_largest_first_to_the_emptiest_storage_and_must_fit_whole() {
    let cluster = cluster([
        host("a", storages(&[("s1", "100Gi"), ("s2", "90Gi")])),
        host("b", storages(&[("s1", "50Gi"), ("s2", "50Gi")])),
    ]);
    let answer = ask(&cluster, disks(&["30Gi", "60Gi"]));
    assert_eq!(answer.capacities(), [("a", 2)]);
    assert_eq!(answer.reason("b"), "node(s) failed Storage: too little free space");
    assert_eq!(answer.detail("b"), "backend local: requested 60Gi, free 50Gi");
    assert_eq!(select(&cluster, "storages", disks(&["30Gi", "60Gi"])), ["s2", "s1"]);
}

#[test]
fn a_named_storage_goes_first_whatever_its_backend_and_ties_go_to_the_smaller_name() {
    let listed = json!([
        {"name": "z", "capacity": "50Gi"}, {"name": "y", "capacity": "50Gi"},
        {"name": "ceph", "capacity": "10Gi", "backend": "rbd", "overcommit": 2.5},
    ]);
    let cluster = cluster([host("a", json!({"storages": listed}))]);
    assert_eq!(select(&cluster, "storages", disks(&["5Gi"])), ["y"]);
    let request = json!([
        {"size": "40Gi"}, {"size": "1Gi", "storage": "y", "backend": "rbd"}, {"size": "25Gi", "backend": "rbd"},
    ]);
    assert_eq!(select(&cluster, "storages", json!({"disks": request})), ["z", "y", "ceph"]);
    assert_eq!(
        ask(&cluster, json!({"disks": [{"size": "1Gi", "storage": "x"}]})).detail("a"),
        "storage x is not listed"
    );
}

#[test]
fn residents_use_their_selected_storages_or_else_those_that_they_name() {
    let two = json!([{"size": "1Gi", "storage": "s"}, {"size": "2Gi"}]);
    let mut finished = resident("finished", "a", json!({"disks": [{"size": "32Gi", "storage": "s"}]}));
    finished["status"]["phase"] = "Failed".into();
    let cluster = cluster([
        host("a", storages(&[("s", "100Gi"), ("t", "100Gi")])),
        resident("named", "a", json!({"disks": two})),
        resident(
            "selected",
            "a",
            json!({"disks": [{"size": "4Gi"}, {"size": "8Gi", "storage": "s"}], "selected-storages": ["s", "t"]}),
        ),
        resident("garbled", "a", json!({"disks": [{"size": "16Gi", "storage": "s"}], "selected-storages": "t"})),
        finished,
    ]);
    assert_eq!(
        ask(&cluster, json!({"disks": [{"size": "1Gi", "storage": "s"}]})).capacities(),
        [("a", 100 - 1 - 4 - 16)]
    );
}

#[test]
fn a_shared_storage_is_one_supply_of_which_a_migration_needs_none() {
    let ceph = json!({"storages": [{"name": "ceph", "capacity": "100Gi", "shared": true}]});
    let disk = json!([{"size": "60Gi", "storage": "ceph"}]);
    let cluster = cluster([
        host("a", ceph.clone()),
        host("b", ceph),
        plain_host("c"),
        resident("old", "a", json!({"disks": disk})),
    ]);
    assert_eq!(ask(&cluster, json!({"disks": disk})).detail("b"), "storage ceph: requested 60Gi, free 40Gi");
    assert_eq!(ask(&cluster, json!({"disks": disk, "migrate-from": "a"})).capacities(), [("b", UNBOUNDED)]);
    assert!(ask(&cluster, json!({"disks": [{"size": "60Gi"}], "migrate-from": "a"})).feasible().is_empty());
}

#[test]
fn devices_hold_unshared_storage_only() {
    let listed = json!([
        {"name": "s1", "capacity": "80Gi"}, {"name": "s2", "capacity": "70Gi"},
        {"name": "ceph", "capacity": "200Gi", "backend": "rbd", "shared": true},
    ]);
    let cluster = cluster([host("a", json!({"storages": listed, "devices": [{"id": "g0"}]}))]);
    assert_eq!(ask(&cluster, disks(&["10Gi"])).capacities(), [("a", 5)]);
    assert_eq!(
        ask(&cluster, disks(&["51Gi"])).detail("a"),
        "unshared storages would keep 99Gi, held for devices 100Gi"
    );
    assert_eq!(ask(&cluster, json!({"disks": [{"size": "10Gi", "backend": "rbd"}]})).capacities(), [("a", 20)]);
    assert_eq!(ask(&cluster, json!({"disks": [{"size": "80Gi"}], "device-requests": [{}]})).feasible(), ["a"]);

    // 120Gi are free, and 70Gi of the hold are left: the disk on the shared storage consumed none of it.
    let used = json!([{"size": "30Gi", "storage": "s1"}, {"size": "50Gi", "storage": "ceph"}]);
    let cluster = cluster.with([resident("user", "a", json!({"disks": used, "device-requests": [{}]}))]);
    assert_eq!(ask(&cluster, disks(&["10Gi"])).capacities(), [("a", 5)]);
}

fn blue(addresses: u32) -> Scene {
    let listed = json!({"networks": [{"name": "t1/blue", "addresses": addresses, "shared": true}]});
    let user = resident("user", "b", json!({"selected-networks": ["t1/blue", "t1/blue"]}));
    cluster([host("a", listed.clone()), host("b", listed), plain_host("c"), user])
}

#[test]
fn a_shared_networks_addresses_are_counted_across_hosts() {
    let answer = ask(&blue(7), json!({MULTUS: "blue@eth1, t1/blue@eth2"}));
    assert_eq!(answer.capacities(), [("a", 2), ("b", 2)]);
    assert_eq!(answer.reason("c"), "node(s) failed Network: no network for a NIC");
    assert_eq!(answer.detail("c"), "NIC 1: t1/blue is not listed");
    assert_eq!(ask(&blue(3), json!({MULTUS: "blue,blue"})).detail("a"), "NIC 2: t1/blue has no free address");
}

#[test]
fn a_migrating_guest_needs_no_free_address_on_a_shared_network_that_it_names() {
    assert_eq!(ask(&blue(2), json!({MULTUS: "blue", "migrate-from": "b"})).capacities(), [("a", UNBOUNDED)]);
    assert!(ask(&blue(2), json!({"nics": [{}], "migrate-from": "b"})).feasible().is_empty());
}

#[test]
fn residents_without_a_selection_use_an_address_per_named_nic_even_if_they_are_not_guests() {
    let plain = |name, networks: &str| annotated(on(scene::pod(name), "b"), MULTUS, networks);
    let cluster = blue(20).with([
        plain("plain", "blue"),
        in_namespace(plain("foreign", r#"[{"name": "blue", "namespace": "t1", "interface": "eth1"}]"#), "t2"),
        in_namespace(plain("namesake", "blue"), "t2"),
        resident("named", "a", json!({"nics": [{"network": "blue"}, {}]})),
        resident("garbled", "a", json!({MULTUS: "blue", "selected-networks": "{"})),
        resident("selected", "a", json!({MULTUS: "blue", "selected-networks": ["t1/blue"]})),
    ]);
    assert_eq!(ask(&cluster, json!({MULTUS: "blue"})).capacities(), [("a", 20 - 2 - 5), ("b", 13)]);
}

#[test]
fn a_multus_network_that_no_host_lists_is_dropped() {
    let placed = blue(7).schedule(&[guest("new", json!({MULTUS: "unmanaged"}))]);
    assert!(placed[0].node.is_some() && placed[0].annotations.is_empty());
    assert_eq!(select(&blue(7), "networks", json!({MULTUS: "unmanaged,blue"})), ["t1/blue"]);
    assert!(ask(&blue(7), json!({"nics": [{"network": "unmanaged"}]})).feasible().is_empty());
}

#[test]
fn an_unnamed_nic_takes_the_emptiest_public_network() {
    let listed = json!([
        {"name": "n/x", "addresses": 2}, {"name": "n/y", "addresses": 3},
        {"name": "t1/z", "addresses": 9, "owner": "t1"},
    ]);
    let cluster = cluster([host("a", json!({"networks": listed}))]);
    assert_eq!(ask(&cluster, json!({"nics": [{}]})).capacities(), [("a", 5)]);
    assert_eq!(select(&cluster, "networks", json!({"nics": [{}]})), ["n/y"]);
    // The named NIC takes its address first, which leaves a tie. Multus' NICs are listed first.
    let mixed = json!({"nics": [{}, {"network": "n/y"}, {"private": true}], MULTUS: "z"});
    assert_eq!(select(&cluster, "networks", mixed), ["t1/z", "n/x", "n/y", "t1/z"]);
}

#[test]
fn a_network_must_suit_the_nics_wire_exit_and_owner() {
    let listed = json!([
        {"name": "n/out", "addresses": 1, "exit": true}, {"name": "n/w1", "addresses": 1, "wire": "w1"},
        {"name": "t2/own", "addresses": 9, "owner": "t2"},
    ]);
    let cluster = cluster([host("a", json!({"networks": listed}))]);
    assert_eq!(select(&cluster, "networks", json!({"nics": [{"wire": "w1"}, {"exit": true}]})), ["n/w1", "n/out"]);
    let detail = "NIC 1: n/out has another exit flag, n/w1 has another wire, t2/own has another owner";
    assert_eq!(ask(&cluster, json!({"nics": [{"wire": "w2"}]})).detail("a"), detail);
    assert!(ask(&cluster, json!({"nics": [{"private": true}]})).feasible().is_empty());
    assert_eq!(ask(&cluster, json!({MULTUS: "t2/own"})).detail("a"), "NIC 1: t2/own has another owner");
}

fn gpus() -> Scene {
    let t4 = json!({"id": "g0", "type": "GPU", "model": "T4"});
    cluster([
        host("a", json!({"devices": [t4, {"id": "g1", "type": "GPU", "model": "V100"}]})),
        host("b", json!({"devices": [t4, {"id": "u0", "type": "USB"}]})),
    ])
}

#[test]
fn devices_are_matched_where_first_fit_would_fail() {
    let requests = json!({"device-requests": [{"type": "GPU"}, {"model": "T4"}]});
    let answer = ask(&gpus(), requests.clone());
    assert_eq!(answer.capacities(), [("a", 1)]);
    assert_eq!(answer.reason("b"), "node(s) failed IsolatedDevice: too few unused devices");
    assert_eq!(select(&gpus(), "devices", requests), ["g1", "g0"]);
    assert!(ask(&gpus(), json!({"device-requests": [{"type": "USB", "model": "T4"}]})).feasible().is_empty());
}

#[test]
fn a_device_in_use_names_its_holder_whom_preemption_evicts() {
    let selected = resident("selected", "a", json!({"device-requests": [{"id": "g1"}], "selected-devices": ["g0"]}));
    let cluster = gpus().with([selected, resident("named", "b", json!({"device-requests": [{"id": "g0"}]}))]);
    let answer = ask(&cluster, json!({"device-requests": [{"id": "g0"}]}));
    assert_eq!(
        [answer.detail("a"), answer.detail("b")],
        ["device g0 is used by t1/selected", "device g0 is used by t1/named"]
    );
    assert_eq!(ask(&cluster, json!({"device-requests": [{"id": "g1"}]})).capacities(), [("a", 1)]);
    assert_eq!(
        cluster.explain(scene::urgent(guest("new", json!({"device-requests": [{"type": "USB"}, {}]})))).victims(),
        ["t1/named"]
    );
}

#[test]
fn a_device_plugins_resource_bounds_capacity_and_selects_nothing() {
    let gpu = |pod, count| requesting(pod, "nvidia.com/gpu", count);
    let cluster = cluster([
        offering(plain_host("a"), "nvidia.com/gpu", 8),
        plain_host("b"),
        gpu(on(scene::pod("plain"), "a"), "3"),
    ]);
    let new = gpu(guest("new", json!({})), "2");
    assert_eq!(cluster.explain(new.clone()).capacities(), [("a", 2)]);
    assert!(cluster.schedule(std::slice::from_ref(&new))[0].annotations.is_empty());
    assert_eq!(cluster.args(json!({"devicePrefixes": ["amd.com/"]})).explain(new).feasible(), ["a", "b"]);
}

#[test]
fn selections_that_a_pending_guest_comes_with_count_for_nothing() {
    let cluster = cluster([host("a", json!({"devices": [{"id": "g0"}, {"id": "g1"}]}))]);
    let placed = cluster.schedule(&[
        guest("copy-1", json!({"selected-devices": ["g0", "g1"]})),
        guest("copy-2", json!({"selected-devices": ["g1"], "device-requests": [{}]})),
        guest("fresh", json!({"device-requests": [{}]})),
    ]);
    let selections: Vec<_> = placed.iter().map(|placement| selection(placement, "devices").unwrap()).collect();
    assert_eq!(selections, [vec![], vec!["g0"], vec!["g1"]]);
}
