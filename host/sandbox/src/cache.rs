//! Compiled code on disk. Loading it runs it natively, so the directory must be one that nobody else can write to.
//!
//! A file holds wasmtime's artifact and then the SHA-256 of that artifact. One that is damaged is compiled afresh.
//! A tenant's artifact is named for its namespace too, so that it is never found for a policy from anywhere else.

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

/// Beyond this the oldest files go, unless they are in use. A plugin in Python takes about 50 MB.
const MAX_BYTES: u64 = 1 << 30;
const EXTENSION: &str = "cwasm";
/// Of the components themselves, which a running scheduler keeps beside their code.
const COMPONENT_EXTENSION: &str = "component";

/// `$WASCHED_CACHE_DIR`, or else `wasched/compiled` in the user's cache directory.
pub fn default_cache_dir() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let of_user = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    variable("WASCHED_CACHE_DIR").or_else(|| Some(of_user()?.join("wasched/compiled")))
}

pub struct Cache {
    directory: PathBuf,
    /// Stands for the compiler's version and settings, and the processor's features.
    flavour: u64,
    warn: fn(&str),
    warning: Once,
    /// The files that workers are started from. They are never pruned.
    in_use: Mutex<HashMap<PathBuf, Weak<PathBuf>>>,
}

/// What an artifact is kept under.
#[derive(Clone, Copy)]
pub struct Name<'a> {
    /// The component's.
    pub digest: &'a str,
    /// That of the tenant whose compiler made it.
    pub namespace: Option<&'a str>,
}

impl Cache {
    /// `warn` is told if the directory cannot be used, and later of the first write that fails.
    pub fn open(directory: PathBuf, engine: &Engine, warn: fn(&str)) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let cache = Self { directory, flavour: hasher.finish(), warn, warning: Once::new(), in_use: Mutex::default() };
        cache.make_directory().inspect_err(|error| cache.report(error)).is_ok().then_some(cache)
    }

    /// The artifact, if it is there and whole.
    pub fn get(&self, name: Name) -> Option<Vec<u8>> {
        let path = self.path(name);
        let mut contents = fs::read(&path).ok().filter(|_| is_private(&path))?;
        let (artifact, checksum) = contents.split_last_chunk::<32>()?;
        if Sha256::digest(artifact)[..] != *checksum {
            return None;
        }
        contents.truncate(artifact.len());
        Some(contents)
    }

    /// Returns whether the artifact is now there.
    pub fn put(&self, name: Name, artifact: &[u8]) -> bool {
        let _ = self.prune();
        let checksum = Sha256::digest(artifact);
        self.write(&self.path(name), &[artifact, &checksum]).inspect_err(|error| self.report(error)).is_ok()
    }

    /// Stores a component as it is. It is not pruned while the path is held.
    pub fn put_component(&self, digest: &str, wasm: &[u8]) -> Option<Arc<PathBuf>> {
        let path = self.hold_path(self.directory.join(digest.replace(':', "-")).with_extension(COMPONENT_EXTENSION));
        self.write(&path, &[wasm]).inspect_err(|error| self.report(error)).is_ok().then_some(path)
    }

    /// The path of an artifact. It is not pruned while the path is held.
    pub fn hold(&self, name: Name) -> Arc<PathBuf> {
        self.hold_path(self.path(name))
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

    fn path(&self, Name { digest, namespace }: Name) -> PathBuf {
        let component = digest.replace(':', "-");
        // Hashing makes any text a fit part of a file's name.
        let tenant =
            namespace.map(|namespace| crate::digest::digest(namespace.as_bytes()).replace("sha256:", "tenant-") + "-");
        self.directory.join(format!("{}{component}-{:016x}.{EXTENSION}", tenant.unwrap_or_default(), self.flavour))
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
