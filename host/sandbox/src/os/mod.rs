//! The operating system's support for the scheduler's child processes: limits, confinement, priority and accounting.
//!
//! None of it takes a capability or a user namespace. Only Linux can confine a process, so elsewhere no worker starts.

#[cfg(not(target_os = "linux"))]
mod elsewhere;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod seccomp;

use std::io;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[cfg(not(target_os = "linux"))]
pub use self::elsewhere::*;
#[cfg(target_os = "linux")]
pub use self::{linux::*, seccomp::filter_system_calls};

/// What a child process is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Compiler,
    Worker,
}

/// Permanently sets one of this process's limits to `most`, or to the inherited limit if that is lower.
pub fn limit(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(getrlimit(resource).maximum.map_or(most, |inherited| inherited.min(most)));
    Ok(setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

/// The processor time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)).unwrap_or_default()
}

/// How many processors the long calls and compilations of all tenants may keep busy together: half of them.
pub fn cores_for_slow_work() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get() / 2).clamp(1, 8)
}

/// The first step of every child. It lowers its own priority, ties its life to the scheduler's, and closes all
/// inherited files except the standard streams.
pub fn detach(parent: u32) -> io::Result<()> {
    limit(Resource::Core, 0)?;
    // It does no harm if the priority cannot be lowered.
    let _ = rustix::process::nice(5);
    die_with_parent()?;
    if std::os::unix::process::parent_id() != parent {
        return Err(io::Error::other("the scheduler has ended"));
    }
    Ok(())
}
