//! Lists finished pods, which the watch of pods leaves out.

use std::sync::Arc;

use wasched_cluster::{Cluster, Mark, Object, kind};
use wasched_driver::Observed;

use crate::api::{Api, ApiError, escape};
use crate::dialect::has_known_mark;
use crate::watch::{Resource, for_each_page};

/// Which finished pods are wanted.
#[derive(Clone, Copy)]
pub enum Phases {
    Succeeded,
    SucceededOrFailed,
}

/// Lists the finished pods that have any of `marks`. All the marks must be in one namespace.
pub async fn with_marks(api: &Api, phases: Phases, marks: &[Mark]) -> Result<Vec<Observed>, ApiError> {
    let Some(first) = marks.first() else { return Ok(Vec::new()) };
    let labels = label_selector(first).filter(|_| marks.len() == 1);
    list(api, &first.namespace, phases, labels, |pod| marks.iter().any(|mark| mark.is_on(pod))).await
}

/// Lists the succeeded pods that may count towards the minimum of a gang that waits in `cluster`.
pub async fn succeeded_members(api: &Api, cluster: &Cluster) -> Result<Vec<Arc<Object>>, ApiError> {
    let pending = cluster.pending_pods();
    let mut namespaces = Vec::from_iter(pending.iter().filter(|pod| has_known_mark(pod)).map(|pod| pod.namespace()));
    namespaces.sort_unstable();
    namespaces.dedup();
    let mut members = Vec::new();
    for namespace in namespaces {
        let is_wanted = |pod: &Object| has_known_mark(pod) && cluster.get(kind::POD, pod.key()).is_none();
        let found = list(api, namespace, Phases::Succeeded, None, is_wanted).await?;
        members.extend(found.into_iter().map(|observed| observed.object));
    }
    Ok(members)
}

async fn list(
    api: &Api,
    namespace: &str,
    phases: Phases,
    labels: Option<String>,
    is_wanted: impl Fn(&Object) -> bool,
) -> Result<Vec<Observed>, ApiError> {
    let fields = match phases {
        Phases::Succeeded => "status.phase=Succeeded",
        // A field selector has no "or".
        Phases::SucceededOrFailed => "status.phase!=Pending,status.phase!=Running,status.phase!=Unknown",
    };
    let labels = labels.map(|labels| format!("labelSelector={}&", escape(&labels))).unwrap_or_default();
    let resource = Resource::new("v1", kind::POD).selecting(format!("fieldSelector={}&{labels}", escape(fields)));
    let mut found = Vec::new();
    let keep = |page: Vec<Observed>| {
        // The placeholder for an unreadable pod has no phase. It is dropped, or it would take up room on its node.
        found.extend(page.into_iter().filter(|pod| pod.object.pod().finished && is_wanted(&pod.object)));
        std::future::ready(())
    };
    for_each_page(api, &resource, Some(namespace), keep).await?;
    Ok(found)
}

/// Returns a selector for the mark, if it is a label. The mark comes from a real pod, so its key and value are valid.
fn label_selector(mark: &Mark) -> Option<String> {
    let key = mark.pointer.strip_prefix("/metadata/labels/")?.replace("~1", "/");
    Some(format!("{key}={}", mark.value))
}
