//! Parses the status that a scheduler has written on a policy. A restarted scheduler, a standby replica and the
//! commands that read a live cluster all rely on it.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasched_sandbox::Hook;

use crate::object::Declared;

pub const READY: &str = "Ready";
pub const DEGRADED: &str = "Degraded";
pub const HOLDING_PODS: &str = "HoldingPods";

/// A policy's `status`. The CRDs describe each field.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReportedStatus {
    pub observed_generation: Option<i64>,
    conditions: Vec<Condition>,
    pub in_force: Option<InForce>,
    last_enforced: Option<InForce>,
    /// The namespaces whose pods do not wait for the policy to load.
    pub exempt_namespaces: Option<Vec<String>>,
    /// Present while the version in force is a shadow.
    pub shadow: Option<ReportedCount>,
    pub failures: ReportedCount,
    pub refusals: Option<ReportedCount>,
    pub extender_refusals: Option<ReportedCount>,
    /// Present while a candidate is in force.
    pub candidate: Option<ReportedCandidate>,
    history: Vec<PastVersion>,
    pub failed_trial: Option<FailedTrial>,
}

/// The last version that failed its trial. It is cleared when another version loads.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct FailedTrial {
    pub revision: String,
    pub why: String,
}

/// A status field with a count and samples. Only `failures` has `skipped_pods`, and only `shadow` has `total`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReportedCount {
    pub count: u64,
    pub samples: Vec<Value>,
    pub skipped_pods: u64,
    pub total: u64,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct ReportedCandidate {
    pub revision: String,
    pub digest: String,
    pub reference: Option<String>,
    pub percent: u8,
    pub decisions: u64,
    pub shadow: ReportedCount,
    pub failures: ReportedCount,
    pub refusals: Option<ReportedCount>,
}

/// An item of `status.history`: a version that is or was in force.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct PastVersion {
    pub revision: String,
    pub digest: String,
    /// The object's generation when this version came into force.
    pub generation: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// The argument with which `wasched plugin pull` gets the component.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The spec as JSON, without its candidate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<String>,
}

impl PastVersion {
    /// Returns `declared` with this version's spec, or `None` if the spec is not recorded.
    pub fn version_of(&self, declared: &Declared) -> Option<Declared> {
        Some(Declared { generation: self.generation, ..with_spec(declared, self.spec.as_ref()?)? })
    }
}

fn with_spec(declared: &Declared, spec: &str) -> Option<Declared> {
    let mut version = declared.clone();
    version.body["spec"] = serde_json::from_str(spec).ok().filter(Value::is_object)?;
    Some(version)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// The form of `status.inForce` and `status.lastEnforced`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct InForce {
    pub digest: String,
    pub generation: i64,
    pub hooks: Vec<String>,
    /// The version's spec, if the object's own spec differs or names a tag. It is JSON text, because a merge patch
    /// would blend two maps.
    pub spec: Option<String>,
}

impl InForce {
    /// Returns `declared` with this version's spec, or `None` if that is unknown. `declared` must have no candidate.
    pub fn version_of(&self, declared: &Declared) -> Option<Declared> {
        match &self.spec {
            Some(spec) => with_spec(declared, spec),
            None => {
                (self.generation == declared.generation && declared.body["spec"].is_object()).then(|| declared.clone())
            }
        }
    }

    /// Whether the version only scores, so that placing a pod without it breaks no rule.
    pub fn only_scores(&self) -> bool {
        let has = |hook: Hook| self.hooks.iter().any(|name| name == hook.name());
        has(Hook::Score) && !Hook::ALL.into_iter().any(|hook| hook.is_rule() && has(hook))
    }
}

impl ReportedStatus {
    /// A status that cannot be read counts as empty.
    pub fn of(object: &Value) -> Self {
        Self::deserialize(&object["status"]).unwrap_or_default()
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }

    /// The versions that were in force, newest first. A status written by wasched 0.1, or under its CRD, has no
    /// history; the result is then the version in force alone.
    pub fn history(&self, declared: &Declared) -> Vec<PastVersion> {
        if !self.history.is_empty() {
            return self.history.clone();
        }
        let Some(in_force) = &self.in_force else { return Vec::new() };
        let Some(version) = in_force.version_of(declared) else { return Vec::new() };
        vec![PastVersion {
            revision: version.revision(&in_force.digest),
            digest: in_force.digest.clone(),
            generation: in_force.generation,
            spec: Some(version.body["spec"].to_string()),
            ..PastVersion::default()
        }]
    }

    /// The last version that was enforced, if any ever was.
    pub fn enforced(&self) -> Option<InForce> {
        let enforced_now = self.in_force.as_ref().filter(|_| self.shadow.is_none());
        let enforced = enforced_now.or(self.last_enforced.as_ref())?;
        Some(InForce { spec: None, ..enforced.clone() })
    }
}
