//! The programs that a build runs: finding them, and saying how to get one that is missing.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};

/// An external program, such as a compiler.
pub struct Tool {
    /// The names under which it may be installed, the usual one first.
    pub names: &'static [&'static str],
    /// The command that installs it, for the error if it is missing.
    pub install: &'static str,
}

/// Where package managers put the programs that they install for one project.
const PROJECT_BIN_DIRECTORIES: [&str; 2] = [".venv/bin", "node_modules/.bin"];

impl Tool {
    /// A command that runs the tool in `project`, which must be an absolute path.
    pub fn command(&self, project: &Path) -> Result<Command> {
        let path = env::var_os("PATH").unwrap_or_default();
        let directories = PROJECT_BIN_DIRECTORIES.iter().map(|own| project.join(own)).chain(env::split_paths(&path));
        let mut candidates = directories.flat_map(|directory| self.names.iter().map(move |name| directory.join(name)));
        let missing =
            || anyhow!("{} is not installed, or not on PATH; install it with: {}", self.names[0], self.install);
        let program = candidates.find(|candidate| is_program(candidate)).ok_or_else(missing)?;
        let mut command = Command::new(std::path::absolute(program)?);
        command.current_dir(project).stdin(Stdio::null());
        Ok(command)
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0)
}

/// Runs a command whose diagnostics go straight to the user, and returns its standard output.
pub fn run(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {}", name(command)))?;
    ensure!(output.status.success(), "{} failed ({})", name(command), output.status);
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs a command and captures its output. If it fails, the error holds that output without the tool's own stack frames.
pub fn run_quietly(command: &mut Command) -> Result<()> {
    command.env_remove("RUST_BACKTRACE");
    let output = command.output().with_context(|| format!("cannot run {}", name(command)))?;
    let printed = without_colours(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    let is_tools_frame = |line: &&str| line.trim_start().starts_with("at ") && line.contains("file:///");
    let printed = printed.lines().filter(|line| !is_tools_frame(line)).collect::<Vec<_>>().join("\n");
    ensure!(output.status.success(), "{} failed ({}):\n{}", name(command), output.status, printed.trim());
    Ok(())
}

fn name(command: &Command) -> String {
    Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Some tools colour their output even when it is not a terminal.
fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';'));
    std::iter::once(first).chain(rest.map(|part| part.strip_prefix('m').unwrap_or(part))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_shows_the_tools_message_without_its_colours_or_frames() {
        let script = r"printf '\033[1;31mpolicy.js:1\033[0m: oops\n    at build (file:///jco.js:2:3)\n' >&2; exit 3";
        let error = run_quietly(Command::new("sh").args(["-c", script])).unwrap_err();
        assert_eq!(error.to_string(), "sh failed (exit status: 3):\npolicy.js:1: oops");
    }
}
