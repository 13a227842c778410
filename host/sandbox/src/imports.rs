//! The functions that guests import. Every one of them is charged for, and none blocks.
//!
//! `bindings` generates a trait for each interface and resource of `wit/policy.wit`, and the other modules implement
//! them, so a function that the contract has and the host lacks is a compile error. Each implementation runs inside
//! [`meter::metered`]. Only WASI is linked by name, because each component imports its own selection of it.

mod answers;
mod bindings;
mod context;
mod meter;
mod nodes;
mod objects;
mod pod;
mod query;
mod size;
mod types;
mod wasi;

use wasmtime::component::{Component, InstancePre, Linker};
use wasmtime::{Engine, Result};

// The types of the handles that hooks take. A call has one pod, one `verdicts` and one `effects`, each with handle 0.
pub use self::bindings::cluster::{Nodes as NodesHandle, Pod as PodHandle};
pub use self::bindings::predicate_types::Verdicts as VerdictsHandle;
pub use self::bindings::reserver_types::Effects as EffectsHandle;
use self::bindings::{Contract, Imports};
use crate::call::Call;

/// A linker with the whole contract.
pub fn linker(engine: &Engine) -> Result<Linker<Call>> {
    let mut linker = Linker::new(engine);
    Imports::add_to_linker::<Call, Contract>(&mut linker, |call| call)?;
    Ok(linker)
}

/// Checks the component's imports against the contract, and against a WASI made to fit it.
pub fn resolve(linker: &Linker<Call>, component: &Component) -> Result<InstancePre<Call>> {
    let mut linker = linker.clone();
    wasi::define(&mut linker, component)?;
    linker.instantiate_pre(component)
}
