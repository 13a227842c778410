//! Routes a call of an imported function to the cluster: directly in the scheduler, or over the channel from a worker.
//!
//! [`host_functions!`] generates both routes from one body, so a policy gets the same answer for the same fuel either
//! way.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasched_cluster::{ReadError, View};
use wasmtime::component::Resource;
use wasmtime::{AsContextMut, Result};

use super::meter::CALL_FUEL;
use super::shown::Shown;
use super::size::Size;
use crate::call::{Call, Host};
use crate::failure::FailureKind;
use crate::host_state::HostState;
pub use crate::protocol::Delivery;

impl Delivery {
    /// The fuel for entering the host with these arguments.
    pub fn price(self, arguments: &impl Size) -> usize {
        if self == Self::Free { 0 } else { CALL_FUEL + arguments.size() }
    }
}

/// A function that needs the cluster, or that gives the hook's answer.
pub struct Function {
    /// Such as `HostNodesWithStore::label`.
    pub name: &'static str,
    pub delivery: Delivery,
    pub serve: Serve,
}

/// Runs a function for a worker, with the call's fuel, and with the arguments and the answer encoded.
type Serve = fn(&mut View, &mut HostState, &mut u64, &[u8]) -> Result<Vec<u8>, FailureKind>;

/// An argument or an answer, in the form in which it crosses a worker's channel.
pub trait Portable {
    type Form: Serialize + DeserializeOwned;

    fn into_form(self) -> Self::Form;

    fn from_form(form: Self::Form) -> Self;
}

/// A handle is sent as its number, which has a meaning only in the `HostState` of its own call.
#[derive(Serialize, Deserialize)]
pub struct HandleNumber(u32);

impl<T: 'static> Portable for Resource<T> {
    type Form = HandleNumber;

    fn into_form(self) -> HandleNumber {
        HandleNumber(self.rep())
    }

    fn from_form(HandleNumber(number): HandleNumber) -> Self {
        Self::new_own(number)
    }
}

/// A value that is sent unchanged.
pub trait Plain: Serialize + DeserializeOwned {}

impl<T: Plain> Portable for T {
    type Form = T;

    fn into_form(self) -> T {
        self
    }

    fn from_form(form: T) -> T {
        form
    }
}

impl<T: Serialize + DeserializeOwned> Plain for Vec<T> {}
impl<T: Serialize + DeserializeOwned> Plain for Option<T> {}
impl Plain for () {}
impl Plain for bool {}
impl Plain for i32 {}
impl Plain for u32 {}
impl Plain for i64 {}
impl Plain for String {}

