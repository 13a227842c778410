//! Turns what is declared into attempts, and what they come to into the set in force.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use kube::Client;
use tokio::sync::{mpsc, watch};
use wasched_engine::PolicySet;
use wasched_engine::{Awaited, Policy, Scope};
use wasched_kube::{PolicySource, Report};
use wasched_manifests::Problem;
use wasched_sandbox::{FailureKind, printable};

use super::attempt::Loader;
use super::directory::{Listing, Stamps};
use super::entry::{Attempt, Bar, Entry};
use super::event::{Event, Found, Home, Slot};
use super::metrics::{Metrics, Overview, PolicyState};
use super::status::{Said, Update};
use super::status_writer::{Role, StatusWriter};
use crate::object::{CLUSTER_KIND, Declared, Id, TENANT_KIND};
use crate::quota::{self, MAX_SURPLUS};
use crate::refusal::Reason;
use crate::standing::{History, State};

/// How far a status may lag behind failures and shadow decisions. Each write goes to etcd.
const ACTIVITY_LAG: Duration = Duration::from_secs(2);
/// Likewise for refusals, which are routine and can come in floods.
const REFUSAL_LAG: Duration = Duration::from_secs(10);

pub struct Keeper {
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
    entries: BTreeMap<Slot, Entry>,
    /// Until every kind has been listed, nobody knows which pods may be placed.
    unlisted: BTreeSet<&'static str>,
    /// By kind, the number of the last read request that has been answered.
    completed_reads: BTreeMap<&'static str, u64>,
    read_problems: BTreeMap<&'static str, String>,
    file_problems: usize,
    unenforced_files: BTreeSet<PathBuf>,
    attempts: u64,
    watches_config_maps: bool,
    /// Entries have come, gone or changed since the scheduler was last told.
    has_changed: bool,
}

