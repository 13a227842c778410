//! The interface through which simulated controllers write: directly to a cluster, or through the driver that owns one.

use std::sync::Arc;

use crate::cluster::Cluster;
use crate::object::{Key, Object};

/// A cluster that can be read, and written as through an API server. Writes are visible at once.
pub trait Store {
    /// The current state of the cluster.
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
