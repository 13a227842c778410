//! Tells the keeper when a ConfigMap changes, as any may hold a component.

use std::pin::pin;

use futures::TryStreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PartialObjectMeta;
use kube::runtime::watcher::{self, Config, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::mpsc::Sender;
use wasched_cluster::Key;
use wasched_kube::Pauses;
use wasched_sandbox::printable;

use super::event::Event;

/// One watch for all, of metadata alone, of which nothing is kept.
pub async fn follow(client: Client, events: Sender<Event>) {
    let mut pauses = Pauses::default();
    let mut last_error = String::new();
    // After any error it lists again: a watch that is resumed after etcd was restored would stay silent.
    while let Err(error) = list_and_watch(&client, &events).await {
        let error = printable(&error.to_string());
        if error != last_error {
            tracing::warn!(kind = "ConfigMap", error, "cannot watch; trying again");
            pauses = Pauses::default();
        }
        last_error = error;
        pauses.next().await;
    }
}

async fn list_and_watch(client: &Client, events: &Sender<Event>) -> Result<(), watcher::Error> {
    let mut stream = pin!(watcher(Api::<PartialObjectMeta<ConfigMap>>::all(client.clone()), Config::default()));
    while let Some(event) = stream.try_next().await? {
        let changed = match event {
            watcher::Event::Apply(object) | watcher::Event::Delete(object) => {
                Some(Key::new(&object.namespace().unwrap_or_default(), &object.name_any()))
            }
            watcher::Event::InitDone => None,
            watcher::Event::Init | watcher::Event::InitApply(_) => continue,
        };
        if events.send(Event::ConfigMap(changed)).await.is_err() {
            break;
        }
    }
    Ok(())
}
