//! `context.derived`. The instance that derives runs beside its caller, in the scheduler or in a worker; the account
//! of it is always the scheduler's.

use wasched_cluster::View;
use wasmtime::{AsContextMut, Result};

use super::dispatch::{Delivery, Function};
use super::meter::CALL_FUEL;
use super::shown::Shown;
use crate::call::{Call, Host};
use crate::failure::FailureKind;
use crate::holdings::Holdings;
use crate::protocol::{decode, encode, nonsense};

const MAX_KEY_BYTES: usize = 64 << 10;
const FIND: &str = "HostWithStore::derived";
const FINISH: &str = "HostWithStore::derived, finished";

pub const FUNCTIONS: &[Function] = &[
    Function {
        name: FIND,
        delivery: Delivery::Awaited,
        serve: |view, held, fuel, key| Ok(encode(&find_or_begin(view, held, fuel, decode(key)?)?)),
    },
    Function {
        name: FINISH,
        delivery: Delivery::Awaited,
        serve: |view, held, fuel, outcome| finish(view, held, fuel, decode(outcome)?).map(|()| encode(&())),
    },
];

pub fn derived(mut store: impl AsContextMut<Data = Call>, key: &str) -> Result<Vec<u8>> {
    let mut store = store.as_context_mut();
    let mut fuel = store.get_fuel()?;
    let call = store.data_mut();
    let found = match &mut call.host {
        Host::InProcess(view, held) => find_or_begin(view, held, &mut fuel, key)?,
        Host::Scheduler(link) => {
            link.forget_answers();
            link.request(FIND, Delivery::Awaited, &mut fuel, 0, &key)?
        }
    };
    let value = match found {
        Some(value) => value,
        None => derive(call, &mut fuel, key)?,
    };
    store.set_fuel(fuel)?;
    Ok(value)
}

/// `fuel` is the derivation's at first, and the caller's afterwards.
fn derive(call: &mut Call, fuel: &mut u64, key: &str) -> Result<Vec<u8>, FailureKind> {
    let ending = (call.derive)(call.host.lend(), key, *fuel);
    call.log.append(&ending.log);
    call.has_read_clock |= ending.has_read_clock;
    call.deriving_in = ending.running;
    *fuel = ending.fuel_left;
    let outcome = (ending.result?.unwrap_or_default(), ending.has_read_clock);
    match &mut call.host {
        Host::InProcess(view, held) => finish(view, held, fuel, outcome.clone())?,
        Host::Scheduler(link) => link.request(FINISH, Delivery::Awaited, fuel, 0, &outcome)?,
    }
    Ok(outcome.0)
}

/// `None` means that the guest is to derive the value, with what `fuel` then holds.
fn find_or_begin(
    view: &mut View,
    held: &mut Holdings,
    fuel: &mut u64,
    key: &str,
) -> Result<Option<Vec<u8>>, FailureKind> {
    let refuse = |why: &str| Err(FailureKind::Violation(why.to_owned()));
    if key.len() > MAX_KEY_BYTES {
        return refuse("it asked for a derived value whose key is longer than 64 KiB");
    }
    let price = CALL_FUEL + 4 * key.len();
    held.metered(view, fuel, price, |_, _| Ok(()))?;
    if held.wants_detail && held.trace.has_room() {
        let key = key.to_owned().shown(held);
        held.trace.record(FIND, &key, "what `derive` returns".into(), price as u64);
    }
    let derivations = match &mut held.derivations {
        None => return refuse("it asked for a derived value, and exports no `deriver`"),
        Some(derivations) if derivations.is_open() => return refuse("it asked for a derived value within `derive`"),
        Some(derivations) => derivations,
    };
    let id = derivations.id(key);
    // Whoever wants details also wants to see the derivation's reads and its log.
    let Some(value) = derivations.find(view, id, !held.wants_detail)? else {
        derivations.begin(view, id, fuel, &mut held.handles);
        return Ok(None);
    };
    held.metered(view, fuel, value.len(), |_, _| Ok(Some(value.to_vec())))
}

fn finish(view: &mut View, held: &mut Holdings, fuel: &mut u64, outcome: (Vec<u8>, bool)) -> Result<(), FailureKind> {
    let derivations = held.derivations.as_mut().ok_or_else(nonsense)?;
    let value = derivations.end(view, outcome, fuel, &mut held.handles)?;
    held.metered(view, fuel, value.len(), |_, _| Ok(()))
}
