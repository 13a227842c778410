//! Warns of objects and labels that the input lacks, where the answer would otherwise surprise the user.

use std::collections::HashSet;
use std::sync::Arc;

use wasched_cluster::{Cluster, Key, Object, kind};

use crate::error::{Origin, Problem};
use crate::inventory::Deferred;
use crate::kinds::Kind;
use crate::warnings::Warnings;

fn of_kind(deferred: &[Deferred], kind: Kind) -> impl Iterator<Item = &Deferred> {
    deferred.iter().filter(move |input| input.kind == Some(kind))
}

/// Warns of nodes without a hostname label. A kubelet adds that label, so a hand-written node easily lacks it, and
/// anti-affinity then does not hold on the node.
pub(crate) fn warn_of_missing_hostnames(deferred: &[Deferred], warnings: &mut Warnings) {
    const HOSTNAME: &str = "kubernetes.io/hostname";
    let usage = format!(r#""topologyKey":"{HOSTNAME}""#);
    if !deferred.iter().any(|input| input.json.contains(&usage)) {
        return;
    }
    for node in of_kind(deferred, Kind::Node).filter(|node| node.object()["metadata"]["labels"].get(HOSTNAME).is_none())
    {
        let text = format!("lacks {HOSTNAME}, which pods in the input use as a topologyKey");
        warnings.add(&node.origin, Problem::at("metadata.labels", text));
    }
}

/// Warns if a node is added by hand while `dump` has a DaemonSet's pods but not the DaemonSet. The new node gets no
/// such pod, and so has too much room.
pub(crate) fn warn_of_missing_daemon_sets(deferred: &[Deferred], dump: &Cluster, warnings: &mut Warnings) {
    let Some(node) = of_kind(deferred, Kind::Node).next() else { return };
    let given: HashSet<&Key> = of_kind(deferred, Kind::DaemonSet).map(|set| &set.identity.key).collect();
    let daemons = dump.objects(kind::POD).filter(|pod| pod.workload().0 == kind::DAEMON_SET);
    let mut sets = daemons.map(|pod| Key::new(pod.namespace(), pod.workload().1));
    if let Some(set) = sets.find(|set| !given.contains(set)) {
        let text = format!(
            "gets no pod of DaemonSet {set}, which is not in the input; add the output of `kubectl get daemonsets -A -o json`"
        );
        warnings.add(&node.origin, Problem::new(text));
    }
}

/// Warns of each pod in `lost`, which is placed again because its node is not in the input.
pub(crate) fn warn_of_lost_pods(lost: &[&Arc<Object>], warnings: &mut Warnings) {
    for pod in lost {
        let origin = Origin::file(&format!("pod {} on node {}", pod.key(), pod.node_name().unwrap_or_default()));
        warnings.add(&origin, Problem::new("its node is not in the input, so it is placed again"));
    }
}
