//! One attempt to schedule a gang. The turn of any member is the turn of the whole gang.
//!
//! The attempt is postponed until every member has had its policy read, and while any member's evictions or writes to
//! claims are unsettled. The engine then decides for all members at once: they are placed, they preempt, or they wait.

use std::sync::Arc;

use foldhash::HashSet;
use wasched_cluster::{Key, Mark, Object, kind};
use wasched_engine::{Gang, GangDecision, GangVerdict, Grouping, Nomination, Outcome, Pending, PendingKind, Wait};

use crate::action::{GangReport, GangWait, Report};
use crate::attempt::Attempt;
use crate::holding::{self, RoomSearch};
use crate::pod::PodState;
use crate::queue::{Line, Stage, Turn};
use crate::shares::Work;
use crate::worker_waits::{Cycle, WorkerWait};
use crate::{placing, preempting};

/// In a larger gang, the members' statuses are not rewritten when only a number in their message has changed.
const MAX_MEMBERS_FOR_EXACT_COUNTS: usize = 32;

/// Decides for a gang, and acts on the verdict. `key` is the member whose turn it is, and whose attempt has begun.
pub fn attempt_gang(
    attempt: &mut Attempt,
    key: &Key,
    gang: &Gang,
    line: Line,
    earlier: Option<&WorkerWait>,
    work: &mut Work,
) {
    let mark = &gang.group.mark;
    // A member that names another scheduler is not ours, and keeps the gang waiting.
    let member_keys = gang.members.iter().map(|member| member.key());
    let ours: Vec<Key> = member_keys.filter(|member| attempt.pods.by_key.contains_key(member)).cloned().collect();
    for member in &ours {
        attempt.pods.set_gang(member, Some(mark));
    }
    if let Some(stage) = later_stage(attempt, key, mark, &ours) {
        return postpone_gang(attempt, key, &ours, line, stage);
    }
    if let Some(pending) = gang.members.iter().find_map(|member| unsupported_member_reason(attempt, gang, member)) {
        holding::release(attempt.pods, mark);
        let members = begin_members(attempt, key, &gang.members).into_iter().map(|member| (member, pending.clone()));
        return leave_gang_pending(attempt, gang, members.collect(), work);
    }

    let spared = preempting::spared(attempt.pods, gang.members[0].key());
    let step = attempt.scheduler.try_decide_gang(attempt.pods.cluster, gang, attempt.unix_second, &spared);
    work.tenant_time = step.tenant_time;
    let Some(GangDecision { verdict, mut members, .. }) = step.decision else {
        work.awaits_worker = true;
        attempt.pods.give_turn(key, line, Stage::Ready(attempt.pods.now));
        return attempt.worker_waits.begin(key, Cycle::Attempt, earlier, attempt.shares);
    };
    if attempt.relies_on_leaving_members(members.iter().map(|(_, decision)| &decision.outcome)) {
        let stage = attempt.settling_stage(key);
        return postpone_gang(attempt, key, &ours, line, stage);
    }
    members.retain(|(member, _)| attempt.pods.by_key.contains_key(member.key()));
    begin_members(attempt, key, members.iter().map(|(member, _)| member));
    let mut placed = Vec::new();
    let mut pending = Vec::new();
    for (member, decision) in members {
        match decision.outcome.clone() {
            Outcome::Placed(placement) => placed.push((member.key().clone(), placement)),
            Outcome::Pending(outcome) => pending.push((member.clone(), outcome)),
        }
        attempt.pods.outbox.report(Report::Decided {
            pod: member,
            spared: spared.clone(),
            decision: Box::new(decision),
        });
    }
    match verdict {
        GangVerdict::Placed => {
            work.is_fruitless_retry = false;
            holding::release(attempt.pods, mark);
            for (member, _) in &placed {
                attempt.pods.leave_gang(member);
            }
            placing::place_gang(attempt.pods, &gang.group, placed);
            // The members beyond the gang's minimum that found no node may still preempt, each for itattempt.
            for (member, _) in &pending {
                attempt.pods.enqueue(member.key(), Line::Main, Stage::Due);
            }
            attempt.pods.outbox.report(Report::Gang(GangReport { group: gang.group.clone(), waiting: None }));
        }
        GangVerdict::Preempting => {
            holding::release(attempt.pods, mark);
            preempt_for_gang(attempt, gang, pending, work);
        }
        GangVerdict::Waiting(prospect) => {
            let cooldown_until = attempt.pods.gangs.by_mark.get(mark).map(|waiting| waiting.cooldown_until);
            // Room may be held for the gang after its cooldown, so it needs a turn then even if nothing changes.
            let end_of_cooldown = cooldown_until.filter(|&until| prospect.is_some() && until > attempt.pods.now);
            let duration = attempt.settings.paced(attempt.settings.gang_hold);
            let search = RoomSearch { scheduler: attempt.scheduler, unix_second: attempt.unix_second, duration };
            match prospect.filter(|_| !duration.is_zero() && !gang.has_its_minimum()) {
                Some(prospect) if holding::hold_room(attempt.pods, gang, &prospect, search) => {
                    for (_, outcome) in &mut pending {
                        outcome.message += " Room is held for the gang as other pods end.";
                    }
                }
                Some(_) => {}
                None => holding::release(attempt.pods, mark),
            }
            leave_gang_pending(attempt, gang, pending, work);
            if let Some(until) = end_of_cooldown.filter(|_| attempt.pods.queue.stage(&Turn::Pod(key.clone())).is_none())
            {
                attempt.pods.give_turn(key, Line::Retries, Stage::Delayed(until));
            }
        }
    }
}

