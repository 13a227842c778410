//! Bounds on input. Each is far above what a cluster of 5,000 nodes and 150,000 pods needs.

use crate::error::Problem;

/// Bytes in one file or stream.
pub(crate) const FILE_BYTES: u64 = 16 << 30;
/// Bytes of text in one object. etcd stores at most 1.5 MiB, which indentation can multiply.
pub(crate) const OBJECT_BYTES: u64 = 32 << 20;
/// Scalars, lists and maps in one object.
pub(crate) const OBJECT_VALUES: usize = 1_000_000;
/// Levels of nesting. The deepest schemas of well-known CRDs have about 40.
pub(crate) const DEPTH: usize = 100;
/// Bytes that the anchors and aliases of one YAML file may stand for.
pub(crate) const ALIAS_BYTES: usize = 256 << 20;
/// Objects in all inputs, generated ones included.
pub(crate) const OBJECTS: usize = 2_000_000;
/// Pods of one workload: as many as Kubernetes supports in a whole cluster.
pub(crate) const REPLICAS: usize = 150_000;
/// Bytes of JSON in the pods of all workloads: 150,000 pods from templates of 14 KiB.
pub(crate) const GENERATED_BYTES: usize = 2 << 30;

pub(crate) fn too_many_objects() -> Problem {
    Problem::new(format!("the input exceeds the limit of {OBJECTS} objects"))
}

/// Refuses a number of pods that is more than one workload may have.
pub(crate) fn check_replicas(field: &str, count: usize) -> Result<usize, Problem> {
    if count > REPLICAS {
        return Err(Problem::invalid(field, count, format!("is above the limit of {REPLICAS} pods for one workload")));
    }
    Ok(count)
}
