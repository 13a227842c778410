//! ResourceQuotas: what each has used, and whether one more object fits.

use std::collections::HashMap;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Object, kind};

use super::amounts::{self, Amounts, quantity};
use super::usage;
use crate::kinds::Kind;
use crate::values::{entries, list, namespace, text};

/// The kinds that are counted. A quota on any other, such as Secrets, has no bearing on which pods exist.
const COUNTED: [Kind; 10] = [
    Kind::Pod,
    Kind::Claim,
    Kind::ResourceClaim,
    Kind::ReplicationController,
    Kind::Deployment,
    Kind::ReplicaSet,
    Kind::StatefulSet,
    Kind::DaemonSet,
    Kind::Job,
    Kind::CronJob,
];

/// The quotas of each namespace.
#[derive(Clone, Default)]
pub(crate) struct Quotas(HashMap<String, Vec<Quota>>);

#[derive(Clone)]
struct Quota {
    name: String,
    hard: Amounts,
    used: Amounts,
    /// The quota's scopes, as `scopeSelector` requirements. An object counts only if it meets all of them.
    scopes: Vec<Value>,
}

impl Quotas {
    /// Reads the cluster's quotas, and charges them with the cluster's objects. If a quota's status states a higher
    /// use, that counts.
    pub fn of(cluster: &Cluster) -> Self {
        let mut quotas = Self::default();
        let objects: Vec<Value> = cluster.objects("ResourceQuota").map(|quota| quota.to_json()).collect();
        for object in &objects {
            quotas.0.entry(namespace(object).to_owned()).or_default().push(Quota::unused(object));
        }
        for namespace in Vec::from_iter(quotas.0.keys().cloned()) {
            for counted in COUNTED {
                let stored = cluster.objects_in(&counted.qualified(), &namespace);
                stored.for_each(|object| quotas.count(&object.to_json(), 1));
            }
        }
        for object in objects.iter().filter(|object| !is_exported(cluster, namespace(object))) {
            let mut own = quotas.0.get_mut(namespace(object)).into_iter().flatten();
            if let Some(quota) = own.find(|quota| object["metadata"]["name"] == quota.name) {
                let stated = amounts::of(&object["status"]["used"]);
                stated.iter().for_each(|(name, amount)| amounts::raise(&mut quota.used, name, *amount));
            }
        }
        quotas
    }

    /// Charges a new object to its namespace's quotas, unless one of them refuses it. The error is the API server's
    /// message.
    pub fn charge(&mut self, object: &Value) -> Result<(), String> {
        let Some(quotas) = self.0.get(namespace(object)) else { return Ok(()) };
        let usage = usage::of(object);
        let covering = || quotas.iter().filter(|quota| quota.covers(object));
        covering().try_for_each(|quota| quota.check_is_stated(object))?;
        covering().try_for_each(|quota| quota.check_fits(&usage))?;
        self.count(object, 1);
        Ok(())
    }

    /// Returns the API server's message if a quota would have no room for this object even after the object is deleted.
    pub fn overdrawn_by(&self, object: &Object) -> Option<String> {
        let (namespace, quotas) = self.0.get_key_value(object.namespace())?;
        let mut without = Self(HashMap::from([(namespace.clone(), quotas.clone())]));
        let object = object.to_json();
        without.count(&object, -1);
        let usage = usage::of(&object);
        let mut covering = without.0.values().flatten().filter(|quota| quota.covers(&object));
        covering.find_map(|quota| quota.check_fits(&usage).err())
    }

    /// Gives a deleted object's usage back to its quotas.
    pub fn release(&mut self, object: &Object) {
        if self.0.contains_key(object.namespace()) {
            self.count(&object.to_json(), -1);
        }
    }

    /// Adds the object's usage to the quotas that cover it, or subtracts it if `sign` is -1.
    fn count(&mut self, object: &Value, sign: i64) {
        let usage = usage::of(object);
        for quota in self.0.get_mut(namespace(object)).into_iter().flatten().filter(|quota| quota.covers(object)) {
            for (name, amount) in usage.iter().filter(|(name, _)| quota.hard.contains_key(*name)) {
                let used = quota.used.entry(name.clone()).or_default();
                *used = used.saturating_add(amount.saturating_mul(sign)).max(0);
            }
        }
    }
}

/// Whether the input has a namespace's workloads but none of its pods, as in an export from another cluster. The status
/// of its quotas must then be ignored, since it counts the very pods that are about to be made.
fn is_exported(cluster: &Cluster, namespace: &str) -> bool {
    let has = |kind: &str| cluster.objects_in(kind, namespace).next().is_some();
    !has(kind::POD) && COUNTED.into_iter().any(|counted| counted.is_workload() && has(&counted.qualified()))
}

impl Quota {
    fn unused(object: &Value) -> Self {
        let spec = &object["spec"];
        let plain = list(&spec["scopes"]).iter().map(|scope| json!({"scopeName": scope, "operator": "Exists"}));
        let selected = list(&spec["scopeSelector"]["matchExpressions"]).iter().cloned();
        Self {
            name: text(&object["metadata"]["name"]).to_owned(),
            hard: amounts::of(&spec["hard"]),
            used: Amounts::new(),
            scopes: plain.chain(selected).collect(),
        }
    }

    fn covers(&self, object: &Value) -> bool {
        self.scopes.iter().all(|requirement| usage::is_in_scope(requirement, object))
    }

    /// Under a quota on CPU or memory, every container must state that amount, unless the pod has resources of its own.
    fn check_is_stated(&self, object: &Value) -> Result<(), String> {
        let spec = &object["spec"];
        let has_own = ["requests", "limits"].iter().any(|part| entries(&spec["resources"][part]).next().is_some());
        if object["kind"] != "Pod" || has_own {
            return Ok(());
        }
        let unstated = self.hard.keys().filter_map(|name| {
            let (part, resource) = name.split_once('.').unwrap_or(("requests", name));
            let is_required = matches!(part, "requests" | "limits") && matches!(resource, "cpu" | "memory");
            let lacks = |container: &&Value| is_required && container["resources"][part][resource].is_null();
            let lacking = amounts::containers(spec).filter(lacks).map(|container| text(&container["name"]));
            let lacking: Vec<&str> = lacking.collect();
            (!lacking.is_empty()).then(|| format!("{name} for: {}", lacking.join(",")))
        });
        let unstated: Vec<String> = unstated.collect();
        if unstated.is_empty() {
            return Ok(());
        }
        Err(format!("failed quota: {}: must specify {}", self.name, unstated.join("; ")))
    }

    fn check_fits(&self, usage: &Amounts) -> Result<(), String> {
        let amount = |amounts: &Amounts, name: &String| amounts.get(name).copied().unwrap_or_default();
        let is_exceeded = |name: &&String| {
            let requested = amount(usage, name);
            requested > 0 && amount(&self.used, name).saturating_add(requested) > amount(&self.hard, name)
        };
        let exceeded: Vec<&String> = self.hard.keys().filter(is_exceeded).collect();
        if exceeded.is_empty() {
            return Ok(());
        }
        let [requested, used, limited] = [usage, &self.used, &self.hard].map(|amounts| {
            Vec::from_iter(exceeded.iter().map(|name| format!("{name}={}", quantity(amount(amounts, name))))).join(",")
        });
        Err(format!("exceeded quota: {}, requested: {requested}, used: {used}, limited: {limited}", self.name))
    }
}
