//! Compiles the crates in `guest-plugins/` for wasm, and makes each a component in `OUT_DIR`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

const TARGET: &str = "wasm32-unknown-unknown";

/// Settings that cargo makes for the host build, and that must not reach the guests' build.
const HOST_ONLY: [&str; 6] = [
    "CARGO_BUILD_BUILD_DIR",
    "CARGO_BUILD_TARGET",
    "CARGO_ENCODED_RUSTFLAGS",
    "CLIPPY_ARGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "RUSTFLAGS",
];

fn main() {
    if let Err(error) = build() {
        println!("cargo::error={error:#}");
    }
}

fn build() -> Result<()> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../..").canonicalize()?;
    let guests = root.join("guest-plugins");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let crates = listed_crates()?;
    for input in ["Cargo.toml", ".cargo", "sdk/Cargo.toml", "sdk/src", "storage", "support", "../wit"]
        .into_iter()
        .chain(crates.iter().map(String::as_str))
    {
        println!("cargo::rerun-if-changed={}", guests.join(input).display());
    }
    println!("cargo::rerun-if-changed=src/lib.rs");
    check_target()?;

    // OUT_DIR is <target>/<profile>/build/<crate>/out. Guests are the same in every profile, so they are built once.
    let target_dir = out.ancestors().nth(4).context("OUT_DIR is not inside a target directory")?.join("guests");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(&guests).args(["build", "--release", "--target", TARGET, "--target-dir"]).arg(&target_dir);
    cargo.args(crates.iter().map(|name| format!("--package={name}")));
    for variable in HOST_ONLY {
        cargo.env_remove(variable);
    }
    ensure!(cargo.status().context("running cargo")?.success(), "the built-in plugins did not compile");

    for name in &crates {
        let module = target_dir.join(TARGET).join("release").join(name.replace('-', "_")).with_extension("wasm");
        let module = fs::read(&module).with_context(|| format!("reading {}", module.display()))?;
        let component = wit_component::ComponentEncoder::default().module(&module)?.encode();
        fs::write(
            out.join(name).with_extension("wasm"),
            component.with_context(|| format!("making {name} a component"))?,
        )?;
    }
    Ok(())
}

/// The crates that the catalogue names, each as the last argument of a `builtin!(...)` line.
fn listed_crates() -> Result<Vec<String>> {
    let catalogue = fs::read_to_string("src/lib.rs")?;
    let entries = catalogue.lines().filter(|line| line.trim_start().starts_with("builtin!("));
    Ok(entries.filter_map(|line| line.rsplit('"').nth(1)).map(str::to_owned).collect())
}

fn check_target() -> Result<()> {
    let rustc = env::var("RUSTC")?;
    let output = Command::new(rustc).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    ensure!(
        Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir(),
        "the built-in plugins need Rust's {TARGET} target; install it with `rustup target add {TARGET}`"
    );
    Ok(())
}
