//! `explain --recording`: what became of one pod, from its first attempt to its eviction.

use std::path::PathBuf;

use serde::Serialize;
use wasched_manifests::closest;
use wasched_recording::{Attempt, Components, Eviction, History, Lookup};

use super::past_decision::{PastDecision, ShownOutcome};
use crate::failure::bad_input;
use crate::output::{Table, count, paragraph, time};
use crate::recording::{ShownGap, overlaps, report_gaps, with_span};
use crate::rules::sandbox;

/// Of a pod that was tried again and again, or a name that many pods have had, the last few.
const MOST_LISTED: usize = 10;

pub struct Question<'a> {
    pub directories: &'a [PathBuf],
    pub namespace: &'a str,
    /// A pod's, or a workload's.
    pub name: &'a str,
    /// Seconds since 1970.
    pub until: Option<i64>,
    /// The value of `--trace`.
    pub traced: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Answer {
    /// Only where there is no decision to name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<String>,
    uid: String,
    /// The pod's last.
    #[serde(flatten)]
    decision: Option<PastDecision>,
    attempts: Vec<ShownAttempt>,
    evicted: Option<Evicted>,
    /// Pods that had its name before it, oldest first.
    earlier: Vec<Namesake>,
    /// The last second of which the recording knows.
    recorded_until: String,
    gaps: Vec<ShownGap>,
    #[serde(skip)]
    name: String,
}

#[derive(Serialize)]
struct ShownAttempt {
    time: String,
    #[serde(flatten)]
    outcome: ShownOutcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    undone: Option<String>,
}

#[derive(Serialize)]
struct Evicted {
    /// The pod that it made room for.
    by: String,
    node: Option<String>,
    /// When it was deleted. `None` if it was chosen, and the recording does not show that.
    time: Option<String>,
    /// The one in which it was chosen.
    decision: Option<PastDecision>,
}

#[derive(Serialize)]
struct Namesake {
    uid: String,
    /// The last that the recording has of it.
    time: String,
    what: String,
}

impl Question<'_> {
    pub fn answer(&self) -> anyhow::Result<Answer> {
        let lookup = Lookup::find(self.directories, self.namespace, self.name, self.until).map_err(bad_input)?;
        let Some((history, earlier)) = lookup.histories.split_last() else { return Err(self.not_found(&lookup)) };
        let until = self.until.unwrap_or(i64::MAX);
        let is_evicted = history.eviction.as_ref().is_some_and(|eviction| eviction.deleted.is_some());
        let is_over = is_evicted || history.attempts.last().is_some_and(|last| last.bound.is_some());
        let (first_entry, last_entry) = history.span;
        let gaps = lookup.recording.gaps().iter();
        // The pod's last attempt may be among what cannot be read.
        if let Some(damage) =
            gaps.clone().find(|gap| gap.is_damage && overlaps(gap, last_entry, until.saturating_sub(1)) && !is_over)
        {
            let name = &history.pod.name;
            return Err(bad_input(format!(
                "{damage}\n{name} had no node by then; --at {} explains what came before",
                time(last_entry)
            )));
        }
        let gaps = report_gaps(gaps.filter(|gap| gap.is_damage || overlaps(gap, first_entry, until)));

        let mut components = Components::new(sandbox()?.clone());
        let mut replay = |attempt: &Attempt| PastDecision::replay(attempt, &mut components, self.traced);
        let decision = history.attempts.last().map(&mut replay).transpose()?;
        let evicted = |Eviction { preemptor, deleted, attempt }: &Eviction| {
            anyhow::Ok(Evicted {
                by: preemptor.name.clone(),
                node: attempt.as_ref().and_then(|attempt| attempt.decision.outcome.nominated.clone()),
                time: deleted.map(time),
                decision: attempt.as_ref().map(replay).transpose()?,
            })
        };
        let attempt = |attempt: &Attempt| ShownAttempt {
            time: time(attempt.time),
            outcome: ShownOutcome::of(&attempt.decision.outcome),
            undone: attempt.undone.clone(),
        };
        Ok(Answer {
            pod: decision.is_none().then(|| history.pod.name.clone()),
            uid: history.pod.uid.clone(),
            decision,
            attempts: history.attempts.iter().map(attempt).collect(),
            evicted: history.eviction.as_ref().map(evicted).transpose()?,
            earlier: earlier.iter().map(namesake).collect(),
            recorded_until: time(lookup.recording.span().1.min(until)),
            gaps,
            name: history.pod.name.clone(),
        })
    }

    fn not_found(&self, Lookup { recording, similar, .. }: &Lookup) -> anyhow::Error {
        report_gaps(recording.gaps());
        let wanted = format!("{}/{}", self.namespace, self.name);
        let known = || similar.iter().map(String::as_str);
        let elsewhere = known().find(|known| known.split_once('/').is_some_and(|(_, name)| name == self.name));
        let hint = elsewhere.or_else(|| closest(&wanted, known())).map(|known| format!("; did you mean {known}?"));
        let before = self.until.map(|until| format!(" up to {}", time(until))).unwrap_or_default();
        bad_input(format!(
            "{} has nothing about a pod or workload {wanted}{before}{}",
            with_span(recording),
            hint.unwrap_or_default()
        ))
    }
}

