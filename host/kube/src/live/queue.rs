//! Which pending pod is attempted next.
//!
//! ```text
//! add -> due -> reading -> active -> pop -> out -> park -> parked --(woken, or five minutes)--+
//!         ^                    \-> throttled  \-> back_off -> delayed <-----------------------+
//!         \------------------------------------------------------/
//! ```
//!
//! A pod that is due becomes active only after a read of the policy objects that began later.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use wasched_cluster::{Key, Object};

/// Doubles with each attempt, up to kube-scheduler's greatest.
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A safety net: a parked pod is attempted this often even if nothing wakes it.
const FLUSH: Duration = Duration::from_secs(300);
/// A namespace may save up its share of this much time. Any more would let it hold up others for several calls in a row.
const SAVINGS: Duration = Duration::from_millis(50);

/// By priority, then by the second of its creation or of its last attempt, so that retries starve nobody.
type Rank = (Reverse<i32>, i64, u64);

/// `W` is what a parked pod waits for.
pub struct Queue<W> {
    pods: HashMap<Key, Standing>,
    /// Pods that wait for a read of the policy objects to begin.
    due: HashSet<Key>,
    /// Pods that wait for the read that is under way.
    reading: HashSet<Key>,
    active: BTreeSet<(Rank, Key)>,
    /// Active pods whose turn came while their namespace was over its share. No set is empty.
    throttled: HashMap<Arc<str>, BTreeSet<(Rank, Key)>>,
    delayed: BTreeSet<(Instant, Key)>,
    parked: HashMap<Key, W>,
    /// The moment up to which each namespace has used its share.
    spent_until: HashMap<Arc<str>, Instant>,
    share: f64,
    arrivals: u64,
}

struct Standing {
    rank: Rank,
    attempts: u32,
    attempted: Instant,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Due,
    Reading,
    Active,
    Delayed(Instant),
    Parked,
    Out,
}

impl Standing {
    fn backoff_end(&self) -> Instant {
        self.attempted + (FIRST_BACKOFF * (1 << self.attempts.saturating_sub(1).min(8))).min(LONGEST_BACKOFF)
    }
}

impl<W> Queue<W> {
    /// `share` is the part of all time, above 0 and at most 1, that one namespace may be charged.
    pub fn new(share: f64) -> Self {
        Self {
            pods: HashMap::default(),
            due: HashSet::default(),
            reading: HashSet::default(),
            active: BTreeSet::new(),
            throttled: HashMap::default(),
            delayed: BTreeSet::new(),
            parked: HashMap::default(),
            spent_until: HashMap::default(),
            share,
            arrivals: 0,
        }
    }

    /// Starts afresh with this pod, in place of any of its name.
    pub fn add(&mut self, pod: &Object, now: Instant) {
        self.remove(pod.key());
        self.arrivals += 1;
        let rank = (Reverse(pod.pod().priority), pod.created().unwrap_or_default(), self.arrivals);
        self.pods.insert(pod.key().clone(), Standing { rank, attempts: 0, attempted: now, place: Place::Due });
        self.due.insert(pod.key().clone());
    }

    pub fn remove(&mut self, pod: &Key) {
        self.put(pod, Place::Out);
        self.pods.remove(pod);
    }

    /// When some pod is or will be due, and so need a read of the policy objects.
    pub fn next_read(&self, now: Instant) -> Option<Instant> {
        if self.due.is_empty() { self.delayed.first().map(|(due, _)| *due) } else { Some(now) }
    }

    /// The namespace of each pod that is due.
    pub fn due_namespaces(&self) -> impl Iterator<Item = &Arc<str>> {
        self.due.iter().map(|pod| &pod.namespace)
    }

    /// Has all pods that are due wait for a read that is about to begin. Returns their namespaces.
    pub fn begin_read(&mut self, now: Instant) -> BTreeSet<Arc<str>> {
        while let Some((_, pod)) = self.delayed.first().filter(|(due, _)| *due <= now).cloned() {
            self.put(&pod, Place::Reading);
        }
        for pod in std::mem::take(&mut self.due) {
            self.put(&pod, Place::Reading);
        }
        self.reading.iter().map(|pod| pod.namespace.clone()).collect()
    }

    pub fn end_read(&mut self) {
        for pod in std::mem::take(&mut self.reading) {
            self.put(&pod, Place::Active);
        }
    }

    /// A read that has begun already does not serve this pod.
    pub fn need_another_read(&mut self, pod: &Key) {
        if self.pods.get(pod).is_some_and(|standing| matches!(standing.place, Place::Reading | Place::Active)) {
            self.put(pod, Place::Due);
        }
    }

    /// Takes out the first pod that may be attempted now.
    pub fn pop(&mut self, now: Instant) -> Option<Key> {
        while self.active.first().is_some_and(|(_, pod)| self.is_over_share(&pod.namespace, now)) {
            let first = self.active.pop_first()?;
            self.throttled.entry(first.1.namespace.clone()).or_default().insert(first);
        }
        let released = self.throttled.iter().filter(|(namespace, _)| !self.is_over_share(namespace, now));
        let (_, pod) = released.filter_map(|(_, pods)| pods.first()).chain(self.active.first()).min()?.clone();
        self.put(&pod, Place::Out);
        Some(pod)
    }

