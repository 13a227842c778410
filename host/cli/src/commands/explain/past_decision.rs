//! Shows one recorded decision: its stored outcome, and the verdicts and scores that a replay of it gives.

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::Value;
use wasched_engine::Explanation;
use wasched_recording::format::{Outcome, Version};
use wasched_recording::{Attempt, Changes, Components, Cursor, Replayer};

use super::verdicts::Verdicts;
use crate::exit::bad_input;
use crate::output::{self, count, paragraph, time};
use crate::pod_result::PodResult;

#[derive(Serialize)]
pub struct PastDecision {
    #[serde(flatten)]
    result: PodResult,
    time: String,
    /// When the scheduler saw the pod bound to its node.
    bound: Option<String>,
    /// Why the placement was reverted, if it was.
    undone: Option<String>,
    /// `None` if the replay has another outcome, since its verdicts would not explain the recorded decision.
    #[serde(flatten)]
    verdicts: Option<Verdicts>,
    runner_up: Option<RunnerUp>,
    policies: Vec<ShownPolicy>,
    /// Whether the replay gave the stored outcome.
    reproduced: bool,
    /// The outcome that this version of wasched gives, if it differs from the stored outcome.
    #[serde(skip_serializing_if = "Option::is_none")]
    now: Option<ShownOutcome>,
}

#[derive(Serialize)]
struct RunnerUp {
    node: String,
    total: u32,
    /// How far `total` is below the chosen node's total.
    behind: u32,
}

#[derive(Serialize)]
struct ShownPolicy {
    name: String,
    /// `Profile`, `Enforce`, `Shadow` or `Candidate`.
    role: &'static str,
    /// The percentage of workloads that a candidate decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    percent: Option<u8>,
    generation: Option<i64>,
    reference: Option<String>,
    digest: String,
    args: Value,
}

/// Where a pod goes, or why it goes nowhere.
#[derive(Serialize)]
pub struct ShownOutcome {
    node: Option<String>,
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nominated: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    victims: Vec<String>,
}

impl ShownOutcome {
    pub fn of(outcome: &Outcome) -> Self {
        let Outcome { node, message, nominated, victims, .. } = outcome.clone();
        Self { node, message, nominated, victims: victims.into_iter().map(|victim| victim.name).collect() }
    }

    /// A phrase such as `placed on node-3`.
    pub fn text(&self) -> String {
        match (&self.node, &self.nominated) {
            (Some(node), _) => format!("placed on {node}"),
            (None, Some(node)) if self.victims.is_empty() => format!("nominated for {node}"),
            (None, Some(node)) => format!("nominated for {node}, evicting {}", self.victims.join(", ")),
            (None, None) => format!("left pending: {}", self.message.as_deref().unwrap_or_default()),
        }
    }
}

impl PastDecision {
    /// Replays the attempt to recover its verdicts and scores. `traced` is the value of `--trace`.
    pub fn replay(attempt: &Attempt, components: &mut Components, traced: Option<&str>) -> anyhow::Result<Self> {
        let Attempt { decision, .. } = attempt;
        let stored = &decision.outcome;
        let unusable = |error| {
            let outcome = ShownOutcome::of(stored).text();
            bad_input(format!(
                "{error}\nall that can be told is that at {}, {} was {outcome}",
                time(attempt.time),
                decision.pod.name
            ))
        };
        let mut cursor = Cursor::at(attempt).map_err(unusable)?;
        let pod = cursor.pod(decision).map_err(unusable)?;
        let as_recorded = Changes::default();
        let explanation = Replayer::new(&as_recorded).explain(components, &mut cursor, &pod, (attempt.time, decision));
        let explanation = explanation.map_err(unusable)?;
        let replayed = Outcome::of(&explanation.decision.outcome);

        let (of_profile, selecting) = cursor.rules().versions_for(&pod);
        let versions = of_profile.iter().copied().chain(selecting.iter().map(|(version, _)| *version));
        let has_other_builtins = versions.into_iter().any(|version| components.has_other_build_of(version));
        let mut policies =
            Vec::from_iter(of_profile.into_iter().map(|version| ShownPolicy::new(version, "Profile", None)));
        policies.extend(
            selecting.into_iter().map(|(version, percent)| ShownPolicy::new(version, role_of(version), percent)),
        );

        let reproduced = replayed.agrees_with(stored);
        let mut now = Some(replayed.clone());
        if has_other_builtins {
            let upgraded = Changes { uses_own_builtins: true, ..Changes::default() };
            let again = Replayer::new(&upgraded).replay(components, &mut cursor, &pod, (attempt.time, decision));
            now = match again {
                Ok(again) => Some(Outcome::of(&again.decision.outcome)),
                Err(error) => {
                    output::warning(error);
                    None
                }
            };
        }
        if !reproduced {
            output::warning(format_args!(
                "the replay does not give the outcome that wasched {} stored: in it {} is {}",
                cursor.rules().wasched,
                decision.pod.name,
                ShownOutcome::of(&replayed).text()
            ));
        }
        let explanation = Some(explanation).filter(|_| replayed.moves_the_same(stored));
        Ok(Self {
            result: PodResult::recorded(decision),
            time: time(attempt.time),
            bound: attempt.bound.map(time),
            undone: attempt.undone.clone(),
            runner_up: explanation.as_ref().and_then(runner_up),
            verdicts: explanation.map(|explanation| Verdicts::new(explanation, traced)).transpose()?,
            policies,
            reproduced,
            now: now.filter(|now| !now.agrees_with(stored)).as_ref().map(ShownOutcome::of),
        })
    }

