//! `wasched extender`: serves policies to a stock kube-scheduler over HTTP.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::bail;
use wasched_engine::{Options, Policy, Profile, Scheduler};
use wasched_kube::{Connection, Extender, Mirror, PolicyFeed};
use wasched_policies::Lookup;
use wasched_sandbox::Hook;

use crate::daemon::{Logging, Peers, listen, terminated};
use crate::exit::bad_input;
use crate::kube_flags::KubeFlags;
use crate::policy_flags::PolicyFlags;
use crate::runtime::Background;
use crate::runtime::block_on;

/// Why an extender cannot run a plugin that has a reserve hook.
const WHY_NO_RESERVE: &str =
    "an extender never learns of placements in flight, so it would hand out the same room twice";
/// How long start-up waits to fetch the components of `--policy-dir`. A slower component is checked when it arrives.
const STARTUP_FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// Serve policies to a stock kube-scheduler, as the verbs filter, prioritize and preempt
///
/// It runs the cluster's policy objects, --policy-dir and --plugin. Built-in plugins run only if --config is given,
/// since kube-scheduler has its own.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  wasched extender --policy-dir policies
  wasched extender --plugin mine.wasm --listen 127.0.0.1:8888")]
pub struct Args {
    /// Where to serve the verbs, /healthz, /readyz and /metrics, without TLS or authentication
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:10281")]
    listen: SocketAddr,
    #[command(flatten)]
    peers: Peers,
    /// Call every plugin for every request, even when its last answer still holds
    #[arg(long)]
    no_reuse: bool,
    #[command(flatten)]
    kube: KubeFlags,
    #[command(flatten)]
    rules: PolicyFlags,
    #[command(flatten)]
    logging: Logging,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        self.logging.init();
        let options = Options { reuse: !self.no_reuse, live: true, ..Options::default() };
        let scheduler = Scheduler::new(self.profiles()?, options);
        for (path, policy) in self.rules.plugins.iter().zip(self.rules.plugins()?) {
            check_hooks_are_supported(&path.display().to_string(), &policy)?;
        }
        let background = Background::start()?;
        block_on(self.serve(scheduler, &background))?
    }

    async fn serve(&self, scheduler: Scheduler, background: &Background) -> anyhow::Result<ExitCode> {
        let connection = self.kube.connect().await?;
        self.check_directories(&connection).await?;
        let stop = terminated()?;
        let monitor = self.peers.monitor();
        let (feed, source) = PolicyFeed::new(monitor.registry());
        let listener = {
            let _background = background.handle.enter();
            self.rules.follow(&connection, "extender", connection.own_namespace(), true, source)?;
            listen(self.listen)?
        };
        let (extender, server) = Extender::new(scheduler, Mirror::start(&connection)?, feed, monitor, listener);
        background.handle.spawn(server);
        tokio::select! {
            () = stop => Ok(ExitCode::SUCCESS),
            () = extender.run() => bail!("a task that the extender depends on has ended"),
        }
    }

    fn profiles(&self) -> anyhow::Result<Vec<Profile>> {
        let Some(path) = &self.rules.config else { return Ok(vec![Profile::empty("default-scheduler")]) };
        let mut config = self.rules.config("default-scheduler")?;
        config.leave_devices_to_kube_scheduler();
        let profiles = self.rules.profiles(&config)?;
        for profile in &profiles {
            let scorers = profile.scorers.iter().map(|(policy, _)| policy);
            let used = profile.predicates.iter().chain(scorers).chain(&profile.reservers);
            let with_reserve_hook = used.filter(|policy| policy.plugin.has(Hook::Reserve));
            let names: BTreeSet<&str> = with_reserve_hook.map(|policy| policy.name.as_str()).collect();
            if !names.is_empty() {
                return Err(bad_input(format!(
                    "{}: profile {} runs {}, but {WHY_NO_RESERVE}; disable them under plugins.multiPoint, or use `wasched run`",
                    path.display(),
                    profile.name,
                    Vec::from_iter(names).join(", ")
                )));
            }
        }
        Ok(profiles)
    }

    /// Fails if a policy of `--policy-dir` has a hook that an extender cannot serve. Any other fault of a policy is
    /// reported once the directory is followed, and does not stop the other policies.
    async fn check_directories(&self, connection: &Connection) -> anyhow::Result<()> {
        let loader = self.rules.loader(&[], Lookup::Cluster(connection.client()?))?;
        let deadline = tokio::time::Instant::now() + STARTUP_FETCH_TIMEOUT;
        for document in self.rules.policy_dirs.iter().flat_map(|path| wasched_policies::read_directory(path)).flatten()
        {
            let load = loader.load_all(std::slice::from_ref(&document), "default");
            for set in tokio::time::timeout_at(deadline, load).await.into_iter().flatten() {
                set.versions().try_for_each(|policy| check_hooks_are_supported(&document.origin.file, policy))?;
            }
        }
        Ok(())
    }
}

fn check_hooks_are_supported(file: &str, policy: &Policy) -> anyhow::Result<()> {
    if policy.plugin.has(Hook::Reserve) {
        let name = &policy.name;
        return Err(bad_input(format!("{file}: {name} has a reserve step, but {WHY_NO_RESERVE}; use `wasched run`")));
    }
    if Hook::OF_GROUPS.into_iter().any(|hook| policy.plugin.has(hook)) {
        let why = "has a hook for gangs, but an extender is asked about one pod at a time";
        return Err(bad_input(format!("{file}: {} {why}; use `wasched run`", policy.name)));
    }
    Ok(())
}
