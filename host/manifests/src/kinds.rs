//! Lists the kinds that affect placement, and recognises an object's kind.

use serde_json::Value;
use wasched_cluster::kind::qualified;

use crate::error::{Problem, closest};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Pod,
    Node,
    Namespace,
    Service,
    LimitRange,
    ResourceQuota,
    Claim,
    Volume,
    ReplicationController,
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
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
const KINDS: [(Kind, &str, &str, bool); 28] = [
    (Kind::Pod, "Pod", "v1", true),
    (Kind::Node, "Node", "v1", false),
    (Kind::Namespace, "Namespace", "v1", false),
    (Kind::Service, "Service", "v1", true),
    (Kind::LimitRange, "LimitRange", "v1", true),
    (Kind::ResourceQuota, "ResourceQuota", "v1", true),
    (Kind::Claim, "PersistentVolumeClaim", "v1", true),
    (Kind::Volume, "PersistentVolume", "v1", false),
    (Kind::ReplicationController, "ReplicationController", "v1", true),
    (Kind::Deployment, "Deployment", "apps/v1", true),
    (Kind::ReplicaSet, "ReplicaSet", "apps/v1", true),
    (Kind::StatefulSet, "StatefulSet", "apps/v1", true),
    (Kind::DaemonSet, "DaemonSet", "apps/v1", true),
    (Kind::Job, "Job", "batch/v1", true),
    (Kind::CronJob, "CronJob", "batch/v1", true),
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
        use Kind::{CronJob, DaemonSet, Deployment, Job, ReplicaSet, ReplicationController, StatefulSet};
        matches!(self, ReplicationController | Deployment | ReplicaSet | StatefulSet | DaemonSet | Job | CronJob)
    }

    /// Whether a manifest updates the dump's object of the same name. For other kinds the dump's object wins, since a
    /// cluster would refuse most changes to it, or has added fields that the manifest lacks.
    pub fn is_updated_by_manifests(self) -> bool {
        (self.is_workload() && self != Self::Job)
            || matches!(self, Self::LimitRange | Self::ResourceQuota | Self::DisruptionBudget)
    }

    /// The kind with its group, as [`Object::kind`](wasched_cluster::Object::kind) spells it.
    pub fn qualified(self) -> String {
        qualified(self.api_version(), self.name())
    }

    /// Whether one of these kinds has this name.
    pub fn is_named(name: &str) -> bool {
        KINDS.iter().any(|row| row.1 == name)
    }

    /// Whether the kind's fields in `api_version` are so unlike those in `v1` that they would be misread.
    pub fn has_other_shape_in(self, api_version: &str) -> bool {
        matches!(self, Self::ResourceClaim | Self::ResourceClaimTemplate | Self::ResourceSlice)
            && !matches!(api_version, "resource.k8s.io/v1" | "resource.k8s.io/v1beta2")
    }

    /// Returns `None` for a kind that does not affect placement. A likely misspelling is an error, since the object
    /// would otherwise be ignored without notice.
    pub fn of(api_version: &str, kind: &str) -> Result<Option<Self>, Problem> {
        for (field, value) in [("kind", kind), ("apiVersion", api_version)] {
            if !value.chars().all(|character| character.is_ascii_graphic()) {
                return Err(Problem::invalid(field, value, "must be written in ASCII, without spaces"));
            }
        }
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
                None => Ok(None),
            },
            _ => Ok(None),
        }
    }
}

pub(crate) fn group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Whether no cluster serves this kind, as far as is known. Only the groups that hold nodes and workloads are known.
pub(crate) fn is_unserved(api_version: &str, kind: &str) -> bool {
    const OTHERS: [&str; 8] = [
        "ComponentStatus",
        "ConfigMap",
        "ControllerRevision",
        "Endpoints",
        "Event",
        "PodTemplate",
        "Secret",
        "ServiceAccount",
    ];
    matches!(group(api_version), "" | "apps" | "batch") && !OTHERS.contains(&kind) && !Kind::is_named(kind)
}

fn is_version(api_version: &str) -> bool {
    api_version.rsplit('/').next().is_some_and(|version| version.starts_with("v1"))
}

/// Whether the object has a uid, and so comes from a dump of a real cluster.
pub(crate) fn is_dumped(object: &Value) -> bool {
    object["metadata"]["uid"].as_str().is_some_and(|uid| !uid.is_empty())
}
