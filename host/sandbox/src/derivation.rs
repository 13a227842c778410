//! Tracks the values that one call derives, and the fuel that they take.
//!
//! ```text
//! context.derived -> find -+-> known to the call, or kept in the cluster: the value
//!                          +-> begin -> a second instance runs `derive` -> end: the value, which is now kept
//! ```
//!
//! Derivations have a second budget, of the same size as the call's own. A value's fuel is charged to it even if the
//! value was cached, so the cache never affects whether a call succeeds or what it costs.
//!
//! `derive` is not given a pod. Its value is cached under a hash of the component, arguments, budget, grants, namespace
//! and key, so it carries nothing from one tenant to another.

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use wasched_cluster::{Access, DerivedId, DerivedValue, View};

use crate::budget::Budget;
use crate::failure::FailureKind;
use crate::handles::HandleTables;
use crate::job::Job;
use crate::protocol::malformed_message;

/// Making and dropping an instance takes about as long as this many instructions.
const INSTANCE_FUEL: u64 = 100_000;

pub struct Derivations {
    /// A hash of everything that this policy's values depend on, besides their keys and their reads.
    policy: Sha256,
    budget: Budget,
    /// What is left of the second budget.
    fuel: u64,
    /// The values that the call has asked for.
    known: HashMap<DerivedId, Arc<[u8]>>,
    known_bytes: usize,
    open: Option<Open>,
    is_overdrawn: bool,
}

/// A derivation in progress, with the fuel and handles to give back to its caller afterwards.
struct Open {
    id: DerivedId,
    caller_fuel: u64,
    caller_handles: HandleTables,
}

impl Derivations {
    pub fn new(digest: &str, job: &Job, access: &Access) -> Self {
        let Access { namespace, kinds, node_fields } = access;
        let policy = crate::protocol::encode(&(digest, job.args, job.budget, namespace, kinds, node_fields));
        let policy = Sha256::new_with_prefix(policy);
        Self {
            policy,
            budget: job.budget,
            fuel: job.budget.fuel,
            known: HashMap::new(),
            known_bytes: 0,
            open: None,
            is_overdrawn: false,
        }
    }

    pub fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// For a call that has run out of fuel or time: whether that happened in the derivations' budget.
    pub fn ran_out_of_budget(&self) -> bool {
        self.is_open() || self.is_overdrawn
    }

    pub fn id(&self, key: &str) -> DerivedId {
        self.policy.clone().chain_update(key).finalize().into()
    }

    /// Finds the value, or returns `None` if it has to be derived. Without `may_reuse`, only values that this call
    /// derived are found.
    pub fn find(&mut self, view: &mut View, id: DerivedId, may_reuse: bool) -> Result<Option<Arc<[u8]>>, FailureKind> {
        if let Some(bytes) = self.known.get(&id) {
            return Ok(Some(bytes.clone()));
        }
        self.spend(INSTANCE_FUEL)?;
        let kept = may_reuse.then(|| view.cached_value(&id)).flatten();
        kept.map(|value| self.accept(id, value)).transpose()
    }

    /// Puts the caller's fuel and handles aside, and gives the derivation its own.
    pub fn begin(&mut self, view: &mut View, id: DerivedId, fuel: &mut u64, handles: &mut HandleTables) {
        view.begin_derivation();
        let caller_fuel = std::mem::replace(fuel, self.fuel);
        self.open = Some(Open { id, caller_fuel, caller_handles: std::mem::take(handles) });
    }

    /// Restores the caller's fuel and handles, and caches the value unless its derivation read the clock.
    pub fn end(
        &mut self,
        view: &mut View,
        bytes: Vec<u8>,
        has_read_clock: bool,
        fuel: &mut u64,
        handles: &mut HandleTables,
    ) -> Result<Arc<[u8]>, FailureKind> {
        let Open { id, caller_fuel, caller_handles } = self.open.take().ok_or_else(malformed_message)?;
        let fuel_left = std::mem::replace(fuel, caller_fuel);
        *handles = caller_handles;
        let value = DerivedValue { bytes: bytes.into(), fuel: self.fuel.saturating_sub(fuel_left) };
        view.end_derivation(&id, (!has_read_clock).then(|| value.clone()));
        self.accept(id, value)
    }

    fn accept(&mut self, id: DerivedId, value: DerivedValue) -> Result<Arc<[u8]>, FailureKind> {
        self.spend(value.fuel)?;
        self.known_bytes += value.bytes.len();
        FailureKind::check_memory(self.known_bytes, self.budget)?;
        self.known.insert(id, value.bytes.clone());
        Ok(value.bytes)
    }

    fn spend(&mut self, fuel: u64) -> Result<(), FailureKind> {
        self.is_overdrawn = fuel > self.fuel;
        self.fuel = self.fuel.checked_sub(fuel).ok_or(FailureKind::OutOfFuel(self.budget.fuel))?;
        Ok(())
    }
}
