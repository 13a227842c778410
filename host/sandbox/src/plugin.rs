//! A linked component, and the calls to its hooks.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use wasched_cluster::{Access, Cluster, Effect, Object, Scene, View};

use crate::budget::Budget;
use crate::call::Host;
use crate::called::{Called, Output};
use crate::code::Code;
use crate::component_bytes::ComponentBytes;
use crate::component_info::ComponentInfo;
use crate::contract::Hook;
use crate::description::Description;
use crate::failure::{Failure, FailureKind};
use crate::host_state::HostState;
use crate::instance;
use crate::job::Job;
use crate::verdicts::Verdicts;
use crate::workers::{BackgroundCall, TenantCode};

/// What a policy gives its plugin for every call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setup {
    /// A JSON object.
    pub args: String,
    /// What the plugin may read.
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

/// A component that is ready to be called. Cloning is cheap.
#[derive(Clone)]
pub struct Plugin {
    linked: Arc<Linked>,
    /// The plugin's description, for the arguments that it was last described with.
    description: Arc<Description>,
}

struct Linked {
    location: CodeLocation,
    info: ComponentInfo,
    digest: String,
    size: usize,
    component_bytes: ComponentBytes,
}

/// Where a plugin's code is loaded.
pub(crate) enum CodeLocation {
    InProcess(Arc<Code>),
    Worker(TenantCode),
}

impl fmt::Debug for Plugin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Plugin").field(&self.linked.digest).finish()
    }
}

impl Plugin {
    pub(crate) fn new(
        location: CodeLocation,
        info: ComponentInfo,
        digest: String,
        size: usize,
        component_bytes: ComponentBytes,
    ) -> Self {
        Self { linked: Arc::new(Linked { location, info, digest, size, component_bytes }), description: Arc::default() }
    }

    /// Whether the component exports `hook`, and has not said that it does not apply.
    pub fn has(&self, hook: Hook) -> bool {
        self.exports(hook) && !self.description.omitted_hooks.contains(&hook)
    }

    /// Whether the component exports `hook`, whatever its arguments.
    pub fn exports(&self, hook: Hook) -> bool {
        self.linked.info.has_hook[hook as usize]
    }

    /// Whether the plugin only scores, so that a pod can be placed without it and break no rule.
    pub fn only_scores(&self) -> bool {
        !Hook::OF_PLACEMENT.into_iter().any(|hook| hook.is_rule() && self.has(hook))
    }

    /// The hooks among [`Hook::OF_PLACEMENT`] and `validate` that the plugin [has](Self::has), in that order.
    pub fn hooks(&self) -> impl Iterator<Item = Hook> {
        Hook::OF_PLACEMENT.into_iter().chain([Hook::Validate]).filter(|hook| self.has(*hook))
    }

    /// Empty unless this plugin came from [`described`](Self::described) or [`validate`](Self::validate).
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The [`digest`](crate::digest()) of the component.
    pub fn digest(&self) -> &str {
        &self.linked.digest
    }

    /// The component, if it is embedded or came from a sandbox that [keeps them](crate::Sandbox::keeping_components).
    pub fn component(&self) -> std::io::Result<Vec<u8>> {
        self.linked.component_bytes.read(self.digest())
    }

    /// The size of the component in bytes.
    pub fn size(&self) -> usize {
        self.linked.size
    }

    /// The version of `wasched:policy` that the component was built for.
    pub fn contract_version(&self) -> &str {
        &self.linked.info.contract
    }

    /// The interfaces that the component imports.
    pub fn imports(&self) -> &[String] {
        &self.linked.info.imports
    }

    /// Whether the plugin's calls run in its namespace's worker, and not in this process.
    pub fn runs_in_worker(&self) -> bool {
        matches!(self.linked.location, CodeLocation::Worker(_))
    }

    /// Whether the plugin's compiled code has been deleted from the cache. Loading the component again restores it.
    pub fn has_lost_its_code(&self) -> bool {
        matches!(&self.linked.location, CodeLocation::Worker(code) if code.is_lost())
    }

    /// Returns the same component with its description for `setup`. The setup is not checked against the description.
    pub fn described(&self, setup: &Setup) -> Result<Self, Failure> {
        let mut description = None;
        if self.exports(Hook::Describe) {
            description = self.call_at_load(Hook::Describe, setup)?.description;
        }
        Ok(Self { linked: self.linked.clone(), description: description.unwrap_or_default().into() })
    }

    /// Checks that the component starts within its budget, that its hooks have the right types, that it accepts its
    /// arguments, and that it is granted what it needs. Returns it [`described`](Self::described), for use with
    /// `setup`.
    pub fn validate(&self, setup: &Setup) -> Result<Self, Failure> {
        let plugin = self.described(setup)?;
        let is_tenant = setup.access.namespace.is_some();
        if is_tenant && let Some(hook) = Hook::OF_GROUPS.into_iter().find(|&hook| plugin.has(hook)) {
            let why = format!("it has the hook `{hook}`, which bears on other namespaces' pods; a tenant's may not");
            return Err(FailureKind::Violation(why).into());
        }
        match self.call_at_load(Hook::Validate, setup) {
            // The plugin's own error is likely to be more helpful than a mismatch with its schema.
            Err(failure) if matches!(failure.kind, FailureKind::Reported(_)) => return Err(failure),
            validated => {
                plugin.description.check_arguments(&setup.args)?;
                plugin.description.check_grants(&setup.access)?;
                validated?;
            }
        }
        Ok(plugin)
    }

    fn call_at_load(&self, hook: Hook, setup: &Setup) -> Result<Output, Failure> {
        let cluster = Cluster::default();
        let pod = Object::placeholder_pod();
        let scene = Scene::new(&cluster, &pod, cluster.rows(), 0);
        self.call(hook, setup, scene, false).map(|called| called.answer)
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
        let job = self.job(hook, setup, scene, wants_detail);
        let mut view = View::new(scene, &setup.access);
        let mut host_state = HostState::new(&view, &job, self.digest());
        let ending = match &self.linked.location {
            CodeLocation::InProcess(code) => {
                instance::run(&code.for_scene(&scene), job, Host::InProcess(&mut view, &mut host_state))
            }
            CodeLocation::Worker(code) => code.call(job, &mut view, &mut host_state),
        };
        host_state.finish(&mut view, ending)
    }

    /// Starts a call in the plugin's worker, and returns at once. `None` if the plugin has no worker.
    ///
    /// `waker` is woken whenever the call needs [`BackgroundCall::serve`].
    pub fn begin(&self, hook: Hook, setup: &Setup, scene: Scene, waker: &Waker) -> Option<BackgroundCall> {
        let CodeLocation::Worker(code) = &self.linked.location else { return None };
        let job = self.job(hook, setup, scene, false);
        let view = View::new(scene, &setup.access);
        Some(BackgroundCall::begin(code, job, HostState::new(&view, &job, self.digest()), &view, waker))
    }

    fn job<'a>(&self, hook: Hook, setup: &'a Setup, scene: Scene, wants_detail: bool) -> Job<'a> {
        Job {
            hook,
            args: &setup.args,
            budget: setup.budget,
            wants_detail,
            now: scene.now,
            max_argument_bytes: (1 << 20) + 16 * scene.cluster.node_count(),
            may_derive: self.exports(Hook::Derive),
        }
    }
}
