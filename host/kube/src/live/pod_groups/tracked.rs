//! All that is known of one PodGroup, and what follows from it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use serde_json::Value;
use wasched_cluster::{Key, Mark, Object};
use wasched_driver::{GangWait, Observed};
use wasched_engine::{PendingKind, Profile, digest_of_reasons};

use super::id::GroupId;
use super::status::{self, Finished, Progress};
use super::write::{Notice, Told, Write};
use crate::dialect::Dialect;

/// Names the profile that a group without pods is for.
const SCHEDULER_NAME: &str = "wasched.io/scheduler-name";
/// A gang lacks members while its pods are being created, and until those that have succeeded are found.
const AWAITS_GANG_DELAY: Duration = Duration::from_secs(3);
/// One reason for waiting is shown for this long before another takes its place.
const MESSAGE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Tracked {
    /// The PodGroup, as the watch last showed it.
    pub observed: Observed,
    /// By name, as the watch shows them. The driver's cluster would show one as bound before it is.
    members: HashMap<Arc<str>, Member>,
    departed: usize,
    search: Search,
    /// The last member to leave, which tells whose group it was when all are gone.
    last_member: Option<Arc<Object>>,
    was_preempted: bool,
    /// What this replica has concluded and told since it began to lead.
    pub term: Term,
}

struct Member {
    pod: Arc<Object>,
    /// The watch may not show that yet.
    is_evicted: bool,
}

/// The search for its finished pods. Each member that comes or leaves outdates it.
enum Search {
    NotAsked,
    Asked,
    Done { finished: Finished, scheduler: Option<Box<str>> },
}

#[derive(Default)]
pub struct Term {
    /// Why the last attempt failed, and from when that may be shown.
    waiting: Option<(GangWait, Instant)>,
    shown: Option<(GangWait, Instant)>,
    has_placed: bool,
    /// What the last Event said.
    pub told: Option<Told>,
    /// The version that a patch has replaced, or found replaced. The watch will bring a later one.
    pub outdated_version: Option<Arc<str>>,
}

/// What a group needs next.
pub enum Need {
    Nothing,
    /// Its finished pods, which have this mark, have to be listed.
    Search(Mark),
    Write(Write),
}

impl Tracked {
    pub fn new(observed: Observed) -> Self {
        Self {
            observed,
            members: HashMap::default(),
            departed: 0,
            search: Search::NotAsked,
            last_member: None,
            was_preempted: false,
            term: Term::default(),
        }
    }

    pub fn member_keys(&self) -> impl Iterator<Item = &Key> {
        self.members.values().map(|member| member.pod.key())
    }

    /// Returns whether that can change the group's status.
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
            self.departed += usize::from(!member.pod.is_pending());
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

    /// `waiting` is `None` if the attempt placed members.
    pub fn note_attempt(&mut self, waiting: Option<GangWait>, now: Instant) {
        self.term.has_placed |= waiting.is_none();
        let earlier = self.term.waiting.take();
        self.term.waiting = waiting.map(|wait| match earlier {
            Some((earlier, from)) if earlier.kind == wait.kind => (wait, from),
            _ if wait.kind == PendingKind::AwaitsGang => (wait, now + AWAITS_GANG_DELAY),
            _ => (wait, now),
        });
    }

    /// Takes the result of the search that [`Need::Search`] asked for.
    pub fn note_finished(&mut self, pods: &[Observed]) {
        if !matches!(self.search, Search::Asked) {
            return;
        }
        // A pod that the watch still shows as running is counted as that.
        let pods =
            Vec::from_iter(pods.iter().map(|pod| &pod.object).filter(|pod| !self.members.contains_key(pod.name())));
        let succeeded = pods.iter().filter(|pod| pod.pod().succeeded).count();
        let scheduler = pods.first().map(|pod| pod.pod().scheduler_name.clone());
        self.search = Search::Done { finished: Finished { succeeded, failed: pods.len() - succeeded }, scheduler };
    }

