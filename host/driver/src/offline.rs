//! Runs the driver against a snapshot, until nothing more moves.
//!
//! This adapter stands in for a cluster in which no time passes. Writes succeed at once, and victims leave and free
//! their devices at once. Volumes and binding conditions never become ready and never time out, so their pods stay
//! assumed on their nodes. Between runs the caller may change the snapshot, as the simulated controllers do to take a
//! rollout's next step.

use std::sync::Arc;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Key, Object, PodClaim, Store, Tick, kind, released};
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
    /// The pod's last decision.
    pub decision: Decision,
    /// The pods that were evicted for this one. They are gone from the cluster.
    pub victims: Vec<Arc<Object>>,
}

/// What is known of a pod that the driver has been given.
struct Progress {
    pod: Arc<Object>,
    /// The pod's last decision, and the cluster's tick at that time. `None` before its first turn, and once it is
    /// deleted.
    decided: Option<(Decision, Tick)>,
    victims: Vec<Arc<Object>>,
}

/// A driver on a snapshot. Between runs the snapshot may be changed through [`Store`], and only the pods that a change
/// may help are tried again.
pub struct Offline<'a> {
    driver: Driver<'a>,
    /// The pods, in the order in which they were given to the driver.
    pods: Vec<Progress>,
    /// Each pod's index in `pods`.
    positions: HashMap<Key, usize>,
    /// The victims that have not been [taken](Self::take_evicted).
    evicted: Vec<Arc<Object>>,
}

impl<'a> Offline<'a> {
    /// Makes a driver with an empty queue. `now` is in seconds since 1970.
    pub fn new(scheduler: &'a mut Scheduler, cluster: &'a mut Cluster, now: i64) -> Self {
        let policies = scheduler.policies().clone();
        let settings = Settings { takes_every_pod: true, is_paced: false, ..Settings::default() };
        let mut driver = Driver::new(scheduler, cluster, settings);
        driver.handle(Event::Time { uptime: Uptime::ZERO, unix_second: now });
        driver.handle(Event::Policies(policies));
        driver.handle(Event::Leading(true));
        driver.handle(Event::Synced(true));
        Self { driver, pods: Vec::new(), positions: HashMap::default(), evicted: Vec::new() }
    }

    /// Queues the cluster's pending pods that are not queued yet, in [`queue_order`] and then in order of arrival.
    pub fn enqueue_pending(&mut self) {
        let mut pods = self.cluster().pending_pods();
        pods.retain(|pod| !self.positions.contains_key(pod.key()));
        pods.sort_by_key(|pod| queue_order(pod));
        for pod in pods {
            self.put(pod);
        }
        self.driver.look_for_partly_bound_gangs();
    }

    /// Runs until nothing more moves. `on_decided` gets each pod with its decision, and whether that is its first.
    pub fn run(&mut self, mut on_decided: impl FnMut(&Object, &Decision, bool)) {
        let mut has_moved = true;
        while has_moved {
            let decided_at = self.cluster().tick();
            has_moved = matches!(self.driver.step(), Step::Worked(_));
            while let Some(action) = self.driver.next_action() {
                has_moved = true;
                match action {
                    Action::ReadPolicies(_) => self.driver.handle(Event::PoliciesRead),
                    Action::Send(id, request) => {
                        let answer = answer(&mut self.driver, &request);
                        if let Some(answer) = answer {
                            self.driver.handle(Event::Answered(id, answer));
                        }
                    }
                    Action::Report(Report::Decided { pod, decision, .. }) => {
                        let victims = clear_node(&mut self.driver, &pod, &decision);
                        let decision = as_carried_out(self.cluster(), pod.key(), *decision);
                        self.evicted.extend_from_slice(&victims);
                        let progress = self.progress_of(&pod);
                        on_decided(&pod, &decision, progress.decided.is_none());
                        progress.decided = Some((decision, decided_at));
                        progress.victims.extend(victims);
                    }
                    Action::Report(_) => {}
                }
            }
        }
    }

    /// The pods that have been preempted since the last call.
    pub fn take_evicted(&mut self) -> Vec<Arc<Object>> {
        std::mem::take(&mut self.evicted)
    }

    /// What became of each pod that had a turn, and that was not deleted through [`Store`].
    pub fn finish(self) -> Vec<Settled> {
        let now = self.driver.unix_second();
        let (scheduler, cluster) = self.driver.into_parts();
        let settled = self.pods.into_iter().filter_map(|Progress { pod, decided, victims }| {
            let (mut decision, decided_at) = decided?;
            if decided_at != cluster.tick() {
                refresh_message(scheduler, cluster, pod.key(), now, &mut decision);
            }
            Some(Settled { pod, decision, victims })
        });
        settled.collect()
    }

