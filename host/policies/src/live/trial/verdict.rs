//! Runs a trial's scheduling cycles, and decides whether the new version passes. Every function here blocks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use wasched_cluster::{Cluster, Object, Transaction};
use wasched_engine::{Options, Policy, PolicyFailure, PolicySet, Profile, Scheduler, Scope};
use wasched_kube::ClusterCopy;
use wasched_manifests::Problem;
use wasched_sandbox::{Budget, FailureKind, Setup};

use super::sample::{plain_pod, recent_pods};
use crate::refusal::{LoadRefusal, Reason};

/// No further pod is tried after this long, as other policies may be waiting for their turn.
const MAX_TRIAL_TIME: Duration = Duration::from_secs(3);
/// The most fuel that is added to a first version's budget in order to measure what it needs.
const MEASURING_FUEL: u64 = 4_000_000_000;

pub enum Trial {
    /// The new version must not fail where `old` does not.
    Update { old: Arc<Policy> },
    /// A first version must fit its budget for at least one pod. `greatest_budget` is the most that the settings allow.
    First { greatest_budget: Budget },
}

impl Trial {
    /// Whether a first version gets a trial. Exhausting a larger budget would keep its pods waiting for too long.
    pub fn can_measure(policy: &Policy) -> bool {
        policy.setup.budget.fuel <= MEASURING_FUEL
    }

    /// Runs the trial. A version that passes may come with a warning.
    pub fn judge(&self, new: &Policy, copy: ClusterCopy) -> Result<Option<String>, LoadRefusal> {
        let mut pods = recent_pods(&copy, &new.scope);
        let is_made_up = pods.is_empty();
        if is_made_up {
            pods.push(plain_pod(&copy, &new.scope));
        }
        let mut trial_cluster = TrialCluster::new(copy);
        match self {
            Self::Update { old } => judge_update(&mut trial_cluster, new, old, &pods, is_made_up).map(|()| None),
            Self::First { greatest_budget } => judge_first(&mut trial_cluster, new, *greatest_budget, &pods),
        }
    }
}

