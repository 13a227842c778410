//! The kinds that the host itself refers to, as `Kind.group`.

#![allow(missing_docs, reason = "each is its own name")]

pub const CLAIM: &str = "PersistentVolumeClaim";
pub const DISRUPTION_BUDGET: &str = "PodDisruptionBudget.policy";
pub const NAMESPACE: &str = "Namespace";
pub const NODE: &str = "Node";
pub const POD: &str = "Pod";
pub const SECRET: &str = "Secret";
pub const VOLUME: &str = "PersistentVolume";

/// `Kind.group`, or `Kind` alone in the core group.
pub(crate) fn qualified(api_version: &str, kind: &str) -> String {
    match api_version.split_once('/') {
        Some((group, _version)) => format!("{kind}.{group}"),
        None => kind.to_owned(),
    }
}
