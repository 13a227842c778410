//! Warns of what the input leaves out, where that makes the answer other than the user expects.

use std::collections::HashSet;
use std::sync::Arc;

use wasched_cluster::{Cluster, Key, Object, kind};

use crate::error::{Origin, Problem};
use crate::inventory::Waiting;
use crate::kinds::Kind;
use crate::warnings::Warnings;

fn of_kind(waiting: &[Waiting], kind: Kind) -> impl Iterator<Item = &Waiting> {
    waiting.iter().filter(move |input| input.kind == Some(kind))
}

/// A kubelet adds this label, so a node written by hand easily lacks it, and anti-affinity then does not hold there.
pub(crate) fn warn_of_missing_hostnames(waiting: &[Waiting], warnings: &mut Warnings) {
    const HOSTNAME: &str = "kubernetes.io/hostname";
    let usage = format!(r#""topologyKey":"{HOSTNAME}""#);
    if !waiting.iter().any(|input| input.json.contains(&usage)) {
        return;
    }
    for node in of_kind(waiting, Kind::Node).filter(|node| node.object()["metadata"]["labels"].get(HOSTNAME).is_none())
    {
        let text = format!("lacks {HOSTNAME}, which pods in the input use as a topologyKey");
        warnings.add(&node.origin, Problem::at("metadata.labels", text));
    }
}

/// A node that is added by hand gets no pod of a DaemonSet that `dump` has only the pods of, and so has too much room.
pub(crate) fn warn_of_missing_daemon_sets(waiting: &[Waiting], dump: &Cluster, warnings: &mut Warnings) {
    let Some(node) = of_kind(waiting, Kind::Node).next() else { return };
    let given: HashSet<&Key> = of_kind(waiting, Kind::DaemonSet).map(|set| &set.identity.key).collect();
    let daemons = dump.objects(kind::POD).filter(|pod| pod.workload().0 == kind::DAEMON_SET);
    let mut sets = daemons.map(|pod| Key::new(pod.namespace(), pod.workload().1));
    if let Some(set) = sets.find(|set| !given.contains(set)) {
        let text = format!(
            "gets no pod of DaemonSet {set}, which is not in the input; add the output of `kubectl get daemonsets -A -o json`"
        );
        warnings.add(&node.origin, Problem::new(text));
    }
}

/// `lost` are the pods on missing nodes that their controllers replace.
pub(crate) fn warn_of_lost_pods(lost: &[&Arc<Object>], warnings: &mut Warnings) {
    for pod in lost {
        let origin = Origin::file(&format!("pod {} on node {}", pod.key(), pod.node_name().unwrap_or_default()));
        warnings.add(&origin, Problem::new("its node is not in the input, so it is placed again"));
    }
}
