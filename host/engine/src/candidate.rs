//! A policy's next version, and the workloads that it decides for.

use std::hash::Hasher;
use std::sync::Arc;

use wasched_cluster::Object;

use crate::policy::Policy;

/// A second [`Policy`] of the same name, which runs beside the stable version.
///
/// For the pods of its share, the candidate takes the stable version's place. If a call to the candidate fails, the
/// cycle starts over with the stable version, so that no decision mixes the two. For other pods, the candidate's
/// decision is only compared with the real one.
#[derive(Clone, Debug)]
pub struct Candidate {
    /// The stable version, from [`PolicySet::policies`](crate::PolicySet::policies). Its scope applies to both
    /// versions.
    pub stable: Arc<Policy>,
    /// The new version. It has the stable version's name, and [`Policy::is_candidate`] is set.
    pub policy: Arc<Policy>,
    /// The workloads that the new version decides for.
    pub share: Share,
}

impl PartialEq for Candidate {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.stable, &other.stable)
            && Arc::ptr_eq(&self.policy, &other.policy)
            && self.share == other.share
    }
}

/// A percentage of all workloads. A larger share includes every workload of a smaller share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share(pub u8);

impl Share {
    /// Whether the share includes the pod's workload.
    ///
    /// The workload's namespace, kind and name are hashed with the policy's name, so that the same workloads are not
    /// the first to try every policy's candidate.
    pub fn holds(self, policy_name: &str, pod: &Object) -> bool {
        let (kind, name) = pod.workload();
        // SipHash is specified, so every replica and every release picks the same workloads.
        let mut hasher = siphasher::sip::SipHasher13::new();
        for part in [policy_name, pod.namespace(), kind, name] {
            hasher.write(part.as_bytes());
            hasher.write(&[0]);
        }
        hasher.finish() % 100 < u64::from(self.0)
    }
}
