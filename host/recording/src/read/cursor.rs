//! Iterates over one segment's decisions, and rebuilds the cluster and the rules as they were at any of them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use wasched_cluster::{Cluster, Object, kind};

use super::error::RecordingError;
use super::history::Attempt;
use super::lines::{Lines, parse_entry};
use super::recording::Recording;
use super::rules::Rules;
use crate::format::frames::Stream;
use crate::format::{Decision, Entry, Event, objects};

/// A position in one segment.
pub struct Cursor {
    journal: Lines,
    /// A segment that is still being written is read as far as it went when the recording was opened.
    entries_left: u64,
    objects: Lines,
    writes: u64,
    pub(crate) cluster: Cluster,
    pub(crate) rules: Rules,
}

impl Cursor {
    /// Opens a cursor at the start of each segment that overlaps the time from `since` to `until`, oldest first.
    pub fn over(recording: &Recording, since: i64, until: i64) -> impl Iterator<Item = Result<Self, RecordingError>> {
        let wanted = recording.segments.iter().filter(move |segment| segment.end >= since && segment.start <= until);
        wanted.map(|segment| Self::open(&segment.path, segment.entries))
    }

    /// Opens a cursor that is positioned at this attempt.
    pub fn at(attempt: &Attempt) -> Result<Self, RecordingError> {
        let mut cursor = Self::open(&attempt.place.path, attempt.place.index)?;
        while cursor.next_decision()?.is_some() {}
        Ok(cursor)
    }

    fn open(path: &Path, entries: u64) -> Result<Self, RecordingError> {
        Ok(Self {
            journal: Lines::reopen(path, Stream::Journal)?,
            entries_left: entries,
            objects: Lines::reopen(path, Stream::Objects)?,
            writes: 0,
            cluster: Cluster::default(),
            rules: Rules::of_segment(path.to_owned()),
        })
    }

    /// Moves on to the next decision, and returns it with its time.
    pub fn next_decision(&mut self) -> Result<Option<(i64, Decision)>, RecordingError> {
        while self.entries_left > 0 {
            self.entries_left -= 1;
            let Some(line) = self.journal.next()? else { return Err(self.journal.error("it has been cut short")) };
            let Entry(time, event) = parse_entry(line, &self.rules.segment)?;
            let mut has_all_versions = true;
            match event {
                Event::Decided(decision) => return Ok(Some((time, *decision))),
                Event::Began { wasched, seed, .. } => {
                    self.rules.wasched = wasched;
                    self.rules.seed = seed;
                }
                Event::Version(version) => self.rules.add_version(*version),
                Event::Profiles(profiles) => has_all_versions = self.rules.set_profiles(profiles),
                Event::Policies(policies) => has_all_versions = self.rules.set_policies(policies),
                Event::Bound(_) | Event::Undone(..) | Event::Evicted(..) | Event::Idle | Event::Ended => {}
            }
            if !has_all_versions {
                return Err(self.journal.error("it is damaged: it names a version of a policy that it does not hold"));
            }
        }
        Ok(None)
    }

    /// The rules that were in force at the current decision.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Brings the cluster up to the current decision, and returns its pod. The cursor cannot be used after an error.
    pub fn pod(&mut self, decision: &Decision) -> Result<Arc<Object>, RecordingError> {
        // Only the last line about each object is parsed.
        let mut latest = BTreeMap::<Vec<u8>, Vec<u8>>::new();
        while self.writes < decision.writes {
            let Some(line) = self.objects.next()? else { return Err(self.journal.error("its objects are cut short")) };
            let (identity, rest) = objects::split(line);
            latest.insert(identity.to_vec(), rest.to_vec());
            self.writes += 1;
        }
        for (identity, rest) in latest {
            objects::apply(&identity, &rest, &mut self.cluster).map_err(|why| self.journal.error(why))?;
        }
        let pod = self.cluster.get(kind::POD, &decision.pod.key());
        let pod = pod.filter(|pod| pod.uid() == decision.pod.uid && pod.is_pending() && self.writes == decision.writes);
        pod.cloned().ok_or_else(|| {
            self.journal.error(format!("it is damaged: pod {} is not among its objects", decision.pod.name))
        })
    }
}
