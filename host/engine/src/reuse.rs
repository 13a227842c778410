//! Getting a policy's answer at the least cost: from memory, by asking about changed rows alone, or by a whole call.
//!
//! An answer is kept with what its call read. It holds while no change in the journal touches those reads. If a change
//! touches only some rows, and the call promised independent rows, the others still hold.

use std::sync::Arc;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Cluster, Reads, Tick, Touch, Trial};

use crate::answer::{Answer, Filtered, Reserved, Scored};
use crate::breaker::Breaker;
use crate::cycle::Cycle;
use crate::memo::{Kept, Memo};
use crate::rows::Rows;
use crate::{Policy, PolicyFailure};

/// What one hook of one policy has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HookStats {
    /// Calls into the sandbox, of any kind.
    pub calls: u64,
    /// Those of the calls that were about changed rows alone.
    pub partial_calls: u64,
    /// Those of the calls that checked a promise of independent rows.
    pub checking_calls: u64,
    /// Answers that needed no call.
    pub reused: u64,
    /// Calls that failed, and those that were not made because the hook was resting.
    pub failures: u64,
    /// The time spent in calls.
    pub time: Duration,
    /// The fuel used by the calls that succeeded.
    pub fuel: u64,
}

/// A policy with all that is remembered about it.
pub struct Runner {
    pub policy: Arc<Policy>,
    /// By `Hook as usize`.
    pub stats: [HookStats; 3],
    pub breakers: [Breaker; 3],
    pub verdicts: Memo<Entry<Filtered>>,
    pub scores: Memo<Entry<Scored>>,
    pub effects: Memo<Entry<Reserved>>,
    /// By `Hook as usize`, how many answers have rested on a promise of independent rows.
    pub pieced_answers: [u64; 3],
    /// Such a promise has turned out false.
    pub has_broken_promise: bool,
    uses: u64,
}

impl Runner {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            stats: Default::default(),
            breakers: Default::default(),
            verdicts: Memo::default(),
            scores: Memo::default(),
            effects: Memo::default(),
            pieced_answers: Default::default(),
            has_broken_promise: false,
            uses: 0,
        }
    }

    pub fn stop_reusing(&mut self) {
        self.has_broken_promise = true;
        self.verdicts = Memo::default();
        self.scores = Memo::default();
        self.effects = Memo::default();
    }

    /// The memory for each hook's answers: enough for those of several hundred applications, and less for a tenant.
    fn max_bytes(&self, cluster: &Cluster) -> usize {
        ((1 << 20) + 512 * cluster.node_count()) / if self.policy.is_tenant() { 8 } else { 1 }
    }
}

/// An answer that is right for the rows that were asked about, with its grounds.
#[derive(Clone)]
pub struct Asked<A> {
    pub answer: Arc<A>,
    pub reads: Arc<Reads>,
    pub independent: bool,
}

pub struct Entry<A> {
    asked: Asked<A>,
    /// The rows for which the answer held at `tick`.
    known: FixedBitSet,
    /// How many rows the whole call was about. `None` once other calls have been written into its answer.
    batch_size: Option<usize>,
    tick: Tick,
    /// The capacities that it was told, if it read them.
    capacity: Vec<u32>,
    last_use: u64,
}

impl<A: Answer> Kept for Entry<A> {
    fn bytes(&self) -> usize {
        self.asked.answer.bytes() + self.asked.reads.bytes() + self.known.len() / 4 + 4 * self.capacity.len()
    }

    fn last_use(&self) -> u64 {
        self.last_use
    }
}

impl<A> Entry<A> {
    fn may_serve(&self, rows: &Rows) -> bool {
        self.asked.independent || !self.asked.reads.saw_batch() || self.known == *rows.bits()
    }

    /// Whether the answer is right for `rows`, all of which are known, only if rows are independent.
    fn rests_on_promise(&self, rows: &Rows) -> bool {
        self.asked.reads.saw_batch() && self.batch_size != Some(rows.count())
    }

