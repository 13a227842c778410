//! Reading one field of an object by JSON Pointer.
//!
//! Objects keep their JSON as text, at about a tenth of the memory of a parsed tree. A read skips through that text.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Object, kind};

const MAX_POINTER_BYTES: usize = 1024;

/// A parsed pointer. Fields that objects hold in typed form have variants of their own, and need no scan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Field {
    Name,
    Namespace,
    NodeName,
    Label(Arc<str>),
    Annotation(Arc<str>),
    Path(Arc<[String]>),
    /// A pod's effective request for a resource. No pointer leads to it, but it is cached as fields are.
    Request(Arc<str>),
    /// Another field, read so that a string keeps its quotes.
    Json(Arc<Field>),
}

impl Field {
    pub fn parse(pointer: &str) -> Result<Self, String> {
        if pointer.len() > MAX_POINTER_BYTES {
            return Err(format!("a JSON Pointer of {} bytes is longer than {MAX_POINTER_BYTES}", pointer.len()));
        }
        let path =
            pointer.strip_prefix('/').ok_or_else(|| format!("JSON Pointer {pointer:?} must start with \"/\""))?;
        let segments: Vec<String> = path.split('/').map(unescape).collect();
        Ok(match segments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["metadata", "name"] => Self::Name,
            ["metadata", "namespace"] => Self::Namespace,
            ["metadata", "labels", key] => Self::Label(key.into()),
            ["metadata", "annotations", key] => Self::Annotation(key.into()),
            ["spec", "nodeName"] => Self::NodeName,
            _ => Self::Path(segments.into()),
        })
    }

    /// The same field, read so that a string keeps its quotes.
    pub fn quoted(self) -> Self {
        Self::Json(Arc::new(self))
    }

    /// The unescaped segments of the pointer.
    pub fn segments(&self) -> Vec<&str> {
        match self {
            Self::Name => vec!["metadata", "name"],
            Self::Namespace => vec!["metadata", "namespace"],
            Self::NodeName => vec!["spec", "nodeName"],
            Self::Label(key) => vec!["metadata", "labels", key],
            Self::Annotation(key) => vec!["metadata", "annotations", key],
            Self::Request(_) => Vec::new(),
            Self::Json(field) => field.segments(),
            Self::Path(segments) => segments.iter().map(String::as_str).collect(),
        }
    }

    /// A string as itself, and any other value as JSON.
    pub fn read<'a>(&self, object: &'a Object) -> Option<Cow<'a, str>> {
        let typed = match self {
            Self::Name => Some(object.name()),
            Self::Namespace => Some(object.namespace()).filter(|namespace| !namespace.is_empty()),
            Self::NodeName if may_hide_node_name(object) => {
                return walk(object.text(), &["spec", "nodeName"].map(String::from));
            }
            Self::NodeName => object.node_name(),
            Self::Label(key) => object.labels().get(key),
            Self::Annotation(key) => object.annotations().get(key),
            Self::Request(resource) => return Some(object.pod().requests.get(resource).to_string().into()),
            Self::Path(segments) => return json_at(object, segments).map(unquote),
            Self::Json(field) => return field.read_json(object),
        };
        typed.map(Cow::Borrowed)
    }

    fn read_json<'a>(&self, object: &'a Object) -> Option<Cow<'a, str>> {
        match self {
            Self::Path(segments) => json_at(object, segments),
            Self::NodeName if may_hide_node_name(object) => self.read(object),
            _ => self.read(object).map(|text| serde_json::Value::from(text).to_string().into()),
        }
    }

    /// Whether a read may have to search the object's text.
    pub fn is_in_text(&self) -> bool {
        match self {
            Self::Json(field) => field.is_in_text(),
            _ => matches!(self, Self::Path(_)),
        }
    }

    /// Roughly the number of short string comparisons in one read.
    pub fn weight(&self) -> usize {
        if self.is_in_text() { 16 } else { 2 }
    }
}

