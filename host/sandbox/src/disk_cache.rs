//! The cache of compiled code on disk. Its contents run as native code, so no other user may be able to write to the
//! directory.
//!
//! A file holds wasmtime's artifact followed by the artifact's SHA-256. If a file is damaged, the component is compiled
//! again. The name of a tenant's file includes the namespace, so no policy from elsewhere ever loads it.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Once, PoisonError, Weak};

use sha2::{Digest, Sha256};
use wasmtime::Engine;

/// Beyond this size the oldest files are deleted, unless they are in use. A plugin in Python takes about 50 MB.
const MAX_BYTES: u64 = 1 << 30;
const EXTENSION: &str = "cwasm";
/// The extension of the original components, which a running scheduler stores beside their compiled code.
const COMPONENT_EXTENSION: &str = "component";

/// `$WASCHED_CACHE_DIR`, or else `wasched/compiled` in the user's cache directory.
pub fn default_cache_dir() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("WASCHED_CACHE_DIR").or_else(|| Some(of_user()?.join("wasched/compiled")))
}

pub struct DiskCache {
    directory: PathBuf,
    /// A hash of the compiler's version and settings, and of the processor's features.
    engine_hash: u64,
    warn: fn(&str),
    warning: Once,
    /// The files that workers are started from. They are never pruned.
    in_use: Mutex<HashMap<PathBuf, Weak<PathBuf>>>,
}

/// The key of an artifact in the cache.
#[derive(Clone, Copy)]
pub struct CacheKey<'a> {
    /// The component's digest.
    pub digest: &'a str,
    /// The tenant's namespace, or `None` for a cluster policy.
    pub namespace: Option<&'a str>,
}

impl DiskCache {
    /// Opens the cache. `warn` is called if the directory cannot be used, or later for the first write that fails.
    pub fn open(directory: PathBuf, engine: &Engine, warn: fn(&str)) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let cache =
            Self { directory, engine_hash: hasher.finish(), warn, warning: Once::new(), in_use: Mutex::default() };
        cache.make_directory().inspect_err(|error| cache.report(error)).is_ok().then_some(cache)
    }

    /// The artifact, if it is cached and its checksum matches.
    pub fn get(&self, key: CacheKey) -> Option<Vec<u8>> {
        let path = self.path(key);
        let mut contents = fs::read(&path).ok().filter(|_| is_private(&path))?;
        let (artifact, checksum) = contents.split_last_chunk::<32>()?;
        if Sha256::digest(artifact)[..] != *checksum {
            return None;
        }
        contents.truncate(artifact.len());
        Some(contents)
    }

    /// Stores an artifact, and returns whether that succeeded.
    pub fn put(&self, key: CacheKey, artifact: &[u8]) -> bool {
        let _ = self.prune();
        let checksum = Sha256::digest(artifact);
        self.write(&self.path(key), &[artifact, &checksum]).inspect_err(|error| self.report(error)).is_ok()
    }

    /// Stores an uncompiled component. The file is not pruned while the returned path is held.
    pub fn put_component(&self, digest: &str, wasm: &[u8]) -> Option<Arc<PathBuf>> {
        let path = self.hold_path(self.directory.join(digest.replace(':', "-")).with_extension(COMPONENT_EXTENSION));
        self.write(&path, &[wasm]).inspect_err(|error| self.report(error)).is_ok().then_some(path)
    }

    /// The path of an artifact. The file is not pruned while the returned path is held.
    pub fn hold(&self, key: CacheKey) -> Arc<PathBuf> {
        self.hold_path(self.path(key))
    }

    fn hold_path(&self, path: PathBuf) -> Arc<PathBuf> {
        let mut in_use = self.in_use();
        in_use.retain(|_, held| held.strong_count() > 0);
        in_use.get(&path).and_then(Weak::upgrade).unwrap_or_else(|| {
            let held = Arc::new(path.clone());
            in_use.insert(path, Arc::downgrade(&held));
            held
        })
    }

    fn in_use(&self) -> MutexGuard<'_, HashMap<PathBuf, Weak<PathBuf>>> {
        self.in_use.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn make_directory(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        if !is_private(&self.directory) {
            return Err(io::Error::other("others can write to it; it must belong to this user, with mode 700"));
        }
        Ok(())
    }

    fn write(&self, path: &Path, parts: &[&[u8]]) -> io::Result<()> {
        self.make_directory()?;
        let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        file.persist(path)?;
        Ok(())
    }

    fn report(&self, why: &dyn Display) {
        let directory = self.directory.display();
        let text = format!("compiled code is not cached in {directory}, so every start is slow: {why}");
        self.warning.call_once(|| (self.warn)(&text));
    }

    fn path(&self, CacheKey { digest, namespace }: CacheKey) -> PathBuf {
        let component = digest.replace(':', "-");
        // The hash makes any namespace safe to use in a file name.
        let tenant =
            namespace.map(|namespace| crate::digest::digest(namespace.as_bytes()).replace("sha256:", "tenant-") + "-");
        self.directory.join(format!("{}{component}-{:016x}.{EXTENSION}", tenant.unwrap_or_default(), self.engine_hash))
    }

    fn prune(&self) -> io::Result<()> {
        let paths = fs::read_dir(&self.directory)?.flatten().map(|entry| entry.path());
        let is_ours = |extension: &OsStr| extension == EXTENSION || extension == COMPONENT_EXTENSION;
        let ours = paths.filter(|path| path.extension().is_some_and(is_ours));
        let mut files: Vec<_> = ours.filter_map(|path| Some((fs::metadata(&path).ok()?, path))).collect();
        files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.mtime()));
        let mut total = 0;
        for (metadata, path) in files {
            total += metadata.len();
            if total > MAX_BYTES && self.in_use().get(&path).is_none_or(|held| held.strong_count() == 0) {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn is_private(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|found| found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0)
}
