//! A linked component, and the calls to its hooks.

use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use wasched_cluster::{Access, Cluster, Effect, Object, Reads, Scene, View};
use wasmtime::Store;
use wasmtime::component::{Component, ComponentNamedList, Lift, Lower, Resource};

use crate::budget::Budget;
use crate::call::{Call, CallState};
use crate::code::{self, Code, Loaded, Runtime};
use crate::contract::{CONTRACT_VERSION, Hook};
use crate::failure::{Failure, FailureKind, LoadError};
use crate::imports::{EffectsHandle, NodesHandle, PodHandle, VerdictsHandle};
use crate::text::line;
use crate::verdicts::Verdicts;

/// Garbage-collected languages drop handles late, so this leaves room for several per node.
const MAX_HANDLES: usize = 1 << 18;

/// What a policy gives its plugin for every call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    /// A JSON object.
    pub args: String,
    /// What it may read.
    pub access: Access,
    /// What each call may use.
    pub budget: Budget,
}

impl Default for Setup {
    /// A cluster policy without arguments.
    fn default() -> Self {
        Self { args: "{}".into(), access: Access::default(), budget: Budget::default() }
    }
}

/// A call that gave an answer, checked against the contract.
#[derive(Debug)]
pub struct Called<T> {
    /// The answer.
    pub answer: T,
    /// What it depends on.
    pub reads: Reads,
    /// The call promised independent rows.
    pub independent: bool,
    /// The last lines that it logged or printed.
    pub log: Vec<String>,
    /// The fuel that it used.
    pub fuel: u64,
    /// The greatest size of its memory, in bytes.
    pub memory: usize,
}

/// `sha256:` and the hash of `wasm` in hexadecimal.
pub fn digest(wasm: &[u8]) -> String {
    Sha256::digest(wasm).iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// A component that is ready to be called. Cloning is cheap.
#[derive(Clone)]
pub struct Plugin(Arc<Linked>);

struct Linked {
    code: Arc<Code>,
    /// By `Hook as usize`.
    has_hook: [bool; 4],
    digest: String,
    size: usize,
    contract: String,
    imports: Vec<String>,
}

impl fmt::Debug for Plugin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Plugin").field(&self.0.digest).finish()
    }
}

type Outcome<T> = (Result<T, String>,);
type Subject = (Resource<PodHandle>, Resource<NodesHandle>);
type SubjectAnd<T> = (Resource<PodHandle>, Resource<NodesHandle>, Resource<T>);

impl Plugin {
    pub(crate) fn link(
        runtime: &Arc<Runtime>,
        component: &Component,
        digest: String,
        size: usize,
    ) -> Result<Self, LoadError> {
        let engine = runtime.linker.engine();
        let signature = component.component_type();
        let imports: Vec<String> = signature.imports(engine).map(|(name, _)| name.to_owned()).collect();
        let exports: Vec<String> = signature.exports(engine).map(|(name, _)| name.to_owned()).collect();
        let contract = contract_version(imports.iter().chain(&exports))?;
        let hooks = code::hooks(component);
        if hooks[Hook::Validate as usize].iter().count() == hooks.iter().flatten().count() {
            let found = if exports.is_empty() { "nothing".to_owned() } else { line(&exports.join(", ")) };
            return Err(LoadError::Invalid(format!(
                "it exports {found}, and no predicate, scorer or reserver; build it for a world of \
                 wasched:policy@{CONTRACT_VERSION}, such as `policy`"
            )));
        }
        let code = Code::link(runtime, component).map_err(|error| {
            let why = line(&format!("{error:#}"));
            LoadError::Invalid(format!(
                "{why}; a plugin may import only wasched:policy@{CONTRACT_VERSION} and WASI 0.2"
            ))
        })?;
        let imports = imports.iter().map(|name| line(name)).collect();
        let has_hook = hooks.map(|export| export.is_some());
        Ok(Self(Arc::new(Linked { code, has_hook, digest, size, contract, imports })))
    }

    /// Whether the component exports `hook`.
    pub fn has(&self, hook: Hook) -> bool {
        self.0.has_hook[hook as usize]
    }

    /// Whether a pod can be placed without it and break no rule.
    pub fn only_scores(&self) -> bool {
        !self.has(Hook::Filter) && !self.has(Hook::Reserve)
    }

    /// The hooks that the component exports, in order.
    pub fn hooks(&self) -> impl Iterator<Item = Hook> {
        Hook::ALL.into_iter().filter(|hook| self.has(*hook))
    }

    /// The [`digest`] of the component.
    pub fn digest(&self) -> &str {
        &self.0.digest
    }

    /// The size of the component in bytes.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The version of `wasched:policy` that it was built for.
    pub fn contract_version(&self) -> &str {
        &self.0.contract
    }

    /// The interfaces that it imports.
    pub fn imports(&self) -> &[String] {
        &self.0.imports
    }

    /// Checks that the component starts within its budget, that its hooks have the right types, and that it accepts
    /// its arguments. Do this once before a policy is used.
    pub fn validate(&self, setup: &Setup) -> Result<(), Failure> {
        let cluster = Cluster::default();
        let pod = Object::placeholder_pod();
        let scene = Scene { cluster: &cluster, pod: &pod, batch: cluster.rows(), capacity: None, now: 0 };
        let checked = self.run(setup, scene, false, |session| {
            session.check_type::<SubjectAnd<VerdictsHandle>, Outcome<()>>(Hook::Filter)?;
            session.check_type::<Subject, Outcome<Option<Vec<u8>>>>(Hook::Score)?;
            session.check_type::<SubjectAnd<EffectsHandle>, Outcome<()>>(Hook::Reserve)?;
            if self.has(Hook::Validate) { session.call(Hook::Validate, ()) } else { Ok(()) }
        });
        checked.map(drop)
    }

