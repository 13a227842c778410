//! The subcommands. Each module has an `Args`, whose doc comment is its help, and an `Args::run`.

mod audit;
mod capacity;
mod compare;
mod completions;
mod explain;
mod extender;
mod offline_flags;
mod plugin;
mod run;
mod schedule;

use std::process::ExitCode;
use std::sync::LazyLock;

use clap::{CommandFactory, Parser, Subcommand};

static VERSION: LazyLock<String> = LazyLock::new(|| {
    format!("{} (contract wasched:policy@{})", env!("CARGO_PKG_VERSION"), wasched_sandbox::CONTRACT_VERSION)
});

/// A Kubernetes scheduler in which every placement rule is a WebAssembly component
#[derive(Debug, Parser)]
#[command(name = "wasched", version = VERSION.as_str(), max_term_width = 110, after_help = "\
Examples:
  wasched schedule -f examples/clusters/shop
  wasched explain shop/recommender -f examples/clusters/shop

Exit status: 0 when the command ran, 1 when it failed while running, 2 for bad input or usage.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    Schedule(schedule::Args),
    Explain(explain::Args),
    Capacity(capacity::Args),
    Compare(compare::Args),
    Audit(audit::Args),
    Run(run::Args),
    Extender(extender::Args),
    Plugin(plugin::Args),
    Completions(completions::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self {
            Self::Schedule(args) => args.run(),
            Self::Explain(args) => args.run(),
            Self::Capacity(args) => args.run(),
            Self::Compare(args) => args.run(),
            Self::Audit(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Extender(args) => args.run(),
            Self::Plugin(args) => args.run(),
            Self::Completions(args) => args.run(Cli::command()),
        }
    }
}
