//! The types and traits that wasmtime generates from the world `imports` of `wit/policy.wit`.

use wasmtime::component::HasData;

pub use self::generated::Imports;
pub use self::generated::wasched::policy::{
    cluster, context, describer_types, grouper_types, predicate_types, proposer_types, reserver_types, types as wit,
};
use crate::call::Call;

mod generated {
    wasmtime::component::bindgen!({
        path: "../../wit",
        world: "wasched:policy/imports",
        // `store` hands each function the store, which holds the fuel. `trappable` lets it fail the call.
        imports: { default: store | trappable },
        additional_derives: [serde::Serialize, serde::Deserialize],
        wasmtime_crate: crate::imports::bindings::wasmtime_with_access,
    });
}

/// Implements the generated `Host...WithStore` traits, which hold every function of the contract.
pub struct Contract;

/// The first argument of every function of the contract: the store of the call in progress.
pub type Store<'a> = wasmtime_with_access::component::Access<'a, Call, Contract>;

impl HasData for Contract {
    type Data<'a> = &'a mut Call;
}

// These traits are for functions that do not take the store. The linker requires them, though all are empty.
impl cluster::Host for Call {}
impl cluster::HostNodes for Call {}
impl cluster::HostObjects for Call {}
impl cluster::HostPartition for Call {}
impl cluster::HostPod for Call {}
impl cluster::HostPodQuery for Call {}
impl context::Host for Call {}
impl describer_types::Host for Call {}
impl describer_types::HostDescription for Call {}
impl grouper_types::Host for Call {}
impl grouper_types::HostMembership for Call {}
impl predicate_types::Host for Call {}
impl predicate_types::HostVerdicts for Call {}
impl proposer_types::Host for Call {}
impl proposer_types::HostProposals for Call {}
impl reserver_types::Host for Call {}
impl reserver_types::HostEffects for Call {}
impl wit::Host for Call {}

/// wasmtime as the generated code sees it: the crate itself, plus `component::Access`.
///
/// The generated code passes the store in an `Access`. wasmtime 48 exports that type only with the feature
/// `component-model-async`, which would also build fibers and a task scheduler into the sandbox. The type below has the
/// same name and signatures, so this module can be deleted once wasmtime exports its own without the feature.
mod wasmtime_with_access {
    pub use wasmtime::*;

    pub mod component {
        use std::marker::PhantomData;

        pub use wasmtime::component::*;
        use wasmtime::{AsContext, AsContextMut, StoreContext, StoreContextMut};

        pub struct Access<'a, T: 'static, D: ?Sized> {
            store: StoreContextMut<'a, T>,
            implementer: PhantomData<D>,
        }

        impl<'a, T, D: HasData + ?Sized> Access<'a, T, D> {
            pub fn new(store: StoreContextMut<'a, T>, _get_data: fn(&mut T) -> D::Data<'_>) -> Self {
                Self { store, implementer: PhantomData }
            }
        }

        impl<T, D: ?Sized> AsContext for Access<'_, T, D> {
            type Data = T;

            fn as_context(&self) -> StoreContext<'_, T> {
                self.store.as_context()
            }
        }

        impl<T, D: ?Sized> AsContextMut for Access<'_, T, D> {
            fn as_context_mut(&mut self) -> StoreContextMut<'_, T> {
                self.store.as_context_mut()
            }
        }
    }
}
