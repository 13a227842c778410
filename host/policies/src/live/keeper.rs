//! Turns what is declared into attempts, and what they come to into the set in force.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use kube::Client;
use tokio::sync::{mpsc, watch};
use wasched_engine::{Awaited, Policy, Scope};
use wasched_kube::{PolicySet, PolicySource, Report};
use wasched_manifests::Problem;

use super::attempt::Loader;
use super::directory::Stamps;
use super::entry::{Attempt, Bar, Entry, State};
use super::metrics::{Metrics, Overview, PolicyState};
use super::status::Statuses;
use super::{Event, Home, Slot};
use crate::object::{CLUSTER_KIND, Declared, Id, TENANT_KIND};
use crate::refusal::Reason;

/// How far a status may lag behind failures and shadow decisions. Each write goes to etcd.
const ACTIVITY_LAG: Duration = Duration::from_secs(2);

/// Every pod is compared with the list of awaited policies. So a namespace that is over its quota by more than this
/// many gets a single place in the list, which holds all of its pods.
const MAX_SURPLUS: usize = 8;

pub struct Keeper {
    loader: Arc<Loader>,
    client: Client,
    fixed: Vec<Arc<Policy>>,
    events: mpsc::Sender<Event>,
    scheduler: PolicySource,
    statuses: Statuses,
    overview: watch::Sender<Overview>,
    entries: BTreeMap<Slot, Entry>,
    /// Until every kind has been listed, nobody knows which pods may be placed.
    unlisted: BTreeSet<&'static str>,
    file_problems: usize,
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
    ) -> Self {
        let overview = watch::Sender::default();
        let metrics = Box::new(Metrics(overview.subscribe()));
        scheduler.metrics.lock().unwrap_or_else(PoisonError::into_inner).register_collector(metrics);
        Self {
            statuses: Statuses::start(client.clone(), scheduler.leading.clone()),
            loader,
            client,
            fixed,
            events,
            scheduler,
            overview,
            entries: BTreeMap::new(),
            unlisted: [CLUSTER_KIND, TENANT_KIND].into(),
            file_problems: 0,
            attempts: 0,
            watches_config_maps: false,
            has_changed: true,
        }
    }

    pub async fn run(mut self, mut inbox: mpsc::Receiver<Event>) {
        let (mut events, mut reports) = (Vec::new(), Vec::new());
        loop {
            let next = self.settle(Instant::now());
            tokio::select! {
                _ = inbox.recv_many(&mut events, 1024) => events.drain(..).for_each(|event| self.handle(event)),
                1.. = self.scheduler.reports.recv_many(&mut reports, 1024) => {
                    reports.drain(..).for_each(|report| self.note(&report));
                }
                Ok(()) = self.scheduler.leading.changed() => {
                    self.entries.values_mut().for_each(|entry| entry.status_due = Some(Instant::now()));
                }
                () = tokio::time::sleep_until(next.into()) => {}
                () = self.scheduler.sets.closed() => return,
            }
        }
    }

    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Files(listing) => {
                self.remove_where(|(id, home)| *home == Home::Directory && !listing.policies.contains_key(id));
                for (declared, stamps) in listing.policies.into_values() {
                    self.declare(Home::Directory, declared, stamps);
                }
                (self.file_problems, self.has_changed) = (listing.problems.len(), true);
            }
            Event::Listed(kind, all) => {
                let ids: BTreeSet<&Id> = all.iter().map(|declared| &declared.id).collect();
                self.remove_where(|(id, home)| *home == Home::Cluster && id.kind() == kind && !ids.contains(id));
                all.into_iter().for_each(|declared| self.declare(Home::Cluster, declared, Stamps::default()));
                if self.unlisted.remove(kind) && self.unlisted.is_empty() {
                    self.loader.store.retain(self.entries.values().map(|entry| &entry.declared));
                    self.has_changed = true;
                }
            }
            Event::Applied(declared) => self.declare(Home::Cluster, *declared, Stamps::default()),
            Event::Deleted(id) => self.remove(&(id, Home::Cluster)),
            Event::ConfigMap(changed) => {
                let is_user = |entry: &Entry| {
                    entry.bar.is_none()
                        && entry
                            .config_map
                            .as_ref()
                            .is_some_and(|own| changed.as_ref().is_none_or(|changed| changed == own))
                };
                self.entries
                    .values_mut()
                    .filter(|entry| is_user(entry))
                    .for_each(|entry| entry.due = Some(Instant::now()));
            }
            Event::Attempted(slot, number, outcome) => {
                let is_current = |entry: &&mut Entry| entry.attempt.as_ref().is_some_and(|own| own.number == number);
                if let Some(entry) = self.entries.get_mut(&slot).filter(is_current) {
                    self.has_changed |= entry.conclude(*outcome);
                }
            }
        }
    }

    fn declare(&mut self, home: Home, declared: Declared, stamps: Stamps) {
        let slot = (declared.id.clone(), home);
        match self.entries.get_mut(&slot) {
            Some(entry) if entry.is(&declared, &stamps) => return,
            Some(entry) if entry.declared.uid == declared.uid => entry.redeclare(declared, stamps),
            _ => {
                self.remove(&slot);
                self.entries.insert(slot, Entry::new(declared, stamps));
            }
        }
        self.has_changed = true;
    }

    fn remove(&mut self, slot: &Slot) {
        if let Some(entry) = self.entries.remove(slot) {
            tracing::info!(policy = %slot.0, "policy is removed");
            self.loader.store.remove(&entry.declared);
            self.has_changed = true;
        }
    }

    fn remove_where(&mut self, is_gone: impl Fn(&Slot) -> bool) {
        let gone: Vec<Slot> = self.entries.keys().filter(|slot| is_gone(slot)).cloned().collect();
        gone.iter().for_each(|slot| self.remove(slot));
    }

    fn note(&mut self, report: &Report) {
        let pod = report.pod.to_string();
        for failure in &report.failures {
            self.activity_of(&failure.policy).into_iter().for_each(|entry| entry.activity.failed(&pod, failure));
        }
        for note in &report.shadows {
            let node = report.node.as_deref().unwrap_or_default();
            self.activity_of(&note.policy).into_iter().for_each(|entry| entry.activity.differed(&pod, node, note));
        }
    }

    /// The entry in which this very version is in force. Its status will be written.
    fn activity_of(&mut self, policy: &Arc<Policy>) -> Option<&mut Entry> {
        let name = policy.name.rsplit('/').next()?.to_owned();
        let id = Id { namespace: policy.scope.namespace.clone(), name };
        let mut named = self.entries.range_mut((id.clone(), Home::Directory)..=(id, Home::Cluster));
        let (_, entry) =
            named.find(|(_, entry)| entry.in_force.as_ref().is_some_and(|own| Arc::ptr_eq(&own.policy, policy)))?;
        entry.status_due.get_or_insert_with(|| Instant::now() + ACTIVITY_LAG);
        Some(entry)
    }

    /// Does all that is due, and returns when more will be. The scheduler hears of a version before its status tells.
    fn settle(&mut self, now: Instant) -> Instant {
        if std::mem::take(&mut self.has_changed) {
            self.bar();
            self.publish();
        }
        let mut next = now + Duration::from_secs(3600);
        for (slot, entry) in &mut self.entries {
            if entry.attempt.is_none() && entry.due.take_if(|due| *due <= now).is_some() {
                if entry.config_map.is_some() && !std::mem::replace(&mut self.watches_config_maps, true) {
                    tokio::spawn(super::watch::config_maps(self.client.clone(), self.events.clone()));
                }
                self.attempts += 1;
                entry.attempt = Some(begin(&self.loader, &self.events, slot, entry, self.attempts));
            }
            if self.unlisted.is_empty()
                && entry.status_due.take_if(|due| *due <= now).is_some()
                && slot.1 == Home::Cluster
            {
                self.statuses.write(&entry.declared, entry.status());
            }
            let due =
                [entry.due.filter(|_| entry.attempt.is_none()), entry.status_due.filter(|_| self.unlisted.is_empty())];
            next = due.into_iter().flatten().fold(next, Instant::min);
        }
        next
    }

    /// Every replica bars the same policies, since their order does not depend on when it heard of them.
    fn bar(&mut self) {
        let tenants = &self.loader.loading.settings.tenants;
        let (mut by_namespace, mut previous) = (BTreeMap::<_, Vec<&mut Entry>>::new(), None);
        for ((id, _), entry) in &mut self.entries {
            if previous.replace(id) == Some(id) {
                let problem = Problem::at("metadata.name", "a policy in the scheduler's directory has this name");
                entry.set_bar(Some((Bar::Name, Reason::InvalidSpec.because(problem))));
            } else {
                by_namespace.entry(&id.namespace).or_default().push(entry);
            }
        }
        for (namespace, mut entries) in by_namespace {
            entries.sort_by(|left, right| left.declared.created.cmp(&right.declared.created));
            for (rank, entry) in entries.into_iter().enumerate() {
                let is_over = namespace.is_some() && rank >= tenants.max_policies as usize;
                entry.set_bar(is_over.then(|| (Bar::Quota, tenants.too_many())));
            }
        }
    }

    fn publish(&self) {
        let admitted = || self.entries.values().filter(|entry| entry.bar.is_none());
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
        if !self.unlisted.is_empty() {
            return;
        }

        let loaded = admitted().filter_map(|entry| Some(&entry.in_force.as_ref()?.policy));
        let policies: Vec<Arc<Policy>> = self.fixed.iter().chain(loaded).cloned().collect();
        let mut awaited: Vec<Awaited> = admitted().flat_map(Entry::awaited).collect();
        let mut surplus = BTreeMap::<_, Vec<Awaited>>::new();
        for entry in self.entries.values().filter(|entry| entry.bar == Some(Bar::Quota)) {
            let own = surplus.entry(&entry.declared.id.namespace).or_default();
            if own.len() <= MAX_SURPLUS {
                own.extend(entry.awaited());
            }
        }
        for (namespace, mut own) in surplus {
            if own.len() > MAX_SURPLUS {
                own.truncate(1);
                own[0].scope = Scope { namespace: namespace.clone(), ..Scope::default() };
            }
            awaited.append(&mut own);
        }
        self.scheduler.sets.send_if_modified(|current| {
            let is_same = current.as_ref().is_some_and(|old| {
                old.awaited == awaited && old.policies.iter().map(Arc::as_ptr).eq(policies.iter().map(Arc::as_ptr))
            });
            *current = Some(PolicySet { policies, awaited });
            !is_same
        });
    }
}

fn begin(loader: &Arc<Loader>, events: &mpsc::Sender<Event>, slot: &Slot, entry: &Entry, number: u64) -> Attempt {
    let (loader, events, slot, declared) = (loader.clone(), events.clone(), slot.clone(), entry.declared.clone());
    let may_restore = entry.in_force.is_none() && entry.state == State::Loading;
    let task = tokio::spawn(async move {
        let report = |outcome| {
            let sending = events.send(Event::Attempted(slot.clone(), number, Box::new(outcome)));
            async { drop(sending.await) }
        };
        loader.attempt(&declared, may_restore, report).await;
    });
    Attempt { number, task: task.abort_handle() }
}
