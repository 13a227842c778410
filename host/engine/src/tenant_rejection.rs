//! Summarises why a tenant's policy rejected an unschedulable pod, for an owner who may not run `explain`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::policy::Policy;
use crate::policy_set::PolicySet;
use crate::rejection::Rejection;

/// These two limits keep a policy's part of a pod's message, and of its own status, to about a kilobyte.
const MAX_REASONS: usize = 5;
const MAX_REASON_BYTES: usize = 200;

/// The nodes that one tenant's policy was the first to reject, and why.
#[derive(Clone, Debug)]
pub struct TenantRejection {
    /// The policy.
    pub policy: Arc<Policy>,
    /// How many nodes the policy was the first to reject.
    pub nodes: usize,
    /// The commonest few reasons, commonest first and cut short, each with the number of nodes that it was given for.
    pub reasons: Vec<(String, usize)>,
    /// How many reasons are left out.
    pub omitted_reasons: usize,
}

impl TenantRejection {
    /// Summarises the answer of [`Scheduler::filter`](crate::Scheduler::filter). The result is empty if any node
    /// passed.
    pub fn of_verdicts(rejections: &[Option<Rejection>], set: &PolicySet) -> Vec<Self> {
        if rejections.iter().any(Option::is_none) {
            return Vec::new();
        }
        let mut by_name = BTreeMap::<&str, Vec<(&[String], usize)>>::new();
        for Rejection { plugin, reasons, .. } in rejections.iter().flatten() {
            by_name.entry(plugin).or_default().push((reasons, 1));
        }
        let of_policy = |policy: &Arc<Policy>| Self::new(policy, by_name.remove(policy.name.as_str())?);
        set.policies.iter().filter_map(of_policy).collect()
    }

    /// Each of `groups` is a list of reasons with its number of nodes. `None` if the policy may not be quoted.
    pub(crate) fn new<'a>(
        policy: &Arc<Policy>,
        groups: impl IntoIterator<Item = (&'a [String], usize)>,
    ) -> Option<Self> {
        if !policy.privileges().may_be_quoted {
            return None;
        }
        let mut nodes = 0;
        let mut counts = BTreeMap::<&str, usize>::new();
        for (reasons, count) in groups {
            nodes += count;
            reasons.iter().for_each(|reason| *counts.entry(reason).or_default() += count);
        }
        let mut commonest = Vec::from_iter(counts);
        commonest.sort_by_key(|(_, count)| Reverse(*count));
        Some(Self {
            policy: policy.clone(),
            nodes,
            reasons: commonest.iter().take(MAX_REASONS).map(|(reason, count)| (cut(reason), *count)).collect(),
            omitted_reasons: commonest.len().saturating_sub(MAX_REASONS),
        })
    }
}

fn cut(reason: &str) -> String {
    let kept = &reason[..reason.floor_char_boundary(MAX_REASON_BYTES)];
    kept.to_owned() + if kept.len() < reason.len() { "..." } else { "" }
}
