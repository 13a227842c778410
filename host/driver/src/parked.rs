//! The parked pods, in sets that wait for the same change.
//!
//! Pods that no predicate can tell apart get the same `Wait` from the engine, and form one set. They share one turn in
//! the queue and one search for victims. A `Wait` holds what the predicates read when they rejected the pod.
//!
//! ```text
//! Asleep --(a round begins)--> InRound --(a change may help)--> Woken
//!    ^                            |                               |
//!    +-------(no change helps)----+                               |
//!    +-------(a pod is rejected as before)------------------------+
//! ```
//!
//! A change to the cluster does no work here when it happens. Instead, a *round* later gives each sleeping set one
//! turn, in which the engine checks the changes against the set's `Wait`. A woken set's pods are attempted one by one.
//! If one is rejected again, and the predicates read nothing about it in which the set's pods may differ, that outcome
//! stands for the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Key, Object, Tick};
use wasched_engine::{Pending, PendingKind, Wait};

use crate::pod::POD_BACKOFF;
use crate::queue::{ParkedSetId, Rank};
use crate::settings::Settings;
use crate::time::Uptime;

/// A safety net: a set is attempted this often even if nothing wakes it.
const LONGEST_SLEEP: Duration = Duration::from_secs(300);
/// Without a change or a timer, rounds are this far apart, and serve only the safety net.
const IDLE_ROUND_INTERVAL: Duration = Duration::from_secs(30);
/// The pause between rounds grows with the number of sets, so that rounds take a small part of the scheduler's time.
const PAUSE_PER_SET: Duration = Duration::from_millis(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

/// Parked pods that share one `Wait`.
pub struct ParkedSet {
    pub wait: Wait,
    pub kind: PendingKind,
    pub profile: Box<str>,
    /// The names of the policies that keep the pods pending.
    pub policies: Vec<String>,
    /// The pods, in queue order. There is at least one, and all have the same namespace and priority.
    pub members: BTreeSet<(Rank, Key)>,
    pub state: ParkedSetState,
    /// When a pod of the set was last attempted.
    attempted: Uptime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParkedSetState {
    /// The set has no turn in the queue.
    Asleep,
    /// The set has a turn, to check whether a change may help it.
    InRound,
    /// The set has a turn, to attempt its first pod.
    Woken,
}

/// All parked sets, and the timing of their rounds.
#[derive(Default)]
pub struct ParkedSets {
    sets: BTreeMap<ParkedSetId, ParkedSet>,
    by_wait: HashMap<u64, ParkedSetId>,
    last_id: ParkedSetId,
    round_began: Uptime,
    /// The least time from the start of the last round to the start of the next.
    pause: Duration,
    /// The end of the cluster's journal when the last round began. Every sleeping set has been checked up to there.
    checked: Tick,
    /// A lower bound on the timers of the sleeping sets' waits, in seconds since 1970.
    timer: Option<i64>,
}

impl ParkedSet {
    /// The member that is attempted first, with its rank.
    pub fn first(&self) -> &(Rank, Key) {
        self.members.first().expect("a parked set is removed with its last member")
    }

    pub fn first_pod(&self) -> &Key {
        let (_, pod) = self.first();
        pod
    }

    pub fn is_overdue(&self, now: Uptime) -> bool {
        now >= self.attempted + LONGEST_SLEEP
    }
}

impl ParkedSets {
    pub fn get(&self, id: ParkedSetId) -> Option<&ParkedSet> {
        self.sets.get(&id)
    }

    pub fn sets(&self) -> impl Iterator<Item = &ParkedSet> {
        self.sets.values()
    }

    /// Adds a pod to the set that has the same wait, or else to a new set. `tick` is the cluster's current tick.
    pub fn join(&mut self, pod: &Object, rank: Rank, pending: &Pending, now: Uptime, tick: Tick) -> ParkedSetId {
        if self.sets.is_empty() {
            self.checked = tick;
        }
        let id = pending.wait.id().and_then(|wait| self.by_wait.get(&wait).copied()).unwrap_or_else(|| {
            self.last_id += 1;
            self.by_wait.extend(pending.wait.id().map(|wait| (wait, self.last_id)));
            self.last_id
        });
        let set = self.sets.entry(id).or_insert_with(|| ParkedSet {
            wait: pending.wait.clone(),
            kind: pending.kind,
            profile: pod.pod().scheduler_name.clone(),
            policies: pending.policy_names().cloned().collect(),
            members: BTreeSet::new(),
            state: ParkedSetState::Asleep,
            attempted: now,
        });
        set.members.insert((rank, pod.key().clone()));
        self.timer = self.timer.into_iter().chain(pending.wait.timer()).min();
        id
    }

    /// Removes a pod from its set. Returns whether that emptied the set, which is then removed too.
    pub fn leave(&mut self, id: ParkedSetId, rank: Rank, pod: &Key) -> bool {
        let Some(set) = self.sets.get_mut(&id) else { return false };
        set.members.remove(&(rank, pod.clone()));
        let is_empty = set.members.is_empty();
        if is_empty {
            self.remove(id);
        }
        is_empty
    }

    /// Moves the pods of `from` to `into`, whose latest attempt stands for them too. Returns those pods. If the two are
    /// the same set, it goes back to sleep.
    pub fn merge(&mut self, from: ParkedSetId, into: ParkedSetId, now: Uptime) -> Vec<Key> {
        let Some(set) = self.sets.get_mut(&from) else { return Vec::new() };
        let pods = set.members.iter().map(|(_, pod)| pod.clone()).collect();
        if from == into {
            set.attempted = now;
            self.set_state(from, ParkedSetState::Asleep);
        } else if let Some((mut merged, set)) = self.remove(from).zip(self.sets.get_mut(&into)) {
            set.members.append(&mut merged.members);
        }
        pods
    }

    pub fn set_state(&mut self, id: ParkedSetId, state: ParkedSetState) {
        let Some(set) = self.sets.get_mut(&id) else { return };
        set.state = state;
        if state == ParkedSetState::Asleep {
            self.timer = self.timer.into_iter().chain(set.wait.timer()).min();
        }
    }

    /// When the next round may begin, if the cluster stays at `tick`. A round does not wait for the last one to end,
    /// because a namespace that is over its share of time can delay its sets' turns for minutes.
    pub fn next_round(&self, tick: Tick, now: Uptime, unix_second: i64) -> Option<Uptime> {
        if self.sets.is_empty() {
            return None;
        }
        let earliest = self.round_began + self.pause;
        if tick != self.checked {
            return Some(earliest);
        }
        let until_timer = |timer: i64| u64::try_from(timer.saturating_sub(unix_second)).unwrap_or(0);
        let timer_due = self.timer.map(|timer| now.saturating_add(Duration::from_secs(until_timer(timer))));
        let idle_round = self.round_began + IDLE_ROUND_INTERVAL;
        Some(timer_due.map_or(idle_round, |due| due.max(earliest).min(idle_round)))
    }

    /// Starts a round, and returns the sets that need a turn in it.
    pub fn begin_round(&mut self, tick: Tick, now: Uptime, settings: &Settings) -> Vec<ParkedSetId> {
        // A wait without an ID depends on no change to the cluster, so only its set's deadline gives it a turn.
        let needs_turn =
            |set: &ParkedSet| set.state == ParkedSetState::Asleep && (set.wait.id().is_some() || set.is_overdue(now));
        let ids: Vec<ParkedSetId> = self.sets.iter().filter(|(_, set)| needs_turn(set)).map(|(&id, _)| id).collect();
        for &id in &ids {
            self.set_state(id, ParkedSetState::InRound);
        }
        self.round_began = now;
        self.pause = settings.paced((PAUSE_PER_SET * ids.len() as u32).clamp(SHORTEST_PAUSE, POD_BACKOFF.longest));
        self.checked = tick;
        self.timer = None;
        ids
    }

    fn remove(&mut self, id: ParkedSetId) -> Option<ParkedSet> {
        let set = self.sets.remove(&id)?;
        if let Some(wait) = set.wait.id() {
            self.by_wait.remove(&wait);
        }
        Some(set)
    }
}