fn namesake(History { pod, attempts, eviction, span, .. }: &History) -> Namesake {
    let evicted = eviction.as_ref().filter(|eviction| eviction.deleted.is_some());
    let evicted = evicted.map(|eviction| format!("evicted to make room for {}", eviction.preemptor.name));
    let decided = || attempts.last().map(|last| ShownOutcome::of(&last.decision.outcome).text());
    Namesake { uid: pod.uid.clone(), time: time(span.1), what: evicted.or_else(decided).unwrap_or("seen".into()) }
}

impl Answer {
    /// Unless `all` is set, long lists are cut short.
    pub fn text(&self, all: bool) -> String {
        let name = &self.name;
        let mut parts = Vec::new();
        if let Some(Evicted { by, node, time, decision }) = &self.evicted {
            let from = node.as_ref().map(|node| format!(" from {node}")).unwrap_or_default();
            parts.push(paragraph([match time {
                Some(time) => format!("At {time}, {name} was evicted{from} to make room for {by}."),
                None => format!("{name} was chosen for eviction{from} to make room for {by}; the recording does not show it deleted."),
            }]));
            parts.extend(decision.iter().flat_map(|decision| decision.paragraphs(all)));
        }
        match &self.decision {
            Some(decision) => parts.extend(decision.paragraphs(all)),
            None => parts.push(paragraph([format!("The recording has no decision about {name} itself.")])),
        }
        let skipped = |length: usize| if all { 0 } else { length.saturating_sub(MOST_LISTED) };
        if self.attempts.len() > 1 {
            let mut table = Table::new([">ATTEMPT", "TIME", "OUTCOME"]);
            for (index, ShownAttempt { time, outcome, undone }) in
                self.attempts.iter().enumerate().skip(skipped(self.attempts.len()))
            {
                let undone = undone.as_ref().map(|why| format!(", and undone: {why}")).unwrap_or_default();
                table.row([(index + 1).to_string(), time.clone(), outcome.text() + &undone]);
            }
            let rest = if skipped(self.attempts.len()) > 0 { ", and --all lists them all" } else { "" };
            parts.push(format!("{table}--at TIME explains an earlier attempt{rest}.\n"));
        }
        if !self.earlier.is_empty() {
            let title =
                format!("{} had this name before; --at TIME explains one.", count(self.earlier.len(), "other pod"));
            let lines = self
                .earlier
                .iter()
                .skip(skipped(self.earlier.len()))
                .map(|Namesake { time, what, .. }| format!("  {time}: {what}"));
            parts.push(paragraph([title].into_iter().chain(lines)));
        }
        // A recording may have stopped long ago, and another pod may have had the name since.
        parts.push(format!("Nothing more about it is recorded up to {}.\n", self.recorded_until));
        parts.join("\n")
    }
}
