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
    /// What the Event names as its reporter.
    pub profile: String,
    /// The fields that change.
    pub status: Option<Value>,
    pub notice: Option<Notice>,
}

/// What an Event is to say.
pub struct Notice {
    pub told: Told,
    pub message: String,
}

/// What a group's last Event said.
#[derive(Clone, Copy, PartialEq)]
pub enum Told {
    /// With the digest of the reasons.
    Waiting(u64),
    Placed,
}

/// What came of a [`Write`].
pub struct Written {
    pub write: Write,
    /// Whether the PodGroup is no longer at the write's version.
    pub status: Result<bool, ApiError>,
    pub event: Result<(), ApiError>,
}

impl Write {
    pub async fn make(self, api: Api, identity: Arc<str>) -> Written {
        let status = self.patch_status(&api).await;
        let event = self.post_event(&api, &identity).await;
        Written { write: self, status, event }
    }

    /// A merge patch replaces whole lists, so it is conditional on the version that they were taken from.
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
        let Some(Notice { told, message }) = &self.notice else { return Ok(()) };
        let group = Reference {
            api_version: &self.api_version,
            kind: "PodGroup",
            namespace: &self.id.key.namespace,
            name: &self.id.key.name,
            uid: &self.uid,
        };
        let event = match told {
            Told::Placed => Event::about(group, &self.profile, "Scheduled", "Binding", message),
            Told::Waiting(_) => Event::about(group, &self.profile, "FailedScheduling", "Scheduling", message).warning(),
        };
        event.post(api, identity).await
    }
}
