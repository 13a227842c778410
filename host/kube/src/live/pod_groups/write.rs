//! The requests that write one PodGroup's status, and post an Event about it.

use std::sync::Arc;

use serde_json::{Value, json};

use super::id::GroupId;
use crate::api::{Api, ApiError, version_of};
use crate::dialect::Dialect;
use crate::discovery::root;
use crate::live::events::{Event, Reference};

pub struct Write {
    pub id: GroupId,
    pub api_version: String,
    pub uid: String,
    /// The `resourceVersion` that `status` was made for.
    pub version: Arc<str>,
    /// The Event's `reportingController`.
    pub profile: String,
    /// The fields of the status that change.
    pub status: Option<Value>,
    pub new_event: Option<GroupEvent>,
}

/// An Event that is to be posted about a group.
pub struct GroupEvent {
    pub kind: EventKind,
    pub message: String,
}

/// The gist of an Event, by which a repeat is recognised.
#[derive(Clone, Copy, PartialEq)]
pub enum EventKind {
    /// The group waits. This holds a digest of the reasons.
    Waiting(u64),
    Placed,
}

/// The outcome of a [`Write`].
pub struct WriteResult {
    pub write: Write,
    /// Whether the PodGroup is no longer at the write's version.
    pub status: Result<bool, ApiError>,
    pub event: Result<(), ApiError>,
}

impl Write {
    pub async fn make(self, api: Api, identity: Arc<str>) -> WriteResult {
        let status = self.patch_status(&api).await;
        let event = self.post_event(&api, &identity).await;
        WriteResult { write: self, status, event }
    }

    /// Patches the status. A merge patch replaces whole lists, so it is conditional on the version that the lists came
    /// from.
    async fn patch_status(&self, api: &Api) -> Result<bool, ApiError> {
        let Some(status) = &self.status else { return Ok(false) };
        let GroupId { dialect, key } = &self.id;
        let subresource = if *dialect == Dialect::Volcano { "" } else { "/status" };
        let path =
            format!("{}/namespaces/{}/podgroups/{}{subresource}", root(&self.api_version), key.namespace, key.name);
        let patch = json!({"metadata": {"resourceVersion": self.version}, "status": status});
        match api.merge_patch(&path, &patch).await {
            Ok(answer) => Ok(version_of(&answer)? != *self.version),
            Err(error) if error.is_stale() => Ok(true),
            Err(error) => Err(error),
        }
    }

    async fn post_event(&self, api: &Api, identity: &str) -> Result<(), ApiError> {
        let Some(GroupEvent { kind, message }) = &self.new_event else { return Ok(()) };
        let group = Reference {
            api_version: &self.api_version,
            kind: "PodGroup",
            namespace: &self.id.key.namespace,
            name: &self.id.key.name,
            uid: &self.uid,
        };
        let event = match kind {
            EventKind::Placed => Event::about(group, &self.profile, "Scheduled", "Binding", message),
            EventKind::Waiting(_) => {
                Event::about(group, &self.profile, "FailedScheduling", "Scheduling", message).warning()
            }
        };
        event.post(api, identity).await
    }
}
