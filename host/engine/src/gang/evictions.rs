//! Finds victims with whom enough of a gang fits, or none at all.
//!
//! In each domain, members take what room there is, and one that finds none gets victims as a single pod would. In the
//! cheapest domain, each victim is then spared if the gang fits without its eviction. No tenant's policy is asked.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::device_pools::has_claims_of_departed_pods;
use wasched_cluster::{Cluster, Mark, Object, Transaction};

use super::domains::{Domain, Terms};
use super::fill::{Fill, Goal};
use super::judge::{Judge, Manner, Stop};
use super::members::Gang;
use super::orders::largest_first;
use crate::disruption::DisruptionBudgets;
use crate::feasibility::curable_rows;
use crate::filter::filter;
use crate::plan::Judges;
use crate::preempt::{has_leaving_victims, in_order_of_search};
use crate::rows::Rows;
use crate::spared::Spared;
use crate::victims::{Choice, Cost, Searcher, cost_of, importance};

/// Once it has a plan, the search looks for a cheaper one in further domains for this many cycles.
const CYCLES_FOR_CHOICE: usize = 2_000;
/// Sparing a victim takes a cycle for each member, and stops after this many. That sees to all of 100 victims of 100 members.
const CYCLES_FOR_SPARING: usize = 10_000;
/// The nodes that all members together compare, unless that leaves one of them fewer than the next.
const CANDIDATES_PER_GANG: usize = 4_000;
const FEWEST_CANDIDATES: usize = 8;

/// Victims, and the places that members have once those are gone.
pub struct Evictions {
    pub domain: Domain,
    pub fill: Fill,
    pub victims: Vec<Arc<Object>>,
    violations: usize,
    whole_gangs: Vec<Mark>,
}

/// Why nobody is evicted.
pub struct NoEvictions {
    /// A clause for the members' message.
    pub why: String,
    /// Victims of an earlier attempt are still leaving, so the members keep their nominations.
    pub keeps_nominations: bool,
}

impl NoEvictions {
    pub fn because(why: impl Into<String>) -> Self {
        Self { why: why.into(), keeps_nominations: false }
    }
}

pub fn find_evictions(
    judge: &mut Judge,
    cluster: &mut Cluster,
    terms: &Terms,
) -> Result<Result<Evictions, NoEvictions>, Stop> {
    if let Some(obstacle) = why_not(judge, cluster) {
        return Ok(Err(obstacle));
    }
    let mut best = cheapest(judge, cluster, terms, None)?;
    // A tenant must not be able to turn down nodes that have room, or that were cleared for it, and get others emptied.
    if best.as_ref().is_some_and(|plan| plan.victims.is_empty()) && judge.notes.closed_by_tenants.is_some() {
        let why = "nobody is evicted while its namespace's policies refuse nodes that have room".to_owned();
        return Ok(Err(NoEvictions { why, keeps_nominations: true }));
    }
    let closed = judge.notes.closed_by_tenants.clone().filter(|closed| !closed.is_clear());
    if best.is_some() && closed.is_some() {
        best = cheapest(judge, cluster, terms, closed.as_ref())?;
    }
    let Some(mut best) = best else {
        return Ok(Err(NoEvictions::because("evicting pods of lower priority would not make room for the gang")));
    };
    spare_victims(judge, cluster, &mut best, terms, closed.as_ref())?;
    Ok(Ok(best))
}

fn why_not(judge: &Judge, cluster: &Cluster) -> Option<NoEvictions> {
    let gang = judge.gang;
    let plan = judge.cycles.planner.plan(&gang.members[0], &judge.cycles.runners, &[], Judges::OfCluster);
    if plan.preemption.is_none() {
        return Some(NoEvictions::because("it is turned off"));
    }
    if gang.members.iter().any(|member| member.pod().never_preempts) {
        return Some(NoEvictions::because("a member's preemptionPolicy is Never"));
    }
    if awaits_victims(gang, cluster) {
        return Some(NoEvictions { why: "waiting for evicted pods to leave".into(), keeps_nominations: true });
    }
    if cluster.lowest_priority().is_none_or(|lowest| lowest >= gang.priority()) {
        return Some(NoEvictions::because("no pod has a lower priority"));
    }
    if let Spared::Everywhere(why) = judge.moment.spared { Some(NoEvictions::because(why)) } else { None }
}

fn awaits_victims(gang: &Gang, cluster: &Cluster) -> bool {
    gang.members.iter().any(|member| {
        let Some(node) = member.pod().nominated_node.as_deref() else { return false };
        // A victim's devices are freed only a while after it is gone.
        cluster.row_of(node).is_some_and(|row| has_leaving_victims(cluster, row, gang.priority()))
            || !member.pod().resource_claims.is_empty() && has_claims_of_departed_pods(cluster, node)
    })
}

