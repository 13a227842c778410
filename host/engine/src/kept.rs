//! Answers that are kept for later pods, and the check of which rows of such an answer are still valid.
//!
//! An answer is kept with what its call read. It holds while no change in the journal touches those reads. If a change
//! touches only some rows, and the call promised independent rows, the others still hold.
//!
//! Failures and effects are never kept, nor the answer of a call whose reads are untracked, because it read WASI's wall
//! clock or asked over 256 questions about the pod.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Reads, Row, Tick, Touch};
use wasched_sandbox::{Called, Membership};

use crate::answer::{Answer, Filtered, Reserved, Scored};
use crate::memo::{Memo, MemoEntry};
use crate::rows::Rows;

/// An answer that is valid for the rows that were asked about, with the reads that it rests on.
#[derive(Clone)]
pub struct Reply<A> {
    pub answer: Arc<A>,
    pub reads: Arc<Reads>,
    pub independent: bool,
}

impl<A: Answer> Reply<A> {
    /// The reply of one call about `batch`.
    pub fn of(called: Called<A::Raw>, batch: &[Row], cluster: &Cluster) -> Self {
        let answer = Arc::new(A::new(called.answer, batch, cluster));
        Self { answer, reads: Arc::new(called.reads), independent: called.independent }
    }
}

pub struct Kept<A> {
    pub reply: Reply<A>,
    /// The rows for which the answer held at `tick`.
    pub known: FixedBitSet,
    /// How many rows the whole call was about. `None` once the answer has been patched.
    pub batch_size: Option<usize>,
    pub tick: Tick,
    /// The capacities that the call was given, if it read them.
    pub capacity: Vec<u32>,
    pub last_use: u64,
}

/// One policy's kept answers.
#[derive(Default)]
pub struct KeptAnswers {
    verdicts: Memo<Kept<Filtered>>,
    scores: Memo<Kept<Scored>>,
    effects: Memo<Kept<Reserved>>,
    memberships: Memo<Kept<Membership>>,
}

/// An answer that has a memo among the [`KeptAnswers`].
pub trait Keepable: Answer {
    fn memo(answers: &mut KeptAnswers) -> &mut Memo<Kept<Self>>;
}

impl Keepable for Filtered {
    fn memo(answers: &mut KeptAnswers) -> &mut Memo<Kept<Self>> {
        &mut answers.verdicts
    }
}

impl Keepable for Scored {
    fn memo(answers: &mut KeptAnswers) -> &mut Memo<Kept<Self>> {
        &mut answers.scores
    }
}

impl Keepable for Reserved {
    fn memo(answers: &mut KeptAnswers) -> &mut Memo<Kept<Self>> {
        &mut answers.effects
    }
}

impl Keepable for Membership {
    fn memo(answers: &mut KeptAnswers) -> &mut Memo<Kept<Self>> {
        &mut answers.memberships
    }
}

impl<A: Answer> MemoEntry for Kept<A> {
    fn bytes(&self) -> usize {
        self.reply.answer.bytes() + self.reply.reads.bytes() + self.known.len() / 4 + 4 * self.capacity.len()
    }

    fn last_use(&self) -> u64 {
        self.last_use
    }
}

impl<A> Kept<A> {
    /// Whether the answer can be used for a question about `rows`, perhaps after a patch.
    pub fn may_serve(&self, rows: &Rows) -> bool {
        self.reply.independent
            || !self.reply.reads.saw_batch()
            || self.known.symmetric_difference_count(rows.bits()) == 0
    }

    /// Whether using the answer for `rows` relies on the promise of independent rows. All of `rows` must be known.
    pub fn rests_on_promise(&self, rows: &Rows) -> bool {
        self.reply.reads.saw_batch() && self.batch_size != Some(rows.count())
    }

    /// Updates `known` from the journal. Returns the rows to ask about again, or `None` if a whole call is needed.
    pub fn missing(&mut self, cluster: &Cluster, now: i64, rows: &Rows, capacity: &[u32]) -> Option<FixedBitSet> {
        let reads = &self.reply.reads;
        if !reads.period().contains(&now) {
            return None;
        }
        if !reads.is_about_pod_alone() {
            self.known.grow(cluster.row_capacity());
            for change in cluster.changes_since(self.tick)? {
                if reads.touch(cluster, change, |row| self.known.remove(row as usize)) == Touch::Everything {
                    return None;
                }
            }
            self.tick = cluster.tick();
        }
        if !reads.saw_batch() {
            return Some(FixedBitSet::new());
        }
        if reads.saw_capacity() && self.capacity != capacity {
            for row in (0..self.known.len()).filter(|&row| self.capacity.get(row) != capacity.get(row)) {
                self.known.remove(row);
            }
            self.capacity = capacity.to_vec();
        }
        let mut missing = rows.bits().clone();
        missing.difference_with(&self.known);
        // A whole call also drops reads that no longer matter, which is worth more than saving a few rows.
        let affordable = if self.reply.independent { rows.count() / 2 } else { 0 };
        (missing.count_ones(..) <= affordable).then_some(missing)
    }
}
