//! From a placement to a bound pod.
//!
//! A binding is conditional on the version of the pod that was judged. So the first other version that the watch shows
//! settles it for good: either the pod has its node, or that request can never succeed. The room stays taken until
//! then, whatever the answer was. When the answer leaves doubt, a write of the pod's status forces such a version.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use wasched_cluster::{Effect, Key, Object};
use wasched_engine::{Placement, assume};

use super::Live;
use super::events::Event;
use super::metrics::Ending;
use super::pods::Phase;
use super::status::Notice;
use super::writer::Done;
use crate::api::{ApiError, pod_path, to_bytes};

/// A placement that is assumed.
pub struct Placed {
    pub placement: Placement,
    /// The pod as it was judged.
    pub judged: Arc<Object>,
    /// When its attempt began.
    pub started: Instant,
    /// An answer to the binding that leaves its fate in doubt.
    pub failure: Option<ApiError>,
}

#[derive(Serialize)]
struct Binding<'a> {
    metadata: Metadata<'a>,
    target: Target<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    name: &'a str,
    uid: &'a str,
    resource_version: &'a str,
    /// The API server copies these to the pod, in the same write as its node.
    annotations: BTreeMap<&'a str, &'a str>,
}

#[derive(Serialize)]
struct Target<'a> {
    name: &'a str,
}

impl Live {
    pub(super) fn place(&mut self, object: &Object, placed: Placed) {
        let (pod, cluster) = (object.key(), &mut self.mirror.cluster);
        let before = self.storage.targets(cluster, &placed.placement);
        if let Err(error) = assume(cluster, object, &placed.placement) {
            let message = format!("the effects of placing it on {} cannot be applied: {error}", placed.placement.node);
            return self.fail(pod, wasched_sandbox::printable(&message), placed.started);
        }
        self.pods.get_mut(pod).into_iter().for_each(|entry| entry.notice = None);
        if before.is_empty() { self.bind(pod, placed) } else { self.provision(pod, placed, before) }
    }

    pub(super) fn bind(&mut self, pod: &Key, placed: Placed) {
        let (Some(entry), Some(writer)) = (self.pods.get_mut(pod), &mut self.writer) else { return };
        let annotations = placed.placement.effects.iter().filter_map(|effect| match effect {
            Effect::AnnotatePod { key, value } => Some((key.as_str(), value.as_str())),
            _ => None,
        });
        let (pod, version, uid) = (pod.clone(), entry.seen.version.clone(), entry.seen.object.uid());
        let body = to_bytes(&Binding {
            metadata: Metadata { name: &pod.name, uid, resource_version: &version, annotations: annotations.collect() },
            target: Target { name: &placed.placement.node },
        });
        writer.queue_placement(entry.seen.object.key(), entry.seen.object.pod().priority, |api| async move {
            let result = api.post_bytes(&pod_path(&pod, "/binding"), body).await.map(drop);
            Done::Binding { pod, version, result }
        });
        entry.phase = Phase::Binding(Box::new(placed));
        self.unconfirmed += 1;
    }

    pub(super) fn follow_binding(&mut self, pod: &Key, version: &str, result: Result<(), ApiError>) {
        let entry = self.pods.get_mut(pod).filter(|entry| *entry.seen.version == *version);
        let (Err(error), Some(Phase::Binding(placed))) = (result, entry.map(|entry| &mut entry.phase)) else { return };
        let (message, is_refusal) = (rejection(&placed.placement, &error), error.is_refusal());
        placed.failure = Some(error);
        if is_refusal { self.binding_is_void(pod) } else { self.notify(pod, Notice::fence(message)) }
    }

    /// It is now certain that the pod was not bound, and will not be by the request that was sent.
    pub(super) fn binding_is_void(&mut self, pod: &Key) {
        let Some(entry) = self.pods.get_mut(pod) else { return };
        let Phase::Binding(placed) = std::mem::replace(&mut entry.phase, Phase::Queued) else { return };
        self.unconfirmed -= 1;
        entry.notice = None;
        self.mirror.cluster.apply(entry.unplaced());
        let was_fenced = |message: &str| entry.seen.unscheduled.as_ref().is_some_and(|now| now.message == message);
        match placed.failure.map(|error| (rejection(&placed.placement, &error), error.is_stale())) {
            Some((message, is_stale)) if !is_stale || was_fenced(&message) => self.fail(pod, message, placed.started),
            // Somebody wrote to the pod while it was being judged.
            _ => {
                self.queue.back_off(pod);
                self.queue.hurry(pod);
            }
        }
    }

    /// Ends an attempt whose placement came to nothing. The pod must be queued, and off its node.
    pub(super) fn fail(&mut self, pod: &Key, message: String, started: Instant) {
        if self.pods.get(pod).is_some_and(|entry| entry.told.as_ref().is_none_or(|(told, _)| *told != message)) {
            tracing::warn!(%pod, error = message, "a placement was undone");
        }
        self.tell(pod, Ending::Error, message, started);
        self.queue.back_off(pod);
    }

    /// The watch has shown the pod on its node.
    pub(super) fn confirm(&mut self, object: &Object, Placed { placement, started, .. }: &Placed, since: Instant) {
        let (pod, attempts) = (object.key(), self.queue.attempts(object.key()));
        tracing::debug!(%pod, node = placement.node, feasible = placement.feasible, attempts, "scheduled");
        self.metrics.count_attempt(&object.pod().scheduler_name, Ending::Scheduled, started.elapsed());
        self.metrics.count_pod(attempts, since.elapsed());
        if let Some(writer) = &mut self.writer {
            writer.queue_event(Event::scheduled(object, &placement.node));
        }
    }
}

fn rejection(placement: &Placement, error: &ApiError) -> String {
    format!("binding to {} failed: {error}", placement.node)
}
