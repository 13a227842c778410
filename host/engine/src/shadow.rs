//! Runs policies in shadow mode, each on its own, once the pod has its node.

use wasched_cluster::{Cluster, Row};
use wasched_sandbox::Hook;

use crate::answer::Filtered;
use crate::cycle::Cycle;
use crate::decision::ShadowNote;
use crate::failure::Halt;
use crate::rows::Rows;
use crate::score::{Ranking, ask_scorer};

/// `offered` are the nodes among which `chosen` was the best. A shadow's failure never halts the cycle.
pub fn try_shadows(
    cycle: &mut Cycle,
    cluster: &Cluster,
    chosen: Row,
    offered: &Rows,
    capacity: &[u32],
    ranking: Option<&Ranking>,
) -> Result<(), Halt> {
    for &runner in &cycle.plan.shadows {
        match try_shadow(cycle, cluster, runner, chosen, offered, capacity, ranking) {
            Ok(note) => {
                cycle.shadows.extend(note);
                cycle.compared.push(cycle.policy(runner).clone());
            }
            Err(Halt::Failed(failure)) => cycle.failures.push(failure),
            Err(halt) => return Err(halt),
        }
    }
    Ok(())
}

/// The other scorers are not asked again about the nodes that are left, so their normalization stays as it was.
fn try_shadow(
    cycle: &mut Cycle,
    cluster: &Cluster,
    runner: usize,
    chosen: Row,
    offered: &Rows,
    capacity: &[u32],
    ranking: Option<&Ranking>,
) -> Result<Option<ShadowNote>, Halt> {
    let policy = cycle.policy(runner).clone();
    let mut left = offered.clone();
    let mut reasons = Vec::new();
    if policy.plugin.has(Hook::Filter) {
        let verdicts = cycle.ask::<Filtered>(cluster, runner, &Rows::all(cluster), None)?.answer;
        let cause = |row: Row| verdicts.rejection_of(&policy.name, row, cluster.node(row).name());
        reasons = cause(chosen).map(|cause| cause.reasons.clone()).unwrap_or_default();
        left = Rows::of(cluster, left.list(cluster).iter().copied().filter(|&row| cause(row).is_none()));
    }
    let mut ranking = ranking.cloned().unwrap_or_else(|| Ranking::new(cluster));
    if policy.plugin.has(Hook::Score) && left.count() > 1 {
        ranking.add(runner, policy.weight, ask_scorer(cycle, cluster, runner, &left, capacity)?);
    }
    let best = ranking.best(&left);
    let instead = best.iter().map(|&row| cluster.node(row).name()).min().map(str::to_owned);
    Ok((!best.contains(&chosen)).then_some(ShadowNote { policy, instead, reasons }))
}
