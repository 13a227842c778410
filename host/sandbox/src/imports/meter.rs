//! Charges the guest's fuel for the functions that need no cluster.

use wasched_cluster::ReadError;
use wasmtime::{AsContextMut, Result};

use crate::call::Call;
use crate::failure::FailureKind;

/// The fuel for entering the host, which takes about as long as this many instructions.
pub const CALL_FUEL: usize = 300;

/// Runs `body` as one imported function. `argument_size` is the [`Size`](super::size::Size) of all its arguments.
///
/// The guest pays for entering the host, for its arguments, and for whatever `body` spends. The call fails if the fuel
/// runs out, or if `body` fails.
pub fn metered<R>(
    mut store: impl AsContextMut<Data = Call>,
    argument_size: usize,
    body: impl FnOnce(&mut Call) -> Result<R, ReadError>,
) -> Result<R> {
    let mut store = store.as_context_mut();
    let fuel = store.get_fuel()?;
    let call = store.data_mut();
    call.fuel = fuel;
    let result = call.spend(CALL_FUEL + argument_size).and_then(|()| body(call));
    let answer = result.map_err(|error| FailureKind::of_read(error, call.job.budget))?;
    let fuel_left = call.fuel;
    store.set_fuel(fuel_left)?;
    Ok(answer)
}
