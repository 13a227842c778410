//! Reading JSON as CEL values.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::{Arena, Error, Value};

/// The deepest nesting. It exceeds that of any Kubernetes object, and is allowed in a program's constants.
const MAX_JSON_DEPTH: usize = 32;

/// Up to here a double holds every whole number.
const MAX_EXACT: f64 = (1u64 << 53) as f64;

impl<'a> Value<'a> {
    /// Reads JSON. Whole numbers become `int`, however they are written, and other numbers `double`.
    pub fn from_json(json: &'a str, arena: &'a Arena) -> Result<Self, Error> {
        // A fast path, since most reads are of a label.
        if let Some(text) = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'))
            && !text.bytes().any(|byte| byte == b'\\' || byte == b'"')
        {
            return Ok(Self::String(text));
        }
        let mut parser = serde_json::Deserializer::from_str(json);
        let value = Reader { arena, depth: 0 }.deserialize(&mut parser);
        value.and_then(|value| parser.end().map(|()| value)).map_err(|error| Error::new(error.to_string()))
    }
}

#[derive(Clone, Copy)]
struct Reader<'a> {
    arena: &'a Arena,
    depth: usize,
}

impl Reader<'_> {
    fn inner<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_JSON_DEPTH {
            return Err(E::custom(format_args!("a value is nested more than {MAX_JSON_DEPTH} deep")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'a> DeserializeSeed<'a> for Reader<'a> {
    type Value = Value<'a>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Value<'a>, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Reader<'a> {
    type Value = Value<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value<'a>, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value<'a>, E> {
        Ok(Value::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value<'a>, E> {
        Ok(i64::try_from(number).map_or(Value::Uint(number), Value::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value<'a>, E> {
        let is_whole = number.fract() == 0.0 && number.abs() <= MAX_EXACT;
        Ok(if is_whole { Value::Int(number as i64) } else { Value::Double(number) })
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value<'a>, E> {
        Ok(Value::String(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'a>, E> {
        Ok(Value::String(self.arena.alloc_str(text)))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Value<'a>, A::Error> {
        let inner = self.inner()?;
        let mut items = Vec::new();
        while let Some(item) = array.next_element_seed(inner)? {
            items.push(item);
        }
        Ok(Value::List(self.arena.alloc_slice_copy(&items)))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Value<'a>, A::Error> {
        let inner = self.inner()?;
        let mut entries = Vec::new();
        while let Some(entry) = object.next_entry_seed(inner, inner)? {
            entries.push(entry);
        }
        Ok(Value::map(&entries, self.arena))
    }
}
