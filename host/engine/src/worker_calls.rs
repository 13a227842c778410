//! Holds the calls to a tenant's worker for one pod, and their answers, while other namespaces' pods are placed.
//!
//! A cycle that needs a worker's answer starts the call and is given up. When the call has ended, the cycle runs again
//! from the start and finds the answer here. Answers stay until the pod is decided, so each cycle gets one call
//! further.
//!
//! An answer is valid while its [`Basis`] holds: a change to nodes or to the tenant's namespace outdates it. A running
//! call sees nodes' totals as they were at its first read of one, so its answer may rest on totals that other
//! namespaces have changed since. Cluster policies always see the current state. Nodes that become feasible in the
//! meantime are not used for this pod.
//!
//! Only `run` works this way. The extender and the offline commands wait for the worker, and serve its reads at once.

use std::any::Any;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use fixedbitset::FixedBitSet;
use wasched_cluster::{Basis, Cluster, Object, Reads, Row, Tick};
use wasched_sandbox::{BackgroundCall, Called, Failure, FailureKind, Hook, Output, Progress};

use crate::circumstances::OldAnswer;
use crate::decision::Placement;
use crate::failure::{Halt, PolicyFailure};
use crate::kept::{Keepable, Reply};
use crate::policy::Policy;
use crate::rows::Rows;
use crate::runner::{CallNotes, NeededCall, Question, Runner, Step, is_untouched};

/// The most calls to one hook for one decision. Beyond it the hook fails, and the namespace's next pod gets its turn.
const MAX_CALLS: u32 = 10;

/// The state of every call to a worker that one pod's decision has needed so far.
pub struct WorkerCalls {
    pod: Object,
    waker: Waker,
    entries: Vec<Entry>,
    /// The call that the pod waits for, with the index of its entry.
    running: Option<(BackgroundCall, usize)>,
    /// The nodes that have been feasible in every cycle so far. A newly feasible node does not cause another call to a
    /// scorer.
    offered: Option<FixedBitSet>,
    /// The node that reservers have been asked about.
    chosen: Option<Row>,
    /// A predicate's answer in this cycle rests on totals that have changed since.
    has_old_verdict: bool,
    /// The failures of the candidates whose stable versions have taken over.
    fallbacks: Vec<PolicyFailure>,
    /// The placements of the pod's gang so far, which the running call must see.
    planned: Vec<(Arc<Object>, Placement)>,
}

/// The progress of one hook of one policy.
struct Entry {
    policy: Arc<Policy>,
    hook: Hook,
    /// For a scorer that is asked in a comparison, the candidate's runner. A comparison may score other nodes than the
    /// decision does.
    comparison: Option<usize>,
    calls: u32,
    state: State,
}

enum State {
    Unasked,
    Asked(Asked),
    Ended(Asked, Box<Result<Called<Output>, Failure>>, Basis),
    Answered(Answered),
    Failed(PolicyFailure),
}

struct Asked {
    /// A [`NeededCall`] for the hook's type of answer.
    need: Box<dyn Any>,
    batch: Arc<[Row]>,
}

struct Answered {
    /// A [`Reply`] of the hook's type of answer.
    reply: Box<dyn Any>,
    reads: Arc<Reads>,
    rows: FixedBitSet,
    basis: Basis,
    /// The answer was exact for every namespace at this tick or at a later one.
    since: Tick,
}

/// What [`WorkerCalls::serve`] did.
pub struct ServeResult {
    pub time: Duration,
    /// Set if the call has ended: its policy, its hook, the size of its batch, and its total time.
    pub ended: Option<(Arc<Policy>, Hook, usize, Duration)>,
}

