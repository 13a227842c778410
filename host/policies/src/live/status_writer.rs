//! Writes policies' statuses and events. Policies take turns, so one that changes often delays no other.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use wasched_engine::Backoff;
use wasched_sandbox::printable;

use super::status::Warning;
use crate::cluster::{api, describe};
use crate::object::{API_VERSION, Declared, PolicyId};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// The delay after a failed write. It does not grow, since every policy's status waits behind it.
const WRITE_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(1) };
/// The API server's limit on an event's note.
const MAX_NOTE_BYTES: usize = 1024;

pub struct StatusWriter(mpsc::UnboundedSender<(PolicyId, Write)>);

/// The kind of process that writes the statuses.
pub enum Writer {
    /// A scheduler writes only while it leads.
    Scheduler { leading: watch::Receiver<bool> },
    /// An extender may lack the right to write, so it does not retry a failed write.
    Extender,
}

struct Write {
    /// The UID keeps the status off a later object of the same name.
    uid: String,
    status: Value,
    warnings: Vec<Warning>,
}

impl StatusWriter {
    pub fn start(client: Client, writer: Writer) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(write_all(client, writer, receiver));
        Self(sender)
    }

    pub fn write(&self, declared: &Declared, status: Value, warnings: Vec<Warning>) {
        let _ = self.0.send((declared.id.clone(), Write { uid: declared.uid.clone(), status, warnings }));
    }
}

async fn write_all(client: Client, writer: Writer, mut inbox: mpsc::UnboundedReceiver<(PolicyId, Write)>) {
    let mut order = VecDeque::new();
    let mut latest = HashMap::<PolicyId, Write>::new();
    let mut arrived = Vec::new();
    let mut failures_in_a_row = 0_u32;
    loop {
        if (order.is_empty() || !inbox.is_empty()) && inbox.recv_many(&mut arrived, usize::MAX).await == 0 {
            return;
        }
        for (id, mut write) in arrived.drain(..) {
            match latest.remove(&id) {
                Some(mut overtaken) => {
                    overtaken.warnings.retain(|old| write.warnings.iter().all(|new| new.reason != old.reason));
                    write.warnings.append(&mut overtaken.warnings);
                }
                None => order.push_back(id.clone()),
            }
            latest.insert(id, write);
        }
        let Some((id, mut write)) = order.pop_front().and_then(|id| latest.remove_entry(&id)) else { continue };
        if matches!(&writer, Writer::Scheduler { leading } if !*leading.borrow()) {
            continue;
        }
        let written = write_status(&client, &id, &write).await;
        for warning in std::mem::take(&mut write.warnings) {
            if let Err(error) = post_event(&client, &id, &write.uid, warning).await {
                tracing::warn!(policy = %id, error, "cannot write an event");
            }
        }
        failures_in_a_row = if written.is_ok() { 0 } else { failures_in_a_row.saturating_add(1) };
        match (written, &writer) {
            (Err(error), Writer::Scheduler { .. }) => {
                tracing::warn!(policy = %id, error, "cannot write the status; trying again");
                order.push_back(id.clone());
                latest.insert(id, write);
                tokio::time::sleep(WRITE_BACKOFF.after(failures_in_a_row)).await;
            }
            (Err(error), Writer::Extender) if failures_in_a_row == 1 => {
                tracing::warn!(policy = %id, error, "cannot record refusals in the status");
            }
            _ => {}
        }
    }
}

async fn write_status(client: &Client, id: &PolicyId, Write { uid, status, .. }: &Write) -> Result<(), String> {
    let api = api(client, id.kind(), id.namespace.as_deref());
    let patch = Patch::Merge(json!({"metadata": {"uid": uid}, "status": status}));
    match tokio::time::timeout(WRITE_TIMEOUT, api.patch_status(&id.name, &PatchParams::default(), &patch)).await {
        // The answer to a write that succeeded is the whole object, which may be nested too deeply to parse.
        Ok(Ok(_) | Err(kube::Error::SerdeError(_))) => Ok(()),
        // The object is gone or replaced.
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => Ok(()),
        Ok(Err(kube::Error::Api(status))) if status.code == 422 => {
            tracing::warn!(policy = %id, error = printable(&status.message), "the status was refused");
            Ok(())
        }
        Ok(Err(error)) => Err(describe(&error)),
        Err(_) => Err("the API server does not answer".into()),
    }
}

async fn post_event(
    client: &Client,
    id: &PolicyId,
    uid: &str,
    Warning { reason, mut note }: Warning,
) -> Result<(), String> {
    note.truncate(note.floor_char_boundary(MAX_NOTE_BYTES));
    let event = Event {
        type_: EventType::Warning,
        reason: reason.into(),
        note: Some(note),
        action: "Scheduling".into(),
        secondary: None,
    };
    let policy = ObjectReference {
        api_version: Some(API_VERSION.into()),
        kind: Some(id.kind().into()),
        namespace: id.namespace.clone(),
        name: Some(id.name.clone()),
        uid: Some(uid.into()),
        ..ObjectReference::default()
    };
    // A recorder that has seen a like event would patch that one, and the scheduler may only create events.
    let recorder = Recorder::new(client.clone(), "wasched".into());
    match tokio::time::timeout(WRITE_TIMEOUT, recorder.publish(&event, &policy)).await {
        Ok(result) => result.map_err(|error| describe(&error)),
        Err(_) => Err("the API server does not answer".into()),
    }
}
