//! The archive that `tools/release` makes, around the binary under test.

use std::path::Path;

use assert_cmd::Command;

use crate::support::{Files, assert_contains, json, process, repository, stdout};

#[test]
fn the_archive_schedules_its_example_outside_the_checkout() {
    let files = Files::new();
    let mut release = Command::new(repository().join("tools/release"));
    let archive = stdout(release.env("WASCHED_BINARY", env!("CARGO_BIN_EXE_wasched")).arg(files.path("")));
    let archive = Path::new(archive.trim()).file_name().unwrap().to_str().unwrap();
    assert!(archive.starts_with(concat!("wasched-", env!("CARGO_PKG_VERSION"), "-")), "{archive}");
    stdout(Command::new("sha256sum").current_dir(files.path("")).args(["--check", &format!("{archive}.sha256")]));
    stdout(Command::new("tar").current_dir(files.path("")).args(["--strip-components=1", "-xf", archive]));

    let wasched = |words: &str| {
        let mut command = Command::new(files.path("wasched"));
        command.current_dir(files.path("")).env_clear().args(words.split(' '));
        command.envs(process().get_envs().filter_map(|(key, value)| Some((key, value?))));
        command
    };
    assert!(json(&mut wasched("schedule -f examples/clusters/shop"))["summary"]["placed"].as_u64().unwrap() > 0);
    let read = |name| std::fs::read_to_string(files.path(name)).unwrap();
    assert_eq!(read("completions/_wasched"), stdout(&mut wasched("completions zsh")));
    assert_contains(&read("deploy/manifests.yaml"), "kind: Deployment");
    assert_contains(&read("examples/policies/gpu-share/../../../guest-plugins/sdk/wit/policy.wit"), "package wasched");
    let licences = read("THIRD-PARTY-LICENSES");
    // One of the host's, one that only the built-in plugins have, and one that only tests use.
    assert_eq!(["\nwasmtime ", "\ndlmalloc ", "\nproptest "].map(|name| licences.contains(name)), [true, true, false]);
}
