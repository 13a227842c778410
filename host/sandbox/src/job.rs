//! The input and the result of one instance. Both are sent over a worker's channel.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::contract::Hook;
use crate::failure::FailureKind;
use crate::text::Log;

/// Everything that an instance is given before it makes any read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Job<'a> {
    pub hook: Hook,
    pub args: &'a str,
    pub budget: Budget,
    pub wants_detail: bool,
    /// Seconds since 1970.
    pub now: i64,
    /// The most that the guest may hand to one imported function, in bytes.
    pub max_argument_bytes: usize,
    /// The component exports `derive`, so the call may run a second instance on a second budget.
    pub may_derive: bool,
}

impl Job<'_> {
    /// The limit on the call's CPU time, including the values that it derives.
    pub fn cpu_time(&self) -> Duration {
        self.budget.cpu_time().saturating_mul(if self.may_derive { 2 } else { 1 })
    }
}

/// How an instance ended. If a worker sent this, none of it is trusted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    /// Only `score` and `derive` return anything.
    pub result: Result<Option<Vec<u8>>, FailureKind>,
    pub log: Log,
    /// If the call ran out of fuel or time: the guest's innermost functions that have names.
    pub running: Vec<String>,
    pub fuel_left: u64,
    /// The peak size of the guest's memory.
    pub memory: usize,
    pub independent: bool,
    pub has_read_clock: bool,
}
