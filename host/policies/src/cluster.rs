//! Consistent reads of a cluster's policy objects.

use std::time::Duration;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, ObjectList};
use kube::{Api, Client};
use wasched_kube::is_served;
use wasched_manifests::{Document, Origin};
use wasched_sandbox::printable;

use crate::object::{CLUSTER_KIND, GROUP, TENANT_KIND, VERSION};

const LIST_PATIENCE: Duration = Duration::from_secs(60);

/// The objects of a kind, in one namespace or in all.
pub fn api(client: &Client, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, kind));
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// One printable line.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => printable(&status.message),
        error => printable(&error.to_string()),
    }
}

/// All objects of a kind as they are now, or `None` if discovery says that its CRD is not installed.
pub async fn list_all(
    client: &Client,
    kind: &str,
    was_absent: bool,
) -> Result<Option<ObjectList<DynamicObject>>, String> {
    let list = tokio::time::timeout(LIST_PATIENCE, api(client, kind, None).list(&ListParams::default())).await;
    let error = match list.map_err(|_| "the API server does not answer")? {
        Ok(list) => return Ok(Some(list)),
        Err(error) => error,
    };
    // Access is checked before existence, so a missing CRD may well show as "forbidden".
    if !matches!(&error, kube::Error::Api(status) if matches!(status.code, 403 | 404)) {
        return Err(describe(&error));
    }
    match is_served(client, &format!("{kind}.{GROUP}"), was_absent).await {
        Ok(false) => Ok(None),
        Ok(true) => Err(describe(&error)),
        Err(error) => Err(format!("cannot tell whether the CRD is installed: {error}")),
    }
}

/// The cluster's policy objects of both kinds as they stand; none if it lacks the CRDs.
pub async fn cluster_documents(client: &Client) -> Result<Vec<Document>, String> {
    let mut documents = Vec::new();
    for kind in [CLUSTER_KIND, TENANT_KIND] {
        let objects = list_all(client, kind, false).await?.into_iter().flatten();
        let values = objects.flat_map(serde_json::to_value);
        documents.extend(values.map(|value| Document { value, origin: Origin::file("the cluster") }));
    }
    Ok(documents)
}
