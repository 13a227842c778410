//! Reads what a user wrote one field at a time, so that a wrong field does not hide the others.
//!
//! A method that finds a problem adds it to `problems`, and goes on as if the invalid part were absent.

use serde::de::DeserializeOwned;
use serde_json::Value;
use wasched_manifests::{Problem, UnknownField, check_kinds, closest, decode};

use crate::problems::Problems;

/// A JSON value with its path. The value is null if the field is absent.
pub struct Field<'a> {
    /// A path such as `spec.kinds[0]`. It is empty for a whole document.
    pub path: String,
    pub value: &'a Value,
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { path: String::new(), value }
    }

    pub fn get(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{}{dot}{key}", self.path), value: &self.value[key] }
    }

    /// As in Kubernetes, null counts as left out.
    pub fn is_given(&self) -> bool {
        !self.value.is_null()
    }

    /// A problem that does not quote the value.
    pub fn problem(&self, text: impl Into<String>) -> Problem {
        Problem::at(&self.path, text)
    }

    /// A problem that quotes the value.
    pub fn invalid(&self, text: impl Into<String>) -> Problem {
        Problem::invalid(&self.path, self.value.clone(), text)
    }

    /// Reads a scalar that must be present.
    pub fn required<T: DeserializeOwned>(&self, problems: &mut Problems) -> Option<T> {
        let decoded = decode(self.value).map_err(|problem| self.invalid(problem.text));
        let (scalar, _) = problems.ok(decoded)?;
        Some(scalar)
    }

    /// Reads a scalar that may be absent.
    pub fn optional<T: DeserializeOwned>(&self, problems: &mut Problems) -> Option<T> {
        if self.is_given() { self.required(problems) } else { None }
    }

    /// Reads an optional integer from `min` to `max`, inclusive.
    pub fn number(&self, min: u32, max: u32, problems: &mut Problems) -> Option<u32> {
        let number: i64 = self.optional(problems)?;
        let in_range = u32::try_from(number).ok().filter(|number| (min..=max).contains(number));
        problems.ok(in_range.ok_or_else(|| self.invalid(format!("must be from {min} to {max}"))))
    }

    /// Checks that the value is a map with only `known` keys. Returns the known keys that unknown ones seem to
    /// misspell.
    pub fn check_keys(&self, known: &[&'static str], problems: &mut Problems) -> Vec<&'static str> {
        let Some(map) = self.value.as_object() else {
            problems.add(self.invalid("must be a map"));
            return Vec::new();
        };
        let mut misspelt = Vec::new();
        for key in map.keys().filter(|key| !known.contains(&key.as_str())) {
            let suggestion = closest(key, known.iter().copied());
            problems.add(UnknownField { field: self.get(key).path, suggestion }.problem());
            misspelt.extend(suggestion);
        }
        misspelt
    }

    /// The entries of a map whose keys the user chooses.
    pub fn entries(&self, problems: &mut Problems) -> Vec<(&'a str, Self)> {
        if self.is_given() && !self.value.is_object() {
            problems.add(self.invalid("must be a map"));
        }
        let keys = self.value.as_object().into_iter().flat_map(|map| map.keys());
        keys.map(|key| (key.as_str(), self.get(key))).collect()
    }

    pub fn items(&self, problems: &mut Problems) -> Vec<Self> {
        if self.is_given() && !self.value.is_array() {
            problems.add(self.invalid("must be a list"));
        }
        let values = self.value.as_array().into_iter().flatten().enumerate();
        values.map(|(index, value)| Self { path: format!("{}[{index}]", self.path), value }).collect()
    }

    /// Reads a list of strings. `rule` is the message for a string that fails `is_valid`.
    pub fn strings(&self, is_valid: impl Fn(&str) -> bool, rule: &str, problems: &mut Problems) -> Vec<String> {
        let items = self.items(problems);
        let read = |item: &Self| {
            let text: String = item.required(problems)?;
            problems.ok(if is_valid(&text) { Ok(text) } else { Err(item.invalid(rule)) })
        };
        items.iter().filter_map(read).collect()
    }

    /// Reads a list of kinds that can be granted. Each is returned with its field, for later messages.
    pub fn kinds(&self, problems: &mut Problems) -> Vec<(Self, String)> {
        let items = self.items(problems);
        let read = |item: Self| {
            let kind: String = item.required(problems)?;
            problems.ok(check_kinds("", std::slice::from_ref(&kind)).map_err(|problem| item.invalid(problem.text)))?;
            Some((item, kind))
        };
        items.into_iter().filter_map(read).collect()
    }
}
