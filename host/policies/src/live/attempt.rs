//! One attempt to load one version of a policy, within its fair share of the network and the compiler.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::FusedFuture;
use wasched_engine::Policy;
use wasched_sandbox::{CompileLimits, Hook, Plugin, digest};

use super::debts::Debts;
use super::lane::Lane;
use super::store::{Staged, Store};
use crate::fetch::Fetched;
use crate::grants::Admitted;
use crate::load::{Loading, validate};
use crate::object::{Declared, Spec};
use crate::oci::ManifestCache;
use crate::refusal::{Reason, Refusal};
use crate::source::Source;
use crate::standing::Refused;

/// Enough for components from Rust or C, and for any that is cached. The rest are stopped, and queue for the slow lane.
const QUICK: CompileLimits = CompileLimits { memory: 512 << 20, cpu_time: Duration::from_secs(3), when_idle: false };
/// How long pods wait for the declared version before the last good one from before a restart stands in, or, if the
/// failure policy allows it, they go on without any.
const HEAD_START: Duration = Duration::from_secs(2);

/// A policy that is ready for use, with the object that it was made from.
#[derive(Clone)]
pub struct Version {
    pub declared: Declared,
    pub policy: Arc<Policy>,
    /// The digest of its manifest, if it came from a registry.
    pub manifest: Option<String>,
}

pub enum Outcome {
    Loaded(Version, Staged),
    /// The last good version from before a restart. The attempt goes on.
    Restored(Version),
    /// The head start is over. The attempt goes on.
    Overdue,
    Refused(Refused),
}

struct Lanes {
    /// Files and ConfigMaps. A slot is held until the bytes are compiled, which bounds their memory.
    near: Lane,
    /// Likewise for servers, which may hang.
    far: Lane,
    quick: Lane,
    slow: Lane,
}

impl Lanes {
    fn new() -> Self {
        Self { near: Lane::new(3), far: Lane::new(4), quick: Lane::new(2), slow: Lane::new(1) }
    }
}

pub struct Loader {
    pub loading: Loading,
    pub store: Store,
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

impl Loader {
    pub fn new(loading: Loading, store: Store, can_reserve: bool) -> Self {
        let (cluster_lanes, tenant_lanes) = (Lanes::new(), Lanes::new());
        let debts = Debts::new(loading.settings.time_share());
        Self { loading, store, can_reserve, cluster_lanes, tenant_lanes, debts, loaded: Mutex::default() }
    }

    /// Ends by reporting `Loaded` or `Refused`. With `may_restore` it may report `Restored` before that.
    pub async fn attempt<F: Future<Output = ()>>(
        self: &Arc<Self>,
        declared: &Declared,
        manifests: &ManifestCache,
        may_restore: bool,
        report: impl Fn(Outcome) -> F,
    ) {
        let mut load = pin!(self.load(declared, manifests));
        let mut stand_in = pin!(
            async {
                if may_restore && let Some(version) = self.restore(declared).await {
                    report(Outcome::Restored(version)).await;
                }
            }
            .fuse()
        );
        let overdue = async {
            tokio::time::sleep(HEAD_START).await;
            (&mut stand_in).await;
            report(Outcome::Overdue).await;
            std::future::pending().await
        };
        let loaded = tokio::select! {
            loaded = &mut load => loaded,
            never = overdue => never,
        };
        // A refusal may release the pods that wait, so the last good version has to be there first.
        if loaded.is_err() && !stand_in.is_terminated() {
            stand_in.await;
        }
        report(loaded.map_or_else(Outcome::Refused, |(version, staged)| Outcome::Loaded(version, staged))).await;
    }

    async fn load(
        self: &Arc<Self>,
        declared: &Declared,
        manifests: &ManifestCache,
    ) -> Result<(Version, Staged), Refused> {
        let admitted = self.loading.admit(declared)?;
        let (lanes, party) = self.lanes(declared);
        let is_far = matches!(admitted.spec.source, Source::Https(_) | Source::Oci(_));
        self.compile(&admitted, || async {
            let turn = if is_far { &lanes.far } else { &lanes.near }.enter(party).await;
            self.loading.lookup.check_kinds(&admitted.spec.kinds).await?;
            let kept = if is_pinned(&admitted.spec) { self.last_good(declared).await } else { None };
            match kept.filter(|(earlier, _)| is_same_download(&earlier.spec, &admitted.spec)) {
                Some((_, fetched)) => Ok((fetched, turn)),
                None => Ok((self.loading.fetch(&admitted, manifests).await?, turn)),
            }
        })
        .await
    }

