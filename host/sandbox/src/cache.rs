//! Compiled code on disk. Loading it runs it natively, so the directory must be one that nobody else can write to.
//!
//! A file holds wasmtime's artifact and then the SHA-256 of that artifact. One that is damaged is compiled afresh.

use std::fmt::Display;
use std::fs::{self, DirBuilder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Once;

use sha2::{Digest, Sha256};
use wasmtime::Engine;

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
    warn: fn(&str),
    warning: Once,
}

impl Cache {
    /// `warn` is told if the directory cannot be used, and later of the first write that fails.
    pub fn open(directory: PathBuf, engine: &Engine, warn: fn(&str)) -> Option<Self> {
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        let cache = Self { directory, flavour: hasher.finish(), warn, warning: Once::new() };
        match DirBuilder::new().recursive(true).mode(0o700).create(&cache.directory) {
            Ok(()) if is_private(&cache.directory) => return Some(cache),
            Ok(()) => cache.report(&"others can write to it; it must belong to this user, with mode 700"),
            Err(error) => cache.report(&error),
        }
        None
    }

    /// The artifact, if it is there and whole.
    pub fn get(&self, digest: &str) -> Option<Vec<u8>> {
        let path = self.path(digest);
        let mut contents = fs::read(&path).ok().filter(|_| is_private(&path))?;
        let (artifact, checksum) = contents.split_last_chunk::<32>()?;
        if Sha256::digest(artifact)[..] != *checksum {
            return None;
        }
        contents.truncate(artifact.len());
        Some(contents)
    }

    pub fn put(&self, digest: &str, artifact: &[u8]) {
        let _ = self.prune();
        if let Err(error) = self.write(digest, artifact) {
            self.report(&error);
        }
    }

    fn write(&self, digest: &str, artifact: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.directory)?;
        file.write_all(artifact)?;
        file.write_all(&Sha256::digest(artifact))?;
        file.persist(self.path(digest))?;
        Ok(())
    }

    fn report(&self, why: &dyn Display) {
        let directory = self.directory.display();
        let text = format!("compiled code is not cached in {directory}, so every start is slow: {why}");
        self.warning.call_once(|| (self.warn)(&text));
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
