//! The updates that a watcher sends to its owner.

use std::sync::Arc;

use super::decode::ObjectMeta;
use crate::api::ApiError;

/// One step of following a kind. A `request` is the number of the last sync or relist request that the step answers,
/// or 0 if none has been made.
pub enum Update<T> {
    /// A list begins. The objects up to `Listed` are its items. One that fails or is restarted has no `Listed`.
    Listing,
    /// An object was listed, added or modified.
    Applied(T),
    /// An object was deleted. No such update comes for one that was deleted while the watch was down.
    Deleted(ObjectMeta),
    /// The list is complete, so any object that it did not hold is gone.
    Listed {
        /// The list's `resourceVersion`.
        version: String,
        /// The list began after this request.
        request: u64,
    },
    /// The cluster does not serve the kind, so there are no objects. It may repeat until the kind is served.
    Absent {
        /// The API server was asked after this request.
        request: u64,
    },
    /// The watch is open.
    Watching {
        /// Every write from before this request has been delivered.
        request: u64,
    },
    /// A list or a watch failed, and will be tried again.
    Failed(Verb, ApiError),
}

/// What a watcher was doing when it failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    /// Listing the kind, or looking for it in discovery.
    List,
    /// Watching it.
    Watch,
}

/// An update and its kind, so that several watchers can share a channel.
pub struct Delivery<T> {
    /// The same `Arc` as in the watcher's target. Comparing pointers tells this watcher from an earlier one of the same
    /// kind.
    pub kind: Arc<str>,
    /// What has happened.
    pub update: Update<T>,
}
