//! Runs both sides of a comparison at once. The candidate stays just behind the baseline, so that each of its cycles can
//! tell why the pod does not get the baseline's node.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::anyhow;
use wasched_cluster::Key;
use wasched_engine::{Decision, Nomination, Outcome, Scheduler};

use crate::run::{self, Run};
use crate::simulation::Simulation;
use crate::world::World;

/// A pod, and the node that the baseline gives it or nominates it for.
type Verdict = (Key, Option<String>);

pub fn run_both(baseline: &Scheduler, mut candidate: Scheduler, world: &mut World) -> anyhow::Result<[Run; 2]> {
    let (sender, receiver) = mpsc::channel();
    candidate.account_for(follow(receiver));
    // A scheduler stays on the thread that made it.
    let profiles = baseline.profiles().to_vec();
    let policies = baseline.policies().clone();
    let options = baseline.options();
    let copy = world.copy();
    let baseline = wasched_sandbox::thread().name("baseline".into()).spawn(move || {
        let mut scheduler = Scheduler::new(profiles, options);
        scheduler.set_policies(policies);
        run_baseline(&mut scheduler, &mut copy.into_world(), sender)
    })?;

    let mut simulation = Simulation::new(&mut candidate, world);
    simulation.settle()?;
    let baseline = baseline.join().map_err(|_| anyhow!("the baseline's run has panicked"))??;
    simulation.warn_of_what_hangs();
    Ok([baseline, run::sum_up(&simulation)])
}

fn run_baseline(scheduler: &mut Scheduler, world: &mut World, verdicts: Sender<Verdict>) -> anyhow::Result<Run> {
    let mut simulation = Simulation::new(scheduler, world);
    simulation.session(move |session| {
        // If nobody listens any more, the candidate has finished.
        session.settle(&mut |pod, decision, _| drop(verdicts.send((pod.key().clone(), node_of(decision)))))
    })?;
    Ok(run::sum_up(&simulation))
}

fn node_of(decision: &Decision) -> Option<String> {
    match &decision.outcome {
        Outcome::Placed(placement) => Some(placement.node.clone()),
        Outcome::Pending(pending) => match &pending.nomination {
            Nomination::Node { node, .. } => Some(node.clone()),
            Nomination::Keep | Nomination::Clear => None,
        },
    }
}

/// Gives a pod's node in the baseline, and waits until the baseline has had that pod's turn or has finished.
fn follow(verdicts: Receiver<Verdict>) -> impl FnMut(&Key) -> Option<String> + Send {
    let mut nodes = HashMap::new();
    move |pod| {
        nodes.extend(verdicts.try_iter());
        while !nodes.contains_key(pod) {
            let (decided, node) = verdicts.recv().ok()?;
            nodes.insert(decided, node);
        }
        nodes[pod].clone()
    }
}