fn unescape(segment: &str) -> String {
    if segment.contains('~') { segment.replace("~1", "/").replace("~0", "~") } else { segment.to_owned() }
}

fn json_at<'a>(object: &'a Object, segments: &[String]) -> Option<Cow<'a, str>> {
    // The node's name is kept apart from the text, and belongs inside this one value.
    if segments == ["spec"] && object.node_name().is_some() {
        return Some(object.to_json()["spec"].to_string().into());
    }
    if lacks_a_key(object.text(), segments) { None } else { walk(object.text(), segments) }
}

/// A custom resource's `spec.nodeName` need not be a string, and then it stays in the text.
fn may_hide_node_name(object: &Object) -> bool {
    object.node_name().is_none() && object.kind() != kind::POD
}

/// Most fields that plugins look for are absent, and searching the text shows that far sooner than parsing it.
fn lacks_a_key(json: &str, segments: &[String]) -> bool {
    let is_word = |key: &&String| key.bytes().all(|byte| byte.is_ascii_alphabetic());
    segments.iter().skip(1).rev().filter(is_word).any(|key| !json.contains(key.as_str()))
}

fn walk<'a>(json: &'a str, segments: &[String]) -> Option<Cow<'a, str>> {
    let plain = segments.iter().take_while(|segment| *segment != "*").count();
    let json = descend(json, &segments[..plain])?;
    let Some((star, rest)) = segments[plain..].split_first() else { return (json != "null").then_some(json.into()) };
    if !json.starts_with('[') {
        return walk(descend(json, std::slice::from_ref(star))?, rest);
    }
    let elements: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    let found: Vec<_> = elements.iter().map(|element| walk(element.get(), rest)).collect();
    let parts: Vec<&str> = found.iter().map(|part| part.as_deref().unwrap_or("null")).collect();
    found.iter().any(Option::is_some).then(|| format!("[{}]", parts.join(",")).into())
}

/// The value that keys and indexes lead to. The text after it is not looked at.
fn descend<'a>(json: &'a str, segments: &[String]) -> Option<&'a str> {
    if segments.is_empty() {
        return Some(json);
    }
    let mut found = None;
    // The parser fails on the members that are left unread, by when `found` is set.
    let _ = Descent { segments, found: &mut found }.deserialize(&mut serde_json::Deserializer::from_str(json));
    found
}

fn unquote(json: Cow<'_, str>) -> Cow<'_, str> {
    match json {
        Cow::Borrowed(text) => serde_json::from_str::<Text>(text).map_or(json, |text| text.0),
        array => array,
    }
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Skips to the member that the first segment names, and goes on into it with the others.
struct Descent<'s, 'de> {
    segments: &'s [String],
    found: &'s mut Option<&'de str>,
}

impl<'de> DeserializeSeed<'de> for Descent<'_, 'de> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if !self.segments.is_empty() {
            return deserializer.deserialize_any(self);
        }
        *self.found = Some(<&RawValue>::deserialize(deserializer)?.get());
        Ok(())
    }
}

impl<'de> Visitor<'de> for Descent<'_, 'de> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            if key == self.segments[0] {
                return map.next_value_seed(Descent { segments: &self.segments[1..], found: self.found });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<(), A::Error> {
        let segment = &self.segments[0];
        let Some(index) = segment.parse::<usize>().ok().filter(|index| index.to_string() == *segment) else {
            return Ok(());
        };
        for _ in 0..index {
            if seq.next_element::<IgnoredAny>()?.is_none() {
                return Ok(());
            }
        }
        seq.next_element_seed(Descent { segments: &self.segments[1..], found: self.found }).map(drop)
    }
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
        Field::parse(pointer).unwrap().read(object).map(Cow::into_owned)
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
        let json = |pointer| Field::parse(pointer).unwrap().quoted().read(&object).map(Cow::into_owned);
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
