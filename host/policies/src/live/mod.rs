//! Keeps a running scheduler's policies as they are declared.
//!
//! ```text
//! directories -+
//! CRDs --------+            +-> attempt (one task per change; takes turns in lanes): fetch, compile, trial -+
//! ConfigMaps --+-> Keeper --+                                                                               |
//! settings ----+     |  ^-----------------------------------------------------------------------------------+
//!                    +-> the set in force, statuses, metrics, last good versions on disk and in ConfigMaps
//! ```
//!
//! One task, the keeper, owns all state and never waits for anything but the next event.

mod activity;
mod attempt;
mod clock;
mod compiling;
mod config_maps;
mod debts;
mod directory;
mod entries;
mod entry;
mod event;
mod history;
mod keeper;
mod lane;
mod last_good;
mod metrics;
mod objects;
mod refused_pods;
mod settings_file;
mod status;
mod status_writer;
mod tally;
mod trial;

use std::path::PathBuf;
use std::sync::Arc;

use kube::Client;
use tokio::sync::mpsc;
use wasched_engine::Policy;
use wasched_kube::PolicySource;
use wasched_manifests::InputError;

use self::attempt::Loader;
use self::directory::Directories;
use self::event::Event;
use self::keeper::Keeper;
use self::last_good::{ClusterStore, DiskStore};
use self::objects::Follower;
use self::trial::Trials;
use crate::load::Loading;
use crate::object::{CLUSTER_KIND, TENANT_KIND};
use crate::standing::History;

/// What a running scheduler follows.
pub struct Following {
    /// How policies are loaded.
    pub loading: Loading,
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
    /// The file that the settings of `loading` came from, which is followed.
    pub settings_file: Option<PathBuf>,
    /// An extender never learns where a pod goes, so it cannot use a plugin with a reserve step. Of a status, it
    /// writes only `extenderRefusals`.
    pub is_extender: bool,
}

impl Following {
    /// Starts tasks on the current runtime that feed `scheduler` for as long as it listens.
    /// A directory or file that cannot be read is an error, as nobody knows which rules it holds. A policy that cannot
    /// be loaded is only reported.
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
            tokio::spawn(Follower::new(self.client.clone(), kind, events.clone(), requests).run());
        }
        let trials = Trials::new(self.client.clone(), scheduler.copy_requests.clone());
        let loader = Arc::new(Loader::new(disk, in_cluster, trials, !self.is_extender));
        let mut keeper =
            Keeper::new(self.loading, loader, self.client, self.fixed, events, scheduler, !self.is_extender);
        keeper.take_files(listing, History::Unknown);
        tokio::spawn(keeper.run(inbox));
        Ok(())
    }
}
