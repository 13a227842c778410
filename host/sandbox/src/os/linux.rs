//! Restricts and monitors child processes on Linux.

use std::fs::{self, File};
use std::io;
use std::time::Duration;

use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, Scope};
use rustix::fs::{MemfdFlags, StatVfsMountFlags};
use rustix::process::{Resource, Signal};

use super::limit;

/// Asks the kernel to kill this process when the thread that started it ends, and to kill it first if memory runs out.
/// Also closes file descriptors that were inherited through the scheduler.
pub(super) fn die_with_parent() -> io::Result<()> {
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let names = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten().map(|entry| entry.file_name());
    for descriptor in Vec::from_iter(names.filter_map(|name| name.to_str()?.parse::<i32>().ok())) {
        if descriptor > libc::STDERR_FILENO {
            // SAFETY: this program has opened no file yet, so nothing owns the descriptor.
            #[allow(unsafe_code)]
            unsafe {
                libc::close(descriptor)
            };
        }
    }
    Ok(())
}

/// Lets this process map at most `more_bytes` beyond what it has mapped. Where the kernel has Landlock, that also
/// denies this thread, and those that it starts, every file, TCP port and other process.
///
/// The limit is on address space because native code can get round the one on data, by making pages read-only.
pub fn restrict(more_bytes: u64) -> io::Result<()> {
    let sizes = sizes(None).map_err(|error| io::Error::other(format!("/proc cannot be read ({error})")))?;
    limit(Resource::As, sizes.mapped.saturating_add(more_bytes))?;
    // Errors are ignored. The seccomp filter denies all this too, and must suffice, since a container's own filter may
    // block Landlock.
    let _ = Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V6))
        .and_then(|rules| rules.handle_access(AccessNet::from_all(ABI::V6)))
        .and_then(|rules| rules.scope(Scope::from_all(ABI::V6)))
        .and_then(Ruleset::create)
        .and_then(|rules| rules.restrict_self());
    Ok(())
}

/// Moves a process to `SCHED_IDLE`, where it gets only processor time that no other wants. 0 means the calling thread.
///
/// A nice value is not enough: a thread of the normal class finishes its time slice while a newly woken thread waits.
pub fn run_when_idle(process: u32) {
    // SAFETY: the parameters are plain numbers, for which zero is valid, and they outlive the call.
    #[allow(unsafe_code)]
    unsafe {
        libc::sched_setscheduler(process.cast_signed(), libc::SCHED_IDLE, &std::mem::zeroed())
    };
}

/// The processor time that a child has used since it started.
pub fn cpu_time(process: u32) -> io::Result<Duration> {
    // SAFETY: both calls write to plain numbers, for which zero is valid, and which outlive them.
    #[allow(unsafe_code)]
    unsafe {
        let mut clock = 0;
        let mut time: libc::timespec = std::mem::zeroed();
        match libc::clock_getcpuclockid(process.cast_signed(), &mut clock) {
            0 if libc::clock_gettime(clock, &mut time) == 0 => {
                Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
            }
            0 => Err(io::Error::last_os_error()),
            error => Err(io::Error::from_raw_os_error(error)),
        }
    }
}

/// Whether a child is running, or waits for nothing but a processor or a disk.
pub fn is_runnable(process: u32) -> io::Result<bool> {
    let threads = fs::read_dir(format!("/proc/{process}/task"))?.flatten();
    let mut stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
    Ok(stats.any(|stat| stat.rsplit_once(") ").is_some_and(|(_, fields)| fields.starts_with(['R', 'D']))))
}

/// The resident bytes of a child, or of this process for `None`, that are not backed by a file.
pub fn private_memory(process: Option<u32>) -> io::Result<u64> {
    sizes(process).map(|sizes| sizes.private)
}

/// Whether a child has more page tables than any well-behaved one needs. No rlimit counts page tables, and a page that
/// is mapped far from all others takes twice its own size in tables.
pub fn exceeds_page_table_limit(process: u32) -> bool {
    const MAX_KIB: u64 = 16 << 10;
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmPTE:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    kib.is_some_and(|kib| kib > MAX_KIB)
}

struct Sizes {
    mapped: u64,
    private: u64,
}

fn sizes(process: Option<u32>) -> io::Result<Sizes> {
    let path = process.map_or("/proc/self/statm".to_owned(), |process| format!("/proc/{process}/statm"));
    let text = fs::read_to_string(path)?;
    let pages = text.split(' ').map_while(|number| number.parse::<u64>().ok());
    let bytes: Vec<u64> = pages.map(|pages| pages * rustix::param::page_size() as u64).collect();
    let [mapped, resident, shared, ..] = bytes[..] else { return Err(io::ErrorKind::InvalidData.into()) };
    Ok(Sizes { mapped, private: resident.saturating_sub(shared) })
}

/// False if the file is on a volume that is mounted `noexec`.
pub fn allows_execution(file: &File) -> bool {
    rustix::fs::fstatvfs(file).is_ok_and(|volume| !volume.f_flag.contains(StatVfsMountFlags::NOEXEC))
}

/// A file in memory, since a container's file system is often read-only.
pub fn scratch_file() -> io::Result<File> {
    rustix::fs::memfd_create("wasched", MemfdFlags::CLOEXEC).map(File::from).or_else(|_| tempfile::tempfile())
}

/// Permanently lowers the calling thread's priority below that of the process's other threads.
pub fn lower_thread_priority() {
    let _ = rustix::process::nice(10);
}
