//! `filter`: rejects the nodes on which the pod cannot have all its claims, and publishes the devices of the others.

use std::collections::BTreeMap;

use support::device_classes::served_by_any_class;
use support::rows::rows_where;
use wasched_sdk::prelude::*;
use wasched_sdk::wants_detail;

use crate::allocator::{Outcome, for_each_node};
use crate::capacity::Capacities;
use crate::demand::Failure;
use crate::diagnosis::diagnose;
use crate::needs::{Group, Needs};
use crate::published::Published;
use crate::{DynamicResources, PUBLISHED_DEVICES};

/// The annotation of a gang's member for which the scheduler holds room on a node.
const HOLDS_ROOM: &str = "wasched.io/holds-room";

/// Why a node is of no use.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Obstacle {
    Short,
    InvalidPools,
    OutOfBudget,
    Failed(Failure),
    /// The allocated claim with this index is out of its reach.
    Unavailable(usize),
    HeldForGang,
    HeldForNominee,
}

impl Predicate for DynamicResources {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        let needs = match Needs::of(pod) {
            None => return Ok(()),
            Some(Ok(needs)) => needs,
            Some(Err(veto)) => {
                verdicts.reject_pod(&Rejection::new(veto.reason));
                veto.in_the_way.into_iter().for_each(|claim| verdicts.suggest_deallocation(claim));
                return Ok(());
            }
        };
        let groups = needs.groups(nodes)?;
        let mut obstacles = vec![None; nodes.len()];
        let mut published = verdicts.wants_published().then(|| Published::new(&needs, nodes.len()));
        let mut capacities = Capacities::new(&needs, nodes.len());
        let is_independent = for_each_node(self.packing, self.preempt_for_devices, &needs, nodes, &groups, |visit| {
            obstacles[visit.row] = match visit.outcome {
                Outcome::Fits(_) => None,
                Outcome::Short => Some(Obstacle::Short),
                Outcome::InvalidPools => Some(Obstacle::InvalidPools),
                Outcome::OutOfBudget => Some(Obstacle::OutOfBudget),
                Outcome::Failed(failure) => Some(Obstacle::Failed(failure.clone())),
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
        check_allocated_claims(&needs, &groups, nodes, verdicts, &mut obstacles)?;
        for (row, obstacle) in rows_held_for_nominees(pod, nodes, &groups, self.preempt_for_devices) {
            obstacles[row].get_or_insert(obstacle);
        }
        if let Some(capacities) = capacities {
            verdicts.capacity(&capacities.by_row);
        }
        if let Some(published) = published {
            verdicts.publish(PUBLISHED_DEVICES, &published.finish(obstacles.iter().map(Option::is_some)));
        }
        self.reject(&needs, obstacles, verdicts);
        Ok(())
    }
}

impl DynamicResources {
    fn reject(&self, needs: &Needs, obstacles: Vec<Option<Obstacle>>, verdicts: &Verdicts) {
        let mut by_obstacle = BTreeMap::<Obstacle, Vec<u32>>::new();
        for (row, obstacle) in (0..).zip(obstacles).filter_map(|(row, obstacle)| Some((row, obstacle?))) {
            by_obstacle.entry(obstacle).or_default().push(row);
        }
        let shortage = |reason| match self.preempt_for_devices {
            true => Rejection::new(reason).preemption_may_help(),
            false => Rejection::new(reason),
        };
        for (obstacle, rows) in by_obstacle {
            let rejection = match obstacle {
                Obstacle::Short => shortage("cannot allocate all claims"),
                Obstacle::InvalidPools => shortage("invalid resource pools were encountered"),
                Obstacle::OutOfBudget => {
                    Rejection::new("node(s) may have the devices, but the search ran out of budget")
                }
                Obstacle::HeldForGang => Rejection::new("node(s) held their devices for a waiting gang"),
                Obstacle::HeldForNominee => Rejection::new("node(s) held their devices for a nominated pod"),
                Obstacle::Unavailable(claim) => Rejection::new("resourceclaim not available on the node")
                    .detail(|| format!("{} is allocated for other nodes", needs.title(Some(claim)))),
                Obstacle::Failed(failure) => {
                    verdicts.abort(&rows, &needs.message(&failure));
                    continue;
                }
            };
            verdicts.reject(&rows, &rejection);
        }
    }
}

/// As in kube-scheduler, a shortage outranks this.
fn check_allocated_claims(
    needs: &Needs,
    groups: &[Group],
    nodes: &Nodes,
    verdicts: &Verdicts,
    obstacles: &mut [Option<Obstacle>],
) -> Result {
    let ties = needs.ties()?;
    let mut unavailable = Vec::new();
    for (claim, selector) in &ties {
        unavailable.push((*claim, rows_where(selector.matches(nodes).into_iter().map(|is_reached| !is_reached))));
    }
    unavailable.extend(groups.iter().filter_map(|group| Some((group.unfitting?, group.rows.clone()))));
    for (claim, rows) in unavailable {
        for row in rows {
            obstacles[row as usize].get_or_insert(Obstacle::Unavailable(claim));
        }
    }
    let extended = needs.claims.iter().position(|claim| claim.is_for_extended_resources);
    let mut in_the_way = ties.iter().map(|(claim, _)| *claim).chain(extended);
    if let Some(claim) = in_the_way.find(|&claim| !needs.claims[claim].has_other_consumers) {
        verdicts.suggest_deallocation(claim);
    }
    Ok(())
}

/// Devices are kept for a gang that holds room on their node, and with `for_any` also for a pod that has evicted others
/// there. Otherwise the victim's replacement could take them, and be evicted in its turn. Nominees count as residents
/// without a node, in a second pass.
fn rows_held_for_nominees(pod: &Pod, nodes: &Nodes, groups: &[Group], for_any: bool) -> Vec<(usize, Obstacle)> {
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
    let obstacles = nominees.annotation(HOLDS_ROOM).map(|mark| match mark {
        Some(_) => Obstacle::HeldForGang,
        None => Obstacle::HeldForNominee,
    });
    let held = nominees.parents().into_iter().enumerate();
    held.filter(|(nominee, row)| needs_devices[*nominee] && Some(*row) != own_row && allocates(row))
        .map(|(nominee, row)| (row as usize, obstacles.get(nominee).clone()))
        .collect()
}