impl WorkerCalls {
    pub fn new(pod: &Object, waker: &Waker) -> Self {
        Self {
            pod: pod.clone(),
            waker: waker.clone(),
            entries: Vec::new(),
            running: None,
            offered: None,
            chosen: None,
            has_old_verdict: false,
            fallbacks: Vec::new(),
            planned: Vec::new(),
        }
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn is_about(&self, pod: &Object) -> bool {
        self.pod == *pod
    }

    /// Whether a predicate's answer in this cycle rests on outdated totals. If so, the change that would wake the pod
    /// may already have happened.
    pub fn has_old_verdict(&self) -> bool {
        self.has_old_verdict
    }

    pub fn fallbacks(&self) -> &[PolicyFailure] {
        &self.fallbacks
    }

    /// Records the candidates that have failed. A stable version that takes over is not limited to its candidate's
    /// nodes.
    pub fn follow_fallbacks(&mut self, fallbacks: &[PolicyFailure]) {
        if fallbacks.len() != self.fallbacks.len() {
            self.fallbacks = fallbacks.to_vec();
            self.offered = None;
            self.chosen = None;
        }
    }

    pub fn show_planned(&mut self, planned: Vec<(Arc<Object>, Placement)>) {
        self.planned = planned;
    }

    /// Serves the running call's next read, or collects its result. `None` if the call needs nothing.
    pub fn serve(&mut self, cluster: &mut Cluster) -> Option<ServeResult> {
        for entry in &mut self.entries {
            if let State::Answered(answered) = &mut entry.state
                && answered.basis.is_far_behind(cluster)
            {
                answered.basis.holds(cluster, &answered.reads);
            }
        }
        let (call, index) = self.running.as_mut()?;
        let entry = &mut self.entries[*index];
        let before = call.time();
        let progress = call.serve(cluster, |trial| {
            for (member, placement) in &self.planned {
                // The gang's search meets the same error when it resumes, and then starts over.
                let _ = trial.place(member, &placement.node, &placement.effects);
            }
        });
        let in_all = call.time();
        let answer = match progress {
            Progress::Running => return None,
            Progress::Served => return Some(ServeResult { time: in_all - before, ended: None }),
            Progress::Ended(result, basis) => Some((result, basis)),
            Progress::Outdated => None,
        };
        self.running = None;
        let State::Asked(asked) = std::mem::replace(&mut entry.state, State::Unasked) else { return None };
        let ended = Some((entry.policy.clone(), entry.hook, asked.batch.len(), in_all));
        if let Some((result, basis)) = answer {
            entry.state = State::Ended(asked, result, basis);
        }
        Some(ServeResult { time: in_all - before, ended })
    }

    /// As [`Runner::ask`], but where that would call the policy, this starts the call and halts the cycle.
    /// `comparison` is the runner of the candidate that is being compared, if one is.
    pub fn ask<A: Keepable>(
        &mut self,
        runner: &mut Runner,
        question: Question,
        rows: &Rows,
        comparison: Option<usize>,
        notes: &mut CallNotes,
    ) -> Result<Reply<A>, Halt> {
        let index = self.entry_for(&runner.policy, A::HOOK, comparison.filter(|_| A::HOOK == Hook::Score));
        let earlier = std::mem::replace(&mut self.entries[index].state, State::Unasked);
        let step = resume::<A>(earlier, runner, question, rows, notes);
        let result = step.and_then(|step| match step {
            Resumed::Answered(answered) => Ok(Some(answered)),
            Resumed::Needs(need) => self.begin_call(index, runner, question, need, notes).map(|()| None),
        });
        match result {
            Ok(None) => Err(Halt::AwaitsWorker),
            Ok(Some(answered)) => {
                let reply = answered.reply.downcast_ref::<Reply<A>>().expect("an entry is of one hook").clone();
                let is_old = !is_untouched(&reply, question, answered.since);
                let is_among_more =
                    !reply.independent && reply.reads.saw_batch() && answered.rows.count_ones(..) > rows.count();
                if comparison.is_none() && (is_old || is_among_more) {
                    self.has_old_verdict |= is_old && A::HOOK == Hook::Filter;
                    notes.old_answers.push(OldAnswer::new(&runner.policy, &*reply.answer, rows, question.cluster));
                }
                self.entries[index].state = State::Answered(answered);
                Ok(reply)
            }
            Err(failure) => {
                self.entries[index].state = State::Failed(failure.clone());
                Err(Halt::Failed(failure))
            }
        }
    }

    /// The nodes in `feasible` that are to be scored. `feasible` must not be empty.
    pub fn narrow(&mut self, feasible: &Rows) -> Rows {
        let mut offered = feasible.bits().clone();
        if let Some(earlier) = self.offered.as_ref().filter(|earlier| !earlier.is_disjoint(&offered)) {
            offered.intersect_with(earlier);
        }
        self.offered = Some(offered.clone());
        Rows::new(offered)
    }

    /// The node that a tenant's reserver has been asked about, as long as that node is feasible. Otherwise `best`.
    pub fn choose(&mut self, best: Row, feasible: &Rows) -> Row {
        let has_asked_reserver = self.entries.iter().any(|entry| entry.hook == Hook::Reserve && entry.calls > 0);
        *self.chosen.insert(self.chosen.filter(|&row| has_asked_reserver && feasible.contains(row)).unwrap_or(best))
    }

    fn entry_for(&mut self, policy: &Arc<Policy>, hook: Hook, comparison: Option<usize>) -> usize {
        let is_own =
            |entry: &Entry| entry.hook == hook && entry.comparison == comparison && Arc::ptr_eq(&entry.policy, policy);
        self.entries.iter().position(is_own).unwrap_or_else(|| {
            self.entries.push(Entry { policy: policy.clone(), hook, comparison, calls: 0, state: State::Unasked });
            self.entries.len() - 1
        })
    }

    fn begin_call<A: Keepable>(
        &mut self,
        index: usize,
        runner: &mut Runner,
        question: Question,
        need: NeededCall<A>,
        notes: &mut CallNotes,
    ) -> Result<(), PolicyFailure> {
        runner.check_not_resting(A::HOOK, question)?;
        let entry = &mut self.entries[index];
        entry.calls += 1;
        if entry.calls > MAX_CALLS {
            let why = format!("nodes or its own namespace changed what it reads during each of {MAX_CALLS} calls");
            let failure = Failure::from(FailureKind::Host(why));
            return runner.account(A::HOOK, question, Err(failure), notes).map(drop);
        }
        let batch = need.batch(question.cluster).clone();
        let call = entry.policy.plugin.begin(A::HOOK, &entry.policy.setup, question.scene(&batch), &self.waker);
        self.running = Some((call.expect("only policies in workers are consulted"), index));
        entry.state = State::Asked(Asked { need: Box::new(need), batch });
        Ok(())
    }
}

enum Resumed<A> {
    Answered(Answered),
    Needs(NeededCall<A>),
}

/// Advances a hook from `state` as far as possible without another call.
fn resume<A: Keepable>(
    mut state: State,
    runner: &mut Runner,
    question: Question,
    rows: &Rows,
    notes: &mut CallNotes,
) -> Result<Resumed<A>, PolicyFailure> {
    let cluster = question.cluster;
    if let State::Ended(Asked { need, batch }, result, mut basis) = state {
        let need = *need.downcast::<NeededCall<A>>().expect("an entry is of one hook");
        let called = runner.account(A::HOOK, question, *result, notes)?.map(A::part_of);
        let wanted = need.wanted.bits().clone();
        let since = need.tick;
        // A patch keeps the earlier answer for the other rows, so those rows must be unchanged too.
        if need.is_patch() {
            basis = Basis::new(question.pod.key(), wanted.clone(), since);
        }
        state = State::Unasked;
        if basis.clone().holds(cluster, &called.reads) {
            match runner.apply_result(question, need, &batch, called, notes) {
                Step::Known(reply) => state = State::Answered(Answered::new(reply, wanted, basis, since)),
                Step::Needs(further) => return Ok(Resumed::Needs(further)),
            }
        }
    }
    match state {
        State::Failed(failure) => return Err(failure),
        State::Answered(mut answered) => {
            if answered.is_valid_for(question, rows) {
                return Ok(Resumed::Answered(answered));
            }
        }
        State::Unasked | State::Asked(_) | State::Ended(..) => {}
    }
    Ok(match runner.look_up::<A>(question, rows) {
        Step::Known(reply) => {
            let basis = Basis::new(question.pod.key(), rows.bits().clone(), cluster.tick());
            Resumed::Answered(Answered::new(reply, rows.bits().clone(), basis, cluster.tick()))
        }
        Step::Needs(need) => Resumed::Needs(need),
    })
}

impl Answered {
    fn new<A: Keepable>(reply: Reply<A>, rows: FixedBitSet, basis: Basis, since: Tick) -> Self {
        Self { reads: reply.reads.clone(), reply: Box::new(reply), rows, basis, since }
    }

    fn is_valid_for(&mut self, question: Question, rows: &Rows) -> bool {
        (!self.reads.saw_batch() || rows.bits().is_subset(&self.rows))
            && self.reads.period().contains(&question.now)
            && self.basis.holds(question.cluster, &self.reads)
    }
}