    fn progress_of(&mut self, pod: &Arc<Object>) -> &mut Progress {
        let position = *self.positions.entry(pod.key().clone()).or_insert(self.pods.len());
        if position == self.pods.len() {
            self.pods.push(Progress { pod: pod.clone(), decided: None, victims: Vec::new() });
        }
        &mut self.pods[position]
    }
}

impl Store for Offline<'_> {
    fn cluster(&self) -> &Cluster {
        self.driver.cluster()
    }

    /// A pending pod joins the queue.
    fn put(&mut self, object: Arc<Object>) {
        if object.is_pending() {
            self.progress_of(&object).pod = object.clone();
        }
        self.driver.handle(Event::Watch(WatchEvent::Applied(Observed::unversioned(object))));
    }

    fn delete(&mut self, kind: &str, key: &Key) {
        if let Some(&position) = self.positions.get(key).filter(|_| kind == kind::POD) {
            self.pods[position].decided = None;
        }
        self.driver.handle(Event::Watch(WatchEvent::Deleted(kind.into(), key.clone())));
    }
}

/// Plays the API server's part for one request. Writes to volumes are never answered.
fn answer(driver: &mut Driver, request: &Request) -> Option<Answer> {
    match request {
        Request::Bind { .. } | Request::Event(_) => Some(Answer::Written(Ok(()))),
        Request::Status(_) => Some(Answer::Status(Ok(false))),
        Request::Evict { victims, .. } => {
            Some(Answer::Evicted(Evictions { deleted: victims.clone(), ..Evictions::default() }))
        }
        Request::WriteVolumes(..) | Request::UndoVolumes(..) => None,
        Request::ReserveClaims(_, writes) => {
            let assumed =
                writes.iter().filter_map(|write| driver.cluster().get(kind::RESOURCE_CLAIM, &write.effect.claim));
            for claim in Vec::from_iter(assumed.cloned()) {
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
        if *deletes {
            driver.handle(Event::Watch(WatchEvent::Deleted(kind::RESOURCE_CLAIM.into(), claim.key().clone())));
        } else {
            release(driver, pod, claim.key(), deallocates.is_some());
        }
    }
    Answer::Claims(vec![Ok(None); releases.len()])
}

/// Removes a pod from a claim's consumers. With `deallocates`, removing the last consumer clears the allocation too.
fn release(driver: &mut Driver, pod: &Object, claim: &Key, deallocates: bool) {
    let claim = driver.cluster().get(kind::RESOURCE_CLAIM, claim);
    if let Some(released) = claim.and_then(|claim| released(claim, pod, deallocates)) {
        driver.handle(Event::Watch(WatchEvent::Applied(Observed::unversioned(Arc::new(released)))));
    }
}

/// If the decision is to preempt, deletes the victims, and the node's terminating pods of lower priority. Returns the
/// victims.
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
        for claim in PodClaim::keys_of(&pod) {
            release(driver, &pod, &claim, true);
        }
    }
    victims.clone()
}

/// Turns a placement into a pending outcome if the driver could not apply its effects.
fn as_carried_out(cluster: &Cluster, pod: &Key, decision: Decision) -> Decision {
    decision.map(|outcome| match outcome {
        Outcome::Placed(placement) if cluster.get(kind::POD, pod).is_some_and(|pod| pod.is_pending()) => {
            let summary = format!("the effects of placing it on {} cannot be applied", placement.node);
            Outcome::Pending(Pending::new(PendingKind::PolicyFailed, summary, Wait::Edit))
        }
        outcome => outcome,
    })
}

/// Recomputes an unschedulable pod's message. A parked pod is not attempted again when only its counts of nodes change,
/// but the final result should be exact.
fn refresh_message(scheduler: &mut Scheduler, cluster: &mut Cluster, pod: &Key, now: i64, decision: &mut Decision) {
    let is_unschedulable = |decision: &Decision| {
        matches!(&decision.outcome, Outcome::Pending(pending)
            if pending.kind == PendingKind::Unschedulable && !matches!(pending.nomination, Nomination::Node { .. }))
    };
    if let Some(pod) = cluster.get(kind::POD, pod).filter(|_| is_unschedulable(decision)).cloned() {
        let fresh = scheduler.decide(cluster, &pod, now);
        if is_unschedulable(&fresh) {
            *decision = Decision { passed_over: decision.passed_over.take(), ..fresh };
        }
    }
}
