//! Takes a cluster's running workloads off their nodes, so that they can be placed anew.

use std::collections::HashSet;
use std::sync::Arc;

use wasched_cluster::{Object, kind};
use wasched_manifests::{InputError, is_pinned, volumes_of};

use crate::world::World;

const VOLUME_ATTACHMENT: &str = "VolumeAttachment.storage.k8s.io";

/// Every running pod that a controller would replace becomes a pending one. Its persistent volumes stay where they are.
pub fn unplace_workloads(world: &mut World) -> Result<(), InputError> {
    let World { cluster, control_plane, .. } = world;
    let is_moved = |pod: &&Arc<Object>| pod.is_running() && pod.is_replaceable() && !is_pinned(cluster, pod);
    let pods: Vec<Arc<Object>> = cluster.objects(kind::POD).filter(is_moved).cloned().collect();

    // An attachment counts against its node's limit, and goes when the pod does.
    let volumes: HashSet<&str> =
        pods.iter().flat_map(|pod| volumes_of(cluster, pod)).map(|volume| volume.name()).collect();
    let is_detached = |attachment: &&Arc<Object>| {
        attachment.to_json()["spec"]["source"]["persistentVolumeName"]
            .as_str()
            .is_some_and(|name| volumes.contains(name))
    };
    for attachment in Vec::from_iter(cluster.objects(VOLUME_ATTACHMENT).filter(is_detached).cloned()) {
        cluster.remove(VOLUME_ATTACHMENT, attachment.key());
    }
    let pending = cluster.pending_pods();
    pods.iter().try_for_each(|pod| control_plane.recreate_pod(cluster, pod))?;
    // Where age does not tell, those that ran come before those that waited.
    for pod in pending {
        cluster.remove(kind::POD, pod.key());
        cluster.apply(pod);
    }
    Ok(())
}
