//! Asks every predicate, and combines their verdicts by kube-scheduler's rules of precedence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Object, Row, Slot};

use crate::answer::{Filtered, incurable, unsatisfied};
use crate::cycle::Cycle;
use crate::failure::Halt;
use crate::feasibility::{Feasibility, NomineeRejection, RejectedBy};
use crate::kept::Reply;
use crate::rows::Rows;
use crate::trials::{Move, Trials, TriedNode, Verdict};

type Answers = [(usize, Reply<Filtered>)];

pub fn filter(cycle: &mut Cycle, cluster: &mut Cluster) -> Result<Feasibility, Halt> {
    let all = Rows::all(cluster);
    let mut answers = Vec::with_capacity(cycle.plan.predicates.len());
    for &runner in &cycle.plan.predicates {
        let reply = cycle.ask::<Filtered>(cluster, runner, &all, None);
        answers.extend(cycle.tolerate(reply)?.map(|reply| (runner, reply)));
    }
    let (veto, only) = whole_pod_verdicts(cycle, cluster, &answers);
    let mut feasible = only.as_ref().map_or(all.bits(), |(left, _)| left).clone();
    let offered = cycle.within.clone().unwrap_or(all);
    feasible.intersect_with(offered.bits());
    let mut capacity = Vec::new();
    for (runner, Reply { answer, .. }) in &answers {
        feasible.difference_with(&answer.rejected);
        if !answer.capacity.is_empty() && cycle.policy(*runner).privileges().shares_capacity {
            capacity.resize(cluster.row_capacity(), u32::MAX);
            capacity.iter_mut().zip(&answer.capacity).for_each(|(least, &reported)| *least = reported.min(*least));
        }
    }
    if veto.is_some() {
        feasible.clear();
    }
    let nominees = nominees(cycle, cluster, &offered);
    let rejected_with_nominees =
        if veto.is_none() { try_with_nominees(cycle, cluster, &answers, &nominees) } else { BTreeMap::new() };
    rejected_with_nominees.keys().for_each(|&row| feasible.remove(row as usize));
    let feasible = Rows::new(feasible);
    let feasibility =
        Feasibility { feasible, offered, capacity, answers, veto, only, rejected_with_nominees, nominees };
    match first_abort(cycle, cluster, &feasibility) {
        Some(halt) => Err(halt),
        None => Ok(feasibility),
    }
}

/// The first error that a predicate gave through `abort`. kube-scheduler meets such an error only on a node that
/// earlier filters have passed, and looks at no other node if the pod's nominated node is feasible.
fn first_abort(cycle: &Cycle, cluster: &Cluster, feasibility: &Feasibility) -> Option<Halt> {
    let may_abort = feasibility.answers.iter().any(|(_, reply)| reply.answer.may_abort());
    if !may_abort || cycle.nominated_row(cluster).is_some_and(|row| feasibility.feasible.contains(row)) {
        return None;
    }
    let mut rejections = feasibility.offered.list(cluster).iter().filter_map(|&row| feasibility.rejected_by(row));
    let (runner, cause) = rejections.find(|(_, cause)| cause.aborts)?;
    Some(Halt::Aborted(cycle.policy(runner).clone(), cause.reasons.join(", ")))
}

/// Goes through `reject-pod` and `only` as kube-scheduler goes through its PreFilter plugins.
fn whole_pod_verdicts(
    cycle: &Cycle,
    cluster: &Cluster,
    answers: &Answers,
) -> (Option<RejectedBy>, Option<(FixedBitSet, RejectedBy)>) {
    let mut veto = None;
    let mut only: Option<(usize, BTreeSet<&String>)> = None;
    let mut narrowers = BTreeSet::new();
    for (runner, Reply { answer, .. }) in answers {
        if let Some(cause) = &answer.veto {
            let rejected_by = RejectedBy { runner: *runner, cause: cause.clone() };
            if !cause.preemption_may_help {
                return (Some(rejected_by), None);
            }
            veto.get_or_insert(rejected_by);
        } else if let Some(names) = &answer.only {
            narrowers.insert(cycle.policy(*runner).name.as_str());
            let (_, left) = only.get_or_insert_with(|| (*runner, names.iter().collect()));
            left.retain(|name| names.contains(*name));
            if left.is_empty() {
                let reason = match narrowers.len() {
                    1 => format!("node(s) didn't satisfy plugin {}", cycle.policy(*runner).name),
                    _ => unsatisfied(&narrowers) + " simultaneously",
                };
                return (Some(RejectedBy { runner: *runner, cause: incurable(reason) }), None);
            }
        }
    }
    let only = only.map(|(runner, names)| {
        let rows = Rows::of(cluster, names.into_iter().filter_map(|name| cluster.row_of(name)));
        (rows.bits().clone(), RejectedBy { runner, cause: incurable(unsatisfied(&narrowers)) })
    });
    (veto, only)
}

/// The nominated pods that this pod must leave room for: those of equal or higher priority, except itself and its gang.
fn nominees(cycle: &Cycle, cluster: &Cluster, offered: &Rows) -> BTreeMap<Row, Vec<Slot>> {
    let priority = cycle.pod.pod().priority;
    let outranks = |row: Row, nominee: &Object| {
        let is_own =
            nominee.key() == cycle.pod.key() || cycle.pod.group().is_some_and(|group| group.mark.is_on(nominee));
        // Room that is held for a waiting gang does not displace a pod that already has its node, nor a pod of equal
        // priority that has preempted on this node.
        let has_cleared_it = || cycle.nominated_row(cluster) == Some(row) && !cycle.pod.holds_room();
        let comes_later = || cycle.is_already_placed || nominee.pod().priority == priority && has_cleared_it();
        nominee.pod().priority >= priority && !is_own && !(nominee.holds_room() && comes_later())
    };
    let on_offered = cluster.nominees().filter(|(row, _)| offered.contains(*row));
    let by_row = on_offered
        .map(|(row, pods)| (row, pods.iter().copied().filter(|&pod| outranks(row, cluster.pod(pod))).collect()));
    by_row.filter(|(_, pods): &(Row, Vec<Slot>)| !pods.is_empty()).collect()
}

/// Tries each node with its nominated pods. A node must pass both with them and without them, since they may never
/// come.
fn try_with_nominees(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    answers: &Answers,
    nominees: &BTreeMap<Row, Vec<Slot>>,
) -> BTreeMap<Row, NomineeRejection> {
    if nominees.is_empty() {
        return BTreeMap::new();
    }
    let mut trials = Trials::new(cycle, answers);
    let tried_nodes: Vec<TriedNode> = nominees.keys().map(|&row| trials.unchanged_node(cycle, cluster, row)).collect();
    let moves = tried_nodes.iter().zip(nominees.values()).map(|(from, added)| Move { from, added, removed: &[] });
    let verdicts = trials.step(cycle, cluster, moves.collect());
    let rejected = nominees.keys().zip(verdicts).filter_map(|(&row, verdict)| match verdict {
        Verdict::Passes(_) => None,
        Verdict::Rejected { rejected_by, reads, independent } => {
            Some((row, NomineeRejection { rejected_by, reads, independent }))
        }
        Verdict::Unknown(runner) => {
            let name = &cycle.policy(runner).name;
            let cause = incurable(format!("node(s) could not be checked by {name} with their nominated pods"));
            let rejected_by = RejectedBy { runner, cause };
            Some((row, NomineeRejection { rejected_by, reads: Arc::default(), independent: false }))
        }
    });
    rejected.collect()
}
