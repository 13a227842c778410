//! Checks a promise of independent rows, by asking again about subsets of the batch.

use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::Scene;
use wasched_sandbox::{Called, Failure, Hook, Verdicts};

use super::expect::{SKIPPED, show};

/// At most this many rows are asked about alone, evenly spread over the batch.
const MAX_SINGLE_ROWS: usize = 64;

/// An answer, split into what must be the same in any batch and what must be the same for each row.
pub trait RowAnswer {
    const HOOK: Hook;

    /// What the answer says of the pod as a whole.
    fn for_pod(&self) -> Value;

    /// What the answer says of one row of its batch.
    fn for_row(&self, index: usize) -> Value;
}

impl RowAnswer for Verdicts {
    const HOOK: Hook = Hook::Filter;

    fn for_pod(&self) -> Value {
        let veto = self.veto.as_ref().map(|cause| (&cause.reasons, cause.preemption_may_help));
        json!({"podRejected": veto, "only": self.only})
    }

    fn for_row(&self, index: usize) -> Value {
        let mut facts = serde_json::Map::new();
        if let Some(cause) = self.cause(index) {
            facts.insert("rejected".into(), json!(cause.reasons));
            facts.insert("preemptible".into(), json!(cause.preemption_may_help));
        }
        if let Some(capacity) = self.capacity.get(index).filter(|&&capacity| capacity != u32::MAX) {
            facts.insert("capacity".into(), json!(capacity));
        }
        if facts.is_empty() { "passed".into() } else { facts.into() }
    }
}

impl RowAnswer for Option<Vec<u8>> {
    const HOOK: Hook = Hook::Score;

    fn for_pod(&self) -> Value {
        if self.is_some() { "scores" } else { SKIPPED }.into()
    }

    fn for_row(&self, index: usize) -> Value {
        json!(self.as_ref().map(|scores| scores[index]))
    }
}

/// If `ask` promises independent rows, describes the first subset of the scene's batch for which it answers otherwise.
pub fn check<A: RowAnswer>(scene: Scene, ask: impl Fn(Scene) -> Result<Called<A>, Failure>) -> Option<String> {
    let answer = ask(scene).ok().filter(|whole| whole.independent)?.answer;
    let name = |index: usize| scene.cluster.node(scene.batch[index]).name();
    let broken = subsets(scene.batch.len()).into_iter().find_map(|subset| {
        let batch: Arc<[u32]> = subset.iter().map(|&index| scene.batch[index]).collect();
        let asked = match subset[..] {
            [only] => format!("{} alone", name(only)),
            _ => format!("{} of the nodes", subset.len()),
        };
        let again = match ask(Scene { batch: &batch, ..scene }) {
            Ok(again) => again.answer,
            Err(failure) => return Some(format!("asked about {asked} it {failure}")),
        };
        let rows =
            subset.iter().enumerate().map(|(at, &index)| (name(index), answer.for_row(index), again.for_row(at)));
        let mut facts = std::iter::once(("the pod", answer.for_pod(), again.for_pod())).chain(rows);
        let (subject, before, after) = facts.find(|(_, before, after)| before != after)?;
        Some(format!("{subject} gets {} with all the nodes, and {} with {asked}", show(&before), show(&after)))
    })?;
    Some(format!("{} promised independent rows, but {broken}", A::HOOK))
}

/// The subsets of a batch to ask about: single rows, the two halves, and every other row.
fn subsets(rows: usize) -> Vec<Vec<usize>> {
    let singles = (0..rows).step_by(rows.div_ceil(MAX_SINGLE_ROWS).max(1)).map(|row| vec![row]);
    let larger = [(0..rows / 2).step_by(1), (rows / 2..rows).step_by(1), (0..rows).step_by(2), (1..rows).step_by(2)];
    let larger = larger.into_iter().map(Vec::from_iter).filter(|subset| subset.len() > 1);
    singles.chain(larger).filter(|subset| subset.len() < rows).collect()
}
