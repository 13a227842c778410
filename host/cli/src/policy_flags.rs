//! Turns the flags that choose plugins into a configuration's profiles, and into the policies that run after every
//! profile.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use wasched_config::{BuildError, Config};
use wasched_engine::{Options, Policy, PolicySet, Profile, Provenance, Scheduler};
use wasched_kube::{Connection, PolicySource};
use wasched_manifests::Document;
use wasched_policies::{LiveOptions, Lookup, PolicyLoader, load_in_force};
use wasched_sandbox::{Sandbox, Setup, default_cache_dir, digest};

use crate::components::{component_in, sandbox};
use crate::exit::bad_input;
use crate::input::Snapshot;
use crate::output;
use crate::runtime::block_on;

/// The flags that choose plugins.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Policies")]
pub struct PolicyFlags {
    /// A KubeSchedulerConfiguration (v1), which picks the built-in plugins, their weights and arguments
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A component to run for every pod, after the built-in plugins, with weight 1 and no arguments
    #[arg(long = "plugin", value_name = "FILE.wasm")]
    pub plugins: Vec<PathBuf>,
    /// A directory of SchedulingPolicy and ClusterSchedulingPolicy objects; `run` and `extender` follow its changes
    #[arg(long = "policy-dir", value_name = "DIR")]
    pub policy_dirs: Vec<PathBuf>,
    /// The administrator's settings for policy objects: signers, and what tenants may do
    #[arg(long, value_name = "FILE")]
    pub policy_settings: Option<PathBuf>,
}

/// The flags that apply to every scheduling cycle.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Scheduling")]
pub struct CycleFlags {
    /// Breaks ties between nodes; the same seed and input give the same placements
    #[arg(long, default_value_t = 0, value_name = "NUMBER")]
    seed: u64,
    /// Call every plugin for every pod, even when its last answer still holds
    #[arg(long)]
    no_reuse: bool,
}

impl CycleFlags {
    pub fn options(&self) -> Options {
        Options { seed: self.seed, reuse: !self.no_reuse, ..Options::default() }
    }
}

impl PolicyFlags {
    /// Builds the scheduler of an offline command, with the snapshot's policy objects and those in `more`. If the
    /// snapshot is of a live cluster, the kinds that the policies are granted are listed into it.
    pub fn scheduler(
        &self,
        snapshot: &mut Snapshot,
        more: &[Document],
        cycles: &CycleFlags,
    ) -> anyhow::Result<Scheduler> {
        let mut scheduler = Scheduler::new(self.profiles(&self.config("default-scheduler")?)?, cycles.options());
        let documents = [&snapshot.policies[..], more].concat();
        let set = self.policies(documents, &snapshot.namespace, snapshot.lookup())?;
        let granted = set.versions().flat_map(|policy| &policy.privileges().reads.kinds);
        snapshot.include(granted.map(String::as_str))?;
        scheduler.set_policies(set);
        Ok(scheduler)
    }

    /// Reads `--config` and prints its warnings. A profile without a name gets `scheduler_name`.
    pub fn config(&self, scheduler_name: &str) -> anyhow::Result<Config> {
        let config = match &self.config {
            Some(path) => Config::read(path, scheduler_name)?,
            None => Config::standard(scheduler_name),
        };
        config.warnings.iter().for_each(output::warning);
        Ok(config)
    }

    /// Loads the built-in plugins that `config` uses.
    pub fn profiles(&self, config: &Config) -> anyhow::Result<Vec<Profile>> {
        config.build(sandbox()?).map_err(|error| match error {
            BuildError::Arguments(error) => error.into(),
            error => error.into(),
        })
    }

    /// Loads, once, the policies that run after every profile: `--plugin`, then `documents` and `--policy-dir`.
    ///
    /// For a live cluster, each policy's status says which version is in force, and that version is loaded. If its
    /// component can no longer be fetched, the policy's pods are held.
    pub fn policies(&self, mut documents: Vec<Document>, namespace: &str, lookup: Lookup) -> anyhow::Result<PolicySet> {
        for directory in &self.policy_dirs {
            let found = wasched_policies::read_directory(directory)?;
            if found.is_empty() {
                output::warning(format_args!("{} holds no policy objects", directory.display()));
            }
            documents.extend(found);
        }
        let plugins = self.plugins()?;
        let loader = self.loader(&plugins, lookup)?;
        let loaded = match loader.lookup {
            _ if documents.is_empty() => PolicySet::default(),
            Lookup::Cluster(_) => block_on(load_in_force(&loader, &documents, namespace, output::warning))??,
            Lookup::Given(_) => block_on(loader.load_all(&documents, namespace))??,
        };
        Ok(PolicySet { policies: [plugins, loaded.policies].concat(), ..loaded })
    }

