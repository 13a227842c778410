//! Files that are not a usable component each get an error that says what to do.

use std::fs;

use crate::project::PROBE;
use crate::support::{Files, assert_contains, stderr, wasched};

/// The author and the operator get the same words.
#[track_caller]
fn assert_refused(content: &[u8], parts: [&str; 2]) {
    let files = Files::new();
    let path = files.write("mine.wasm", content);
    for command in ["plugin inspect", "plugin bench --nodes 1", "schedule -f examples/clusters/shop --plugin"] {
        let error = stderr(wasched().args(command.split(' ')).arg(&path), 2);
        ["mine.wasm: "].iter().chain(&parts).for_each(|part| assert_contains(&error, part));
    }
}

/// The probe, with a text in its names changed to another of the same length.
fn renamed(from: &str, to: &str) -> Vec<u8> {
    let mut wasm = fs::read(&*PROBE).unwrap();
    for at in 0..wasm.len() {
        if wasm[at..].starts_with(from.as_bytes()) {
            wasm[at..at + from.len()].copy_from_slice(to.as_bytes());
        }
    }
    wasm
}

#[test]
fn a_core_module() {
    assert_refused(
        &wat::parse_str("(module)").unwrap(),
        ["a core wasm module", "build it with `wasched plugin build`"],
    );
}

#[test]
fn a_truncated_file() {
    let whole = fs::read(&*PROBE).unwrap();
    for length in [6, whole.len() / 2, whole.len() - 1] {
        assert_refused(&whole[..length], ["cut short", "build or download it again"]);
    }
    assert_refused(b"", ["empty", "build or download it again"]);
}

#[test]
fn source_code() {
    assert_refused(b"class Policy: ...\n", ["not WebAssembly", "`wasched plugin build`"]);
}

#[test]
fn a_wrong_world() {
    let wasm = renamed("wasched:policy/", "example:server/");
    assert_refused(&wasm, ["it exports example:server/", "build it for a world of wasched:policy@1.1.0"]);
}

#[test]
fn a_newer_contract() {
    for version in ["@1.9.0", "@2.0.0"] {
        assert_refused(&renamed("@1.1.0", version), [&format!("built for wasched:policy{version}"), "upgrade wasched"]);
    }
}

#[test]
fn a_hook_that_the_contract_lacks() {
    let wasm = renamed("policy/reserver@", "policy/repacker@");
    assert_refused(&wasm, ["it exports wasched:policy/repacker@1.1.0, which this wasched would never call", "upgrade"]);
}
