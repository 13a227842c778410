//! The fields of a node that plugins receive in typed form.

use serde::Deserialize;

use crate::decode::{FieldError, decode};
use crate::json::Json;
use crate::requests::Amounts;

/// A taint, with absent fields empty.
#[allow(missing_docs, reason = "the fields are those of the Kubernetes API")]
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

/// A node's taints, allocatable resources and images.
#[derive(Debug, Default, PartialEq)]
pub struct Node {
    /// `spec.taints`.
    pub taints: Vec<Taint>,
    allocatable: Amounts,
    /// Each name of each image, with its size; sorted by name.
    images: Vec<(Box<str>, i64)>,
}

impl Node {
    /// How much of a resource pods may use: millicores for `cpu`, whole units otherwise.
    pub fn allocatable(&self, resource: &str) -> i64 {
        self.allocatable.units(resource)
    }

    /// The resources that the node lists, sorted.
    pub fn resources(&self) -> impl Iterator<Item = &str> {
        self.allocatable.names()
    }

    pub(crate) fn image_size(&self, name: &str) -> Option<i64> {
        self.images.binary_search_by(|(known, _)| (**known).cmp(name)).ok().map(|index| self.images[index].1)
    }

    pub(crate) fn image_names(&self) -> impl Iterator<Item = &str> {
        self.images.iter().map(|(name, _)| &**name)
    }

    pub(crate) fn decode(json: &Json) -> Result<Self, FieldError> {
        let Manifest { spec, status } = decode(json)?;
        let sized = |Image { names, size_bytes }| names.into_iter().map(move |name| (name, size_bytes));
        let mut images: Vec<_> = status.images.into_iter().flat_map(sized).collect();
        images.sort_by(|left, right| left.0.cmp(&right.0));
        images.dedup_by(|later, first| later.0 == first.0);
        // As in the API server, `allocatable` defaults to `capacity`.
        Ok(Self { taints: spec.taints, allocatable: status.allocatable.unwrap_or(status.capacity), images })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    taints: Vec<Taint>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    allocatable: Option<Amounts>,
    capacity: Amounts,
    images: Vec<Image>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Image {
    names: Vec<Box<str>>,
    size_bytes: i64,
}
