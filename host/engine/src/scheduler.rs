//! The engine's entry point, which holds the profiles and policies in force and answers questions about pods.

use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;
use wasched_cluster::{Cluster, Group, Key, Object, Reads, Row, Transaction, kind};
use wasched_sandbox::Hook;

use crate::audit::{Violation, violations};
use crate::circumstances::Past;
use crate::cycle::{Cycle, Mode};
use crate::cycles::{CycleRequest, Cycles, Options, WorkerTime};
use crate::decide::{decide, place_on};
use crate::decision::{Decision, Outcome, Placement};
use crate::explain::{Detail, Explanation, passed_over, rejection, reports};
use crate::failure::Halt;
use crate::filter::filter;
use crate::gang::{self, Conditions, Gang, GangDecision, GangStep, Grouping, Prospect};
use crate::hold::hold;
use crate::policy::{FailurePolicy, Policy, Profile};
use crate::policy_set::PolicySet;
use crate::recheck::recheck;
use crate::rejection::Rejection;
use crate::rows::Rows;
use crate::runner::{HookStats, Runner};
use crate::score::score;
use crate::spared::Spared;
use crate::wait::Wait;

/// What [`Scheduler::filter`] found.
#[derive(Debug)]
pub struct Verdicts {
    /// For each row that was asked about, its rejection if it has one.
    pub rejections: Vec<Option<Rejection>>,
    /// What each predicate read.
    pub reads: Vec<Arc<Reads>>,
    /// Set if no node passed and the pod could preempt, but this rejection by a tenant's policy forbids evictions.
    pub bars_preemption: Option<Rejection>,
}

/// What [`Scheduler::score`] found.
#[derive(Debug, PartialEq, Eq)]
pub struct Totals {
    /// The total score of each row that was asked about.
    pub totals: Vec<u32>,
    /// The greatest total that the scorers could have given.
    pub greatest: u32,
}

/// Decides where pods go.
///
/// A scheduler keeps answers about a [`Cluster`], so every call must pass the same cluster. Its methods try changes out
/// in transactions, and leave the cluster as it was. They call plugins, and so need the stack of a
/// [`wasched_sandbox::thread`]. Times are in seconds since 1970.
pub struct Scheduler {
    profiles: Vec<Profile>,
    set: PolicySet,
    cycles: Cycles,
    /// For each namespace, the unfinished search for a gang that has a member waiting for a worker.
    gang_searches: HashMap<Arc<str>, gang::Search>,
    last_gang: gang::LastDecision,
    expected_nodes: Option<ExpectedNodes>,
}

/// Gives, for a pod, the node that it was expected to get.
type ExpectedNodes = Box<dyn FnMut(&Key) -> Option<String> + Send>;

impl Scheduler {
    /// A pod takes the profile named by its `schedulerName`, or else the first.
    pub fn new(profiles: Vec<Profile>, options: Options) -> Self {
        Self {
            cycles: Cycles::new(&profiles, options),
            profiles,
            set: PolicySet::default(),
            gang_searches: HashMap::default(),
            last_gang: gang::LastDecision::default(),
            expected_nodes: None,
        }
    }

    /// Replaces the policies that run after those of every profile: cluster policies in the given order, then tenants'.
    /// A policy keeps its answers and statistics if it is the same `Arc` as before.
    pub fn set_policies(&mut self, set: PolicySet) {
        self.cycles.planner.follow(&set, &mut self.cycles.runners);
        self.cycles.waits.close_all();
        // Each member of a gang is judged by the policies that are in force when the gang is decided.
        for scope in set.differing_scopes(&self.set) {
            self.gang_searches.retain(|namespace, _| scope.namespace.as_deref().is_some_and(|own| *own != **namespace));
        }
        self.last_gang = gang::LastDecision::default();
        self.set = set;
    }

    /// Makes [`try_decide`](Self::try_decide) also say why a pod does not get the node that `expected` gives for it.
    pub fn account_for(&mut self, expected: impl FnMut(&Key) -> Option<String> + Send + 'static) {
        self.expected_nodes = Some(Box::new(expected));
    }