    /// Keeps `scheduler` supplied with `--plugin`, `--policy-dir` and the cluster's policies, from tasks on the current
    /// runtime. `name` tells this scheduler from the cluster's others, and its last good versions from theirs.
    pub fn follow(
        &self,
        connection: &Connection,
        name: &str,
        own_namespace: Option<&str>,
        is_extender: bool,
        scheduler: PolicySource,
    ) -> anyhow::Result<()> {
        // The recorder and the ConfigMaps of last good versions need a component's bytes after it is loaded.
        let sandbox = sandbox()?.keeping_components();
        let client = connection.client()?;
        let fixed = self.plugins_in(&sandbox)?;
        let mut loader = PolicyLoader { sandbox, ..self.loader(&fixed, Lookup::Cluster(client.clone()))? };
        let identity = format!("{} {name}", connection.url());
        loader.system_namespaces.extend(own_namespace.map(String::from));
        loader.system_namespaces.dedup();
        // Last good versions are trusted when they are read back, so their directory must be as private as the compiled
        // code.
        let cache_dir = default_cache_dir().filter(|_| loader.sandbox.has_private_cache());
        let state_dir =
            cache_dir.map(|cache| cache.join("last-good").join(digest(identity.as_bytes()).replace(':', "-")));
        let options = LiveOptions {
            loader,
            client,
            directories: self.policy_dirs.clone(),
            fixed,
            state_dir,
            own_config_maps: own_namespace.map(|namespace| (namespace.to_owned(), name.to_owned())),
            settings_file: self.policy_settings.clone(),
            is_extender,
        };
        Ok(options.start(scheduler)?)
    }

    /// Reads `--policy-settings`.
    pub fn settings(&self) -> anyhow::Result<wasched_policies::Settings> {
        Ok(self.policy_settings.as_deref().map(wasched_policies::Settings::read).transpose()?.unwrap_or_default())
    }

    /// Returns the loader for policy objects. They may not take the name of a built-in plugin or of one of `plugins`.
    pub fn loader(&self, plugins: &[Arc<Policy>], lookup: Lookup) -> anyhow::Result<PolicyLoader> {
        let builtins = wasched_builtins::names_in_profiles().map(str::to_owned);
        let taken_names = builtins.chain(plugins.iter().map(|plugin| plugin.name.clone())).collect();
        let system_namespaces = vec!["kube-system".to_owned()];
        Ok(PolicyLoader {
            sandbox: sandbox()?.clone(),
            settings: self.settings()?,
            lookup,
            taken_names,
            system_namespaces,
        })
    }

    /// Loads the components of `--plugin` as policies.
    pub fn plugins(&self) -> anyhow::Result<Vec<Arc<Policy>>> {
        self.plugins_in(sandbox()?)
    }

    fn plugins_in(&self, sandbox: &Sandbox) -> anyhow::Result<Vec<Arc<Policy>>> {
        let mut policies: Vec<Arc<Policy>> = Vec::new();
        for path in &self.plugins {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let name = output::printable(&name);
            let is_builtin = wasched_builtins::names_in_profiles().any(|builtin| builtin == name);
            if is_builtin || policies.iter().any(|earlier| earlier.name == name) {
                return Err(bad_input(format!("{}: another plugin is called {name}; rename the file", path.display())));
            }
            policies.push(Arc::new(load(sandbox, path, &name)?));
        }
        Ok(policies)
    }

    /// Describes the flags for a report, such as `the default profile, mine.wasm`.
    pub fn describe(&self) -> String {
        let base = self.config.as_ref().map_or("the default profile".to_owned(), |path| path.display().to_string());
        self.plugins.iter().chain(&self.policy_dirs).fold(base, |text, path| format!("{text}, {}", path.display()))
    }
}

/// Loads one component of `--plugin`, and checks that it runs without arguments.
fn load(sandbox: &Sandbox, path: &Path, name: &str) -> anyhow::Result<Policy> {
    let refuse = |why: String| bad_input(format!("{}: {why}", path.display()));
    let setup = Setup::default();
    let plugin = component_in(sandbox, path, None)?
        .validate(&setup)
        .map_err(|failure| refuse(format!("when checked without arguments, it {failure}")))?;
    let provenance = Provenance { generation: None, reference: Some(path.display().to_string()) };
    Ok(Policy { provenance, ..Policy::new(name, plugin, setup) })
}
