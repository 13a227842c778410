//! Asks the groupers which group a pod is in. Groupers are asked about victims too, so they are not part of a pod's
//! plan.

use std::sync::Arc;

use wasched_cluster::{Object, Reads};
use wasched_sandbox::{Hook, Membership};

use crate::candidate::Share;
use crate::failure::PolicyFailure;
use crate::rows::Rows;
use crate::runner::{CallNotes, Question, Runner};

/// The runners of a policy that comes from the policy set, and not from a profile.
#[derive(Clone, Copy)]
pub struct Added {
    pub stable: usize,
    pub candidate: Option<(usize, Share)>,
}

/// The runners that have the hook `assign`.
#[derive(Default)]
pub struct Groupers {
    /// Each profile's name, with the runners of its groupers.
    pub of_profiles: Vec<(String, Vec<usize>)>,
    pub added: Vec<Added>,
}

/// What the groupers say of one pod.
#[derive(Default)]
pub struct Assignment {
    /// The answer of the first grouper that had one.
    pub membership: Option<Arc<Membership>>,
    /// What that grouper read.
    pub reads: Option<Arc<Reads>>,
    /// If any of these failures is not ignored, the pod's group is unknown.
    pub failures: Vec<PolicyFailure>,
}

impl Assignment {
    pub fn fatal_failure(&self) -> Option<&PolicyFailure> {
        self.failures.iter().find(|failure| !failure.is_ignored())
    }
}

impl Groupers {
    /// Whether this pod's profile, or the policy set, has any grouper.
    pub fn has_any_for(&self, pod: &Object) -> bool {
        !self.added.is_empty() || !self.of_profile(pod).is_empty()
    }

    /// Asks about the pod of `question`.
    pub fn assign(&self, runners: &mut [Runner], question: Question, notes: &mut CallNotes) -> Assignment {
        let pod = question.pod;
        let mut assignment = Assignment::default();
        for Added { stable, candidate } in &self.added {
            let policy = &runners[*stable].policy;
            if !policy.scope.covers(pod) {
                continue;
            }
            let candidate = candidate.filter(|(_, share)| share.holds(&policy.name, pod)).map(|(runner, _)| runner);
            let has_answered = candidate.is_some_and(|next| assignment.ask(&mut runners[next], question, notes));
            if !has_answered {
                assignment.ask(&mut runners[*stable], question, notes);
            }
        }
        for &runner in self.of_profile(pod) {
            assignment.ask(&mut runners[runner], question, notes);
        }
        assignment
    }

    /// The groupers of the profile that the pod names, or else of the first profile.
    fn of_profile(&self, pod: &Object) -> &[usize] {
        let named = self.of_profiles.iter().find(|(name, _)| **name == *pod.pod().scheduler_name);
        named.or(self.of_profiles.first()).map_or(&[], |(_, runners)| runners)
    }
}

impl Assignment {
    /// Asks one more grouper, unless an earlier one has answered or failed fatally. Returns false if this call fails.
    fn ask(&mut self, runner: &mut Runner, question: Question, notes: &mut CallNotes) -> bool {
        if self.membership.is_some() || self.fatal_failure().is_some() || !runner.policy.plugin.has(Hook::Assign) {
            return true;
        }
        match runner.ask::<Membership>(question, &Rows::none(), notes) {
            Ok(reply) if *reply.answer == Membership::default() => {}
            Ok(reply) => {
                self.membership = Some(reply.answer);
                self.reads = Some(reply.reads);
            }
            Err(failure) => {
                self.failures.push(failure);
                return false;
            }
        }
        true
    }
}
