//! A WASI that lets language runtimes start and print, and that tells them nothing about the world.
//!
//! Stock toolchains import files, sockets and HTTP whether or not a policy uses them, so every import of WASI 0.2 is
//! linked. The few functions below give the same answer every time, and all others trap.

use wasched_cluster::ReadError;
use wasmtime::Result;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentNamedList, ComponentType, Lift, Linker, LinkerInstance, Lower, Resource, ResourceType,
};

use super::meter::metered;
use super::size::Size;
use crate::call::Call;
use crate::failure::FailureKind;

/// Stands for every type of WASI resource. No handle has any state.
struct Anything;
type Handle = Resource<Anything>;

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
#[allow(dead_code, reason = "writes never fail, but the type must match")]
enum StreamError {
    #[component(name = "last-operation-failed")]
    LastOperationFailed(Handle),
    #[component(name = "closed")]
    Closed,
}

/// The monotonic clock always shows this time. It is not 0, which Go's runtime rejects.
const MONOTONIC_NANOSECONDS: u64 = 1_000_000_000;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

pub fn define(linker: &mut Linker<Call>, component: &Component) -> Result<()> {
    let engine = linker.engine().clone();
    for (import, item) in component.component_type().imports(&engine) {
        let wasi =
            import.split_once('@').filter(|(name, version)| name.starts_with("wasi:") && version.starts_with("0.2."));
        let (Some((name, _)), ComponentItem::ComponentInstance(instance)) = (wasi, item.ty) else { continue };
        let mut interface = Interface(linker.instance(import)?);
        for (member, item) in instance.exports(&engine) {
            match item.ty {
                ComponentItem::Resource(_) => {
                    interface.0.resource(member, ResourceType::host::<Anything>(), |_, _| Ok(()))?
                }
                ComponentItem::ComponentFunc(_) => define_function(&mut interface, name, member)?,
                _ => {}
            }
        }
    }
    Ok(())
}

/// One WASI interface being defined.
struct Interface<'a>(LinkerInstance<'a, Call>);

impl Interface<'_> {
    /// Defines a metered function that returns a value.
    fn function<P, R>(
        &mut self,
        name: &str,
        body: impl Fn(&mut Call, P) -> Result<R, ReadError> + Send + Sync + 'static,
    ) -> Result<()>
    where
        P: ComponentNamedList + Lift + Size + 'static,
        (R,): ComponentNamedList + Lower + 'static,
    {
        self.0.func_wrap(name, move |store, arguments: P| {
            let answer = metered(store, arguments.size(), |call| body(call, arguments))?;
            Ok((answer,))
        })
    }
}

fn define_function(wasi: &mut Interface, interface: &str, name: &str) -> Result<()> {
    let handle = || Ok(Handle::new_own(0));
    match (&interface["wasi:".len()..], name) {
        // Turns off Go's garbage collector. A collection that ended while the host was copying a column into the guest
        // would read the clock, and trap.
        ("cli/environment", "get-environment") => wasi.function(name, |_, (): ()| Ok(vec![("GOGC", "off")])),
        ("cli/environment", "get-arguments") => wasi.function(name, |_, (): ()| Ok(Vec::<String>::new())),
        ("cli/exit", "exit") => wasi.0.func_wrap(name, |_, _: (Result<(), ()>,)| -> Result<()> {
            Err(FailureKind::Trapped("it exited".into()).into())
        }),
        (_, "get-stdin" | "get-stdout" | "get-stderr") => wasi.function(name, move |_, (): ()| handle()),
        (_, "get-terminal-stdin" | "get-terminal-stdout" | "get-terminal-stderr") => {
            wasi.function(name, |_, (): ()| Ok(None::<Handle>))
        }
        ("filesystem/preopens", "get-directories") => {
            wasi.function(name, |_, (): ()| Ok(Vec::<(Handle, String)>::new()))
        }
        ("random/random", "get-random-bytes") | ("random/insecure", "get-insecure-random-bytes") => {
            wasi.function(name, |call, (length,): (u64,)| random_bytes(call, length))
        }
        ("random/random", "get-random-u64") | ("random/insecure", "get-insecure-random-u64") => {
            wasi.function(name, |call, (): ()| Ok(call.rng.u64(..)))
        }
        ("random/insecure-seed", "insecure-seed") => {
            wasi.function(name, |call, (): ()| Ok((call.rng.u64(..), call.rng.u64(..))))
        }
        ("clocks/monotonic-clock", "now") => wasi.function(name, |_, (): ()| Ok(MONOTONIC_NANOSECONDS)),
        ("clocks/monotonic-clock", "subscribe-duration") => wasi.function(name, move |_, _: (u64,)| handle()),
        ("clocks/wall-clock", "now") => wasi.function(name, |call, (): ()| {
            call.has_read_clock = true;
            Ok(Datetime { seconds: call.job.now.try_into().unwrap_or(0), nanoseconds: 0 })
        }),
        ("io/poll", "poll") => {
            wasi.function(name, |_, (pollables,): (Vec<Handle>,)| Ok((0..pollables.len() as u32).collect::<Vec<_>>()))
        }
        ("io/poll", "[method]pollable.block") => {
            wasi.0.func_wrap(name, |store, (pollable,): (Handle,)| metered(store, pollable.size(), |_| Ok(())))
        }
        ("io/streams", "[method]output-stream.subscribe") => wasi.function(name, move |_, _: (Handle,)| handle()),
        ("io/streams", "[method]output-stream.check-write") => {
            wasi.function(name, |_, _: (Handle,)| Ok(Ok::<u64, StreamError>(64 << 10)))
        }
        ("io/streams", "[method]output-stream.flush" | "[method]output-stream.blocking-flush") => {
            wasi.function(name, |_, _: (Handle,)| Ok(Ok::<(), StreamError>(())))
        }
        ("io/streams", "[method]output-stream.write" | "[method]output-stream.blocking-write-and-flush") => wasi
            .function(name, |call, (_, bytes): (Handle, Vec<u8>)| {
                call.log.write(&bytes);
                Ok(Ok::<(), StreamError>(()))
            }),
        _ => {
            let why = crate::text::line(&format!("it called {interface}#{name}, which the sandbox does not offer"));
            wasi.0.func_new(name, move |_, _, _, _| Err(FailureKind::Violation(why.clone()).into()))
        }
    }
}

fn random_bytes(call: &mut Call, length: u64) -> Result<Vec<u8>, ReadError> {
    if length > MAX_RANDOM_BYTES {
        return Err(format!("it asked for {length} random bytes at once").into());
    }
    call.spend(length as usize)?;
    let mut bytes = vec![0; length as usize];
    call.rng.fill(&mut bytes);
    Ok(bytes)
}
