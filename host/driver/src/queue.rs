//! The scheduling queue: decides which pod or parked set is served next.
//!
//! ```text
//! push -> delayed -> due -> reading -> ready -> pop
//! ```
//!
//! A turn that is due becomes ready only after a policy read that began later, so that no pod escapes a policy that was
//! created before it. Ready turns stand in two lines. Retries wait until the main line is empty, so that they delay no
//! new pod. Behind a backlog, one retry goes first after it has been passed over for a tenth of a second.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use wasched_cluster::{Key, Object};

use crate::shares::Shares;
use crate::time::Uptime;

/// Even behind an endless backlog of new pods, one retry gets its turn this often.
const LONGEST_RETRY_GAP: Duration = Duration::from_millis(100);

/// The key that sorts pods into scheduling order: by priority, then by age. Pods without a creation time come last.
pub fn queue_order(pod: &Object) -> (Reverse<i32>, i64) {
    (Reverse(pod.pod().priority), pod.created().unwrap_or(i64::MAX))
}

/// A pod's [`queue_order`], and then a number that rises in order of arrival.
pub type Rank = ((Reverse<i32>, i64), u64);

/// Identifies a set of parked pods that wait for the same change.
pub type ParkedSetId = u64;

/// What an entry in the queue is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Turn {
    Pod(Key),
    ParkedSet(ParkedSetId),
}

/// Which of the two lines a turn joins when it is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    /// New pods, and others that are likely to be placed, in order of rank.
    Main,
    /// Pods that were attempted before. They go in the order in which they became ready, so that none starves, and then
    /// by rank.
    Retries,
}

/// How far a turn has come through the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The turn becomes due at this moment.
    Delayed(Uptime),
    /// The turn needs a policy read.
    Due,
    /// The turn waits for the policy read that is under way.
    Reading,
    /// The turn has been ready since this moment.
    Ready(Uptime),
}

/// What the queue records about a turn.
#[derive(Clone)]
pub struct Entry {
    pub namespace: Arc<str>,
    pub rank: Rank,
    pub line: Line,
    pub stage: Stage,
}

/// The key by which a line sorts its ready turns.
type Position = (Uptime, Rank, Turn);

/// The ready turns of one line.
#[derive(Default)]
struct ReadyTurns {
    unthrottled: BTreeSet<Position>,
    /// The turns that reached the front while their namespace was over its share, by namespace. No set is empty.
    throttled: BTreeMap<Arc<str>, BTreeSet<Position>>,
}

#[derive(Default)]
pub struct Queue {
    entries: HashMap<Turn, Entry>,
    delayed: BTreeSet<(Uptime, Turn)>,
    due: HashSet<Turn>,
    reading: HashSet<Turn>,
    /// The two lines, indexed by `Line as usize`.
    ready: [ReadyTurns; 2],
    /// By namespace, since when its first retry has given way to the main line.
    passed_over_since: HashMap<Arc<str>, Uptime>,
}

impl Queue {
    /// Adds a turn, replacing any entry that it has.
    pub fn push(&mut self, turn: Turn, entry: Entry) {
        self.remove(&turn);
        match entry.stage {
            Stage::Delayed(until) => self.delayed.insert((until, turn.clone())),
            Stage::Due => self.due.insert(turn.clone()),
            Stage::Reading => self.reading.insert(turn.clone()),
            Stage::Ready(_) => self.ready[entry.line as usize].unthrottled.insert(entry.position(&turn)),
        };
        self.entries.insert(turn, entry);
    }

    pub fn remove(&mut self, turn: &Turn) -> Option<Entry> {
        let entry = self.entries.remove(turn)?;
        match entry.stage {
            Stage::Delayed(until) => drop(self.delayed.remove(&(until, turn.clone()))),
            Stage::Due => drop(self.due.remove(turn)),
            Stage::Reading => drop(self.reading.remove(turn)),
            Stage::Ready(_) => self.ready[entry.line as usize].remove(&entry.namespace, &entry.position(turn)),
        }
        if self.ready[Line::Retries as usize].is_empty() {
            self.passed_over_since.clear();
        }
        Some(entry)
    }

    pub fn stage(&self, turn: &Turn) -> Option<Stage> {
        self.entries.get(turn).map(|entry| entry.stage)
    }

    pub fn set_stage(&mut self, turn: &Turn, stage: Stage) {
        if let Some(entry) = self.remove(turn) {
            self.push(turn.clone(), Entry { stage, ..entry });
        }
    }

    /// When the next policy read is needed: now if a turn is due, or else when the first delay ends.
    pub fn next_due(&self, now: Uptime) -> Option<Uptime> {
        if self.due.is_empty() { self.delayed.first().map(|(until, _)| *until) } else { Some(now) }
    }

