//! Finds the node on which evictions make room for a pod at the least cost.
//!
//! On each node, every pod of lower priority is removed. If the preemptor then fits, the pods are put back one at a
//! time, most important first, and those that leave it no room are the victims. If the victims would leave a gang below
//! its minimum, the node is tried again with that gang protected or evicted as a whole.
//!
//! Each round puts one pod back on many nodes at once, so a plugin with independent rows is called once per round.

use std::cmp::Reverse;
use std::sync::Arc;

use wasched_cluster::{Cluster, Mark, Object, Reads, Row, Slot};

use crate::cycle::Cycle;
use crate::disruption::DisruptionBudgets;
use crate::feasibility::Feasibility;
use crate::running_gangs::{Evictability, RunningGangs};
use crate::trials::{Move, Trials, TriedNode, Verdict};

/// Nodes are tried in waves that grow by this factor, so that a policy that runs out of fuel leaves some finished.
const WAVE_GROWTH: usize = 8;

/// A node, and the pods to evict so that the preemptor fits there.
pub struct Choice {
    pub row: Row,
    /// Most important first.
    pub victims: Vec<Arc<Object>>,
    /// How many of the victims violate a disruption budget.
    pub violations: usize,
    /// The gangs that are evicted as a whole.
    pub whole_gangs: Vec<Mark>,
}

/// A predicate's rejection of a node from which every pod of lower priority was removed.
pub struct Obstacle {
    pub row: Row,
    pub runner: usize,
    pub reads: Arc<Reads>,
    pub independent: bool,
}

/// The pods that a trial removes from one node.
struct Removal {
    row: Row,
    /// Most important first.
    pods: Vec<Slot>,
    /// The pods that their gang needs for its minimum. They are put back early, so they are more likely to stay.
    needed: Vec<Slot>,
    /// The pods that are evicted with their whole gang, and so are not put back.
    with_whole_gang: Vec<Slot>,
}

/// A node on which the search is choosing victims.
struct CandidateNode {
    row: Row,
    /// The node without the pods in `absent` and `victims`: first with its nominated pods if it has any, then without.
    variants: Vec<TriedNode>,
    /// The pods that are still to be put back, next one last, each with whether its eviction violates a budget.
    absent: Vec<(Slot, bool)>,
    victims: Vec<Slot>,
    violations: usize,
    whole_gangs: Vec<Mark>,
}

/// The search for nodes on which evictions make room.
pub struct VictimSearch<'a> {
    feasibility: &'a Feasibility,
    /// Victims must have a priority below this.
    priority: i32,
    trials: Trials<'a>,
    budgets: DisruptionBudgets,
    pub gangs: RunningGangs,
    pub obstacles: Vec<Obstacle>,
    pub is_cut_short: bool,
}

impl<'a> VictimSearch<'a> {
    pub fn new(cycle: &Cycle, feasibility: &'a Feasibility, priority: i32, budgets: DisruptionBudgets) -> Self {
        Self {
            feasibility,
            priority,
            trials: Trials::new(cycle, &feasibility.answers),
            budgets,
            gangs: RunningGangs::below(priority),
            obstacles: Vec::new(),
            is_cut_short: false,
        }
    }

    /// The cheapest of the first `enough` candidates among `rows`.
    pub fn cheapest(
        &mut self,
        cycle: &mut Cycle,
        cluster: &mut Cluster,
        mut rows: &[Row],
        enough: usize,
    ) -> Option<Choice> {
        while !rows.is_empty() {
            let mut candidates = self.candidates(cycle, cluster, &mut rows, enough);
            candidates.sort_by_cached_key(|candidate| candidate.cost(cluster));
            // Respecting gangs can only raise a node's cost, so the groupers are never asked about most victims.
            let mut best: Option<CandidateNode> = None;
            for candidate in candidates {
                let is_cheaper = |one: &CandidateNode, cluster: &Cluster| {
                    best.as_ref().is_none_or(|best| one.cost(cluster) < best.cost(cluster))
                };
                if !is_cheaper(&candidate, cluster) {
                    break;
                }
                let adjusted = self.respecting_gangs(cycle, cluster, candidate);
                best = adjusted.filter(|one| is_cheaper(one, cluster)).or(best);
            }
            if let Some(CandidateNode { row, victims, violations, whole_gangs, .. }) = best {
                let victims = victims.into_iter().map(|slot| cluster.pod(slot).clone()).collect();
                return Some(Choice { row, victims, violations, whole_gangs });
            }
        }
        None
    }

