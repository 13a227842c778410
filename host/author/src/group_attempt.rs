//! Builds the input of `propose` for tests and benchmarks, which call that hook without the scheduler.

use std::sync::Arc;

use wasched_cluster::{Cluster, Group, Mark, Members, Object, Scene, Slot};
use wasched_sandbox::{Failure, Hook, Plugin, Setup};

/// One attempt to place a group. No predicate has run, so no node reports a capacity.
pub struct GroupAttempt {
    /// The pod that `propose` is given.
    first_member: Object,
    pending: Vec<Slot>,
    /// How many of `pending` must be placed for the group to reach its minimum.
    needed: u32,
}

impl GroupAttempt {
    /// `pending` must not be empty. The group's running members count toward its minimum.
    pub fn new(cluster: &Cluster, group: &Arc<Group>, pending: Vec<Slot>) -> Self {
        let is_running = |slot: &&Slot| cluster.pod(**slot).is_running();
        let running = cluster.marked_pods(&group.mark).iter().filter(is_running).count();
        let needed = group.minimum.saturating_sub(running as u32).max(1);
        Self { first_member: cluster.pod(pending[0]).in_group(group), pending, needed }
    }

    /// An attempt at the group that the policy puts `pod` in, or else at a group of that pod alone.
    pub fn for_pod(plugin: &Plugin, setup: &Setup, scene: Scene) -> Result<Self, Failure> {
        let Scene { cluster, pod, .. } = scene;
        let mut assigned = None;
        if plugin.has(Hook::Assign) {
            assigned = plugin.call(Hook::Assign, setup, scene, false)?.answer.membership.group;
        }
        let group = assigned.unwrap_or_else(|| Arc::new(group_of_one(pod)));
        let mut pending = cluster.marked_pods(&group.mark);
        pending.retain(|&slot| cluster.pod(slot).is_pending() || cluster.pod(slot).key() == pod.key());
        Ok(Self::new(cluster, &group, pending))
    }

    /// What `propose` is called with.
    pub fn scene<'a>(&'a self, cluster: &'a Cluster, now: i64) -> Scene<'a> {
        let members = Members { pending: &self.pending, needed: self.needed };
        let all_nodes = Scene::new(cluster, &self.first_member, cluster.rows(), now);
        Scene { capacity: Some(&[]), members: Some(members), ..all_nodes }
    }
}

fn group_of_one(pod: &Object) -> Group {
    let mark = Mark::new(pod.namespace(), "/metadata/name", pod.name()).expect("the pointer is valid");
    Group { mark, name: pod.name().to_owned(), kind: None, minimum: 1, is_evicted_together: false }
}
