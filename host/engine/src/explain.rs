//! Turns the results of a cycle's steps into a report for each node.

use std::sync::Arc;

use wasched_cluster::{Cluster, Row};

use crate::cycle::Cycle;
use crate::decision::Decision;
use crate::feasibility::Feasibility;
use crate::node_report::{NodeReport, PassedOver};
use crate::rejection::Rejection;
use crate::rows::Rows;
use crate::runner::TracedCall;
use crate::score::Ranking;

/// A decision, and how it came about.
#[derive(Debug)]
pub struct Explanation {
    /// What [`Scheduler::decide`](crate::Scheduler::decide) would return.
    pub decision: Decision,
    /// Every node, by name. Empty if the pod was held, or a predicate failed.
    pub nodes: Vec<NodeReport>,
    /// A policy's title with a line that it logged, in order.
    pub logs: Vec<(String, String)>,
    /// Every call except those of preemption trials, in order.
    pub calls: Vec<TracedCall>,
}

/// How much of a cycle is reported.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail<'a> {
    /// Every node with its details, and every call. No answer is reused.
    Full,
    /// Only the chosen node, and the node of this name.
    Against(Option<&'a str>),
}

/// The results of the steps that a cycle has reached.
#[derive(Default)]
pub struct StepResults {
    pub feasibility: Option<Feasibility>,
    pub scoring: Scoring,
}

/// How the feasible nodes were ranked.
#[derive(Default)]
pub struct Scoring {
    /// The nodes that were offered to the scorers. `None` means all feasible nodes.
    pub narrowed: Option<Rows>,
    pub ranking: Option<Ranking>,
}

pub fn reports(cycle: &Cycle, cluster: &Cluster, results: &StepResults, rows: &[Row]) -> Vec<NodeReport> {
    let Some(feasibility) = &results.feasibility else { return Vec::new() };
    let report = |&row: &Row| {
        let feasible = results.scoring.narrowed.as_ref().unwrap_or(&feasibility.feasible).contains(row);
        let ranking = results.scoring.ranking.as_ref().filter(|_| feasible);
        let scores = ranking.iter().flat_map(|ranking| &ranking.parts).filter_map(|(runner, weight, scores)| {
            Some((cycle.policy(*runner).name.clone(), u32::from(scores.0.as_ref()?[row as usize]) * weight))
        });
        NodeReport {
            name: cluster.node(row).name().to_owned(),
            feasible,
            rejection: rejection(cycle, cluster, feasibility, row),
            capacity: feasibility.capacity.get(row as usize).copied().filter(|&capacity| capacity < u32::MAX),
            scores: scores.collect(),
            total: ranking.map(|ranking| ranking.totals[row as usize]),
        }
    };
    rows.iter().map(report).collect()
}

/// Why the pod was given `chosen` and not `node`. `None` if it was given `node`.
pub fn passed_over(
    cycle: &Cycle,
    cluster: &Cluster,
    results: &StepResults,
    node: &str,
    chosen: Option<&str>,
) -> Option<PassedOver> {
    let row = cluster.row_of(node).filter(|_| chosen != Some(node))?;
    let rows = Vec::from_iter([row].into_iter().chain(chosen.and_then(|name| cluster.row_of(name))));
    let reports = reports(cycle, cluster, results, &rows);
    PassedOver::of(reports.first()?, reports.get(1))
}

/// The rejection that is reported for a node, if it has one.
pub fn rejection(cycle: &Cycle, cluster: &Cluster, feasibility: &Feasibility, row: Row) -> Option<Rejection> {
    let (runner, cause) = feasibility.rejected_by(row)?;
    let answer = feasibility.answers.iter().find(|(other, _)| *other == runner).map(|(_, reply)| &reply.answer);
    let rejection = feasibility
        .rejected_with_nominees
        .get(&row)
        .filter(|rejection| Arc::ptr_eq(&rejection.rejected_by.cause, cause));
    let detail = if answer.is_some_and(|answer| answer.cause(row) == Some(cause)) {
        answer.and_then(|answer| answer.details.get(&row).cloned())
    } else {
        rejection.and(feasibility.nominees.get(&row)).map(|pods| {
            let names: Vec<String> = pods.iter().map(|&slot| cluster.pod(slot).key().to_string()).collect();
            format!("room is held for nominated {}", names.join(", "))
        })
    };
    Some(Rejection {
        plugin: cycle.policy(runner).name.clone(),
        reasons: cause.reasons.clone(),
        detail,
        preemption_may_help: cause.preemption_may_help,
    })
}
