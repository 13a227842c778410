//! The volume controller and the provisioners, for claims that do not wait for their first pod.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, FieldError, Key, Object, Store, kind};

use crate::admit::Admission;
use crate::identity::Identity;
use crate::kinds::Kind;
use crate::matching;
use crate::values::{list, millis, name, namespace, text};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// The annotations by which Kubernetes records a claim's progress towards a volume.
const BINDING_PREFIXES: [&str; 3] =
    ["pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner"];

/// The provisioners that Kubernetes once had built in, with the CSI drivers that now do their work.
const MIGRATED_PROVISIONERS: [(&str, &str); 7] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/azure-file", "file.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
    ("kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
];

/// The order in which the controller prefers volumes: those with the fewest access modes, then the smallest, then by name.
type Preference = (usize, i64, String);

/// The unbound volumes. They are indexed when the first claim needs one.
#[derive(Clone, Default)]
pub(super) struct Volumes(Option<Unbound>);

#[derive(Clone, Default)]
struct Unbound {
    by_class: HashMap<String, BTreeMap<Preference, Arc<Value>>>,
    /// The volumes whose `claimRef` names a claim that is not bound yet, by the key of that claim.
    reserved: HashMap<Key, Arc<Value>>,
}

impl Volumes {
    /// Binds a new claim to the volume that suits it best, or else to one that is provisioned for it, if there is either.
    pub fn bind(&mut self, store: &mut dyn Store, admission: &Admission, claim: &mut Value) -> Result<(), FieldError> {
        self.bind_if(store, admission, claim, true).map(drop)
    }

    /// Like [`bind`](Self::bind), but provisions a volume only if `may_provision`. Returns whether the claim got a
    /// volume.
    pub fn bind_if(
        &mut self,
        store: &mut dyn Store,
        admission: &Admission,
        claim: &mut Value,
        may_provision: bool,
    ) -> Result<bool, FieldError> {
        if !text(&claim["spec"]["volumeName"]).is_empty() {
            return Ok(false);
        }
        let class = storage_class(store.cluster(), class_of(claim));
        let waits_for_pod = class["volumeBindingMode"] == "WaitForFirstConsumer";
        let unbound = self.0.get_or_insert_with(|| Unbound::of(store.cluster(), admission));
        let volume = match unbound.take_reserved(claim) {
            None if waits_for_pod => None,
            None => unbound.take_best(claim).or_else(|| provisioned(&class, claim).filter(|_| may_provision)),
            reserved => reserved,
        };
        let Some(mut volume) = volume else { return Ok(false) };

        volume["spec"]["claimRef"] = json!({
            "kind": "PersistentVolumeClaim",
            "namespace": namespace(claim),
            "name": name(claim),
            "uid": claim["metadata"]["uid"],
        });
        volume["status"] = json!({"phase": "Bound"});
        claim["spec"]["volumeName"] = name(&volume).into();
        claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"] = "yes".into();
        claim["status"] = json!({"phase": "Bound", "capacity": volume["spec"]["capacity"]});
        store.put(Object::from_json(volume)?.into());
        Ok(true)
    }
}

impl Unbound {
    fn of(cluster: &Cluster, admission: &Admission) -> Self {
        let mut unbound = Self::default();
        for volume in cluster.objects(kind::VOLUME).filter(|volume| !volume.is_terminating()) {
            let volume = volume.to_json();
            let is_available = matches!(volume["status"]["phase"].as_str(), None | Some("Available" | "Pending"));
            let reference = &volume["spec"]["claimRef"];
            if !is_available || admission.is_volume_fixed(name(&volume)) {
                continue;
            }
            if reference.is_null() {
                let preference =
                    (list(&volume["spec"]["accessModes"]).len(), capacity(&volume), name(&volume).to_owned());
                unbound.by_class.entry(class_of(&volume).to_owned()).or_default().insert(preference, volume.into());
            } else {
                unbound
                    .reserved
                    .insert(Key::new(text(&reference["namespace"]), text(&reference["name"])), volume.into());
            }
        }
        unbound
    }

    /// Takes the volume that is reserved for the claim. As in Kubernetes, neither the class nor the claim's selector
    /// has to match.
    fn take_reserved(&mut self, claim: &Value) -> Option<Value> {
        let volume = self.reserved.remove(&Identity::of(claim).key)?;
        let uid = &volume["spec"]["claimRef"]["uid"];
        let is_for_it = text(uid).is_empty() || *uid == claim["metadata"]["uid"];
        (is_for_it && suits(&volume, claim)).then(|| Arc::unwrap_or_clone(volume))
    }

    fn take_best(&mut self, claim: &Value) -> Option<Value> {
        /// There are no more access modes than this.
        const MOST_MODES: usize = 4;

        let volumes = self.by_class.get_mut(class_of(claim))?;
        let large_enough = |modes| volumes.range((modes, request(claim), String::new())..(modes + 1, 0, String::new()));
        let (preference, _) = (0..=MOST_MODES).flat_map(large_enough).find(|(_, volume)| {
            suits(volume, claim) && matching::selects(&claim["spec"]["selector"], &volume["metadata"]["labels"])
        })?;
        let preference = preference.clone();
        volumes.remove(&preference).map(Arc::unwrap_or_clone)
    }
}

