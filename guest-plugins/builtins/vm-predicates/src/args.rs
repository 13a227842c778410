//! The policy's arguments.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::values::Bytes;

/// The policy's arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Args {
    /// The predicates to switch off. A disabled predicate selects nothing either.
    disabled: Vec<Check>,
    /// Guests of these hypervisor types are sized by their cloud, and skip the CPU, Memory and Storage predicates.
    pub cloud_hypervisors: Vec<String>,
    /// Resources under these prefixes are devices that a device plugin manages.
    pub device_prefixes: Vec<String>,
    /// The vcpus, memory and disk that each passthrough device keeps from guests without devices. The defaults are
    /// {vcpus: 8, memory: 8Gi, disk: 100Gi}.
    pub hold_per_device: Hold,
}

impl Args {
    pub fn runs(&self, check: Check) -> bool {
        !self.disabled.contains(&check)
    }
}

impl Default for Args {
    fn default() -> Self {
        Self {
            disabled: Vec::new(),
            cloud_hypervisors: ["aliyun", "azure"].map(String::from).into(),
            device_prefixes: ["nvidia.com/", "amd.com/", "intel.com/"].map(String::from).into(),
            hold_per_device: Hold::default(),
        }
    }
}

/// What each passthrough device sets aside, so that guests without devices cannot strand it.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Hold {
    pub vcpus: u32,
    #[schemars(extend("default" = "8Gi"))]
    pub memory: Bytes,
    #[schemars(extend("default" = "100Gi"))]
    pub disk: Bytes,
}

impl Default for Hold {
    fn default() -> Self {
        Self { vcpus: 8, memory: Bytes(8 << 30), disk: Bytes(100 << 30) }
    }
}

/// The name of a predicate.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, PartialEq, Eq)]
pub enum Check {
    Status,
    Hypervisor,
    Migrate,
    Nest,
    Group,
    #[serde(rename = "CPU")]
    Cpu,
    Memory,
    Storage,
    Network,
    IsolatedDevice,
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Cpu => out.write_str("CPU"),
            other => write!(out, "{other:?}"),
        }
    }
}
