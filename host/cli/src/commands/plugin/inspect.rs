//! `wasched plugin inspect`.

use std::process::ExitCode;

use serde::Serialize;
use wasched_sandbox::Hook;

use super::author::Subject;
use crate::output::{Output, amount, printable};

/// Show a component's hooks, contract version, imports, size and digest
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched plugin inspect mine.wasm
  wasched plugin inspect mine.wasm -o json")]
pub struct Args {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report<'a> {
    hooks: Vec<&'static str>,
    contract: &'a str,
    size: usize,
    digest: &'a str,
    imports: &'a [String],
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let plugin = self.subject.load()?;
        let report = Report {
            hooks: plugin.hooks().map(Hook::name).collect(),
            contract: plugin.contract_version(),
            size: plugin.size(),
            digest: plugin.digest(),
            imports: plugin.imports(),
        };
        self.output.print(&report, || {
            let imports: Vec<_> = report.imports.iter().map(|name| printable(name)).collect();
            format!(
                "Hooks:     {}\nContract:  wasched:policy@{}\nSize:      {}\nDigest:    {}\nImports:   {}\n",
                report.hooks.join(", "),
                printable(report.contract),
                amount("memory", report.size as i64),
                report.digest,
                if imports.is_empty() { "none".to_owned() } else { imports.join("\n           ") },
            )
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
