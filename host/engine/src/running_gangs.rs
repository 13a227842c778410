//! What the eviction of a pod means for the gang that it runs in.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Group, Mark, Slot};

use crate::cycle::Cycle;

/// A gang as it runs.
pub struct RunningGang {
    pub mark: Mark,
    /// Its residents that are not being deleted.
    pub members: Vec<Slot>,
    /// How many of those it can do without.
    surplus: usize,
    /// The preemptor outranks them all.
    may_go_whole: bool,
}

/// Whether a pod may be a victim.
pub enum Standing {
    /// It is in no gang, or above its gang's minimum.
    Dispensable,
    /// If it goes, so does its whole gang.
    Needed(Rc<RunningGang>),
    /// Its gang needs it and may not go whole, or a grouper has failed on it.
    Protected,
}

impl Standing {
    pub fn needed_by(self) -> Option<Rc<RunningGang>> {
        if let Self::Needed(gang) = self { Some(gang) } else { None }
    }
}

/// The gangs that one search for victims has met.
pub struct RunningGangs {
    /// Victims have less than this.
    priority: i32,
    gangs: HashMap<Mark, Rc<RunningGang>>,
    protected: BTreeSet<Mark>,
}

impl RunningGangs {
    pub fn below(priority: i32) -> Self {
        Self { priority, gangs: HashMap::default(), protected: BTreeSet::new() }
    }

    /// The standing of each of `pods` if all those after it are evicted too.
    pub fn standings(&mut self, cycle: &mut Cycle, cluster: &Cluster, pods: &[Slot]) -> Vec<Standing> {
        let mut taken = HashMap::<Mark, usize>::default();
        let mut standings: Vec<Standing> =
            pods.iter().rev().map(|&pod| self.standing(cycle, cluster, pod, &mut taken)).collect();
        standings.reverse();
        standings
    }

    /// The gangs of which a member has been found to be protected.
    pub fn protected(&self) -> Vec<Mark> {
        self.protected.iter().cloned().collect()
    }

    fn standing(
        &mut self,
        cycle: &mut Cycle,
        cluster: &Cluster,
        slot: Slot,
        taken: &mut HashMap<Mark, usize>,
    ) -> Standing {
        let pod = cluster.pod(slot);
        if pod.is_terminating() {
            return Standing::Dispensable;
        }
        let assignment = cycle.assignment_of(cluster, pod);
        if assignment.fatal_failure().is_some() {
            return Standing::Protected;
        }
        let Some(group) = assignment.membership.as_ref().and_then(|membership| membership.group.as_ref()) else {
            return Standing::Dispensable;
        };
        let priority = self.priority;
        let gang =
            self.gangs.entry(group.mark.clone()).or_insert_with(|| Rc::new(RunningGang::of(group, cluster, priority)));
        let taken = taken.entry(group.mark.clone()).or_default();
        *taken += 1;
        if *taken <= gang.surplus {
            return Standing::Dispensable;
        }
        if gang.may_go_whole {
            return Standing::Needed(gang.clone());
        }
        self.protected.insert(group.mark.clone());
        Standing::Protected
    }
}

impl RunningGang {
    fn of(group: &Group, cluster: &Cluster, priority: i32) -> Self {
        let mut members = cluster.marked_pods(&group.mark);
        members.retain(|&slot| cluster.pod(slot).is_running());
        let surplus = if group.is_evicted_together { 0 } else { members.len().saturating_sub(group.minimum as usize) };
        let may_go_whole = members.iter().all(|&slot| cluster.pod(slot).pod().priority < priority);
        Self { mark: group.mark.clone(), members, surplus, may_go_whole }
    }
}
