//! Finds the node on which evictions make room for a pod at the least cost.
//!
//! On each node, every pod of lower priority is taken away. If the pod then fits, they are put back one at a time, most
//! important first, and those that it cannot stand beside are the victims. If those would leave a gang with less than
//! its minimum, the node is tried again with regard to its gangs.

use std::cmp::Reverse;
use std::sync::Arc;

use wasched_cluster::{Cluster, Mark, Object, Reads, Row, Slot};

use crate::cycle::Cycle;
use crate::disruption::DisruptionBudgets;
use crate::feasibility::Feasibility;
use crate::running_gangs::{RunningGangs, Standing};
use crate::trials::{Move, Trials, TriedNode, Verdict};

/// Nodes are tried in waves that grow by this factor, so that a policy that runs out of fuel leaves some finished.
const WAVE_GROWTH: usize = 8;

/// A node, and what has to go for the pod to fit there.
pub struct Choice {
    pub row: Row,
    /// Most important first.
    pub victims: Vec<Arc<Object>>,
    /// How many of them overdraw a budget.
    pub violations: usize,
    /// The gangs that go whole.
    pub whole_gangs: Vec<Mark>,
}

/// A predicate's refusal of a node from which every pod of lower priority was taken away.
pub struct Obstacle {
    pub row: Row,
    pub runner: usize,
    pub reads: Arc<Reads>,
    pub independent: bool,
}

/// The pods that are taken away from one node.
struct Removal {
    row: Row,
    /// Most important first.
    pods: Vec<Slot>,
    /// Those of them that their gang cannot do without. They get an early chance to stay.
    needed: Vec<Slot>,
    /// Those of them that go with their whole gang, and so are not put back.
    doomed: Vec<Slot>,
}

/// One node on its way to being a candidate.
struct Candidate {
    row: Row,
    /// The node without the pods that are not put back yet: with its nominees if it has any, and without them.
    variants: Vec<TriedNode>,
    /// The pods that are still to be put back, next one last, each with whether its eviction overdraws a budget.
    absent: Vec<(Slot, bool)>,
    victims: Vec<Slot>,
    violations: usize,
    whole_gangs: Vec<Mark>,
}

/// The search for nodes on which evictions make room.
pub struct Searcher<'a> {
    feasibility: &'a Feasibility,
    /// Victims have less than this.
    priority: i32,
    trials: Trials<'a>,
    budgets: DisruptionBudgets,
    pub gangs: RunningGangs,
    pub obstacles: Vec<Obstacle>,
    pub is_cut_short: bool,
}

