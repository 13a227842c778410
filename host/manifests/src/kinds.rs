//! The kinds that bear on placement, and how an object is told to be one of them.

use serde_json::Value;

use crate::error::{Problem, closest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Pod,
    Node,
    Namespace,
    Service,
    LimitRange,
    Claim,
    Volume,
    ReplicationController,
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
    DisruptionBudget,
    PriorityClass,
    RuntimeClass,
    StorageClass,
    CsiDriver,
    CsiNode,
    StorageCapacity,
    VolumeAttachment,
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
}

/// Each kind with its name, its `apiVersion`, and whether it lives in a namespace.
const KINDS: [(Kind, &str, &str, bool); 26] = [
    (Kind::Pod, "Pod", "v1", true),
    (Kind::Node, "Node", "v1", false),
    (Kind::Namespace, "Namespace", "v1", false),
    (Kind::Service, "Service", "v1", true),
    (Kind::LimitRange, "LimitRange", "v1", true),
    (Kind::Claim, "PersistentVolumeClaim", "v1", true),
    (Kind::Volume, "PersistentVolume", "v1", false),
    (Kind::ReplicationController, "ReplicationController", "v1", true),
    (Kind::Deployment, "Deployment", "apps/v1", true),
    (Kind::ReplicaSet, "ReplicaSet", "apps/v1", true),
    (Kind::StatefulSet, "StatefulSet", "apps/v1", true),
    (Kind::DaemonSet, "DaemonSet", "apps/v1", true),
    (Kind::Job, "Job", "batch/v1", true),
    (Kind::DisruptionBudget, "PodDisruptionBudget", "policy/v1", true),
    (Kind::PriorityClass, "PriorityClass", "scheduling.k8s.io/v1", false),
    (Kind::RuntimeClass, "RuntimeClass", "node.k8s.io/v1", false),
    (Kind::StorageClass, "StorageClass", "storage.k8s.io/v1", false),
    (Kind::CsiDriver, "CSIDriver", "storage.k8s.io/v1", false),
    (Kind::CsiNode, "CSINode", "storage.k8s.io/v1", false),
    (Kind::StorageCapacity, "CSIStorageCapacity", "storage.k8s.io/v1", true),
    (Kind::VolumeAttachment, "VolumeAttachment", "storage.k8s.io/v1", false),
    (Kind::DeviceClass, "DeviceClass", "resource.k8s.io/v1", false),
    (Kind::DeviceTaintRule, "DeviceTaintRule", "resource.k8s.io/v1", false),
    (Kind::ResourceClaim, "ResourceClaim", "resource.k8s.io/v1", true),
    (Kind::ResourceClaimTemplate, "ResourceClaimTemplate", "resource.k8s.io/v1", true),
    (Kind::ResourceSlice, "ResourceSlice", "resource.k8s.io/v1", false),
];

impl Kind {
    fn row(self) -> &'static (Kind, &'static str, &'static str, bool) {
        KINDS.iter().find(|row| row.0 == self).expect("every kind has a row")
    }

    pub fn name(self) -> &'static str {
        self.row().1
    }

    pub fn api_version(self) -> &'static str {
        self.row().2
    }

    pub fn is_namespaced(self) -> bool {
        self.row().3
    }

    pub fn is_workload(self) -> bool {
        use Kind::{DaemonSet, Deployment, Job, ReplicaSet, ReplicationController, StatefulSet};
        matches!(self, ReplicationController | Deployment | ReplicaSet | StatefulSet | DaemonSet | Job)
    }

    /// Whether its fields in that version are so unlike those of `v1` that they would be misread.
    pub fn has_other_shape_in(self, api_version: &str) -> bool {
        matches!(self, Self::ResourceClaim | Self::ResourceClaimTemplate | Self::ResourceSlice)
            && !matches!(api_version, "resource.k8s.io/v1" | "resource.k8s.io/v1beta2")
    }

    /// `None` for a kind that we have no use for. A near miss is an error, since it would drop the object unseen.
    pub fn of(api_version: &str, kind: &str) -> Result<Option<Self>, Problem> {
        let group = group(api_version);
        // A custom resource may share its name with a built-in kind, but its group always has a dot.
        let is_built_in = !group.contains('.') || KINDS.iter().any(|row| self::group(row.2) == group);
        match KINDS.iter().find(|row| row.1 == kind) {
            Some(row) if self::group(row.2) == group && is_version(api_version) => Ok(Some(row.0)),
            Some(row) if is_built_in || closest(api_version, [row.2]).is_some() => {
                Err(Problem::invalid("apiVersion", api_version, format!("must be {} for a {kind}", row.2)))
            }
            None if is_built_in => match closest(kind, KINDS.iter().map(|row| row.1)) {
                Some(known) => Err(Problem::invalid("kind", kind, format!("unknown kind; did you mean {known:?}?"))),
                None if !kind.is_ascii() => Err(Problem::invalid("kind", kind, "must be written in ASCII letters")),
                None => Ok(None),
            },
            _ => Ok(None),
        }
    }
}

pub(crate) fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

fn is_version(api_version: &str) -> bool {
    api_version.rsplit('/').next().is_some_and(|version| version.starts_with("v1"))
}

/// Does the API server know this object already?
pub(crate) fn is_live(object: &Value) -> bool {
    object["metadata"]["uid"].as_str().is_some_and(|uid| !uid.is_empty())
}
