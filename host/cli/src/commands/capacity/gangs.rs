//! Further gangs like a given pod's.
//!
//! Every copy has the original's mark while it is decided, so the same PodGroup describes it. Once it is placed its
//! members lose the mark, and the next copy neither counts them nor has to be near them.

use std::sync::Arc;

use anyhow::anyhow;
use wasched_cluster::{Cluster, FieldError, Group, Object, Transaction, kind};
use wasched_engine::{Decision, Grouping, Outcome, Scheduler};
use wasched_manifests::{ControlPlane, Copies, PodCopy};

/// As many pods as Kubernetes allows a cluster.
const MAX_MEMBERS: usize = 150_000;

/// Makes the members of one gang after another.
pub struct GangCopies {
    group: Arc<Group>,
    /// For each member of the original, with how many members of a copy are like it.
    models: Vec<(Copies, usize)>,
}

impl GangCopies {
    /// `None` if the pod is in no gang. Where fewer members exist than its minimum, the others are like this pod.
    pub fn of(
        scheduler: &mut Scheduler,
        cluster: &mut Cluster,
        original: &Object,
        now: i64,
    ) -> anyhow::Result<Option<Self>> {
        let mut trial = Transaction::begin(cluster);
        let probe = Copies::of(original, &trial).next_in(&trial);
        let probe = ControlPlane::default().add_copy(&mut *trial, probe)?;
        let Grouping::Gang(gang) = scheduler.grouping(&trial, &probe, now) else { return Ok(None) };
        drop(trial);
        let group = gang.group;
        if group.minimum as usize > MAX_MEMBERS {
            return Err(anyhow!("gang {} has a minimum of more than {MAX_MEMBERS} pods", group.name));
        }
        let marked = cluster.marked_pods(&group.mark).into_iter().map(|slot| cluster.pod(slot));
        let others = marked.filter(|pod| pod.is_active() && pod.key() != original.key());
        let mut models: Vec<(Copies, usize)> = others.map(|pod| (Copies::of(pod, cluster), 1)).collect();
        let like_original = (group.minimum as usize).saturating_sub(models.len()).max(1);
        models.push((Copies::of(original, cluster), like_original));
        Ok(Some(Self { group, models }))
    }

    /// How many pods each copy has.
    pub fn size(&self) -> usize {
        self.models.iter().map(|(_, count)| count).sum()
    }

    /// Takes the original's pending members away, and the mark from its others.
    pub fn set_original_aside(&self, cluster: &mut Cluster) -> Result<(), FieldError> {
        let marked = cluster.marked_pods(&self.group.mark).into_iter().map(|slot| cluster.pod(slot).clone());
        for member in Vec::from_iter(marked) {
            if member.is_pending() {
                cluster.remove(kind::POD, member.key());
            } else {
                cluster.apply(self.group.mark.taken_from(&member)?);
            }
        }
        Ok(())
    }

    /// The members of the next copy.
    pub fn next_members(&mut self, cluster: &Cluster) -> Vec<PodCopy> {
        let mut members = Vec::new();
        for (copies, count) in &mut self.models {
            members.extend((0..*count).map(|_| copies.next_in(cluster)));
        }
        members
    }

    /// Decides about the copy that `member` is in, and places it if all its members fit. Returns each with its decision.
    pub fn place(
        &self,
        scheduler: &mut Scheduler,
        cluster: &mut Cluster,
        member: &Arc<Object>,
        now: i64,
    ) -> Result<Vec<(Arc<Object>, Decision)>, FieldError> {
        let members = match scheduler.grouping(cluster, member, now) {
            Grouping::Gang(gang) => scheduler.decide_gang(cluster, &gang, now).members,
            Grouping::Single(_) | Grouping::Unknown(_) => {
                vec![(member.clone(), scheduler.decide(cluster, member, now))]
            }
        };
        if members.iter().all(|(_, decision)| decision.outcome.node().is_some()) {
            for (member, decision) in &members {
                if let Outcome::Placed(placement) = &decision.outcome {
                    placement.commit(cluster, &self.group.mark.taken_from(member)?)?;
                }
            }
        }
        Ok(members)
    }
}
