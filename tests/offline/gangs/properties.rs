//! Places gangs on seeded fleets with the default profile, and holds each result against rules of fit of its own.
//!
//! The checks see only the fleet before and after, and who was evicted for whom. `WASCHED_SEEDS=0..5000` runs other seeds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::catch_unwind;

use fastrand::Rng;
use serde_json::{Value, json};
use wasched_cluster::kind;
use wasched_engine::Options;

use crate::engine::{cluster, scheduler};
use crate::pending::place_pending;
use crate::scene::{self, NAMESPACE, NOW};

const USUAL_SEEDS: Range<u64> = 0..400;
const HOSTNAME: &str = "kubernetes.io/hostname";
const GPU: &str = "example.com/gpu";
const RACK: &str = "rack";
const ZONE: &str = "zone";

/// The usual seeds must come to each of these [`LEAST_TIMES`], or some check has had little to check.
const SITUATIONS: [&str; 19] = [
    "a gang is placed",
    "a gang is absent, though some members have room",
    "members wait, though several domains together have room",
    "a gang of unlike members is placed",
    "a gang that keeps its members apart is placed",
    "a partly bound gang is completed",
    "a partly bound gang is completed in its domain",
    "an elastic gang is placed in part",
    "one gang is placed and another is absent",
    "a gang is placed in its required domain",
    "a gang is placed in its preferred rack",
    "a gang is placed in its preferred zone",
    "a gang is placed beyond its preferred domains",
    "a gang preempts",
    "a gang preempts on several nodes",
    "a gang that would not fit evicts nobody",
    "a gang needs each of several victims",
    "a running gang loses members above its minimum",
    "a running gang is evicted whole",
];
const LEAST_TIMES: u32 = 2;

#[derive(Debug)]
struct Node {
    name: String,
    /// A node may lack its rack, or both its rack and its zone.
    labels: BTreeMap<&'static str, String>,
    is_tainted: bool,
    cores: u32,
    gpus: u32,
}

/// All that decides where a pod fits.
#[derive(Clone, Debug, PartialEq)]
struct Shape {
    app: String,
    cores: u32,
    gpus: u32,
    tolerates: bool,
    /// It shares no node with the pods of this app.
    repels: Option<String>,
}

#[derive(Clone, Debug)]
struct Pod {
    name: String,
    shape: Shape,
    priority: i32,
    age: i64,
    gang: Option<String>,
    node: Option<String>,
}

#[derive(Debug)]
struct Gang {
    name: String,
    minimum: usize,
    required: Option<&'static str>,
    /// From narrow to wide.
    preferred: &'static [&'static str],
    /// It has a PodGroup, and not Koordinator's annotations.
    has_object: bool,
}

#[derive(Debug, Default)]
struct Fleet {
    nodes: Vec<Node>,
    gangs: Vec<Gang>,
    pods: Vec<Pod>,
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn one_in(rng: &mut Rng, times: u32) -> bool {
    rng.u32(..times) == 0
}

impl Shape {
    fn random(rng: &mut Rng, app: &str, repelled: &str) -> Self {
        Self {
            app: app.into(),
            cores: pick(rng, &[1, 2, 2, 3, 4]),
            gpus: pick(rng, &[0, 0, 0, 1]),
            tolerates: one_in(rng, 4),
            repels: one_in(rng, 6).then(|| repelled.into()),
        }
    }

    fn clashes_with(&self, other: &Self) -> bool {
        self.repels.as_ref() == Some(&other.app) || other.repels.as_ref() == Some(&self.app)
    }
}

impl Node {
    /// How many more pods of this shape it takes beside those of `pods` that are on it.
    fn room(&self, shape: &Shape, pods: &[Pod]) -> usize {
        let neighbours = pods.iter().filter(|pod| pod.node.as_ref() == Some(&self.name)).map(|pod| &pod.shape);
        if self.is_tainted && !shape.tolerates || neighbours.clone().any(|other| shape.clashes_with(other)) {
            return 0;
        }
        let cores = self.cores.saturating_sub(neighbours.clone().map(|other| other.cores).sum());
        let gpus = self.gpus.saturating_sub(neighbours.map(|other| other.gpus).sum());
        let by_resources = (cores / shape.cores).min(gpus.checked_div(shape.gpus).unwrap_or(u32::MAX)) as usize;
        if shape.clashes_with(shape) { by_resources.min(1) } else { by_resources }
    }

