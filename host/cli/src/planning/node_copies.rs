//! Makes copies of a node, each with its own host name, DaemonSet pods, static pods, CSI limits, reported storage and
//! devices. A copy is ready and is not cordoned.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{FieldError, Key, Object, Store, kind};
use wasched_manifests::{ControlPlane, Copies, daemon_follows_to, daemon_models};

use crate::world::World;

const HOSTNAME: &str = "kubernetes.io/hostname";
const CSI_NODE: &str = "CSINode.storage.k8s.io";
const STORAGE_CAPACITY: &str = "CSIStorageCapacity.storage.k8s.io";

/// Prefixes of the taints that describe one node's present state, which a new node would not have.
const TRANSIENT_TAINTS: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
];

/// The node that is copied, with the objects that every copy needs its own version of.
#[derive(Clone)]
pub struct NodeModel {
    original: Arc<Object>,
    /// The node's CSINode, ResourceSlices and static pods, and the CSIStorageCapacities that select only this node.
    per_node_objects: Vec<Arc<Object>>,
    /// A pod of each DaemonSet that might run on a copy, with the factory that copies the pod.
    daemons: Vec<(Arc<Object>, Copies)>,
    /// The number in the name of the last copy.
    last_number: usize,
}

/// A copy that is in the cluster.
pub struct AddedNode {
    pub name: String,
    /// The DaemonSets' pods for the new node, which were added as pending pods.
    pub daemons: Vec<Arc<Object>>,
    /// The node itself, and every other object that was added with it.
    others: Vec<Arc<Object>>,
}

impl NodeModel {
    pub fn of(world: &World, node: Arc<Object>) -> Self {
        let cluster = &world.cluster;
        let name = node.name();
        let residents = cluster.row_of(name).into_iter().flat_map(|row| cluster.residents(row));
        let static_pods = residents.map(|&slot| cluster.pod(slot)).filter(|pod| pod.is_static());
        let daemons = daemon_models(cluster, &world.control_plane, name);
        let selects_it_by_name = |capacity: &&Arc<Object>| {
            let labels = capacity.to_json()["nodeTopology"]["matchLabels"].take();
            labels.as_object().into_iter().flatten().any(|(_, value)| is_name_of(&node, value))
        };
        let per_node_objects = (cluster.get(CSI_NODE, &Key::new("", name)).into_iter())
            .chain(cluster.objects(kind::RESOURCE_SLICE).filter(|slice| slice.node_name() == Some(name)))
            .chain(cluster.objects(STORAGE_CAPACITY).filter(selects_it_by_name))
            .chain(static_pods);
        Self {
            per_node_objects: per_node_objects.cloned().collect(),
            daemons: daemons.iter().map(|pod| (pod.clone(), Copies::of(pod, cluster))).collect(),
            original: node,
            last_number: 0,
        }
    }

    pub fn name(&self) -> &str {
        self.original.name()
    }

    /// Adds the next copy.
    pub fn add_copy(
        &mut self,
        store: &mut dyn Store,
        control_plane: &mut ControlPlane,
    ) -> Result<AddedNode, FieldError> {
        let name = loop {
            self.last_number += 1;
            let name = format!("{}-copy-{}", self.name(), self.last_number);
            if store.cluster().row_of(&name).is_none() {
                break name;
            }
        };
        let node = Arc::new(self.node_named(&name)?);
        let per_node_objects =
            self.per_node_objects.iter().map(|object| Ok(Arc::new(self.copy_for_node(&name, object)?)));
        let mut others = per_node_objects.collect::<Result<Vec<_>, FieldError>>()?;
        others.push(node.clone());
        others.iter().for_each(|object| store.put(object.clone()));
        let mut daemons = Vec::new();
        for (pod, copies) in &mut self.daemons {
            if daemon_follows_to(store.cluster(), pod, &node) {
                let copy = copies.next_in(store.cluster()).tied_to(&name);
                daemons.push(control_plane.add_copy(store, copy)?);
            }
        }
        Ok(AddedNode { name, daemons, others })
    }

    /// Takes the last copy away again.
    pub fn remove_copy(&mut self, added: AddedNode, store: &mut dyn Store, control_plane: &mut ControlPlane) {
        self.last_number -= 1;
        added.daemons.iter().for_each(|pod| control_plane.remove_copy(store, pod.key()));
        added.others.iter().for_each(|object| store.delete(object.kind(), object.key()));
    }

    fn node_named(&self, name: &str) -> Result<Object, FieldError> {
        let mut node = self.renamed(&self.original, name.to_owned());
        self.rename_values(&mut node["metadata"]["labels"], name);
        if let Some(taints) = node.pointer_mut("/spec/taints").and_then(Value::as_array_mut) {
            taints.retain(|taint| {
                !TRANSIENT_TAINTS.iter().any(|prefix| taint["key"].as_str().is_some_and(|key| key.starts_with(prefix)))
            });
        }
        node["spec"]["unschedulable"] = Value::Null;
        node["status"]["images"] = Value::Null;
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        Object::from_json(node)
    }

    fn copy_for_node(&self, node: &str, object: &Object) -> Result<Object, FieldError> {
        let own_name = if object.kind() == CSI_NODE { node.to_owned() } else { format!("{}-{node}", object.name()) };
        let mut copy = self.renamed(object, own_name);
        if object.node_name().is_some() {
            copy["spec"]["nodeName"] = node.into();
        }
        if let Some(pool) = object.pool() {
            copy["spec"]["pool"]["name"] =
                if pool.name == self.name() { node.to_owned() } else { format!("{}-{node}", pool.name) }.into();
        }
        if let Some(labels) = copy.pointer_mut("/nodeTopology/matchLabels") {
            self.rename_values(labels, node);
        }
        Object::from_json(copy)
    }

    fn renamed(&self, object: &Object, name: String) -> Value {
        let mut copy = object.to_json();
        copy["metadata"]["uid"] = format!("{}-{}", object.uid(), self.last_number).into();
        copy["metadata"]["name"] = name.into();
        copy["metadata"]["deletionTimestamp"] = Value::Null;
        copy
    }

    /// Puts the copy's name into the labels that hold the original's name, such as those of node-local storage.
    fn rename_values(&self, labels: &mut Value, name: &str) {
        for (key, value) in labels.as_object_mut().into_iter().flatten() {
            if key == HOSTNAME || (names_node(key) && is_name_of(&self.original, value)) {
                *value = name.into();
            }
        }
    }
}

/// Whether a label's key suggests that it holds a node's name. The value alone does not tell, since a node written by
/// hand may be named like its pool or its zone.
fn names_node(key: &str) -> bool {
    let last_word = key.rsplit('/').next().unwrap_or_default().to_lowercase();
    ["hostname", "node", "nodename", "nodeid", "node-name", "node-id", "name"].contains(&&*last_word)
}

fn is_name_of(node: &Object, value: &Value) -> bool {
    value.as_str().is_some_and(|value| value == node.name() || node.labels().get(HOSTNAME) == Some(value))
}
