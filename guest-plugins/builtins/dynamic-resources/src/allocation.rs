//! Writes the devices that a claim gets as its `status.allocation`.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::amount::Amount;
use crate::api::DeviceToleration;
use crate::demand::Claim;
use crate::search::Pick;
use crate::slices::Reach;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Allocation<'p> {
    devices: Devices<'p>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_selector: Option<Value>,
}

#[derive(Serialize)]
struct Devices<'p> {
    results: Vec<DeviceResult<'p>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    config: Vec<Config<'p>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DeviceResult<'p> {
    request: &'p str,
    driver: &'p str,
    pool: &'p str,
    device: &'p str,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    admin_access: bool,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tolerations: &'p [DeviceToleration],
    #[serde(rename = "shareID", skip_serializing_if = "Option::is_none")]
    share_id: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    consumed_capacity: BTreeMap<&'p str, Amount>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    binding_conditions: &'p [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    binding_failure_conditions: &'p [String],
}

#[derive(Serialize)]
struct Config<'p> {
    source: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    requests: Vec<&'p str>,
    opaque: Option<&'p RawValue>,
}

impl<'p> Allocation<'p> {
    /// `picks` are the devices of this claim. `identity` must be unique to the claim, since share IDs are derived from
    /// it.
    pub fn new(claim: &'p Claim, picks: &[&'p Pick], node: &str, identity: &str) -> Self {
        let result = |(index, pick): (usize, &&'p Pick)| {
            let device = pick.candidate.device;
            let share = pick.candidate.share.as_deref();
            let capacities = share.map(|share| device.capacity().keys().map(String::as_str).zip(share.iter().copied()));
            DeviceResult {
                request: &pick.alternative.name,
                driver: device.slice.driver(),
                pool: device.slice.pool(),
                device: device.name(),
                admin_access: pick.alternative.spec.admin_access,
                tolerations: &pick.alternative.spec.tolerations,
                share_id: share.map(|_| share_id(identity, index)),
                consumed_capacity: capacities.into_iter().flatten().collect(),
                binding_conditions: device.binding_conditions(),
                binding_failure_conditions: device.failure_conditions(),
            }
        };
        let devices = Devices { results: picks.iter().enumerate().map(result).collect(), config: config(claim, picks) };
        Self { devices, node_selector: node_selector(picks, node) }
    }
}

/// A plugin has no entropy, so this UUID is a hash.
fn share_id(identity: &str, index: usize) -> String {
    let [high, low] = [0, 1].map(|half| {
        let mut hasher = DefaultHasher::new();
        (identity, index, half).hash(&mut hasher);
        hasher.finish()
    });
    let digits = format!("{high:016x}{low:016x}");
    format!("{}-{}-8{}-8{}-{}", &digits[..8], &digits[8..12], &digits[13..16], &digits[17..20], &digits[20..])
}

/// Collects the allocation's configuration. The classes' entries come first, so that the claim's own override them.
fn config<'p>(claim: &'p Claim, picks: &[&'p Pick]) -> Vec<Config<'p>> {
    let mut chosen: Vec<_> = picks.iter().map(|pick| pick.alternative).collect();
    chosen.dedup_by_key(|alternative| &alternative.name);
    let mut config = Vec::new();
    for (index, first) in chosen.iter().enumerate() {
        let of_class = || chosen.iter().enumerate().filter(|(_, other)| other.class.name == first.class.name);
        if of_class().all(|(other, _)| other >= index) {
            let requests: Vec<&str> = of_class().map(|(_, alternative)| alternative.name.as_str()).collect();
            let entries = first.class.config.iter().map(|entry| entry.opaque.as_deref());
            config.extend(entries.map(|opaque| Config { source: "FromClass", requests: requests.clone(), opaque }));
        }
    }
    let is_chosen = |name: &String| {
        claim.requests.iter().any(|request| request.name == *name) || chosen.iter().any(|one| one.name == *name)
    };
    for entry in claim.config.iter().filter(|entry| entry.requests.is_empty() || entry.requests.iter().any(is_chosen)) {
        let requests = entry.requests.iter().map(String::as_str).collect();
        config.push(Config { source: "FromClaim", requests, opaque: entry.opaque.as_deref() });
    }
    config
}

/// The nodes that reach all the devices. `None` if every node does.
fn node_selector(picks: &[&Pick], node: &str) -> Option<Value> {
    let this_node = || {
        let name = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        Some(json!({"nodeSelectorTerms": [{"matchFields": [name]}]}))
    };
    let mut term = BTreeMap::<&str, Vec<&Value>>::new();
    for device in picks.iter().map(|pick| pick.candidate.device) {
        match device.reach() {
            _ if device.binds_to_node() => return this_node(),
            Reach::Node(_) => return this_node(),
            Reach::Selector(selector) => {
                // The API server allows only one term. Several could not be merged with another device's, so the claim
                // is tied to this node.
                let Some([own]) = selector["nodeSelectorTerms"].as_array().map(Vec::as_slice) else {
                    return this_node();
                };
                for field in ["matchExpressions", "matchFields"] {
                    for requirement in own[field].as_array().into_iter().flatten() {
                        let known = term.entry(field).or_default();
                        known.extend((!known.contains(&requirement)).then_some(requirement));
                    }
                }
            }
            Reach::AllNodes | Reach::PerDevice | Reach::Nowhere => {}
        }
    }
    (!term.is_empty()).then(|| json!({"nodeSelectorTerms": [term]}))
}
