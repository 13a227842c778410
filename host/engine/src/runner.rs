//! Gets one policy's answer at the least cost: from the memo, by a call about changed rows only, or by a whole call.
//!
//! ```text
//! look_up -+-> Known
//!          +-> Needs a call -> apply_result -+-> Known
//!                   ^------------------------+
//! ```

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasched_cluster::{Cluster, Members, Object, Row, Scene, Tick, Touch};
use wasched_sandbox::{Called, Failure, FailureKind, Hook, Output, TracedRead};

use crate::answer::Answer;
use crate::breaker::Breaker;
use crate::circumstances::OldAnswer;
use crate::failure::{BrokenPromise, PolicyFailure};
use crate::kept::{Keepable, Kept, KeptAnswers, Reply};
use crate::policy::Policy;
use crate::publishing;
use crate::rows::Rows;

/// Most false promises of independent rows show in the first few answers, so each of those answers is checked.
const ALWAYS_CHECKED: u64 = 8;
/// Later answers are checked at this interval, which keeps the whole calls a small part of the cost of reuse.
const CHECK_INTERVAL: u64 = 64;
/// The extender waits for workers, which delays every pod of the cluster. After this long, a cycle starts no more such
/// calls.
const MAX_AWAITED_TENANT_TIME: Duration = Duration::from_secs(1);

/// What one hook of one policy has cost so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HookStats {
    /// Calls into the sandbox, of any kind.
    pub calls: u64,
    /// The calls that were about changed rows only.
    pub partial_calls: u64,
    /// The calls that checked a promise of independent rows.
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
    /// The most fuel that one successful call used.
    pub most_fuel: u64,
    /// The most memory that one successful call used, in bytes.
    pub most_memory: usize,
}

/// The inputs and settings of a call to a policy.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a Object,
    pub now: i64,
    /// The capacity of each row, which scorers and proposers may read.
    pub capacity: Option<&'a [u32]>,
    /// The pod's predicates that publish anything.
    pub publishers: &'a [Arc<Policy>],
    /// For a proposer, the gang's members.
    pub members: Option<Members<'a>>,
    pub reuse: bool,
    /// A policy that keeps failing is rested.
    pub may_rest: bool,
    /// The answer is only compared with the decision.
    pub is_compared: bool,
    pub wants_detail: bool,
}

impl<'a> Question<'a> {
    pub fn scene(&self, batch: &'a Arc<[Row]>) -> Scene<'a> {
        Scene { capacity: self.capacity, members: self.members, ..Scene::new(self.cluster, self.pod, batch, self.now) }
    }
}

/// The next step towards an answer.
pub enum Step<A> {
    Known(Reply<A>),
    Needs(NeededCall<A>),
}

/// A call that has to be made.
pub struct NeededCall<A> {
    purpose: Purpose<A>,
    /// The rows that the answer is wanted for.
    pub wanted: Rows,
    /// The last tick at which the answers that the call builds on were known to be valid. A call to a worker ends at a
    /// later tick.
    pub tick: Tick,
}

enum Purpose<A> {
    Whole,
    /// The call is about these rows alone, and is written into the kept answer.
    Patch(Box<Kept<A>>, Rows),
    /// The call is compared with this answer, which rests on a promise of independent rows.
    Check(Reply<A>),
}

impl<A> NeededCall<A> {
    pub fn batch(&self, cluster: &Cluster) -> &Arc<[Row]> {
        match &self.purpose {
            Purpose::Patch(_, missing) => missing.list(cluster),
            Purpose::Whole | Purpose::Check(_) => self.wanted.list(cluster),
        }
    }

