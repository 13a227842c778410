//! All that a recording has about the pods of one name.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::error::RecordingError;
use super::recording::{Place, Recording};
use crate::format::{Decision, Entry, Event, PodId};

/// One cycle for a pod, and what came of it.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// Seconds since 1970.
    pub time: i64,
    /// What the cycle concluded.
    pub decision: Decision,
    /// When the pod was seen on the node that it was given here.
    pub bound: Option<i64>,
    /// Why that placement came to nothing.
    pub undone: Option<String>,
    pub(crate) place: Place,
}

/// A pod's end by preemption.
#[derive(Clone, Debug)]
pub struct Eviction {
    /// The pod that it made room for.
    pub preemptor: PodId,
    /// When the API server deleted it. `None` if it was chosen, and the recording does not show that.
    pub deleted: Option<i64>,
    /// The preemptor's attempt that chose it, unless that is not in the recording.
    pub attempt: Option<Attempt>,
}

/// What became of one pod.
#[derive(Clone, Debug)]
pub struct History {
    /// The pod.
    pub pod: PodId,
    /// Oldest first. Empty if the pod was placed before the recording began.
    pub attempts: Vec<Attempt>,
    /// If it was chosen as a victim.
    pub eviction: Option<Eviction>,
    /// The times of its first and its last entry.
    pub span: (i64, i64),
    /// Of each pod that has chosen it as a victim, the last attempt that did. Only one of them gets to evict it.
    choices: HashMap<PodId, Attempt>,
}

/// What a recording has under a name.
pub struct Lookup {
    /// The recording that was searched.
    pub recording: Recording,
    /// Each pod that has had the name, oldest first. If none has, the last pod of a workload that has.
    pub histories: Vec<History>,
    /// Other pods whose names hold it, as `NAMESPACE/NAME`.
    pub similar: BTreeSet<String>,
}

/// Enough to suggest one.
const MAX_SIMILAR: usize = 1000;

impl Lookup {
    /// Entries after `until`, which is in seconds since 1970, do not count.
    pub fn find(
        directories: &[PathBuf],
        namespace: &str,
        name: &str,
        until: Option<i64>,
    ) -> Result<Self, RecordingError> {
        match Self::find_pods(directories, namespace, name, until)? {
            (lookup, Some(replica)) if lookup.histories.is_empty() => {
                Ok(Self::find_pods(directories, namespace, &replica.key().name, until)?.0)
            }
            (lookup, _) => Ok(lookup),
        }
    }

    /// Also returns the last pod of a workload that has the name.
    fn find_pods(
        directories: &[PathBuf],
        namespace: &str,
        name: &str,
        until: Option<i64>,
    ) -> Result<(Self, Option<PodId>), RecordingError> {
        let wanted = format!("{namespace}/{name}");
        let mut entries = Vec::new();
        let mut last_of_workload: Option<(i64, PodId)> = None;
        let mut similar = BTreeSet::new();
        let mut visit = |entry: Entry, place| {
            let Entry(time, event) = &entry;
            if until.is_some_and(|until| *time > until) {
                return;
            }
            if let Event::Decided(decision) = event {
                let is_of_workload = decision.workload.1 == name && *decision.pod.key().namespace == *namespace;
                if is_of_workload && last_of_workload.as_ref().is_none_or(|(last, _)| last <= time) {
                    last_of_workload = Some((*time, decision.pod.clone()));
                }
                similar.extend((similar.len() < MAX_SIMILAR).then(|| decision.pod.name.clone()));
            }
            if subjects(event).any(|pod| pod.name == wanted) {
                entries.push((entry, place));
            }
        };
        let recording = Recording::open_with(directories, Some(name), &mut visit)?;
        // Within a replica's recording they are in order already, even if its clock was set back.
        if directories.len() > 1 {
            entries.sort_by_key(|(Entry(time, _), _)| *time);
        }
        let mut histories = Vec::new();
        entries.into_iter().for_each(|(entry, place)| add(&mut histories, &wanted, entry, place));
        Ok((Self { recording, histories, similar }, last_of_workload.map(|(_, pod)| pod)))
    }
}

/// The pods whose histories an event belongs to.
fn subjects(event: &Event) -> impl Iterator<Item = &PodId> {
    let (own, victims) = match event {
        Event::Decided(decision) => (Some(&decision.pod), &decision.outcome.victims[..]),
        Event::Bound(pod) | Event::Undone(pod, _) | Event::Evicted(pod, _) => (Some(pod), &[][..]),
        _ => (None, &[][..]),
    };
    own.into_iter().chain(victims)
}

fn add(histories: &mut Vec<History>, wanted: &str, Entry(time, event): Entry, place: Place) {
    let Some(pod) = subjects(&event).find(|pod| pod.name == wanted).cloned() else { return };
    let index = histories.iter().rposition(|history| history.pod == pod).unwrap_or_else(|| {
        histories.push(History {
            pod: pod.clone(),
            attempts: Vec::new(),
            eviction: None,
            span: (time, time),
            choices: HashMap::new(),
        });
        histories.len() - 1
    });
    let history = &mut histories[index];
    history.span.1 = time;
    // A victim that is terminating is chosen and deleted again by later attempts, which did not cause that.
    let is_deleted = history.eviction.as_ref().is_some_and(|eviction| eviction.deleted.is_some());
    let placement = history.attempts.last_mut().filter(|last| last.decision.outcome.node.is_some());
    match event {
        Event::Decided(decision) => {
            let attempt = Attempt { time, decision: *decision, bound: None, undone: None, place };
            if attempt.decision.pod == pod {
                history.attempts.push(attempt);
            } else if !is_deleted {
                let preemptor = attempt.decision.pod.clone();
                history.choices.insert(preemptor.clone(), attempt.clone());
                history.eviction = Some(Eviction { preemptor, deleted: None, attempt: Some(attempt) });
            }
        }
        Event::Bound(_) => placement.into_iter().for_each(|attempt| attempt.bound = Some(time)),
        Event::Undone(_, why) => {
            placement.into_iter().for_each(|attempt| attempt.undone = Some(why.clone()));
            // A victim that was not bound yet loses only its place.
            history.eviction = None;
        }
        Event::Evicted(_, preemptor) if !is_deleted => {
            let attempt = history.choices.remove(&preemptor);
            history.eviction = Some(Eviction { preemptor, deleted: Some(time), attempt });
        }
        _ => {}
    }
}
