use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

fn widget(spec: &Value) -> Object {
    let metadata = json!({"name": "w", "labels": {"a/b": "c"}});
    Object::from_json(json!({"apiVersion": "x.io/v1", "kind": "Widget", "metadata": metadata, "spec": spec})).unwrap()
}

fn read(object: &Object, pointer: &str) -> Option<String> {
    object.read_field(&Field::parse(pointer).unwrap()).map(Cow::into_owned)
}

#[test]
fn pointers_reach_keys_indexes_and_every_element() {
    let object = widget(&json!({"nodeName": "n", "q\"~": "a\nb", "ports": [{"n": 1}, {}, {"n": "x"}]}));
    let cases = [
        ("/metadata/labels/a~1b", Some("c")),
        ("/metadata/namespace", None),
        ("/spec/nodeName", Some("n")),
        ("/spec/q\"~0", Some("a\nb")),
        ("/spec/ports/0", Some(r#"{"n":1}"#)),
        ("/spec/ports/00", None),
        ("/spec/ports/3", None),
        ("/spec/ports/*/n", Some(r#"[1,null,"x"]"#)),
        ("/spec/ports/*/m", None),
        ("/spec/*", None),
        ("/kind/0", None),
    ];
    for (pointer, expected) in cases {
        assert_eq!(read(&object, pointer).as_deref(), expected, "{pointer}");
    }
    assert!(read(&object, "/spec").unwrap().contains(r#""nodeName":"n""#));
    assert_eq!(read(&widget(&json!({"nodeName": ["a"]})), "/spec/nodeName").as_deref(), Some(r#"["a"]"#));
    assert!(Field::parse("spec").is_err());
}

#[test]
fn json_tells_a_string_from_the_value_that_it_spells() {
    let object = widget(&json!({"nodeName": "n", "text": "8", "number": 8}));
    let json = |pointer| object.read_field(&Field::parse(pointer).unwrap().quoted()).map(Cow::into_owned);
    assert_eq!(json("/spec/text").as_deref(), Some(r#""8""#));
    assert_eq!(json("/spec/number").as_deref(), Some("8"));
    assert_eq!(json("/spec/nodeName").as_deref(), Some(r#""n""#));
    assert_eq!(json("/metadata/labels/a~1b").as_deref(), Some(r#""c""#));
    assert_eq!(json("/metadata/labels/other"), None);
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![any::<i32>().prop_map(Value::from), "[a\"\\\\é\n]{0,3}".prop_map(Value::from)];
    leaf.prop_recursive(3, 20, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec(("[01a/~]", inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn reads_agree_with_serde_json(spec in any_json(), pointer in "(/([01a]|~0|~1)){0,3}") {
        let expected = spec.pointer(&pointer).map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned));
        prop_assert_eq!(read(&widget(&spec), &format!("/spec{pointer}")), expected);
    }
}

#[test]
fn an_error_names_the_field_and_its_value() {
    let spec = json!({"containers": [{"name": "c", "resources": {"requests": {"memory": "2GB"}}}]});
    let error = Object::from_json(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}));
    let text = error.unwrap_err().to_string();
    assert!(text.starts_with(r#"spec.containers[0].resources.requests.memory is "2GB": not a quantity"#), "{text}");
}

#[test]
fn the_replica_sets_of_a_deployment_are_one_workload() {
    let workload = |kind: &str, name: &str| {
        let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "u", "controller": true});
        let owners = Vec::from_iter(Some(owner).filter(|_| !kind.is_empty()));
        let metadata = json!({"name": "p", "labels": {"pod-template-hash": "5d4"}, "ownerReferences": owners});
        let pod = Object::from_json(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})).unwrap();
        let (kind, name) = pod.workload();
        format!("{kind}/{name}")
    };
    assert_eq!(workload("ReplicaSet", "web-5d4"), "Deployment.apps/web");
    assert_eq!(workload("ReplicaSet", "web"), "ReplicaSet.apps/web");
    assert_eq!(workload("StatefulSet", "db-5d4"), "StatefulSet.apps/db-5d4");
    assert_eq!(workload("", ""), "Pod/p");
}

#[test]
fn a_placed_pod_equals_the_one_that_the_server_sends_back() {
    let pod =
        |spec| Object::from_json(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}));
    assert_eq!(pod(json!({})).unwrap().on_node(Some("a")), pod(json!({"nodeName": "a"})).unwrap());
}
