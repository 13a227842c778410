//! The pages for authors say what is so.

use crate::page::{CLUSTER_SECTIONS, README, Reader, sections};
use crate::project::{Project, as_author, has_toolchain};

#[test]
fn every_command_prints_what_the_tutorial_shows() {
    let commands = Reader::new().follow(include_str!("../../docs/tutorial.md"), |directory| as_author("sh", directory));
    assert!(commands.len() >= 8, "{commands:?}");
}

#[test]
fn every_command_that_needs_no_cluster_prints_what_the_readme_shows() {
    let mut reader = Reader::new();
    let mut commands = Vec::new();
    for (_, text) in sections(README).filter(|(heading, _)| !CLUSTER_SECTIONS.contains(heading)) {
        commands.extend(reader.follow(text, |directory| as_author("sh", directory)));
    }
    assert!(commands.len() >= 5, "{commands:?}");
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
