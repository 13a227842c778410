//! Asks every scorer, adds up the weighted scores, and picks a node.
//!
//! Ties are broken in the order of the nodes' names, by a draw from the seed and the pod's name. So the choice does not
//! depend on the order in which nodes arrived.

use std::sync::Arc;

use wasched_cluster::{Cluster, Row};

use crate::answer::Scored;
use crate::cycle::Cycle;
use crate::failure::Halt;
use crate::policy::MAX_WEIGHT;
use crate::rows::Rows;

/// Scores, indexed by the cluster's rows. Only the entries of the rows that were scored are valid.
#[derive(Clone)]
pub struct Ranking {
    pub totals: Vec<u32>,
    /// The runner, weight and answer of each scorer that gave one.
    pub parts: Vec<(usize, u32, Arc<Scored>)>,
}

impl Ranking {
    pub fn new(cluster: &Cluster) -> Self {
        Self { totals: vec![0; cluster.row_capacity()], parts: Vec::new() }
    }

    pub fn add(&mut self, runner: usize, weight: u32, answer: Arc<Scored>) {
        let weight = weight.min(MAX_WEIGHT);
        let Some(scores) = &answer.0 else { return };
        let rows = self.totals.iter_mut().zip(scores);
        match u8::try_from(weight) {
            // Products of 16 bits are several times as fast to vectorize, and sums of them cannot overflow.
            Ok(small) => rows
                .for_each(|(total, &score)| *total = total.wrapping_add((u16::from(score) * u16::from(small)).into())),
            Err(_) => rows
                .for_each(|(total, &score)| *total = total.saturating_add(u32::from(score) * weight).min(u32::MAX / 4)),
        }
        self.parts.push((runner, weight, answer));
    }

    /// The rows that are tied for the highest total.
    pub fn best(&self, rows: &Rows) -> Vec<Row> {
        // Without a branch on any one row, both passes are vectorized. A row that is left out counts as -1.
        let mut totals: Vec<i32> = self.totals.iter().map(|&total| total.cast_signed()).collect();
        rows.bits().zeroes().for_each(|row| totals[row] = -1);
        let highest = totals.iter().fold(0, |highest, &total| highest.max(total));
        let mut best = Vec::new();
        for (start, block) in (0..).step_by(32).zip(totals.chunks(32)) {
            if block.iter().fold(false, |found, &total| found | (total == highest)) {
                let mut tied = [0; 33];
                let mut count = 0;
                for (row, &total) in (start..).zip(block) {
                    tied[count] = row;
                    count += usize::from(total == highest);
                }
                best.extend_from_slice(&tied[..count]);
            }
        }
        best
    }

    /// Picks one of the best of `rows`, which must not be empty. The draw goes by the nodes' names, and not by their
    /// rows.
    pub fn pick(&self, cluster: &Cluster, rows: &Rows, rng: &mut fastrand::Rng) -> Row {
        let mut best = self.best(rows);
        let drawn = rng.usize(..best.len());
        if !cluster.rows_are_positions() {
            best.select_nth_unstable_by_key(drawn, |&row| cluster.positions()[row as usize]);
        }
        best[drawn]
    }
}

pub fn score(cycle: &mut Cycle, cluster: &Cluster, rows: &Rows, capacity: &[u32]) -> Result<Ranking, Halt> {
    let mut ranking = Ranking::new(cluster);
    for &(runner, weight) in &cycle.plan.scorers {
        let scores = ask_scorer(cycle, cluster, runner, rows, capacity);
        if let Some(scores) = cycle.tolerate(scores)? {
            ranking.add(runner, weight, scores);
        }
    }
    Ok(ranking)
}

pub fn ask_scorer(
    cycle: &mut Cycle,
    cluster: &Cluster,
    runner: usize,
    rows: &Rows,
    capacity: &[u32],
) -> Result<Arc<Scored>, Halt> {
    let capacity = if cycle.policy(runner).privileges().shares_capacity { capacity } else { &[] };
    Ok(cycle.ask::<Scored>(cluster, runner, rows, Some(capacity))?.answer)
}
