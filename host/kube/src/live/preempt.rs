//! Carries out a preemption as kube-scheduler does: marks and deletes the victims, and nominates the pod.

use std::sync::Arc;
use std::time::Instant;

use wasched_cluster::{Key, Object, kind};

use super::Live;
use super::events::Event;
use super::evict::{Evictions, evict_all, is_denial};
use super::pods::Phase;
use super::status::Notice;
use super::writer::Done;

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
        if victims.is_empty() {
            return;
        }
        entry.preemptions.begin(node, Instant::now());
        entry.victims = victims.clone();
        let node = node.to_owned();
        let preemptor = preemptor.clone();
        writer.queue_placement(pod, preemptor.pod().priority, |api| async move {
            let evictions = evict_all(api, preemptor.pod().scheduler_name.clone(), node, victims).await;
            Done::Evictions { preemptor, evictions }
        });
    }

    /// Holds room for a queued pod, or stops doing so, from the next cycle on. Its next notice writes that.
    pub(super) fn nominate(&mut self, pod: &Key, node: Option<&str>) {
        if let Some(entry) = self.pods.get_mut(pod) {
            entry.nominate(node);
            self.mirror.cluster.apply(entry.unplaced());
        }
    }

    pub(super) fn follow_evictions(&mut self, preemptor: &Object, evictions: Evictions) {
        let Evictions { node, deleted, failed, untouched } = evictions;
        let pod = preemptor.key();
        let Some(writer) = &mut self.writer else { return };
        for victim in &deleted {
            writer.queue_event(Event::preempted(victim, preemptor, &node));
        }
        for (victim, error) in &failed {
            let next = if is_denial(error) { "trying other nodes" } else { "trying again" };
            tracing::warn!(%pod, victim = %victim.key(), %error, "cannot evict; {next}");
        }
        let Some(entry) = self.pods.get_mut(pod).filter(|entry| entry.seen.object.uid() == preemptor.uid()) else {
            return;
        };
        // A deletion that got no clear answer may have happened. The watch shows whether it has.
        let cluster = &self.mirror.cluster;
        let has_left = |victim: &Object| {
            cluster.get(kind::POD, victim.key()).is_none_or(|now| now.uid() != victim.uid() || now.is_terminating())
        };
        if deleted.is_empty() && !failed.iter().any(|(victim, _)| has_left(victim)) {
            entry.preemptions.cancel(&node);
        }
        if failed.iter().any(|(_, error)| is_denial(error)) {
            entry.preemptions.refused(&node, Instant::now());
        }
        if !failed.is_empty() {
            let staying = Vec::from_iter(failed.iter().map(|(victim, _)| victim).chain(&untouched));
            entry.victims.retain(|victim| staying.iter().all(|other| other.key() != victim.key()));
            if matches!(entry.phase, Phase::Queued) {
                self.queue.back_off(pod);
            }
        }
    }
}
