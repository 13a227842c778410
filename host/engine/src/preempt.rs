//! Chooses a node and victims for a pod that fits nowhere, as kube-scheduler's DefaultPreemption does.
//!
//! On each node where preemption may help, every pod of lower priority is taken away. If the pod then fits, they are put
//! back one at a time, most important first, and those that it cannot stand beside are the victims.

use std::cmp::Reverse;
use std::sync::Arc;

use wasched_cluster::{Object, Reads, Slot};

use crate::cycle::Cycle;
use crate::disruption::Budgets;
use crate::filter::Feasibility;
use crate::trials::{Move, Probe, Trials, Verdict};
use crate::{Nomination, Preemption, Spared};

/// Nodes are tried in waves that grow by this factor, so that a policy that runs out of time leaves some finished.
const WAVE_GROWTH: usize = 8;

/// What preemption found.
pub struct Finding {
    pub nomination: Nomination,
    /// A sentence for the pod's message.
    pub note: String,
    /// What was read by the predicates that refused nodes even with their victims gone.
    pub obstacles: Vec<Arc<Reads>>,
}

impl Finding {
    fn nothing(nomination: Nomination, why: &str) -> Self {
        Self { nomination, note: format!("preemption: {why}."), obstacles: Vec::new() }
    }
}

/// One node on its way to being a candidate.
struct Attempt {
    row: u32,
    /// The node without the pods that are not put back yet: with its nominees if it has any, and without them.
    lanes: Vec<Probe>,
    /// The pods that are still to be put back, next one last, each with whether its eviction overdraws a budget.
    absent: Vec<(Slot, bool)>,
    victims: Vec<Slot>,
    violations: usize,
}

