//! The state of one PodGroup, and the choice of the next request for it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde_json::Value;
use wasched_cluster::{Key, Mark, Object};
use wasched_driver::{GangWait, Observed};
use wasched_engine::{PendingKind, Profile, digest_of_reasons};

use super::id::GroupId;
use super::status::{self, Finished, Progress};
use super::write::{EventKind, GroupEvent, Write};
use crate::dialect::Dialect;

/// This annotation on a PodGroup names the profile that owns it while it has no pods.
const SCHEDULER_NAME: &str = "wasched.io/scheduler-name";
/// A lack of members is reported only after this long. It is normal while a gang's pods are being created, and until
/// its succeeded members have been listed.
const AWAITS_GANG_DELAY: Duration = Duration::from_secs(3);
/// One reason for waiting is shown for this long before another takes its place.
const MESSAGE_INTERVAL: Duration = Duration::from_secs(5);

pub struct GroupState {
    /// The PodGroup, as the watch last showed it.
    pub observed: Observed,
    /// The members by name, as the watch shows them. The driver's cluster would show an assumed pod as bound already.
    members: HashMap<Arc<str>, Member>,
    /// How many bound members have finished or been deleted.
    ended: usize,
    search: Search,
    /// The last member to leave. Its `schedulerName` tells who owns the group once all members are gone.
    last_member: Option<Arc<Object>>,
    was_preempted: bool,
    /// Reset each time that this replica begins to lead.
    pub leader_state: LeaderState,
}

struct Member {
    pod: Arc<Object>,
    /// This scheduler has evicted the pod, although the watch may not show that yet.
    is_evicted: bool,
}

/// The state of the search for the group's finished pods. It is reset whenever a member is added or removed.
enum Search {
    NotAsked,
    Asked,
    Done { finished: Finished, scheduler: Option<Box<str>> },
}

/// What this replica has concluded and reported about a group since it began to lead.
#[derive(Default)]
pub struct LeaderState {
    /// Why the last attempt failed, and from when that may be shown.
    waiting: Option<(GangWait, Instant)>,
    /// The reason that the status shows, and since when.
    shown: Option<(GangWait, Instant)>,
    has_placed: bool,
    /// What the last Event said.
    pub last_event: Option<EventKind>,
    /// A `resourceVersion` that a patch has shown to be out of date. No status is written until the watch brings a
    /// later one.
    pub outdated_version: Option<Arc<str>>,
}

/// The next request to make for a group.
pub enum NextStep {
    Nothing,
    /// List the group's finished pods, which have this mark.
    Search(Mark),
    Write(Write),
}

impl GroupState {
    pub fn new(observed: Observed) -> Self {
        Self {
            observed,
            members: HashMap::default(),
            ended: 0,
            search: Search::NotAsked,
            last_member: None,
            was_preempted: false,
            leader_state: LeaderState::default(),
        }
    }

    pub fn member_keys(&self) -> impl Iterator<Item = &Key> {
        self.members.values().map(|member| member.pod.key())
    }

    /// Adds or updates a member. Returns whether that can change the group's status.
    pub fn apply_member(&mut self, pod: &Arc<Object>) -> bool {
        let state = |pod: &Object| (pod.is_pending(), pod.is_terminating());
        if let Some(known) = self.members.get_mut(pod.name()).filter(|known| known.pod.uid() == pod.uid()) {
            let earlier = std::mem::replace(&mut known.pod, pod.clone());
            return state(&earlier) != state(pod);
        }
        self.remove_member(pod.name());
        self.search = Search::NotAsked;
        self.members.insert(pod.key().name.clone(), Member { pod: pod.clone(), is_evicted: false });
        true
    }

    pub fn remove_member(&mut self, name: &str) {
        if let Some(member) = self.members.remove(name) {
            self.ended += usize::from(!member.pod.is_pending());
            self.search = Search::NotAsked;
            self.last_member = Some(member.pod);
        }
    }

    pub fn note_eviction(&mut self, victim: &Object) {
        self.was_preempted = true;
        if let Some(member) = self.members.get_mut(victim.name()).filter(|known| known.pod.uid() == victim.uid()) {
            member.is_evicted = true;
        }
    }

    /// Records an attempt. `waiting` is the reason why it failed, or `None` if it placed members.
    pub fn note_attempt(&mut self, waiting: Option<GangWait>, now: Instant) {
        self.leader_state.has_placed |= waiting.is_none();
        let earlier = self.leader_state.waiting.take();
        self.leader_state.waiting = waiting.map(|wait| match earlier {
            Some((earlier, from)) if earlier.kind == wait.kind => (wait, from),
            _ if wait.kind == PendingKind::AwaitsGang => (wait, now + AWAITS_GANG_DELAY),
            _ => (wait, now),
        });
    }

    /// Takes the result of the search that [`NextStep::Search`] asked for.
    pub fn note_finished(&mut self, pods: &[Observed]) {
        if !matches!(self.search, Search::Asked) {
            return;
        }
        // A finished pod that the watch still shows is counted as a running member, and not here as well.
        let pods =
            Vec::from_iter(pods.iter().map(|pod| &pod.object).filter(|pod| !self.members.contains_key(pod.name())));
        let succeeded = pods.iter().filter(|pod| pod.pod().succeeded).count();
        let scheduler = pods.first().map(|pod| pod.pod().scheduler_name.clone());
        self.search = Search::Done { finished: Finished { succeeded, failed: pods.len() - succeeded }, scheduler };
    }

