//! The pods that have passed the filter, and that the watch has not yet shown bound or turned down.
//!
//! kube-scheduler asks about the next pod before it has bound the last, and never says which node it chose. A rule that
//! counts residents would so be overrun in a burst. Such a rule's answer waits until the pods that it would count are
//! seen on their nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use wasched_cluster::{Cluster, Effect, Key, Object, Reads, Touch, kind};
use wasched_driver::{Unscheduled, WatchEvent};

use super::wire::Question;

/// kube-scheduler writes nothing when it turns a pod down for the same reason as before, so a pod cannot be awaited for
/// ever. This is as long as a webhook may hold up a binding.
const TIMEOUT: Duration = Duration::from_secs(30);
/// kube-scheduler's default `bindTimeoutSeconds`.
const TIMEOUT_WITH_VOLUMES: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct InFlight(HashMap<Key, Passed>);

struct Passed {
    /// On one of the nodes that passed, or on its own if `has_node`.
    pod: Arc<Object>,
    /// A claim of the pod is being provisioned for a node, which is therefore the pod's.
    has_node: bool,
    version: u64,
    unscheduled: Option<Arc<Unscheduled>>,
    since: Instant,
}

impl InFlight {
    /// Notes the answer to a question: `node` is one that passed, if any did.
    pub fn answered(&mut self, question: &Question, node: Option<&str>, cluster: &Cluster, now: Instant) {
        let pod = &question.pod;
        let is_settled =
            cluster.get(kind::POD, pod.key()).is_some_and(|seen| seen.uid() == pod.uid() && has_left(seen));
        // Every pod of a cluster has a UID, so one without is somebody's trial question.
        if node.is_none() || is_settled || pod.uid().is_empty() {
            self.0.remove(pod.key());
            return;
        }
        let passed = Passed {
            pod: Arc::new(pod.on_node(node)),
            has_node: false,
            version: question.version,
            unscheduled: question.unscheduled.clone(),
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
                let is_turned_down = is_later && seen.unscheduled.is_some() && seen.unscheduled != passed.unscheduled;
                if has_left(&seen.object) || is_turned_down {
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

    /// The pods, other than `asked`, that can be counted on their nodes without waiting.
    pub fn on_known_nodes<'a>(&'a self, asked: &'a Key) -> impl Iterator<Item = &'a Arc<Object>> {
        self.0.values().filter(move |passed| passed.has_node && passed.pod.key() != asked).map(|passed| &passed.pod)
    }

    /// When the newest pod passed that could change an answer about `asked` which rests on `reads`.
    pub fn awaited_since(&self, asked: &Key, reads: &[Arc<Reads>]) -> Option<Instant> {
        let is_counted = |pod: &Object| reads.iter().any(|reads| reads.touch_of_resident(pod) != Touch::Nothing);
        let others = self.0.values().filter(|passed| !passed.has_node && passed.pod.key() != asked);
        others.filter(|passed| is_counted(&passed.pod)).map(|passed| passed.since).max()
    }
}

/// Whether the pod needs no node any more.
fn has_left(pod: &Object) -> bool {
    !pod.is_pending() || pod.is_terminating()
}

fn node_of_claims<'a>(pod: &Object, cluster: &'a Cluster) -> Option<&'a str> {
    let claims = pod.pod().claims.iter();
    let claims = claims.filter_map(|claim| cluster.get(kind::CLAIM, &Key::new(pod.namespace(), &claim.name)));
    let mut unbound = claims.filter(|claim| claim.field("/spec/volumeName").is_none());
    unbound.find_map(|claim| claim.annotations().get(Effect::SELECTED_NODE))
}
