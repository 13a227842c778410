//! The `wasched` command. Each subcommand is a module of `commands`; what they share is beside this file.

mod commands;
mod daemon;
mod devices;
mod failure;
mod html;
mod input;
mod live_input;
mod moves;
mod outcome;
mod output;
mod questions;
mod recording;
mod replay;
mod rules;
mod run;
mod simulation;
mod usage;
mod world;

use std::process::ExitCode;

use clap::Parser;

/// Every call makes and drops an instance, and the system's allocator takes a fifth of a cycle over that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(status) = wasched_sandbox::run_as_child() {
        return status;
    }
    let command = commands::Cli::parse().command;
    // Plugins run on the calling thread's stack, and `ulimit -s` can make the main thread's too small for them.
    match wasched_sandbox::thread().name("wasched".into()).spawn(|| command.run()).map(|thread| thread.join()) {
        Ok(Ok(outcome)) => outcome.unwrap_or_else(|error| failure::report(&error)),
        Ok(Err(_panic)) => ExitCode::FAILURE,
        Err(error) => failure::report(&error.into()),
    }
}
