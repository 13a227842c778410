//! Gets one policy's answer at the least cost: from memory, by asking about changed rows alone, or by a whole call.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasched_cluster::{Cluster, Object, Row, Scene};
use wasched_sandbox::{Called, FailureKind};

use crate::answer::Answer;
use crate::breaker::Breaker;
use crate::failure::{BrokenPromise, PolicyFailure};
use crate::kept::{Keepable, Kept, KeptAnswers, Reply};
use crate::policy::Policy;
use crate::rows::Rows;

/// Most false promises of independent rows show in the first few answers, so each of those is checked.
const ALWAYS_CHECKED: u64 = 8;
/// A whole call takes five to ten times as long as one about a changed row, so this adds about a tenth to those.
const CHECK_INTERVAL: u64 = 64;

/// What one hook of one policy has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HookStats {
    /// Calls into the sandbox, of any kind.
    pub calls: u64,
    /// Those of the calls that were about changed rows alone.
    pub partial_calls: u64,
    /// Those of the calls that checked a promise of independent rows.
    pub checking_calls: u64,
    /// The nodes that the calls were about, added up.
    pub rows: u64,
    /// Answers that needed no call.
    pub reused: u64,
    /// Calls that failed, and those that were not made because the hook was resting.
    pub failures: u64,
    /// The time spent in calls. It is measured for people to read, and no decision depends on it.
    pub time: Duration,
    /// The fuel used by the calls that succeeded.
    pub fuel: u64,
}

/// What a policy is asked about, and in what manner.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Object,
    pub now: i64,
    /// Given while scoring.
    pub capacity: Option<&'a [u32]>,
    pub reuse: bool,
    /// A policy that keeps failing is rested.
    pub may_rest: bool,
    pub wants_detail: bool,
}

/// What the calls of one cycle have to report besides their answers.
#[derive(Default)]
pub struct CallNotes {
    /// If details are wanted, each policy's name with a line that it logged.
    pub logs: Vec<(String, String)>,
    pub broken_promises: Vec<BrokenPromise>,
    pub tenant_time: Duration,
}

/// A policy with all that is remembered about it.
pub struct Runner {
    pub policy: Arc<Policy>,
    /// By `Hook as usize`, as are `breakers` and `pieced_answers`.
    pub stats: [HookStats; 3],
    breakers: [Breaker; 3],
    /// How many answers have rested on a promise of independent rows.
    pieced_answers: [u64; 3],
    /// Such a promise has turned out false, so nothing that this version of the policy answers is reused.
    has_broken_promise: bool,
    kept: KeptAnswers,
    uses: u64,
}

