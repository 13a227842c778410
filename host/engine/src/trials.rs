//! Asks the predicates about nodes with changed residents, for preemption and for nominated pods.
//!
//! Each trial changes one node, as in kube-scheduler. Two things keep thousands of trials cheap. A predicate is not
//! asked when the added or removed pods touch none of its reads. A predicate with independent rows is asked about many
//! nodes' trials in one call, provided that it read nothing through which one node's trial could affect another node's
//! answer.
//!
//! [`Transaction::set_residents`] sets a trial up without touching the indexes or the journal. If a predicate fails in
//! a trial, the node is left alone, whatever the failure policy.

use std::sync::Arc;

use wasched_cluster::{Cluster, Object, Reads, Row, Slot, Touch, Transaction};
use wasched_sandbox::Cause;

use crate::answer::{Answer, Filtered};
use crate::cycle::Cycle;
use crate::feasibility::RejectedBy;
use crate::kept::Reply;

/// The fuel that one policy may use in one series of trials. The nodes that it has not judged by then are left alone.
const FUEL_PER_POLICY: u64 = 10_000_000_000;
/// Making and dropping an instance uses no fuel, so each call is charged this much for the time that it takes.
const FUEL_PER_INSTANCE: u64 = 50_000;

/// One node with a trial list of residents, and each predicate's answer for it.
pub struct TriedNode {
    pub row: Row,
    residents: Vec<Slot>,
    /// In the order of [`Trials::predicates`].
    judgements: Vec<Judgement>,
}

#[derive(Clone)]
struct Judgement {
    cause: Option<Arc<Cause>>,
    reads: Arc<Reads>,
    independent: bool,
}

/// A change to a tried node's residents.
pub struct Move<'a> {
    pub from: &'a TriedNode,
    pub added: &'a [Slot],
    pub removed: &'a [Slot],
}

pub enum Verdict {
    Passes(TriedNode),
    /// The first predicate that rejects, what it read, and whether it promised independent rows.
    Rejected {
        rejected_by: RejectedBy,
        reads: Arc<Reads>,
        independent: bool,
    },
    /// This runner failed or ran out of fuel. Whatever its failure policy, no pod is evicted on a guess.
    Unknown(usize),
}

pub struct Trials<'a> {
    predicates: Vec<Predicate<'a>>,
}

struct Predicate<'a> {
    runner: usize,
    /// The predicate's index in [`Trials::predicates`].
    index: usize,
    /// The predicate's answer about the unchanged cluster.
    reply: &'a Reply<Filtered>,
    fuel_left: u64,
}

impl<'a> Trials<'a> {
    pub fn new(cycle: &Cycle, answers: &'a [(usize, Reply<Filtered>)]) -> Self {
        let taking_part =
            answers.iter().filter(|(runner, _)| cycle.policy(*runner).privileges().takes_part_in_preemption);
        let predicates = taking_part.enumerate().map(|(index, (runner, reply))| Predicate {
            runner: *runner,
            index,
            reply,
            fuel_left: FUEL_PER_POLICY,
        });
        Self { predicates: predicates.collect() }
    }

    /// A node with its real residents, as the starting point for moves.
    pub fn unchanged_node(&self, cycle: &Cycle, cluster: &Cluster, row: Row) -> TriedNode {
        let judgements = self.predicates.iter().map(|Predicate { runner, reply, .. }| Judgement {
            cause: reply.answer.rejection_of(&cycle.policy(*runner).name, row, cluster.node(row).name()),
            reads: reply.reads.clone(),
            independent: reply.independent,
        });
        TriedNode { row, residents: cluster.residents(row).to_vec(), judgements: judgements.collect() }
    }

    /// Judges each move on its own. No two moves may be on the same node.
    pub fn step(&mut self, cycle: &mut Cycle, cluster: &mut Cluster, moves: Vec<Move>) -> Vec<Verdict> {
        let mut verdicts: Vec<Verdict> = moves.iter().map(|one| Verdict::Passes(one.result())).collect();
        for predicate in &mut self.predicates {
            let mut together = Vec::new();
            let mut alone = Vec::new();
            for (one, verdict) in moves.iter().zip(&mut verdicts) {
                let Verdict::Passes(tried) = verdict else { continue };
                let Judgement { reads, independent, .. } = &tried.judgements[predicate.index];
                let moved = one.added.iter().chain(one.removed).map(|&pod| cluster.pod(pod));
                let counted = moved.filter(|pod| predicate.counts(pod));
                match counted.map(|pod| reads.touch_of_resident(pod)).max().unwrap_or(Touch::Nothing) {
                    Touch::Nothing => {}
                    Touch::Row if *independent => together.push(verdict),
                    Touch::Row | Touch::Everything => alone.push(verdict),
                }
            }
            if !together.is_empty() && !predicate.ask(cycle, cluster, &mut together) {
                alone.append(&mut together);
            }
            for verdict in alone {
                predicate.ask(cycle, cluster, &mut [verdict]);
            }
            for verdict in &mut verdicts {
                if let Verdict::Passes(tried) = verdict
                    && let Judgement { cause: Some(cause), reads, independent } = &tried.judgements[predicate.index]
                {
                    let rejected_by = RejectedBy { runner: predicate.runner, cause: cause.clone() };
                    *verdict = Verdict::Rejected { rejected_by, reads: reads.clone(), independent: *independent };
                }
            }
        }
        verdicts
    }
}

