//! Runs the policies for one of kube-scheduler's requests, against the extender's own copy of the cluster.

use std::sync::Arc;

use wasched_cluster::{Cluster, Reads, Row};
use wasched_engine::{Rejection, Scheduler, TenantRejection, Totals, Verdicts};

use super::time_shares::TimeShares;
use super::wire::{NodeRejection, VerbRequest};
use crate::feed::PolicyFeed;

/// kube-scheduler's `MaxExtenderPriority`.
const MAX_SCORE: u64 = 10;

pub struct Evaluator<'a> {
    scheduler: &'a mut Scheduler,
    cluster: &'a mut Cluster,
    feed: &'a mut PolicyFeed,
    shares: &'a mut TimeShares,
    now: i64,
}

/// The answer to a filter.
pub struct Filtered {
    /// The rejection of each node in the request, or `None` where the node passes.
    pub verdicts: Vec<Option<NodeRejection>>,
    /// What the predicates read.
    pub reads: Vec<Arc<Reads>>,
}

impl<'a> Evaluator<'a> {
    pub fn new(
        scheduler: &'a mut Scheduler,
        cluster: &'a mut Cluster,
        feed: &'a mut PolicyFeed,
        shares: &'a mut TimeShares,
    ) -> Self {
        Self { scheduler, cluster, feed, shares, now: jiff::Timestamp::now().as_second() }
    }

    /// Runs the predicates. kube-scheduler retries a pod soon after an error, but may wait for minutes after
    /// rejections, so problems that will pass are errors.
    pub fn filter(&mut self, request: &VerbRequest) -> Result<Filtered, String> {
        let (rows, known) = self.rows(request);
        let decision = self.scheduler.filter(self.cluster, &request.pod, &known, self.now);
        self.shares.charge(&request.pod, decision.tenant_time);
        self.feed.report(&request.pod, None, &decision);
        let Verdicts { rejections, reads, bars_preemption } = decision.outcome?;
        let of_tenants = TenantRejection::of_verdicts(&rejections, self.scheduler.policies());
        self.feed.report_rejections(&request.pod, &of_tenants);
        if rejections.iter().all(Option::is_some)
            && let Some(unknown) = rows.iter().position(Option::is_none)
        {
            return Err(format!("wasched has not seen node {:?} yet, and no other passes", request.nodes[unknown]));
        }
        // If it got only rejections, kube-scheduler would evict pods although only a tenant's policy is in the way.
        if let Some(Rejection { plugin, reasons, .. }) = bars_preemption {
            return Err(format!("{} ({plugin}); a namespace's policy causes no preemption", reasons.join(", ")));
        }

        let unknown =
            || NodeRejection { message: "node(s) were not yet seen by wasched".into(), preemption_may_help: false };
        let mut rejections = rejections.into_iter();
        let verdict = |row: &Option<Row>| match row {
            Some(_) => rejections.next().flatten().map(node_rejection),
            None => Some(unknown()),
        };
        Ok(Filtered { verdicts: rows.iter().map(verdict).collect(), reads })
    }

    /// Runs the scorers. Each node gets its weighted total as a share of the highest possible total, from 0 to 10. A
    /// node that the watch has not shown yet gets 0.
    pub fn prioritize(&mut self, request: &VerbRequest) -> Result<Vec<u8>, String> {
        let (rows, known) = self.rows(request);
        if known.is_empty() {
            return Ok(vec![0; rows.len()]);
        }
        let decision = self.scheduler.score(self.cluster, &request.pod, &known, self.now);
        self.shares.charge(&request.pod, decision.tenant_time);
        self.feed.report(&request.pod, None, &decision);
        let Totals { totals, greatest } = decision.outcome?;
        let mut scores = totals.into_iter().map(|total| scale(total, greatest));
        Ok(rows.iter().map(|row| row.and_then(|_| scores.next()).unwrap_or(0)).collect())
    }

    /// Returns the row of each node in the request (`None` if the node is unknown), and the known rows alone.
    fn rows(&self, request: &VerbRequest) -> (Vec<Option<Row>>, Vec<Row>) {
        let rows: Vec<_> = request.nodes.iter().map(|name| self.cluster.row_of(name)).collect();
        let known = rows.iter().flatten().copied().collect();
        (rows, known)
    }
}

/// Leaves out the details that vary by node, because kube-scheduler counts nodes by their message.
fn node_rejection(Rejection { plugin, reasons, preemption_may_help, .. }: Rejection) -> NodeRejection {
    NodeRejection { message: format!("{} ({plugin})", reasons.join(", ")), preemption_may_help }
}

fn scale(total: u32, most: u32) -> u8 {
    let total = u64::from(total);
    let most = u64::from(most);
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
