//! Rust. The SDK's `export!` decides which hooks there are, and checks them at compile time.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::tool::{Tool, run};
use crate::contract;

const TARGET: &str = "wasm32-unknown-unknown";
const INSTALL: &str =
    "rustup default stable && rustup target add wasm32-unknown-unknown (rustup is at https://rustup.rs)";
const CARGO: Tool = Tool { names: &["cargo"], install: INSTALL };
const RUSTC: Tool = Tool { names: &["rustc"], install: INSTALL };

pub fn build(project: &Path) -> Result<Vec<u8>> {
    let mut cargo = CARGO.command(project)?;
    let libraries = run(RUSTC.command(project)?.args(["--print", "target-libdir", "--target", TARGET]))?;
    ensure!(
        Path::new(libraries.trim()).is_dir(),
        "Rust's {TARGET} target is not installed; install it with: rustup target add {TARGET}"
    );
    let messages =
        run(cargo.args(["build", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"]))?;
    // The crate itself is the last to be built.
    let module = messages.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        files.find(|file| file.ends_with(".wasm")).map(str::to_owned)
    });
    let module =
        module.context("cargo made no .wasm file; set `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")?;
    let module = fs::read(&module).with_context(|| format!("cannot read {module}"))?;
    if !contract::exported_names(&module)?.iter().any(|name| name.starts_with("wasched:policy/")) {
        return Err(contract::no_hooks("name it in `export!`"));
    }
    contract::component(&module)
}
