//! The parts of `resource.k8s.io/v1` that allocation reads.
//!
//! A claim's spec refuses unknown fields, since a field of a later release may be a constraint that must not be
//! ignored.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::amount::Amount;

pub const CLAIM: &str = "ResourceClaim.resource.k8s.io";
pub const CLASS: &str = "DeviceClass.resource.k8s.io";
pub const SLICE: &str = "ResourceSlice.resource.k8s.io";
pub const TAINT_RULE: &str = "DeviceTaintRule.resource.k8s.io";

/// The most devices that one claim can hold.
pub const MAX_DEVICES: usize = 32;
/// The most alternatives that one request can list.
pub const MAX_ALTERNATIVES: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClaimSpec {
    pub devices: DeviceClaim,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceClaim {
    pub requests: Vec<DeviceRequest>,
    pub constraints: Vec<DeviceConstraint>,
    pub config: Vec<DeviceConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DeviceRequest {
    pub name: String,
    pub exactly: Option<ExactRequest>,
    pub first_available: Vec<ExactRequest>,
}

/// A request's `exactly`, or one of its `firstAvailable`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ExactRequest {
    pub name: String,
    pub device_class_name: String,
    pub selectors: Vec<DeviceSelector>,
    pub allocation_mode: AllocationMode,
    pub count: u64,
    pub admin_access: bool,
    pub tolerations: Vec<DeviceToleration>,
    pub capacity: CapacityRequirements,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
pub enum AllocationMode {
    #[default]
    #[serde(alias = "")]
    ExactCount,
    All,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CapacityRequirements {
    pub requests: BTreeMap<String, Amount>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeviceSelector {
    pub cel: CelSelector,
}

#[derive(Deserialize)]
pub struct CelSelector {
    pub expression: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct DeviceConstraint {
    pub requests: Vec<String>,
    pub match_attribute: Option<String>,
    pub distinct_attribute: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceConfig {
    pub requests: Vec<String>,
    pub opaque: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeviceToleration {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub operator: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub value: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub effect: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeviceTaint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClassSpec {
    pub selectors: Vec<DeviceSelector>,
    pub config: Vec<DeviceConfig>,
}

/// A device's attribute. One field is set, unless the attribute has a type that a later release added.
#[derive(Default, Deserialize, PartialEq, Eq, Hash)]
#[serde(default)]
pub struct Attribute {
    pub int: Option<i64>,
    pub bool: Option<bool>,
    pub string: Option<String>,
    pub version: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Capacity {
    pub value: Amount,
    pub request_policy: RequestPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RequestPolicy {
    pub default: Option<Amount>,
    pub valid_values: Vec<Amount>,
    pub valid_range: Option<ValidRange>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ValidRange {
    pub min: Amount,
    pub max: Option<Amount>,
    pub step: Option<Amount>,
}

/// One of a slice's `sharedCounters`, or of a device's `consumesCounters`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CounterSet {
    #[serde(alias = "counterSet")]
    pub name: String,
    pub counters: BTreeMap<String, Counter>,
    pub compatibility_groups: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Counter {
    pub value: Amount,
}

impl Capacity {
    /// How much of this capacity a request consumes, rounded up by the `requestPolicy`. `None` if the policy allows no
    /// amount so large.
    pub fn consumed_by(&self, requested: Option<Amount>) -> Option<Amount> {
        let RequestPolicy { default, valid_values, valid_range } = &self.request_policy;
        let Some(requested) = requested else { return Some(default.unwrap_or(self.value)) };
        match valid_range {
            Some(ValidRange { min, max, step }) => {
                let above = (requested.0 - min.0).max(0).unsigned_abs();
                let step = step.map_or(1, |step| step.0.unsigned_abs().max(1));
                let rounded = Amount(min.0 + above.next_multiple_of(step).cast_signed());
                max.is_none_or(|max| rounded <= max).then_some(rounded)
            }
            None if valid_values.is_empty() => Some(requested),
            None => valid_values.iter().copied().filter(|valid| *valid >= requested).min(),
        }
    }
}
