//! What the keeper is told.

use std::collections::BTreeMap;

use wasched_cluster::Key;

use super::attempt::Outcome;
use super::directory::Listing;
use crate::candidate::Role;
use crate::object::{Declared, Id};
use crate::reported::Reported;
use crate::settings::Settings;

/// Where a policy is declared. A directory's outranks the cluster's of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Home {
    Directory,
    Cluster,
}

pub type Slot = (Id, Home, Role);

/// One of the cluster's policy objects.
pub struct Found {
    pub declared: Declared,
    /// Its status.
    pub reported: Reported,
}

pub enum Event {
    /// All that the directories hold.
    Files(Listing),
    /// All of the cluster's objects of one kind, in one namespace or in all.
    Listed {
        kind: &'static str,
        namespace: Option<String>,
        found: Vec<Found>,
    },
    Applied(Box<Found>),
    Deleted(Id),
    /// All that the read request with this number asked for has been delivered, for this kind.
    Read(&'static str, u64),
    /// Why this kind cannot be read or watched; `None` once it can again.
    Problem(&'static str, Option<String>),
    /// A ConfigMap has changed; without a key, any may have.
    ConfigMap(Option<Key>),
    /// What the file of the settings now holds, or why it cannot be used.
    Settings(Result<Settings, String>),
    /// By name, the cluster policies whose last good versions are not in ConfigMaps, and why.
    NotKept(BTreeMap<String, String>),
    /// What the attempt with this number came to.
    Attempted(Slot, u64, Box<Outcome>),
}