    /// Brings the reason that is shown up to date. Returns when to do so again, if a newer one has to wait.
    pub fn update_message(&mut self, now: Instant) -> Option<Instant> {
        let has_pending = self.members.values().any(|member| member.pod.is_pending());
        let term = &mut self.term;
        term.waiting.take_if(|_| !has_pending);
        let Some((wait, from)) = &term.waiting else {
            term.shown = None;
            return None;
        };
        let due = match &term.shown {
            Some((shown, _)) if shown.kind == wait.kind && shown.message == wait.message => return None,
            Some((_, since)) => (*since + MESSAGE_INTERVAL).max(*from),
            None => *from,
        };
        if now < due {
            return Some(due);
        }
        term.shown = Some((wait.clone(), now));
        None
    }

    pub fn need(&mut self, id: &GroupId, profiles: &[Profile]) -> Need {
        let Some(profile) = self.owner(id.dialect, profiles) else { return Need::Nothing };
        let group = self.observed.object.to_json();
        let progress = self.progress(id.dialect, &group);
        self.was_preempted &= progress.bound < progress.minimum;
        let phase = group["status"]["phase"].as_str().unwrap_or_default();
        if id.dialect == Dialect::Volcano && progress.needs_finished(phase) {
            let was_asked = matches!(std::mem::replace(&mut self.search, Search::Asked), Search::Asked);
            return if was_asked { Need::Nothing } else { Need::Search(self.mark(id)) };
        }
        let is_current = self.term.outdated_version.as_ref() != Some(&self.observed.version);
        let status = status::changes(id.dialect, &group, &progress).filter(|_| is_current);
        let notice = self.notice(&id.key, &progress);
        if status.is_none() && notice.is_none() {
            return Need::Nothing;
        }
        Need::Write(Write {
            id: id.clone(),
            api_version: group["apiVersion"].as_str().unwrap_or_default().to_owned(),
            uid: self.observed.object.uid().to_owned(),
            version: self.observed.version.clone(),
            profile,
            status,
            notice,
        })
    }

    /// The one that its pods have, or else the usual one.
    fn mark(&self, id: &GroupId) -> Mark {
        let pod = self.members.values().map(|member| &member.pod).chain(&self.last_member).next();
        let mark = id.dialect.marks(&id.key).min_by_key(|mark| !pod.is_some_and(|pod| mark.is_on(pod)));
        mark.expect("each dialect has a mark")
    }

    /// The profile whose group this is, if it is ours.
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
            // Its last pods have only just gone, and what became of them is still to be told.
            (_, Some(pod)) if self.departed > 0 => ours(&pod.pod().scheduler_name),
            (_, Some(_)) => unclaimed(),
        }
    }

    fn progress(&self, dialect: Dialect, group: &Value) -> Progress {
        let minimum = group.pointer(dialect.minimum_pointer()).and_then(Value::as_u64).unwrap_or(1);
        let mut progress = Progress {
            minimum: usize::try_from(minimum).unwrap_or(usize::MAX).max(1),
            departed: self.departed,
            finished: if let Search::Done { finished, .. } = self.search { Some(finished) } else { None },
            waiting: self.term.shown.as_ref().map(|(wait, _)| wait.clone()),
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

    /// A new leader says nothing of the groups that an earlier one has placed.
    fn notice(&self, key: &Key, progress: &Progress) -> Option<Notice> {
        let notice = match &progress.waiting {
            _ if progress.is_placed() && !self.term.has_placed => return None,
            _ if progress.is_placed() => Notice { told: Told::Placed, message: format!("gang {key} is placed") },
            Some(GangWait { message, .. }) => {
                Notice { told: Told::Waiting(digest_of_reasons(message)), message: message.clone() }
            }
            None => return None,
        };
        (self.term.told != Some(notice.told)).then_some(notice)
    }
}