impl Keeper {
    pub fn new(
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
        let role =
            if writes_statuses { Role::Scheduler { leading: scheduler.leading.clone() } } else { Role::Extender };
        Self {
            status_writer: StatusWriter::start(client.clone(), role),
            writes_statuses,
            said: HashMap::new(),
            loader,
            client,
            fixed,
            events,
            scheduler,
            overview,
            entries: BTreeMap::new(),
            unlisted: [CLUSTER_KIND, TENANT_KIND].into(),
            completed_reads: [(CLUSTER_KIND, 0), (TENANT_KIND, 0)].into(),
            read_problems: BTreeMap::new(),
            file_problems: 0,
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
                    reports.drain(..).for_each(|report| self.note(&report));
                }
                Ok(()) = self.scheduler.leading.changed() => {
                    self.said.clear();
                    self.entries.values_mut().for_each(|entry| entry.status_due = Some(Instant::now()));
                }
                () = tokio::time::sleep_until(next.into()) => {}
                () = self.scheduler.views.closed() => return,
            }
        }
    }

    /// `history` is for the policies that are new to this process.
    pub fn take_files(&mut self, listing: Listing, history: History) {
        self.remove_where(|(id, home)| *home == Home::Directory && !listing.policies.contains_key(id));
        for (declared, stamps) in listing.policies.into_values() {
            self.declare(Home::Directory, declared, stamps, history.clone());
        }
        self.file_problems = listing.problems.len();
        self.unenforced_files = listing.unenforced;
        self.has_changed = true;
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Files(listing) => self.take_files(listing, History::Never),
            Event::Listed { kind, namespace, found } => {
                let ids: BTreeSet<&Id> = found.iter().map(|found| &found.declared.id).collect();
                let is_gone = |id: &Id| id.kind() == kind && id.is_in(namespace.as_deref()) && !ids.contains(id);
                self.remove_where(|(id, home)| *home == Home::Cluster && is_gone(id));
                found.into_iter().for_each(|found| self.take_object(found));
                if self.unlisted.remove(kind) && self.unlisted.is_empty() {
                    self.loader.store.retain(self.entries.values().map(|entry| &entry.declared));
                    self.has_changed = true;
                }
            }
            Event::Applied(found) => self.take_object(*found),
            Event::Deleted(id) => self.remove(&(id, Home::Cluster)),
            Event::Read(kind, number) => drop(self.completed_reads.insert(kind, number)),
            Event::Problem(kind, Some(problem)) => drop(self.read_problems.insert(kind, problem)),
            Event::Problem(kind, None) => drop(self.read_problems.remove(kind)),
            Event::ConfigMap(changed) => {
                let users = self.entries.values_mut().filter(|entry| entry.depends_on(changed.as_ref()));
                users.for_each(|entry| entry.due = Some(Instant::now()));
            }
            Event::Attempted(slot, number, outcome) => {
                let is_current = |entry: &&mut Entry| entry.attempt.as_ref().is_some_and(|own| own.number == number);
                if let Some(entry) = self.entries.get_mut(&slot).filter(is_current) {
                    self.has_changed |= entry.conclude(*outcome);
                }
            }
        }
    }

    fn take_object(&mut self, Found { declared, enforced }: Found) {
        let history = match enforced {
            Some(version) => History::Enforced(version),
            None if !self.writes_statuses && self.unlisted.contains(declared.id.kind()) => History::Unknown,
            None => History::Never,
        };
        self.declare(Home::Cluster, declared, Stamps::default(), history);
    }

    fn declare(&mut self, home: Home, declared: Declared, stamps: Stamps, history: History) {
        let slot = (declared.id.clone(), home);
        let Some(entry) = self.entries.get_mut(&slot).filter(|entry| entry.declared.uid == declared.uid) else {
            self.remove(&slot);
            self.entries.insert(slot, Entry::new(declared, stamps, history));
            self.has_changed = true;
            return;
        };
        self.has_changed |= entry.learn(history);
        if !entry.is(&declared, &stamps) {
            entry.redeclare(declared, stamps);
            self.has_changed = true;
        }
    }

    fn remove(&mut self, slot: &Slot) {
        if let Some(entry) = self.entries.remove(slot) {
            tracing::info!(policy = %slot.0, "policy is removed");
            self.loader.store.remove(&entry.declared);
            self.said.remove(&slot.0);
            self.has_changed = true;
        }
    }

    fn remove_where(&mut self, is_gone: impl Fn(&Slot) -> bool) {
        let gone: Vec<Slot> = self.entries.keys().filter(|slot| is_gone(slot)).cloned().collect();
        gone.iter().for_each(|slot| self.remove(slot));
    }

    fn note(&mut self, report: &Report) {
        let pod = report.pod.to_string();
        for (index, failure) in report.failures.iter().enumerate() {
            let Some(entry) = self.activity_of(&failure.policy) else { continue };
            entry.activity.failed(&pod, failure, Instant::now());
            if matches!(failure.failure.kind, FailureKind::Host(_)) && failure.policy.plugin.has_lost_its_code() {
                entry.due.get_or_insert_with(Instant::now);
            }
            let is_first =
                !report.failures[..index].iter().any(|earlier| Arc::ptr_eq(&earlier.policy, &failure.policy));
            entry.activity.skipped_pods += u64::from(is_first && report.node.is_some() && !failure.policy.shadow);
        }
        for policy in &report.recovered {
            self.activity_of(policy).into_iter().for_each(|entry| entry.activity.recovered());
        }
        for broken in &report.broken_promises {
            if let Some(entry) = self.activity_of(&broken.policy) {
                entry.activity.broken_promise = Some(broken.to_string());
            }
        }
        for note in &report.shadows {
            let node = report.node.as_deref().unwrap_or_default();
            self.activity_of(&note.policy).into_iter().for_each(|entry| entry.activity.differed(&pod, node, note));
        }
        for rejection in &report.tenant_rejections {
            if let Some(entry) = self.entry_of(&rejection.policy)
                && entry.activity.refused_pods.add(&report.pod, &report.uid, rejection)
            {
                entry.write_status_by(Instant::now() + REFUSAL_LAG);
            }
        }
    }

    /// As `entry_of`, and its status will be written.
    fn activity_of(&mut self, policy: &Arc<Policy>) -> Option<&mut Entry> {
        let lag = if self.writes_statuses { ACTIVITY_LAG } else { REFUSAL_LAG };
        let entry = self.entry_of(policy)?;
        entry.write_status_by(Instant::now() + lag);
        Some(entry)
    }

    /// The entry in which this very version is in force.
    fn entry_of(&mut self, policy: &Arc<Policy>) -> Option<&mut Entry> {
        let name = policy.name.rsplit('/').next()?.to_owned();
        let id = Id { namespace: policy.scope.namespace.clone(), name };
        let mut named = self.entries.range_mut((id.clone(), Home::Directory)..=(id, Home::Cluster));
        let (_, entry) =
            named.find(|(_, entry)| entry.in_force.as_ref().is_some_and(|own| Arc::ptr_eq(&own.policy, policy)))?;
        Some(entry)
    }

    /// Does all that is due, and returns when more will be. The scheduler hears of a version before its status tells.
    fn settle(&mut self, now: Instant) -> Instant {
        if std::mem::take(&mut self.has_changed) {
            self.bar();
            self.publish_metrics();
            self.publish_set();
        }
        self.publish_reads();
        let mut next = now + Duration::from_secs(3600);
        for (slot, entry) in &mut self.entries {
            if entry.attempt.is_none() && entry.due.take_if(|due| *due <= now).is_some() {
                if entry.config_map.is_some() && !std::mem::replace(&mut self.watches_config_maps, true) {
                    tokio::spawn(super::config_maps::follow(self.client.clone(), self.events.clone()));
                }
                self.attempts += 1;
                entry.attempt = Some(begin(&self.loader, &self.events, slot, entry, self.attempts));
            }
            if self.unlisted.is_empty()
                && entry.status_due.take_if(|due| *due <= now).is_some()
                && slot.1 == Home::Cluster
            {
                let said = self.said.entry(slot.0.clone()).or_default();
                if self.writes_statuses {
                    let system_namespaces = &self.loader.loading.system_namespaces;
                    let Update { status, warnings, next } = said.update(entry, system_namespaces, now);
                    self.status_writer.write(&entry.declared, status, warnings);
                    entry.status_due = next;
                } else if let Some(status) = said.update_as_extender(entry) {
                    self.status_writer.write(&entry.declared, status, Vec::new());
                }
            }
            let due =
                [entry.due.filter(|_| entry.attempt.is_none()), entry.status_due.filter(|_| self.unlisted.is_empty())];
            next = due.into_iter().flatten().fold(next, Instant::min);
        }
        next
    }

    fn bar(&mut self) {
        let settings = &self.loader.loading.settings;
        let in_directories = self.entries.keys().filter(|(_, home)| *home == Home::Directory);
        let in_directories: BTreeSet<Id> = in_directories.map(|(id, _)| id.clone()).collect();
        let is_outranked = |(id, home): &Slot| *home == Home::Cluster && in_directories.contains(id);
        let counted = self.entries.iter().filter(|(slot, _)| !is_outranked(slot));
        let over_quota = settings.over_quota(counted.map(|(_, entry)| &entry.declared));
        for (slot, entry) in &mut self.entries {
            entry.set_bar(if is_outranked(slot) {
                let problem = Problem::at("metadata.name", "a policy in the scheduler's directory has this name");
                Some((Bar::Name, Reason::InvalidSpec.because(problem)))
            } else {
                over_quota.contains(&slot.0).then(|| (Bar::Quota, settings.too_many(&entry.declared)))
            });
        }
    }

    fn publish_metrics(&self) {
        let state = |entry: &Entry| PolicyState {
            name: entry.declared.id.to_string(),
            is_ready: entry.state == State::Ready,
            digest: entry.in_force.as_ref().map(|version| version.policy.plugin.digest().to_owned()),
        };
        let mut over_quota = BTreeMap::<_, usize>::new();
        let mut is_shown = |entry: &Entry| {
            let count = over_quota.entry(entry.declared.id.namespace.clone()).or_default();
            *count += usize::from(entry.bar == Some(Bar::Quota));
            entry.bar.is_none_or(|bar| bar == Bar::Quota && *count <= MAX_SURPLUS)
        };
        let policies = self.entries.values().filter(|entry| is_shown(entry)).map(state).collect();
        self.overview.send_replace(Overview { policies, file_problems: self.file_problems });
    }

    fn publish_set(&self) {
        if !self.unlisted.is_empty() {
            return;
        }
        let system_namespaces = &self.loader.loading.system_namespaces;
        let with_bar = |bar| self.entries.values().filter(move |entry| entry.bar == bar);
        let awaited_with = |bar| with_bar(bar).flat_map(|entry| entry.awaited(system_namespaces));
        let loaded = with_bar(None).filter_map(|entry| Some(&entry.in_force.as_ref()?.policy));
        let policies: Vec<Arc<Policy>> = self.fixed.iter().chain(loaded).cloned().collect();
        let mut awaited: Vec<Awaited> = awaited_with(None).collect();
        awaited.extend(quota::summarize(awaited_with(Some(Bar::Quota))));
        awaited.extend(self.unenforced_files.first().map(|path| awaited_file(path, system_namespaces)));
        self.scheduler.views.send_if_modified(|view| {
            let is_same = view.set.as_ref().is_some_and(|old| {
                old.awaited == awaited && old.policies.iter().map(Arc::as_ptr).eq(policies.iter().map(Arc::as_ptr))
            });
            if !is_same {
                view.set = Some(Arc::new(PolicySet { policies, awaited }));
            }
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
    Awaited {
        name: "--policy-dir".into(),
        scope: Scope::default(),
        exempt_namespaces: system_namespaces.to_vec(),
        why: format!(
            "{path} cannot be used, as the scheduler's log explains; an administrator must correct or remove it"
        ),
    }
}

fn begin(loader: &Arc<Loader>, events: &mpsc::Sender<Event>, slot: &Slot, entry: &Entry, number: u64) -> Attempt {
    let (loader, events, slot, declared) = (loader.clone(), events.clone(), slot.clone(), entry.declared.clone());
    let manifests = entry.manifests.clone();
    let may_restore = entry.in_force.is_none() && matches!(entry.state, State::Loading | State::Overdue);
    let task = tokio::spawn(async move {
        let report = |outcome| {
            let sending = events.send(Event::Attempted(slot.clone(), number, Box::new(outcome)));
            async { drop(sending.await) }
        };
        loader.attempt(&declared, &manifests, may_restore, report).await;
    });
    Attempt { number, task: task.abort_handle() }
}
