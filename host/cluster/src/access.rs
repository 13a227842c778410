//! Which kinds, namespaces and node fields a policy may read.

use crate::field::Field;
use crate::kind;

/// The kinds that the scheduler always watches, besides nodes and pods. Cluster policies may read them by default.
pub const STANDARD_KINDS: [&str; 13] = [
    "CSIDriver.storage.k8s.io",
    "CSINode.storage.k8s.io",
    "CSIStorageCapacity.storage.k8s.io",
    kind::NAMESPACE,
    kind::VOLUME,
    kind::CLAIM,
    kind::DISRUPTION_BUDGET,
    "ReplicaSet.apps",
    "ReplicationController",
    "Service",
    "StatefulSet.apps",
    "StorageClass.storage.k8s.io",
    "VolumeAttachment.storage.k8s.io",
];

/// The kinds that describe devices, which a cluster policy may read without a grant.
///
/// If the scheduler cannot list one of them, that delays only pods that need devices, and policies that are granted the
/// kind or whose description asks for it.
pub const DEVICE_KINDS: [&str; 4] =
    [kind::DEVICE_CLASS, kind::DEVICE_TAINT_RULE, kind::RESOURCE_CLAIM, kind::RESOURCE_SLICE];

/// The kinds that describe gangs, which a cluster policy may read without a grant. Most clusters serve none of them.
pub const GROUP_KINDS: [&str; 6] = [
    "PodGroup.scheduling.k8s.io",
    "PodGroup.scheduling.run.ai",
    "PodGroup.scheduling.sigs.k8s.io",
    "PodGroup.scheduling.volcano.sh",
    "PodGroup.scheduling.x-k8s.io",
    "Workload.scheduling.k8s.io",
];

/// The grants of one policy. The default is a cluster policy's: all of every node and resident, and the standard kinds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    /// If set, residents and objects outside this namespace do not exist for the policy.
    pub namespace: Option<String>,
    /// The kinds that the policy may read, as `Kind.group`. Secrets cannot be granted.
    pub kinds: Vec<String>,
    /// If set, the policy may read only a node's name, labels, taints and totals, and the fields under these JSON
    /// Pointers.
    pub node_fields: Option<Vec<String>>,
}

impl Default for Access {
    fn default() -> Self {
        Self { namespace: None, kinds: STANDARD_KINDS.map(String::from).into(), node_fields: None }
    }
}

impl Access {
    pub(crate) fn sees_namespace(&self, namespace: &str) -> bool {
        self.namespace.as_ref().is_none_or(|own| own == namespace)
    }

    /// Checks that the policy may read objects of this kind. The error says why not.
    pub fn check_kind(&self, wanted: &str) -> Result<(), String> {
        match wanted {
            kind::SECRET => Err("no policy may read Secrets".into()),
            kind::POD => Err("pods are read through `nodes.residents`, not as a kind".into()),
            kind::NODE => Err("nodes are read through `nodes`, not as a kind".into()),
            _ if self.kinds.iter().any(|granted| granted == wanted) => Ok(()),
            _ if self.namespace.is_none() && (DEVICE_KINDS.contains(&wanted) || GROUP_KINDS.contains(&wanted)) => {
                Ok(())
            }
            _ => Err(format!("its policy is not granted the kind {wanted:?} (a kind is written as Kind.group)")),
        }
    }

    /// Checks that the policy may read the node field at this JSON Pointer. The error says why not.
    pub fn check_node_pointer(&self, pointer: &str) -> Result<(), String> {
        self.check_node_field(&Field::parse(pointer)?)
    }

    pub(crate) fn check_node_field(&self, field: &Field) -> Result<(), String> {
        const ALWAYS: [&str; 4] = ["/metadata/name", "/metadata/labels", "/spec/taints", "/status/allocatable"];
        let Some(allowed) = &self.node_fields else { return Ok(()) };
        let path = field.segments();
        let covers = |pointer: &str| Field::parse(pointer).is_ok_and(|prefix| path.starts_with(&prefix.segments()));
        if ALWAYS.into_iter().chain(allowed.iter().map(String::as_str)).any(covers) {
            return Ok(());
        }
        Err(format!("its policy is not granted the node field {}", path.join(".")))
    }
}