    fn to_json(&self) -> Value {
        let mut node = scene::offering(scene::node(&self.name), GPU, self.gpus.into());
        node["status"]["allocatable"]["cpu"] = self.cores.to_string().into();
        node["metadata"]["labels"] = json!(self.labels);
        if self.is_tainted {
            node["spec"]["taints"] = json!([{"key": "special", "effect": "NoSchedule"}]);
        }
        scene::labelled(node, HOSTNAME, &self.name)
    }
}

impl Pod {
    fn to_json(&self, gangs: &[Gang]) -> Value {
        let Shape { app, cores, gpus, tolerates, repels } = &self.shape;
        let mut pod = scene::labelled(scene::pod(&self.name), "app", app);
        pod["metadata"]["creationTimestamp"] = scene::seconds_ago(self.age).into();
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cores, GPU: gpus}});
        pod["spec"]["priority"] = self.priority.into();
        if let Some(node) = &self.node {
            pod = scene::on(pod, node);
        }
        if *tolerates {
            pod["spec"]["tolerations"] = json!([{"key": "special", "operator": "Exists"}]);
        }
        if let Some(app) = repels {
            let terms = json!([{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOSTNAME}]);
            pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = terms;
        }
        match gangs.iter().find(|gang| gang.has(self)) {
            Some(gang) => gang.mark(pod),
            None => pod,
        }
    }
}

impl Gang {
    fn has(&self, pod: &Pod) -> bool {
        pod.gang.as_ref() == Some(&self.name)
    }

    fn running<'a>(&self, pods: &'a [Pod]) -> Vec<&'a Pod> {
        pods.iter().filter(|pod| self.has(pod) && pod.node.is_some()).collect()
    }

    fn pending<'a>(&self, pods: &'a [Pod]) -> Vec<&'a Pod> {
        pods.iter().filter(|pod| self.has(pod) && pod.node.is_none()).collect()
    }

    fn mark(&self, pod: Value) -> Value {
        if self.has_object {
            return scene::labelled(pod, "scheduling.x-k8s.io/pod-group", &self.name);
        }
        let pod = scene::annotated(pod, "gang.scheduling.koordinator.sh/name", &self.name);
        let pod = scene::annotated(pod, "gang.scheduling.koordinator.sh/min-available", self.minimum.to_string());
        self.with_topology(pod)
    }

    fn to_json(&self) -> Value {
        self.with_topology(json!({
            "apiVersion": "scheduling.x-k8s.io/v1alpha1",
            "kind": "PodGroup",
            "metadata": {"name": self.name, "namespace": NAMESPACE},
            "spec": {"minMember": self.minimum},
        }))
    }

    fn with_topology(&self, mut object: Value) -> Value {
        if let Some(key) = self.required {
            object = scene::annotated(object, "wasched.io/required-topology", key);
        }
        if !self.preferred.is_empty() {
            object = scene::annotated(object, "wasched.io/preferred-topology", self.preferred.join(","));
        }
        object
    }
}

impl Fleet {
    /// In half of the fleets, one gang is all that is pending.
    fn random(rng: &mut Rng) -> Self {
        let mut fleet = Self::default();
        for rack in 0..rng.u8(2..=4) {
            (0..rng.u8(1..=3)).for_each(|_| fleet.add_node(rng, rack));
        }
        let priorities = pick(rng, &[&[0][..], &[0, 10, 20], &[0, 10, 20]]);
        let urgent = &priorities[priorities.len() / 2..];
        let is_contended = rng.bool();
        for _ in 0..rng.u8(..=2) {
            let priority = pick(rng, &[0, 0, priorities[priorities.len() / 2]]);
            fleet.add_gang(rng, priority, usize::MAX);
        }
        fleet.pods.retain(|pod| is_contended || pod.node.is_some());
        for _ in 0..if is_contended { rng.u8(2..=3) } else { 1 } {
            let priority = pick(rng, urgent);
            let running = pick(rng, &[0, 0, 0, 1, 2]);
            fleet.add_gang(rng, priority, running);
        }
        for _ in 0..fleet.nodes.len() * rng.usize(..=3) {
            let mut pod = fleet.plain_pod(rng, priorities);
            pod.node = fleet.node_with_room(rng, &pod.shape, |_| true);
            fleet.pods.extend(pod.node.is_some().then_some(pod));
        }
        for _ in 0..if is_contended { rng.u8(..=3) } else { 0 } {
            let pod = fleet.plain_pod(rng, priorities);
            fleet.pods.push(pod);
        }
        rng.shuffle(&mut fleet.pods);
        fleet
    }

