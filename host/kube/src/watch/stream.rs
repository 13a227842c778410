//! One watch request, and the events in its answer.
//!
//! Events are decoded on the caller's thread: each is small, and waking another thread would cost as much as decoding.

use bytes::{Buf, Bytes};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::decode::{Decode, ObjectMeta};
use super::resource::Resource;
use crate::api::{Api, ApiError, JSON, escape};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

pub enum Event<T> {
    Added(T),
    Modified(T),
    Deleted(ObjectMeta),
    Bookmark(ObjectMeta),
}

impl<T: Decode> Event<T> {
    /// The `resourceVersion` from which a watch would resume after this event.
    pub fn resource_version(&self) -> &str {
        match self {
            Self::Added(object) | Self::Modified(object) => object.resource_version(),
            Self::Deleted(metadata) | Self::Bookmark(metadata) => &metadata.resource_version,
        }
    }

    /// An `ERROR` event becomes the error that it carries.
    fn decode(line: &[u8], resource: &Resource) -> Result<Self, ApiError> {
        let line = std::str::from_utf8(line).map_err(ApiError::malformed)?;
        let (event_type, object) = type_and_object(line).map_err(ApiError::malformed)?;
        let event = match event_type {
            "ADDED" => T::decode(object, resource).map(Self::Added),
            "MODIFIED" => T::decode(object, resource).map(Self::Modified),
            "DELETED" => ObjectMeta::of(object).map(Self::Deleted),
            "BOOKMARK" => ObjectMeta::of(object).map(Self::Bookmark),
            _ => return Err(ApiError::from_status(None, object.as_bytes())),
        };
        event.map_err(ApiError::malformed)
    }
}

/// Splits an event into its `type` and the text of its `object`.
///
/// kube-apiserver always spells the envelope in one way. Matching that spelling saves a pass over the object.
fn type_and_object(line: &str) -> serde_json::Result<(&str, &str)> {
    #[derive(Deserialize)]
    struct Envelope<'a> {
        r#type: &'a str,
        object: &'a RawValue,
    }
    let fields = line.strip_prefix(r#"{"type":""#).and_then(|rest| rest.strip_suffix('}'));
    let type_and_rest = fields.and_then(|fields| fields.split_once('"'));
    let usual = type_and_rest.and_then(|(name, rest)| Some((name, rest.strip_prefix(r#","object":"#)?)));
    match usual {
        Some(parts) => Ok(parts),
        None => serde_json::from_str(line).map(|Envelope { r#type, object }| (r#type, object.get())),
    }
}

/// An open watch. The API server sends one event a line.
pub struct EventStream {
    resource: Resource,
    body: Body,
    /// What has been received and not yet moved to `line`.
    unread: Bytes,
    /// The start of the next event.
    line: Vec<u8>,
}

impl EventStream {
    /// Watches for the changes after `version`. The API server ends the watch after `seconds`.
    pub async fn open<T: Decode>(api: &Api, resource: Resource, version: &str, seconds: u64) -> Result<Self, ApiError> {
        let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}");
        let path = format!("{}{query}&resourceVersion={}", resource.path(None), escape(version));
        let body = api.stream(&path, if T::METADATA_ONLY { METADATA } else { JSON }).await?;
        Ok(Self { resource, body, unread: Bytes::new(), line: Vec::new() })
    }

    /// The next event, or `None` once the API server has ended the watch.
    pub async fn next<T: Decode>(&mut self) -> Result<Option<Event<T>>, ApiError> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                self.line.extend_from_slice(&self.unread[..end]);
                self.unread.advance(end + 1);
                let event = Event::decode(&self.line, &self.resource);
                self.line.clear();
                return event.map(Some);
            }
            self.line.extend_from_slice(&std::mem::take(&mut self.unread));
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.unread = frame.map_err(|error| ApiError::unanswered(&error))?.into_data().unwrap_or_default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::type_and_object;

    #[test]
    fn an_event_is_split_however_its_envelope_is_spelled() {
        for line in [
            r#"{"type":"ADDED","object":{"a":"}"}}"#,
            r#"{"object":{"a":"}"},"type":"ADDED"}"#,
            r#"{"type": "ADDED", "object": {"a":"}"}} "#,
        ] {
            assert_eq!(type_and_object(line).unwrap(), ("ADDED", r#"{"a":"}"}"#), "{line}");
        }
        assert!(type_and_object(r#"{"type":"ADDED"}"#).is_err());
    }
}
