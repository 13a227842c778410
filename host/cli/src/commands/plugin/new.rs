//! `wasched plugin new`: creates a project from a language's template.

use std::path::PathBuf;
use std::process::ExitCode;

use wasched_author::Language;

use crate::output::{self, printable};

/// Start a policy: a project that builds and passes its own cases as it is
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched plugin new prefer-spot --lang rust
  wasched plugin new . --lang python")]
pub struct Args {
    /// Where to put it; no file is overwritten
    #[arg(value_name = "DIR", default_value = "my-policy")]
    directory: PathBuf,
    /// rust, python, js (which covers TypeScript), go or c
    #[arg(long, value_name = "LANGUAGE")]
    lang: Language,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let source = wasched_author::scaffold(&self.directory, self.lang).map_err(super::author::classify_error)?;
        let directory = self.directory.display().to_string();
        output::print(&format!(
            "Created {}. The policy is {source}, and its tests are cases.yaml. In that directory:\n  \
             wasched plugin build\n  wasched plugin test\n  wasched schedule -f cluster.yaml -f policy.yaml\n",
            printable(&directory)
        ))?;
        Ok(ExitCode::SUCCESS)
    }
}