impl Cycle<'_> {
    pub fn preempt(&mut self, feasibility: &Feasibility) -> Finding {
        let Some(settings) = self.plan.preemption else {
            return Finding::nothing(Nomination::Keep, "it is turned off");
        };
        if let Some(why) = self.why_ineligible(feasibility) {
            return Finding::nothing(Nomination::Keep, &why);
        }
        let helps = |row: &u32| feasibility.refusal(*row).is_some_and(|(_, cause)| cause.preemption_may_help);
        let mut rows: Vec<u32> = self.cluster.rows().iter().copied().filter(helps).collect();
        rows.retain(|&row| self.tenant_refusing(feasibility, row).is_none());
        if rows.is_empty() {
            return Finding::nothing(Nomination::Clear, "evicting pods would not help on any node");
        }
        if self.cluster.lowest_priority().is_none_or(|lowest| lowest >= self.pod.pod().priority) {
            return Finding::nothing(Nomination::Clear, "no pod has a lower priority");
        }
        let spared_nodes = match self.spared {
            Spared::Nowhere => &[][..],
            Spared::Nodes(nodes) => nodes,
            Spared::Everywhere(why) => return Finding::nothing(Nomination::Clear, why),
        };
        let offset = self.rng.usize(..rows.len());
        rows.rotate_left(offset);
        rows.retain(|&row| spared_nodes.iter().all(|(name, _)| name != self.cluster.node(row).name()));
        let mut obstacles = Vec::new();
        let candidates = self.candidates(feasibility, &rows, settings, &mut obstacles);
        let Some(best) = candidates.into_iter().min_by_key(|candidate| self.cost(candidate)) else {
            let why = match spared_nodes.last() {
                Some((_, why)) => format!("{why}, and evicting pods would not make room on another node"),
                None => "evicting pods of lower priority would not make room on any node".to_owned(),
            };
            return Finding { obstacles, ..Finding::nothing(Nomination::Clear, &why) };
        };
        let node = self.cluster.node(best.row).name().to_owned();
        let victims: Vec<Arc<Object>> = best.victims.iter().map(|&slot| self.cluster.pod(slot).clone()).collect();
        let note = format!("preemption: it fits on {node} once {} pod(s) of lower priority are gone.", victims.len());
        Finding { nomination: Nomination::Node { node, victims }, note, obstacles }
    }

    fn why_ineligible(&self, feasibility: &Feasibility) -> Option<String> {
        let priority = self.pod.pod().priority;
        if self.pod.pod().never_preempts {
            return Some("the pod's preemptionPolicy is Never".into());
        }
        // A tenant must not be able to turn down a node that has room, or that was cleared for it, and get another emptied.
        let has_tenants = feasibility.answers.iter().any(|(runner, _)| self.policy(*runner).is_tenant());
        let rows = self.cluster.rows().iter().copied().filter(|_| has_tenants);
        let mut offered =
            self.nominated_row().into_iter().chain(rows.filter(|&row| self.passes_cluster(feasibility, row)));
        if let Some((row, tenant)) = offered.find_map(|row| Some((row, self.tenant_refusing(feasibility, row)?))) {
            return Some(format!("nobody is evicted while {tenant} refuses node {}", self.cluster.node(row).name()));
        }
        let row = self.nominated_row()?;
        let curable = feasibility.refusal(row).is_some_and(|(_, cause)| cause.preemption_may_help);
        let mut residents = self.cluster.residents(row).iter().map(|&slot| self.cluster.pod(slot));
        let leaving = residents.any(|pod| pod.is_terminating() && pod.pod().preempted && pod.pod().priority < priority);
        (curable && leaving)
            .then(|| format!("waiting for evicted pods to leave node {}", self.cluster.node(row).name()))
    }

    /// The first policy, of the tenants' or of the cluster's, that refuses a node as it is.
    fn refusing(&self, feasibility: &Feasibility, row: u32, tenant: bool) -> Option<&str> {
        feasibility.answers.iter().find_map(|(runner, asked)| {
            let policy = Some(self.policy(*runner)).filter(|policy| policy.is_tenant() == tenant)?;
            asked.answer.refuses(&policy.name, row, self.cluster.node(row).name()).map(|_| policy.name.as_str())
        })
    }

    fn tenant_refusing(&self, feasibility: &Feasibility, row: u32) -> Option<&str> {
        self.refusing(feasibility, row, true)
    }

    fn passes_cluster(&self, feasibility: &Feasibility, row: u32) -> bool {
        !feasibility.held.contains_key(&row) && self.refusing(feasibility, row, false).is_none()
    }

    /// Goes through `rows` until there are enough candidates, at least one of which overdraws no budget.
    fn candidates(
        &mut self,
        feasibility: &Feasibility,
        mut rows: &[u32],
        settings: Preemption,
        obstacles: &mut Vec<Arc<Reads>>,
    ) -> Vec<Attempt> {
        let enough =
            (rows.len() * settings.min_candidate_percentage as usize / 100).max(settings.min_candidate_count as usize);
        let (mut trials, budgets) = (Trials::new(self, &feasibility.answers), Budgets::of(self.cluster));
        let (mut candidates, mut most) = (Vec::<Attempt>::new(), 1);
        while !rows.is_empty() && (candidates.len() < enough || candidates.iter().all(|one| one.violations > 0)) {
            most = rows.len().min(most * WAVE_GROWTH);
            let needed = enough.checked_sub(candidates.len()).filter(|&needed| needed > 0).unwrap_or(enough);
            let wave;
            (wave, rows) = rows.split_at(most.min(needed.max(WAVE_GROWTH)));
            let emptied = self.empty_nodes(feasibility, wave, &mut trials, &budgets, obstacles);
            candidates.extend(self.put_back(emptied, &mut trials));
        }
        candidates
    }

    /// The nodes on which the pod fits without any pod of lower priority.
    fn empty_nodes(
        &mut self,
        feasibility: &Feasibility,
        rows: &[u32],
        trials: &mut Trials,
        budgets: &Budgets,
        obstacles: &mut Vec<Arc<Reads>>,
    ) -> Vec<Attempt> {
        let lower = |&row: &u32| {
            let mut pods = self.cluster.residents(row).to_vec();
            pods.retain(|&slot| self.cluster.pod(slot).pod().priority < self.pod.pod().priority);
            pods.sort_by_key(|&slot| self.importance(slot));
            (!pods.is_empty()).then(|| (trials.probe(self, row), pods))
        };
        let starts: Vec<(Probe, Vec<Slot>)> = rows.iter().filter_map(lower).collect();
        let mut passing = |verdict| match verdict {
            Verdict::Passes(probe) => Some(probe),
            Verdict::Refused(_, reads) => {
                if !obstacles.last().is_some_and(|last| Arc::ptr_eq(last, &reads)) {
                    obstacles.push(reads);
                }
                None
            }
            Verdict::Unknown(_) => None,
        };
        let nominees = |probe: &Probe| feasibility.nominees.get(&probe.row);
        let plain =
            trials.step(self, starts.iter().map(|(from, removed)| Move { from, added: &[], removed }).collect());
        let crowded = starts.iter().filter_map(|(from, removed)| Some(Move { from, added: nominees(from)?, removed }));
        let mut crowded = trials.step(self, crowded.collect()).into_iter();
        let attempts = starts.iter().zip(plain).filter_map(|((start, pods), plain)| {
            let verdicts = nominees(start).and_then(|_| crowded.next()).into_iter().chain([plain]);
            let lanes = verdicts.map(&mut passing).collect::<Option<_>>()?;
            // Pods under an exhausted budget get the first chance to stay.
            let mut absent: Vec<_> = pods.iter().copied().zip(budgets.violations(self.cluster, pods)).rev().collect();
            absent.sort_by_key(|(_, violates)| *violates);
            Some(Attempt { row: start.row, lanes, absent, victims: Vec::new(), violations: 0 })
        });
        attempts.collect()
    }

    /// Each round puts one pod back on every node.
    fn put_back(&mut self, mut attempts: Vec<Attempt>, trials: &mut Trials) -> Vec<Attempt> {
        let mut candidates = Vec::new();
        while !attempts.is_empty() {
            let mut by_lane = [0, 1].map(|lane| {
                let moves = attempts.iter().filter_map(|attempt| {
                    let added = std::slice::from_ref(&attempt.absent.last()?.0);
                    Some(Move { from: attempt.lanes.get(lane)?, added, removed: &[] })
                });
                trials.step(self, moves.collect()).into_iter()
            });
            attempts.retain_mut(|attempt| {
                let verdicts: Vec<Verdict> =
                    by_lane.iter_mut().take(attempt.lanes.len()).filter_map(Iterator::next).collect();
                attempt.settle_next(verdicts)
            });
            candidates.extend(
                attempts.extract_if(.., |attempt| attempt.absent.is_empty()).filter(|one| !one.victims.is_empty()),
            );
        }
        candidates.iter_mut().for_each(|candidate| candidate.victims.sort_by_key(|&slot| self.importance(slot)));
        candidates
    }

    /// Orders pods from the most important: higher priority, then started earlier. One that has not started is the youngest.
    fn importance(&self, slot: Slot) -> (Reverse<i32>, i64) {
        let pod = self.cluster.pod(slot).pod();
        (Reverse(pod.priority), pod.started.unwrap_or(i64::MAX))
    }

    /// Fewest overdrawn budgets, then the lowest highest priority, sum of priorities and count, then the latest start.
    fn cost(&self, candidate: &Attempt) -> impl Ord + use<> {
        let (Reverse(highest), started) = self.importance(candidate.victims[0]);
        // Shifted so that every victim adds to the sum, also one of negative priority.
        let shifted = |&slot: &Slot| i64::from(self.cluster.pod(slot).pod().priority) + (1 << 31);
        let sum: i64 = candidate.victims.iter().map(shifted).sum();
        (candidate.violations, highest, sum, candidate.victims.len(), Reverse(started))
    }
}

impl Attempt {
    /// Takes each lane's verdict on putting the next pod back. Returns false if the node has to be given up.
    fn settle_next(&mut self, verdicts: Vec<Verdict>) -> bool {
        let Some((pod, violates)) = self.absent.pop() else { return false };
        if verdicts.iter().any(|verdict| matches!(verdict, Verdict::Unknown(_))) {
            return false;
        }
        let passing =
            verdicts.into_iter().map(|verdict| if let Verdict::Passes(probe) = verdict { Some(probe) } else { None });
        match passing.collect() {
            Some(lanes) => self.lanes = lanes,
            None => {
                self.victims.push(pod);
                self.violations += usize::from(violates);
            }
        }
        true
    }
}
