//! Keeps a running scheduler's policies in step with their declarations.
//!
//! ```text
//! directories -+
//! CRDs --------+                +-> attempt (one task per change): fetch, compile, trial -+
//! ConfigMaps --+-> Controller --+                                                         |
//! settings ----+     |  ^-----------------------------------------------------------------+
//!                    +-> PolicySet, statuses, metrics, last good versions on disk and in ConfigMaps
//! ```
//!
//! One task, the controller, owns all state and waits only for its next event. Slow work runs in attempts.

mod activity;
mod attempt;
mod clock;
mod compiler;
mod config_maps;
mod controller;
mod directory;
mod entries;
mod entry;
mod event;
mod fair_semaphore;
mod history;
mod last_good;
mod metrics;
mod policy_watch;
mod refused_pods;
mod sampled_count;
mod settings_file;
mod status;
mod status_writer;
mod time_shares;
mod trial;

use std::path::PathBuf;
use std::sync::Arc;

use kube::Client;
use tokio::sync::mpsc;
use wasched_engine::Policy;
use wasched_kube::PolicySource;
use wasched_manifests::InputError;

use self::attempt::AttemptRunner;
use self::controller::Controller;
use self::directory::Directories;
use self::event::Event;
use self::last_good::{ClusterStore, DiskStore};
use self::policy_watch::PolicyWatch;
use self::trial::Trials;
use crate::load::PolicyLoader;
use crate::object::{CLUSTER_KIND, TENANT_KIND};
use crate::readiness::EnforcementHistory;

/// The inputs from which a running scheduler gets its policies.
pub struct LiveOptions {
    /// Loads each version of a policy.
    pub loader: PolicyLoader,
    /// The cluster, which need not have the CRDs.
    pub client: Client,
    /// Directories of policy objects.
    pub directories: Vec<PathBuf>,
    /// Policies that run first and never change.
    pub fixed: Vec<Arc<Policy>>,
    /// A directory for last good versions, private to this user and to this scheduler.
    pub state_dir: Option<PathBuf>,
    /// The namespace for the last good versions of cluster policies, and a name that tells this scheduler from others.
    pub own_config_maps: Option<(String, String)>,
    /// The `--policy-settings` file, which is reloaded when it changes.
    pub settings_file: Option<PathBuf>,
    /// Whether the process is an extender. An extender never learns where a pod goes, so it cannot use a plugin with a
    /// reserve step. It writes only `extenderRefusals` in a status.
    pub is_extender: bool,
}

impl LiveOptions {
    /// Starts tasks on the current runtime that send policies to `scheduler` for as long as it listens.
    ///
    /// An unreadable directory or manifest is an error, since its rules are unknown. A policy that cannot be loaded is
    /// only reported.
    pub fn start(self, scheduler: PolicySource) -> Result<(), InputError> {
        let disk = DiskStore::open(self.state_dir);
        let in_cluster =
            self.own_config_maps.map(|(namespace, owner)| ClusterStore::new(self.client.clone(), &namespace, &owner));
        let (directories, listing) = Directories::open(self.directories, disk.declarations())?;
        let (events, inbox) = mpsc::channel(1024);
        let changes = events.clone();
        directories.follow(move |listing| changes.blocking_send(Event::Files(listing)).is_ok());
        // A pipe, as from a shell's `<(...)`, can be read only once.
        if let Some(path) = self.settings_file.filter(|path| path.is_file()) {
            let changes = events.clone();
            settings_file::follow(path, move |settings| changes.blocking_send(Event::Settings(settings)).is_ok());
        }
        for kind in [CLUSTER_KIND, TENANT_KIND] {
            let requests = scheduler.read_requests.clone();
            tokio::spawn(PolicyWatch::new(self.client.clone(), kind, events.clone(), requests).run());
        }
        let trials = Trials::new(self.client.clone(), scheduler.copy_requests.clone());
        let runner = Arc::new(AttemptRunner::new(disk, in_cluster, trials, !self.is_extender));
        let mut controller =
            Controller::new(self.loader, runner, self.client, self.fixed, events, scheduler, !self.is_extender);
        controller.apply_files(listing, EnforcementHistory::Unknown);
        tokio::spawn(controller.run(inbox));
        Ok(())
    }
}
