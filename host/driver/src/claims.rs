//! Placements' effects on ResourceClaims: held in memory, written, and released if the placement comes to nothing.
//!
//! A claim takes several writes, and other pods and controllers write to it too. So the cluster shows each claim as the
//! watch has it, with our *holds* laid over that. A hold is lifted once the watch has reached the version at which the
//! API server last answered for it. Its devices so count as taken without a gap.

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
    /// For each claim, the pods whose holds on it are not lifted.
    holders: HashMap<Key, Vec<Key>>,
    /// The pods for which a deallocation is under way. It must not land after their next placement's writes.
    deallocating: BTreeSet<Key>,
    /// The claims that have changed in a way that matters to the pods that use them.
    changed: Vec<Key>,
    /// The claims that the watch has shown with new devices, and that have not been checked for rivals.
    pub newly_allocated: BTreeSet<Key>,
}

struct Reservation {
    pod: Arc<Object>,
    holds: Vec<Hold>,
    progress: Progress,
    /// When the writes ended.
    written: Uptime,
}

struct Hold {
    effect: ClaimEffect,
    release: ClaimRelease,
    state: HoldState,
}

#[derive(PartialEq)]
enum HoldState {
    Unanswered,
    Until(Arc<str>),
    /// It has been lifted, and then released at this version. The pod's next attempt waits for the watch to show that.
    Released(Arc<str>),
    Lifted,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Writing,
    /// The writes are under way, and are to be released when they end.
    Abandoned,
    Written,
    Releasing,
    /// The pod is bound, or its claims are released. Only holds are left.
    Over,
}

impl Claims {
    /// Takes in what the watch shows of a claim.
    pub fn observe(&mut self, key: &Key, shown: Option<(Arc<Object>, Arc<str>)>, cluster: &mut Cluster) {
        let earlier = match &shown {
            Some(shown) => self.seen.insert(key.clone(), shown.clone()),
            None => self.seen.remove(key),
        };
        for pod in self.holders.get(key).cloned().unwrap_or_default() {
            self.lift_reached_holds(&pod, cluster);
        }
        self.show(key, cluster);
        let [before, after] =
            [&earlier, &shown].map(|claim| claim.as_ref().map(|(claim, _)| claim.resource_claim().devices()));
        if after.is_none_or(<[_]>::is_empty) {
            self.newly_allocated.remove(key);
        } else if before != after {
            self.newly_allocated.insert(key.clone());
        }
    }

    /// Takes over a placement's effects on claims, which `committed` has made in the cluster. Returns their request.
    pub fn begin(
        &mut self,
        pod: &Arc<Object>,
        effects: Vec<ClaimEffect>,
        committed: &Committed,
        cluster: &Cluster,
    ) -> Request {
        for write in committed.writes() {
            // A snapshot's claims have come by no watch.
            if let Some(before) = write.before.as_ref().filter(|before| !self.holders.contains_key(before.key())) {
                self.seen.entry(before.key().clone()).or_insert_with(|| (before.clone(), Arc::default()));
            }
            if differs_for_users(write.before.as_deref(), write.after.as_deref()) {
                self.changed.extend(write.after.iter().map(|claim| claim.key().clone()));
            }
        }
        let mut holds = Vec::new();
        let mut writes = Vec::new();
        for mut effect in effects {
            let Some(claim) = cluster.get(kind::RESOURCE_CLAIM, &effect.claim).cloned() else { continue };
            let as_it_is = || (claim.clone(), Arc::default());
            let seen = (effect.creation.is_none())
                .then(|| self.seen.entry(effect.claim.clone()).or_insert_with(as_it_is).clone());
            // The allocation may be another pod's hold, whose write can fail or come second.
            effect.allocates |= seen.as_ref().is_none_or(|(seen, _)| seen.resource_claim().allocation.is_none());
            // A reservation that is there already is an earlier leader's, and so is the allocation.
            let is_resumed = seen.as_ref().is_some_and(|(seen, _)| is_reserved_for(seen, pod));
            let release = ClaimRelease {
                deallocates: (effect.allocates || is_resumed).then(|| effect.devices()),
                deletes: effect.creation.is_some()
                    || pod.pod().extended_resource_claim.as_deref() == Some(claim.name()),
                needs_fence: false,
                claim,
            };
            self.holders.entry(effect.claim.clone()).or_default().push(pod.key().clone());
            writes.push(ClaimWrite { seen, effect: effect.clone() });
            holds.push(Hold { effect, release, state: HoldState::Unanswered });
        }
        let reservation = Reservation { pod: pod.clone(), holds, progress: Progress::Writing, written: Uptime::ZERO };
        self.by_pod.insert(pod.key().clone(), reservation);
        Request::ReserveClaims(pod.clone(), writes)
    }

