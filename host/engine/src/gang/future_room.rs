//! Finds where a gang would fit once other pods have ended, so that this room can be held for it.

use std::sync::Arc;

use wasched_cluster::{Cluster, Object, Row, Transaction, kind};

use super::domains::{Domain, Prospect};
use super::fill::{Fill, Goal};
use super::judge::{Judge, Manner, Moment, Notes, Stop};
use super::orders::largest_first;
use crate::cycles::Cycles;
use crate::rows::Rows;
use crate::spared::Spared;

/// Pods of these controllers are there for as long as their node is. A static pod's controller is its node.
const PERMANENT: [&str; 2] = [kind::DAEMON_SET, kind::NODE];
/// Pods of these end only when somebody scales or updates them, so their room is the last to be counted on.
const LONG_RUNNING: [&str; 3] = ["ReplicaSet.apps", "ReplicationController", "StatefulSet.apps"];

/// Enough members, each with a node. `None` if the gang would never fit, or if no pod's ending is what it waits for.
pub fn find_future_room(
    cycles: &mut Cycles,
    cluster: &mut Cluster,
    prospect: &Prospect,
    now: i64,
) -> Option<Vec<(Arc<Object>, String)>> {
    let moment = Moment { now, spared: &Spared::Nowhere, is_replay: false };
    let mut judge = Judge { cycles, gang: &prospect.gang, moment, notes: &mut Notes::default() };
    let mut domains = prospect.terms.roomiest_first();
    let held = prospect.gang.members.iter().find_map(|member| cluster.row_of(member.pod().nominated_node.as_ref()?));
    domains.sort_by_key(|domain| !held.is_some_and(|row| domain.rows.contains(&row)));
    let has_long_running = |domain: &Domain| {
        let mut residents = domain.rows.iter().flat_map(|&row| cluster.residents(row));
        residents.any(|&pod| is_controlled_by(cluster.pod(pod), &LONG_RUNNING))
    };
    let of_jobs = domains.iter().map(|domain| (*domain, false));
    let of_all = domains.iter().filter(|domain| has_long_running(domain)).map(|domain| (*domain, true));
    for (domain, counts_on_services) in Vec::from_iter(of_jobs.chain(of_all)) {
        let mut trial = Transaction::begin(cluster);
        let found = fill_as_pods_end(&mut judge, &mut trial, prospect, domain, counts_on_services);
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
    judge: &mut Judge,
    trial: &mut Transaction,
    prospect: &Prospect,
    domain: &Domain,
    counts_on_services: bool,
) -> Result<Option<Fill>, Stop> {
    let gang = &prospect.gang;
    let required = &prospect.terms.required;
    let will_end = |pod: &&Arc<Object>| {
        !is_controlled_by(pod, &PERMANENT)
            && (counts_on_services || !is_controlled_by(pod, &LONG_RUNNING))
            && !gang.group.mark.is_on(pod)
    };
    let rows = domain.open_rows(trial, prospect.closed_by_tenants.as_ref());
    let ending_on = |&row: &Row| {
        let residents = trial.residents(row).iter().map(|&pod| trial.pod(pod));
        Vec::from_iter(residents.filter(will_end).cloned())
    };
    // The nodes on which room has been held so far come first and together, so that their waiting is not in vain.
    let held = gang.members.iter().filter_map(|member| trial.row_of(member.pod().nominated_node.as_ref()?));
    let held = Rows::of(trial, held);
    let (held, others): (Vec<Row>, Vec<Row>) = rows.list(trial).iter().partition(|&&row| held.contains(row));
    let mut by_node: Vec<Vec<Arc<Object>>> = others.iter().map(ending_on).collect();
    by_node.sort_by_key(Vec::len);
    by_node.insert(0, held.iter().flat_map(ending_on).collect());
    by_node.retain(|pods| !pods.is_empty());

    let mut fill = Fill::new(largest_first(gang, required), Manner::OF_CLUSTER);
    fill.run(judge, trial, &rows, Goal::Minimum(required))?;
    if fill.is_enough(gang, required) {
        // It lacks no room. Unless that was being held for another gang, a tenant's policy is what refuses it.
        return Ok(prospect.has_left_room.then_some(fill));
    }
    let mut nodes = by_node.into_iter().peekable();
    let mut step = 1;
    while nodes.peek().is_some() {
        nodes.by_ref().take(step).flatten().for_each(|pod| trial.evict(&pod));
        step *= 2;
        fill.retry_refused();
        fill.run(judge, trial, &rows, Goal::Minimum(required))?;
        if fill.is_enough(gang, required) {
            return Ok(Some(fill));
        }
    }
    Ok(None)
}

fn is_controlled_by(pod: &Object, kinds: &[&str]) -> bool {
    pod.pod().controller.as_ref().is_some_and(|owner| kinds.contains(&owner.kind.as_str()))
}
