//! Runs the driver against a snapshot, until nothing more moves.
//!
//! It stands in for a cluster in which no time passes: writes succeed at once, victims leave and free their devices at
//! once, and volumes and binding conditions are promised and never come, so that their pods keep their nodes.

use std::sync::Arc;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Key, Object, PodClaim, Tick, kind, released};
use wasched_engine::{Decision, Nomination, Outcome, Pending, PendingKind, Scheduler, Wait};

use crate::action::{Action, ClaimRelease, Report, Request};
use crate::driver::{Driver, Step};
use crate::event::{Answer, Event, Evictions, Observed, WatchEvent};
use crate::queue::queue_order;
use crate::settings::Settings;
use crate::time::Uptime;

/// What became of one pending pod.
#[derive(Debug)]
pub struct Settled {
    /// The pod as it was given.
    pub pod: Arc<Object>,
    /// Its last decision.
    pub decision: Decision,
    /// The pods that were evicted for it. They are gone from the cluster.
    pub victims: Vec<Arc<Object>>,
}

/// What is known of a pod that has had a turn.
struct Progress {
    decision: Decision,
    decided_at: Tick,
    victims: Vec<Arc<Object>>,
}

/// Places the cluster's pending pods, in [`queue_order`] and then in order of arrival, and returns them in that order.
///
/// A pod that stays pending is tried again if a later placement may help it. `on_first_attempt` is called once per pod.
pub fn place_pending(
    scheduler: &mut Scheduler,
    cluster: &mut Cluster,
    now: i64,
    mut on_first_attempt: impl FnMut(),
) -> Vec<Settled> {
    let mut pods = cluster.pending_pods();
    pods.sort_by_key(|pod| queue_order(pod));
    let mut progress = run_driver(scheduler, cluster, &pods, now, &mut on_first_attempt);
    let settled = pods.into_iter().filter_map(|pod| {
        let Progress { mut decision, decided_at, victims } = progress.remove(pod.key())?;
        if decided_at != cluster.tick() {
            refresh_message(scheduler, cluster, pod.key(), now, &mut decision);
        }
        Some(Settled { pod, decision, victims })
    });
    settled.collect()
}

fn run_driver(
    scheduler: &mut Scheduler,
    cluster: &mut Cluster,
    pods: &[Arc<Object>],
    now: i64,
    on_first_attempt: &mut dyn FnMut(),
) -> HashMap<Key, Progress> {
    let policies = scheduler.policies().clone();
    let mut driver =
        Driver::new(scheduler, cluster, Settings { takes_every_pod: true, is_paced: false, ..Settings::default() });
    driver.handle(Event::Time { uptime: Uptime::ZERO, unix_second: now });
    driver.handle(Event::Policies(policies));
    driver.handle(Event::Leading(true));
    driver.handle(Event::Synced(true));
    for pod in pods {
        driver.handle(Event::Watch(WatchEvent::Applied(Observed::unversioned(pod.clone()))));
    }

    let mut progress = HashMap::<Key, Progress>::default();
    let mut has_moved = true;
    while has_moved {
        let decided_at = driver.cluster().tick();
        has_moved = matches!(driver.step(), Step::Worked(_));
        while let Some(action) = driver.next_action() {
            has_moved = true;
            match action {
                Action::ReadPolicies(_) => driver.handle(Event::PoliciesRead),
                Action::Send(id, request) => answer(&mut driver, &request)
                    .into_iter()
                    .for_each(|answer| driver.handle(Event::Answered(id, answer))),
                Action::Report(Report::Decided { pod, decision, .. }) => {
                    let earlier = progress.remove(pod.key());
                    if earlier.is_none() {
                        on_first_attempt();
                    }
                    let mut victims = earlier.map(|earlier| earlier.victims).unwrap_or_default();
                    victims.extend(clear_node(&mut driver, &pod, &decision));
                    let decision = as_carried_out(driver.cluster(), pod.key(), *decision);
                    progress.insert(pod.key().clone(), Progress { decision, decided_at, victims });
                }
                Action::Report(_) => {}
            }
        }
    }
    progress
}

