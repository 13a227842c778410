//! `compare --recording`: replays the recorded decisions under a candidate, and counts those that differ.

mod cause;
pub mod text;

use std::collections::BTreeMap;

use serde::Serialize;
use wasched_engine::Explanation;
use wasched_recording::format::{Decision, Outcome};
use wasched_recording::{Changes, Components, Cursor, Recording, RecordingError, Replayer};

use crate::components::sandbox;
use crate::exit::bad_input;
use crate::output::{self, Progress, time};
use crate::recording::{ShownGap, overlaps, report_gaps, with_span};

#[derive(Default, Serialize)]
pub struct Replay {
    /// The times of the first and the last decision.
    pub from: String,
    pub to: String,
    /// The last second that the recording covers.
    pub recorded_until: String,
    /// How many decisions were compared.
    pub decisions: usize,
    /// The decisions in which the pod gets another node or none, or evicts other victims.
    pub moved: Vec<Difference>,
    /// How many of `moved` leave a pod without a node that had one.
    pub unplaced: usize,
    /// How many of `moved` give a node to a pod that had none.
    pub placed: usize,
    /// The decisions that differ only in their effects, or in the reasons for which the pod stays pending.
    pub changed: Vec<Difference>,
    /// The workloads in which some pod moves, by `NAMESPACE/KIND/NAME`.
    pub workloads: BTreeMap<String, Tally>,
    pub causes: BTreeMap<String, Tally>,
    pub cost: Costs,
    /// How many decisions could not be compared, for each reason.
    pub skipped: BTreeMap<String, usize>,
    pub gaps: Vec<ShownGap>,
}

/// One decision whose replay differs from the recording.
#[derive(Serialize)]
pub struct Difference {
    pub pod: String,
    pub time: String,
    pub workload: String,
    /// The pod's recorded node.
    pub baseline: Option<String>,
    pub candidate: Option<String>,
    pub cause: String,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Tally {
    pub decisions: usize,
    pub moved: usize,
    pub unplaced: usize,
}

/// The cost of each policy, over the decisions that the candidate affects. `baseline` is empty if no candidate was
/// given.
#[derive(Default, Serialize)]
pub struct Costs {
    pub baseline: BTreeMap<String, Cost>,
    pub candidate: BTreeMap<String, Cost>,
}

#[derive(Clone, Copy, Serialize)]
pub struct Cost {
    pub calls: u64,
    pub failures: u64,
    pub fuel: u64,
    pub seconds: f64,
}

/// The state that a replay carries from one segment of the recording to the next.
struct ReplayState<'a> {
    baseline: Option<&'a Changes>,
    candidate: &'a Changes,
    times: std::ops::RangeInclusive<i64>,
    components: Components,
    baseline_costs: BTreeMap<String, wasched_recording::Cost>,
    candidate_costs: BTreeMap<String, wasched_recording::Cost>,
    progress: Progress,
    /// Whether the candidate has been asked about any decision.
    has_answered: bool,
    /// The error of the first decision that could not be replayed.
    first_skip: Option<RecordingError>,
}

impl Replay {
    /// Replays the decisions from `since` to `until`, in seconds since 1970. Without `changes`, the recorded policies
    /// run with this program's built-in plugins.
    pub fn run(recording: &Recording, changes: Option<&Changes>, since: i64, until: i64) -> anyhow::Result<Self> {
        let as_recorded = Changes::default();
        let upgraded = Changes { uses_own_builtins: true, ..Changes::default() };
        let mut state = ReplayState {
            baseline: changes.map(|_| &as_recorded),
            candidate: changes.unwrap_or(&upgraded),
            times: since..=until,
            components: Components::new(sandbox()?.clone()),
            baseline_costs: BTreeMap::new(),
            candidate_costs: BTreeMap::new(),
            progress: Progress::new("Replaying decisions", None),
            has_answered: false,
            first_skip: None,
        };
        let gaps = report_gaps(recording.gaps().iter().filter(|gap| overlaps(gap, since, until)));
        let mut replay = Self { gaps, recorded_until: time(recording.span().1), ..Self::default() };
        for cursor in Cursor::over(recording, since, until) {
            cursor.and_then(|cursor| replay.replay_segment(cursor, &mut state)).map_err(bad_input)?;
        }
        drop(state.progress);

        // Fail if nothing was compared, since "0 would move" would read as a pass.
        if let Some(why) = state.first_skip.filter(|_| !state.has_answered) {
            return Err(bad_input(why));
        }
        if replay.decisions == 0 {
            let when = if (since, until) == (i64::MIN, i64::MAX) { "" } else { " in the time that was asked for" };
            return Err(bad_input(format!("{} has no decisions{when}", with_span(recording))));
        }
        for (why, count) in &replay.skipped {
            output::warning(format_args!("{} left out: {why}", output::count(*count, "decision")));
        }
        let shown = |(name, cost): (String, wasched_recording::Cost)| {
            let seconds = cost.time.as_secs_f64();
            (name, Cost { calls: cost.calls, failures: cost.failures, fuel: cost.fuel, seconds })
        };
        replay.cost.baseline = state.baseline_costs.into_iter().map(shown).collect();
        replay.cost.candidate = state.candidate_costs.into_iter().map(shown).collect();
        replay.workloads.retain(|_, tally| tally.moved > 0);
        Ok(replay)
    }

