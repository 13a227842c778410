//! `wasched completions`: prints a completion script for a shell.

use std::process::ExitCode;

/// Print a script that completes wasched's commands and flags in your shell
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  source <(wasched completions bash)
  wasched completions fish > ~/.config/fish/completions/wasched.fish")]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

impl Args {
    pub fn run(self, mut command: clap::Command) -> anyhow::Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "wasched", &mut script);
        crate::output::print(&String::from_utf8_lossy(&script))?;
        Ok(ExitCode::SUCCESS)
    }
}
