//! Runs the cycles of a trial, and says what they mean for the new version. All of it blocks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasched_cluster::{Cluster, Object, Transaction};
use wasched_engine::{Options, Policy, PolicyFailure, PolicySet, Profile, Scheduler, Scope};
use wasched_kube::ClusterCopy;
use wasched_manifests::Problem;
use wasched_sandbox::{Budget, FailureKind, Setup};

use super::sample::{plain_pod, recent_pods};
use crate::refusal::{Reason, Refusal};

/// No further pod is tried after this long, as other policies may be waiting for their turn.
const PATIENCE: Duration = Duration::from_secs(3);
/// What a first version needs is measured with up to this much more than its budget, which takes a second or two.
const MEASURING_FUEL: u64 = 4_000_000_000;

pub enum Trial {
    /// The new version must not fail where `old` does not.
    Update { old: Arc<Policy> },
    /// It must fit its budget for some pod. The settings allow it up to this one.
    First { greatest_budget: Budget },
}

impl Trial {
    /// With a larger budget, finding out that it is not enough would keep the policy's pods waiting for too long.
    pub fn can_measure(policy: &Policy) -> bool {
        policy.setup.budget.fuel <= MEASURING_FUEL
    }

    pub fn judge(&self, new: &Policy, copy: ClusterCopy) -> Result<Option<String>, Refusal> {
        let mut pods = recent_pods(&copy, &new.scope);
        let is_made_up = pods.is_empty();
        pods.extend(is_made_up.then(|| plain_pod(&copy, &new.scope)));
        let mut bench = Bench::new(copy);
        match self {
            Self::Update { old } => judge_update(&mut bench, new, old, &pods, is_made_up).map(|()| None),
            Self::First { greatest_budget } => judge_first(&mut bench, new, *greatest_budget, &pods),
        }
    }
}

fn judge_update(
    bench: &mut Bench,
    new: &Policy,
    old: &Policy,
    pods: &[Object],
    is_made_up: bool,
) -> Result<(), Refusal> {
    let mut with_new = bench.scheduler(new);
    let mut with_old = bench.scheduler(old);
    for pod in pods {
        let mut failures = bench.failures(&mut with_new, pod)?;
        // A policy may rightly complain of a pod that lacks what its real ones have.
        failures.retain(|failure| !(is_made_up && matches!(failure.failure.kind, FailureKind::Reported(_))));
        if !failures.is_empty() {
            let old_failures = bench.failures(&mut with_old, pod)?;
            failures.retain(|failure| !old_failures.iter().any(|old| excuses(old, failure)));
        }
        if let Some(failure) = failures.first() {
            let pod = if is_made_up { "a plain pod".to_owned() } else { format!("pod {}", pod.key()) };
            let text = format!(
                "it fails for {pod}, and the last good version does not: in {} it {}",
                failure.hook,
                failure.cause()
            );
            return Err(Reason::FailedTrial.because(Problem::at("spec", text)));
        }
        if bench.is_out_of_time() {
            break;
        }
    }
    Ok(())
}

/// Whether the new version is no worse: the old one fails in the same hook, or keeps the pod pending anyway.
fn excuses(old: &PolicyFailure, new: &PolicyFailure) -> bool {
    old.hook == new.hook || !old.is_ignored()
}

/// A version that has a loop has no figure to give. It goes into force with a warning, and its failure policy applies.
fn judge_first(
    bench: &mut Bench,
    new: &Policy,
    greatest_budget: Budget,
    pods: &[Object],
) -> Result<Option<String>, Refusal> {
    let mut scheduler = bench.scheduler(new);
    let mut refusal = None;
    for pod in pods {
        let failures = bench.failures(&mut scheduler, pod)?;
        let Some(failure) = failures.iter().find(|failure| failure.failure.kind.is_over_budget()) else {
            return Ok(None);
        };
        if refusal.is_none() {
            match measure(bench, new, pod, failure, greatest_budget) {
                Ok(problem) => refusal = Some(Reason::OverBudget.because(problem)),
                Err(warning) => return Ok(Some(warning)),
            }
        }
        if bench.is_out_of_time() {
            break;
        }
    }
    refusal.map_or(Ok(None), Err)
}

