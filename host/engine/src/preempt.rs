//! Chooses a node and victims for a pod that fits nowhere, as kube-scheduler's DefaultPreemption does.
//!
//! On each node where preemption may help, every pod of lower priority is taken away. If the pod then fits, they are put
//! back one at a time, most important first, and those that it cannot stand beside are the victims.

use std::cmp::Reverse;
use std::sync::Arc;

use wasched_cluster::device_pools::has_claims_of_departed_pods;
use wasched_cluster::{Cluster, Object, Reads, Row, Slot};

use crate::cycle::Cycle;
use crate::decision::Nomination;
use crate::disruption::DisruptionBudgets;
use crate::feasibility::Feasibility;
use crate::policy::Preemption;
use crate::rows::Rows;
use crate::spared::Spared;
use crate::trials::{Move, Trials, TriedNode, Verdict};

/// Nodes are tried in waves that grow by this factor, so that a policy that runs out of fuel leaves some finished.
const WAVE_GROWTH: usize = 8;

/// What preemption found.
pub struct Finding {
    pub nomination: Nomination,
    /// A sentence for the pod's message.
    pub note: String,
    pub search: Search,
}

/// How far preemption looked for room.
pub enum Search {
    /// The pod may not preempt, whatever the nodes hold.
    NotAllowed,
    /// A policy that takes no part in preemption refuses a node that has room.
    Blocked,
    /// It looked wherever evictions might help. These predicates refused nodes even with their victims gone.
    Done(Vec<Obstacle>),
    /// A policy failed or ran out of fuel, so some nodes were not judged.
    CutShort(Vec<Obstacle>),
}

/// A predicate's refusal of a node from which every pod of lower priority was taken away.
pub struct Obstacle {
    pub row: Row,
    pub runner: usize,
    pub reads: Arc<Reads>,
    pub independent: bool,
}

impl Finding {
    fn nothing(nomination: Nomination, why: &str, search: Search) -> Self {
        Self { nomination, note: format!("preemption: {why}."), search }
    }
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
}

/// `curable` are the nodes whose rejection says that preemption may help. With `is_known_to_fail`, trials on just those
/// nodes have found no room for a like pod, and nothing that they read has changed.
pub fn preempt(
    cycle: &mut Cycle,
    cluster: &mut Cluster,
    feasibility: &Feasibility,
    curable: &Rows,
    spared: &Spared,
    is_known_to_fail: bool,
) -> Finding {
    let Some(settings) = cycle.plan.preemption else {
        return Finding::nothing(Nomination::Keep, "it is turned off", Search::NotAllowed);
    };
    if cycle.pod.pod().never_preempts {
        return Finding::nothing(Nomination::Keep, "the pod's preemptionPolicy is Never", Search::NotAllowed);
    }
    let has_lower = cluster.lowest_priority().is_some_and(|lowest| lowest < cycle.pod.pod().priority);
    let tenants = TenantPredicates::new(cycle, feasibility);
    if let Some(why) = tenants.why_nobody_is_evicted(cycle, cluster) {
        // A nomination outlasts the refusal, unless its node is gone. It must be looked at again when the refusal ends.
        let is_nominated = cycle.nominated_row(cluster).is_some();
        let nomination = if is_nominated { Nomination::Keep } else { Nomination::Clear };
        let search = if has_lower || is_nominated { Search::Blocked } else { Search::Done(Vec::new()) };
        return Finding::nothing(nomination, &why, search);
    }
    if let Some(why) = why_it_waits_for_victims(cycle, cluster, feasibility) {
        return Finding::nothing(Nomination::Keep, &why, Search::NotAllowed);
    }
    let no_room = |why: &str| Finding::nothing(Nomination::Clear, why, Search::Done(Vec::new()));
    let is_open = |row: &Row| tenants.refusing(cycle, cluster, *row).is_none();
    if !curable.bits().ones().any(|row| is_open(&(row as Row))) {
        return no_room("evicting pods would not help on any node");
    }
    if !has_lower {
        return no_room("no pod has a lower priority");
    }
    let spared_nodes = match spared {
        Spared::Nowhere => &[][..],
        Spared::Nodes(nodes) => nodes,
        Spared::Everywhere(why) => return Finding::nothing(Nomination::Clear, why, Search::NotAllowed),
    };
    let why_not = match spared_nodes.last() {
        Some((_, why)) => format!("{why}, and evicting pods would not make room on another node"),
        None => "evicting pods of lower priority would not make room on any node".to_owned(),
    };
    if is_known_to_fail {
        return no_room(&why_not);
    }

    let mut rows: Vec<Row> = curable.list(cluster).iter().copied().filter(is_open).collect();
    let offset = cycle.rng.usize(..rows.len());
    rows.rotate_left(offset);
    rows.retain(|&row| spared_nodes.iter().all(|(name, _)| name != cluster.node(row).name()));
    let mut searcher = Searcher::new(cycle, feasibility);
    let candidates = searcher.candidates(cycle, cluster, &rows, settings);
    let search =
        if searcher.is_cut_short { Search::CutShort(searcher.obstacles) } else { Search::Done(searcher.obstacles) };
    let Some(best) = candidates.into_iter().min_by_key(|candidate| candidate.cost(cluster)) else {
        return Finding::nothing(Nomination::Clear, &why_not, search);
    };
    let node = cluster.node(best.row).name().to_owned();
    let victims: Vec<Arc<Object>> = best.victims.iter().map(|&slot| cluster.pod(slot).clone()).collect();
    let note = format!("preemption: it fits on {node} once {} pod(s) of lower priority are gone.", victims.len());
    Finding { nomination: Nomination::Node { node, victims }, note, search }
}

