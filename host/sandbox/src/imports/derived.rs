//! The function `context.derived`. The instance that derives a value runs in the same process as its caller, which may
//! be a worker. The scheduler always does the caching and the fuel accounting.

use wasched_cluster::View;
use wasmtime::{AsContextMut, Result};

use super::dispatch::{Delivery, Function};
use super::meter::CALL_FUEL;
use super::shown::Shown;
use crate::call::{Call, Host};
use crate::failure::FailureKind;
use crate::host_state::HostState;
use crate::protocol::{decode, encode, malformed_message};

const MAX_KEY_BYTES: usize = 64 << 10;
const FIND: &str = "HostWithStore::derived";
const FINISH: &str = "HostWithStore::derived, finished";

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: FIND,
        delivery: Delivery::Awaited,
        serve: |view, state, fuel, key| Ok(encode(&find_or_begin(view, state, fuel, decode(key)?)?)),
    },
    Function {
        name: FINISH,
        delivery: Delivery::Awaited,
        serve: |view, state, fuel, outcome| finish(view, state, fuel, decode(outcome)?).map(|()| encode(&())),
    },
];

pub fn derived(mut store: impl AsContextMut<Data = Call>, key: &str) -> Result<Vec<u8>> {
    let mut store = store.as_context_mut();
    let mut fuel = store.get_fuel()?;
    let call = store.data_mut();
    let found = match &mut call.host {
        Host::InProcess(view, state) => find_or_begin(view, state, &mut fuel, key)?,
        Host::Scheduler(client) => {
            client.forget_answers();
            client.request(FIND, Delivery::Awaited, &mut fuel, 0, &key)?
        }
    };
    let value = match found {
        Some(value) => value,
        None => derive(call, &mut fuel, key)?,
    };
    store.set_fuel(fuel)?;
    Ok(value)
}

/// Runs `derive` in a second instance. `fuel` holds the derivation's fuel on entry, and the caller's on return.
fn derive(call: &mut Call, fuel: &mut u64, key: &str) -> Result<Vec<u8>, FailureKind> {
    let ending = (call.derive)(call.host.lend(), key, *fuel);
    call.log.append(&ending.log);
    call.has_read_clock |= ending.has_read_clock;
    call.deriving_in = ending.running;
    *fuel = ending.fuel_left;
    let outcome = (ending.result?.unwrap_or_default(), ending.has_read_clock);
    match &mut call.host {
        Host::InProcess(view, state) => finish(view, state, fuel, outcome.clone())?,
        Host::Scheduler(client) => client.request(FINISH, Delivery::Awaited, fuel, 0, &outcome)?,
    }
    Ok(outcome.0)
}

/// Finds the value, or begins its derivation. `None` means that the guest must derive the value, with the fuel that
/// `fuel` then holds.
fn find_or_begin(
    view: &mut View,
    state: &mut HostState,
    fuel: &mut u64,
    key: &str,
) -> Result<Option<Vec<u8>>, FailureKind> {
    let refuse = |why: &str| Err(FailureKind::Violation(why.to_owned()));
    if key.len() > MAX_KEY_BYTES {
        return refuse("it asked for a derived value whose key is longer than 64 KiB");
    }
    let price = CALL_FUEL + 4 * key.len();
    state.metered(view, fuel, price, |_, _| Ok(()))?;
    if state.wants_detail && state.trace.has_room() {
        let key = key.to_owned().shown(state);
        state.trace.record(FIND, &key, "what `derive` returns".into(), price as u64);
    }
    let derivations = match &mut state.derivations {
        None => return refuse("it asked for a derived value, and exports no `deriver`"),
        Some(derivations) if derivations.is_open() => return refuse("it asked for a derived value within `derive`"),
        Some(derivations) => derivations,
    };
    let id = derivations.id(key);
    // A caller that wants details also wants the derivation's reads and log, so the cache is skipped.
    let Some(value) = derivations.find(view, id, !state.wants_detail)? else {
        derivations.begin(view, id, fuel, &mut state.handles);
        return Ok(None);
    };
    state.metered(view, fuel, value.len(), |_, _| Ok(Some(value.to_vec())))
}

fn finish(view: &mut View, state: &mut HostState, fuel: &mut u64, outcome: (Vec<u8>, bool)) -> Result<(), FailureKind> {
    let derivations = state.derivations.as_mut().ok_or_else(malformed_message)?;
    let (bytes, has_read_clock) = outcome;
    let value = derivations.end(view, bytes, has_read_clock, fuel, &mut state.handles)?;
    state.metered(view, fuel, value.len(), |_, _| Ok(()))
}
