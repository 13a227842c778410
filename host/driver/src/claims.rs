//! Tracks placements' effects on ResourceClaims: assumes them, writes them, and releases them if the placement is
//! undone.
//!
//! A claim takes several writes, and other pods and controllers write to it too. So the cluster shows each claim as the
//! watch has it, with our effects applied on top as *overlays*. An overlay is lifted once the watch has reached the
//! version that the API server returned for our last write. The claim's devices therefore count as taken without a gap.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use wasched_cluster::{ClaimEffect, Cluster, Committed, Key, Object, kind};

use crate::action::{ClaimRelease, ClaimWrite, Request};
use crate::claim_users::differs_for_users;
use crate::event::{ClaimVersion, WriteError, WriteFailure};
use crate::time::{LONGEST_WRITE, Uptime};

#[derive(Default)]
pub struct Claims {
    /// Each claim as the watch last showed it, with its version.
    seen: HashMap<Key, (Arc<Object>, Arc<str>)>,
    by_pod: BTreeMap<Key, Reservation>,
    /// For each claim, the pods whose overlays on it are not lifted.
    pods_by_claim: HashMap<Key, Vec<Key>>,
    /// The pods with a deallocation in flight. Their next attempt waits, so that the deallocation cannot overtake its
    /// writes.
    deallocating: BTreeSet<Key>,
    /// The claims that have changed in a way that matters to the pods that use them.
    changed: Vec<Key>,
    /// The claims that the watch has shown with new devices, and that have not been checked for a double allocation.
    pub newly_allocated: BTreeSet<Key>,
}

/// One pod's effects on claims.
struct Reservation {
    pod: Arc<Object>,
    overlays: Vec<Overlay>,
    progress: Progress,
    /// When the writes ended.
    written: Uptime,
}

/// One pod's effect on one claim, with the request that would undo it.
struct Overlay {
    effect: ClaimEffect,
    release: ClaimRelease,
    state: OverlayState,
}

#[derive(PartialEq)]
enum OverlayState {
    /// The write has not succeeded yet.
    Unanswered,
    /// The overlay applies until the watch reaches this version of the claim.
    Until(Arc<str>),
    /// The overlay was lifted, and the claim was then released at this version. The pod's next attempt waits for the
    /// watch to show that.
    Released(Arc<str>),
    /// The watch has caught up, and the overlay no longer applies.
    Lifted,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Writing,
    /// The writes are under way, and are to be released when they end.
    Abandoned,
    Written,
    Releasing,
    /// The pod is bound, or its claims are released. The reservation is dropped when its last overlay is lifted.
    Over,
}

impl Claims {
    /// Records a claim's new version, or with `None` its deletion, and lifts the overlays that the watch has caught up
    /// with.
    pub fn observe(&mut self, key: &Key, shown: Option<(Arc<Object>, Arc<str>)>, cluster: &mut Cluster) {
        let earlier = match &shown {
            Some(shown) => self.seen.insert(key.clone(), shown.clone()),
            None => self.seen.remove(key),
        };
        for pod in self.pods_by_claim.get(key).cloned().unwrap_or_default() {
            self.lift_reached_overlays(&pod, cluster);
        }
        self.update_cluster(key, cluster);
        let before = earlier.as_ref().map(|(claim, _)| claim.resource_claim().devices());
        let after = shown.as_ref().map(|(claim, _)| claim.resource_claim().devices());
        if after.is_none_or(<[_]>::is_empty) {
            self.newly_allocated.remove(key);
        } else if before != after {
            self.newly_allocated.insert(key.clone());
        }
    }