    async fn restore(self: &Arc<Self>, declared: &Declared) -> Option<Version> {
        let (lanes, party) = self.lanes(declared);
        let read = || async {
            let turn = lanes.near.enter(party).await;
            Some((self.last_good(declared).await?, turn))
        };
        let ((admitted, _), _) = read().await?;
        let fetch = || async {
            let found = read().await.filter(|((now, _), _)| now.declared == admitted.declared);
            found.map(|((_, fetched), turn)| (fetched, turn)).ok_or_else(|| Reason::Unavailable.of_source("replaced"))
        };
        self.compile(&admitted, fetch).await.ok().map(|(version, _)| version)
    }

    /// What is on disk counts only if today's settings would let it in.
    async fn last_good(self: &Arc<Self>, declared: &Declared) -> Option<(Admitted, Fetched)> {
        let (loader, declared) = (self.clone(), declared.clone());
        let (earlier, fetched) = tokio::task::spawn_blocking(move || loader.store.get(&declared)).await.ok()??;
        let admitted = self.loading.admit(&earlier).ok()?;
        if let Source::Builtin(name) = admitted.spec.source {
            return Some((admitted, Fetched::builtin(name)));
        }
        self.loading.settings.trusts(&earlier, fetched.signer.as_deref()).then_some((admitted, fetched))
    }

    fn lanes<'a>(&'a self, declared: &'a Declared) -> (&'a Lanes, &'a str) {
        match &declared.id.namespace {
            Some(namespace) => (&self.tenant_lanes, namespace),
            None => (&self.cluster_lanes, &declared.id.name),
        }
    }

    /// Bytes are fetched again for the slow lane, so that its queue holds none.
    ///
    /// A turn to compile belongs to the blocking work, which goes on if the attempt is dropped.
    async fn compile<T, F: Future<Output = Result<(Fetched, T), Refusal>>>(
        self: &Arc<Self>,
        admitted: &Admitted,
        fetch: impl Fn() -> F,
    ) -> Result<(Version, Staged), Refused> {
        let (lanes, party) = self.lanes(&admitted.declared);
        let run = |turn, fetched, limits| {
            let (loader, admitted) = (self.clone(), admitted.clone());
            let work = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                loader.build(admitted, &fetched, limits)
            });
            async { work.await.map_err(|error| Reason::Unavailable.of_source(error.to_string()))? }
        };
        let most = self.loading.settings.compile_limits(&admitted.declared);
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
        admitted: Admitted,
        fetched: &Fetched,
        limits: CompileLimits,
    ) -> Result<(Version, Staged), Refused> {
        let component = Component { namespace: admitted.declared.id.namespace.clone(), digest: digest(&fetched.wasm) };
        let shared = self.shared(&component);
        let plugin = shared.map_or_else(|| self.compile_in_share(&admitted.declared, &fetched.wasm, limits), Ok)?;
        let policy = validate(&admitted, &plugin)?;
        if policy.plugin.has(Hook::Reserve) && !self.can_reserve {
            let text = "it has a reserve step, and an extender never learns where a pod goes; use `wasched run`";
            return Err(Reason::InvalidComponent.of_source(text).into());
        }
        let staged = self.store.stage(&admitted.declared, fetched);
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        loaded.retain(|_, policy| policy.strong_count() > 0);
        loaded.insert(component, Arc::downgrade(&policy));
        Ok((Version { declared: admitted.declared, policy, manifest: fetched.manifest.clone() }, staged))
    }

    /// A namespace that has compiled for more than its share of time gets only what nothing else wants.
    fn compile_in_share(&self, declared: &Declared, wasm: &[u8], limits: CompileLimits) -> Result<Plugin, Refusal> {
        let Some(namespace) = &declared.id.namespace else { return self.loading.compile(declared, wasm, limits) };
        let start = Instant::now();
        let when_idle = limits.when_idle || self.debts.is_overdrawn(namespace, start);
        let compiled = self.loading.compile(declared, wasm, CompileLimits { when_idle, ..limits });
        self.debts.charge(namespace, start, start.elapsed());
        compiled
    }

    fn shared(&self, component: &Component) -> Option<Plugin> {
        let policy = self.loaded.lock().unwrap_or_else(PoisonError::into_inner).get(component)?.upgrade()?;
        Some(policy.plugin.clone()).filter(|plugin| !plugin.has_lost_its_code())
    }
}

/// Whether asking its server again could only give the same bytes.
fn is_pinned(spec: &Spec) -> bool {
    matches!(&spec.source, Source::Https(_)) || matches!(&spec.source, Source::Oci(name) if name.is_pinned())
}

fn is_same_download(left: &Spec, right: &Spec) -> bool {
    left.source == right.source && left.digest == right.digest && left.pull_secret == right.pull_secret
}
