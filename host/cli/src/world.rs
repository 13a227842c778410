//! The state that a simulation changes: a cluster, its simulated control plane, and the time.

use std::sync::Arc;

use wasched_cluster::{Cluster, Object};
use wasched_manifests::ControlPlane;

pub struct World {
    pub cluster: Cluster,
    pub control_plane: ControlPlane,
    /// The time that plugins see, in seconds since 1970.
    pub now: i64,
}

/// A [`World`] that can be sent to another thread. It shares its objects with the original.
pub struct WorldCopy {
    objects: Vec<Arc<Object>>,
    control_plane: ControlPlane,
    now: i64,
}

impl World {
    /// Returns every object. The pending pods come last, in the order in which they arrived.
    pub fn objects(&self) -> impl Iterator<Item = Arc<Object>> {
        let others = self.cluster.all_objects().filter(|object| !object.is_pending()).cloned();
        others.chain(self.cluster.pending_pods())
    }

    pub fn copy(&self) -> WorldCopy {
        WorldCopy { objects: self.objects().collect(), control_plane: self.control_plane.clone(), now: self.now }
    }
}

impl WorldCopy {
    pub fn into_world(self) -> World {
        let mut cluster = Cluster::default();
        for object in self.objects {
            cluster.apply(object);
        }
        World { cluster, control_plane: self.control_plane, now: self.now }
    }
}
