//! Shares the requests that may be in flight between namespaces, so that a slow webhook in one delays no other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use crate::time::Uptime;

/// A namespace with a request that has been waiting or in flight for this long is slow.
const SLOW: Duration = Duration::from_millis(300);
/// How many requests a namespace may have in flight even while slow namespaces use up the shared limit.
const GUARANTEED: usize = 2;

/// A queue for one kind of request. Each request is queued, then in flight, then finished.
pub struct Lane<T> {
    /// The most requests that one namespace has in flight. All together may have three times as many. Beyond that, and
    /// up to six times as many, each namespace gets only [`GUARANTEED`].
    per_namespace: usize,
    namespaces: HashMap<Arc<str>, Requests<T>>,
    /// The namespaces that have queued requests, next one first.
    turns: VecDeque<Arc<str>>,
    in_flight: usize,
    unfinished: usize,
    pushed: u64,
}

/// One namespace's requests.
struct Requests<T> {
    queued: BTreeMap<(Reverse<i32>, u64), T>,
    /// When each queued or in-flight request was pushed, by its sequence number.
    unfinished: BTreeMap<u64, Uptime>,
}

/// A handle with which a request can be withdrawn until it is sent.
pub struct QueuedRequest {
    namespace: Arc<str>,
    position: (Reverse<i32>, u64),
}

/// A request in flight.
pub struct Ticket {
    namespace: Arc<str>,
    number: u64,
}

impl<T> Lane<T> {
    pub fn new(per_namespace: usize) -> Self {
        Self {
            per_namespace,
            namespaces: HashMap::default(),
            turns: VecDeque::new(),
            in_flight: 0,
            unfinished: 0,
            pushed: 0,
        }
    }

    /// A namespace's requests go by priority, and then in the order in which they were pushed.
    pub fn push(&mut self, namespace: &Arc<str>, priority: i32, request: T, now: Uptime) -> QueuedRequest {
        let empty = || Requests { queued: BTreeMap::new(), unfinished: BTreeMap::new() };
        let requests = self.namespaces.entry(namespace.clone()).or_insert_with(empty);
        if requests.queued.is_empty() {
            self.turns.push_back(namespace.clone());
        }
        self.pushed += 1;
        self.unfinished += 1;
        let position = (Reverse(priority), self.pushed);
        requests.queued.insert(position, request);
        requests.unfinished.insert(self.pushed, now);
        QueuedRequest { namespace: namespace.clone(), position }
    }

    /// Removes a request unless it has been sent. Returns whether it did.
    pub fn withdraw(&mut self, QueuedRequest { namespace, position }: QueuedRequest) -> bool {
        let Some(requests) = self.namespaces.get_mut(&namespace) else { return false };
        if requests.queued.remove(&position).is_none() {
            return false;
        }
        if requests.queued.is_empty() {
            self.turns.retain(|other| *other != namespace);
        }
        let (_, number) = position;
        self.forget(&namespace, number);
        true
    }

    /// The next request that may be sent. It is in flight until its ticket is given to [`finish`](Self::finish).
    pub fn pop(&mut self) -> Option<(Ticket, T)> {
        let allowance = match self.in_flight / self.per_namespace {
            0..3 => self.per_namespace,
            3..6 => GUARANTEED,
            _ => return None,
        };
        let has_room = |requests: &Requests<T>| requests.unfinished.len() - requests.queued.len() < allowance;
        let turn = self.turns.iter().position(|namespace| has_room(&self.namespaces[namespace]))?;
        let namespace = self.turns.remove(turn)?;
        let requests = self.namespaces.get_mut(&namespace)?;
        let ((_, number), request) = requests.queued.pop_first()?;
        if !requests.queued.is_empty() {
            self.turns.push_back(namespace.clone());
        }
        self.in_flight += 1;
        Some((Ticket { namespace, number }, request))
    }

    pub fn finish(&mut self, Ticket { namespace, number }: Ticket) {
        self.in_flight -= 1;
        self.forget(&namespace, number);
    }

    fn forget(&mut self, namespace: &str, number: u64) {
        self.unfinished -= 1;
        let Some(requests) = self.namespaces.get_mut(namespace) else { return };
        requests.unfinished.remove(&number);
        if requests.unfinished.is_empty() {
            self.namespaces.remove(namespace);
        }
    }

    pub fn has_queued(&self) -> bool {
        !self.turns.is_empty()
    }

    /// How many requests are queued or in flight.
    pub fn unfinished(&self) -> usize {
        self.unfinished
    }

    /// How many of one namespace's requests are queued or in flight.
    pub fn unfinished_in(&self, namespace: &str) -> usize {
        self.namespaces.get(namespace).map_or(0, |requests| requests.unfinished.len())
    }

    /// Counts the unfinished requests of the namespaces that are not slow. Also returns when the next of those
    /// namespaces would become slow.
    pub fn backlog(&self, now: Uptime) -> (usize, Option<Uptime>) {
        let mut count = 0;
        let mut next_change: Option<Uptime> = None;
        for requests in self.namespaces.values() {
            let turns_slow = requests.unfinished.first_key_value().map_or(now, |(_, pushed)| *pushed + SLOW);
            if now < turns_slow {
                count += requests.unfinished.len();
                next_change = Some(next_change.map_or(turns_slow, |earlier| earlier.min(turns_slow)));
            }
        }
        (count, next_change)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn send_all(lane: &mut Lane<&'static str>) -> (Vec<Ticket>, Vec<&'static str>) {
        std::iter::from_fn(|| lane.pop()).unzip()
    }

    #[test]
    fn namespaces_take_turns_and_an_urgent_request_goes_first_in_its_own() {
        let mut lane = Lane::new(2);
        let now = Uptime::ZERO;
        for (namespace, priority, name) in [("a", 0, "a1"), ("a", 0, "a2"), ("a", 5, "urgent"), ("b", 0, "b1")] {
            lane.push(&namespace.into(), priority, name, now);
        }
        let (tickets, sent) = send_all(&mut lane);
        assert_eq!(sent, ["urgent", "b1", "a1"]);
        for ticket in tickets {
            lane.finish(ticket);
        }
        assert_eq!(send_all(&mut lane).1, ["a2"]);
    }

    #[test]
    fn slow_namespaces_leave_room_for_another_and_do_not_count_as_backlog() {
        let mut lane = Lane::new(4);
        let start = Uptime::ZERO;
        for namespace in ["a", "b", "c", "d"] {
            for _ in 0..100 {
                lane.push(&namespace.into(), 0, "slow", start);
            }
        }
        assert_eq!(send_all(&mut lane).1.len(), 12);
        assert_eq!(lane.backlog(start), (400, Some(start + SLOW)));

        lane.push(&"other".into(), 0, "quick", start + SLOW);
        assert_eq!(lane.backlog(start + SLOW).0, 1);
        assert_eq!(send_all(&mut lane).1, ["quick"]);
    }
}
