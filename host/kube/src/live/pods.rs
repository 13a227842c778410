//! The pending pods of this scheduler, and what the watches' news means for them.
//!
//! ```text
//! Queued -> Provisioning -> Binding -> (the watch shows it bound)
//!   ^  \---------|------------^ |
//!   \------------+--------------/
//! ```
//!
//! The cluster shows a queued pod with the nomination that was last decided, and any other on its node.

use std::sync::Arc;
use std::time::Instant;

use wasched_cluster::{Key, Object, kind};

use super::Live;
use super::bind::Placed;
use super::preemption_record::PreemptionRecord;
use super::status::Notice;
use super::volumes::Provisioning;
use crate::mirror::{Seen, Sighting};

pub struct Entry {
    /// As the watch last showed it.
    pub seen: Seen,
    pub phase: Phase,
    /// When it was first seen without scheduling gates.
    pub since: Instant,
    /// A nomination, or its removal, that the watch has not shown yet.
    pub nomination: Option<Option<String>>,
    /// Pods that are being evicted for it.
    pub victims: Vec<Arc<Object>>,
    pub preemptions: PreemptionRecord,
    pub notice: Option<Notice>,
    /// A write of its status is under way, or has made a version that the watch has not shown yet.
    pub is_being_written: bool,
    /// The message of its last event.
    pub told: Option<(String, Instant)>,
}

pub enum Phase {
    Queued,
    Provisioning(Box<Provisioning>),
    Binding(Box<Placed>),
}

impl Entry {
    fn new(seen: Seen, since: Instant) -> Self {
        Self {
            seen,
            phase: Phase::Queued,
            since,
            nomination: None,
            victims: Vec::new(),
            preemptions: PreemptionRecord::default(),
            notice: None,
            is_being_written: false,
            told: None,
        }
    }

    /// The pod as it is while it has no node.
    pub fn unplaced(&self) -> Arc<Object> {
        let pod = &self.seen.object;
        let nominate = |node: &Option<String>| pod.with_field(&["status", "nominatedNodeName"], node.as_deref().into());
        self.nomination.as_ref().and_then(|node| nominate(node).ok()).map_or_else(|| pod.clone(), Arc::new)
    }

    pub fn nominate(&mut self, node: Option<&str>) {
        // A write that is under way may be about to change what was seen.
        let is_news = self.is_being_written || self.seen.object.pod().nominated_node.as_deref() != node;
        self.nomination = is_news.then(|| node.map(str::to_owned));
    }
}

impl Live {
    pub(super) fn see(&mut self, sighting: Sighting) {
        match sighting {
            Sighting::Present(seen) if seen.object.kind() == kind::POD => self.see_pod(seen),
            Sighting::Gone(kind, pod) if *kind == *kind::POD => {
                self.forget(&pod, None);
                self.mirror.cluster.remove(kind::POD, &pod);
            }
            other => {
                if self.storage.see(&other) {
                    other.apply_to(&mut self.mirror.cluster);
                }
            }
        }
    }

    fn see_pod(&mut self, seen: Seen) {
        let (object, pod) = (seen.object.clone(), seen.object.key());
        let is_ours = object.is_pending()
            && !object.is_terminating()
            && self.scheduler.profiles().iter().any(|profile| *profile.name == *object.pod().scheduler_name);
        let known = self.pods.get(pod).filter(|entry| entry.seen.object.uid() == object.uid());
        match known {
            // A list repeats what is known, and must not take back a placement.
            Some(entry) if entry.seen.version == seen.version => {}
            Some(_) if is_ours => self.see_new_version(seen),
            _ => {
                self.forget(pod, known.and(object.node_name()));
                self.mirror.cluster.apply(object.clone());
                if is_ours {
                    self.enter(seen);
                }
            }
        }
    }

    fn enter(&mut self, seen: Seen) {
        let now = Instant::now();
        self.queue.add(&seen.object, now);
        self.pods.insert(seen.object.key().clone(), Entry::new(seen, now));
    }

    /// The pod is still pending.
    fn see_new_version(&mut self, seen: Seen) {
        let pod = seen.object.key().clone();
        let Some(entry) = self.pods.get_mut(&pod) else { return };
        let old = std::mem::replace(&mut entry.seen, seen);
        if !old.object.pod().scheduling_gates.is_empty() {
            entry.since = Instant::now();
            self.queue.need_another_read(&pod);
        }
        entry.is_being_written = false;
        entry.nomination.take_if(|node| node.as_deref() == entry.seen.object.pod().nominated_node.as_deref());
        if let (Some(_), Some(writer)) = (&entry.notice, &mut self.writer) {
            writer.queue_status(&pod, false);
        }
        match entry.phase {
            Phase::Queued => {
                if self.mirror.cluster.apply(entry.unplaced()) || old.problem != entry.seen.problem {
                    self.queue.hurry(&pod);
                }
            }
            // It is judged again, as it then is, before it is bound.
            Phase::Provisioning(_) => {}
            Phase::Binding(_) => self.binding_is_void(&pod),
        }
    }

    /// The pod needs no node any more. `node` is the one that it has got, if any.
    fn forget(&mut self, pod: &Key, node: Option<&str>) {
        let Some(entry) = self.pods.remove(pod) else { return };
        match entry.phase {
            Phase::Queued => {}
            Phase::Provisioning(provisioning) => self.stop_provisioning(pod, *provisioning, node.is_none()),
            Phase::Binding(placed) => {
                self.unconfirmed -= 1;
                if node == Some(&placed.placement.node) {
                    self.confirm(&entry.seen.object, &placed, entry.since);
                }
            }
        }
        self.queue.remove(pod);
    }

    /// Takes back all that was assumed, and knows no more than the watches have shown.
    pub(super) fn forget_own_work(&mut self) {
        for Entry { seen, .. } in std::mem::take(&mut self.pods).into_values() {
            self.mirror.cluster.apply(seen.object.clone());
            self.enter(seen);
        }
        self.storage.reset(&mut self.mirror.cluster);
        self.unconfirmed = 0;
    }
}
