//! The answer of a call that has succeeded.

use wasched_cluster::{Effect, Reads};

use crate::description::Description;
use crate::groups::{Membership, Proposals};
use crate::trace::TracedRead;
use crate::verdicts::Verdicts;

/// The result of a call whose answer has been checked against the contract.
#[derive(Debug)]
pub struct Called<T> {
    /// The answer.
    pub answer: T,
    /// The reads that the answer depends on.
    pub reads: Reads,
    /// The call promised independent rows.
    pub independent: bool,
    /// The last lines that the guest logged or printed.
    pub log: Vec<String>,
    /// If details were wanted, the call's reads with their answers.
    pub trace: Vec<TracedRead>,
    /// The fuel that the call used, not counting its derived values.
    pub fuel: u64,
    /// The peak size of the guest's memory, in bytes.
    pub memory: usize,
}

impl<T> Called<T> {
    /// The same call, with its answer in another form.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Called<U> {
        let Self { answer, reads, independent, log, trace, fuel, memory } = self;
        Called { answer: convert(answer), reads, independent, log, trace, fuel, memory }
    }
}

/// What a hook answered. The parts that belong to other hooks are empty.
#[derive(Clone, Debug, Default)]
pub struct Output {
    /// From `filter`.
    pub verdicts: Verdicts,
    /// From `score`: at most 100 for each row of the batch, or `None` to skip.
    pub scores: Option<Vec<u8>>,
    /// From `reserve`. Each has passed [`Effect::check`].
    pub effects: Vec<Effect>,
    /// From `assign`.
    pub membership: Membership,
    /// From `propose`.
    pub proposals: Proposals,
    /// From `describe`.
    pub description: Option<Box<Description>>,
}
