//! The interface `context`.

use wasched_cluster::quantity::Quantity;
use wasmtime::Result;

use super::bindings::context::HostWithStore;
use super::bindings::{Contract, Store};
use super::meter::metered;
use super::size::Size;
use crate::call::Call;

impl HostWithStore<Call> for Contract {
    fn args(store: Store) -> Result<String> {
        metered(store, 0, |call| {
            call.spend(call.args.len())?;
            Ok(call.args.to_owned())
        })
    }

    fn reached(store: Store, unix_seconds: i64) -> Result<bool> {
        metered(store, unix_seconds.size(), |call| Ok(call.view.reached(unix_seconds)))
    }

    fn wants_detail(store: Store) -> Result<bool> {
        metered(store, 0, |call| Ok(call.wants_detail))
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

    fn log(store: Store, message: String) -> Result<()> {
        metered(store, message.size(), |call| {
            call.log.write(message.as_bytes());
            call.log.write(b"\n");
            Ok(())
        })
    }
}
