//! `schedule --grow`: finds how many copies of a node the pending pods need.
//!
//! Nodes are added one at a time, so each is filled before the next is added. Only a gang can need several new nodes
//! before any pod is placed, and a binary search finds how many. Pods are taken in the order of the queue, so a
//! cleverer packing might need fewer nodes.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use wasched_cluster::{Cluster, Object, Transaction, kind};
use wasched_engine::{Decision, Grouping, Outcome, PendingKind, Scheduler};

use super::node_copies::NodeModel;
use crate::output::{Progress, count};
use crate::simulation::{Session, Simulation};
use crate::world::World;

#[derive(Serialize)]
pub struct Growth {
    /// The node that is copied.
    pub like: String,
    /// The copies, in the order in which they were added.
    pub nodes: Vec<String>,
    /// The pending pods that no number of copies would help.
    pub unhelped: Vec<Unhelped>,
}

#[derive(Serialize)]
pub struct Unhelped {
    pub pod: String,
    /// Why an empty copy rejects the pod.
    pub message: String,
}

impl Growth {
    /// The result as a sentence.
    pub fn sentence(&self) -> String {
        let needed = match self.nodes.len() {
            0 if self.unhelped.is_empty() => format!("No more nodes like {} are needed", self.like),
            0 => format!("No more nodes like {} would help", self.like),
            added => format!("It takes {} like {}", count(added, "more node"), self.like),
        };
        match self.unhelped.len() {
            0 => format!("{needed}."),
            left => format!("{needed}; {} would stay pending with any number.", count(left, "pod")),
        }
    }
}

/// Adds copies of a node for as long as they help.
pub struct Grower {
    model: NodeModel,
    added: Vec<String>,
}

impl Grower {
    pub fn new(world: &World, node: Arc<Object>) -> Self {
        Self { model: NodeModel::of(world, node), added: Vec::new() }
    }

    /// Places the pending pods, on as many new nodes as that takes.
    pub fn grow(&mut self, simulation: &mut Simulation<'_>) -> anyhow::Result<()> {
        let mut progress =
            Progress::new("Placing pods, and adding nodes for them", Some(simulation.cluster().pending_pods().len()));
        simulation.session(|session| {
            session
                .settle(&mut |_, decision, _| progress.advance_by(usize::from(decision.outcome.node().is_some())))?;
            self.add_one_by_one(session, &mut progress)
        })?;
        while let Some(count) = self.fewest_for_a_gang(simulation.scheduler, simulation.world)? {
            let has_helped = simulation.session(|session| {
                let has_helped = self.add_if_helpful(session, count, &mut progress)?;
                self.add_one_by_one(session, &mut progress)?;
                Ok(has_helped)
            })?;
            if !has_helped {
                break;
            }
        }
        Ok(())
    }

    fn add_one_by_one(&mut self, session: &mut Session<'_>, progress: &mut Progress) -> anyhow::Result<()> {
        while self.add_if_helpful(session, 1, progress)? {}
        Ok(())
    }

    /// Adds `count` nodes. Removes them again and returns false unless they let a pod be placed that is not one of
    /// their own DaemonSet pods.
    fn add_if_helpful(
        &mut self,
        session: &mut Session<'_>,
        count: usize,
        progress: &mut Progress,
    ) -> anyhow::Result<bool> {
        let mut copies = Vec::new();
        for _ in 0..count {
            copies.push(self.model.add_copy(&mut session.offline, session.control_plane)?);
        }
        let mut placed = 0;
        let mut count_placed = |pod: &Object, decision: &Decision, _| {
            placed += usize::from(decision.outcome.node().is_some() && !pod.comes_with_node());
        };
        // Run the driver before `settle` queues anything, so that the new nodes get their DaemonSet pods before other
        // pods fill them.
        session.offline.run(&mut count_placed);
        session.settle(&mut count_placed)?;
        progress.advance_by(placed);
        if placed > 0 {
            self.added.extend(copies.into_iter().map(|copy| copy.name));
            return Ok(true);
        }
        for copy in copies.into_iter().rev() {
            self.model.remove_copy(copy, &mut session.offline, session.control_plane);
        }
        Ok(false)
    }

