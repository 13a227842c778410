//! Groups of pods that are placed together or not at all. A plugin defines a group by a field that its members share.

use std::sync::Arc;

use crate::field::Field;

/// Identifies the members of a group: the pods of one namespace in which one field has one value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark {
    /// The members' namespace.
    pub namespace: Arc<str>,
    /// The field, as a JSON Pointer.
    pub pointer: Arc<str>,
    /// The field's value.
    pub value: Arc<str>,
    pub(crate) field: Field,
}

impl Mark {
    /// Fails if `pointer` is not a valid JSON Pointer.
    pub fn new(namespace: &str, pointer: &str, value: &str) -> Result<Self, String> {
        let field = Field::parse(pointer)?;
        Ok(Self { namespace: namespace.into(), pointer: pointer.into(), value: value.into(), field })
    }
}

/// As `group` in `wit/policy.wit`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// The field and value that identify the members.
    pub mark: Mark,
    /// The group's name, as one printable line.
    pub name: String,
    /// The kind of the object, such as a PodGroup, that has the group's name and describes it, if there is one.
    pub kind: Option<String>,
    /// How many members must run. It is at least 1.
    pub minimum: u32,
    /// Preemption evicts all members or none, even if more than the minimum are running.
    pub is_evicted_together: bool,
}