    fn add_node(&mut self, rng: &mut Rng, rack: u8) {
        let labels = [(ZONE, format!("z{}", rack / 2)), (RACK, format!("r{rack}"))];
        let known = if one_in(rng, 7) { rng.usize(..2) } else { 2 };
        self.nodes.push(Node {
            name: format!("n{}", self.nodes.len()),
            labels: labels.into_iter().take(known).collect(),
            is_tainted: one_in(rng, 8),
            cores: pick(rng, &[4, 4, 6, 8]),
            gpus: pick(rng, &[0, 2, 4]),
        });
    }

    fn plain_pod(&self, rng: &mut Rng, priorities: &[i32]) -> Pod {
        let repelled = pick(rng, &["web", "g0", "g1"]);
        Pod {
            name: format!("p{}", self.pods.len()),
            shape: Shape::random(rng, "web", repelled),
            priority: pick(rng, priorities),
            age: rng.i64(0..1000),
            gang: None,
            node: None,
        }
    }

    /// Up to `running` of its members are on nodes already, within its required domain.
    fn add_gang(&mut self, rng: &mut Rng, priority: i32, running: usize) {
        let name = format!("g{}", self.gangs.len());
        let size = rng.usize(2..=6);
        let minimum = if one_in(rng, 3) { rng.usize(2..=size) } else { size };
        let (required, preferred): (_, &[&str]) = match rng.u8(..10) {
            0 | 1 => (Some(RACK), &[]),
            2 => (Some(ZONE), &[]),
            3 => (Some(ZONE), &[RACK]),
            4..=6 => (None, &[RACK, ZONE]),
            _ => (None, &[]),
        };
        let gang = Gang { name: name.clone(), minimum, required, preferred, has_object: rng.bool() };
        let usual = Shape::random(rng, &name, &name);
        let is_alike = !one_in(rng, 4);
        for number in 0..size {
            let shape = if is_alike { usual.clone() } else { Shape::random(rng, &name, &name) };
            let home = self.domains(required, &gang.running(&self.pods));
            let is_home = |node: &Node| home.iter().flatten().any(|other| other.name == node.name);
            let node = self.node_with_room(rng, &shape, is_home).filter(|_| number < running);
            // One such member shields a whole gang from preemptors.
            let priority = if node.is_some() && one_in(rng, 12) { 30 } else { priority };
            let age = rng.i64(0..1000);
            self.pods.push(Pod {
                name: format!("{name}-{number}"),
                shape,
                priority,
                age,
                gang: Some(name.clone()),
                node,
            });
        }
        self.gangs.push(gang);
    }

    fn node_with_room(&self, rng: &mut Rng, shape: &Shape, is_allowed: impl Fn(&Node) -> bool) -> Option<String> {
        let roomy = self.nodes.iter().filter(|node| is_allowed(node) && node.room(shape, &self.pods) > 0);
        rng.choice(Vec::from_iter(roomy)).map(|node| node.name.clone())
    }

    /// The sets of nodes that share a value of `key` and hold all of `pods`. Without a key, all nodes are one set.
    fn domains(&self, key: Option<&str>, pods: &[&Pod]) -> Vec<Vec<&Node>> {
        let mut by_value = BTreeMap::<&str, Vec<&Node>>::new();
        for node in &self.nodes {
            if let Some(value) = key.map_or(Some(""), |key| node.labels.get(key).map(String::as_str)) {
                by_value.entry(value).or_default().push(node);
            }
        }
        let holds = |nodes: &[&Node], pod: &Pod| nodes.iter().any(|node| pod.node.as_ref() == Some(&node.name));
        by_value.into_values().filter(|nodes| pods.iter().all(|pod| holds(nodes, pod))).collect()
    }

