//! One expression during one call: its program, what it has read of the pod, and its first failure.

use std::cell::{OnceCell, RefCell};

use cel_language::{Arena, Program, Value};
use wasched_sdk::{Node, Pod, Result, derived};

use crate::reads::{PodReader, Reader, Reads};

const MISSING_KEY_HINT: &str = "; where it may be absent, write a.?key.orValue(default) or a[?'key'].orValue(default), \
                                or test for it with has(a.key) or 'key' in a";

pub struct Rule<'a> {
    hook: &'static str,
    program: Program<'a>,
    pod: PodReader<'a>,
    /// Holds the values of one evaluation.
    scratch: RefCell<Arena>,
    failure: OnceCell<String>,
}

impl<'a> Rule<'a> {
    pub fn load(hook: &'static str, pod: &'a Pod, arena: &'a Arena) -> Result<Self> {
        // Leaking the program's bytes is harmless, since the instance ends with the call.
        let program = Program::from_bytes(derived(hook).leak(), arena)?;
        Ok(Self {
            hook,
            program,
            pod: PodReader::new(pod, arena),
            scratch: RefCell::default(),
            failure: OnceCell::new(),
        })
    }

    /// Evaluates the expression for a node, and calls `conclude` to turn the value into an answer.
    ///
    /// After the first error in either step, this returns `fallback` for every node, and [`finish`](Self::finish) fails
    /// the call.
    pub fn decide<T>(
        &self,
        node: Node,
        fallback: T,
        conclude: impl FnOnce(Value, &Reads) -> std::result::Result<T, String>,
    ) -> T {
        if self.failure.get().is_some() {
            return fallback;
        }
        let mut scratch = self.scratch.borrow_mut();
        scratch.reset();
        let mut reader = Reader::new(&self.pod, node, &scratch);
        let answer = match self.program.evaluate(&mut reader, &scratch) {
            Ok(value) => conclude(value, &reader.reads),
            Err(error) if error.is_missing_key() => Err(format!("{error}{MISSING_KEY_HINT}")),
            Err(error) => Err(error.to_string()),
        };
        answer.unwrap_or_else(|problem| {
            self.failure.get_or_init(|| format!("{} failed for node {}: {problem}", self.hook, node.name()));
            fallback
        })
    }

    pub fn finish(self) -> Result {
        self.failure.into_inner().map_or(Ok(()), |failure| Err(failure.into()))
    }
}