    /// Whether the answer will rest on an earlier call too.
    pub fn is_patch(&self) -> bool {
        matches!(self.purpose, Purpose::Patch(..))
    }
}

/// One call, with each of its reads.
#[derive(Clone, Debug)]
pub struct TracedCall {
    /// The policy's title.
    pub policy: String,
    /// The hook that was called.
    pub hook: Hook,
    /// The call's reads in order, up to its end or its failure.
    pub reads: Vec<TracedRead>,
}

/// What the calls of one cycle have to report besides their answers.
#[derive(Default)]
pub struct CallNotes {
    /// If details are wanted, each policy's title with a line that it logged.
    pub logs: Vec<(String, String)>,
    /// If details are wanted, each call with its reads.
    pub calls: Vec<TracedCall>,
    pub broken_promises: Vec<BrokenPromise>,
    /// The workers' answers that this cycle has used, and that a fresh call might not repeat.
    pub old_answers: Vec<OldAnswer>,
    pub tenant_time: Duration,
}

/// A policy with its kept answers, statistics and circuit breakers.
pub struct Runner {
    pub policy: Arc<Policy>,
    /// Indexed by `Hook as usize`, as are the breakers and `promise_uses`.
    pub stats: [HookStats; Hook::ALL.len()],
    breakers: [Breaker; Hook::ALL.len()],
    /// Comparisons have their own breakers, so that failures there do not rest a candidate for its own share.
    comparison_breakers: [Breaker; Hook::ALL.len()],
    /// How many answers have rested on a promise of independent rows.
    promise_uses: [u64; Hook::ALL.len()],
    /// Such a promise has turned out false, so nothing that this version of the policy answers is reused.
    has_broken_promise: bool,
    kept: KeptAnswers,
    /// The publishers whose values the kept answers rest on.
    publishers: Vec<Arc<Policy>>,
    uses: u64,
}

impl Runner {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            stats: Default::default(),
            breakers: Default::default(),
            comparison_breakers: Default::default(),
            promise_uses: Default::default(),
            has_broken_promise: false,
            kept: KeptAnswers::default(),
            publishers: Vec::new(),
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
        let mut step = self.look_up(question, rows);
        loop {
            let need = match step {
                Step::Known(reply) => return Ok(reply),
                Step::Needs(need) => need,
            };
            let batch = need.batch(question.cluster).clone();
            let called = self.call::<A>(question, &batch, notes)?;
            step = self.apply_result(question, need, &batch, called, notes);
        }
    }

    /// Looks for a kept answer about `rows`. Returns that answer, or the call that is still needed.
    pub fn look_up<A: Keepable>(&mut self, question: Question, rows: &Rows) -> Step<A> {
        let Question { cluster, pod, .. } = question;
        self.uses += 1;
        self.follow_publishers(question.publishers);
        let needs = |purpose| Step::Needs(NeededCall { purpose, wanted: rows.clone(), tick: cluster.tick() });
        let memo = A::memo(&mut self.kept);
        let found = if question.reuse { memo.find(pod, cluster, |kept| kept.may_serve(rows)) } else { None };
        let Some((entries, index)) = found else { return needs(Purpose::Whole) };
        let kept = &mut entries[index];
        kept.last_use = self.uses;
        let missing = kept.missing(cluster, question.now, rows, question.capacity.unwrap_or_default());
        if missing.as_ref().is_some_and(|missing| missing.is_clear()) {
            let reply = kept.reply.clone();
            self.stats[A::HOOK as usize].reused += 1;
            let is_checked = kept.rests_on_promise(rows) && self.is_due_for_check::<A>();
            return if is_checked { needs(Purpose::Check(reply)) } else { Step::Known(reply) };
        }
        let outdated = entries.swap_remove(index);
        needs(missing.map_or(Purpose::Whole, |missing| Purpose::Patch(Box::new(outdated), Rows::new(missing))))
    }

