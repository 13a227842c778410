//! `compare --all-pods`: takes a cluster's running workloads off their nodes, so that they can be placed again.

use std::collections::HashSet;
use std::sync::Arc;

use wasched_cluster::{Object, kind};
use wasched_manifests::{InputError, is_pinned, volumes_of};

use crate::world::World;

const VOLUME_ATTACHMENT: &str = "VolumeAttachment.storage.k8s.io";

/// Makes every running pod pending that a controller would replace. Its persistent volumes stay where they are.
pub fn unplace_workloads(world: &mut World) -> Result<(), InputError> {
    let World { cluster, control_plane, .. } = world;
    let is_moved = |pod: &&Arc<Object>| pod.is_running() && pod.is_replaceable() && !is_pinned(cluster, pod);
    let pods: Vec<Arc<Object>> = cluster.objects(kind::POD).filter(is_moved).cloned().collect();

    // A VolumeAttachment counts against its node's volume limit, so it must go with its pod.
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
    // Apply the pods that were pending again, so that at equal priority and age they queue behind the pods that ran.
    for pod in pending {
        cluster.remove(kind::POD, pod.key());
        cluster.apply(pod);
    }
    Ok(())
}
