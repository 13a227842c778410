//! Small clusters, built in code, under a profile that holds one component alone, and on a clock that stands still.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Effect, Key, kind};
use wasched_engine::{
    Decision, Explanation, Nomination, Options, Outcome, Pending, Policy, Profile, Rejection, Scheduler,
};
use wasched_manifests::{Loader, Origin};
use wasched_sandbox::{Plugin, Sandbox, Settings, Setup};

use crate::pending::place_pending;
use crate::support::{self, wasched};

pub const NAMESPACE: &str = "t1";

/// When every scene takes place.
pub const NOW: i64 = 1_800_000_000;

pub fn seconds_ago(seconds: i64) -> String {
    jiff::Timestamp::from_second(NOW - seconds).unwrap().to_string()
}

pub fn node(name: &str) -> Value {
    let allocatable = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"allocatable": allocatable}})
}

pub fn pod(name: &str) -> Value {
    let spec = json!({"containers": [{"name": "main", "image": "example.com/main:1"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": NAMESPACE}, "spec": spec})
}

pub fn on(mut pod: Value, node: &str) -> Value {
    pod["spec"]["nodeName"] = node.into();
    pod
}

/// Lets the pod preempt all others.
pub fn urgent(mut pod: Value) -> Value {
    pod["spec"]["priority"] = 1000.into();
    pod
}

pub fn requesting(mut pod: Value, resource: &str, amount: &str) -> Value {
    pod["spec"]["containers"][0]["resources"]["limits"][resource] = amount.into();
    pod
}

pub fn offering(mut node: Value, resource: &str, amount: u64) -> Value {
    node["status"]["allocatable"][resource] = amount.to_string().into();
    node
}

pub fn labelled(mut object: Value, key: &str, value: &str) -> Value {
    object["metadata"]["labels"][key] = value.into();
    object
}

pub fn annotated(mut object: Value, key: &str, value: impl Into<String>) -> Value {
    object["metadata"]["annotations"][key] = value.into().into();
    object
}

/// The controller's UID is its name.
pub fn controlled_by(mut pod: Value, api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name, "controller": true});
    pod["metadata"]["ownerReferences"] = json!([owner]);
    pod
}

pub static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    let cache_dir = Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("scene-cache"));
    let settings = Settings { cache_dir, program: env!("CARGO_BIN_EXE_wasched").into(), ..Settings::default() };
    Sandbox::new(settings).unwrap().keeping_components()
});

#[derive(Clone)]
pub struct Scene {
    plugin: Plugin,
    setup: Setup,
    objects: Vec<Value>,
}

impl Scene {
    pub fn new(plugin: Plugin) -> Self {
        Self { plugin, setup: Setup::default(), objects: Vec::new() }
    }

    pub fn of_builtin(name: &'static str) -> Self {
        static LOADED: Mutex<BTreeMap<&str, Plugin>> = Mutex::new(BTreeMap::new());
        let load = || SANDBOX.load_embedded(wasched_builtins::find(name).unwrap().wasm).unwrap();
        Self::new(LOADED.lock().unwrap().entry(name).or_insert_with(load).clone())
    }

    pub fn with(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.objects.extend(objects);
        self
    }

    pub fn args(mut self, args: Value) -> Self {
        self.setup.args = args.to_string();
        self
    }

    /// Why the plugin refuses its arguments.
    #[track_caller]
    pub fn refusal(&self) -> String {
        self.plugin.validate(&self.setup).expect_err("the arguments must be refused").to_string()
    }

    #[track_caller]
    pub fn explain(&self, pod: Value) -> Explained {
        let mut cluster = self.cluster(std::slice::from_ref(&pod));
        let pod = cluster.get(kind::POD, &key(&pod)).unwrap().clone();
        let explanation = self.scheduler(true).explain(&mut cluster, &pod, NOW);
        assert_no_failure(&explanation.decision);
        Explained(explanation)
    }

    /// Places the pods in order. It does so with and without reuse, which holds the plugin to its promises.
    #[track_caller]
    pub fn schedule(&self, pods: &[Value]) -> Vec<Placement> {
        let [reused, fresh] = [true, false].map(|reuse| {
            let settled = place_pending(&mut self.scheduler(reuse), &mut self.cluster(pods), NOW);
            let decision = |pod: &Value| &settled.iter().find(|one| *one.pod.key() == key(pod)).unwrap().decision;
            pods.iter().map(|pod| Placement::new(pod, decision(pod))).collect::<Vec<_>>()
        });
        assert_eq!(reused, fresh);
        fresh
    }

    fn scheduler(&self, reuse: bool) -> Scheduler {
        let plugin = self.plugin.validate(&self.setup).unwrap();
        let policy = Arc::new(Policy::new("plugin", plugin, self.setup.clone()));
        let predicates = vec![policy.clone()];
        let scorers = vec![(policy.clone(), 1)];
        let reservers = vec![policy];
        let profile = Profile { predicates, scorers, reservers, ..Profile::empty("default-scheduler") };
        Scheduler::new(vec![profile], Options { reuse, ..Options::default() })
    }

