//! Tracks the pods that have passed the filter, until the watch shows them bound, unschedulable or deleted.
//!
//! kube-scheduler asks about the next pod before it has bound the last, and never says which node it chose. In a burst,
//! a predicate that counts the pods on a node would therefore miss the latest ones. So its answer waits until the watch
//! shows the pods that it would count. Pods that no predicate counts are not waited for.
//!
//! A replica knows only the pods that it has passed itself, so the chart's Service keeps each kube-scheduler with one
//! replica.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use wasched_cluster::{Cluster, Effect, Key, Object, Reads, Touch, kind};
use wasched_driver::{Unscheduled, WatchEvent};

use super::wire::VerbRequest;

/// After this long a pod counts as unschedulable, because kube-scheduler writes nothing when it rejects a pod for the
/// same reason as before. An admission webhook may delay a binding for this long.
const TIMEOUT: Duration = Duration::from_secs(30);
/// The timeout for a pod whose volumes are being provisioned. It is kube-scheduler's default `bindTimeoutSeconds`.
const TIMEOUT_WITH_VOLUMES: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct InFlight(HashMap<Key, InFlightPod>);

struct InFlightPod {
    /// The pod, assigned to its real node if `has_node`, and otherwise to any node that passed.
    pod: Arc<Object>,
    /// Whether the node is known, because one of the pod's claims is being provisioned for it.
    has_node: bool,
    version: u64,
    unscheduled: Option<Arc<Unscheduled>>,
    since: Instant,
}

impl InFlight {
    /// Records the answer to a filter request. `node` is any node that passed, or `None` if none did.
    pub fn answered(&mut self, request: &VerbRequest, node: Option<&str>, cluster: &Cluster, now: Instant) {
        let pod = &request.pod;
        let is_settled =
            cluster.get(kind::POD, pod.key()).is_some_and(|seen| seen.uid() == pod.uid() && needs_no_node(seen));
        // Every pod in a cluster has a UID. A pod without one comes from a manual request, and will never be bound.
        if node.is_none() || is_settled || pod.uid().is_empty() {
            self.0.remove(pod.key());
            return;
        }
        let passed = InFlightPod {
            pod: Arc::new(pod.on_node(node)),
            has_node: false,
            version: request.version,
            unscheduled: request.unscheduled.clone(),
            since: now,
        };
        self.0.insert(pod.key().clone(), passed);
    }

    pub fn observe(&mut self, event: &WatchEvent) {
        match event {
            WatchEvent::Deleted(kind, key) if **kind == *kind::POD => drop(self.0.remove(key)),
            WatchEvent::Applied(seen) if seen.object.kind() == kind::POD => {
                let key = seen.object.key();
                let Some(passed) = self.0.get(key).filter(|passed| passed.pod.uid() == seen.object.uid()) else {
                    return;
                };
                let is_later = seen.version.parse().is_ok_and(|version: u64| version > passed.version);
                let is_unschedulable = is_later && seen.unscheduled.is_some() && seen.unscheduled != passed.unscheduled;
                if needs_no_node(&seen.object) || is_unschedulable {
                    self.0.remove(key);
                }
            }
            _ => {}
        }
    }

    /// Learns the nodes of pods that wait for volumes, and gives up on pods that have been awaited for too long.
    pub fn review(&mut self, cluster: &Cluster, now: Instant) {
        self.0.retain(|_, passed| {
            if !passed.has_node
                && let Some(node) = node_of_claims(&passed.pod, cluster)
            {
                passed.pod = Arc::new(passed.pod.on_node(Some(node)));
                passed.has_node = true;
            }
            now < passed.since + if passed.has_node { TIMEOUT_WITH_VOLUMES } else { TIMEOUT }
        });
    }

    /// The pods in flight, other than `asked`, whose nodes are known. They can be counted without waiting.
    pub fn on_known_nodes<'a>(&'a self, asked: &'a Key) -> impl Iterator<Item = &'a Arc<Object>> {
        self.0.values().filter(move |passed| passed.has_node && passed.pod.key() != asked).map(|passed| &passed.pod)
    }

    /// Finds the pods in flight that could change the answer about `asked`, given its predicates' `reads`. Returns when
    /// the newest of them passed the filter.
    pub fn awaited_since(&self, asked: &Key, reads: &[Arc<Reads>]) -> Option<Instant> {
        let is_counted = |pod: &Object| reads.iter().any(|reads| reads.touch_of_resident(pod) != Touch::Nothing);
        let others = self.0.values().filter(|passed| !passed.has_node && passed.pod.key() != asked);
        others.filter(|passed| is_counted(&passed.pod)).map(|passed| passed.since).max()
    }
}

/// Whether the pod is bound, finished or being deleted.
fn needs_no_node(pod: &Object) -> bool {
    !pod.is_pending() || pod.is_terminating()
}

fn node_of_claims<'a>(pod: &Object, cluster: &'a Cluster) -> Option<&'a str> {
    let claims = pod.pod().claims.iter();
    let claims = claims.filter_map(|claim| cluster.get(kind::CLAIM, &Key::new(pod.namespace(), &claim.name)));
    let mut unbound = claims.filter(|claim| claim.field("/spec/volumeName").is_none());
    unbound.find_map(|claim| claim.annotations().get(Effect::SELECTED_NODE))
}
