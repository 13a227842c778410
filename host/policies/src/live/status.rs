//! Writes policies' statuses, one at a time and in turn, so that a policy which changes often delays no other.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use kube::api::{DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use wasched_sandbox::printable;

use super::watch::resource;
use crate::object::{Declared, Id};

const PATIENCE: Duration = Duration::from_secs(10);

pub struct Statuses(mpsc::UnboundedSender<(Id, Value)>);

impl Statuses {
    pub fn start(client: Client, leading: watch::Receiver<bool>) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::spawn(write_all(client, leading, receiver));
        Self(sender)
    }

    pub fn write(&self, declared: &Declared, status: Value) {
        // The uid keeps it off a later object of the same name.
        let _ = self.0.send((declared.id.clone(), json!({"metadata": {"uid": declared.uid}, "status": status})));
    }
}

async fn write_all(client: Client, leading: watch::Receiver<bool>, mut inbox: mpsc::UnboundedReceiver<(Id, Value)>) {
    let (mut order, mut latest, mut arrived) = (VecDeque::new(), HashMap::new(), Vec::new());
    loop {
        if (order.is_empty() || !inbox.is_empty()) && inbox.recv_many(&mut arrived, usize::MAX).await == 0 {
            return;
        }
        for (id, patch) in arrived.drain(..) {
            if latest.insert(id.clone(), patch).is_none() {
                order.push_back(id);
            }
        }
        let Some((id, patch)) = order.pop_front().and_then(|id| latest.remove_entry(&id)) else { continue };
        if !*leading.borrow() {
            continue;
        }
        if let Err(error) = write(&client, &id, &patch).await {
            tracing::warn!(policy = %id, error = printable(&error), "cannot write the status; trying again");
            order.push_back(id.clone());
            latest.insert(id, patch);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

async fn write(client: &Client, id: &Id, patch: &Value) -> Result<(), String> {
    let api = match &id.namespace {
        Some(namespace) => Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource(id.kind())),
        None => Api::all_with(client.clone(), &resource(id.kind())),
    };
    match tokio::time::timeout(PATIENCE, api.patch_status(&id.name, &PatchParams::default(), &Patch::Merge(patch)))
        .await
    {
        Ok(Ok(_)) => Ok(()),
        // The object is gone or replaced.
        Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => Ok(()),
        Ok(Err(kube::Error::Api(status))) if status.code == 422 => {
            tracing::warn!(policy = %id, error = printable(&status.message), "the status was refused");
            Ok(())
        }
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("the API server does not answer".into()),
    }
}
