//! Seeded histories of a small cluster, run against the real driver, engine and plugins.
//!
//! ```text
//! users, controllers -> server -> watch -> replica (the driver) -> writer -> network -> calls -> server
//!                         \-------------------- checker ------------/
//! ```
//!
//! `WASCHED_SEEDS=0..20000 tools/test simulation` runs other seeds than the usual ones. With one seed, as in
//! `WASCHED_SEEDS=17`, a failure prints the whole trace. `2..3000/3` takes every third seed, and those are the
//! histories with gangs.
//!
//! To add a feature: have `objects` and `users` produce it, give `checker/fit.rs` its rule, count it with
//! [`World::count`], and list it in [`EXERCISED`].

mod calls;
mod checker;
mod claim_writer;
mod controllers;
mod devices;
mod gangs;
mod history;
mod network;
mod objects;
mod policies;
mod replica;
mod scripted;
mod server;
mod trace;
mod users;
mod watch;
mod world;
mod writer;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use self::history::History;
use self::world::{Counts, World};

const USUAL_SEEDS: Range<u64> = 0..300;
/// Beyond the usual ones, those that have found a fault. A change to what histories hold gives them other meanings, so
/// each fault has a test of its own too.
const TELLING_SEEDS: [u64; 11] = [5466, 6159, 7525, 12877, 14562, 16758, 17865, 18130, 18704, 19302, 19579];
/// A run ends early after this many failures.
const MOST_FAILURES: usize = 20;
const SHORT_TRACE_LINES: usize = 40;

/// What the usual number of histories must all come to, or some check has had nothing to check.
const EXERCISED: &[&str] = &[
    "PodGroup comes after its pods",
    "binding is fenced",
    "call arrives late",
    "call commits, then times out",
    "call is answered late",
    "call is forbidden",
    "call is lost",
    "call is stale",
    "call is throttled",
    "call times out, then commits",
    "candidate decides",
    "controllers stall",
    "decision is replayed",
    "decision: awaits its gang",
    "decision: gated",
    "decision: placed",
    "decision: policy failed",
    "decision: policy is not loaded",
    "decision: preempt",
    "decision: unschedulable",
    "decision: unschedulable, with nodes spared",
    "device fails to attach",
    "device is attached",
    "device is given to a claim",
    "device is taken from under us",
    "gang is added to",
    "gang is bound with devices",
    "gang is bound with volumes",
    "gang is completed by a later leader",
    "gang is evicted whole",
    "gang is partly bound at the end",
    "gang is placed",
    "gang is placed in its domain",
    "gang is placed in part",
    "gang preempts",
    "held room runs out",
    "leader dies",
    "leader dies between a gang's bindings",
    "lease lapses",
    "list lacks a known object",
    "list overtakes a call",
    "member comes late",
    "member joins a running gang",
    "node confirmed after volumes",
    "node is selected for a claim",
    "node lost after volumes",
    "node removed",
    "other scheduler binds a pending pod",
    "other scheduler binds its own pod",
    "other scheduler replaces a victim",
    "other scheduler takes a device",
    "pod is bound",
    "pod is bound with devices",
    "pod is pending at the end",
    "pod joins a shared claim",
    "pod replaced by a namesake",
    "policy read overtakes the watch",
    "provisioning fails",
    "request is answered twice",
    "reservation of a claim is undone",
    "resting policy is replayed",
    "room is held for a gang",
    "victim is deleted",
    "volume is given to a claim",
    "watch breaks and relists",
    "watch breaks and resumes",
    "watch stalls",
    "write to storage is fenced",
    "write to storage is undone",
];

struct Failure {
    seed: u64,
    message: String,
    trace: Vec<String>,
}

#[derive(Default)]
struct Results {
    counts: Counts,
    failures: Vec<Failure>,
}

fn seeds() -> Vec<u64> {
    let Ok(text) = std::env::var("WASCHED_SEEDS") else { return USUAL_SEEDS.chain(TELLING_SEEDS).collect() };
    let number = |text: &str| text.parse::<u64>().expect("WASCHED_SEEDS is a seed, or a range such as 0..1000");
    let (range, step) = text.split_once('/').unwrap_or((&text, "1"));
    match range.split_once("..") {
        Some((first, end)) => (number(first)..number(end)).step_by(number(step) as usize).collect(),
        None => vec![number(range)],
    }
}

fn run(seed: u64) -> Result<World, Failure> {
    let mut world = World::new(seed);
    let Err(panic) = catch_unwind(AssertUnwindSafe(|| History::run(&mut world))) else { return Ok(world) };
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    Err(Failure { seed, message: message.unwrap_or_default().into(), trace: world.trace })
}

fn run_on_all_cores(seeds: Vec<u64>) -> Results {
    let seeds = Mutex::new(seeds.into_iter());
    let next_seed = || seeds.lock().unwrap().next();
    let results = Mutex::new(Results::default());
    let work = || {
        while let Some(seed) = next_seed() {
            let result = run(seed);
            let mut results = results.lock().unwrap();
            match result {
                Ok(world) => {
                    world.counts.iter().for_each(|(what, count)| *results.counts.entry(what).or_default() += count)
                }
                Err(failure) => results.failures.push(failure),
            }
            if results.failures.len() >= MOST_FAILURES {
                return;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            wasched_sandbox::thread().spawn_scoped(scope, work).unwrap();
        }
    });
    results.into_inner().unwrap()
}

/// The end of the first failure's trace, and a line for each failure.
fn describe(failures: &[Failure], trace_lines: usize) -> String {
    let Failure { seed, trace, .. } = &failures[0];
    let trace = trace[trace.len().saturating_sub(trace_lines)..].join("\n");
    let list =
        String::from_iter(failures.iter().map(|failure| format!("seed {}: {}\n", failure.seed, failure.message)));
    format!(
        "the trace of seed {seed} ends:\n{trace}\n\n{list}\nrepeat it with: WASCHED_SEEDS={seed} tools/test simulation"
    )
}

#[test]
fn no_history_breaks_a_promise() {
    let seeds = seeds();
    let histories = seeds.len();
    let Results { counts, mut failures } = run_on_all_cores(seeds);
    failures.sort_by_key(|failure| failure.seed);
    let trace_lines = if histories == 1 { usize::MAX } else { SHORT_TRACE_LINES };
    assert!(failures.is_empty(), "{}", describe(&failures, trace_lines));

    println!("{histories} histories: {counts:#?}");
    if histories >= USUAL_SEEDS.count() {
        let missing = Vec::from_iter(EXERCISED.iter().filter(|what| !counts.contains_key(*what)));
        assert!(missing.is_empty(), "no history came to {missing:?}");
    }
}

#[test]
fn a_seed_gives_the_same_history_twice() {
    let trace = |seed| run(seed).map_or_else(|failure| failure.trace, |world| world.trace);
    for seed in seeds().into_iter().take(10) {
        let first = trace(seed);
        let second = trace(seed);
        let difference = first.iter().zip(&second).find(|(first, second)| first != second);
        assert!(first == second, "two runs of seed {seed} part at {difference:#?}");
    }
}
