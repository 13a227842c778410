//! The stored form of what a decision owed to timing. [`wasched_engine::Circumstances`] explains the fields.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use wasched_sandbox::{Hook, Output, Verdicts};

use super::defaults::is_default;
use super::effect::Effect;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Circumstances {
    #[serde(skip_serializing_if = "is_default")]
    failures: Vec<PastFailure>,
    #[serde(skip_serializing_if = "is_default")]
    answers: Vec<OldAnswer>,
    #[serde(skip_serializing_if = "is_default")]
    withheld: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    chosen: Option<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct PastFailure {
    policy: String,
    hook: String,
    is_in_trial: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
struct OldAnswer {
    policy: String,
    hook: String,
    /// One digit for each node: `1` if the answer is about that node, and `0` if not.
    nodes: String,
    veto: Option<Cause>,
    only: Option<BTreeSet<String>>,
    codes: Vec<u16>,
    causes: Vec<Cause>,
    scores: Option<Vec<u8>>,
    effects: Vec<Effect>,
}

/// The reasons for a rejection, and whether preemption may help.
type Cause = (Vec<String>, bool);

impl Circumstances {
    pub fn of(circumstances: &wasched_engine::Circumstances) -> Self {
        let failure = |failure: &wasched_engine::PastFailure| PastFailure {
            policy: failure.policy.clone(),
            hook: failure.hook.name().to_owned(),
            is_in_trial: failure.is_in_trial,
        };
        Self {
            failures: circumstances.failures.iter().map(failure).collect(),
            answers: circumstances.answers.iter().map(OldAnswer::of).collect(),
            withheld: circumstances.withheld.clone(),
            chosen: circumstances.chosen.clone(),
        }
    }

    /// Converts back to the engine's form. Returns `None` if the data does not fit a cluster of this many nodes.
    pub fn restored(&self, nodes: usize) -> Option<wasched_engine::Circumstances> {
        let failure = |failure: &PastFailure| {
            let policy = failure.policy.clone();
            Some(wasched_engine::PastFailure { policy, hook: hook(&failure.hook)?, is_in_trial: failure.is_in_trial })
        };
        let answer = |answer: &OldAnswer| answer.restored().filter(|answer| answer.is_consistent(nodes));
        Some(wasched_engine::Circumstances {
            failures: self.failures.iter().map(failure).collect::<Option<_>>()?,
            answers: self.answers.iter().map(answer).collect::<Option<_>>()?,
            withheld: self.withheld.clone(),
            chosen: self.chosen.clone(),
        })
    }

    pub fn bytes(&self) -> usize {
        let bytes = |answer: &OldAnswer| {
            let reasons = answer.causes.iter().chain(&answer.veto).flat_map(|(reasons, _)| reasons);
            let texts: usize = reasons.chain(answer.only.iter().flatten()).map(|text| 64 + text.len()).sum();
            4 * answer.nodes.len() + texts + answer.effects.iter().map(Effect::bytes).sum::<usize>()
        };
        64 * self.withheld.len() + self.answers.iter().map(bytes).sum::<usize>()
    }
}

impl OldAnswer {
    fn of(answer: &wasched_engine::OldAnswer) -> Self {
        let Output { verdicts, scores, effects, .. } = &answer.output;
        let cause = |cause: &Arc<wasched_sandbox::Cause>| (cause.reasons.clone(), cause.preemption_may_help);
        Self {
            policy: answer.policy.clone(),
            hook: answer.hook.name().to_owned(),
            nodes: answer.is_about.iter().map(|&is_about| if is_about { '1' } else { '0' }).collect(),
            veto: verdicts.veto.as_ref().map(cause),
            only: verdicts.only.clone(),
            codes: verdicts.codes.clone(),
            causes: verdicts.causes.iter().map(cause).collect(),
            scores: scores.clone(),
            effects: effects.iter().map(Effect::of).collect(),
        }
    }

    fn restored(&self) -> Option<wasched_engine::OldAnswer> {
        let cause = |(reasons, preemption_may_help): &Cause| {
            // Only tenants' answers are kept here, and those cannot abort.
            let preemption_may_help = *preemption_may_help;
            Arc::new(wasched_sandbox::Cause { reasons: reasons.clone(), preemption_may_help, aborts: false })
        };
        let verdicts = Verdicts {
            veto: self.veto.as_ref().map(cause),
            only: self.only.clone(),
            codes: self.codes.clone(),
            causes: self.causes.iter().map(cause).collect(),
            ..Verdicts::default()
        };
        let effects = self.effects.iter().map(Effect::restored).collect();
        Some(wasched_engine::OldAnswer {
            policy: self.policy.clone(),
            hook: hook(&self.hook)?,
            is_about: self.nodes.bytes().map(|digit| digit == b'1').collect(),
            output: Output { verdicts, scores: self.scores.clone(), effects, ..Output::default() },
        })
    }
}

fn hook(name: &str) -> Option<Hook> {
    Hook::OF_PLACEMENT.into_iter().find(|hook| hook.name() == name)
}
