//! The host's side of one call: what the guest has been lent, has said and has used.

use std::sync::Arc;
use std::time::Duration;

use wasched_cluster::{Effect, NodeSet, ObjectSet, Query, ReadError, View};
use wasmtime::{ResourceLimiter, Result, UpdateDeadline};

use crate::budget::Budget;
use crate::engine::{MAX_CORE_INSTANCES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::failure::FailureKind;
use crate::text::Log;
use crate::verdicts::Collector;

/// A store's data, which wasmtime requires to be `'static`. It really borrows the cluster and the policy's arguments:
/// `Plugin::run` drops the store before those borrows end, so an import must not keep a reference taken from it.
pub type Call = CallState<'static>;

pub struct CallState<'a> {
    pub view: View<'a>,
    pub args: &'a str,
    pub budget: Budget,
    pub wants_detail: bool,
    pub independent: bool,
    pub log: Log,
    pub verdicts: Collector,
    pub effects: Vec<Effect>,
    pub rng: fastrand::Rng,
    pub limiter: Limiter,
    pub nodes: Handles<NodeSet>,
    pub objects: Handles<ObjectSet>,
    pub queries: Handles<Arc<Query>>,
    /// The thread's CPU time at the first epoch. Most calls end before that, and so never pay for reading it.
    cpu_start: Option<Duration>,
}

impl<'a> CallState<'a> {
    pub fn new(view: View<'a>, args: &'a str, budget: Budget, wants_detail: bool) -> Self {
        Self {
            view,
            args,
            budget,
            wants_detail,
            independent: false,
            log: Log::default(),
            verdicts: Collector::default(),
            effects: Vec::new(),
            rng: fastrand::Rng::with_seed(0),
            limiter: Limiter { limit: budget.memory.min(Budget::MAX_MEMORY), peak: 0 },
            nodes: Handles::default(),
            objects: Handles::default(),
            queries: Handles::default(),
            cpu_start: None,
        }
    }

    pub fn spend(&mut self, fuel: usize) -> Result<(), ReadError> {
        let left = self.view.fuel();
        *left = left.checked_sub(fuel as u64).ok_or(ReadError::OutOfFuel)?;
        Ok(())
    }

    pub fn batch_len(&self) -> usize {
        self.view.scene().batch.len()
    }

    /// Fails if the guest's handles keep more in the host than the guest may have of its own.
    pub fn check_held(&self) -> Result<()> {
        self.limiter.check(self.nodes.bytes + self.objects.bytes + self.queries.bytes)
    }

    /// Goes by the thread's CPU time, so that a host that was stopped or starved does not blame the plugin.
    pub fn on_epoch(&mut self) -> Result<UpdateDeadline> {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime);
        let now = Duration::try_from(now).unwrap_or_default();
        if now.saturating_sub(*self.cpu_start.get_or_insert(now)) > self.budget.cpu_time() {
            return Err(FailureKind::OutOfTime(self.budget.cpu_time()).into());
        }
        Ok(UpdateDeadline::Continue(1))
    }
}

pub struct Limiter {
    limit: usize,
    /// The greatest size of the guest's memory.
    pub peak: usize,
}

impl Limiter {
    fn check(&self, wanted: usize) -> Result<()> {
        if wanted > self.limit { Err(FailureKind::OutOfMemory { wanted, limit: self.limit }.into()) } else { Ok(()) }
    }
}

/// A refusal traps at once: a guest that is merely told no tends to retry, or to abort without saying why.
impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        self.check(desired)?;
        self.peak = desired;
        Ok(true)
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> Result<()> {
        // Growth past a maximum that the module declares for itself fails too, and that is the guest's to handle.
        if error.chain().any(|cause| cause.is::<rustix::io::Errno>()) {
            return Err(FailureKind::of_host(&error).into());
        }
        Ok(())
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            return Err(FailureKind::Violation(format!("it grew a table beyond {MAX_TABLE_ELEMENTS} elements")).into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        1
    }
}

/// The host's values behind one type of resource, with a count of the bytes that they take up.
pub struct Handles<T> {
    values: Vec<Option<(T, usize)>>,
    free: Vec<u32>,
    bytes: usize,
}

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self { values: Vec::new(), free: Vec::new(), bytes: 0 }
    }
}

impl<T> Handles<T> {
    pub fn insert(&mut self, value: T, bytes: usize) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.values.push(None);
            self.values.len() as u32 - 1
        });
        self.values[index as usize] = Some((value, bytes));
        self.bytes += bytes;
        index
    }

    pub fn get(&self, index: u32) -> Result<&T, ReadError> {
        self.values.get(index as usize).and_then(Option::as_ref).map(|(value, _)| value).ok_or_else(stale)
    }

    /// Changes a value, and takes from `change` its new size.
    pub fn update(
        &mut self,
        index: u32,
        change: impl FnOnce(&mut T) -> Result<usize, ReadError>,
    ) -> Result<(), ReadError> {
        let (value, bytes) = self.values.get_mut(index as usize).and_then(Option::as_mut).ok_or_else(stale)?;
        let new = change(value)?;
        self.bytes = self.bytes - std::mem::replace(bytes, new) + new;
        Ok(())
    }

    pub fn remove(&mut self, index: u32) {
        if let Some((_, bytes)) = self.values.get_mut(index as usize).and_then(Option::take) {
            self.bytes -= bytes;
            self.free.push(index);
        }
    }
}

fn stale() -> ReadError {
    ReadError::Refused("it used a handle that it had dropped".into())
}

#[cfg(test)]
mod tests {
    use wasched_cluster::{Access, Cluster, Object, Scene};

    use super::*;

    #[test]
    fn the_backstop_counts_cpu_time_and_not_time_spent_waiting() {
        let cluster = Cluster::default();
        let pod = Object::placeholder_pod();
        let access = Access::default();
        let scene = Scene { cluster: &cluster, pod: &pod, batch: cluster.rows(), capacity: None, now: 0 };
        let budget = Budget { fuel: 0, ..Budget::default() };
        let mut call = CallState::new(View::new(scene, &access), "{}", budget, false);
        assert!(call.on_epoch().is_ok());
        std::thread::sleep(2 * budget.cpu_time());
        assert!(call.on_epoch().is_ok());
        let error = (0..10_000_000).find_map(|_| call.on_epoch().err()).expect("spinning must use up the time");
        assert_eq!(FailureKind::classify(&error, budget), FailureKind::OutOfTime(budget.cpu_time()));
    }
}
