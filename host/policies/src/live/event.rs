//! The events that the controller handles.

use std::collections::BTreeMap;

use wasched_cluster::Key;

use super::attempt::Outcome;
use super::directory::Listing;
use crate::candidate::Role;
use crate::object::{Declared, PolicyId};
use crate::reported::ReportedStatus;
use crate::settings::Settings;

/// Where a policy is declared. A policy in a directory outranks the cluster's policy of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeclaredIn {
    Directory,
    Cluster,
}

/// Identifies an entry.
pub type EntryKey = (PolicyId, DeclaredIn, Role);

/// One of the cluster's policy objects.
pub struct ObservedPolicy {
    pub declared: Declared,
    /// The object's status.
    pub reported: ReportedStatus,
}

pub enum Event {
    /// The directories' contents have changed.
    Files(Listing),
    /// All of the cluster's objects of one kind, in one namespace or in all.
    Listed {
        kind: &'static str,
        namespace: Option<String>,
        observed: Vec<ObservedPolicy>,
    },
    /// A policy object was created or updated.
    Applied(Box<ObservedPolicy>),
    Deleted(PolicyId),
    /// The read request with this number has been answered for this kind.
    Read(&'static str, u64),
    /// Why this kind cannot be read or watched; `None` once it can again.
    Problem(&'static str, Option<String>),
    /// A ConfigMap has changed; without a key, any may have.
    ConfigMap(Option<Key>),
    /// The settings file has changed. The error says why it cannot be used.
    Settings(Result<Settings, String>),
    /// Why last good versions could not be stored in ConfigMaps, by the cluster policy's name.
    StoreProblems(BTreeMap<String, String>),
    /// The attempt with this number reports an outcome.
    Attempted(EntryKey, u64, Box<Outcome>),
}
