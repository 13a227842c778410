//! One process of wasched: the real driver, with the watches, the policy feed and the lease that feed it.

use std::time::Duration;

use wasched_cluster::{Cluster, kind};
use wasched_driver::{Driver, Event, Settings, Uptime};
use wasched_engine::Scheduler;

use super::objects::{OUR_SCHEDULER, pick};
use super::policies::Policies;
use super::server::{KINDS, POD_GROUP, Server, Version};
use super::trace;
use super::watch::Watch;
use super::world::World;

/// Shorter than a stall of the controllers may be, so that some pods give up on their volumes or devices.
const VOLUME_TIMEOUT: Duration = Duration::from_secs(5);

/// Something that a replica takes in by itself, when its time comes.
#[derive(Clone, Copy)]
pub enum Input {
    /// By index.
    Watch(usize),
    /// The watch of the policy objects catches up.
    Policies,
    PolicyReadEnds,
}

pub struct Replica<'a> {
    pub driver: Driver<'a>,
    /// Those that the driver was last given.
    pub policies: Policies,
    /// While it stands by: when it gets the lease.
    pub leads_at: Option<Uptime>,
    watches: Vec<Watch>,
    is_synced: bool,
    policies_due: Option<Uptime>,
    /// When the read that the driver has asked for ends, and what it has found.
    policy_read: Option<(Uptime, Policies)>,
}

impl<'a> Replica<'a> {
    pub fn start(scheduler: &'a mut Scheduler, cluster: &'a mut Cluster, world: &mut World) -> Self {
        let settings = Settings {
            time_share: pick(&mut world.rng, &[1.0, 0.1]),
            volume_timeouts: vec![(OUR_SCHEDULER.into(), VOLUME_TIMEOUT)],
            device_timeouts: vec![(OUR_SCHEDULER.into(), VOLUME_TIMEOUT)],
            gang_hold: world.gang_hold,
            ..Settings::default()
        };
        let served = Vec::from_iter(KINDS.into_iter().filter(|kind| *kind != POD_GROUP || world.is_about_gangs));
        Self {
            driver: Driver::new(scheduler, cluster, settings),
            policies: Policies::default(),
            leads_at: Some(world.server.now + world.pause(2000)),
            watches: served.into_iter().map(|kind| Watch::new(kind, world)).collect(),
            is_synced: false,
            policies_due: Some(world.server.now + world.pause(500)),
            policy_read: None,
        }
    }

    pub fn tell_time(&mut self, server: &Server) {
        self.driver.handle(Event::Time { uptime: server.now, unix_second: server.unix_second() });
    }

    /// The version up to which the driver has been shown the objects of a kind.
    pub fn shown_up_to(&self, kind: &str, server: &Server) -> Version {
        self.watches.iter().find(|watch| watch.kind == kind).expect("a simulated kind").shown_up_to(server)
    }

    pub fn lead(&mut self, world: &mut World) {
        world.note("the replica leads");
        self.leads_at = None;
        for watch in &mut self.watches {
            if matches!(watch.kind, kind::POD | kind::CLAIM | kind::VOLUME | kind::RESOURCE_CLAIM) {
                watch.catch_up(world);
            }
        }
        self.driver.handle(Event::Leading(true));
        self.tell_if_synced(world);
    }

    pub fn stand_by(&mut self, world: &mut World) {
        self.leads_at = Some(world.server.now + world.pause(2000));
        self.driver.handle(Event::Leading(false));
    }

    pub fn disturb_watches(&mut self, world: &mut World) {
        for watch in &mut self.watches {
            if world.chance(world.faults.watch) {
                watch.suffer_fault(world);
            }
        }
        self.tell_if_synced(world);
    }

    pub fn break_watches(&mut self, world: &mut World) {
        world.fault("list overtakes a call", "all watches break");
        self.watches.iter_mut().for_each(Watch::list_again);
        self.tell_if_synced(world);
    }

    pub fn expect_new_policies(&mut self, world: &mut World) {
        self.policies_due.get_or_insert(world.server.now + world.pause(2000));
    }

    pub fn begin_policy_read(&mut self, declared: &Policies, world: &mut World) {
        let most_millis = if world.chance(world.faults.call / 4.0) { 2000 } else { 20 };
        self.policy_read = Some((world.server.now + world.pause(most_millis), declared.clone()));
    }

    pub fn next_input(&self, server: &Server) -> Option<(Uptime, Input)> {
        let watches = self.watches.iter().enumerate();
        let watches = watches.filter_map(|(index, watch)| Some((watch.next_due(server)?, Input::Watch(index))));
        let policies = self.policies_due.map(|due| (due, Input::Policies));
        let read = self.policy_read.as_ref().map(|(due, _)| (*due, Input::PolicyReadEnds));
        watches.chain(policies).chain(read).min_by_key(|(due, _)| *due)
    }

    pub fn take_in(&mut self, input: Input, declared: &Policies, world: &mut World) {
        match input {
            Input::Watch(index) => {
                for event in self.watches[index].advance(world, self.driver.cluster()) {
                    world.note(trace::watch_event(&event));
                    self.driver.handle(Event::Watch(event));
                }
                self.tell_if_synced(world);
            }
            Input::Policies => {
                self.policies_due = None;
                self.enforce(declared.clone(), world);
            }
            Input::PolicyReadEnds => {
                let (_, found) = self.policy_read.take().expect("a read is under way");
                if found.revision > self.policies.revision {
                    world.count("policy read overtakes the watch");
                    self.enforce(found, world);
                }
                self.driver.handle(Event::PoliciesRead);
            }
        }
    }

    fn enforce(&mut self, policies: Policies, world: &mut World) {
        world.note(format_args!("the driver has policies {}", policies.revision));
        self.driver.handle(Event::Policies(policies.set()));
        self.policies = policies;
    }

    fn tell_if_synced(&mut self, world: &mut World) {
        let is_synced = self.watches.iter().all(|watch| watch.is_synced(&world.server));
        if std::mem::replace(&mut self.is_synced, is_synced) != is_synced {
            world.note(format_args!("synced: {is_synced}"));
            self.driver.handle(Event::Synced(is_synced));
        }
    }
}
