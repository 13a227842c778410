//! Reads an object's fields by JSON Pointer: from the decoded fields where it can, and otherwise from the JSON text.

use std::borrow::Cow;

use super::{Object, kind};
use crate::field::{Field, lacks_a_key, unquote, walk};

impl Object {
    /// A field by JSON Pointer, as plugins read it: a string as itself, and any other value as JSON.
    pub fn field(&self, pointer: &str) -> Option<Cow<'_, str>> {
        self.read_field(&Field::parse(pointer).ok()?)
    }

    /// As [`field`](Self::field), for a pointer that is already parsed.
    pub(crate) fn read_field(&self, field: &Field) -> Option<Cow<'_, str>> {
        let typed = match field {
            Field::Name => Some(self.name()),
            Field::Namespace => Some(self.namespace()).filter(|namespace| !namespace.is_empty()),
            Field::NodeName if may_hide_node_name(self) => {
                return walk(self.text(), &["spec", "nodeName"].map(String::from));
            }
            Field::NodeName => self.node_name(),
            Field::Label(key) => self.labels().get(key),
            Field::Annotation(key) => self.annotations().get(key),
            Field::Request(resource) => return Some(self.pod().requests.get(resource).to_string().into()),
            Field::Path(segments) => return json_at(self, segments).map(unquote),
            Field::Json(field) => return self.read_field_as_json(field),
        };
        typed.map(Cow::Borrowed)
    }

    fn read_field_as_json(&self, field: &Field) -> Option<Cow<'_, str>> {
        match field {
            Field::Path(segments) => json_at(self, segments),
            Field::NodeName if may_hide_node_name(self) => self.read_field(field),
            _ => self.read_field(field).map(|text| serde_json::Value::from(text).to_string().into()),
        }
    }
}

fn json_at<'a>(object: &'a Object, segments: &[String]) -> Option<Cow<'a, str>> {
    // `spec.nodeName` is stored outside the text, and must be put back when the whole `spec` is read.
    if segments == ["spec"] && object.node_name().is_some() {
        return Some(object.to_json()["spec"].to_string().into());
    }
    if lacks_a_key(object.text(), segments) { None } else { walk(object.text(), segments) }
}

/// A custom resource's `spec.nodeName` need not be a string, and then it stays in the text.
fn may_hide_node_name(object: &Object) -> bool {
    object.node_name().is_none() && object.kind() != kind::POD
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn widget(spec: &Value) -> Object {
        let metadata = json!({"name": "w", "labels": {"a/b": "c"}});
        Object::from_json(json!({"apiVersion": "x.io/v1", "kind": "Widget", "metadata": metadata, "spec": spec}))
            .unwrap()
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
}
