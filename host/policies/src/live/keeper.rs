//! Turns what is declared into attempts, and what they come to into the set in force.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use kube::Client;
use tokio::sync::{mpsc, watch};
use wasched_engine::{Awaited, Policy, Scope};
use wasched_kube::PolicySource;
use wasched_sandbox::printable;

use super::attempt::{Job, Loader};
use super::directory::{Listing, Stamps};
use super::entries::Entries;
use super::entry::{Attempt, Entry};
use super::event::{Event, Found, Home, Slot};
use super::last_good::Wanted;
use super::metrics::{Metrics, Overview};
use super::status::{Said, Update};
use super::status_writer::{StatusWriter, Writer};
use crate::candidate::Role;
use crate::load::Loading;
use crate::object::{CLUSTER_KIND, Declared, Id, TENANT_KIND};
use crate::settings::Settings;
use crate::standing::History;

pub struct Keeper {
    loading: Loading,
    loader: Arc<Loader>,
    client: Client,
    fixed: Vec<Arc<Policy>>,
    events: mpsc::Sender<Event>,
    scheduler: PolicySource,
    status_writer: StatusWriter,
    /// Whether a status that names no enforced version shows that there has been none.
    writes_statuses: bool,
    said: HashMap<Id, Said>,
    overview: watch::Sender<Overview>,
    /// `None` while this replica is not the one to write them.
    last_good_versions: watch::Sender<Option<Wanted>>,
    entries: Entries,
    /// Until every kind has been listed, nobody knows which pods may be placed.
    unlisted: BTreeSet<&'static str>,
    /// By kind, the number of the last read request that has been answered.
    completed_reads: BTreeMap<&'static str, u64>,
    read_problems: BTreeMap<&'static str, String>,
    file_problems: usize,
    has_bad_settings: bool,
    unenforced_files: BTreeSet<PathBuf>,
    attempts: u64,
    watches_config_maps: bool,
    /// Entries have come, gone or changed since the scheduler was last told.
    has_changed: bool,
}

