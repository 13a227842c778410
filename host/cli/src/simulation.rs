//! Simulates a cluster: the driver places pods and the simulated controllers react, until nothing changes any more.
//!
//! A pod that stays pending is tried again if a later placement could help it, so its message describes the cluster as
//! it is at the end.

use std::collections::HashMap;
use std::time::Instant;

use wasched_cluster::{Cluster, Key, Object, Store, kind};
use wasched_driver::{Offline, Settled};
use wasched_engine::{Decision, Scheduler};
use wasched_manifests::ControlPlane;

use crate::output::{self, Progress};
use crate::pod_result::IgnoredFailures;
use crate::world::World;

/// A cluster in which pods are being placed. The cluster may be changed between two [`Session`]s.
pub struct Simulation<'a> {
    pub scheduler: &'a mut Scheduler,
    pub world: &'a mut World,
    /// Whether a victim of preemption that has a controller comes back as a pending pod.
    pub replaces_victims: bool,
    /// The latest outcome of each pod that has been attempted, in the order of the queue.
    pub settled: Vec<Settled>,
    /// The time spent in sessions.
    pub seconds: f64,
    /// The index of each pod in `settled`.
    positions: HashMap<Key, usize>,
    ignored_failures: IgnoredFailures,
}

/// The part of a simulation that one driver runs. The driver remembers what each parked pod waits for, so a change made
/// through `offline` wakes only the pods that it may help.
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

    /// Places only the pods that a dump's DaemonSets have just made, since a real node gets those before any other pod.
    pub fn place_new_daemon_pods(&mut self, except: &Key) -> anyhow::Result<()> {
        self.session(|session| {
            session.place_new_daemon_pods(Some(except), &mut |_, _, _| {});
            Ok(())
        })
    }

    /// Runs `steps` with a new driver, and records the outcomes in `settled`.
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

    /// The latest outcome of a pod, if it has been attempted.
    pub fn outcome_of(&self, pod: &Key) -> Option<&Settled> {
        self.settled.get(*self.positions.get(pod)?)
    }

    /// Warns of the objects that the API server would refuse, and of rollouts that do not finish.
    pub fn warn_of_refusals_and_stuck_rollouts(&self) {
        let control_plane = &self.world.control_plane;
        control_plane.refusal_warnings().iter().chain(&control_plane.rollout_warnings()).for_each(output::warning);
    }

    /// Records a pod's outcome. It replaces an earlier outcome, but inherits its victims, which stay evicted.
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

/// A callback that gets a pod, its decision, and whether this was the pod's first attempt.
pub type OnDecided<'a> = dyn FnMut(&Object, &Decision, bool) + 'a;

impl Session<'_> {
    /// Queues every pending pod, and runs the driver and the control plane in turn until neither has more to do.
    pub fn settle(&mut self, on_decided: &mut OnDecided<'_>) -> anyhow::Result<()> {
        // Pods that are made later are queued as they are made.
        if !self.has_queued_all {
            self.has_queued_all = true;
            self.place_new_daemon_pods(None, on_decided);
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

    fn place_new_daemon_pods(&mut self, except: Option<&Key>, on_decided: &mut OnDecided<'_>) {
        for key in self.control_plane.new_daemon_pods().iter().filter(|key| Some(*key) != except) {
            if let Some(pod) = self.offline.cluster().get(kind::POD, key).filter(|pod| pod.is_pending()).cloned() {
                self.offline.put(pod);
            }
        }
        self.offline.run(on_decided);
    }
}