    /// Uses the result of the call that `need` asked for. `batch` is the rows that the call was about.
    pub fn apply_result<A: Keepable>(
        &mut self,
        question: Question,
        need: NeededCall<A>,
        batch: &[Row],
        called: Called<A::Raw>,
        notes: &mut CallNotes,
    ) -> Step<A> {
        let NeededCall { purpose, wanted, tick } = need;
        let cluster = question.cluster;
        match purpose {
            Purpose::Whole => {
                let reply = Reply::of(called, batch, cluster);
                let known = wanted.bits().clone();
                let batch_size = Some(wanted.count());
                let kept = Kept { reply, known, batch_size, tick, capacity: Vec::new(), last_use: self.uses };
                Step::Known(self.keep(question, kept))
            }
            Purpose::Patch(mut kept, missing) => {
                self.stats[A::HOOK as usize].partial_calls += 1;
                if !called.independent || !Arc::make_mut(&mut kept.reply.answer).patch(called.answer, batch, cluster) {
                    return Step::Needs(NeededCall { purpose: Purpose::Whole, wanted, tick });
                }
                Arc::make_mut(&mut kept.reply.reads).join(&called.reads);
                kept.known.union_with(missing.bits());
                kept.batch_size = None;
                let reply = self.keep(question, *kept);
                if self.is_due_for_check::<A>() {
                    return Step::Needs(NeededCall { purpose: Purpose::Check(reply), wanted, tick });
                }
                Step::Known(reply)
            }
            Purpose::Check(patched) => {
                self.stats[A::HOOK as usize].checking_calls += 1;
                let whole = Reply::<A>::of(called, batch, cluster);
                if !is_untouched(&patched, question, tick) {
                    return Step::Known(whole);
                }
                if whole.answer.agrees_with(&patched.answer, batch) {
                    return Step::Known(patched);
                }
                self.has_broken_promise = true;
                self.kept = KeptAnswers::default();
                notes.broken_promises.push(BrokenPromise { policy: self.policy.clone(), hook: A::HOOK });
                Step::Known(Reply { independent: false, ..whole })
            }
        }
    }

    /// Calls into the sandbox, and records the call's cost. The answer is indexed by position in `batch`.
    pub fn call<A: Answer>(
        &mut self,
        question: Question,
        batch: &Arc<[Row]>,
        notes: &mut CallNotes,
    ) -> Result<Called<A::Raw>, PolicyFailure> {
        Ok(self.call_hook(A::HOOK, question, batch, notes)?.map(A::part_of))
    }

    /// As [`call`](Self::call), for any hook.
    pub fn call_hook(
        &mut self,
        hook: Hook,
        question: Question,
        batch: &Arc<[Row]>,
        notes: &mut CallNotes,
    ) -> Result<Called<Output>, PolicyFailure> {
        self.check_not_resting(hook, question)?;
        if question.may_rest && self.policy.plugin.runs_in_worker() && notes.tenant_time > MAX_AWAITED_TENANT_TIME {
            let why =
                format!("its namespace's policies have taken over {MAX_AWAITED_TENANT_TIME:?} for this pod already");
            return self.account(hook, question, Err(Failure::from(FailureKind::Host(why))), notes);
        }
        let started = Instant::now();
        let result =
            publishing::call(&self.policy, hook, question.scene(batch), question.wants_detail, question.publishers);
        let time = started.elapsed();
        if self.policy.privileges().charged_to.is_some() {
            notes.tenant_time += time;
        }
        self.count_call(hook, batch.len(), time);
        self.account(hook, question, result, notes)
    }

    pub fn check_not_resting(&mut self, hook: Hook, question: Question) -> Result<(), PolicyFailure> {
        let last = self.breaker(hook, question).resting(question.pod.namespace(), question.now);
        let Some(failure) = last.filter(|_| question.may_rest).cloned() else { return Ok(()) };
        self.stats[hook as usize].failures += 1;
        Err(PolicyFailure { resting: true, ..PolicyFailure::new(&self.policy, hook, failure) })
    }

    pub fn count_call(&mut self, hook: Hook, rows: usize, time: Duration) {
        let stats = &mut self.stats[hook as usize];
        stats.calls += 1;
        stats.rows += rows as u64;
        stats.time += time;
    }

