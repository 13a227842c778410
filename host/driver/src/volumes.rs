//! Tracks placements' effects on PersistentVolumeClaims and PersistentVolumes: assumes them, writes them, and undoes
//! them if the placement is undone. A claim in this file is never a ResourceClaim.
//!
//! Each write is conditional on the version that the cycle saw. The cluster shows its outcome until the watch has
//! another version, or until it is certain that the write never happened.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use wasched_cluster::{Cluster, Committed, Effect, Key, Object, Write, kind};
use wasched_engine::Placement;

use crate::action::{Request, VolumeWrite};
use crate::event::{WatchEvent, WriteError, WriteFailure};
use crate::time::{LONGEST_WRITE, Uptime};

const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

/// A claim or a volume. Only claims have a namespace, so the key tells them apart.
type Target = Key;

#[derive(Default)]
pub struct Volumes {
    /// The `resourceVersion` that the watch last showed of each object.
    versions: HashMap<Target, Arc<str>>,
    /// The objects that the cluster shows with an effect that the watch has not shown.
    assumed: HashSet<Target>,
    by_pod: BTreeMap<Key, Effects>,
}

/// One pod's effects on storage.
struct Effects {
    committed: Committed,
    writes: Vec<VolumeWrite>,
    progress: Progress,
    /// When the writes ended.
    written: Uptime,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Writing,
    /// The writes are under way, and are to be undone when they end.
    Abandoned,
    Written,
    Undoing,
}

/// Whether a write is to a PersistentVolume or its claim.
pub fn is_to_storage(write: &Write) -> bool {
    write.after.as_ref().is_some_and(|object| matches!(object.kind(), kind::CLAIM | kind::VOLUME))
}

/// A placement's effects on storage, each with its claim.
pub fn storage_effects(placement: &Placement) -> impl Iterator<Item = (&Effect, &Key)> {
    placement.effects.iter().filter_map(|effect| match effect {
        Effect::SelectNodeForClaim { claim } | Effect::BindVolume { claim, .. } => Some((effect, claim)),
        Effect::AnnotatePod { .. } | Effect::ReserveClaim(_) => None,
    })
}

impl Volumes {
    /// Records an object's version, and returns whether the cluster should apply the event. A relist repeats known
    /// versions, and must not revert an assumed effect.
    pub fn observe(&mut self, event: &WatchEvent) -> bool {
        let (kind, key, version) = match event {
            WatchEvent::Applied(observed) => (observed.object.kind(), observed.object.key(), Some(&observed.version)),
            WatchEvent::Deleted(kind, key) => (&**kind, key, None),
        };
        if !matches!(kind, kind::CLAIM | kind::VOLUME) {
            return true;
        }
        if version.is_some() && self.versions.get(key) == version {
            return false;
        }
        self.assumed.remove(key);
        match version {
            Some(version) => self.versions.insert(key.clone(), version.clone()),
            None => self.versions.remove(key),
        };
        true
    }