impl Keeper {
    pub fn new(
        loading: Loading,
        loader: Arc<Loader>,
        client: Client,
        fixed: Vec<Arc<Policy>>,
        events: mpsc::Sender<Event>,
        scheduler: PolicySource,
        writes_statuses: bool,
    ) -> Self {
        let overview = watch::Sender::default();
        let metrics = Box::new(Metrics(overview.subscribe()));
        scheduler.metrics.lock().unwrap_or_else(PoisonError::into_inner).register_collector(metrics);
        let last_good_versions = watch::Sender::default();
        if let Some(store) = loader.stores.in_cluster.clone() {
            tokio::spawn(store.keep_up(last_good_versions.subscribe(), events.clone(), Event::NotKept));
        }
        let writer =
            if writes_statuses { Writer::Scheduler { leading: scheduler.leading.clone() } } else { Writer::Extender };
        Self {
            status_writer: StatusWriter::start(client.clone(), writer),
            writes_statuses,
            said: HashMap::new(),
            loading,
            loader,
            client,
            fixed,
            events,
            scheduler,
            overview,
            last_good_versions,
            entries: Entries::default(),
            unlisted: [CLUSTER_KIND, TENANT_KIND].into(),
            completed_reads: [(CLUSTER_KIND, 0), (TENANT_KIND, 0)].into(),
            read_problems: BTreeMap::new(),
            file_problems: 0,
            has_bad_settings: false,
            unenforced_files: BTreeSet::new(),
            attempts: 0,
            watches_config_maps: false,
            has_changed: true,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::Receiver<Event>) {
        let mut events = Vec::new();
        let mut reports = Vec::new();
        loop {
            let next = self.settle(Instant::now());
            tokio::select! {
                _ = inbox.recv_many(&mut events, 1024) => events.drain(..).for_each(|event| self.handle(event)),
                1.. = self.scheduler.reports.recv_many(&mut reports, 1024) => {
                    reports.drain(..).for_each(|report| self.entries.note(&report, !self.writes_statuses));
                }
                Ok(()) = self.scheduler.leading.changed() => {
                    self.said.clear();
                    self.entries.by_slot.values_mut().for_each(|entry| entry.status_due = Some(Instant::now()));
                    self.has_changed = true;
                }
                () = tokio::time::sleep_until(next.into()) => {}
                () = self.scheduler.views.closed() => return,
            }
        }
    }

    /// `history` is for the policies that are new to this process.
    pub fn take_files(&mut self, listing: Listing, history: History) {
        self.remove_where(|id, home| home == Home::Directory && !listing.policies.contains_key(id));
        for (declared, stamps) in listing.policies.into_values() {
            self.declare(Home::Directory, &declared, stamps, history.clone());
        }
        self.file_problems = listing.problems.len();
        self.unenforced_files = listing.unenforced;
        self.has_changed = true;
    }

    /// Every replica of an extender writes for itself.
    fn is_writer(&self) -> bool {
        !self.writes_statuses || *self.scheduler.leading.borrow()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Files(listing) => self.take_files(listing, History::Never),
            Event::Listed { kind, namespace, found } => {
                let ids: BTreeSet<&Id> = found.iter().map(|found| &found.declared.id).collect();
                let is_gone = |id: &Id| id.kind() == kind && id.is_in(namespace.as_deref()) && !ids.contains(id);
                self.remove_where(|id, home| home == Home::Cluster && is_gone(id));
                found.into_iter().for_each(|found| self.take_object(found));
                if self.unlisted.remove(kind) && self.unlisted.is_empty() {
                    self.loader.stores.disk.retain(self.entries.stable().map(|(_, entry)| &entry.declared));
                    self.has_changed = true;
                }
            }
            Event::Applied(found) => self.take_object(*found),
            Event::Deleted(id) => self.remove(&id, Home::Cluster),
            Event::Read(kind, number) => drop(self.completed_reads.insert(kind, number)),
            Event::Problem(kind, Some(problem)) => drop(self.read_problems.insert(kind, problem)),
            Event::Problem(kind, None) => drop(self.read_problems.remove(kind)),
            Event::ConfigMap(changed) => {
                let users = self.entries.by_slot.values_mut().filter(|entry| entry.depends_on(changed.as_ref()));
                users.for_each(|entry| entry.due = Some(Instant::now()));
            }
            Event::Settings(settings) => self.take_settings(settings),
            Event::NotKept(problems) => self.take_storing_problems(&problems),
            Event::Attempted(slot, number, outcome) => {
                let is_current = |entry: &&mut Entry| entry.attempt.as_ref().is_some_and(|own| own.number == number);
                if let Some(entry) = self.entries.by_slot.get_mut(&slot).filter(is_current) {
                    self.has_changed |= entry.conclude(*outcome);
                }
            }
        }
    }

    fn take_object(&mut self, Found { declared, reported }: Found) {
        let history = match reported.enforced() {
            Some(version) => History::Enforced(version),
            None if !self.writes_statuses && self.unlisted.contains(declared.id.kind()) => History::Unknown,
            None => History::Never,
        };
        let is_new = self.declare(Home::Cluster, &declared, Default::default(), history);
        // A writer's own counts are ahead of any status that comes back to it.
        if is_new || !self.is_writer() {
            self.has_changed |= self.entries.resume(&declared.id, &reported, !self.writes_statuses);
        }
    }

    /// Returns whether the object is new to this process.
    fn declare(&mut self, home: Home, declared: &Declared, stamps: [Stamps; 2], history: History) -> bool {
        let known = self.entries.by_slot.get(&(declared.id.clone(), home, Role::Stable));
        let is_new = known.is_none_or(|entry| entry.declared.uid != declared.uid);
        if is_new {
            self.remove(&declared.id, home);
        }
        self.has_changed |= self.entries.declare(home, declared, stamps, history);
        is_new
    }

