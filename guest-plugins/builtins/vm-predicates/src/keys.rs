//! The labels, annotations and resources that describe guests and hosts.

/// An annotation on a guest, and a label on a host.
pub const HYPERVISOR: &str = "wasched.io/hypervisor";
/// An annotation on a guest, and a label on a host.
pub const NESTED: &str = "wasched.io/nested";
/// The resource that KubeVirt's launcher pods request, and its nodes offer.
pub const KVM_DEVICE: &str = "devices.kubevirt.io/kvm";

// Annotations on a guest.
pub const VCPUS: &str = "wasched.io/vcpus";
pub const MEMORY: &str = "wasched.io/memory";
pub const MIGRATE_FROM: &str = "wasched.io/migrate-from";
pub const GROUPS: &str = "wasched.io/groups";
pub const GROUP_RELATIONS: &str = "wasched.io/group-relations";
pub const MULTUS_NETWORKS: &str = "k8s.v1.cni.cncf.io/networks";
pub const NICS: &str = "wasched.io/nics";
pub const DISKS: &str = "wasched.io/disks";
pub const DEVICE_REQUESTS: &str = "wasched.io/device-requests";
pub const BATCH: &str = "wasched.io/batch";

// Annotations that a placement adds.
pub const SELECTED_NETWORKS: &str = "wasched.io/selected-networks";
pub const SELECTED_STORAGES: &str = "wasched.io/selected-storages";
pub const SELECTED_DEVICES: &str = "wasched.io/selected-devices";

// Labels on a guest.
pub const MIGRATION_JOB: &str = "kubevirt.io/migrationJobUID";
pub const CREATED_BY: &str = "kubevirt.io/created-by";

// Labels on a host.
pub const SCHEDULABLE: &str = "kubevirt.io/schedulable";
pub const ALLOW_CONTAINERS: &str = "wasched.io/allow-containers";
pub const VMX: &str = "cpu-feature.node.kubevirt.io/vmx";
pub const SVM: &str = "cpu-feature.node.kubevirt.io/svm";

// Annotations on a host.
pub const CPU_OVERCOMMIT: &str = "wasched.io/cpu-overcommit";
pub const MEMORY_OVERCOMMIT: &str = "wasched.io/memory-overcommit";
pub const NETWORKS: &str = "wasched.io/networks";
pub const STORAGES: &str = "wasched.io/storages";
pub const DEVICES: &str = "wasched.io/devices";
