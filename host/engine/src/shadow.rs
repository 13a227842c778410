//! Runs policies in shadow mode, each on its own, once the pod has its node.

use wasched_sandbox::Hook;

use crate::answer::{Filtered, Scored};
use crate::cycle::Cycle;
use crate::filter::Feasibility;
use crate::rows::Rows;
use crate::score::Ranking;
use crate::{PolicyFailure, ShadowNote};

impl Cycle<'_> {
    pub fn try_shadows(&mut self, chosen: u32, feasibility: &Feasibility, ranking: Option<&Ranking>) {
        for &runner in &self.plan.shadows {
            match self.shadow(runner, chosen, feasibility, ranking) {
                Ok(note) => self.shadows.extend(note),
                Err(failure) => self.failures.push(failure),
            }
        }
    }

    /// The other scorers are not asked again about the nodes that are left, so their normalization stays as it was.
    fn shadow(
        &mut self,
        runner: usize,
        chosen: u32,
        feasibility: &Feasibility,
        ranking: Option<&Ranking>,
    ) -> Result<Option<ShadowNote>, PolicyFailure> {
        let (policy, cluster) = (self.policy(runner).clone(), self.cluster);
        let (mut left, mut reasons) = (feasibility.feasible.clone(), Vec::new());
        if policy.plugin.has(Hook::Filter) {
            let verdicts = self.ask::<Filtered>(runner, &Rows::all(cluster), None)?.answer;
            let refusal = |row: u32| verdicts.refuses(&policy.name, row, cluster.node(row).name());
            reasons = refusal(chosen).map(|cause| cause.reasons.clone()).unwrap_or_default();
            let passing: Vec<u32> = left.list(cluster).iter().copied().filter(|&row| refusal(row).is_none()).collect();
            left = Rows::of(cluster, &passing);
        }
        let mut ranking = ranking.cloned().unwrap_or_else(|| Ranking::new(cluster.node_count()));
        if policy.plugin.has(Hook::Score) && left.count() > 1 {
            let capacity = if policy.is_tenant() { &[][..] } else { &feasibility.capacity };
            ranking.add(runner, policy.weight, self.ask::<Scored>(runner, &left, Some(capacity))?.answer);
        }
        let best = ranking.best(&left);
        let instead = best.first().map(|&row| cluster.node(row).name().to_owned());
        Ok((!best.contains(&chosen)).then_some(ShadowNote { policy, instead, reasons }))
    }
}
