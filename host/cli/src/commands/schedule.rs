//! `wasched schedule`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::input::Input;
use crate::output::{Output, Table, amount, count, duration, percent, printable};
use crate::rules::{Cycles, Rules};
use crate::simulate::{self, Run};
use crate::{failure, html};

/// Place the pending pods of a cluster, a dump or manifests, and change nothing
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched schedule -f examples/clusters/shop
  helm template ./chart | wasched schedule -f cluster.json -f - --fail-on-pending
  wasched schedule -f cluster.json --config scheduler.yaml --plugin mine.wasm --html report.html")]
pub struct Args {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    rules: Rules,
    #[command(flatten)]
    cycles: Cycles,
    #[command(flatten)]
    output: Output,
    /// Show every row of long tables
    #[arg(long)]
    all: bool,
    /// Also write a self-contained report with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Exit with status 3 if any pod is left pending
    #[arg(long)]
    fail_on_pending: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut snapshot = self.input.load()?;
        let mut scheduler = self.rules.scheduler(&mut snapshot, &[], &self.cycles)?;
        let mut cluster = snapshot.cluster();
        snapshot.warn_of_gaps(&cluster);
        let run = simulate::run(&mut scheduler, &mut cluster, snapshot.now);

        self.output.print(&run, || self.tables(&run))?;
        if let Some(path) = &self.html {
            html::write(path, &[html::Side { name: "Policies", description: self.rules.describe(), run: &run }], None)?;
        }
        Ok(if self.fail_on_pending && run.summary.pending > 0 { failure::PENDING.into() } else { ExitCode::SUCCESS })
    }

    fn tables(&self, run: &Run) -> String {
        let summary = &run.summary;
        let mut parts = Vec::new();
        if summary.placed > 0 {
            let columns = if run.placements().all(|[_, _, notes]| notes.is_empty()) { 2 } else { 3 };
            let mut table = Table::new(&["POD", "NODE", "NOTES"][..columns]).brief_unless(self.all);
            run.placements().for_each(|row| table.row(&row[..columns]));
            parts.push(table.to_string());
        }
        if summary.pending > 0 {
            let mut table = Table::new(["PENDING", "WHY"]).brief_unless(self.all);
            if self.all {
                let pending = run.results.iter().filter(|result| result.node.is_none());
                pending.for_each(|result| table.row([&*result.pod, result.message.as_deref().unwrap_or_default()]));
            } else {
                run.pending_groups().iter().for_each(|(pods, message)| table.row([pods, *message]));
            }
            parts.push(table.to_string());
        }
        if !summary.allocation.is_empty() {
            let mut table = Table::new(["RESOURCE", ">REQUESTED", ">ALLOCATABLE", ">SHARE"]);
            for (name, total) in &summary.allocation {
                table.row([
                    name,
                    &amount(name, total.requested),
                    &amount(name, total.allocatable),
                    &percent(total.share()),
                ]);
            }
            parts.push(table.to_string());
        }
        if !summary.devices.is_empty() {
            let mut table = Table::new(["DEVICES", ">ALLOCATED", ">TOTAL", ">SHARE"]);
            for (driver, used) in &summary.devices {
                table.row([driver, &used.allocated.to_string(), &used.total.to_string(), &percent(used.share())]);
            }
            parts.push(table.to_string());
        }

        let preempted =
            if summary.preempted > 0 { format!(", {} preempted", summary.preempted) } else { String::new() };
        let mut last = format!(
            "{} placed, {} pending{preempted}; {} of {} in use ({}).\n",
            count(summary.placed, "pod"),
            summary.pending,
            summary.nodes_used,
            count(summary.nodes, "node"),
            duration(summary.scheduling_seconds)
        );
        if let Some(result) = run.results.iter().find(|result| result.node.is_none()) {
            last += &format!(
                "`wasched explain {} --after-pending`, with the same flags, shows each node's verdict.\n",
                printable(&result.pod)
            );
        }
        parts.push(last);
        parts.join("\n")
    }
}