    /// The options that the scheduler was made with.
    pub fn options(&self) -> Options {
        self.cycles.options
    }

    /// The profiles, as given.
    pub fn profiles(&self) -> &[Profile] {
        &self.profiles
    }

    /// The set that was last given to [`set_policies`](Self::set_policies).
    pub fn policies(&self) -> &PolicySet {
        &self.set
    }

    /// What each hook of each policy in force has cost since that version of the policy came into force.
    pub fn stats(&self) -> impl Iterator<Item = (&Arc<Policy>, Hook, HookStats)> {
        self.cycles.runners.iter().flat_map(|Runner { policy, stats, .. }| {
            let hooks = Hook::OF_PLACEMENT.into_iter().filter(|hook| policy.plugin.has(*hook));
            hooks.map(move |hook| (policy, hook, stats[hook as usize]))
        })
    }

    /// Runs one cycle for a pod that is not a resident. It need not be in the cluster.
    ///
    /// For a member of a gang, the whole gang is decided, and the member's part of that decision is returned.
    pub fn decide(&mut self, cluster: &mut Cluster, pod: &Object, now: i64) -> Decision {
        self.decide_sparing(cluster, pod, now, &Spared::default())
    }

    /// As [`decide`](Self::decide), but no pod is evicted from the nodes that are `spared`.
    pub fn decide_sparing(&mut self, cluster: &mut Cluster, pod: &Object, now: i64, spared: &Spared) -> Decision {
        let conditions = Conditions { now, spared, is_replay: false };
        if let Some(part) = self.last_gang.part_of(&mut self.cycles, &self.set, cluster, pod, conditions) {
            return part.decision;
        }
        let held = hold(pod, cluster, &self.set).map(Outcome::Pending);
        self.cycles.ask(CycleRequest::new(pod, now), |cycle, waits| {
            held.clone().unwrap_or_else(|| decide(cycle, cluster, spared, waits).0)
        })
    }

    /// Whether a pending pod in the cluster is decided alone, by [`try_decide`](Self::try_decide), or with a gang.
    pub fn grouping(&mut self, cluster: &Cluster, pod: &Object, now: i64) -> Grouping {
        gang::grouping(&mut self.cycles, &self.set, cluster, pod, now, false)
    }

    /// The group that a pod is in, whether or not the pod is pending.
    pub fn group_of(&mut self, cluster: &Cluster, pod: &Object, now: i64) -> Option<Arc<Group>> {
        self.cycles.assign(cluster, pod, now, false).membership?.group.clone()
    }

    /// Decides where all of a gang's members go. Like [`try_decide`](Self::try_decide), it may have to wait for a
    /// worker.
    pub fn try_decide_gang(&mut self, cluster: &mut Cluster, gang: &Gang, now: i64, spared: &Spared) -> GangStep {
        let namespace = &gang.group.mark.namespace;
        let earlier = self.gang_searches.remove(namespace);
        let conditions = Conditions { now, spared, is_replay: false };
        let (step, unfinished) = gang::try_decide(&mut self.cycles, cluster, gang, conditions, earlier);
        self.gang_searches.extend(unfinished.map(|search| (namespace.clone(), search)));
        step
    }

    /// As [`try_decide_gang`](Self::try_decide_gang), but it waits for workers.
    pub fn decide_gang(&mut self, cluster: &mut Cluster, gang: &Gang, now: i64) -> GangDecision {
        gang::decide(&mut self.cycles, cluster, gang, Conditions { now, spared: &Spared::Nowhere, is_replay: false })
    }

    /// For a gang that does not fit, the nodes on which enough members would fit once other pods have ended. `None` if
    /// the gang would not fit even then.
    pub fn find_future_room(
        &mut self,
        cluster: &mut Cluster,
        prospect: &Prospect,
        now: i64,
    ) -> Option<Vec<(Arc<Object>, String)>> {
        gang::find_future_room(&mut self.cycles, cluster, prospect, now)
    }

    /// From now on [`try_decide`](Self::try_decide) and [`try_decide_on`](Self::try_decide_on) wait for no worker.
    /// `waker` is woken whenever [`serve_workers`](Self::serve_workers) has something to do.
    pub fn stop_waiting_for_workers(&mut self, waker: Waker) {
        self.cycles.waker = Some(waker);
    }

