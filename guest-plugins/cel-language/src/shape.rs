//! The declared fields of objects.

use crate::Type;

/// The fields of an object.
#[derive(Debug)]
pub struct Shape<'a> {
    /// What messages call it. Shapes with the same name count as the same.
    pub name: &'a str,
    pub fields: &'a [Field<'a>],
    /// Whether there can be no other fields. If so, an expression that names another is refused.
    pub closed: bool,
}

#[derive(Debug)]
pub struct Field<'a> {
    pub name: &'a str,
    pub ty: Type<'a>,
    pub absence: Absence,
}

/// What it means that an object lacks a field.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Absence {
    /// Selecting the field is an error.
    Missing,
    /// A bool, int, string, list or map reads as its zero value, which Kubernetes leaves out. `has()` is still false.
    Zero,
    /// The field is always there, so for a field of a variable `has()` is true without a read.
    Never,
}

impl<'a> Shape<'a> {
    pub fn field(&self, name: &str) -> Option<&'a Field<'a>> {
        self.fields.iter().find(|field| field.name == name)
    }
}
