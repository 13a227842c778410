//! What a rule answers: verdicts, scores, details and failures.

use serde_json::json;

use super::{Session, filter, nodes, scene};
use crate::engine::sized;
use crate::scene::{annotated, labelled, node, nodes_of, on, pod};
use crate::support::assert_contains;

#[test]
fn a_filter_rejects_with_its_reason_and_shows_what_it_read() {
    let rule = "node.metadata.labels[?'disk'] == pod.metadata.annotations[?'example.com/disk']";
    let pod = annotated(pod("p"), "example.com/disk", "ssd");
    let explained =
        scene(json!({"filter": rule, "reason": "node(s) had another disk"})).with(nodes()).explain(pod.clone());
    assert_eq!(explained.feasible(), ["n0", "n3"]);
    assert_eq!(explained.reason("n1"), "node(s) had another disk");
    let wanted = "pod.metadata.annotations['example.com/disk'] is 'ssd'";
    assert_eq!(explained.detail("n4"), format!("node.metadata.labels['disk'] is 'hdd', {wanted}"));
    assert_eq!(explained.detail("n5"), format!("node.metadata.labels['disk'] is absent, {wanted}"));

    let explained = scene(filter("false")).with(nodes()).explain(pod);
    assert_contains(explained.summary(), "6 node(s) didn't match the policy's filter expression");
}

#[test]
fn what_kubernetes_leaves_out_is_absent_or_empty() {
    let rules = [
        "!('k' in node.metadata.labels) && !has(pod.metadata.annotations.x) && !has(node.metadata.labels)",
        "size(node.metadata.labels) == 0 && pod.metadata.annotations.all(key, false)",
        "!node.spec.taints.exists(taint, taint.effect == 'NoSchedule') && !has(node.spec.taints)",
        "!has(pod.spec.affinity.podAntiAffinity) && !node.spec.?unschedulable.orValue(false)",
        "pod.spec.containers.all(c, !('nvidia.com/gpu' in c.resources.limits) && !has(c.securityContext.privileged))",
        "pod.request('example.com/none') + node.allocatable('example.com/none') + node.requested('cpu') == 0",
        "size(params) == 0",
        "!pod.spec.hostNetwork && !has(pod.spec.hostNetwork) && !node.spec.unschedulable",
        "pod.spec.priorityClassName == '' && !pod.spec.?priorityClassName.hasValue() && node.metadata.generation == 0",
        "node.status.nodeInfo.kubeletVersion == '' && pod.spec.containers.all(c, !c.tty && c.workingDir == '')",
    ];
    for rule in rules {
        assert_eq!(Session::new(&filter(rule), [node("bare")]).passing(&pod("p")), [0], "{rule}");
    }
}

