//! Scans the segments of one or more directories, sorts them by time, and finds the gaps between them.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use super::error::RecordingError;
use super::lines::{Lines, OpenError, parse_entry};
use crate::format::frames::Stream;
use crate::format::names::{self, Name};
use crate::format::{Entry, Event};

/// What a recording held when it was opened.
pub struct Recording {
    /// The segments whose first entry can be read, oldest first.
    pub(crate) segments: Vec<Segment>,
    gaps: Vec<Gap>,
    policy_names: BTreeSet<String>,
}

pub(crate) struct Segment {
    pub path: PathBuf,
    /// The index of the segment's directory, and the segment's number there.
    place: (usize, u64),
    pub start: i64,
    pub end: i64,
    /// How many entries can be read.
    pub entries: u64,
    /// The reason that the segment gives for the gap before it, if there is one.
    gap: Option<String>,
    /// The segments right before it in its directory are missing or cannot be read.
    follows_damage: bool,
    is_ended: bool,
    damage: Option<RecordingError>,
}

/// A time of which a recording has no decisions, although some may have been made. Times are in seconds since 1970.
#[derive(Clone, Debug)]
pub struct Gap {
    /// The start of the gap, or `None` if nothing before it can be read.
    pub from: Option<i64>,
    /// The end of the gap, or `None` if nothing after it can be read.
    pub to: Option<i64>,
    /// The reason, as one clause.
    pub why: String,
    /// The decisions were recorded, and a file has been damaged or removed since.
    pub is_damage: bool,
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let time = |second, otherwise: &str| match second {
            Some(second) => jiff::Timestamp::from_second(second).unwrap_or_default().to_string(),
            None => otherwise.to_owned(),
        };
        let from = time(self.from, "its start");
        write!(formatter, "the recording has a gap from {from} to {}: {}", time(self.to, "its end"), self.why)
    }
}

/// Where an entry is: its segment's file, and how many entries come before it there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EntryPosition {
    pub path: PathBuf,
    pub index: u64,
}

impl Recording {
    /// Reads every journal once. Each directory is one replica's.
    pub fn open(directories: &[PathBuf]) -> Result<Self, RecordingError> {
        Self::open_with(directories, None, &mut |_, _| {})
    }

    /// As [`open`](Self::open), and calls `visit` for every entry whose line contains `word`, segment by segment.
    pub(crate) fn open_with(
        directories: &[PathBuf],
        word: Option<&str>,
        visit: &mut dyn FnMut(Entry, EntryPosition),
    ) -> Result<Self, RecordingError> {
        let mut recording = Self { segments: Vec::new(), gaps: Vec::new(), policy_names: BTreeSet::new() };
        let mut seen = BTreeSet::new();
        for (index, directory) in directories.iter().enumerate() {
            if seen.insert(directory.canonicalize().unwrap_or_else(|_| directory.clone())) {
                recording.read_directory(index, directory, word, visit)?;
            }
        }
        recording.segments.sort_by_key(|segment| (segment.start, segment.place));
        let between = recording.segments.windows(2).filter_map(|pair| gap_between(&pair[0], &pair[1]));
        let at_end =
            recording.segments.last().and_then(|last| Some(damage(Some(last.end), None, last.damage.as_ref()?)));
        recording.gaps.extend(between.chain(at_end));
        recording.gaps.sort_by_key(|gap| gap.from);
        Ok(recording)
    }

    /// The times of the first and the last entry.
    pub fn span(&self) -> (i64, i64) {
        let start = self.segments.first().map(|first| first.start);
        (start.unwrap_or_default(), self.segments.iter().map(|segment| segment.end).max().unwrap_or_default())
    }

    /// The gaps, oldest first.
    pub fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    /// The names of all policies that were ever in force, including the profiles' plugins.
    pub fn policy_names(&self) -> &BTreeSet<String> {
        &self.policy_names
    }

