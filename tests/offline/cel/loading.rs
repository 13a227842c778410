//! What is refused when a policy loads, and what the plugin says of itself.

use serde_json::{Value, json};
use wasched_sandbox::Hook;

use super::{PLUGIN, Session, filter, nodes, scene, setup};
use crate::scene::pod;
use crate::support::{assert_contains, stderr, wasched};

#[test]
fn bad_arguments_are_refused_with_the_place() {
    let cases = [
        (json!({}), "at least one of `filter` and `score` is required"),
        (json!({"filtre": "true", "score": "1"}), "unknown field `filtre`"),
        (json!({"filter": null, "score": "1"}), "quote an expression that starts with `!`"),
        (json!({"score": "1", "param": {}}), "unknown field `param`; did you mean `params`?"),
        (json!({"score": "1", "weight": 2}), "unknown field `weight`; the fields are filter, reason, score, params"),
        (json!({"score": [1]}), "score: it must be a string"),
        (json!({"score": true}), "the result must be int or uint or double, and is bool"),
        (json!({"filter": 1}), "the result must be bool, and is int"),
        (json!({"filter": true, "reason": 1}), "reason: it must be a string"),
        (json!({"filter": "true", "reason": " "}), "reason: it must not be empty"),
        (json!({"filter": "true", "params": [1]}), "params: it must be a map"),
        (filter(""), "filter: the expression is empty"),
        (filter("true &&\n  (1 < 2"), "filter: line 2, column 9, in `(1 < 2`: expected `)`, but the expression ends"),
        (
            filter("has(node.metdata.name)"),
            "column 10, in `node.metdata`: node has no field 'metdata'; did you mean 'metadata'?",
        ),
        (
            filter("node.metadata.lables.a == ''"),
            "filter: line 1, column 15, in `node.metadata.lables`: metadata has no field 'lables'; \
             did you mean 'labels'?",
        ),
        (filter("node.spec.taints.all(t, t.efect == '')"), "did you mean 'effect'?"),
        (filter("node.metadata.name"), "the result must be bool, and is string"),
        (filter("node.metadata.labels.cores > 4"), "string > int is not defined"),
        (filter("node.metadata.labels.topology.kubernetes.io/zone == 'a'"), "labels['topology.kubernetes.io/zone']"),
        (filter("node.status.capacity.nvidia.com/gpu != ''"), "capacity['nvidia.com/gpu']"),
        (filter("pod.requested('cpu') > 0"), "there is node.requested(string)"),
        (filter("node.metadata.name.matches('(')"), "column 28, in `'('`: '(' is not a regular expression"),
        (
            json!({"score": "pod.request('cpu') > 0"}),
            "score: line 1, column 1, in `pod.request('cpu') > 0`: the result must",
        ),
        (json!({"score": "params.wieght", "params": {"weight": 1}}), "no such key 'wieght'; did you mean 'weight'?"),
    ];
    for (args, part) in cases {
        assert_contains(&scene(args).refusal(), part);
    }
}

#[test]
fn a_rule_has_only_the_hooks_that_it_has_expressions_for() {
    let hooks = |args: Value| {
        let described = PLUGIN.described(&setup(&args)).unwrap();
        [Hook::Filter, Hook::Score].map(|hook| described.has(hook))
    };
    assert_eq!(hooks(filter("true")), [true, false]);
    assert_eq!(hooks(json!({"filter": "true", "score": "1"})), [true, true]);
    assert_eq!(hooks(json!({"score": "1"})), [false, true]);

    let refused_scorers = [
        json!({"score": "1 +"}),
        json!({"score": null}),
        json!({"score": 50, "params": []}),
        json!({"score": "50", "param": {}}),
        json!({"score": "50", "Params": {"zone": "a"}}),
        json!({"score": "50", "weight": 2}),
    ];
    for args in refused_scorers {
        assert_eq!(hooks(args.clone()), [false, true], "{args}");
        scene(args).refusal();
    }

    // These may have been meant to filter, so they must hold pods while they are refused.
    let possible_filters = [
        json!({}),
        json!({"score": "1", "filter": null}),
        json!({"score": "1", "filtre": "true"}),
        json!({"score": "1", "Filters": {}}),
        json!({"score": "1", "reasons": 1}),
        json!({"score": "1", "predicate": "true"}),
        json!({"score": "1", "require": false}),
        json!({"score": "1", "where": null}),
        json!({"score": "1", "rules": ["true"]}),
        json!({"score": "1", "match": {"expression": "true"}}),
        json!({"score": "1", "param": "true"}),
    ];
    for args in possible_filters {
        assert_eq!(hooks(args.clone()), [true, true], "{args}");
        scene(args).refusal();
    }
}