    /// Records the result of a call in the statistics and the breaker.
    pub fn account(
        &mut self,
        hook: Hook,
        question: Question,
        result: Result<Called<Output>, Failure>,
        notes: &mut CallNotes,
    ) -> Result<Called<Output>, PolicyFailure> {
        let namespace = question.pod.namespace();
        let stats = &mut self.stats[hook as usize];
        if question.wants_detail {
            let reads = result.as_ref().map_or_else(|failure| &failure.trace, |called| &called.trace).clone();
            notes.calls.push(TracedCall { policy: self.policy.title().into_owned(), hook, reads });
        }
        match result {
            Ok(mut called) => {
                called.independent &= !self.has_broken_promise;
                stats.fuel += called.fuel;
                stats.most_fuel = stats.most_fuel.max(called.fuel);
                stats.most_memory = stats.most_memory.max(called.memory);
                self.breaker(hook, question).succeeded(namespace);
                if question.wants_detail {
                    notes.logs.extend(called.log.iter().map(|line| (self.policy.title().into_owned(), line.clone())));
                }
                Ok(called)
            }
            Err(failure) => {
                stats.failures += 1;
                if question.may_rest && !matches!(failure.kind, FailureKind::Host(_)) {
                    self.breaker(hook, question).failed(namespace, &failure, question.now);
                }
                Err(PolicyFailure::new(&self.policy, hook, failure))
            }
        }
    }

    fn follow_publishers(&mut self, publishers: &[Arc<Policy>]) {
        let is_reader = !self.policy.plugin.description().needs_published.is_empty();
        if is_reader && !self.publishers.iter().map(Arc::as_ptr).eq(publishers.iter().map(Arc::as_ptr)) {
            self.kept = KeptAnswers::default();
            self.publishers = publishers.to_vec();
        }
    }

    fn breaker(&mut self, hook: Hook, question: Question) -> &mut Breaker {
        let breakers = if question.is_compared { &mut self.comparison_breakers } else { &mut self.breakers };
        &mut breakers[hook as usize]
    }

    fn keep<A: Keepable>(&mut self, question: Question, mut kept: Kept<A>) -> Reply<A> {
        let reply = kept.reply.clone();
        let is_reusable = !self.has_broken_promise && !reply.reads.is_untracked();
        if question.reuse && is_reusable && reply.answer.may_be_kept(&reply.reads) {
            if reply.reads.saw_capacity() {
                kept.capacity = question.capacity.unwrap_or_default().to_vec();
            }
            // This limit applies to each hook of each policy, and holds the answers for several hundred applications.
            let usual_bytes = (1 << 20) + 512 * question.cluster.node_count();
            let max_bytes = usual_bytes / 8 * self.policy.privileges().memory_eighths;
            A::memo(&mut self.kept).insert(question.pod, question.cluster, reply.reads.of_pod(), kept, max_bytes);
        }
        reply
    }

    /// Whether to compare this answer with a whole call. An answer that was patched, or that serves another batch than
    /// it was made for, is right only if the promise of independent rows is true. So a sample of such answers is
    /// checked.
    fn is_due_for_check<A: Answer>(&mut self) -> bool {
        let count = &mut self.promise_uses[A::HOOK as usize];
        *count += 1;
        *count <= ALWAYS_CHECKED || count.is_multiple_of(CHECK_INTERVAL)
    }
}

/// Whether nothing that `reply` read has changed since `tick`, in any namespace.
pub fn is_untouched<A>(reply: &Reply<A>, question: Question, tick: Tick) -> bool {
    let cluster = question.cluster;
    let leaves_alone = |change| reply.reads.touch(cluster, change, |_| {}) == Touch::Nothing;
    reply.reads.period().contains(&question.now)
        && cluster.changes_since(tick).is_some_and(|mut changes| changes.all(leaves_alone))
}
