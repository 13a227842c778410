//! Times each scheduling cycle of a snapshot under the default profile, and prints the figures as JSON.
//!
//! Pending pods are reported in groups, by their annotation `bench/group`. `tools/bench` makes the snapshots.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, ensure};
use clap::Parser;
use serde_json::{Value, json};
use wasched_cluster::Cluster;
use wasched_config::Config;
use wasched_engine::{HookStats, Nomination, Options, Outcome, Scheduler};
use wasched_manifests::Loader;
use wasched_sandbox::{Sandbox, Settings};

/// The allocator of the `wasched` binary, so that times carry over.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// Nodes, pods and other objects.
    snapshot: PathBuf,
    /// Call every plugin about every node in every cycle.
    #[arg(long)]
    no_reuse: bool,
}

/// What was measured for the pods of one group.
#[derive(Default)]
struct Group {
    cycles: Vec<Duration>,
    cpu: Duration,
    placed: usize,
    nominated: usize,
    /// By `Plugin.hook`.
    hooks: BTreeMap<String, HookStats>,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let worker = wasched_sandbox::thread().spawn(move || run(&arguments))?;
    println!("{}", worker.join().map_err(|_| anyhow!("the benchmark panicked"))??);
    Ok(())
}

fn run(arguments: &Arguments) -> Result<Value> {
    let profiles = Config::standard("default-scheduler").build(&Sandbox::new(Settings::default())?)?;
    let mut scheduler = Scheduler::new(profiles, Options { reuse: !arguments.no_reuse, ..Options::default() });
    let mut cluster = Cluster::default();
    let started = Instant::now();
    {
        let mut loader = Loader::new("default", &mut cluster);
        loader.read_path(&arguments.snapshot)?;
        loader.finish()?;
    }
    let loading = started.elapsed();

    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs().try_into()?;
    let pods = cluster.pending_pods();
    let mut groups = BTreeMap::<_, Group>::new();
    let group_of = |pod: &wasched_cluster::Object| pod.annotations().get("bench/group").unwrap_or("all").to_owned();
    for batch in pods.chunk_by(|left, right| group_of(left) == group_of(right)) {
        let group = groups.entry(group_of(&batch[0])).or_default();
        let stats_before: Vec<_> = scheduler.stats().map(|(_, _, stats)| stats).collect();
        let cpu_before = cpu_time();
        for pod in batch {
            let started = Instant::now();
            let decision = scheduler.decide(&mut cluster, pod, now);
            ensure!(decision.failures.is_empty(), "{}: {}", pod.key(), decision.failures[0]);
            match decision.outcome {
                Outcome::Placed(placement) => {
                    placement.commit(&mut cluster, pod)?;
                    group.placed += 1;
                }
                Outcome::Pending(pending) => {
                    group.nominated += usize::from(matches!(pending.nomination, Nomination::Node { .. }))
                }
            }
            group.cycles.push(started.elapsed());
        }
        group.cpu += cpu_time() - cpu_before;
        for ((policy, hook, after), before) in scheduler.stats().zip(stats_before) {
            let total = group.hooks.entry(format!("{}.{hook}", policy.name)).or_default();
            total.calls += after.calls - before.calls;
            total.partial_calls += after.partial_calls - before.partial_calls;
            total.time += after.time - before.time;
            total.fuel += after.fuel - before.fuel;
        }
    }
    let groups: BTreeMap<_, _> = groups.into_iter().map(|(name, group)| (name, group.figures())).collect();
    Ok(json!({
        "nodes": cluster.node_count(),
        "loading_s": loading.as_secs_f64(),
        "peak_mib": peak_mib(),
        "groups": groups,
    }))
}

impl Group {
    fn figures(mut self) -> Value {
        self.cycles.sort_unstable();
        let pods = self.cycles.len();
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let hook = |(name, stats): (String, HookStats)| {
            let figures = json!({"calls": stats.calls, "partial": stats.partial_calls, "us": micros(stats.time), "fuel": stats.fuel});
            (name, figures)
        };
        json!({
            "pods": pods,
            "placed": self.placed,
            "nominated": self.nominated,
            "median_us": micros(self.cycles[pods / 2]),
            "p99_us": micros(self.cycles[pods * 99 / 100]),
            "cpu_us": micros(self.cpu) / pods as f64,
            "hooks": Value::from_iter(self.hooks.into_iter().map(hook)),
        })
    }
}

/// The CPU time of the whole process, in user and kernel mode.
fn cpu_time() -> Duration {
    Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime)).unwrap_or_default()
}

/// The peak resident memory of the process, on Linux.
fn peak_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes >> 10)
}
