//! Runs a single policy through a cycle's steps, and returns all of its answers for the policy's author.

use std::sync::Arc;

use wasched_cluster::{Cluster, Effect, Object, Row};

use crate::answer::Filtered;
use crate::cycle::{Cycle, Mode};
use crate::failure::{Halt, PolicyFailure};
use crate::filter::filter;
use crate::plan::Plan;
use crate::policy::{FailurePolicy, Policy};
use crate::reserve::reserve;
use crate::runner::{Runner, TracedCall};
use crate::score::score;

/// The inputs of a dry run of one policy for one pod.
pub struct DryRun<'a> {
    /// The pod being placed.
    pub pod: &'a Object,
    /// Seconds since 1970.
    pub now: i64,
    /// Scores a lone feasible node too, as happens when a policy with independent rows is asked about a changed node.
    pub scores_lone_node: bool,
    /// The node that `reserve` is called with, in place of the best node.
    pub chosen: Option<Row>,
}

/// A policy's answers, up to its first failure.
#[derive(Default)]
pub struct DryRunResult {
    /// From `filter`. A policy without one rejects nothing.
    pub verdicts: Option<Arc<Filtered>>,
    /// The nodes that `score` was asked about, in the order of their names.
    pub scored: Option<Arc<[Row]>>,
    /// One score for each node in `scored`, unless the policy skipped.
    pub scores: Option<Vec<u8>>,
    /// The capacities that the scorer could read, by row.
    pub capacity: Vec<u32>,
    /// From `reserve`.
    pub effects: Option<Vec<Effect>>,
    /// What the policy logged or printed in the calls that succeeded.
    pub log: Vec<String>,
    /// The policy's calls, with their reads.
    pub calls: Vec<TracedCall>,
    /// The node that the policy would pick. A tie goes to the first node by name.
    pub best: Option<Row>,
    /// The failure that ended the run.
    pub failure: Option<PolicyFailure>,
}

impl DryRun<'_> {
    /// Calls each hook that the policy has, with nothing reused.
    pub fn run(&self, policy: Policy, cluster: &mut Cluster) -> DryRunResult {
        let policy = Arc::new(Policy { on_failure: Some(FailurePolicy::Fail), ..policy });
        let mut plan = Plan::default();
        plan.add(0, &policy);
        let mut runners = [Runner::new(policy)];
        let mode = Mode { reuse: false, is_live: false, wants_detail: true };
        let accounted = plan.with_accounted_resources(self.pod, &runners);
        let mut cycle = Cycle::new(accounted.as_ref().unwrap_or(self.pod), self.now, &plan, &mut runners, mode, 0);
        let mut result = DryRunResult::default();
        if let Err(Halt::Failed(failure)) = self.run_steps(&mut cycle, cluster, &mut result) {
            result.failure = Some(failure);
        }
        result.calls = cycle.notes.calls;
        result.log = cycle.notes.logs.into_iter().map(|(_, line)| line).collect();
        result
    }

    fn run_steps(&self, cycle: &mut Cycle, cluster: &mut Cluster, result: &mut DryRunResult) -> Result<(), Halt> {
        let feasibility = filter(cycle, cluster)?;
        result.verdicts =
            Some(feasibility.answers.first().map_or_else(Arc::default, |(_, reply)| reply.answer.clone()));
        result.capacity.clone_from(&feasibility.capacity);
        let feasible = feasibility.feasible.list(cluster);
        let mut best = feasible.first().copied();
        let fewest_scored = if self.scores_lone_node { 1 } else { 2 };
        if !cycle.plan.scorers.is_empty() && feasible.len() >= fewest_scored {
            let ranking = score(cycle, cluster, &feasibility.feasible, &feasibility.capacity)?;
            result.scores =
                ranking.parts.first().map(|_| feasible.iter().map(|&row| ranking.totals[row as usize] as u8).collect());
            result.scored = Some(feasible.clone());
            best = ranking.best(&feasibility.feasible).into_iter().min_by_key(|&row| cluster.positions()[row as usize]);
        }
        result.best = best;
        if let Some(row) = self.chosen.or(best).filter(|_| !cycle.plan.reservers.is_empty()) {
            result.effects = Some(reserve(cycle, cluster, row)?);
        }
        Ok(())
    }
}