    /// The fewest copies with which some waiting gang would fit; `None` if none would, even with a node for each member.
    fn fewest_for_a_gang(&self, scheduler: &mut Scheduler, world: &mut World) -> anyhow::Result<Option<usize>> {
        let mut seen = HashSet::new();
        for pod in world.cluster.pending_pods() {
            if seen.contains(pod.key()) {
                continue;
            }
            let Grouping::Gang(gang) = scheduler.grouping(&world.cluster, &pod, world.now) else { continue };
            seen.extend(gang.members.iter().map(|member| member.key().clone()));
            let mut fits_with = |count| {
                self.with_copies(scheduler, world, count, |scheduler, trial, _, now| {
                    let members = scheduler.decide_gang(trial, &gang, now).members;
                    members.iter().any(|(_, decision)| decision.outcome.node().is_some())
                })
            };
            // `add_one_by_one` has shown that one more node is too few.
            let mut too_few = 1;
            let mut enough = gang.members.len();
            if enough <= too_few || !fits_with(enough)? {
                continue;
            }
            while too_few + 1 < enough {
                let middle = too_few.midpoint(enough);
                if fits_with(middle)? { enough = middle } else { too_few = middle }
            }
            return Ok(Some(enough));
        }
        Ok(None)
    }

    /// Calls `question` on a trial cluster that has `count` more copies, with their DaemonSet pods placed. `question`
    /// also gets the copies' names and the time.
    fn with_copies<T>(
        &self,
        scheduler: &mut Scheduler,
        world: &mut World,
        count: usize,
        question: impl FnOnce(&mut Scheduler, &mut Cluster, &[String], i64) -> T,
    ) -> anyhow::Result<T> {
        let mut model = self.model.clone();
        let mut control_plane = world.control_plane.clone();
        let mut trial = Transaction::begin(&mut world.cluster);
        let mut names = Vec::new();
        let mut daemons = Vec::new();
        for _ in 0..count {
            let copy = model.add_copy(&mut *trial, &mut control_plane)?;
            daemons.extend(copy.daemons);
            names.push(copy.name);
        }
        for daemon in &daemons {
            if let Outcome::Placed(placement) = scheduler.decide(&mut trial, daemon, world.now).outcome {
                placement.commit(&mut trial, daemon)?;
            }
        }
        Ok(question(scheduler, &mut trial, &names, world.now))
    }

    pub fn report(self, simulation: &mut Simulation<'_>) -> anyhow::Result<Growth> {
        let mut still_pending = Vec::new();
        for settled in &simulation.settled {
            if let Outcome::Pending(pending) = &settled.decision.outcome
                && let Some(pod) = simulation.cluster().get(kind::POD, settled.pod.key())
            {
                still_pending.push((pod.clone(), pending.kind == PendingKind::Unschedulable, pending.summary.clone()));
            }
        }
        let judge_on_copy = |scheduler: &mut Scheduler, trial: &mut Cluster, names: &[String], now: i64| {
            let rows = Vec::from_iter(names.iter().filter_map(|name| trial.row_of(name)));
            let mut unhelped = Vec::new();
            for (pod, is_unschedulable, mut message) in still_pending {
                if is_unschedulable
                    && let Ok(mut verdicts) = scheduler.filter(trial, &pod, &rows, now).outcome
                    && let Some(rejection) = verdicts.rejections.pop().flatten()
                {
                    message = format!("{}: {}", rejection.plugin, rejection.reasons.join(", "));
                }
                unhelped.push(Unhelped { pod: pod.key().to_string(), message });
            }
            unhelped
        };
        let unhelped = self.with_copies(simulation.scheduler, simulation.world, 1, judge_on_copy)?;
        Ok(Growth { like: self.model.name().to_owned(), nodes: self.added, unhelped })
    }
}
