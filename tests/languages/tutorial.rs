//! Follows docs/tutorial.md as a reader would.
//!
//! A block marked `title="NAME"` is saved as that file. In a `console` block each line after `$ ` is run, and the lines
//! below it must be among what it prints. It must succeed, unless they show a failed case.

use std::fs;

use crate::project::as_author;
use crate::support::{Files, assert_contains};

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");

#[test]
fn every_command_prints_what_the_tutorial_shows() {
    let files = Files::new();
    let (mut directory, mut commands) = (files.path(""), 0);
    for block in TUTORIAL.split("```").skip(1).step_by(2) {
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
    assert!(commands >= 8, "only {commands} commands were found");
}
