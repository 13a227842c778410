//! The changes that the mirror makes to its cluster.

use std::sync::Arc;

use wasched_cluster::{Cluster, Key};

use super::seen::Seen;

/// A change that the cluster is to undergo.
pub(crate) enum Sighting {
    Present(Seen),
    Gone(Arc<str>, Key),
}

impl Sighting {
    pub fn apply_to(self, cluster: &mut Cluster) {
        match self {
            Self::Present(seen) => drop(cluster.apply(seen.object)),
            Self::Gone(kind, key) => drop(cluster.remove(&kind, &key)),
        }
    }
}
