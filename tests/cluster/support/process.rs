//! Child processes that end with their test, and ports for them.

use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

pub use rustix::process::Signal;
use tempfile::NamedTempFile;

use super::{RUNTIME, eventually};

/// Finds a program in `$KUBE_BIN` or on PATH. Without it, says that the test is skipped, or fails it under CI.
pub fn program(name: &str) -> Option<PathBuf> {
    let lists: Vec<_> = ["KUBE_BIN", "PATH"].into_iter().filter_map(std::env::var_os).collect();
    let found = lists.iter().flat_map(std::env::split_paths).map(|dir| dir.join(name)).find(|path| path.is_file());
    if found.is_none() {
        let problem = format!("{name} is neither in $KUBE_BIN nor on PATH; tools/test fetches it");
        assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "{problem}");
        // Unlike eprintln, this is seen although the test passes.
        let _ = writeln!(std::io::stderr(), "skipped {}: {problem}", std::thread::current().name().unwrap_or("a test"));
    }
    found
}

/// A loopback port that is free, and that no other test of this or another run will be given.
pub fn free_port() -> u16 {
    loop {
        // Below the range from which the kernel picks for outgoing connections.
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

/// A running program. Dropping it kills it, and shows the end of its log if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    log: NamedTempFile,
    /// How many lines of the log a failing test shows.
    pub shown_lines: usize,
}

impl Process {
    pub fn start(mut command: Command) -> Self {
        let name = PathBuf::from(command.get_program()).file_name().unwrap().to_string_lossy().into_owned();
        let log = NamedTempFile::new().unwrap();
        let output = || File::options().append(true).open(&log).unwrap();
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        die_with_parent(&mut command);
        // The kernel's "parent" is the spawning thread, so that has to be one that never ends.
        let child = RUNTIME.block_on(RUNTIME.spawn(async move { command.spawn() })).unwrap();
        Self { child: child.unwrap_or_else(|error| panic!("cannot start {name}: {error}")), name, log, shown_lines: 60 }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn wait_for_log(&self, part: &str) {
        super::wait_until(&format!("{part:?} in the log of {}", self.name), || self.log().contains(part));
    }

    /// Sends a signal, unless it has ended: its id may then be another's.
    pub fn signal(&mut self, signal: Signal) {
        if self.exit_status().is_none() {
            rustix::process::kill_process(rustix::process::Pid::from_child(&self.child), signal).unwrap();
        }
    }

    /// How it ended, if it has.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        if let Some(status) = self.exit_status() {
            self.shown_lines = self.shown_lines.max(20);
            panic!("{} ended with {status}", self.name);
        }
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually(&format!("{} to end", self.name), || self.exit_status().ok_or("it is running"))
    }

    /// Sends SIGKILL, and waits for the end.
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

/// Covers a test binary that is itself killed, and so drops nothing.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "the signal can be asked for only by the child")]
fn die_with_parent(command: &mut Command) {
    use std::os::unix::process::CommandExt;
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

#[cfg(not(target_os = "linux"))]
fn die_with_parent(_: &mut Command) {}
