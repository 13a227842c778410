//! Keeps a running scheduler's policies as they are declared.
//!
//! ```text
//! directories -+                +-> attempt (one task per change; takes turns in lanes) -+-> last good version on disk
//! CRDs --------+-> Keeper ------+                                                        |
//! ConfigMaps --+     |  ^----------------------------------------------------------------+
//!                    +-> the set in force, statuses, metrics
//! ```
//!
//! One task, the keeper, owns all state and never waits for anything but the next event.

mod activity;
mod attempt;
mod clock;
mod config_maps;
mod debts;
mod directory;
mod entry;
mod event;
mod keeper;
mod lane;
mod metrics;
mod objects;
mod refused_pods;
mod status;
mod status_writer;
mod store;
mod tally;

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
use self::objects::Follower;
use self::store::Store;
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
    /// An extender never learns where a pod goes, so it cannot use a plugin with a reserve step. Of a status, it
    /// writes only `extenderRefusals`.
    pub is_extender: bool,
}

impl Following {
    /// Starts tasks on the current runtime that feed `scheduler` for as long as it listens.
    /// A directory or file that cannot be read is an error, as nobody knows which rules it holds. A policy that cannot
    /// be loaded is only reported.
    pub fn start(self, scheduler: PolicySource) -> Result<(), InputError> {
        let store = Store::open(self.state_dir);
        let (directories, listing) = Directories::open(self.directories, store.declarations())?;
        let (events, inbox) = mpsc::channel(1024);
        let changes = events.clone();
        directories.follow(move |listing| changes.blocking_send(Event::Files(listing)).is_ok());
        for kind in [CLUSTER_KIND, TENANT_KIND] {
            let requests = scheduler.read_requests.clone();
            tokio::spawn(Follower::new(self.client.clone(), kind, events.clone(), requests).run());
        }
        let loader = Arc::new(Loader::new(self.loading, store, !self.is_extender));
        let mut keeper = Keeper::new(loader, self.client, self.fixed, events, scheduler, !self.is_extender);
        keeper.take_files(listing, History::Unknown);
        tokio::spawn(keeper.run(inbox));
        Ok(())
    }
}
