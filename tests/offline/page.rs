//! Follows a page of the manual as its reader would.

#![allow(dead_code, reason = "each test binary that includes this file uses a part of it")]

use std::fs;
use std::path::{Path, PathBuf};

use assert_cmd::Command;

use crate::support::{Files, assert_contains, repository};

pub const README: &str = include_str!("../../README.md");
/// The README's sections whose commands need a cluster. The cluster tests run these, and the languages' tests the others.
pub const CLUSTER_SECTIONS: [&str; 2] = ["Run it in a cluster", "Host tenants"];

/// A page's sections, each as its heading and its text. What stands before the first one is left out.
pub fn sections(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n## ").skip(1).map(|section| section.split_once('\n').expect("a heading has text below it"))
}

/// The code blocks of some Markdown, each as what follows its opening fence and its lines.
pub fn code_blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').expect("a fence ends its line"))
}

/// A reader's working directory, which starts with the checkout's `examples` and `deploy` in it.
pub struct Reader {
    directory: PathBuf,
    _files: Files,
}

impl Reader {
    pub fn new() -> Self {
        let files = Files::new();
        for name in ["examples", "deploy"] {
            std::os::unix::fs::symlink(repository().join(name), files.path(name)).unwrap();
        }
        Self { directory: files.path(""), _files: files }
    }

    /// Saves each block that is marked `title="NAME"` as that file, and runs nothing.
    pub fn save_files(&self, text: &str) {
        for (info, body) in code_blocks(text) {
            self.save_if_titled(info, body);
        }
    }

    /// Saves each block that is marked `title="NAME"`, and runs each line of a `console` block that begins with `$ `.
    ///
    /// The lines below a command must be among what it prints. It must succeed, unless they show a failed case.
    /// `shell` makes an `sh` in the given directory. Returns the commands that were run.
    pub fn follow(&mut self, text: &str, shell: impl Fn(&Path) -> Command) -> Vec<String> {
        let mut commands = Vec::new();
        for (info, body) in code_blocks(text) {
            if self.save_if_titled(info, body) {
                continue;
            }
            assert_eq!(info, "console", "a block that is neither saved nor run would go untested");
            for step in format!("\n{body}").split("\n$ ").skip(1) {
                let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                if let Some(name) = command.strip_prefix("cd ") {
                    self.directory.push(name);
                    continue;
                }
                let status = i32::from(shown.contains("FAIL"));
                let run = shell(&self.directory).args(["-c", &format!("{command} 2>&1")]).assert().code(status);
                let printed = String::from_utf8_lossy(&run.get_output().stdout);
                for line in shown.lines().filter(|line| *line != "...") {
                    assert_contains(&printed, line);
                }
                commands.push(command.to_owned());
            }
        }
        commands
    }

    fn save_if_titled(&self, info: &str, body: &str) -> bool {
        let Some(name) = info.split('"').nth(1) else { return false };
        fs::write(self.directory.join(name), body).unwrap();
        true
    }
}

/// An `sh` that finds the `wasched` under test and the programs in `further`, and no settings of this machine.
pub fn shell(directory: &Path, further: &[&Path]) -> Command {
    let programs = [Path::new(env!("CARGO_BIN_EXE_wasched"))].into_iter().chain(further.iter().copied());
    let directories = programs.map(|program| program.parent().unwrap()).chain(["/usr/bin", "/bin"].map(Path::new));
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", std::env::join_paths(directories).unwrap());
    shell.envs(crate::support::wasched().get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(directory).timeout(std::time::Duration::from_secs(600));
    shell
}
