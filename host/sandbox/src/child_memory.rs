//! Keeps workers and compilers within the container's memory limit, so that they never get the container OOM-killed.
//!
//! A running child reserves all the memory that its own limits allow. A stopped child reserves only what it is using.
//! The cgroup's limit is read once, at start-up. If memory is short, idle workers are ended and compilers get less.

use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::os::{self, Role};

/// Compilers can run for minutes, so they leave this much memory to workers, or half of the children's memory if that
/// is less.
const LEFT_TO_WORKERS: u64 = 512 << 20;
/// Nothing signals a change in idle workers or in the scheduler's own memory, so a waiting child checks again this
/// often.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The least memory limit of this process's cgroup and of those above it, in either version of cgroups.
pub fn cgroup_memory_limit() -> Option<u64> {
    least_limit(&std::fs::read_to_string("/proc/self/cgroup").ok()?, Path::new("/sys/fs/cgroup"))
}

/// Inside a container the cgroup's own directory may be mounted as the root, so every ancestor is tried.
fn least_limit(memberships: &str, root: &Path) -> Option<u64> {
    /// Version 1 shows the lack of a limit as a number just below 2^63.
    const UNLIMITED: u64 = 1 << 62;
    let limit_of = |membership: &str| {
        let (controllers, group) = membership.split_once(':')?.1.split_once(":/")?;
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read =
            |group: &Path| std::fs::read_to_string(mount.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    memberships.lines().filter_map(limit_of).min().filter(|&limit| limit < UNLIMITED)
}

/// The memory that all child processes share.
pub struct ChildMemory {
    limit: Option<u64>,
    /// The reserved bytes, indexed by `Role as usize`.
    taken: Mutex<[u64; 2]>,
    freed: Condvar,
}

/// The memory that is reserved for one child. Dropping the reservation frees it.
pub struct Reservation {
    child_memory: Arc<ChildMemory>,
    role: Role,
    bytes: u64,
}

impl ChildMemory {
    pub fn new(limit: Option<u64>) -> Arc<Self> {
        Arc::new(Self { limit, taken: Mutex::default(), freed: Condvar::new() })
    }

    /// The most memory that all children in this role may currently reserve together.
    pub fn share(&self, role: Role) -> u64 {
        let Some(limit) = self.limit else { return u64::MAX };
        // A tenth is kept for the kernel's own memory, and for the scheduler to grow into.
        let for_children = (limit - limit / 10).saturating_sub(os::private_memory(None).unwrap_or(0));
        match role {
            Role::Worker => for_children,
            Role::Compiler => for_children - LEFT_TO_WORKERS.min(for_children / 2),
        }
    }

    /// Starts a reservation of 0 bytes.
    pub fn open(self: &Arc<Self>, role: Role) -> Reservation {
        Reservation { child_memory: self.clone(), role, bytes: 0 }
    }

    fn taken(&self) -> MutexGuard<'_, [u64; 2]> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reservation {
    /// Whether there is a memory limit at all.
    pub fn is_limited(&self) -> bool {
        self.child_memory.limit.is_some()
    }

    /// Waits until the reservation can be raised to `bytes`. Returns false if that takes longer than `timeout`, or can
    /// never fit.
    ///
    /// `free_some` releases some other reservation, and returns false if it has none to release.
    pub fn raise(&mut self, bytes: u64, timeout: Duration, mut free_some: impl FnMut() -> bool) -> bool {
        let deadline = Instant::now() + timeout;
        let more = bytes.saturating_sub(self.bytes);
        loop {
            let of_role = self.child_memory.share(self.role);
            let of_all = self.child_memory.share(Role::Worker);
            let mut taken = self.child_memory.taken();
            let fits_role = self.role == Role::Worker || taken[self.role as usize] + more <= of_role;
            if fits_role && taken.iter().sum::<u64>() + more <= of_all {
                taken[self.role as usize] += more;
                self.bytes += more;
                return true;
            }
            drop(taken);
            if bytes <= of_role && fits_role && free_some() {
                continue;
            }
            if bytes > of_role || Instant::now() >= deadline {
                return false;
            }
            drop(self.child_memory.freed.wait_timeout(self.child_memory.taken(), POLL_INTERVAL));
        }
    }

    pub fn lower(&mut self, bytes: u64) {
        let less = self.bytes.saturating_sub(bytes);
        self.child_memory.taken()[self.role as usize] -= less;
        self.bytes -= less;
        self.child_memory.freed.notify_all();
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.lower(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_is_the_least_of_a_cgroup_and_its_ancestors_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{text}\n")).unwrap();
        };
        write("pods/one/memory.max", "max");
        write("memory/memory.limit_in_bytes", "9223372036854771712");
        assert_eq!(least_limit("0::/pods/one\n4:memory:/\n", root.path()), None);
        write("pods/memory.max", "2000");
        assert_eq!(least_limit("0::/pods/one\n", root.path()), Some(2000));
        // Inside a container, the cgroup's path on the host does not exist.
        write("memory/memory.limit_in_bytes", "1000");
        assert_eq!(least_limit("3:cpu:/x\n4:memory:/kubepods/one\n0::/\n", root.path()), Some(1000));
    }

    #[test]
    fn children_wait_for_room_and_compilers_leave_some_to_workers() {
        const GIB: u64 = 1 << 30;
        let child_memory = ChildMemory::new(Some(100 * GIB));
        let mut idle = Some(child_memory.open(Role::Worker));
        assert!(idle.as_mut().unwrap().raise(50 * GIB, Duration::ZERO, || false));
        let mut compiler = child_memory.open(Role::Compiler);
        assert!(!compiler.raise(60 * GIB, Duration::ZERO, || false));
        assert!(compiler.raise(60 * GIB, Duration::from_secs(60), || idle.take().is_some()));
        assert!(!compiler.raise(90 * GIB - LEFT_TO_WORKERS / 2, Duration::from_secs(3600), || false));
        assert!(child_memory.open(Role::Worker).raise(25 * GIB, Duration::ZERO, || false));
    }
}
