//! From an object's text, as the API server sends it, to its tree.
//!
//! An object is mostly short keys, which serde_json reads at half the speed of the parser here. This one reads only
//! JSON without white space, as the API server writes it. serde_json reads all other text, and words every error.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Deserializer, Value};

use crate::json::{Json, Members, Text, needs_escape};

/// The deepest nesting that serde_json accepts, which has to read the shrunk text again.
const MAX_DEPTH: usize = 127;

impl<'a> Json<'a> {
    /// Parses a Kubernetes object. Its `managedFields`, which are often half of it, may be left out unchecked.
    pub fn parse_object(text: &'a str) -> serde_json::Result<Self> {
        let mut parser = Parser { rest: text };
        match parser.value(Place::Root, 0) {
            Some(json) if parser.rest.is_empty() => Ok(json),
            _ => serde_json::from_str::<Value>(text).map(Self::from),
        }
    }
}

/// Where in the object a value stands.
#[derive(Clone, Copy)]
enum Place {
    Root,
    Metadata,
    Elsewhere,
}

/// Each method moves past what it reads, and returns `None` for text that it leaves to serde_json.
struct Parser<'a> {
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn take(&mut self, expected: char) -> Option<()> {
        self.rest = self.rest.strip_prefix(expected)?;
        Some(())
    }

    #[inline(always)]
    fn value(&mut self, place: Place, depth: usize) -> Option<Json<'a>> {
        match self.rest.bytes().next()? {
            b'"' => self.string().map(Json::String),
            b'{' if depth < MAX_DEPTH => self.object(place, depth + 1),
            b'[' if depth < MAX_DEPTH => self.array(depth + 1),
            _ => self.scalar(),
        }
    }

    fn object(&mut self, place: Place, depth: usize) -> Option<Json<'a>> {
        self.take('{')?;
        if self.take('}').is_some() {
            return Some(Json::Object(Members::default()));
        }
        let mut members = Vec::with_capacity(4);
        loop {
            let key = self.string()?;
            self.take(':')?;
            let value = match (place, key.as_str()) {
                (Place::Root, "metadata") => self.value(Place::Metadata, depth),
                (Place::Metadata, "managedFields") => self.skip().map(|()| Json::Null),
                _ => self.value(Place::Elsewhere, depth),
            }?;
            members.push((key, value));
            if self.take(',').is_none() {
                self.take('}')?;
                return Some(Json::Object(Members::new(members)));
            }
        }
    }

    fn array(&mut self, depth: usize) -> Option<Json<'a>> {
        self.take('[')?;
        let mut elements = Vec::new();
        while self.take(']').is_none() {
            if !elements.is_empty() {
                self.take(',')?;
            }
            elements.push(self.value(Place::Elsewhere, depth)?);
        }
        Some(Json::Array(elements))
    }

    #[inline(always)]
    fn string(&mut self) -> Option<Text<'a>> {
        let inside = self.rest.strip_prefix('"')?;
        let (plain, after) = inside.split_at(plain_length(inside.as_bytes()));
        let Some(rest) = after.strip_prefix('"') else { return self.delegate::<String>().map(Text::from) };
        self.rest = rest;
        Some(Text(Cow::Borrowed(plain)))
    }

    fn scalar(&mut self) -> Option<Json<'a>> {
        let length = self.rest.bytes().position(|byte| matches!(byte, b',' | b'}' | b']'))?;
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest;
        match word {
            "null" => Some(Json::Null),
            "true" => Some(Json::Bool(true)),
            "false" => Some(Json::Bool(false)),
            number => number.parse().ok().map(Json::Number),
        }
    }

    fn skip(&mut self) -> Option<()> {
        match flat_array_length(self.rest) {
            Some(length) => self.rest = &self.rest[length..],
            None => _ = self.delegate::<IgnoredAny>()?,
        }
        Some(())
    }

    /// Has serde_json read the next value.
    #[cold]
    fn delegate<T: Deserialize<'a>>(&mut self) -> Option<T> {
        let mut values = Deserializer::from_str(self.rest).into_iter();
        let value = values.next()?.ok()?;
        self.rest = &self.rest[values.byte_offset()..];
        Some(value)
    }
}

