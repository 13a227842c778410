//! Bounds how many workers run at once. Turns go in order of arrival, and a namespace waits for only one at a time.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a turn lasts while others are waiting.
const TURN_TIME: Duration = Duration::from_millis(25);

/// The lanes. A worker that has lost its priority may get no processor for long, so it keeps nobody from a quick turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    Quick,
    /// For short calls of a worker that has had so many that it has lost its priority.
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

/// Which lane a call is in.
pub enum Standing<'a> {
    /// The caller does nothing else until the call ends. So it takes no turn, and the worker keeps its priority.
    Awaited,
    InLane(Pace, Turn<'a>),
}

impl Standing<'_> {
    /// As [`Turn::aside`], if there is a turn.
    pub fn aside<T>(&mut self, wait: impl FnOnce() -> T) -> T {
        let Self::InLane(pace, turn) = std::mem::replace(self, Self::Awaited) else { return wait() };
        let (turn, result) = turn.aside(wait);
        *self = Self::InLane(pace, turn);
        result
    }
}

pub struct Lane(Mutex<Line>);

struct Line {
    free: usize,
    waiting: VecDeque<Sender<()>>,
}

/// The right to run a worker, until this is dropped.
pub struct Turn<'a> {
    lane: &'a Lane,
    began: Instant,
}

impl Turn<'_> {
    /// Whether whoever has it should pause, and go to the back of the line.
    pub fn is_over(&self) -> bool {
        self.began.elapsed() > TURN_TIME && !self.lane.line().waiting.is_empty()
    }

    /// Leaves the turn to others during `wait`, and then queues again.
    pub fn aside<T>(self, wait: impl FnOnce() -> T) -> (Self, T) {
        let lane = self.lane;
        drop(self);
        let result = wait();
        (lane.enter(), result)
    }
}

impl Lane {
    pub fn new(width: usize) -> Self {
        Self(Mutex::new(Line { free: width, waiting: VecDeque::new() }))
    }

    pub fn enter(&self) -> Turn<'_> {
        let mut line = self.line();
        if line.free > 0 {
            line.free -= 1;
        } else {
            let (call_up, called_up) = mpsc::channel();
            line.waiting.push_back(call_up);
            drop(line);
            let _ = called_up.recv();
        }
        Turn { lane: self, began: Instant::now() }
    }

    fn line(&self) -> MutexGuard<'_, Line> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut line = self.lane.line();
        match line.waiting.pop_front() {
            Some(next) => drop(next.send(())),
            None => line.free += 1,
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
                while lane.line().waiting.len() < number {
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