impl Runner {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            stats: Default::default(),
            breakers: Default::default(),
            pieced_answers: Default::default(),
            has_broken_promise: false,
            kept: KeptAnswers::default(),
            uses: 0,
        }
    }

    /// The policy's answer about `rows`.
    pub fn ask<A: Keepable>(
        &mut self,
        question: Question,
        rows: &Rows,
        notes: &mut CallNotes,
    ) -> Result<Reply<A>, PolicyFailure> {
        let Question { cluster, pod, .. } = question;
        self.uses += 1;
        let memo = A::memo(&mut self.kept);
        let found = if question.reuse { memo.find(pod, |kept| kept.may_serve(rows)) } else { None };
        if let Some((entries, index)) = found {
            let kept = &mut entries[index];
            kept.last_use = self.uses;
            let missing = kept.missing(cluster, question.now, rows, question.capacity.unwrap_or_default());
            if missing.as_ref().is_some_and(|missing| missing.is_clear()) {
                let reply = kept.reply.clone();
                self.stats[A::HOOK as usize].reused += 1;
                return if kept.rests_on_promise(rows) {
                    self.check_promise(question, reply, rows, notes)
                } else {
                    Ok(reply)
                };
            }
            let outdated = entries.swap_remove(index);
            if let Some(missing) = missing
                && let Some(patched) = self.patch(question, outdated, &Rows::new(missing), notes)?
            {
                let reply = self.keep(question, patched);
                return self.check_promise(question, reply, rows, notes);
            }
        }
        let kept = Kept {
            reply: self.ask_afresh(question, rows.list(cluster), notes)?,
            known: rows.bits().clone(),
            batch_size: Some(rows.count()),
            tick: cluster.tick(),
            capacity: Vec::new(),
            last_use: self.uses,
        };
        Ok(self.keep(question, kept))
    }

    /// Calls into the sandbox, and accounts for it. The answer goes by the rows of `batch`.
    pub fn call<A: Answer>(
        &mut self,
        question: Question,
        batch: &Arc<[Row]>,
        notes: &mut CallNotes,
    ) -> Result<Called<A::Raw>, PolicyFailure> {
        let Question { cluster, pod, now, capacity, .. } = question;
        let stats = &mut self.stats[A::HOOK as usize];
        let breaker = &mut self.breakers[A::HOOK as usize];
        let failed = |failure, resting| PolicyFailure { policy: self.policy.clone(), hook: A::HOOK, failure, resting };
        if let Some(last) = breaker.resting(pod.namespace(), now).filter(|_| question.may_rest) {
            stats.failures += 1;
            return Err(failed(last.clone(), true));
        }
        let started = Instant::now();
        let result = A::call(&self.policy, Scene { cluster, pod, batch, capacity, now }, question.wants_detail);
        let time = started.elapsed();
        stats.calls += 1;
        stats.rows += batch.len() as u64;
        stats.time += time;
        if self.policy.privileges().charged_to.is_some() {
            notes.tenant_time += time;
        }
        match result {
            Ok(mut called) => {
                called.independent &= !self.has_broken_promise;
                stats.fuel += called.fuel;
                breaker.succeeded(pod.namespace());
                if question.wants_detail {
                    notes.logs.extend(called.log.iter().map(|line| (self.policy.name.clone(), line.clone())));
                }
                Ok(called)
            }
            Err(failure) => {
                stats.failures += 1;
                if question.may_rest && !matches!(failure.kind, FailureKind::Host(_)) {
                    breaker.failed(pod.namespace(), &failure, now);
                }
                Err(failed(failure, false))
            }
        }
    }

    fn ask_afresh<A: Answer>(
        &mut self,
        question: Question,
        batch: &Arc<[Row]>,
        notes: &mut CallNotes,
    ) -> Result<Reply<A>, PolicyFailure> {
        let called = self.call::<A>(question, batch, notes)?;
        let answer = Arc::new(A::new(called.answer, batch, question.cluster));
        Ok(Reply { answer, reads: Arc::new(called.reads), independent: called.independent })
    }

    /// Asks about `missing` alone and writes that into `kept`, unless the call turns out not to be independent after all.
    fn patch<A: Answer>(
        &mut self,
        question: Question,
        mut kept: Kept<A>,
        missing: &Rows,
        notes: &mut CallNotes,
    ) -> Result<Option<Kept<A>>, PolicyFailure> {
        let batch = missing.list(question.cluster);
        let called = self.call::<A>(question, batch, notes)?;
        self.stats[A::HOOK as usize].partial_calls += 1;
        if !called.independent || !Arc::make_mut(&mut kept.reply.answer).patch(called.answer, batch, question.cluster) {
            return Ok(None);
        }
        Arc::make_mut(&mut kept.reply.reads).join(&called.reads);
        kept.known.union_with(missing.bits());
        kept.batch_size = None;
        Ok(Some(kept))
    }

    fn keep<A: Keepable>(&mut self, question: Question, mut kept: Kept<A>) -> Reply<A> {
        let reply = kept.reply.clone();
        let is_reusable = !self.has_broken_promise && !reply.reads.is_untracked();
        if question.reuse && is_reusable && reply.answer.may_be_kept(&reply.reads) {
            if reply.reads.saw_capacity() {
                kept.capacity = question.capacity.unwrap_or_default().to_vec();
            }
            // Enough for the answers of several hundred applications.
            let usual_bytes = (1 << 20) + 512 * question.cluster.node_count();
            let max_bytes = usual_bytes / 8 * self.policy.privileges().memory_eighths;
            A::memo(&mut self.kept).insert(question.pod, reply.reads.of_pod(), kept, max_bytes);
        }
        reply
    }

    /// An answer that is pieced together from several calls, or that serves another batch than it was made for, is
    /// right only if the promise of independent rows is true. A sample of them is compared with a whole call.
    fn check_promise<A: Answer>(
        &mut self,
        question: Question,
        pieced: Reply<A>,
        rows: &Rows,
        notes: &mut CallNotes,
    ) -> Result<Reply<A>, PolicyFailure> {
        let count = &mut self.pieced_answers[A::HOOK as usize];
        *count += 1;
        if *count > ALWAYS_CHECKED && !count.is_multiple_of(CHECK_INTERVAL) {
            return Ok(pieced);
        }
        let batch = rows.list(question.cluster);
        let whole = self.ask_afresh::<A>(question, batch, notes)?;
        self.stats[A::HOOK as usize].checking_calls += 1;
        if whole.answer.agrees_with(&pieced.answer, batch) {
            return Ok(pieced);
        }
        self.has_broken_promise = true;
        self.kept = KeptAnswers::default();
        notes.broken_promises.push(BrokenPromise { policy: self.policy.clone(), hook: A::HOOK });
        Ok(Reply { independent: false, ..whole })
    }
}
