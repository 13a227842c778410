//! A linked component, and the calls to its hooks.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use sha2::{Digest, Sha256};
use wasched_cluster::{Access, Cluster, Effect, Object, Scene, View};

use crate::budget::Budget;
use crate::call::Host;
use crate::called::{Called, Output};
use crate::code::Code;
use crate::contract::Hook;
use crate::description::Description;
use crate::failure::Failure;
use crate::holdings::Holdings;
use crate::instance;
use crate::job::Job;
use crate::verdicts::Verdicts;
use crate::workers::{BackgroundCall, TenantCode};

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

/// `sha256:` and the hash of `wasm` in hexadecimal.
pub fn digest(wasm: &[u8]) -> String {
    Sha256::digest(wasm).iter().fold("sha256:".to_owned(), |text, byte| text + &format!("{byte:02x}"))
}

/// A component that is ready to be called. Cloning is cheap.
#[derive(Clone)]
pub struct Plugin(Arc<Linked>);

struct Linked {
    home: Home,
    description: Description,
    digest: String,
    size: usize,
}

/// Where a plugin's code is loaded.
pub(crate) enum Home {
    InProcess(Arc<Code>),
    Worker(TenantCode),
}

impl fmt::Debug for Plugin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Plugin").field(&self.0.digest).finish()
    }
}

impl Plugin {
    pub(crate) fn new(home: Home, description: Description, digest: String, size: usize) -> Self {
        Self(Arc::new(Linked { home, description, digest, size }))
    }

    /// Whether the component exports `hook`.
    pub fn has(&self, hook: Hook) -> bool {
        self.0.description.has_hook[hook as usize]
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
        &self.0.description.contract
    }

    /// The interfaces that it imports.
    pub fn imports(&self) -> &[String] {
        &self.0.description.imports
    }

    /// Whether its calls run in its namespace's worker, and not in this process.
    pub fn runs_in_worker(&self) -> bool {
        matches!(self.0.home, Home::Worker(_))
    }

    /// Whether somebody has removed its compiled code from the cache. Loading the component again puts that back.
    pub fn has_lost_its_code(&self) -> bool {
        matches!(&self.0.home, Home::Worker(code) if code.is_lost())
    }

    /// Checks that the component starts within its budget, that its hooks have the right types, and that it accepts
    /// its arguments. Do this once before a policy is used.
    pub fn validate(&self, setup: &Setup) -> Result<(), Failure> {
        let cluster = Cluster::default();
        let pod = Object::placeholder_pod();
        let scene = Scene { cluster: &cluster, pod: &pod, batch: cluster.rows(), capacity: None, now: 0 };
        self.call(Hook::Validate, setup, scene, false).map(drop)
    }

    /// Calls `filter`. Details are kept only if `wants_detail`.
    pub fn filter(&self, setup: &Setup, scene: Scene, wants_detail: bool) -> Result<Called<Verdicts>, Failure> {
        Ok(self.call(Hook::Filter, setup, scene, wants_detail)?.map(|output| output.verdicts))
    }

    /// Calls `score`.
    pub fn score(&self, setup: &Setup, scene: Scene, wants_detail: bool) -> Result<Called<Option<Vec<u8>>>, Failure> {
        Ok(self.call(Hook::Score, setup, scene, wants_detail)?.map(|output| output.scores))
    }

    /// Calls `reserve`, with the chosen node as the batch.
    pub fn reserve(&self, setup: &Setup, scene: Scene, wants_detail: bool) -> Result<Called<Vec<Effect>>, Failure> {
        Ok(self.call(Hook::Reserve, setup, scene, wants_detail)?.map(|output| output.effects))
    }

    /// Calls a hook, and waits for its answer even if that comes from a worker.
    pub fn call(&self, hook: Hook, setup: &Setup, scene: Scene, wants_detail: bool) -> Result<Called<Output>, Failure> {
        let job = setup.job(hook, scene, wants_detail);
        let mut view = View::new(scene, &setup.access);
        let mut holdings = Holdings::new(&view, &job, &setup.access);
        let ending = match &self.0.home {
            Home::InProcess(code) => {
                instance::run(&code.for_scene(&scene), job, Host::InProcess(&mut view, &mut holdings))
            }
            Home::Worker(code) => code.call(job, &mut view, &mut holdings),
        };
        holdings.conclude(&mut view, ending)
    }

    /// Starts a call in the plugin's worker, and returns at once. `None` if the plugin has no worker.
    ///
    /// `waker` is woken whenever the call needs [`BackgroundCall::serve`].
    pub fn begin(&self, hook: Hook, setup: &Setup, scene: Scene, waker: &Waker) -> Option<BackgroundCall> {
        let Home::Worker(code) = &self.0.home else { return None };
        Some(BackgroundCall::begin(code, setup.job(hook, scene, false), scene, &setup.access, waker))
    }
}

impl Setup {
    fn job(&self, hook: Hook, scene: Scene, wants_detail: bool) -> Job<'_> {
        let max_argument_bytes = (1 << 20) + 16 * scene.cluster.node_count();
        Job { hook, args: &self.args, budget: self.budget, wants_detail, now: scene.now, max_argument_bytes }
    }
}
