//! What the scheduler holds for one call: the values behind its handles, and its answer so far.

use std::sync::Arc;

use wasched_cluster::{Access, Effect, NodeSet, ObjectSet, Query, ReadError, View};

use crate::budget::Budget;
use crate::called::{Called, Output};
use crate::contract::Hook;
use crate::failure::{Failure, FailureKind};
use crate::job::{Ending, Job};
use crate::verdicts::Collector;

/// The handle of the nodes that the call is asked about.
pub const BATCH: u32 = 0;

pub struct Holdings {
    pub nodes: Handles<NodeSet>,
    pub objects: Handles<ObjectSet>,
    pub queries: Handles<Arc<Query>>,
    pub verdicts: Collector,
    pub effects: Vec<Effect>,
    pub wants_detail: bool,
    hook: Hook,
    budget: Budget,
    max_read_fuel: u64,
}

impl Holdings {
    pub fn new(view: &View, job: &Job, access: &Access) -> Self {
        let mut nodes = Handles::default();
        nodes.insert(view.batch(), 0);
        Self {
            nodes,
            objects: Handles::default(),
            queries: Handles::default(),
            verdicts: Collector::default(),
            effects: Vec::new(),
            wants_detail: job.wants_detail,
            hook: job.hook,
            budget: job.budget,
            max_read_fuel: if access.namespace.is_some() { job.budget.tenant_read_fuel() } else { u64::MAX },
        }
    }

    /// Runs `body` as one imported function, and takes `price` and whatever `body` spends from `fuel`.
    ///
    /// It fails if the fuel runs out, if `body` refuses, or if the guest's handles then keep more memory in the host
    /// than the guest may have of its own.
    #[inline]
    pub fn metered<R>(
        &mut self,
        view: &mut View,
        fuel: &mut u64,
        price: usize,
        body: impl FnOnce(&mut View, &mut Self) -> Result<R, ReadError>,
    ) -> Result<R, FailureKind> {
        let granted = self.max_read_fuel.min(*fuel);
        *view.fuel() = granted;
        let answer = view.spend(price).and_then(|()| body(view, self)).map_err(|error| match error {
            ReadError::OutOfFuel if granted < *fuel => FailureKind::Violation(format!(
                "one of its reads costs more than {granted} units of fuel, the most that a tenant's may; read less at once"
            )),
            error => FailureKind::of_read(error, self.budget),
        })?;
        *fuel -= granted - *view.fuel();
        self.budget.check_memory(self.nodes.bytes + self.objects.bytes + self.queries.bytes)?;
        Ok(answer)
    }

    /// Checks how the instance ended against the contract, and gathers the call's answer.
    pub fn conclude(&mut self, view: &mut View, ending: Ending) -> Result<Called<Output>, Failure> {
        let log = ending.log.into_lines();
        let answer = match ending.result.and_then(|scores| self.take_output(view, scores)) {
            Ok(answer) => answer,
            Err(kind) => return Err(Failure { kind, log }),
        };
        if ending.has_read_clock {
            view.note_clock();
        }
        let fuel = self.budget.fuel.saturating_sub(ending.fuel_left);
        let memory = ending.memory.min(self.budget.memory);
        Ok(Called { answer, reads: view.take_reads(), independent: ending.independent, log, fuel, memory })
    }

    fn take_output(&mut self, view: &mut View, scores: Option<Vec<u8>>) -> Result<Output, FailureKind> {
        let mut output = Output::default();
        match self.hook {
            Hook::Filter => output.verdicts = std::mem::take(&mut self.verdicts.verdicts),
            Hook::Score => {
                output.scores = scores.map(|scores| checked(scores, view.scene().batch.len())).transpose()?
            }
            Hook::Reserve => output.effects = std::mem::take(&mut self.effects),
            Hook::Validate => {}
        }
        if !output.verdicts.codes.is_empty() || !output.verdicts.capacity.is_empty() || output.scores.is_some() {
            view.note_batch();
        }
        Ok(output)
    }
}

fn checked(scores: Vec<u8>, nodes: usize) -> Result<Vec<u8>, FailureKind> {
    if scores.len() != nodes {
        return Err(FailureKind::Violation(format!("it gave {} scores for {nodes} nodes", scores.len())));
    }
    match scores.iter().copied().max() {
        Some(highest @ 101..) => {
            Err(FailureKind::Violation(format!("it gave a score of {highest}, and 100 is the most")))
        }
        _ => Ok(scores),
    }
}

/// The host's values behind one type of resource, with a count of the bytes that they take up.
pub struct Handles<T> {
    values: Vec<Option<(T, usize)>>,
    free: Vec<u32>,
    bytes: usize,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self { values: Vec::new(), free: Vec::new(), bytes: 0 }
    }
}

impl<T> Handles<T> {
    pub fn insert(&mut self, value: T, bytes: usize) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.values.push(None);
            self.values.len() as u32 - 1
        });
        self.values[index as usize] = Some((value, bytes));
        self.bytes += bytes;
        index
    }

    pub fn get(&self, index: u32) -> Result<&T, ReadError> {
        self.values.get(index as usize).and_then(Option::as_ref).map(|(value, _)| value).ok_or_else(stale)
    }

    /// Changes a value, and takes from `change` its new size.
    pub fn update(
        &mut self,
        index: u32,
        change: impl FnOnce(&mut T) -> Result<usize, ReadError>,
    ) -> Result<(), ReadError> {
        let (value, bytes) = self.values.get_mut(index as usize).and_then(Option::as_mut).ok_or_else(stale)?;
        let new = change(value)?;
        self.bytes = self.bytes - std::mem::replace(bytes, new) + new;
        Ok(())
    }

    pub fn remove(&mut self, index: u32) {
        if let Some((_, bytes)) = self.values.get_mut(index as usize).and_then(Option::take) {
            self.bytes -= bytes;
            self.free.push(index);
        }
    }
}

fn stale() -> ReadError {
    ReadError::Refused("it used a handle that it had dropped".into())
}
