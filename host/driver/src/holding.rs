//! Holds room for one gang at a time, so that a stream of small pods does not keep it waiting for ever.
//!
//! The members are nominated for the nodes on which they would fit once other pods have ended, and pods of their
//! priority or lower leave that room free. These nominations are never written to the API server, because an autoscaler
//! adds no node for a nominated pod.
//!
//! A partly bound gang gets the hold first, and the others go by priority and age. A hold lives only in memory, so a
//! new leader starts its time afresh.

use std::time::Duration;

use wasched_cluster::{Key, Mark, Transaction};
use wasched_engine::{Gang, Prospect, Scheduler};

use crate::lifecycle::Lifecycle;
use crate::time::Uptime;
use crate::waiting_gangs::{GangRank, Holder};

/// Finding that a gang would never fit is costly. So the next search waits for as long as the gang has waited already,
/// within these bounds.
const SHORTEST_COOLDOWN: Duration = Duration::from_secs(10);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(10 * 60);

/// The inputs of a search for room to hold.
pub struct RoomSearch<'a> {
    pub scheduler: &'a mut Scheduler,
    pub unix_second: i64,
    /// For how long room is held.
    pub duration: Duration,
}

/// Holds room for a gang that does not fit, unless a gang that ranks ahead has the hold, or this one is in its
/// cooldown. Returns whether room is held for it.
///
/// The search is repeated for a gang that has the hold, since its nodes or the policies may have changed.
pub fn hold_room(pods: &mut Lifecycle, gang: &Gang, prospect: &Prospect, search: RoomSearch) -> bool {
    let now = pods.now;
    let mark = &gang.group.mark;
    let members = gang.members.iter().filter_map(|member| pods.by_key.get(member.key()));
    let Some(first) = members.min_by_key(|pod| pod.rank) else { return false };
    let waited = now - first.since;
    let rank = GangRank { has_no_bound_member: !gang.is_partly_bound(), first_member: first.rank };
    let Some(waiting) = pods.gangs.by_mark.get_mut(mark) else { return false };
    waiting.rank = Some(rank);
    let until = match &pods.gangs.holder {
        Some(holder) if holder.mark == *mark => holder.until,
        Some(holder) if holder.rank < rank => return false,
        _ => now + search.duration,
    };
    if pods.gangs.by_mark[mark].cooldown_until > now {
        return false;
    }

    let held = held_members(pods);
    let mut trial = Transaction::begin(pods.cluster);
    for pod in held.iter().filter_map(|member| pods.by_key.get(member)) {
        trial.apply(pod.status.with_nomination(&pod.observed.object));
    }
    let room = search.scheduler.find_future_room(&mut trial, prospect, search.unix_second);
    trial.erase();
    let Some(room) = room else {
        start_cooldown(pods, mark, now + waited.clamp(SHORTEST_COOLDOWN, LONGEST_COOLDOWN));
        return false;
    };
    let earlier = pods.gangs.holder.as_ref().map(|holder| holder.mark.clone());
    // Keep the hold as it is if the nodes are the same. Swapping members among them would wake every pod that it
    // blocks.
    let held_nodes = held.iter().filter_map(|member| pods.by_key.get(member)?.held_node.as_ref());
    if earlier.as_ref() == Some(mark) && sorted(held_nodes) == sorted(room.iter().map(|(_, node)| node)) {
        return true;
    }
    clear_hold(pods);
    if let Some(earlier) = earlier.filter(|earlier| earlier != mark) {
        pods.retry_gang_soon(&earlier);
    }
    for (member, node) in room {
        pods.hold_node(member.key(), Some(node));
    }
    pods.gangs.holder = Some(Holder { mark: mark.clone(), rank, until });
    true
}

/// Takes a gang out of the competition for the hold. If it has the hold, the next gang gets a chance.
pub fn release(pods: &mut Lifecycle, mark: &Mark) {
    if let Some(waiting) = pods.gangs.by_mark.get_mut(mark) {
        waiting.rank = None;
    }
    if pods.gangs.holder.as_ref().is_some_and(|holder| holder.mark == *mark) {
        clear_hold(pods);
        retry_next_gang(pods);
    }
}

/// Ends a hold whose gang is gone, or whose time is up. That gang then has a cooldown of `duration`.
pub fn end_if_due(pods: &mut Lifecycle, duration: Duration) {
    let is_over = |holder: &&Holder| holder.until <= pods.now || !pods.gangs.by_mark.contains_key(&holder.mark);
    if let Some(mark) = pods.gangs.holder.as_ref().filter(is_over).map(|holder| holder.mark.clone()) {
        start_cooldown(pods, &mark, pods.now + duration);
        // The members' message still says that room is held, and a new attempt corrects it.
        pods.retry_gang_soon(&mark);
    }
}

/// Keeps a gang from holding room before `until`, and gives the next gang a chance unless another has the hold.
fn start_cooldown(pods: &mut Lifecycle, mark: &Mark, until: Uptime) {
    if let Some(waiting) = pods.gangs.by_mark.get_mut(mark) {
        waiting.cooldown_until = until;
    }
    if pods.gangs.holder.as_ref().is_none_or(|holder| holder.mark == *mark) {
        clear_hold(pods);
        retry_next_gang(pods);
    }
}

fn retry_next_gang(pods: &mut Lifecycle) {
    if let Some(member) = pods.gangs.next_in_line(pods.now) {
        pods.retry_soon(&member);
    }
}

fn clear_hold(pods: &mut Lifecycle) {
    for member in held_members(pods) {
        pods.hold_node(&member, None);
    }
    pods.gangs.holder = None;
}

fn held_members(pods: &Lifecycle) -> Vec<Key> {
    let waiting = pods.gangs.holder.as_ref().and_then(|holder| pods.gangs.by_mark.get(&holder.mark));
    waiting.into_iter().flat_map(|waiting| &waiting.members).cloned().collect()
}

fn sorted<'a>(nodes: impl Iterator<Item = &'a String>) -> Vec<&'a String> {
    let mut nodes = Vec::from_iter(nodes);
    nodes.sort_unstable();
    nodes
}
