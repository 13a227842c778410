//! One replica's watch of one kind. It lags, stalls, breaks and lists again, as those of `host/kube/src/mirror` do.

use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use wasched_cluster::{Cluster, Key, Object};
use wasched_driver::{Observed, Unscheduled, Uptime, WatchEvent};

use super::objects::pick;
use super::server::{Server, Version, condition, key_of, version_of};
use super::world::World;

enum State {
    Broken { needs_list: bool },
    Listing { unsent: VecDeque<Rc<Value>>, keys: BTreeSet<Key> },
    Following,
}

pub struct Watch {
    pub kind: &'static str,
    state: State,
    /// Every change up to here has been shown, or is in the list that is under way.
    position: Version,
    /// It is not synced before it has got here.
    goal: Version,
    lag: Duration,
    silent_until: Uptime,
}

impl Watch {
    pub fn new(kind: &'static str, world: &mut World) -> Self {
        let lag = Duration::from_millis(pick(&mut world.rng, &[1, 10, 100, 700, 3000]));
        let state = State::Broken { needs_list: true };
        Self { kind, state, position: 0, goal: 0, lag, silent_until: world.server.now }
    }

    /// The version up to which it has nothing more to show.
    pub fn shown_up_to(&self, server: &Server) -> Version {
        let unshown = &server.log()[self.position..];
        self.position + unshown.iter().take_while(|change| change.kind != self.kind).count()
    }

    pub fn is_synced(&self, server: &Server) -> bool {
        matches!(self.state, State::Following) && (self.position >= self.goal || self.shown_up_to(server) >= self.goal)
    }

    /// Stops being synced until it has shown all that was written before now.
    pub fn catch_up(&mut self, world: &mut World) {
        self.goal = world.server.version();
        if world.rng.bool() {
            self.list_again();
        }
    }

    pub fn list_again(&mut self) {
        self.state = State::Broken { needs_list: true };
    }

    pub fn suffer_fault(&mut self, world: &mut World) {
        let fault = world.rng.u8(..4);
        let pause = world.pause(if fault < 2 { 12_000 } else { 1500 });
        self.silent_until = world.server.now + pause;
        let target = format!("{} for {pause:?}", self.kind);
        match fault {
            0 | 1 => world.fault("watch stalls", target),
            2 if matches!(self.state, State::Following) => {
                self.state = State::Broken { needs_list: false };
                world.fault("watch breaks and resumes", target);
            }
            _ => {
                self.list_again();
                world.fault("watch breaks and relists", target);
            }
        }
    }

    pub fn next_due(&self, server: &Server) -> Option<Uptime> {
        match self.state {
            State::Broken { .. } | State::Listing { .. } => Some(self.silent_until),
            State::Following => Some(self.silent_until.max(server.log().get(self.shown_up_to(server))?.at + self.lag)),
        }
    }

    /// What it shows next. A list ends with the deletion of each object in `cluster` that was not listed.
    pub fn advance(&mut self, world: &mut World, cluster: &Cluster) -> Vec<WatchEvent> {
        let server = &world.server;
        let deleted = |key: &Key| WatchEvent::Deleted(self.kind.into(), key.clone());
        match &mut self.state {
            State::Broken { needs_list: false } => self.state = State::Following,
            State::Broken { needs_list: true } => {
                let unsent = VecDeque::from_iter(server.list(self.kind).cloned());
                let keys = unsent.iter().map(|object| key_of(object)).collect();
                self.state = State::Listing { unsent, keys };
                self.position = server.version();
            }
            State::Listing { unsent, keys } => {
                if let Some(object) = unsent.pop_front() {
                    self.silent_until = server.now + Duration::from_millis(1);
                    return vec![applied(&object)];
                }
                let gone = cluster.objects(self.kind).map(|object| object.key()).filter(|key| !keys.contains(key));
                let deletions = Vec::from_iter(gone.map(deleted));
                self.state = State::Following;
                if !deletions.is_empty() {
                    world.count("list lacks a known object");
                }
                return deletions;
            }
            State::Following => {
                self.position = self.shown_up_to(server) + 1;
                let change = &server.log()[self.position - 1];
                return vec![change.after.as_deref().map_or_else(|| deleted(&change.key), applied)];
            }
        }
        Vec::new()
    }
}

pub fn applied(object: &Value) -> WatchEvent {
    let unscheduled = condition(object, "PodScheduled").filter(|condition| condition["status"] == "False");
    let unscheduled = unscheduled.map(|condition| {
        let text = |field: &str| condition[field].as_str().unwrap_or_default().to_owned();
        Arc::new(Unscheduled { reason: text("reason"), message: text("message") })
    });
    WatchEvent::Applied(Observed {
        object: Arc::new(Object::from_json(object.clone()).unwrap()),
        version: version_of(object).into(),
        unscheduled,
        problem: None,
        unknown_fields: None,
    })
}
