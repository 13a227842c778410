//! Finds where a gang would fit once other pods have ended, so that this room can be held for it.

use std::sync::Arc;

use wasched_cluster::{Cluster, Object, Row, Transaction};

use super::context::{Conditions, GangContext, Notes, Stop, Strategy};
use super::domains::{Domain, Prospect};
use super::fill::{Fill, Goal};
use super::orders::largest_first;
use crate::cycles::Cycles;
use crate::rows::Rows;
use crate::spared::Spared;

/// Pods of these controllers end only when they are scaled or updated, so a gang waits for their room last.
const LONG_RUNNING: [&str; 3] = ["ReplicaSet.apps", "ReplicationController", "StatefulSet.apps"];

/// Enough members, each with a node. `None` if the gang would never fit, or if it does not wait for pods to end.
pub fn find_future_room(
    cycles: &mut Cycles,
    cluster: &mut Cluster,
    prospect: &Prospect,
    now: i64,
) -> Option<Vec<(Arc<Object>, String)>> {
    let conditions = Conditions { now, spared: &Spared::Nowhere, is_replay: false };
    let mut context = GangContext { cycles, gang: &prospect.gang, conditions, notes: &mut Notes::default() };
    let mut domains = prospect.constraints.most_room_first();
    let held = prospect.gang.members.iter().find_map(|member| cluster.row_of(member.pod().nominated_node.as_ref()?));
    domains.sort_by_key(|domain| !held.is_some_and(|row| domain.rows.contains(&row)));
    let has_long_running = |domain: &Domain| {
        let mut residents = domain.rows.iter().flat_map(|&row| cluster.residents(row));
        residents.any(|&pod| is_long_running(cluster.pod(pod)))
    };
    let of_jobs = domains.iter().map(|domain| (*domain, false));
    let of_all = domains.iter().filter(|domain| has_long_running(domain)).map(|domain| (*domain, true));
    for (domain, includes_long_running) in Vec::from_iter(of_jobs.chain(of_all)) {
        let mut trial = Transaction::begin(cluster);
        let found = fill_as_pods_end(&mut context, &mut trial, prospect, domain, includes_long_running);
        trial.erase();
        if let Some(fill) = found.ok()? {
            let placements = fill.placements(&prospect.gang).into_iter();
            return Some(placements.map(|(member, placement)| (member, placement.node)).collect());
        }
    }
    None
}

/// Empties more and more nodes, those with the fewest pods to wait for first, until enough members fit.
fn fill_as_pods_end(
    context: &mut GangContext,
    trial: &mut Transaction,
    prospect: &Prospect,
    domain: &Domain,
    includes_long_running: bool,
) -> Result<Option<Fill>, Stop> {
    let gang = &prospect.gang;
    let required = &prospect.constraints.required;
    let will_end = |pod: &&Arc<Object>| {
        !pod.comes_with_node() && (includes_long_running || !is_long_running(pod)) && !gang.group.mark.is_on(pod)
    };
    let rows = domain.open_rows(trial, prospect.closed_by_tenants.as_ref());
    let ending_on = |&row: &Row| {
        let residents = trial.residents(row).iter().map(|&pod| trial.pod(pod));
        Vec::from_iter(residents.filter(will_end).cloned())
    };
    // The nodes on which room is already held are emptied first and together, so that the time spent holding it is not
    // lost.
    let held = gang.members.iter().filter_map(|member| trial.row_of(member.pod().nominated_node.as_ref()?));
    let held = Rows::of(trial, held);
    let (held, others): (Vec<Row>, Vec<Row>) = rows.list(trial).iter().partition(|&&row| held.contains(row));
    let mut by_node: Vec<Vec<Arc<Object>>> = others.iter().map(ending_on).collect();
    by_node.sort_by_key(Vec::len);
    by_node.insert(0, held.iter().flat_map(ending_on).collect());
    by_node.retain(|pods| !pods.is_empty());

    let mut fill = Fill::new(largest_first(gang, required), Strategy::OF_CLUSTER);
    fill.run(context, trial, &rows, Goal::Minimum(required))?;
    if fill.is_enough(gang, required) {
        // The gang has enough room. Unless that room was held for another gang, a tenant's policy is what rejects it.
        return Ok(prospect.has_left_room.then_some(fill));
    }
    let mut nodes = by_node.into_iter().peekable();
    let mut step = 1;
    while nodes.peek().is_some() {
        nodes.by_ref().take(step).flatten().for_each(|pod| trial.evict(&pod));
        step *= 2;
        fill.retry_rejected();
        fill.run(context, trial, &rows, Goal::Minimum(required))?;
        if fill.is_enough(gang, required) {
            return Ok(Some(fill));
        }
    }
    Ok(None)
}

fn is_long_running(pod: &Object) -> bool {
    pod.pod().controller.as_ref().is_some_and(|owner| LONG_RUNNING.contains(&owner.kind.as_str()))
}
