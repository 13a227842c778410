//! The annotations and kinds of gangs that several plugins read.

/// The annotation, on a gang's object or its pods, that names a node label whose value all members share.
pub const REQUIRED_TOPOLOGY: &str = "wasched.io/required-topology";
/// The annotation that lists node labels, from narrow to wide, whose value the members should share.
pub const PREFERRED_TOPOLOGY: &str = "wasched.io/preferred-topology";
/// The annotation that the scheduler shows on a member for which it holds room on a node. It is never written.
pub const HOLDS_ROOM: &str = "wasched.io/holds-room";

/// Kubernetes' own kind of gang, from 1.36.
pub const KUBERNETES_POD_GROUP: &str = "PodGroup.scheduling.k8s.io";
/// Coscheduling's kind of gang.
pub const COSCHEDULING: &str = "PodGroup.scheduling.x-k8s.io";
/// The same kind in its first API group, which Koordinator still uses.
pub const OLD_COSCHEDULING: &str = "PodGroup.scheduling.sigs.k8s.io";
/// Volcano's kind of gang.
pub const VOLCANO: &str = "PodGroup.scheduling.volcano.sh";
/// KAI's kind of gang.
pub const KAI: &str = "PodGroup.scheduling.run.ai";
/// The kinds that describe one gang, and that a cluster policy may read without a grant.
pub const POD_GROUPS: [&str; 5] = [KUBERNETES_POD_GROUP, COSCHEDULING, OLD_COSCHEDULING, VOLCANO, KAI];
/// The kind that describes several gangs in Kubernetes 1.35.
pub const WORKLOAD: &str = "Workload.scheduling.k8s.io";
/// The field by which a pod names a [`WORKLOAD`] and one of its gangs.
pub const WORKLOAD_REF: &str = "/spec/workloadRef";
