//! Reads the `spec` of a gang's object field by field. A field that no dialect takes is an unimplemented constraint,
//! and keeps the gang pending.

use serde_json::{Map, Value};
use wasched_sdk::prelude::*;

use crate::gang::{GangError, GangResult};

/// The fields that are not taken yet, and the first problem with those that are.
pub struct Spec {
    /// The object, and the path to these fields, as in `PodGroup.scheduling.k8s.io ml/train: spec`.
    place: String,
    fields: Map<String, Value>,
    problem: Option<String>,
}

impl Spec {
    pub fn of(object: &Object) -> Self {
        let spec = object.json("/spec").ok().flatten();
        Self::new(format!("{}: spec", object.title()), spec.unwrap_or(Value::Null))
    }

    pub fn new(place: String, value: Value) -> Self {
        match value {
            Value::Object(fields) => Self { place, fields, problem: None },
            Value::Null => Self { place, fields: Map::new(), problem: None },
            other => {
                Self { problem: Some(format!("{place} is {other}, but must be an object")), place, fields: Map::new() }
            }
        }
    }

    /// A field's value, unless it is empty. Go's clients write `{}` or `""` for some fields that are not set.
    pub fn take(&mut self, field: &str) -> Option<Value> {
        self.fields.remove(field).filter(|value| !is_empty(value))
    }

    pub fn take_text(&mut self, field: &str) -> Option<String> {
        match self.take(field)? {
            Value::String(text) => Some(text),
            other => {
                self.refuse(field, &format!("is {other}, but must be a string"));
                None
            }
        }
    }

    /// A number of members, which is 0 if the field is absent.
    pub fn take_count(&mut self, field: &str) -> GangResult<u32> {
        let Some(value) = self.fields.remove(field).filter(|value| !value.is_null()) else { return Ok(0) };
        let count = value.as_u64().and_then(|count| u32::try_from(count).ok());
        count.ok_or_else(|| self.invalid(field, &format!("is {value}, but must be a number of pods")))
    }

    /// Calls `read` on the object in a field. Returns `None` if there is no such field.
    pub fn within<T>(&mut self, field: &str, read: impl FnOnce(&mut Self) -> T) -> Option<T> {
        let value = self.fields.remove(field).filter(|value| !value.is_null())?;
        Some(self.within_value(field, value, read))
    }

    /// As [`within`](Self::within), for a value that was taken from `path`.
    pub fn within_value<T>(&mut self, path: &str, value: Value, read: impl FnOnce(&mut Self) -> T) -> T {
        let mut inner = Self::new(format!("{}.{path}", self.place), value);
        let result = read(&mut inner);
        self.problem = self.problem.take().or(inner.finish());
        result
    }

    /// The fields that are left.
    pub fn names(&self) -> Vec<String> {
        self.fields.keys().cloned().collect()
    }

    /// Takes fields that do not bear on placement.
    pub fn ignore(&mut self, fields: &[&str]) {
        self.fields.retain(|field, _| !fields.contains(&field.as_str()));
    }

    /// Notes why the gang may not be placed. `why` follows the field's name.
    pub fn refuse(&mut self, field: &str, why: &str) {
        self.problem.get_or_insert(format!("{}.{field} {why}", self.place));
    }

    /// As [`refuse`](Self::refuse), for a problem that leaves the gang's minimum unknown.
    pub fn invalid(&self, field: &str, why: &str) -> GangError {
        GangError::Invalid(format!("{}.{field} {why}", self.place))
    }

    /// Says why the gang may not be placed: the first problem, or else a field that was not taken.
    pub fn finish(self) -> Option<String> {
        let left = self.fields.iter().find(|(_, value)| !is_empty(value));
        self.problem.or(left.map(|(field, _)| format!("{}.{field} is not implemented", self.place)))
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
