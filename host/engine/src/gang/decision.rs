//! The result of an attempt at a gang, for each of its members.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use wasched_cluster::{Group, Object, Transaction};

use super::domains::{Domain, Prospect};
use super::evictions::Evictions;
use super::fill::Fill;
use super::members::Gang;
use crate::decision::{Decision, GangNote, Nomination, Outcome, Pending};
use crate::rows::Rows;

/// The result of advancing a gang's search once.
pub struct GangStep {
    /// `None` if a member waits for a worker.
    pub decision: Option<GangDecision>,
    /// The time spent in calls to tenants' policies.
    pub tenant_time: Duration,
}

/// What becomes of a gang.
pub enum GangVerdict {
    /// Enough members have nodes. Any others are attempted again once the placed members are on their nodes.
    Placed,
    /// Enough members are nominated for nodes. No victim may be evicted unless all are.
    Preempting,
    /// No member has a node. There is a prospect if the cause is a lack of room or a predicate's rejection.
    Waiting(Option<Box<Prospect>>),
}

/// The decisions about all of a gang's pending members.
pub struct GangDecision {
    /// The members' group.
    pub group: Arc<Group>,
    /// The outcome for the gang as a whole.
    pub verdict: GangVerdict,
    /// Each member with its decision. Members with nodes come first, in the order in which their placements build on
    /// each other.
    pub members: Vec<(Arc<Object>, Decision)>,
    domain: Option<Domain>,
}

impl GangDecision {
    /// `others` is the outcome for the members that `fill` has left out.
    pub(super) fn placed(gang: &Gang, domain: Domain, fill: Fill, others: &Pending) -> Self {
        let mut members = Vec::with_capacity(gang.members.len());
        for placed in fill.placed {
            members.push((gang.members[placed.member].clone(), placed.decision.map(Outcome::Placed)));
        }
        members.extend(fill.rejected.iter().map(|&member| (gang.members[member].clone(), pending(others.clone()))));
        Self::new(gang, GangVerdict::Placed, members, Some(domain))
    }

    /// Each victim is listed with the first member that goes to its node, or else with the first placed member.
    pub(super) fn preempting(gang: &Gang, evictions: Evictions, outcome: &Pending) -> Self {
        let placed = &evictions.fill.placed;
        let first_on: HashMap<&str, usize> =
            placed.iter().rev().map(|placed| (placed.decision.outcome.node.as_str(), placed.member)).collect();
        let mut nominations = vec![Nomination::Clear; gang.members.len()];
        for placed in placed {
            nominations[placed.member] =
                Nomination::Node { node: placed.decision.outcome.node.clone(), victims: Vec::new() };
        }
        for victim in evictions.victims {
            let member = victim.node_name().and_then(|node| first_on.get(node)).copied().unwrap_or(placed[0].member);
            if let Nomination::Node { victims, .. } = &mut nominations[member] {
                victims.push(victim);
            }
        }
        let decisions = nominations.into_iter().map(|nomination| pending(Pending { nomination, ..outcome.clone() }));
        let members = gang.members.iter().cloned().zip(decisions).collect();
        Self::new(gang, GangVerdict::Preempting, members, Some(evictions.domain))
    }

    pub(super) fn waiting(gang: &Gang, outcome: &Pending, prospect: Option<Box<Prospect>>) -> Self {
        let members = gang.members.iter().map(|member| (member.clone(), pending(outcome.clone()))).collect();
        Self::new(gang, GangVerdict::Waiting(prospect), members, None)
    }

    /// Places the members before `index` on their nodes in `trial`. Returns the nodes that the member at `index` was
    /// offered.
    pub(crate) fn place_members_before(&self, index: usize, trial: &mut Transaction) -> Option<Rows> {
        for (member, decision) in &self.members[..index] {
            if let Outcome::Placed(placement) = &decision.outcome {
                trial.place(member, &placement.node, &placement.effects).ok()?;
            }
        }
        Some(self.domain.as_ref()?.open_rows(trial, None))
    }

    fn new(
        gang: &Gang,
        verdict: GangVerdict,
        mut members: Vec<(Arc<Object>, Decision)>,
        domain: Option<Domain>,
    ) -> Self {
        let name_of_domain = domain.as_ref().map(|domain| domain.name.clone()).filter(|name| !name.is_empty());
        let note = Arc::new(GangNote { name: gang.name(), domain: name_of_domain });
        members.iter_mut().for_each(|(_, decision)| decision.gang = Some(note.clone()));
        Self { group: gang.group.clone(), verdict, members, domain }
    }
}

fn pending(outcome: Pending) -> Decision {
    Decision::new(Outcome::Pending(outcome))
}
