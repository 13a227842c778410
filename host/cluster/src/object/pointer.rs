//! Reads an object's fields by JSON Pointer, for callers outside this crate.

use std::borrow::Cow;

use super::Object;
use crate::field::Field;

impl Object {
    /// A field by JSON Pointer, as plugins read it: a string as itself, other values as JSON.
    pub fn field(&self, pointer: &str) -> Option<Cow<'_, str>> {
        Field::parse(pointer).ok()?.read(self)
    }
}
