//! Which PodGroup is to be looked at next, and how fast they may be written to.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use wasched_engine::Backoff;

use super::id::GroupId;

/// Fifty writes a second, as for the messages of pods.
const WRITE_INTERVAL: Duration = Duration::from_millis(20);
/// After a write, the group rests for a second. Each failure in a row doubles that.
const REST: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(64) };
/// A namespace whose admission webhook hangs gets no more.
const MAX_WRITES_PER_NAMESPACE: usize = 8;

#[derive(Default)]
pub struct Agenda {
    queue: BTreeSet<(Instant, GroupId)>,
    due: HashMap<GroupId, Instant>,
    writing: HashSet<GroupId>,
    rests: HashMap<GroupId, Rest>,
    next_write: Option<Instant>,
}

struct Rest {
    until: Instant,
    failures: u32,
}

impl Agenda {
    /// The group is to be looked at by `due`, or when its rest ends.
    pub fn add(&mut self, id: &GroupId, due: Instant) {
        let due = self.rests.get(id).map_or(due, |rest| due.max(rest.until));
        if self.due.get(id).is_none_or(|earlier| due < *earlier) {
            self.unqueue(id);
            self.due.insert(id.clone(), due);
            self.queue.insert((due, id.clone()));
        }
    }

    pub fn forget(&mut self, id: &GroupId) {
        self.unqueue(id);
        self.rests.remove(id);
    }

    /// When [`take`](Self::take) may have something.
    pub fn next_due(&self) -> Option<Instant> {
        self.queue.first().map(|(due, _)| self.next_write.map_or(*due, |next_write| next_write.max(*due)))
    }

    /// A group that is due, and may be written to now.
    pub fn take(&mut self, now: Instant) -> Option<GroupId> {
        while self.next_due()? <= now {
            let (_, id) = self.queue.pop_first()?;
            self.due.remove(&id);
            let neighbours = self.writing.iter().filter(|other| other.key.namespace == id.key.namespace);
            if !self.writing.contains(&id) && neighbours.count() < MAX_WRITES_PER_NAMESPACE {
                return Some(id);
            }
            self.add(&id, now + REST.first);
        }
        None
    }

    pub fn begin_write(&mut self, id: GroupId, now: Instant) {
        self.writing.insert(id);
        self.next_write = Some(now + WRITE_INTERVAL);
    }

    /// After a failure, the group is looked at again.
    pub fn end_write(&mut self, id: &GroupId, has_failed: bool, now: Instant) {
        self.writing.remove(id);
        let failures =
            if has_failed { self.rests.get(id).map_or(0, |rest| rest.failures).saturating_add(1) } else { 0 };
        let until = now + REST.after(failures.saturating_add(1));
        self.rests.insert(id.clone(), Rest { until, failures });
        if self.unqueue(id) || has_failed {
            self.add(id, until);
        }
    }

    /// Returns whether the group was in the queue.
    fn unqueue(&mut self, id: &GroupId) -> bool {
        self.due.remove_entry(id).is_some_and(|(id, due)| self.queue.remove(&(due, id)))
    }
}

#[cfg(test)]
mod tests {
    use wasched_cluster::Key;

    use super::*;
    use crate::dialect::Dialect;

    fn group(namespace: &str, number: usize) -> GroupId {
        GroupId { dialect: Dialect::Volcano, key: Key::new(namespace, &number.to_string()) }
    }

    #[test]
    fn writes_are_paced_and_a_namespace_whose_writes_hang_holds_up_no_other() {
        let mut now = Instant::now();
        let mut agenda = Agenda::default();
        (0..20).for_each(|number| agenda.add(&group("hangs", number), now));
        agenda.add(&group("works", 0), now);
        for _ in 0..MAX_WRITES_PER_NAMESPACE {
            let id = agenda.take(now).unwrap();
            agenda.begin_write(id, now);
            assert_eq!(agenda.take(now), None);
            now += WRITE_INTERVAL;
        }
        assert_eq!(agenda.take(now), Some(group("works", 0)));
    }

    #[test]
    fn a_failed_write_is_repeated_after_ever_longer_pauses_whatever_else_happens() {
        let mut now = Instant::now();
        let mut agenda = Agenda::default();
        let id = group("ml", 0);
        for seconds in [2, 4, 8, 16, 32, 64, 64] {
            agenda.begin_write(id.clone(), now);
            agenda.end_write(&id, true, now);
            agenda.add(&id, now);
            now += Duration::from_secs(seconds);
            assert_eq!(agenda.next_due(), Some(now));
            assert_eq!(agenda.take(now), Some(id.clone()));
        }
        agenda.end_write(&id, false, now);
        assert_eq!(agenda.next_due(), None);
    }
}
