//! An object's kind, namespace and name, which together identify it.

use serde_json::Value;
use wasched_cluster::{Key, Object, kind};

use crate::values::{list, text};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity {
    /// As `Kind.group`.
    pub kind: String,
    pub key: Key,
}

impl Identity {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.to_owned(), key: Key::new(namespace, name) }
    }

    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self::of_reference(object, text(&metadata["namespace"]), text(&metadata["name"]))
    }

    pub fn of_stored(object: &Object) -> Self {
        Self { kind: object.kind().to_owned(), key: object.key().clone() }
    }

    /// The identity of the object's controller, if it has one.
    pub fn of_controller(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let owner = list(&metadata["ownerReferences"]).iter().find(|owner| owner["controller"] == true)?;
        Some(Self::of_reference(owner, text(&metadata["namespace"]), text(&owner["name"])))
    }

    /// `reference` has an `apiVersion` and a `kind`.
    fn of_reference(reference: &Value, namespace: &str, name: &str) -> Self {
        let kind = kind::qualified(text(&reference["apiVersion"]), text(&reference["kind"]));
        Self { kind, key: Key::new(namespace, name) }
    }
}
