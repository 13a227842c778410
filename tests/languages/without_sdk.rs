//! A policy in a language that has no SDK, built from the WIT by the commands that `docs/contract.md` gives.

use std::fs;

use serde_json::json;

use crate::project::{as_author, has_toolchain};
use crate::support::{Files, assert_contains, json, repository, stdout};

/// What the page tells its reader to put in one directory, besides the world that it shows.
const INPUTS: [&str; 5] = [
    "tests/languages/without_sdk/policy.zig",
    "wit/policy.wit",
    "examples/policies/prefer-label/cases.yaml",
    "examples/policies/prefer-label/cluster.yaml",
    "examples/policies/prefer-label/policy.yaml",
];

/// pip installs zig under another name.
const FIND_ZIG: &str = r#"command -v zig >/dev/null || zig() { python-zig "$@"; }"#;

/// The text of the section's block that opens with `info`.
fn block(info: &str) -> &'static str {
    let (_, section) = include_str!("../../docs/contract.md").split_once("\n## Without an SDK\n").unwrap();
    let (_, rest) = section.split_once(&format!("```{info}")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_pages_commands_build_a_policy_in_zig_that_passes_the_examples_cases() {
    // Their toolchains are zig and jco.
    if !has_toolchain("c") || !has_toolchain("js") {
        return;
    }
    let files = Files::new();
    let directory = files.path("");
    files.write("world.wit", block(r#"wit title="world.wit""#));
    for input in INPUTS.map(|input| repository().join(input)) {
        fs::copy(&input, directory.join(input.file_name().unwrap())).unwrap();
    }

    for step in block("console").split("\n$ ").skip(1) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        assert!(!command.contains("plugin build"), "{command}");
        let printed = stdout(as_author("sh", &directory).args(["-c", &format!("{FIND_ZIG}\n{command}")]));
        shown.lines().filter(|line| *line != "...").for_each(|line| assert_contains(&printed, line));
    }

    let report =
        |arguments: &str| json(as_author(env!("CARGO_BIN_EXE_wasched"), &directory).args(arguments.split(' ')));
    let found = report("plugin inspect policy.wasm");
    assert_eq!(found["hooks"], json!(["filter", "score"]));
    assert_eq!(found["arguments"]["required"], json!(["label", "value"]));
    assert_eq!(report("schedule -f cluster.yaml")["results"][0]["node"], "on-demand-1");
    assert_eq!(report("schedule -f cluster.yaml -f policy.yaml")["results"][0]["node"], "spot-1");
}
