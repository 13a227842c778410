//! The lines of a history's trace. They hold nothing that differs between two runs of one seed.

use std::sync::Arc;

use wasched_cluster::{Object, kind};
use wasched_driver::{Answer, Request, VolumeWrite, WatchEvent};
use wasched_engine::{Nomination, Outcome};

use super::server::{Change, Version};

/// The fields that a line shows, of the objects that have them.
const FIELDS: [(&str, &str); 33] = [
    ("app", "/metadata/labels/app"),
    ("gang", "/metadata/labels/scheduling.x-k8s.io~1pod-group"),
    ("gang", "/metadata/annotations/gang.scheduling.koordinator.sh~1name"),
    ("minimum", "/metadata/annotations/gang.scheduling.koordinator.sh~1min-available"),
    ("minimum", "/spec/minMember"),
    ("within", "/metadata/annotations/wasched.io~1required-topology"),
    ("gate", "/spec/schedulingGates/0/name"),
    ("spread", "/spec/topologySpreadConstraints/0/topologyKey"),
    ("priority", "/spec/priority"),
    ("requests", "/spec/containers/0/resources/requests"),
    ("claim", "/spec/volumes/0/persistentVolumeClaim/claimName"),
    ("claim", "/spec/volumes/1/persistentVolumeClaim/claimName"),
    ("uses", "/spec/resourceClaims/0/resourceClaimName"),
    ("pool", "/status/allocation/devices/results/0/pool"),
    ("device", "/status/allocation/devices/results/0/device"),
    ("reservedFor", "/status/reservedFor"),
    ("attachment", "/status/devices/0/conditions/0/type"),
    ("node", "/spec/nodeName"),
    ("nominated", "/status/nominatedNodeName"),
    ("condition", "/status/conditions/0/reason"),
    ("deleted", "/metadata/deletionTimestamp"),
    ("allocatable", "/status/allocatable"),
    ("taint", "/spec/taints/0/key"),
    ("zone", "/metadata/labels/zone"),
    ("pool", "/metadata/labels/total~1fast"),
    ("free", "/metadata/labels/fast"),
    ("class", "/spec/storageClassName"),
    ("size", "/spec/resources/requests/storage"),
    ("selected", "/metadata/annotations/volume.kubernetes.io~1selected-node"),
    ("volume", "/spec/volumeName"),
    ("on", "/metadata/labels/NodeName"),
    ("claimRef", "/spec/claimRef/name"),
    ("phase", "/status/phase"),
];

pub fn change(version: Version, author: &str, change: &Change) -> String {
    let mut line = format!("v{version} by {author}: {} {}", change.kind, change.key);
    let Some(object) = &change.after else { return line + " is gone" };
    for (name, pointer) in FIELDS.iter().filter(|(name, _)| *name != "phase" || change.kind == kind::VOLUME) {
        if let Some(value) = object.pointer(pointer) {
            line += &format!(" {name}={value}").replace('"', "");
        }
    }
    line
}

pub fn watch_event(event: &WatchEvent) -> String {
    match event {
        WatchEvent::Applied(observed) => format!("  watch shows {} v{}", observed.object.key(), observed.version),
        WatchEvent::Deleted(_, key) => format!("  watch shows {key} gone"),
    }
}

/// All that a decision says and does.
pub fn outcome(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Placed(placement) => {
            format!("{} of {} feasible, with {:?}", placement.node, placement.feasible, placement.effects)
        }
        Outcome::Pending(pending) => match &pending.nomination {
            Nomination::Node { node, victims } => format!("{} Victims for {node}: {}", pending.message, names(victims)),
            other => format!("{} Nomination: {other:?}", pending.message),
        },
    }
}

pub fn request(request: &Request) -> String {
    let targets = |writes: &[VolumeWrite]| names(writes.iter().map(|write| &write.after));
    match request {
        Request::Bind { pod, version, node, .. } => format!("bind {} v{version} to {node}", pod.key()),
        Request::Status(write) => {
            let what = if write.is_fence { "fence" } else { "status of" };
            let message = write.condition.as_ref().map(|condition| &condition.message);
            format!("{what} {} v{}: nomination {:?}, message {message:?}", write.pod, write.version, write.nomination)
        }
        Request::Evict { preemptor, node, victims } => {
            format!("evict {} from {node} for {}", names(victims), preemptor.key())
        }
        Request::WriteVolumes(pod, writes) => format!("write [{}] for {pod}", targets(writes)),
        Request::UndoVolumes(pod, writes) => format!("undo [{}] for {pod}", targets(writes)),
        Request::ReserveClaims(pod, _) => format!("reserve the claims of {}", pod.key()),
        Request::ReleaseClaims(pod, _) => format!("release the claims of {}", pod.key()),
        Request::Deallocate(pod, release) => format!("deallocate {} for {}", release.claim.key(), pod.key()),
        Request::Event(event) => format!("event about {}", event.pod().key()),
    }
}

pub fn answer(answer: &Answer) -> String {
    match answer {
        Answer::Written(Err(error)) | Answer::Status(Err(error)) => error.to_string(),
        Answer::Evicted(evictions) => {
            let failed = names(evictions.failed.iter().map(|(victim, _)| victim));
            format!("deleted [{}], failed [{failed}]", names(&evictions.deleted))
        }
        other => format!("{other:?}"),
    }
}

fn names<'a>(objects: impl IntoIterator<Item = &'a Arc<Object>>) -> String {
    Vec::from_iter(objects.into_iter().map(|object| object.key().to_string())).join(", ")
}