    /// Starts tracking a placement's effects on claims, which `committed` has already made in the cluster. Returns the
    /// request that writes them.
    pub fn begin(
        &mut self,
        pod: &Arc<Object>,
        effects: Vec<ClaimEffect>,
        committed: &Committed,
        cluster: &Cluster,
    ) -> Request {
        for write in committed.writes() {
            // Offline, the claims were in the cluster from the start, so no watch event has shown them.
            if let Some(before) = write.before.as_ref().filter(|before| !self.pods_by_claim.contains_key(before.key()))
            {
                self.seen.entry(before.key().clone()).or_insert_with(|| (before.clone(), Arc::default()));
            }
            if differs_for_users(write.before.as_deref(), write.after.as_deref()) {
                self.changed.extend(write.after.iter().map(|claim| claim.key().clone()));
            }
        }
        let mut overlays = Vec::new();
        let mut writes = Vec::new();
        for mut effect in effects {
            let Some(claim) = cluster.get(kind::RESOURCE_CLAIM, &effect.claim).cloned() else { continue };
            let unversioned = || (claim.clone(), Arc::default());
            let seen = (effect.creation.is_none())
                .then(|| self.seen.entry(effect.claim.clone()).or_insert_with(unversioned).clone());
            // The allocation may exist only in another pod's overlay, whose write can fail or come second.
            effect.allocates |= seen.as_ref().is_none_or(|(seen, _)| seen.resource_claim().allocation.is_none());
            // If the claim is already reserved for the pod, an earlier leader made that reservation and the allocation.
            let is_resumed = seen.as_ref().is_some_and(|(seen, _)| is_reserved_for(seen, pod));
            let release = ClaimRelease {
                deallocates: (effect.allocates || is_resumed).then(|| effect.devices()),
                deletes: effect.creation.is_some()
                    || pod.pod().extended_resource_claim.as_deref() == Some(claim.name()),
                needs_fence: false,
                claim,
            };
            self.pods_by_claim.entry(effect.claim.clone()).or_default().push(pod.key().clone());
            writes.push(ClaimWrite { seen, effect: effect.clone() });
            overlays.push(Overlay { effect, release, state: OverlayState::Unanswered });
        }
        let reservation =
            Reservation { pod: pod.clone(), overlays, progress: Progress::Writing, written: Uptime::ZERO };
        self.by_pod.insert(pod.key().clone(), reservation);
        Request::ReserveClaims(pod.clone(), writes)
    }

    /// Handles the answer to a pod's writes. If the placement was abandoned meanwhile, returns the request that
    /// releases the claims. Otherwise returns the error of a write that failed.
    pub fn end_writes(
        &mut self,
        pod: &Key,
        versions: Vec<ClaimVersion>,
        cluster: &mut Cluster,
        now: Uptime,
    ) -> Result<Option<Request>, WriteError> {
        let Some(reservation) = self.by_pod.get_mut(pod) else { return Ok(None) };
        reservation.written = now;
        let mut failure = None;
        for (overlay, version) in reservation.overlays.iter_mut().zip(versions) {
            match version {
                Ok(version) => overlay.state = OverlayState::Until(version.unwrap_or_default()),
                Err(error) => {
                    overlay.release.needs_fence = error.failure == WriteFailure::Unknown;
                    failure = Some(error);
                }
            }
        }
        let progress = std::mem::replace(&mut reservation.progress, Progress::Written);
        if progress == Progress::Over {
            self.keep(pod, cluster);
            return Ok(None);
        }
        self.lift_reached_overlays(pod, cluster);
        if progress == Progress::Abandoned {
            return Ok(self.abandon(pod));
        }
        failure.map_or(Ok(None), Err)
    }

    /// Makes the release of this claim clear its allocation too, whoever made it, because the pod cannot use those
    /// devices.
    pub fn give_up_allocation(&mut self, pod: &Key, claim: &Key) {
        let overlays = self.by_pod.get_mut(pod).into_iter().flat_map(|reservation| &mut reservation.overlays);
        for overlay in overlays.filter(|overlay| overlay.effect.claim == *claim) {
            overlay.release.deallocates = Some(overlay.effect.devices());
        }
    }

    /// Abandons the reservation of a pod that will not be bound. Returns the request that releases its claims, unless
    /// writes are still in flight.
    pub fn abandon(&mut self, pod: &Key) -> Option<Request> {
        let reservation = self.by_pod.get_mut(pod)?;
        match reservation.progress {
            Progress::Writing => reservation.progress = Progress::Abandoned,
            Progress::Written => reservation.progress = Progress::Releasing,
            Progress::Abandoned | Progress::Releasing | Progress::Over => return None,
        }
        self.release_again(pod)
    }