/// What the policy needs for a pod on which it is over its budget. The error is a warning that no budget was enough.
/// Pods' owners are shown both, so they quote neither the plugin nor a pod.
fn measure(
    bench: &mut Bench,
    new: &Policy,
    pod: &Object,
    failure: &PolicyFailure,
    greatest: Budget,
) -> Result<Problem, String> {
    let budget = new.setup.budget;
    let lacks_memory = matches!(failure.failure.kind, FailureKind::OutOfMemory { .. });
    let generous = Budget {
        fuel: (8 * budget.fuel).clamp(MEASURING_FUEL / 4, budget.fuel + MEASURING_FUEL),
        memory: if lacks_memory { (4 * budget.memory).clamp(64 << 20, Budget::MAX_MEMORY) } else { budget.memory },
    };
    let mut scheduler =
        bench.scheduler(&Policy { setup: Setup { budget: generous, ..new.setup.clone() }, ..new.clone() });
    let is_enough = bench.failures(&mut scheduler, pod).is_ok_and(|failures| failures.is_empty());
    let own_stats = scheduler.stats().filter(|(policy, ..)| policy.name == new.name);
    let used = own_stats.fold(Budget { fuel: 0, memory: 0 }, |most, (_, _, stats)| Budget {
        fuel: most.fuel.max(stats.most_fuel),
        memory: most.memory.max(stats.most_memory),
    });
    let field = if lacks_memory { "memory" } else { "fuel" };
    let amount_of = |budget: Budget| if lacks_memory { budget.memory as u64 } else { budget.fuel };
    let show = if lacks_memory { mebibytes } else { fuel_quantity };
    let needed = amount_of(used);
    let has = amount_of(budget);
    let limit = amount_of(greatest);
    let cure = |needed: u64| match new.privileges().charged_to.filter(|_| needed > limit) {
        Some(namespace) => format!(
            "ask the cluster's administrator to raise maxBudget.{field} for namespace {namespace} in wasched's settings, which is {}",
            show(limit)
        ),
        None => format!("raise spec.budget.{field}"),
    };
    let start = format!("on this cluster of {} nodes, its {} needs", bench.cluster.node_count(), failure.hook);
    if !is_enough {
        let tried = amount_of(generous);
        return Err(format!(
            "{start} over {} of {field}, and its budget is {}; check it for a loop, or {}",
            show(tried),
            show(has),
            cure(tried)
        ));
    }
    // Derived values, and the limits on one read and on time, follow the budget without showing in what a call has used.
    let amount = if needed > has { format!("about {}", show(needed)) } else { format!("over {}", show(has)) };
    let text = format!("{start} {amount} of {field}, and its budget is {}; {}", show(has), cure(needed.max(has + 1)));
    Ok(Problem::at(format!("spec.budget.{field}"), text))
}

/// Rounded up, as a quantity that can be written in a spec.
fn fuel_quantity(fuel: u64) -> String {
    match fuel {
        0..10_000 => fuel.to_string(),
        10_000..10_000_000 if !fuel.is_multiple_of(1_000_000) => format!("{}k", fuel.div_ceil(1000)),
        _ => format!("{}M", fuel.div_ceil(1_000_000)),
    }
}

fn mebibytes(bytes: u64) -> String {
    format!("{}Mi", bytes.div_ceil(1 << 20))
}

/// The copy of the cluster, with the scheduler's own plugins.
struct Bench {
    cluster: Cluster,
    profiles: Vec<Profile>,
    now: i64,
    began: Instant,
}

impl Bench {
    fn new(ClusterCopy { objects, mut profiles, .. }: ClusterCopy) -> Self {
        let mut cluster = Cluster::default();
        objects.into_iter().for_each(|object| _ = cluster.apply(object));
        profiles.iter_mut().for_each(|profile| profile.preemption = None);
        Self { cluster, profiles, now: jiff::Timestamp::now().as_second(), began: Instant::now() }
    }

    /// One that runs `policy` after the profile's, for any pod.
    fn scheduler(&self, policy: &Policy) -> Scheduler {
        let mut scheduler = Scheduler::new(self.profiles.clone(), Options::default());
        let policy = Arc::new(Policy { scope: Scope::default(), ..policy.clone() });
        scheduler.set_policies(PolicySet { policies: vec![policy], ..PolicySet::default() });
        scheduler
    }

    /// The failures of the scheduler's policy in a cycle for `pod`. The error is one that is no fault of the policy's.
    fn failures(&mut self, scheduler: &mut Scheduler, pod: &Object) -> Result<Vec<PolicyFailure>, Refusal> {
        let mut unplaced = Transaction::begin(&mut self.cluster);
        unplaced.apply(pod.clone());
        let mut failures = scheduler.decide(&mut unplaced, pod, self.now).failures;
        let policy = &scheduler.policies().policies[0];
        failures.retain(|failure| Arc::ptr_eq(&failure.policy, policy));
        match failures.iter().find(|failure| matches!(failure.failure.kind, FailureKind::Host(_))) {
            Some(of_host) => {
                Err(Reason::Unavailable.of_source(format!("when it was tried out, it {}", of_host.failure)))
            }
            None => Ok(failures),
        }
    }

    fn is_out_of_time(&self) -> bool {
        self.began.elapsed() > PATIENCE
    }
}