fn why_it_waits_for_victims(cycle: &Cycle, cluster: &Cluster, feasibility: &Feasibility) -> Option<String> {
    let row = cycle.nominated_row(cluster)?;
    let (rejecter, _) = feasibility.objection(row).filter(|(_, cause)| cause.preemption_may_help)?;
    let node = cluster.node(row).name();
    let is_leaving =
        |pod: &Object| pod.is_terminating() && pod.pod().preempted && pod.pod().priority < cycle.pod.pod().priority;
    if cluster.residents(row).iter().any(|&slot| is_leaving(cluster.pod(slot))) {
        return Some(format!("waiting for evicted pods to leave node {node}"));
    }
    // A victim's devices are freed only a while after it is gone.
    let lacks_devices =
        feasibility.answers.iter().any(|(runner, reply)| *runner == rejecter && reply.reads.saw_released_claims());
    (lacks_devices && has_claims_of_departed_pods(cluster, node))
        .then(|| format!("waiting for the devices of evicted pods on node {node} to be freed"))
}

/// The predicates that take no part in preemption, which are tenants'.
struct TenantPredicates<'a> {
    feasibility: &'a Feasibility,
    /// Indexes into the feasibility's answers.
    of_tenants: Vec<usize>,
    others: Vec<usize>,
}

impl<'a> TenantPredicates<'a> {
    fn new(cycle: &Cycle, feasibility: &'a Feasibility) -> Self {
        let takes_part =
            |&index: &usize| cycle.policy(feasibility.answers[index].0).privileges().takes_part_in_preemption;
        let (others, of_tenants) = (0..feasibility.answers.len()).partition(takes_part);
        Self { feasibility, of_tenants, others }
    }

    /// The name of the first of them that refuses a node as it is.
    fn refusing<'c>(&self, cycle: &'c Cycle, cluster: &Cluster, row: Row) -> Option<&'c str> {
        self.first_refusing(&self.of_tenants, cycle, cluster, row)
    }

    /// A tenant must not be able to turn down a node that has room, or that was cleared for it, and get another emptied.
    fn why_nobody_is_evicted(&self, cycle: &Cycle, cluster: &Cluster) -> Option<String> {
        self.of_tenants.first()?;
        let has_room = |row: &Row| {
            !self.feasibility.refused_with_nominees.contains_key(row)
                && self.first_refusing(&self.others, cycle, cluster, *row).is_none()
        };
        let mut offered =
            cycle.nominated_row(cluster).into_iter().chain(cluster.rows().iter().copied().filter(has_room));
        let (row, name) = offered.find_map(|row| Some((row, self.refusing(cycle, cluster, row)?)))?;
        Some(format!("nobody is evicted while {name} refuses node {}", cluster.node(row).name()))
    }

    fn first_refusing<'c>(&self, among: &[usize], cycle: &'c Cycle, cluster: &Cluster, row: Row) -> Option<&'c str> {
        among.iter().find_map(|&index| {
            let (runner, reply) = &self.feasibility.answers[index];
            let name = cycle.policy(*runner).name.as_str();
            reply.answer.refuses(name, row, cluster.node(row).name()).map(|_| name)
        })
    }
}

/// The search for nodes on which evictions make room.
struct Searcher<'a> {
    feasibility: &'a Feasibility,
    trials: Trials<'a>,
    budgets: DisruptionBudgets,
    obstacles: Vec<Obstacle>,
    is_cut_short: bool,
}

