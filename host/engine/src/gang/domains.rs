//! Asks the proposers for the sets of nodes in which a gang is to be tried.

use std::collections::BTreeMap;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use wasched_cluster::{Cluster, Members, Row, Slot};
use wasched_sandbox::{Hook, Proposals};

use super::context::{GangContext, Stop};
use super::members::Gang;
use crate::feasibility::Feasibility;
use crate::filter::filter;
use crate::plan::PolicySelection;
use crate::policy::Policy;
use crate::rows::Rows;

/// Nodes within which all of a gang's pending members may go.
#[derive(Clone)]
pub struct Domain {
    /// The domain's name, which may be empty.
    pub name: String,
    pub rows: Arc<[Row]>,
    /// The most members that can fit in the domain unless pods leave.
    pub at_most: usize,
}

impl Domain {
    /// The domain's nodes, without those in `closed`.
    pub fn open_rows(&self, cluster: &Cluster, closed: Option<&FixedBitSet>) -> Rows {
        let is_open = |row: &Row| closed.is_none_or(|closed| !closed.contains(*row as usize));
        Rows::of(cluster, self.rows.iter().copied().filter(is_open))
    }
}

/// The combined answers of a gang's proposers.
#[derive(Clone, Default)]
pub struct Constraints {
    /// The domains, in the order in which they are to be tried.
    pub domains: Vec<Domain>,
    /// The members that must be placed, by index.
    pub required: FixedBitSet,
    /// A policy that rejects the whole gang, and its reason.
    pub rejection: Option<(Arc<Policy>, String)>,
}

impl Constraints {
    /// The domains with the most free room first, since those need the fewest pods to leave.
    pub fn most_room_first(&self) -> Vec<&Domain> {
        let mut domains = Vec::from_iter(&self.domains);
        domains.sort_by_key(|domain| std::cmp::Reverse(domain.at_most));
        domains
    }
}

/// A gang that does not fit now, with the domains that it may use. It is valid until the cluster's nodes change.
pub struct Prospect {
    pub(super) gang: Gang,
    pub(super) constraints: Constraints,
    pub(super) closed_by_tenants: Option<FixedBitSet>,
    /// A member left room for nominated pods.
    pub(super) has_left_room: bool,
}

/// Calls each proposer that selects a member, once.
pub fn ask_proposers(context: &mut GangContext, cluster: &mut Cluster) -> Result<Constraints, Stop> {
    let gang = context.gang;
    let pending: Vec<Slot> = gang.members.iter().filter_map(|member| cluster.slot_of_pod(member.key())).collect();
    let members = Members { pending: &pending, needed: gang.needed() as u32 };
    let mut answers: Vec<(Arc<Policy>, Proposals)> = Vec::new();
    for member in first_selected_members(context) {
        let (new, _) = context.in_cycle(member, PolicySelection::OfCluster, |cycle, notes| {
            let feasibility = filter(cycle, cluster)?;
            let capacity = capacities(cluster, &feasibility);
            let mut new = Vec::new();
            cycle.mode.wants_detail = notes.traced.is_some();
            for &runner in &cycle.plan.proposers {
                let policy = cycle.policy(runner).clone();
                if answers.iter().all(|(asked, _)| asked.name != policy.name) {
                    let called = cycle.call_proposer(cluster, runner, members, &capacity);
                    if let Some(traced) = &mut notes.traced {
                        traced.logs.append(&mut cycle.notes.logs);
                        traced.calls.append(&mut cycle.notes.calls);
                    }
                    let Some(called) = cycle.tolerate(called)? else { continue };
                    if called.reads.saw_capacity() {
                        for (runner, reply) in &feasibility.answers {
                            notes.add_reads(cycle.policy(*runner), &reply.reads);
                        }
                    }
                    notes.add_reads(&policy, &Arc::new(called.reads));
                    new.push((policy, called.answer));
                }
            }
            Ok(new)
        })?;
        answers.extend(new);
    }
    Ok(combine(cluster, answers))
}

/// The indexes of the gang's first member, and of the first member that each proposer selects.
fn first_selected_members(context: &GangContext) -> Vec<usize> {
    let proposers = context.cycles.runners.iter().filter(|runner| runner.policy.plugin.has(Hook::Propose));
    let selected =
        proposers.filter_map(|runner| context.gang.members.iter().position(|pod| runner.policy.scope.covers(pod)));
    let mut members: Vec<usize> = selected.chain([0]).collect();
    members.sort_unstable();
    members.dedup();
    members
}

/// Each row's capacity, as `nodes.capacity` shows it to a proposer.
fn capacities(cluster: &Cluster, feasibility: &Feasibility) -> Vec<u32> {
    let mut capacity = feasibility.capacity.clone();
    capacity.resize(cluster.row_capacity(), u32::MAX);
    feasibility.feasible.bits().zeroes().for_each(|row| capacity[row] = 0);
    capacity
}

fn combine(cluster: &Cluster, answers: Vec<(Arc<Policy>, Proposals)>) -> Constraints {
    let mut constraints = Constraints::default();
    let mut domains: Option<Vec<Domain>> = None;
    let batch = cluster.rows();
    for (policy, proposals) in answers {
        constraints.required.extend(proposals.required_members.iter().map(|&member| member as usize));
        if let Some(reason) = proposals.rejection {
            constraints.rejection.get_or_insert((policy, reason));
        }
        let own = proposals.domains.into_iter().map(|proposed| Domain {
            name: proposed.name,
            rows: proposed.rows.iter().map(|&index| batch[index as usize]).collect(),
            at_most: proposed.at_most as usize,
        });
        let own: Vec<Domain> = own.collect();
        if !own.is_empty() {
            domains = Some(domains.map_or_else(|| own.clone(), |earlier| intersections(&earlier, &own)));
        }
    }
    let anywhere = || vec![Domain { name: String::new(), rows: batch.clone(), at_most: usize::MAX }];
    constraints.domains = domains.unwrap_or_else(anywhere);
    constraints
}

/// The intersections of domains from the two lists that are not empty, in the order of `first`.
fn intersections(first: &[Domain], second: &[Domain]) -> Vec<Domain> {
    let mut holders = HashMap::<Row, Vec<usize>>::default();
    for (index, domain) in second.iter().enumerate() {
        for &row in domain.rows.iter() {
            let of_row = holders.entry(row).or_default();
            if of_row.last() != Some(&index) {
                of_row.push(index);
            }
        }
    }
    let mut found = Vec::new();
    for domain in first {
        let mut shared = BTreeMap::<usize, Vec<Row>>::new();
        for &row in domain.rows.iter() {
            holders.get(&row).into_iter().flatten().for_each(|&index| shared.entry(index).or_default().push(row));
        }
        found.extend(shared.into_iter().map(|(index, rows)| {
            let other = &second[index];
            let names: Vec<&str> = [&*domain.name, &*other.name].into_iter().filter(|name| !name.is_empty()).collect();
            Domain { name: names.join(" and "), rows: rows.into(), at_most: domain.at_most.min(other.at_most) }
        }));
    }
    found
}
