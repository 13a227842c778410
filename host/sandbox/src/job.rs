//! What an instance is given, and how it ends. Both cross a worker's channel.

use serde::{Deserialize, Serialize};

use crate::budget::Budget;
use crate::contract::Hook;
use crate::failure::FailureKind;
use crate::text::Log;

/// All that an instance is given before it asks for anything.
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
}

/// How an instance ended. A worker's is not to be trusted.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ending {
    /// Only `score` returns anything.
    pub result: Result<Option<Vec<u8>>, FailureKind>,
    pub log: Log,
    pub fuel_left: u64,
    /// The greatest size of the guest's memory.
    pub memory: usize,
    pub independent: bool,
    pub has_read_clock: bool,
}
