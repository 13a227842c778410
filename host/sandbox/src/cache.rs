//! Compiled code on disk. Loading it runs it natively, so the directory must be one that nobody else can write to.
//!
//! A file holds wasmtime's artifact and then the SHA-256 of that artifact. One that is damaged is compiled afresh.

use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Beyond this the oldest files go. A plugin in Python takes about 50 MB.
const MAX_BYTES: u64 = 1 << 30;
const EXTENSION: &str = "cwasm";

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
}

impl Cache {
    pub fn open(directory: PathBuf, engine: &Engine) -> Result<Self, String> {
        let problem =
            |why: &dyn std::fmt::Display| format!("compiled code is not cached in {}: {why}", directory.display());
        DirBuilder::new().recursive(true).mode(0o700).create(&directory).map_err(|error| problem(&error))?;
        if !is_private(&directory) {
            return Err(problem(&"others can write to it; it must belong to this user, with mode 700"));
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { directory, flavour: hasher.finish() })
    }

    pub fn get(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let path = self.path(digest);
        let contents = fs::read(&path).ok().filter(|_| is_private(&path))?;
        let (artifact, checksum) = contents.split_last_chunk::<32>()?;
        if Sha256::digest(artifact)[..] != *checksum {
            return None;
        }
        // SAFETY: only this user can have written the file, it is whole, and files here are replaced but never changed.
        #[allow(unsafe_code)]
        unsafe { Component::deserialize_file(engine, &path) }.ok()
    }

    /// Stores an artifact, and loads it from there so that its pages are shared. A full disk only makes this `None`.
    pub fn put(&self, engine: &Engine, digest: &str, artifact: &[u8]) -> Option<Component> {
        let _ = self.prune();
        let mut file = tempfile::NamedTempFile::new_in(&self.directory).ok()?;
        file.write_all(artifact).and_then(|()| file.write_all(&Sha256::digest(artifact))).ok()?;
        file.persist(self.path(digest)).ok()?;
        self.get(engine, digest)
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.directory.join(format!("{}-{:016x}.{EXTENSION}", digest.replace(':', "-"), self.flavour))
    }

    fn prune(&self) -> io::Result<()> {
        let paths = fs::read_dir(&self.directory)?.flatten().map(|entry| entry.path());
        let ours = paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        let mut files: Vec<_> = ours.filter_map(|path| Some((fs::metadata(&path).ok()?, path))).collect();
        files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.mtime()));
        let mut total = 0;
        for (metadata, path) in files {
            total += metadata.len();
            if total > MAX_BYTES {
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
