//! Posts Kubernetes Events about pods and PodGroups, worded as kube-scheduler's are.

use serde::Serialize;
use wasched_cluster::Object;
use wasched_driver::{PodEvent, WriteError};
use wasched_engine::shorten_message;

use crate::api::{Api, ApiError, now_as_micro_time};
use crate::retry::RetryBackoff;

/// The API server's limits on an Event's note and name.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 253;
const MAX_TRIES: u32 = 4;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event<'a> {
    metadata: Metadata,
    event_time: String,
    reporting_controller: &'a str,
    reporting_instance: &'a str,
    r#type: &'static str,
    reason: &'static str,
    action: &'static str,
    note: String,
    regarding: Reference<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    related: Option<Reference<'a>>,
}

#[derive(Serialize)]
struct Metadata {
    name: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference<'a> {
    pub api_version: &'a str,
    pub kind: &'static str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
}

pub async fn post_event(api: &Api, event: &PodEvent, identity: &str) -> Result<(), WriteError> {
    Ok(Event::of(event).post(api, identity).await?)
}

impl<'a> Reference<'a> {
    fn to(pod: &'a Object) -> Self {
        Self { api_version: "v1", kind: "Pod", namespace: pod.namespace(), name: pod.name(), uid: pod.uid() }
    }
}

impl<'a> Event<'a> {
    fn of(event: &'a PodEvent) -> Self {
        match event {
            PodEvent::Scheduled { pod, node } => {
                Self::new(pod, "Scheduled", "Binding", format!("Successfully assigned {} to {node}", pod.key()))
            }
            PodEvent::FailedScheduling { pod, message } => {
                Self::new(pod, "FailedScheduling", "Scheduling", message.clone()).warning()
            }
            PodEvent::Warning { pod, reason, message } => {
                Self::new(pod, reason, "Scheduling", message.clone()).warning()
            }
            PodEvent::Preempted { victim, preemptor, node } => Self {
                reporting_controller: &preemptor.pod().scheduler_name,
                related: Some(Reference::to(preemptor)),
                ..Self::new(
                    victim,
                    "Preempted",
                    "Preempting",
                    format!("Preempted by pod {} on node {node}", preemptor.uid()),
                )
            },
        }
    }

    fn new(pod: &'a Object, reason: &'static str, action: &'static str, note: String) -> Self {
        Self::about(Reference::to(pod), &pod.pod().scheduler_name, reason, action, &note)
    }

    pub fn about(
        object: Reference<'a>,
        profile: &'a str,
        reason: &'static str,
        action: &'static str,
        note: &str,
    ) -> Self {
        let suffix = format!(".{:x}", jiff::Timestamp::now().as_nanosecond());
        let stem = &object.name[..object.name.floor_char_boundary(MAX_NAME_BYTES - suffix.len())];
        Self {
            metadata: Metadata { name: [stem.trim_end_matches(['-', '.']), &suffix].concat() },
            event_time: now_as_micro_time(),
            reporting_controller: profile,
            reporting_instance: "",
            r#type: "Normal",
            reason,
            action,
            note: shorten_message(note, MAX_NOTE_BYTES),
            regarding: object,
            related: None,
        }
    }

    pub fn warning(self) -> Self {
        Self { r#type: "Warning", ..self }
    }

    /// Posts the event. Every try uses the same name, so a retry cannot create a duplicate.
    pub async fn post(self, api: &Api, identity: &'a str) -> Result<(), ApiError> {
        let path = ["/apis/events.k8s.io/v1/namespaces/", self.regarding.namespace, "/events"].concat();
        let body = Self { reporting_instance: identity, ..self };
        let mut backoff = RetryBackoff::default();
        loop {
            match api.post(&path, &body).await {
                Ok(_) => return Ok(()),
                Err(error) if error.is_stale() => return Ok(()),
                Err(error) if !error.is_refusal() && backoff.retries() + 1 < MAX_TRIES => backoff.wait().await,
                Err(error) => return Err(error),
            }
        }
    }
}
