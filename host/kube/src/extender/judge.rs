//! Answers kube-scheduler's questions from our own picture of the cluster.

use std::collections::HashSet;

use wasched_cluster::{Cluster, Object, kind};
use wasched_engine::{FailurePolicy, Rejection, Scheduler};

use super::wire::{Question, Refusal};

/// `MaxExtenderPriority`.
const MAX_SCORE: u64 = 10;

pub struct Judge<'a> {
    pub scheduler: &'a mut Scheduler,
    pub cluster: &'a Cluster,
    pub now: i64,
}

impl Judge<'_> {
    /// A verdict for each node. After an error kube-scheduler tries again soon; after refusals it may wait for minutes.
    pub fn filter(&mut self, question: &Question) -> Result<Vec<Option<Refusal>>, String> {
        let (rows, known) = self.rows(question);
        let rejections = self.scheduler.filter(self.cluster, &question.pod, &known, self.now)?;
        let passing = known.iter().zip(&rejections).filter(|(_, rejection)| rejection.is_none());
        let passing: Vec<u32> = passing.map(|(&row, _)| row).collect();
        if passing.is_empty()
            && let Some(unknown) = rows.iter().position(Option::is_none)
        {
            return Err(format!("wasched has not seen node {:?} yet, and no other passes", question.nodes[unknown]));
        }
        // After refusals alone, kube-scheduler would evict pods elsewhere although there is room here.
        if passing.is_empty()
            && let Some(Rejection { plugin, reasons, .. }) = self.by_tenant(&rejections)
            && self.could_preempt(&question.pod)
        {
            return Err(format!("{} ({plugin}); a namespace's policy causes no preemption", reasons.join(", ")));
        }
        // kube-scheduler shrugs off a failure to prioritize, so this is the only place to stop the pod.
        if passing.len() > 1 && self.scheduler.policies().any(|policy| policy.on_failure == Some(FailurePolicy::Fail)) {
            self.scheduler.score(self.cluster, &question.pod, &passing, self.now).map_err(|it| it.to_string())?;
        }

        let unknown = || Refusal { message: "node(s) were not yet seen by wasched".into(), preemption_may_help: false };
        let mut rejections = rejections.into_iter();
        let verdict = |row: &Option<u32>| match row {
            Some(_) => rejections.next().flatten().map(refusal),
            None => Some(unknown()),
        };
        Ok(rows.iter().map(verdict).collect())
    }

    /// A score for each node: its total, as a share of the greatest that the scorers could have given.
    pub fn prioritize(&mut self, question: &Question) -> Result<Vec<u8>, String> {
        let (rows, known) = self.rows(question);
        if known.is_empty() {
            return Ok(vec![0; rows.len()]);
        }
        let (totals, most) =
            self.scheduler.score(self.cluster, &question.pod, &known, self.now).map_err(|it| it.to_string())?;
        let mut scores = totals.into_iter().map(|total| scale(total, most));
        Ok(rows.iter().map(|row| row.and_then(|_| scores.next()).unwrap_or(0)).collect())
    }

    fn by_tenant<'r>(&self, rejections: &'r [Option<Rejection>]) -> Option<&'r Rejection> {
        let tenants = self.scheduler.policies().filter(|policy| policy.is_tenant());
        let tenants: HashSet<&String> = tenants.map(|policy| &policy.name).collect();
        rejections.iter().flatten().find(|rejection| tenants.contains(&rejection.plugin))
    }

    fn could_preempt(&self, pod: &Object) -> bool {
        let is_lesser = |other: &Object| other.resident_of().is_some() && other.pod().priority < pod.pod().priority;
        !pod.pod().never_preempts && self.cluster.objects(kind::POD).any(|other| is_lesser(other))
    }

    /// The row of each node, and then those that exist.
    fn rows(&self, question: &Question) -> (Vec<Option<u32>>, Vec<u32>) {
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
