//! Gathers the effects of a placement, and checks that each is allowed for its policy and conflicts with no other.

use wasched_cluster::{Cluster, Effect, Row};
use wasched_sandbox::{Failure, FailureKind, Hook, printable};

use crate::answer::Reserved;
use crate::cycle::Cycle;
use crate::failure::{Halt, PolicyFailure};
use crate::policy::Policy;
use crate::rows::Rows;

pub fn reserve(cycle: &mut Cycle, cluster: &Cluster, row: Row) -> Result<Vec<Effect>, Halt> {
    let chosen = Rows::of(cluster, [row]);
    let mut effects = Vec::new();
    for &runner in &cycle.plan.reservers {
        let checked = cycle.ask::<Reserved>(cluster, runner, &chosen, None).and_then(|reply| {
            let own = &reply.answer.0;
            let problem = own.iter().enumerate().find_map(|(index, effect)| {
                problem_with(cycle.policy(runner), effect, effects.iter().chain(&own[..index]))
            });
            problem.map_or_else(|| Ok(own.clone()), |why| Err(violation(cycle, runner, &why)))
        });
        effects.extend(cycle.tolerate(checked)?.into_iter().flatten());
    }
    Ok(effects)
}

fn violation(cycle: &mut Cycle, runner: usize, why: &str) -> Halt {
    cycle.count_failure(runner, Hook::Reserve);
    let failure = Failure::from(FailureKind::Violation(printable(why)));
    Halt::Failed(PolicyFailure::new(cycle.policy(runner), Hook::Reserve, failure))
}

fn problem_with<'a>(policy: &Policy, effect: &Effect, mut earlier: impl Iterator<Item = &'a Effect>) -> Option<String> {
    if let Err(why) = policy.privileges().effects.check(effect) {
        return Some(why);
    }
    earlier.find(|other| *other != effect && conflict(effect, other)).map(|_| match effect {
        Effect::AnnotatePod { key, .. } => format!("annotation {key} was already given another value"),
        Effect::SelectNodeForClaim { claim } | Effect::BindVolume { claim, .. } => {
            format!("claim {claim} or its volume was already provided for in another way")
        }
        Effect::ReserveClaim(effect) => format!("ResourceClaim {} was already given another allocation", effect.claim),
    })
}

fn conflict(left: &Effect, right: &Effect) -> bool {
    use Effect::{AnnotatePod, BindVolume, ReserveClaim, SelectNodeForClaim};
    match (left, right) {
        (AnnotatePod { key: left, .. }, AnnotatePod { key: right, .. }) => left == right,
        (BindVolume { volume: left, .. }, BindVolume { volume: right, .. }) if left == right => true,
        (
            SelectNodeForClaim { claim: left } | BindVolume { claim: left, .. },
            SelectNodeForClaim { claim: right } | BindVolume { claim: right, .. },
        ) => left == right,
        (ReserveClaim(left), ReserveClaim(right)) => left.claim == right.claim,
        _ => false,
    }
}
