//! Stores the last good versions of cluster policies in ConfigMaps of wasched's own namespace, in the format of
//! `wasched plugin push`.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, ResourceExt};
use tokio::sync::{mpsc, watch};
use wasched_cluster::Key;
use wasched_engine::Backoff;
use wasched_sandbox::digest;

use super::header::Header;
use crate::config_map::{ConfigMapLocation, Extras, Packed, is_part_of, push_packed, read_config_map, request};
use crate::lookup::Lookup;
use crate::object::{API_VERSION, CLUSTER_KIND, Declared};
use crate::refusal::LoadRefusal;
use crate::version::Version;

/// The chart lets the scheduler write no ConfigMap whose name starts otherwise.
const NAME_PREFIX: &str = "wasched-last-good-";
/// This label's value tells one scheduler's ConfigMaps from another's.
const OWNER_LABEL: &str = "wasched.io/last-good";
const REVISION_ANNOTATION: &str = "wasched.io/revision";
const SIZE_ANNOTATION: &str = "wasched.io/stored-bytes";
const COMPONENT_KEY: &str = "policy.wasm";
const HEADER_KEY: &str = "version.json";
/// The limit on all policies' compressed components together. That is ten in Python or hundreds in Rust, and 3% of
/// etcd's usual quota.
const MAX_BYTES: usize = 64 << 20;
/// The delay after a round of writes with problems. It grows, because each round may have to compress a component.
const STORE_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: CHECK_INTERVAL };
/// The delay after a successful round. Rounds are repeated because somebody may delete the ConfigMaps.
const CHECK_INTERVAL: Duration = Duration::from_secs(600);
const READ_TIMEOUT: Duration = Duration::from_secs(20);
const READ_TRIES: usize = 3;

/// Every cluster policy by name, with the version to store. `None` leaves that policy's ConfigMaps as they are.
pub type DesiredVersions = BTreeMap<String, Option<Version>>;

#[derive(Clone)]
pub struct ClusterStore {
    client: Client,
    namespace: String,
    /// Eight hexadecimal digits of a hash of the scheduler's name.
    owner: String,
}

/// The annotations of a stored version's head ConfigMap.
struct StoredHead {
    revision: String,
    bytes: usize,
}

impl ClusterStore {
    pub fn new(client: Client, namespace: &str, owner: &str) -> Self {
        Self {
            client,
            namespace: namespace.to_owned(),
            owner: digest(owner.as_bytes())["sha256:".len()..][..8].to_owned(),
        }
    }

    /// Reads the header of the version that is stored for this object. One with another UID does not count.
    pub async fn header(&self, declared: &Declared) -> Option<Header> {
        if declared.id.namespace.is_some() {
            return None;
        }
        let head = self.head(&declared.id.name).await?;
        let header: Header = serde_json::from_str(head.data?.get(HEADER_KEY)?).ok()?;
        (header.declared.id == declared.id && header.declared.uid == declared.uid).then_some(header)
    }

