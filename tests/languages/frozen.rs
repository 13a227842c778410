//! The starter project of contract 1.1 still builds and passes its cases. See `tests/fixtures/README.md`.

use std::fs;

use crate::project::{Project, has_toolchain};
use crate::support::{assert_contains, repository, stdout};

const FROZEN: &str = "tests/fixtures/1.1.0/prefer-label";
const STARTER: &str = "examples/policies/prefer-label";

/// Whether today's starter project has the frozen source, in which case the tests of the scaffold build just that.
fn is_still_the_starter(source: &str) -> bool {
    let read = |project: &str| fs::read(repository().join(project).join(source)).ok();
    read(FROZEN) == read(STARTER)
}

#[test]
fn the_example_of_contract_1_1_still_builds_and_passes_its_cases() {
    let sources = ["c/policy.c", "go/policy.go", "js/policy.js", "python/policy.py", "rust/src/lib.rs"];
    // C builds in a moment, so it always runs the frozen cases. Each of the others takes up to half a minute.
    for source in sources.into_iter().filter(|source| source.starts_with("c/") || !is_still_the_starter(source)) {
        let (language, _) = source.split_once('/').unwrap();
        if has_toolchain(language) {
            assert_contains(&stdout(&mut Project::copy_of(FROZEN, language).plugin("test")), " passed, 0 failed");
        }
    }
}
