//! Keeps a component's uncompiled bytes, for callers that store the component after it has been loaded.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::digest::digest;

/// Where the bytes are kept. A plugin in Python has about 18 MB, so they stay on disk if there is a cache.
pub(crate) enum ComponentBytes {
    Embedded(&'static [u8]),
    Cached(Arc<PathBuf>),
    InMemory(Vec<u8>),
    /// The sandbox does not keep components.
    Dropped,
}

impl ComponentBytes {
    pub fn read(&self, wanted_digest: &str) -> io::Result<Vec<u8>> {
        match self {
            Self::Embedded(wasm) => Ok(wasm.to_vec()),
            Self::InMemory(wasm) => Ok(wasm.clone()),
            Self::Cached(path) => Some(std::fs::read(&**path)?)
                .filter(|wasm| digest(wasm) == wanted_digest)
                .ok_or_else(|| io::Error::other(format!("{} has been altered", path.display()))),
            Self::Dropped => Err(io::Error::other("its bytes were not kept")),
        }
    }
}