    /// Reads a policy's head ConfigMap, and retries until the API server answers. If a failed request counted as no
    /// stored version, the declared one would go into force untried and overwrite the last good one.
    async fn head(&self, policy: &str) -> Option<ConfigMap> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        let name = self.location(policy).object.name;
        loop {
            match tokio::time::timeout(READ_TIMEOUT, api.get_opt(&name)).await {
                Ok(Ok(found)) => return found,
                Ok(Err(kube::Error::Api(status))) if matches!(status.code, 400 | 403) => return None,
                _ => tokio::time::sleep(STORE_BACKOFF.first).await,
            }
        }
    }

    /// Reads the stored component. A part may be missing or damaged for good, so this gives up after a few tries.
    pub async fn component(&self, declared: &Declared) -> Result<Vec<u8>, LoadRefusal> {
        let location = self.location(&declared.id.name);
        let lookup = Lookup::Cluster(self.client.clone());
        for _ in 1..READ_TRIES {
            if let Ok((wasm, _)) = read_config_map(&location, &lookup).await {
                return Ok(wasm);
            }
            tokio::time::sleep(STORE_BACKOFF.first).await;
        }
        Ok(read_config_map(&location, &lookup).await?.0)
    }

    /// Keeps the ConfigMaps in step with `wanted` while that is `Some`. Each round ends with an event that lists the
    /// policies whose versions could not be stored, and why.
    pub async fn run_sync<E>(
        self,
        mut wanted: watch::Receiver<Option<DesiredVersions>>,
        events: mpsc::Sender<E>,
        event: fn(BTreeMap<String, String>) -> E,
    ) {
        let mut failed_rounds = 0_u32;
        loop {
            let present = wanted.borrow_and_update().clone();
            let mut pause = CHECK_INTERVAL;
            if let Some(present) = present {
                let of_all = |why: String| {
                    let versions = present.iter().filter(|(_, version)| version.is_some());
                    versions.map(|(name, _)| (name.clone(), why.clone())).collect()
                };
                let problems: BTreeMap<_, _> = self.store_all(&present).await.unwrap_or_else(of_all);
                if problems.is_empty() {
                    failed_rounds = 0;
                } else {
                    failed_rounds = failed_rounds.saturating_add(1);
                    pause = STORE_BACKOFF.after(failed_rounds);
                }
                let _ = events.send(event(problems)).await;
            }
            if let Ok(Err(_)) = tokio::time::timeout(pause, wanted.changed()).await {
                return;
            }
        }
    }

    /// Runs one round of writes. Returns why single policies could not be stored; an error concerns all of them.
    async fn store_all(&self, wanted: &DesiredVersions) -> Result<BTreeMap<String, String>, String> {
        let mut stored = self.remove_unwanted(wanted).await?;
        let mut problems = BTreeMap::new();
        for (name, version) in wanted {
            let Some(version) = version else { continue };
            let revision = format!("{}/{}", version.declared.uid, version.revision);
            if stored.get(name).is_some_and(|stored| stored.revision == revision) {
                continue;
            }
            let others: usize = stored.iter().filter(|(other, _)| *other != name).map(|(_, stored)| stored.bytes).sum();
            match self.store(version, &revision, MAX_BYTES.saturating_sub(others)).await {
                Ok(bytes) => {
                    stored.insert(name.clone(), StoredHead { revision, bytes });
                }
                Err(why) => {
                    problems.insert(name.clone(), why);
                }
            }
        }
        Ok(problems)
    }

    /// Deletes the ConfigMaps of policies that are gone. Returns what is stored of the others, by name.
    async fn remove_unwanted(&self, wanted: &DesiredVersions) -> Result<BTreeMap<String, StoredHead>, String> {
        let api = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        let all = Key::new(&self.namespace, &format!("{NAME_PREFIX}*"));
        let selector = ListParams::default().labels(&format!("{OWNER_LABEL}={}", self.owner));
        let listed = request("list", &all, api.list_metadata(&selector)).await.map_err(|error| error.to_string())?;
        let heads: Vec<(&String, Key)> = wanted.keys().map(|name| (name, self.location(name).object)).collect();
        let mut stored = BTreeMap::new();
        for found in listed {
            let key = Key::new(&self.namespace, &found.name_any());
            let annotation = |name| found.annotations().get(name).cloned().unwrap_or_default();
            if let Some((name, _)) = heads.iter().find(|(_, head)| *head == key) {
                let bytes = annotation(SIZE_ANNOTATION).parse().unwrap_or(0).min(MAX_BYTES);
                stored.insert((*name).clone(), StoredHead { revision: annotation(REVISION_ANNOTATION), bytes });
            } else if !heads.iter().any(|(_, head)| is_part_of(head, &key)) {
                let deleted = request("delete", &key, api.delete_opt(&key.name, &DeleteParams::default())).await;
                deleted.map_err(|error| error.to_string())?;
            }
        }
        Ok(stored)
    }

    /// Stores one version if it fits in `room` bytes, and returns its size.
    async fn store(&self, version: &Version, revision: &str, room: usize) -> Result<usize, String> {
        let Declared { id, uid, .. } = &version.declared;
        let plugin = version.policy.plugin.clone();
        let packed = tokio::task::spawn_blocking(move || plugin.component().map(|wasm| Packed::new(&wasm))).await;
        let packed = packed
            .map_err(|error| error.to_string())?
            .map_err(|error| format!("cannot read the component: {error}"))?;
        let header = serde_json::to_string(&Header::of(version)).map_err(|error| error.to_string())?;
        let bytes = packed.size() + header.len();
        if bytes > room {
            return Err(format!(
                "it takes {} KiB, and other policies leave {} KiB of the {} MiB for all",
                bytes >> 10,
                room >> 10,
                MAX_BYTES >> 20
            ));
        }
        // With this owner, the garbage collector removes the ConfigMap with its policy, even after wasched is
        // uninstalled.
        let owner = OwnerReference {
            api_version: API_VERSION.into(),
            kind: CLUSTER_KIND.into(),
            name: id.name.clone(),
            uid: uid.clone(),
            ..OwnerReference::default()
        };
        let extras = Extras {
            signature: None,
            labels: [(OWNER_LABEL.into(), self.owner.clone())].into(),
            annotations: [(REVISION_ANNOTATION.into(), revision.into()), (SIZE_ANNOTATION.into(), bytes.to_string())]
                .into(),
            data: [(HEADER_KEY.into(), header)].into(),
            owner: Some(owner).filter(|_| !uid.is_empty()),
        };
        let pushed = push_packed(&self.location(&id.name), &self.client, &packed, extras).await;
        pushed.map(|_| bytes).map_err(|error| error.to_string())
    }

    fn location(&self, policy: &str) -> ConfigMapLocation {
        let name = format!("{NAME_PREFIX}{policy}-{}", self.owner);
        ConfigMapLocation { object: Key::new(&self.namespace, &name), key: COMPONENT_KEY.into() }
    }
}
