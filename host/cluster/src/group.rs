//! Pods that are placed together or not at all. A plugin says which those are, by a field that they share.

use std::sync::Arc;

use crate::field::Field;

/// What makes pods members of one group: they are in one namespace, and one field reads the same in all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark {
    /// The members' namespace.
    pub namespace: Arc<str>,
    /// The field, as a JSON Pointer.
    pub pointer: Arc<str>,
    /// What it reads as.
    pub value: Arc<str>,
    pub(crate) field: Field,
}

impl Mark {
    /// The error says what is wrong with the pointer.
    pub fn new(namespace: &str, pointer: &str, value: &str) -> Result<Self, String> {
        let field = Field::parse(pointer)?;
        Ok(Self { namespace: namespace.into(), pointer: pointer.into(), value: value.into(), field })
    }
}

/// As `group` in `wit/policy.wit`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// What its members have.
    pub mark: Mark,
    /// One printable line.
    pub name: String,
    /// The kind of the object of that name that describes it, if any does.
    pub kind: Option<String>,
    /// How many members must run. It is at least 1.
    pub minimum: u32,
    /// Preemption takes all of its members or none, even above its minimum.
    pub is_evicted_together: bool,
}
