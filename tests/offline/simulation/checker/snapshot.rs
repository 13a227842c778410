//! The objects of the driver's cluster at one moment, without its indexes, caches or journal.

use std::sync::Arc;

use wasched_cluster::{Cluster, Object, kind};
use wasched_engine::{Outcome, Spared};

use super::fit::State;
use crate::simulation::policies::{self, Policies};
use crate::simulation::server::KINDS;

pub struct Snapshot(Vec<Arc<Object>>);

impl Snapshot {
    pub fn of(cluster: &Cluster) -> Self {
        Self(KINDS.into_iter().flat_map(|kind| cluster.objects(kind)).cloned().collect())
    }

    pub fn objects(&self) -> &[Arc<Object>] {
        &self.0
    }

    pub fn state<'a>(&self, policies: &'a Policies) -> State<'a> {
        let list = |kind| self.0.iter().filter(|object| object.kind() == kind).map(|object| object.to_json()).collect();
        State {
            nodes: list(kind::NODE),
            pods: list(kind::POD),
            claims: list(kind::CLAIM),
            volumes: list(kind::VOLUME),
            resource_claims: list(kind::RESOURCE_CLAIM),
            policies,
        }
    }

    /// What a new scheduler that reuses nothing decides, on a new cluster of these objects.
    pub fn decide_afresh(&self, pod: &Object, spared: &Spared, policies: &Policies, now: i64) -> Outcome {
        let mut cluster = Cluster::default();
        for object in &self.0 {
            cluster.apply(object.clone());
        }
        let mut scheduler = policies::scheduler(false);
        scheduler.set_policies(policies.set());
        scheduler.decide_sparing(&mut cluster, pod, now, spared).outcome
    }
}
