//! Compiles plugins, and runs each call in a fresh, metered instance.
//!
//! ```text
//! bytes -> compile (in a limited child process) -> cache on disk -> link -> Plugin
//! Plugin + Setup + Scene -> new instance -> hook -> checked answer, with what it read -> instance dropped
//! ```
//!
//! Fuel is the budget, and covers the host's work too. Nothing that a component does makes the host panic, hang or grow
//! without bound, provided that it is called on a thread with the stack of [`thread`].

mod budget;
mod cache;
mod call;
mod code;
mod compile;
mod contract;
mod engine;
mod failure;
mod imports;
mod open_files;
mod plugin;
mod text;
mod verdicts;

use std::path::PathBuf;
use std::sync::Arc;

pub use budget::{Budget, CompileLimits};
pub use cache::default_cache_dir;
pub use compile::{COMPILE_ARGUMENT, MAX_COMPONENT_BYTES, compile_as_child};
pub use contract::{CONTRACT_VERSION, Hook};
pub use failure::{Failure, FailureKind, LoadError};
pub use plugin::{Called, Plugin, Setup, digest};
pub use text::printable;
pub use verdicts::{Cause, Verdicts};
use wasmtime::component::Component;

use crate::cache::Cache;
use crate::code::Runtime;
use crate::open_files::OpenFiles;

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
    /// A program that calls [`compile_as_child`] when its first argument is [`COMPILE_ARGUMENT`].
    pub compiler: PathBuf,
    /// Is told, once, if the cache cannot be opened or written to.
    pub warn: fn(&str),
}

impl Default for Settings {
    /// The user's cache directory, the running program as the compiler, and warnings on standard error.
    fn default() -> Self {
        // This link still leads to the running program after an upgrade has replaced its file.
        let running = Some(PathBuf::from("/proc/self/exe")).filter(|path| path.exists());
        Self {
            cache_dir: default_cache_dir(),
            compiler: running.or(std::env::current_exe().ok()).unwrap_or_default(),
            warn: |text| eprintln!("warning: {text}"),
        }
    }
}

/// Loads plugins. Clones share one runtime, and may be used from several threads.
#[derive(Clone)]
pub struct Sandbox(Arc<Shared>);

struct Shared {
    runtime: Arc<Runtime>,
    cache: Option<Cache>,
    compiler: PathBuf,
}

impl Sandbox {
    /// Starts the runtime.
    pub fn new(settings: Settings) -> Result<Self, LoadError> {
        let host_error = |error: wasmtime::Error| LoadError::Host(format!("starting the wasm runtime: {error:#}"));
        let engine = engine::for_running().map_err(host_error)?;
        let cache = settings.cache_dir.and_then(|directory| Cache::open(directory, &engine, settings.warn));
        let runtime = Runtime { linker: imports::linker(&engine).map_err(host_error)?, open_files: OpenFiles::new() };
        Ok(Self(Arc::new(Shared { runtime: Arc::new(runtime), cache, compiler: settings.compiler })))
    }

    /// Whether there is a cache directory, and nobody but this user can write to it.
    pub fn has_private_cache(&self) -> bool {
        self.0.cache.is_some()
    }

    /// Loads a component from outside, compiling it in a child process within `limits` unless it is cached.
    pub fn load(&self, wasm: &[u8], limits: CompileLimits) -> Result<Plugin, LoadError> {
        self.load_with(wasm, || compile::in_child(&self.0.compiler, wasm, limits))
    }

    /// Loads a component that is part of this program, and so may be compiled in this process.
    pub fn load_embedded(&self, wasm: &'static [u8]) -> Result<Plugin, LoadError> {
        self.load_with(wasm, || compile::here(self.0.runtime.linker.engine(), wasm))
    }

    fn load_with(
        &self,
        wasm: &[u8],
        compile: impl FnOnce() -> Result<Vec<u8>, LoadError>,
    ) -> Result<Plugin, LoadError> {
        compile::check_header(wasm)?;
        let digest = digest(wasm);
        // The code is copied into memory. A mapped file would kill the process if it were cut short later.
        let deserialize = |artifact: Vec<u8>| {
            // SAFETY: the artifact is our own compiler's, just now or through a cache that only this user can write to.
            #[allow(unsafe_code)]
            unsafe {
                Component::deserialize(self.0.runtime.linker.engine(), artifact)
            }
        };
        let cached = self.0.cache.as_ref().and_then(|cache| cache.get(&digest));
        let component = match cached.map(deserialize) {
            Some(Ok(component)) => component,
            _ => {
                let artifact = compile()?;
                if let Some(cache) = &self.0.cache {
                    cache.put(&digest, &artifact);
                }
                deserialize(artifact).map_err(|error| {
                    LoadError::Host(format!("loading compiled code: {error:#}{}", engine::address_space_hint()))
                })?
            }
        };
        Plugin::link(&self.0.runtime, &component, digest, wasm.len())
    }
}
