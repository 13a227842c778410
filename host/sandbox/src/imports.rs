//! The functions that guests import. Every one of them is charged for, and none blocks.

mod answers;
mod cluster;
mod context;
mod pod;
mod size;
mod types;
mod wasi;

use wasched_cluster::ReadError;
use wasmtime::component::{
    Component, ComponentNamedList, InstancePre, Lift, Linker, LinkerInstance, Lower, ResourceType,
};
use wasmtime::{Engine, Result};

use self::size::Size;
use crate::call::Call;
use crate::{CONTRACT_VERSION, FailureKind};

/// The fuel for entering the host, which takes about as long as this many instructions.
const CALL_FUEL: usize = 300;

// The types of the contract's resources. There is one pod, `verdicts` and `effects` per call, so their handles are 0.
pub struct PodHandle;
pub struct QueryHandle;
pub struct NodesHandle;
pub struct ObjectsHandle;
pub struct VerdictsHandle;
pub struct EffectsHandle;

/// A linker with the whole contract.
pub fn linker(engine: &Engine) -> Result<Linker<Call>> {
    type Define = fn(&mut Interface) -> Result<()>;
    let interfaces: [(&str, &[Define]); 4] = [
        ("cluster", &[pod::define, cluster::define]),
        ("context", &[context::define]),
        ("predicate-types", &[answers::define_verdicts]),
        ("reserver-types", &[answers::define_effects]),
    ];
    let mut linker = Linker::new(engine);
    for (name, parts) in interfaces {
        let mut interface = Interface(linker.instance(&format!("wasched:policy/{name}@{CONTRACT_VERSION}"))?);
        parts.iter().try_for_each(|define| define(&mut interface))?;
    }
    Ok(linker)
}

/// Checks the component's imports against the contract, and against a WASI made to fit it.
pub fn resolve(linker: &Linker<Call>, component: &Component) -> Result<InstancePre<Call>> {
    let mut linker = linker.clone();
    wasi::define(&mut linker, component)?;
    linker.instantiate_pre(component)
}

/// One WIT interface being defined.
struct Interface<'a>(LinkerInstance<'a, Call>);

impl Interface<'_> {
    /// Defines a function that returns a value.
    fn function<P, R>(
        &mut self,
        name: &str,
        body: impl Fn(&mut Call, P) -> Result<R, ReadError> + Send + Sync + 'static,
    ) -> Result<()>
    where
        P: ComponentNamedList + Lift + Size + 'static,
        (R,): ComponentNamedList + Lower + 'static,
    {
        self.metered(name, move |call, params| Ok((body(call, params)?,)))
    }

    /// Defines a function that returns nothing.
    fn procedure<P>(
        &mut self,
        name: &str,
        body: impl Fn(&mut Call, P) -> Result<(), ReadError> + Send + Sync + 'static,
    ) -> Result<()>
    where
        P: ComponentNamedList + Lift + Size + 'static,
    {
        self.metered(name, body)
    }

    /// Lends the guest's fuel to `body`, less the price of the call and of its arguments.
    fn metered<P, R>(
        &mut self,
        name: &str,
        body: impl Fn(&mut Call, P) -> Result<R, ReadError> + Send + Sync + 'static,
    ) -> Result<()>
    where
        P: ComponentNamedList + Lift + Size + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        self.0.func_wrap(name, move |mut store, params: P| {
            let fuel = store.get_fuel()?;
            let call = store.data_mut();
            *call.view.fuel() = fuel;
            let result = call.spend(CALL_FUEL + params.size()).and_then(|()| body(call, params));
            let result = result.map_err(|error| match error {
                ReadError::OutOfFuel => FailureKind::OutOfFuel(call.budget.fuel),
                ReadError::Refused(why) => FailureKind::Violation(crate::text::line(&why)),
            })?;
            call.check_held()?;
            let fuel = *call.view.fuel();
            store.set_fuel(fuel)?;
            Ok(result)
        })
    }

    fn resource<T: 'static>(&mut self, name: &str, release: fn(&mut Call, u32)) -> Result<()> {
        self.0.resource(name, ResourceType::host::<T>(), move |mut store, index| {
            release(store.data_mut(), index);
            Ok(())
        })
    }
}
