//! The kinds that the host itself refers to, as `Kind.group`.

#![allow(missing_docs, reason = "each is its own name")]

pub const CLAIM: &str = "PersistentVolumeClaim";
pub const DAEMON_SET: &str = "DaemonSet.apps";
pub const DEVICE_CLASS: &str = "DeviceClass.resource.k8s.io";
pub const DEVICE_TAINT_RULE: &str = "DeviceTaintRule.resource.k8s.io";
pub const DISRUPTION_BUDGET: &str = "PodDisruptionBudget.policy";
pub const NAMESPACE: &str = "Namespace";
pub const NODE: &str = "Node";
pub const POD: &str = "Pod";
pub const RELEASE: &str = "KubernetesRelease.wasched.io";
pub const RESOURCE_CLAIM: &str = "ResourceClaim.resource.k8s.io";
pub const RESOURCE_SLICE: &str = "ResourceSlice.resource.k8s.io";
pub const SECRET: &str = "Secret";
pub const VOLUME: &str = "PersistentVolume";

/// `Kind.group`, or `Kind` alone in the core group.
pub fn qualified(api_version: &str, kind: &str) -> String {
    match api_version.split_once('/') {
        Some((group, _version)) => format!("{kind}.{group}"),
        None => kind.to_owned(),
    }
}
