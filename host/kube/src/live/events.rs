//! Events about pods, worded as kube-scheduler's are.

use std::sync::Arc;

use serde::Serialize;
use wasched_cluster::Object;

use crate::api::{Api, ApiError, Pauses, micro_time};

/// The API server's limits.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_NAME_BYTES: usize = 253;
const MAX_TRIES: u32 = 4;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    metadata: Metadata,
    event_time: String,
    reporting_controller: Box<str>,
    pub reporting_instance: Arc<str>,
    r#type: &'static str,
    reason: &'static str,
    action: &'static str,
    note: String,
    regarding: Reference,
    #[serde(skip_serializing_if = "Option::is_none")]
    related: Option<Reference>,
}

#[derive(Serialize)]
struct Metadata {
    name: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reference {
    api_version: &'static str,
    kind: &'static str,
    namespace: Arc<str>,
    name: Arc<str>,
    uid: String,
}

impl Reference {
    fn to(pod: &Object) -> Self {
        let key = pod.key().clone();
        Self { api_version: "v1", kind: "Pod", namespace: key.namespace, name: key.name, uid: pod.uid().to_owned() }
    }
}

impl Event {
    pub fn scheduled(pod: &Object, node: &str) -> Self {
        Self::new(pod, "Scheduled", "Binding", format!("Successfully assigned {} to {node}", pod.key()))
    }

    pub fn failed(pod: &Object, message: &str) -> Self {
        Self { r#type: "Warning", ..Self::new(pod, "FailedScheduling", "Scheduling", message.to_owned()) }
    }

    pub fn preempted(victim: &Object, preemptor: &Object, node: &str) -> Self {
        let note = format!("Preempted by pod {} on node {node}", preemptor.uid());
        Self {
            reporting_controller: preemptor.pod().scheduler_name.clone(),
            related: Some(Reference::to(preemptor)),
            ..Self::new(victim, "Preempted", "Preempting", note)
        }
    }

    fn new(pod: &Object, reason: &'static str, action: &'static str, mut note: String) -> Self {
        if note.len() > MAX_NOTE_BYTES {
            note.replace_range(note.floor_char_boundary(MAX_NOTE_BYTES - " ...".len()).., " ...");
        }
        let suffix = format!(".{:x}", jiff::Timestamp::now().as_nanosecond());
        let stem = &pod.name()[..pod.name().floor_char_boundary(MAX_NAME_BYTES - suffix.len())];
        Self {
            metadata: Metadata { name: [stem.trim_end_matches(['-', '.']), &suffix].concat() },
            event_time: micro_time(),
            reporting_controller: pod.pod().scheduler_name.clone(),
            reporting_instance: Arc::default(),
            r#type: "Normal",
            reason,
            action,
            note,
            regarding: Reference::to(pod),
            related: None,
        }
    }

    pub fn namespace(&self) -> &Arc<str> {
        &self.regarding.namespace
    }

    /// Its name stays the same, so a repeat cannot make two of it.
    pub async fn write(self, api: Api) -> Result<(), ApiError> {
        let path = ["/apis/events.k8s.io/v1/namespaces/", &self.regarding.namespace, "/events"].concat();
        let mut pauses = Pauses::default();
        loop {
            match api.post(&path, &self).await {
                Err(error) if error.is_stale() => return Ok(()),
                Err(error) if !error.is_refusal() && pauses.count() + 1 < MAX_TRIES => pauses.next().await,
                answer => return answer.map(drop),
            }
        }
    }
}
