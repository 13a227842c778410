//! Keeps workers and compilers together within the container's memory limit, so that they never get it killed.
//!
//! A child that runs is counted with all that its own limits allow. One that is stopped is counted with what it holds.

use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::os::{self, Role};

/// Compilers can run for minutes, so they leave this much to workers, or half of what there is.
const LEFT_TO_WORKERS: u64 = 512 << 20;
/// Idle workers and the scheduler's own memory change without notice, so whoever waits looks again this often.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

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

pub struct Room {
    limit: Option<u64>,
    /// By `Role as usize`.
    taken: Mutex<[u64; 2]>,
    freed: Condvar,
}

/// The memory that one child is counted with, until this is dropped.
pub struct Reservation {
    room: Arc<Room>,
    role: Role,
    bytes: u64,
}

impl Room {
    pub fn new(limit: Option<u64>) -> Arc<Self> {
        Arc::new(Self { limit, taken: Mutex::default(), freed: Condvar::new() })
    }

    pub fn is_limited(&self) -> bool {
        self.limit.is_some()
    }

    /// The most that all children in this role may take together, as things stand.
    pub fn share(&self, role: Role) -> u64 {
        let Some(limit) = self.limit else { return u64::MAX };
        // A tenth is kept for the kernel's own memory, and for the scheduler to grow into.
        let for_children = (limit - limit / 10).saturating_sub(os::private_memory(None).unwrap_or(0));
        match role {
            Role::Worker => for_children,
            Role::Compiler => for_children - LEFT_TO_WORKERS.min(for_children / 2),
        }
    }

    /// A reservation of nothing.
    pub fn open(self: &Arc<Self>, role: Role) -> Reservation {
        Reservation { room: self.clone(), role, bytes: 0 }
    }

    fn taken(&self) -> MutexGuard<'_, [u64; 2]> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reservation {
    /// Waits until it can be raised to `bytes`, and returns false if that takes longer than `patience` or cannot be.
    /// `free_some` gives other reservations up, and returns false if it has none.
    pub fn raise(&mut self, bytes: u64, patience: Duration, mut free_some: impl FnMut() -> bool) -> bool {
        let deadline = Instant::now() + patience;
        let more = bytes.saturating_sub(self.bytes);
        loop {
            let of_role = self.room.share(self.role);
            let of_all = self.room.share(Role::Worker);
            let mut taken = self.room.taken();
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
            drop(self.room.freed.wait_timeout(self.room.taken(), LOOK_INTERVAL));
        }
    }

    pub fn lower(&mut self, bytes: u64) {
        let less = self.bytes.saturating_sub(bytes);
        self.room.taken()[self.role as usize] -= less;
        self.bytes -= less;
        self.room.freed.notify_all();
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
        // The host's name for the cgroup leads nowhere in the container.
        write("memory/memory.limit_in_bytes", "1000");
        assert_eq!(least_limit("3:cpu:/x\n4:memory:/kubepods/one\n0::/\n", root.path()), Some(1000));
    }

    #[test]
    fn children_wait_for_room_and_compilers_leave_some_to_workers() {
        const GIB: u64 = 1 << 30;
        let room = Room::new(Some(100 * GIB));
        let mut idle = Some(room.open(Role::Worker));
        assert!(idle.as_mut().unwrap().raise(50 * GIB, Duration::ZERO, || false));
        let mut compiler = room.open(Role::Compiler);
        assert!(!compiler.raise(60 * GIB, Duration::ZERO, || false));
        assert!(compiler.raise(60 * GIB, Duration::from_secs(60), || idle.take().is_some()));
        assert!(!compiler.raise(90 * GIB - LEFT_TO_WORKERS / 2, Duration::from_secs(3600), || false));
        assert!(room.open(Role::Worker).raise(25 * GIB, Duration::ZERO, || false));
    }
}