    /// Calls `filter`. Details are kept only if `wants_detail`.
    pub fn filter(&self, setup: &Setup, scene: Scene, wants_detail: bool) -> Result<Called<Verdicts>, Failure> {
        self.run(setup, scene, wants_detail, |session| {
            let (pod, batch) = session.subject();
            session.call::<_, ()>(Hook::Filter, (pod, batch, Resource::<VerdictsHandle>::new_borrow(0)))?;
            let call = session.store.data_mut();
            let verdicts = std::mem::take(&mut call.verdicts.verdicts);
            if !verdicts.codes.is_empty() || !verdicts.capacity.is_empty() {
                call.view.note_batch();
            }
            Ok(verdicts)
        })
    }

    /// Calls `score`. The answer has a score of at most 100 for each row of the batch, or is `None` to skip.
    pub fn score(&self, setup: &Setup, scene: Scene, wants_detail: bool) -> Result<Called<Option<Vec<u8>>>, Failure> {
        self.run(setup, scene, wants_detail, |session| {
            let subject = session.subject();
            let Some(scores): Option<Vec<u8>> = session.call(Hook::Score, subject)? else { return Ok(None) };
            session.store.data_mut().view.note_batch();
            if scores.len() != scene.batch.len() {
                return Err(violation(format!("it gave {} scores for {} nodes", scores.len(), scene.batch.len())));
            }
            match scores.iter().copied().max() {
                Some(highest @ 101..) => Err(violation(format!("it gave a score of {highest}, and 100 is the most"))),
                _ => Ok(Some(scores)),
            }
        })
    }

    /// Calls `reserve`, with the chosen node as the batch. Each effect has passed [`Effect::check`].
    pub fn reserve(&self, setup: &Setup, scene: Scene, wants_detail: bool) -> Result<Called<Vec<Effect>>, Failure> {
        self.run(setup, scene, wants_detail, |session| {
            let (pod, chosen) = session.subject();
            session.call::<_, ()>(Hook::Reserve, (pod, chosen, Resource::<EffectsHandle>::new_borrow(0)))?;
            Ok(std::mem::take(&mut session.store.data_mut().effects))
        })
    }

    fn run<T>(
        &self,
        setup: &Setup,
        scene: Scene,
        wants_detail: bool,
        body: impl FnOnce(&mut Session) -> wasmtime::Result<T>,
    ) -> Result<Called<T>, Failure> {
        let call = CallState::new(View::new(scene, &setup.access), &setup.args, setup.budget, wants_detail);
        // SAFETY: a store's data must be 'static. This store is dropped before this function returns or unwinds, `body`
        // and the imports keep no reference that they take from it, and all that is taken out below owns its data.
        #[allow(unsafe_code)]
        let call = unsafe { std::mem::transmute::<CallState<'_>, Call>(call) };
        let code = self.0.code.for_scene(&scene);
        let mut store = Store::new(code.pre.engine(), call);
        store.limiter(|call| &mut call.limiter);
        // Start functions run during instantiation, so every limit is set before it.
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|mut store| store.data_mut().on_epoch());
        store.set_hostcall_fuel((1 << 20) + 16 * scene.cluster.node_count());
        store.set_max_component_handles(MAX_HANDLES);
        let answer = store.set_fuel(setup.budget.fuel).and_then(|()| {
            let instance = code.pre.instantiate(&mut store)?;
            body(&mut Session { code: &code, store: &mut store, instance })
        });
        let fuel = setup.budget.fuel - store.get_fuel().unwrap_or(0);
        let Call { view, independent, log, limiter, .. } = store.into_data();
        let log = log.into_lines();
        match answer {
            Ok(answer) => Ok(Called { answer, reads: view.into_reads(), independent, log, fuel, memory: limiter.peak }),
            Err(error) => Err(Failure { kind: FailureKind::classify(&error, setup.budget), log }),
        }
    }
}

/// One fresh instance.
struct Session<'s> {
    code: &'s Loaded,
    store: &'s mut Store<Call>,
    instance: wasmtime::component::Instance,
}

impl Session<'_> {
    fn subject(&mut self) -> Subject {
        let call = self.store.data_mut();
        (Resource::new_borrow(0), Resource::new_borrow(call.nodes.insert(call.view.batch(), 0)))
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

/// The newest version of the contract that any of the interface names has, if this host implements them all.
fn contract_version<'a>(interfaces: impl Iterator<Item = &'a String>) -> Result<String, LoadError> {
    let major_minor = |version: &str| {
        let mut numbers = version.split('.').map(|number| number.parse::<u64>().ok());
        numbers.next().flatten().zip(numbers.next().flatten())
    };
    let ours = major_minor(CONTRACT_VERSION);
    let mut newest = None;
    for interface in interfaces.filter(|name| name.starts_with("wasched:policy/")) {
        let version = interface.split_once('@').map_or("(no version)", |(_, version)| version);
        let theirs = major_minor(version);
        if theirs > ours || theirs.map(|(major, _)| major) != ours.map(|(major, _)| major) {
            let advice = if theirs > ours { "upgrade wasched, or build it" } else { "build it again" };
            return Err(LoadError::Invalid(format!(
                "it was built for wasched:policy@{}, and this wasched implements {CONTRACT_VERSION}; {advice} against \
                 {CONTRACT_VERSION}",
                line(version)
            )));
        }
        newest = newest.max(Some((theirs, version)));
    }
    Ok(newest.map_or(CONTRACT_VERSION, |(_, version)| version).to_owned())
}
