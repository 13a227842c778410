//! The JSON tree into which an incoming object is parsed, so that it can be shrunk and decoded.
//!
//! Unlike a `serde_json::Value` it borrows its strings from the text, so parsing allocates only for arrays and objects.
//! It prints byte for byte as the `Value` would.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::ops::Index;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};

/// A JSON value. Indexing by a key that is absent gives null.
#[allow(missing_docs, reason = "the variants are JSON's own")]
#[derive(Debug, PartialEq)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(Number),
    String(Text<'a>),
    Array(Vec<Json<'a>>),
    Object(Members<'a>),
}

/// A string or a key. It is borrowed only if it had no escapes in the JSON text, so a borrowed one is printed without
/// escaping.
#[derive(Debug, PartialEq)]
pub struct Text<'a>(pub(crate) Cow<'a, str>);

/// The members of an object, sorted by key, with no key twice.
#[derive(Debug, Default, PartialEq)]
pub struct Members<'a>(Vec<(Text<'a>, Json<'a>)>);

impl<'a> Members<'a> {
    /// Of two members with the same key, the later one counts.
    pub(crate) fn new(mut members: Vec<(Text<'a>, Json<'a>)>) -> Self {
        members.sort_by(|(left, _), (right, _)| left.order(right));
        members.dedup_by(|later, earlier| {
            let is_repeat = later.0 == earlier.0;
            if is_repeat {
                std::mem::swap(later, earlier);
            }
            is_repeat
        });
        Self(members)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Json<'a>)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

impl<'a> Json<'a> {
    /// Parses a Kubernetes object without building its `managedFields`, which are often half of it.
    pub fn parse_object(text: &'a str) -> serde_json::Result<Self> {
        Place::Root.deserialize(&mut serde_json::Deserializer::from_str(text))
    }

    /// The member under `key`, if this is an object that has one.
    pub fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Object(Members(members)) = self else { return None };
        members.iter_mut().find(|(known, _)| known.as_str() == key).map(|(_, value)| value)
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        let Self::String(text) = self else { return None };
        Some(text.as_str())
    }

    /// The elements, if this is an array, and otherwise none.
    pub fn elements(&self) -> &[Self] {
        if let Self::Array(elements) = self { elements } else { &[] }
    }

    /// The members, if this is an object, and otherwise none.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Self)> {
        let members = if let Self::Object(members) = self { Some(members) } else { None };
        members.into_iter().flat_map(Members::iter)
    }

    pub(crate) fn elements_mut(&mut self) -> &mut [Self] {
        if let Self::Array(elements) = self { elements } else { &mut [] }
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Adds or replaces a member, if this is an object.
    pub fn insert(&mut self, key: &str, value: Self) {
        let Self::Object(Members(members)) = self else { return };
        match members.binary_search_by(|(known, _)| known.as_str().cmp(key)) {
            Ok(index) => members[index].1 = value,
            Err(index) => members.insert(index, (key.to_owned().into(), value)),
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Self> {
        let Self::Object(Members(members)) = self else { return None };
        let index = members.iter().position(|(known, _)| known.as_str() == key)?;
        Some(members.remove(index).1)
    }

    /// Keeps the members for which `keep` is true, if this is an object.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&str, &mut Self) -> bool) {
        if let Self::Object(Members(members)) = self {
            members.retain_mut(|(key, value)| keep(key.as_str(), value));
        }
    }

    /// Appends this value as compact JSON.
    pub(crate) fn print(&self, out: &mut String) {
        match self {
            Self::Null => out.push_str("null"),
            Self::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
            Self::Number(number) => write!(out, "{number}").expect("a String takes any text"),
            Self::String(text) => text.print(out),
            Self::Array(elements) => {
                out.push('[');
                for (index, element) in elements.iter().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    element.print(out);
                }
                out.push(']');
            }
            Self::Object(Members(members)) => {
                out.push('{');
                for (index, (key, value)) in members.iter().enumerate() {
                    if index > 0 {
                        out.push(',');
                    }
                    key.print(out);
                    out.push(':');
                    value.print(out);
                }
                out.push('}');
            }
        }
    }
}

impl Index<&str> for Json<'_> {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        self.get(key).unwrap_or(&Json::Null)
    }
}

