//! Finds the attempts and evictions of the pods that have had one name.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::error::RecordingError;
use super::recording::{EntryPosition, Recording};
use crate::format::{Decision, Entry, Event, PodId};

/// One cycle for a pod, and what became of its placement.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// When the cycle ran, in seconds since 1970.
    pub time: i64,
    /// What the cycle concluded.
    pub decision: Decision,
    /// When the pod was seen on the node that it was given here.
    pub bound: Option<i64>,
    /// The reason, if that placement was undone.
    pub undone: Option<String>,
    pub(crate) place: EntryPosition,
}

/// The preemption of a pod.
#[derive(Clone, Debug)]
pub struct Eviction {
    /// The pod that the victim made room for.
    pub preemptor: PodId,
    /// When the API server deleted the victim. `None` if the recording shows only that it was chosen.
    pub deleted: Option<i64>,
    /// The preemptor's attempt that chose the victim, if that is in the recording.
    pub attempt: Option<Attempt>,
}

/// What became of one pod.
#[derive(Clone, Debug)]
pub struct History {
    /// The pod.
    pub pod: PodId,
    /// The pod's attempts, oldest first. There are none if the pod was placed before the recording began.
    pub attempts: Vec<Attempt>,
    /// The eviction, if the pod was chosen as a victim.
    pub eviction: Option<Eviction>,
    /// The times of the pod's first and last entries in the journal.
    pub span: (i64, i64),
    /// For each preemptor that has chosen this pod as a victim, the last attempt that did. Only one of them evicts it.
    choices: HashMap<PodId, Attempt>,
}

/// The result of searching a recording for a name.
pub struct Lookup {
    /// The recording that was searched.
    pub recording: Recording,
    /// Each pod that has had the name, oldest first. If there is none, the last pod of the workload of that name.
    pub histories: Vec<History>,
    /// Pods whose entries contain the name, as `NAMESPACE/NAME`, to suggest when nothing matches.
    pub similar: BTreeSet<String>,
}

/// This many names are enough to find a suggestion among.
const MAX_SIMILAR: usize = 1000;

impl Lookup {
    /// Searches the recordings in `directories`. Entries after `until`, in seconds since 1970, are ignored.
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

    /// Searches for pods of this name. Also returns the last pod of the workload of this name, if there is one.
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
        // One replica's entries are in order already, and sorting would disturb that if its clock was set back.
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

fn add(histories: &mut Vec<History>, wanted: &str, Entry(time, event): Entry, place: EntryPosition) {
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
    // Later attempts may choose and delete a terminating victim again, but they did not cause its eviction.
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
        Event::Bound(_) => {
            if let Some(attempt) = placement {
                attempt.bound = Some(time);
            }
        }
        Event::Undone(_, why) => {
            if let Some(attempt) = placement {
                attempt.undone = Some(why);
            }
            // A victim that was not bound yet loses only its placement, and is not evicted.
            history.eviction = None;
        }
        Event::Evicted(_, preemptor) if !is_deleted => {
            // A gang's evictions are sent in the name of its first member, whichever member's decision chose the victim.
            let last_choice = history.eviction.take().and_then(|eviction| eviction.attempt);
            let choice_of_gang = last_choice.filter(|attempt| attempt.decision.gang.is_some());
            let attempt = history.choices.remove(&preemptor).or(choice_of_gang);
            history.eviction = Some(Eviction { preemptor, deleted: Some(time), attempt });
        }
        _ => {}
    }
}
