//! Further nodes like a given one, each with what comes with a node: its daemons, static pods, drivers and devices.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{FieldError, Key, Object, Store, kind};
use wasched_manifests::{ControlPlane, Copies, daemon_follows_to, daemon_models};

use crate::world::World;

const HOSTNAME: &str = "kubernetes.io/hostname";
const CSI_NODE: &str = "CSINode.storage.k8s.io";
const STORAGE_CAPACITY: &str = "CSIStorageCapacity.storage.k8s.io";

/// The taints that tell of one node's present state, and that a fresh one would not have.
const PASSING_TAINTS: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
];

#[derive(Clone)]
pub struct NodeModel {
    original: Arc<Object>,
    /// Its CSINode, its ResourceSlices, the storage capacities that are its alone, and its static pods.
    companions: Vec<Arc<Object>>,
    /// A pod of each DaemonSet that might serve it, and the copies of that.
    daemons: Vec<(Arc<Object>, Copies)>,
    /// The number in the name of the last copy.
    last_number: usize,
}

/// A copy that is in the cluster.
pub struct AddedNode {
    pub name: String,
    /// The DaemonSets' pods for it, which were added as pending ones.
    pub daemons: Vec<Arc<Object>>,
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
        let companions = (cluster.get(CSI_NODE, &Key::new("", name)).into_iter())
            .chain(cluster.objects(kind::RESOURCE_SLICE).filter(|slice| slice.node_name() == Some(name)))
            .chain(cluster.objects(STORAGE_CAPACITY).filter(selects_it_by_name))
            .chain(static_pods);
        Self {
            companions: companions.cloned().collect(),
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
        let companions = self.companions.iter().map(|companion| Ok(Arc::new(self.companion_for(&name, companion)?)));
        let mut others = companions.collect::<Result<Vec<_>, FieldError>>()?;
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
                !PASSING_TAINTS.iter().any(|prefix| taint["key"].as_str().is_some_and(|key| key.starts_with(prefix)))
            });
        }
        node["spec"]["unschedulable"] = Value::Null;
        node["status"]["images"] = Value::Null;
        node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        Object::from_json(node)
    }

    fn companion_for(&self, node: &str, companion: &Object) -> Result<Object, FieldError> {
        let own_name =
            if companion.kind() == CSI_NODE { node.to_owned() } else { format!("{}-{node}", companion.name()) };
        let mut copy = self.renamed(companion, own_name);
        if companion.node_name().is_some() {
            copy["spec"]["nodeName"] = node.into();
        }
        if let Some(pool) = companion.pool() {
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

    /// Has the labels that hold the original's name, as those of node-local storage do, hold the copy's.
    fn rename_values(&self, labels: &mut Value, name: &str) {
        let values = labels.as_object_mut().into_iter().flat_map(|labels| labels.iter_mut());
        values
            .filter(|(key, value)| *key == HOSTNAME || names_node(key) && is_name_of(&self.original, value))
            .for_each(|(_, value)| *value = name.into());
    }
}

/// Whether a label is one that tells nodes apart. A node written by hand may well be named like its pool or its zone.
fn names_node(key: &str) -> bool {
    let last_word = key.rsplit('/').next().unwrap_or_default().to_lowercase();
    ["hostname", "node", "nodename", "nodeid", "node-name", "node-id", "name"].contains(&&*last_word)
}

fn is_name_of(node: &Object, value: &Value) -> bool {
    value.as_str().is_some_and(|value| value == node.name() || node.labels().get(HOSTNAME) == Some(value))
}
