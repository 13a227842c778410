//! Indexes each PodGroup with its pods, from the watches and from the driver's reports.

use std::sync::Arc;
use std::time::Instant;

use foldhash::{HashMap, HashSet};
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_driver::{GangWait, Observed, Report, WatchEvent};
use wasched_engine::{Outcome, PendingKind};

use super::group_state::GroupState;
use super::id::GroupId;
use crate::dialect::Dialect;

#[derive(Default)]
pub struct GroupIndex {
    /// A dialect without any PodGroup has no entry, so pods are not searched for its marks.
    groups: HashMap<Dialect, HashMap<Key, GroupState>>,
    /// The groups of each pod. A pod can have the marks of several dialects.
    memberships: HashMap<Key, Vec<GroupId>>,
    /// The groups whose status may have to change.
    changed: HashSet<GroupId>,
}

impl GroupIndex {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn get_mut(&mut self, id: &GroupId) -> Option<&mut GroupState> {
        self.groups.get_mut(&id.dialect)?.get_mut(&id.key)
    }

    /// Returns the groups that have been changed, added or deleted since the last call.
    pub fn take_changed(&mut self) -> HashSet<GroupId> {
        std::mem::take(&mut self.changed)
    }

    /// Forgets the state from any earlier time as the leader, and counts every group as changed.
    pub fn reset_leader_state(&mut self) {
        for (dialect, groups) in &mut self.groups {
            for (key, group) in groups {
                group.leader_state = Default::default();
                self.changed.insert(GroupId { dialect: *dialect, key: key.clone() });
            }
        }
    }

    /// Call this before `event` is applied to `cluster`.
    pub fn observe(&mut self, event: &WatchEvent, cluster: &Cluster) {
        match event {
            WatchEvent::Applied(Observed { object, .. }) if object.kind() == kind::POD => {
                if !self.is_empty() {
                    self.apply_pod(object);
                }
            }
            WatchEvent::Deleted(deleted, key) if **deleted == *kind::POD => self.leave_all_but(key, &[]),
            WatchEvent::Applied(observed) => {
                if let Some(dialect) = Dialect::of_kind(observed.object.kind()) {
                    self.apply_group(GroupId { dialect, key: observed.object.key().clone() }, observed, cluster);
                }
            }
            WatchEvent::Deleted(deleted, key) => {
                if let Some(dialect) = Dialect::of_kind(deleted) {
                    self.remove_group(&GroupId { dialect, key: key.clone() });
                }
            }
        }
    }

    /// Records the outcome of an attempt or an eviction. A group of one pod gets only a [`Report::Decided`]. For a
    /// larger group a [`Report::Gang`] follows, and overrides that.
    pub fn note(&mut self, report: &Report) {
        match report {
            _ if self.is_empty() => {}
            Report::Decided { pod, decision, .. } => {
                for id in self.memberships.get(pod.key()).cloned().unwrap_or_default() {
                    match &decision.outcome {
                        Outcome::Placed(_) => self.note_attempt(id, None),
                        Outcome::Pending(pending) if pending.kind == PendingKind::Gated => {}
                        Outcome::Pending(pending) => {
                            let wait = GangWait { kind: pending.kind, message: pending.message.clone() };
                            self.note_attempt(id, Some(wait));
                        }
                    }
                }
            }
            Report::Gang(gang) => {
                if let Some(dialect) = gang.group.kind.as_deref().and_then(Dialect::of_kind) {
                    let key = Key::new(&gang.group.mark.namespace, &gang.group.name);
                    self.note_attempt(GroupId { dialect, key }, gang.waiting.clone());
                }
            }
            Report::Evicted { victim, .. } => {
                for id in self.groups_named_by(victim) {
                    self.change(id, |group| group.note_eviction(victim));
                }
            }
            _ => {}
        }
    }

    fn note_attempt(&mut self, id: GroupId, waiting: Option<GangWait>) {
        self.change(id, |group| group.note_attempt(waiting, Instant::now()));
    }

    /// Applies `change` to a group and counts the group as changed. Does nothing if there is no such group.
    pub fn change(&mut self, id: GroupId, change: impl FnOnce(&mut GroupState)) {
        if let Some(group) = self.get_mut(&id) {
            change(group);
            self.changed.insert(id);
        }
    }

    fn groups_named_by(&self, pod: &Object) -> Vec<GroupId> {
        let named = self.groups.iter().filter_map(|(dialect, groups)| {
            let key = Key::new(pod.namespace(), &dialect.group_name(pod)?);
            groups.contains_key(&key).then_some(GroupId { dialect: *dialect, key })
        });
        named.collect()
    }

    fn apply_pod(&mut self, pod: &Arc<Object>) {
        let ids = self.groups_named_by(pod);
        self.leave_all_but(pod.key(), &ids);
        for id in &ids {
            if self.get_mut(id).is_some_and(|group| group.apply_member(pod)) {
                self.changed.insert(id.clone());
            }
        }
        if !ids.is_empty() {
            self.memberships.insert(pod.key().clone(), ids);
        }
    }

    /// Removes the pod from all its groups except `kept`, and removes its whole entry from `memberships`.
    fn leave_all_but(&mut self, pod: &Key, kept: &[GroupId]) {
        for id in self.memberships.remove(pod).into_iter().flatten().filter(|id| !kept.contains(id)) {
            self.change(id, |group| group.remove_member(&pod.name));
        }
    }

    fn apply_group(&mut self, id: GroupId, observed: &Observed, cluster: &Cluster) {
        if self.get_mut(&id).is_some_and(|known| known.observed.object.uid() == observed.object.uid()) {
            return self.change(id, |group| group.observed = observed.clone());
        }
        self.remove_group(&id);
        let mut group = GroupState::new(observed.clone());
        let slots = id.dialect.marks(&id.key).flat_map(|mark| cluster.marked_pods(&mark));
        for pod in slots.map(|slot| cluster.pod(slot)).filter(|pod| !pod.pod().finished) {
            group.apply_member(pod);
            self.memberships.entry(pod.key().clone()).or_default().push(id.clone());
        }
        self.groups.entry(id.dialect).or_default().insert(id.key.clone(), group);
        self.changed.insert(id);
    }

    fn remove_group(&mut self, id: &GroupId) {
        let Some(group) = self.groups.get_mut(&id.dialect).and_then(|groups| groups.remove(&id.key)) else { return };
        self.groups.retain(|_, groups| !groups.is_empty());
        for pod in group.member_keys() {
            let mut ids = self.memberships.remove(pod).unwrap_or_default();
            ids.retain(|other| other != id);
            self.memberships.extend((!ids.is_empty()).then(|| (pod.clone(), ids)));
        }
        self.changed.insert(id.clone());
    }
}
