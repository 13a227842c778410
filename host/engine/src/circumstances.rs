//! Records the parts of a live decision that depended on timing, so that a replay can repeat the decision.
//!
//! A decision is a function of the pod, the cluster, the policies and the time, with two exceptions. A call can fail
//! for reasons that do not recur, and the cluster can change while a tenant's worker answers.

use std::sync::Arc;

use wasched_cluster::{Cluster, Row};
use wasched_sandbox::{Failure, FailureKind, Hook, Output};

use crate::answer::Answer;
use crate::failure::PolicyFailure;
use crate::kept::Reply;
use crate::policy::Policy;
use crate::rows::Rows;
use crate::spared::Spared;

/// The inputs of a decision that depended on timing. Nearly always, every field is empty.
///
/// Policies are named by [`Policy::title`].
#[derive(Clone, Debug, Default)]
pub struct Circumstances {
    /// The failures that another call might not repeat.
    pub failures: Vec<PastFailure>,
    /// The answers that a fresh call might not repeat.
    pub answers: Vec<OldAnswer>,
    /// The nodes that became feasible only while a worker was being asked, and so were not scored.
    pub withheld: Vec<String>,
    /// If another node became the best while a worker was asked to reserve one: the reserved node, then the best node.
    pub chosen: Option<(String, String)>,
}

/// A call that was skipped because its hook was resting, or that failed because of a timeout, its worker or the host.
#[derive(Clone, Debug)]
pub struct PastFailure {
    /// The policy's title.
    pub policy: String,
    /// The hook that failed.
    pub hook: Hook,
    /// As in [`PolicyFailure::is_in_trial`].
    pub is_in_trial: bool,
}

/// A worker's answer that a fresh call might not repeat. Either other namespaces changed the totals that it read before
/// the decision was made, or it was given for more nodes than remained feasible.
#[derive(Clone, Debug)]
pub struct OldAnswer {
    /// The policy's title.
    pub policy: String,
    /// The hook that gave the answer.
    pub hook: Hook,
    /// For each node in the order of their names, whether the answer is about it.
    pub is_about: Vec<bool>,
    /// The answer, indexed by position among the nodes that it is about.
    pub output: Output,
}

/// What a replay needs to know about an earlier decision.
#[derive(Clone, Copy)]
pub struct Past<'a> {
    /// Seconds since 1970.
    pub now: i64,
    /// Where the pod was not allowed to preempt.
    pub spared: &'a Spared,
    /// From [`Decision::circumstances`](crate::Decision::circumstances).
    pub circumstances: &'a Circumstances,
    /// The node that the pod was given, if any.
    pub node: Option<&'a str>,
}

impl PastFailure {
    /// `None` if the same call would fail again. A worker's failure is always recorded, since the totals that the
    /// worker read may have changed.
    pub(crate) fn of(failure: &PolicyFailure) -> Option<Self> {
        let is_by_chance = matches!(failure.failure.kind, FailureKind::OutOfTime(_) | FailureKind::Host(_));
        (is_by_chance || failure.resting || failure.policy.plugin.runs_in_worker()).then(|| Self {
            policy: failure.policy.title().into_owned(),
            hook: failure.hook,
            is_in_trial: failure.is_in_trial,
        })
    }
}

impl OldAnswer {
    pub(crate) fn new<A: Answer>(policy: &Policy, answer: &A, rows: &Rows, cluster: &Cluster) -> Self {
        Self {
            policy: policy.title().into_owned(),
            hook: A::HOOK,
            is_about: cluster.rows().iter().map(|&row| rows.contains(row)).collect(),
            output: answer.to_output(rows.list(cluster)),
        }
    }

    /// Whether the answer's lists agree with each other, and with a cluster of `nodes` nodes.
    pub fn is_consistent(&self, nodes: usize) -> bool {
        let Output { verdicts, scores, .. } = &self.output;
        let batch_size = self.is_about.iter().filter(|is_about| **is_about).count();
        self.is_about.len() == nodes
            && verdicts.causes.len() < usize::from(u16::MAX)
            && verdicts.codes.iter().all(|&code| usize::from(code) <= verdicts.causes.len())
            && (verdicts.codes.is_empty() || verdicts.codes.len() == batch_size)
            && scores
                .as_ref()
                .is_none_or(|scores| scores.len() == batch_size && scores.iter().all(|&score| score <= 100))
    }
}

impl Circumstances {
    /// Forgets the failures and answers of a policy and of its candidate, for a replay that uses another version.
    pub fn forget(&mut self, policy_name: &str) {
        self.failures.retain(|failure| Policy::name_in(&failure.policy) != policy_name);
        self.answers.retain(|answer| Policy::name_in(&answer.policy) != policy_name);
    }

    pub(crate) fn failure(&self, policy: &Arc<Policy>, hook: Hook, is_in_trial: bool) -> Option<PolicyFailure> {
        let is_this =
            |past: &PastFailure| past.hook == hook && past.is_in_trial == is_in_trial && past.policy == policy.title();
        self.failures.iter().any(is_this).then(|| {
            let failure = Failure::from(FailureKind::Host("it gave no answer at the time".into()));
            PolicyFailure { is_in_trial, ..PolicyFailure::new(policy, hook, failure) }
        })
    }

    /// The answer that the original decision used, if that answer covers all of `rows`.
    pub(crate) fn reply<A: Answer>(&self, policy: &Policy, rows: &Rows, cluster: &Cluster) -> Option<Reply<A>> {
        let old = self.answers.iter().find(|old| old.hook == A::HOOK && old.policy == policy.title())?;
        let nodes = cluster.rows().iter().zip(&old.is_about);
        let batch: Vec<Row> = nodes.filter(|(_, is_about)| **is_about).map(|(&row, _)| row).collect();
        rows.bits().is_subset(Rows::of(cluster, batch.iter().copied()).bits()).then(|| Reply {
            answer: Arc::new(A::new(A::part_of(old.output.clone()), &batch, cluster)),
            reads: Arc::default(),
            independent: false,
        })
    }

    /// The nodes in `feasible` that the original decision scored. `None` if that is all of them, or none.
    pub(crate) fn offered(&self, feasible: &Rows, cluster: &Cluster) -> Option<Rows> {
        let mut offered = feasible.bits().clone();
        self.withheld.iter().filter_map(|name| cluster.row_of(name)).for_each(|row| offered.remove(row as usize));
        Some(Rows::new(offered)).filter(|offered| (1..feasible.count()).contains(&offered.count()))
    }
}
