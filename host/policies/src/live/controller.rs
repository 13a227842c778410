//! The task that owns all policy state. It starts an attempt for each changed declaration, publishes the resulting
//! `PolicySet` to the scheduler, and has statuses written.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use kube::Client;
use tokio::sync::{mpsc, watch};
use wasched_engine::{Awaited, Policy, Scope};
use wasched_kube::PolicySource;
use wasched_sandbox::printable;

use super::attempt::{AttemptRunner, Job};
use super::directory::{ComponentStamps, Listing};
use super::entries::Entries;
use super::entry::{Attempt, Entry};
use super::event::{DeclaredIn, EntryKey, Event, ObservedPolicy};
use super::last_good::DesiredVersions;
use super::metrics::{Metrics, MetricsSnapshot};
use super::status::{StatusBuilder, Update};
use super::status_writer::{StatusWriter, Writer};
use crate::candidate::Role;
use crate::load::PolicyLoader;
use crate::object::{CLUSTER_KIND, Declared, PolicyId, TENANT_KIND};
use crate::readiness::EnforcementHistory;
use crate::settings::Settings;
use crate::version::Version;

pub struct Controller {
    loader: PolicyLoader,
    runner: Arc<AttemptRunner>,
    client: Client,
    /// The `--plugin` files, which run first and never change.
    fixed: Vec<Arc<Policy>>,
    events: mpsc::Sender<Event>,
    scheduler: PolicySource,
    status_writer: StatusWriter,
    /// Whether this is `wasched run`, which writes whole statuses. An extender does not, so it cannot conclude from an
    /// empty status that a policy has never been enforced.
    writes_statuses: bool,
    status_builders: HashMap<PolicyId, StatusBuilder>,
    snapshot: watch::Sender<MetricsSnapshot>,
    /// The versions to store in ConfigMaps. `None` while another replica is the one to write them.
    last_good_versions: watch::Sender<Option<DesiredVersions>>,
    entries: Entries,
    /// The policy kinds that have not been listed yet. No `PolicySet` is published until this is empty.
    unlisted: BTreeSet<&'static str>,
    /// By kind, the number of the last read request that has been answered.
    completed_reads: BTreeMap<&'static str, u64>,
    /// By kind, why its objects cannot be listed or watched.
    read_problems: BTreeMap<&'static str, String>,
    file_problems: usize,
    has_bad_settings: bool,
    /// The unusable manifests for which no earlier version stands in. All pods outside the system namespaces wait for
    /// them.
    unenforced_files: BTreeSet<PathBuf>,
    /// The number of the last attempt that was begun.
    attempts: u64,
    watches_config_maps: bool,
    /// Whether entries have changed since the `PolicySet` was last published.
    has_changed: bool,
}

impl Controller {
    pub fn new(
        loader: PolicyLoader,
        runner: Arc<AttemptRunner>,
        client: Client,
        fixed: Vec<Arc<Policy>>,
        events: mpsc::Sender<Event>,
        scheduler: PolicySource,
        writes_statuses: bool,
    ) -> Self {
        let snapshot = watch::Sender::default();
        let metrics = Box::new(Metrics(snapshot.subscribe()));
        scheduler.metrics.lock().unwrap_or_else(PoisonError::into_inner).register_collector(metrics);
        let last_good_versions = watch::Sender::default();
        if let Some(store) = runner.stores.in_cluster.clone() {
            tokio::spawn(store.run_sync(last_good_versions.subscribe(), events.clone(), Event::StoreProblems));
        }
        let writer =
            if writes_statuses { Writer::Scheduler { leading: scheduler.leading.clone() } } else { Writer::Extender };
        Self {
            status_writer: StatusWriter::start(client.clone(), writer),
            writes_statuses,
            status_builders: HashMap::new(),
            loader,
            runner,
            client,
            fixed,
            events,
            scheduler,
            snapshot,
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
            let next = self.reconcile(Instant::now());
            tokio::select! {
                _ = inbox.recv_many(&mut events, 1024) => events.drain(..).for_each(|event| self.handle(event)),
                1.. = self.scheduler.reports.recv_many(&mut reports, 1024) => {
                    reports.drain(..).for_each(|report| self.entries.record_cycle(&report, !self.writes_statuses));
                }
                Ok(()) = self.scheduler.leading.changed() => {
                    self.status_builders.clear();
                    self.entries.by_key.values_mut().for_each(|entry| entry.status_due = Some(Instant::now()));
                    self.has_changed = true;
                }
                () = tokio::time::sleep_until(next.into()) => {}
                () = self.scheduler.views.closed() => return,
            }
        }
    }

