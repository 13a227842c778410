//! Further pods like a given one, as its controller would make them.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, FieldError, Key, Object, kind};

/// The annotations by which Kubernetes records a claim's progress towards a volume.
const BINDING_PREFIXES: [&str; 3] =
    ["pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner"];

/// Makes copies that are pending, and that have their own claims wherever the original has its own.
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
    pub fn of(original: &Object, cluster: &Cluster) -> Self {
        let mut pod = fresh(original.on_node(None).to_json());
        pod["status"] = json!({"phase": "Pending"});
        pod["spec"]["preemptionPolicy"] = "Never".into();
        remove(&mut pod["spec"], &["schedulingGates"]);

        let is_stateful = original.pod().controller.as_ref().is_some_and(|owner| owner.kind == "StatefulSet.apps");
        let own_claim = |volume: &Value| {
            let name = match volume["persistentVolumeClaim"]["claimName"].as_str() {
                Some(name) => Some(name.to_owned())
                    .filter(|name| is_stateful && name.ends_with(&format!("-{}", original.name())))?,
                None => format!("{}-{}", original.name(), volume.get("ephemeral").and(volume["name"].as_str())?),
            };
            Some(unbound(cluster.get(kind::CLAIM, &Key::new(original.namespace(), &name))?))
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

    /// Adds the next copy and its claims to the cluster, and returns the copy.
    pub fn add_next(&mut self, cluster: &mut Cluster) -> Result<Arc<Object>, FieldError> {
        let (claims, pod) = self.next(cluster)?;
        let pod = Arc::new(pod);
        for claim in claims {
            cluster.apply(claim);
        }
        cluster.apply(pod.clone());
        Ok(pod)
    }

    /// The next copy's claims, and the copy.
    fn next(&mut self, cluster: &Cluster) -> Result<(Vec<Object>, Object), FieldError> {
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
            claims.push(Object::from_json(match volume.pointer_mut("/persistentVolumeClaim/claimName") {
                Some(claim_name) => {
                    let own = format!("{volume_name}-{name}");
                    *claim_name = own.as_str().into();
                    named(claim.clone(), &own)
                }
                None => claim_of(&pod, &volume_name, claim),
            })?);
        }
        let mut statuses = Vec::new();
        for (entry, claim) in &self.resource_claims {
            let claim = Object::from_json(claim_of(&pod, entry, claim))?;
            statuses.push(json!({"name": entry, "resourceClaimName": claim.name()}));
            claims.push(claim);
        }
        pod["status"]["resourceClaimStatuses"] = statuses.into();
        Ok((claims, Object::from_json(pod)?))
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
    object["metadata"]["uid"] = format!("uid-of-{name}").into();
    object
}

/// A claim like `model` that the pod owns, for its volume or its entry of `resourceClaims` that is called `entry`.
fn claim_of(pod: &Value, entry: &str, model: &Value) -> Value {
    let name = pod["metadata"]["name"].as_str().unwrap_or_default();
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["metadata"]["uid"], "controller": true});
    let mut claim = named(model.clone(), &format!("{name}-{entry}"));
    claim["metadata"]["ownerReferences"] = json!([owner]);
    claim
}

fn unbound(claim: &Object) -> Value {
    let mut claim = fresh(claim.to_json());
    claim["status"] = json!({"phase": "Pending"});
    remove(&mut claim["spec"], &["volumeName"]);
    if let Some(annotations) = claim.pointer_mut("/metadata/annotations").and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !BINDING_PREFIXES.iter().any(|prefix| key.starts_with(prefix)));
    }
    claim
}
