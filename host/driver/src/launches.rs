//! The gangs whose members have nodes, and of which none is bound before all are ready to be.

use std::collections::BTreeSet;

use foldhash::HashMap;
use wasched_cluster::{Group, Key, Mark};

/// One gang's members that wait for each other.
#[derive(Default)]
pub struct Launch {
    pub members: BTreeSet<Key>,
    /// Those that have yet to be found ready, and judged once more if that took long.
    unconfirmed: BTreeSet<Key>,
    /// The gang's minimum. Members that were running when these were placed count towards it.
    pub minimum: usize,
    /// Some member waits for a controller or a driver.
    pub is_long_wait: bool,
    /// The first member that lost its place. The others then give up theirs.
    pub lost_member: Option<Key>,
}

#[derive(Default)]
pub struct Launches {
    by_mark: HashMap<Mark, Launch>,
    marks: HashMap<Key, Mark>,
}

impl Launches {
    /// Adds a member to its gang's launch. One that comes later counts on the earlier ones, and so shares their fate.
    pub fn join(&mut self, group: &Group, member: &Key, is_long_wait: bool) {
        let mark = &group.mark;
        let launch = self.by_mark.entry(mark.clone()).or_default();
        launch.members.insert(member.clone());
        launch.unconfirmed.insert(member.clone());
        launch.minimum = group.minimum as usize;
        launch.is_long_wait |= is_long_wait;
        self.marks.insert(member.clone(), mark.clone());
    }

    pub fn of_gang(&self, mark: &Mark) -> Option<&Launch> {
        self.by_mark.get(mark)
    }

    pub fn of_member(&self, member: &Key) -> Option<(&Mark, &Launch)> {
        self.by_mark.get_key_value(self.marks.get(member)?)
    }

    /// Whether the member waits for nothing but the others.
    pub fn is_confirmed(&self, member: &Key) -> bool {
        self.of_member(member).is_some_and(|(_, launch)| !launch.unconfirmed.contains(member))
    }

    /// The launch that waits for this member alone, with its mark.
    pub fn completed_by(&self, member: &Key) -> Option<(&Mark, &Launch)> {
        self.of_member(member).filter(|(_, launch)| launch.unconfirmed.iter().all(|other| other == member))
    }

    /// A pod may be bound. Returns those to bind now: itself if it waits for nobody, or all of its launch if it is the last.
    pub fn confirm(&mut self, member: &Key) -> BTreeSet<Key> {
        let Some(mark) = self.marks.get(member).cloned() else { return [member.clone()].into() };
        let is_complete = self.by_mark.get_mut(&mark).is_some_and(|launch| {
            launch.unconfirmed.remove(member);
            launch.unconfirmed.is_empty() && launch.lost_member.is_none()
        });
        let members = is_complete.then(|| self.by_mark.remove(&mark)).flatten().unwrap_or_default().members;
        members.iter().for_each(|member| drop(self.marks.remove(member)));
        members
    }

    /// A member has been edited, and has to be judged again.
    pub fn doubt(&mut self, member: &Key) {
        if let Some(launch) = self.marks.get(member).and_then(|mark| self.by_mark.get_mut(mark)) {
            launch.unconfirmed.insert(member.clone());
        }
    }

    /// A pod has lost its place, or is gone.
    pub fn leave(&mut self, member: &Key) {
        let Some(mark) = self.marks.remove(member) else { return };
        let Some(launch) = self.by_mark.get_mut(&mark) else { return };
        launch.members.remove(member);
        launch.lost_member.get_or_insert_with(|| member.clone());
        if launch.members.is_empty() {
            self.by_mark.remove(&mark);
        }
    }
}
