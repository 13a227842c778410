//! What a scheduler has written in a policy's status, read back after a restart or by another command.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasched_sandbox::Hook;

pub const READY: &str = "Ready";
pub const DEGRADED: &str = "Degraded";
pub const HOLDING_PODS: &str = "HoldingPods";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reported {
    pub observed_generation: Option<i64>,
    conditions: Vec<Condition>,
    pub in_force: Option<InForce>,
    last_enforced: Option<InForce>,
    /// Those whose pods the scheduler lets go on without it.
    pub exempt_namespaces: Option<Vec<String>>,
    /// Present while the version in force is a shadow.
    shadow: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
}

/// One version of a policy.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct InForce {
    pub digest: String,
    pub generation: i64,
    pub hooks: Vec<String>,
    /// Its spec as JSON, where the object's own no longer leads to it. A merge patch would blend two maps.
    pub spec: Option<String>,
}

impl InForce {
    /// Whether a pod can be placed without it and break no rule.
    pub fn only_scores(&self) -> bool {
        let has = |hook: Hook| self.hooks.iter().any(|name| name == hook.name());
        has(Hook::Score) && !has(Hook::Filter) && !has(Hook::Reserve)
    }
}

impl Reported {
    /// A status that cannot be read counts as empty.
    pub fn of(object: &Value) -> Self {
        Self::deserialize(&object["status"]).unwrap_or_default()
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }

    /// The last version that was enforced, if any ever was.
    pub fn enforced(&self) -> Option<InForce> {
        let enforced = self.in_force.as_ref().filter(|_| self.shadow.is_none()).or(self.last_enforced.as_ref())?;
        Some(InForce { spec: None, ..enforced.clone() })
    }
}
