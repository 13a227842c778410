//! Compiles plugins, and runs each call in a fresh, metered instance.
//!
//! ```text
//! bytes -> compile (in a limited child process) -> cache on disk -> link -> Plugin
//! Plugin + Setup + Scene -> new instance -> hook -> checked answer, with what it read -> instance dropped
//! ```
//!
//! A tenant's component follows the same path, but is linked and instantiated only in its namespace's worker.
//!
//! Fuel is the budget, and covers the host's work too. Nothing that a component does makes the host panic, hang or grow
//! without bound, provided that it is called on a thread with the stack of [`thread`].

mod budget;
mod call;
mod called;
mod child;
mod child_memory;
mod code;
mod compile;
mod component_bytes;
mod component_info;
mod contract;
mod derivation;
mod description;
mod digest;
mod disk_cache;
mod engine;
mod failure;
mod groups;
mod handles;
mod host_state;
mod imports;
mod instance;
mod job;
mod linking;
mod open_files;
mod os;
mod plugin;
mod protocol;
mod scheduler_client;
mod schema;
mod text;
mod trace;
mod verdicts;
mod workers;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use budget::{Budget, CompileLimits};
pub use called::{Called, Output};
pub use child::run_as_child;
pub use compile::MAX_COMPONENT_BYTES;
pub use contract::{CONTRACT_VERSION, Hook};
pub use description::Description;
pub use digest::digest;
pub use disk_cache::default_cache_dir;
pub use failure::{Failure, FailureKind, LoadError};
pub use groups::{Delay, Membership, Proposals, ProposedDomain};
pub use os::lower_thread_priority;
pub use plugin::{Plugin, Setup};
pub use text::printable;
pub use trace::TracedRead;
pub use verdicts::{Cause, Verdicts};
use wasmtime::component::Component;
pub use workers::{BackgroundCall, Progress};

use crate::code::{Code, Runtime};
use crate::component_bytes::ComponentBytes;
use crate::component_info::ComponentInfo;
use crate::disk_cache::{CacheKey, DiskCache};
use crate::engine::Layout;
use crate::open_files::OpenFiles;
use crate::plugin::CodeLocation;
use crate::workers::{Artifact, Storage, TenantCode, WorkerPool};

/// Starts building a thread that may call plugins. A guest's recursion is stopped after 512 KiB of this stack, and with
/// less than that to spare the whole process would abort. Rust's default of 2 MiB for new threads is also enough.
pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(8 << 20)
}

/// Where a [`Sandbox`] compiles and keeps code.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The directory for compiled code, if any. It must be private to this user.
    pub cache_dir: Option<PathBuf>,
    /// The program to run as a compiler or a worker. Its `main` must start by calling [`run_as_child`].
    pub program: PathBuf,
    /// The bytes that this process, its compilers and its workers may use together.
    pub memory_limit: Option<u64>,
    /// A worker ends after this long without a call.
    pub worker_idle_time: Duration,
    /// Called once with a warning if the cache cannot be opened or written to.
    pub warn: fn(&str),
}

impl Default for Settings {
    /// The user's cache directory, the running program, its cgroup's memory limit, and warnings on standard error.
    fn default() -> Self {
        // This link still leads to the running program after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
        Self {
            cache_dir: default_cache_dir(),
            program: running.or(std::env::current_exe().ok()).unwrap_or_default(),
            memory_limit: child_memory::cgroup_memory_limit(),
            worker_idle_time: Duration::from_secs(60),
            warn: |text| eprintln!("warning: {text}"),
        }
    }
}

/// Loads plugins. Clones share one runtime, and may be used from several threads.
#[derive(Clone)]
pub struct Sandbox {
    shared: Arc<Shared>,
    keeps_components: bool,
}

struct Shared {
    runtime: Arc<Runtime>,
    cache: Option<DiskCache>,
    workers: Arc<WorkerPool>,
}

impl Sandbox {
    /// Starts the runtime.
    pub fn new(settings: Settings) -> Result<Self, LoadError> {
        let host_error = |error: wasmtime::Error| LoadError::Host(format!("starting the wasm runtime: {error:#}"));
        let engine = engine::for_running().map_err(host_error)?;
        let cache = settings.cache_dir.and_then(|directory| DiskCache::open(directory, &engine, settings.warn));
        let runtime = Runtime { linker: imports::linker(&engine).map_err(host_error)?, open_files: OpenFiles::new() };
        let workers = WorkerPool::new(settings.program, settings.memory_limit, settings.worker_idle_time);
        Ok(Self { shared: Arc::new(Shared { runtime: Arc::new(runtime), cache, workers }), keeps_components: false })
    }