#[test]
fn a_bool_or_a_number_is_the_expression_that_it_spells() {
    let session = |args: Value| Session::new(&args, nodes());
    assert_eq!(session(json!({"filter": true})).passing(&pod("p")).len(), 6);
    assert_eq!(session(json!({"filter": false})).passing(&pod("p")).len(), 0);
    assert_eq!(session(json!({"score": 50})).scores(&pod("p")).unwrap(), [50; 6]);
    assert_eq!(session(json!({"score": 12.5})).scores(&pod("p")).unwrap(), [13; 6]);
}

#[test]
fn the_description_has_the_arguments_and_the_fields_that_are_named() {
    let args = json!({
        "filter": "has(node.spec.providerID) && node.metadata.annotations[params.key] == node.metadata.labels.a",
        "score": "size(node.status.images[0].names) + size(node.metadata.annotations[pod.metadata.name])",
        "params": {"key": "a/b"},
    });
    let plugin = PLUGIN.validate(&setup(&args)).unwrap();
    let description = plugin.description();
    assert_eq!(description.name.as_deref(), Some("cel"));
    assert_eq!(
        Vec::from_iter(&description.node_fields),
        ["/metadata/annotations/a~1b", "/spec/providerID", "/status/images"]
    );
    let properties = &description.arguments.as_ref().unwrap()["properties"];
    assert!(["filter", "reason", "score", "params"].iter().all(|name| properties[name]["description"].is_string()));
    assert_eq!(scene(filter("false")).with(nodes()).explain(pod("p")).reason("n0"), properties["reason"]["default"]);
}

#[test]
fn a_tenant_is_told_at_load_of_a_field_that_it_may_not_read() {
    let policy = json!({
        "apiVersion": "wasched.io/v1alpha1",
        "kind": "SchedulingPolicy",
        "metadata": {"name": "rule", "namespace": "t1"},
        "spec": {"source": "builtin://cel", "args": filter("pod.metadata.name == 'p' || has(node.spec.providerID)")},
    });
    let objects = Value::from_iter(nodes().into_iter().chain([pod("p"), policy]));
    assert_contains(
        &stderr(wasched().args(["schedule", "-f", "-"]).write_stdin(objects.to_string()), 2),
        "/spec/providerID",
    );
}

/// A guest has 64 KiB of stack, and overflowing it would be a trap and not a message.
#[test]
fn the_deepest_expressions_fit_on_the_stack() {
    let pattern = format!("{}n{}", "(".repeat(11), ")*".repeat(11));
    let deep_value = format!("[node.metadata.name]{}", ".map(x, [[[[[[[[[[[x]]]]]]]]]]])".repeat(4));
    let cores = [
        format!("node.metadata.name.matches('{pattern}')"),
        "size(pod.spec.containers.sortBy(c, c.name)) < size([params.deep, pod.spec])".to_owned(),
        format!("'%s'.format({deep_value}) != ''"),
    ];
    let wrappers = [
        ("(", ")"),
        ("dyn(", ")"),
        ("[1].all(x, ", ")"),
        ("[1].map(x, ", ")[0]"),
        ("{1: ", "}[1]"),
        ("cel.bind(x, ", ", x)"),
        ("optional.of(1).optMap(x, ", ").value()"),
        ("pod.metadata.labels[?string(", ")] == optional.none()"),
        ("false || true && true == (", ")"),
        ("pod.kind == '' ? false : ", ""),
    ];
    let deep = (0..31).fold(json!(1), |inner, _| json!({"a": inner}));
    for (before, after) in wrappers {
        for core in &cores {
            let args = |depth| {
                let rule = format!("{}{core}{}", before.repeat(depth), after.repeat(depth));
                json!({"filter": rule, "params": {"deep": deep}})
            };
            let depths = Vec::from_iter(0..50);
            let first_refused = depths.partition_point(|&depth| PLUGIN.validate(&setup(&args(depth))).is_ok());
            for depth in [first_refused, 200] {
                assert_contains(&scene(args(depth)).refusal(), "the expression is nested more than 48 deep");
            }
            assert_eq!(
                Session::new(&args(first_refused - 1), nodes()).passing(&pod("p")).len(),
                6,
                "{before}{core}{after}"
            );
        }
    }
}
