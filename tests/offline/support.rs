//! Runs the binary as a user would, but cut off from this machine's settings and clusters.

#![allow(dead_code, reason = "each test binary that includes this file uses a part of it")]

use std::path::{Path, PathBuf};
use std::time::Duration;

use assert_cmd::Command;
use serde_json::Value;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the package is in host/cli")
}

/// The binary, to be run in the root of the checkout. It finds no kubeconfig, and shares compiled code with other tests.
pub fn process() -> std::process::Command {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_wasched"));
    command.current_dir(repository()).env_clear();
    command.env("HOME", scratch.join("home")).env("XDG_CACHE_HOME", scratch.join("cache"));
    command
}

/// As [`process`], with assertions and a deadline.
pub fn wasched() -> Command {
    let mut command = Command::from_std(process());
    command.timeout(Duration::from_secs(600));
    command
}

/// What a command that must succeed prints.
#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    String::from_utf8(command.assert().success().get_output().stdout.clone()).expect("output is UTF-8")
}

/// Adds `-o json` to a command that must succeed, and parses what it prints.
#[track_caller]
pub fn json(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.args(["-o", "json"]))).expect("output is JSON")
}

/// What a command that must exit with `status` prints on standard error.
#[track_caller]
pub fn stderr(command: &mut Command, status: i32) -> String {
    String::from_utf8(command.assert().code(status).get_output().stderr.clone()).expect("output is UTF-8")
}

/// Fails, showing both, unless `text` holds `part`.
#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// A directory that is removed when this is dropped.
pub struct Files(tempfile::TempDir);

impl Files {
    pub fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary directory"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes a file, and its directories, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().expect("it is inside the directory")).expect("a writable directory");
        std::fs::write(&path, content).expect("a writable directory");
        path
    }
}
