//! Keeps the statuses of this scheduler's PodGroups up to date, and posts Events about them. No placement waits for
//! this.
//!
//! ```text
//! watches, reports -> GroupIndex -> WorkQueue -> GroupState::next_step -> a Write, or a search for finished pods
//! ```
//!
//! Every replica keeps the index, and only the leader has a queue.

mod group_state;
mod id;
mod index;
mod queue;
mod status;
mod write;

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::task::{JoinError, JoinSet};
use wasched_cluster::{Cluster, Key};
use wasched_driver::{Report, WatchEvent};
use wasched_engine::Profile;

use self::group_state::NextStep;
use self::id::GroupId;
use self::index::GroupIndex;
use self::queue::WorkQueue;
use self::write::WriteResult;
use super::pod_search::PodSearch;
use crate::api::Api;
use crate::dialect::Dialect;
use crate::finished::Phases;

/// A gang's pods are created and bound in bursts. Waiting this long lets one write cover many of them.
const DEBOUNCE_DELAY: Duration = Duration::from_millis(200);
/// After this many groups the loop goes back to scheduling pods.
const MAX_GROUPS_AT_ONCE: usize = 64;
/// Failed writes get one line in the log in this time, for each dialect.
const WARNING_INTERVAL: Duration = Duration::from_secs(300);

pub struct PodGroups {
    index: GroupIndex,
    search: PodSearch,
    leader: Option<Leader>,
    last_warnings: HashMap<Dialect, Instant>,
}

/// The state that only the leader has. Dropping it cancels its requests.
struct Leader {
    api: Api,
    identity: Arc<str>,
    queue: WorkQueue,
    writes: JoinSet<WriteResult>,
}

impl PodGroups {
    /// `api` is used only to list finished pods.
    pub fn new(api: Api) -> Self {
        let search = PodSearch::new(api, Phases::SucceededOrFailed);
        Self { index: GroupIndex::default(), search, leader: None, last_warnings: HashMap::default() }
    }

    /// Starts writing. `api` must refuse requests once the lease is lost. `identity` is the `reportingInstance` of
    /// Events.
    pub fn lead(&mut self, api: Api, identity: Arc<str>) {
        self.leader = Some(Leader { api, identity, queue: WorkQueue::default(), writes: JoinSet::new() });
        self.index.reset_leader_state();
    }

    pub fn stand_by(&mut self) {
        self.leader = None;
    }

    /// Call this before `event` is applied to `cluster`.
    pub fn observe(&mut self, event: &WatchEvent, cluster: &Cluster) {
        self.index.observe(event, cluster);
    }

    pub fn note(&mut self, report: &Report) {
        self.index.note(report);
    }

    /// Starts the requests that are due. Returns when to call it again. Also call it when [`changed`](Self::changed)
    /// ends.
    ///
    /// Unless the watches are synced, nothing is written: a group could seem to have no pods.
    pub fn advance(&mut self, profiles: &[Profile], is_synced: bool, now: Instant) -> Option<Instant> {
        while let Some(ended) = self.leader.as_mut().and_then(|leader| leader.writes.try_join_next()) {
            self.end_write(ended);
        }
        for (mark, pods) in self.search.advance(now) {
            // If another search is pending, a member has left since this one began, so the result is out of date.
            if !self.search.is_asked(&mark) {
                let id = GroupId { dialect: Dialect::Volcano, key: Key::new(&mark.namespace, &mark.value) };
                self.index.change(id, |group| group.note_finished(&pods));
            }
        }
        let changed = self.index.take_changed();
        let Leader { api, identity, queue, writes } = self.leader.as_mut()?;
        for id in changed {
            match self.index.get_mut(&id) {
                Some(_) => queue.add(&id, now + DEBOUNCE_DELAY),
                None => queue.forget(&id),
            }
        }
        if !is_synced {
            return None;
        }
        for _ in 0..MAX_GROUPS_AT_ONCE {
            let Some(id) = queue.take(now) else { break };
            let Some(group) = self.index.get_mut(&id) else { continue };
            if let Some(due) = group.update_message(now) {
                queue.add(&id, due);
            }
            match group.next_step(&id, profiles) {
                NextStep::Nothing => {}
                NextStep::Search(mark) => self.search.ask(mark, now),
                NextStep::Write(write) => {
                    queue.begin_write(id, now);
                    writes.spawn(write.make(api.clone(), identity.clone()));
                }
            }
        }
        queue.next_due().into_iter().chain(self.search.next_start()).min()
    }

    /// Waits for a request to end. This is cancel safe.
    pub async fn changed(&mut self) {
        let next_write = async { self.leader.as_mut()?.writes.join_next().await };
        tokio::select! {
            Some(ended) = next_write => self.end_write(ended),
            () = self.search.changed() => {}
        }
    }

    fn end_write(&mut self, ended: Result<WriteResult, JoinError>) {
        let WriteResult { write, status, event } = ended.expect("writes neither panic nor are aborted one by one");
        let Some(Leader { queue, .. }) = &mut self.leader else { return };
        let now = Instant::now();
        queue.end_write(&write.id, status.is_err(), now);
        match self.index.get_mut(&write.id) {
            Some(group) if group.observed.object.uid() == write.uid => {
                if matches!(status, Ok(true)) {
                    group.leader_state.outdated_version = Some(write.version);
                }
                // An Event that failed has used up its retries, so it is dropped, as an Event about a pod would be.
                group.leader_state.last_event =
                    write.new_event.map(|new_event| new_event.kind).or(group.leader_state.last_event);
            }
            Some(_) => {}
            None => queue.forget(&write.id),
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
