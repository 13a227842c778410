//! Collects the problems of one object, and holds the checks and lists that several kinds share.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::decode::{UnknownField, decode};
use crate::error::Problem;
use crate::values::{Rounding, count_or_share};

pub const STANDARD_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
pub const EFFECTS: &[&str] = &["NoSchedule", "PreferNoSchedule", "NoExecute"];
pub const PREEMPTION_POLICIES: &[&str] = &["PreemptLowerPriority", "Never"];

/// The validation of one object, which collects its errors, warnings and unknown fields.
pub struct Check<'a> {
    object: &'a Value,
    is_dumped: bool,
    errors: Vec<Problem>,
    warnings: &'a mut Vec<Problem>,
    unknown: Vec<UnknownField>,
}

impl<'a> Check<'a> {
    pub fn new(object: &'a Value, is_dumped: bool, warnings: &'a mut Vec<Problem>) -> Self {
        Self { object, is_dumped, errors: Vec::new(), warnings, unknown: Vec::new() }
    }

    /// Returns the errors and the unknown fields, each in the order in which they were found.
    pub fn finish(self) -> (Vec<Problem>, Vec<UnknownField>) {
        (self.errors, self.unknown)
    }

    pub fn object(&self) -> &'a Value {
        self.object
    }

    /// Whether the object comes from a cluster, and not from a manifest.
    pub fn is_dumped(&self) -> bool {
        self.is_dumped
    }

    pub fn error(&mut self, problem: Problem) {
        self.errors.push(problem);
    }

    pub fn warn(&mut self, problem: Problem) {
        self.warnings.push(problem);
    }

    /// Stops counting as unknown the fields whose paths `is_known` accepts.
    pub fn allow_fields(&mut self, is_known: impl Fn(&str) -> bool) {
        self.unknown.retain(|unknown| !is_known(&unknown.field));
    }

    /// Decodes the object, and notes its unknown fields.
    pub fn typed<T: DeserializeOwned>(&mut self) -> Result<T, Problem> {
        let (typed, unknown) = decode(self.object)?;
        self.unknown = unknown;
        Ok(typed)
    }

    pub fn invalid(&mut self, field: &str, value: impl Into<Value>, text: impl Into<String>) {
        self.errors.push(Problem::invalid(field, value, text));
    }

    pub fn missing(&mut self, field: &str) {
        self.errors.push(Problem::at(field, "is required"));
    }

    pub fn required(&mut self, field: &str, value: &str) {
        if value.is_empty() {
            self.missing(field);
        }
    }

    pub fn one_of(&mut self, field: &str, value: Option<&str>, allowed: &[&str]) {
        if let Some(value) = value.filter(|value| !allowed.contains(value)) {
            self.invalid(field, value, format!("must be one of {}", allowed.join(", ")));
        }
    }

    /// Checks that the field is a count or a percentage. `field` is a path from the object's root.
    pub fn count_or_percentage(&mut self, field: &str) {
        let value = field.split('.').fold(self.object, |parent, key| &parent[key]);
        if !value.is_null() && count_or_share(value, 0, Rounding::Up).is_none() {
            self.invalid(field, value.clone(), "must be a whole number without quotes, or a percentage such as 25%");
        }
    }

    pub fn between(&mut self, field: &str, value: i32, least: i32, most: i32) {
        if most == i32::MAX && value < least {
            self.invalid(field, value, format!("must be at least {least}"));
        } else if !(least..=most).contains(&value) {
            self.invalid(field, value, format!("must be from {least} to {most}"));
        }
    }
}

/// The elements of a list that may be absent, each with its path.
pub fn indexed<'a, T>(parent: &'a str, name: &'a str, list: Option<&'a [T]>) -> impl Iterator<Item = (String, &'a T)> {
    list.into_iter().flatten().enumerate().map(move |(index, element)| (format!("{parent}.{name}[{index}]"), element))
}

/// The string unless it is empty, since the API server treats an empty string as absent.
pub fn stated(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}