    fn cluster(&self, pods: &[Value]) -> Cluster {
        let mut cluster = Cluster::default();
        {
            let mut loader = Loader::new(NAMESPACE, &mut cluster).as_written();
            loader.add(&Origin::file("scene"), self.objects.iter().chain(pods).cloned().collect()).unwrap();
            loader.finish().unwrap();
        }
        cluster
    }
}

fn key(pod: &Value) -> Key {
    let [namespace, name] = ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
    Key::new(namespace, name)
}

#[track_caller]
fn assert_no_failure(decision: &Decision) {
    assert!(decision.failures.is_empty(), "{:?}", decision.failures);
}

/// What the binary makes of some objects at [`NOW`], under the default profile.
pub fn schedule_objects(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut command = wasched();
    command.args(["schedule", "-f", "-", "--now", &seconds_ago(0)]).write_stdin(Value::from_iter(objects).to_string());
    support::json(&mut command)["results"].as_array().unwrap().clone()
}

/// What the binary makes of a directory of `examples/clusters`, under the default profile.
pub fn schedule_example(name: &str) -> Vec<Value> {
    let report = support::json(wasched().args(["schedule", "-f", &format!("examples/clusters/{name}")]));
    report["results"].as_array().unwrap().clone()
}

#[derive(Debug, PartialEq)]
pub struct Placement {
    pod: Value,
    pub node: Option<String>,
    pub message: String,
    /// Those that the placement added.
    pub annotations: BTreeMap<String, String>,
    pub devices: Vec<String>,
}

impl Placement {
    fn new(pod: &Value, decision: &Decision) -> Self {
        assert_no_failure(decision);
        let (node, message, effects) = match &decision.outcome {
            Outcome::Placed(placement) => (Some(placement.node.clone()), String::new(), placement.effects.clone()),
            Outcome::Pending(pending) => (None, pending.summary.clone(), Vec::new()),
        };
        let mut placement = Self { pod: pod.clone(), node, message, annotations: BTreeMap::new(), devices: Vec::new() };
        for effect in effects {
            match effect {
                Effect::AnnotatePod { key, value } => drop(placement.annotations.insert(key, value)),
                Effect::ReserveClaim(claim) => {
                    placement.devices.extend(claim.devices().devices.into_iter().map(|one| one.device))
                }
                other => panic!("unexpected {other:?}"),
            }
        }
        placement
    }

    /// The pod as it is once it is bound, if it was placed.
    pub fn resident(&self) -> Option<Value> {
        let bound = on(self.pod.clone(), self.node.as_ref()?);
        Some(self.annotations.iter().fold(bound, |pod, (key, value)| annotated(pod, key, value)))
    }
}

/// Each pod's node, or `-`.
pub fn nodes_of(placements: &[Placement]) -> Vec<&str> {
    placements.iter().map(|placement| placement.node.as_deref().unwrap_or("-")).collect()
}

/// One pod against a scene. Lists of nodes are sorted by name.
pub struct Explained(Explanation);

impl Explained {
    pub fn feasible(&self) -> Vec<&str> {
        self.0.nodes.iter().filter(|node| node.feasible).map(|node| node.name.as_str()).collect()
    }

    /// Empty if the plugin did not score.
    pub fn scores(&self) -> Vec<(&str, u32)> {
        self.0.nodes.iter().filter_map(|node| Some((node.name.as_str(), node.scores.first()?.1))).collect()
    }

    /// That of each feasible node.
    pub fn capacities(&self) -> Vec<(&str, u64)> {
        let feasible = self.0.nodes.iter().filter(|node| node.feasible);
        feasible.map(|node| (node.name.as_str(), node.capacity.unwrap().into())).collect()
    }

    /// Several are joined with `; `.
    #[track_caller]
    pub fn reason(&self, node: &str) -> String {
        self.rejection(node).reasons.join("; ")
    }

    #[track_caller]
    pub fn detail(&self, node: &str) -> &str {
        self.rejection(node).detail.as_deref().unwrap_or_default()
    }

    #[track_caller]
    pub fn rejection(&self, node: &str) -> &Rejection {
        let report = self.0.nodes.iter().find(|report| report.name == node);
        report.and_then(|report| report.rejection.as_ref()).unwrap_or_else(|| panic!("{node} is not rejected"))
    }

    #[track_caller]
    pub fn summary(&self) -> &str {
        &self.pending().summary
    }

    #[track_caller]
    pub fn victims(&self) -> Vec<String> {
        match &self.pending().nomination {
            Nomination::Node { victims, .. } => victims.iter().map(|victim| victim.key().to_string()).collect(),
            _ => Vec::new(),
        }
    }

    /// In how many seconds the pod is tried again if nothing changes.
    #[track_caller]
    pub fn retry_in(&self) -> Option<i64> {
        self.pending().wait.timer().map(|moment| moment - NOW)
    }

    #[track_caller]
    fn pending(&self) -> &Pending {
        match &self.0.decision.outcome {
            Outcome::Pending(pending) => pending,
            Outcome::Placed(placement) => panic!("the pod fits {}", placement.node),
        }
    }
}
