//! Runs one hook in a fresh instance, in the scheduler's process or in a worker.

use wasmtime::Store;
use wasmtime::component::{ComponentNamedList, Instance, Lift, Lower, Resource};

use crate::call::{Call, CallState, Host};
use crate::code::Loaded;
use crate::contract::Hook;
use crate::failure::{FailureKind, innermost_functions};
use crate::host_state::BATCH;
use crate::imports::{
    DescriptionHandle, EffectsHandle, MembershipHandle, NodesHandle, PodHandle, ProposalsHandle, VerdictsHandle,
};
use crate::job::{Ending, Job};
use crate::text::line;

/// Garbage-collected languages drop handles late, so this leaves room for several per node.
const MAX_HANDLES: usize = 1 << 18;

type Outcome<T> = (Result<T, String>,);
type Subject = (Resource<PodHandle>, Resource<NodesHandle>);
type SubjectAnd<T> = (Resource<PodHandle>, Resource<NodesHandle>, Resource<T>);

pub fn run(code: &Loaded, job: Job, host: Host) -> Ending {
    run_on(code, job, host, "", job.budget.fuel)
}

/// Runs `job` with this much `fuel`. `key` is the argument of `derive`, and is unused for other hooks.
fn run_on(code: &Loaded, job: Job, mut host: Host, key: &str, fuel: u64) -> Ending {
    // A derived value is reused by calls with and without details, so `derive` must not see which sort of call this is.
    let derivation = Job { hook: Hook::Derive, wants_detail: false, ..job };
    let derive = |host: Host, key: &str, fuel: u64| run_on(code, derivation, host, key, fuel);
    // SAFETY: a store's data must be 'static. This store is dropped before this function returns or unwinds, the
    // imports keep no reference that they take from it, and all that is taken out below owns its data.
    #[allow(unsafe_code)]
    let call = unsafe { std::mem::transmute::<CallState<'_, '_>, Call>(CallState::new(job, host.lend(), &derive)) };
    let mut store = Store::new(code.pre.engine(), call);
    store.limiter(|call| &mut call.limiter);
    // Start functions run during instantiation, so every limit is set before it.
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|mut store| store.data_mut().on_epoch());
    store.set_hostcall_fuel(job.max_argument_bytes);
    store.set_max_component_handles(MAX_HANDLES);
    let result = store.set_fuel(fuel).and_then(|()| {
        let instance = code.pre.instantiate(&mut store)?;
        Session { code, store: &mut store, instance }.run(job.hook, key)
    });
    let fuel_left = store.get_fuel().unwrap_or(0);
    let Call { independent, has_read_clock, log, limiter, deriving_in, .. } = store.into_data();
    let mut running = deriving_in;
    let result = result.map_err(|error| {
        let kind = FailureKind::classify(&error, job.budget);
        if kind.is_overrun() && running.is_empty() {
            running = innermost_functions(&error);
        }
        kind
    });
    Ending { result, log, running, fuel_left, memory: limiter.peak, independent, has_read_clock }
}

/// One fresh instance.
struct Session<'s> {
    code: &'s Loaded,
    store: &'s mut Store<Call>,
    instance: Instance,
}

impl Session<'_> {
    fn run(&mut self, hook: Hook, key: &str) -> wasmtime::Result<Option<Vec<u8>>> {
        let pod = Resource::<PodHandle>::new_borrow(0);
        let batch = Resource::<NodesHandle>::new_borrow(BATCH);
        match hook {
            Hook::Score => return self.call(hook, (pod, batch)),
            Hook::Filter => self.call(hook, (pod, batch, Resource::<VerdictsHandle>::new_borrow(0)))?,
            Hook::Reserve => self.call(hook, (pod, batch, Resource::<EffectsHandle>::new_borrow(0)))?,
            Hook::Assign => self.call(hook, (pod, Resource::<MembershipHandle>::new_borrow(0)))?,
            Hook::Propose => self.call(hook, (pod, batch, Resource::<ProposalsHandle>::new_borrow(0)))?,
            Hook::Validate => self.validate()?,
            Hook::Describe => self.call(hook, (Resource::<DescriptionHandle>::new_borrow(0),))?,
            Hook::Derive => return self.call(hook, (key,)).map(Some),
        }
        Ok(None)
    }

    fn validate(&mut self) -> wasmtime::Result<()> {
        self.check_type::<SubjectAnd<VerdictsHandle>, Outcome<()>>(Hook::Filter)?;
        self.check_type::<Subject, Outcome<Option<Vec<u8>>>>(Hook::Score)?;
        self.check_type::<SubjectAnd<EffectsHandle>, Outcome<()>>(Hook::Reserve)?;
        self.check_type::<(Resource<PodHandle>, Resource<MembershipHandle>), Outcome<()>>(Hook::Assign)?;
        self.check_type::<SubjectAnd<ProposalsHandle>, Outcome<()>>(Hook::Propose)?;
        self.check_type::<(&str,), Outcome<Vec<u8>>>(Hook::Derive)?;
        if self.code.hooks[Hook::Validate as usize].is_some() { self.call(Hook::Validate, ()) } else { Ok(()) }
    }

    fn call<P, R>(&mut self, hook: Hook, params: P) -> wasmtime::Result<R>
    where
        P: ComponentNamedList + Lower,
        Outcome<R>: ComponentNamedList + Lift,
    {
        let export = self.code.hooks[hook as usize].ok_or_else(|| violation(format!("it does not export `{hook}`")))?;
        let function = self.instance.get_typed_func::<P, Outcome<R>>(&mut *self.store, export)?;
        let (outcome,) = function.call(&mut *self.store, params)?;
        outcome.map_err(|message| FailureKind::Reported(line(&message)).into())
    }

    fn check_type<P, R>(&mut self, hook: Hook) -> wasmtime::Result<()>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let Some(export) = self.code.hooks[hook as usize] else { return Ok(()) };
        let function = self.instance.get_typed_func::<P, R>(&mut *self.store, export);
        function
            .map(drop)
            .map_err(|error| violation(format!("its `{hook}` has the wrong type: {}", line(&format!("{error:#}")))))
    }
}

fn violation(why: String) -> wasmtime::Error {
    FailureKind::Violation(why).into()
}