    /// The same sandbox, whose plugins can give back their [components](Plugin::component).
    #[must_use]
    pub fn keeping_components(&self) -> Self {
        Self { keeps_components: true, ..self.clone() }
    }

    /// Whether there is a cache directory, and nobody but this user can write to it.
    pub fn has_private_cache(&self) -> bool {
        self.shared.cache.is_some()
    }

    /// Loads a component that is not built in. Unless it is cached, a child process compiles it within `limits`.
    pub fn load(&self, wasm: &[u8], limits: CompileLimits) -> Result<Plugin, LoadError> {
        let (location, info, digest) =
            self.load_with(wasm, || compile::in_child(&self.shared.workers, wasm, limits, Layout::Scheduler))?;
        let component_bytes = self.keep(&digest, wasm);
        Ok(Plugin::new(location, info, digest, wasm.len(), component_bytes))
    }

    /// As [`load`](Self::load), for a tenant. This process never links or runs what the compiler returns: only workers
    /// of `namespace` do, and the cache gives it to no other namespace.
    pub fn load_for_tenant(&self, namespace: &str, wasm: &[u8], limits: CompileLimits) -> Result<Plugin, LoadError> {
        compile::check_header(wasm)?;
        let digest = digest(wasm);
        let key = CacheKey { digest: &digest, namespace: Some(namespace) };
        let cache = self.shared.cache.as_ref();
        let path = cache.map(|cache| cache.hold(key));
        let start = |compiled: Vec<u8>, is_cached: bool| {
            let bytes = compiled.len() as u64;
            let storage = path.clone().filter(|_| is_cached).map_or(Storage::InMemory(compiled), Storage::Cached);
            TenantCode::load(&self.shared.workers, Artifact::new(namespace, bytes, storage))
        };
        let (code, info) = match cache.and_then(|cache| cache.get(key)).map(|compiled| start(compiled, true)) {
            // Code that another version of wasched compiled may not load.
            None | Some(Err(LoadError::Invalid(_))) => {
                let compiled = compile::in_child(&self.shared.workers, wasm, limits, Layout::Worker)?;
                let is_cached = cache.is_some_and(|cache| cache.put(key, &compiled));
                start(compiled, is_cached)?
            }
            Some(started) => started?,
        };
        let component_bytes = self.keep(&digest, wasm);
        Ok(Plugin::new(CodeLocation::Worker(code), info, digest, wasm.len(), component_bytes))
    }

    /// Loads a component that is part of this program, and so may be compiled in this process.
    pub fn load_embedded(&self, wasm: &'static [u8]) -> Result<Plugin, LoadError> {
        let compile = || engine::compile(self.shared.runtime.linker.engine(), wasm).map_err(LoadError::Invalid);
        let (location, info, digest) = self.load_with(wasm, compile)?;
        Ok(Plugin::new(location, info, digest, wasm.len(), ComponentBytes::Embedded(wasm)))
    }

    fn keep(&self, digest: &str, wasm: &[u8]) -> ComponentBytes {
        if !self.keeps_components {
            return ComponentBytes::Dropped;
        }
        let path = self.shared.cache.as_ref().and_then(|cache| cache.put_component(digest, wasm));
        path.map_or_else(|| ComponentBytes::InMemory(wasm.to_vec()), ComponentBytes::Cached)
    }

    /// Loads a component into this process, from the cache or else with `compile`. Also returns the component's digest.
    fn load_with(
        &self,
        wasm: &[u8],
        compile: impl FnOnce() -> Result<Vec<u8>, LoadError>,
    ) -> Result<(CodeLocation, ComponentInfo, String), LoadError> {
        compile::check_header(wasm)?;
        let digest = digest(wasm);
        let key = CacheKey { digest: &digest, namespace: None };
        // The code is copied into memory. A mapped file would kill the process if it were cut short later.
        let deserialize = |artifact: Vec<u8>| {
            // SAFETY: the artifact is our own compiler's, just now or through a cache that only this user can write to.
            #[allow(unsafe_code)]
            unsafe {
                Component::deserialize(self.shared.runtime.linker.engine(), artifact)
            }
        };
        let cached = self.shared.cache.as_ref().and_then(|cache| cache.get(key));
        let component = match cached.map(deserialize) {
            Some(Ok(component)) => component,
            _ => {
                let artifact = compile()?;
                if let Some(cache) = &self.shared.cache {
                    cache.put(key, &artifact);
                }
                deserialize(artifact).map_err(|error| {
                    LoadError::Host(format!("loading compiled code: {error:#}{}", engine::address_space_hint()))
                })?
            }
        };
        let (loaded, info) = linking::link(&self.shared.runtime.linker, &component).map_err(LoadError::Invalid)?;
        Ok((CodeLocation::InProcess(Code::new(&self.shared.runtime, loaded)), info, digest))
    }
}