    fn replay_segment(&mut self, mut cursor: Cursor, state: &mut ReplayState) -> Result<(), RecordingError> {
        let mut baseline = state.baseline.map(Replayer::new);
        let mut candidate = Replayer::new(state.candidate);
        while let Some((second, decision)) = cursor.next_decision()? {
            if !state.times.contains(&second) {
                continue;
            }
            state.progress.advance();
            let pod = cursor.pod(&decision)?;
            if !state.candidate.bear_on(&decision, &pod, cursor.rules()) {
                self.count(second, &decision);
                continue;
            }
            let mut ask = |replayer: &mut Replayer| {
                replayer.replay(&mut state.components, &mut cursor, &pod, (second, &decision))
            };
            let answers = ask(&mut candidate).and_then(|answer| Ok((answer, baseline.as_mut().map(ask).transpose()?)));
            match answers {
                Ok((answer, of_baseline)) => {
                    state.has_answered = true;
                    self.compare(second, &decision, &answer, of_baseline.as_ref());
                }
                Err(error) => {
                    *self.skipped.entry(error.problem().to_owned()).or_default() += 1;
                    state.first_skip.get_or_insert(error);
                }
            }
        }
        baseline.into_iter().for_each(|baseline| baseline.add_costs(&mut state.baseline_costs));
        candidate.add_costs(&mut state.candidate_costs);
        Ok(())
    }

    /// Counts a decision in the totals, and returns the name of the pod's workload.
    fn count(&mut self, second: i64, decision: &Decision) -> String {
        let decided_at = time(second);
        if self.decisions == 0 {
            self.from.clone_from(&decided_at);
        }
        if decided_at > self.to {
            self.to = decided_at;
        }
        self.decisions += 1;
        let (kind, name) = &decision.workload;
        let workload = format!("{}/{}/{name}", decision.pod.key().namespace, kind.split('.').next().unwrap_or(kind));
        self.workloads.entry(workload.clone()).or_default().decisions += 1;
        workload
    }

    fn compare(&mut self, second: i64, decision: &Decision, answer: &Explanation, of_baseline: Option<&Explanation>) {
        let workload = self.count(second, decision);
        let stored = &decision.outcome;
        let outcome = Outcome::of(&answer.decision.outcome);
        if outcome.agrees_with(stored) {
            return;
        }
        let is_reproduced =
            of_baseline.is_none_or(|answer| Outcome::of(&answer.decision.outcome).moves_the_same(stored));
        let cause = if is_reproduced { cause::of(stored, &outcome, answer) } else { cause::NOT_REPRODUCED.into() };
        let difference = Difference {
            pod: decision.pod.name.clone(),
            time: time(second),
            workload,
            baseline: stored.node.clone(),
            candidate: outcome.node.clone(),
            cause,
        };
        if outcome.moves_the_same(stored) {
            return self.changed.push(difference);
        }
        let is_unplaced = stored.node.is_some() && outcome.node.is_none();
        self.unplaced += usize::from(is_unplaced);
        self.placed += usize::from(stored.node.is_none() && outcome.node.is_some());
        let of_cause = self.causes.entry(difference.cause.clone()).or_default();
        of_cause.decisions += 1;
        for tally in [of_cause, self.workloads.entry(difference.workload.clone()).or_default()] {
            tally.moved += 1;
            tally.unplaced += usize::from(is_unplaced);
        }
        self.moved.push(difference);
    }
}
