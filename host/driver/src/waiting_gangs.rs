//! The gangs that have members without a node, and the one of them for which room is held.

use std::collections::{BTreeMap, BTreeSet};

use wasched_cluster::{Key, Mark, Object};

use crate::queue::Rank;
use crate::time::Uptime;

/// Sorts gangs from the first for which room is held: those that are partly bound, then by their first members' rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GangRank {
    pub has_no_bound_member: bool,
    pub first_member: Rank,
}

#[derive(Default)]
pub struct WaitingGang {
    /// It is never empty.
    pub members: BTreeSet<Key>,
    /// Set while the gang lacks room for its minimum.
    pub rank: Option<GangRank>,
    /// No room is held for it before this moment.
    pub rests_until: Uptime,
    /// What its members were last told.
    pub message: String,
}

/// The gang for which room is held.
pub struct Holder {
    pub mark: Mark,
    pub rank: GangRank,
    pub until: Uptime,
}

#[derive(Default)]
pub struct WaitingGangs {
    pub by_mark: BTreeMap<Mark, WaitingGang>,
    pub holder: Option<Holder>,
}

impl WaitingGangs {
    /// Returns another member of the gang, if there is one.
    pub fn remove_member(&mut self, mark: &Mark, member: &Key) -> Option<Key> {
        let gang = self.by_mark.get_mut(mark)?;
        gang.members.remove(member);
        let other = gang.members.first().cloned();
        if other.is_none() {
            self.by_mark.remove(mark);
        }
        other
    }

    /// A waiting member of each gang whose mark the pod has.
    pub fn fellows_of(&self, pod: &Object) -> Vec<Key> {
        let own = self.by_mark.iter().filter(|(mark, _)| mark.is_on(pod));
        own.filter_map(|(_, gang)| gang.members.first().cloned()).collect()
    }

    /// A member of the first gang for which room might be held now.
    pub fn next_in_line(&self, now: Uptime) -> Option<Key> {
        let eligible = self.by_mark.values().filter(|gang| gang.rank.is_some() && gang.rests_until <= now);
        eligible.min_by_key(|gang| gang.rank)?.members.first().cloned()
    }
}
