//! Answers kube-scheduler's questions from our own picture of the cluster.

use std::sync::Arc;

use wasched_cluster::{Cluster, Reads, Row};
use wasched_engine::{Rejection, Scheduler, TenantRejection, Totals, Verdicts};

use super::time_shares::TimeShares;
use super::wire::{Question, Refusal};
use crate::feed::PolicyFeed;

/// `MaxExtenderPriority`.
const MAX_SCORE: u64 = 10;

pub struct Judge<'a> {
    scheduler: &'a mut Scheduler,
    cluster: &'a mut Cluster,
    feed: &'a mut PolicyFeed,
    shares: &'a mut TimeShares,
    now: i64,
}

/// The answer to a filter.
pub struct Filtered {
    /// One for each node.
    pub verdicts: Vec<Option<Refusal>>,
    /// What the predicates read.
    pub reads: Vec<Arc<Reads>>,
}

impl<'a> Judge<'a> {
    pub fn new(
        scheduler: &'a mut Scheduler,
        cluster: &'a mut Cluster,
        feed: &'a mut PolicyFeed,
        shares: &'a mut TimeShares,
    ) -> Self {
        Self { scheduler, cluster, feed, shares, now: jiff::Timestamp::now().as_second() }
    }

    /// After an error kube-scheduler tries again soon; after refusals it may wait for minutes.
    pub fn filter(&mut self, question: &Question) -> Result<Filtered, String> {
        let (rows, known) = self.rows(question);
        let decision = self.scheduler.filter(self.cluster, &question.pod, &known, self.now);
        self.shares.charge(&question.pod, decision.tenant_time);
        self.feed.report(&question.pod, None, &decision);
        let Verdicts { rejections, reads, bars_preemption } = decision.outcome?;
        let of_tenants = TenantRejection::of_verdicts(&rejections, self.scheduler.policies());
        self.feed.report_rejections(&question.pod, &of_tenants);
        if rejections.iter().all(Option::is_some)
            && let Some(unknown) = rows.iter().position(Option::is_none)
        {
            return Err(format!("wasched has not seen node {:?} yet, and no other passes", question.nodes[unknown]));
        }
        // After refusals alone, kube-scheduler would evict pods elsewhere although there is room here.
        if let Some(Rejection { plugin, reasons, .. }) = bars_preemption {
            return Err(format!("{} ({plugin}); a namespace's policy causes no preemption", reasons.join(", ")));
        }

        let unknown = || Refusal { message: "node(s) were not yet seen by wasched".into(), preemption_may_help: false };
        let mut rejections = rejections.into_iter();
        let verdict = |row: &Option<Row>| match row {
            Some(_) => rejections.next().flatten().map(refusal),
            None => Some(unknown()),
        };
        Ok(Filtered { verdicts: rows.iter().map(verdict).collect(), reads })
    }

    /// A score for each node: its total, as a share of the greatest that the scorers could have given.
    pub fn prioritize(&mut self, question: &Question) -> Result<Vec<u8>, String> {
        let (rows, known) = self.rows(question);
        if known.is_empty() {
            return Ok(vec![0; rows.len()]);
        }
        let decision = self.scheduler.score(self.cluster, &question.pod, &known, self.now);
        self.shares.charge(&question.pod, decision.tenant_time);
        self.feed.report(&question.pod, None, &decision);
        let Totals { totals, greatest } = decision.outcome?;
        let mut scores = totals.into_iter().map(|total| scale(total, greatest));
        Ok(rows.iter().map(|row| row.and_then(|_| scores.next()).unwrap_or(0)).collect())
    }

    /// The row of each node, and then those that exist.
    fn rows(&self, question: &Question) -> (Vec<Option<Row>>, Vec<Row>) {
        let rows: Vec<_> = question.nodes.iter().map(|name| self.cluster.row_of(name)).collect();
        let known = rows.iter().flatten().copied().collect();
        (rows, known)
    }
}

/// Without the particulars, as kube-scheduler counts nodes by their message.
fn refusal(Rejection { plugin, reasons, preemption_may_help, .. }: Rejection) -> Refusal {
    Refusal { message: format!("{} ({plugin})", reasons.join(", ")), preemption_may_help }
}

fn scale(total: u32, most: u32) -> u8 {
    let (total, most) = (u64::from(total), u64::from(most));
    (total * MAX_SCORE + most / 2).checked_div(most).unwrap_or(0).min(MAX_SCORE) as u8
}

#[cfg(test)]
mod tests {
    #[test]
    fn totals_round_to_the_nearest_tenth_of_the_greatest() {
        for (total, most, score) in
            [(0, 0, 0), (4, 100, 0), (5, 100, 1), (100, 300, 3), (200, 300, 7), (u32::MAX, u32::MAX, 10)]
        {
            assert_eq!(super::scale(total, most), score, "{total} of {most}");
        }
    }
}
