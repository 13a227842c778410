//! Turns a component into a version of a policy, within that policy's fair share of the network and the compiler.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use wasched_engine::Policy;
use wasched_sandbox::{CompileLimits, Hook, Plugin, digest};

use super::debts::Debts;
use super::lane::Lane;
use super::last_good::{DiskStore, Header, Staged};
use crate::candidate::Role;
use crate::fetch::Fetched;
use crate::grants::Admitted;
use crate::load::{Loading, validate};
use crate::object::Declared;
use crate::refusal::{Reason, Refusal};
use crate::standing::Refused;
use crate::version::Version;

/// Enough for components from Rust or C, and for any that is cached. The rest are stopped, and queue for the slow lane.
const QUICK: CompileLimits = CompileLimits { memory: 512 << 20, cpu_time: Duration::from_secs(3), when_idle: false };

pub struct Lanes {
    /// Files and ConfigMaps. A slot is held until the bytes are compiled, which bounds their memory.
    pub near: Lane,
    /// Likewise for servers, which may hang.
    pub far: Lane,
    /// Each trial has a cluster of its own in memory.
    pub trial: Lane,
    quick: Lane,
    slow: Lane,
}

impl Lanes {
    fn new() -> Self {
        Self { near: Lane::new(3), far: Lane::new(4), trial: Lane::new(2), quick: Lane::new(2), slow: Lane::new(1) }
    }
}

pub struct Compiler {
    disk: Arc<DiskStore>,
    can_reserve: bool,
    /// In these each policy is a party.
    cluster_lanes: Lanes,
    /// In these each namespace is a party.
    tenant_lanes: Lanes,
    debts: Debts,
    /// For each component, a policy whose plugin others can share.
    loaded: Mutex<HashMap<Component, Weak<Policy>>>,
}

/// What a tenant's compiler returns may be hostile, so a plugin is shared only within its namespace.
#[derive(PartialEq, Eq, Hash)]
struct Component {
    namespace: Option<String>,
    digest: String,
}

impl Compiler {
    pub fn new(disk: Arc<DiskStore>, can_reserve: bool) -> Self {
        Self {
            disk,
            can_reserve,
            cluster_lanes: Lanes::new(),
            tenant_lanes: Lanes::new(),
            debts: Debts::default(),
            loaded: Mutex::default(),
        }
    }

    /// Also returns the party as which the policy queues in them.
    pub fn lanes<'a>(&'a self, declared: &'a Declared) -> (&'a Lanes, &'a str) {
        match &declared.id.namespace {
            Some(namespace) => (&self.tenant_lanes, namespace),
            None => (&self.cluster_lanes, &declared.id.name),
        }
    }

    /// `fetch` gives the bytes with its turn in a lane. It is called again for the slow lane, so that the queue there
    /// holds no bytes.
    ///
    /// A turn to compile belongs to the blocking work, which goes on if the attempt is dropped.
    pub async fn compile<T, F: Future<Output = Result<(Fetched, T), Refusal>>>(
        self: &Arc<Self>,
        loading: &Loading,
        admitted: &Admitted,
        role: Role,
        fetch: impl Fn() -> F,
    ) -> Result<(Version, Staged), Refused> {
        let (lanes, party) = self.lanes(&admitted.declared);
        let run = |turn, fetched, limits| {
            let compiler = self.clone();
            let loading = loading.clone();
            let admitted = admitted.clone();
            let work = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                compiler.build(&loading, admitted, role, fetched, limits)
            });
            async { work.await.map_err(|error| Reason::Unavailable.of_source(error.to_string()))? }
        };
        let most = loading.settings.compile_limits(&admitted.declared);
        let quick = CompileLimits { cpu_time: QUICK.cpu_time.min(most.cpu_time), ..QUICK };
        let (fetched, download) = fetch().await?;
        let built = run(lanes.quick.enter(party).await, fetched, quick).await;
        drop(download);
        if !built.as_ref().is_err_and(|refused| refused.refusal.reason == Reason::TooCostly) {
            return built;
        }
        let turn = lanes.slow.enter(party).await;
        let (fetched, _) = fetch().await?;
        run(turn, fetched, CompileLimits { when_idle: admitted.declared.id.namespace.is_some(), ..most }).await
    }

    fn build(
        &self,
        loading: &Loading,
        admitted: Admitted,
        role: Role,
        Fetched { wasm, signer, manifest }: Fetched,
        limits: CompileLimits,
    ) -> Result<(Version, Staged), Refused> {
        let component = Component { namespace: admitted.declared.id.namespace.clone(), digest: digest(&wasm) };
        let shared = self.shared(&component);
        let plugin = shared.map_or_else(|| self.compile_in_share(loading, &admitted.declared, &wasm, limits), Ok)?;
        let policy = validate(&admitted, &plugin, role, manifest.as_deref())?;
        if policy.plugin.has(Hook::Reserve) && !self.can_reserve {
            let text = "it has a reserve step, and an extender never learns where a pod goes; use `wasched run`";
            return Err(Reason::InvalidComponent.of_source(text).into());
        }
        if !self.can_reserve && Hook::OF_GROUPS.into_iter().any(|hook| policy.plugin.has(hook)) {
            let text = "it has a hook for gangs, and an extender is asked about one pod at a time; use `wasched run`";
            return Err(Reason::InvalidComponent.of_source(text).into());
        }
        let revision = admitted.declared.revision(&component.digest);
        let version = Version { declared: admitted.declared, policy, signer, manifest, revision };
        // Without its candidate a policy still has its stable version.
        let staged =
            if role == Role::Stable { self.disk.stage(&Header::of(&version), &wasm) } else { Staged::default() };
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.retain(|_, policy| policy.strong_count() > 0);
        loaded.insert(component, Arc::downgrade(&version.policy));
        Ok((version, staged))
    }

    /// A namespace that has compiled for more than its share of time gets only what nothing else wants.
    fn compile_in_share(
        &self,
        loading: &Loading,
        declared: &Declared,
        wasm: &[u8],
        limits: CompileLimits,
    ) -> Result<Plugin, Refusal> {
        let Some(namespace) = &declared.id.namespace else { return loading.compile(declared, wasm, limits) };
        let share = loading.settings.time_share();
        let start = Instant::now();
        let when_idle = limits.when_idle || self.debts.is_overdrawn(namespace, share, start);
        let compiled = loading.compile(declared, wasm, CompileLimits { when_idle, ..limits });
        self.debts.charge(namespace, share, start, start.elapsed());
        compiled
    }

    fn shared(&self, component: &Component) -> Option<Plugin> {
        let policy = self.loaded.lock().unwrap_or_else(PoisonError::into_inner).get(component)?.upgrade()?;
        Some(policy.plugin.clone()).filter(|plugin| !plugin.has_lost_its_code())
    }
}