    /// The pod's writes have ended. Returns the request that releases them, if they were abandoned meanwhile, and
    /// otherwise the error if one has failed.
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
        for (hold, version) in reservation.holds.iter_mut().zip(versions) {
            match version {
                Ok(version) => hold.state = HoldState::Until(version.unwrap_or_default()),
                Err(error) => {
                    hold.release.needs_fence = error.failure == WriteFailure::Unknown;
                    failure = Some(error);
                }
            }
        }
        let progress = std::mem::replace(&mut reservation.progress, Progress::Written);
        if progress == Progress::Over {
            self.keep(pod, cluster);
            return Ok(None);
        }
        self.lift_reached_holds(pod, cluster);
        if progress == Progress::Abandoned { Ok(self.abandon(pod)) } else { failure.map_or(Ok(None), Err) }
    }

    /// The allocation of this claim is of no use to the pod, whoever made it.
    pub fn give_up_allocation(&mut self, pod: &Key, claim: &Key) {
        let holds = self.by_pod.get_mut(pod).into_iter().flat_map(|reservation| &mut reservation.holds);
        for hold in holds.filter(|hold| hold.effect.claim == *claim) {
            hold.release.deallocates = Some(hold.effect.devices());
        }
    }

    /// The pod will not go to its node. Returns the request that releases its claims, unless writes are still under way.
    pub fn abandon(&mut self, pod: &Key) -> Option<Request> {
        let reservation = self.by_pod.get_mut(pod)?;
        match reservation.progress {
            Progress::Writing => reservation.progress = Progress::Abandoned,
            Progress::Written => reservation.progress = Progress::Releasing,
            Progress::Abandoned | Progress::Releasing | Progress::Over => return None,
        }
        self.release_again(pod)
    }

    /// The request that releases what an earlier one has failed to.
    pub fn release_again(&self, pod: &Key) -> Option<Request> {
        let reservation = self.by_pod.get(pod).filter(|reservation| reservation.progress == Progress::Releasing)?;
        let releases = reservation.holds.iter().map(|hold| hold.release.clone());
        Some(Request::ReleaseClaims(reservation.pod.clone(), releases.collect()))
    }

    /// Takes in the answer to a release. Returns whether that has to be tried again.
    pub fn end_release(&mut self, pod: &Key, versions: Vec<ClaimVersion>, cluster: &mut Cluster, now: Uptime) -> bool {
        let Some(reservation) = self.by_pod.get_mut(pod) else { return false };
        let may_still_land = now < reservation.written + LONGEST_WRITE;
        let mut is_unfinished = false;
        for (hold, version) in reservation.holds.iter_mut().zip(versions) {
            match version {
                Ok(version) if matches!(hold.state, HoldState::Lifted | HoldState::Released(_)) => {
                    hold.state = HoldState::Released(version.unwrap_or_default());
                    self.holders.entry(hold.effect.claim.clone()).or_default().push(pod.clone());
                }
                Ok(version) => hold.state = HoldState::Until(version.unwrap_or_default()),
                // Another try would be denied too. The watch shows what is left.
                Err(error)
                    if error.failure == WriteFailure::Denied && !(hold.release.needs_fence && may_still_land) =>
                {
                    hold.lift_if_unanswered();
                }
                Err(_) => is_unfinished = true,
            }
        }
        if !is_unfinished {
            reservation.progress = Progress::Over;
        }
        self.lift_reached_holds(pod, cluster);
        is_unfinished
    }

    /// The pod is bound, so its claims stay as they are.
    pub fn keep(&mut self, pod: &Key, cluster: &mut Cluster) {
        let Some(reservation) = self.by_pod.get_mut(pod) else { return };
        match reservation.progress {
            Progress::Writing | Progress::Abandoned => reservation.progress = Progress::Over,
            Progress::Written => {
                reservation.progress = Progress::Over;
                reservation.holds.iter_mut().for_each(Hold::lift_if_unanswered);
                self.lift_reached_holds(pod, cluster);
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

    /// Lifts every hold, as no request of ours will be answered any more.
    pub fn lift_all(&mut self, cluster: &mut Cluster) {
        self.by_pod.clear();
        self.deallocating.clear();
        let mut held: Vec<Key> = std::mem::take(&mut self.holders).into_keys().collect();
        held.sort();
        held.iter().for_each(|claim| self.show(claim, cluster));
    }

    /// The claims whose users may have to be judged again.
    pub fn take_changed(&mut self) -> Vec<Key> {
        std::mem::take(&mut self.changed)
    }

    /// Whether the cluster shows the claim with something that the watch has not shown.
    pub fn is_held(&self, claim: &Key) -> bool {
        self.holders.contains_key(claim)
    }

    /// Whether something is being written or released for a pod of this name, or the watch has yet to show that.
    pub fn is_busy_for(&self, pod: &Key) -> bool {
        self.deallocating.contains(pod)
            || self.by_pod.get(pod).is_some_and(|reservation| {
                reservation.progress != Progress::Written
                    || reservation.holds.iter().any(|hold| hold.state != HoldState::Lifted)
            })
    }

    /// Whether the request that reserves the pod's claims is queued or in flight.
    pub fn is_writing_for(&self, pod: &Key) -> bool {
        self.by_pod.get(pod).is_some_and(|reservation| reservation.progress == Progress::Writing)
    }

    /// When that request was answered.
    pub fn written_at(&self, pod: &Key) -> Option<Uptime> {
        self.by_pod.get(pod).map(|reservation| reservation.written)
    }

    /// Whether a request about claims is under way.
    pub fn is_busy(&self) -> bool {
        self.by_pod.values().any(|reservation| !matches!(reservation.progress, Progress::Written | Progress::Over))
    }

    fn lift_reached_holds(&mut self, pod: &Key, cluster: &mut Cluster) {
        let Some(reservation) = self.by_pod.get_mut(pod) else { return };
        let mut lifted = Vec::new();
        for hold in &mut reservation.holds {
            let (HoldState::Until(version) | HoldState::Released(version)) = &hold.state else { continue };
            let claim = &hold.effect.claim;
            // A claim that we have just created is not there either, until the watch shows it.
            let is_reached = match self.seen.get(claim) {
                Some((_, seen)) => is_at_least(seen, version),
                None => {
                    version.is_empty() || hold.effect.creation.is_none() || matches!(hold.state, HoldState::Released(_))
                }
            };
            if is_reached {
                hold.state = HoldState::Lifted;
                lifted.push(claim.clone());
            }
        }
        if reservation.progress == Progress::Over
            && reservation.holds.iter().all(|hold| hold.state == HoldState::Lifted)
        {
            self.by_pod.remove(pod);
        }
        for claim in lifted {
            let holders = self.holders.entry(claim.clone()).or_default();
            holders.retain(|holder| holder != pod);
            if holders.is_empty() {
                self.holders.remove(&claim);
            }
            self.show(&claim, cluster);
        }
    }

    /// Has the cluster show a claim as the watch has it, with the holds on it.
    fn show(&mut self, key: &Key, cluster: &mut Cluster) {
        let mut claim = self.seen.get(key).map(|(claim, _)| claim.clone());
        for reservation in self.holders.get(key).into_iter().flatten().filter_map(|pod| self.by_pod.get(pod)) {
            let is_the_claim = |hold: &&Hold| {
                let is_namesake = claim.as_ref().is_some_and(|claim| claim.uid() != hold.release.claim.uid());
                hold.effect.claim == *key && (hold.effect.creation.is_some() || !is_namesake)
            };
            let is_in_force = |hold: &&Hold| !matches!(hold.state, HoldState::Released(_));
            let Some(hold) = reservation.holds.iter().filter(is_in_force).find(is_the_claim) else { continue };
            if let Ok(Some(held)) = hold.effect.applied_to(claim.as_deref(), &reservation.pod) {
                claim = Some(Arc::new(held));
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

impl Hold {
    /// Every version is at least the empty one.
    fn lift_if_unanswered(&mut self) {
        if self.state == HoldState::Unanswered {
            self.state = HoldState::Until(Arc::default());
        }
    }
}

pub fn is_reserved_for(claim: &Object, pod: &Object) -> bool {
    claim.resource_claim().reserved_for.iter().any(|consumer| consumer.is(pod.name(), pod.uid()))
}

/// The versions of one kind are decimal numbers that only rise, which Kubernetes guarantees from 1.35 and has always done.
fn is_at_least(version: &str, other: &str) -> bool {
    (version.len(), version) >= (other.len(), other)
}
