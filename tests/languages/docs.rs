//! The pages for authors say what is so.

use std::fs;

use crate::project::{Project, as_author, has_toolchain};
use crate::support::{Files, assert_contains, repository};

/// A block marked `title="NAME"` is saved as that file. In a `console` block each line after `$ ` is run, and the lines
/// below it must be among what it prints. It must succeed, unless they show a failed case. Returns how many were run.
fn follow(page: &str) -> usize {
    let files = Files::new();
    std::os::unix::fs::symlink(repository().join("examples"), files.path("examples")).unwrap();
    let mut directory = files.path("");
    let mut commands = 0;
    for block in page.split("```").skip(1).step_by(2) {
        let (info, body) = block.split_once('\n').unwrap();
        if let Some(name) = info.split('"').nth(1) {
            fs::write(directory.join(name), body).unwrap();
            continue;
        }
        assert_eq!(info, "console", "a block that is neither saved nor run would go untested");
        for step in format!("\n{body}").split("\n$ ").skip(1) {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            if let Some(name) = command.strip_prefix("cd ") {
                directory.push(name);
                continue;
            }
            let status = i32::from(shown.contains("FAIL"));
            let run = as_author("sh", &directory).args(["-c", &format!("{command} 2>&1")]).assert().code(status);
            let printed = String::from_utf8_lossy(&run.get_output().stdout);
            shown.lines().filter(|line| *line != "...").for_each(|line| assert_contains(&printed, line));
            commands += 1;
        }
    }
    commands
}

#[test]
fn every_command_prints_what_the_tutorial_shows() {
    assert!(follow(include_str!("../../docs/tutorial.md")) >= 8);
}

#[test]
fn the_readmes_policies_have_the_effects_that_it_shows() {
    let sections = include_str!("../../README.md").split("\n## ").filter(|section| section.starts_with("A policy"));
    assert_eq!(Vec::from_iter(sections.map(follow)), [1, 3]);
}

#[test]
fn the_sample_of_cases_passes() {
    if has_toolchain("c") {
        let (_, rest) = include_str!("../../docs/authoring.md").split_once("```yaml\n").unwrap();
        let project = Project::new("sample", "c");
        project.write("cases.yaml", rest.split_once("```").unwrap().0);
        project.plugin("test").assert().success();
    }
}

#[test]
fn every_function_of_the_contract_has_a_comment() {
    let wit = include_str!("../../wit/policy.wit");
    let lines: Vec<&str> = wit.lines().map(str::trim).filter(|line| !line.starts_with("@since")).collect();
    let mut functions = 0;
    for (above, line) in lines.iter().zip(&lines[1..]) {
        if line.contains(" func(") || line.starts_with("constructor(") {
            assert!(above.starts_with("///"), "no comment above: {line}");
            functions += 1;
        }
    }
    assert!(functions > 60, "only {functions} functions were found");
}