    /// Takes nodes from `rows` until there are enough candidates, at least one of which violates no budget.
    fn candidates(
        &mut self,
        cycle: &mut Cycle,
        cluster: &mut Cluster,
        rows: &mut &[Row],
        enough: usize,
    ) -> Vec<CandidateNode> {
        let mut candidates = Vec::<CandidateNode>::new();
        let mut largest_wave = 1;
        while !rows.is_empty() && (candidates.len() < enough || candidates.iter().all(|one| one.violations > 0)) {
            largest_wave = rows.len().min(largest_wave * WAVE_GROWTH);
            let needed = enough.checked_sub(candidates.len()).filter(|&needed| needed > 0).unwrap_or(enough);
            let (wave, rest) = rows.split_at(largest_wave.min(needed.max(WAVE_GROWTH)));
            *rows = rest;
            let removals: Vec<Removal> =
                wave.iter().map(|&row| self.lower_priority_pods(cycle, cluster, row)).collect();
            let emptied = self.empty_nodes(cycle, cluster, &removals);
            candidates.extend(self.put_back(cycle, cluster, emptied));
        }
        candidates
    }

    /// Every pod of lower priority on a node, except the members of the preemptor's own gang.
    fn lower_priority_pods(&self, cycle: &Cycle, cluster: &Cluster, row: Row) -> Removal {
        let is_own = |pod: &Object| cycle.pod.group().is_some_and(|group| group.mark.is_on(pod));
        let mut pods = cluster.residents(row).to_vec();
        pods.retain(|&slot| cluster.pod(slot).pod().priority < self.priority && !is_own(cluster.pod(slot)));
        pods.sort_by_key(|&slot| importance(cluster.pod(slot)));
        Removal { row, pods, needed: Vec::new(), with_whole_gang: Vec::new() }
    }

    /// Chooses the node's victims again, so that each gang keeps its minimum or is evicted as a whole. `None` if that
    /// is impossible.
    fn respecting_gangs(
        &mut self,
        cycle: &mut Cycle,
        cluster: &mut Cluster,
        first: CandidateNode,
    ) -> Option<CandidateNode> {
        let evictabilities = self.gangs.evictabilities(cycle, cluster, &first.victims);
        if evictabilities.iter().all(|evictability| matches!(evictability, Evictability::Dispensable)) {
            return Some(first);
        }
        let lower = self.lower_priority_pods(cycle, cluster, first.row).pods;
        let evictabilities = self.gangs.evictabilities(cycle, cluster, &lower);
        let mut removal = Removal { row: first.row, pods: Vec::new(), needed: Vec::new(), with_whole_gang: Vec::new() };
        for (pod, evictability) in lower.into_iter().zip(evictabilities) {
            match evictability {
                Evictability::Dispensable => removal.pods.push(pod),
                Evictability::Needed(_) => {
                    removal.pods.push(pod);
                    removal.needed.push(pod);
                }
                Evictability::Protected => {}
            }
        }
        let mut whole_gangs = Vec::new();
        loop {
            let emptied = self.empty_nodes(cycle, cluster, std::slice::from_ref(&removal));
            let mut candidate = self.put_back(cycle, cluster, emptied).pop()?;
            let mut broken = self
                .gangs
                .evictabilities(cycle, cluster, &candidate.victims)
                .into_iter()
                .filter_map(Evictability::needed_by);
            // With all of that gang gone, other victims may be able to stay.
            if let Some(gang) = broken.find(|gang| !whole_gangs.contains(&gang.mark)) {
                removal.with_whole_gang.extend(&gang.members);
                whole_gangs.push(gang.mark.clone());
                continue;
            }
            candidate.victims.retain(|victim| !removal.with_whole_gang.contains(victim));
            candidate.victims.extend(&removal.with_whole_gang);
            candidate.victims.sort_by_key(|&slot| importance(cluster.pod(slot)));
            let violations = self.budgets.violations(cluster, &candidate.victims);
            candidate.violations = violations.into_iter().filter(|violates| *violates).count();
            return Some(CandidateNode { whole_gangs, ..candidate });
        }
    }

    /// Applies each removal, and returns the nodes on which the preemptor then fits.
    fn empty_nodes(&mut self, cycle: &mut Cycle, cluster: &mut Cluster, removals: &[Removal]) -> Vec<CandidateNode> {
        let removals = removals.iter().filter(|removal| !removal.pods.is_empty());
        let starts: Vec<(TriedNode, &Removal)> =
            removals.map(|removal| (self.trials.unchanged_node(cycle, cluster, removal.row), removal)).collect();
        let feasibility = self.feasibility;
        let nominees = |tried: &TriedNode| feasibility.nominees.get(&tried.row);
        let plain = starts.iter().map(|(from, removal)| Move { from, added: &[], removed: &removal.pods });
        let plain = self.trials.step(cycle, cluster, plain.collect());
        let with_nominees = starts
            .iter()
            .filter_map(|(from, removal)| Some(Move { from, added: nominees(from)?, removed: &removal.pods }));
        let mut with_nominees = self.trials.step(cycle, cluster, with_nominees.collect()).into_iter();
        let candidates = starts.iter().zip(plain).filter_map(|((start, removal), plain)| {
            let verdicts = nominees(start).and_then(|_| with_nominees.next()).into_iter().chain([plain]);
            let variants = verdicts.map(|verdict| self.passing(start.row, verdict)).collect::<Option<_>>()?;
            let violations = self.budgets.violations(cluster, &removal.pods);
            let mut absent: Vec<_> = removal.pods.iter().copied().zip(violations).rev().collect();
            let victims =
                absent.extract_if(.., |(pod, _)| removal.with_whole_gang.contains(pod)).map(|(pod, _)| pod).collect();
            // Pods under an exhausted budget get the first chance to stay.
            absent.sort_by_key(|(pod, violates)| (*violates, removal.needed.contains(pod)));
            Some(CandidateNode { row: start.row, variants, absent, victims, violations: 0, whole_gangs: Vec::new() })
        });
        candidates.collect()
    }

