//! Turns a component into a version of a policy, within that policy's fair share of the network and the compiler.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use wasched_engine::Policy;
use wasched_sandbox::{CompileLimits, Hook, Plugin, digest};

use super::fair_semaphore::FairSemaphore;
use super::last_good::{DiskStore, Header, Staged};
use super::time_shares::TimeShares;
use crate::admission::Admitted;
use crate::candidate::Role;
use crate::fetch::Fetched;
use crate::load::{PolicyLoader, validate};
use crate::object::Declared;
use crate::readiness::RefusedVersion;
use crate::refusal::{LoadRefusal, Reason};
use crate::version::Version;

/// The limits on a first try at compiling. They suffice for components from Rust or C, and for any that is cached.
/// Other components are stopped, and queue for a slow compilation.
const QUICK_LIMITS: CompileLimits =
    CompileLimits { memory: 512 << 20, cpu_time: Duration::from_secs(3), when_idle: false };

/// The limits on how many steps of each sort run at once.
pub struct Queues {
    /// Fetches from files and ConfigMaps. The permit is held until the bytes are compiled, which bounds their memory.
    local_fetch: FairSemaphore,
    /// Fetches from servers, which are limited separately because a server may hang.
    remote_fetch: FairSemaphore,
    /// Trials, each of which holds a copy of the cluster in memory.
    pub trial: FairSemaphore,
    quick: FairSemaphore,
    slow: FairSemaphore,
}

impl Queues {
    fn new() -> Self {
        Self {
            local_fetch: FairSemaphore::new(3),
            remote_fetch: FairSemaphore::new(4),
            trial: FairSemaphore::new(2),
            quick: FairSemaphore::new(2),
            slow: FairSemaphore::new(1),
        }
    }

    /// The queue for a fetch. `is_remote` is whether it contacts a registry or a web server.
    pub fn fetch(&self, is_remote: bool) -> &FairSemaphore {
        if is_remote { &self.remote_fetch } else { &self.local_fetch }
    }
}

pub struct Compiler {
    disk: Arc<DiskStore>,
    can_reserve: bool,
    /// Cluster policies take turns by name.
    cluster_queues: Queues,
    /// Tenants' policies take turns by namespace.
    tenant_queues: Queues,
    time_shares: TimeShares,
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
            cluster_queues: Queues::new(),
            tenant_queues: Queues::new(),
            time_shares: TimeShares::default(),
            loaded: Mutex::default(),
        }
    }

    /// The queues for a policy, and the name under which it takes turns in them.
    pub fn queues<'a>(&'a self, declared: &'a Declared) -> (&'a Queues, &'a str) {
        match &declared.id.namespace {
            Some(namespace) => (&self.tenant_queues, namespace),
            None => (&self.cluster_queues, &declared.id.name),
        }
    }

    /// Fetches, compiles and validates a version. `fetch` returns the component with the permit for fetching it. It is
    /// called again before a slow compilation, so that no bytes are held in that queue.
    ///
    /// The permit to compile moves into the blocking task, which goes on even if the attempt is dropped.
    pub async fn compile<T, F: Future<Output = Result<(Fetched, T), LoadRefusal>>>(
        self: &Arc<Self>,
        loader: &PolicyLoader,
        admitted: &Admitted,
        role: Role,
        fetch: impl Fn() -> F,
    ) -> Result<(Version, Staged), RefusedVersion> {
        let (queues, party) = self.queues(&admitted.declared);
        let run = |permit, fetched, limits| {
            let compiler = self.clone();
            let loader = loader.clone();
            let admitted = admitted.clone();
            let work = tokio::task::spawn_blocking(move || {
                let _permit = permit;
                compiler.build(&loader, admitted, role, fetched, limits)
            });
            async { work.await.map_err(|error| Reason::Unavailable.at_source(error.to_string()))? }
        };
        let full_limits = loader.settings.compile_limits(&admitted.declared);
        let quick = CompileLimits { cpu_time: QUICK_LIMITS.cpu_time.min(full_limits.cpu_time), ..QUICK_LIMITS };
        let (fetched, download) = fetch().await?;
        let built = run(queues.quick.enter(party).await, fetched, quick).await;
        drop(download);
        if !built.as_ref().is_err_and(|refused| refused.refusal.reason == Reason::TooCostly) {
            return built;
        }
        let permit = queues.slow.enter(party).await;
        let (fetched, _) = fetch().await?;
        run(permit, fetched, CompileLimits { when_idle: admitted.declared.id.namespace.is_some(), ..full_limits }).await
    }

    fn build(
        &self,
        loader: &PolicyLoader,
        admitted: Admitted,
        role: Role,
        Fetched { wasm, signer, manifest }: Fetched,
        limits: CompileLimits,
    ) -> Result<(Version, Staged), RefusedVersion> {
        let component = Component { namespace: admitted.declared.id.namespace.clone(), digest: digest(&wasm) };
        let plugin = match self.shared(&component) {
            Some(plugin) => plugin,
            None => self.compile_in_share(loader, &admitted.declared, &wasm, limits)?,
        };
        let policy = validate(&admitted, &plugin, role, manifest.as_deref())?;
        if policy.plugin.has(Hook::Reserve) && !self.can_reserve {
            let text = "it has a reserve step, and an extender never learns where a pod goes; use `wasched run`";
            return Err(Reason::InvalidComponent.at_source(text).into());
        }
        if !self.can_reserve && Hook::OF_GROUPS.into_iter().any(|hook| policy.plugin.has(hook)) {
            let text = "it has a hook for gangs, and an extender is asked about one pod at a time; use `wasched run`";
            return Err(Reason::InvalidComponent.at_source(text).into());
        }
        let revision = admitted.declared.revision(&component.digest);
        let version = Version { declared: admitted.declared, policy, signer, manifest, revision };
        // A candidate is not stored, since the stable version can stand in for it after a restart.
        let staged =
            if role == Role::Stable { self.disk.stage(&Header::of(&version), &wasm) } else { Staged::default() };
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.retain(|_, policy| policy.strong_count() > 0);
        loaded.insert(component, Arc::downgrade(&version.policy));
        Ok((version, staged))
    }

    /// Compiles a component. A namespace that is over its share of time compiles only when a processor is idle.
    fn compile_in_share(
        &self,
        loader: &PolicyLoader,
        declared: &Declared,
        wasm: &[u8],
        limits: CompileLimits,
    ) -> Result<Plugin, LoadRefusal> {
        let Some(namespace) = &declared.id.namespace else { return loader.compile(declared, wasm, limits) };
        let share = loader.settings.time_share();
        let start = Instant::now();
        let when_idle = limits.when_idle || self.time_shares.is_over_share(namespace, share, start);
        let compiled = loader.compile(declared, wasm, CompileLimits { when_idle, ..limits });
        self.time_shares.charge(namespace, share, start, start.elapsed());
        compiled
    }

    fn shared(&self, component: &Component) -> Option<Plugin> {
        let policy = self.loaded.lock().unwrap_or_else(PoisonError::into_inner).get(component)?.upgrade()?;
        Some(policy.plugin.clone()).filter(|plugin| !plugin.has_lost_its_code())
    }
}
