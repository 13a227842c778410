//! Compiling. A few hundred bytes of wasm can take gigabytes to compile, and a compilation cannot be cancelled, so a
//! component from outside is compiled by a child process that is limited and, if need be, killed.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, setrlimit};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::budget::CompileLimits;
use crate::engine;
use crate::failure::LoadError;
use crate::text::printable;

/// The first argument with which the compiler program is started.
pub const COMPILE_ARGUMENT: &str = "__compile";

/// The largest component that is loaded. Those made from Python or JavaScript take up to 20 MB.
pub const MAX_COMPONENT_BYTES: usize = 64 << 20;

/// The child's exit status when it ran to the end and found the component invalid.
const INVALID: u8 = 65;
const MAX_ARTIFACT_BYTES: u64 = 256 << 20;
/// The child runs at low priority, so on a busy machine it may take this many times its CPU time.
const WALL_TIME_FACTOR: u32 = 4;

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

pub fn here(engine: &Engine, wasm: &[u8]) -> Result<Vec<u8>, LoadError> {
    // Unlike precompiling, making a `Component` checks it against the limits of the pool.
    Component::from_binary(engine, wasm).and_then(|component| component.serialize()).map_err(|error| {
        LoadError::Invalid(format!(
            "it is damaged, cut short, or beyond what the sandbox allows; build or download it again ({error:#})"
        ))
    })
}

pub fn in_child(compiler: &Path, wasm: &[u8], limits: CompileLimits) -> Result<Vec<u8>, LoadError> {
    let host_error =
        |error: io::Error| LoadError::Host(format!("running the compiler {}: {error}", compiler.display()));
    let (status, artifact, complaint) = run_child(compiler, wasm, limits).map_err(host_error)?;
    match status.and_then(|status| status.code()) {
        Some(0) => Ok(artifact),
        Some(code) if code == i32::from(INVALID) => Err(LoadError::Invalid(complaint)),
        Some(code) => Err(LoadError::Host(format!("the compiler exited with status {code}: {complaint}"))),
        None => Err(LoadError::TooCostly(limits)),
    }
}

/// Returns the exit status unless the child had to be killed, and what it wrote to its two outputs.
fn run_child(compiler: &Path, wasm: &[u8], limits: CompileLimits) -> io::Result<(Option<ExitStatus>, Vec<u8>, String)> {
    // Files, unlike pipes, need nobody to keep them moving.
    let (mut input, output, errors) = (scratch_file()?, scratch_file()?, scratch_file()?);
    input.write_all(wasm)?;
    input.rewind()?;
    let cpu_seconds = limits.cpu_time.as_millis().div_ceil(1000);
    let mut child = Command::new(compiler)
        .args([COMPILE_ARGUMENT, &limits.memory.to_string(), &cpu_seconds.to_string()])
        .arg(u8::from(limits.when_idle).to_string())
        .env_clear()
        // Every thread's stack and arena count towards the memory limit, however many cores there are.
        .env("RAYON_NUM_THREADS", std::thread::available_parallelism().map_or(1, usize::from).min(4).to_string())
        // The allocator would otherwise reserve a gibibyte before the limit is set, and then be free to fill it.
        .env("MIMALLOC_ARENA_RESERVE", "32MiB")
        .stdin(input)
        .stdout(output.try_clone()?)
        .stderr(errors.try_clone()?)
        .spawn()?;
    let status =
        wait_or_kill(&mut child, limits.cpu_time.saturating_mul(WALL_TIME_FACTOR).max(Duration::from_secs(10)))?;
    let complaint = printable(String::from_utf8_lossy(&read_back(errors, 1024)?).trim());
    Ok((status, read_back(output, MAX_ARTIFACT_BYTES)?, complaint))
}

/// A file in memory where there is such a thing, since a container's file system is often read-only.
fn scratch_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    if let Ok(file) = rustix::fs::memfd_create("wasched-compile", rustix::fs::MemfdFlags::CLOEXEC) {
        return Ok(file.into());
    }
    tempfile::tempfile()
}

fn wait_or_kill(child: &mut Child, patience: Duration) -> io::Result<Option<ExitStatus>> {
    let started = Instant::now();
    while started.elapsed() < patience {
        if let Some(status) = child.try_wait()? {
            return Ok(Some(status));
        }
        std::thread::sleep(Duration::from_millis(5));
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

/// The whole of the compiler program: limits itself as its arguments say, and compiles standard input to standard output.
pub fn compile_as_child() -> ExitCode {
    match serve() {
        Ok(Ok(())) => ExitCode::SUCCESS,
        Ok(Err(refusal)) => {
            eprintln!("{refusal}");
            ExitCode::from(INVALID)
        }
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn serve() -> wasmtime::Result<Result<(), LoadError>> {
    let limits: Vec<u64> = std::env::args().skip(2).map(|limit| limit.parse()).collect::<Result<_, _>>()?;
    let [memory, cpu_seconds, when_idle] = limits[..] else { wasmtime::bail!("this command is for wasched's own use") };
    let limits = [
        (Resource::Data, memory),
        (Resource::Cpu, cpu_seconds),
        (Resource::Fsize, MAX_ARTIFACT_BYTES),
        (Resource::Core, 0),
    ];
    for (resource, limit) in limits {
        let limit = Some(rustix::process::getrlimit(resource).maximum.map_or(limit, |inherited| inherited.min(limit)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    // Scheduling comes first. It does no harm if the priority cannot be lowered.
    let _ = rustix::process::nice(5);
    #[cfg(target_os = "linux")]
    if when_idle != 0 {
        // However nice it is, a thread of the usual class finishes its time slice while one that has just woken waits.
        // SAFETY: the parameters are plain numbers, for which zero is valid, and they outlive the call.
        #[allow(unsafe_code)]
        unsafe {
            libc::sched_setscheduler(0, libc::SCHED_IDLE, &std::mem::zeroed())
        };
    }
    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm)?;
    match here(&engine::for_compiling()?, &wasm) {
        Ok(artifact) => Ok(Ok(io::stdout().write_all(&artifact).and_then(|()| io::stdout().flush())?)),
        Err(refusal) => Ok(Err(refusal)),
    }
}
