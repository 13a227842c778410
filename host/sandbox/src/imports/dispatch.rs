//! Takes an imported function to where the cluster is: straight there, or from a worker over its channel.
//!
//! [`host_functions!`] makes both ways from one body, so a policy gets the same answer for the same fuel either way.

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
use crate::holdings::Holdings;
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
type Serve = fn(&mut View, &mut Holdings, &mut u64, &[u8]) -> Result<Vec<u8>, FailureKind>;

/// An argument or an answer, in the form in which it crosses a worker's channel.
pub trait Portable {
    type Form: Serialize + DeserializeOwned;

    fn into_form(self) -> Self::Form;

    fn from_form(form: Self::Form) -> Self;
}

/// A handle crosses as its number. The number means something only in the holdings of the call that it belongs to.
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

/// A value that crosses as it is.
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
    body: impl FnOnce(&mut View, &mut Holdings, A) -> Result<R, ReadError>,
) -> Result<R> {
    let mut store = store.as_context_mut();
    let mut fuel = store.get_fuel()?;
    let answer = match &mut store.data_mut().host {
        Host::InProcess(view, held) => perform(view, held, &mut fuel, (name, delivery), arguments, body)?,
        Host::Scheduler(link) => {
            let price = delivery.price(&arguments);
            R::from_form(link.request(name, delivery, &mut fuel, price, &forms(arguments))?)
        }
    };
    store.set_fuel(fuel)?;
    Ok(answer)
}

/// Runs a function where the cluster is, charges for it, and enters it in the call's trace if it is a read.
#[inline]
pub fn perform<A: Size + Shown, R: Shown>(
    view: &mut View,
    held: &mut Holdings,
    fuel: &mut u64,
    (name, delivery): (&'static str, Delivery),
    arguments: A,
    body: impl FnOnce(&mut View, &mut Holdings, A) -> Result<R, ReadError>,
) -> Result<R, FailureKind> {
    let price = delivery.price(&arguments);
    let is_read = delivery.is_awaited();
    let is_traced = is_read && held.wants_detail && held.trace.has_room();
    let shown = is_traced.then(|| arguments.shown_as_argument(held).unwrap_or_default());
    if is_read {
        held.trace.begin_read(arguments.subject().unwrap_or_default());
    }
    let fuel_before = *fuel;
    let answer = held.metered(view, fuel, price, |view, held| body(view, held, arguments));
    if is_read {
        let cost = fuel_before - *fuel;
        held.trace.end_read(name, cost);
        if let Some(arguments) = shown {
            let answer = answer.as_ref().map_or_else(|_| "failed".to_owned(), |answer| answer.shown(held));
            held.trace.record(name, &arguments, answer, cost);
        } else if held.wants_detail {
            held.trace.count_untraced(cost);
        }
    }
    answer
}

/// Implements one of the generated traits, and lists its functions in `FUNCTIONS` for workers' requests.
///
/// Each function is written with the call's `View` and `Holdings` in place of the store. `#[delivery(...)]` gives a
/// [`Delivery`] other than `Awaited`. Functions that a worker answers by itself follow in a second, plain `impl`.
macro_rules! host_functions {
    (
        impl $interface:ident for Contract {
            $(
                $(#[delivery($delivery:ident)])?
                fn $name:ident(
                    $view:tt: &mut View, $held:tt: &mut Holdings $(, $argument:ident: $type:ty)* $(,)?
                ) -> Result<$answer:ty> $body:block
            )*
        }
        $(impl Local { $($local:item)* })?
    ) => {
        /// The bodies, which both ways share.
        struct Bodies;

        impl Bodies {
            $(
                #[allow(clippy::new_ret_no_self, reason = "the contract names the functions")]
                fn $name(
                    $view: &mut View, $held: &mut Holdings $(, $argument: $type)*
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
                        |view, held, ($($argument,)*)| Bodies::$name(view, held $(, $argument)*),
                    )
                }
            )*
            $($($local)*)?
        }

        pub const FUNCTIONS: &[super::dispatch::Function] = &[$(
            super::dispatch::Function {
                name: host_functions!(@name $interface $name),
                delivery: host_functions!(@delivery $($delivery)?),
                serve: |view, held, fuel, encoded| {
                    use super::dispatch::Portable;
                    let ($($argument,)*) = crate::protocol::decode(encoded)?;
                    let arguments = ($(<$type>::from_form($argument),)*);
                    let function = (host_functions!(@name $interface $name), host_functions!(@delivery $($delivery)?));
                    let answer = super::dispatch::perform(view, held, fuel, function, arguments, |view, held, arguments| {
                        let ($($argument,)*) = arguments;
                        Bodies::$name(view, held $(, $argument)*)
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
