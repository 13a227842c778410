//! Compiling. A few hundred bytes of wasm can take gigabytes to compile, and a compilation cannot be cancelled, so a
//! component from outside is compiled by a child process that is limited, confined and, if need be, killed.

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
use crate::workers::{Pace, Turn, Workers};

/// The largest component that is loaded. Those made from Python or JavaScript take up to 20 MB.
pub const MAX_COMPONENT_BYTES: usize = 64 << 20;

/// An artifact may take up this fraction of the compiler's memory. Honest ones take up less than a tenth.
const MEMORY_PER_ARTIFACT_BYTE: u64 = 6;
/// The child runs at low priority, so on a busy machine it may take this many times its CPU time.
const WALL_TIME_FACTOR: u32 = 4;
const LOOK_INTERVAL: Duration = Duration::from_millis(5);
/// How long it waits for other compilers to leave it room. The slowest of them are killed a little sooner.
const ROOM_PATIENCE: Duration = Duration::from_secs(600);

/// Tells the usual mistakes apart, before anything is spent on compiling.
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

/// Returns the artifact. `workers` has the program, and the memory that all children share.
pub fn in_child(workers: &Workers, wasm: &[u8], limits: CompileLimits, layout: Layout) -> Result<Vec<u8>, LoadError> {
    let role = workers.role_of_compiler(layout);
    let fixed_bytes = workers.program_bytes + wasm.len() as u64;
    // The scheduler's own memory moves a little while it waits, so not quite all of the share is asked for.
    let share = (workers.room.share(role) / 16 * 15).saturating_sub(fixed_bytes);
    let memory = limits.memory.min(share / (MEMORY_PER_ARTIFACT_BYTE + 1) * MEMORY_PER_ARTIFACT_BYTE);
    let task = Task {
        parent: std::process::id(),
        memory,
        max_artifact_bytes: memory / MEMORY_PER_ARTIFACT_BYTE,
        cpu_seconds: limits.cpu_time.as_millis().div_ceil(1000) as u64,
        when_idle: limits.when_idle,
        layout,
    };
    let mut reservation = workers.room.open(role);
    if !reservation.raise(fixed_bytes + memory + task.max_artifact_bytes, ROOM_PATIENCE, || workers.end_longest_idle())
    {
        return Err(LoadError::Host("the scheduler's memory limit leaves no room to compile it".into()));
    }

    let host_error =
        |error: io::Error| LoadError::Host(format!("running the compiler {}: {error}", workers.program.display()));
    let (status, output) = run_child(workers, wasm, &task).map_err(host_error)?;
    let Some(status) = status else { return Err(LoadError::TooCostly(limits)) };
    if status.success() {
        return read_back(output, task.max_artifact_bytes).map_err(host_error);
    }
    let complaint = printable(String::from_utf8_lossy(&read_back(output, 1024).map_err(host_error)?).trim());
    let is_out_of_time = matches!(status.signal(), Some(libc::SIGKILL | libc::SIGXCPU));
    Err(match status.code() {
        Some(code) if code == i32::from(INVALID) => LoadError::Invalid(complaint),
        Some(code) if code == i32::from(UNCONFINED) => LoadError::Unconfined(complaint),
        _ if memory < limits.memory && !is_out_of_time => LoadError::NoRoom(memory),
        Some(code) => LoadError::Host(format!("the compiler exited with status {code}: {complaint}")),
        None => LoadError::TooCostly(limits),
    })
}

/// Returns the exit status unless the child had to be killed, and what it wrote: the artifact, or a complaint.
fn run_child(workers: &Workers, wasm: &[u8], task: &Task) -> io::Result<(Option<ExitStatus>, File)> {
    // Files, unlike pipes, need nobody to keep them moving.
    let mut input = os::scratch_file()?;
    input.write_all(wasm)?;
    input.rewind()?;
    let output = os::scratch_file()?;
    let mut command = workers.command();
    command.args(task.arguments()).stdin(input).stdout(output.try_clone()?).stderr(output.try_clone()?);
    let patience = Duration::from_secs(task.cpu_seconds).saturating_mul(WALL_TIME_FACTOR).max(Duration::from_secs(10));
    let turn = task.when_idle.then(|| workers.enter(Pace::Slow));
    Ok((wait_or_kill(&mut command.spawn()?, patience, turn)?, output))
}

/// With a turn, the child runs only during its turns in that lane, and only those count towards `patience`.
fn wait_or_kill(child: &mut Child, mut patience: Duration, mut turn: Option<Turn>) -> io::Result<Option<ExitStatus>> {
    while !patience.is_zero() && !os::hoards_page_tables(child.id()) {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        if let Some(over) = turn.take_if(|turn| turn.is_over()) {
            let _ = kill_process(Pid::from_child(child), Signal::STOP);
            let (next, ()) = over.aside(|| ());
            turn = Some(next);
            let _ = kill_process(Pid::from_child(child), Signal::CONT);
        }
        std::thread::sleep(LOOK_INTERVAL);
        patience = patience.saturating_sub(LOOK_INTERVAL);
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