    /// How many pods of this shape fit beside `pods`, in the best domain that holds the gang's running members.
    fn most_room(&self, gang: &Gang, key: Option<&str>, shape: &Shape, pods: &[Pod]) -> usize {
        let room = |nodes: &Vec<&Node>| nodes.iter().map(|node| node.room(shape, pods)).sum();
        self.domains(key, &gang.running(pods)).iter().map(room).max().unwrap_or(0)
    }

    fn place(&self) -> Run<'_> {
        let nodes = self.nodes.iter().map(Node::to_json);
        let groups = self.gangs.iter().filter(|gang| gang.has_object).map(Gang::to_json);
        let mut cluster = cluster(nodes.chain(groups).chain(self.pods.iter().map(|pod| pod.to_json(&self.gangs))));
        let settled = place_pending(&mut scheduler([], Options::default()), &mut cluster, NOW);
        let pod = |name: &str| self.pods.iter().find(|pod| pod.name == name).expect("no pod is made up");
        let mut run = Run { fleet: self, after: Vec::new(), placed: Vec::new(), evictions: Vec::new() };
        for object in cluster.objects(kind::POD) {
            let node = object.to_json()["spec"]["nodeName"].as_str().map(String::from);
            run.after.push(Pod { node, ..pod(object.name()).clone() });
        }
        for one in &settled {
            assert!(one.decision.failures.is_empty(), "{:?}", one.decision.failures);
            let preemptor = pod(one.pod.name());
            run.placed.extend(one.decision.outcome.node().map(|_| preemptor));
            run.evictions.extend(one.victims.iter().map(|victim| Eviction { victim: pod(victim.name()), preemptor }));
        }
        run
    }
}

#[derive(Debug)]
struct Eviction<'a> {
    victim: &'a Pod,
    preemptor: &'a Pod,
}

/// What became of a fleet's pods.
struct Run<'a> {
    fleet: &'a Fleet,
    /// The pods that are left, each with its node.
    after: Vec<Pod>,
    /// As they were given. A later pod may have evicted some.
    placed: Vec<&'a Pod>,
    evictions: Vec<Eviction<'a>>,
}

type Situations = BTreeSet<&'static str>;

fn note(situations: &mut Situations, has_come: bool, situation: &'static str) {
    situations.extend(has_come.then_some(situation));
}

/// The shape that all these pods have.
fn common_shape<'a>(pods: &[&'a Pod]) -> Option<&'a Shape> {
    let shape = &pods.first()?.shape;
    pods.iter().all(|pod| pod.shape == *shape).then_some(shape)
}