    fn remove(&mut self, id: &Id, home: Home) {
        if let Some(entry) = self.entries.remove(id, home) {
            tracing::info!(policy = %id, "policy is removed");
            self.loader.stores.disk.remove(&entry.declared);
            self.said.remove(id);
            self.has_changed = true;
        }
    }

    fn remove_where(&mut self, is_gone: impl Fn(&Id, Home) -> bool) {
        let slots = self.entries.stable().map(|(slot, _)| slot);
        let gone: Vec<Slot> = slots.filter(|(id, home, _)| is_gone(id, *home)).cloned().collect();
        gone.iter().for_each(|(id, home, _)| self.remove(id, *home));
    }

    fn take_settings(&mut self, settings: Result<Settings, String>) {
        self.has_changed = true;
        self.has_bad_settings = settings.is_err();
        let earlier = match settings {
            Ok(settings) if settings == self.loading.settings => return,
            Ok(settings) => std::mem::replace(&mut self.loading.settings, settings),
            Err(problem) => {
                return tracing::error!(
                    problem = printable(&problem),
                    "the settings cannot be used; the earlier ones stay"
                );
            }
        };
        tracing::info!("the settings are reloaded");
        for entry in self.entries.by_slot.values_mut() {
            if self.loading.settings.differs_for(&earlier, &entry.declared) {
                entry.follow_settings(&self.loading);
            }
        }
    }

    fn take_storing_problems(&mut self, problems: &BTreeMap<String, String>) {
        for ((id, _, role), entry) in &mut self.entries.by_slot {
            let problem = problems.get(&id.name).filter(|_| id.namespace.is_none() && *role == Role::Stable);
            if entry.record.not_kept.as_ref() == problem {
                continue;
            }
            if let Some(why) = problem {
                tracing::warn!(policy = %id, why, "the last good version is not kept in the cluster");
            }
            entry.record.not_kept = problem.cloned();
            entry.write_status_by(Instant::now());
        }
    }

    /// Does all that is due, and returns when more will be. The scheduler hears of a version before its status tells.
    fn settle(&mut self, now: Instant) -> Instant {
        if std::mem::take(&mut self.has_changed) {
            self.entries.review(&self.loading.settings);
            let Self { file_problems, has_bad_settings, .. } = *self;
            self.overview.send_replace(Overview { policies: self.entries.states(), file_problems, has_bad_settings });
            if self.unlisted.is_empty() {
                self.publish_set();
                self.publish_last_good_versions();
            }
        }
        self.publish_reads();
        self.begin_attempts(now);
        if self.unlisted.is_empty() {
            self.write_statuses(now);
        }
        let moments = self.entries.by_slot.values().flat_map(|entry| {
            [entry.due.filter(|_| entry.attempt.is_none()), entry.status_due.filter(|_| self.unlisted.is_empty())]
        });
        moments.flatten().fold(now + Duration::from_secs(3600), Instant::min)
    }

    fn begin_attempts(&mut self, now: Instant) {
        for (slot, entry) in &mut self.entries.by_slot {
            if entry.attempt.is_some() || entry.due.take_if(|due| *due <= now).is_none() {
                continue;
            }
            if entry.config_map.is_some() && !std::mem::replace(&mut self.watches_config_maps, true) {
                tokio::spawn(super::config_maps::follow(self.client.clone(), self.events.clone()));
            }
            self.attempts += 1;
            let job = entry.job(&self.loading, self.writes_statuses && slot.1 == Home::Cluster);
            entry.attempt = Some(begin(self.loader.clone(), self.events.clone(), slot.clone(), job, self.attempts));
        }
    }

    fn write_statuses(&mut self, now: Instant) {
        let mut due = BTreeSet::new();
        for ((id, home, _), entry) in &mut self.entries.by_slot {
            if entry.status_due.take_if(|due| *due <= now).is_some() && *home == Home::Cluster {
                due.insert(id.clone());
            }
        }
        if self.is_writer() {
            due.into_iter().for_each(|id| self.write_status(id, now));
        }
    }

