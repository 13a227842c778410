//! The objects of the driver's cluster at one moment, without its indexes, caches or journal.

use std::cell::RefCell;
use std::sync::Arc;

use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_engine::{Outcome, Scheduler, Spared};

use super::fit::State;
use crate::simulation::gangs::gang_of;
use crate::simulation::policies::{self, Policies};
use crate::simulation::server::{KINDS, POD_GROUP};

pub struct Snapshot {
    objects: Vec<Arc<Object>>,
    /// What has last decided afresh, and for which gang. Its other members are answered from that one decision.
    last_asked: RefCell<Option<(Key, Scheduler, Cluster)>>,
}

impl Snapshot {
    pub fn of(cluster: &Cluster) -> Self {
        let objects = KINDS.into_iter().flat_map(|kind| cluster.objects(kind)).cloned().collect();
        Self { objects, last_asked: RefCell::default() }
    }

    pub fn objects(&self) -> &[Arc<Object>] {
        &self.objects
    }

    pub fn state<'a>(&self, policies: &'a Policies) -> State<'a> {
        let list =
            |kind| self.objects.iter().filter(|object| object.kind() == kind).map(|object| object.to_json()).collect();
        State {
            nodes: list(kind::NODE),
            pods: list(kind::POD),
            claims: list(kind::CLAIM),
            volumes: list(kind::VOLUME),
            resource_claims: list(kind::RESOURCE_CLAIM),
            groups: list(POD_GROUP),
            policies,
        }
    }

    /// What a new scheduler that reuses nothing decides, on a new cluster of these objects.
    pub fn decide_afresh(&self, pod: &Object, spared: &Spared, policies: &Policies, now: i64) -> Outcome {
        let gang = gang_of(&pod.to_json());
        let earlier = self.last_asked.take().filter(|(asked, ..)| Some(asked) == gang.as_ref());
        let (mut scheduler, mut cluster) =
            earlier.map_or_else(|| self.start_afresh(policies), |(_, scheduler, cluster)| (scheduler, cluster));
        let outcome = scheduler.decide_sparing(&mut cluster, pod, now, spared).outcome;
        self.last_asked.replace(gang.map(|gang| (gang, scheduler, cluster)));
        outcome
    }

    fn start_afresh(&self, policies: &Policies) -> (Scheduler, Cluster) {
        let mut cluster = Cluster::default();
        for object in &self.objects {
            cluster.apply(object.clone());
        }
        let mut scheduler = policies::scheduler(false);
        scheduler.set_policies(policies.set());
        (scheduler, cluster)
    }
}