impl<'a> Searcher<'a> {
    fn new(cycle: &Cycle, feasibility: &'a Feasibility) -> Self {
        let trials = Trials::new(cycle, &feasibility.answers);
        Self { feasibility, trials, budgets: DisruptionBudgets::default(), obstacles: Vec::new(), is_cut_short: false }
    }

    /// Goes through `rows` until there are enough candidates, at least one of which overdraws no budget.
    fn candidates(
        &mut self,
        cycle: &mut Cycle,
        cluster: &mut Cluster,
        mut rows: &[Row],
        settings: Preemption,
    ) -> Vec<Candidate> {
        let share = rows.len() * settings.min_candidate_percentage as usize / 100;
        let enough = share.max(settings.min_candidate_count as usize);
        let mut candidates = Vec::<Candidate>::new();
        let mut largest_wave = 1;
        while !rows.is_empty() && (candidates.len() < enough || candidates.iter().all(|one| one.violations > 0)) {
            largest_wave = rows.len().min(largest_wave * WAVE_GROWTH);
            let needed = enough.checked_sub(candidates.len()).filter(|&needed| needed > 0).unwrap_or(enough);
            let wave;
            (wave, rows) = rows.split_at(largest_wave.min(needed.max(WAVE_GROWTH)));
            let emptied = self.empty_nodes(cycle, cluster, wave);
            candidates.extend(self.put_back(cycle, cluster, emptied));
        }
        candidates
    }

    /// The nodes on which the pod fits without any pod of lower priority.
    fn empty_nodes(&mut self, cycle: &mut Cycle, cluster: &mut Cluster, rows: &[Row]) -> Vec<Candidate> {
        let with_lower = |&row: &Row| {
            let mut pods = cluster.residents(row).to_vec();
            pods.retain(|&slot| cluster.pod(slot).pod().priority < cycle.pod.pod().priority);
            pods.sort_by_key(|&slot| importance(cluster, slot));
            (!pods.is_empty()).then(|| (self.trials.as_it_is(cycle, cluster, row), pods))
        };
        let starts: Vec<(TriedNode, Vec<Slot>)> = rows.iter().filter_map(with_lower).collect();
        let feasibility = self.feasibility;
        let nominees = |tried: &TriedNode| feasibility.nominees.get(&tried.row);
        let plain = starts.iter().map(|(from, removed)| Move { from, added: &[], removed });
        let plain = self.trials.step(cycle, cluster, plain.collect());
        let crowded = starts.iter().filter_map(|(from, removed)| Some(Move { from, added: nominees(from)?, removed }));
        let mut crowded = self.trials.step(cycle, cluster, crowded.collect()).into_iter();
        let candidates = starts.iter().zip(plain).filter_map(|((start, pods), plain)| {
            let verdicts = nominees(start).and_then(|_| crowded.next()).into_iter().chain([plain]);
            let variants = verdicts.map(|verdict| self.passing(start.row, verdict)).collect::<Option<_>>()?;
            // Pods under an exhausted budget get the first chance to stay.
            let mut absent: Vec<_> = pods.iter().copied().zip(self.budgets.violations(cluster, pods)).rev().collect();
            absent.sort_by_key(|(_, violates)| *violates);
            Some(Candidate { row: start.row, variants, absent, victims: Vec::new(), violations: 0 })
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
        while !unfinished.is_empty() {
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
            let finished = unfinished.extract_if(.., |candidate| candidate.absent.is_empty());
            candidates.extend(finished.filter(|candidate| !candidate.victims.is_empty()));
        }
        candidates.iter_mut().for_each(|candidate| candidate.victims.sort_by_key(|&slot| importance(cluster, slot)));
        candidates
    }
}

/// Orders pods from the most important: higher priority, then started earlier. One that has not started is the youngest.
fn importance(cluster: &Cluster, slot: Slot) -> (Reverse<i32>, i64) {
    let pod = cluster.pod(slot).pod();
    (Reverse(pod.priority), pod.started.unwrap_or(i64::MAX))
}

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

    /// Fewest overdrawn budgets, then the lowest highest priority, sum of priorities and count, then the latest start.
    fn cost(&self, cluster: &Cluster) -> impl Ord + use<> {
        let (Reverse(highest), started) = importance(cluster, self.victims[0]);
        // Shifted so that every victim adds to the sum, also one of negative priority.
        let shifted = |&slot: &Slot| i64::from(cluster.pod(slot).pod().priority) + (1 << 31);
        let sum: i64 = self.victims.iter().map(shifted).sum();
        (self.violations, highest, sum, self.victims.len(), Reverse(started))
    }
}
