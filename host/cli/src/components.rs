//! Owns the process's sandbox, and compiles component files in it.

use std::io::Read;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::anyhow;
use wasched_sandbox::{CompileLimits, LoadError, MAX_COMPONENT_BYTES, Plugin, Sandbox, Settings};

use crate::exit::bad_input;
use crate::output;

/// The process's one sandbox, which keeps compiled code in the user's cache directory.
pub fn sandbox() -> anyhow::Result<&'static Sandbox> {
    static SANDBOX: OnceLock<Result<Sandbox, LoadError>> = OnceLock::new();
    let start = || Sandbox::new(Settings { warn: |text| output::warning(text), ..Settings::default() });
    SANDBOX.get_or_init(start).as_ref().map_err(|error| error.clone().into())
}

/// Reads and compiles a component.
pub fn component(path: &Path) -> anyhow::Result<Plugin> {
    component_in(sandbox()?, path, None)
}

/// Like [`component`], but in the given sandbox. With a `tenant`, the component runs in that namespace's worker.
pub fn component_in(sandbox: &Sandbox, path: &Path, tenant: Option<&str>) -> anyhow::Result<Plugin> {
    let refuse = |why: String| bad_input(format!("{}: {why}", path.display()));
    let mut wasm = Vec::new();
    // One byte more than is allowed is enough for the sandbox to refuse it.
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_COMPONENT_BYTES as u64 + 1).read_to_end(&mut wasm))
        .map_err(|error| refuse(format!("cannot read it: {error}")))?;
    let loaded = match tenant {
        Some(namespace) => sandbox.load_for_tenant(namespace, &wasm, CompileLimits::default()),
        None => sandbox.load(&wasm, CompileLimits::default()),
    };
    loaded.map_err(|error| match error {
        LoadError::Host(error) => anyhow!("{}: {error}", path.display()),
        error => refuse(error.to_string()),
    })
}
