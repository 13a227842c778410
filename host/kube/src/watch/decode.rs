//! Decodes an object's JSON into the type that a list or a watch yields.

use serde::Deserialize;
use wasched_cluster::Key;

use super::resource::Resource;

/// A type that holds what its user needs of an object from the API server.
pub trait Decode: Sized + Send + 'static {
    /// Whether the API server is asked to send each object's `metadata` alone.
    const METADATA_ONLY: bool = false;

    /// Decodes one object. An error fails the whole list or watch.
    ///
    /// In a list of a built-in kind, `text` lacks `apiVersion` and `kind`; `resource` has them.
    fn decode(text: &str, resource: &Resource) -> serde_json::Result<Self>;

    /// The object's `resourceVersion`.
    fn resource_version(&self) -> &str;
}

/// The fields of `metadata` that identify one version of an object.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectMeta {
    /// The object's name, which is empty in a bookmark.
    pub name: String,
    /// `None` if the kind is cluster-scoped.
    pub namespace: Option<String>,
    /// Tells the object from an earlier one of the same name.
    pub uid: String,
    /// Counts the changes of its spec, if the kind has one.
    pub generation: i64,
    /// Changes with every write.
    pub resource_version: String,
}

impl ObjectMeta {
    /// Reads the `metadata` of an object's JSON, and skips the rest.
    pub fn of(text: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Object {
            metadata: ObjectMeta,
        }
        serde_json::from_str(text).map(|Object { metadata }| metadata)
    }

    /// The object's namespace and name.
    pub fn key(&self) -> Key {
        Key::new(self.namespace.as_deref().unwrap_or_default(), &self.name)
    }
}

impl Decode for ObjectMeta {
    const METADATA_ONLY: bool = true;

    fn decode(text: &str, _: &Resource) -> serde_json::Result<Self> {
        Self::of(text)
    }

    fn resource_version(&self) -> &str {
        &self.resource_version
    }
}
