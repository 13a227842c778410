//! Objects other than nodes, by column.

use crate::bindings::wasched::policy::cluster;
use crate::{ObjectName, Requirement, TextColumn};

/// Pods, claims, volumes, classes, services or custom resources. Each method asks the host for one column.
///
/// A kind carries its API group, as in `StorageClass.storage.k8s.io`. Fields are named by JSON Pointer, in which `*`
/// takes every element of an array. A row may stand for an object that does not exist; all its fields are absent.
pub struct Objects(pub(crate) cluster::Objects);

impl Objects {
    /// One row for each name, in the given order.
    pub fn get(kind: &str, names: &[ObjectName]) -> Self {
        Self(cluster::Objects::get(kind, names))
    }

    /// The objects whose labels match, in one namespace or in all, sorted by namespace and name.
    pub fn list(kind: &str, namespace: Option<&str>, selector: &[Requirement]) -> Self {
        Self(cluster::Objects::list(kind, namespace, selector))
    }

    /// The objects in which a field reads as `value`, sorted by namespace and name. The host keeps an index for this.
    pub fn find(kind: &str, pointer: &str, value: &str) -> Self {
        Self(cluster::Objects::find(kind, pointer, value))
    }

    /// The ResourceSlices of the pools that are not [local to a node](crate::Nodes::local_slices), sorted by name.
    pub fn network_slices() -> Self {
        Self(cluster::Objects::network_slices())
    }

    /// The ResourceClaims that hold a device of [a pool that is not local](Self::network_slices).
    pub fn network_claims() -> Self {
        Self(cluster::Objects::network_claims())
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.0.len() as usize
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether each row's object exists.
    pub fn exists(&self) -> Vec<bool> {
        self.0.exists()
    }

    /// The given rows alone, in the given order.
    pub fn select(&self, rows: &[u32]) -> Self {
        Self(self.0.select(rows))
    }

    /// For each row, the row that led to it in the [`Nodes`](crate::Nodes) or `Objects` that these came from.
    pub fn parents(&self) -> Vec<u32> {
        self.0.parents()
    }

    /// Any field: a string as itself, other values as JSON.
    pub fn text(&self, pointer: &str) -> TextColumn {
        TextColumn::from_host(self.0.text(pointer))
    }

    /// As [`text`](Self::text), but a string keeps its quotes, so that `"8"` and `8` can be told apart.
    pub fn field_json(&self, pointer: &str) -> TextColumn {
        TextColumn::from_host(self.0.field_json(pointer))
    }

    /// Each object's value of a label.
    pub fn label(&self, key: &str) -> TextColumn {
        self.text(&format!("/metadata/labels/{}", crate::escape_key(key)))
    }

    /// Each object's value of an annotation.
    pub fn annotation(&self, key: &str) -> TextColumn {
        self.text(&format!("/metadata/annotations/{}", crate::escape_key(key)))
    }

    /// A field read as a quantity, rounded up; `None` where it is absent or not a quantity.
    pub fn quantity(&self, pointer: &str) -> Vec<Option<i64>> {
        self.0.quantity(pointer)
    }

    /// A field read as a time, in seconds since 1970; `None` where it is absent or not a time.
    pub fn timestamp(&self, pointer: &str) -> Vec<Option<i64>> {
        self.0.timestamp(pointer)
    }

    /// The position in [`Nodes::all`](crate::Nodes::all) of the node that a field names, if it names one.
    pub fn node_position(&self, pointer: &str) -> Vec<Option<u32>> {
        self.0.node_position(pointer)
    }

    /// Each pod's effective request for a resource.
    pub fn request(&self, resource: &str) -> Vec<i64> {
        self.0.request(resource)
    }

    /// For each row, the object of `kind` that a field names: in the row's own namespace, or else outside namespaces.
    pub fn follow(&self, pointer: &str, kind: &str) -> Self {
        Self(self.0.follow(pointer, kind))
    }

    /// For PersistentVolumeClaims: the residents of any node that use them.
    pub fn users(&self) -> Self {
        Self(self.0.users())
    }
}

impl ObjectName {
    /// The name of an object in a namespace.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.to_owned(), name: name.to_owned() }
    }

    /// The name of an object whose kind has no namespaces.
    pub fn global(name: &str) -> Self {
        Self::namespaced("", name)
    }
}
