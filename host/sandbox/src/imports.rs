//! The functions that guests import. Each one costs fuel, and none blocks.
//!
//! `bindings` generates a trait for each interface and resource of `wit/policy.wit`, and the other modules implement
//! them, so a function that the contract has and the host lacks is a compile error. `dispatch` runs those that need
//! the cluster, and `meter` the others. Only WASI is linked by name, because each component imports its own selection
//! of it.

mod bindings;
mod context;
mod derived;
mod description;
mod dispatch;
mod effects;
mod membership;
mod meter;
mod nodes;
mod objects;
mod partition;
mod pod;
mod proposals;
mod query;
mod shown;
mod size;
mod types;
mod verdicts;
mod wasi;

use wasmtime::component::{Component, InstancePre, Linker};
use wasmtime::{Engine, Result};

// The types of the handles that hooks take. A call has one of each at most, with handle 0.
pub use self::bindings::cluster::{Nodes as NodesHandle, Pod as PodHandle};
pub use self::bindings::describer_types::Description as DescriptionHandle;
pub use self::bindings::grouper_types::Membership as MembershipHandle;
pub use self::bindings::predicate_types::Verdicts as VerdictsHandle;
pub use self::bindings::proposer_types::Proposals as ProposalsHandle;
pub use self::bindings::reserver_types::Effects as EffectsHandle;
use self::bindings::{Contract, Imports};
pub use self::dispatch::Function;
use crate::call::Call;

/// The functions that a worker may ask the scheduler to run.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    let of_cluster = [pod::FUNCTIONS, nodes::FUNCTIONS, objects::FUNCTIONS, query::FUNCTIONS, partition::FUNCTIONS];
    let of_answers =
        [verdicts::FUNCTIONS, effects::FUNCTIONS, description::FUNCTIONS, membership::FUNCTIONS, proposals::FUNCTIONS];
    of_answers.into_iter().chain([context::FUNCTIONS, derived::FUNCTIONS]).chain(of_cluster).flatten()
}

/// A linker with the whole contract.
pub fn linker(engine: &Engine) -> Result<Linker<Call>> {
    let mut linker = Linker::new(engine);
    Imports::add_to_linker::<Call, Contract>(&mut linker, |call| call)?;
    Ok(linker)
}

/// Resolves the component's imports against the contract, and against stubs for the WASI interfaces that it imports.
pub fn resolve(linker: &Linker<Call>, component: &Component) -> Result<InstancePre<Call>> {
    let mut linker = linker.clone();
    wasi::define(&mut linker, component)?;
    linker.instantiate_pre(component)
}
