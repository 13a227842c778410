//! Parses an object's text, as the API server sends it, into a [`Json`] tree.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Number;

use crate::json::{Json, Members, Text};

impl<'a> Json<'a> {
    /// Parses a Kubernetes object without building its `managedFields`, which are often half of it.
    pub fn parse_object(text: &'a str) -> serde_json::Result<Self> {
        Place::Root.deserialize(&mut serde_json::Deserializer::from_str(text))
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
