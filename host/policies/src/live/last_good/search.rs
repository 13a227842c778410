//! Finds a policy's last good version among the places that may have one, and gets its component.

use std::cmp::Reverse;
use std::sync::Arc;

use wasched_sandbox::Plugin;

use super::cluster::ClusterStore;
use super::disk::DiskStore;
use super::header::Header;
use crate::fetch::Fetched;
use crate::load::Loading;
use crate::object::Declared;
use crate::oci::ManifestCache;
use crate::refusal::{Reason, Refusal};
use crate::reported::PastVersion;
use crate::source::Source;
use crate::version::Version;

/// A version that was good once.
pub struct Kept {
    pub header: Header,
    pub place: Place,
}

/// Where its component is.
pub enum Place {
    /// This process has loaded it.
    Loaded(Plugin),
    Disk,
    ConfigMaps,
    /// Only its source has it, perhaps under this reference.
    Source(Option<String>),
}

impl Kept {
    pub fn loaded(version: &Version) -> Self {
        Self { header: Header::of(version), place: Place::Loaded(version.policy.plugin.clone()) }
    }
}

pub struct Stores {
    pub disk: Arc<DiskStore>,
    pub in_cluster: Option<ClusterStore>,
}

impl Stores {
    pub async fn on_disk(&self, declared: &Declared) -> Option<Kept> {
        let disk = self.disk.clone();
        let declared = declared.clone();
        let header = tokio::task::spawn_blocking(move || disk.header(&declared)).await.ok()??;
        Some(Kept { header, place: Place::Disk })
    }

    /// Newest first, and among equals the nearest. `reported` is the newest that the policy's status knows of.
    ///
    /// They can differ: a replica's disk misses what came while it was down, and a leader may die between two writes.
    pub async fn find(&self, declared: &Declared, reported: Option<&PastVersion>) -> Vec<Kept> {
        let mut found = Vec::from_iter(self.on_disk(declared).await);
        if let Some(store) = &self.in_cluster {
            found.extend(store.header(declared).await.map(|header| Kept { header, place: Place::ConfigMaps }));
        }
        found.extend(reported.and_then(|reported| {
            let declared = reported.version_of(declared)?;
            let header = Header { declared, digest: reported.digest.clone(), signer: None, manifest: None };
            Some(Kept { header, place: Place::Source(reported.reference.clone()) })
        }));
        found.sort_by_cached_key(|Kept { header, .. }| {
            Reverse(match reported.filter(|reported| reported.revision == header.revision()) {
                Some(reported) => (reported.generation, true),
                None => (header.declared.generation, false),
            })
        });
        found
    }

    /// What was kept counts only if today's settings trust its signer.
    pub async fn fetch(&self, Kept { header, place }: &Kept, loading: &Loading) -> Result<Fetched, Refusal> {
        let declared = header.declared.clone();
        if let Ok(Source::Builtin(name)) = declared.source() {
            return Ok(Fetched::builtin(name));
        }
        let read: Box<dyn FnOnce() -> Option<Vec<u8>> + Send> = match place {
            Place::Source(reference) => {
                let pinned = loading.admit(&declared.pinned(&header.digest, reference.as_deref()))?;
                return loading.fetch(&pinned, &ManifestCache::default()).await;
            }
            _ if !loading.settings.trusts(&declared, header.signer.as_deref()) => {
                return Err(Reason::Unverified.of_source("the settings do not list its signer"));
            }
            Place::Loaded(plugin) => {
                let plugin = plugin.clone();
                Box::new(move || plugin.component().ok())
            }
            Place::Disk => {
                let disk = self.disk.clone();
                Box::new(move || disk.component(&declared))
            }
            Place::ConfigMaps => {
                let store = self.in_cluster.as_ref().expect("it was found there");
                let wasm = store.component(&declared).await?;
                Box::new(move || Some(wasm))
            }
        };
        let header = header.clone();
        let fetched = tokio::task::spawn_blocking(move || header.with_component(read()?)).await;
        fetched.ok().flatten().ok_or_else(|| Reason::Unavailable.of_source("what was kept is damaged or replaced"))
    }
}