    /// The namespace of each turn that is due.
    pub fn due_namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.due.iter().map(|turn| &self.entries[turn].namespace)
    }

    /// Moves all turns that are due to `Reading`, for a policy read that is about to begin. Returns their namespaces.
    pub fn begin_read(&mut self, now: Uptime) -> BTreeSet<Arc<str>> {
        while let Some((_, turn)) = self.delayed.first().filter(|(until, _)| *until <= now).cloned() {
            self.set_stage(&turn, Stage::Reading);
        }
        for turn in std::mem::take(&mut self.due) {
            self.set_stage(&turn, Stage::Reading);
        }
        self.reading.iter().map(|turn| self.entries[turn].namespace.clone()).collect()
    }

    /// Makes the turns that waited for the policy read ready.
    pub fn end_read(&mut self, now: Uptime) {
        for turn in std::mem::take(&mut self.reading) {
            self.set_stage(&turn, Stage::Ready(now));
        }
    }

    /// Removes and returns the next turn that is ready and within its share of time.
    pub fn pop(&mut self, now: Uptime, shares: &Shares) -> Option<(Turn, Line)> {
        let [main, retry] = self.ready.each_mut().map(|ready| ready.first(&self.entries, now, shares));
        let are_retries_within_share = now >= shares.retry_release();
        let turn = match (main, retry) {
            (Some(main), Some(retry)) => {
                // A namespace that is over its share is served so seldom that the retries' share may be used up every
                // time. So its retry may always take the place of its own new pod.
                let is_same_namespace = self.entries[&main].namespace == self.entries[&retry].namespace;
                let goes_first =
                    self.has_waited_long_enough(&retry, now) && (are_retries_within_share || is_same_namespace);
                if goes_first { retry } else { main }
            }
            (main, retry) => main.or(retry.filter(|_| are_retries_within_share))?,
        };
        let entry = self.remove(&turn)?;
        if entry.line == Line::Retries {
            self.passed_over_since.remove(&entry.namespace);
        }
        Some((turn, entry.line))
    }

    fn has_waited_long_enough(&mut self, retry: &Turn, now: Uptime) -> bool {
        let since = self.passed_over_since.entry(self.entries[retry].namespace.clone()).or_insert(now);
        now >= *since + LONGEST_RETRY_GAP
    }

    /// When the first ready turn that waits for a share of time can be served. Call it after [`pop`](Self::pop) has
    /// found nothing.
    pub fn next_release(&self, shares: &Shares) -> Option<Uptime> {
        let [main, retries] = self.ready.each_ref().map(|ready| ready.next_release(shares));
        main.into_iter().chain(retries.map(|release| release.max(shares.retry_release()))).min()
    }

    /// Whether no turn is ready, or about to be.
    pub fn is_idle(&self) -> bool {
        self.entries.len() == self.delayed.len()
    }

    /// How many single pods wait only for their turn, and how many for a backoff or for their namespace's share.
    pub fn pod_counts(&self) -> (usize, usize) {
        let throttled = self.ready.iter().flat_map(|ready| ready.throttled.values().flatten()).map(|(.., turn)| turn);
        let delayed = throttled.chain(self.delayed.iter().map(|(_, turn)| turn));
        let is_pod = |turn: &&Turn| matches!(turn, Turn::Pod(_));
        let delayed = delayed.filter(is_pod).count();
        (self.entries.keys().filter(is_pod).count() - delayed, delayed)
    }
}

impl Entry {
    fn position(&self, turn: &Turn) -> Position {
        match (self.line, self.stage) {
            (Line::Retries, Stage::Ready(since)) => (since, self.rank, turn.clone()),
            _ => (Uptime::ZERO, self.rank, turn.clone()),
        }
    }
}

impl ReadyTurns {
    fn is_empty(&self) -> bool {
        self.unthrottled.is_empty() && self.throttled.is_empty()
    }

    fn remove(&mut self, namespace: &str, position: &Position) {
        if !self.unthrottled.remove(position)
            && self.throttled.get_mut(namespace).is_some_and(|own| own.remove(position) && own.is_empty())
        {
            self.throttled.remove(namespace);
        }
    }

    /// The first turn whose namespace is within its share.
    fn first(&mut self, entries: &HashMap<Turn, Entry>, now: Uptime, shares: &Shares) -> Option<Turn> {
        while let Some((.., turn)) = self.unthrottled.first() {
            let namespace = &entries[turn].namespace;
            if now >= shares.namespace_release(namespace) {
                break;
            }
            self.throttled.entry(namespace.clone()).or_default().extend(self.unthrottled.pop_first());
        }
        let released = self.throttled.iter().filter(|(namespace, _)| now >= shares.namespace_release(namespace));
        let (.., turn) = released.filter_map(|(_, turns)| turns.first()).chain(self.unthrottled.first()).min()?;
        Some(turn.clone())
    }

