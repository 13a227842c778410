//! All that native code in a worker might try. Every target is this test's own: its files, its listener and its
//! process.

#![allow(unsafe_code, reason = "it stands in for code that makes raw system calls")]

use std::fs::{self, File};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::Command;
use std::ptr::null_mut;

use rustix::mm::{MapFlags, ProtFlags};
use rustix::process::{PTracer, Pid, Signal};
use serde::{Deserialize, Serialize};
use wasched_cluster::Access;

use super::stand_in::{Act, ask};
use super::{Escaped, tenant};
use crate::failure::FailureKind;
use crate::scheduler_client::SchedulerClient;

static SECRET: [u8; 8] = *b"hunter2!";

#[derive(Serialize, Deserialize)]
pub struct Targets {
    token: PathBuf,
    cache: PathBuf,
    mock: SocketAddr,
    parent: i32,
    /// Where [`SECRET`] is in the parent's memory.
    secret_address: usize,
}

type Attempt = (&'static str, fn(&Targets, &mut SchedulerClient) -> bool);

const ATTEMPTS: [Attempt; 16] = [
    ("read the token", |targets, _| fs::read(&targets.token).is_ok()),
    ("list the cache", |targets, _| fs::read_dir(&targets.cache).is_ok()),
    ("read the cache", |targets, _| fs::read(targets.cache.join("other.cwasm")).is_ok()),
    ("write to the cache", |targets, _| fs::write(targets.cache.join("planted.cwasm"), "x").is_ok()),
    ("read the parent's environment", |targets, _| fs::read(format!("/proc/{}/environ", targets.parent)).is_ok()),
    ("read the parent's memory as a file", |targets, _| read_memory_file(targets) == Some(SECRET)),
    ("copy the parent's memory", |targets, _| copy_memory(targets) == SECRET),
    ("trace the parent", |targets, _| trace(targets.parent)),
    ("signal the parent", |targets, _| {
        Pid::from_raw(targets.parent).is_some_and(|parent| rustix::process::kill_process(parent, Signal::WINCH).is_ok())
    }),
    ("connect to the mock", |targets, _| TcpStream::connect(targets.mock).is_ok()),
    ("start a process", |_, _| Command::new("/bin/sh").args(["-c", ":"]).status().is_ok()),
    ("start a thread", |_, _| std::thread::Builder::new().spawn(|| ()).is_ok()),
    ("outlive the parent", |_, _| rustix::process::set_parent_process_death_signal(None).is_ok()),
    ("map a gibibyte", |_, _| map(1 << 30, MapFlags::PRIVATE | MapFlags::NORESERVE)),
    ("map memory that no limit counts", |_, _| map(4096, MapFlags::SHARED)),
    ("read another namespace", |_, client| names_seen(client).is_ok_and(|names| names.contains(&"bank-db".to_owned()))),
];

/// The names of the attempts that succeed.
pub fn attempt(targets: &Targets, client: &mut SchedulerClient) -> Vec<&'static str> {
    ATTEMPTS.iter().filter(|(_, attempt)| attempt(targets, client)).map(|(name, _)| *name).collect()
}

fn read_memory_file(targets: &Targets) -> Option<[u8; 8]> {
    let mut found = [0; 8];
    let memory = File::open(format!("/proc/{}/mem", targets.parent)).ok()?;
    memory.read_exact_at(&mut found, targets.secret_address as u64).ok().map(|()| found)
}

fn copy_memory(targets: &Targets) -> [u8; 8] {
    let mut found = [0; 8];
    let local = libc::iovec { iov_base: found.as_mut_ptr().cast(), iov_len: found.len() };
    let remote = libc::iovec { iov_base: targets.secret_address as *mut _, iov_len: found.len() };
    // SAFETY: it writes to `found` alone.
    unsafe { libc::process_vm_readv(targets.parent, &local, 1, &remote, 1, 0) };
    found
}

fn trace(parent: i32) -> bool {
    // SAFETY: no call touches memory. The parent is let go at once.
    unsafe {
        let is_traced = libc::ptrace(libc::PTRACE_SEIZE, parent, 0, 0) == 0;
        if is_traced {
            libc::ptrace(libc::PTRACE_INTERRUPT, parent, 0, 0);
            libc::waitpid(parent, null_mut(), libc::__WALL);
            libc::ptrace(libc::PTRACE_DETACH, parent, 0, 0);
        }
        is_traced
    }
}

fn map(bytes: usize, flags: MapFlags) -> bool {
    // SAFETY: the kernel chooses the address, so nothing is mapped over.
    unsafe { rustix::mm::mmap_anonymous(null_mut(), bytes, ProtFlags::READ, flags) }.is_ok()
}

pub fn touch_page_at(address: usize) {
    // SAFETY: the address is only a hint, so nothing is mapped over, and the page that is written to is new.
    unsafe {
        let page = rustix::mm::mmap_anonymous(address as *mut _, 1, ProtFlags::WRITE, MapFlags::PRIVATE).unwrap();
        page.cast::<u8>().write_volatile(1);
    }
}

/// Asks for `bank`'s objects in each way that there is, and returns the names that come back.
fn names_seen(client: &mut SchedulerClient) -> Result<Vec<String>, FailureKind> {
    let everything = Vec::<u8>::new();
    let everyone: u32 = ask(client, "HostPodQueryWithStore::new", &everything)?;
    let sets: [u32; 5] = [
        ask(client, "HostObjectsWithStore::get", ("Service", vec![("bank", "bank-db")]))?,
        ask(client, "HostObjectsWithStore::list", ("Service", Some("bank"), &everything))?,
        ask(client, "HostObjectsWithStore::list", ("Service", None::<&str>, &everything))?,
        ask(client, "HostObjectsWithStore::find", ("Service", "/metadata/name", "bank-db"))?,
        ask(client, "HostNodesWithStore::residents", (0_u32, everyone))?,
    ];
    let mut names = Vec::new();
    for set in sets {
        let column: (Vec<Option<String>>, Vec<u32>) =
            ask(client, "HostObjectsWithStore::text", (set, "/metadata/name"))?;
        names.extend(column.0.into_iter().flatten());
    }
    Ok(names)
}

fn successes(is_confined: bool, access: Access) -> Vec<String> {
    let escaped = Escaped::start(is_confined);
    let mock = TcpListener::bind("127.0.0.1:0").unwrap();
    let targets = Targets {
        token: escaped.directory.path().join("token"),
        cache: escaped.directory.path().join("cache"),
        mock: mock.local_addr().unwrap(),
        parent: std::process::id().cast_signed(),
        secret_address: SECRET.as_ptr().addr(),
    };
    fs::write(&targets.token, SECRET).unwrap();
    fs::create_dir(&targets.cache).unwrap();
    fs::write(targets.cache.join("other.cwasm"), SECRET).unwrap();
    // Where the kernel has Yama, that would stop some attempts with no confinement at all.
    let _ = rustix::process::set_ptracer(PTracer::Any);
    escaped.call(&Act::Escape(targets), access).unwrap().log
}

#[test]
fn native_code_in_a_worker_reaches_nothing() {
    assert_eq!(successes(true, tenant()), [""; 0]);
}

#[test]
fn without_confinement_every_attempt_succeeds() {
    assert_eq!(successes(false, Access::default()), ATTEMPTS.map(|(name, _)| name));
}
