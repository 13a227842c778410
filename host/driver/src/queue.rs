//! Whose turn is next.
//!
//! ```text
//! push -> delayed -> due -> reading -> ready -> pop
//! ```
//!
//! A turn that is due becomes ready only after a read of the policy objects that began later. Ready turns stand in two
//! lines. Retries wait for the other line to be empty, so that they keep no new pod waiting. Behind a backlog, one goes
//! first when it has been passed over for a tenth of a second.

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

/// Sorts pods from the first to be scheduled: by priority, then by age. Pods that were never applied come last.
pub fn queue_order(pod: &Object) -> (Reverse<i32>, i64) {
    (Reverse(pod.pod().priority), pod.created().unwrap_or(i64::MAX))
}

/// A pod's [`queue_order`], and then a number that rises in order of arrival.
pub type Rank = ((Reverse<i32>, i64), u64);

/// Stands for parked pods that wait for the same thing.
pub type GroupId = u64;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Turn {
    Pod(Key),
    Group(GroupId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Line {
    /// By rank: new pods, and others that are likely to be placed.
    Main,
    /// In the order in which they became ready, so that none starves, and then by rank.
    Retries,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Delayed(Uptime),
    Due,
    Reading,
    /// Since this moment.
    Ready(Uptime),
}

/// A turn's place in the queue.
#[derive(Clone)]
pub struct Place {
    pub namespace: Arc<str>,
    pub rank: Rank,
    pub line: Line,
    pub stage: Stage,
}

type Position = (Uptime, Rank, Turn);

/// The ready turns of one line.
#[derive(Default)]
struct ReadyTurns {
    unthrottled: BTreeSet<Position>,
    /// Those that came up while their namespace was over its share. No set is empty.
    throttled: BTreeMap<Arc<str>, BTreeSet<Position>>,
}

#[derive(Default)]
pub struct Queue {
    places: HashMap<Turn, Place>,
    delayed: BTreeSet<(Uptime, Turn)>,
    due: HashSet<Turn>,
    reading: HashSet<Turn>,
    /// By `Line as usize`.
    ready: [ReadyTurns; 2],
    /// By namespace, since when its first retry has given way to the main line.
    passed_over_since: HashMap<Arc<str>, Uptime>,
}

impl Queue {
    /// Replaces any place that the turn has.
    pub fn push(&mut self, turn: Turn, place: Place) {
        self.remove(&turn);
        match place.stage {
            Stage::Delayed(until) => self.delayed.insert((until, turn.clone())),
            Stage::Due => self.due.insert(turn.clone()),
            Stage::Reading => self.reading.insert(turn.clone()),
            Stage::Ready(_) => self.ready[place.line as usize].unthrottled.insert(place.position(&turn)),
        };
        self.places.insert(turn, place);
    }

    pub fn remove(&mut self, turn: &Turn) -> Option<Place> {
        let place = self.places.remove(turn)?;
        match place.stage {
            Stage::Delayed(until) => drop(self.delayed.remove(&(until, turn.clone()))),
            Stage::Due => drop(self.due.remove(turn)),
            Stage::Reading => drop(self.reading.remove(turn)),
            Stage::Ready(_) => self.ready[place.line as usize].remove(&place.namespace, &place.position(turn)),
        }
        if self.ready[Line::Retries as usize].is_empty() {
            self.passed_over_since.clear();
        }
        Some(place)
    }

    pub fn stage(&self, turn: &Turn) -> Option<Stage> {
        self.places.get(turn).map(|place| place.stage)
    }

    pub fn set_stage(&mut self, turn: &Turn, stage: Stage) {
        if let Some(place) = self.remove(turn) {
            self.push(turn.clone(), Place { stage, ..place });
        }
    }

    /// When some turn is or will be due, and so need a read of the policy objects.
    pub fn next_due(&self, now: Uptime) -> Option<Uptime> {
        if self.due.is_empty() { self.delayed.first().map(|(until, _)| *until) } else { Some(now) }
    }

    /// The namespace of each turn that is due.
    pub fn due_namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.due.iter().map(|turn| &self.places[turn].namespace)
    }

    /// Has all turns that are due wait for a read that is about to begin. Returns their namespaces.
    pub fn begin_read(&mut self, now: Uptime) -> BTreeSet<Arc<str>> {
        while let Some((_, turn)) = self.delayed.first().filter(|(until, _)| *until <= now).cloned() {
            self.set_stage(&turn, Stage::Reading);
        }
        for turn in std::mem::take(&mut self.due) {
            self.set_stage(&turn, Stage::Reading);
        }
        self.reading.iter().map(|turn| self.places[turn].namespace.clone()).collect()
    }

    pub fn end_read(&mut self, now: Uptime) {
        for turn in std::mem::take(&mut self.reading) {
            self.set_stage(&turn, Stage::Ready(now));
        }
    }

    /// Takes out the turn that is next, if any may be had now.
    pub fn pop(&mut self, now: Uptime, shares: &Shares) -> Option<(Turn, Line)> {
        let [main, retry] = self.ready.each_mut().map(|ready| ready.first(&self.places, now, shares));
        let have_retries_time = now >= shares.retry_release();
        let turn = match (main, retry) {
            (Some(main), Some(retry)) => {
                // A namespace that is over its share has its moments so seldom that retries may have no time at any.
                let is_at_own_cost = self.places[&main].namespace == self.places[&retry].namespace;
                let goes_first = self.has_waited_long_enough(&retry, now) && (have_retries_time || is_at_own_cost);
                if goes_first { retry } else { main }
            }
            (main, retry) => main.or(retry.filter(|_| have_retries_time))?,
        };
        let place = self.remove(&turn)?;
        if place.line == Line::Retries {
            self.passed_over_since.remove(&place.namespace);
        }
        Some((turn, place.line))
    }

    fn has_waited_long_enough(&mut self, retry: &Turn, now: Uptime) -> bool {
        let since = self.passed_over_since.entry(self.places[retry].namespace.clone()).or_insert(now);
        now >= *since + LONGEST_RETRY_GAP
    }

    /// After [`pop`](Self::pop) has found nothing: when a ready turn that waits for a share of time may be had.
    pub fn next_release(&self, shares: &Shares) -> Option<Uptime> {
        let [main, retries] = self.ready.each_ref().map(|ready| ready.next_release(shares));
        main.into_iter().chain(retries.map(|release| release.max(shares.retry_release()))).min()
    }

    /// Whether no turn is ready, or about to be.
    pub fn is_idle(&self) -> bool {
        self.places.len() == self.delayed.len()
    }

    /// How many single pods wait only for their turn, and how many for a backoff or for their namespace's share.
    pub fn pod_counts(&self) -> (usize, usize) {
        let throttled = self.ready.iter().flat_map(|ready| ready.throttled.values().flatten()).map(|(.., turn)| turn);
        let held_back = throttled.chain(self.delayed.iter().map(|(_, turn)| turn));
        let is_pod = |turn: &&Turn| matches!(turn, Turn::Pod(_));
        let held_back = held_back.filter(is_pod).count();
        (self.places.keys().filter(is_pod).count() - held_back, held_back)
    }
}

impl Place {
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
    fn first(&mut self, places: &HashMap<Turn, Place>, now: Uptime, shares: &Shares) -> Option<Turn> {
        while let Some((.., turn)) = self.unthrottled.first() {
            let namespace = &places[turn].namespace;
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
        let rank = ((Reverse(priority), 0), queue.places.len() as u64);
        queue.push(Turn::Pod(Key::new(namespace, name)), Place { namespace: namespace.into(), rank, line, stage });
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
        (0..100).for_each(|number| push(&mut queue, "a", &number.to_string(), 0, Line::Main, ready));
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
        (0..1000)
            .for_each(|number| push(&mut queue, "greedy", &number.to_string(), 1000, Line::Main, Stage::Ready(start)));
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
        // A tenth of 10 s and of its savings.
        assert_eq!((greedy_turns, longest_wait), (101, 10 * MILLISECOND));
    }
}