#[test]
fn a_scalar_in_an_item_of_a_list_reads_as_zero_too() {
    let mut tainted = node("n");
    tainted["spec"] = json!({"taints": [{"key": "busy", "effect": "PreferNoSchedule"}], "unschedulable": null});
    let mut serving = pod("p");
    serving["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80}]);
    serving["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let rules = [
        "!node.spec.taints.exists(t, t.value == 'gpu') && !has(node.spec.taints[0].value) && !node.spec.unschedulable",
        "(pod.spec.containers + pod.spec.initContainers).all(c, c.ports[0].hostPort == 0)",
        "!pod.spec.volumes.exists(v, v.persistentVolumeClaim.readOnly || v.emptyDir.medium == 'Memory')",
    ];
    for rule in rules {
        assert_eq!(Session::new(&filter(rule), [tainted.clone()]).passing(&serving), [0], "{rule}");
    }
}

#[test]
fn a_field_that_is_unset_rather_than_zero_stays_missing() {
    let cases = [
        ("pod.spec.hostUsers", "hostUsers"),
        ("pod.spec.runtimeClassName == ''", "runtimeClassName"),
        ("pod.spec.containers[0].securityContext.runAsUser == 0", "runAsUser"),
        ("node.metadata.annotations.note == ''", "note"),
        ("node.status.capacity.cpu == ''", "cpu"),
    ];
    for (rule, key) in cases {
        let failure = Session::new(&filter(rule), [node("bare")]).verdicts(&pod("p")).unwrap_err();
        assert_contains(&failure, "for node bare");
        assert_contains(&failure, &format!("no such key '{key}'"));
    }
}

#[test]
fn fields_have_the_types_that_an_api_server_gives_them() {
    let mut odd = labelled(labelled(labelled(node("n"), "count", "8"), "0", "zero"), "*", "star");
    odd["spec"] = json!({"later": {"text": "8", "number": 8, "half": 0.5, "list": ["a"], "map": {"0": "b", "*": "c"}}});
    let rules = [
        "node.metadata.labels.count == '8' && node.spec.later.text == '8' && node.spec.later.number == 8",
        "node.spec.later.text != 8 && node.spec.later.number % 5 == 3 && node.spec.later.half * 2.0 == 1.0",
        "node.metadata.labels['0'] == 'zero' && node.metadata.labels['*'] == 'star'",
        "node.spec.later.map['0'] + node.spec.later.map['*'] + node.spec.later.list[0] == 'bca'",
        "!node.spec.later.list[?'0'].hasValue() && !node.spec.later.list[?'*'].hasValue()",
        // The manifest has the number 2.
        "pod.spec.containers[0].resources.requests.cpu + '' == '2' && pod.request('cpu') == 2000",
        "pod.spec.priority == 7",
        "[node].all(n, n.kind == 'Node' && n.metadata.name == 'n' && int(n.status.allocatable.pods) == 110)",
    ];
    for rule in rules {
        assert_eq!(Session::new(&filter(rule), [odd.clone()]).passing(&sized("p", 2, 7)), [0], "{rule}");
    }
}

#[test]
fn preemption_may_help_only_where_the_evaluation_read_what_is_requested() {
    let rule = "'disk' in node.metadata.labels && node.requested('cpu') + pod.request('cpu') <= 4000";
    let full = ["n0", "n2"].map(|name| on(sized(&format!("on-{name}"), 3, 0), name));
    let verdicts = Session::new(&filter(rule), nodes().into_iter().chain(full.clone())).verdicts(&sized("p", 2, 0));
    assert_eq!(verdicts.unwrap(), [Some(true), None, Some(false), None, None, Some(false)]);

    let [n0, _, n2, ..] = &nodes()[..] else { unreachable!() };
    let explained = scene(filter(rule)).with([n0.clone(), n2.clone()]).with(full).explain(sized("p", 2, 100));
    assert_eq!(explained.victims(), ["t1/on-n0"]);
    assert_contains(explained.detail("n0"), "node.requested('cpu') is 3000, pod.request('cpu') is 2000");
}

#[test]
fn a_burst_of_pods_sees_each_placement() {
    let rule = filter("node.metadata.name == 'n4' && node.requested('pods') < 2");
    let placed = scene(rule).with(nodes()).schedule(&["a", "b", "c"].map(pod));
    assert_eq!(nodes_of(&placed), ["n4", "n4", "-"]);
}

#[test]
fn a_score_is_a_number_from_0_to_100_and_a_double_is_rounded() {
    let scores = |rule: &str| {
        let args = json!({"score": rule, "params": {"ssd": 100, "hdd": 12.5}});
        Session::new(&args, nodes()).scores(&pod("p"))
    };
    let by_disk = "params[?node.metadata.labels[?'disk'].orValue('')].orValue(0)";
    assert_eq!(scores(by_disk).unwrap(), [100, 13, 0, 100, 13, 0]);
    assert_eq!(scores("100.4").unwrap(), [100; 6]);
    assert_eq!(scores("7u").unwrap(), [7; 6]);
    for (wrong, shown) in [("101", "101"), ("-1", "-1"), ("100.5", "100.5"), ("0.0 / 0.0", "NaN"), ("'5'", "'5'")] {
        let failure = scores(&format!("node.metadata.name == 'n3' ? {wrong} : 0")).unwrap_err();
        assert_contains(&failure, &format!("node n3: the result must be a number from 0 to 100, and is {shown}"));
    }
}

#[test]
fn a_failure_names_the_node_and_the_missing_key() {
    let failure = |rule| Session::new(&filter(rule), nodes()).verdicts(&pod("p")).unwrap_err();
    assert_contains(
        &failure("node.metadata.labels['disk'] == 'ssd'"),
        "filter failed for node n2: line 1, column 21, in `node.metadata.labels['disk']`: no such key 'disk'; \
         where it may be absent, write a.?key.orValue(default)",
    );
    assert_contains(&failure("dyn(node.metadata.name)"), "node n0: the result must be a bool, and is 'n0'");
    assert_contains(&failure("node.allocatable(dyn(1)) > 0"), "the name of a resource must be a string");
    assert_contains(&failure("1 / node.requested('cpu') > 0"), "in `1 / node.requested('cpu')`: division by zero");
    assert_contains(&failure("lists.range(2000).all(a, lists.range(2000).all(b, true))"), "more than 1000000 steps");
}
