//! Carries out a preemption as kube-scheduler does: marks and deletes the victims, and nominates the pod.

use std::sync::Arc;

use serde_json::json;
use wasched_cluster::{Key, Object};

use super::Live;
use super::events::Event;
use super::pods::Phase;
use super::status::Notice;
use super::writer::{Done, Lane};
use crate::api::{Api, ApiError, pod_path, second_time};

impl Live {
    pub(super) fn preempt(&mut self, preemptor: &Arc<Object>, node: &str, mut victims: Vec<Arc<Object>>) {
        let pod = preemptor.key();
        let names = Vec::from_iter(victims.iter().map(|victim| victim.key().to_string())).join(",");
        tracing::info!(%pod, node, victims = names, "preempting");
        self.metrics.preemptions.inc();
        self.metrics.victims.observe(victims.len() as f64);

        let cluster = &self.mirror.cluster;
        let rivals = cluster.nominees().filter(|(row, _)| cluster.node(*row).name() == node).flat_map(|(_, pods)| pods);
        let lesser = rivals.map(|&slot| cluster.pod(slot)).filter(|it| it.pod().priority < preemptor.pod().priority);
        for rival in Vec::from_iter(lesser.map(|rival| rival.key().clone())) {
            self.nominate(&rival, None);
            if self.pods.get(&rival).is_some_and(|entry| entry.notice.is_none()) {
                self.notify(&rival, Notice::of_nomination());
            }
            self.queue.hurry(&rival);
        }
        self.nominate(pod, Some(node));

        victims.retain(|victim| {
            // A pod that only waits for its volumes loses its place, and not its life.
            let is_waiting = self.pods.get(victim.key()).is_some_and(|it| matches!(it.phase, Phase::Provisioning(_)));
            if is_waiting {
                self.give_up_provisioning(victim.key(), "its place went to a pod of higher priority");
            }
            !(is_waiting || victim.is_terminating() && victim.pod().preempted)
        });
        let (Some(entry), Some(writer)) = (self.pods.get_mut(pod), &mut self.writer) else { return };
        for victim in &victims {
            let (preemptor, victim) = (preemptor.clone(), victim.clone());
            writer.start(Lane::Placements, |api| async move {
                let result = evict(&api, &victim, &preemptor.pod().scheduler_name).await;
                Done::Eviction { preemptor, victim, result }
            });
        }
        entry.victims = victims;
    }

    /// Holds room for a queued pod, or stops doing so, from the next cycle on. Its next notice writes that.
    pub(super) fn nominate(&mut self, pod: &Key, node: Option<&str>) {
        if let Some(entry) = self.pods.get_mut(pod) {
            entry.nominate(node);
            self.mirror.cluster.apply(entry.unplaced());
        }
    }

    pub(super) fn follow_eviction(&mut self, preemptor: &Object, victim: &Object, result: Result<bool, ApiError>) {
        let pod = preemptor.key();
        match (result, &mut self.writer) {
            (Ok(true), Some(writer)) => {
                writer.record(Event::preempted(victim, preemptor, victim.node_name().unwrap_or_default()));
            }
            (Ok(_), _) => {}
            (Err(error), _) => {
                tracing::warn!(%pod, victim = %victim.key(), %error, "cannot evict; trying again");
                if let Some(entry) = self.pods.get_mut(pod).filter(|entry| matches!(entry.phase, Phase::Queued)) {
                    entry.victims.retain(|other| other.key() != victim.key());
                    self.queue.back_off(pod);
                }
            }
        }
    }
}

/// Returns whether this is what deleted the victim. Both requests name its UID, so a namesake is safe.
async fn evict(api: &Api, victim: &Object, scheduler: &str) -> Result<bool, ApiError> {
    let mark = json!({"metadata": {"uid": victim.uid()}, "status": {"conditions": [{
        "type": "DisruptionTarget",
        "status": "True",
        "reason": "PreemptionByScheduler",
        "message": format!("{scheduler}: preempting to accommodate a higher priority pod"),
        "lastTransitionTime": second_time(),
    }]}});
    match api.patch(&pod_path(victim.key(), "/status"), &mark).await {
        Err(error) if error.code == Some(404) => return Ok(false),
        answer => answer?,
    };
    if victim.is_terminating() {
        return Ok(false);
    }
    match api.delete(&pod_path(victim.key(), ""), &json!({"preconditions": {"uid": victim.uid()}})).await {
        Err(error) if error.code == Some(404) => Ok(false),
        answer => answer.map(|_| true),
    }
}