impl From<Value> for Json<'_> {
    fn from(value: Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(value) => Self::Bool(value),
            Value::Number(number) => Self::Number(number),
            Value::String(text) => Self::String(text.into()),
            Value::Array(elements) => Self::Array(elements.into_iter().map(Self::from).collect()),
            Value::Object(members) => {
                Self::Object(Members::new(members.into_iter().map(|(key, value)| (key.into(), value.into())).collect()))
            }
        }
    }
}

impl Text<'_> {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The order of `str`. Most keys differ in their first byte, where a loop is quicker than a call to `memcmp`.
    fn order(&self, other: &Self) -> Ordering {
        self.0.bytes().cmp(other.0.bytes())
    }

    #[inline(always)]
    fn print(&self, out: &mut String) {
        match &self.0 {
            Cow::Owned(text) if text.bytes().any(needs_escape) => {
                out.push_str(&serde_json::to_string(text).expect("a string serializes"));
            }
            text => {
                out.push('"');
                out.push_str(text);
                out.push('"');
            }
        }
    }
}

fn needs_escape(byte: u8) -> bool {
    byte < b' ' || byte == b'"' || byte == b'\\'
}

impl From<String> for Text<'_> {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

/// Where in the object the parser is.
#[derive(Clone, Copy)]
enum Place {
    Root,
    Metadata,
    Elsewhere,
}

impl<'de> DeserializeSeed<'de> for Place {
    type Value = Json<'de>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Json<'de>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// A key, which is borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for Place {
    type Value = Json<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Json<'de>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'de>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'de>, E> {
        Ok(Json::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'de>, E> {
        Ok(Number::from_f64(value).map_or(Json::Null, Json::Number))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Json<'de>, E> {
        Ok(Json::String(Text(Cow::Borrowed(text))))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'de>, E> {
        Ok(Json::String(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Json<'de>, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = access.next_element_seed(Self::Elsewhere)? {
            elements.push(element);
        }
        Ok(Json::Array(elements))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Json<'de>, A::Error> {
        let mut members = Vec::new();
        while let Some(Key(key)) = access.next_key()? {
            let value = match (self, &*key) {
                (Self::Root, "metadata") => access.next_value_seed(Self::Metadata)?,
                (Self::Metadata, "managedFields") => access.next_value().map(|IgnoredAny| Json::Null)?,
                _ => access.next_value_seed(Self::Elsewhere)?,
            };
            members.push((Text(key), value));
        }
        Ok(Json::Object(Members::new(members)))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;

    use super::*;

    fn printed(json: &Json) -> String {
        let mut text = String::new();
        json.print(&mut text);
        text
    }

    fn any_string() -> impl Strategy<Value = String> + Clone {
        r#""([ab é\[\]{},:]|\\["\\/n]|\\u0061|\\u001f|\\ud83d\\ude00){0,12}""#
    }

    /// JSON with keys that are out of order, repeated and escaped.
    fn any_text() -> impl Strategy<Value = String> {
        let leaf = prop_oneof!["null|true|false", r"-?(0|[1-9][0-9]{0,20})(\.[0-9]{1,3})?(e-?[0-9])?", any_string()];
        leaf.prop_recursive(4, 40, 5, |inner| {
            let key = prop_oneof![r#""(a|b|\\u0061){0,2}""#, any_string()];
            let member = (key, inner.clone()).prop_map(|(key, value)| format!("{key}:{value}"));
            prop_oneof![
                prop::collection::vec(inner, 0..5).prop_map(|elements| format!("[{}]", elements.join(","))),
                prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(","))),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn text_and_values_give_one_tree_that_prints_as_serde_json_does(spec in any_text()) {
            let text = format!(r#"{{"spec":{spec}}}"#);
            let value: Value = serde_json::from_str(&text).unwrap();
            let parsed = Json::parse_object(&text).unwrap();
            prop_assert_eq!(printed(&parsed), value.to_string());
            prop_assert_eq!(printed(&value.clone().into()), value.to_string());
            prop_assert_eq!(parsed, value.into());
        }
    }

    #[test]
    fn only_the_objects_own_managed_fields_are_left_out() {
        let json = Json::parse_object(r#"{"metadata":{"managedFields":[1]},"spec":{"managedFields":[1]}}"#).unwrap();
        assert_eq!(printed(&json), r#"{"metadata":{"managedFields":null},"spec":{"managedFields":[1]}}"#);
    }
}
