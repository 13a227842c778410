//! Events about pods, worded as kube-scheduler's are.

use serde::Serialize;
use wasched_cluster::Object;
use wasched_driver::{PodEvent, WriteError};
use wasched_engine::shorten_message;

use crate::api::{Api, Pauses, micro_time};

/// The API server's limits.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 253;
const MAX_TRIES: u32 = 4;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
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
struct Reference<'a> {
    api_version: &'static str,
    kind: &'static str,
    namespace: &'a str,
    name: &'a str,
    uid: &'a str,
}

/// The event's name stays the same in each try, so a repeat cannot make two of it.
pub async fn post_event(api: &Api, event: &PodEvent, identity: &str) -> Result<(), WriteError> {
    let path = ["/apis/events.k8s.io/v1/namespaces/", event.pod().namespace(), "/events"].concat();
    let body = Event { reporting_instance: identity, ..Event::of(event) };
    let mut pauses = Pauses::default();
    loop {
        match api.post(&path, &body).await {
            Ok(_) => return Ok(()),
            Err(error) if error.is_stale() => return Ok(()),
            Err(error) if !error.is_refusal() && pauses.count() + 1 < MAX_TRIES => pauses.next().await,
            Err(error) => return Err(error.into()),
        }
    }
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
                Self { r#type: "Warning", ..Self::new(pod, "FailedScheduling", "Scheduling", message.clone()) }
            }
            PodEvent::Warning { pod, reason, message } => {
                Self { r#type: "Warning", ..Self::new(pod, reason, "Scheduling", message.clone()) }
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
        let suffix = format!(".{:x}", jiff::Timestamp::now().as_nanosecond());
        let stem = &pod.name()[..pod.name().floor_char_boundary(MAX_NAME_BYTES - suffix.len())];
        Self {
            metadata: Metadata { name: [stem.trim_end_matches(['-', '.']), &suffix].concat() },
            event_time: micro_time(),
            reporting_controller: &pod.pod().scheduler_name,
            reporting_instance: "",
            r#type: "Normal",
            reason,
            action,
            note: shorten_message(&note, MAX_NOTE_BYTES),
            regarding: Reference::to(pod),
            related: None,
        }
    }
}