    /// Brings `known` up to date. Returns the wanted rows that are not known, or `None` if nothing can be salvaged.
    fn missing(&mut self, cluster: &Cluster, now: i64, rows: &Rows, capacity: &[u32]) -> Option<FixedBitSet> {
        let reads = &self.asked.reads;
        if !reads.period().contains(&now) {
            return None;
        }
        if !reads.is_about_pod_alone() {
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
        // Starting over also forgets reads that no longer matter, which is worth more than saving a few rows.
        let affordable = if self.asked.independent { rows.count() / 2 } else { 0 };
        (missing.count_ones(..) <= affordable).then_some(missing)
    }
}

impl Cycle<'_> {
    /// The answer of a runner's policy about `rows`. `capacity` is given while scoring.
    pub fn ask<A: Answer>(
        &mut self,
        runner: usize,
        rows: &Rows,
        capacity: Option<&[u32]>,
    ) -> Result<Asked<A>, PolicyFailure> {
        let (cluster, reported) = (self.cluster, capacity.unwrap_or_default());
        self.runners[runner].uses += 1;
        let last_use = self.runners[runner].uses;
        let mut outdated = None;
        let memo = A::memo(&mut self.runners[runner]);
        if let Some((entries, index)) = self.reuse.then(|| memo.find(self.pod, |entry| entry.may_serve(rows))).flatten()
        {
            let entry = &mut entries[index];
            entry.last_use = last_use;
            match entry.missing(cluster, self.now, rows, reported) {
                Some(missing) if missing.is_clear() => {
                    let asked = entry.asked.clone();
                    let rests_on_promise = entry.rests_on_promise(rows);
                    self.runners[runner].stats[A::HOOK as usize].reused += 1;
                    return if rests_on_promise {
                        self.check_promise(runner, asked, rows, capacity)
                    } else {
                        Ok(asked)
                    };
                }
                missing => outdated = missing.zip(Some(entries.swap_remove(index))),
            }
        }
        if let Some((missing, entry)) = outdated
            && let Some(patched) = self.patch(runner, entry, &Rows::new(missing), capacity)?
        {
            let asked = self.keep(runner, patched, reported);
            return self.check_promise(runner, asked, rows, capacity);
        }
        let batch = rows.list(cluster);
        let called = self.call::<A>(runner, &Trial::default(), batch, capacity)?;
        let answer = Arc::new(A::new(called.answer, batch, cluster.node_count()));
        let entry = Entry {
            asked: Asked { answer, reads: Arc::new(called.reads), independent: called.independent },
            known: rows.bits().clone(),
            batch_size: Some(rows.count()),
            tick: cluster.tick(),
            capacity: Vec::new(),
            last_use,
        };
        Ok(self.keep(runner, entry, reported))
    }

    /// Asks about `missing` alone and writes that into `entry`, unless the call turns out not to be independent after all.
    fn patch<A: Answer>(
        &mut self,
        runner: usize,
        mut entry: Entry<A>,
        missing: &Rows,
        capacity: Option<&[u32]>,
    ) -> Result<Option<Entry<A>>, PolicyFailure> {
        let batch = missing.list(self.cluster);
        let called = self.call::<A>(runner, &Trial::default(), batch, capacity)?;
        self.runners[runner].stats[A::HOOK as usize].partial_calls += 1;
        let Asked { answer, reads, .. } = &mut entry.asked;
        if !called.independent || !Arc::make_mut(answer).patch(called.answer, batch, self.cluster.node_count()) {
            return Ok(None);
        }
        Arc::make_mut(reads).join(&called.reads);
        entry.known.union_with(missing.bits());
        entry.batch_size = None;
        Ok(Some(entry))
    }

    fn keep<A: Answer>(&mut self, runner: usize, mut entry: Entry<A>, capacity: &[u32]) -> Asked<A> {
        let (asked, runner) = (entry.asked.clone(), &mut self.runners[runner]);
        if self.reuse
            && !runner.has_broken_promise
            && !asked.reads.is_untracked()
            && asked.answer.may_be_kept(&asked.reads)
        {
            if asked.reads.saw_capacity() {
                entry.capacity = capacity.to_vec();
            }
            let max_bytes = runner.max_bytes(self.cluster);
            A::memo(runner).insert(self.pod, asked.reads.of_pod(), entry, max_bytes);
        }
        asked
    }
}
