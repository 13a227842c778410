//! Asks every predicate, and combines their verdicts by kube-scheduler's rules of precedence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Reads, Slot};
use wasched_sandbox::Cause;

use crate::PolicyFailure;
use crate::answer::Filtered;
use crate::cycle::Cycle;
use crate::reuse::Asked;
use crate::rows::Rows;
use crate::trials::{Move, Probe, Trials, Verdict};

/// A rejection, and the runner whose it is.
#[derive(Clone)]
pub struct Refusal {
    pub runner: usize,
    pub cause: Arc<Cause>,
}

/// Which nodes may take the pod, and why the others may not.
pub struct Feasibility {
    pub feasible: Rows,
    /// For each row, the least capacity reported. Empty if none was.
    pub capacity: Vec<u32>,
    /// The runner and answer of each predicate that gave one, in order.
    pub answers: Vec<(usize, Asked<Filtered>)>,
    /// The rejection of the whole pod.
    pub veto: Option<Refusal>,
    /// The rows that `only` leaves, and the rejection of the others.
    only: Option<(FixedBitSet, Refusal)>,
    /// Rows that are rejected once the pods nominated for them are counted, each with what that trial read.
    pub held: BTreeMap<u32, (Refusal, Arc<Reads>)>,
    /// The rows for which pods are nominated that this one must leave room for, with those pods.
    pub nominees: BTreeMap<u32, Vec<Slot>>,
}

impl Feasibility {
    /// The runner and cause of the rejection that is reported for a row.
    pub fn refusal(&self, row: u32) -> Option<(usize, &Arc<Cause>)> {
        let narrowed = self.only.as_ref().filter(|(left, _)| !left.contains(row as usize)).map(|(_, refusal)| refusal);
        match self.veto.as_ref().or(narrowed).or_else(|| self.held.get(&row).map(|(refusal, _)| refusal)) {
            Some(refusal) => Some((refusal.runner, &refusal.cause)),
            None => self.answers.iter().find_map(|(runner, asked)| Some((*runner, asked.answer.cause(row)?))),
        }
    }
}

