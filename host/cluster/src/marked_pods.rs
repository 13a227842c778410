//! Reads a group's mark from a pod, and removes it.
//!
//! An [`Object`] holds its group, so these methods cannot stand in `group.rs` without an import cycle.

use crate::group::Mark;
use crate::object::{FieldError, Object};

impl Mark {
    /// Whether `pod` has this mark.
    pub fn is_on(&self, pod: &Object) -> bool {
        *self.namespace == *pod.namespace() && pod.read_field(&self.field).is_some_and(|value| *value == *self.value)
    }

    /// A copy of `pod` without the mark's field.
    pub fn taken_from(&self, pod: &Object) -> Result<Object, FieldError> {
        pod.with_field(&self.field.segments(), serde_json::Value::Null)
    }
}