    fn read_directory(
        &mut self,
        index: usize,
        directory: &Path,
        word: Option<&str>,
        visit: &mut dyn FnMut(Entry, EntryPosition),
    ) -> Result<(), RecordingError> {
        let first = self.segments.len();
        // The errors of the unreadable segments since the last readable one.
        let mut unreadable = Vec::new();
        let mut previous = None;
        for number in segment_numbers(directory)? {
            let path = directory.join(names::segment(number));
            if previous.replace(number).is_some_and(|previous| previous + 1 != number) {
                unreadable.push(RecordingError::new(&path, "the segment before it is missing"));
            }
            let read = Lines::open(&path, Stream::Journal);
            match read.and_then(|lines| self.read_segment(lines, path, (index, number), word, visit)) {
                Ok(mut segment) => {
                    let from = self.segments[first..].last().map(|earlier| earlier.end);
                    if from.is_none() {
                        segment
                            .gap
                            .get_or_insert_with(|| "a replica's oldest segments have made room for newer".into());
                    }
                    segment.follows_damage = !unreadable.is_empty();
                    self.gaps.extend(unreadable.drain(..).map(|error| damage(from, Some(segment.start), &error)));
                    self.segments.push(segment);
                }
                Err(OpenError::Absent) => {}
                Err(OpenError::Damaged(error)) => unreadable.push(error),
                Err(OpenError::Refused(error)) => return Err(error),
            }
        }
        let Some(last) = self.segments[first..].last() else {
            let empty = || RecordingError::new(directory, "it holds no recording; only a replica that has led has one");
            return Err(unreadable.pop().unwrap_or_else(empty));
        };
        self.gaps.extend(unreadable.iter().map(|error| damage(Some(last.end), None, error)));
        Ok(())
    }

    fn read_segment(
        &mut self,
        mut lines: Lines,
        path: PathBuf,
        place: (usize, u64),
        word: Option<&str>,
        visit: &mut dyn FnMut(Entry, EntryPosition),
    ) -> Result<Segment, OpenError> {
        let first = lines.next().map_err(OpenError::Damaged)?.ok_or(OpenError::Absent)?;
        let Entry(start, Event::Began { gap, .. }) = parse_entry(first, &path).map_err(OpenError::Damaged)? else {
            return Err(OpenError::Damaged(lines.error("its journal has no beginning")));
        };
        let mut segment = Segment {
            path,
            place,
            start,
            end: start,
            entries: 1,
            gap,
            follows_damage: false,
            is_ended: false,
            damage: None,
        };
        let word = word.map(memchr::memmem::Finder::new);
        let mut read_rest = || {
            while let Some(line) = lines.next()? {
                let (time, event) =
                    split_entry(line).ok_or_else(|| RecordingError::new(&segment.path, "an entry has no time"))?;
                if event.starts_with(br#"{"version""#)
                    && let Entry(_, Event::Version(version)) = parse_entry(line, &segment.path)?
                {
                    self.policy_names.insert(version.name);
                } else if word.as_ref().is_some_and(|word| word.find(line).is_some()) {
                    visit(
                        parse_entry(line, &segment.path)?,
                        EntryPosition { path: segment.path.clone(), index: segment.entries },
                    );
                }
                segment.end = segment.end.max(time);
                segment.entries += 1;
                segment.is_ended = event.starts_with(br#""ended""#);
            }
            Ok(())
        };
        segment.damage = read_rest().err();
        Ok(segment)
    }
}

/// Splits a line into its time and the text of its event. Parsing every entry would make a scan several times slower.
fn split_entry(line: &[u8]) -> Option<(i64, &[u8])> {
    let comma = memchr::memchr(b',', line)?;
    Some((str::from_utf8(line.get(1..comma)?).ok()?.parse().ok()?, &line[comma + 1..]))
}

fn segment_numbers(directory: &Path) -> Result<BTreeSet<u64>, RecordingError> {
    let unlisted = |error| RecordingError::new(directory, format!("cannot list the recording's directory: {error}"));
    let mut numbers = BTreeSet::new();
    for file in std::fs::read_dir(directory).map_err(unlisted)? {
        if let Some(Name::Segment(number)) = file.map_err(unlisted)?.file_name().to_str().and_then(Name::parse) {
            numbers.insert(number);
        }
    }
    Ok(numbers)
}

fn damage(from: Option<i64>, to: Option<i64>, error: &RecordingError) -> Gap {
    Gap { from, to, why: error.to_string(), is_damage: true }
}

fn gap_between(earlier: &Segment, later: &Segment) -> Option<Gap> {
    let from = Some(earlier.end);
    let to = Some(later.start);
    let (directory, number) = earlier.place;
    let error = match (&earlier.damage, &later.gap) {
        (Some(error), _) => error.clone(),
        (None, _) if later.follows_damage => return None,
        (None, Some(why)) => return Some(Gap { from, to, why: why.clone(), is_damage: false }),
        // Two replicas were recording at once, which happens until the old leader learns that it has lost its lease.
        (None, None) if later.place.0 != directory => return None,
        (None, None) if later.place.1 != number + 1 => {
            RecordingError::new(&later.path, "the segment before it is empty")
        }
        (None, None) if !earlier.is_ended => RecordingError::new(&earlier.path, "it is cut short"),
        (None, None) => return None,
    };
    Some(damage(from, to, &error))
}
