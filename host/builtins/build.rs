//! Compiles the crates in `guest-plugins/` for wasm, and makes each a component in `OUT_DIR`, and writes their catalogue.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

const TARGET: &str = "wasm32-unknown-unknown";

/// With this variable set, an unoptimised host gets the same built-ins as a release.
const RELEASE_BUILTINS: &str = "WASCHED_RELEASE_BUILTINS";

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
    let listed = read_list(&guests.join("builtins.txt"))?;
    println!("cargo::rerun-if-changed={}", root.join("wit").display());
    for entry in fs::read_dir(&guests)? {
        let path = entry?.path();
        // Building rewrites the lock file, and a contributor's own build may leave `target`.
        if !path.ends_with("Cargo.lock") && !path.ends_with("target") {
            println!("cargo::rerun-if-changed={}", path.display());
        }
    }
    check_target()?;

    // OUT_DIR is <target>/<profile>/build/<crate>/out. Guests have one directory beside the host's profiles.
    let target_dir = out.ancestors().nth(4).context("OUT_DIR is not inside a target directory")?.join("guests");
    let profile = guest_profile()?;
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo
        .current_dir(&guests)
        .args(["build", "--profile", profile, "--target", TARGET, "--target-dir"])
        .arg(&target_dir);
    cargo.args(listed.iter().map(|entry| format!("--package={}", entry.package)));
    for variable in HOST_ONLY {
        cargo.env_remove(variable);
    }
    ensure!(cargo.status().context("running cargo")?.success(), "the built-in plugins did not compile");

    let mut catalogue = String::new();
    for Listed { name, package, usage } in &listed {
        let module = target_dir.join(TARGET).join(profile).join(package.replace('-', "_")).with_extension("wasm");
        let module = fs::read(&module).with_context(|| format!("reading {}", module.display()))?;
        let component = wit_component::ComponentEncoder::default().module(&module)?.encode();
        let component = component.with_context(|| format!("making {package} a component"))?;
        let exports = exported_interfaces(&component)?;
        let path = out.join(package).with_extension("wasm");
        fs::write(&path, component)?;
        catalogue += &format!(
            "Builtin {{ name: {name:?}, usage: Usage::{usage}, exports: &{exports:?}, wasm: include_bytes!({path:?}) }},\n"
        );
    }
    Ok(fs::write(out.join("catalogue.rs"), format!("&[\n{catalogue}]"))?)
}

/// The profile in `guest-plugins/Cargo.toml` that the built-ins are compiled with.
fn guest_profile() -> Result<&'static str> {
    println!("cargo::rerun-if-env-changed={RELEASE_BUILTINS}");
    let is_release = env::var("PROFILE")? == "release" || env::var_os(RELEASE_BUILTINS).is_some();
    Ok(if is_release { "release" } else { "quick" })
}

/// A line of `builtins.txt`.
struct Listed {
    name: String,
    package: String,
    /// A variant of `Usage`.
    usage: &'static str,
}

fn read_list(path: &Path) -> Result<Vec<Listed>> {
    let text = fs::read_to_string(path).with_context(|| format!("reading {}", path.display()))?;
    let read_line = |line: &str| {
        let (name, package, usage) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [name, package, "upstream"] => (name, package, "Upstream"),
            [name, package, "default"] => (name, package, "Default"),
            [name, package, "policy"] => (name, package, "Policy"),
            _ => bail!("{}: {line:?} is not a name, a crate and a use", path.display()),
        };
        Ok(Listed { name: name.to_owned(), package: package.to_owned(), usage })
    };
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(read_line).collect()
}

fn exported_interfaces(component: &[u8]) -> Result<Vec<String>> {
    let wit_component::DecodedWasm::Component(resolve, world) = wit_component::decode(component)? else {
        bail!("the encoder made no component");
    };
    let names = resolve.worlds[world].exports.keys().map(|key| resolve.name_world_key(key));
    Ok(names.filter_map(|name| Some(name.strip_prefix("wasched:policy/")?.split('@').next()?.to_owned())).collect())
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