    /// As [`decide_sparing`](Self::decide_sparing), for a pod whose [`grouping`](Self::grouping) is single.
    /// The outcome is `None` if the pod has to wait for a worker.
    ///
    /// Ask again when [`serve_workers`](Self::serve_workers) says that the call has ended, or else
    /// [`forget_answers`](Self::forget_answers). Until then, no other pod of its namespace gets an outcome.
    pub fn try_decide(
        &mut self,
        cluster: &mut Cluster,
        pod: &Object,
        now: i64,
        spared: &Spared,
    ) -> Decision<Option<Outcome>> {
        let held = hold(pod, cluster, &self.set).map(Outcome::Pending);
        let expected = self.expected_nodes.as_mut().and_then(|expected| expected(pod.key()));
        let mut why_not = None;
        let decision = self.cycles.ask_without_waiting(CycleRequest::new(pod, now), |cycle, waits| {
            held.clone().unwrap_or_else(|| {
                let (outcome, results) = decide(cycle, cluster, spared, waits);
                why_not =
                    expected.as_ref().and_then(|node| passed_over(cycle, cluster, &results, node, outcome.node()));
                outcome
            })
        });
        Decision { passed_over: why_not.map(Box::new), ..decision }
    }

    /// Filters and reserves again for a pod whose node is chosen already. The error says why it may no longer go there.
    /// The outcome is `None` as for [`try_decide`](Self::try_decide).
    pub fn try_decide_on(
        &mut self,
        cluster: &mut Cluster,
        pod: &Object,
        row: Row,
        now: i64,
    ) -> Decision<Option<Result<Placement, String>>> {
        let held = hold(pod, cluster, &self.set);
        let group = self.group_of(cluster, pod, now);
        self.cycles.ask_without_waiting(
            CycleRequest { group: group.as_ref(), ..CycleRequest::new(pod, now) },
            |cycle, _| {
                if let Some(pending) = &held {
                    return Err(pending.message.clone());
                }
                cycle.is_already_placed = true;
                let feasibility = filter(cycle, cluster).map_err(|halt| cycle.message_of(&halt))?;
                if let Some(rejection) = rejection(cycle, cluster, &feasibility, row) {
                    return Err(format!("the node no longer fits: {}", rejection.reasons.join(", ")));
                }
                place_on(cycle, cluster, row, &feasibility).map_err(|halt| cycle.message_of(&halt))
            },
        )
    }

    /// The policies that would reject a running pod the node that it has, if everything else stayed where it is.
    pub fn audit(&mut self, cluster: &mut Cluster, pod: &Object, now: i64) -> Decision<Vec<Violation>> {
        let Some(row) = pod.resident_of().and_then(|node| cluster.row_of(node)) else {
            return Decision::new(Vec::new());
        };
        let unplaced = pod.on_node(None);
        let group = self.group_of(cluster, &unplaced, now);
        let mut trial = Transaction::begin(cluster);
        trial.remove(kind::POD, pod.key());
        let request = CycleRequest { group: group.as_ref(), ..CycleRequest::new(&unplaced, now) };
        let mut decision = self.cycles.ask(request, |cycle, _| violations(cycle, &trial, row));
        let awaited = self.set.holding(pod);
        let awaited =
            awaited.map(|it| Violation { plugin: it.name.clone(), reasons: vec![it.to_string()], is_shadow: false });
        decision.outcome.extend(awaited);
        decision
    }

    /// Serves one worker's read, or collects the result of its call. `None` if no worker needs anything. It never
    /// waits.
    pub fn serve_workers(&mut self, cluster: &mut Cluster) -> Option<WorkerTime> {
        self.cycles.serve_workers(cluster)
    }

    /// Drops a namespace's workers' answers about a pod that will not be asked about again. A running call goes on.
    pub fn forget_answers(&mut self, namespace: &str) {
        if !self.cycles.is_calling(namespace) {
            self.cycles.forget_answers(namespace);
            self.gang_searches.remove(namespace);
        }
    }

