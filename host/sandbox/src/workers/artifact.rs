//! A tenant's compiled code. The scheduler keeps it and hands it to workers, and never loads it itself.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::component_info::ComponentInfo;
use crate::contract::Hook;
use crate::os;

pub struct Artifact {
    pub namespace: Arc<str>,
    pub bytes: u64,
    storage: Storage,
    /// The largest memory budget that any call of this code has had.
    memory_budget: AtomicU64,
    /// The memory that an instance starts with, as its worker reported it.
    initial_memory: AtomicU64,
    /// How many instances one call may have at once.
    instances: AtomicU64,
}

pub enum Storage {
    Cached(Arc<PathBuf>),
    /// The artifact's bytes, if there is no cache or it cannot be written to.
    InMemory(Vec<u8>),
}

impl Artifact {
    pub fn new(namespace: &str, bytes: u64, storage: Storage) -> Arc<Self> {
        let namespace = namespace.into();
        Arc::new(Self {
            namespace,
            bytes,
            storage,
            memory_budget: 0.into(),
            initial_memory: 0.into(),
            instances: 1.into(),
        })
    }

    /// Opens a file for a worker to map. The worker cannot use it to change anything that another process reads.
    pub fn open(&self) -> io::Result<File> {
        match &self.storage {
            Storage::Cached(path) => {
                let mut file = File::open(&**path)?;
                if os::allows_execution(&file) {
                    return Ok(file);
                }
                let mut copy = os::scratch_file()?;
                io::copy(&mut file, &mut copy).map(|_| copy)
            }
            Storage::InMemory(bytes) => {
                let mut copy = os::scratch_file()?;
                copy.write_all(bytes).map(|()| copy)
            }
        }
    }

    /// Whether the artifact's file has been deleted from the cache.
    pub fn is_lost(&self) -> bool {
        matches!(&self.storage, Storage::Cached(path) if !path.exists())
    }

    pub fn memory_budget(&self) -> u64 {
        self.memory_budget.load(Ordering::Relaxed)
    }

    pub fn note_memory_budget(&self, bytes: u64) {
        self.memory_budget.fetch_max(bytes, Ordering::Relaxed);
    }

    pub fn initial_memory(&self) -> u64 {
        self.initial_memory.load(Ordering::Relaxed)
    }

    pub fn instances(&self) -> u64 {
        self.instances.load(Ordering::Relaxed)
    }

    pub fn record_requirements(&self, info: &ComponentInfo) {
        self.initial_memory.store(info.initial_memory, Ordering::Relaxed);
        self.instances.store(if info.has_hook[Hook::Derive as usize] { 2 } else { 1 }, Ordering::Relaxed);
    }
}
