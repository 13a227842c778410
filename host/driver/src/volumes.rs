//! Placements' effects on claims and volumes: written, awaited, and undone if the placement comes to nothing.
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
    versions: HashMap<Target, Arc<str>>,
    /// The objects that the cluster shows with an effect that the watch has not shown.
    assumed: HashSet<Target>,
    by_pod: BTreeMap<Key, Effects>,
}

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
pub fn claim_effects(placement: &Placement) -> impl Iterator<Item = (&Effect, &Key)> {
    placement.effects.iter().filter_map(|effect| match effect {
        Effect::SelectNodeForClaim { claim } | Effect::BindVolume { claim, .. } => Some((effect, claim)),
        Effect::AnnotatePod { .. } | Effect::ReserveClaim(_) => None,
    })
}

impl Volumes {
    /// Returns whether the event is news. A list repeats what is known, and must not take back an effect.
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

    /// An object that `committed` changes while another pod's write to it is unsettled. Only one of them could land.
    pub fn contested<'a>(&self, committed: &'a Committed) -> Option<&'a Key> {
        let changed =
            committed.writes().iter().filter(|write| is_to_storage(write)).filter_map(|write| write.after.as_ref());
        changed.map(|object| object.key()).find(|key| self.assumed.contains(key))
    }

    /// Takes over a pod's effects on storage, and returns the request that makes them.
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

    /// The pod's writes have ended, well or not. Returns the request that undoes them, if they were abandoned meanwhile.
    pub fn end_writes(&mut self, pod: &Key, result: &Result<(), WriteError>, now: Uptime) -> Option<Request> {
        let effects = self.by_pod.get_mut(pod)?;
        effects.written = now;
        if result.as_ref().is_err_and(|error| error.failure == WriteFailure::Unknown) {
            effects.writes.iter_mut().for_each(|write| write.needs_fence = true);
        }
        let was_abandoned = std::mem::replace(&mut effects.progress, Progress::Written) == Progress::Abandoned;
        if was_abandoned { self.abandon(pod) } else { None }
    }

    /// The pod will not go to its node. Returns the request that undoes its writes, unless they are still under way.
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

    /// The pod's effects are there to stay, if they have been written. Writes that are still under way may fail halfway,
    /// so those are undone when they end.
    pub fn keep(&mut self, pod: &Key) {
        match self.by_pod.get_mut(pod) {
            Some(Effects { progress: progress @ Progress::Writing, .. }) => *progress = Progress::Abandoned,
            _ => drop(self.by_pod.remove(pod)),
        }
    }

    /// Takes in an [`Answer::Undone`](crate::Answer::Undone). Returns whether some write has yet to be undone.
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
                // The write may stand, so its room is not given away.
                Err(_) => effects.writes.push(write),
            }
        }
        let is_unfinished = !effects.writes.is_empty();
        if is_unfinished {
            self.by_pod.insert(pod.clone(), effects);
        }
        is_unfinished
    }

    /// The request that undoes what an earlier one has failed to.
    pub fn undo_again(&self, pod: &Key) -> Option<Request> {
        self.by_pod.get(pod).map(|effects| Request::UndoVolumes(pod.clone(), effects.writes.clone()))
    }

    /// Takes back every effect that the watch has not shown, as no request of ours will be answered any more.
    pub fn revert_all(&mut self, cluster: &mut Cluster) {
        std::mem::take(&mut self.by_pod).into_values().for_each(|effects| effects.committed.revert(cluster));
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
pub fn are_claims_bound(cluster: &Cluster, placement: &Placement) -> Result<bool, String> {
    let volume = |name: &str| cluster.get(kind::VOLUME, &Key::new("", name));
    let mut are_all_bound = true;
    for (effect, key) in claim_effects(placement) {
        let claim = cluster.get(kind::CLAIM, key).filter(|claim| !claim.is_terminating());
        let claim = claim.ok_or_else(|| format!("claim {} was deleted", key.name))?;
        if claim.annotations().get(BIND_COMPLETED).is_some() {
            are_all_bound &= claim.field("/spec/volumeName").is_some_and(|name| volume(&name).is_some());
            continue;
        }
        are_all_bound = false;
        match effect {
            Effect::BindVolume { volume: name, .. } => {
                let is_claims =
                    |volume: &&Arc<Object>| volume.field("/spec/claimRef/uid").is_some_and(|uid| uid == claim.uid());
                volume(name).filter(is_claims).ok_or_else(|| format!("claim {} lost volume {name}", key.name))?;
            }
            _ if claim.annotations().get(Effect::SELECTED_NODE) == Some(placement.node.as_str()) => {}
            _ => return Err(format!("claim {} was not provisioned there", key.name)),
        }
    }
    Ok(are_all_bound)
}
