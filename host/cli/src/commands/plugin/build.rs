//! `wasched plugin build`: builds a project into a component.

use std::path::PathBuf;
use std::process::ExitCode;

use super::author::{COMPONENT, build};

/// Build a policy into a component, with its language's usual tools
#[derive(Debug, clap::Args)]
#[command(after_help = "\
The language is known by Cargo.toml, policy.py, policy.js, policy.ts, go.mod or policy.c.

Examples:
  wasched plugin build
  wasched plugin build prefer-spot --out policies/prefer-spot.wasm")]
pub struct Args {
    /// The project
    #[arg(value_name = "DIR", default_value = ".")]
    directory: PathBuf,
    /// The file to write [default: DIR/policy.wasm]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        build(&self.directory, &self.out.unwrap_or_else(|| self.directory.join(COMPONENT)))?;
        Ok(ExitCode::SUCCESS)
    }
}
