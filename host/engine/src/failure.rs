//! The failures of calls to policies, and their messages.

use std::fmt;
use std::sync::Arc;

use wasched_sandbox::{Failure, Hook};

use crate::policy::{FailurePolicy, Policy};

/// A call that gave no answer. It displays as one line that names the policy and the hook.
#[derive(Clone, Debug)]
pub struct PolicyFailure {
    /// The policy that failed.
    pub policy: Arc<Policy>,
    /// The hook that failed.
    pub hook: Hook,
    /// How the call failed. For a resting policy, this is its last failure.
    pub failure: Failure,
    /// The policy was not called, because it has failed several times in a row for this namespace.
    pub resting: bool,
    /// The call was about a trial state, as in a search for victims.
    pub is_in_trial: bool,
}

impl PolicyFailure {
    pub(crate) fn new(policy: &Arc<Policy>, hook: Hook, failure: Failure) -> Self {
        Self { policy: policy.clone(), hook, failure, resting: false, is_in_trial: false }
    }

    /// Whether the pod went on without the policy. After a candidate's failure, it goes on with the stable version.
    pub fn is_ignored(&self) -> bool {
        self.policy.is_candidate || self.policy.failure_policy(self.hook) == FailurePolicy::Ignore
    }

    /// What the policy did, such as `ran out of fuel`. A tenant that is over its budget is told whom to ask.
    pub fn cause(&self) -> String {
        let is_limited = self.failure.kind.is_over_budget() && self.policy.privileges().charged_to.is_some();
        let advice = if is_limited { "; the cluster's administrator sets the most that a tenant may use" } else { "" };
        format!("{}{advice}", self.failure)
    }

    /// The line for the pod's owner. It quotes no policy that can read what the owner may not.
    pub fn for_owner(&self) -> String {
        if self.policy.privileges().may_be_quoted {
            return self.to_string();
        }
        format!("{}: it {}; the scheduler's log has the details", self.subject(), self.failure.redacted())
    }

    /// The line for the pod's message. In a live run the pod's owner reads it, so it is redacted.
    pub(crate) fn message(&self, is_live: bool) -> String {
        if is_live { self.for_owner() } else { self.to_string() }
    }

    fn subject(&self) -> String {
        let state = if self.resting { "is resting after repeated failures" } else { "failed" };
        let version = if self.policy.is_candidate { "the candidate of " } else { "" };
        format!("{version}plugin {:?} {state} in {}", self.policy.name, self.hook)
    }
}

impl fmt::Display for PolicyFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}: it {}", self.subject(), self.cause())
    }
}

/// A hook that promised independent rows, but whose answer for a node depended on the other nodes in the batch.
#[derive(Clone, Debug)]
pub struct BrokenPromise {
    /// The policy. None of this version's answers is reused any more.
    pub policy: Arc<Policy>,
    /// The hook.
    pub hook: Hook,
}

impl fmt::Display for BrokenPromise {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "plugin {:?} promises independent rows in {}, but its answer for a node depends on the others in the \
             batch; its answers are no longer reused, and the promise should be removed",
            self.policy.name, self.hook
        )
    }
}

/// Why a cycle ends before it has an outcome.
#[derive(Clone, Debug)]
pub enum Halt {
    /// A policy has failed, and the pod may not go on without it.
    Failed(PolicyFailure),
    /// A filter has found that the pod cannot be judged on any node, with this message.
    Aborted(Arc<Policy>, String),
    /// No policy has allocated or reserved this ResourceClaim, so the kubelet would not start the pod.
    Unallocated(String),
    /// A call to a tenant's worker has been started. The cycle is to be run again when that has ended.
    AwaitsWorker,
}