/// The number of bytes before the first quote, backslash or control character. It tests eight bytes at a time.
#[inline(always)]
fn plain_length(bytes: &[u8]) -> usize {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    // Sets the high bit of the first byte that is below `limit`, and of no byte before it.
    let below = |word: u64, limit: u8| word.wrapping_sub(EACH_BYTE * u64::from(limit)) & !word & (EACH_BYTE * 0x80);
    let equal = |word: u64, byte: u8| below(word ^ (EACH_BYTE * u64::from(byte)), 1);
    let mut length = 0;
    while let Some(chunk) = bytes[length..].first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let found = below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if found != 0 {
            return length + found.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + bytes[length..].iter().take_while(|byte| !needs_escape(**byte)).count()
}

/// The length of the array that `text` starts with, if the first `]` is sure to be its end.
///
/// That is so if no other array opens before it and an even number of quotes precedes it, escaped ones aside. Two
/// backslashes in a row would hide which quotes are escaped. The loop has no branch, so the compiler vectorizes it.
fn flat_array_length(text: &str) -> Option<usize> {
    let end = text.strip_prefix('[')?.find(']')? + 1;
    let bytes = &text.as_bytes()[..=end];
    let mut is_in_string = false;
    let mut is_unsure = false;
    for (&previous, &byte) in bytes.iter().zip(&bytes[1..]) {
        is_in_string ^= (byte == b'"') & (previous != b'\\');
        is_unsure |= (byte == b'[') | ((byte == b'\\') & (previous == b'\\'));
    }
    (!is_in_string && !is_unsure).then_some(bytes.len())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn printed(json: &Json) -> String {
        let mut text = String::new();
        json.print(&mut text);
        text
    }

    /// Without the fallback to serde_json, which would hide a parser that always gives up.
    fn parse_alone(text: &str) -> Json<'_> {
        let mut parser = Parser { rest: text };
        let json = parser.value(Place::Root, 0).unwrap();
        assert_eq!(parser.rest, "");
        json
    }

    fn any_string() -> impl Strategy<Value = String> + Clone {
        r#""([ab é\[\]{},:]|\\["\\/n]|\\u0061|\\u001f|\\ud83d\\ude00){0,12}""#
    }

    /// Compact JSON, with keys that are out of order, repeated and escaped.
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
            prop_assert_eq!(printed(&parse_alone(&text)), value.to_string());
            prop_assert_eq!(printed(&value.clone().into()), value.to_string());
            prop_assert_eq!(parse_alone(&text), value.into());
        }

        #[test]
        fn managed_fields_are_skipped_whatever_they_hold(manager in any_string(), fields in any_text()) {
            let text = format!(r#"{{"metadata":{{"managedFields":[{{"manager":{manager}}},{fields}],"name":"p"}}}}"#);
            prop_assert_eq!(printed(&parse_alone(&text)), r#"{"metadata":{"managedFields":null,"name":"p"}}"#);
        }

        #[test]
        fn damaged_text_is_judged_as_by_serde_json(spec in any_text(), at: usize, patch in r#"[\[\]{},:"\\ \n0.-]?"#) {
            let mut text = format!(r#"{{"spec":{spec}}}"#);
            let start = text.floor_char_boundary(at % text.len());
            text.replace_range(start..text.ceil_char_boundary(start + 1), &patch);
            let expected = serde_json::from_str::<Value>(&text).map(Json::from).map_err(|error| error.to_string());
            prop_assert_eq!(Json::parse_object(&text).map_err(|error| error.to_string()), expected);
        }
    }

    #[test]
    fn nesting_is_limited_as_by_serde_json() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(serde_json::from_str::<Value>(&printed(&parse_alone(&nested(MAX_DEPTH)))).is_ok());
        assert!(Json::parse_object(&nested(MAX_DEPTH + 1)).unwrap_err().to_string().contains("recursion limit"));
    }
}
