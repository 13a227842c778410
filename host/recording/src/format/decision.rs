//! The stored form of one decision.

use serde::{Deserialize, Serialize};
use wasched_cluster::{Key, Object};
use wasched_engine::{Nomination, PendingKind, PolicyFailure, ShadowNote, Spared};

use super::circumstances::Circumstances;
use super::defaults::is_default;
use super::effect::Effect;

/// Identifies a pod. The UID tells it from other pods that have had its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct PodId {
    /// `NAMESPACE/NAME`.
    pub name: String,
    /// `metadata.uid`.
    pub uid: String,
}

impl PodId {
    pub(crate) fn of(pod: &Object) -> Self {
        Self { name: pod.key().to_string(), uid: pod.uid().to_owned() }
    }

    /// The pod's key in a cluster.
    pub fn key(&self) -> Key {
        let (namespace, name) = self.name.split_once('/').unwrap_or(("", &self.name));
        Key::new(namespace, name)
    }
}

/// What a cycle was asked, and what it concluded.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    /// The pod. Its whole object is in the segment's stream of objects.
    pub pod: PodId,
    /// The kind and name of the workload that the pod belongs to.
    pub workload: (String, String),
    /// How many lines of the segment's stream of objects were written before the cycle ran.
    pub(crate) writes: u64,
    /// What became of the pod.
    pub outcome: Outcome,
    /// The gang that the pod was decided with, as `NAMESPACE/NAME`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gang: Option<String>,
    /// Every call that failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failures: Vec<FailedCall>,
    /// What shadows, and candidates that were only compared, would have changed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shadows: Vec<Shadow>,
    /// The names of the policies whose candidates took part in place of their stable versions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub by_candidates: Vec<String>,
    /// The nodes on which the pod was not allowed to preempt, each with the reason.
    #[serde(default, skip_serializing_if = "is_default")]
    spared_nodes: Vec<(String, String)>,
    /// The reason, if the pod was not allowed to preempt on any node.
    #[serde(default, skip_serializing_if = "is_default")]
    spared_everywhere: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) circumstances: Circumstances,
}

impl Decision {
    /// Whether the decision also ran policies for other pods: the rest of the pod's gang, or its victims.
    pub(crate) fn involves_other_pods(&self) -> bool {
        self.gang.is_some() || !self.outcome.victims.is_empty()
    }

    /// Converts the engine's decision. `writes` stays 0 until the segment's writer sets it.
    pub(crate) fn new(pod: &Object, spared: &Spared, decision: &wasched_engine::Decision) -> Self {
        let (kind, name) = pod.workload();
        Self {
            pod: PodId::of(pod),
            workload: (kind.to_owned(), name.to_owned()),
            writes: 0,
            outcome: Outcome::of(&decision.outcome),
            gang: decision.gang.as_ref().map(|gang| gang.name.clone()),
            failures: decision.failures.iter().map(FailedCall::of).collect(),
            shadows: decision.shadows.iter().map(Shadow::of).collect(),
            by_candidates: decision.by_candidates.iter().map(|policy| policy.name.clone()).collect(),
            spared_nodes: if let Spared::Nodes(nodes) = spared { nodes.clone() } else { Vec::new() },
            spared_everywhere: if let Spared::Everywhere(why) = spared { Some(why.clone()) } else { None },
            circumstances: Circumstances::of(&decision.circumstances),
        }
    }

    pub(crate) fn spared(&self) -> Spared {
        match &self.spared_everywhere {
            Some(why) => Spared::Everywhere(why.clone()),
            None if self.spared_nodes.is_empty() => Spared::Nowhere,
            None => Spared::Nodes(self.spared_nodes.clone()),
        }
    }

    /// Estimates the memory that the decision takes.
    pub(crate) fn bytes(&self) -> usize {
        let message = self.outcome.message.as_ref().map_or(0, String::len);
        let failures: usize = self.failures.iter().map(|failure| failure.message.len()).sum();
        let effects: usize = self.outcome.effects.iter().map(Effect::bytes).sum();
        1024 + message + failures + effects + 256 * self.outcome.victims.len() + self.circumstances.bytes()
    }
}

/// What became of a pod.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Outcome {
    /// The node that the pod was given.
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// The effects of the placement.
    #[serde(skip_serializing_if = "is_default")]
    pub effects: Vec<Effect>,
    /// The message that says why the pod has no node.
    #[serde(skip_serializing_if = "is_default")]
    pub message: Option<String>,
    /// The name of the policy whose failure kept the pod pending.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_policy: Option<String>,
    /// The node on which the pod was to preempt.
    #[serde(skip_serializing_if = "is_default")]
    pub nominated: Option<String>,
    /// The pods that were to be evicted there, most important first.
    #[serde(skip_serializing_if = "is_default")]
    pub victims: Vec<PodId>,
}

impl Outcome {
    /// Converts the engine's outcome to the form in which outcomes are stored and compared.
    pub fn of(outcome: &wasched_engine::Outcome) -> Self {
        let pending = match outcome {
            wasched_engine::Outcome::Pending(pending) => pending,
            wasched_engine::Outcome::Placed(placement) => {
                let effects = placement.effects.iter().map(Effect::of).collect();
                return Self { node: Some(placement.node.clone()), effects, ..Self::default() };
            }
        };
        let failed = pending.policies.first().filter(|_| pending.kind == PendingKind::PolicyFailed);
        let mut outcome = Self {
            message: Some(pending.message.clone()),
            failed_policy: failed.map(|policy| policy.name.clone()),
            ..Self::default()
        };
        if let Nomination::Node { node, victims } = &pending.nomination {
            outcome.nominated = Some(node.clone());
            outcome.victims = victims.iter().map(|victim| PodId::of(victim)).collect();
        }
        outcome
    }

    /// Whether the pod gets the same node, or has the same pods evicted for it.
    pub fn moves_the_same(&self, other: &Self) -> bool {
        self.node == other.node && self.nominated == other.nominated && self.victims == other.victims
    }

    /// Whether two outcomes are equal. The message of a failure is ignored, as it depends on whether the policy was
    /// resting.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.moves_the_same(other)
            && self.effects == other.effects
            && self.failed_policy == other.failed_policy
            && (self.failed_policy.is_some() || self.message == other.message)
    }
}

/// A call that gave no answer.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct FailedCall {
    /// The policy's title.
    pub policy: String,
    /// One line that names the policy and the hook, with the plugin's output.
    pub message: String,
}

impl FailedCall {
    fn of(failure: &PolicyFailure) -> Self {
        Self { policy: failure.policy.title().into_owned(), message: failure.to_string() }
    }
}

/// The stored form of a [`ShadowNote`].
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Shadow {
    /// The policy's title.
    pub policy: String,
    /// The node that the shadow would have chosen instead, if any.
    pub node: Option<String>,
    /// The shadow's reasons for rejecting the chosen node.
    pub reasons: Vec<String>,
}

impl Shadow {
    fn of(note: &ShadowNote) -> Self {
        Self { policy: note.policy.title().into_owned(), node: note.instead.clone(), reasons: note.reasons.clone() }
    }
}
