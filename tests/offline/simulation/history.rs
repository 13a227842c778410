//! One history from start to end: whose turn is next, and what the checker is shown.
//!
//! ```text
//! users act and faults strike -> calm: both stop -> nothing moves -> checks at rest -> the safety net -> last checks
//! ```
//!
//! Time is simulated. It jumps to the next thing that is due, and each step of the driver takes a few milliseconds.

use std::time::Duration;

use wasched_cluster::{Cluster, Key};
use wasched_driver::{Action, Event, Report, Request, Step, Uptime, Work};
use wasched_recording::Recorder;

use super::checker::{Checker, Snapshot};
use super::controllers::Controllers;
use super::gangs::Gang;
use super::network::{Arrival, Network, Sent};
use super::objects::pick;
use super::policies::{self, Policies};
use super::replica::{Input, Replica};
use super::server::Version;
use super::world::World;
use super::{trace, users};
use crate::recording::assert_reproduced;
use crate::support::Files;

const USER_TURNS: u32 = 40;
/// One turn can add a whole gang, and each attempt at that takes several cycles.
const USER_TURNS_WITH_GANGS: u32 = 30;
/// Longer than any backoff, and shorter than the five minutes after which the driver attempts parked pods anyway.
/// That safety net would hide a pod that should have been woken.
const QUIET_TIME: Duration = Duration::from_secs(45);
/// By then the safety net has had every parked pod attempted.
const SAFETY_NET_TIME: Duration = Duration::from_secs(340);
/// A history that has not come to rest by then never will.
const LONGEST_HISTORY: Duration = Duration::from_secs(850);
/// Far more than the pods of a history need.
const MOST_STEPS_WITHOUT_SLEEP: u32 = 500;

#[derive(Clone, Copy)]
enum Turn {
    Users,
    Controllers,
    Network,
    Lease,
    Replica(Input),
}

enum End {
    ReplicaDied,
    AtRest,
}

pub struct History<'w> {
    world: &'w mut World,
    network: Network,
    controllers: Controllers,
    checker: Checker,
    declared: Policies,
    user_turns_left: u32,
    users_due: Uptime,
    /// The longest pause between two turns of the users.
    users_pause_millis: u64,
    traced_up_to: Version,
    /// The replicas take turns at one directory.
    recording: Files,
    recorder: Option<Recorder>,
    decisions: usize,
    /// When the last turn was taken, apart from reads of the policies, or held room last changed.
    last_turn: Uptime,
    steps_since_sleep: u32,
    /// When the cluster came to rest, unless more than conditions has changed since.
    at_rest_since: Option<Uptime>,
    /// The server has bound too few members of this gang, and the leader dies before the other bindings leave it.
    interrupted_gang: Option<Key>,
}

impl<'w> History<'w> {
    /// Panics if a check fails.
    pub fn run(world: &'w mut World) {
        users::set_up(world);
        let mut history = Self {
            network: Network::default(),
            controllers: Controllers::new(world),
            checker: Checker::default(),
            declared: Policies::default(),
            user_turns_left: if world.is_about_gangs { USER_TURNS_WITH_GANGS } else { USER_TURNS },
            users_due: Uptime::ZERO,
            users_pause_millis: pick(&mut world.rng, &[200, 600, 1500]),
            traced_up_to: 0,
            recording: Files::new(),
            recorder: None,
            decisions: 0,
            last_turn: Uptime::ZERO,
            steps_since_sleep: 0,
            at_rest_since: None,
            interrupted_gang: None,
            world,
        };
        history.record_changes("users");
        while let End::ReplicaDied = history.run_recorded_replica() {}
        history.check_recording();
    }

    fn run_recorded_replica(&mut self) -> End {
        self.recorder = Some(Recorder::start(self.recording.path("recording"), 1 << 30).unwrap());
        let end = self.run_replica();
        self.recorder.take().into_iter().for_each(|recorder| recorder.finish(Duration::from_secs(120)));
        end
    }

    fn check_recording(&mut self) {
        let replayed = assert_reproduced(&self.recording.path("recording"));
        assert_eq!(replayed.len(), self.decisions, "the recording lacks decisions");
        for decision in replayed {
            self.world.count("decision is replayed");
            if !decision.by_candidates.is_empty() {
                self.world.count("candidate decides");
            }
            if decision.failures.iter().any(|failure| failure.message.contains("resting")) {
                self.world.count("resting policy is replayed");
            }
        }
    }

