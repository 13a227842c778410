//! The fields of ResourceClaims and ResourceSlices that the host indexes, writes or reports.

#![allow(missing_docs, reason = "public fields are those of the Kubernetes API")]

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::decode::{FieldError, decode};
use crate::json::Json;
use crate::quantity::Quantity;

/// A driver's pool of devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pool {
    pub driver: String,
    pub name: String,
}

impl Pool {
    pub(crate) fn of_slice(json: &Json) -> Self {
        let text = |value: &Json| value.as_str().unwrap_or_default().to_owned();
        Self { driver: text(&json["spec"]["driver"]), name: text(&json["spec"]["pool"]["name"]) }
    }
}

/// A ResourceClaim's allocation and consumers.
#[derive(Debug, Default, PartialEq)]
pub struct ResourceClaim {
    pub allocation: Option<Allocation>,
    pub reserved_for: Vec<Consumer>,
    /// The uid of the claim's controller, or the controller's name if the owner reference has no uid.
    pub controller: Option<String>,
}

/// A claim's `status.allocation`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "AllocationResult")]
pub struct Allocation {
    pub devices: Vec<AllocatedDevice>,
    /// The allocation includes configuration for a driver.
    pub has_config: bool,
}

/// One of an allocation's `devices.results`. It displays as `driver/pool/device`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AllocatedDevice {
    pub request: String,
    pub driver: String,
    pub pool: String,
    pub device: String,
    pub admin_access: bool,
    #[serde(rename = "shareID")]
    pub share_id: Option<String>,
    pub consumed_capacity: BTreeMap<String, Quantity>,
    pub binding_conditions: Vec<String>,
    pub binding_failure_conditions: Vec<String>,
}

/// One of a claim's `reservedFor`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Consumer {
    pub api_group: String,
    pub resource: String,
    pub name: String,
    pub uid: String,
}

impl ResourceClaim {
    /// The most consumers that the API server allows a claim.
    pub const MAX_CONSUMERS: usize = 256;

    pub(crate) fn decode(json: &Json) -> Result<Self, FieldError> {
        let Manifest { metadata, status } = decode(json)?;
        let controller = metadata.owner_references.into_iter().find(|owner| owner.controller);
        Ok(Self {
            allocation: status.allocation,
            reserved_for: status.reserved_for,
            controller: controller.map(|owner| if owner.uid.is_empty() { owner.name } else { owner.uid }),
        })
    }

    /// The allocated devices. Empty if the claim is not allocated.
    pub fn devices(&self) -> &[AllocatedDevice] {
        self.allocation.as_ref().map_or(&[], |allocation| &allocation.devices)
    }
}

impl Allocation {
    /// Reads the JSON of a `status.allocation`.
    pub fn parse(json: &str) -> Result<Self, String> {
        let json = Json::parse_object(json).map_err(|error| error.to_string())?;
        decode(&json).map_err(|error| error.to_string())
    }

    /// Whether both allocations give the same devices to the same requests. Other fields are not compared, because an
    /// API server drops those that it does not know.
    pub fn has_same_devices(&self, other: &Self) -> bool {
        let is_same = |(own, other): (&AllocatedDevice, &AllocatedDevice)| {
            own.request == other.request && own.is_same_device(other)
        };
        self.devices.len() == other.devices.len() && self.devices.iter().zip(&other.devices).all(is_same)
    }

    /// Whether any of the devices has binding conditions, which the pod must wait for.
    pub fn has_binding_conditions(&self) -> bool {
        self.devices.iter().any(|device| !device.binding_conditions.is_empty())
    }
}

impl AllocatedDevice {
    pub fn is_same_device(&self, other: &Self) -> bool {
        self.device == other.device && self.pool == other.pool && self.driver == other.driver
    }

    pub fn is_in(&self, pool: &Pool) -> bool {
        self.pool == pool.name && self.driver == pool.driver
    }

    pub fn pool(&self) -> Pool {
        Pool { driver: self.driver.clone(), name: self.pool.clone() }
    }
}

impl fmt::Display for AllocatedDevice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.driver, self.pool, self.device)
    }
}

impl Consumer {
    pub fn is_pod(&self) -> bool {
        self.api_group.is_empty() && self.resource == "pods"
    }

    /// Whether this is the pod of that name and uid. A reference that was written by hand may have no uid.
    pub fn is(&self, name: &str, uid: &str) -> bool {
        self.is_pod() && self.name == name && (self.uid == uid || self.uid.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    owner_references: Vec<OwnerReference>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnerReference {
    name: String,
    uid: String,
    controller: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    allocation: Option<Allocation>,
    reserved_for: Vec<Consumer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AllocationResult {
    devices: DeviceAllocationResult,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeviceAllocationResult {
    results: Vec<AllocatedDevice>,
    config: Vec<IgnoredAny>,
}

impl From<AllocationResult> for Allocation {
    fn from(AllocationResult { devices }: AllocationResult) -> Self {
        Self { devices: devices.results, has_config: !devices.config.is_empty() }
    }
}