/// Runs a function for the guest in `store`. `forms` gives the arguments as a worker sends them.
#[inline]
pub fn invoke<A: Size + Shown, F: Serialize, R: Portable + Shown>(
    mut store: impl AsContextMut<Data = Call>,
    (name, delivery): (&'static str, Delivery),
    arguments: A,
    forms: impl FnOnce(A) -> F,
    body: impl FnOnce(&mut View, &mut HostState, A) -> Result<R, ReadError>,
) -> Result<R> {
    let mut store = store.as_context_mut();
    let mut fuel = store.get_fuel()?;
    let answer = match &mut store.data_mut().host {
        Host::InProcess(view, state) => perform(view, state, &mut fuel, (name, delivery), arguments, body)?,
        Host::Scheduler(client) => {
            let price = delivery.price(&arguments);
            R::from_form(client.request(name, delivery, &mut fuel, price, &forms(arguments))?)
        }
    };
    store.set_fuel(fuel)?;
    Ok(answer)
}

/// Runs a function in the scheduler and charges for it. If the function is a read, it is added to the call's trace.
#[inline]
pub fn perform<A: Size + Shown, R: Shown>(
    view: &mut View,
    state: &mut HostState,
    fuel: &mut u64,
    (name, delivery): (&'static str, Delivery),
    arguments: A,
    body: impl FnOnce(&mut View, &mut HostState, A) -> Result<R, ReadError>,
) -> Result<R, FailureKind> {
    let price = delivery.price(&arguments);
    let is_read = delivery.is_awaited();
    let is_traced = is_read && state.wants_detail && state.trace.has_room();
    let shown = is_traced.then(|| arguments.shown_as_argument(state).unwrap_or_default());
    if is_read {
        state.trace.begin_read(arguments.subject().unwrap_or_default());
    }
    let fuel_before = *fuel;
    let answer = state.metered(view, fuel, price, |view, state| body(view, state, arguments));
    if is_read {
        let cost = fuel_before - *fuel;
        state.trace.end_read(name, cost);
        if let Some(arguments) = shown {
            let answer = answer.as_ref().map_or_else(|_| "failed".to_owned(), |answer| answer.shown(state));
            state.trace.record(name, &arguments, answer, cost);
        } else if state.wants_detail {
            state.trace.count_untraced(cost);
        }
    }
    answer
}

/// Implements one of the generated traits, and lists its functions in `FUNCTIONS` for workers' requests.
///
/// Each function is written with the call's `View` and `HostState` in place of the store. `#[delivery(...)]` gives a
/// [`Delivery`] other than `Awaited`. Functions that a worker answers by itself follow in a second, plain `impl`.
macro_rules! host_functions {
    (
        impl $interface:ident for Contract {
            $(
                $(#[delivery($delivery:ident)])?
                fn $name:ident(
                    $view:tt: &mut View, $state:tt: &mut HostState $(, $argument:ident: $type:ty)* $(,)?
                ) -> Result<$answer:ty> $body:block
            )*
        }
        $(impl Local { $($local:item)* })?
    ) => {
        /// The function bodies, which both routes share.
        struct Bodies;

        impl Bodies {
            $(
                #[allow(clippy::new_ret_no_self, reason = "the contract names the functions")]
                fn $name(
                    $view: &mut View, $state: &mut HostState $(, $argument: $type)*
                ) -> std::result::Result<$answer, wasched_cluster::ReadError> $body
            )*
        }

        impl $interface<crate::call::Call> for super::bindings::Contract {
            $(
                fn $name(store: super::bindings::Store $(, $argument: $type)*) -> wasmtime::Result<$answer> {
                    super::dispatch::invoke(
                        store,
                        (host_functions!(@name $interface $name), host_functions!(@delivery $($delivery)?)),
                        ($($argument,)*),
                        |($($argument,)*)| ($(super::dispatch::Portable::into_form($argument),)*),
                        |view, state, ($($argument,)*)| Bodies::$name(view, state $(, $argument)*),
                    )
                }
            )*
            $($($local)*)?
        }

        pub const FUNCTIONS: &[super::dispatch::Function] = &[$(
            super::dispatch::Function {
                name: host_functions!(@name $interface $name),
                delivery: host_functions!(@delivery $($delivery)?),
                serve: |view, state, fuel, encoded| {
                    use super::dispatch::Portable;
                    let ($($argument,)*) = crate::protocol::decode(encoded)?;
                    let arguments = ($(<$type>::from_form($argument),)*);
                    let function = (host_functions!(@name $interface $name), host_functions!(@delivery $($delivery)?));
                    let answer = super::dispatch::perform(view, state, fuel, function, arguments, |view, state, arguments| {
                        let ($($argument,)*) = arguments;
                        Bodies::$name(view, state $(, $argument)*)
                    })?;
                    Ok(crate::protocol::encode(&answer.into_form()))
                },
            },
        )*];
    };
    (@name $interface:ident $name:ident) => { concat!(stringify!($interface), "::", stringify!($name)) };
    (@delivery) => { super::dispatch::Delivery::Awaited };
    (@delivery $delivery:ident) => { super::dispatch::Delivery::$delivery };
}
pub(super) use host_functions;
