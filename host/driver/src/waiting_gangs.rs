//! The gangs that have members without a node, and which of them has the hold. `holding.rs` decides on the hold.

use std::collections::{BTreeMap, BTreeSet};

use wasched_cluster::{Key, Mark, Object};

use crate::queue::Rank;
use crate::time::Uptime;

/// The order in which gangs get the hold: partly bound gangs first, and then by the rank of their first members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GangRank {
    pub has_no_bound_member: bool,
    pub first_member: Rank,
}

#[derive(Default)]
pub struct WaitingGang {
    /// The members that have no node. There is at least one.
    pub members: BTreeSet<Key>,
    /// Set while the gang lacks room for its minimum.
    pub rank: Option<GangRank>,
    /// No room is held for the gang before this moment.
    pub cooldown_until: Uptime,
    /// The message that the members were last given.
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
    /// Removes a member, and the gang with its last one. Returns a member that remains.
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
    pub fn members_of_gangs_with(&self, pod: &Object) -> Vec<Key> {
        let own = self.by_mark.iter().filter(|(mark, _)| mark.is_on(pod));
        own.filter_map(|(_, gang)| gang.members.first().cloned()).collect()
    }

    /// A member of the gang that is next in line for the hold.
    pub fn next_in_line(&self, now: Uptime) -> Option<Key> {
        let eligible = self.by_mark.values().filter(|gang| gang.rank.is_some() && gang.cooldown_until <= now);
        eligible.min_by_key(|gang| gang.rank)?.members.first().cloned()
    }
}
