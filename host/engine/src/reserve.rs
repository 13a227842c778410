//! Gathers the effects of a placement, and holds each policy to those that it may have.

use wasched_cluster::Effect;
use wasched_sandbox::{Failure, FailureKind, Hook, printable};

use crate::answer::Reserved;
use crate::cycle::Cycle;
use crate::rows::Rows;
use crate::{Policy, PolicyFailure};

impl Cycle<'_> {
    pub fn reserve(&mut self, row: u32) -> Result<Vec<Effect>, PolicyFailure> {
        let chosen = Rows::of(self.cluster, &[row]);
        let mut effects = Vec::new();
        for &runner in &self.plan.reservers {
            let checked = self.ask::<Reserved>(runner, &chosen, None).and_then(|asked| {
                let own = &asked.answer.0;
                let objection = own.iter().enumerate().find_map(|(index, effect)| {
                    objection(self.policy(runner), effect, effects.iter().chain(&own[..index]))
                });
                objection.map_or_else(|| Ok(own.clone()), |why| Err(self.violation(runner, &why)))
            });
            effects.extend(self.tolerate(checked)?.into_iter().flatten());
        }
        Ok(effects)
    }

    fn violation(&mut self, runner: usize, why: &str) -> PolicyFailure {
        self.runners[runner].stats[Hook::Reserve as usize].failures += 1;
        let failure = Failure { kind: FailureKind::Violation(printable(why)), log: Vec::new() };
        PolicyFailure { policy: self.policy(runner).clone(), hook: Hook::Reserve, failure, resting: false }
    }
}

fn objection<'a>(policy: &Policy, effect: &Effect, mut earlier: impl Iterator<Item = &'a Effect>) -> Option<String> {
    if let Some(prefix) = policy.annotation_prefix()
        && !matches!(effect, Effect::AnnotatePod { key, .. } if key.starts_with(&prefix))
    {
        return Some(format!("a tenant's policy may only set annotations whose keys start with {prefix}"));
    }
    earlier.find(|other| *other != effect && conflict(effect, other)).map(|_| match effect {
        Effect::AnnotatePod { key, .. } => format!("annotation {key} was already given another value"),
        Effect::SelectNodeForClaim { claim } | Effect::BindVolume { claim, .. } => {
            format!("claim {claim} or its volume was already provided for in another way")
        }
    })
}

fn conflict(left: &Effect, right: &Effect) -> bool {
    use Effect::{AnnotatePod, BindVolume, SelectNodeForClaim};
    match (left, right) {
        (AnnotatePod { key: left, .. }, AnnotatePod { key: right, .. }) => left == right,
        (BindVolume { volume: left, .. }, BindVolume { volume: right, .. }) if left == right => true,
        (
            SelectNodeForClaim { claim: left } | BindVolume { claim: left, .. },
            SelectNodeForClaim { claim: right } | BindVolume { claim: right, .. },
        ) => left == right,
        _ => false,
    }
}
