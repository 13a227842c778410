//! A compiler process: confines itself, and then compiles standard input to standard output.

use std::io::{self, Read, Write};
use std::process::ExitCode;

use rustix::process::Resource;

use crate::engine::{self, Layout};
use crate::os::{self, Role};

pub const COMPILE_ARGUMENT: &str = "__compile";

/// The exit status when the compiler ran to the end and found the component invalid.
pub const INVALID: u8 = 65;
/// The exit status when the component is a tenant's, and the kernel cannot confine the compiler.
pub const UNCONFINED: u8 = 69;

/// Every thread's stack and arena count towards the memory limit, however many cores there are.
const MAX_THREADS: usize = 4;

/// The limits and settings that a compiler gets on its command line.
pub struct Task {
    pub parent: u32,
    pub memory: u64,
    pub max_artifact_bytes: u64,
    pub cpu_seconds: u64,
    pub when_idle: bool,
    pub layout: Layout,
}

impl Task {
    pub fn arguments(&self) -> impl Iterator<Item = String> {
        let is_for_worker = self.layout == Layout::Worker;
        let limits = [self.memory, self.max_artifact_bytes, self.cpu_seconds];
        let numbers =
            [self.parent.into()].into_iter().chain(limits).chain([self.when_idle.into(), is_for_worker.into()]);
        [COMPILE_ARGUMENT.to_owned()].into_iter().chain(numbers.map(|number: u64| number.to_string()))
    }

    fn parse(numbers: &[u64]) -> Option<Self> {
        let &[parent, memory, max_artifact_bytes, cpu_seconds, when_idle, is_for_worker] = numbers else { return None };
        let layout = if is_for_worker == 0 { Layout::Scheduler } else { Layout::Worker };
        let parent = parent.try_into().ok()?;
        Some(Self { parent, memory, max_artifact_bytes, cpu_seconds, when_idle: when_idle != 0, layout })
    }
}

pub fn main(numbers: &[u64]) -> ExitCode {
    let Err((status, message)) = compile(numbers) else { return ExitCode::SUCCESS };
    eprintln!("{message}");
    ExitCode::from(status)
}

/// Compiles standard input. The error is an exit status with its message.
fn compile(numbers: &[u64]) -> Result<(), (u8, String)> {
    let failed = |error: io::Error| (1, error.to_string());
    let task = Task::parse(numbers).ok_or_else(|| (1, "this command is for wasched's own use".to_owned()))?;
    os::detach(task.parent).map_err(failed)?;
    if task.when_idle {
        os::run_when_idle(0);
    }
    let engine = engine::for_compiling(task.layout).map_err(|error| (1, format!("{error:#}")))?;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = MAX_THREADS.min(if task.when_idle { os::cores_for_slow_work() } else { cores });
    let limits =
        [(Resource::Data, task.memory), (Resource::Cpu, task.cpu_seconds), (Resource::Fsize, task.max_artifact_bytes)];
    limits.into_iter().try_for_each(|(resource, most)| os::limit(resource, most)).map_err(failed)?;

    let restricted = os::restrict(task.memory);
    // The seccomp filter forbids starting threads, so all of them must be running before it is installed.
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().map_err(|error| (1, error.to_string()))?;
    rayon::broadcast(|_| ());
    let confined = restricted.and_then(|()| os::filter_system_calls(Role::Compiler));
    // A cluster policy's code runs in the scheduler's own process anyway, so it may be compiled without confinement. A
    // tenant's may not.
    if let (Err(why), Layout::Worker) = (confined, task.layout) {
        return Err((UNCONFINED, why.to_string()));
    }

    let mut wasm = Vec::new();
    io::stdin().read_to_end(&mut wasm).map_err(failed)?;
    let artifact = engine::compile(&engine, &wasm).map_err(|why| (INVALID, why))?;
    io::stdout().write_all(&artifact).and_then(|()| io::stdout().flush()).map_err(failed)
}