    /// Applies the directories' contents. `history` is given to the policies that are new to this process.
    pub fn apply_files(&mut self, listing: Listing, history: EnforcementHistory) {
        self.remove_where(|id, declared_in| declared_in == DeclaredIn::Directory && !listing.policies.contains_key(id));
        for (declared, stamps) in listing.policies.into_values() {
            self.declare(DeclaredIn::Directory, &declared, stamps, history.clone());
        }
        self.file_problems = listing.problems.len();
        self.unenforced_files = listing.unenforced;
        self.has_changed = true;
    }

    /// Whether this replica writes to the API server. Every replica of an extender does, but only a scheduler's leader.
    fn is_writer(&self) -> bool {
        !self.writes_statuses || *self.scheduler.leading.borrow()
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Files(listing) => self.apply_files(listing, EnforcementHistory::Never),
            Event::Listed { kind, namespace, observed } => {
                let ids: BTreeSet<&PolicyId> = observed.iter().map(|observed| &observed.declared.id).collect();
                let is_gone = |id: &PolicyId| id.kind() == kind && id.is_in(namespace.as_deref()) && !ids.contains(id);
                self.remove_where(|id, declared_in| declared_in == DeclaredIn::Cluster && is_gone(id));
                observed.into_iter().for_each(|observed| self.apply_object(observed));
                if self.unlisted.remove(kind) && self.unlisted.is_empty() {
                    self.runner.stores.disk.retain(self.entries.stable().map(|(_, entry)| &entry.declared));
                    self.has_changed = true;
                }
            }
            Event::Applied(observed) => self.apply_object(*observed),
            Event::Deleted(id) => self.remove(&id, DeclaredIn::Cluster),
            Event::Read(kind, number) => {
                self.completed_reads.insert(kind, number);
            }
            Event::Problem(kind, Some(problem)) => {
                self.read_problems.insert(kind, problem);
            }
            Event::Problem(kind, None) => {
                self.read_problems.remove(kind);
            }
            Event::ConfigMap(changed) => {
                let users = self.entries.by_key.values_mut().filter(|entry| entry.depends_on(changed.as_ref()));
                users.for_each(|entry| entry.attempt_due = Some(Instant::now()));
            }
            Event::Settings(settings) => self.apply_settings(settings),
            Event::StoreProblems(problems) => self.apply_store_problems(&problems),
            Event::Attempted(key, number, outcome) => {
                let is_current = |entry: &&mut Entry| entry.attempt.as_ref().is_some_and(|own| own.number == number);
                if let Some(entry) = self.entries.by_key.get_mut(&key).filter(is_current) {
                    self.has_changed |= entry.apply_outcome(*outcome);
                }
            }
        }
    }

    fn apply_object(&mut self, ObservedPolicy { declared, reported }: ObservedPolicy) {
        let history = match reported.enforced() {
            Some(version) => EnforcementHistory::Enforced(version),
            None if !self.writes_statuses && self.unlisted.contains(declared.id.kind()) => EnforcementHistory::Unknown,
            None => EnforcementHistory::Never,
        };
        let is_new = self.declare(DeclaredIn::Cluster, &declared, Default::default(), history);
        // A writer ignores the statuses that it watches, since its own counts are ahead of them.
        if is_new || !self.is_writer() {
            self.has_changed |= self.entries.resume(&declared.id, &reported, !self.writes_statuses);
        }
    }

    /// Adds or updates a policy. Returns whether the object is new to this process.
    fn declare(
        &mut self,
        declared_in: DeclaredIn,
        declared: &Declared,
        stamps: [ComponentStamps; 2],
        history: EnforcementHistory,
    ) -> bool {
        let known = self.entries.by_key.get(&(declared.id.clone(), declared_in, Role::Stable));
        let is_new = known.is_none_or(|entry| entry.declared.uid != declared.uid);
        if is_new {
            self.remove(&declared.id, declared_in);
        }
        self.has_changed |= self.entries.declare(declared_in, declared, stamps, history);
        is_new
    }

    fn remove(&mut self, id: &PolicyId, declared_in: DeclaredIn) {
        if let Some(entry) = self.entries.remove(id, declared_in) {
            tracing::info!(policy = %id, "policy is removed");
            self.runner.stores.disk.remove(&entry.declared);
            self.status_builders.remove(id);
            self.has_changed = true;
        }
    }

    fn remove_where(&mut self, is_gone: impl Fn(&PolicyId, DeclaredIn) -> bool) {
        let keys = self.entries.stable().map(|(key, _)| key);
        let gone: Vec<EntryKey> = keys.filter(|(id, declared_in, _)| is_gone(id, *declared_in)).cloned().collect();
        gone.iter().for_each(|(id, declared_in, _)| self.remove(id, *declared_in));
    }

    fn apply_settings(&mut self, settings: Result<Settings, String>) {
        self.has_changed = true;
        self.has_bad_settings = settings.is_err();
        let earlier = match settings {
            Ok(settings) if settings == self.loader.settings => return,
            Ok(settings) => std::mem::replace(&mut self.loader.settings, settings),
            Err(problem) => {
                return tracing::error!(
                    problem = printable(&problem),
                    "the settings cannot be used; the earlier ones stay"
                );
            }
        };
        tracing::info!("the settings are reloaded");
        for entry in self.entries.by_key.values_mut() {
            if self.loader.settings.differs_for(&earlier, &entry.declared) {
                entry.apply_settings(&self.loader);
            }
        }
    }

    fn apply_store_problems(&mut self, problems: &BTreeMap<String, String>) {
        for ((id, _, role), entry) in &mut self.entries.by_key {
            let problem = problems.get(&id.name).filter(|_| id.namespace.is_none() && *role == Role::Stable);
            if entry.record.store_problem.as_ref() == problem {
                continue;
            }
            if let Some(why) = problem {
                tracing::warn!(policy = %id, why, "the last good version is not kept in the cluster");
            }
            entry.record.store_problem = problem.cloned();
            entry.write_status_by(Instant::now());
        }
    }

    /// Does all the work that is due, and returns when more will be. The `PolicySet` is published before statuses are
    /// written, so that `Ready` never runs ahead of the scheduler.
    fn reconcile(&mut self, now: Instant) -> Instant {
        if std::mem::take(&mut self.has_changed) {
            self.entries.update_exclusions(&self.loader.settings);
            let Self { file_problems, has_bad_settings, .. } = *self;
            self.snapshot.send_replace(MetricsSnapshot {
                policies: self.entries.states(),
                file_problems,
                has_bad_settings,
            });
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
        let moments = self.entries.by_key.values().flat_map(|entry| {
            [
                entry.attempt_due.filter(|_| entry.attempt.is_none()),
                entry.status_due.filter(|_| self.unlisted.is_empty()),
            ]
        });
        moments.flatten().fold(now + Duration::from_secs(3600), Instant::min)
    }

    fn begin_attempts(&mut self, now: Instant) {
        for (key, entry) in &mut self.entries.by_key {
            if entry.attempt.is_some() || entry.attempt_due.take_if(|due| *due <= now).is_none() {
                continue;
            }
            if entry.config_map.is_some() && !self.watches_config_maps {
                self.watches_config_maps = true;
                tokio::spawn(super::config_maps::follow(self.client.clone(), self.events.clone()));
            }
            self.attempts += 1;
            let (_, declared_in, _) = key;
            let job = entry.job(&self.loader, self.writes_statuses && *declared_in == DeclaredIn::Cluster);
            entry.attempt = Some(begin(self.runner.clone(), self.events.clone(), key.clone(), job, self.attempts));
        }
    }

    fn write_statuses(&mut self, now: Instant) {
        let mut due = BTreeSet::new();
        for ((id, declared_in, _), entry) in &mut self.entries.by_key {
            if entry.status_due.take_if(|due| *due <= now).is_some() && *declared_in == DeclaredIn::Cluster {
                due.insert(id.clone());
            }
        }
        if self.is_writer() {
            due.into_iter().for_each(|id| self.write_status(id, now));
        }
    }

    fn write_status(&mut self, id: PolicyId, now: Instant) {
        let key = (id.clone(), DeclaredIn::Cluster, Role::Stable);
        let both = self.entries.by_key.range_mut(key.clone()..=(id.clone(), DeclaredIn::Cluster, Role::Candidate));
        both.for_each(|(_, entry)| entry.prepare_status());
        let Some(entry) = self.entries.by_key.get(&key) else { return };
        let builder = self.status_builders.entry(id).or_default();
        if !self.writes_statuses {
            if let Some(status) = builder.update_as_extender(entry) {
                self.status_writer.write(&entry.declared, status, Vec::new());
            }
            return;
        }
        let candidate = self.entries.candidate_of(&key);
        let Update { status, warnings, next } = builder.update(entry, candidate, &self.loader.system_namespaces, now);
        self.status_writer.write(&entry.declared, status, warnings);
        self.entries.by_key.entry(key).and_modify(|entry| entry.status_due = next);
    }

    fn publish_set(&self) {
        let system_namespaces = &self.loader.system_namespaces;
        let mut set = self.entries.policy_set(system_namespaces);
        set.policies.splice(0..0, self.fixed.iter().cloned());
        set.awaited.extend(self.unenforced_files.first().map(|path| awaited_file(path, system_namespaces)));
        let time_share = Some(self.loader.settings.time_share());
        self.scheduler.views.send_if_modified(|view| {
            let is_same_set = view.set.as_ref().is_some_and(|old| {
                let has_same_policies = old.policies.iter().map(Arc::as_ptr).eq(set.policies.iter().map(Arc::as_ptr));
                has_same_policies && old.candidates == set.candidates && old.awaited == set.awaited
            });
            if !is_same_set {
                view.set = Some(Arc::new(set));
            }
            let is_same_share = view.time_share == time_share;
            view.time_share = time_share;
            !is_same_set || !is_same_share
        });
    }

    fn publish_last_good_versions(&self) {
        let wanted = self.is_writer().then(|| self.entries.last_good_versions(self.writes_statuses));

        self.last_good_versions.send_if_modified(|present| {
            let is_same = present.as_ref().map(addresses) == wanted.as_ref().map(addresses);
            *present = wanted;
            !is_same
        });
    }

    /// Tells the scheduler which read requests are answered. Call this after publishing the `PolicySet` that they led
    /// to.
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

/// Each policy's name with the address of its loaded version. Equal addresses mean that nothing new has to be stored.
fn addresses(versions: &DesiredVersions) -> Vec<(&str, Option<*const Policy>)> {
    let address = |version: &Version| Arc::as_ptr(&version.policy);
    versions.iter().map(|(name, version)| (name.as_str(), version.as_ref().map(address))).collect()
}

/// Holds every pod outside the system namespaces, since an unreadable manifest may have a rule for any of them.
fn awaited_file(path: &Path, system_namespaces: &[String]) -> Awaited {
    let path = printable(&path.display().to_string());
    let why =
        format!("{path} cannot be used, as the scheduler's log explains; an administrator must correct or remove it");
    Awaited {
        exempt_namespaces: system_namespaces.to_vec(),
        ..Awaited::new("--policy-dir".into(), Scope::default(), why)
    }
}

fn begin(runner: Arc<AttemptRunner>, events: mpsc::Sender<Event>, key: EntryKey, job: Job, number: u64) -> Attempt {
    let task = tokio::spawn(async move {
        let report = |outcome| {
            let sending = events.send(Event::Attempted(key.clone(), number, Box::new(outcome)));
            async { drop(sending.await) }
        };
        runner.attempt(&job, &report).await;
    });
    Attempt { number, task: task.abort_handle() }
}