    /// Brings the reason that is shown up to date. Returns when to do so again, if a newer one has to wait.
    pub fn update_message(&mut self, now: Instant) -> Option<Instant> {
        let has_pending = self.members.values().any(|member| member.pod.is_pending());
        let leader_state = &mut self.leader_state;
        leader_state.waiting.take_if(|_| !has_pending);
        let Some((wait, from)) = &leader_state.waiting else {
            leader_state.shown = None;
            return None;
        };
        let due = match &leader_state.shown {
            Some((shown, _)) if shown.kind == wait.kind && shown.message == wait.message => return None,
            Some((_, since)) => (*since + MESSAGE_INTERVAL).max(*from),
            None => *from,
        };
        if now < due {
            return Some(due);
        }
        leader_state.shown = Some((wait.clone(), now));
        None
    }

    pub fn next_step(&mut self, id: &GroupId, profiles: &[Profile]) -> NextStep {
        let Some(profile) = self.owner(id.dialect, profiles) else { return NextStep::Nothing };
        let group = self.observed.object.to_json();
        let progress = self.progress(id.dialect, &group);
        self.was_preempted &= progress.bound < progress.minimum;
        let phase = group["status"]["phase"].as_str().unwrap_or_default();
        if id.dialect == Dialect::Volcano && progress.needs_finished(phase) {
            let was_asked = matches!(std::mem::replace(&mut self.search, Search::Asked), Search::Asked);
            return if was_asked { NextStep::Nothing } else { NextStep::Search(self.mark(id)) };
        }
        let is_current = self.leader_state.outdated_version.as_ref() != Some(&self.observed.version);
        let status = status::changes(id.dialect, &group, &progress).filter(|_| is_current);
        let new_event = self.new_event(&id.key, &progress);
        if status.is_none() && new_event.is_none() {
            return NextStep::Nothing;
        }
        NextStep::Write(Write {
            id: id.clone(),
            api_version: group["apiVersion"].as_str().unwrap_or_default().to_owned(),
            uid: self.observed.object.uid().to_owned(),
            version: self.observed.version.clone(),
            profile,
            status,
            new_event,
        })
    }

    /// The mark by which the group's pods name it, or else the dialect's usual mark.
    fn mark(&self, id: &GroupId) -> Mark {
        let pod = self.members.values().map(|member| &member.pod).chain(&self.last_member).next();
        let mark = id.dialect.marks(&id.key).min_by_key(|mark| !pod.is_some_and(|pod| mark.is_on(pod)));
        mark.expect("each dialect has a mark")
    }

    /// The name of the profile that owns this group, or `None` if another scheduler does.
    fn owner(&self, dialect: Dialect, profiles: &[Profile]) -> Option<String> {
        let ours = |name: &str| profiles.iter().any(|profile| profile.name == name).then(|| name.to_owned());
        if !self.members.is_empty() {
            return self.members.values().find_map(|member| ours(&member.pod.pod().scheduler_name));
        }
        let unclaimed = || {
            let named = self.observed.object.annotations().get(SCHEDULER_NAME).and_then(ours);
            named.or_else(|| ours("volcano").filter(|_| dialect == Dialect::Volcano))
        };
        match (&self.search, &self.last_member) {
            (Search::Done { scheduler: Some(name), .. }, _) => ours(name),
            (Search::Done { scheduler: None, .. }, _) | (_, None) => unclaimed(),
            // The group's last pods have only just gone, and their outcome still has to be written.
            (_, Some(pod)) if self.ended > 0 => ours(&pod.pod().scheduler_name),
            (_, Some(_)) => unclaimed(),
        }
    }

    fn progress(&self, dialect: Dialect, group: &Value) -> Progress {
        let minimum = group.pointer(dialect.minimum_pointer()).and_then(Value::as_u64).unwrap_or(1);
        let mut progress = Progress {
            minimum: usize::try_from(minimum).unwrap_or(usize::MAX).max(1),
            ended: self.ended,
            finished: if let Search::Done { finished, .. } = self.search { Some(finished) } else { None },
            waiting: self.leader_state.shown.as_ref().map(|(wait, _)| wait.clone()),
            was_preempted: self.was_preempted,
            ..Progress::default()
        };
        for Member { pod, is_evicted } in self.members.values() {
            if *is_evicted || pod.is_terminating() {
                progress.terminating += 1;
            } else if pod.is_pending() {
                progress.pending += 1;
            } else {
                progress.bound += 1;
            }
        }
        progress
    }

    /// The Event to post, unless the last one said the same. A new leader posts none for groups that an earlier leader
    /// placed.
    fn new_event(&self, key: &Key, progress: &Progress) -> Option<GroupEvent> {
        let new_event = match &progress.waiting {
            _ if progress.is_placed() && !self.leader_state.has_placed => return None,
            _ if progress.is_placed() => {
                GroupEvent { kind: EventKind::Placed, message: format!("gang {key} is placed") }
            }
            Some(GangWait { message, .. }) => {
                GroupEvent { kind: EventKind::Waiting(digest_of_reasons(message)), message: message.clone() }
            }
            None => return None,
        };
        (self.leader_state.last_event != Some(new_event.kind)).then_some(new_event)
    }
}
