//! Holds room for one gang at a time, so that a stream of small pods does not keep it waiting for ever.
//!
//! Its members are nominated for the nodes on which they would fit once other pods have ended, and pods of their
//! priority or lower leave that room. These nominations are not written: an autoscaler would add no node for such a pod.

use std::time::Duration;

use wasched_cluster::{Key, Mark, Transaction};
use wasched_engine::{Gang, Prospect, Scheduler};

use crate::lifecycle::Lifecycle;
use crate::time::Uptime;
use crate::waiting_gangs::{GangRank, Holder};

/// Finding that a gang would never fit is costly. It is looked into again once it has waited twice as long, within these.
const SHORTEST_REST: Duration = Duration::from_secs(10);
const LONGEST_REST: Duration = Duration::from_secs(10 * 60);

/// What it takes to look for room.
pub struct Seeker<'a> {
    pub scheduler: &'a mut Scheduler,
    pub unix_second: i64,
    /// For how long room is held.
    pub duration: Duration,
}

/// Holds room for a gang that has not fitted, if it is its turn. Returns whether room is held for it.
///
/// Room that is held already is looked for again, as its nodes or the policies may have changed.
pub fn hold_room(pods: &mut Lifecycle, gang: &Gang, prospect: &Prospect, seeker: Seeker) -> bool {
    let now = pods.now;
    let mark = &gang.group.mark;
    let Some(first) = gang.members.iter().filter_map(|member| pods.by_key.get(member.key())).min_by_key(|pod| pod.rank)
    else {
        return false;
    };
    let waited = now - first.since;
    let rank = GangRank { has_no_bound_member: !gang.is_partly_bound(), first_member: first.rank };
    let Some(waiting) = pods.gangs.by_mark.get_mut(mark) else { return false };
    waiting.rank = Some(rank);
    let until = match &pods.gangs.holder {
        Some(holder) if holder.mark == *mark => holder.until,
        Some(holder) if holder.rank < rank => return false,
        _ => now + seeker.duration,
    };
    if pods.gangs.by_mark[mark].rests_until > now {
        return false;
    }

    let held = held_members(pods);
    let mut trial = Transaction::begin(pods.cluster);
    for pod in held.iter().filter_map(|member| pods.by_key.get(member)) {
        trial.apply(pod.status.with_nomination(&pod.observed.object));
    }
    let room = seeker.scheduler.find_future_room(&mut trial, prospect, seeker.unix_second);
    trial.erase();
    let Some(room) = room else {
        rest(pods, mark, now + waited.clamp(SHORTEST_REST, LONGEST_REST));
        return false;
    };
    let earlier = pods.gangs.holder.as_ref().map(|holder| holder.mark.clone());
    // Members that only swapped their nodes would wake every pod that has left room for them.
    let held_nodes = held.iter().filter_map(|member| pods.by_key.get(member)?.held_node.as_ref());
    if earlier.as_ref() == Some(mark) && sorted(held_nodes) == sorted(room.iter().map(|(_, node)| node)) {
        return true;
    }
    let_go(pods);
    earlier.iter().filter(|earlier| *earlier != mark).for_each(|earlier| pods.hurry_gang(earlier));
    room.into_iter().for_each(|(member, node)| pods.hold_node(member.key(), Some(node)));
    pods.gangs.holder = Some(Holder { mark: mark.clone(), rank, until });
    true
}

/// The gang waits for room no longer.
pub fn release(pods: &mut Lifecycle, mark: &Mark) {
    pods.gangs.by_mark.get_mut(mark).into_iter().for_each(|waiting| waiting.rank = None);
    if pods.gangs.holder.as_ref().is_some_and(|holder| holder.mark == *mark) {
        let_go(pods);
        invite_next(pods);
    }
}

/// Ends a hold whose gang is gone, or whose time is up. That gang then rests for `duration`.
pub fn end_if_due(pods: &mut Lifecycle, duration: Duration) {
    let is_over = |holder: &&Holder| holder.until <= pods.now || !pods.gangs.by_mark.contains_key(&holder.mark);
    if let Some(mark) = pods.gangs.holder.as_ref().filter(is_over).map(|holder| holder.mark.clone()) {
        rest(pods, &mark, pods.now + duration);
        // Its members' message says that room is held.
        pods.hurry_gang(&mark);
    }
}

fn rest(pods: &mut Lifecycle, mark: &Mark, until: Uptime) {
    pods.gangs.by_mark.get_mut(mark).into_iter().for_each(|waiting| waiting.rests_until = until);
    if pods.gangs.holder.as_ref().is_none_or(|holder| holder.mark == *mark) {
        let_go(pods);
        invite_next(pods);
    }
}

fn invite_next(pods: &mut Lifecycle) {
    if let Some(member) = pods.gangs.next_in_line(pods.now) {
        pods.hurry(&member);
    }
}

fn let_go(pods: &mut Lifecycle) {
    held_members(pods).iter().for_each(|member| pods.hold_node(member, None));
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
