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
mod debts;
mod directory;
mod entry;
mod keeper;
mod lane;
mod metrics;
mod status;
mod store;
mod watch;

use std::path::PathBuf;
use std::sync::Arc;

use kube::Client;
use tokio::sync::mpsc;
use wasched_cluster::Key;
use wasched_engine::Policy;
use wasched_kube::PolicySource;
use wasched_manifests::InputError;

use self::attempt::{Loader, Outcome};
use self::directory::{Directories, Listing};
use self::keeper::Keeper;
use self::store::Store;
pub use self::watch::cluster_documents;
use crate::load::Loading;
use crate::object::{CLUSTER_KIND, Declared, Id, TENANT_KIND};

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
    /// Whether plugins with a reserve step can be used. An extender never learns where a pod goes.
    pub can_reserve: bool,
}

/// Where a policy is declared. A directory's outranks the cluster's of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Home {
    Directory,
    Cluster,
}

type Slot = (Id, Home);

enum Event {
    /// All that the directories hold.
    Files(Listing),
    /// All of the cluster's objects of one kind.
    Listed(&'static str, Vec<Declared>),
    Applied(Box<Declared>),
    Deleted(Id),
    /// A ConfigMap has changed; without a key, any may have.
    ConfigMap(Option<Key>),
    /// What the attempt with this number came to.
    Attempted(Slot, u64, Box<Outcome>),
}

impl Following {
    /// Starts tasks on the current runtime that feed `scheduler` for as long as it listens.
    /// The only error is a directory that cannot be listed: a bad policy is reported, and stops no other.
    pub fn start(self, scheduler: PolicySource) -> Result<(), InputError> {
        let store = Store::open(self.state_dir);
        let (directories, listing) = Directories::open(self.directories, store.declarations())?;
        let (events, inbox) = mpsc::channel(1024);
        directories.follow(events.clone());
        for kind in [CLUSTER_KIND, TENANT_KIND] {
            tokio::spawn(watch::policies(self.client.clone(), kind, events.clone()));
        }
        let loader = Arc::new(Loader::new(self.loading, store, self.can_reserve));
        let mut keeper = Keeper::new(loader, self.client, self.fixed, events, scheduler);
        keeper.handle(Event::Files(listing));
        tokio::spawn(keeper.run(inbox));
        Ok(())
    }
}