/// Moves the gangs that an earlier leader left partly bound ahead of other pods of their priority.
pub fn put_partly_bound_gangs_first(attempt: &mut Attempt) {
    let mut seen = HashSet::default();
    for pod in attempt.pods.cluster.pending_pods() {
        if seen.contains(pod.key()) || !attempt.pods.by_key.contains_key(pod.key()) {
            continue;
        }
        let Grouping::Gang(gang) = attempt.scheduler.grouping(attempt.pods.cluster, &pod, attempt.unix_second) else {
            continue;
        };
        seen.extend(gang.members.iter().map(|member| member.key().clone()));
        if gang.is_partly_bound() {
            for member in &gang.members {
                attempt.pods.put_first(member.key());
            }
        }
    }
}

/// If some member cannot be judged yet, the stage in the queue that the gang goes back to.
fn later_stage(attempt: &mut Attempt, key: &Key, mark: &Mark, members: &[Key]) -> Option<Stage> {
    let is_being_undone = attempt.pods.barriers.of_gang(mark).is_some_and(|barrier| barrier.lost_member.is_some());
    let is_unsettled = is_being_undone || members.iter().any(|member| attempt.has_unsettled_room(member));
    let stage_of = |member: &Key| attempt.pods.queue.stage(&Turn::Pod(member.clone()));
    // No pod is judged before a policy read that began after the pod arrived.
    let is_unread = |member: &Key| match stage_of(member) {
        Some(Stage::Due | Stage::Reading) => true,
        Some(Stage::Delayed(_)) => attempt.pods.by_key[member].attempts == 0,
        Some(Stage::Ready(_)) | None => false,
    };
    if is_unsettled {
        return Some(attempt.settling_stage(key));
    }
    members.iter().any(is_unread).then_some(Stage::Due)
}

/// Moves all members to `stage` together, since each one's own turn would be postponed for the same reason.
fn postpone_gang(attempt: &mut Attempt, key: &Key, members: &[Key], line: Line, stage: Stage) {
    attempt.pods.uncount_attempt(key);
    let unsettled_turns = attempt.pods.by_key[key].unsettled_turns;
    for member in members {
        let Some(pod) = attempt.pods.by_key.get_mut(member) else { continue };
        if !matches!(pod.state, PodState::AwaitingVictims(_)) {
            pod.unsettled_turns = unsettled_turns;
            attempt.pods.enqueue(member, line, stage);
        }
    }
}