    /// When a namespace that is over its share, and has active pods, is next within it.
    pub fn next_release(&self) -> Option<Instant> {
        self.throttled.keys().filter_map(|namespace| self.spent_until.get(namespace)).min().copied()
    }

    /// Records that a pod which is out has had its turn. `second` is the time since 1970.
    pub fn count_turn(&mut self, pod: &Key, now: Instant, second: i64, is_attempt: bool) {
        if let Some(standing) = self.pods.get_mut(pod) {
            standing.attempts = standing.attempts.saturating_add(is_attempt.into());
            (standing.attempted, standing.rank.1) = (now, second);
        }
    }

    pub fn attempts(&self, pod: &Key) -> u32 {
        self.pods.get(pod).map_or(0, |standing| standing.attempts)
    }

    /// Charges a namespace for work that began at `started`.
    pub fn charge(&mut self, namespace: &Arc<str>, time: Duration, started: Instant) {
        if !time.is_zero() {
            let earliest = started.checked_sub(SAVINGS).unwrap_or(started);
            let spent = self.spent_until.entry(namespace.clone()).or_insert(earliest);
            *spent = earliest.max(*spent) + time.div_f64(self.share);
        }
    }

    pub fn park(&mut self, pod: &Key, wait: W) {
        if self.put(pod, Place::Parked) {
            self.parked.insert(pod.clone(), wait);
        }
    }

    /// Brings a pod back once its backoff is over.
    pub fn back_off(&mut self, pod: &Key) {
        if let Some(due) = self.pods.get(pod).map(Standing::backoff_end) {
            self.delay(pod, due);
        }
    }

    pub fn delay(&mut self, pod: &Key, due: Instant) {
        self.put(pod, Place::Delayed(due));
    }

    /// Brings back a pod that is parked or delayed, with no more than the shortest backoff.
    pub fn hurry(&mut self, pod: &Key) {
        let Some(standing) = self.pods.get(pod) else { return };
        let soon = standing.attempted + FIRST_BACKOFF * standing.attempts.min(1);
        match standing.place {
            Place::Parked => self.delay(pod, soon),
            Place::Delayed(due) => self.delay(pod, due.min(soon)),
            Place::Due | Place::Reading | Place::Active | Place::Out => {}
        }
    }

    /// Brings back the parked pods whose wait is over, or has been too long.
    pub fn wake(&mut self, now: Instant, mut is_over: impl FnMut(&mut W) -> bool) {
        let is_stale = |pod: &Key| self.pods.get(pod).is_some_and(|standing| now >= standing.attempted + FLUSH);
        let woken: Vec<_> = self.parked.extract_if(|pod, wait| is_over(wait) || is_stale(pod)).collect();
        woken.iter().for_each(|(pod, _)| self.back_off(pod));
        self.spent_until.retain(|namespace, spent| now < *spent + SAVINGS || self.throttled.contains_key(namespace));
    }

    pub fn parked(&self) -> impl Iterator<Item = &W> {
        self.parked.values()
    }

    /// How many pods are active, and how many wait for a backoff or for their namespace's share.
    pub fn lengths(&self) -> (usize, usize) {
        let active = self.due.len() + self.reading.len() + self.active.len();
        (active, self.delayed.len() + self.throttled.values().map(BTreeSet::len).sum::<usize>())
    }

    fn is_over_share(&self, namespace: &str, now: Instant) -> bool {
        self.spent_until.get(namespace).is_some_and(|spent| now < *spent)
    }