impl Run<'_> {
    fn check(&self) -> Situations {
        let mut situations = Situations::new();
        self.check_nodes();
        self.check_evictions();
        for gang in &self.fleet.gangs {
            self.check_is_whole(gang, &mut situations);
            self.check_has_no_room_left(gang, &mut situations);
            self.check_preferred_topology(gang, &mut situations);
            self.check_victims(gang, &mut situations);
        }
        situations
    }

    fn placed_of(&self, gang: &Gang) -> Vec<&Pod> {
        self.placed.iter().copied().filter(|pod| gang.has(pod)).collect()
    }

    /// The pods that are left, without those of the gang that this run has placed.
    fn without_placed(&self, gang: &Gang) -> Vec<Pod> {
        let placed = self.placed_of(gang);
        self.after.iter().filter(|pod| placed.iter().all(|member| member.name != pod.name)).cloned().collect()
    }

    fn check_nodes(&self) {
        for (index, pod) in self.after.iter().enumerate() {
            if let Some(node) = self.fleet.nodes.iter().find(|node| pod.node.as_ref() == Some(&node.name)) {
                assert!(node.room(&pod.shape, &self.after[..index]) > 0, "{} does not fit on {}", pod.name, node.name);
            }
        }
    }

    fn check_evictions(&self) {
        for Eviction { victim, preemptor } in &self.evictions {
            assert!(victim.priority < preemptor.priority, "{} is evicted for {}", victim.name, preemptor.name);
            let is_served = |pod: &&Pod| pod.name == preemptor.name || pod.gang.is_some() && pod.gang == preemptor.gang;
            assert!(self.placed.iter().any(is_served), "{} is evicted in vain for {}", victim.name, preemptor.name);
        }
        for pod in &self.fleet.pods {
            let is_left = self.after.iter().any(|left| left.name == pod.name);
            let is_evicted = self.evictions.iter().any(|eviction| eviction.victim.name == pod.name);
            assert!(is_left != is_evicted, "{} is left: {is_left}, and is evicted: {is_evicted}", pod.name);
        }
    }

    fn check_is_whole(&self, gang: &Gang, situations: &mut Situations) {
        let Gang { name, minimum, required, .. } = gang;
        let earlier = gang.running(&self.fleet.pods).len();
        let running = gang.running(&self.after);
        let placed = self.placed_of(gang);
        let has_lost = self.evictions.iter().any(|eviction| gang.has(eviction.victim));
        if placed.is_empty() && !has_lost {
            return;
        }
        assert!(running.is_empty() || running.len() >= *minimum, "{name} ends with {} of {minimum}", running.len());
        assert!(!self.fleet.domains(*required, &running).is_empty(), "{name} is not within one {required:?}");
        if has_lost {
            note(situations, earlier >= *minimum && running.is_empty(), "a running gang is evicted whole");
            note(
                situations,
                placed.is_empty() && !running.is_empty(),
                "a running gang loses members above its minimum",
            );
            return;
        }
        let is_completed = (1..*minimum).contains(&earlier);
        let is_absent = |other: &Gang| other.running(&self.after).is_empty() && !other.pending(&self.after).is_empty();
        let is_apart = placed.len() > 1 && placed.iter().all(|pod| pod.shape.repels.is_some());
        note(situations, earlier == 0, "a gang is placed");
        note(situations, common_shape(&placed).is_none(), "a gang of unlike members is placed");
        note(situations, is_apart, "a gang that keeps its members apart is placed");
        note(situations, is_completed, "a partly bound gang is completed");
        note(situations, is_completed && required.is_some(), "a partly bound gang is completed in its domain");
        note(situations, !gang.pending(&self.after).is_empty(), "an elastic gang is placed in part");
        note(situations, self.fleet.gangs.iter().any(is_absent), "one gang is placed and another is absent");
        note(situations, earlier == 0 && required.is_some(), "a gang is placed in its required domain");
    }

    /// Like members stay pending only if too few of them have room, even where plain pods of lower priority are.
    fn check_has_no_room_left(&self, gang: &Gang, situations: &mut Situations) {
        let pending = gang.pending(&self.after);
        let running = gang.running(&self.after).len();
        let needed = gang.minimum.saturating_sub(running).max(1);
        let Some(shape) = common_shape(&pending).filter(|_| pending.len() >= needed) else { return };
        let name = &gang.name;
        let room = self.fleet.most_room(gang, gang.required, shape, &self.after);
        assert!(room < needed, "{name} needs {needed} more members, and {room} have room");

        let mut staying = self.after.clone();
        staying.retain(|pod| pod.gang.is_some() || pod.priority >= pending[0].priority);
        let won = self.fleet.most_room(gang, gang.required, shape, &staying);
        assert!(won < needed, "{name} needs {needed} more members, and preemption makes room for {won}");

        let is_scattered = self.fleet.most_room(gang, None, shape, &self.after) >= needed;
        note(situations, running == 0 && room > 0, "a gang is absent, though some members have room");
        note(situations, is_scattered, "members wait, though several domains together have room");
        note(situations, running == 0 && won > room, "a gang that would not fit evicts nobody");
    }

    /// Without evictions room only shrinks, so a domain that has room at the end had it at the gang's turn.
    fn check_preferred_topology(&self, gang: &Gang, situations: &mut Situations) {
        let placed = self.placed_of(gang);
        let is_judged = !gang.preferred.is_empty() && self.evictions.is_empty() && gang.pending(&self.after).is_empty();
        let Some(shape) = common_shape(&placed).filter(|_| is_judged) else { return };
        let others = self.without_placed(gang);
        let has_room = |key: &&&str| self.fleet.most_room(gang, Some(key), shape, &others) >= placed.len();
        let Some(&key) = gang.preferred.iter().find(has_room) else {
            return note(situations, true, "a gang is placed beyond its preferred domains");
        };
        let is_within = !self.fleet.domains(Some(key), &gang.running(&self.after)).is_empty();
        assert!(is_within, "{} is not within one {key}, though one has room", gang.name);
        note(situations, key == RACK, "a gang is placed in its preferred rack");
        note(situations, key == ZONE, "a gang is placed in its preferred zone");
    }

    /// With any one victim back, the members must have too little room in their domain. A gang that was evicted whole
    /// comes back whole.
    fn check_victims(&self, gang: &Gang, situations: &mut Situations) {
        let own = self.evictions.iter().filter(|eviction| gang.has(eviction.preemptor));
        let victims = Vec::from_iter(own.map(|eviction| eviction.victim));
        let nodes = BTreeSet::from_iter(victims.iter().map(|victim| &victim.node));
        note(situations, !victims.is_empty(), "a gang preempts");
        note(situations, nodes.len() > 1, "a gang preempts on several nodes");

        // Others' evictions, and those for members above the minimum, are later decisions that change the room.
        let placed = self.placed_of(gang);
        let needed = gang.minimum.saturating_sub(gang.running(&self.fleet.pods).len()).max(1);
        let is_judged = victims.len() == self.evictions.len() && placed.len() == needed;
        let Some(shape) = common_shape(&placed).filter(|_| is_judged && !victims.is_empty()) else { return };
        let others = self.without_placed(gang);
        let domains = self.fleet.domains(gang.required, &gang.running(&self.after));
        for victim in &victims {
            let is_gone = |other: &&Gang| other.has(victim) && other.running(&self.after).is_empty();
            let back = match self.fleet.gangs.iter().find(is_gone) {
                Some(whole) => whole.running(&self.fleet.pods),
                None => vec![*victim],
            };
            let pods = Vec::from_iter(others.iter().chain(back).cloned());
            let room: usize = domains[0].iter().map(|node| node.room(shape, &pods)).sum();
            assert!(room < needed, "{} is evicted, though {} has room beside it", victim.name, gang.name);
        }
        note(situations, victims.len() > 1, "a gang needs each of several victims");
    }

    fn describe(&self) -> String {
        let Fleet { nodes, gangs, pods } = self.fleet;
        let fate = |pod: &Pod| match self.evictions.iter().find(|eviction| eviction.victim.name == pod.name) {
            Some(eviction) => format!("evicted for {}", eviction.preemptor.name),
            None => format!("{:?}", self.after.iter().find(|left| left.name == pod.name).map(|left| &left.node)),
        };
        let mut lines = Vec::from_iter(pods.iter().map(|pod| format!("{pod:?} -> {}", fate(pod))));
        lines.sort();
        lines.extend(nodes.iter().map(|node| format!("{node:?}")));
        lines.extend(gangs.iter().map(|gang| format!("{gang:?}")));
        lines.join("\n")
    }
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("WASCHED_SEEDS") else { return USUAL_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("WASCHED_SEEDS is a seed, or a range such as 0..1000");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn a_gang_is_whole_or_absent_within_its_domain_and_evicts_no_more_than_it_needs() {
    let mut counts = BTreeMap::<&str, u32>::new();
    let mut failed = Vec::new();
    for seed in seeds() {
        let fleet = Fleet::random(&mut Rng::with_seed(seed));
        let run = fleet.place();
        match catch_unwind(|| run.check()) {
            Ok(situations) => situations.into_iter().for_each(|situation| *counts.entry(situation).or_default() += 1),
            Err(_) => {
                println!("seed {seed}:\n{}", run.describe());
                failed.push(seed);
            }
        }
    }
    println!("{counts:#?}");
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    if seeds().count() >= USUAL_SEEDS.count() {
        let rare = Vec::from_iter(SITUATIONS.iter().filter(|situation| counts.get(*situation) < Some(&LEAST_TIMES)));
        assert!(rare.is_empty(), "too few fleets came to {rare:?}");
    }
}
