//! Parses the annotations in which a guest says what it needs. The same parsers read the pending pod and the residents.

use serde::Deserialize;
use wasched_sdk::Pod;

use crate::keys;
use crate::values::{self, Bytes, Parsed};

/// The most disks, devices, relations or NICs that one annotation may ask for. It bounds the work per host.
pub const MAX_REQUESTS: usize = 64;

pub const KVM: &str = "kvm";

pub struct Guest {
    pub hypervisor: String,
    /// 0 if the guest states no size. The same goes for `memory`.
    pub vcpus: i64,
    pub memory: i64,
    pub nested: bool,
    pub migrate_from: Option<String>,
    /// Whether KubeVirt made this pod as the target of a migration.
    pub migration_target: bool,
    pub groups: Vec<String>,
    pub relations: Vec<(String, Strategy)>,
    pub multus: Vec<NetworkName>,
    pub nics: Vec<Nic>,
    pub disks: Vec<Disk>,
    pub devices: Vec<DeviceRequest>,
}

impl Guest {
    /// Returns `None` for a pod that is not a guest. An error is the reason to reject the pod on every node.
    pub fn read(pod: &Pod) -> Parsed<Option<Self>> {
        let hypervisor = match annotation(pod, keys::HYPERVISOR, values::word)? {
            Some(hypervisor) => hypervisor,
            None if pod.request(keys::KVM_DEVICE) > 0 => KVM.to_owned(),
            None => return Ok(None),
        };
        Ok(Some(Self {
            hypervisor,
            vcpus: annotation(pod, keys::VCPUS, values::count)?.unwrap_or_default(),
            memory: annotation(pod, keys::MEMORY, values::bytes)?.unwrap_or_default(),
            nested: annotation(pod, keys::NESTED, values::flag)?.unwrap_or_default(),
            migrate_from: annotation(pod, keys::MIGRATE_FROM, values::word)?,
            migration_target: pod.label(keys::MIGRATION_JOB).is_some(),
            groups: annotation(pod, keys::GROUPS, groups)?.unwrap_or_default(),
            relations: annotation(pod, keys::GROUP_RELATIONS, relations)?.unwrap_or_default(),
            multus: annotation(pod, keys::MULTUS_NETWORKS, multus)?.unwrap_or_default(),
            nics: annotation(pod, keys::NICS, nics)?.unwrap_or_default(),
            disks: annotation(pod, keys::DISKS, disks)?.unwrap_or_default(),
            devices: annotation(pod, keys::DEVICE_REQUESTS, device_requests)?.unwrap_or_default(),
        }))
    }

    pub fn is_migrating(&self) -> bool {
        self.migrate_from.is_some() || self.migration_target
    }
}

fn annotation<T>(pod: &Pod, key: &str, parse: fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    let parsed = pod.annotation(key).map(|text| parse(&text)).transpose();
    parsed.map_err(|problem| format!("the guest's annotation {key} is malformed: {problem}"))
}

pub fn groups(text: &str) -> Parsed<Vec<String>> {
    values::items(text).map(values::word).collect()
}

/// How a guest relates to the members of a group.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    Exclude,
    Require,
    Avoid,
    Prefer,
}

fn relations(text: &str) -> Parsed<Vec<(String, Strategy)>> {
    let relation = |item: &str| {
        let (group, strategy) = item.split_once('=').unwrap_or((item, ""));
        let strategy = match strategy.trim() {
            "exclude" => Strategy::Exclude,
            "require" => Strategy::Require,
            "avoid" => Strategy::Avoid,
            "prefer" => Strategy::Prefer,
            _ => return Err(format!("{item:?} does not end in =exclude, =require, =avoid or =prefer")),
        };
        Ok((values::word(group.trim())?, strategy))
    };
    values::at_most(MAX_REQUESTS, values::items(text).map(relation).collect::<Parsed<_>>()?)
}

/// `[namespace/]name`.
#[derive(Clone)]
pub struct NetworkName {
    pub namespace: Option<String>,
    pub name: String,
}

impl NetworkName {
    pub fn parse(text: &str) -> Parsed<Self> {
        let (namespace, name) = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        if name.contains('/') || namespace.into_iter().chain([name]).any(|part| values::word(part).is_err()) {
            return Err(format!("{text:?} is not [namespace/]name"));
        }
        Ok(Self { namespace: namespace.map(str::to_owned), name: name.to_owned() })
    }

    /// The name as hosts list it, for a pod in `namespace`.
    pub fn qualified(&self, namespace: &str) -> String {
        format!("{}/{}", self.namespace.as_deref().unwrap_or(namespace), self.name)
    }
}

/// Parses Multus' annotation in either of its formats: a JSON list, or names with commas between them.
pub fn multus(text: &str) -> Parsed<Vec<NetworkName>> {
    // Multus defines further fields, which have no bearing on placement.
    #[derive(Deserialize)]
    struct Attachment {
        name: String,
        #[serde(default)]
        namespace: String,
    }
    if text.trim_start().starts_with('[') {
        let named = |Attachment { name, namespace }| match namespace.as_str() {
            "" => NetworkName::parse(&name),
            _ => NetworkName::parse(&format!("{namespace}/{name}")),
        };
        return values::list(text, MAX_REQUESTS)?.into_iter().map(named).collect();
    }
    let named = |item: &str| NetworkName::parse(item.split_once('@').map_or(item, |(name, _interface)| name));
    values::at_most(MAX_REQUESTS, values::items(text).map(named).collect::<Parsed<_>>()?)
}

/// A network interface, which either names its network or describes the networks that would suit it.
#[derive(Clone)]
pub enum Nic {
    Named(NetworkName),
    Unnamed { wire: Option<String>, private: bool, exit: bool },
}

pub fn nics(text: &str) -> Parsed<Vec<Nic>> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Fields {
        network: Option<String>,
        wire: Option<String>,
        #[serde(default)]
        private: bool,
        #[serde(default)]
        exit: bool,
    }
    let nic = |fields| match fields {
        Fields { network: None, wire, private, exit } => Ok(Nic::Unnamed { wire, private, exit }),
        Fields { network: Some(name), wire: None, private: false, exit: false } => {
            NetworkName::parse(&name).map(Nic::Named)
        }
        _ => Err("a NIC that names a network cannot ask for wire, private or exit".to_owned()),
    };
    values::list(text, MAX_REQUESTS)?.into_iter().map(nic).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Disk {
    pub size: Bytes,
    #[serde(default = "local_backend")]
    pub backend: String,
    pub storage: Option<String>,
}

pub fn local_backend() -> String {
    "local".to_owned()
}

pub fn disks(text: &str) -> Parsed<Vec<Disk>> {
    let disks: Vec<Disk> = values::list(text, MAX_REQUESTS)?;
    if disks.iter().any(|disk| disk.size.0 == 0) {
        return Err("a disk's size must be positive".to_owned());
    }
    Ok(disks)
}

/// One device. Every field that is given must match.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeviceRequest {
    pub id: Option<String>,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub vendor: Option<String>,
    pub model: Option<String>,
}

pub fn device_requests(text: &str) -> Parsed<Vec<DeviceRequest>> {
    values::list(text, MAX_REQUESTS)
}

/// Parses a `selected-` annotation. NICs come from two annotations, so the list may be twice as long as either.
pub fn selection(text: &str) -> Parsed<Vec<String>> {
    values::list(text, 2 * MAX_REQUESTS)
}
