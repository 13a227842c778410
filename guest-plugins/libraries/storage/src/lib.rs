//! Code that the volume plugins share for reading a pod's claims, storage classes and in-tree disks.

mod in_tree;

use serde::de::DeserializeOwned;
use wasched_sdk::{Claim, ObjectName, Objects, Pod, Result, TextColumn};

pub use in_tree::{IN_TREE, InTree};

/// The kind of a claim.
pub const CLAIM: &str = "PersistentVolumeClaim";
/// The kind of a volume.
pub const VOLUME: &str = "PersistentVolume";
/// The kind of a storage class.
pub const CLASS: &str = "StorageClass.storage.k8s.io";
/// The kind that lists a node's drivers. It has the name of its node.
pub const CSI_NODE: &str = "CSINode.storage.k8s.io";

/// The label of a node's or a volume's zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The label of a node's or a volume's region.
pub const REGION: &str = "topology.kubernetes.io/region";
/// The deprecated form of [`ZONE`].
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
/// The deprecated form of [`REGION`].
pub const BETA_REGION: &str = "failure-domain.beta.kubernetes.io/region";
/// Separates the zones in the label of a volume that has several.
pub const ZONE_SEPARATOR: &str = "__";

/// Claims that a pod's volumes name, whether or not they exist.
pub struct PodClaims {
    /// The namespace of the pod, and so of its claims.
    pub namespace: String,
    /// The claims as the pod names them.
    pub named: Vec<Claim>,
    /// One row for each of `named`.
    pub objects: Objects,
}

impl PodClaims {
    /// Every claim of the pod, or `None` if it has none. That case costs one read.
    pub fn of(pod: &Pod) -> Option<Self> {
        Self::look_up(pod, pod.claims())
    }

    /// The claims that are not those of `ephemeral` volumes.
    pub fn persistent(pod: &Pod) -> Option<Self> {
        Self::look_up(pod, pod.claims().into_iter().filter(|claim| !claim.ephemeral).collect())
    }

    fn look_up(pod: &Pod, named: Vec<Claim>) -> Option<Self> {
        if named.is_empty() {
            return None;
        }
        let namespace = pod.namespace();
        let names: Vec<_> = named.iter().map(|claim| ObjectName::namespaced(&namespace, &claim.name)).collect();
        Some(Self { objects: Objects::get(CLAIM, &names), namespace, named })
    }

    /// The first claim that does not exist.
    pub fn first_missing(&self) -> Option<&str> {
        let row = self.objects.exists().iter().position(|exists| !exists)?;
        Some(&self.named[row].name)
    }
}

/// Words a missing object as the API server does.
pub fn not_found(resource: &str, name: &str) -> String {
    format!("{resource} \"{name}\" not found")
}

/// The names of the classes of claims or of volumes.
pub struct ClassNames {
    annotation: TextColumn,
    field: TextColumn,
}

impl ClassNames {
    /// Reads the class name of every row.
    pub fn of(objects: &Objects) -> Self {
        Self {
            annotation: objects.annotation("volume.beta.kubernetes.io/storage-class"),
            field: objects.text("/spec/storageClassName"),
        }
    }

    /// The class of one row, or `""`. The beta annotation takes precedence over the field, as in kube-scheduler.
    pub fn get(&self, row: usize) -> &str {
        self.annotation.text(row).or(self.field.text(row)).unwrap_or_default()
    }

    /// The rows that have this class.
    pub fn rows_of(&self, class: &str) -> Vec<u32> {
        let annotated = self.annotation.map(|name| name.as_deref().map(|name| name == class));
        let named = self.field.map(|name| name.as_deref().unwrap_or_default() == class);
        let matches = annotated.iter().zip(named.iter()).map(|(annotated, &named)| annotated.unwrap_or(named));
        (0..).zip(matches).filter_map(|(row, matches)| matches.then_some(row)).collect()
    }

    /// The class objects, one for each row.
    pub fn classes(&self) -> Objects {
        let names: Vec<_> = (0..self.field.index().len()).map(|row| ObjectName::global(self.get(row))).collect();
        Objects::get(CLASS, &names)
    }
}

/// For each class: whether its claims stay unbound until a pod that uses them has a node.
pub fn waits_for_consumer(classes: &Objects) -> Vec<bool> {
    classes.text("/volumeBindingMode").iter().map(|mode| mode.as_deref() == Some("WaitForFirstConsumer")).collect()
}

/// Deserializes a field of one row. The error names the object and the field.
pub fn field_of<T: DeserializeOwned>(objects: &Objects, row: usize, pointer: &str) -> Result<Option<T>> {
    let object = objects.select(&[row as u32]);
    let column = object.text(pointer);
    column
        .text(0)
        .map(|text| serde_json::from_str(text).map_err(|error| malformed(&object, 0, pointer, &error)))
        .transpose()
}

/// The error for a field that does not have the shape that the API gives it.
pub fn malformed(objects: &Objects, row: usize, pointer: &str, error: &serde_json::Error) -> wasched_sdk::Error {
    format!("{pointer} of \"{}\" is malformed: {error}", name_of(objects, row)).into()
}

/// Reads the name of one row, without fetching the names of the others.
pub fn name_of(objects: &Objects, row: usize) -> String {
    objects.select(&[row as u32]).text("/metadata/name").text(0).unwrap_or_default().to_owned()
}
