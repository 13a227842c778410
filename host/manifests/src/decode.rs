//! Reads a JSON value as a Rust type, with errors for people: the field, the value and what belongs there.
//!
//! Serde tells a deserializer the fields that a struct knows, which is how a misspelt one gets its suggestion.

use std::cell::RefCell;
use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::error::{Problem, closest};
use crate::values;

/// A field that the type does not have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownField {
    /// Its path, such as `spec.nodeSelecter`.
    pub field: String,
    /// The known field that it most resembles.
    pub suggestion: Option<&'static str>,
}

impl UnknownField {
    /// The message about this field, with the suggestion.
    pub fn problem(&self) -> Problem {
        let hint = self.suggestion.map(|known| format!("; did you mean {known:?}?")).unwrap_or_default();
        Problem::at(&self.field, format!("unknown field{hint}"))
    }
}

/// Reads `value` as a `T` made of structs, maps, lists, options and scalars, and lists the fields that `T` lacks.
/// A struct's null fields count as absent, and Kubernetes quantities must be well formed and not negative.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<(T, Vec<UnknownField>), Problem> {
    let unknown = RefCell::default();
    let decoded = T::deserialize(Decoder { value, path: &Path::Root, unknown: &unknown })?;
    Ok((decoded, unknown.into_inner()))
}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(text: T) -> Self {
        Self::new(text.to_string())
    }
}

enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => f.write_str(key),
            Self::Key(parent, key) => write!(f, "{parent}.{key}"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a> {
    value: &'a Value,
    path: &'a Path<'a>,
    unknown: &'a RefCell<Vec<UnknownField>>,
}

impl Decoder<'_> {
    fn wrong(&self, text: impl Into<String>) -> Problem {
        Problem::invalid(self.path.to_string(), self.value.clone(), text)
    }

    fn expect(self, holds: bool, text: &str) -> Result<Self, Problem> {
        if holds { Ok(self) } else { Err(self.wrong(text)) }
    }

    /// Decodes a field or an element of this value. A problem that names no field gets the part's path.
    fn part<'de, S: DeserializeSeed<'de>>(&self, seed: S, value: &Value, path: &Path<'_>) -> Result<S::Value, Problem> {
        let part = Decoder { value, path, unknown: self.unknown };
        seed.deserialize(part)
            .map_err(|problem| if problem.field.is_empty() { part.wrong(problem.text) } else { problem })
    }

    fn entries<'de, V: Visitor<'de>>(
        self,
        fields: Option<&'static [&'static str]>,
        visitor: V,
    ) -> Result<V::Value, Problem> {
        let map = self.value.as_object().ok_or_else(|| self.wrong("must be a map"))?;
        visitor.visit_map(Entries { parent: self, entries: map.iter(), current: None, fields })
    }
}

impl<'de> Deserializer<'de> for Decoder<'_> {
    type Error = Problem;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Number(number) => match (number.as_i64(), number.as_u64()) {
                (Some(number), _) => visitor.visit_i64(number),
                (_, Some(number)) => visitor.visit_u64(number),
                _ => visitor.visit_f64(number.as_f64().unwrap_or_default()),
            },
            Value::String(text) => visitor.visit_str(text),
            Value::Array(list) => visitor.visit_seq(Elements { parent: self, elements: list.iter().enumerate() }),
            Value::Object(_) => self.entries(None, visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Problem> {
        if name == "Quantity" {
            match values::millis(self.value) {
                None => return Err(self.wrong("not a quantity; write one like 2, 500m, 1.5Gi or 100M")),
                Some(..0) => return Err(self.wrong("must not be negative")),
                Some(_) => {}
            }
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.entries(Some(fields), visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.entries(None, visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.expect(self.value.is_array(), "must be a list")?.deserialize_any(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        match self.value {
            Value::String(text) => visitor.visit_str(text),
            Value::Bool(_) => {
                Err(self.wrong("must be text, so put it in quotes (YAML reads yes, no, on, off, y and n as booleans)"))
            }
            Value::Number(_) => Err(self.wrong("must be text, so put it in quotes")),
            _ => Err(self.wrong("must be text")),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.expect(self.value.is_boolean(), "must be true or false, without quotes")?.deserialize_any(visitor)
    }

    fn deserialize_i32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let fits = self.value.as_i64().is_none_or(|number| i32::try_from(number).is_ok());
        self.expect(fits, "does not fit in 32 bits")?.deserialize_i64(visitor)
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.expect(self.value.is_i64(), "must be a whole number, without quotes")?.deserialize_any(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        visitor.visit_unit()
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        match self.value.as_str().filter(|text| variants.contains(text)) {
            Some(text) => visitor.visit_enum(StrDeserializer::new(text)),
            None => Err(self.wrong(format!("must be one of {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Elements<'a> {
    parent: Decoder<'a>,
    elements: std::iter::Enumerate<std::slice::Iter<'a, Value>>,
}

impl<'de> SeqAccess<'de> for Elements<'_> {
    type Error = Problem;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        let Some((index, value)) = self.elements.next() else { return Ok(None) };
        self.parent.part(seed, value, &Path::Index(self.parent.path, index)).map(Some)
    }
}

struct Entries<'a> {
    parent: Decoder<'a>,
    entries: serde_json::map::Iter<'a>,
    current: Option<(&'a str, &'a Value)>,
    /// The keys that a struct knows; `None` for a map.
    fields: Option<&'static [&'static str]>,
}

impl<'de> MapAccess<'de> for Entries<'_> {
    type Error = Problem;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Problem> {
        for (key, value) in self.entries.by_ref() {
            match self.fields {
                Some(fields) if !fields.contains(&key.as_str()) => {
                    self.parent.unknown.borrow_mut().push(UnknownField {
                        field: Path::Key(self.parent.path, key).to_string(),
                        suggestion: closest(key, fields.iter().copied()),
                    })
                }
                Some(_) if value.is_null() => {}
                _ => {
                    self.current = Some((key, value));
                    return seed.deserialize(StrDeserializer::new(key)).map(Some);
                }
            }
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Problem> {
        let (key, value) = self.current.take().expect("serde asks for a key before its value");
        self.parent.part(seed, value, &Path::Key(self.parent.path, key))
    }
}
