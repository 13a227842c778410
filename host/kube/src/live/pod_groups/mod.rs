//! Keeps the status of our PodGroups true, and posts Events about them. No placement waits for any of this.
//!
//! ```text
//! watches, reports -> Roster: a group has changed -> Agenda -> Tracked::need -> a Write, or a search for finished pods
//! ```
//!
//! Every replica keeps the roster, and only the leader has an agenda.

mod agenda;
mod id;
mod roster;
mod status;
mod tracked;
mod write;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::task::{JoinError, JoinSet};
use wasched_cluster::{Cluster, Key};
use wasched_driver::{Report, WatchEvent};
use wasched_engine::Profile;

use self::agenda::Agenda;
use self::id::GroupId;
use self::roster::Roster;
use self::tracked::Need;
use self::write::Written;
use super::pod_search::PodSearch;
use crate::api::Api;
use crate::dialect::Dialect;
use crate::finished::Phases;

/// A gang's pods come, and are bound, in a burst. One look after this time serves for many of them.
const GATHERING_TIME: Duration = Duration::from_millis(200);
/// Then pods get a turn.
const MAX_GROUPS_AT_ONCE: usize = 64;
/// Failed writes get one line in the log in this time, for each dialect.
const WARNING_INTERVAL: Duration = Duration::from_secs(300);

pub struct PodGroups {
    roster: Roster,
    search: PodSearch,
    leader: Option<Leader>,
    last_warnings: HashMap<Dialect, Instant>,
}

/// Dropping it ends its requests.
struct Leader {
    api: Api,
    identity: Arc<str>,
    agenda: Agenda,
    writes: JoinSet<Written>,
}

impl PodGroups {
    /// `api` is for reading.
    pub fn new(api: Api) -> Self {
        let search = PodSearch::new(api, Phases::SucceededOrFailed);
        Self { roster: Roster::default(), search, leader: None, last_warnings: HashMap::default() }
    }

    /// `api` must refuse requests once the lease is lost. `identity` is what Events name as their reporter.
    pub fn lead(&mut self, api: Api, identity: Arc<str>) {
        self.leader = Some(Leader { api, identity, agenda: Agenda::default(), writes: JoinSet::new() });
        self.roster.begin_term();
    }

    pub fn stand_by(&mut self) {
        self.leader = None;
    }

    /// `cluster` does not show the event yet.
    pub fn observe(&mut self, event: &WatchEvent, cluster: &Cluster) {
        self.roster.observe(event, cluster);
    }

    pub fn note(&mut self, report: &Report) {
        self.roster.note(report);
    }

    /// Starts the requests that are due. Returns when to be called again, unless [`changed`](Self::changed) tells.
    ///
    /// Unless the watches are synced, nothing is written: a group could seem to have no pods.
    pub fn advance(&mut self, profiles: &[Profile], is_synced: bool, now: Instant) -> Option<Instant> {
        while let Some(ended) = self.leader.as_mut().and_then(|leader| leader.writes.try_join_next()) {
            self.end_write(ended);
        }
        for (mark, pods) in self.search.advance(now) {
            // If it was asked for again, a member has left since this list began.
            if !self.search.is_asked(&mark) {
                let id = GroupId { dialect: Dialect::Volcano, key: Key::new(&mark.namespace, &mark.value) };
                self.roster.change(id, |group| group.note_finished(&pods));
            }
        }
        let changed = self.roster.take_changed();
        let Leader { api, identity, agenda, writes } = self.leader.as_mut()?;
        for id in changed {
            match self.roster.get_mut(&id) {
                Some(_) => agenda.add(&id, now + GATHERING_TIME),
                None => agenda.forget(&id),
            }
        }
        if !is_synced {
            return None;
        }
        for _ in 0..MAX_GROUPS_AT_ONCE {
            let Some(id) = agenda.take(now) else { break };
            let Some(group) = self.roster.get_mut(&id) else { continue };
            group.update_message(now).into_iter().for_each(|due| agenda.add(&id, due));
            match group.need(&id, profiles) {
                Need::Nothing => {}
                Need::Search(mark) => self.search.ask(mark, now),
                Need::Write(write) => {
                    agenda.begin_write(id, now);
                    writes.spawn(write.make(api.clone(), identity.clone()));
                }
            }
        }
        agenda.next_due().into_iter().chain(self.search.next_start()).min()
    }

    /// Waits for a request to end. Nothing is lost if this is cancelled.
    pub async fn changed(&mut self) {
        let next_write = async { self.leader.as_mut()?.writes.join_next().await };
        tokio::select! {
            Some(ended) = next_write => self.end_write(ended),
            () = self.search.changed() => {}
        }
    }

    fn end_write(&mut self, ended: Result<Written, JoinError>) {
        let Written { write, status, event } = ended.expect("writes neither panic nor are aborted one by one");
        let Some(Leader { agenda, .. }) = &mut self.leader else { return };
        let now = Instant::now();
        agenda.end_write(&write.id, status.is_err(), now);
        match self.roster.get_mut(&write.id) {
            Some(group) if group.observed.object.uid() == write.uid => {
                if matches!(status, Ok(true)) {
                    group.term.outdated_version = Some(write.version);
                }
                // An Event has had its tries, and is dropped as one about a pod would be.
                group.term.told = write.notice.map(|notice| notice.told).or(group.term.told);
            }
            Some(_) => {}
            None => agenda.forget(&write.id),
        }
        let GroupId { dialect, key } = write.id;
        if let Some(error) = status.err().or(event.err())
            && self.last_warnings.get(&dialect).is_none_or(|last| now >= *last + WARNING_INTERVAL)
        {
            self.last_warnings.insert(dialect, now);
            tracing::warn!(kind = dialect.kind(), group = %key, %error, "cannot write a PodGroup's status or Event");
        }
    }
}
