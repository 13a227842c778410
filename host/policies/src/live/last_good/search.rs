//! Finds a policy's last good version among the places that may have one, and gets its component.

use std::cmp::Reverse;
use std::sync::Arc;

use wasched_sandbox::Plugin;

use super::cluster::ClusterStore;
use super::disk::DiskStore;
use super::header::Header;
use crate::fetch::Fetched;
use crate::load::PolicyLoader;
use crate::object::Declared;
use crate::oci::ManifestCache;
use crate::refusal::{LoadRefusal, Reason};
use crate::reported::PastVersion;
use crate::source::Source;
use crate::version::Version;

/// A last good version whose component has not been read yet.
pub struct StoredVersion {
    pub header: Header,
    pub location: Location,
}

/// Where a stored version's component is.
pub enum Location {
    /// The component is loaded in this process.
    Loaded(Plugin),
    Disk,
    ConfigMaps,
    /// The component must be fetched again from the policy's source, or from this pinned reference.
    Source(Option<String>),
}

impl StoredVersion {
    pub fn loaded(version: &Version) -> Self {
        Self { header: Header::of(version), location: Location::Loaded(version.policy.plugin.clone()) }
    }
}

pub struct Stores {
    pub disk: Arc<DiskStore>,
    pub in_cluster: Option<ClusterStore>,
}

impl Stores {
    pub async fn on_disk(&self, declared: &Declared) -> Option<StoredVersion> {
        let disk = self.disk.clone();
        let declared = declared.clone();
        let header = tokio::task::spawn_blocking(move || disk.header(&declared)).await.ok()??;
        Some(StoredVersion { header, location: Location::Disk })
    }

    /// Finds a policy's stored versions, newest first, and among equals in the order disk, ConfigMaps, source.
    /// `reported` is the newest version in the policy's status.
    ///
    /// The stores can differ: a replica's disk misses what came while it was down, and a leader may die between two
    /// writes.
    pub async fn find(&self, declared: &Declared, reported: Option<&PastVersion>) -> Vec<StoredVersion> {
        let mut found = Vec::from_iter(self.on_disk(declared).await);
        if let Some(store) = &self.in_cluster {
            found.extend(
                store.header(declared).await.map(|header| StoredVersion { header, location: Location::ConfigMaps }),
            );
        }
        found.extend(reported.and_then(|reported| {
            let declared = reported.version_of(declared)?;
            let header = Header { declared, digest: reported.digest.clone(), signer: None, manifest: None };
            Some(StoredVersion { header, location: Location::Source(reported.reference.clone()) })
        }));
        found.sort_by_cached_key(|StoredVersion { header, .. }| {
            Reverse(match reported.filter(|reported| reported.revision == header.revision()) {
                Some(reported) => (reported.generation, true),
                None => (header.declared.generation, false),
            })
        });
        found
    }

    /// Reads a stored version's component. It is refused unless the present settings trust its signer.
    pub async fn fetch(
        &self,
        StoredVersion { header, location }: &StoredVersion,
        loader: &PolicyLoader,
    ) -> Result<Fetched, LoadRefusal> {
        let declared = header.declared.clone();
        if let Ok(Source::Builtin(name)) = declared.source() {
            return Ok(Fetched::builtin(name));
        }
        let read: Box<dyn FnOnce() -> Option<Vec<u8>> + Send> = match location {
            Location::Source(reference) => {
                let pinned = loader.admit(&declared.pinned(&header.digest, reference.as_deref()))?;
                return loader.fetch(&pinned, &ManifestCache::default()).await;
            }
            _ if !loader.settings.trusts(&declared, header.signer.as_deref()) => {
                return Err(Reason::Unverified.at_source("the settings do not list its signer"));
            }
            Location::Loaded(plugin) => {
                let plugin = plugin.clone();
                Box::new(move || plugin.component().ok())
            }
            Location::Disk => {
                let disk = self.disk.clone();
                Box::new(move || disk.component(&declared))
            }
            Location::ConfigMaps => {
                let store = self.in_cluster.as_ref().expect("it was found there");
                let wasm = store.component(&declared).await?;
                Box::new(move || Some(wasm))
            }
        };
        let header = header.clone();
        let fetched = tokio::task::spawn_blocking(move || header.with_component(read()?)).await;
        fetched.ok().flatten().ok_or_else(|| Reason::Unavailable.at_source("what was kept is damaged or replaced"))
    }
}
