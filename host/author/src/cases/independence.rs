//! Checks a promise of independent rows, by asking again about parts of the batch.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::Scene;
use wasched_sandbox::{Called, Failure, Hook, Verdicts};

use super::expect::{SKIPPED, show};

/// Of a larger batch, this many rows are asked about alone, evenly spread.
const MOST_SINGLE_ROWS: usize = 64;

/// An answer, split into what must be the same in any batch and what must be the same for each row.
pub trait Parts {
    const HOOK: Hook;

    fn whole(&self) -> Value;

    fn row(&self, index: usize) -> Value;
}

impl Parts for Verdicts {
    const HOOK: Hook = Hook::Filter;

    fn whole(&self) -> Value {
        let veto = self.veto.as_ref().map(|cause| (&cause.reasons, cause.preemption_may_help));
        json!({"podRejected": veto, "only": self.only})
    }

    fn row(&self, index: usize) -> Value {
        let mut facts = serde_json::Map::new();
        if let Some(cause) = self.cause(index) {
            facts.insert("rejected".into(), json!(cause.reasons));
            facts.insert("preemptible".into(), json!(cause.preemption_may_help));
        }
        facts.extend(
            self.capacity.get(index).filter(|&&room| room != u32::MAX).map(|room| ("capacity".into(), json!(room))),
        );
        if facts.is_empty() { "passed".into() } else { facts.into() }
    }
}

impl Parts for Option<Vec<u8>> {
    const HOOK: Hook = Hook::Score;

    fn whole(&self) -> Value {
        if self.is_some() { "scores" } else { SKIPPED }.into()
    }

    fn row(&self, index: usize) -> Value {
        json!(self.as_ref().map(|scores| scores[index]))
    }
}

/// If `ask` promises independent rows, describes the first part of the scene's batch for which it answers otherwise.
pub fn check<A: Parts>(scene: Scene, ask: impl Fn(Scene) -> Result<Called<A>, Failure>) -> Option<String> {
    let answer = ask(scene).ok().filter(|whole| whole.independent)?.answer;
    let name = |index: usize| scene.cluster.node(scene.batch[index]).name();
    let broken = parts(scene.batch.len()).into_iter().find_map(|part| {
        let batch: Arc<[u32]> = part.iter().map(|&index| scene.batch[index]).collect();
        let asked = match part[..] {
            [only] => format!("{} alone", name(only)),
            _ => format!("{} of the nodes", part.len()),
        };
        let again = match ask(Scene { batch: &batch, ..scene }) {
            Ok(again) => again.answer,
            Err(failure) => return Some(format!("asked about {asked} it {failure}")),
        };
        let rows = part.iter().enumerate().map(|(at, &index)| (name(index), answer.row(index), again.row(at)));
        let mut facts = std::iter::once(("the pod", answer.whole(), again.whole())).chain(rows);
        let (subject, before, after) = facts.find(|(_, before, after)| before != after)?;
        Some(format!("{subject} gets {} with all the nodes, and {} with {asked}", show(&before), show(&after)))
    })?;
    Some(format!("{} promised independent rows, but {broken}", A::HOOK))
}

/// Single rows, the two halves, and every other row.
fn parts(rows: usize) -> Vec<Vec<usize>> {
    let singles = (0..rows).step_by(rows.div_ceil(MOST_SINGLE_ROWS).max(1)).map(|row| vec![row]);
    let larger = [(0..rows / 2).step_by(1), (rows / 2..rows).step_by(1), (0..rows).step_by(2), (1..rows).step_by(2)];
    let larger = larger.into_iter().map(Vec::from_iter).filter(|part| part.len() > 1);
    singles.chain(larger).filter(|part| part.len() < rows).collect()
}