    /// Finds an object that `committed` changes while another pod's write to it is unsettled. Only one of the two
    /// writes could succeed.
    pub fn contested<'a>(&self, committed: &'a Committed) -> Option<&'a Key> {
        let to_storage = committed.writes().iter().filter(|write| is_to_storage(write));
        let mut changed = to_storage.filter_map(|write| write.after.as_ref()).map(|object| object.key());
        changed.find(|key| self.assumed.contains(key))
    }

    /// Starts tracking a pod's effects on storage, and returns the request that writes them.
    pub fn begin(&mut self, pod: &Key, committed: Committed) -> Request {
        let writes = committed.writes().iter().filter_map(|write| {
            let (before, after) = write.before.clone().zip(write.after.clone())?;
            let version = self.versions.get(after.key()).cloned().unwrap_or_default();
            Some(VolumeWrite { version, before, after, needs_fence: false })
        });
        let writes: Vec<VolumeWrite> = writes.collect();
        self.assumed.extend(writes.iter().map(|write| write.after.key().clone()));
        let effects = Effects { committed, writes: writes.clone(), progress: Progress::Writing, written: Uptime::ZERO };
        self.by_pod.insert(pod.clone(), effects);
        Request::WriteVolumes(pod.clone(), writes)
    }

    /// Handles the answer to a pod's writes. If the placement was abandoned meanwhile, returns the request that undoes
    /// them.
    pub fn end_writes(&mut self, pod: &Key, result: &Result<(), WriteError>, now: Uptime) -> Option<Request> {
        let effects = self.by_pod.get_mut(pod)?;
        effects.written = now;
        if result.as_ref().is_err_and(|error| error.failure == WriteFailure::Unknown) {
            for write in &mut effects.writes {
                write.needs_fence = true;
            }
        }
        let was_abandoned = std::mem::replace(&mut effects.progress, Progress::Written) == Progress::Abandoned;
        if was_abandoned { self.abandon(pod) } else { None }
    }

    /// Abandons the effects of a pod that will not be bound. Returns the request that undoes its writes, unless they
    /// are still in flight.
    pub fn abandon(&mut self, pod: &Key) -> Option<Request> {
        let effects = self.by_pod.get_mut(pod)?;
        match effects.progress {
            Progress::Writing => effects.progress = Progress::Abandoned,
            Progress::Written => {
                effects.progress = Progress::Undoing;
                return Some(Request::UndoVolumes(pod.clone(), effects.writes.clone()));
            }
            Progress::Abandoned | Progress::Undoing => {}
        }
        None
    }

    /// Stops tracking a pod's effects, and leaves them in place. Writes that are still in flight may fail halfway, so
    /// those are undone when they end.
    pub fn keep(&mut self, pod: &Key) {
        match self.by_pod.get_mut(pod) {
            Some(Effects { progress: progress @ Progress::Writing, .. }) => *progress = Progress::Abandoned,
            _ => drop(self.by_pod.remove(pod)),
        }
    }

    /// Handles an [`Answer::Undone`](crate::Answer::Undone). Returns whether some write has yet to be undone.
    pub fn end_undoing(
        &mut self,
        pod: &Key,
        results: Vec<Result<bool, WriteError>>,
        cluster: &mut Cluster,
        now: Uptime,
    ) -> bool {
        let Some(mut effects) = self.by_pod.remove(pod) else { return false };
        for (write, result) in std::mem::take(&mut effects.writes).into_iter().zip(results) {
            let key = write.after.key();
            let is_assumed = cluster.get(write.after.kind(), key).is_some_and(|shown| Arc::ptr_eq(shown, &write.after));
            match result {
                // The object has a later version, which the watch will show.
                Ok(true) => {}
                Ok(false) => {
                    if is_assumed {
                        self.assumed.remove(key);
                    }
                    let is_to_object = |other: &Write| other.after.as_ref().is_some_and(|after| after.key() == key);
                    effects.committed.split_off(is_to_object).revert(cluster);
                }
                // Another try would be denied too, and the cluster shows the object as the API server has it.
                Err(error) if error.failure == WriteFailure::Denied && !is_assumed => {}
                Err(error) if error.failure == WriteFailure::Denied && now >= effects.written + LONGEST_WRITE => {
                    effects.writes.push(VolumeWrite { needs_fence: false, ..write });
                }
                // The write may have succeeded, so its effect stays assumed.
                Err(_) => effects.writes.push(write),
            }
        }
        let is_unfinished = !effects.writes.is_empty();
        if is_unfinished {
            self.by_pod.insert(pod.clone(), effects);
        }
        is_unfinished
    }

    /// The request that retries the part of an undo that has failed.
    pub fn undo_again(&self, pod: &Key) -> Option<Request> {
        self.by_pod.get(pod).map(|effects| Request::UndoVolumes(pod.clone(), effects.writes.clone()))
    }

    /// Reverts every effect that the watch has not shown, because our requests have been abandoned.
    pub fn revert_all(&mut self, cluster: &mut Cluster) {
        for effects in std::mem::take(&mut self.by_pod).into_values() {
            effects.committed.revert(cluster);
        }
        self.assumed.clear();
    }

    /// Whether something is being written or undone for a pod of this name.
    pub fn is_busy_for(&self, pod: &Key) -> bool {
        self.by_pod.get(pod).is_some_and(|effects| effects.progress != Progress::Written)
    }

    pub fn is_busy(&self) -> bool {
        self.by_pod.values().any(|effects| effects.progress != Progress::Written)
    }
}

/// Whether all of a placement's claims are bound. An error says why they never will be.
pub fn are_volumes_bound(cluster: &Cluster, placement: &Placement) -> Result<bool, String> {
    let volume = |name: &str| cluster.get(kind::VOLUME, &Key::new("", name));
    let mut are_all_bound = true;
    for (effect, key) in storage_effects(placement) {
        let claim = cluster.get(kind::CLAIM, key).filter(|claim| !claim.is_terminating());
        let claim = claim.ok_or_else(|| format!("claim {} was deleted", key.name))?;
        if claim.annotations().get(BIND_COMPLETED).is_some() {
            are_all_bound &= claim.field("/spec/volumeName").is_some_and(|name| volume(&name).is_some());
            continue;
        }
        are_all_bound = false;
        match effect {
            Effect::BindVolume { volume: name, .. } => {
                let is_bound_to_claim =
                    |volume: &&Arc<Object>| volume.field("/spec/claimRef/uid").is_some_and(|uid| uid == claim.uid());
                volume(name)
                    .filter(is_bound_to_claim)
                    .ok_or_else(|| format!("claim {} lost volume {name}", key.name))?;
            }
            _ if claim.annotations().get(Effect::SELECTED_NODE) == Some(placement.node.as_str()) => {}
            _ => return Err(format!("claim {} was not provisioned there", key.name)),
        }
    }
    Ok(are_all_bound)
}
