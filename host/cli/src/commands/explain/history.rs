//! `explain --recording`: tells one pod's history, from its first attempt to its eviction.

use std::path::PathBuf;

use serde::Serialize;
use wasched_manifests::closest;
use wasched_recording::{Attempt, Components, Eviction, Gap, History, Lookup};

use super::past_decision::{PastDecision, ShownOutcome};
use crate::components::sandbox;
use crate::exit::bad_input;
use crate::output::{Table, count, paragraph, time};
use crate::recording::{ShownGap, overlaps, report_gaps, with_span};

/// How many of a pod's latest attempts, and of the earlier pods with its name, are listed without `--all`.
const MOST_LISTED: usize = 10;

/// The pod to look up, and the recording to look in.
pub struct HistoryQuery<'a> {
    pub directories: &'a [PathBuf],
    pub namespace: &'a str,
    /// The name of a pod or of a workload.
    pub name: &'a str,
    /// The value of `--at`, in seconds since 1970.
    pub until: Option<i64>,
    /// The value of `--trace`.
    pub traced: Option<&'a str>,
}

/// What the recording holds about one pod, in the form that is printed.
#[derive(Serialize)]
pub struct PodHistory {
    /// The pod's name. It is set only without a `decision`, which has a field of the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pod: Option<String>,
    uid: String,
    /// The last decision about the pod.
    #[serde(flatten)]
    decision: Option<PastDecision>,
    attempts: Vec<ShownAttempt>,
    evicted: Option<Evicted>,
    /// The pods that had the same name before this pod, oldest first.
    earlier: Vec<EarlierPod>,
    /// The last second that the recording covers.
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
    /// The preemptor.
    by: String,
    node: Option<String>,
    /// When the victim was deleted. `None` if the recording shows it chosen, but not deleted.
    time: Option<String>,
    /// The decision about the preemptor that chose this victim.
    decision: Option<PastDecision>,
}

#[derive(Serialize)]
struct EarlierPod {
    uid: String,
    /// The time of the recording's last entry about the pod.
    time: String,
    what: String,
}

impl HistoryQuery<'_> {
    pub fn look_up(&self) -> anyhow::Result<PodHistory> {
        let lookup = Lookup::find(self.directories, self.namespace, self.name, self.until).map_err(bad_input)?;
        let Some((history, earlier)) = lookup.histories.split_last() else { return Err(self.not_found(&lookup)) };
        let until = self.until.unwrap_or(i64::MAX);
        let is_evicted = history.eviction.as_ref().is_some_and(|eviction| eviction.deleted.is_some());
        let is_over = is_evicted || history.attempts.last().is_some_and(|last| last.bound.is_some());
        let (first_entry, last_entry) = history.span;
        let gaps = lookup.recording.gaps().iter();
        // The pod's last attempt may lie in a damaged part of the recording, and an earlier attempt must not pass for
        // the last.
        let may_hide_last_attempt = |gap: &&Gap| gap.is_damage && overlaps(gap, last_entry, until.saturating_sub(1));
        if !is_over && let Some(damage) = gaps.clone().find(may_hide_last_attempt) {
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
        Ok(PodHistory {
            pod: decision.is_none().then(|| history.pod.name.clone()),
            uid: history.pod.uid.clone(),
            decision,
            attempts: history.attempts.iter().map(attempt).collect(),
            evicted: history.eviction.as_ref().map(evicted).transpose()?,
            earlier: earlier.iter().map(earlier_pod).collect(),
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

fn earlier_pod(History { pod, attempts, eviction, span, .. }: &History) -> EarlierPod {
    let evicted = eviction.as_ref().filter(|eviction| eviction.deleted.is_some());
    let evicted = evicted.map(|eviction| format!("evicted to make room for {}", eviction.preemptor.name));
    let decided = || attempts.last().map(|last| ShownOutcome::of(&last.decision.outcome).text());
    EarlierPod { uid: pod.uid.clone(), time: time(span.1), what: evicted.or_else(decided).unwrap_or("seen".into()) }
}

impl PodHistory {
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
                .map(|EarlierPod { time, what, .. }| format!("  {time}: {what}"));
            parts.push(paragraph([title].into_iter().chain(lines)));
        }
        // A recording may have stopped long ago, and another pod may have had the name since.
        parts.push(format!("Nothing more about it is recorded up to {}.\n", self.recorded_until));
        parts.join("\n")
    }
}
