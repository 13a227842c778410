//! Has policies confirm places that were found without them, or before the cluster moved on.

use std::sync::Arc;

use wasched_cluster::{Cluster, Effect, Object, Transaction};

use super::fill::Fill;
use super::judge::{Judge, Manner, Refusal, Stop, refusal};
use crate::decision::Placement;
use crate::filter::filter;
use crate::plan::Judges;
use crate::privileges::is_tenants_annotation;
use crate::rows::Rows;

/// Asks tenants' policies about the places that members would have after evictions. They see each member beside the
/// earlier ones, and every victim still there. `vetted` counts the members that have passed.
pub fn ask_tenants(
    judge: &mut Judge,
    cluster: &mut Cluster,
    fill: &Fill,
    vetted: &mut usize,
) -> Result<Option<Refusal>, Stop> {
    let mut trial = Transaction::begin(cluster);
    for (index, placed) in fill.placed.iter().enumerate() {
        let node = &placed.decision.outcome.node;
        if index == *vetted {
            let only_node = Rows::of(&trial, trial.row_of(node));
            let (refused, _) = judge.in_cycle(placed.member, Judges::OfTenants, |cycle, notes| {
                cycle.within = Some(only_node.clone());
                let feasibility = filter(cycle, &mut trial)?;
                Ok((feasibility.feasible.count() == 0)
                    .then(|| refusal(cycle, &trial, placed.member, &feasibility, notes)))
            })?;
            if refused.is_some() {
                return Ok(refused);
            }
            *vetted += 1;
        }
        trial.apply(judge.gang.members[placed.member].on_node(Some(node)));
    }
    Ok(None)
}

/// Has the cluster's policies judge each member on its node again, with `victims` gone, and takes their new effects.
pub fn confirm(judge: &mut Judge, cluster: &mut Cluster, fill: &mut Fill, victims: &[Arc<Object>]) -> Result<(), Stop> {
    let mut trial = Transaction::begin(cluster);
    victims.iter().for_each(|victim| trial.evict(victim));
    for placed in &mut fill.placed {
        let Placement { node, effects, .. } = &mut placed.decision.outcome;
        let only_node = Rows::of(&trial, trial.row_of(node));
        let fresh =
            judge.place(&mut trial, placed.member, &only_node, Manner::OF_CLUSTER)?.map_err(|_| Stop::Outdated)?;
        effects.retain(|effect| matches!(effect, Effect::AnnotatePod { key, .. } if is_tenants_annotation(key)));
        effects.splice(..0, fresh.outcome.effects);
        trial.place(&judge.gang.members[placed.member], node, effects).map_err(|_| Stop::Outdated)?;
    }
    Ok(())
}