impl Cycle<'_> {
    pub fn filter(&mut self) -> Result<Feasibility, PolicyFailure> {
        let all = Rows::all(self.cluster);
        let mut answers = Vec::with_capacity(self.plan.predicates.len());
        for &runner in &self.plan.predicates {
            let asked = self.ask::<Filtered>(runner, &all, None);
            answers.extend(self.tolerate(asked)?.map(|asked| (runner, asked)));
        }
        let (veto, only) = self.whole_pod_verdicts(&answers);
        let mut feasible = only.as_ref().map_or(all.bits(), |(left, _)| left).clone();
        let mut capacity = Vec::new();
        for (runner, Asked { answer, .. }) in &answers {
            feasible.difference_with(&answer.rejected);
            if !answer.capacity.is_empty() && !self.policy(*runner).is_tenant() {
                capacity.resize(answer.capacity.len(), u32::MAX);
                capacity.iter_mut().zip(&answer.capacity).for_each(|(least, &reported)| *least = reported.min(*least));
            }
        }
        if veto.is_some() {
            feasible.clear();
        }
        let nominees = self.nominees();
        let held = if veto.is_none() { self.hold_room(&answers, &nominees) } else { BTreeMap::new() };
        held.keys().for_each(|&row| feasible.remove(row as usize));
        Ok(Feasibility { feasible: Rows::new(feasible), capacity, answers, veto, only, held, nominees })
    }

    /// Goes through `reject-pod` and `only` as kube-scheduler goes through its PreFilter plugins.
    fn whole_pod_verdicts(
        &self,
        answers: &[(usize, Asked<Filtered>)],
    ) -> (Option<Refusal>, Option<(FixedBitSet, Refusal)>) {
        let mut veto = None;
        let mut only: Option<(usize, BTreeSet<&String>)> = None;
        let mut narrowers = BTreeSet::new();
        for (runner, Asked { answer, .. }) in answers {
            if let Some(cause) = &answer.veto {
                let refusal = Refusal { runner: *runner, cause: cause.clone() };
                if !cause.preemption_may_help {
                    return (Some(refusal), None);
                }
                veto.get_or_insert(refusal);
            } else if let Some(names) = &answer.only {
                narrowers.insert(self.policy(*runner).name.as_str());
                let (_, left) = only.get_or_insert_with(|| (*runner, names.iter().collect()));
                left.retain(|name| names.contains(*name));
                if left.is_empty() {
                    let reason = match narrowers.len() {
                        1 => format!("node(s) didn't satisfy plugin {}", self.policy(*runner).name),
                        _ => unsatisfied(&narrowers) + " simultaneously",
                    };
                    return (Some(Refusal { runner: *runner, cause: for_good(reason) }), None);
                }
            }
        }
        let only = only.map(|(runner, names)| {
            let rows: Vec<u32> = names.into_iter().filter_map(|name| self.cluster.row_of(name)).collect();
            (Rows::of(self.cluster, &rows).bits().clone(), Refusal { runner, cause: for_good(unsatisfied(&narrowers)) })
        });
        (veto, only)
    }

    fn nominees(&self) -> BTreeMap<u32, Vec<Slot>> {
        let outranks = |slot: &Slot| {
            let nominee = self.cluster.pod(*slot);
            nominee.pod().priority >= self.pod.pod().priority && nominee.key() != self.pod.key()
        };
        let by_row = self.cluster.nominees().map(|(row, pods)| (row, pods.iter().copied().filter(outranks).collect()));
        by_row.filter(|(_, pods): &(u32, Vec<Slot>)| !pods.is_empty()).collect()
    }

    /// A node must pass both without its nominees, which may never come, and with them.
    fn hold_room(
        &mut self,
        answers: &[(usize, Asked<Filtered>)],
        nominees: &BTreeMap<u32, Vec<Slot>>,
    ) -> BTreeMap<u32, (Refusal, Arc<Reads>)> {
        if nominees.is_empty() {
            return BTreeMap::new();
        }
        let mut trials = Trials::new(self, answers);
        let probes: Vec<Probe> = nominees.keys().map(|&row| trials.probe(self, row)).collect();
        let moves = probes.iter().zip(nominees.values()).map(|(from, added)| Move { from, added, removed: &[] });
        let verdicts = trials.step(self, moves.collect());
        let refused = nominees.keys().zip(verdicts).filter_map(|(&row, verdict)| match verdict {
            Verdict::Passes(_) => None,
            Verdict::Refused(refusal, reads) => Some((row, (refusal, reads))),
            Verdict::Unknown(runner) => {
                let cause = for_good(format!(
                    "node(s) could not be checked by {} with their nominated pods",
                    self.policy(runner).name
                ));
                Some((row, (Refusal { runner, cause }, Arc::default())))
            }
        });
        refused.collect()
    }
}

/// The reason for nodes that `only` rules out.
pub fn unsatisfied(policies: &BTreeSet<&str>) -> String {
    format!("node(s) didn't satisfy plugin(s) [{}]", policies.iter().copied().collect::<Vec<_>>().join(" "))
}

/// A cause that preemption cannot cure.
pub fn for_good(reason: String) -> Arc<Cause> {
    Arc::new(Cause { reasons: vec![reason], preemption_may_help: false })
}

impl Filtered {
    /// Why this one predicate refuses a node, in whichever of its three ways.
    pub fn refuses(&self, policy: &str, row: u32, node: &str) -> Option<Arc<Cause>> {
        let narrowed = || {
            self.only.as_ref().filter(|names| !names.contains(node)).map(|_| for_good(unsatisfied(&[policy].into())))
        };
        self.veto.clone().or_else(narrowed).or_else(|| self.cause(row).cloned())
    }
}
