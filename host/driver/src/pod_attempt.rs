//! One attempt to schedule a pod: whether it can be made now, its cycle, and what follows from the decision.

use std::sync::Arc;

use wasched_cluster::{Key, Object};
use wasched_engine::{Grouping, Outcome, Pending, PendingKind};

use crate::action::Report;
use crate::attempt::{Attempt, Attempted};
use crate::gang_attempt::attempt_gang;
use crate::queue::{Line, Stage};
use crate::shares::Work;
use crate::worker_waits::{Cycle, WorkerWait};
use crate::{placing, preempting};

/// Runs a cycle for a pod whose turn it is, and acts on the decision. `earlier` is set if the cycle is run again
/// because a worker has answered.
pub fn attempt_pod(
    attempt: &mut Attempt,
    key: &Key,
    line: Line,
    earlier: Option<&WorkerWait>,
    work: &mut Work,
) -> Attempted {
    let now = attempt.pods.now;
    if is_unsettled(attempt, key) {
        let stage = attempt.settling_stage(key);
        attempt.pods.give_turn(key, line, stage);
        return Attempted::Other;
    }
    let Some(object) = attempt.begin_attempt(key, earlier.is_none()) else { return Attempted::Other };
    work.namespace = key.namespace.clone();
    let groupers_result = match attempt.scheduler.grouping(attempt.pods.cluster, &object, attempt.unix_second) {
        Grouping::Single(failures) => Ok(failures),
        Grouping::Unknown(decision) => Err(decision),
        Grouping::Gang(gang) => {
            attempt_gang(attempt, key, &gang, line, earlier, work);
            return Attempted::Other;
        }
    };
    attempt.pods.set_gang(key, None);
    if let Some(pending) = attempt.unsupported_reason(&object) {
        attempt.pods.end_settling(key);
        return leave_pending(attempt, object, pending, work);
    }

    let spared = preempting::spared(attempt.pods, key);
    let mut decision = match groupers_result {
        Err(decision) => decision.map(Some),
        Ok(mut failures) => {
            let mut decision =
                attempt.scheduler.try_decide(attempt.pods.cluster, &object, attempt.unix_second, &spared);
            decision.failures.append(&mut failures);
            decision
        }
    };
    work.tenant_time = decision.tenant_time;
    let Some(outcome) = decision.outcome.take() else {
        if !decision.broken_promises.is_empty() {
            attempt.pods.outbox.report(Report::Rechecked { pod: object, decision: Box::new(decision.map(|_| None)) });
        }
        work.awaits_worker = true;
        attempt.pods.give_turn(key, line, Stage::Ready(now));
        attempt.worker_waits.begin(key, Cycle::Attempt, earlier, attempt.shares);
        return Attempted::Other;
    };
    if attempt.relies_on_leaving_members([&outcome]) {
        attempt.pods.uncount_attempt(key);
        let stage = attempt.settling_stage(key);
        attempt.pods.give_turn(key, line, stage);
        return Attempted::Other;
    }
    attempt.pods.end_settling(key);
    let decision = decision.map(|_| outcome.clone());
    attempt.pods.outbox.report(Report::Decided { pod: object.clone(), spared, decision: Box::new(decision) });
    match outcome {
        Outcome::Placed(placement) => {
            work.is_fruitless_retry = false;
            placing::place(attempt.pods, object, placement);
            Attempted::Placed
        }
        Outcome::Pending(pending) => leave_pending(attempt, object, pending, work),
    }
}

/// Whether a write for the pod is unsettled, so that a cycle now would use stale state.
fn is_unsettled(attempt: &Attempt, key: &Key) -> bool {
    attempt.pods.by_key.get(key).is_some_and(|pod| pod.status.is_being_written()) || attempt.has_unsettled_room(key)
}

/// Ends an attempt that found no node. A gated pod, or one within the grace of a new gang, gets no message.
fn leave_pending(attempt: &mut Attempt, pod: Arc<Object>, pending: Pending, work: &mut Work) -> Attempted {
    let since = attempt.pods.by_key.get(pod.key()).map(|own| own.since);
    let grace = since.filter(|_| pending.kind == PendingKind::AwaitsGang).and_then(|since| attempt.end_of_grace(since));
    // The API server sets a gated pod's condition itself, and a controller is probably about to complete a new
    // gang.
    if pending.kind == PendingKind::Gated || grace.is_some() {
        attempt.park_without_message(&pod, &pending);
        if let Some(until) = grace {
            attempt.pods.give_turn(pod.key(), Line::Retries, Stage::Delayed(until));
        }
        return Attempted::Other;
    }
    attempt.report_and_wait(pod, pending, work)
}
