//! Runs both sides of a comparison at once, on two threads. The candidate waits for the baseline's decision about each
//! pod, so that the candidate's cycle can record why the pod does not get the baseline's node.

use std::collections::HashMap;
use std::sync::mpsc::{self, Receiver, Sender};

use anyhow::anyhow;
use wasched_cluster::Key;
use wasched_engine::{Decision, Nomination, Outcome, Scheduler};

use crate::run_result::{self, RunResult};
use crate::simulation::Simulation;
use crate::world::World;

/// A pod, and the node that the baseline gives it or nominates it for.
type BaselineChoice = (Key, Option<String>);

/// Returns the baseline's result, and then the candidate's.
pub fn run_both(baseline: &Scheduler, mut candidate: Scheduler, world: &mut World) -> anyhow::Result<[RunResult; 2]> {
    let (sender, receiver) = mpsc::channel();
    candidate.account_for(baseline_lookup(receiver));
    // A `Scheduler` cannot move between threads, so the baseline's thread builds its own from these parts.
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
    simulation.warn_of_refusals_and_stuck_rollouts();
    Ok([baseline, run_result::summarize(&simulation)])
}

fn run_baseline(
    scheduler: &mut Scheduler,
    world: &mut World,
    choices: Sender<BaselineChoice>,
) -> anyhow::Result<RunResult> {
    let mut simulation = Simulation::new(scheduler, world);
    simulation.session(move |session| {
        // A send fails only when the candidate has finished, and then nothing needs the choice.
        session.settle(&mut |pod, decision, _| drop(choices.send((pod.key().clone(), node_of(decision)))))
    })?;
    Ok(run_result::summarize(&simulation))
}

/// The node on which the decision places the pod, or for which it nominates the pod.
fn node_of(decision: &Decision) -> Option<String> {
    match &decision.outcome {
        Outcome::Placed(placement) => Some(placement.node.clone()),
        Outcome::Pending(pending) => match &pending.nomination {
            Nomination::Node { node, .. } => Some(node.clone()),
            Nomination::Keep | Nomination::Clear => None,
        },
    }
}

/// Returns a function that looks up a pod's node in the baseline. That function blocks until the baseline has decided
/// about the pod or has finished.
fn baseline_lookup(choices: Receiver<BaselineChoice>) -> impl FnMut(&Key) -> Option<String> + Send {
    let mut nodes = HashMap::new();
    move |pod| {
        nodes.extend(choices.try_iter());
        while !nodes.contains_key(pod) {
            let (decided, node) = choices.recv().ok()?;
            nodes.insert(decided, node);
        }
        nodes[pod].clone()
    }
}
