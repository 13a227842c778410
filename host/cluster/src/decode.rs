//! Decodes an object's JSON tree into typed values, with errors that name the field.

use serde::de::value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};
use serde_json::Error;
use serde_path_to_error::Segment;

use crate::json::Json;

/// A field that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} is {value}: {problem}")]
pub struct FieldError {
    /// A path such as `spec.containers[0].resources.requests.cpu`.
    pub field: String,
    /// The field's value as JSON, truncated if it is long.
    pub value: String,
    /// What is wrong with the value.
    pub problem: String,
}

/// Deserializes `json`. Tracking the path is slow, so that is done only in a second pass after a failure.
pub(crate) fn decode<'a, T: Deserialize<'a>>(json: &'a Json<'a>) -> Result<T, FieldError> {
    const SHOWN_CHARS: usize = 80;
    T::deserialize(json).or_else(|_| serde_path_to_error::deserialize(json)).map_err(|error| {
        let found = error.path().iter().fold(json, |value, segment| match segment {
            Segment::Seq { index } => value.elements().get(*index).unwrap_or(&Json::Null),
            Segment::Map { key } => &value[key],
            _ => value,
        });
        let mut value = String::new();
        found.print(&mut value);
        if let Some((end, _)) = value.char_indices().nth(SHOWN_CHARS) {
            value.replace_range(end.., "...");
        }
        FieldError { field: error.path().to_string(), value, problem: error.into_inner().to_string() }
    })
}

/// Supports structs, maps, sequences, options and scalars, but not enums. Skipping a member costs nothing.
impl<'de> Deserializer<'de> for &'de Json<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Json::Null => visitor.visit_unit(),
            Json::Bool(value) => visitor.visit_bool(*value),
            Json::Number(number) => number.deserialize_any(visitor),
            Json::String(text) => visitor.visit_borrowed_str(text.as_str()),
            Json::Array(elements) => {
                let mut access = SeqDeserializer::new(elements.iter());
                let value = visitor.visit_seq(&mut access)?;
                access.end().map_err(|_| Error::invalid_length(elements.len(), &"fewer elements in array"))?;
                Ok(value)
            }
            Json::Object(members) => {
                let members = members.iter().map(|(key, value)| (BorrowedStrDeserializer::new(key), value));
                visitor.visit_map(MapDeserializer::new(members))
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier
    }
}

impl<'de> IntoDeserializer<'de, Error> for &'de Json<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// An RFC 3339 time, as seconds since 1970.
#[derive(Clone, Copy)]
pub(crate) struct Time(pub i64);

impl Time {
    pub fn parse(text: &str) -> Option<Self> {
        text.parse::<jiff::Timestamp>().ok().map(|time| Self(time.as_second()))
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("not a time such as 2025-01-31T12:00:00Z"))
    }
}
