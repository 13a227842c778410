//! Where a simulated controller writes: straight to a cluster, or through a scheduler that follows it.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::object::{Key, Object};

/// A cluster that can be read, and written as through an API server. A write shows at once.
pub trait Store {
    /// The cluster as it stands.
    fn cluster(&self) -> &Cluster;

    /// Adds an object, or replaces the one of the same kind and key.
    fn put(&mut self, object: Arc<Object>);

    /// Removes an object, if it is there.
    fn delete(&mut self, kind: &str, key: &Key);
}

impl Store for Cluster {
    fn cluster(&self) -> &Cluster {
        self
    }

    fn put(&mut self, object: Arc<Object>) {
        self.apply(object);
    }

    fn delete(&mut self, kind: &str, key: &Key) {
        self.remove(kind, key);
    }
}