    /// The request that releases a pod's claims, while they still need it.
    pub fn release_again(&self, pod: &Key) -> Option<Request> {
        let reservation = self.by_pod.get(pod).filter(|reservation| reservation.progress == Progress::Releasing)?;
        let releases = reservation.overlays.iter().map(|overlay| overlay.release.clone());
        Some(Request::ReleaseClaims(reservation.pod.clone(), releases.collect()))
    }

    /// Handles the answer to a release. Returns whether the release must be retried.
    pub fn end_release(&mut self, pod: &Key, versions: Vec<ClaimVersion>, cluster: &mut Cluster, now: Uptime) -> bool {
        let Some(reservation) = self.by_pod.get_mut(pod) else { return false };
        let may_still_land = now < reservation.written + LONGEST_WRITE;
        let mut is_unfinished = false;
        for (overlay, version) in reservation.overlays.iter_mut().zip(versions) {
            match version {
                Ok(version) if matches!(overlay.state, OverlayState::Lifted | OverlayState::Released(_)) => {
                    overlay.state = OverlayState::Released(version.unwrap_or_default());
                    self.pods_by_claim.entry(overlay.effect.claim.clone()).or_default().push(pod.clone());
                }
                Ok(version) => overlay.state = OverlayState::Until(version.unwrap_or_default()),
                // Another try would be denied too. The watch shows what is left.
                Err(error)
                    if error.failure == WriteFailure::Denied && !(overlay.release.needs_fence && may_still_land) =>
                {
                    overlay.lift_if_unanswered();
                }
                Err(_) => is_unfinished = true,
            }
        }
        if !is_unfinished {
            reservation.progress = Progress::Over;
        }
        self.lift_reached_overlays(pod, cluster);
        is_unfinished
    }

    /// Ends the reservation of a pod that is bound, and leaves its claims as they are.
    pub fn keep(&mut self, pod: &Key, cluster: &mut Cluster) {
        let Some(reservation) = self.by_pod.get_mut(pod) else { return };
        match reservation.progress {
            Progress::Writing | Progress::Abandoned => reservation.progress = Progress::Over,
            Progress::Written => {
                reservation.progress = Progress::Over;
                reservation.overlays.iter_mut().for_each(Overlay::lift_if_unanswered);
                self.lift_reached_overlays(pod, cluster);
            }
            Progress::Releasing | Progress::Over => {}
        }
    }

    pub fn begin_deallocation(&mut self, pod: &Key) {
        self.deallocating.insert(pod.clone());
    }

    pub fn end_deallocation(&mut self, pod: &Key) {
        self.deallocating.remove(pod);
    }

    /// Lifts every overlay, because our requests have been abandoned.
    pub fn lift_all(&mut self, cluster: &mut Cluster) {
        self.by_pod.clear();
        self.deallocating.clear();
        let mut overlaid: Vec<Key> = std::mem::take(&mut self.pods_by_claim).into_keys().collect();
        overlaid.sort();
        for claim in &overlaid {
            self.update_cluster(claim, cluster);
        }
    }

    /// The claims whose users may have to be judged again.
    pub fn take_changed(&mut self) -> Vec<Key> {
        std::mem::take(&mut self.changed)
    }

    /// Whether the cluster shows the claim with something that the watch has not shown.
    pub fn has_overlay(&self, claim: &Key) -> bool {
        self.pods_by_claim.contains_key(claim)
    }

    /// Whether a write or a release for a pod of this name is in flight, or the watch has yet to show it.
    pub fn is_busy_for(&self, pod: &Key) -> bool {
        self.deallocating.contains(pod)
            || self.by_pod.get(pod).is_some_and(|reservation| {
                reservation.progress != Progress::Written
                    || reservation.overlays.iter().any(|overlay| overlay.state != OverlayState::Lifted)
            })
    }

    /// Whether the request that reserves the pod's claims is queued or in flight.
    pub fn is_writing_for(&self, pod: &Key) -> bool {
        self.by_pod.get(pod).is_some_and(|reservation| reservation.progress == Progress::Writing)
    }

