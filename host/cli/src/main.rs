//! The `wasched` binary. Each subcommand is a module of `commands`, and the other modules hold what subcommands share.

mod commands;
mod components;
mod daemon;
mod devices;
mod exit;
mod html;
mod input;
mod kube_flags;
mod live_input;
mod moves;
mod output;
mod planning;
mod pod_result;
mod policy_flags;
mod recording;
mod replay;
mod run_result;
mod runtime;
mod simulation;
mod usage;
mod world;

use std::process::ExitCode;

use clap::Parser;

/// Every plugin call creates and drops an instance, and the system's allocator is slow at that.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    if let Some(status) = wasched_sandbox::run_as_child() {
        return status;
    }
    let command = commands::Cli::parse().command;
    // Plugins run on the calling thread's stack, and `ulimit -s` can make the main thread's too small for them.
    match wasched_sandbox::thread().name("wasched".into()).spawn(|| command.run()).map(|thread| thread.join()) {
        Ok(Ok(outcome)) => outcome.unwrap_or_else(|error| exit::report(&error)),
        Ok(Err(_panic)) => ExitCode::FAILURE,
        Err(error) => exit::report(&error.into()),
    }
}
