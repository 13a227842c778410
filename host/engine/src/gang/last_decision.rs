//! Answers questions about single members from one decision of their gang, for as long as the cluster stands still.

use std::rc::Rc;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Key, Object, Transaction, kind};

use super::decision::GangDecision;
use super::judge::Moment;
use super::members::{Grouping, grouping};
use super::search::decide;
use crate::cycles::Cycles;
use crate::decision::Decision;
use crate::policy_set::PolicySet;
use crate::spared::Spared;

/// The decision about a pod that is not decided alone.
pub struct Part {
    pub decision: Decision,
    /// Its gang's, with the pod's index among the members of that. `None` if its group is not known.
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
        moment: Moment,
    ) -> Option<Part> {
        if let Some(part) =
            self.0.as_ref().filter(|kept| kept.holds(cluster, moment)).and_then(|kept| kept.part_of(pod))
        {
            return Some(part);
        }
        let is_in_cluster = cluster.get(kind::POD, pod.key()).is_some_and(|shown| **shown == *pod);
        let mut trial = Transaction::begin(cluster);
        if !is_in_cluster && cycles.assign(&trial, pod, moment.now, moment.is_replay).membership.is_some() {
            trial.apply(pod.clone());
        }
        let gang = match grouping(cycles, set, &trial, pod, moment.now, moment.is_replay) {
            Grouping::Single(_) => return None,
            Grouping::Unknown(decision) => return Some(Part { decision: *decision, in_gang: None }),
            Grouping::Gang(gang) => gang,
        };
        let decision = decide(cycles, &mut trial, &gang, moment);
        drop(trial);
        let indexes =
            decision.members.iter().enumerate().map(|(index, (member, _))| (member.key().clone(), index)).collect();
        let kept = Kept {
            decision: Rc::new(decision),
            indexes,
            write_count: cluster.write_count(),
            now: moment.now,
            spared: moment.spared.clone(),
            is_replay: moment.is_replay,
        };
        let part = kept.part_of(pod);
        self.0 = is_in_cluster.then_some(kept);
        part
    }
}

impl Kept {
    fn holds(&self, cluster: &Cluster, moment: Moment) -> bool {
        self.write_count == cluster.write_count()
            && self.now == moment.now
            && self.spared == *moment.spared
            && self.is_replay == moment.is_replay
    }

    fn part_of(&self, pod: &Object) -> Option<Part> {
        let index = *self.indexes.get(pod.key())?;
        let (member, decision) = &self.decision.members[index];
        (**member == *pod).then(|| Part { decision: decision.clone(), in_gang: Some((self.decision.clone(), index)) })
    }
}
