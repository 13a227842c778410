//! Decides whether a running member of a gang may be evicted alone, only with its whole gang, or not at all.

use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Group, Mark, Slot};

use crate::cycle::Cycle;

/// A gang that has members on nodes.
pub struct RunningGang {
    pub mark: Mark,
    /// The gang's residents that are not being deleted.
    pub members: Vec<Slot>,
    /// How many of `members` the gang can lose.
    surplus: usize,
    /// The preemptor has a higher priority than every member.
    may_go_whole: bool,
}

/// Whether a pod may be a victim.
pub enum Evictability {
    /// The pod is in no gang, or its gang keeps its minimum without it.
    Dispensable,
    /// Evicting the pod means evicting its whole gang.
    Needed(Rc<RunningGang>),
    /// The pod's gang needs it and may not be evicted as a whole, or a grouper has failed on the pod.
    Protected,
}

impl Evictability {
    pub fn needed_by(self) -> Option<Rc<RunningGang>> {
        if let Self::Needed(gang) = self { Some(gang) } else { None }
    }
}

/// The gangs that one search for victims has met.
pub struct RunningGangs {
    /// Victims must have a priority below this.
    priority: i32,
    gangs: HashMap<Mark, Rc<RunningGang>>,
    protected: BTreeSet<Mark>,
}

impl RunningGangs {
    pub fn below(priority: i32) -> Self {
        Self { priority, gangs: HashMap::default(), protected: BTreeSet::new() }
    }

    /// Whether each of `pods` may be evicted, if all the pods after it in the list are evicted too.
    pub fn evictabilities(&mut self, cycle: &mut Cycle, cluster: &Cluster, pods: &[Slot]) -> Vec<Evictability> {
        let mut taken = HashMap::<Mark, usize>::default();
        let mut evictabilities: Vec<Evictability> =
            pods.iter().rev().map(|&pod| self.evictability(cycle, cluster, pod, &mut taken)).collect();
        evictabilities.reverse();
        evictabilities
    }

    /// The gangs in which the search has found a protected member.
    pub fn protected(&self) -> Vec<Mark> {
        self.protected.iter().cloned().collect()
    }

    fn evictability(
        &mut self,
        cycle: &mut Cycle,
        cluster: &Cluster,
        slot: Slot,
        taken: &mut HashMap<Mark, usize>,
    ) -> Evictability {
        let pod = cluster.pod(slot);
        if pod.is_terminating() {
            return Evictability::Dispensable;
        }
        let assignment = cycle.assignment_of(cluster, pod);
        if assignment.fatal_failure().is_some() {
            return Evictability::Protected;
        }
        let Some(group) = assignment.membership.as_ref().and_then(|membership| membership.group.as_ref()) else {
            return Evictability::Dispensable;
        };
        let priority = self.priority;
        let gang =
            self.gangs.entry(group.mark.clone()).or_insert_with(|| Rc::new(RunningGang::of(group, cluster, priority)));
        let taken = taken.entry(group.mark.clone()).or_default();
        *taken += 1;
        if *taken <= gang.surplus {
            return Evictability::Dispensable;
        }
        if gang.may_go_whole {
            return Evictability::Needed(gang.clone());
        }
        self.protected.insert(group.mark.clone());
        Evictability::Protected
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
