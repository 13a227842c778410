//! Conveniences on top of the generated methods of pods and queries.

use serde::de::DeserializeOwned;

use crate::{Pod, PodQuery, Result};

impl Pod {
    /// The pod's effective request for one resource: millicores for `cpu`, whole units otherwise.
    pub fn request(&self, resource: &str) -> i64 {
        self.request_or(resource, 0)
    }

    /// A field that holds an object, an array, a number or a boolean, deserialized. For a string, use `field`.
    pub fn json<T: DeserializeOwned>(&self, pointer: &str) -> Result<Option<T>> {
        let parse = |text: String| serde_json::from_str(&text).map_err(|error| format!("pod's {pointer}: {error}"));
        Ok(self.field(pointer).map(parse).transpose()?)
    }
}

impl PodQuery {
    /// Keeps the pods that have this annotation, or with `present` false those that lack it.
    pub fn with_annotation(&self, key: &str, present: bool) {
        self.with_field(&["/metadata/annotations/", &escape_key(key)].concat(), present);
    }
}

/// Makes one segment of a JSON Pointer from a key that may hold `/` or `~`.
///
/// ```
/// assert_eq!(wasched_sdk::escape_key("example.com/a~b"), "example.com~1a~0b");
/// ```
pub fn escape_key(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
