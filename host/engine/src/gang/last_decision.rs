//! Keeps the last decision about a gang, and answers questions about single members from it until the cluster changes.

use std::rc::Rc;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Key, Object, Transaction, kind};

use super::context::Conditions;
use super::decision::GangDecision;
use super::members::{Grouping, grouping};
use super::search::decide;
use crate::cycles::Cycles;
use crate::decision::Decision;
use crate::policy_set::PolicySet;
use crate::spared::Spared;

/// One member's part of a gang's decision.
pub struct Part {
    pub decision: Decision,
    /// The gang's decision, with the pod's index among its members. `None` if the pod's group is not known.
    pub in_gang: Option<(Rc<GangDecision>, usize)>,
}

#[derive(Default)]
pub struct LastDecision(Option<Kept>);

struct Kept {
    decision: Rc<GangDecision>,
    indexes: HashMap<Key, usize>,
    write_count: u64,
    now: i64,
    spared: Spared,
    is_replay: bool,
}

impl LastDecision {
    /// `None` for a pod that is decided alone.
    pub fn part_of(
        &mut self,
        cycles: &mut Cycles,
        set: &PolicySet,
        cluster: &mut Cluster,
        pod: &Object,
        conditions: Conditions,
    ) -> Option<Part> {
        let current = self.0.as_ref().filter(|kept| kept.holds(cluster, conditions));
        if let Some(part) = current.and_then(|kept| kept.part_of(pod)) {
            return Some(part);
        }
        let is_in_cluster = cluster.get(kind::POD, pod.key()).is_some_and(|shown| **shown == *pod);
        let mut trial = Transaction::begin(cluster);
        if !is_in_cluster && cycles.assign(&trial, pod, conditions.now, conditions.is_replay).membership.is_some() {
            trial.apply(pod.clone());
        }
        let gang = match grouping(cycles, set, &trial, pod, conditions.now, conditions.is_replay) {
            Grouping::Single(_) => return None,
            Grouping::Unknown(decision) => return Some(Part { decision: *decision, in_gang: None }),
            Grouping::Gang(gang) => gang,
        };
        let decision = decide(cycles, &mut trial, &gang, conditions);
        drop(trial);
        let indexes =
            decision.members.iter().enumerate().map(|(index, (member, _))| (member.key().clone(), index)).collect();
        let kept = Kept {
            decision: Rc::new(decision),
            indexes,
            write_count: cluster.write_count(),
            now: conditions.now,
            spared: conditions.spared.clone(),
            is_replay: conditions.is_replay,
        };
        let part = kept.part_of(pod);
        self.0 = is_in_cluster.then_some(kept);
        part
    }
}

impl Kept {
    fn holds(&self, cluster: &Cluster, conditions: Conditions) -> bool {
        self.write_count == cluster.write_count()
            && self.now == conditions.now
            && self.spared == *conditions.spared
            && self.is_replay == conditions.is_replay
    }

    fn part_of(&self, pod: &Object) -> Option<Part> {
        let index = *self.indexes.get(pod.key())?;
        let (member, decision) = &self.decision.members[index];
        (**member == *pod).then(|| Part { decision: decision.clone(), in_gang: Some((self.decision.clone(), index)) })
    }
}
