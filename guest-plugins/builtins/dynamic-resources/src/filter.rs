//! `filter`: rejects the nodes on which the pod cannot have all its claims, and publishes the devices of the others.

use std::collections::BTreeMap;

use support::device_classes::served_by_any_class;
use support::gangs::HOLDS_ROOM;
use support::rows::rows_where;
use wasched_sdk::prelude::*;
use wasched_sdk::wants_detail;

use crate::allocator::{Outcome, for_each_node};
use crate::capacity::Capacities;
use crate::demand::AllocationError;
use crate::diagnosis::diagnose;
use crate::needs::{Needs, NodeGroup};
use crate::published::Published;
use crate::{DynamicResources, PUBLISHED_DEVICES};

/// Why a node is rejected.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Short,
    InvalidPools,
    OutOfBudget,
    Failed(AllocationError),
    /// The pod's claim with this index is already allocated, and the node cannot use it.
    Unavailable(usize),
    HeldForGang,
    HeldForNominee,
}

impl Predicate for DynamicResources {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let needs = match Needs::of(pod) {
            None => return Ok(()),
            Some(Ok(needs)) => needs,
            Some(Err(rejection)) => {
                verdicts.reject_pod(&Rejection::new(rejection.reason));
                rejection.to_deallocate.into_iter().for_each(|claim| verdicts.suggest_deallocation(claim));
                return Ok(());
            }
        };
        let groups = needs.groups(nodes)?;
        let mut causes = vec![None; nodes.len()];
        let mut published = verdicts.wants_published().then(|| Published::new(&needs, nodes.len()));
        let mut capacities = Capacities::new(&needs, nodes.len());
        let is_independent = for_each_node(self.packing, self.preempt_for_devices, &needs, nodes, &groups, |visit| {
            causes[visit.row] = match visit.outcome {
                Outcome::Fits(_) => None,
                Outcome::Short => Some(Cause::Short),
                Outcome::InvalidPools => Some(Cause::InvalidPools),
                Outcome::OutOfBudget => Some(Cause::OutOfBudget),
                Outcome::Failed(failure) => Some(Cause::Failed(failure.clone())),
            };
            if matches!(visit.outcome, Outcome::Short | Outcome::InvalidPools) && wants_detail() {
                verdicts.details(&[visit.row as u32], |row| diagnose(&needs, visit.allocator, row));
            }
            published.iter_mut().for_each(|published| published.add(&visit));
            capacities.iter_mut().for_each(|capacities| capacities.add(&visit));
            Ok(())
        })?;
        if is_independent {
            rows_are_independent();
        }
        check_allocated_claims(&needs, &groups, nodes, verdicts, &mut causes)?;
        for (row, cause) in rows_held_for_nominees(pod, nodes, &groups, self.preempt_for_devices) {
            causes[row].get_or_insert(cause);
        }
        if let Some(capacities) = capacities {
            verdicts.capacity(&capacities.by_row);
        }
        if let Some(published) = published {
            verdicts.publish(PUBLISHED_DEVICES, &published.finish(causes.iter().map(Option::is_some)));
        }
        self.reject(&needs, causes, verdicts);
        Ok(())
    }
}

