//! `wasched plugin`: the subcommands for those who write and publish plugins.

mod author;
mod bench;
mod build;
mod inspect;
mod list;
mod new;
mod pull;
mod push;
mod remote;
mod schema_table;
mod test;

use std::process::ExitCode;

/// Work with plugins
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched plugin list
  wasched plugin new my-policy")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    List(list::Args),
    New(new::Args),
    Build(build::Args),
    Test(test::Args),
    Inspect(inspect::Args),
    Bench(bench::Args),
    Push(push::Args),
    Pull(pull::Args),
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        match self.command {
            Command::List(args) => args.run(),
            Command::New(args) => args.run(),
            Command::Build(args) => args.run(),
            Command::Test(args) => args.run(),
            Command::Inspect(args) => args.run(),
            Command::Bench(args) => args.run(),
            Command::Push(args) => args.run(),
            Command::Pull(args) => args.run(),
        }
    }
}
