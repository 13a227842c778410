//! Finds victims whose eviction lets enough of a gang fit. If there are none, no pod is evicted.
//!
//! In each domain, members take the free room, and a member that finds none gets victims as a single pod would. In the
//! cheapest domain, each victim is then spared if the gang fits without its eviction.
//!
//! Victims are chosen without tenants' policies. Those are asked afterwards, about each member with the victims still
//! there.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashSet;
use wasched_cluster::device_pools::has_claims_of_departed_pods;
use wasched_cluster::{Cluster, Mark, Object, Transaction};

use super::context::{GangContext, MemberRejection, Stop, Strategy};
use super::domains::{Constraints, Domain};
use super::fill::{Fill, Goal, Placed};
use super::members::Gang;
use super::orders::largest_first;
use crate::disruption::DisruptionBudgets;
use crate::feasibility::curable_rows;
use crate::filter::filter;
use crate::plan::PolicySelection;
use crate::preempt::{has_leaving_victims, in_order_of_search};
use crate::rows::Rows;
use crate::spared::Spared;
use crate::victims::{Choice, Cost, VictimSearch, cost_of, importance};

/// Once it has a plan, the search looks for a cheaper one in further domains for this many cycles.
const CYCLES_FOR_CHOICE: usize = 2_000;
/// To spare a victim, the gang is placed afresh. If doing so for all victims would take more cycles than this, a quick
/// test comes first.
const FEW_CYCLES: usize = 400;
/// No further victim is spared after this many cycles.
const CYCLES_FOR_SPARING: usize = 10_000;
/// The members share this many candidate nodes, but each gets at least `FEWEST_CANDIDATES`.
const CANDIDATES_PER_GANG: usize = 4_000;
const FEWEST_CANDIDATES: usize = 8;

/// The victims, and the members' placements once the victims are gone.
pub struct Evictions {
    pub domain: Domain,
    pub fill: Fill,
    pub victims: Vec<Arc<Object>>,
    violations: usize,
    whole_gangs: Vec<Mark>,
}

/// Why no pod is evicted for a gang.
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
    context: &mut GangContext,
    cluster: &mut Cluster,
    constraints: &Constraints,
) -> Result<Result<Evictions, NoEvictions>, Stop> {
    if let Some(obstacle) = why_gang_may_not_preempt(context, cluster) {
        return Ok(Err(obstacle));
    }
    let mut best = cheapest(context, cluster, constraints, None)?;
    // A tenant must not be able to turn down nodes that have room, or that were cleared for it, and get others emptied.
    let tenant_rejects_room = |(plan, closed): (&Evictions, &FixedBitSet)| {
        plan.victims.is_empty() || plan.has_room_on(closed, context.gang, cluster)
    };
    if best.as_ref().zip(context.notes.closed_by_tenants.as_ref()).is_some_and(tenant_rejects_room) {
        let why = "nobody is evicted while its namespace's policies refuse nodes that have room".to_owned();
        return Ok(Err(NoEvictions { why, keeps_nominations: true }));
    }
    let closed = context.notes.closed_by_tenants.clone().filter(|closed| !closed.is_clear());
    if best.is_some() && closed.is_some() {
        best = cheapest(context, cluster, constraints, closed.as_ref())?;
    }
    let Some(mut best) = best else {
        return Ok(Err(NoEvictions::because("evicting pods of lower priority would not make room for the gang")));
    };
    spare_victims(context, cluster, &mut best, constraints, closed.as_ref())?;
    Ok(Ok(best))
}

fn why_gang_may_not_preempt(context: &GangContext, cluster: &Cluster) -> Option<NoEvictions> {
    let gang = context.gang;
    let plan = context.cycles.planner.plan(&gang.members[0], &context.cycles.runners, &[], PolicySelection::OfCluster);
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
    if let Spared::Everywhere(why) = context.conditions.spared { Some(NoEvictions::because(why)) } else { None }
}

fn awaits_victims(gang: &Gang, cluster: &Cluster) -> bool {
    gang.members.iter().any(|member| {
        let Some(node) = member.pod().nominated_node.as_deref() else { return false };
        // A victim's devices are freed only a while after it is gone.
        cluster.row_of(node).is_some_and(|row| has_leaving_victims(cluster, row, gang.priority()))
            || !member.pod().resource_claims.is_empty() && has_claims_of_departed_pods(cluster, node)
    })
}