    /// Unless `all` is set, long tables are cut short, and the profile's plugins are left out.
    pub fn paragraphs(&self, all: bool) -> Vec<String> {
        let PodResult { pod, node, message, failures, .. } = &self.result;
        let time = &self.time;
        let fit = |verdicts: &Verdicts| {
            format!("; it fitted {} of {}", verdicts.feasible.len(), count(verdicts.nodes.len(), "node"))
        };
        let mut lines = vec![match node {
            Some(node) => {
                format!("At {time}, {pod} went to {node}{}.", self.verdicts.as_ref().map(fit).unwrap_or_default())
            }
            None => format!("At {time}, {pod} stayed pending: {}", message.as_deref().unwrap_or_default()),
        }];
        let mut notes = Vec::from_iter(self.runner_up.iter().map(|RunnerUp { node, behind, .. }| match behind {
            0 => format!("the runner-up was {node}, with the same total"),
            behind => format!("the runner-up was {node}, {} behind", count(*behind as usize, "point")),
        }));
        if let Some((node, victims)) = self.verdicts.as_ref().and_then(Verdicts::preemption) {
            notes.push(format!("to make room on {node}, preemption chose {}", victims.join(", ")));
        }
        notes.extend(self.result.notes());
        notes.extend(failures.iter().cloned());
        notes.extend(self.undone.iter().map(|why| format!("that was undone: {why}")));
        if node.is_some() && self.bound.is_none() && self.undone.is_none() {
            notes.push("the recording does not show it bound there".into());
        }
        notes.extend(
            self.now.iter().map(|now| format!("this wasched would now decide otherwise, and have it {}", now.text())),
        );
        lines.extend(notes.iter().map(|note| format!("  {note}")));

        let mut parts = vec![paragraph(lines)];
        parts.extend(self.verdicts.iter().flat_map(|verdicts| verdicts.paragraphs(node.as_deref(), all)));
        let policies = self.policies.iter().filter(|policy| all || policy.role != "Profile");
        let policies = paragraph(policies.flat_map(|policy| policy.lines(all)));
        if !policies.is_empty() {
            parts.push(policies);
        }
        parts
    }
}

impl ShownPolicy {
    /// Unless `all` is set, long arguments are cut short.
    fn lines(&self, all: bool) -> Vec<String> {
        /// Arguments may be as long as 256 KiB, which would flood the terminal.
        const MOST_CHARACTERS: usize = 400;
        let Self { name, role, percent, generation, reference, digest, args } = self;
        let share = percent.map(|percent| format!(" for {percent}%")).unwrap_or_default();
        let generation = generation.map(|generation| format!(", generation {generation}")).unwrap_or_default();
        let mut args = args.to_string();
        if let Some((end, _)) = args.char_indices().nth(MOST_CHARACTERS).filter(|_| !all) {
            args.replace_range(end.., "...");
        }
        let mut lines = vec![format!("Policy {name} ({role}{share}{generation})")];
        lines.extend(reference.iter().map(|reference| format!("  source  {reference}")));
        lines.extend([format!("  digest  {digest}"), format!("  args    {args}")]);
        lines
    }

    fn new(version: &Version, role: &'static str, percent: Option<u8>) -> Self {
        let Version { name, generation, reference, digest, args, .. } = version.clone();
        Self {
            name,
            role,
            percent,
            generation,
            reference,
            digest,
            args: serde_json::from_str(&args).unwrap_or(args.into()),
        }
    }
}

fn role_of(version: &Version) -> &'static str {
    match version {
        Version { is_candidate: true, .. } => "Candidate",
        Version { is_shadow: true, .. } => "Shadow",
        _ => "Enforce",
    }
}

/// The node with the highest total after the chosen one. Of nodes with equal totals, the first by name wins.
fn runner_up(Explanation { decision, nodes, .. }: &Explanation) -> Option<RunnerUp> {
    let chosen = nodes.iter().find(|node| Some(&*node.name) == decision.outcome.node())?;
    let others =
        nodes.iter().filter(|node| node.name != chosen.name).filter_map(|node| Some((node.total?, &node.name)));
    let (total, node) = others.min_by_key(|&(total, name)| (Reverse(total), name))?;
    Some(RunnerUp { node: node.clone(), total, behind: chosen.total?.saturating_sub(total) })
}