    /// Whether a pod that was given `wait` may now fit, or be rejected for other reasons. The answer holds for all pods
    /// that share the wait. Only predicates that rejected the pod are called, and only about nodes that have changed.
    pub fn is_worth_retrying(&mut self, cluster: &mut Cluster, pod: &Object, wait: &Wait, now: i64) -> Decision<bool> {
        // A candidate's failure ends the wait, and the attempt falls back on the stable version.
        self.cycles.in_cycle(&CycleRequest::new(pod, now), |cycle, _| {
            wait.wake_rule().is_some_and(|rule| {
                let mut rule = rule.borrow_mut();
                recheck(cycle, cluster, &mut rule);
                rule.is_over
            })
        })
    }

    /// As [`decide`](Self::decide), with nothing reused, and with every node's verdict, details and scores.
    pub fn explain(&mut self, cluster: &mut Cluster, pod: &Object, now: i64) -> Explanation {
        self.explain_nodes(cluster, CycleRequest::new(pod, now), &Spared::default(), Detail::Full)
    }

    /// As [`explain`](Self::explain), for an earlier decision. `cluster` must be in the state that the decision saw.
    /// No policy rests, and no shadow or candidate is compared.
    pub fn explain_past(&mut self, cluster: &mut Cluster, pod: &Object, past: Past) -> Explanation {
        let request = CycleRequest { past: Some(past.circumstances), ..CycleRequest::new(pod, past.now) };
        self.explain_nodes(cluster, request, past.spared, Detail::Full)
    }

    /// As [`explain_past`](Self::explain_past), but as cheap as [`decide`](Self::decide). It reports only on the node
    /// that the pod was given and on the node that it now gets, and has no details.
    pub fn replay(&mut self, cluster: &mut Cluster, pod: &Object, past: Past) -> Explanation {
        let request = CycleRequest { past: Some(past.circumstances), ..CycleRequest::new(pod, past.now) };
        self.explain_nodes(cluster, request, past.spared, Detail::Against(past.node))
    }

    fn explain_nodes(
        &mut self,
        cluster: &mut Cluster,
        request: CycleRequest,
        spared: &Spared,
        detail: Detail,
    ) -> Explanation {
        let pod = request.pod;
        let conditions = Conditions { now: request.now, spared, is_replay: request.past.is_some() };
        let mut explanation = self.explain_alone_or_in_gang(cluster, request, conditions, detail);
        if detail == Detail::Full {
            let earlier = gang::trace(&mut self.cycles, &self.set, cluster, pod, conditions);
            explanation.logs.splice(..0, earlier.logs);
            explanation.calls.splice(..0, earlier.calls);
        }
        explanation
    }

    /// A member of a gang is shown within its gang's domain, beside the members that were placed before it.
    fn explain_alone_or_in_gang(
        &mut self,
        cluster: &mut Cluster,
        request: CycleRequest,
        conditions: Conditions,
        detail: Detail,
    ) -> Explanation {
        let Some(part) = self.last_gang.part_of(&mut self.cycles, &self.set, cluster, request.pod, conditions) else {
            return self.explain_cycle(cluster, request, conditions.spared, detail, None);
        };
        let Some((gang, index)) = part.in_gang.filter(|_| detail == Detail::Full) else {
            return Explanation { decision: part.decision, nodes: Vec::new(), logs: Vec::new(), calls: Vec::new() };
        };
        let mut trial = Transaction::begin(cluster);
        let within = gang.place_members_before(index, &mut trial);
        let request = CycleRequest { group: Some(&gang.group), ..request };
        let nowhere = Spared::Everywhere(String::new());
        Explanation { decision: part.decision, ..self.explain_cycle(&mut trial, request, &nowhere, detail, within) }
    }

