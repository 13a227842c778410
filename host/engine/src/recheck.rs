//! Checks whether a parked pod needs another attempt, by asking only its rejecters, and only about the changed nodes.
//!
//! The host knows no rule, so it cannot tell whether a change helps. It asks the rejecters that have independent rows,
//! and only a different answer leads to an attempt. For any other rejecter, including one in a worker, any change that
//! touches its reads leads to an attempt at once.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, PodRead, Row, Transaction};
use wasched_sandbox::Verdicts;

use crate::cycle::Cycle;
use crate::rows::Rows;
use crate::wait::{Rejecter, WakeRule};

/// Brings `rule` up to date, and ends it if the pod may now fit, or be rejected for other reasons.
pub fn recheck(cycle: &mut Cycle, cluster: &mut Cluster, rule: &mut WakeRule) {
    rule.is_over = still_rejected(cycle, cluster, rule).is_none();
}

/// `Some` if every changed node is still rejected for a known cause.
fn still_rejected(cycle: &mut Cycle, cluster: &mut Cluster, rule: &mut WakeRule) -> Option<()> {
    let touched = rule.touched_rows(cluster, cycle.now)?;
    if touched.is_clear() {
        return Some(());
    }
    if rule.is_vetoed {
        // A new node matters only if evictions there could lift the veto.
        return rule.beyond_preemption.as_ref().is_none_or(FixedBitSet::is_clear).then_some(());
    }
    if rule.nominated_with.is_some() || cluster.node_count() == 0 {
        return None;
    }
    let mut rows = Rows::of(cluster, touched.ones().map(|row| row as Row)).list(cluster).to_vec();
    rows.retain(|&row| rule.admits(cluster.node(row).name()));
    let curable = rejected_as_they_are(cycle, cluster, rule, rows)?;
    let has_lost_a_reason =
        rule.rejecters.iter().flat_map(|rejecter| &rejecter.causes).any(|(_, rows)| rows.is_clear());
    if has_lost_a_reason {
        return None;
    }
    match &mut rule.beyond_preemption {
        Some(beyond_preemption) => curable.iter().for_each(|&row| beyond_preemption.grow_and_insert(row as usize)),
        None => return Some(()),
    }
    rejected_when_emptied(cycle, cluster, rule, curable)
}

/// `None` unless each row is rejected for a known cause. Otherwise returns the rows on which preemption may help.
fn rejected_as_they_are(
    cycle: &mut Cycle,
    cluster: &Cluster,
    rule: &mut WakeRule,
    mut rows: Vec<Row>,
) -> Option<Vec<Row>> {
    for (_, rejected) in rule.rejecters.iter_mut().flat_map(|rejecter| &mut rejecter.causes) {
        rejected.grow(cluster.row_capacity());
        rows.iter().for_each(|&row| rejected.remove(row as usize));
    }
    let mut curable = Vec::new();
    for rejecter in rule.rejecters.iter_mut().filter(|rejecter| !rejecter.causes.is_empty()) {
        if rows.is_empty() {
            break;
        }
        let verdicts = ask(cycle, cluster, rejecter, rule.pod_reads.as_deref(), &rows)?;
        let takes_part = rejecter.policy.privileges().takes_part_in_preemption;
        for (index, row) in std::mem::take(&mut rows).into_iter().enumerate() {
            let Some(cause) = verdicts.cause(index) else {
                rows.push(row);
                continue;
            };
            let (_, rejected) = rejecter.causes.iter_mut().find(|(known, _)| known == cause)?;
            rejected.insert(row as usize);
            rejecter.rows.grow_and_insert(row as usize);
            if cause.preemption_may_help && takes_part {
                curable.push(row);
            }
        }
    }
    rows.is_empty().then_some(curable)
}

/// `None` unless each row is still rejected with its pods of lower priority gone.
fn rejected_when_emptied(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    rule: &mut WakeRule,
    curable: Vec<Row>,
) -> Option<()> {
    let mut trial = Transaction::begin(cluster);
    let mut rows = Vec::new();
    for &row in Rows::of(&trial, curable).list(&trial).clone().iter() {
        let mut staying = trial.residents(row).to_vec();
        staying.retain(|&pod| trial.pod(pod).pod().priority >= cycle.pod.pod().priority);
        if staying.len() < trial.residents(row).len() {
            trial.set_residents(row, &staying);
            rows.push(row);
        }
    }
    let is_one_node = rows.len() == 1;
    for rejecter in rule.rejecters.iter_mut().filter(|rejecter| rejecter.policy.privileges().takes_part_in_preemption) {
        if rows.is_empty() {
            break;
        }
        let verdicts = ask(cycle, &trial, rejecter, rule.pod_reads.as_deref(), &rows)?;
        if !is_one_node && rejecter.reads.spans_residents() {
            return None;
        }
        for (index, row) in std::mem::take(&mut rows).into_iter().enumerate() {
            match verdicts.cause(index) {
                Some(_) => rejecter.rows.grow_and_insert(row as usize),
                None => rows.push(row),
            }
        }
    }
    rows.is_empty().then_some(())
}

/// Calls one rejecter about `rows`. `None` if the answer may not hold for every pod that shares the wake rule.
fn ask(
    cycle: &mut Cycle,
    cluster: &Cluster,
    rejecter: &mut Rejecter,
    shared_reads: Option<&[PodRead]>,
    rows: &[Row],
) -> Option<Verdicts> {
    let runner = *cycle.plan.predicates.iter().find(|&&runner| Arc::ptr_eq(cycle.policy(runner), &rejecter.policy))?;
    let called =
        cycle.call_filter(cluster, runner, &rows.into()).map_err(|failure| cycle.failures.push(failure)).ok()?;
    let tells_pods_apart =
        shared_reads.is_some_and(|shared| called.reads.of_pod().iter().any(|read| !shared.contains(read)));
    Arc::make_mut(&mut rejecter.reads).join(&called.reads);
    (called.independent && !called.reads.is_untracked() && !tells_pods_apart).then_some(called.answer)
}
