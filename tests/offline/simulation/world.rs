//! What all parts of one history share: the dice, the API server, the plan of faults, and the trace.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use fastrand::Rng;

use super::objects::{one_in, pick};
use super::server::Server;

/// How often each fault or feature has come up.
pub type Counts = BTreeMap<&'static str, u64>;

/// A hold outlasts the time after which a history counts as at rest, or else a gang that holds room again and again would
/// never let it rest.
const GANG_HOLD_SECONDS: [u64; 5] = [0, 60, 60, 90, 600];

/// The chance of each fault. A history leaves some out altogether, so that the others get to act undisturbed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// For each call to the API server.
    pub call: f64,
    /// For each watch, at each change that users make.
    pub watch: f64,
    /// For each event and each step of the driver.
    pub leader: f64,
    /// For each turn of the controllers.
    pub controller: f64,
}

pub struct World {
    pub rng: Rng,
    pub server: Server,
    pub faults: Faults,
    /// Most pods have claims and the controllers are slow, so that many pods wait for volumes at once.
    pub is_about_storage: bool,
    /// Most pods need devices.
    pub is_about_devices: bool,
    /// Many pods are members of gangs, and the API server has PodGroups.
    pub is_about_gangs: bool,
    /// For how long the driver holds room for a waiting gang.
    pub gang_hold: Duration,
    /// Users have stopped, and so have all faults.
    pub is_calm: bool,
    pub trace: Vec<String>,
    pub counts: Counts,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let faults = Faults {
            call: pick(&mut rng, &[0.0, 0.1, 0.25, 0.5]),
            watch: pick(&mut rng, &[0.0, 0.02, 0.08]),
            leader: pick(&mut rng, &[0.0, 0.0, 0.002, 0.006]),
            controller: pick(&mut rng, &[0.0, 0.03, 0.1]),
        };
        let is_about_gangs = seed % 3 == 2;
        let is_about_storage = one_in(&mut rng, if is_about_gangs { 2 } else { 3 });
        let is_about_devices = one_in(&mut rng, 3);
        let gang_hold = Duration::from_secs(if is_about_gangs { pick(&mut rng, &GANG_HOLD_SECONDS) } else { 0 });
        let trace = vec![
            format!("{faults:?}, about storage: {is_about_storage}, about devices: {is_about_devices}"),
            format!("about gangs: {is_about_gangs}, which hold room for {gang_hold:?}"),
        ];
        Self {
            rng,
            server: Server::default(),
            faults,
            is_about_storage,
            is_about_devices,
            is_about_gangs,
            gang_hold,
            is_calm: false,
            trace,
            counts: Counts::new(),
        }
    }

    pub fn calm_down(&mut self) {
        self.faults = Faults::default();
        self.is_calm = true;
        self.note("users and faults stop");
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.rng.f64() < probability
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        one_in(&mut self.rng, times)
    }

    /// From 1 ms to `most_millis`.
    pub fn pause(&mut self, most_millis: u64) -> Duration {
        Duration::from_millis(self.rng.u64(1..=most_millis))
    }

    pub fn note(&mut self, line: impl Display) {
        self.trace.push(format!("{:8.3} {line}", self.server.now.as_secs_f64()));
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    /// Counts a fault, and notes what it has hit.
    pub fn fault(&mut self, what: &'static str, target: impl Display) {
        self.count(what);
        self.note(format_args!("FAULT {what}: {target}"));
    }
}
