//! Caches the manifests that one policy has downloaded. Docker Hub counts every download of a manifest as a pull, so a
//! policy that is retried every minute would use up the quota.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use wasched_sandbox::digest;

/// An artifact's manifest and those of its signatures take a few KiB together.
const MAX_BYTES: usize = 512 << 10;

/// Manifests by tag or digest. Clones share the cache.
#[derive(Clone, Default)]
pub struct ManifestCache(Arc<Mutex<HashMap<String, Vec<u8>>>>);

impl ManifestCache {
    /// The manifest that was last downloaded under this tag or digest.
    pub fn get(&self, version: &str) -> Option<Vec<u8>> {
        self.by_version().get(version).cloned()
    }

    /// Caches a manifest, unless it lacks the digest that was requested: the registry may later serve the right one.
    pub fn insert(&self, version: &str, manifest: &[u8]) {
        if version.contains(':') && digest(manifest) != version {
            return;
        }
        let mut by_version = self.by_version();
        by_version.remove(version);
        if by_version.values().map(Vec::len).sum::<usize>() + manifest.len() <= MAX_BYTES {
            by_version.insert(version.to_owned(), manifest.to_vec());
        }
    }

    fn by_version(&self) -> MutexGuard<'_, HashMap<String, Vec<u8>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
