//! Runs the compiler in a child process. A few hundred bytes of wasm can take gigabytes to compile, and a compilation
//! cannot be cancelled. So every component that is not built in is compiled by a process that is limited, confined and,
//! if need be, killed.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::budget::CompileLimits;
use crate::child::{INVALID, Task, UNCONFINED};
use crate::engine::Layout;
use crate::failure::LoadError;
use crate::os;
use crate::text::printable;
use crate::workers::{Pace, Turn, WorkerPool};

/// The largest component that is loaded. Those made from Python or JavaScript take up to 20 MB.
pub const MAX_COMPONENT_BYTES: usize = 64 << 20;

/// An artifact may be as large as the compiler's memory divided by this. Ordinary ones are under a tenth of that
/// memory.
const MEMORY_PER_ARTIFACT_BYTE: u64 = 6;
/// The child runs at low priority, so on a busy machine it may take this many times its CPU time.
const WALL_TIME_FACTOR: u32 = 4;
const POLL_INTERVAL: Duration = Duration::from_millis(5);
/// How long a compilation waits for other compilers to free memory. The slowest of those are killed a little sooner.
const MEMORY_TIMEOUT: Duration = Duration::from_secs(600);

/// Reports the common mistakes, such as a core module or an empty file, before any time is spent on compiling.
pub fn check_header(wasm: &[u8]) -> Result<(), LoadError> {
    let invalid = |why: &str| Err(LoadError::Invalid(why.to_owned()));
    match wasm {
        _ if wasm.len() > MAX_COMPONENT_BYTES => {
            invalid(&format!("it is larger than {} MiB, the most that a plugin may be", MAX_COMPONENT_BYTES >> 20))
        }
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => invalid(
            "it is a core wasm module, not a component; build it with `wasched plugin build`, \
             or wrap it with `wasm-tools component new`",
        ),
        [0, b'a', b's', b'm', ..] => Ok(()),
        [] => invalid("it is empty; build or download it again"),
        _ => invalid("it is not WebAssembly; give the .wasm file that `wasched plugin build` makes"),
    }
}

/// Compiles `wasm`, and returns the artifact. `workers` supplies the program to run, and the memory that all children
/// share.
pub fn in_child(
    workers: &WorkerPool,
    wasm: &[u8],
    limits: CompileLimits,
    layout: Layout,
) -> Result<Vec<u8>, LoadError> {
    let role = workers.role_of_compiler(layout);
    let fixed_bytes = workers.program_bytes + wasm.len() as u64;
    // The scheduler's own memory varies a little during the wait, so ask for slightly less than the whole share.
    let share = (workers.child_memory.share(role) / 16 * 15).saturating_sub(fixed_bytes);
    let memory = limits.memory.min(share / (MEMORY_PER_ARTIFACT_BYTE + 1) * MEMORY_PER_ARTIFACT_BYTE);
    let task = Task {
        parent: std::process::id(),
        memory,
        max_artifact_bytes: memory / MEMORY_PER_ARTIFACT_BYTE,
        cpu_seconds: limits.cpu_time.as_millis().div_ceil(1000) as u64,
        when_idle: limits.when_idle,
        layout,
    };
    let mut reservation = workers.child_memory.open(role);
    let needed_bytes = fixed_bytes + memory + task.max_artifact_bytes;
    if !reservation.raise(needed_bytes, MEMORY_TIMEOUT, || workers.end_longest_idle()) {
        return Err(LoadError::Host("the scheduler's memory limit leaves no room to compile it".into()));
    }

    let host_error =
        |error: io::Error| LoadError::Host(format!("running the compiler {}: {error}", workers.program.display()));
    let (status, output) = run_child(workers, wasm, &task).map_err(host_error)?;
    let Some(status) = status else { return Err(LoadError::TooCostly(limits)) };
    if status.success() {
        return read_back(output, task.max_artifact_bytes).map_err(host_error);
    }
    let message = printable(String::from_utf8_lossy(&read_back(output, 1024).map_err(host_error)?).trim());
    let is_out_of_time = matches!(status.signal(), Some(libc::SIGKILL | libc::SIGXCPU));
    Err(match status.code() {
        Some(code) if code == i32::from(INVALID) => LoadError::Invalid(message),
        Some(code) if code == i32::from(UNCONFINED) => LoadError::Unconfined(message),
        _ if memory < limits.memory && !is_out_of_time => LoadError::NoRoom(memory),
        Some(code) => LoadError::Host(format!("the compiler exited with status {code}: {message}")),
        None => LoadError::TooCostly(limits),
    })
}

/// Runs the compiler. Returns its exit status, or `None` if it had to be killed, and its output: the artifact or an
/// error message.
fn run_child(workers: &WorkerPool, wasm: &[u8], task: &Task) -> io::Result<(Option<ExitStatus>, File)> {
    // Unlike pipes, files need no thread to feed or drain them.
    let mut input = os::scratch_file()?;
    input.write_all(wasm)?;
    input.rewind()?;
    let output = os::scratch_file()?;
    let mut command = workers.command();
    command.args(task.arguments()).stdin(input).stdout(output.try_clone()?).stderr(output.try_clone()?);
    let timeout = Duration::from_secs(task.cpu_seconds).saturating_mul(WALL_TIME_FACTOR).max(Duration::from_secs(10));
    let turn = task.when_idle.then(|| workers.enter(Pace::Slow));
    Ok((wait_or_kill(&mut command.spawn()?, timeout, turn)?, output))
}

/// Waits for the child, and kills it after `timeout`. With a `turn`, the child runs only during its turns in that lane,
/// and only those count towards the timeout.
fn wait_or_kill(child: &mut Child, mut timeout: Duration, mut turn: Option<Turn>) -> io::Result<Option<ExitStatus>> {
    while !timeout.is_zero() && !os::exceeds_page_table_limit(child.id()) {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        if let Some(over) = turn.take_if(|turn| turn.is_over()) {
            let _ = kill_process(Pid::from_child(child), Signal::STOP);
            let (next, ()) = over.release_during(|| ());
            turn = Some(next);
            let _ = kill_process(Pid::from_child(child), Signal::CONT);
        }
        std::thread::sleep(POLL_INTERVAL);
        timeout = timeout.saturating_sub(POLL_INTERVAL);
    }
    child.kill()?;
    child.wait().map(|_| None)
}

fn read_back(mut file: File, at_most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.take(at_most).read_to_end(&mut bytes)?;
    Ok(bytes)
}