fn judge_update(
    trial_cluster: &mut TrialCluster,
    new: &Policy,
    old: &Policy,
    pods: &[Object],
    is_made_up: bool,
) -> Result<(), LoadRefusal> {
    let mut with_new = trial_cluster.scheduler(new);
    let mut with_old = trial_cluster.scheduler(old);
    for pod in pods {
        let mut failures = trial_cluster.failures(&mut with_new, pod)?;
        // A policy may rightly return an error for a made-up pod, which lacks what its real pods have.
        failures.retain(|failure| !(is_made_up && matches!(failure.failure.kind, FailureKind::Reported(_))));
        if !failures.is_empty() {
            let old_failures = trial_cluster.failures(&mut with_old, pod)?;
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
        if trial_cluster.is_out_of_time() {
            break;
        }
    }
    Ok(())
}

/// Whether the new version is no worse: the old one fails in the same hook, or keeps the pod pending anyway.
fn excuses(old: &PolicyFailure, new: &PolicyFailure) -> bool {
    old.hook == new.hook || !old.is_ignored()
}

/// Refuses a first version that exceeds its budget for every pod. If even a far larger budget is not enough, as with an
/// endless loop, there is no figure to suggest: the version passes with a warning, and its failure policy applies.
fn judge_first(
    trial_cluster: &mut TrialCluster,
    new: &Policy,
    greatest_budget: Budget,
    pods: &[Object],
) -> Result<Option<String>, LoadRefusal> {
    let mut scheduler = trial_cluster.scheduler(new);
    let mut refusal = None;
    for pod in pods {
        let failures = trial_cluster.failures(&mut scheduler, pod)?;
        let Some(failure) = failures.iter().find(|failure| failure.failure.kind.is_over_budget()) else {
            return Ok(None);
        };
        if refusal.is_none() {
            match measure(trial_cluster, new, pod, failure, greatest_budget) {
                Ok(problem) => refusal = Some(Reason::OverBudget.because(problem)),
                Err(warning) => return Ok(Some(warning)),
            }
        }
        if trial_cluster.is_out_of_time() {
            break;
        }
    }
    refusal.map_or(Ok(None), Err)
}

/// Measures what the policy needs for a pod on which it exceeded its budget. The error is a warning that no budget was
/// enough. Pods' owners see both messages, so they quote neither the plugin nor a pod.
fn measure(
    trial_cluster: &mut TrialCluster,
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
        trial_cluster.scheduler(&Policy { setup: Setup { budget: generous, ..new.setup.clone() }, ..new.clone() });
    let is_enough = trial_cluster.failures(&mut scheduler, pod).is_ok_and(|failures| failures.is_empty());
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
    let fix = |needed: u64| match new.privileges().charged_to.filter(|_| needed > limit) {
        Some(namespace) => format!(
            "ask the cluster's administrator to raise maxBudget.{field} for namespace {namespace} in wasched's settings, which is {}",
            show(limit)
        ),
        None => format!("raise spec.budget.{field}"),
    };
    let start = format!("on this cluster of {} nodes, its {} needs", trial_cluster.cluster.node_count(), failure.hook);
    if !is_enough {
        let tried = amount_of(generous);
        return Err(format!(
            "{start} over {} of {field}, and its budget is {}; check it for a loop, or {}",
            show(tried),
            show(has),
            fix(tried)
        ));
    }
    // Derived values, and the limits on one read and on time, follow the budget without showing in what a call has
    // used.
    let amount = if needed > has { format!("about {}", show(needed)) } else { format!("over {}", show(has)) };
    let text = format!("{start} {amount} of {field}, and its budget is {}; {}", show(has), fix(needed.max(has + 1)));
    Ok(Problem::at(format!("spec.budget.{field}"), text))
}

/// Formats fuel as a quantity that can be written in a spec, rounded up.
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
struct TrialCluster {
    cluster: Cluster,
    profiles: Vec<Profile>,
    now: i64,
    began: Instant,
}

impl TrialCluster {
    fn new(ClusterCopy { objects, mut profiles, .. }: ClusterCopy) -> Self {
        let mut cluster = Cluster::default();
        for object in objects {
            _ = cluster.apply(object);
        }
        for profile in &mut profiles {
            profile.preemption = None;
        }
        Self { cluster, profiles, now: jiff::Timestamp::now().as_second(), began: Instant::now() }
    }

    /// Builds a scheduler that runs `policy` for every pod, after the profile's plugins.
    fn scheduler(&self, policy: &Policy) -> Scheduler {
        let mut scheduler = Scheduler::new(self.profiles.clone(), Options::default());
        let policy = Arc::new(Policy { scope: Scope::default(), ..policy.clone() });
        scheduler.set_policies(PolicySet { policies: vec![policy], ..PolicySet::default() });
        scheduler
    }

    /// Runs one cycle for `pod`, and returns the failures of the policy under trial. A failure of the host is an error
    /// instead.
    fn failures(&mut self, scheduler: &mut Scheduler, pod: &Object) -> Result<Vec<PolicyFailure>, LoadRefusal> {
        let mut unplaced = Transaction::begin(&mut self.cluster);
        unplaced.apply(pod.clone());
        let mut failures = scheduler.decide(&mut unplaced, pod, self.now).failures;
        let policy = &scheduler.policies().policies[0];
        failures.retain(|failure| Arc::ptr_eq(&failure.policy, policy));
        match failures.iter().find(|failure| matches!(failure.failure.kind, FailureKind::Host(_))) {
            Some(of_host) => {
                Err(Reason::Unavailable.at_source(format!("when it was tried out, it {}", of_host.failure)))
            }
            None => Ok(failures),
        }
    }

    fn is_out_of_time(&self) -> bool {
        self.began.elapsed() > MAX_TRIAL_TIME
    }
}