    /// Returns an emptied node if it passes. Otherwise records why it does not.
    fn passing(&mut self, row: Row, verdict: Verdict) -> Option<TriedNode> {
        match verdict {
            Verdict::Passes(tried) => return Some(tried),
            Verdict::Rejected { rejected_by, reads, independent } => {
                self.obstacles.push(Obstacle { row, runner: rejected_by.runner, reads, independent });
            }
            Verdict::Unknown(_) => self.is_cut_short = true,
        }
        None
    }

    /// Finds each node's victims. Each round puts one pod back on every node.
    fn put_back(
        &mut self,
        cycle: &mut Cycle,
        cluster: &mut Cluster,
        mut unfinished: Vec<CandidateNode>,
    ) -> Vec<CandidateNode> {
        let mut candidates = Vec::new();
        loop {
            let finished = unfinished.extract_if(.., |candidate| candidate.absent.is_empty());
            candidates.extend(finished.filter(|candidate| !candidate.victims.is_empty()));
            if unfinished.is_empty() {
                break;
            }
            let mut by_variant = [0, 1].map(|variant| {
                let moves = unfinished.iter().filter_map(|candidate| {
                    let added = std::slice::from_ref(&candidate.absent.last()?.0);
                    Some(Move { from: candidate.variants.get(variant)?, added, removed: &[] })
                });
                self.trials.step(cycle, cluster, moves.collect()).into_iter()
            });
            unfinished.retain_mut(|candidate| {
                let verdicts = by_variant.iter_mut().take(candidate.variants.len()).filter_map(Iterator::next);
                let is_judged = candidate.settle_next(verdicts.collect());
                self.is_cut_short |= !is_judged;
                is_judged
            });
        }
        for candidate in &mut candidates {
            candidate.victims.sort_by_key(|&slot| importance(cluster.pod(slot)));
        }
        candidates
    }
}

/// Orders pods by importance: higher priority first, then earlier start. A pod that has not started comes last.
pub fn importance(pod: &Object) -> (Reverse<i32>, i64) {
    (Reverse(pod.pod().priority), pod.pod().started.unwrap_or(i64::MAX))
}

/// The cost of evicting `victims`. Costs compare by violated budgets, then by the highest priority, the sum of
/// priorities and the number of victims, and last by the latest start.
pub fn cost_of<'a>(victims: impl ExactSizeIterator<Item = &'a Arc<Object>> + Clone, violations: usize) -> Cost {
    let most_important = victims.clone().map(|victim| importance(victim)).min();
    let (Reverse(highest), started) = most_important.unwrap_or((Reverse(i32::MIN), i64::MAX));
    // Shifted so that every victim adds to the sum, also one of negative priority.
    let sum: i64 = victims.clone().map(|victim| i64::from(victim.pod().priority) + (1 << 31)).sum();
    (violations, highest, sum, victims.len(), Reverse(started))
}

pub type Cost = (usize, i32, i64, usize, Reverse<i64>);

impl CandidateNode {
    /// Applies each variant's verdict on putting the next pod back. Returns false if the node has to be given up.
    fn settle_next(&mut self, verdicts: Vec<Verdict>) -> bool {
        let Some((pod, violates)) = self.absent.pop() else { return false };
        if verdicts.iter().any(|verdict| matches!(verdict, Verdict::Unknown(_))) {
            return false;
        }
        let passing =
            verdicts.into_iter().map(|verdict| if let Verdict::Passes(tried) = verdict { Some(tried) } else { None });
        match passing.collect() {
            Some(variants) => self.variants = variants,
            None => {
                self.victims.push(pod);
                self.violations += usize::from(violates);
            }
        }
        true
    }

    fn cost(&self, cluster: &Cluster) -> Cost {
        cost_of(self.victims.iter().map(|&slot| cluster.pod(slot)), self.violations)
    }
}