/// The cheapest evictions over all domains, without using the nodes in `closed`.
fn cheapest(
    context: &mut GangContext,
    cluster: &mut Cluster,
    constraints: &Constraints,
    closed: Option<&FixedBitSet>,
) -> Result<Option<Evictions>, Stop> {
    let order = largest_first(context.gang, &constraints.required);
    let priority = context.gang.priority();
    let last_cycle = context.notes.cycles + CYCLES_FOR_CHOICE;
    let mut best: Option<Evictions> = None;
    for domain in constraints.most_room_first() {
        if best.is_some() && context.notes.cycles > last_cycle {
            break;
        }
        let mut residents = domain.rows.iter().flat_map(|&row| cluster.residents(row));
        if domain.at_most < context.gang.needed() && !residents.any(|&pod| cluster.pod(pod).pod().priority < priority) {
            continue;
        }
        let fill = Fill::new(order.iter().copied(), Strategy::OF_CLUSTER);
        let mut plan =
            Evictions { domain: domain.clone(), fill, victims: Vec::new(), violations: 0, whole_gangs: Vec::new() };
        let rows = domain.open_rows(cluster, closed);
        if make_room(context, cluster, &mut plan, &rows, &constraints.required)?
            && best.as_ref().is_none_or(|best| plan.cost() < best.cost())
        {
            best = Some(plan);
        }
    }
    Ok(best)
}

/// Adds victims and members to `plan`. Returns whether enough members then fit.
fn make_room(
    context: &mut GangContext,
    cluster: &mut Cluster,
    plan: &mut Evictions,
    rows: &Rows,
    required: &FixedBitSet,
) -> Result<bool, Stop> {
    let mut trial = Transaction::begin(cluster);
    plan.fill.run(context, &mut trial, rows, Goal::Minimum(required))?;
    // A member without victims gets another chance once others are placed, because it may need to be near them.
    let mut placed_before = None;
    while placed_before.replace(plan.fill.placed.len()) != Some(plan.fill.placed.len()) {
        let mut without_victims: Vec<MemberRejection> = Vec::new();
        for member in std::mem::take(&mut plan.fill.rejected) {
            let is_wanted = !plan.fill.is_enough(context.gang, required)
                && !without_victims.iter().any(|known| known.holds_for(member));
            if !is_wanted {
                plan.fill.rejected.push(member);
                continue;
            }
            let Some(rejection) = plan.fill.try_one(context, &mut trial, member, rows)? else { continue };
            let Some(choice) = victims_for(context, &mut trial, member, rows, &plan.victims)? else {
                plan.fill.rejected.push(member);
                without_victims.push(rejection);
                continue;
            };
            choice.victims.iter().for_each(|victim| trial.evict(victim));
            plan.victims.extend(choice.victims);
            plan.violations += choice.violations;
            plan.whole_gangs.extend(choice.whole_gangs);
            // Evicting a whole gang may remove a pod on another node that the member needs to be near.
            if plan.fill.try_one(context, &mut trial, member, rows)?.is_some() {
                return Ok(false);
            }
        }
    }
    Ok(plan.fill.is_enough(context.gang, required))
}

fn victims_for(
    context: &mut GangContext,
    cluster: &mut Cluster,
    member: usize,
    rows: &Rows,
    evicted: &[Arc<Object>],
) -> Result<Option<Choice>, Stop> {
    let priority = context.gang.priority();
    let spared = context.conditions.spared;
    let share = (CANDIDATES_PER_GANG / context.gang.needed()).max(FEWEST_CANDIDATES);
    let (choice, _) = context.in_cycle(member, PolicySelection::OfCluster, |cycle, notes| {
        cycle.within = Some(rows.clone());
        let feasibility = filter(cycle, cluster)?;
        let curable = curable_rows(cluster, &feasibility.rejected(cluster));
        let Some(usual) = cycle.plan.preemption.filter(|_| curable.count() > 0) else { return Ok(None) };
        let candidates = usual.candidates_among(curable.count()).min(share);
        let curable = in_order_of_search(cycle, cluster, curable.list(cluster).to_vec(), spared);
        let mut victim_search =
            VictimSearch::new(cycle, &feasibility, priority, DisruptionBudgets::after(cluster, evicted));
        let choice = victim_search.cheapest(cycle, cluster, &curable, candidates);
        victim_search
            .obstacles
            .iter()
            .for_each(|obstacle| notes.add_reads(cycle.policy(obstacle.runner), &obstacle.reads));
        notes.protected_gangs.extend(victim_search.gangs.protected());
        Ok(choice)
    })?;
    Ok(choice)
}