    /// When the request that reserves the pod's claims was answered.
    pub fn written_at(&self, pod: &Key) -> Option<Uptime> {
        self.by_pod.get(pod).map(|reservation| reservation.written)
    }

    /// Whether a request about claims is under way.
    pub fn is_busy(&self) -> bool {
        self.by_pod.values().any(|reservation| !matches!(reservation.progress, Progress::Written | Progress::Over))
    }

    fn lift_reached_overlays(&mut self, pod: &Key, cluster: &mut Cluster) {
        let Some(reservation) = self.by_pod.get_mut(pod) else { return };
        let mut lifted = Vec::new();
        for overlay in &mut reservation.overlays {
            let (OverlayState::Until(version) | OverlayState::Released(version)) = &overlay.state else { continue };
            let claim = &overlay.effect.claim;
            // A missing claim was deleted, unless we have just created it and the watch has yet to show it.
            let is_reached = match self.seen.get(claim) {
                Some((_, seen)) => is_at_least(seen, version),
                None => {
                    version.is_empty()
                        || overlay.effect.creation.is_none()
                        || matches!(overlay.state, OverlayState::Released(_))
                }
            };
            if is_reached {
                overlay.state = OverlayState::Lifted;
                lifted.push(claim.clone());
            }
        }
        if reservation.progress == Progress::Over
            && reservation.overlays.iter().all(|overlay| overlay.state == OverlayState::Lifted)
        {
            self.by_pod.remove(pod);
        }
        for claim in lifted {
            let pods_by_claim = self.pods_by_claim.entry(claim.clone()).or_default();
            pods_by_claim.retain(|other| other != pod);
            if pods_by_claim.is_empty() {
                self.pods_by_claim.remove(&claim);
            }
            self.update_cluster(&claim, cluster);
        }
    }

    /// Updates the cluster's copy of a claim: the watched version, with the overlays applied.
    fn update_cluster(&mut self, key: &Key, cluster: &mut Cluster) {
        let mut claim = self.seen.get(key).map(|(claim, _)| claim.clone());
        for reservation in self.pods_by_claim.get(key).into_iter().flatten().filter_map(|pod| self.by_pod.get(pod)) {
            let is_the_claim = |overlay: &&Overlay| {
                let is_recreated = claim.as_ref().is_some_and(|claim| claim.uid() != overlay.release.claim.uid());
                overlay.effect.claim == *key && (overlay.effect.creation.is_some() || !is_recreated)
            };
            let applies = |overlay: &&Overlay| !matches!(overlay.state, OverlayState::Released(_));
            let Some(overlay) = reservation.overlays.iter().filter(applies).find(is_the_claim) else { continue };
            if let Ok(Some(overlaid)) = overlay.effect.applied_to(claim.as_deref(), &reservation.pod) {
                claim = Some(Arc::new(overlaid));
            }
        }
        if differs_for_users(cluster.get(kind::RESOURCE_CLAIM, key).map(|shown| &**shown), claim.as_deref()) {
            self.changed.push(key.clone());
        }
        match claim {
            Some(claim) => drop(cluster.apply(claim)),
            None => drop(cluster.remove(kind::RESOURCE_CLAIM, key)),
        }
    }
}

impl Overlay {
    /// Lets the overlay be lifted at the next check, since every version is at least the empty one.
    fn lift_if_unanswered(&mut self) {
        if self.state == OverlayState::Unanswered {
            self.state = OverlayState::Until(Arc::default());
        }
    }
}

pub fn is_reserved_for(claim: &Object, pod: &Object) -> bool {
    claim.resource_claim().reserved_for.iter().any(|consumer| consumer.is(pod.name(), pod.uid()))
}

/// Compares two `resourceVersion`s. Those of one kind are decimal numbers that only rise. Kubernetes guarantees that
/// from 1.35, and earlier releases behave the same.
fn is_at_least(version: &str, other: &str) -> bool {
    (version.len(), version) >= (other.len(), other)
}