    fn explain_cycle(
        &mut self,
        cluster: &mut Cluster,
        request: CycleRequest,
        spared: &Spared,
        detail: Detail,
        within: Option<Rows>,
    ) -> Explanation {
        let held = hold(request.pod, cluster, &self.set);
        let mut nodes = Vec::new();
        let mut logs = Vec::new();
        let mut calls = Vec::new();
        let decision = self.cycles.ask(request, |cycle, waits| {
            if let Some(pending) = &held {
                return Outcome::Pending(pending.clone());
            }
            cycle.within.clone_from(&within);
            if detail == Detail::Full {
                cycle.mode = Mode { reuse: false, wants_detail: true, ..cycle.mode };
            }
            let (outcome, results) = decide(cycle, cluster, spared, waits);
            let rows = match detail {
                Detail::Full => cluster.rows().to_vec(),
                Detail::Against(node) => {
                    node.iter().chain(&outcome.node()).filter_map(|name| cluster.row_of(name)).collect()
                }
            };
            nodes = reports(cycle, cluster, &results, &rows);
            logs.append(&mut cycle.notes.logs);
            calls.append(&mut cycle.notes.calls);
            outcome
        });
        Explanation { decision, nodes, logs, calls }
    }

    /// Runs the predicates on `rows`, for a caller that scores, picks and preempts by itself. The error is a message
    /// for the pod: a required policy has failed, or is not loaded.
    pub fn filter(
        &mut self,
        cluster: &mut Cluster,
        pod: &Object,
        rows: &[Row],
        now: i64,
    ) -> Decision<Result<Verdicts, String>> {
        let awaited = self.set.holding(pod).map(ToString::to_string);
        self.cycles.ask(CycleRequest::new(pod, now), |cycle, _| match &awaited {
            Some(message) => Err(message.clone()),
            None => verdicts(cycle, cluster, rows).map_err(|halt| cycle.message_of(&halt)),
        })
    }

    /// Scores `rows`, with the capacities that the predicates report. The error is a message for the pod.
    pub fn score(
        &mut self,
        cluster: &mut Cluster,
        pod: &Object,
        rows: &[Row],
        now: i64,
    ) -> Decision<Result<Totals, String>> {
        self.cycles.ask(CycleRequest::new(pod, now), |cycle, _| {
            let scored = Rows::of(cluster, rows.iter().copied());
            let ranking = filter(cycle, cluster).and_then(|found| score(cycle, cluster, &scored, &found.capacity));
            ranking.map_err(|halt| cycle.message_of(&halt)).map(|ranking| Totals {
                totals: rows.iter().map(|&row| ranking.totals.get(row as usize).copied().unwrap_or(0)).collect(),
                greatest: ranking.parts.iter().fold(0_u32, |most, (_, weight, _)| most.saturating_add(100 * weight)),
            })
        })
    }
}

fn verdicts(cycle: &mut Cycle, cluster: &mut Cluster, rows: &[Row]) -> Result<Verdicts, Halt> {
    let feasibility = filter(cycle, cluster)?;
    let passing = Rows::of(cluster, rows.iter().copied().filter(|&row| feasibility.feasible.contains(row)));
    // The caller may ignore a failure to score, so a required scorer is tried here, where its failure stops the pod.
    let is_required =
        |&(runner, _): &(usize, u32)| cycle.policy(runner).failure_policy(Hook::Score) == FailurePolicy::Fail;
    if passing.count() > 1 && cycle.plan.scorers.iter().any(is_required) {
        score(cycle, cluster, &passing, &feasibility.capacity)?;
    }
    let pod = cycle.pod.pod();
    let has_lower = cluster.lowest_priority().is_some_and(|lowest| lowest < pod.priority);
    let would_preempt = passing.count() == 0 && has_lower && !pod.never_preempts;
    let forbids_eviction = |row: &Row| {
        feasibility
            .rejected_by(*row)
            .is_some_and(|(runner, _)| !cycle.policy(runner).privileges().takes_part_in_preemption)
    };
    let barred = if would_preempt { rows.iter().copied().find(forbids_eviction) } else { None };
    Ok(Verdicts {
        rejections: rows.iter().map(|&row| rejection(cycle, cluster, &feasibility, row)).collect(),
        reads: feasibility.answers.iter().map(|(_, reply)| reply.reads.clone()).collect(),
        bars_preemption: barred.and_then(|row| rejection(cycle, cluster, &feasibility, row)),
    })
}
