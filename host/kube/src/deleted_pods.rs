//! Keeps a sample of recently deleted pods. A new version of a policy can then be tried on realistic pods even when the
//! cluster has none at the moment, as between two batches of jobs.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Object, kind};
use wasched_driver::WatchEvent;

const MAX_WORKLOADS_PER_NAMESPACE: usize = 16;
/// This holds about two thousand pods of the usual size.
const MAX_BYTES: usize = 8 << 20;

/// Holds the last deleted pod of each workload. A busy namespace does not displace the pods of other namespaces.
#[derive(Default)]
pub struct DeletedPods {
    /// Each namespace's pods, oldest first.
    by_namespace: HashMap<Arc<str>, VecDeque<Arc<Object>>>,
    bytes: usize,
}

impl DeletedPods {
    /// Keeps the pod that `event` deletes, if any. Call this before the event is applied to `cluster`.
    pub fn observe(&mut self, event: &WatchEvent, cluster: &Cluster) {
        let WatchEvent::Deleted(kind, key) = event else { return };
        let Some(pod) = cluster.get(kind::POD, key).filter(|_| **kind == *kind::POD) else { return };
        let own = self.by_namespace.entry(key.namespace.clone()).or_default();
        let replica = own.iter().position(|other| other.workload() == pod.workload());
        let replaced = replica.or((own.len() == MAX_WORKLOADS_PER_NAMESPACE).then_some(0));
        if let Some(old) = replaced.and_then(|index| own.remove(index)) {
            self.bytes -= old.size();
        }
        self.bytes += pod.size();
        own.push_back(pod.clone());
        if self.bytes > MAX_BYTES {
            self.halve();
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.by_namespace.values().flatten()
    }

    /// Shrinks the sample to half of [`MAX_BYTES`]. It keeps each namespace's newest pod, then each one's second
    /// newest, and so on.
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
