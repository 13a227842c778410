//! Asks the predicates about nodes with other residents than they have, for preemption and for nominated pods.
//!
//! Each trial changes one node, as kube-scheduler's do. Two things keep thousands of them cheap: a predicate is not
//! asked when the pods that come or go touch none of its reads, and one with independent rows is asked about many nodes'
//! trials in one call, provided that it read nothing through which one node's trial could reach another's answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasched_cluster::{Reads, Slot, Touch, Trial};
use wasched_sandbox::Cause;

use crate::answer::{Answer, Filtered};
use crate::cycle::Cycle;
use crate::filter::Refusal;
use crate::reuse::Asked;

/// The time that one policy may spend on trials at a stretch. The nodes that it has not judged by then are left alone.
const TIME_PER_POLICY: Duration = Duration::from_secs(5);

/// One node with some list of residents, and what each predicate makes of it.
pub struct Probe {
    pub row: u32,
    residents: Vec<Slot>,
    /// In the order of [`Trials::predicates`].
    known: Vec<Known>,
}

#[derive(Clone)]
struct Known {
    cause: Option<Arc<Cause>>,
    reads: Arc<Reads>,
    independent: bool,
}

/// A change to a probe's residents.
pub struct Move<'a> {
    pub from: &'a Probe,
    pub added: &'a [Slot],
    pub removed: &'a [Slot],
}

pub enum Verdict {
    Passes(Probe),
    /// The first predicate that refuses, and what it read.
    Refused(Refusal, Arc<Reads>),
    /// This runner failed or ran out of time. Whatever its failure policy, nobody is evicted on a guess.
    Unknown(usize),
}

pub struct Trials<'a> {
    predicates: Vec<Predicate<'a>>,
}

struct Predicate<'a> {
    runner: usize,
    /// Its answer about the cluster as it is.
    asked: &'a Asked<Filtered>,
    time_left: Option<Duration>,
}

impl<'a> Trials<'a> {
    /// Tenants' policies take no part.
    pub fn new(cycle: &Cycle, answers: &'a [(usize, Asked<Filtered>)]) -> Self {
        let of_cluster = answers.iter().filter(|(runner, _)| !cycle.policy(*runner).is_tenant());
        let predicate =
            |(runner, asked): &'a (usize, _)| Predicate { runner: *runner, asked, time_left: Some(TIME_PER_POLICY) };
        Self { predicates: of_cluster.map(predicate).collect() }
    }

    /// A node as it is.
    pub fn probe(&self, cycle: &Cycle, row: u32) -> Probe {
        let known = self.predicates.iter().map(|Predicate { runner, asked, .. }| Known {
            cause: asked.answer.refuses(&cycle.policy(*runner).name, row, cycle.cluster.node(row).name()),
            reads: asked.reads.clone(),
            independent: asked.independent,
        });
        Probe { row, residents: cycle.cluster.residents(row).to_vec(), known: known.collect() }
    }

    /// Judges each move on its own. No two may be on the same node.
    pub fn step(&mut self, cycle: &mut Cycle, moves: Vec<Move>) -> Vec<Verdict> {
        let mut verdicts: Vec<Verdict> = moves.iter().map(|one| Verdict::Passes(one.result())).collect();
        for (index, predicate) in self.predicates.iter_mut().enumerate() {
            let (mut together, mut alone) = (Vec::new(), Vec::new());
            for (one, verdict) in moves.iter().zip(&mut verdicts) {
                let Verdict::Passes(probe) = verdict else { continue };
                let Known { reads, independent, .. } = &probe.known[index];
                let moved = one.added.iter().chain(one.removed).map(|&pod| cycle.cluster.pod(pod));
                let heeded = moved.filter(|pod| !pod.is_pending() || !predicate.asked.answer.ignores_nominees);
                let touches = heeded.map(|pod| reads.touch_of_resident(pod));
                match touches.max().unwrap_or(Touch::Nothing) {
                    Touch::Nothing => {}
                    Touch::Row if *independent => together.push(verdict),
                    Touch::Row | Touch::Everything => alone.push(verdict),
                }
            }
            if !together.is_empty() && !predicate.ask(cycle, index, &mut together) {
                alone.append(&mut together);
            }
            for verdict in alone {
                predicate.ask(cycle, index, &mut [verdict]);
            }
            for verdict in &mut verdicts {
                if let Verdict::Passes(probe) = verdict
                    && let Known { cause: Some(cause), reads, .. } = &probe.known[index]
                {
                    *verdict =
                        Verdict::Refused(Refusal { runner: predicate.runner, cause: cause.clone() }, reads.clone());
                }
            }
        }
        verdicts
    }
}

impl Move<'_> {
    fn result(&self) -> Probe {
        let staying = self.from.residents.iter().filter(|pod| !self.removed.contains(pod));
        Probe {
            row: self.from.row,
            residents: staying.chain(self.added).copied().collect(),
            known: self.from.known.clone(),
        }
    }
}

impl Predicate<'_> {
    /// Asks about passing probes in one call. Returns false if the answer could have mixed them up, and is of no use.
    fn ask(&mut self, cycle: &mut Cycle, index: usize, verdicts: &mut [&mut Verdict]) -> bool {
        let cluster = cycle.cluster;
        let mut probes: Vec<&mut Probe> = (verdicts.iter_mut())
            .filter_map(|verdict| if let Verdict::Passes(probe) = verdict { Some(probe) } else { None })
            .collect();
        probes.sort_unstable_by_key(|probe| probe.row);
        // Without the promise, a row's answer is the one that it gets among all the others.
        let narrow = probes.iter().all(|probe| probe.known[index].independent);
        let batch = if narrow { probes.iter().map(|probe| probe.row).collect() } else { cluster.rows().clone() };
        let trial = Trial::new(probes.iter().map(|probe| (probe.row, probe.residents.as_slice())).collect());
        let started = Instant::now();
        let called = self.time_left.and_then(|_| {
            cycle
                .call::<Filtered>(self.runner, &trial, &batch, None)
                .map_err(|failure| cycle.failures.push(failure))
                .ok()
        });
        self.time_left =
            self.time_left.filter(|_| called.is_some()).and_then(|left| left.checked_sub(started.elapsed()));
        let Some(called) = called else {
            verdicts.iter_mut().for_each(|verdict| **verdict = Verdict::Unknown(self.runner));
            return true;
        };

        if narrow && !called.independent {
            probes.iter_mut().for_each(|probe| probe.known[index].independent = false);
            return verdicts.len() == 1 && self.ask(cycle, index, verdicts);
        }
        let reaches_others = |probe: &&mut Probe| {
            let (real, tried) = (cluster.residents(probe.row), &probe.residents);
            let mut moved =
                real.iter().filter(|pod| !tried.contains(pod)).chain(tried.iter().filter(|pod| !real.contains(pod)));
            moved.any(|&pod| called.reads.touch_of_resident(cluster.pod(pod)) == Touch::Everything)
        };
        if probes.len() > 1 && called.reads.spans_residents() && probes.iter().any(reaches_others) {
            return false;
        }
        let (answer, reads) = (Filtered::new(called.answer, &batch, cluster.node_count()), Arc::new(called.reads));
        for probe in probes {
            let cause = answer.refuses(&cycle.policy(self.runner).name, probe.row, cluster.node(probe.row).name());
            probe.known[index] = Known { cause, reads: reads.clone(), independent: called.independent };
        }
        true
    }
}
