//! A policy's next version, and the workloads that it decides for.

use std::hash::Hasher;
use std::sync::Arc;

use wasched_cluster::Object;

use crate::policy::Policy;

/// A version that runs beside a policy's stable one.
///
/// For the pods of its share it takes the stable version's place. If one of its calls fails, the cycle starts over with
/// the stable version, so that no decision mixes the two. For other pods it is only compared.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// One of [`PolicySet::policies`](crate::PolicySet::policies), whose scope holds for both.
    pub stable: Arc<Policy>,
    /// It has the stable version's name, and [`Policy::is_candidate`].
    pub policy: Arc<Policy>,
    /// The workloads that it decides for.
    pub share: Share,
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.stable, &other.stable)
            && Arc::ptr_eq(&self.policy, &other.policy)
            && self.share == other.share
    }
}

/// A percentage of all workloads. A larger one holds every workload that a smaller one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share(pub u8);

impl Share {
    /// Whether it holds the pod's workload. Each policy draws its own, so that no workload is the first to try them all.
    pub fn holds(self, policy_name: &str, pod: &Object) -> bool {
        let (kind, name) = pod.workload();
        // SipHash is specified, so every replica and every release draws the same.
        let mut hasher = siphasher::sip::SipHasher13::new();
        for part in [policy_name, pod.namespace(), kind, name] {
            hasher.write(part.as_bytes());
            hasher.write(&[0]);
        }
        hasher.finish() % 100 < u64::from(self.0)
    }
}