    fn run_replica(&mut self) -> End {
        let mut scheduler = policies::scheduler(true);
        let mut cluster = Cluster::default();
        let mut replica = Replica::start(&mut scheduler, &mut cluster, self.world);
        loop {
            if let Some(gang) = self.interrupted_gang.take() {
                self.world.fault("leader dies between a gang's bindings", gang);
                self.network.stop_requests();
                self.network.drop_calls();
                self.network.drop_answers();
                self.checker.end_term();
                return End::ReplicaDied;
            }
            if replica.leads_at.is_none() && self.world.chance(self.world.faults.leader) {
                self.network.stop_requests();
                self.checker.end_term();
                if self.world.rng.bool() {
                    self.world.fault("leader dies", "a new replica starts");
                    self.network.drop_answers();
                    return End::ReplicaDied;
                }
                self.world.fault("lease lapses", "the replica stands by");
                replica.stand_by(self.world);
            }
            replica.tell_time(&self.world.server);
            if self.network.take_broken_watches() {
                replica.break_watches(self.world);
            }
            let next_turn = self.next_turn(&replica);
            match next_turn {
                // The live adapter too lets the driver take several steps while events wait.
                Some((due, turn)) if due <= self.world.server.now && !self.world.one_in(8) => {
                    self.take_turn(turn, &mut replica)
                }
                _ => {
                    let Some(driver_due) = self.step(&mut replica) else { continue };
                    let turn_due = self.next_turn(&replica).map(|(due, _)| due);
                    let due = turn_due.map_or(driver_due, |due| due.min(driver_due));
                    if turn_due.is_none() && self.check_if_at_rest(due, &replica) {
                        return End::AtRest;
                    }
                    assert!(due < LONGEST_HISTORY, "the cluster never comes to rest");
                    self.world.server.now = self.world.server.now.max(due);
                }
            }
        }
    }

    /// Nothing will happen before `next_due`. Returns whether the history is over.
    fn check_if_at_rest(&mut self, next_due: Uptime, replica: &Replica) -> bool {
        if next_due <= self.last_turn + QUIET_TIME {
            return false;
        }
        if self.at_rest_since.is_none() {
            self.checker.check_rest(replica, self.world);
        }
        let is_over = next_due > *self.at_rest_since.get_or_insert(self.last_turn) + SAFETY_NET_TIME;
        if is_over {
            self.checker.check_end(replica, self.world);
        }
        is_over
    }

    fn next_turn(&self, replica: &Replica) -> Option<(Uptime, Turn)> {
        let server = &self.world.server;
        let turns = [
            (!self.world.is_calm).then_some((self.users_due, Turn::Users)),
            self.controllers.next_due(server).map(|due| (due, Turn::Controllers)),
            self.network.next_due().map(|due| (due, Turn::Network)),
            replica.leads_at.map(|due| (due, Turn::Lease)),
            replica.next_input(server).map(|(due, input)| (due, Turn::Replica(input))),
        ];
        turns.into_iter().flatten().min_by_key(|(due, _)| *due)
    }

    fn take_turn(&mut self, turn: Turn, replica: &mut Replica) {
        if !matches!(turn, Turn::Replica(Input::PolicyReadEnds)) {
            self.last_turn = self.world.server.now;
        }
        match turn {
            Turn::Users => self.let_users_act(replica),
            Turn::Controllers => {
                self.controllers.take_turn(self.world);
                self.record_changes("a controller");
            }
            Turn::Network => self.deliver_message(replica),
            Turn::Lease => {
                self.network.begin_term();
                replica.lead(self.world);
            }
            Turn::Replica(input) => replica.take_in(input, &self.declared, self.world),
        }
        // The live adapter takes in all events that have come before it takes the driver's actions.
        if self.world.rng.bool() {
            self.take_actions(replica, None);
        }
    }

    fn let_users_act(&mut self, replica: &mut Replica) {
        self.users_due = self.world.server.now + self.world.pause(self.users_pause_millis);
        self.user_turns_left -= 1;
        if self.user_turns_left == 0 {
            self.world.calm_down();
            self.declared.repair(self.world);
            replica.expect_new_policies(self.world);
        } else if self.world.one_in(10) {
            self.declared.change(self.world);
            replica.expect_new_policies(self.world);
        } else {
            users::act(self.world);
            self.record_changes("users");
        }
        replica.disturb_watches(self.world);
    }

