//! Finds what each candidate would have decided for a pod that is outside its share.
//!
//! The pod is filtered and scored once more with the candidate, up to the choice of a node. Pods that stay pending are
//! compared too.

use wasched_cluster::{Cluster, Row};

use crate::cycle::Cycle;
use crate::decision::ShadowNote;
use crate::explain::rejection;
use crate::failure::Halt;
use crate::filter::filter;
use crate::score::score;

/// `chosen` is the best node under the stable versions, if any was feasible. No failure here halts the cycle.
pub fn compare_candidates(cycle: &mut Cycle, cluster: &mut Cluster, chosen: Option<Row>) -> Result<(), Halt> {
    for comparison in &cycle.plan.comparisons {
        let policy = cycle.policy(comparison.runner).clone();
        match cycle.comparing(comparison, |cycle| verdict(cycle, cluster, chosen)) {
            Ok(difference) => {
                let note = difference.map(|(instead, reasons)| ShadowNote { policy: policy.clone(), instead, reasons });
                cycle.shadows.extend(note);
                cycle.compared.push(policy);
            }
            Err(Halt::AwaitsWorker) => return Err(Halt::AwaitsWorker),
            Err(_) => {}
        }
    }
    Ok(())
}

/// The node that the candidate would have chosen, and its reasons for rejecting the node that was chosen.
type Difference = (Option<String>, Vec<String>);

/// `None` if the candidate would have given the pod the same node or a tied one, or would also have left it pending.
fn verdict(cycle: &mut Cycle, cluster: &mut Cluster, chosen: Option<Row>) -> Result<Option<Difference>, Halt> {
    let mut feasibility = filter(cycle, cluster)?;
    feasibility.keep_to_nominated(cycle.nominated_row(cluster), cluster);
    let feasible = &feasibility.feasible;
    let best = match feasible.count() {
        0 | 1 => feasible.list(cluster).to_vec(),
        _ => score(cycle, cluster, feasible, &feasibility.capacity)?.best(feasible),
    };
    if chosen.map_or(best.is_empty(), |row| best.contains(&row)) {
        return Ok(None);
    }
    let instead = best.iter().map(|&row| cluster.node(row).name()).min().map(str::to_owned);
    let rejection = chosen.and_then(|row| rejection(cycle, cluster, &feasibility, row));
    Ok(Some((instead, rejection.map(|rejection| rejection.reasons).unwrap_or_default())))
}
