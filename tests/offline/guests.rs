//! Builds the Rust policies that are not built in.

#![allow(dead_code, reason = "each test binary that includes this file uses a part of it")]

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The component of `tests/guests/puppet`, which does what its arguments say.
pub static PUPPET: LazyLock<PathBuf> = LazyLock::new(|| build("tests/guests/puppet"));

/// Builds the crate in a directory of the checkout, and returns the path of its component.
pub fn build(directory: &str) -> PathBuf {
    let (name, module) = compile(directory);
    encode(&name, &module)
}

/// The component of a puppet that exports no reserve step, as an extender requires.
pub fn without_reserve() -> PathBuf {
    let (_, mut module) = compile("tests/guests/puppet");
    // Each hook is declared by a custom section of its own, which the encoder finds by the start of its name.
    let start = b"component-type";
    let world = b":reserver-policy:";
    for at in 0..module.len() {
        if module[at..].starts_with(start) && module[at..].windows(world.len()).take(100).any(|part| part == world) {
            module[at] = b'_';
        }
    }
    encode("judge", &module)
}

/// Returns the crate's name and its core module.
fn compile(directory: &str) -> (String, Vec<u8>) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(directory);
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    // The built-ins are compiled here too, so the SDK is compiled only once.
    let target = scratch.with_file_name("guests");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(&source).env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    cargo
        .args(["build", "--quiet", "--locked", "--release", "--target", "wasm32-unknown-unknown", "--target-dir"])
        .arg(&target);
    assert!(cargo.status().unwrap().success(), "{directory} must compile");

    let name = source.file_name().unwrap().to_str().unwrap();
    let module =
        std::fs::read(target.join(format!("wasm32-unknown-unknown/release/{}.wasm", name.replace('-', "_")))).unwrap();
    (name.to_owned(), module)
}

fn encode(name: &str, module: &[u8]) -> PathBuf {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let component = wit_component::ComponentEncoder::default().module(module).unwrap().encode().unwrap();
    // Another test binary may be reading the file, so it is replaced and never rewritten.
    let file = tempfile::NamedTempFile::new_in(scratch).unwrap();
    let path = scratch.join(format!("{name}.wasm"));
    std::fs::write(&file, component).unwrap();
    file.persist(&path).unwrap();
    path
}
