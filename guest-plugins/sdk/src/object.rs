//! One object of any kind.

use serde::de::DeserializeOwned;

use crate::{ObjectName, Objects, Result, escape_key};

/// A ConfigMap, a class, a custom resource or any other one object. If it does not exist, all its fields are absent.
///
/// ```no_run
/// # use wasched_sdk::Object;
/// let currency = Object::get("ConfigMap", "ops", "prices").field("/data/currency");
/// ```
pub struct Object {
    row: Objects,
    title: String,
}

impl Object {
    /// `kind` carries its API group, as in `StorageClass.storage.k8s.io`. `namespace` is empty for a kind that has none.
    pub fn get(kind: &str, namespace: &str, name: &str) -> Self {
        let separator = if namespace.is_empty() { "" } else { "/" };
        let row = Objects::get(kind, &[ObjectName::namespaced(namespace, name)]);
        Self { row, title: format!("{kind} {namespace}{separator}{name}") }
    }

    /// Its kind and name, for messages: `ConfigMap ops/prices`.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Whether there is such an object.
    pub fn exists(&self) -> bool {
        self.row.exists()[0]
    }

    /// Any field, by JSON Pointer: a string as itself, other values as JSON.
    pub fn field(&self, pointer: &str) -> Option<String> {
        self.row.text(pointer).get(0).clone()
    }

    /// A field of any type, deserialized. The error names the object and the field.
    pub fn json<T: DeserializeOwned>(&self, pointer: &str) -> Result<Option<T>> {
        let parse = |text| serde_json::from_str(text).map_err(|error| format!("{}, {pointer}: {error}", self.title));
        Ok(self.row.field_json(pointer).text(0).map(parse).transpose()?)
    }

    /// A field read as a quantity, rounded up; `None` if it is absent or not a quantity.
    pub fn quantity(&self, pointer: &str) -> Option<i64> {
        self.row.quantity(pointer)[0]
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<String> {
        self.field(&format!("/metadata/labels/{}", escape_key(key)))
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<String> {
        self.field(&format!("/metadata/annotations/{}", escape_key(key)))
    }

    /// The value of one key of a ConfigMap.
    pub fn data(&self, key: &str) -> Option<String> {
        self.field(&format!("/data/{}", escape_key(key)))
    }
}
