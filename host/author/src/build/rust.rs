//! Builds a Rust project. The SDK's `export!` decides which hooks there are, and checks them at compile time.

use std::fs;
use std::io::IsTerminal;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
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
    let messages = compile(&mut cargo)?;
    // The crate itself is the last to be built.
    let module = messages.iter().rev().find_map(|message| {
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

/// Runs cargo, shows the compiler's diagnostics, and returns all of cargo's messages.
fn compile(cargo: &mut Command) -> Result<Vec<Value>> {
    let format = if std::io::stderr().is_terminal() { "json-diagnostic-rendered-ansi" } else { "json" };
    cargo.args(["build", "--release", "--target", TARGET, "--message-format", format]);
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    let lines = output.stdout.split(|&byte| byte == b'\n');
    let messages: Vec<Value> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    let diagnostics = || messages.iter().map(|message| &message["message"]);
    for text in diagnostics().filter_map(|diagnostic| diagnostic["rendered"].as_str()) {
        eprint!("{text}");
    }
    if let Some(name) = diagnostics().find_map(ambiguous_print_macro) {
        bail!(
            "Rust's own {name}! prints nowhere in the sandbox; add `use wasched_sdk::{name};`, and it prints to the call's log"
        );
    }
    ensure!(output.status.success(), "cargo failed ({})", output.status);
    Ok(messages)
}

/// The printing macro that a diagnostic calls ambiguous. The SDK's prelude makes them so on purpose, because the standard
/// library's macros print nowhere in the sandbox.
fn ambiguous_print_macro(diagnostic: &Value) -> Option<&'static str> {
    let is_named = |name: &&str| diagnostic["message"] == format!("`{name}` is ambiguous");
    ["println", "eprintln", "print", "eprint", "dbg"].into_iter().find(is_named)
}
