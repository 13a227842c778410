//! Stores each policy's last good version on disk.
//!
//! A file holds a line of JSON and then the component. It is replaced whole, and one that is damaged is passed over.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::{NamedTempFile, TempPath};
use wasched_sandbox::digest;

use super::header::Header;
use crate::object::Declared;

/// A version in a temporary file, which is deleted unless [`keep`](Self::keep) is called.
#[derive(Default)]
pub struct Staged(Option<(TempPath, PathBuf)>);

impl Staged {
    /// Renames the file into place as the last good version.
    pub fn keep_as_last_good(self) {
        if let Some((file, path)) = self.0 {
            file.persist(&path).unwrap_or_else(|failure| warn(&path, &failure.error));
        }
    }
}

/// The directory of last good versions. Without one, nothing is stored.
pub struct DiskStore(Option<PathBuf>);

impl DiskStore {
    pub fn open(directory: Option<PathBuf>) -> Self {
        let create = |directory: &PathBuf| {
            let created = DirBuilder::new().recursive(true).mode(0o700).create(directory);
            created.map_err(|error| warn(directory, &error)).is_ok()
        };
        let store = Self(directory.filter(create));
        // A killed scheduler may have left temporary files. Recent ones stay: they may be another replica's, on the
        // same volume.
        store.files().filter(|path| !is_kept(path) && is_old(path)).for_each(|staged| drop(fs::remove_file(staged)));
        store
    }

    /// The file for a policy. Its name covers the UID, so an object that is deleted and created again starts with none.
    fn path(&self, declared: &Declared) -> Option<PathBuf> {
        let name = digest(format!("{} {}", declared.id, declared.uid).as_bytes());
        Some(self.0.as_ref()?.join(name.replace(':', "-")))
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path())
    }

    /// The last good version of every policy.
    pub fn declarations(&self) -> Vec<Declared> {
        self.files().filter_map(|path| Some(open(&path)?.0.declared)).collect()
    }

    pub fn header(&self, declared: &Declared) -> Option<Header> {
        Some(open(&self.path(declared)?)?.0)
    }

    /// The component of the last good version of this policy. Its digest is not checked here.
    pub fn component(&self, declared: &Declared) -> Option<Vec<u8>> {
        let (_, mut rest) = open(&self.path(declared)?)?;
        let mut wasm = Vec::new();
        rest.read_to_end(&mut wasm).ok()?;
        Some(wasm)
    }

    /// Writes a version to a temporary file. The controller keeps it only if no later attempt has replaced this one.
    pub fn stage(&self, header: &Header, wasm: &[u8]) -> Staged {
        let Some(directory) = &self.0 else { return Staged(None) };
        let Some(path) = self.path(&header.declared) else { return Staged(None) };
        let write = || -> io::Result<TempPath> {
            let mut file = NamedTempFile::new_in(directory)?;
            file.write_all(&serde_json::to_vec(header)?)?;
            file.write_all(b"\n")?;
            file.write_all(wasm)?;
            Ok(file.into_temp_path())
        };
        Staged(write().map_err(|error| warn(directory, &error)).ok().map(|file| (file, path)))
    }

    pub fn remove(&self, declared: &Declared) {
        // The file may not exist, and one that cannot be removed is swept at the next start.
        let _ = self.path(declared).map(fs::remove_file);
    }

    /// Removes the versions of all policies but `declared`.
    pub fn retain<'a>(&self, declared: impl Iterator<Item = &'a Declared>) {
        let wanted: HashSet<PathBuf> = declared.filter_map(|declared| self.path(declared)).collect();
        for path in self.files().filter(|path| is_kept(path) && !wanted.contains(path)) {
            let _ = fs::remove_file(path);
        }
    }
}

fn is_kept(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"sha256-"))
}

fn is_old(path: &Path) -> bool {
    let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
    age.is_some_and(|age| age > Duration::from_secs(600))
}

fn open(path: &Path) -> Option<(Header, impl Read + use<>)> {
    let mut file = BufReader::new(File::open(path).ok()?);
    let mut line = String::new();
    file.read_line(&mut line).ok()?;
    Some((serde_json::from_str(&line).ok()?, file))
}

fn warn(path: &Path, error: &io::Error) {
    tracing::warn!(path = %path.display(), %error, "last good policy versions will not survive a restart");
}