impl Move<'_> {
    fn result(&self) -> TriedNode {
        let staying = self.from.residents.iter().filter(|pod| !self.removed.contains(pod));
        TriedNode {
            row: self.from.row,
            residents: staying.chain(self.added).copied().collect(),
            judgements: self.from.judgements.clone(),
        }
    }
}

impl TriedNode {
    /// Whether the pods that this trial adds or removes could alter, through `reads`, the answer for another node.
    fn reaches_other_nodes(&self, cluster: &Cluster, reads: &Reads) -> bool {
        let real = cluster.residents(self.row);
        let removed = real.iter().filter(|pod| !self.residents.contains(pod));
        let added = self.residents.iter().filter(|pod| !real.contains(pod));
        removed.chain(added).any(|&pod| reads.touch_of_resident(cluster.pod(pod)) == Touch::Everything)
    }
}

impl Predicate<'_> {
    /// Whether this predicate is shown `pod`. A predicate may ask not to see nominated pods.
    fn counts(&self, pod: &Object) -> bool {
        !(self.reply.answer.ignores_nominees && pod.is_pending())
    }

    /// Asks in one call about the nodes that pass so far. Returns false if one node's trial could have affected the
    /// answer for another, so that the nodes must be asked about one by one.
    fn ask(&mut self, cycle: &mut Cycle, cluster: &mut Cluster, verdicts: &mut [&mut Verdict]) -> bool {
        let mut tried_nodes: Vec<&mut TriedNode> = (verdicts.iter_mut())
            .filter_map(|verdict| if let Verdict::Passes(tried) = verdict { Some(tried) } else { None })
            .collect();
        tried_nodes.sort_unstable_by_key(|tried| cluster.positions()[tried.row as usize]);
        // Without independent rows, a row's answer is only valid in a batch of all nodes.
        let is_narrow = tried_nodes.iter().all(|tried| tried.judgements[self.index].independent);
        let batch =
            if is_narrow { tried_nodes.iter().map(|tried| tried.row).collect() } else { cluster.rows().clone() };

        let mut trial = Transaction::begin(cluster);
        for tried in &tried_nodes {
            let mut residents = tried.residents.clone();
            residents.retain(|&pod| self.counts(trial.pod(pod)));
            trial.set_residents(tried.row, &residents);
        }
        let result = (self.fuel_left > 0).then(|| cycle.call_filter(&trial, self.runner, &batch));
        drop(trial);
        let Some(called) = result.and_then(|result| result.map_err(|failure| cycle.failures.push(failure)).ok()) else {
            self.fuel_left = 0;
            verdicts.iter_mut().for_each(|verdict| **verdict = Verdict::Unknown(self.runner));
            return true;
        };
        self.fuel_left = self.fuel_left.saturating_sub(called.fuel.saturating_add(FUEL_PER_INSTANCE));

        if is_narrow && !called.independent {
            tried_nodes.iter_mut().for_each(|tried| tried.judgements[self.index].independent = false);
            return verdicts.len() == 1 && self.ask(cycle, cluster, verdicts);
        }
        let may_be_mixed_up = tried_nodes.len() > 1 && called.reads.spans_residents();
        if may_be_mixed_up && tried_nodes.iter().any(|tried| tried.reaches_other_nodes(cluster, &called.reads)) {
            return false;
        }
        let answer = Filtered::new(called.answer, &batch, cluster);
        let reads = Arc::new(called.reads);
        for tried in tried_nodes {
            let cause = answer.rejection_of(&cycle.policy(self.runner).name, tried.row, cluster.node(tried.row).name());
            tried.judgements[self.index] = Judgement { cause, reads: reads.clone(), independent: called.independent };
        }
        true
    }
}
