//! The work queue of PodGroups whose status may need a write, with its rate limits.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use wasched_engine::Backoff;

use super::id::GroupId;

/// This allows fifty writes a second, the same rate as for pods' conditions.
const WRITE_INTERVAL: Duration = Duration::from_millis(20);
/// After a write, the group is not written again for a second. Each failure in a row doubles that cooldown.
const COOLDOWN: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(64) };
/// The limit on one namespace's writes in flight, in case its admission webhook hangs.
const MAX_WRITES_PER_NAMESPACE: usize = 8;

#[derive(Default)]
pub struct WorkQueue {
    by_time: BTreeSet<(Instant, GroupId)>,
    due: HashMap<GroupId, Instant>,
    writing: HashSet<GroupId>,
    cooldowns: HashMap<GroupId, Cooldown>,
    next_write: Option<Instant>,
}

struct Cooldown {
    until: Instant,
    failures: u32,
}

impl WorkQueue {
    /// Queues the group for `due`, or for the end of its cooldown if that is later. An earlier entry stays.
    pub fn add(&mut self, id: &GroupId, due: Instant) {
        let due = self.cooldowns.get(id).map_or(due, |cooldown| due.max(cooldown.until));
        if self.due.get(id).is_none_or(|earlier| due < *earlier) {
            self.unqueue(id);
            self.due.insert(id.clone(), due);
            self.by_time.insert((due, id.clone()));
        }
    }

    pub fn forget(&mut self, id: &GroupId) {
        self.unqueue(id);
        self.cooldowns.remove(id);
    }

    /// The earliest time at which [`take`](Self::take) may return a group.
    pub fn next_due(&self) -> Option<Instant> {
        self.by_time.first().map(|(due, _)| self.next_write.map_or(*due, |next_write| next_write.max(*due)))
    }

    /// Removes and returns a group that is due, and that may be written to now.
    pub fn take(&mut self, now: Instant) -> Option<GroupId> {
        while self.next_due()? <= now {
            let (_, id) = self.by_time.pop_first()?;
            self.due.remove(&id);
            let in_namespace = self.writing.iter().filter(|other| other.key.namespace == id.key.namespace);
            if !self.writing.contains(&id) && in_namespace.count() < MAX_WRITES_PER_NAMESPACE {
                return Some(id);
            }
            self.add(&id, now + COOLDOWN.first);
        }
        None
    }

    pub fn begin_write(&mut self, id: GroupId, now: Instant) {
        self.writing.insert(id);
        self.next_write = Some(now + WRITE_INTERVAL);
    }

    /// Starts the group's cooldown. After a failure, the group is also queued again.
    pub fn end_write(&mut self, id: &GroupId, has_failed: bool, now: Instant) {
        self.writing.remove(id);
        let failures = if has_failed {
            self.cooldowns.get(id).map_or(0, |cooldown| cooldown.failures).saturating_add(1)
        } else {
            0
        };
        let until = now + COOLDOWN.after(failures.saturating_add(1));
        self.cooldowns.insert(id.clone(), Cooldown { until, failures });
        if self.unqueue(id) || has_failed {
            self.add(id, until);
        }
    }

    /// Returns whether the group was in the queue.
    fn unqueue(&mut self, id: &GroupId) -> bool {
        self.due.remove_entry(id).is_some_and(|(id, due)| self.by_time.remove(&(due, id)))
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
        let mut queue = WorkQueue::default();
        (0..20).for_each(|number| queue.add(&group("hangs", number), now));
        queue.add(&group("works", 0), now);
        for _ in 0..MAX_WRITES_PER_NAMESPACE {
            let id = queue.take(now).unwrap();
            queue.begin_write(id, now);
            assert_eq!(queue.take(now), None);
            now += WRITE_INTERVAL;
        }
        assert_eq!(queue.take(now), Some(group("works", 0)));
    }

    #[test]
    fn a_failed_write_is_repeated_after_ever_longer_pauses_whatever_else_happens() {
        let mut now = Instant::now();
        let mut queue = WorkQueue::default();
        let id = group("ml", 0);
        for seconds in [2, 4, 8, 16, 32, 64, 64] {
            queue.begin_write(id.clone(), now);
            queue.end_write(&id, true, now);
            queue.add(&id, now);
            now += Duration::from_secs(seconds);
            assert_eq!(queue.next_due(), Some(now));
            assert_eq!(queue.take(now), Some(id.clone()));
        }
        queue.end_write(&id, false, now);
        assert_eq!(queue.next_due(), None);
    }
}
