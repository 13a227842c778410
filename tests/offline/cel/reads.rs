//! A rule reads no more than it names, and costs no more than it must.

use serde_json::{Value, json};
use wasched_engine::Options;

use super::{PLUGIN, Session, filter, nodes, setup};
use crate::engine::sized;
use crate::scene::{annotated, labelled, node, on, pod};
use crate::support::assert_contains;

#[test]
fn only_a_change_to_the_label_that_is_named_causes_a_call() {
    let rules = [
        "'disk' in node.metadata.labels",
        "has(node.metadata.labels.disk)",
        "node.metadata.labels[?'disk'].hasValue()",
        "node.?metadata.?labels.?disk.hasValue()",
        "params.key in node.metadata.labels && node.metadata.labels[params.key] != ''",
        "pod.metadata.annotations.key in node.metadata.labels",
        "cel.bind(labels, node.metadata.labels, ['disk'].all(key, key in labels))",
    ];
    for rule in rules {
        let mut session = Session::new(&json!({"filter": rule, "params": {"key": "disk"}}), nodes());
        let first = annotated(pod("first"), "key", "disk");
        assert_eq!(session.passing(&first), [0, 1, 3, 4], "{rule}");

        session.apply(annotated(labelled(node("n2"), "rack", "r1"), "note", "x"));
        session.apply(on(sized("resident", 1, 0), "n0"));
        let second = annotated(annotated(labelled(sized("second", 2, 0), "app", "b"), "key", "disk"), "other", "x");
        assert_eq!(session.passing(&second), [0, 1, 3, 4], "{rule}");
        assert_eq!(session.filter_stats().calls, 1, "{rule}");

        session.apply(labelled(node("n2"), "disk", "ssd"));
        assert_eq!(session.passing(&second), [0, 1, 2, 3, 4], "{rule}");
        assert_eq!(session.filter_stats().partial_calls, 1, "{rule}");
    }
}

#[test]
fn a_rule_that_the_pod_settles_reads_no_node() {
    let rule = "cel.bind(used, node.requested('cpu'),
        !has(pod.metadata.labels.picky) || used == 0 && has(node.metadata.labels.disk))";
    let mut session = Session::new(&filter(rule), nodes());
    assert_eq!(session.passing(&pod("a")).len(), 6);
    session.apply(node("n0"));
    session.apply(on(sized("resident", 1, 0), "n1"));
    assert_eq!(session.passing(&pod("b")).len(), 6);
    assert_eq!(session.filter_stats().calls, 1);
    assert_eq!(session.passing(&labelled(pod("c"), "picky", "yes")), [3, 4]);
}

#[test]
fn a_tenant_reads_what_it_is_granted_and_no_more() {
    let as_tenant = |rule: &str| {
        let mut setup = setup(&filter(rule));
        setup.access.namespace = Some("t1".into());
        setup.access.node_fields = Some(vec!["/metadata/annotations/open".into()]);
        setup
    };
    let granted = "node.metadata.name != 'n0' && size(node.metadata.labels) > 0 && size(node.spec.taints) == 0 &&
        node.requested('cpu') < node.allocatable('cpu') && !has(node.metadata.annotations.open) &&
        has(node.metadata) && has(node.spec) && 'status' in node && !(has(node.spec) && has(node.spec.taints))";
    assert_eq!(Session::with(as_tenant(granted), Options::default(), nodes()).passing(&pod("p")), [1, 3, 4]);

    for (rule, field) in
        [("size(node.metadata.annotations) > 0", "/metadata/annotations"), ("size(node) > 0", "/apiVersion")]
    {
        assert_contains(&PLUGIN.validate(&as_tenant(rule)).err().unwrap().to_string(), field);
    }

    let mut session =
        Session::with(as_tenant("!(pod.metadata.name in node.metadata.annotations)"), Options::default(), nodes());
    assert_eq!(session.passing(&pod("open")).len(), 6);
    assert_contains(&session.verdicts(&pod("closed")).unwrap_err(), "not granted the node field");
}

/// The fuel of each of three calls, of which the first has to derive the program.
fn fuel(args: &Value, fleet: usize) -> [u64; 3] {
    let zoned = |index| labelled(node(&format!("n{index}")), "zone", ["a", "b", "c"][index % 3]);
    let mut session = Session::with(setup(args), Options { reuse: false, ..Options::default() }, (0..fleet).map(zoned));
    [(); 3].map(|()| {
        let before = session.scheduler.stats().map(|(.., stats)| stats.fuel).sum::<u64>();
        session.passing(&pod("p"));
        session.filter_stats().fuel - before
    })
}

#[test]
fn a_call_takes_the_same_fuel_whether_or_not_the_program_was_kept() {
    let [first, second, third] = fuel(&filter("node.metadata.labels.zone.matches('^[ab]$')"), 30);
    assert!(first > 0);
    assert_eq!([second, third], [first; 2]);
}

#[test]
fn a_call_neither_parses_nor_evaluates_for_each_node() {
    let simple = "node.metadata.labels.zone == 'a'";
    let cost = |rule: &str, fleet| fuel(&filter(rule), fleet)[0];

    // Parsing 500 terms takes millions; they fold away, and the call only passes over their text.
    let long = format!("{simple} && [{}].size() > 0", "1 + 1, ".repeat(500));
    assert!(cost(&long, 30) < cost(simple, 30) + 100_000);

    // The same three parts, among ten times the nodes: the heavier rule adds the same, but for the allocator.
    let heavy = format!("lists.range(200).all(i, i >= 0) && {simple}");
    let added = [30, 300].map(|fleet| cost(&heavy, fleet) - cost(simple, fleet));
    assert!(added[0] > 100_000 && added[0].abs_diff(added[1]) < 1000, "{added:?}");
}

#[test]
fn a_pattern_is_compiled_once_in_a_call() {
    // Matching the empty string costs next to nothing, and compiling 2,000 states much.
    let cost = |pattern: &str, fleet| {
        fuel(&filter(&format!("node.metadata.name.substring(0, 0).matches('{pattern}')")), fleet)[0]
    };
    let added = [10, 100].map(|fleet| cost("a{1000}b{1000}", fleet) - cost("a", fleet));
    assert!(added[1] < 2 * added[0], "{added:?}");
}
