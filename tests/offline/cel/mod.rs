//! `builtin://cel`, as the real component. The language itself is tested in `guest-plugins/libraries/cel-language`.

mod examples;
mod loading;
mod pitfalls;
mod properties;
mod reads;
mod verdicts;

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};
use wasched_cluster::Cluster;
use wasched_engine::{HookStats, Options, Policy, Profile, Scheduler};
use wasched_sandbox::{Hook, Plugin, Setup};

use crate::engine::{cluster, object};
use crate::scene::{NOW, SANDBOX, Scene, labelled, node};

static PLUGIN: LazyLock<Plugin> =
    LazyLock::new(|| SANDBOX.load_embedded(wasched_builtins::find("cel").unwrap().wasm).unwrap());

/// `n0` to `n5`: enough for the plugin to sort them into parts. Two each have the disk `ssd`, `hdd`, and no labels.
fn nodes() -> Vec<Value> {
    let disks = [Some("ssd"), Some("hdd"), None].into_iter().cycle();
    let with_disk = |(index, disk): (u32, Option<&str>)| {
        let node = node(&format!("n{index}"));
        disk.into_iter().fold(node, |node, disk| labelled(node, "disk", disk))
    };
    (0..6).zip(disks).map(with_disk).collect()
}

fn scene(args: Value) -> Scene {
    Scene::new(PLUGIN.clone()).args(args)
}

fn filter(expression: &str) -> Value {
    json!({"filter": expression})
}

fn setup(args: &Value) -> Setup {
    Setup { args: args.to_string(), ..Setup::default() }
}

/// A scheduler that has one rule, and keeps its answers while the cluster changes.
struct Session {
    scheduler: Scheduler,
    cluster: Cluster,
}

impl Session {
    #[track_caller]
    fn new(args: &Value, objects: impl IntoIterator<Item = Value>) -> Self {
        Self::with(setup(args), Options::default(), objects)
    }

    #[track_caller]
    fn with(setup: Setup, options: Options, objects: impl IntoIterator<Item = Value>) -> Self {
        let policy = Arc::new(Policy::new("rule", PLUGIN.validate(&setup).unwrap(), setup));
        let mut profile = Profile::empty("default-scheduler");
        profile.predicates.push(policy.clone());
        profile.scorers.push((policy, 1));
        Self { scheduler: Scheduler::new(vec![profile], options), cluster: cluster(objects) }
    }

    fn apply(&mut self, changed: Value) {
        self.cluster.apply(object(changed));
    }

    /// For each node by name, `None` if it passes, and otherwise whether preemption may help. Or why the call failed.
    fn verdicts(&mut self, pod: &Value) -> Result<Vec<Option<bool>>, String> {
        let rows = self.cluster.rows().clone();
        let verdicts = self.scheduler.filter(&mut self.cluster, &object(pod.clone()), &rows, NOW).outcome?;
        Ok(verdicts.rejections.iter().map(|rejection| rejection.as_ref().map(|one| one.preemption_may_help)).collect())
    }

    /// The positions of the nodes that pass.
    #[track_caller]
    fn passing(&mut self, pod: &Value) -> Vec<usize> {
        let verdicts = self.verdicts(pod).unwrap();
        (0..verdicts.len()).filter(|&index| verdicts[index].is_none()).collect()
    }

    /// For each node by name, its score. Or why the call failed.
    fn scores(&mut self, pod: &Value) -> Result<Vec<i64>, String> {
        let rows = self.cluster.rows().clone();
        let decision = self.scheduler.score(&mut self.cluster, &object(pod.clone()), &rows, NOW);
        match decision.failures.first() {
            Some(failed) => Err(failed.failure.to_string()),
            None => Ok(decision.outcome?.totals.into_iter().map(Into::into).collect()),
        }
    }

    fn filter_stats(&self) -> HookStats {
        self.scheduler.stats().find(|(_, hook, _)| *hook == Hook::Filter).unwrap().2
    }
}
