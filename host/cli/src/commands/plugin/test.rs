//! `wasched plugin test`: runs a policy against test cases written in YAML.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use wasched_author::{Outcome, read_cases};

use super::author::{ComponentArg, Limits};
use crate::output::{self, Output, printable};

/// Hold a policy against cases written in YAML, and against its promise of independent rows
#[derive(Debug, clap::Args)]
#[command(after_help = "\
It exits with status 1 if a case fails, and lists what the policy read in that case.

Examples:
  wasched plugin test
  wasched plugin test mine.wasm -f cases.yaml -f more-cases.yaml
  wasched plugin test builtin://cel --tenant")]
pub struct Args {
    #[command(flatten)]
    component: ComponentArg,
    /// A file of cases [default: cases.yaml, in the project or beside the component]
    #[arg(short = 'f', long = "cases", value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Serialize)]
struct Report {
    cases: Vec<Outcome>,
    passed: usize,
    failed: usize,
}

impl Args {
    pub fn run(mut self) -> anyhow::Result<ExitCode> {
        if self.files.is_empty() {
            let path = &self.component.path;
            self.files.push(match self.component.builtin_name() {
                Some(_) => "cases.yaml".into(),
                None if path.is_dir() => path.join("cases.yaml"),
                None => path.with_file_name("cases.yaml"),
            });
        }
        // Read the cases first, so that a mistake in them is reported before the slow work of building and compiling.
        let grants = self.limits.grants()?;
        let mut cases = Vec::new();
        for file in &self.files {
            cases.extend(read_cases(file, &grants, self.limits.tenant)?);
        }
        cases.iter().flat_map(|case| &case.warnings).collect::<BTreeSet<_>>().into_iter().for_each(output::warning);
        let plugin = self.component.load()?;

        let cases: Vec<Outcome> = cases.iter_mut().map(|case| case.run(&plugin)).collect();
        let passed = cases.iter().filter(|case| case.differences.is_empty()).count();
        let report = Report { passed, failed: cases.len() - passed, cases };
        self.output.print(&report, || describe(&report))?;
        Ok(if report.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn describe(report: &Report) -> String {
    let mut lines = Vec::new();
    for case in &report.cases {
        if case.differences.is_empty() {
            lines.push(format!("ok    {}", case.name));
        } else {
            lines.push(format!("FAIL  {}", case.name));
            lines.extend(case.differences.iter().map(|line| format!("        {line}")));
            lines.extend(case.evidence().map(|line| format!("          {line}")));
            lines.extend(case.log.iter().map(|line| format!("        | {line}")));
        }
    }
    lines.push(format!("{} passed, {} failed", report.passed, report.failed));
    lines.iter().map(|line| printable(line).into_owned() + "\n").collect()
}
