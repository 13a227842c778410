//! Places a gang's members in one domain, one after another. It can stop to wait for a worker, and go on later.

use std::collections::VecDeque;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Object, Transaction};

use super::judge::{Judge, Manner, Refusal, Stop};
use super::members::Gang;
use crate::decision::{Decision, Pending, PendingKind, Placement};
use crate::rows::Rows;
use crate::wait::Wait;

/// A member with its place.
#[derive(Clone)]
pub struct Placed {
    pub member: usize,
    pub decision: Decision<Placement>,
}

/// When a fill has placed enough.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    AllMembers,
    /// As many as are needed, with these among them.
    Minimum(&'a FixedBitSet),
}

pub struct Fill {
    pub manner: Manner,
    queue: VecDeque<usize>,
    pub placed: Vec<Placed>,
    /// The members that have found no node in this pass.
    pub refused: Vec<usize>,
    /// Why those were refused that came since the last placement, each once for all like members.
    pub refusals: Vec<Refusal>,
    /// A member has been placed since the first of `refused` was tried, and may be what that one needs to be near.
    may_retry: bool,
}

impl Fill {
    pub fn new(order: impl IntoIterator<Item = usize>, manner: Manner) -> Self {
        let queue = order.into_iter().collect();
        Self { manner, queue, placed: Vec::new(), refused: Vec::new(), refusals: Vec::new(), may_retry: false }
    }

    /// Goes on until the goal is reached or no more members fit. `trial` shows the members that are placed so far.
    pub fn run(&mut self, judge: &mut Judge, trial: &mut Transaction, domain: &Rows, goal: Goal) -> Result<(), Stop> {
        while let Some(member) = self.next_member() {
            if matches!(goal, Goal::Minimum(required) if self.is_enough(judge.gang, required)) {
                break;
            }
            if self.refusals.iter().any(|refusal| refusal.holds_for(member)) {
                self.refused.push(member);
            } else if let Some(refusal) = self.try_one(judge, trial, member, domain)? {
                self.refused.push(member);
                self.refusals.push(refusal);
            }
            self.queue.pop_front();
        }
        Ok(())
    }

    /// Places one member, or returns why it fits nowhere.
    pub fn try_one(
        &mut self,
        judge: &mut Judge,
        trial: &mut Transaction,
        member: usize,
        domain: &Rows,
    ) -> Result<Option<Refusal>, Stop> {
        match judge.place(trial, member, domain, self.manner)? {
            Ok(decision) => self.add(judge.gang, trial, Placed { member, decision }).map(|()| None),
            Err(refusal) => Ok(Some(refusal)),
        }
    }

    /// Whether the members that are placed may start without the others.
    pub fn is_enough(&self, gang: &Gang, required: &FixedBitSet) -> bool {
        let is_required = |placed: &&Placed| required.contains(placed.member);
        self.placed.len() >= gang.needed() && self.placed.iter().filter(is_required).count() == required.count_ones(..)
    }

    /// Has the refused members tried again, as something has changed that may help them.
    pub fn retry_refused(&mut self) {
        self.queue.extend(self.refused.drain(..));
        self.refusals.clear();
        self.may_retry = false;
    }

    /// Counts the members that have not been tried among the refused.
    pub fn give_up_on_rest(&mut self) {
        self.refused.extend(self.queue.drain(..));
    }

    /// Makes the placements so far in a new trial.
    pub fn restore(&self, gang: &Gang, trial: &mut Transaction) -> Result<(), Stop> {
        for Placed { member, decision } in &self.placed {
            let Placement { node, effects, .. } = &decision.outcome;
            trial.place(&gang.members[*member], node, effects).map_err(|_| Stop::Outdated)?;
        }
        Ok(())
    }

    pub fn placements(&self, gang: &Gang) -> Vec<(Arc<Object>, Placement)> {
        self.placed
            .iter()
            .map(|placed| (gang.members[placed.member].clone(), placed.decision.outcome.clone()))
            .collect()
    }

    fn next_member(&mut self) -> Option<usize> {
        if self.queue.is_empty() && self.may_retry {
            self.retry_refused();
        }
        self.queue.front().copied()
    }

    fn add(&mut self, gang: &Gang, trial: &mut Transaction, placed: Placed) -> Result<(), Stop> {
        let member = &gang.members[placed.member];
        let Placement { node, effects, .. } = &placed.decision.outcome;
        trial.place(member, node, effects).map_err(|error| {
            let why = format!("the effects of placing {} on {node} cannot be applied: {error}", member.name());
            Stop::Failed(Box::new(Pending::new(PendingKind::PolicyFailed, why, Wait::Backoff)))
        })?;
        self.placed.push(placed);
        self.refusals.clear();
        self.may_retry = !self.refused.is_empty();
        Ok(())
    }
}