/// Drops the victims that the gang can do without. A later victim may have made room for an earlier member too.
fn spare_victims(
    context: &mut GangContext,
    cluster: &mut Cluster,
    plan: &mut Evictions,
    constraints: &Constraints,
    closed: Option<&FixedBitSet>,
) -> Result<(), Stop> {
    let order = largest_first(context.gang, &constraints.required);
    let rows = plan.domain.open_rows(cluster, closed);
    let mut units = plan.units();
    if units.len() * plan.fill.placed.len() > FEW_CYCLES {
        units = promising_units(context, cluster, plan, units, &rows)?;
    }
    let last_cycle = context.notes.cycles + CYCLES_FOR_SPARING;
    for unit in units {
        let mut others = plan.victims.clone();
        others.retain(|other| unit.iter().all(|victim| victim.key() != other.key()));
        if others.is_empty() || context.notes.cycles > last_cycle {
            break;
        }
        let mut trial = Transaction::begin(cluster);
        others.iter().for_each(|other| trial.evict(other));
        let mut fill = Fill::new(order.iter().copied(), Strategy::OF_CLUSTER);
        fill.run(context, &mut trial, &rows, Goal::Minimum(&constraints.required))?;
        if fill.is_enough(context.gang, &constraints.required) {
            plan.victims = others;
            plan.fill = fill;
        }
    }
    Ok(())
}

/// The quick test for sparing: keeps a unit of victims if the members on its nodes all fit somewhere with the unit
/// back. Only those members are moved.
fn promising_units(
    context: &mut GangContext,
    cluster: &mut Cluster,
    plan: &Evictions,
    units: Vec<Vec<Arc<Object>>>,
    rows: &Rows,
) -> Result<Vec<Vec<Arc<Object>>>, Stop> {
    let gang = context.gang;
    let mut planned = Transaction::begin(cluster);
    plan.victims.iter().for_each(|victim| planned.evict(victim));
    plan.fill.restore(gang, &mut planned)?;
    let mut promising = Vec::new();
    for unit in units {
        let is_beside_unit =
            |placed: &&Placed| unit.iter().any(|victim| victim.node_name() == Some(&placed.decision.outcome.node));
        let moved: Vec<usize> = plan.fill.placed.iter().filter(is_beside_unit).map(|placed| placed.member).collect();
        let mut trial = Transaction::begin(&mut planned);
        for pod in unit.iter().chain(moved.iter().map(|&member| &gang.members[member])) {
            trial.apply(pod.clone());
        }
        let mut fill = Fill::new(moved, Strategy::OF_CLUSTER);
        fill.run(context, &mut trial, rows, Goal::AllMembers)?;
        if fill.rejected.is_empty() {
            promising.push(unit);
        }
    }
    Ok(promising)
}

impl Evictions {
    /// The victims in units that can be spared, most important first. A unit is one pod, or a gang that is evicted as a
    /// whole.
    fn units(&self) -> Vec<Vec<Arc<Object>>> {
        let mut left = self.victims.clone();
        left.sort_by_key(|victim| importance(victim));
        let mut units = Vec::new();
        while let Some(first) = left.first() {
            units.push(match self.whole_gangs.iter().find(|mark| mark.is_on(first)) {
                Some(mark) => left.extract_if(.., |victim| mark.is_on(victim)).collect(),
                None => vec![left.remove(0)],
            });
        }
        units
    }

    /// Whether a member goes to one of `nodes` without any eviction there, or is nominated for one.
    fn has_room_on(&self, nodes: &FixedBitSet, gang: &Gang, cluster: &Cluster) -> bool {
        let cleared: HashSet<&str> = self.victims.iter().filter_map(|victim| victim.node_name()).collect();
        let planned = self.fill.placed.iter().map(|placed| placed.decision.outcome.node.as_str());
        let nominated = gang
            .members
            .iter()
            .filter(|member| !member.holds_room())
            .filter_map(|member| member.pod().nominated_node.as_deref());
        let mut with_room = planned.filter(|node| !cleared.contains(node)).chain(nominated);
        with_room.any(|node| cluster.row_of(node).is_some_and(|row| nodes.contains(row as usize)))
    }

    fn cost(&self) -> Cost {
        cost_of(self.victims.iter(), self.violations)
    }
}
