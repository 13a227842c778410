//! The JSON tree into which an incoming object is parsed, so that it can be shrunk and decoded.
//!
//! Unlike a `serde_json::Value` it borrows its strings from the text, so parsing allocates only for arrays and objects.
//! It prints byte for byte as the `Value` would.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt::Write;
use std::ops::Index;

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