fn answer(driver: &mut Driver, request: &Request) -> Option<Answer> {
    match request {
        Request::Bind { .. } | Request::Event(_) => Some(Answer::Written(Ok(()))),
        Request::Status(_) => Some(Answer::Status(Ok(false))),
        Request::Evict { victims, .. } => {
            Some(Answer::Evicted(Evictions { deleted: victims.clone(), ..Evictions::default() }))
        }
        Request::WriteVolumes(..) | Request::UndoVolumes(..) => None,
        Request::ReserveClaims(_, writes) => {
            let held =
                writes.iter().filter_map(|write| driver.cluster().get(kind::RESOURCE_CLAIM, &write.effect.claim));
            for claim in Vec::from_iter(held.cloned()) {
                driver.handle(Event::Watch(WatchEvent::Applied(Observed::unversioned(claim))));
            }
            Some(Answer::Claims(vec![Ok(None); writes.len()]))
        }
        Request::ReleaseClaims(pod, releases) => Some(release_all(driver, pod, releases)),
        Request::Deallocate(pod, release) => Some(release_all(driver, pod, std::slice::from_ref(release))),
    }
}

fn release_all(driver: &mut Driver, pod: &Object, releases: &[ClaimRelease]) -> Answer {
    for ClaimRelease { claim, deallocates, deletes, .. } in releases {
        match deletes {
            true => driver.handle(Event::Watch(WatchEvent::Deleted(kind::RESOURCE_CLAIM.into(), claim.key().clone()))),
            false => release(driver, pod, claim.key(), deallocates.is_some()),
        }
    }
    Answer::Claims(vec![Ok(None); releases.len()])
}

/// Takes a pod out of a claim's consumers. With `deallocates`, the last one takes the allocation with it.
fn release(driver: &mut Driver, pod: &Object, claim: &Key, deallocates: bool) {
    let claim = driver.cluster().get(kind::RESOURCE_CLAIM, claim);
    if let Some(released) = claim.and_then(|claim| released(claim, pod, deallocates)) {
        driver.handle(Event::Watch(WatchEvent::Applied(Observed::unversioned(Arc::new(released)))));
    }
}

/// If the decision is to preempt, the victims leave, and so do the node's lesser pods that are terminating anyway.
/// Returns the victims.
fn clear_node(driver: &mut Driver, preemptor: &Object, decision: &Decision) -> Vec<Arc<Object>> {
    let Outcome::Pending(Pending { nomination: Nomination::Node { node, victims }, .. }) = &decision.outcome else {
        return Vec::new();
    };
    let cluster = driver.cluster();
    let residents =
        cluster.row_of(node).into_iter().flat_map(|row| cluster.residents(row)).map(|&slot| cluster.pod(slot));
    let finishing = residents.filter(|pod| pod.is_terminating() && pod.pod().priority < preemptor.pod().priority);
    for pod in Vec::from_iter(victims.iter().chain(finishing).cloned()) {
        driver.handle(Event::Watch(WatchEvent::Deleted(kind::POD.into(), pod.key().clone())));
        PodClaim::keys_of(&pod).for_each(|claim| release(driver, &pod, &claim, true));
    }
    victims.clone()
}

/// A placement whose effects could not be applied is none.
fn as_carried_out(cluster: &Cluster, pod: &Key, decision: Decision) -> Decision {
    decision.map(|outcome| match outcome {
        Outcome::Placed(placement) if cluster.get(kind::POD, pod).is_some_and(|pod| pod.is_pending()) => {
            let summary = format!("the effects of placing it on {} cannot be applied", placement.node);
            Outcome::Pending(Pending::new(PendingKind::PolicyFailed, summary, Wait::Edit))
        }
        outcome => outcome,
    })
}

/// A parked pod is not attempted again just because its counts of nodes have changed, but the result should be exact.
fn refresh_message(scheduler: &mut Scheduler, cluster: &mut Cluster, pod: &Key, now: i64, decision: &mut Decision) {
    let is_unschedulable = |decision: &Decision| {
        matches!(&decision.outcome, Outcome::Pending(pending)
            if pending.kind == PendingKind::Unschedulable && !matches!(pending.nomination, Nomination::Node { .. }))
    };
    if let Some(pod) = cluster.get(kind::POD, pod).filter(|_| is_unschedulable(decision)).cloned() {
        let fresh = scheduler.decide(cluster, &pod, now);
        if is_unschedulable(&fresh) {
            *decision = fresh;
        }
    }
}
