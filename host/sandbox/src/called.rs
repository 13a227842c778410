//! The answer of a call that has succeeded.

use wasched_cluster::{Effect, Reads};

use crate::description::Description;
use crate::groups::{Membership, Proposals};
use crate::trace::TracedRead;
use crate::verdicts::Verdicts;

/// A call that gave an answer, checked against the contract.
#[derive(Debug)]
pub struct Called<T> {
    /// The answer.
    pub answer: T,
    /// What it depends on.
    pub reads: Reads,
    /// The call promised independent rows.
    pub independent: bool,
    /// The last lines that it logged or printed.
    pub log: Vec<String>,
    /// If details were wanted, its reads with their answers.
    pub trace: Vec<TracedRead>,
    /// The fuel that it used, apart from what its derived values took.
    pub fuel: u64,
    /// The greatest size of its memory, in bytes.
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
