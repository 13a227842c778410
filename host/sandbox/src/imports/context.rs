//! The interface `context`.

use wasched_cluster::View;
use wasched_cluster::quantity::Quantity;
use wasmtime::Result;

use super::bindings::Store;
use super::bindings::context::HostWithStore;
use super::dispatch::host_functions;
use super::meter::metered;
use super::size::Size;
use crate::host_state::HostState;

host_functions!(
    impl HostWithStore for Contract {
        #[delivery(Remembered)]
        fn reached(view: &mut View, _: &mut HostState, unix_seconds: i64) -> Result<bool> {
            Ok(view.reached(unix_seconds))
        }

        #[delivery(Remembered)]
        fn kubernetes_minor_version(view: &mut View, _: &mut HostState) -> Result<u32> {
            Ok(view.release().minor)
        }
    }

    impl Local {
        fn args(store: Store) -> Result<String> {
            metered(store, 0, |call| {
                call.spend(call.job.args.len())?;
                Ok(call.job.args.to_owned())
            })
        }

        fn wants_detail(store: Store) -> Result<bool> {
            metered(store, 0, |call| Ok(call.job.wants_detail))
        }

        fn rows_are_independent(store: Store) -> Result<()> {
            metered(store, 0, |call| {
                call.independent = true;
                Ok(())
            })
        }

        fn parse_quantity(store: Store, text: String, scale: u8) -> Result<Option<i64>> {
            metered(store, text.size() + scale.size(), |call| {
                call.spend(8 * text.len())?;
                Ok(text.parse::<Quantity>().ok().map(|quantity| quantity.scaled(scale)))
            })
        }

        fn derived(store: Store, key: String) -> Result<Vec<u8>> {
            super::derived::derived(store, &key)
        }

        fn log(store: Store, message: String) -> Result<()> {
            metered(store, message.size(), |call| {
                call.log.write(message.as_bytes());
                call.log.write(b"\n");
                Ok(())
            })
        }
    }
);
