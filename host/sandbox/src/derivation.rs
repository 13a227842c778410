//! The scheduler's account of the values that one call derives.
//!
//! ```text
//! context.derived -> find -+-> known to the call, or kept in the cluster: the value
//!                          +-> begin -> a second instance runs `derive` -> end: the value, which is now kept
//! ```
//!
//! A value's fuel is taken from the call's second budget either way, so whether a call succeeds, and what it costs,
//! never depends on what was kept.

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use wasched_cluster::{Access, DerivedId, DerivedValue, View};

use crate::budget::Budget;
use crate::failure::FailureKind;
use crate::handles::HandleTables;
use crate::job::Job;
use crate::protocol::nonsense;

/// Making and dropping an instance takes about as long as this many instructions.
const INSTANCE_FUEL: u64 = 100_000;

pub struct Derivations {
    /// Has hashed all that the values of this policy depend on, besides their keys and their reads.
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

/// A derivation in progress, and what its caller gets back afterwards.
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

    /// Whether a call that has run out did so of its second budget.
    pub fn has_run_out(&self) -> bool {
        self.is_open() || self.is_overdrawn
    }

    pub fn id(&self, key: &str) -> DerivedId {
        self.policy.clone().chain_update(key).finalize().into()
    }

    /// The value, unless it has to be derived. Without `may_reuse`, only this call's own values are found.
    pub fn find(&mut self, view: &mut View, id: DerivedId, may_reuse: bool) -> Result<Option<Arc<[u8]>>, FailureKind> {
        if let Some(bytes) = self.known.get(&id) {
            return Ok(Some(bytes.clone()));
        }
        self.spend(INSTANCE_FUEL)?;
        let kept = may_reuse.then(|| view.kept_value(&id)).flatten();
        kept.map(|value| self.take_in(id, value)).transpose()
    }

    /// Puts the caller's fuel and handles aside, and gives the derivation its own.
    pub fn begin(&mut self, view: &mut View, id: DerivedId, fuel: &mut u64, handles: &mut HandleTables) {
        view.begin_derivation();
        let caller_fuel = std::mem::replace(fuel, self.fuel);
        self.open = Some(Open { id, caller_fuel, caller_handles: std::mem::take(handles) });
    }

    /// Undoes [`begin`](Self::begin). A value that read the clock is not kept.
    pub fn end(
        &mut self,
        view: &mut View,
        (bytes, has_read_clock): (Vec<u8>, bool),
        fuel: &mut u64,
        handles: &mut HandleTables,
    ) -> Result<Arc<[u8]>, FailureKind> {
        let Open { id, caller_fuel, caller_handles } = self.open.take().ok_or_else(nonsense)?;
        let fuel_left = std::mem::replace(fuel, caller_fuel);
        *handles = caller_handles;
        let value = DerivedValue { bytes: bytes.into(), fuel: self.fuel.saturating_sub(fuel_left) };
        view.end_derivation(&id, (!has_read_clock).then(|| value.clone()));
        self.take_in(id, value)
    }

    fn take_in(&mut self, id: DerivedId, value: DerivedValue) -> Result<Arc<[u8]>, FailureKind> {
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
