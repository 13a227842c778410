//! Sets of running pods, to count and to sum over.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::bindings::wasched::policy::cluster::Nodes;
use crate::{Group, Pod, PodQuery, Requirement};

/// Some of the pods that have a node and have not finished. A pod counts from the moment at which it is placed.
///
/// ```no_run
/// # use wasched_sdk::prelude::*;
/// # fn reads(pod: &Pod, node: Node) {
/// let replicas = pod.replicas();
/// let on_this_node = node.count(&replicas);
/// let by_zone = replicas.count_by("topology.kubernetes.io/zone");
/// let gpus = Pods::in_namespace(&pod.namespace()).with_label("team", "ml").request("nvidia.com/gpu");
/// # }
/// ```
#[derive(Default)]
pub struct Pods {
    selector: Vec<Requirement>,
    namespace: Option<String>,
    workload: Option<String>,
    group: Option<Group>,
    /// Made on first use, with a number that no other query of this call has.
    query: OnceCell<(PodQuery, u32)>,
}

impl Pods {
    /// The pods of every namespace that the policy may see.
    pub fn all() -> Self {
        Self::default()
    }

    /// The pods of one namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..Self::default() }
    }

    /// Keeps the pods that have this label.
    #[must_use]
    pub fn with_label(self, key: &str, value: &str) -> Self {
        self.matching([Requirement::equals(key, value)])
    }

    /// Keeps the pods whose labels meet all of `selector`.
    #[must_use]
    pub fn matching(mut self, selector: impl IntoIterator<Item = Requirement>) -> Self {
        self.selector.extend(selector);
        Self { query: OnceCell::new(), ..self }
    }

    /// How many there are in the whole cluster.
    pub fn count(&self) -> u32 {
        Nodes::all().total_pods(self.query())
    }

    /// How many there are for each value of a node label, such as each zone. Nodes that lack the label are left out.
    pub fn count_by(&self, node_label: &str) -> BTreeMap<String, u32> {
        Nodes::all().total_pods_by(self.query(), node_label).into_iter().collect()
    }

    /// How many there are on nodes whose label has this value.
    pub fn count_on(&self, node_label: &str, value: &str) -> u32 {
        self.count_by(node_label).get(value).copied().unwrap_or(0)
    }

    /// The sum of their requests for a resource: millicores for `cpu`, whole units otherwise.
    pub fn request(&self, resource: &str) -> i64 {
        Nodes::all().total_request(self.query(), resource)
    }

    /// The same set, for methods such as [`Nodes::residents`](crate::Nodes::residents). Do not narrow it.
    pub fn query(&self) -> &PodQuery {
        &self.numbered_query().0
    }

    pub(crate) fn numbered_query(&self) -> &(PodQuery, u32) {
        static MADE: AtomicU32 = AtomicU32::new(0);
        self.query.get_or_init(|| {
            let query = PodQuery::new(&self.selector);
            if let Some(namespace) = &self.namespace {
                query.in_namespaces(std::slice::from_ref(namespace), None);
            }
            if let Some(workload) = &self.workload {
                query.in_workload(workload);
            }
            if let Some(group) = &self.group {
                query.with_value(&group.mark, &group.value);
                query.with_field("/metadata/deletionTimestamp", false);
            }
            (query, MADE.fetch_add(1, Ordering::Relaxed))
        })
    }
}

impl Pod {
    /// The running pods of this pod's workload: those of its controller, or of all of a Deployment's ReplicaSets.
    pub fn replicas(&self) -> Pods {
        Pods { workload: Some(self.workload()), ..Pods::in_namespace(&self.namespace()) }
    }

    /// The members of this pod's group that have a node and are not being deleted. `None` if it is in no group.
    pub fn placed_members(&self) -> Option<Pods> {
        Some(Pods { group: Some(self.group()?), ..Pods::in_namespace(&self.namespace()) })
    }
}
