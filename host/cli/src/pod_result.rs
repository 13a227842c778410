//! The result for one pod, in the form that is printed.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Serialize;
use wasched_cluster::{AllocatedDevice, Effect, Object};
use wasched_engine::{Decision, Outcome, PassedOver, PolicyFailure, ShadowNote};
use wasched_recording::format;

use crate::output;

#[derive(Debug, Default, Serialize)]
pub struct PodResult {
    /// As `namespace/name`.
    pub pod: String,
    pub node: Option<String>,
    /// Why the pod has no node.
    pub message: Option<String>,
    /// The pod's gang, as `namespace/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gang: Option<String>,
    /// The domain that the gang was given, such as `rack r3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
    /// The annotations that policies gave the pod.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// The volume that each unbound claim gets, or `None` if one is to be provisioned on the node.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub claims: BTreeMap<String, Option<String>>,
    /// The devices of each of the pod's ResourceClaims, by `namespace/claim`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub devices: BTreeMap<String, Vec<Device>>,
    /// The victims that were evicted to make room for the pod.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preempted: Vec<String>,
    /// The plugin calls that failed, whether or not the pod was placed without them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shadows: Vec<Shadow>,
    /// The policies whose candidates took part in place of their stable versions.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<String>,
    /// The reasons for which the pod is pending, without their numbers of nodes.
    #[serde(skip)]
    pub reasons: Vec<String>,
    /// On the candidate's side of a comparison, why the pod did not get the node that the baseline gave it.
    #[serde(skip)]
    pub passed_over: Option<Box<PassedOver>>,
}

#[derive(Debug, Serialize)]
pub struct Device {
    pub request: String,
    pub driver: String,
    pub pool: String,
    pub device: String,
}

/// What a policy in shadow mode, or a candidate that was only compared, would have done.
#[derive(Debug, Serialize)]
pub struct Shadow {
    policy: String,
    node: Option<String>,
    reasons: Vec<String>,
}

impl PodResult {
    pub fn new(pod: &Object, decision: &Decision, victims: &[Arc<Object>]) -> Self {
        let shadow = |note: &ShadowNote| Shadow {
            policy: note.policy.title().into_owned(),
            node: note.instead.clone(),
            reasons: note.reasons.clone(),
        };
        let mut result = Self {
            pod: pod.key().to_string(),
            gang: decision.gang.as_ref().map(|gang| gang.name.clone()),
            domain: decision.gang.as_ref().and_then(|gang| gang.domain.clone()),
            preempted: names(victims),
            failures: decision.failures.iter().map(PolicyFailure::to_string).collect(),
            shadows: decision.shadows.iter().map(shadow).collect(),
            candidates: decision.by_candidates.iter().map(|policy| policy.name.clone()).collect(),
            passed_over: decision.passed_over.clone(),
            ..Self::default()
        };
        match &decision.outcome {
            Outcome::Pending(pending) => result.message = Some(pending.message.clone()),
            Outcome::Placed(placement) => {
                result.node = Some(placement.node.clone());
                placement.effects.iter().for_each(|effect| result.add_effect(effect.clone()));
            }
        }
        result
    }

    /// Builds the result from a recorded decision.
    pub fn recorded(decision: &format::Decision) -> Self {
        let shadow = |format::Shadow { policy, node, reasons }| Shadow { policy, node, reasons };
        let mut result = Self {
            pod: decision.pod.name.clone(),
            node: decision.outcome.node.clone(),
            message: decision.outcome.message.clone(),
            gang: decision.gang.clone(),
            failures: decision.failures.iter().map(|failure| failure.message.clone()).collect(),
            shadows: decision.shadows.iter().cloned().map(shadow).collect(),
            candidates: decision.by_candidates.clone(),
            ..Self::default()
        };
        decision.outcome.effects.iter().for_each(|effect| result.add_effect(effect.restored()));
        result
    }

    fn add_effect(&mut self, effect: Effect) {
        match effect {
            Effect::AnnotatePod { key, value } => drop(self.annotations.insert(key, value)),
            Effect::SelectNodeForClaim { claim } => drop(self.claims.insert(claim.name.to_string(), None)),
            Effect::BindVolume { claim, volume } => drop(self.claims.insert(claim.name.to_string(), Some(volume))),
            Effect::ReserveClaim(effect) => {
                let device =
                    |AllocatedDevice { request, driver, pool, device, .. }| Device { request, driver, pool, device };
                self.devices
                    .insert(effect.claim.to_string(), effect.devices().devices.into_iter().map(device).collect());
            }
        }
    }

    /// Returns a phrase for each side effect of the decision, such as `preempts shop/batch-0`.
    pub fn notes(&self) -> Vec<String> {
        let gang = self.gang.as_ref().filter(|_| self.node.is_some()).map(|gang| match &self.domain {
            Some(domain) => format!("with gang {gang} in {domain}"),
            None => format!("with gang {gang}"),
        });
        let preempted = (!self.preempted.is_empty()).then(|| format!("preempts {}", self.preempted.join(", ")));
        let claims = self.claims.iter().map(|(claim, volume)| match volume {
            Some(volume) => format!("binds {claim} to {volume}"),
            None => format!("provisions {claim}"),
        });
        let devices = Vec::from_iter(self.devices.values().flatten().map(|one| one.device.as_str()));
        let devices = (!devices.is_empty()).then(|| format!("gets {}", devices.join(", ")));
        let annotations = self.annotations.iter().map(|(key, value)| format!("{key}={value}"));
        let shadows = self.shadows.iter().map(|Shadow { policy, node, .. }| match node {
            Some(node) => format!("shadow policy {policy} would choose {node}"),
            None => format!("shadow policy {policy} would leave it pending"),
        });
        let candidates = self.candidates.iter().map(|policy| format!("decided with the candidate of {policy}"));
        let notes = gang.into_iter().chain(preempted).chain(claims).chain(devices);
        notes.chain(annotations).chain(candidates).chain(shadows).collect()
    }
}

/// The pods' keys, sorted.
pub fn names(pods: &[Arc<Object>]) -> Vec<String> {
    let mut names: Vec<String> = pods.iter().map(|pod| pod.key().to_string()).collect();
    names.sort();
    names
}

/// Warns of faults that appear in no pod's message: the first ignored failure of each policy's hook, and any broken
/// promise of independent rows.
#[derive(Default)]
pub struct IgnoredFailures(HashSet<(String, &'static str)>);

impl IgnoredFailures {
    pub fn warn<T>(&mut self, pod: &Object, decision: &Decision<T>) {
        decision.broken_promises.iter().for_each(output::warning);
        for failure in decision.failures.iter().filter(|failure| failure.is_ignored()) {
            if self.0.insert((failure.policy.title().into_owned(), failure.hook.name())) {
                let manner = if failure.policy.is_candidate { "with a stable version" } else { "without a policy" };
                output::warning(format_args!("pod {} went on {manner}: {failure}", pod.key()));
            }
        }
    }
}
