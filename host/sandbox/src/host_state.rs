//! The scheduler's state for one call: the values behind the guest's handles, and the answer so far. It stays in the
//! scheduler even if the guest runs in a worker.

use std::sync::Arc;

use wasched_cluster::{Effect, ReadError, View};

use crate::budget::Budget;
use crate::called::{Called, Output};
use crate::contract::Hook;
use crate::derivation::Derivations;
use crate::description::Description;
use crate::failure::{Failure, FailureKind};
use crate::groups::{Membership, Proposals};
use crate::handles::HandleTables;
use crate::job::{Ending, Job};
use crate::protocol::malformed_message;
use crate::trace::Trace;
use crate::verdicts::Collector;

/// The handle of the nodes that the call is asked about.
pub const BATCH: u32 = 0;

pub struct HostState {
    pub handles: HandleTables,
    pub verdicts: Collector,
    pub effects: Vec<Effect>,
    pub membership: Membership,
    /// From `evict-together`, which may come before `join`.
    pub evicts_together: bool,
    pub proposals: Proposals,
    /// How many rows the proposed domains have in all.
    pub proposed_rows: usize,
    pub description: Option<Box<Description>>,
    /// `None` if the component exports no `derive`.
    pub derivations: Option<Box<Derivations>>,
    pub trace: Trace,
    pub wants_detail: bool,
    pub budget: Budget,
    hook: Hook,
    max_read_fuel: u64,
}

impl HostState {
    /// `digest` is the digest of the component that is called.
    pub fn new(view: &View, job: &Job, digest: &str) -> Self {
        let access = view.access();
        let mut handles = HandleTables::default();
        handles.nodes.insert(view.batch(), 0);
        Self {
            handles,
            verdicts: Collector::default(),
            effects: Vec::new(),
            membership: Membership::default(),
            evicts_together: false,
            proposals: Proposals::default(),
            proposed_rows: 0,
            description: (job.hook == Hook::Describe).then(Box::default),
            derivations: job.may_derive.then(|| Box::new(Derivations::new(digest, job, access))),
            trace: Trace::default(),
            wants_detail: job.wants_detail,
            hook: job.hook,
            budget: job.budget,
            max_read_fuel: if access.namespace.is_some() { job.budget.tenant_read_fuel() } else { u64::MAX },
        }
    }

    /// Runs `body` as one imported function, and takes `price` and whatever `body` spends from `fuel`.
    ///
    /// It fails if the fuel runs out, if `body` fails, or if the values behind the guest's handles then exceed the
    /// guest's memory budget.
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
        });
        *fuel -= granted - *view.fuel();
        let answer = answer?;
        FailureKind::check_memory(self.handles.bytes(), self.budget)?;
        Ok(answer)
    }

    /// Checks the instance's result against the contract, and assembles the call's answer.
    pub fn finish(&mut self, view: &mut View, ending: Ending) -> Result<Called<Output>, Failure> {
        let log = ending.log.into_lines();
        let trace = self.trace.take_reads();
        let answer = match ending.result.and_then(|scores| self.take_output(view, scores)) {
            Ok(answer) => answer,
            Err(kind) => {
                let was_deriving = self.derivations.as_ref().is_some_and(|derivations| derivations.ran_out_of_budget());
                let spending = kind.is_overrun().then(|| self.trace.spending(&ending.running, was_deriving));
                return Err(Failure { kind, log, trace, spending });
            }
        };
        if ending.has_read_clock {
            view.note_clock();
        }
        let fuel = self.budget.fuel.saturating_sub(ending.fuel_left);
        let memory = ending.memory.min(self.budget.memory);
        Ok(Called { answer, reads: view.take_reads(), independent: ending.independent, log, trace, fuel, memory })
    }

    fn take_output(&mut self, view: &mut View, scores: Option<Vec<u8>>) -> Result<Output, FailureKind> {
        if self.derivations.as_ref().is_some_and(|derivations| derivations.is_open()) {
            return Err(malformed_message());
        }
        let mut output = Output::default();
        match self.hook {
            Hook::Filter => output.verdicts = std::mem::take(&mut self.verdicts.verdicts),
            Hook::Score => {
                output.scores = scores.map(|scores| checked(scores, view.scene().batch.len())).transpose()?
            }
            Hook::Reserve => output.effects = std::mem::take(&mut self.effects),
            Hook::Assign => {
                output.membership = std::mem::take(&mut self.membership);
                if let Some(group) = &mut output.membership.group {
                    Arc::make_mut(group).is_evicted_together = self.evicts_together;
                }
            }
            Hook::Propose => output.proposals = std::mem::take(&mut self.proposals),
            Hook::Describe => output.description = self.description.take(),
            Hook::Validate | Hook::Derive => {}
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
