//! The cluster's policy objects, and the ConfigMaps that may hold their components.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PartialObjectMeta};
use kube::runtime::watcher::{self, Config, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::mpsc::Sender;
use wasched_cluster::Key;
use wasched_manifests::{Document, Origin};
use wasched_sandbox::printable;

use super::Event;
use crate::object::{API_VERSION, CLUSTER_KIND, Declared, GROUP, TENANT_KIND, VERSION};

const RETRY: Duration = Duration::from_secs(1);
/// An API server that is starting may not know the CRDs yet, and policies must not lapse because of that.
const CRD_ABSENCE: Duration = Duration::from_secs(30);

pub fn resource(kind: &str) -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, kind))
}

/// Whether an error means that the CRD is not installed. Access is checked first, so it may well be "forbidden".
async fn is_absent(client: &Client, error: &kube::Error) -> bool {
    let has_code = |error: &kube::Error, code| matches!(error, kube::Error::Api(status) if status.code == code);
    has_code(error, 404)
        || has_code(error, 403) && client.list_api_group_resources(API_VERSION).await.is_err_and(|e| has_code(&e, 404))
}

/// The cluster's policy objects of both kinds as they stand; none if it lacks the CRDs.
pub async fn cluster_documents(client: &Client) -> kube::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for kind in [CLUSTER_KIND, TENANT_KIND] {
        match Api::<DynamicObject>::all_with(client.clone(), &resource(kind)).list(&Default::default()).await {
            Ok(list) => {
                let values = list.iter().flat_map(serde_json::to_value);
                documents.extend(values.map(|value| Document { value, origin: Origin::file("the cluster") }));
            }
            Err(error) if is_absent(client, &error).await => {}
            Err(error) => return Err(error),
        }
    }
    Ok(documents)
}

/// The API server has checked the kind and the names, which are all that can be wrong at this stage.
fn declared(object: &DynamicObject) -> Option<Declared> {
    Declared::new(&serde_json::to_value(object).ok()?, "").ok()
}

pub async fn policies(client: Client, kind: &'static str, events: Sender<Event>) {
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource(kind));
    let (mut stream, mut complaints) = (watcher(api.clone(), Config::default()).boxed(), Complaints::default());
    let (mut listed, mut has_listed, mut absent_since) = (Vec::new(), false, None);
    while let Some(next) = stream.next().await {
        let event = match next {
            Ok(watcher::Event::Init) => {
                listed.clear();
                None
            }
            Ok(watcher::Event::InitApply(object)) => {
                listed.extend(declared(&object));
                None
            }
            Ok(watcher::Event::InitDone) => {
                (has_listed, absent_since, complaints) = (true, None, Complaints::default());
                Some(Event::Listed(kind, std::mem::take(&mut listed)))
            }
            Ok(watcher::Event::Apply(object)) => declared(&object).map(|policy| Event::Applied(Box::new(policy))),
            Ok(watcher::Event::Delete(object)) => declared(&object).map(|policy| Event::Deleted(policy.id)),
            Err(watcher::Error::InitialListFailed(error) | watcher::Error::WatchStartFailed(error))
                if is_absent(&client, &error).await =>
            {
                if absent_since.is_none() {
                    tracing::info!(kind, "the CRD is not installed; it will be followed once it is");
                }
                if !has_listed || absent_since.is_some_and(|since: Instant| since.elapsed() > CRD_ABSENCE) {
                    let _ = events.send(Event::Listed(kind, Vec::new())).await;
                    has_listed = false;
                }
                absent_since.get_or_insert_with(Instant::now);
                stream = watcher(api.clone(), Config::default()).boxed();
                tokio::time::sleep(RETRY).await;
                None
            }
            Err(error) => {
                complaints.pause(kind, &error).await;
                None
            }
        };
        if let Some(event) = event
            && events.send(event).await.is_err()
        {
            return;
        }
    }
}

/// One watch for all, of metadata alone, of which nothing is kept.
pub async fn config_maps(client: Client, events: Sender<Event>) {
    let mut stream = pin!(watcher(Api::<PartialObjectMeta<ConfigMap>>::all(client), Config::default()));
    let mut complaints = Complaints::default();
    while let Some(next) = stream.next().await {
        let changed = match next {
            Ok(watcher::Event::Apply(object) | watcher::Event::Delete(object)) => {
                Some(Key::new(&object.namespace().unwrap_or_default(), &object.name_any()))
            }
            Ok(watcher::Event::InitDone) => None,
            Ok(_) => continue,
            Err(error) => {
                complaints.pause("ConfigMap", &error).await;
                continue;
            }
        };
        if events.send(Event::ConfigMap(changed)).await.is_err() {
            return;
        }
    }
}

/// Logs an error once, however often it comes in a row.
#[derive(Default)]
struct Complaints(String);

impl Complaints {
    async fn pause(&mut self, kind: &str, error: &watcher::Error) {
        let error = printable(&error.to_string());
        if error != self.0 {
            tracing::warn!(kind, error, "cannot watch; trying again");
        }
        self.0 = error;
        tokio::time::sleep(RETRY).await;
    }
}
