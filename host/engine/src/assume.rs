//! Makes a placement true in the scheduler's own view, so that the next cycle sees it.

use std::sync::Arc;

use wasched_cluster::{Cluster, FieldError, Object, kind};

use crate::Placement;

/// Puts `pod` on its node and applies the placement's effects. Returns the pod as it now stands.
///
/// Nothing changes if an effect would make an object unreadable.
pub fn assume(cluster: &mut Cluster, pod: &Object, placement: &Placement) -> Result<Arc<Object>, FieldError> {
    let mut placed = pod.on_node(Some(&placement.node));
    let mut others = Vec::new();
    for effect in &placement.effects {
        match effect.target(pod.key()) {
            (kind::POD, _) => placed = effect.applied_to(&placed, &placement.node, cluster)?,
            (kind, key) => {
                others.extend(
                    cluster
                        .get(kind, &key)
                        .map(|target| effect.applied_to(target, &placement.node, cluster))
                        .transpose()?,
                );
            }
        }
    }
    let placed = Arc::new(placed);
    for object in others.into_iter().map(Arc::new).chain([placed.clone()]) {
        cluster.apply(object);
    }
    Ok(placed)
}
