//! Builds a project into a component, with its language's usual tools.
//!
//! A component exports exactly the hooks that its policy implements: an extra export would cost the host a call, and a
//! missing one would silently drop a rule. Each language's module says how it finds the hooks.

mod c;
mod go;
mod rust;
mod scripts;
mod tool;

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::{Language, vendor};

/// Builds the project in `directory`, and returns the size of the component that it writes to `out`.
///
/// The file is replaced in one step, so a scheduler that watches it never sees half of it.
pub fn build(directory: &Path, out: &Path) -> Result<usize> {
    let (language, marker) = Language::of(directory)?;
    let project = &std::path::absolute(directory)?;
    // A Rust project may depend on a copy of the SDK outside `.wasched`.
    let uses_vendored_sdk =
        language != Language::Rust || fs::read_to_string(project.join(marker))?.contains(vendor::DIRECTORY);
    if uses_vendored_sdk {
        vendor::write_sdk(project, language)?;
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary directory")?;
    let wasm = &scratch.path().join("policy.wasm");
    let component = match language {
        Language::Rust => rust::build(project),
        Language::Python => scripts::python(project, wasm),
        Language::Js => scripts::js(project, marker, wasm),
        Language::Go => go::build(project, wasm),
        Language::C => c::build(project, wasm),
    };
    let component = component.with_context(|| format!("building {}", directory.display()))?;
    replace(out, &component).with_context(|| format!("cannot write {}", out.display()))?;
    Ok(component.len())
}

/// Replaces a file atomically, since a scheduler may be watching it.
pub fn replace(path: &Path, content: &[u8]) -> std::io::Result<()> {
    // A device or a pipe, such as `/dev/stdout`, must be written to and not replaced.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        return fs::write(path, content);
    }
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(directory)?;
    file.write_all(content)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// Whether `component` is missing, or older than this program or than a file of the project that a build may read.
///
/// Only Python and JavaScript projects are ever up to date. No two of their builds are alike, so each misses the cache
/// of compiled components, and they are slow to compile. The other toolchains keep caches of their own.
pub fn is_stale(directory: &Path, component: &Path) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    let is_script = matches!(Language::of(directory), Ok((Language::Python | Language::Js, _)));
    let program = std::env::current_exe().ok().and_then(|path| modified(&path));
    !is_script || modified(component) <= newest_source(directory).max(program)
}

/// When a source file under `directory` last changed. Installed dependencies are not looked at.
fn newest_source(directory: &Path) -> Option<SystemTime> {
    const IGNORED_EXTENSIONS: [&str; 4] = ["wasm", "yaml", "yml", "md"];
    let times = fs::read_dir(directory).ok()?.flatten().filter_map(|entry| {
        let name = entry.file_name();
        let path = entry.path();
        let is_generated = name.as_encoded_bytes().starts_with(b".") || name == "node_modules" || name == "__pycache__";
        let is_ignored =
            path.extension().is_some_and(|found| IGNORED_EXTENSIONS.iter().any(|ignored| found == *ignored));
        if is_generated || is_ignored {
            None
        } else if entry.file_type().ok()?.is_dir() {
            newest_source(&path)
        } else {
            path.metadata().ok()?.modified().ok()
        }
    });
    times.max()
}
