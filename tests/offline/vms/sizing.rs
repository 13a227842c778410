//! CPU and Memory, and the hold that devices put on them.

use super::*;
use crate::scene::requesting;

/// 16 cores overcommitted 4 times, of which plain pods request 2 and guests have 40.
fn busy(mut annotations: Value) -> Scene {
    annotations["cpu-overcommit"] = "4".into();
    let sized = requesting(resident("sized", "a", json!({"vcpus": "40"})), "cpu", "5");
    cluster([host("a", annotations), requesting(on(scene::pod("plain"), "a"), "cpu", "2"), sized])
}

#[test]
fn vcpus_come_out_of_the_overcommitted_cores_that_plain_pods_leave() {
    let cluster = busy(json!({}));
    // (16 - 2) * 4 = 56, less 40.
    assert_eq!(ask(&cluster, json!({"vcpus": "6"})).capacities(), [("a", 2)]);
    let answer = ask(&cluster, json!({"vcpus": "17"}));
    assert_eq!(answer.reason("a"), "node(s) failed CPU: too few free vCPUs");
    assert_eq!(answer.detail("a"), "requested 17, total 56, free 16");
}

#[test]
fn a_guest_without_a_size_is_charged_its_request() {
    let cluster =
        busy(json!({})).with([requesting(resident("unsized", "a", json!({"memory": "1Gi"})), "cpu", "1500m")]);
    // (16 - 2 - 1.5) * 4 = 50.
    assert_eq!(ask(&cluster, json!({"vcpus": "99"})).detail("a"), "requested 99, total 50, free 10");
}

#[test]
fn kubevirt_launchers_count_as_guests() {
    let launcher =
        described(requesting(on(scene::pod("launcher"), "a"), "devices.kubevirt.io/kvm", "1"), json!({"vcpus": "10"}));
    let impostor = described(on(scene::pod("impostor"), "a"), json!({"vcpus": "3"}));
    assert_eq!(ask(&busy(json!({})).with([launcher, impostor]), json!({"vcpus": "1"})).capacities(), [("a", 6)]);
}

#[test]
fn an_unused_device_holds_vcpus_back_from_guests_that_ask_for_none() {
    let cluster = busy(json!({"devices": [{"id": "g0"}]}));
    assert_eq!(ask(&cluster, json!({"vcpus": "6"})).capacities(), [("a", 1)]);
    assert_eq!(ask(&cluster, json!({"vcpus": "9"})).detail("a"), "requested 9, total 56, free 8, held for devices 8");

    let device_guest = json!({"vcpus": "6", "device-requests": [{}]});
    assert_eq!(ask(&cluster, device_guest.clone()).capacities(), [("a", 1)]);
    assert_eq!(
        ask(&cluster.clone().args(json!({"disabled": ["IsolatedDevice"]})), device_guest).capacities(),
        [("a", 2)]
    );
    assert_eq!(
        ask(&cluster.args(json!({"holdPerDevice": {"vcpus": 2}})), json!({"vcpus": "1"})).capacities(),
        [("a", 14)]
    );
}

#[test]
fn device_guests_consume_the_hold_and_are_not_charged_twice_beyond_it() {
    for (vcpus, free) in [(3, 8), (8, 8), (11, 5)] {
        let user = resident("user", "a", json!({"vcpus": vcpus, "device-requests": [{}]}));
        let cluster = busy(json!({"devices": [{"id": "g0"}]})).with([user]);
        assert_eq!(ask(&cluster, json!({"vcpus": "1"})).capacities(), [("a", free)], "{vcpus} vCPUs");
    }
}

#[test]
fn memory_is_overcommitted_by_an_exact_decimal() {
    let plain = requesting(on(scene::pod("plain"), "a"), "memory", "4Gi");
    let cluster = cluster([
        host("a", json!({"memory-overcommit": "1.5"})),
        plain,
        resident("sized", "a", json!({"memory": "66Gi"})),
    ]);
    assert_eq!(ask(&cluster, json!({"memory": "8Gi"})).capacities(), [("a", 3)]);
    assert_eq!(ask(&cluster, json!({"memory": "25Gi"})).detail("a"), "requested 25Gi, total 90Gi, free 24Gi");

    // In floating point, 100 * 1.15 falls short of 115.
    let odd = super::cluster([offering(host("a", json!({"memory-overcommit": "1.15"})), "memory", 100)]);
    assert_eq!(ask(&odd, json!({"memory": "1"})).capacities(), [("a", 115)]);
}

#[test]
fn by_default_cpu_is_overcommitted_eight_times_and_memory_not_at_all() {
    let cluster = cluster([plain_host("a"), host("b", json!({"devices": [{"id": "g0"}]}))]);
    assert_eq!(ask(&cluster, json!({"vcpus": "1"})).capacities(), [("a", 128), ("b", 120)]);
    assert_eq!(ask(&cluster, json!({"memory": "1Gi"})).capacities(), [("a", 64), ("b", 56)]);
    assert_eq!(
        ask(&cluster, json!({"vcpus": "0", "memory": "1Mi"})).capacities(),
        [("a", UNBOUNDED), ("b", UNBOUNDED)]
    );
}

#[test]
fn a_cloud_sizes_its_own_guests() {
    let cluster = cluster([labelled(plain_host("a"), "wasched.io/hypervisor", "azure")]);
    let huge = json!({"hypervisor": "azure", "vcpus": "9999", "memory": "9Ti", "disks": [{"size": "9Ti"}]});
    let placed = cluster.schedule(&[guest("new", huge.clone())]);
    assert_eq!((scene::nodes_of(&placed), selection(&placed[0], "storages")), (vec!["a"], None));
    assert!(ask(&cluster.args(json!({"cloudHypervisors": ["aliyun"]})), huge).feasible().is_empty());
}

#[test]
fn preemption_frees_vcpus() {
    assert_eq!(busy(json!({})).explain(scene::urgent(guest("new", json!({"vcpus": "30"})))).victims(), ["t1/sized"]);
}