    fn write_status(&mut self, id: Id, now: Instant) {
        let slot = (id.clone(), Home::Cluster, Role::Stable);
        let both = self.entries.by_slot.range_mut(slot.clone()..=(id.clone(), Home::Cluster, Role::Candidate));
        both.for_each(|(_, entry)| entry.prepare_status());
        let Some(entry) = self.entries.by_slot.get(&slot) else { return };
        let said = self.said.entry(id).or_default();
        if !self.writes_statuses {
            let status = said.update_as_extender(entry);
            return status.into_iter().for_each(|status| self.status_writer.write(&entry.declared, status, Vec::new()));
        }
        let candidate = self.entries.candidate_of(&slot);
        let Update { status, warnings, next } = said.update(entry, candidate, &self.loading.system_namespaces, now);
        self.status_writer.write(&entry.declared, status, warnings);
        self.entries.by_slot.entry(slot).and_modify(|entry| entry.status_due = next);
    }

    fn publish_set(&self) {
        let system_namespaces = &self.loading.system_namespaces;
        let mut set = self.entries.policy_set(system_namespaces);
        set.policies.splice(0..0, self.fixed.iter().cloned());
        set.awaited.extend(self.unenforced_files.first().map(|path| awaited_file(path, system_namespaces)));
        let time_share = Some(self.loading.settings.time_share());
        self.scheduler.views.send_if_modified(|view| {
            let is_same_set = view.set.as_ref().is_some_and(|old| {
                let has_same_policies = old.policies.iter().map(Arc::as_ptr).eq(set.policies.iter().map(Arc::as_ptr));
                has_same_policies && old.candidates == set.candidates && old.awaited == set.awaited
            });
            if !is_same_set {
                view.set = Some(Arc::new(set));
            }
            std::mem::replace(&mut view.time_share, time_share) != time_share || !is_same_set
        });
    }

    fn publish_last_good_versions(&self) {
        let wanted = self.is_writer().then(|| self.entries.last_good_versions(self.writes_statuses));
        let outline =
            |wanted: &Wanted| {
                Vec::from_iter(wanted.iter().map(|(name, version)| {
                    (name.clone(), version.as_ref().map(|version| Arc::as_ptr(&version.policy)))
                }))
            };
        self.last_good_versions.send_if_modified(|present| {
            let is_same = present.as_ref().map(outline) == wanted.as_ref().map(outline);
            *present = wanted;
            !is_same
        });
    }

    /// The set that the reads have led to must have been published already.
    fn publish_reads(&self) {
        let completed_read = self.completed_reads.values().copied().min().unwrap_or_default();
        let problem = self.read_problems.values().next();
        self.scheduler.views.send_if_modified(|view| {
            let is_same = view.completed_read == completed_read && view.problem.as_ref() == problem;
            view.completed_read = completed_read;
            view.problem = problem.cloned();
            !is_same
        });
    }
}

/// A file that cannot be read may hold a rule for any pod, and that rule has never been in force.
fn awaited_file(path: &Path, system_namespaces: &[String]) -> Awaited {
    let path = printable(&path.display().to_string());
    let why =
        format!("{path} cannot be used, as the scheduler's log explains; an administrator must correct or remove it");
    Awaited {
        exempt_namespaces: system_namespaces.to_vec(),
        ..Awaited::new("--policy-dir".into(), Scope::default(), why)
    }
}

fn begin(loader: Arc<Loader>, events: mpsc::Sender<Event>, slot: Slot, job: Job, number: u64) -> Attempt {
    let task = tokio::spawn(async move {
        let report = |outcome| {
            let sending = events.send(Event::Attempted(slot.clone(), number, Box::new(outcome)));
            async { drop(sending.await) }
        };
        loader.attempt(&job, &report).await;
    });
    Attempt { number, task: task.abort_handle() }
}
