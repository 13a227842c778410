//! The pods that were deleted last, so that a new version of a policy can be tried on pods like them between two bursts.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Object, kind};
use wasched_driver::WatchEvent;

const MAX_WORKLOADS_PER_NAMESPACE: usize = 16;
/// Some two thousand pods of the usual size.
const MAX_BYTES: usize = 8 << 20;

/// One pod of each workload. A busy namespace pushes out no other's.
#[derive(Default)]
pub struct Departed {
    /// Oldest first.
    by_namespace: HashMap<Arc<str>, VecDeque<Arc<Object>>>,
    bytes: usize,
}

impl Departed {
    /// `cluster` does not show the event yet.
    pub fn observe(&mut self, event: &WatchEvent, cluster: &Cluster) {
        let WatchEvent::Deleted(kind, key) = event else { return };
        let Some(pod) = cluster.get(kind::POD, key).filter(|_| **kind == *kind::POD) else { return };
        let own = self.by_namespace.entry(key.namespace.clone()).or_default();
        let replica = own.iter().position(|other| other.workload() == pod.workload());
        let replaced = replica.or((own.len() == MAX_WORKLOADS_PER_NAMESPACE).then_some(0));
        self.bytes -= replaced.and_then(|index| own.remove(index)).map_or(0, |old| old.size());
        self.bytes += pod.size();
        own.push_back(pod.clone());
        if self.bytes > MAX_BYTES {
            self.halve();
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_namespace.values().flatten()
    }

    /// Keeps each namespace's last pod, then each one's last but one, and so on.
    fn halve(&mut self) {
        let namespaces = std::mem::take(self).by_namespace.into_values();
        let mut pods = Vec::from_iter(namespaces.flat_map(|own| own.into_iter().rev().enumerate()));
        pods.sort_by_key(|(turn, pod)| (*turn, std::cmp::Reverse(pod.created())));
        for (_, pod) in pods {
            if self.bytes + pod.size() <= MAX_BYTES / 2 {
                self.bytes += pod.size();
                self.by_namespace.entry(pod.key().namespace.clone()).or_default().push_front(pod);
            }
        }
    }
}