fn cheapest(
    judge: &mut Judge,
    cluster: &mut Cluster,
    terms: &Terms,
    closed: Option<&FixedBitSet>,
) -> Result<Option<Evictions>, Stop> {
    let order = largest_first(judge.gang, &terms.required);
    let priority = judge.gang.priority();
    let last_cycle = judge.notes.cycles + CYCLES_FOR_CHOICE;
    let mut best: Option<Evictions> = None;
    for domain in terms.roomiest_first() {
        if best.is_some() && judge.notes.cycles > last_cycle {
            break;
        }
        let mut residents = domain.rows.iter().flat_map(|&row| cluster.residents(row));
        if domain.at_most < judge.gang.needed() && !residents.any(|&pod| cluster.pod(pod).pod().priority < priority) {
            continue;
        }
        let fill = Fill::new(order.iter().copied(), Manner::OF_CLUSTER);
        let mut plan =
            Evictions { domain: domain.clone(), fill, victims: Vec::new(), violations: 0, whole_gangs: Vec::new() };
        let rows = domain.open_rows(cluster, closed);
        if make_room(judge, cluster, &mut plan, &rows, &terms.required)?
            && best.as_ref().is_none_or(|best| plan.cost() < best.cost())
        {
            best = Some(plan);
        }
    }
    Ok(best)
}

/// Adds victims and members to `plan`. Returns whether enough members then fit.
fn make_room(
    judge: &mut Judge,
    cluster: &mut Cluster,
    plan: &mut Evictions,
    rows: &Rows,
    required: &FixedBitSet,
) -> Result<bool, Stop> {
    let mut trial = Transaction::begin(cluster);
    let mut placed_before = None;
    loop {
        plan.fill.run(judge, &mut trial, rows, Goal::Minimum(required))?;
        if plan.fill.is_enough(judge.gang, required) {
            return Ok(true);
        }
        if placed_before.replace(plan.fill.placed.len()) == Some(plan.fill.placed.len()) {
            return Ok(false);
        }
        let mut choice = None;
        for refusal in &plan.fill.refusals {
            choice = victims_for(judge, &mut trial, refusal.member, rows, &plan.victims)?;
            if choice.is_some() {
                break;
            }
        }
        let Some(choice) = choice else { return Ok(false) };
        choice.victims.iter().for_each(|victim| trial.evict(victim));
        plan.victims.extend(choice.victims);
        plan.violations += choice.violations;
        plan.whole_gangs.extend(choice.whole_gangs);
        plan.fill.retry_refused();
    }
}

fn victims_for(
    judge: &mut Judge,
    cluster: &mut Cluster,
    member: usize,
    rows: &Rows,
    evicted: &[Arc<Object>],
) -> Result<Option<Choice>, Stop> {
    let priority = judge.gang.priority();
    let spared = judge.moment.spared;
    let share = (CANDIDATES_PER_GANG / judge.gang.needed()).max(FEWEST_CANDIDATES);
    let (choice, _) = judge.in_cycle(member, Judges::OfCluster, |cycle, notes| {
        cycle.within = Some(rows.clone());
        let feasibility = filter(cycle, cluster)?;
        let curable = curable_rows(cluster, &feasibility.rejected(cluster));
        let Some(usual) = cycle.plan.preemption.filter(|_| curable.count() > 0) else { return Ok(None) };
        let candidates = usual.candidates_among(curable.count()).min(share);
        let curable = in_order_of_search(cycle, cluster, curable.list(cluster).to_vec(), spared);
        let mut searcher = Searcher::new(cycle, &feasibility, priority, DisruptionBudgets::after(cluster, evicted));
        let choice = searcher.cheapest(cycle, cluster, &curable, candidates);
        searcher.obstacles.iter().for_each(|obstacle| notes.add_reads(cycle.policy(obstacle.runner), &obstacle.reads));
        notes.protected_gangs.extend(searcher.gangs.protected());
        Ok(choice)
    })?;
    Ok(choice)
}

/// A later victim may have made room for an earlier member too.
fn spare_victims(
    judge: &mut Judge,
    cluster: &mut Cluster,
    plan: &mut Evictions,
    terms: &Terms,
    closed: Option<&FixedBitSet>,
) -> Result<(), Stop> {
    let order = largest_first(judge.gang, &terms.required);
    let rows = plan.domain.open_rows(cluster, closed);
    let last_cycle = judge.notes.cycles + CYCLES_FOR_SPARING;
    plan.victims.sort_by_key(|victim| importance(victim));
    let mut tried_gangs = Vec::new();
    for victim in plan.victims.clone() {
        let whole_gang = plan.whole_gangs.iter().find(|mark| mark.is_on(&victim));
        if whole_gang.is_some_and(|mark| tried_gangs.contains(&mark)) || judge.notes.cycles > last_cycle {
            continue;
        }
        tried_gangs.extend(whole_gang);
        let mut others = plan.victims.clone();
        others.retain(|other| other.key() != victim.key() && !whole_gang.is_some_and(|mark| mark.is_on(other)));
        if others.is_empty() {
            break;
        }
        let mut trial = Transaction::begin(cluster);
        others.iter().for_each(|other| trial.evict(other));
        let mut fill = Fill::new(order.iter().copied(), Manner::OF_CLUSTER);
        fill.run(judge, &mut trial, &rows, Goal::Minimum(&terms.required))?;
        if fill.is_enough(judge.gang, &terms.required) {
            plan.victims = others;
            plan.fill = fill;
        }
    }
    Ok(())
}

impl Evictions {
    fn cost(&self) -> Cost {
        cost_of(self.victims.iter(), self.violations)
    }
}
