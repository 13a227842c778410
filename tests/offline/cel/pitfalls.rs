//! Rules that look right and would quietly give wrong verdicts, and their sound neighbours.

use serde_json::json;

use super::{Session, filter, nodes, scene};
use crate::engine::sized;
use crate::scene::{labelled, node, pod};
use crate::support::assert_contains;

#[track_caller]
fn assert_refused(rules: &[&str], part: &str) {
    rules.iter().for_each(|rule| assert_contains(&scene(filter(rule)).refusal(), part));
}

/// For a pod that requests 2 CPUs, on a node that has 16.
#[track_caller]
fn assert_hold(rules: &[&str]) {
    for rule in rules {
        assert_eq!(Session::new(&filter(rule), [node("n")]).passing(&sized("p", 2, 0)), [0], "{rule}");
    }
}

#[test]
fn an_optional_is_not_compared_with_null() {
    assert_refused(&["node.metadata.labels[?'gpu'] != null", "pod.spec.?priorityClassName == null"], ".hasValue()");
}

#[test]
fn an_optional_that_meets_a_plain_value_fails_the_call() {
    let rules = [
        "node.metadata.labels[?'disk'] != params.table[pod.metadata.labels['app']]",
        "node.metadata.labels[?'disk'] in params.list",
    ];
    for rule in rules {
        let args = json!({"filter": rule, "params": {"table": {"a": "ssd", "b": 1}, "list": ["ssd", 1]}});
        assert_contains(
            &Session::new(&args, nodes()).verdicts(&labelled(pod("p"), "app", "a")).unwrap_err(),
            "optional.of('ssd') cannot be compared with 'ssd'; take the value of an optional with orValue()",
        );
    }
}

#[test]
fn quantities_are_not_compared_as_text() {
    let rules = [
        "node.status.allocatable.cpu >= '16'",
        "node.status.allocatable.cpu > 4",
        "'8Gi' < node.status.capacity[?'memory'].orValue('0')",
        "node.status.?capacity.orValue({}).cpu < '2'",
        "pod.spec.overhead.exists(name, amount, amount > '1')",
        "pod.spec.resources.limits.cpu == '1'",
        "node.status.allocatable.cpu in ['4', '8']",
        "node.status.allocatable[?'cpu'] != node.status.capacity[?'cpu']",
        "pod.spec.containers.all(c, c.resources.requests.cpu < '2')",
        "pod.spec.containers.all(c, c.resources.requests == c.resources.limits)",
        "(pod.spec.containers + pod.spec.initContainers).map(c, c.resources.limits.cpu).max() != ''",
        "pod.spec.containers.sortBy(c, c.resources.limits.cpu)[0].name == 'main'",
        "cel.bind(cpu, pod.spec.hostPID ? '1' : node.status.capacity.cpu, cpu < '2')",
        "pod.spec.volumes.all(v, v.emptyDir.sizeLimit < '1Gi')",
    ];
    assert_refused(
        &rules,
        "write quantity(a).compareTo(quantity(b)), or use an amount such as node.allocatable('cpu')",
    );
    assert_hold(&[
        "quantity(node.status.allocatable.cpu) == quantity('16000m')",
        "pod.spec.containers.all(c, quantity(c.resources.requests.cpu).isLessThan(quantity('10')))",
        "node.status.allocatable[?'nvidia.com/gpu'].orValue('') == '' && pod.spec.overhead == {}",
        "'cpu' in node.status.allocatable && node.status.allocatable.memory.indexOf('Gi') == 2",
    ]);
}

#[test]
fn millicores_do_not_become_cores() {
    let rules = [
        "quantity(node.allocatable('cpu')).isGreaterThan(quantity('8'))",
        "quantity(string(node.allocatable('cpu') - node.requested('cpu'))).isGreaterThan(quantity('8'))",
        "quantity(node.status.allocatable.cpu).sub(node.requested('cpu')).sign() > 0",
    ];
    assert_refused(&rules, "this amount is in millicores");
    assert_refused(&["quantity(node.allocatable('cpu') * 2).sign() > 0"], "quantity(int) is not defined");
    assert_hold(&[
        "quantity(string(node.allocatable('cpu')) + 'm') == quantity('16')",
        "quantity('1Gi').add(node.allocatable('memory')) == quantity('65Gi')",
    ]);
}

#[test]
fn a_near_miss_of_a_field_is_refused() {
    let cases = [
        ("node.spec.?unschedulabel.orValue(false)", "unschedulable"),
        ("!has(pod.spec.nodeselector)", "nodeSelector"),
        ("node.spec.taint.size() == 0", "taints"),
        ("has(pod.spec.HOSTNETWORK)", "hostNetwork"),
        ("pod.spec.containers.all(c, !('resource' in c))", "resources"),
        ("pod.spec.volumes.all(v, !has(v.hostpath))", "hostPath"),
    ];
    for (rule, meant) in cases {
        assert_refused(&[rule], &format!("did you mean '{meant}'?"));
    }
    assert_hold(&[
        "!has(pod.spec.serviceAccount) && !has(pod.status.hostIPs) && !has(pod.status.podIPs)",
        "!has(pod.spec.workloadRef) && !has(pod.spec.schedulingGroup) && !has(node.spec.podPreemptionPolicy)",
        "!has(pod.spec.affinity.nodeAffinity.requiredDuringSchedulingRequiredDuringExecution)",
        "!has(dyn(pod.spec).hostIP)",
    ]);
}

#[test]
fn a_name_that_no_resource_can_have_is_refused() {
    let rules = [
        "node.allocatable('memroy') == 0",
        "node.requested('Memory') == 0",
        "node.status.capacity[?'memroy'].hasValue()",
        "pod.spec.containers.all(c, 'memroy' in c.resources.limits)",
        "pod.spec.overhead.exists(name, name == 'memroy')",
    ];
    assert_refused(&rules, "is not a resource; did you mean 'memory'?");
    assert_refused(&["pod.request('gpu') == 0", "pod.request('hugepages-2MB') == 0"], "is not a resource");
    let by_param = json!({"filter": "pod.request(params.resource) == 0", "params": {"resource": "cpus"}});
    assert_contains(&scene(by_param).refusal(), "did you mean 'cpu'?");
    assert_hold(&[
        "pod.request('ephemeral-storage') + pod.request('hugepages-2Mi') + pod.request('example.com/memroy') == 0",
        "node.allocatable('pods') == 110 && node.allocatable('attachable-volumes-aws-ebs') == 0",
    ]);
}
