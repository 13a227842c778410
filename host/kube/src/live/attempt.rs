//! Runs a cycle for one pod, and acts on its decision.

use std::time::{Duration, Instant};

use wasched_cluster::{Key, kind};
use wasched_engine::{Nomination, Outcome, Pending, PendingKind, Wait};

use super::bind::Placed;
use super::metrics::Ending;
use super::signature::sign;
use super::{Live, unix_second};

/// How soon a pod is looked at again when its turn comes before the watch has shown what was done about it.
const SETTLING_PAUSE: Duration = Duration::from_millis(50);
/// About what a condition and an event cost the API server, which all tenants share too.
const TELLING: Duration = Duration::from_millis(10);

/// Why a pod is parked.
pub struct Parked {
    /// `None` waits for an edit of the pod.
    pub wait: Option<Wait>,
    pub kind: PendingKind,
    pub profile: Box<str>,
    pub policies: Vec<String>,
}

impl Live {
    /// `pod` has just been popped.
    pub(super) fn attempt(&mut self, pod: &Key) {
        let (started, second, cluster) = (Instant::now(), unix_second(), &self.mirror.cluster);
        let (Some(entry), Some(object)) = (self.pods.get_mut(pod), cluster.get(kind::POD, pod).cloned()) else {
            return;
        };
        // Otherwise it would take the eviction for failed, and choose more victims.
        entry.victims.retain(|victim| {
            cluster.get(kind::POD, victim.key()).is_some_and(|now| now.uid() == victim.uid() && !now.is_terminating())
        });
        if entry.is_being_written || !entry.victims.is_empty() || self.storage.is_busy_for(pod) {
            return self.queue.delay(pod, started + SETTLING_PAUSE);
        }
        let is_gated = !object.pod().scheduling_gates.is_empty();
        self.queue.count_turn(pod, started, second, !is_gated);
        let profile = || object.pod().scheduler_name.clone();
        if is_gated || entry.seen.problem.is_some() {
            // The API server has given a gated pod its condition.
            if let Some(problem) = entry.seen.problem.clone() {
                self.tell(pod, Ending::Error, format!("wasched cannot read this pod: {problem}"), started);
            }
            let kind = if is_gated { PendingKind::Gated } else { PendingKind::Unsupported };
            return self.queue.park(pod, Parked { wait: None, kind, profile: profile(), policies: Vec::new() });
        }

        let spared = entry.preemptions.spared(started);
        let decision = self.scheduler.decide_sparing(cluster, &object, second, &spared);
        let time = started.elapsed();
        self.metrics.algorithm_seconds.observe(time.as_secs_f64());
        let node = match &decision.outcome {
            Outcome::Placed(placement) => Some(placement.node.as_str()),
            Outcome::Pending(_) => None,
        };
        self.feed.report(&object, node, &decision);
        match decision.outcome {
            Outcome::Placed(mut placement) => {
                self.queue.charge(&pod.namespace, decision.tenant_time, started);
                sign(&object, &mut placement);
                self.place(&object, Placed { placement, judged: object.clone(), started, failure: None });
            }
            Outcome::Pending(Pending { kind, message, policies, nomination, wait, .. }) => {
                // A tenant can make such cycles, and new messages, recur at will, even if its answers are reused.
                let is_tenants_doing = policies.iter().any(|name| name.contains('/'));
                let is_news = entry.told.as_ref().is_none_or(|(told, _)| *told != message);
                let whole = time + TELLING * is_news.into();
                self.queue.charge(&pod.namespace, if is_tenants_doing { whole } else { decision.tenant_time }, started);
                match nomination {
                    Nomination::Keep => {}
                    Nomination::Clear => self.nominate(pod, None),
                    Nomination::Node { node, victims } => self.preempt(&object, &node, victims),
                }
                let ending = if kind == PendingKind::Unschedulable { Ending::Unschedulable } else { Ending::Error };
                self.tell(pod, ending, message, started);
                if wait.needs_only_backoff() {
                    self.queue.back_off(pod);
                } else {
                    self.queue.park(pod, Parked { wait: Some(wait), kind, profile: profile(), policies });
                }
            }
        }
    }
}
