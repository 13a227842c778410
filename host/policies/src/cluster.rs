//! Lists and decodes the policy objects of a live cluster.

use std::collections::BTreeMap;

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use wasched_kube::watch::{Decode, ObjectMeta, Resource, list_if_served};
use wasched_manifests::{Document, Origin};
use wasched_sandbox::printable;

use crate::object::{API_VERSION, CLUSTER_KIND, GROUP, TENANT_KIND, VERSION};

/// A policy object of either kind, from a list or a watch.
pub struct PolicyObject {
    pub metadata: ObjectMeta,
    /// The whole object.
    pub json: Value,
}

impl Decode for PolicyObject {
    fn decode(text: &str, _: &Resource) -> serde_json::Result<Self> {
        // Two levels down are `spec.args` and `metadata.managedFields`, whose depth the CRDs do not limit.
        let json = parse_without_deep_fields(text, 2)?;
        Ok(Self { metadata: ObjectMeta::deserialize(&json["metadata"])?, json })
    }

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// Parses an object. A field `levels` down that is nested beyond serde_json's limit is replaced by a string.
///
/// The API server stores far deeper JSON than serde_json parses. With a string for its `args`, only that policy is
/// refused. An error here would fail the list of all policies, and so let one tenant stop every pod.
fn parse_without_deep_fields(text: &str, levels: u8) -> serde_json::Result<Value> {
    match serde_json::from_str(text) {
        Ok(value) => Ok(value),
        Err(_) if levels == 0 => Ok("JSON that is nested too deeply".into()),
        Err(_) => {
            let fields: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            let parse =
                |(name, field): (String, &RawValue)| Ok((name, parse_without_deep_fields(field.get(), levels - 1)?));
            fields.into_iter().map(parse).collect::<Result<_, _>>().map(Value::Object)
        }
    }
}

/// The API for a policy kind, in one namespace or in all.
pub fn api(client: &Client, kind: &str, namespace: Option<&str>) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, kind));
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// Describes an API error in one printable line.
pub fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => printable(&status.message),
        error => printable(&error.to_string()),
    }
}

/// Lists the cluster's policy objects of both kinds. A cluster without the CRDs has none.
pub async fn cluster_documents(client: &Client) -> Result<Vec<Document>, String> {
    let mut documents = Vec::new();
    for kind in [CLUSTER_KIND, TENANT_KIND] {
        let resource = Resource::new(API_VERSION, kind);
        let list = list_if_served::<PolicyObject>(client, &resource).await.map_err(|error| error.to_string())?;
        let objects = list.into_iter().flat_map(|list| list.items);
        documents.extend(objects.map(|object| Document { value: object.json, origin: Origin::file("the cluster") }));
    }
    Ok(documents)
}
