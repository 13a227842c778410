//! Reads the ConfigMaps and pull secrets that policies name, and checks the scheduler's access to their kinds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{DynamicObject, ListParams, Request, WatchParams};
use kube::{Api, Client, Resource};
use serde_json::Value;
use wasched_cluster::{Key, Object};
use wasched_manifests::Problem;

use crate::oci::{Credentials, Reference};
use crate::refusal::{LoadRefusal, Reason};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// Where ConfigMaps and pull secrets are found.
#[derive(Clone)]
pub enum Lookup {
    /// Among the objects of `-f` files. Those never include Secrets, so the user's Docker login replaces a pull secret.
    Given(Vec<Arc<Object>>),
    /// In a cluster.
    Cluster(Client),
}

impl Lookup {
    /// The entries of a ConfigMap, binary or not.
    pub(crate) async fn config_map(&self, key: &Key) -> Result<BTreeMap<String, Vec<u8>>, LoadRefusal> {
        let unavailable = |why: String| Reason::Unavailable.at_source(format!("ConfigMap {key} {why}"));
        match self {
            Self::Given(objects) => {
                let found = objects.iter().rfind(|object| object.kind() == "ConfigMap" && object.key() == key);
                let found = found.ok_or_else(|| unavailable("is not in the input".into()))?.to_json();
                let entries = |field: &str| found[field].as_object().cloned().unwrap_or_default();
                let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
                let plain = entries("data").into_iter().map(|(name, value)| Ok((name, text(&value).into_bytes())));
                let binary = entries("binaryData").into_iter().map(|(name, value)| {
                    match BASE64_STANDARD.decode(text(&value).replace(['\r', '\n'], "")) {
                        Ok(bytes) => Ok((name, bytes)),
                        Err(_) => Err(unavailable(format!("has binaryData.{name}, which is not base64"))),
                    }
                });
                plain.chain(binary).collect()
            }
            Self::Cluster(client) => {
                let api = Api::<ConfigMap>::namespaced(client.clone(), &key.namespace);
                let found = await_get(api.get_opt(&key.name)).await.map_err(unavailable)?;
                let plain = found.data.into_iter().flatten().map(|(name, text)| (name, text.into_bytes()));
                Ok(plain.chain(found.binary_data.into_iter().flatten().map(|(name, bytes)| (name, bytes.0))).collect())
            }
        }
    }

    /// The login that the pull secret `key` holds for the registry of `reference`.
    pub(crate) async fn credentials(
        &self,
        key: &Key,
        reference: &Reference,
    ) -> Result<Option<Credentials>, LoadRefusal> {
        let unavailable = |text: String| Reason::Unavailable.because(Problem::at("spec.pullSecret", text));
        let Self::Cluster(client) = self else { return Credentials::of_user(reference).map_err(unavailable) };
        let unusable = |why: String| unavailable(format!("Secret {key} {why}"));
        let api = Api::<Secret>::namespaced(client.clone(), &key.namespace);
        let data = await_get(api.get_opt(&key.name)).await.map_err(unusable)?.data.unwrap_or_default();
        let json = |name: &str| serde_json::from_slice::<Value>(&data.get(name)?.0).ok();
        // A Secret of the older type holds the `auths` alone.
        let config = json(".dockerconfigjson").or_else(|| Some(serde_json::json!({"auths": json(".dockercfg")?})));
        let config =
            config.ok_or_else(|| unusable("is not one made by `kubectl create secret docker-registry`".into()))?;
        let login = Credentials::in_config(&config, reference);
        login.map(Some).ok_or_else(|| unusable(format!("has no login for {}", reference.host)))
    }

    /// Refuses a kind that the scheduler may not list and watch, so that an update which asks for one does not replace
    /// a working version. Other errors are ignored here: a kind that does not exist has no objects, and pods wait while
    /// a kind cannot be read.
    pub(crate) async fn check_kinds(&self, kinds: &[String]) -> Result<(), LoadRefusal> {
        let Self::Cluster(client) = self else { return Ok(()) };
        for (index, qualified) in kinds.iter().enumerate() {
            let probe = tokio::time::timeout(REQUEST_TIMEOUT, list_and_watch_error(client, qualified));
            if let Ok(Some(kube::Error::Api(status))) = probe.await
                && matches!(status.code, 403 | 405)
            {
                let problem = Problem::invalid(format!("spec.kinds[{index}]"), &**qualified, &status.message);
                return Err(Reason::Unavailable.because(problem));
            }
        }
        Ok(())
    }
}

/// Tries to list and watch a kind, written as `Kind` or `Kind.group`, and returns the first error. A kind that cannot
/// be discovered gives none.
async fn list_and_watch_error(client: &Client, qualified: &str) -> Option<kube::Error> {
    let (kind, group) = qualified.split_once('.').unwrap_or((qualified, ""));
    let served = kube::discovery::group(client, group).await.ok()?.resources_by_stability();
    let (resource, _) = served.iter().find(|(resource, _)| resource.kind == kind)?;
    let api = Api::<DynamicObject>::all_with(client.clone(), resource);
    let listed = match api.list_metadata(&ListParams::default().limit(1)).await {
        Ok(listed) => listed,
        Err(error) => return Some(error),
    };
    let path = DynamicObject::url_path(resource, None);
    let version = listed.metadata.resource_version?;
    let watch = Request::new(path).watch(&WatchParams::default().timeout(1), &version).ok()?;
    // Only the response's status matters. Dropping the stream ends the watch.
    client.request_stream(watch).await.err()
}

/// Awaits a GET request, with a timeout. The error is a phrase such as "does not exist", to follow the object's name.
async fn await_get<T>(request: impl Future<Output = kube::Result<Option<T>>>) -> Result<T, String> {
    match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
        Ok(Ok(found)) => found.ok_or_else(|| "does not exist".into()),
        Ok(Err(kube::Error::Api(status))) => Err(format!("cannot be read: {}", status.message)),
        Ok(Err(error)) => Err(format!("cannot be read: {error}")),
        Err(_) => Err("cannot be read: the API server does not answer".into()),
    }
}
