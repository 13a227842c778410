//! Asks policies to confirm placements that were found without them, or before the cluster changed.

use std::sync::Arc;

use wasched_cluster::{Cluster, Effect, Object, Transaction};

use super::context::{GangContext, MemberRejection, Stop, Strategy, member_rejection};
use super::fill::Fill;
use crate::decision::Placement;
use crate::filter::filter;
use crate::plan::PolicySelection;
use crate::privileges::is_tenants_annotation;
use crate::rows::Rows;

/// Asks tenants' policies about the placements that members would have after evictions. The policies see each member
/// beside the earlier members, with every victim still there. `confirmed` counts the members that have passed.
pub fn ask_tenants(
    context: &mut GangContext,
    cluster: &mut Cluster,
    fill: &Fill,
    confirmed: &mut usize,
) -> Result<Option<MemberRejection>, Stop> {
    let mut trial = Transaction::begin(cluster);
    for (index, placed) in fill.placed.iter().enumerate() {
        let node = &placed.decision.outcome.node;
        if index == *confirmed {
            let only_node = Rows::of(&trial, trial.row_of(node));
            let (rejected, _) = context.in_cycle(placed.member, PolicySelection::OfTenants, |cycle, notes| {
                cycle.within = Some(only_node.clone());
                let feasibility = filter(cycle, &mut trial)?;
                let is_rejected = feasibility.feasible.count() == 0;
                Ok(is_rejected.then(|| member_rejection(cycle, &trial, placed.member, &feasibility, notes)))
            })?;
            if rejected.is_some() {
                return Ok(rejected);
            }
            *confirmed += 1;
        }
        trial.apply(context.gang.members[placed.member].on_node(Some(node)));
    }
    Ok(None)
}

/// Asks the cluster policies about each member on its node again, with `victims` gone, and takes their new effects.
pub fn confirm(
    context: &mut GangContext,
    cluster: &mut Cluster,
    fill: &mut Fill,
    victims: &[Arc<Object>],
) -> Result<(), Stop> {
    let mut trial = Transaction::begin(cluster);
    victims.iter().for_each(|victim| trial.evict(victim));
    for placed in &mut fill.placed {
        let Placement { node, effects, .. } = &mut placed.decision.outcome;
        let only_node = Rows::of(&trial, trial.row_of(node));
        let fresh =
            context.place(&mut trial, placed.member, &only_node, Strategy::OF_CLUSTER)?.map_err(|_| Stop::Outdated)?;
        effects.retain(|effect| matches!(effect, Effect::AnnotatePod { key, .. } if is_tenants_annotation(key)));
        effects.splice(..0, fresh.outcome.effects);
        trial.place(&context.gang.members[placed.member], node, effects).map_err(|_| Stop::Outdated)?;
    }
    Ok(())
}
