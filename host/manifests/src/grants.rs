//! Checks the names of the kinds that a policy is granted, in a policy object, a test case or a flag.

use wasched_cluster::syntax::is_name;

use crate::Problem;

/// The kinds without a group that can be listed, besides pods, nodes and Secrets. The core group no longer grows.
const CORE_KINDS: [&str; 13] = [
    "ComponentStatus",
    "ConfigMap",
    "Endpoints",
    "Event",
    "LimitRange",
    "Namespace",
    "PersistentVolume",
    "PersistentVolumeClaim",
    "PodTemplate",
    "ReplicationController",
    "ResourceQuota",
    "Service",
    "ServiceAccount",
];

/// Refuses a name that cannot be a kind. A policy would find no objects of that kind, and so might pass every pod.
pub fn check_kinds(field: &str, kinds: &[String]) -> Result<(), Problem> {
    let is_kind =
        |kind: &str| kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.chars().all(char::is_alphanumeric);
    kinds.iter().enumerate().try_for_each(|(index, written)| {
        let text = match (&**written, written.split_once('.')) {
            ("Secret", _) => "no policy may read Secrets",
            ("Pod" | "Node", _) => "needs no grant; policies read nodes and their residents",
            (kind, None) if CORE_KINDS.contains(&kind) => return Ok(()),
            (_, Some((kind, group))) if is_kind(kind) && is_name(group) => return Ok(()),
            _ => "must be a kind and its API group, such as ConfigMap, Deployment.apps or Quota.example.com",
        };
        Err(Problem::invalid(format!("{field}[{index}]"), &**written, text))
    })
}