impl DynamicResources {
    fn reject(&self, needs: &Needs, causes: Vec<Option<Cause>>, verdicts: &Verdicts) {
        let mut by_cause = BTreeMap::<Cause, Vec<u32>>::new();
        for (row, cause) in (0..).zip(causes).filter_map(|(row, cause)| Some((row, cause?))) {
            by_cause.entry(cause).or_default().push(row);
        }
        let shortage = |reason| match self.preempt_for_devices {
            true => Rejection::new(reason).preemption_may_help(),
            false => Rejection::new(reason),
        };
        for (cause, rows) in by_cause {
            let rejection = match cause {
                Cause::Short => shortage("cannot allocate all claims"),
                Cause::InvalidPools => shortage("invalid resource pools were encountered"),
                Cause::OutOfBudget => Rejection::new("node(s) may have the devices, but the search ran out of budget"),
                Cause::HeldForGang => Rejection::new("node(s) held their devices for a waiting gang"),
                Cause::HeldForNominee => Rejection::new("node(s) held their devices for a nominated pod"),
                Cause::Unavailable(claim) => Rejection::new("resourceclaim not available on the node")
                    .detail(|| format!("{} is allocated for other nodes", needs.title(Some(claim)))),
                Cause::Failed(failure) => {
                    verdicts.abort(&rows, &needs.message(&failure));
                    continue;
                }
            };
            verdicts.reject(&rows, &rejection);
        }
    }
}

/// Rejects the nodes that cannot use the pod's allocated claims, and suggests deallocating one that no other pod uses.
/// As in kube-scheduler, a node that is also short of devices is reported for the shortage.
fn check_allocated_claims(
    needs: &Needs,
    groups: &[NodeGroup],
    nodes: &Nodes,
    verdicts: &Verdicts,
    causes: &mut [Option<Cause>],
) -> Result {
    let node_selectors = needs.node_selectors()?;
    let mut unavailable = Vec::new();
    for (claim, selector) in &node_selectors {
        unavailable.push((*claim, rows_where(selector.matches(nodes).into_iter().map(|is_reached| !is_reached))));
    }
    unavailable.extend(groups.iter().filter_map(|group| Some((group.mismatched_claim?, group.rows.clone()))));
    for (claim, rows) in unavailable {
        for row in rows {
            causes[row as usize].get_or_insert(Cause::Unavailable(claim));
        }
    }
    let extended = needs.claims.iter().position(|claim| claim.is_for_extended_resources);
    let mut allocated = node_selectors.iter().map(|(claim, _)| *claim).chain(extended);
    if let Some(claim) = allocated.find(|&claim| !needs.claims[claim].has_other_consumers) {
        verdicts.suggest_deallocation(claim);
    }
    Ok(())
}

/// Finds the nodes whose devices are kept for a nominated pod.
///
/// Devices are kept for a gang that holds room on the node. With `for_any` they are also kept for a pod that has
/// evicted others there, or a victim's replacement could take them and be evicted in turn. The host shows nominated
/// pods in a second pass, as residents without `spec.nodeName`.
fn rows_held_for_nominees(pod: &Pod, nodes: &Nodes, groups: &[NodeGroup], for_any: bool) -> Vec<(usize, Cause)> {
    let query = PodQuery::new(&[]);
    if !for_any {
        query.with_annotation(HOLDS_ROOM, true);
    }
    query.with_field("/spec/nodeName", false);
    let nominees = nodes.residents(&query);
    if nominees.is_empty() {
        return Vec::new();
    }
    let mut needs_devices: Vec<bool> = nominees.text("/spec/resourceClaims").iter().map(Option::is_some).collect();
    for resource in served_by_any_class() {
        needs_devices.iter_mut().zip(nominees.request(&resource)).for_each(|(needs, request)| *needs |= request > 0);
    }
    // Two pods that are nominated for one node must not wait for each other.
    let own_row = pod.field("/status/nominatedNodeName").and_then(|name| nodes.named(&[name]).pop());
    let allocates =
        |row: &u32| groups.iter().any(|group| !group.demand.claims.is_empty() && group.rows.binary_search(row).is_ok());
    let causes = nominees.annotation(HOLDS_ROOM).map(|mark| match mark {
        Some(_) => Cause::HeldForGang,
        None => Cause::HeldForNominee,
    });
    let held = nominees.parents().into_iter().enumerate();
    held.filter(|(nominee, row)| needs_devices[*nominee] && Some(*row) != own_row && allocates(row))
        .map(|(nominee, row)| (row as usize, causes.get(nominee).clone()))
        .collect()
}
