//! Applies the API server's defaults and admission plugins to an object that is being created.

pub(crate) mod amounts;
mod bounds;
mod pod;
pub(crate) mod quota;
mod resources;
mod usage;

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

pub(crate) use self::bounds::Denial;
use self::pod::PodClasses;
use crate::error::Problem;
use crate::kinds::{self, Kind};
use crate::names;
use crate::values::{default, list, text};

const DEFAULT_CLASS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

/// What admission looks up, gathered from all inputs so that their order does not matter.
#[derive(Default)]
pub(crate) struct Admission {
    pod_classes: PodClasses,
    /// By namespace: the name and `spec.limits` of each LimitRange.
    limit_ranges: HashMap<String, Vec<(String, Value)>>,
    /// The creation time and name of each StorageClass that is marked as the default.
    default_storage_classes: Vec<(String, String)>,
    /// What the input says about each PersistentVolume, by name.
    volumes: HashMap<String, VolumeUse>,
    /// The volumes without a uid that state their status.
    volumes_with_status: HashSet<String>,
    /// By namespace and name: the `spec` of each ResourceClaimTemplate.
    claim_templates: HashMap<(String, String), Value>,
}

#[derive(Default)]
struct VolumeUse {
    /// Whether the input has the volume itself, and not only a claim that names it.
    exists: bool,
    /// The namespace and name of the first claim that names the volume.
    claim: Option<(String, String)>,
}

impl Admission {
    /// Remembers an object that the admission of other objects may refer to.
    pub fn observe(&mut self, kind: Kind, object: &Value) {
        let metadata = &object["metadata"];
        let name = || text(&metadata["name"]).to_owned();
        let namespace = || text(&metadata["namespace"]).to_owned();
        match kind {
            Kind::PriorityClass | Kind::RuntimeClass | Kind::Pod => self.pod_classes.observe(kind, object),
            Kind::ResourceClaimTemplate => {
                drop(self.claim_templates.insert((namespace(), name()), object["spec"].clone()))
            }
            Kind::LimitRange => {
                let ranges = self.limit_ranges.entry(namespace()).or_default();
                ranges.retain(|(earlier, _)| metadata["name"] != *earlier);
                ranges.push((name(), object["spec"]["limits"].clone()));
            }
            Kind::StorageClass if DEFAULT_CLASS.iter().any(|key| metadata["annotations"][key] == "true") => {
                // A class without a creation time is yet to be created, so it counts as the newest.
                let created = metadata["creationTimestamp"].as_str().unwrap_or("9999");
                self.default_storage_classes.push((created.to_owned(), name()));
            }
            Kind::Volume => {
                self.volumes.entry(name()).or_default().exists = true;
                let is_hand_written = !kinds::is_dumped(object) && !object["status"]["phase"].is_null();
                self.volumes_with_status.extend(is_hand_written.then(name));
            }
            Kind::Claim => {
                if let Some(volume) = object["spec"]["volumeName"].as_str().filter(|volume| !volume.is_empty()) {
                    self.volumes.entry(volume.to_owned()).or_default().claim.get_or_insert((namespace(), name()));
                }
            }
            _ => {}
        }
    }

    /// The `spec` of the ResourceClaimTemplate that an entry of a pod's `resourceClaims` names.
    pub fn claim_template(&self, namespace: &str, entry: &Value) -> Option<&Value> {
        self.claim_templates.get(&(namespace.to_owned(), entry["resourceClaimTemplateName"].as_str()?.to_owned()))
    }