impl<'a> Searcher<'a> {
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
            // Regard for gangs only adds to the cost, so most victims' gangs are never asked for.
            let mut best: Option<Candidate> = None;
            for candidate in candidates {
                let is_cheaper = |one: &Candidate, cluster: &Cluster| {
                    best.as_ref().is_none_or(|best| one.cost(cluster) < best.cost(cluster))
                };
                if !is_cheaper(&candidate, cluster) {
                    break;
                }
                best = self
                    .with_regard_to_gangs(cycle, cluster, candidate)
                    .filter(|one| is_cheaper(one, cluster))
                    .or(best);
            }
            if let Some(Candidate { row, victims, violations, whole_gangs, .. }) = best {
                let victims = victims.into_iter().map(|slot| cluster.pod(slot).clone()).collect();
                return Some(Choice { row, victims, violations, whole_gangs });
            }
        }
        None
    }

    /// Takes from `rows` until there are enough candidates, at least one of which overdraws no budget.
    fn candidates(
        &mut self,
        cycle: &mut Cycle,
        cluster: &mut Cluster,
        rows: &mut &[Row],
        enough: usize,
    ) -> Vec<Candidate> {
        let mut candidates = Vec::<Candidate>::new();
        let mut largest_wave = 1;
        while !rows.is_empty() && (candidates.len() < enough || candidates.iter().all(|one| one.violations > 0)) {
            largest_wave = rows.len().min(largest_wave * WAVE_GROWTH);
            let needed = enough.checked_sub(candidates.len()).filter(|&needed| needed > 0).unwrap_or(enough);
            let wave;
            (wave, *rows) = rows.split_at(largest_wave.min(needed.max(WAVE_GROWTH)));
            let removals: Vec<Removal> = wave.iter().map(|&row| self.all_lower(cycle, cluster, row)).collect();
            let emptied = self.empty_nodes(cycle, cluster, &removals);
            candidates.extend(self.put_back(cycle, cluster, emptied));
        }
        candidates
    }

    /// Every pod of lower priority on a node, but for the members of the pod's own gang.
    fn all_lower(&self, cycle: &Cycle, cluster: &Cluster, row: Row) -> Removal {
        let is_own = |pod: &Object| cycle.pod.group().is_some_and(|group| group.mark.is_on(pod));
        let mut pods = cluster.residents(row).to_vec();
        pods.retain(|&slot| cluster.pod(slot).pod().priority < self.priority && !is_own(cluster.pod(slot)));
        pods.sort_by_key(|&slot| importance(cluster.pod(slot)));
        Removal { row, pods, needed: Vec::new(), doomed: Vec::new() }
    }

    /// The same node, with victims that leave each gang its minimum or nothing. `None` if there are no such victims.
    fn with_regard_to_gangs(
        &mut self,
        cycle: &mut Cycle,
        cluster: &mut Cluster,
        first: Candidate,
    ) -> Option<Candidate> {
        let standings = self.gangs.standings(cycle, cluster, &first.victims);
        if standings.iter().all(|standing| matches!(standing, Standing::Dispensable)) {
            return Some(first);
        }
        let lower = self.all_lower(cycle, cluster, first.row).pods;
        let standings = self.gangs.standings(cycle, cluster, &lower);
        let mut removal = Removal { row: first.row, pods: Vec::new(), needed: Vec::new(), doomed: Vec::new() };
        for (pod, standing) in lower.into_iter().zip(standings) {
            removal.pods.extend((!matches!(standing, Standing::Protected)).then_some(pod));
            removal.needed.extend(matches!(standing, Standing::Needed(_)).then_some(pod));
        }
        let mut whole_gangs = Vec::new();
        loop {
            let emptied = self.empty_nodes(cycle, cluster, std::slice::from_ref(&removal));
            let mut candidate = self.put_back(cycle, cluster, emptied).pop()?;
            let mut broken =
                self.gangs.standings(cycle, cluster, &candidate.victims).into_iter().filter_map(Standing::needed_by);
            // With all of that gang gone, other victims may be able to stay.
            if let Some(gang) = broken.find(|gang| !whole_gangs.contains(&gang.mark)) {
                removal.doomed.extend(&gang.members);
                whole_gangs.push(gang.mark.clone());
                continue;
            }
            candidate.victims.retain(|victim| !removal.doomed.contains(victim));
            candidate.victims.extend(&removal.doomed);
            candidate.victims.sort_by_key(|&slot| importance(cluster.pod(slot)));
            let violations = self.budgets.violations(cluster, &candidate.victims);
            candidate.violations = violations.into_iter().filter(|violates| *violates).count();
            return Some(Candidate { whole_gangs, ..candidate });
        }
    }

    /// The nodes on which the pod fits without the pods of their removal.
    fn empty_nodes(&mut self, cycle: &mut Cycle, cluster: &mut Cluster, removals: &[Removal]) -> Vec<Candidate> {
        let removals = removals.iter().filter(|removal| !removal.pods.is_empty());
        let starts: Vec<(TriedNode, &Removal)> =
            removals.map(|removal| (self.trials.as_it_is(cycle, cluster, removal.row), removal)).collect();
        let feasibility = self.feasibility;
        let nominees = |tried: &TriedNode| feasibility.nominees.get(&tried.row);
        let plain = starts.iter().map(|(from, removal)| Move { from, added: &[], removed: &removal.pods });
        let plain = self.trials.step(cycle, cluster, plain.collect());
        let crowded = starts
            .iter()
            .filter_map(|(from, removal)| Some(Move { from, added: nominees(from)?, removed: &removal.pods }));
        let mut crowded = self.trials.step(cycle, cluster, crowded.collect()).into_iter();
        let candidates = starts.iter().zip(plain).filter_map(|((start, removal), plain)| {
            let verdicts = nominees(start).and_then(|_| crowded.next()).into_iter().chain([plain]);
            let variants = verdicts.map(|verdict| self.passing(start.row, verdict)).collect::<Option<_>>()?;
            let violations = self.budgets.violations(cluster, &removal.pods);
            let mut absent: Vec<_> = removal.pods.iter().copied().zip(violations).rev().collect();
            let victims = absent.extract_if(.., |(pod, _)| removal.doomed.contains(pod)).map(|(pod, _)| pod).collect();
            // Pods under an exhausted budget get the first chance to stay.
            absent.sort_by_key(|(pod, violates)| (*violates, removal.needed.contains(pod)));
            Some(Candidate { row: start.row, variants, absent, victims, violations: 0, whole_gangs: Vec::new() })
        });
        candidates.collect()
    }

    /// An emptied node, if it passes. If it does not, notes why.
    fn passing(&mut self, row: Row, verdict: Verdict) -> Option<TriedNode> {
        match verdict {
            Verdict::Passes(tried) => return Some(tried),
            Verdict::Refused { objection, reads, independent } => {
                self.obstacles.push(Obstacle { row, runner: objection.runner, reads, independent });
            }
            Verdict::Unknown(_) => self.is_cut_short = true,
        }
        None
    }

    /// Each round puts one pod back on every node.
    fn put_back(&mut self, cycle: &mut Cycle, cluster: &mut Cluster, mut unfinished: Vec<Candidate>) -> Vec<Candidate> {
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

/// Orders pods from the most important: higher priority, then started earlier. One that has not started is the youngest.
pub fn importance(pod: &Object) -> (Reverse<i32>, i64) {
    (Reverse(pod.pod().priority), pod.pod().started.unwrap_or(i64::MAX))
}

/// Fewest overdrawn budgets, then the lowest highest priority, sum of priorities and count, then the latest start.
pub fn cost_of<'a>(victims: impl ExactSizeIterator<Item = &'a Arc<Object>> + Clone, violations: usize) -> Cost {
    let most_important = victims.clone().map(|victim| importance(victim)).min();
    let (Reverse(highest), started) = most_important.unwrap_or((Reverse(i32::MIN), i64::MAX));
    // Shifted so that every victim adds to the sum, also one of negative priority.
    let sum: i64 = victims.clone().map(|victim| i64::from(victim.pod().priority) + (1 << 31)).sum();
    (violations, highest, sum, victims.len(), Reverse(started))
}

pub type Cost = (usize, i32, i64, usize, Reverse<i64>);

impl Candidate {
    /// Takes each variant's verdict on putting the next pod back. Returns false if the node has to be given up.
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
