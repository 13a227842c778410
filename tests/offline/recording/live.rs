//! A driver with a recorder, beside an API server that grants every request at once.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_driver::{
    Action, Answer, Driver, Event, Evictions, Observed, Report, Request, RequestId, Settings, Step, WatchEvent,
};
use wasched_engine::{Options, Policy, PolicySet, Profile, Scheduler};
use wasched_recording::{Health, Recorder};

use crate::engine::workers::waker;
use crate::engine::{DEFAULT_PROFILE, object};

/// 2026-01-31T12:00:00Z.
pub const START: i64 = 1_769_860_800;
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Live<'a> {
    pub driver: Driver<'a>,
    recorder: Recorder,
    seconds: u64,
    versions: u64,
    pub decisions: usize,
    unanswered: Option<Vec<(RequestId, Arc<Request>)>>,
}

/// Records what `script` does under the default profile, and returns the number of decisions.
pub fn record(directory: &Path, script: impl FnOnce(&mut Live)) -> usize {
    record_with(directory, 512 << 20, DEFAULT_PROFILE.clone(), script)
}

pub fn record_with(directory: &Path, max_bytes: u64, profiles: Vec<Profile>, script: impl FnOnce(&mut Live)) -> usize {
    let mut scheduler = Scheduler::new(profiles, Options { live: true, seed: 7, ..Options::default() });
    scheduler.stop_waiting_for_workers(waker());
    let mut cluster = Cluster::default();
    let settings = Settings { takes_every_pod: true, is_paced: false, ..Settings::default() };
    let driver = Driver::new(&mut scheduler, &mut cluster, settings);
    let recorder = Recorder::start(directory.to_owned(), max_bytes).unwrap();
    let mut live = Live { driver, recorder, seconds: 0, versions: 0, decisions: 0, unanswered: None };
    for event in [Event::Policies(PolicySet::default()), Event::Leading(true), Event::Synced(true)] {
        live.driver.handle(event);
    }
    live.wait(0);
    script(&mut live);
    live.recorder.finish(PATIENCE);
    live.decisions
}

impl Live<'_> {
    pub fn health(&self) -> Arc<Health> {
        self.recorder.health()
    }

    /// Creates or replaces objects, each with a new UID, and does not schedule yet.
    pub fn apply(&mut self, objects: impl IntoIterator<Item = Value>) {
        for mut json in objects {
            json["metadata"]["uid"] = format!("uid-{}", self.versions).into();
            self.show(object(json));
        }
    }

    pub fn show(&mut self, object: Object) {
        self.versions += 1;
        let observed =
            Observed { version: self.versions.to_string().into(), ..Observed::unversioned(Arc::new(object)) };
        self.driver.handle(Event::Watch(WatchEvent::Applied(observed)));
    }

    pub fn delete(&mut self, pod: &Key) {
        self.driver.handle(Event::Watch(WatchEvent::Deleted(kind::POD.into(), pod.clone())));
    }

    pub fn enforce(&mut self, policies: impl IntoIterator<Item = Policy>) {
        let policies = policies.into_iter().map(Arc::new).collect();
        self.driver.handle(Event::Policies(PolicySet { policies, ..PolicySet::default() }));
    }

    /// Lets time pass, and then schedules until there is nothing left to do.
    pub fn wait(&mut self, seconds: u64) {
        self.seconds += seconds;
        self.driver.handle(Event::Time {
            uptime: Duration::from_secs(self.seconds),
            unix_second: START + self.seconds as i64,
        });
        while self.step() {}
    }

    /// Creates a pod, and schedules it a second later.
    pub fn submit(&mut self, pod: Value) {
        self.apply([pod]);
        self.wait(1);
    }

    /// As `wait(1)`, but the API server answers only once the driver has nothing left to do.
    pub fn wait_for_slow_answers(&mut self) {
        self.unanswered = Some(Vec::new());
        self.wait(1);
        for (id, request) in self.unanswered.take().unwrap() {
            self.answer(id, &request);
        }
        self.wait(0);
    }

    /// Returns whether anything happened.
    pub fn step(&mut self) -> bool {
        self.recorder.follow(&mut self.driver);
        let mut has_moved = matches!(self.driver.step(), Step::Worked(_));
        while let Some(action) = self.driver.next_action() {
            has_moved = true;
            match action {
                Action::ReadPolicies(_) => self.driver.handle(Event::PoliciesRead),
                Action::Send(id, request) => match &mut self.unanswered {
                    Some(unanswered) => unanswered.push((id, request)),
                    None => self.answer(id, &request),
                },
                Action::Report(report) => {
                    self.decisions += usize::from(matches!(report, Report::Decided { .. }));
                    self.recorder.note(&report);
                }
            }
        }
        has_moved
    }

    fn answer(&mut self, id: RequestId, request: &Request) {
        let answer = self.grant(request);
        self.driver.handle(Event::Answered(id, answer));
    }

    fn grant(&mut self, request: &Request) -> Answer {
        match request {
            Request::Bind { pod, node, .. } => self.show(pod.on_node(Some(node))),
            Request::Evict { victims, .. } => {
                victims.iter().for_each(|victim| self.delete(victim.key()));
                return Answer::Evicted(Evictions { deleted: victims.clone(), ..Evictions::default() });
            }
            Request::Status(_) => return Answer::Status(Ok(false)),
            _ => {}
        }
        Answer::Written(Ok(()))
    }

    /// Keeps the driver stepping until the recorder's thread has brought something about.
    #[track_caller]
    pub fn until(&mut self, what: &str, is_so: impl Fn(&Self) -> bool) {
        let deadline = std::time::Instant::now() + PATIENCE;
        while !is_so(self) {
            assert!(std::time::Instant::now() < deadline, "gave up waiting for {what}");
            if !self.step() {
                std::thread::park_timeout(Duration::from_millis(10));
            }
        }
    }
}
