//! Keeps the assumed members of a gang from being bound until all of them are ready.
//!
//! Members wait at their gang's *barrier* for the volumes and devices of all. If one loses its placement, the others
//! give up theirs. A gang with nothing to wait for gets no barrier.

use std::collections::BTreeSet;

use foldhash::HashMap;
use wasched_cluster::{Group, Key, Mark};

/// The assumed members of one gang, which wait for each other.
#[derive(Default)]
pub struct GangBarrier {
    pub members: BTreeSet<Key>,
    /// The members that have yet to be found ready, and to be judged again if their wait was long.
    unconfirmed: BTreeSet<Key>,
    /// The gang's minimum size. Members that were already running count towards it.
    pub minimum: usize,
    /// Some member waits for a volume controller or a device driver.
    pub is_long_wait: bool,
    /// The first member that lost its placement. The others then give up theirs.
    pub lost_member: Option<Key>,
}

#[derive(Default)]
pub struct GangBarriers {
    by_mark: HashMap<Mark, GangBarrier>,
    /// The gang of each member that waits at a barrier.
    marks: HashMap<Key, Mark>,
}

impl GangBarriers {
    /// Adds a member to its gang's barrier. A later member's placement relies on the earlier ones, so it joins the same
    /// barrier.
    pub fn join(&mut self, group: &Group, member: &Key, is_long_wait: bool) {
        let mark = &group.mark;
        let barrier = self.by_mark.entry(mark.clone()).or_default();
        barrier.members.insert(member.clone());
        barrier.unconfirmed.insert(member.clone());
        barrier.minimum = group.minimum as usize;
        barrier.is_long_wait |= is_long_wait;
        self.marks.insert(member.clone(), mark.clone());
    }

    pub fn of_gang(&self, mark: &Mark) -> Option<&GangBarrier> {
        self.by_mark.get(mark)
    }

    pub fn of_member(&self, member: &Key) -> Option<(&Mark, &GangBarrier)> {
        self.by_mark.get_key_value(self.marks.get(member)?)
    }

    /// Whether the member waits for nothing but the others.
    pub fn is_confirmed(&self, member: &Key) -> bool {
        self.of_member(member).is_some_and(|(_, barrier)| !barrier.unconfirmed.contains(member))
    }

    /// The barrier that waits only for this member, with its gang's mark.
    pub fn completed_by(&self, member: &Key) -> Option<(&Mark, &GangBarrier)> {
        self.of_member(member).filter(|(_, barrier)| barrier.unconfirmed.iter().all(|other| other == member))
    }

    /// Marks a pod as ready. Returns the pods to bind now: the pod itself if it is at no barrier, or all members if it
    /// was the last.
    pub fn confirm(&mut self, member: &Key) -> BTreeSet<Key> {
        let Some(mark) = self.marks.get(member).cloned() else { return [member.clone()].into() };
        let is_complete = self.by_mark.get_mut(&mark).is_some_and(|barrier| {
            barrier.unconfirmed.remove(member);
            barrier.unconfirmed.is_empty() && barrier.lost_member.is_none()
        });
        if !is_complete {
            return BTreeSet::new();
        }
        let members = self.by_mark.remove(&mark).unwrap_or_default().members;
        for member in &members {
            self.marks.remove(member);
        }
        members
    }

    /// Marks a member that has been edited, so that it is judged again.
    pub fn unconfirm(&mut self, member: &Key) {
        if let Some(barrier) = self.marks.get(member).and_then(|mark| self.by_mark.get_mut(mark)) {
            barrier.unconfirmed.insert(member.clone());
        }
    }

    /// Removes a member that has lost its placement or is gone. The other members must then give up theirs.
    pub fn leave(&mut self, member: &Key) {
        let Some(mark) = self.marks.remove(member) else { return };
        let Some(barrier) = self.by_mark.get_mut(&mark) else { return };
        barrier.members.remove(member);
        barrier.lost_member.get_or_insert_with(|| member.clone());
        if barrier.members.is_empty() {
            self.by_mark.remove(&mark);
        }
    }
}
