//! Makes copies of a pod, as its controller would. A copy gets new claims for a StatefulSet's templates, `ephemeral`
//! volumes and ResourceClaimTemplates, and shares all other claims.

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Key, Object, kind};

use super::own_claims::own_claims;
use super::volumes::unbound;
use crate::names;
use crate::templates::tie_to_node;
use crate::values::{namespace, text};

/// A pending pod that is not in the cluster yet, and the claims that are its own.
pub struct PodCopy {
    pub(super) pod: Value,
    pub(super) claims: Vec<Value>,
}

impl PodCopy {
    /// Ties the copy of a DaemonSet's pod to another node.
    #[must_use]
    pub fn tied_to(mut self, node: &str) -> Self {
        tie_to_node(&mut self.pod, node);
        self
    }
}

/// Makes copies that are pending, and that have their own claims wherever the original has its own.
#[derive(Clone)]
pub struct Copies {
    original: Key,
    pod: Value,
    /// For each claim that belongs to the original alone: the index of its volume, and an unbound claim like it.
    claims: Vec<(usize, Value)>,
    /// For each ResourceClaim that was made from a template: its name within the pod, and an unallocated claim like it.
    resource_claims: Vec<(String, Value)>,
    made: usize,
}

impl Copies {
    /// Prepares to copy `original`. The copies never preempt, and have no scheduling gates.
    pub fn of(original: &Object, cluster: &Cluster) -> Self {
        let mut pod = fresh(original.on_node(None).to_json());
        pod["status"] = json!({"phase": "Pending"});
        pod["spec"]["preemptionPolicy"] = "Never".into();
        remove(&mut pod["spec"], &["schedulingGates"]);

        let own_claim = |volume: &Value| {
            let ephemeral =
                || Some(format!("{}-{}", original.name(), volume.get("ephemeral").and(volume["name"].as_str())?));
            let name = volume["persistentVolumeClaim"]["claimName"].as_str().map(String::from).or_else(ephemeral)?;
            let claim =
                own_claims(cluster, original).find(|claim| claim.kind() == kind::CLAIM && claim.name() == name)?;
            Some(fresh(unbound(claim)))
        };
        let volumes = pod["spec"]["volumes"].as_array().into_iter().flatten().enumerate();
        let claims = volumes.filter_map(|(index, volume)| Some((index, own_claim(volume)?))).collect();
        let generated = original.pod().resource_claims.iter().filter(|reference| reference.is_generated);
        let resource_claims = generated.filter_map(|reference| {
            let key = Key::new(original.namespace(), reference.claim.as_ref()?);
            let mut claim = fresh(cluster.get(kind::RESOURCE_CLAIM, &key)?.to_json());
            remove(&mut claim, &["status"]);
            Some((reference.name.to_string(), claim))
        });
        Self { original: original.key().clone(), pod, claims, resource_claims: resource_claims.collect(), made: 0 }
    }

    /// The next copy, under a name that no pod in the cluster has.
    pub fn next_in(&mut self, cluster: &Cluster) -> PodCopy {
        let name = loop {
            self.made += 1;
            let name = format!("{}-copy-{}", self.original.name, self.made);
            if cluster.get(kind::POD, &Key::new(&self.original.namespace, &name)).is_none() {
                break name;
            }
        };
        let mut pod = named(self.pod.clone(), &name);
        if let Some(label) = pod.pointer_mut("/metadata/labels/statefulset.kubernetes.io~1pod-name") {
            *label = name.as_str().into();
        }
        let mut claims = Vec::new();
        for (index, claim) in &self.claims {
            let volume = &mut pod["spec"]["volumes"][index];
            let volume_name = volume["name"].as_str().unwrap_or_default().to_owned();
            claims.push(match volume.pointer_mut("/persistentVolumeClaim/claimName") {
                Some(claim_name) => {
                    let own = format!("{volume_name}-{name}");
                    *claim_name = own.as_str().into();
                    named(claim.clone(), &own)
                }
                None => claim_of(&pod, &volume_name, claim),
            });
        }
        let mut statuses = Vec::new();
        for (entry, claim) in &self.resource_claims {
            let claim = claim_of(&pod, entry, claim);
            statuses.push(json!({"name": entry, "resourceClaimName": claim["metadata"]["name"]}));
            claims.push(claim);
        }
        pod["status"]["resourceClaimStatuses"] = statuses.into();
        PodCopy { pod, claims }
    }
}

fn remove(map: &mut Value, keys: &[&str]) {
    if let Some(map) = map.as_object_mut() {
        map.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn fresh(mut object: Value) -> Value {
    remove(&mut object["metadata"], &["creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"]);
    object
}

fn named(mut object: Value, name: &str) -> Value {
    object["metadata"]["name"] = name.into();
    object["metadata"]["uid"] = names::uid(text(&object["kind"]), namespace(&object), name).into();
    object
}

/// Copies the claim `model` for the pod, as its owner. `entry` is the name of the pod's volume, or of its entry in
/// `resourceClaims`.
fn claim_of(pod: &Value, entry: &str, model: &Value) -> Value {
    let name = pod["metadata"]["name"].as_str().unwrap_or_default();
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"], "controller": true});
    let mut claim = named(model.clone(), &format!("{name}-{entry}"));
    claim["metadata"]["ownerReferences"] = json!([owner]);
    claim
}
