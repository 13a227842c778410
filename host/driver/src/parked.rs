//! The pods that wait for a change, in groups of pods that wait for the same one.
//!
//! ```text
//! Asleep -(a round begins)-> InRound -(a change may help)-> Woken: its pods are attempted one by one, until one stays
//!    ^                          |                             |    pending in a way that holds for the others too
//!    \------(none can)----------/-----------------------------/
//! ```
//!
//! A change costs a parked pod nothing when it happens. Once the cluster has changed, a round gives each group one turn.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Key, Object, Tick};
use wasched_engine::{Pending, PendingKind, Wait};

use crate::pod::POD_BACKOFF;
use crate::queue::{GroupId, Rank};
use crate::settings::Settings;
use crate::time::Uptime;

/// A safety net: a group is attempted this often even if nothing wakes it.
const FLUSH: Duration = Duration::from_secs(300);
/// Without a change or a timer, rounds are this far apart, and serve only the safety net.
const IDLE_ROUND_INTERVAL: Duration = Duration::from_secs(30);
/// A group's turn takes some 50 µs, so this keeps rounds to about a hundredth of the time.
const PAUSE_PER_GROUP: Duration = Duration::from_millis(5);
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);

pub struct Group {
    pub wait: Wait,
    pub kind: PendingKind,
    pub profile: Box<str>,
    /// The names of the policies that are in its way.
    pub policies: Vec<String>,
    /// It is never empty. All are of one namespace and priority.
    pub members: BTreeSet<(Rank, Key)>,
    pub state: GroupState,
    attempted: Uptime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Asleep,
    InRound,
    Woken,
}

#[derive(Default)]
pub struct Parked {
    groups: BTreeMap<GroupId, Group>,
    by_wait: HashMap<u64, GroupId>,
    last_id: GroupId,
    round_began: Uptime,
    pause: Duration,
    /// Every group that is asleep has been held against the changes up to here.
    checked: Tick,
    /// No group's timer, in seconds since 1970, is earlier than this.
    timer: Option<i64>,
}

impl Group {
    pub fn first(&self) -> &(Rank, Key) {
        self.members.first().expect("a group goes with its last member")
    }

    pub fn is_overdue(&self, now: Uptime) -> bool {
        now >= self.attempted + FLUSH
    }
}

impl Parked {
    pub fn group(&self, id: GroupId) -> Option<&Group> {
        self.groups.get(&id)
    }

    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.groups.values()
    }

    /// Adds a pod to the group that has its wait, or else to a new one. `tick` is the cluster's.
    pub fn join(&mut self, pod: &Object, rank: Rank, pending: &Pending, now: Uptime, tick: Tick) -> GroupId {
        if self.groups.is_empty() {
            self.checked = tick;
        }
        let id = pending.wait.id().and_then(|wait| self.by_wait.get(&wait).copied()).unwrap_or_else(|| {
            self.last_id += 1;
            self.by_wait.extend(pending.wait.id().map(|wait| (wait, self.last_id)));
            self.last_id
        });
        let group = self.groups.entry(id).or_insert_with(|| Group {
            wait: pending.wait.clone(),
            kind: pending.kind,
            profile: pod.pod().scheduler_name.clone(),
            policies: pending.policy_names().cloned().collect(),
            members: BTreeSet::new(),
            state: GroupState::Asleep,
            attempted: now,
        });
        group.members.insert((rank, pod.key().clone()));
        self.timer = self.timer.into_iter().chain(pending.wait.timer()).min();
        id
    }

    /// Returns whether the group has gone with it.
    pub fn leave(&mut self, id: GroupId, rank: Rank, pod: &Key) -> bool {
        let Some(group) = self.groups.get_mut(&id) else { return false };
        group.members.remove(&(rank, pod.clone()));
        let is_empty = group.members.is_empty();
        if is_empty {
            self.remove(id);
        }
        is_empty
    }

    /// An attempt that `into` has just come of stands for the pods of `from` too. Returns those pods.
    pub fn merge(&mut self, from: GroupId, into: GroupId, now: Uptime) -> Vec<Key> {
        let Some(group) = self.groups.get_mut(&from) else { return Vec::new() };
        let pods = group.members.iter().map(|(_, pod)| pod.clone()).collect();
        if from == into {
            group.attempted = now;
            self.set_state(from, GroupState::Asleep);
        } else if let Some((mut merged, group)) = self.remove(from).zip(self.groups.get_mut(&into)) {
            group.members.append(&mut merged.members);
        }
        pods
    }

    pub fn set_state(&mut self, id: GroupId, state: GroupState) {
        let Some(group) = self.groups.get_mut(&id) else { return };
        group.state = state;
        if state == GroupState::Asleep {
            self.timer = self.timer.into_iter().chain(group.wait.timer()).min();
        }
    }

    /// When the next round may begin, if the cluster stays at `tick`. It does not wait for the last one to end,
    /// as a namespace that is over its share of time can put off its groups' turns for minutes.
    pub fn next_round(&self, tick: Tick, now: Uptime, unix_second: i64) -> Option<Uptime> {
        if self.groups.is_empty() {
            return None;
        }
        let earliest = self.round_began + self.pause;
        if tick != self.checked {
            return Some(earliest);
        }
        let until_timer = |timer: i64| u64::try_from(timer.saturating_sub(unix_second)).unwrap_or(0);
        let timer = self.timer.map(|timer| now.saturating_add(Duration::from_secs(until_timer(timer))).max(earliest));
        timer.into_iter().chain([self.round_began + IDLE_ROUND_INTERVAL]).min()
    }

    /// Returns the groups that need a turn.
    pub fn begin_round(&mut self, tick: Tick, now: Uptime, settings: &Settings) -> Vec<GroupId> {
        let needs_turn =
            |group: &Group| group.state == GroupState::Asleep && (group.wait.id().is_some() || group.is_overdue(now));
        let ids: Vec<GroupId> = self.groups.iter().filter(|(_, group)| needs_turn(group)).map(|(&id, _)| id).collect();
        ids.iter().for_each(|&id| self.set_state(id, GroupState::InRound));
        self.round_began = now;
        self.pause = settings.paced((PAUSE_PER_GROUP * ids.len() as u32).clamp(SHORTEST_PAUSE, POD_BACKOFF.longest));
        self.checked = tick;
        self.timer = None;
        ids
    }

    fn remove(&mut self, id: GroupId) -> Option<Group> {
        let group = self.groups.remove(&id)?;
        if let Some(wait) = group.wait.id() {
            self.by_wait.remove(&wait);
        }
        Some(group)
    }
}
