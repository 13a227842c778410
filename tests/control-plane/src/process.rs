//! Finds programs, runs them as child processes that end with their parent, and picks ports for them.

use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

pub use rustix::process::Signal;
use tempfile::NamedTempFile;

use crate::wait::{RUNTIME, eventually, wait_until};

/// Looks for a program in `$KUBE_BIN`, and then on PATH. The error says how to get the program.
pub(crate) fn find_program(name: &str) -> Result<PathBuf, String> {
    let lists: Vec<_> = ["KUBE_BIN", "PATH"].into_iter().filter_map(std::env::var_os).collect();
    let directories = lists.iter().flat_map(std::env::split_paths);
    let found = directories.map(|directory| directory.join(name)).find(|path| path.is_file());
    found.ok_or_else(|| format!("{name} is neither in $KUBE_BIN nor on PATH; tools/test fetches it"))
}

/// Finds a program that a test needs. If the program is missing, reports the test as skipped, or fails it under CI.
pub fn program(name: &str) -> Option<PathBuf> {
    let found = find_program(name);
    if let Err(problem) = &found {
        assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "{problem}");
        // The test harness hides what a passing test prints with eprintln, but not a direct write.
        let _ = writeln!(std::io::stderr(), "skipped {}: {problem}", std::thread::current().name().unwrap_or("a test"));
    }
    found.ok()
}

/// A loopback port that is free, and that no other test of this or another run will be given.
pub fn free_port() -> u16 {
    loop {
        // These ports lie below the range from which the kernel picks for outgoing connections.
        let address = (Ipv4Addr::LOCALHOST, fastrand::u16(20_000..32_000));
        // The UDP port of the same number is the reservation, so that a server can be restarted on its port.
        if let Ok(reservation) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            std::mem::forget(reservation);
            return address.1;
        }
    }
}

/// A running program. Dropping this kills the program and, during a panic, prints the end of its log.
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
    /// How many lines of the log a failing test shows.
    pub shown_lines: usize,
}

impl Process {
    /// Starts `command`, with its output going to a log.
    pub fn start(mut command: Command) -> Self {
        let name = PathBuf::from(command.get_program()).file_name().unwrap().to_string_lossy().into_owned();
        let log = NamedTempFile::new().unwrap();
        let output = || File::options().append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        die_with_parent(&mut command);
        // The kernel's "parent" is the spawning thread, so that has to be one that never ends.
        let spawned = RUNTIME.block_on(RUNTIME.spawn(async move { command.spawn() })).unwrap();
        let child = spawned.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child, log, shown_lines: 60 }
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that the program has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// Waits until the log contains `part`.
    #[track_caller]
    pub fn wait_for_log(&self, part: &str) {
        wait_until(&format!("{part:?} in the log of {}", self.name), || self.log().contains(part));
    }

    /// Sends a signal, unless the program has exited: another process may then have its id.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// The exit status, or `None` while the program runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Panics if the program has exited.
    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            self.shown_lines = self.shown_lines.max(20);
            panic!("{} ended with {status}", self.name);
        }
    }

    /// Waits until the program exits.
    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually(&format!("{} to end", self.name), || self.exit_status().ok_or("it is running"))
    }

    /// Sends SIGKILL, and waits until the program has exited.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() && self.shown_lines > 0 {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let end = &lines[lines.len().saturating_sub(self.shown_lines)..];
            eprintln!("---- the log of {} ({}) ends ----\n{}", self.name, self.id(), end.join("\n"));
        }
    }
}

/// Has the kernel kill the child when this process dies, since a process that is killed drops nothing.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the signal can be asked for only by the child")]
fn die_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

#[cfg(not(target_os = "linux"))]
fn die_with_parent(_: &mut Command) {}
