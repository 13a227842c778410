//! Makes and places copies of a whole gang, for `wasched capacity`.
//!
//! While a copy is being decided, its members have the original gang's mark, so the original's PodGroup describes the
//! copy too. The members lose the mark once they are placed. The next copy then neither counts them nor has to be near
//! them.

use std::sync::Arc;

use anyhow::anyhow;
use wasched_cluster::{Cluster, FieldError, Group, Object, Transaction, kind};
use wasched_engine::{Decision, Grouping, Outcome, Scheduler};
use wasched_manifests::{ControlPlane, Copies, PodCopy};

/// The largest gang that is copied. Kubernetes supports no more pods than this in a whole cluster.
const MAX_MEMBERS: usize = 150_000;

/// Makes copies of one gang.
pub struct GangCopies {
    group: Arc<Group>,
    /// A pod factory for each member of the original gang, with the number of pods that it adds to every copy.
    models: Vec<(Copies, usize)>,
}

impl GangCopies {
    /// Returns `None` if `original` is in no gang. If the gang has fewer members than its minimum, copies of `original`
    /// make up the difference.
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

    /// Keeps the original gang from counting towards its copies: deletes its pending members, and takes the mark from
    /// the rest.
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

    /// Makes the members of the next copy.
    pub fn next_members(&mut self, cluster: &Cluster) -> Vec<PodCopy> {
        let mut members = Vec::new();
        for (copies, count) in &mut self.models {
            members.extend((0..*count).map(|_| copies.next_in(cluster)));
        }
        members
    }

    /// Decides about the gang of `member`, and places the gang if all its members fit. Returns each member with its
    /// decision.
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
