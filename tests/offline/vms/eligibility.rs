//! Status, Hypervisor, Migrate, Nest and Group, and who is a guest.

use super::*;
use crate::scene::requesting;

const KVM: &str = "devices.kubevirt.io/kvm";

fn unready(mut host: Value) -> Value {
    host["status"]["conditions"][1]["status"] = "Unknown".into();
    host
}

fn cordoned(mut host: Value) -> Value {
    host["spec"]["unschedulable"] = true.into();
    host
}

#[test]
fn a_host_must_be_running_online_and_enabled_whatever_the_guest_tolerates() {
    let stopped = |host| labelled(host, "kubevirt.io/schedulable", "false");
    let mut silent = plain_host("f");
    silent["status"]["conditions"] = json!([{"type": "DiskPressure", "status": "True"}]);
    let hosts = [
        plain_host("a"),
        unready(plain_host("b")),
        cordoned(plain_host("c")),
        stopped(plain_host("d")),
        stopped(cordoned(unready(plain_host("e")))),
        silent,
    ];
    let mut tolerant = guest("new", json!({}));
    tolerant["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    let answer = cluster(hosts).explain(tolerant);
    assert_eq!(answer.capacities(), [("a", UNBOUNDED)]);
    assert_eq!(answer.reason("b"), "node(s) failed Status: not Ready");
    assert_eq!(answer.detail("b"), "condition Ready is Unknown, expected True");
    assert_eq!(answer.reason("c"), "node(s) failed Status: cordoned");
    assert_eq!(answer.reason("d"), "node(s) failed Status: kubevirt.io/schedulable is not true");
    assert_eq!(answer.reason("e"), ["d", "b", "c"].map(|host| answer.reason(host)).join("; "));
    assert_eq!(answer.detail("f"), "condition Ready is absent, expected True");
}

#[test]
fn a_host_must_be_of_the_guests_type_or_take_containers() {
    let cluster = cluster([
        plain_host("a"),
        labelled(plain_host("b"), "wasched.io/allow-containers", "true"),
        labelled(plain_host("c"), "wasched.io/hypervisor", "kubelet"),
        untyped_host("d"),
        offering(untyped_host("e"), KVM, 1000),
        offering(labelled(plain_host("f"), "wasched.io/hypervisor", "esxi"), KVM, 1000),
    ]);
    let container = ask(&cluster, json!({"hypervisor": "container"}));
    assert_eq!(container.capacities(), [("b", UNBOUNDED), ("c", UNBOUNDED)]);
    assert_eq!(container.reason("a"), "node(s) failed Hypervisor: another host type");
    assert_eq!(container.detail("d"), "host type is none, wanted container");
    assert_eq!(ask(&cluster, json!({})).feasible(), ["a", "b", "e"]);
    assert_eq!(ask(&cluster, json!({"hypervisor": "esxi"})).feasible(), ["f"]);
    assert_eq!(cluster.explain(requesting(scene::pod("launcher"), KVM, "1")).feasible(), ["a", "b", "e"]);
}

#[test]
fn a_guest_does_not_migrate_to_its_source() {
    let answer = ask(&cluster(["a", "b"].map(plain_host)), json!({"migrate-from": "a"}));
    assert_eq!(answer.capacities(), [("b", UNBOUNDED)]);
    assert_eq!(answer.reason("a"), "node(s) failed Migrate: the source of the migration");
}

#[test]
fn a_kubevirt_migration_avoids_the_host_of_the_same_instance() {
    let instance = |pod| labelled(pod, "kubevirt.io/created-by", "uid-1");
    let namesake = in_namespace(instance(resident("namesake", "b", json!({}))), "t2");
    let cluster = cluster(["a", "b"].map(plain_host)).with([instance(resident("source", "a", json!({}))), namesake]);
    let new = instance(guest("new", json!({})));
    assert_eq!(cluster.explain(new.clone()).feasible(), ["a", "b"]);
    assert_eq!(cluster.explain(labelled(new, "kubevirt.io/migrationJobUID", "job-1")).feasible(), ["b"]);
}

#[test]
fn a_nested_guest_needs_a_host_that_allows_nesting() {
    let cluster = cluster([
        labelled(plain_host("a"), "cpu-feature.node.kubevirt.io/svm", "true"),
        plain_host("b"),
        labelled(plain_host("c"), "cpu-feature.node.kubevirt.io/vmx", "true"),
        labelled(plain_host("d"), "wasched.io/nested", "true"),
        labelled(plain_host("e"), "wasched.io/nested", "false"),
    ]);
    let answer = ask(&cluster, json!({"nested": "true"}));
    assert_eq!(answer.capacities(), [("a", UNBOUNDED), ("c", UNBOUNDED), ("d", UNBOUNDED)]);
    assert_eq!(answer.reason("b"), "node(s) failed Nest: no nested virtualization");
    assert_eq!(ask(&cluster, json!({"nested": "false"})).feasible().len(), 5);
}

fn grouped() -> Scene {
    let member = |host: &str, group: &str| {
        resident(&format!("{group}-{host}"), host, json!({"groups": format!("all, {group}")}))
    };
    let not_a_guest = annotated(on(scene::pod("plain"), "a"), "wasched.io/groups", "db");
    let members = [
        member("a", "web"),
        member("b", "web"),
        member("b", "db"),
        member("d", "web"),
        in_namespace(member("d", "db"), "t2"),
    ];
    cluster(["a", "b", "c", "d"].map(plain_host)).with(members).with([not_a_guest])
}

#[test]
fn excluded_and_required_groups_both_apply_within_the_namespace() {
    let answer = ask(&grouped(), json!({"groups": "db", "group-relations": "db=exclude,web=require"}));
    assert_eq!(answer.capacities(), [("a", 1), ("d", 1)]);
    assert_eq!(answer.reason("b"), "node(s) failed Group: a guest of an excluded group");
    assert_eq!(answer.detail("c"), "web=require, and no guest here is in it");

    let outsider = ask(&grouped(), json!({"group-relations": "db=exclude"}));
    assert_eq!(outsider.capacities(), [("a", UNBOUNDED), ("c", UNBOUNDED), ("d", UNBOUNDED)]);
}

#[test]
fn preemption_cures_an_excluded_group_and_not_a_missing_one() {
    let cluster =
        cluster([plain_host("a"), resident("db", "a", json!({"groups": "db"})), resident("other", "a", json!({}))]);
    let urgent = |relations| cluster.explain(scene::urgent(guest("new", json!({"group-relations": relations}))));
    assert_eq!(urgent("db=exclude").victims(), ["t1/db"]);
    assert!(!urgent("db=exclude,web=require").rejection("a").preemption_may_help);
}

#[test]
fn a_pod_that_is_not_a_guest_is_untouched() {
    let pod = described(
        scene::pod("plain"),
        json!({"vcpus": "9999", "disks": "nonsense", "nics": [{}], "selected-devices": ["x"]}),
    );
    let cluster = cluster([unready(plain_host("a")), untyped_host("b")]);
    let answer = cluster.explain(pod.clone());
    assert_eq!((answer.feasible(), answer.scores()), (vec!["a", "b"], vec![]));
    assert!(cluster.schedule(&[pod])[0].annotations.is_empty());
}

#[test]
fn each_predicate_can_be_switched_off_and_a_host_stops_at_the_first_that_it_fails() {
    let hopeless = json!({
        "hypervisor": "esxi", "migrate-from": "a", "nested": "true", "group-relations": "web=require", "vcpus": "999",
        "memory": "1Ti", "disks": [{"size": "1Gi"}], "nics": [{}], "device-requests": [{}],
    });
    let order =
        ["Status", "Hypervisor", "Migrate", "Nest", "Group", "CPU", "Memory", "Storage", "Network", "IsolatedDevice"];
    let without = |disabled: &[&str]| cluster([cordoned(plain_host("a"))]).args(json!({"disabled": disabled}));
    for (at, predicate) in order.iter().enumerate() {
        let reason = ask(&without(&order[..at]), hopeless.clone()).reason("a");
        assert!(reason.starts_with(&format!("node(s) failed {predicate}: ")) && !reason.contains(';'), "{reason}");
    }
    let placed = without(&order).schedule(&[guest("new", hopeless)]);
    assert_eq!(scene::nodes_of(&placed), ["a"]);
    assert!(placed[0].annotations.is_empty());
}
