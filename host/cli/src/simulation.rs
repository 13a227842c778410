//! Plays a snapshot forward: the driver places pods, and the control plane reacts, until nothing more moves.

use std::collections::HashMap;
use std::time::Instant;

use wasched_cluster::{Cluster, Key, Object, Store, kind};
use wasched_driver::{Offline, Settled};
use wasched_engine::{Decision, Scheduler};
use wasched_manifests::ControlPlane;

use crate::outcome::IgnoredFailures;
use crate::output::{self, Progress};
use crate::world::World;

/// A cluster in which pods are being placed. It may be changed between two sessions.
pub struct Simulation<'a> {
    pub scheduler: &'a mut Scheduler,
    pub world: &'a mut World,
    /// A pod that is preempted comes back as a pending one, if it has a controller.
    pub replaces_victims: bool,
    /// What became of each pod that has had a turn, in the order in which they were queued.
    pub settled: Vec<Settled>,
    /// The time spent in sessions.
    pub seconds: f64,
    /// Where each pod is in `settled`.
    positions: HashMap<Key, usize>,
    ignored_failures: IgnoredFailures,
}

/// A simulation while one driver follows it, and remembers what each parked pod waits for.
pub struct Session<'a> {
    pub offline: Offline<'a>,
    pub control_plane: &'a mut ControlPlane,
    replaces_victims: bool,
    has_queued_all: bool,
}

impl<'a> Simulation<'a> {
    pub fn new(scheduler: &'a mut Scheduler, world: &'a mut World) -> Self {
        Self {
            scheduler,
            world,
            replaces_victims: false,
            settled: Vec::new(),
            seconds: 0.0,
            positions: HashMap::new(),
            ignored_failures: IgnoredFailures::default(),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.world.cluster
    }

    /// Places the pending pods, with progress on standard error.
    pub fn settle(&mut self) -> anyhow::Result<()> {
        let mut progress = Progress::new("Scheduling pods", Some(self.cluster().pending_pods().len()));
        self.session(|session| session.settle(&mut |_, _, is_first| progress.advance_by(usize::from(is_first))))
    }

    /// Places only the pods that a dump's DaemonSets have made, which a node has before any other comes.
    pub fn place_early_pods(&mut self, except: &Key) -> anyhow::Result<()> {
        self.session(|session| {
            session.place_early_pods(Some(except), &mut |_, _, _| {});
            Ok(())
        })
    }

    /// Runs `steps` with a new driver, and keeps what came of them.
    pub fn session<T>(&mut self, steps: impl FnOnce(&mut Session<'_>) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let started = Instant::now();
        let World { cluster, control_plane, now } = &mut *self.world;
        let offline = Offline::new(self.scheduler, cluster, *now);
        let mut session =
            Session { offline, control_plane, replaces_victims: self.replaces_victims, has_queued_all: false };
        let outcome = steps(&mut session)?;
        let settled = session.offline.finish();
        self.seconds += started.elapsed().as_secs_f64();
        settled.into_iter().for_each(|settled| self.record(settled));
        Ok(outcome)
    }

    /// What became of a pod that has had a turn.
    pub fn outcome_of(&self, pod: &Key) -> Option<&Settled> {
        self.settled.get(*self.positions.get(pod)?)
    }

    /// Warns of the objects that the API server would refuse, and of rollouts that do not finish.
    pub fn warn_of_what_hangs(&self) {
        let control_plane = &self.world.control_plane;
        control_plane.refusal_warnings().iter().chain(&control_plane.rollout_warnings()).for_each(output::warning);
    }

    /// A later outcome for a pod replaces the earlier one, but those who were evicted for it stay evicted.
    fn record(&mut self, mut settled: Settled) {
        self.ignored_failures.warn(&settled.pod, &settled.decision);
        let position = *self.positions.entry(settled.pod.key().clone()).or_insert(self.settled.len());
        match self.settled.get_mut(position) {
            Some(earlier) => {
                settled.victims.append(&mut earlier.victims);
                *earlier = settled;
            }
            None => self.settled.push(settled),
        }
    }
}

/// Gets a pod, its decision, and whether that is its first.
pub type OnDecided<'a> = dyn FnMut(&Object, &Decision, bool) + 'a;

impl Session<'_> {
    /// Queues every pending pod, and runs the driver and the control plane in turn until neither has more to do.
    pub fn settle(&mut self, on_decided: &mut OnDecided<'_>) -> anyhow::Result<()> {
        // Pods that are made later are queued as they are made.
        if !std::mem::replace(&mut self.has_queued_all, true) {
            self.place_early_pods(None, on_decided);
            self.offline.enqueue_pending();
        }
        loop {
            self.offline.run(&mut *on_decided);
            let mut replaced = self.offline.take_evicted();
            replaced.retain(|victim| self.replaces_victims && victim.is_replaceable() && !victim.is_terminating());
            for victim in &replaced {
                self.control_plane.recreate_pod(&mut self.offline, victim)?;
            }
            if !self.control_plane.advance(&mut self.offline)? && replaced.is_empty() {
                return Ok(());
            }
        }
    }

    fn place_early_pods(&mut self, except: Option<&Key>, on_decided: &mut OnDecided<'_>) {
        for key in self.control_plane.early_pods().iter().filter(|key| Some(*key) != except) {
            if let Some(pod) = self.offline.cluster().get(kind::POD, key).filter(|pod| pod.is_pending()).cloned() {
                self.offline.put(pod);
            }
        }
        self.offline.run(on_decided);
    }
}
