//! Places a gang's members in one domain, one after another. A fill can stop to wait for a worker, and resume later.

use std::collections::VecDeque;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Object, Transaction};

use super::context::{GangContext, MemberRejection, Stop, Strategy};
use super::members::Gang;
use crate::decision::{Decision, Pending, PendingKind, Placement};
use crate::rows::Rows;
use crate::wait::Wait;

/// A member's index in the gang, with its placement.
#[derive(Clone)]
pub struct Placed {
    pub member: usize,
    pub decision: Decision<Placement>,
}

/// When a fill has placed enough.
#[derive(Clone, Copy)]
pub enum Goal<'a> {
    AllMembers,
    /// The gang's minimum, which must include these required members.
    Minimum(&'a FixedBitSet),
}

/// One attempt to place the members in one domain, in one order.
pub struct Fill {
    pub strategy: Strategy,
    queue: VecDeque<usize>,
    pub placed: Vec<Placed>,
    /// The members that have found no node in this pass.
    pub rejected: Vec<usize>,
    /// The rejections since the last placement. Equivalent members share one entry.
    pub rejections: Vec<MemberRejection>,
    /// A member has been placed since the first of `rejected` was tried, and a rejected member may need to be near it.
    may_retry: bool,
}

impl Fill {
    pub fn new(order: impl IntoIterator<Item = usize>, strategy: Strategy) -> Self {
        let queue = order.into_iter().collect();
        Self { strategy, queue, placed: Vec::new(), rejected: Vec::new(), rejections: Vec::new(), may_retry: false }
    }

    /// Places members until the goal is reached or no more fit. `trial` must show the members that are placed so far.
    pub fn run(
        &mut self,
        context: &mut GangContext,
        trial: &mut Transaction,
        domain: &Rows,
        goal: Goal,
    ) -> Result<(), Stop> {
        while let Some(member) = self.next_member() {
            if matches!(goal, Goal::Minimum(required) if self.is_enough(context.gang, required)) {
                break;
            }
            if self.rejections.iter().any(|rejection| rejection.holds_for(member)) {
                self.rejected.push(member);
            } else if let Some(rejection) = self.try_one(context, trial, member, domain)? {
                self.rejected.push(member);
                self.rejections.push(rejection);
            }
            self.queue.pop_front();
        }
        Ok(())
    }

    /// Places one member, or returns why it fits nowhere.
    pub fn try_one(
        &mut self,
        context: &mut GangContext,
        trial: &mut Transaction,
        member: usize,
        domain: &Rows,
    ) -> Result<Option<MemberRejection>, Stop> {
        match context.place(trial, member, domain, self.strategy)? {
            Ok(decision) => self.add(context.gang, trial, Placed { member, decision }).map(|()| None),
            Err(rejection) => Ok(Some(rejection)),
        }
    }

    /// Whether the members that are placed may start without the others.
    pub fn is_enough(&self, gang: &Gang, required: &FixedBitSet) -> bool {
        let is_required = |placed: &&Placed| required.contains(placed.member);
        self.placed.len() >= gang.needed() && self.placed.iter().filter(is_required).count() == required.count_ones(..)
    }

    /// Queues the rejected members again, after a change that may help them.
    pub fn retry_rejected(&mut self) {
        self.queue.extend(self.rejected.drain(..));
        self.rejections.clear();
        self.may_retry = false;
    }

    /// Counts the members that have not been tried as rejected.
    pub fn give_up_on_rest(&mut self) {
        self.rejected.extend(self.queue.drain(..));
    }

    /// Repeats the placements so far in a new trial.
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
            self.retry_rejected();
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
        self.rejections.clear();
        self.may_retry = !self.rejected.is_empty();
        Ok(())
    }
}