/// The storage class of a claim or a volume; empty if it has none.
pub(super) fn class_of(object: &Value) -> &str {
    let annotated = object["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
    annotated.unwrap_or(text(&object["spec"]["storageClassName"]))
}

/// The StorageClass of this name, or null.
fn storage_class(cluster: &Cluster, name: &str) -> Value {
    cluster.get(&Kind::StorageClass.qualified(), &Key::new("", name)).map(|class| class.to_json()).unwrap_or_default()
}

fn capacity(volume: &Value) -> i64 {
    millis(&volume["spec"]["capacity"]["storage"]).unwrap_or_default()
}

fn request(claim: &Value) -> i64 {
    millis(&claim["spec"]["resources"]["requests"]["storage"]).unwrap_or_default()
}

fn suits(volume: &Value, claim: &Value) -> bool {
    let is_block = |object: &Value| object["spec"]["volumeMode"] == "Block";
    let offered_modes = list(&volume["spec"]["accessModes"]);
    capacity(volume) >= request(claim)
        && is_block(volume) == is_block(claim)
        && text(&volume["spec"]["volumeAttributesClassName"]) == text(&claim["spec"]["volumeAttributesClassName"])
        && list(&claim["spec"]["accessModes"]).iter().all(|mode| offered_modes.contains(mode))
}

/// The volume that the class's provisioner makes. Which of the allowed topologies it picks cannot be known, so the volume
/// is reachable from all of them. No provisioner serves a claim that has a selector.
fn provisioned(class: &Value, claim: &Value) -> Option<Value> {
    let provisioner = class["provisioner"].as_str().filter(|provisioner| *provisioner != NO_PROVISIONER)?;
    if !claim["spec"]["selector"].is_null() {
        return None;
    }
    let migrated = MIGRATED_PROVISIONERS.iter().find(|(built_in, _)| *built_in == provisioner);
    let driver = migrated.map_or(provisioner, |(_, driver)| driver);
    let volume_name = format!("pvc-{}", text(&claim["metadata"]["uid"]));
    let mut volume = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": volume_name, "annotations": {"pv.kubernetes.io/provisioned-by": driver}},
        "spec": {
            "accessModes": claim["spec"]["accessModes"],
            "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
            "csi": {"driver": driver, "volumeHandle": volume_name},
            "storageClassName": name(class),
            "volumeMode": claim["spec"]["volumeMode"],
        },
    });
    let node_term = |topology: &Value| {
        let requirement = |label: &Value| json!({"key": label["key"], "operator": "In", "values": label["values"]});
        json!({"matchExpressions": Vec::from_iter(list(&topology["matchLabelExpressions"]).iter().map(requirement))})
    };
    let terms: Vec<Value> = list(&class["allowedTopologies"]).iter().map(node_term).collect();
    if !terms.is_empty() {
        volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": terms}});
    }
    Some(volume)
}

/// Reclaims the volume of a deleted claim. A local volume with the `Delete` policy becomes available again, and any
/// other volume is removed.
pub(super) fn reclaim(store: &mut dyn Store, claim: &Value) {
    let key = Key::new("", text(&claim["spec"]["volumeName"]));
    let Some(volume) = store.cluster().get(kind::VOLUME, &key) else { return };
    let mut volume = volume.to_json();
    let is_static = storage_class(store.cluster(), class_of(claim))["provisioner"] == NO_PROVISIONER;
    let is_wiped = is_static && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete";
    volume["spec"]["claimRef"] = Value::Null;
    volume["status"] = json!({"phase": "Available"});
    match Object::from_json(volume) {
        Ok(volume) if is_wiped => store.put(volume.into()),
        _ => store.delete(kind::VOLUME, &key),
    }
}

/// Returns a copy of the claim that has no volume yet.
pub(super) fn unbound(claim: &Object) -> Value {
    let mut claim = claim.to_json();
    claim["status"] = json!({"phase": "Pending"});
    claim["spec"]["volumeName"] = Value::Null;
    claim["metadata"]["deletionTimestamp"] = Value::Null;
    if let Some(annotations) = claim.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !BINDING_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
    }
    claim
}

/// The PersistentVolumes that a pod's claims are bound to.
pub fn volumes_of<'a>(cluster: &'a Cluster, pod: &'a Object) -> impl Iterator<Item = &'a Arc<Object>> {
    pod.pod().claims.iter().filter_map(|claim| {
        let claim = cluster.get(kind::CLAIM, &Key::new(pod.namespace(), &claim.name))?.to_json();
        cluster.get(kind::VOLUME, &Key::new("", claim["spec"]["volumeName"].as_str()?))
    })
}

/// Whether a volume's node affinity admits any of the cluster's nodes.
pub fn is_reachable(volume: &Object, cluster: &Cluster) -> bool {
    let required = volume.to_json()["spec"]["nodeAffinity"]["required"].take();
    cluster.objects(kind::NODE).any(|node| matching::admits_node(&required, node))
}