    fn deliver_message(&mut self, replica: &mut Replica) {
        match self.network.deliver_next(self.world) {
            Some(Arrival::Wrote(sent)) => {
                if !matches!(*sent.request, Request::Status(_)) {
                    self.at_rest_since = None;
                }
                self.record_changes(&format!("#{}", sent.id));
                self.checker.check_write(&sent, self.world);
                let half_bound = self.half_bound_gang(&sent).filter(|_| !self.world.is_calm);
                self.interrupted_gang = half_bound.filter(|_| self.world.one_in(3));
            }
            Some(Arrival::Answered(sent, answer)) => {
                self.world.note(format_args!("#{} is answered: {}", sent.id, trace::answer(&answer)));
                self.checker.note_answer(&sent, &answer);
                replica.driver.handle(Event::Answered(sent.id, answer));
            }
            None => {}
        }
    }

    /// The gang of the pod that `sent` has bound, if that needs other bindings which are on their way.
    fn half_bound_gang(&self, sent: &Sent) -> Option<Key> {
        let Request::Bind { pod, .. } = &*sent.request else { return None };
        let gang = Gang::stored(&pod.to_json(), &self.world.server)?;
        let is_short = gang.bound_members(&self.world.server).count() < gang.minimum;
        (is_short && self.network.carries_binding_of(&gang)).then_some(gang.key)
    }

    /// Lets the driver take one step. If it is idle, returns until when.
    fn step(&mut self, replica: &mut Replica) -> Option<Uptime> {
        self.take_actions(replica, None);
        let before = Snapshot::of(replica.driver.cluster());
        self.recorder.iter_mut().for_each(|recorder| recorder.follow(&mut replica.driver));
        let step = replica.driver.step();
        self.take_actions(replica, Some(&before));
        // Pods have their backoffs to wait out before they take room that is no longer held.
        if self.checker.follow_held_room(replica, self.world) {
            self.last_turn = self.world.server.now;
        }
        self.steps_since_sleep += 1;
        assert!(self.steps_since_sleep < MOST_STEPS_WITHOUT_SLEEP, "the driver spins: its last step was {step:?}");
        match step {
            Step::Worked(work) => {
                self.spend_time(work, replica);
                None
            }
            Step::Idle(until) => {
                let until = until.unwrap_or(Uptime::MAX);
                if until > self.world.server.now {
                    self.steps_since_sleep = 0;
                }
                Some(until)
            }
        }
    }

    fn spend_time(&mut self, work: Work, replica: &mut Replica) {
        let took = self.world.pause(5);
        let mut event = work.took(took);
        // The engine times tenants' policies by the real clock, which a seed cannot repeat.
        if let Event::TimeSpent { by_namespace, by_retries, .. } = &mut event
            && !by_namespace.is_zero()
        {
            *by_namespace = took;
            *by_retries = Duration::ZERO;
        }
        replica.driver.handle(event);
        self.world.server.now += took;
    }

    /// `before` is the driver's cluster before the step, if these are the actions of one.
    fn take_actions(&mut self, replica: &mut Replica, before: Option<&Snapshot>) {
        while let Some(action) = replica.driver.next_action() {
            match action {
                Action::Send(id, request) => {
                    self.world.note(format_args!("#{id} is sent: {}", trace::request(&request)));
                    assert!(replica.leads_at.is_none(), "a standby has sent a request");
                    let sent = Sent { id, request };
                    self.checker.note_request(&sent, replica, self.world);
                    self.network.send(sent, self.world);
                }
                Action::ReadPolicies(_) => replica.begin_policy_read(&self.declared, self.world),
                Action::Report(report) => {
                    self.decisions += usize::from(matches!(report, Report::Decided { .. }));
                    self.recorder.iter_mut().for_each(|recorder| recorder.note(&report));
                    self.checker.check_report(&report, before, replica, self.world);
                }
            }
        }
        self.checker.check_actions(before, replica, self.world);
    }

    fn record_changes(&mut self, author: &str) {
        for version in self.traced_up_to + 1..=self.world.server.version() {
            let change = &self.world.server.log()[version - 1];
            self.checker.note_change(version, change, &self.declared);
            self.world.note(trace::change(version, author, change));
        }
        self.traced_up_to = self.world.server.version();
    }
}
