//! What a scheduler has written in a policy's status, read back after a restart or by another command.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasched_sandbox::Hook;

use crate::object::Declared;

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
    pub shadow: Option<Counted>,
    pub failures: Counted,
    pub refusals: Option<Counted>,
    pub extender_refusals: Option<Counted>,
    /// Present while one runs.
    pub candidate: Option<ReportedCandidate>,
    history: Vec<PastVersion>,
    pub failed_trial: Option<FailedTrial>,
}

/// The last version that was refused in its trial, until another has loaded.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct FailedTrial {
    pub revision: String,
    pub why: String,
}

/// A count with its samples, and the other figures that stand beside some counts.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Counted {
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
    pub shadow: Counted,
    pub failures: Counted,
    pub refusals: Option<Counted>,
}

/// A version that is or was in force.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct PastVersion {
    pub revision: String,
    pub digest: String,
    /// The one with which it came into force.
    pub generation: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<String>,
    /// What `wasched plugin pull` takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// As JSON, without a candidate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spec: Option<String>,
}

impl PastVersion {
    /// The policy as it then was, if its spec is recorded.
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
    /// The policy as this version has it, if that can be told. `declared` is without its candidate.
    pub fn version_of(&self, declared: &Declared) -> Option<Declared> {
        match &self.spec {
            Some(spec) => with_spec(declared, spec),
            None => {
                (self.generation == declared.generation && declared.body["spec"].is_object()).then(|| declared.clone())
            }
        }
    }

    /// Whether a pod can be placed without it and break no rule.
    pub fn only_scores(&self) -> bool {
        let has = |hook: Hook| self.hooks.iter().any(|name| name == hook.name());
        has(Hook::Score) && !Hook::ALL.into_iter().any(|hook| hook.is_rule() && has(hook))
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

    /// Newest first. An earlier release, or an earlier CRD, keeps no history, and then this is the version in force.
    pub fn history(&self, declared: &Declared) -> Vec<PastVersion> {
        let in_force = || {
            let InForce { digest, generation, .. } = self.in_force.clone()?;
            let version = self.in_force.as_ref()?.version_of(declared)?;
            let spec = Some(version.body["spec"].to_string());
            Some(PastVersion {
                revision: version.revision(&digest),
                digest,
                generation,
                spec,
                ..PastVersion::default()
            })
        };
        if self.history.is_empty() { Vec::from_iter(in_force()) } else { self.history.clone() }
    }

    /// The last version that was enforced, if any ever was.
    pub fn enforced(&self) -> Option<InForce> {
        let enforced = self.in_force.as_ref().filter(|_| self.shadow.is_none()).or(self.last_enforced.as_ref())?;
        Some(InForce { spec: None, ..enforced.clone() })
    }
}
