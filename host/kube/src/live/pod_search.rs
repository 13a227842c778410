//! Lists gangs' finished pods in the background. One list runs at a time, and serves all due gangs of one namespace.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::task::{JoinError, JoinSet};
use wasched_cluster::Mark;
use wasched_driver::Observed;

use crate::api::{Api, ApiError};
use crate::finished::{self, Phases};

/// A list may make the API server read all pods of a namespace, so one gang causes no more than one in this time.
const MIN_INTERVAL: Duration = Duration::from_secs(3);
/// The limit is needed because each pod is compared with each mark, on the scheduling thread.
const MAX_MARKS_PER_LIST: usize = 100;

type Ended = (Vec<Mark>, Result<Vec<Observed>, ApiError>);

pub struct PodSearch {
    api: Api,
    phases: Phases,
    /// The marks that wait for a list, each with its earliest start.
    due: BTreeMap<Mark, Instant>,
    /// A lower bound on the times in `due`.
    earliest: Option<Instant>,
    /// When each mark's last list ended, if that was within [`MIN_INTERVAL`].
    recent: HashMap<Mark, Instant>,
    list: JoinSet<Ended>,
    found: Vec<(Mark, Vec<Observed>)>,
    is_failing: bool,
}

impl PodSearch {
    pub fn new(api: Api, phases: Phases) -> Self {
        Self {
            api,
            phases,
            due: BTreeMap::new(),
            earliest: None,
            recent: HashMap::default(),
            list: JoinSet::new(),
            found: Vec::new(),
            is_failing: false,
        }
    }

    /// Asks for a list that begins at `due` or later, unless one is pending already. A list that fails is repeated.
    pub fn ask(&mut self, mark: Mark, due: Instant) {
        let due = self.recent.get(&mark).map_or(due, |ended| due.max(*ended + MIN_INTERVAL));
        self.due.entry(mark).or_insert(due);
        self.earliest = Some(self.earliest.map_or(due, |earliest| earliest.min(due)));
    }

    /// Whether a list for `mark` is pending and has not begun.
    pub fn is_asked(&self, mark: &Mark) -> bool {
        self.due.contains_key(mark)
    }

    /// Cancels a pending list. A list that has begun still gives its result.
    pub fn cancel(&mut self, mark: &Mark) {
        self.due.remove(mark);
    }

    /// Starts a list if one is due, and returns what has been found for each mark since the last call.
    pub fn advance(&mut self, now: Instant) -> Vec<(Mark, Vec<Observed>)> {
        if let Some(ended) = self.list.try_join_next() {
            self.end_list(ended);
        }
        if self.next_start().is_some_and(|start| start <= now) {
            self.start_list(now);
        }
        std::mem::take(&mut self.found)
    }

    /// When to call [`advance`](Self::advance) at the latest. Also call it when [`changed`](Self::changed) ends.
    pub fn next_start(&self) -> Option<Instant> {
        self.earliest.filter(|_| self.list.is_empty())
    }

    /// Waits for a list to end. This is cancel safe.
    pub async fn changed(&mut self) {
        match self.list.join_next().await {
            Some(ended) => self.end_list(ended),
            None => std::future::pending().await,
        }
    }

    fn start_list(&mut self, now: Instant) {
        let first = self.due.iter().filter(|(_, due)| **due <= now).min_by_key(|(_, due)| **due);
        if let Some(namespace) = first.map(|(mark, _)| mark.namespace.clone()) {
            let ready = self.due.extract_if(.., |mark, due| mark.namespace == namespace && *due <= now);
            let marks = Vec::from_iter(ready.take(MAX_MARKS_PER_LIST).map(|(mark, _)| mark));
            let api = self.api.clone();
            let phases = self.phases;
            self.list.spawn(async move {
                let pods = finished::with_marks(&api, phases, &marks).await;
                (marks, pods)
            });
        }
        self.earliest = self.due.values().min().copied();
    }

    fn end_list(&mut self, ended: Result<Ended, JoinError>) {
        let (marks, result) = ended.expect("a list neither panics nor is aborted by itself");
        let now = Instant::now();
        self.recent.retain(|_, ended| now < *ended + MIN_INTERVAL);
        self.recent.extend(marks.iter().map(|mark| (mark.clone(), now)));
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        for mark in marks {
            let is_asked_again = self.due.remove(&mark).is_some();
            if is_asked_again || result.is_err() {
                self.ask(mark.clone(), now);
            }
            if let Ok(pods) = &result {
                let own = pods.iter().filter(|pod| mark.is_on(&pod.object)).cloned().collect();
                self.found.push((mark, own));
            }
        }
        if let Some(error) = result.err().filter(|_| !was_failing) {
            tracing::warn!(%error, "cannot list the finished members of a gang; trying again");
        }
    }
}
