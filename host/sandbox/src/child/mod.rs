//! The code that runs in the scheduler's child processes, which are this same program with another first argument.

mod compiler;
mod worker;

use std::process::ExitCode;

pub use self::compiler::{INVALID, Task, UNCONFINED};
#[cfg(test)]
pub use self::worker::Unconfined;
pub use self::worker::{MemoryLimits, WORKER_ARGUMENT};

/// If this process was started as a compiler or a worker, does that job to its end. Call it first thing in `main`.
pub fn run_as_child() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let role = arguments.next()?;
    let numbers = arguments.filter_map(|argument| argument.to_str()?.parse::<u64>().ok());
    match role.to_str()? {
        compiler::COMPILE_ARGUMENT => Some(compiler::main(&Vec::from_iter(numbers))),
        WORKER_ARGUMENT => Some(worker::main(&Vec::from_iter(numbers))),
        _ => None,
    }
}