    /// The entries of the namespace's LimitRanges that are of this type, such as `Container`.
    fn limits<'a>(&'a self, namespace: &str, of_type: &'a str) -> impl Iterator<Item = &'a Value> + use<'a> {
        let ranges = self.limit_ranges.get(namespace).into_iter().flatten();
        ranges.flat_map(|(_, limits)| list(limits)).filter(move |limit| limit["type"] == of_type)
    }

    /// Why the API server would deny a pod or a claim that has been [admitted](Self::admit). Quotas are checked
    /// separately.
    pub fn denial(&self, kind: Kind, object: &Value) -> Option<Denial> {
        let limits = |of_type| self.limits(text(&object["metadata"]["namespace"]), of_type);
        match kind {
            Kind::Pod => bounds::of_pod(&object["spec"], limits("Container"), limits("Pod")),
            Kind::Claim => bounds::of_claim(&object["spec"], limits("PersistentVolumeClaim")),
            _ => None,
        }
    }

    /// Completes an object that has no uid. A status that it states is kept, so that a snapshot can be written by hand.
    pub fn admit(&self, kind: Kind, object: &mut Value) -> Result<(), Problem> {
        let name = text(&object["metadata"]["name"]).to_owned();
        if !kinds::is_dumped(object) {
            object["metadata"]["uid"] = names::uid(kind.name(), text(&object["metadata"]["namespace"]), &name).into();
        }
        match kind {
            Kind::Pod => {
                let limits = Vec::from_iter(self.limits(text(&object["metadata"]["namespace"]), "Container"));
                pod::admit(object, &limits, &self.pod_classes)?;
            }
            Kind::Claim => self.claim(object),
            Kind::Volume => self.volume(&name, object),
            Kind::Node => {
                if let Some(capacity) = object["status"].get("capacity").cloned() {
                    default(&mut object["status"]["allocatable"], capacity);
                }
            }
            Kind::Namespace => object["metadata"]["labels"]["kubernetes.io/metadata.name"] = name.into(),
            Kind::StorageClass => default(&mut object["volumeBindingMode"], "Immediate"),
            Kind::CsiDriver => {
                default(&mut object["spec"]["attachRequired"], true);
                default(&mut object["spec"]["storageCapacity"], false);
            }
            Kind::ReplicationController => {
                if let Some(labels) = object["spec"]["template"]["metadata"].get("labels").cloned() {
                    default(&mut object["spec"]["selector"], labels);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn claim(&self, claim: &mut Value) {
        default(&mut claim["spec"]["volumeMode"], "Filesystem");
        let newest = self.default_storage_classes.iter().max_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        if let Some((_, class)) = newest
            && claim["metadata"]["annotations"].get("volume.beta.kubernetes.io/storage-class").is_none()
        {
            default(&mut claim["spec"]["storageClassName"], class.as_str());
        }

        // The volume controller binds a claim to the volume that it names, and the scheduler waits for that.
        let is_this = |(namespace, name): &(String, String)| {
            claim["metadata"]["namespace"] == *namespace && claim["metadata"]["name"] == *name
        };
        let volume = self.volumes.get(text(&claim["spec"]["volumeName"]));
        let gets_volume = volume.is_some_and(|volume| volume.exists && volume.claim.as_ref().is_some_and(is_this));
        default(&mut claim["status"]["phase"], if gets_volume { "Bound" } else { "Pending" });
        if claim["status"]["phase"] == "Bound" {
            default(&mut claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"], "yes");
        }
    }

    /// Whether the simulated volume controller must leave a volume alone, because a claim of the input names it or a
    /// hand-written snapshot states its status.
    pub fn is_volume_fixed(&self, volume: &str) -> bool {
        self.volumes_with_status.contains(volume) || self.volumes.get(volume).is_some_and(|known| known.claim.is_some())
    }

    fn volume(&self, name: &str, volume: &mut Value) {
        default(&mut volume["spec"]["volumeMode"], "Filesystem");
        let claim = self.volumes.get(name).and_then(|known| known.claim.as_ref());
        if let Some((namespace, name)) = claim {
            let reference = json!({"kind": "PersistentVolumeClaim", "namespace": namespace, "name": name});
            default(&mut volume["spec"]["claimRef"], reference);
        }
        default(&mut volume["status"]["phase"], if claim.is_some() { "Bound" } else { "Available" });
    }
}
