//! What is said and done about a pod that fits nowhere.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use crate::cycle::Cycle;
use crate::filter::Feasibility;
use crate::wait::Watch;
use crate::{Nomination, Pending, PendingKind, Wait};

/// A message lists no more reasons than this, the commonest, so that it stays fit for a pod's status.
const MAX_REASONS: usize = 32;

impl Cycle<'_> {
    pub fn unschedulable(&mut self, feasibility: &Feasibility) -> Pending {
        // Rows that share a cause share its `Arc`, so counting needs no look at the text.
        let mut causes = HashMap::default();
        let mut refused = BTreeMap::<usize, FixedBitSet>::new();
        for &row in self.cluster.rows().iter() {
            let Some((runner, cause)) = feasibility.refusal(row) else { continue };
            causes.entry(std::sync::Arc::as_ptr(cause)).or_insert((cause, 0)).1 += 1;
            refused.entry(runner).or_default().grow_and_insert(row as usize);
        }
        let mut reasons = BTreeMap::<String, usize>::new();
        for (cause, count) in causes.into_values() {
            cause.reasons.iter().for_each(|reason| *reasons.entry(reason.clone()).or_default() += count);
        }
        let reasons: Vec<_> = reasons.into_iter().collect();
        let summary = self.summary(feasibility, &reasons);

        let finding = self.preempt(feasibility);
        let message = match &feasibility.veto {
            _ if self.cluster.node_count() == 0 => summary.clone(),
            // kube-scheduler ends its message so when a PreFilter rejects the pod for good, and tools match on it.
            Some(veto) if !veto.cause.preemption_may_help => format!("{summary} not found"),
            _ => format!("{summary} {}", finding.note),
        };
        let nominated = self.nominated_row().is_some() || matches!(finding.nomination, Nomination::Node { .. });
        let mut watch =
            Watch::new(self.cluster, !feasibility.nominees.is_empty(), nominated.then(|| self.pod.pod().priority));
        for (runner, asked) in &feasibility.answers {
            let speaks_of_all = asked.answer.veto.is_some() || asked.answer.only.is_some();
            // A tenant that refuses a node may be all that stands in the way of preemption.
            let obstructs = self.policy(*runner).is_tenant() && !asked.answer.rejected.is_clear();
            if speaks_of_all || obstructs || refused.contains_key(runner) {
                let rows = refused.get(runner).filter(|_| asked.independent && !speaks_of_all && !obstructs);
                watch.add(asked.reads.clone(), rows.cloned());
            }
        }
        feasibility
            .held
            .values()
            .map(|(_, reads)| reads.clone())
            .chain(finding.obstacles)
            .for_each(|reads| watch.add(reads, None));
        Pending {
            kind: PendingKind::Unschedulable,
            summary,
            message,
            reasons,
            policies: refused.keys().map(|&runner| self.policy(runner).name.clone()).collect(),
            nomination: finding.nomination,
            // A trial that failed has left no record of what it would have read.
            wait: if self.failures.iter().any(|failure| !failure.is_ignored()) {
                Wait::for_backoff()
            } else {
                Wait::for_change(watch)
            },
        }
    }

    fn summary(&self, feasibility: &Feasibility, reasons: &[(String, usize)]) -> String {
        let nodes = self.cluster.node_count();
        if nodes == 0 {
            return "no nodes available to schedule pods".into();
        }
        let mut clauses = match &feasibility.veto {
            Some(veto) => veto.cause.reasons.clone(),
            None => {
                let mut commonest: Vec<_> = reasons.iter().collect();
                commonest.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
                commonest.into_iter().map(|(reason, count)| format!("{count} {reason}")).collect()
            }
        };
        let left_out = clauses.len().saturating_sub(MAX_REASONS);
        clauses.truncate(MAX_REASONS);
        if feasibility.veto.is_none() {
            // As text, with the count in front, as kube-scheduler does.
            clauses.sort();
        }
        clauses.extend((left_out > 0).then(|| format!("and {left_out} more reasons")));
        format!("0/{nodes} nodes are available: {}.", clauses.join(", "))
    }
}
