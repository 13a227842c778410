//! Tells a pod why it waits: its `PodScheduled` condition, its nomination, and a `FailedScheduling` event.
//!
//! Each write is conditional on the pod's version, so none can land on a pod that has been bound since.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use wasched_cluster::Key;

use super::Live;
use super::events::Event;
use super::metrics::Ending;
use super::pods::{Entry, Phase};
use super::writer::Done;
use crate::api::{Api, ApiError, pod_path, second_time, version_of};
use crate::mirror::Unscheduled;

/// Events last an hour, so a pod that waits for longer is told again.
const EVENT_INTERVAL: Duration = Duration::from_secs(30 * 60);
/// After these, the pod's next attempt is its next chance.
const MAX_TRIES: u32 = 8;
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// A status that is yet to be written.
pub struct Notice {
    /// `None` leaves the condition as it is.
    condition: Option<Unscheduled>,
    /// It has to make a new version, so that a binding which is conditional on the old one can no longer happen.
    is_fence: bool,
    tries: u32,
}

impl Notice {
    fn new(ending: Ending, message: String) -> Self {
        // Autoscalers add nodes for the first of these reasons, and nodes would not cure an error.
        let reason = if ending == Ending::Unschedulable { "Unschedulable" } else { "SchedulerError" };
        Self { condition: Some(Unscheduled { reason: reason.into(), message }), is_fence: false, tries: 0 }
    }

    pub fn fence(message: String) -> Self {
        Self { is_fence: true, ..Self::new(Ending::Error, message) }
    }

    pub fn of_nomination() -> Self {
        Self { condition: None, is_fence: false, tries: 0 }
    }

    /// `None` if the pod is already as it should be.
    fn patch(&self, entry: &Entry) -> Option<Value> {
        let (mut status, old) = (serde_json::Map::new(), entry.seen.unscheduled.as_deref());
        if let Some(new) = self.condition.as_ref().filter(|new| self.is_fence || old != Some(new)) {
            let now = second_time();
            let mut condition =
                json!({"type": "PodScheduled", "status": "False", "reason": new.reason, "message": new.message});
            if self.is_fence {
                condition["lastProbeTime"] = now.clone().into();
            }
            if old.is_none() {
                condition["lastTransitionTime"] = now.into();
            }
            status.insert("conditions".into(), json!([condition]));
        }
        if let Some(node) = &entry.nomination {
            status.insert("nominatedNodeName".into(), node.as_deref().into());
        }
        (!status.is_empty()).then(|| json!({"metadata": {"resourceVersion": entry.seen.version}, "status": status}))
    }
}

impl Live {
    /// Records an attempt that left the pod without a node.
    pub(super) fn tell(&mut self, pod: &Key, ending: Ending, message: String, started: Instant) {
        let (Some(entry), Some(writer)) = (self.pods.get_mut(pod), &mut self.writer) else { return };
        self.metrics.count_attempt(&entry.seen.object.pod().scheduler_name, ending, started.elapsed());
        tracing::debug!(%pod, reason = message, "not scheduled");
        if entry.told.as_ref().is_none_or(|(told, when)| *told != message || when.elapsed() > EVENT_INTERVAL) {
            writer.queue_event(Event::failed(&entry.seen.object, &message));
            entry.told = Some((message.clone(), Instant::now()));
        }
        self.notify(pod, Notice::new(ending, message));
    }

    /// Replaces any notice of the pod's that has not been sent.
    pub(super) fn notify(&mut self, pod: &Key, notice: Notice) {
        let (Some(entry), Some(writer)) = (self.pods.get_mut(pod), &mut self.writer) else { return };
        // Room hangs on these, so they do not wait behind a flood of refusals.
        let is_urgent = notice.is_fence || entry.nomination.is_some();
        let was_queued = entry.notice.replace(notice).is_some();
        if is_urgent || !was_queued {
            writer.queue_status(pod, is_urgent);
        }
    }

    /// Starts the requests that there is room for.
    pub(super) fn send(&mut self) {
        let Some(writer) = &mut self.writer else { return };
        writer.send(|api, pod| {
            let entry = self.pods.get_mut(&pod).filter(|entry| !entry.is_being_written)?;
            let notice = entry.notice.take()?;
            let patch = notice.patch(entry)?;
            entry.is_being_written = true;
            let version = entry.seen.version.clone();
            Some(async move {
                let result = write(&api, &pod, &patch).await.map(|new| new != *version);
                if !matches!(result, Ok(true)) && (notice.is_fence || notice.tries > 0) {
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
                Done::Status { pod, version, notice, result }
            })
        });
    }

    pub(super) fn follow_status(
        &mut self,
        pod: &Key,
        version: &str,
        mut notice: Notice,
        result: Result<bool, ApiError>,
    ) {
        let (Some(entry), Some(writer)) = (self.pods.get_mut(pod), &mut self.writer) else { return };
        match &result {
            // The pod stays as being written until the watch shows that version.
            Ok(true) => return,
            Err(error) if !error.is_stale() => writer.complain("cannot write the status of pods", error),
            _ => {}
        }
        let is_current = *entry.seen.version == *version;
        entry.is_being_written &= !is_current;
        notice.tries = notice.tries.saturating_add(1);
        let told = entry.told.as_ref().map(|(message, _)| message);
        let is_latest = notice.condition.as_ref().is_none_or(|condition| Some(&condition.message) == told);
        let is_still_wanted = match entry.phase {
            Phase::Binding(_) => notice.is_fence && is_current,
            Phase::Queued => is_latest && !notice.is_fence && result.is_err() && notice.tries < MAX_TRIES,
            Phase::Provisioning(_) => false,
        };
        if let Some(notice) = entry.notice.take().or(is_still_wanted.then_some(notice)) {
            self.notify(pod, notice);
        }
    }
}

/// Returns the pod's version afterwards.
async fn write(api: &Api, pod: &Key, patch: &Value) -> Result<String, ApiError> {
    version_of(&api.patch(&pod_path(pod, "/status"), patch).await?)
}