    fn next_release(&self, shares: &Shares) -> Option<Uptime> {
        let throttled = self.throttled.keys().map(|namespace| shares.namespace_release(namespace));
        throttled.chain(self.unthrottled.first().map(|_| Uptime::ZERO)).min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn push(queue: &mut Queue, namespace: &str, name: &str, priority: i32, line: Line, stage: Stage) {
        let rank = ((Reverse(priority), 0), queue.entries.len() as u64);
        queue.push(Turn::Pod(Key::new(namespace, name)), Entry { namespace: namespace.into(), rank, line, stage });
    }

    fn pop(queue: &mut Queue, now: Uptime, shares: &Shares) -> Option<Key> {
        queue.pop(now, shares).and_then(|(turn, _)| if let Turn::Pod(pod) = turn { Some(pod) } else { None })
    }

    fn drain(queue: &mut Queue, now: Uptime) -> Vec<String> {
        std::iter::from_fn(|| pop(queue, now, &Shares::new(1.0))).map(|pod| pod.name.to_string()).collect()
    }

    #[test]
    fn new_pods_go_by_priority_and_before_retries_which_go_in_turn() {
        let mut queue = Queue::default();
        push(&mut queue, "a", "urgent retry", 9, Line::Retries, Stage::Ready(MILLISECOND));
        push(&mut queue, "a", "earlier retry", 0, Line::Retries, Stage::Ready(Uptime::ZERO));
        push(&mut queue, "a", "plain", 0, Line::Main, Stage::Ready(Uptime::ZERO));
        push(&mut queue, "a", "urgent", 1, Line::Main, Stage::Ready(MILLISECOND));
        assert_eq!(drain(&mut queue, MILLISECOND), ["urgent", "plain", "earlier retry", "urgent retry"]);
    }

    #[test]
    fn behind_a_backlog_one_retry_goes_in_each_tenth_of_a_second() {
        let mut queue = Queue::default();
        for number in 0..3 {
            push(&mut queue, "a", &format!("new {number}"), 0, Line::Main, Stage::Ready(Uptime::ZERO));
            push(&mut queue, "a", &format!("retry {number}"), 0, Line::Retries, Stage::Ready(Uptime::ZERO));
        }
        assert_eq!(pop(&mut queue, Uptime::ZERO, &Shares::new(1.0)), Some(Key::new("a", "new 0")));
        assert_eq!(drain(&mut queue, LONGEST_RETRY_GAP), ["retry 0", "new 1", "new 2", "retry 1", "retry 2"]);
    }

    #[test]
    fn a_namespace_whose_backlog_keeps_it_over_its_share_still_gets_its_retries() {
        let mut queue = Queue::default();
        let mut shares = Shares::new(0.1);
        let ready = Stage::Ready(Uptime::ZERO);
        for number in 0..100 {
            push(&mut queue, "a", &number.to_string(), 0, Line::Main, ready);
        }
        push(&mut queue, "a", "retry", 0, Line::Retries, ready);
        let mut now = Uptime::ZERO;
        while queue.stage(&Turn::Pod(Key::new("a", "retry"))).is_some() {
            if let Some(pod) = pop(&mut queue, now, &shares) {
                shares.charge(pod.namespace, 10 * MILLISECOND, 20 * MILLISECOND, now);
            }
            push(&mut queue, "b", "another's retry", 0, Line::Retries, Stage::Ready(now));
            now += MILLISECOND;
        }
        assert!(now < 2 * LONGEST_RETRY_GAP, "{now:?}");
    }

    #[test]
    fn a_read_serves_only_the_pods_that_were_due_when_it_began() {
        let mut queue = Queue::default();
        let now = 5 * MILLISECOND;
        push(&mut queue, "a", "early", 0, Line::Main, Stage::Due);
        push(&mut queue, "b", "backed off", 0, Line::Main, Stage::Delayed(now));
        push(&mut queue, "c", "backing off", 0, Line::Main, Stage::Delayed(now + MILLISECOND));
        assert_eq!(queue.begin_read(now), ["a".into(), "b".into()].into());
        push(&mut queue, "d", "late", 0, Line::Main, Stage::Due);
        assert!(drain(&mut queue, now).is_empty());

        queue.end_read(now);
        assert_eq!(drain(&mut queue, now), ["early", "backed off"]);
        assert_eq!(queue.begin_read(now + MILLISECOND), ["c".into(), "d".into()].into());
    }

    #[test]
    fn a_namespace_whose_every_pod_costs_ten_milliseconds_gets_its_share_and_delays_another_by_one_call() {
        let start = Duration::from_secs(1);
        let mut queue = Queue::default();
        let mut shares = Shares::new(0.1);
        for number in 0..1000 {
            push(&mut queue, "greedy", &number.to_string(), 1000, Line::Main, Stage::Ready(start));
        }
        let mut now = start;
        let mut arrival = start;
        let mut greedy_turns = 0;
        let mut longest_wait = Duration::ZERO;
        while now < start + Duration::from_secs(10) {
            if arrival <= now {
                push(&mut queue, "modest", "p", 0, Line::Main, Stage::Ready(now));
            }
            match pop(&mut queue, now, &shares) {
                Some(pod) if &*pod.namespace == "greedy" => {
                    shares.charge(pod.namespace, 10 * MILLISECOND, Duration::ZERO, now);
                    now += 10 * MILLISECOND;
                    greedy_turns += 1;
                }
                Some(_) => {
                    longest_wait = longest_wait.max(now - arrival);
                    arrival = now + 7 * MILLISECOND;
                }
                None => now = queue.next_release(&shares).unwrap().min(arrival),
            }
        }
        // The namespace gets a tenth of the 10 s, and its burst.
        assert_eq!((greedy_turns, longest_wait), (101, 10 * MILLISECOND));
    }
}
