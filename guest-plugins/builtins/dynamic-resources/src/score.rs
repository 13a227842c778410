//! `score`: from Kubernetes 1.35, prefers the nodes that serve earlier alternatives. With tight packing, also those
//! whose devices fit most tightly.

use serde_json::Value;
use wasched_sdk::prelude::*;
use wasched_sdk::{MAX_SCORE, kubernetes_minor_version};

use crate::DynamicResources;
use crate::allocator::{Outcome, for_each_node};
use crate::api::{ClaimSpec, MAX_ALTERNATIVES};
use crate::needs::Needs;
use crate::packing::{Packing, TightnessScorer};

impl Scorer for DynamicResources {
    fn score(&self, pod: &Pod, nodes: &Nodes) -> Result<Scores> {
        let is_tight = self.packing == Packing::Tight;
        // This cheap test lets most pods skip scoring before any class is read.
        let may_have_alternatives = pod.resource_claims().iter().any(|claim| claim.spec.contains("firstAvailable"));
        let ranks_alternatives = may_have_alternatives && kubernetes_minor_version() >= 35;
        let Some(Ok(needs)) = (is_tight || ranks_alternatives).then(|| Needs::of(pod)).flatten() else {
            return Ok(Scores::skip());
        };
        let groups = needs.groups(nodes)?;
        let mut preferences = vec![preference_of_allocated(&needs); nodes.len()];
        let mut has_only_first_choices = true;
        let mut tightness = vec![0; nodes.len()];
        let mut scorer = TightnessScorer::default();
        let is_independent = for_each_node(self.packing, false, &needs, nodes, &groups, |visit| {
            let Outcome::Fits(picks) = visit.outcome else { return Ok(()) };
            let by_request = picks.chunk_by(|left, right| left.request == right.request);
            for ((_, request), picks) in visit.group.demand.requests().zip(by_request) {
                has_only_first_choices &= picks[0].rank == 0;
                preferences[visit.row] += if request.is_prioritized { preference(picks[0].rank) } else { 0 };
            }
            if is_tight {
                let sum: i64 = picks.iter().map(|pick| scorer.score(&pick.candidate)).sum();
                tightness[visit.row] = sum / picks.len().max(1) as i64;
            }
            Ok(())
        })?;
        // Scaling by the batch's best score keeps rows independent if every row serves its first choices.
        if is_independent && (!ranks_alternatives || has_only_first_choices) {
            rows_are_independent();
        }
        let best = preferences.iter().copied().max().filter(|best| ranks_alternatives && *best > 0);
        let score = |(preference, tightness): (i64, i64)| match best {
            // What the claim's author prefers counts for far more than tightness.
            Some(best) if is_tight => 9 * (MAX_SCORE * preference / best) / 10 + tightness / 10,
            Some(best) => MAX_SCORE * preference / best,
            None => tightness,
        };
        Ok(preferences.into_iter().zip(tightness).map(score).collect())
    }
}

fn preference(rank: usize) -> i64 {
    MAX_ALTERNATIVES.saturating_sub(rank) as i64
}

/// The preference that the pod's allocated claims add. It is the same for every node, but it affects the scaling.
fn preference_of_allocated(needs: &Needs) -> i64 {
    let mut sum = 0;
    for claim in &needs.claims {
        let Some(allocation) = claim.allocation.as_deref().and_then(|json| serde_json::from_str::<Value>(json).ok())
        else {
            continue;
        };
        let results = allocation["devices"]["results"].as_array().map_or(&[][..], Vec::as_slice);
        for request in serde_json::from_str::<ClaimSpec>(&claim.spec).unwrap_or_default().devices.requests {
            let is_chosen =
                |name: &str| results.iter().any(|result| result["request"] == format!("{}/{name}", request.name));
            let rank = request.first_available.iter().position(|alternative| is_chosen(&alternative.name));
            sum += rank.map_or(0, preference);
        }
    }
    sum
}