    /// Returns whether there is such a pod.
    fn put(&mut self, pod: &Key, place: Place) -> bool {
        let Some(standing) = self.pods.get_mut(pod) else { return false };
        match std::mem::replace(&mut standing.place, place) {
            Place::Due => drop(self.due.remove(pod)),
            Place::Reading => drop(self.reading.remove(pod)),
            Place::Active => {
                let ticket = (standing.rank, pod.clone());
                if !self.active.remove(&ticket)
                    && self.throttled.get_mut(&pod.namespace).is_some_and(|own| own.remove(&ticket) && own.is_empty())
                {
                    self.throttled.remove(&pod.namespace);
                }
            }
            Place::Delayed(due) => drop(self.delayed.remove(&(due, pod.clone()))),
            Place::Parked => drop(self.parked.remove(pod)),
            Place::Out => {}
        }
        match place {
            Place::Due => drop(self.due.insert(pod.clone())),
            Place::Reading => drop(self.reading.insert(pod.clone())),
            Place::Active => drop(self.active.insert((standing.rank, pod.clone()))),
            Place::Delayed(due) => drop(self.delayed.insert((due, pod.clone()))),
            Place::Parked | Place::Out => {}
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn pod(namespace: &str, name: &str, priority: i32, second: i64) -> Object {
        let created = jiff::Timestamp::from_second(second).unwrap().to_string();
        let metadata = json!({"namespace": namespace, "name": name, "creationTimestamp": created});
        let json = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"priority": priority}});
        Object::from_json(json).unwrap()
    }

    /// Pops after a read that takes no time.
    fn pop(queue: &mut Queue<bool>, now: Instant) -> Option<Key> {
        queue.begin_read(now);
        queue.end_read();
        queue.pop(now)
    }

    fn drain(queue: &mut Queue<bool>, now: Instant) -> Vec<String> {
        std::iter::from_fn(|| pop(queue, now)).map(|pod| pod.name.to_string()).collect()
    }

    #[test]
    fn pods_go_by_priority_then_age_and_a_retry_goes_behind_those_that_waited_meanwhile() {
        let (mut queue, now) = (Queue::new(1.0), Instant::now());
        queue.add(&pod("a", "retried", 0, 0), now);
        let retried = pop(&mut queue, now).unwrap();
        queue.count_turn(&retried, now, 15, true);
        queue.back_off(&retried);
        for (name, priority, second) in [("young", 0, 20), ("old", 0, 10), ("gone", 9, 0), ("urgent", 1, 30)] {
            queue.add(&pod("a", name, priority, second), now);
        }
        queue.remove(&Key::new("a", "gone"));
        assert_eq!(drain(&mut queue, now + FIRST_BACKOFF), ["urgent", "old", "retried", "young"]);
    }

    #[test]
    fn a_read_serves_only_the_pods_that_were_due_when_it_began() {
        let mut queue = Queue::<bool>::new(1.0);
        let now = Instant::now();
        queue.add(&pod("a", "early", 0, 0), now);
        queue.add(&pod("b", "ungated", 0, 0), now);
        assert_eq!(queue.begin_read(now), ["a".into(), "b".into()].into());
        queue.add(&pod("c", "late", 0, 0), now);
        queue.need_another_read(&Key::new("b", "ungated"));
        assert_eq!(queue.pop(now), None);

        queue.end_read();
        assert_eq!([queue.pop(now), queue.pop(now)], [Some(Key::new("a", "early")), None]);
        assert_eq!(queue.begin_read(now), ["b".into(), "c".into()].into());
    }

    #[test]
    fn backoff_doubles_up_to_ten_seconds_and_an_edit_cuts_it_short() {
        let (mut queue, mut now, key) = (Queue::<bool>::new(1.0), Instant::now(), Key::new("a", "p"));
        queue.add(&pod("a", "p", 0, 0), now);
        let pauses = [false, false, false, false, false, false, false, true].map(|is_edited| {
            assert_eq!(pop(&mut queue, now).as_ref(), Some(&key));
            queue.count_turn(&key, now, 0, true);
            queue.back_off(&key);
            if is_edited {
                queue.hurry(&key);
            }
            let due = queue.next_read(now).unwrap();
            assert_eq!(pop(&mut queue, due - MILLISECOND), None);
            (due - std::mem::replace(&mut now, due)).as_millis()
        });
        assert_eq!(pauses, [500, 1000, 2000, 4000, 8000, 10_000, 10_000, 500]);
    }

    #[test]
    fn a_parked_pod_comes_back_when_its_wait_is_over_or_after_five_minutes() {
        let (mut queue, now) = (Queue::new(1.0), Instant::now());
        for (name, is_over) in [("woken", true), ("flushed", false)] {
            queue.add(&pod("a", name, 0, 0), now);
            let key = pop(&mut queue, now).unwrap();
            queue.count_turn(&key, now, 0, true);
            queue.park(&key, is_over);
        }
        for (later, wanted) in [(FLUSH - MILLISECOND, "woken"), (FLUSH, "flushed")] {
            queue.wake(now + later, |is_over| *is_over);
            assert_eq!(drain(&mut queue, now + later), [wanted]);
        }
    }

    #[test]
    fn a_namespace_whose_every_pod_costs_ten_milliseconds_gets_its_share_and_delays_another_by_one_call() {
        let (mut queue, start) = (Queue::<bool>::new(0.1), Instant::now());
        (0..1000).for_each(|number| queue.add(&pod("greedy", &number.to_string(), 1000, 0), start));
        let (mut now, mut arrival, mut greedy, mut longest) = (start, start, 0, Duration::ZERO);
        while now < start + Duration::from_secs(10) {
            if arrival <= now {
                queue.add(&pod("modest", "p", 0, 1), now);
            }
            match pop(&mut queue, now) {
                Some(pod) if &*pod.namespace == "greedy" => {
                    queue.charge(&pod.namespace, 10 * MILLISECOND, now);
                    (now, greedy) = (now + 10 * MILLISECOND, greedy + 1);
                }
                Some(_) => (longest, arrival) = (longest.max(now - arrival), now + 7 * MILLISECOND),
                None => now = queue.next_release().unwrap().min(arrival),
            }
        }
        // A tenth of 10 s and of its savings.
        assert_eq!((greedy, longest), (101, 10 * MILLISECOND));
    }
}
