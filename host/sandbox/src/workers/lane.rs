//! Lanes, which limit how many workers run at once. A lane is a semaphore whose permits, called turns, are granted in
//! order of arrival. A namespace waits for only one turn at a time.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a turn lasts while others are waiting.
const TURN_TIME: Duration = Duration::from_millis(25);

/// Names a lane. A worker that has lost its priority may get no processor time for a long while, so it uses another
/// lane than quick workers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    /// For short calls of a worker that still has its priority.
    Quick,
    /// For short calls of a worker that has used up its CPU credit, and so has lost its priority.
    Busy,
    /// For a call that has taken long, for the next call of its namespace, and for compilers that run when idle.
    Slow,
}

impl Pace {
    pub fn of(is_slow: bool, has_priority: bool) -> Self {
        match (is_slow, has_priority) {
            (true, _) => Self::Slow,
            (false, false) => Self::Busy,
            (false, true) => Self::Quick,
        }
    }
}

/// Which lane a call is in, if any.
pub enum LaneState<'a> {
    /// The caller blocks until the call ends. The call therefore takes no turn, and the worker keeps its priority.
    Exempt,
    InLane(Pace, Turn<'a>),
}

impl LaneState<'_> {
    /// As [`Turn::release_during`]. Without a turn, it just runs `wait`.
    pub fn release_during<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let Self::InLane(pace, turn) = std::mem::replace(self, Self::Exempt) else { return wait() };
        let (turn, result) = turn.release_during(wait);
        *self = Self::InLane(pace, turn);
        result
    }
}

pub struct Lane(Mutex<Queue>);

struct Queue {
    free: usize,
    waiting: VecDeque<Sender<()>>,
}

/// The right to run a worker, until this is dropped.
pub struct Turn<'a> {
    lane: &'a Lane,
    began: Instant,
}

impl Turn<'_> {
    /// Whether the holder should pause and queue again, because its time is up and others are waiting.
    pub fn is_over(&self) -> bool {
        self.began.elapsed() > TURN_TIME && !self.lane.queue().waiting.is_empty()
    }

    /// Gives up the turn while `wait` runs, and then queues for a new one.
    pub fn release_during<T>(self, wait: impl FnOnce() -> T) -> (Self, T) {
        let lane = self.lane;
        drop(self);
        let result = wait();
        (lane.enter(), result)
    }
}

impl Lane {
    pub fn new(width: usize) -> Self {
        Self(Mutex::new(Queue { free: width, waiting: VecDeque::new() }))
    }

    pub fn enter(&self) -> Turn<'_> {
        let mut queue = self.queue();
        if queue.free > 0 {
            queue.free -= 1;
        } else {
            let (grant, granted) = mpsc::channel();
            queue.waiting.push_back(grant);
            drop(queue);
            let _ = granted.recv();
        }
        Turn { lane: self, began: Instant::now() }
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut queue = self.lane.queue();
        match queue.waiting.pop_front() {
            Some(next) => drop(next.send(())),
            None => queue.free += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_go_in_order_of_arrival_and_one_who_comes_again_goes_last() {
        let lane = &Lane::new(1);
        let order = &Mutex::new(Vec::new());
        std::thread::scope(|scope| {
            let first = lane.enter();
            for number in 1..=3 {
                scope.spawn(move || {
                    let _turn = lane.enter();
                    order.lock().unwrap().push(number);
                });
                while lane.queue().waiting.len() < number {
                    std::thread::yield_now();
                }
            }
            drop(first);
            let _again = lane.enter();
            order.lock().unwrap().push(0);
        });
        assert_eq!(*order.lock().unwrap(), [1, 2, 3, 0]);
    }
}
