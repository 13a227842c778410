//! `TopologyPlacementGenerator`: keeps a gang within one rack, block or zone, or as close together as it fits.
//!
//! It proposes the domains of each preferred label, from narrow to wide, in which the gang seems to fit, and then every
//! domain of the required label, or else the whole cluster. The host finds out where the gang does fit.

mod constraints;
mod level;
mod room;

use std::cmp::Reverse;

use wasched_sdk::Description;
use wasched_sdk::prelude::*;

use crate::constraints::Constraints;
use crate::level::{Domain, Level};
use crate::room::Room;

support::policy_without_arguments!(TopologyPlacementGenerator);

impl Describer for TopologyPlacementGenerator {
    fn describe(&self, description: &Description) {
        description.name("TopologyPlacementGenerator");
    }
}

impl Proposer for TopologyPlacementGenerator {
    fn propose(&self, pod: &Pod, nodes: &Nodes, proposals: &Proposals) -> Result {
        let pending = proposals.pending();
        let proposed = Constraints::of(pod, &pending).and_then(|constraints| {
            if constraints.is_empty() { Ok(()) } else { propose(&constraints, pod, &pending, nodes, proposals) }
        });
        if let Err(reason) = proposed {
            proposals.reject_group(&reason);
        }
        Ok(())
    }
}

/// The error says why the gang has no domain.
fn propose(
    constraints: &Constraints,
    pod: &Pod,
    pending: &Objects,
    nodes: &Nodes,
    proposals: &Proposals,
) -> std::result::Result<(), String> {
    let room = Room::for_members(pod, pending, nodes);
    // The row of the node of each member that is placed.
    let placed = pod.placed_members().map(|members| nodes.residents(members.query()).parents()).unwrap_or_default();
    let candidates = |level: &Level| {
        let mut domains = level.domains(&room, &placed);
        domains.retain(|domain| placed.is_empty() || domain.placed > 0);
        domains
    };

    let widest = Level::widest(nodes, constraints.required.as_deref());
    let mut fallbacks = candidates(&widest);
    if let Some(key) = &constraints.required
        && fallbacks.is_empty()
    {
        let lack = if placed.is_empty() { "no node has" } else { "the nodes of its running members lack" };
        return Err(format!("{lack} the label {key}, whose value its members must share"));
    }

    let mut levels: Vec<Level> = Vec::new();
    for key in constraints.preferred.iter().rev() {
        levels.push(levels.last().unwrap_or(&widest).divided(nodes, key));
    }
    for level in levels.iter().rev() {
        let mut domains = candidates(level);
        domains.retain(|domain| domain.seems_enough(&room));
        domains.sort_by_key(|domain| (Reverse(domain.placed), domain.estimate));
        level.propose(&domains, nodes, proposals);
    }

    let rank = |domain: &Domain| match domain.seems_enough(&room) {
        true => (0, domain.estimate),
        false => (1, u32::MAX - domain.at_most),
    };
    fallbacks.sort_by_key(|domain| (Reverse(domain.placed), rank(domain)));
    widest.propose(&fallbacks, nodes, proposals);
    Ok(())
}

export!(TopologyPlacementGenerator: Proposer, Describer);
