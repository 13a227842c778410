//! Keeps components within a share of the process's file descriptors, however many are loaded.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A component holds up to two files, so components get a quarter of the limit and sockets keep the rest.
const LIMIT_PER_HOLDER: u64 = 8;
const MAX_HOLDERS: u64 = 8192;

/// A component that opens files when it is called, and that can close them until its next call.
pub trait HoldsFiles: Send + Sync {
    /// Whether the component has been called since the last time that this was asked.
    fn take_recent_use(&self) -> bool;

    fn close_files(&self);
}

/// The components that hold files, in the order of their admission.
pub struct OpenFiles {
    holders: Mutex<VecDeque<Weak<dyn HoldsFiles>>>,
    max_holders: usize,
}

impl OpenFiles {
    /// Raises the process's soft limit to its hard one, as Go's runtime does for Kubernetes' own programs.
    pub fn new() -> Self {
        let hard_limit = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: hard_limit, maximum: hard_limit });
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let max_holders = (limit / LIMIT_PER_HOLDER).clamp(1, MAX_HOLDERS) as usize;
        Self { holders: Mutex::default(), max_holders }
    }

    /// Registers a component that is about to open files. At the limit, an idle component is first made to close its
    /// own. Recently used components get a second chance, as in the clock algorithm.
    pub fn admit(&self, newcomer: Arc<dyn HoldsFiles>) {
        let mut holders = self.holders.lock().unwrap_or_else(PoisonError::into_inner);
        if holders.len() >= self.max_holders {
            holders.retain(|holder| holder.strong_count() > 0);
        }
        let mut second_chances = holders.len();
        while holders.len() >= self.max_holders {
            let Some(holder) = holders.pop_front().and_then(|holder| holder.upgrade()) else { continue };
            if second_chances > 0 && holder.take_recent_use() {
                second_chances -= 1;
                holders.push_back(Arc::downgrade(&holder));
            } else {
                holder.close_files();
            }
        }
        holders.push_back(Arc::downgrade(&newcomer));
    }
}
