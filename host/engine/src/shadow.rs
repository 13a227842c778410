//! Runs policies in shadow mode, each on its own, once the pod has its node.

use wasched_cluster::{Cluster, Row};
use wasched_sandbox::Hook;

use crate::answer::Filtered;
use crate::cycle::Cycle;
use crate::decision::ShadowNote;
use crate::failure::PolicyFailure;
use crate::feasibility::Feasibility;
use crate::rows::Rows;
use crate::score::{Ranking, ask_scorer};

pub fn try_shadows(
    cycle: &mut Cycle,
    cluster: &Cluster,
    chosen: Row,
    feasibility: &Feasibility,
    ranking: Option<&Ranking>,
) {
    for &runner in &cycle.plan.shadows {
        match try_shadow(cycle, cluster, runner, chosen, feasibility, ranking) {
            Ok(note) => cycle.shadows.extend(note),
            Err(failure) => cycle.failures.push(failure),
        }
    }
}

/// The other scorers are not asked again about the nodes that are left, so their normalization stays as it was.
fn try_shadow(
    cycle: &mut Cycle,
    cluster: &Cluster,
    runner: usize,
    chosen: Row,
    feasibility: &Feasibility,
    ranking: Option<&Ranking>,
) -> Result<Option<ShadowNote>, PolicyFailure> {
    let policy = cycle.policy(runner).clone();
    let mut left = feasibility.feasible.clone();
    let mut reasons = Vec::new();
    if policy.plugin.has(Hook::Filter) {
        let verdicts = cycle.ask::<Filtered>(cluster, runner, &Rows::all(cluster), None)?.answer;
        let cause = |row: Row| verdicts.refuses(&policy.name, row, cluster.node(row).name());
        reasons = cause(chosen).map(|cause| cause.reasons.clone()).unwrap_or_default();
        left = Rows::of(cluster, left.list(cluster).iter().copied().filter(|&row| cause(row).is_none()));
    }
    let mut ranking = ranking.cloned().unwrap_or_else(|| Ranking::new(cluster));
    if policy.plugin.has(Hook::Score) && left.count() > 1 {
        ranking.add(runner, policy.weight, ask_scorer(cycle, cluster, runner, &left, &feasibility.capacity)?);
    }
    let best = ranking.best(&left);
    let instead = best.iter().map(|&row| cluster.node(row).name()).min().map(str::to_owned);
    Ok((!best.contains(&chosen)).then_some(ShadowNote { policy, instead, reasons }))
}