fn unsupported_member_reason(attempt: &Attempt, gang: &Gang, member: &Object) -> Option<Pending> {
    let own = attempt.unsupported_reason(member)?;
    Some(Pending::new(
        own.kind,
        format!("gang {}: member {}: {}", gang.name(), member.name(), own.message),
        Wait::Backoff,
    ))
}

/// Begins the attempt of each member that is ours, except `key`, whose attempt has begun. Returns all that are
/// ours.
fn begin_members<'m>(
    attempt: &mut Attempt,
    key: &Key,
    members: impl IntoIterator<Item = &'m Arc<Object>>,
) -> Vec<Arc<Object>> {
    let ours =
        members.into_iter().filter(|member| member.key() == key || attempt.begin_attempt(member.key(), true).is_some());
    let ours: Vec<Arc<Object>> = ours.cloned().collect();
    for member in &ours {
        attempt.pods.end_settling(member.key());
    }
    ours
}

/// Nominates the members and evicts their victims. The first member owns the one eviction request, and waits for
/// it.
fn preempt_for_gang(attempt: &mut Attempt, gang: &Gang, mut members: Vec<(Arc<Object>, Pending)>, work: &mut Work) {
    let mut nominations = Vec::new();
    let mut all_victims = Vec::new();
    for (member, pending) in &mut members {
        if let Nomination::Node { node, victims } = std::mem::replace(&mut pending.nomination, Nomination::Clear) {
            nominations.push((member.key().clone(), node));
            all_victims.extend(victims);
            pending.nomination = Nomination::Keep;
        }
    }
    leave_gang_pending(attempt, gang, members, work);
    if let Some(first) = attempt.pods.cluster.get(kind::POD, gang.members[0].key()).cloned() {
        preempting::preempt(attempt.pods, first, gang.priority(), &nominations, all_victims);
    }
}

/// Reports that the gang waits, and gives all its members the same message, unless
/// [`end_of_grace`](Attempt::end_of_grace) is still ahead.
fn leave_gang_pending(attempt: &mut Attempt, gang: &Gang, members: Vec<(Arc<Object>, Pending)>, work: &mut Work) {
    let Some((first, outcome)) = members.first().cloned() else { return };
    let waiting = GangWait { kind: outcome.kind, message: outcome.message.clone() };
    attempt.pods.outbox.report(Report::Gang(GangReport { group: gang.group.clone(), waiting: Some(waiting) }));
    let newest =
        members.iter().filter_map(|(member, _)| attempt.pods.by_key.get(member.key())).map(|pod| pod.since).max();
    if outcome.kind == PendingKind::AwaitsGang
        && let Some(until) = newest.and_then(|newest| attempt.end_of_grace(newest))
    {
        for (member, pending) in &members {
            attempt.park_without_message(member, pending);
        }
        return attempt.pods.give_turn(first.key(), Line::Retries, Stage::Delayed(until));
    }
    let message = message_for(attempt, &gang.group.mark, outcome.message);
    for (member, pending) in members {
        attempt.report_and_wait(member, Pending { message: message.clone(), ..pending }, work);
    }
}

/// The message for a gang's members: `new`, or the previous one if a large gang's differs only in its numbers.
fn message_for(attempt: &mut Attempt, mark: &Mark, new: String) -> String {
    let Some(waiting) = attempt.pods.gangs.by_mark.get_mut(mark) else { return new };
    let without_digits = |text: &str| text.replace(|letter: char| letter.is_ascii_digit(), "");
    if waiting.members.len() <= MAX_MEMBERS_FOR_EXACT_COUNTS || without_digits(&waiting.message) != without_digits(&new)
    {
        waiting.message = new;
    }
    waiting.message.clone()
}
