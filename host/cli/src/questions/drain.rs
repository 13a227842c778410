//! `schedule --drain`: what happens if some nodes are cordoned, drained and then deleted.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use wasched_cluster::{Cluster, FieldError, Key, Object, kind};
use wasched_engine::Outcome;
use wasched_manifests::{is_reachable, volumes_of};

use super::budgets::{self, BlockingBudget, Eviction, Turnover};
use crate::output::{count, first_of};
use crate::simulation::Simulation;
use crate::world::World;

#[derive(Serialize)]
pub struct Drain {
    pub nodes: BTreeSet<String>,
    /// How many pods are evicted. Those that come with a node are not.
    pub evicted: usize,
    /// The pods that would not come back.
    pub stranded: Vec<Stranded>,
    pub blocking_budgets: Vec<BlockingBudget>,
    /// The pods that come back only once the nodes are deleted, as when a cordoned node still counts in their spreading.
    pub after_deletion: Vec<String>,
    /// The evicted pods with `emptyDir` volumes, whose data goes.
    pub empty_dirs: Vec<String>,
}

#[derive(Serialize)]
pub struct Stranded {
    pub pod: String,
    /// Where it ran.
    pub node: String,
    /// One of `no controller`, `local volume`, `no room` and `preempted`.
    pub cause: &'static str,
    pub message: String,
}

impl Drain {
    /// Whether the drain would finish, with every pod running again.
    pub fn is_possible(&self) -> bool {
        self.stranded.is_empty() && self.blocking_budgets.is_empty()
    }

    /// The answer for people, with the verdict last.
    pub fn sentences(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        if !self.after_deletion.is_empty() {
            sentences
                .push(format!("{} would run again only once the nodes are deleted.", first_of(&self.after_deletion)));
        }
        if !self.empty_dirs.is_empty() {
            sentences.push(format!("{} would lose the data in emptyDir volumes.", first_of(&self.empty_dirs)));
        }
        let nodes = match self.nodes.first() {
            Some(only) if self.nodes.len() == 1 => format!("Node {only}"),
            _ => format!("The {} nodes", self.nodes.len()),
        };
        let evicted = count(self.evicted, "pod");
        sentences.push(match self.is_possible() {
            true => format!("{nodes} can go: {evicted} would be evicted, and none is lost."),
            false => format!(
                "{nodes} cannot go as things stand: {evicted} would be evicted, {} would not come back, and {} would block the drain.",
                self.stranded.len(),
                count(self.blocking_budgets.len(), "budget"),
            ),
        });
        sentences
    }
}

/// What is known of a drain once its nodes have gone. Nodes that are added afterwards may still help its pods.
pub struct Drained {
    nodes: BTreeSet<String>,
    evictions: Vec<Eviction>,
    blocking_budgets: Vec<BlockingBudget>,
    after_deletion: Vec<String>,
}

/// `make_room` is called where a cluster's autoscaler would act: once the evicted pods have had their turns.
pub fn drain(
    simulation: &mut Simulation<'_>,
    nodes: BTreeSet<String>,
    mut make_room: impl FnMut(&mut Simulation<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<Drained> {
    cordon(simulation.world, &nodes)?;
    // Pods that are pending already would have taken their room before the first eviction.
    let ready_before = ready_pods(simulation.world);
    simulation.settle()?;
    let turnover = turnover(ready_before, ready_pods(simulation.world));

    let evicted = evict(simulation.world, &nodes)?;
    make_room(simulation)?;
    let runs_elsewhere = |cluster: &Cluster, pod: &Object| {
        cluster.get(kind::POD, pod.key()).and_then(|pod| pod.resident_of()).is_some_and(|node| !nodes.contains(node))
    };
    let with_outcome = |(pod, is_ready): (Arc<Object>, bool)| Eviction {
        comes_back: runs_elsewhere(simulation.cluster(), &pod),
        pod,
        is_ready,
    };
    let evictions: Vec<Eviction> = evicted.into_iter().map(with_outcome).collect();
    let blocking_budgets = budgets::blocking(simulation.cluster(), &evictions, &turnover);

    // A pod that tolerates the cordon may have come back to where it was.
    evict(simulation.world, &nodes)?;
    delete_nodes(simulation.world, &nodes);
    make_room(simulation)?;
    let late =
        evictions.iter().filter(|eviction| !eviction.comes_back && runs_elsewhere(simulation.cluster(), &eviction.pod));
    let after_deletion = late.map(|eviction| eviction.pod.key().to_string()).collect();
    Ok(Drained { nodes, evictions, blocking_budgets, after_deletion })
}

impl Drained {
    pub fn report(self, simulation: &Simulation<'_>) -> Drain {
        let evicted = || self.evictions.iter().map(|eviction| &eviction.pod);
        let mut stranded: Vec<Stranded> = evicted().filter_map(|pod| stranded(simulation, pod)).collect();
        let evicted_keys: HashSet<&Key> = evicted().map(|pod| pod.key()).collect();
        let mut reported = evicted_keys.clone();
        for preemptor in simulation.settled.iter().filter(|settled| evicted_keys.contains(settled.pod.key())) {
            let is_down = |victim: &&Arc<Object>| !victim.is_terminating() && !is_running(simulation.cluster(), victim);
            let victims = preemptor.victims.iter().filter(is_down).filter(|victim| reported.insert(victim.key()));
            let message = format!("{} takes its place", preemptor.pod.key());
            stranded.extend(victims.map(|victim| Stranded::new(victim, "preempted", message.clone())));
        }
        Drain {
            evicted: self.evictions.len(),
            stranded,
            empty_dirs: evicted().filter(|pod| has_empty_dir(pod)).map(|pod| pod.key().to_string()).collect(),
            nodes: self.nodes,
            blocking_budgets: self.blocking_budgets,
            after_deletion: self.after_deletion,
        }
    }
}

impl Stranded {
    fn new(pod: &Object, cause: &'static str, message: String) -> Self {
        Self { pod: pod.key().to_string(), node: pod.node_name().unwrap_or_default().to_owned(), cause, message }
    }
}

/// `None` if the evicted pod runs again.
fn stranded(simulation: &Simulation<'_>, pod: &Object) -> Option<Stranded> {
    let cluster = simulation.cluster();
    if is_running(cluster, pod) {
        return None;
    }
    if !pod.is_replaceable() {
        return Some(Stranded::new(pod, "no controller", "nothing would create it again".to_owned()));
    }
    if is_pinned(cluster, pod) {
        return Some(Stranded::new(pod, "no room", "its template names its node".to_owned()));
    }
    if let Some(volume) = volumes_of(cluster, pod).find(|volume| !is_reachable(volume, cluster)) {
        return Some(Stranded::new(pod, "local volume", format!("no other node reaches its volume {}", volume.name())));
    }
    let Outcome::Pending(pending) = &simulation.outcome_of(pod.key())?.decision.outcome else { return None };
    Some(Stranded::new(pod, "no room", pending.summary.clone()))
}

fn is_running(cluster: &Cluster, pod: &Object) -> bool {
    cluster.get(kind::POD, pod.key()).is_some_and(|pod| pod.is_running())
}

/// Whether the pod's controller would give its replacement the same node, without any scheduler.
fn is_pinned(cluster: &Cluster, pod: &Object) -> bool {
    let controller = pod.pod().controller.as_ref();
    let controller = controller.and_then(|owner| cluster.get(&owner.kind, &Key::new(pod.namespace(), &owner.name)));
    controller
        .is_some_and(|controller| controller.field("/spec/template/spec/nodeName").is_some_and(|name| name != r#""""#))
}

fn has_empty_dir(pod: &Object) -> bool {
    let pod = pod.to_json();
    pod["spec"]["volumes"].as_array().into_iter().flatten().any(|volume| !volume["emptyDir"].is_null())
}

fn ready_pods(world: &World) -> HashMap<Key, Arc<Object>> {
    let ready = world.cluster.objects(kind::POD).filter(|pod| world.control_plane.is_ready(pod));
    ready.map(|pod| (pod.key().clone(), pod.clone())).collect()
}

fn turnover(mut before: HashMap<Key, Arc<Object>>, after: HashMap<Key, Arc<Object>>) -> Turnover {
    let gained = after.into_values().filter(|pod| before.remove(pod.key()).is_none()).collect();
    Turnover { gained, lost: before.into_values().collect() }
}

fn cordon(world: &mut World, nodes: &BTreeSet<String>) -> Result<(), FieldError> {
    let cluster = &mut world.cluster;
    for row in Vec::from_iter(nodes.iter().filter_map(|name| cluster.row_of(name))) {
        let mut node = cluster.node(row).to_json();
        let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        let others =
            node["spec"]["taints"].as_array().into_iter().flatten().filter(|other| other["key"] != taint["key"]);
        node["spec"]["taints"] = Value::from_iter(others.chain([&taint]).cloned());
        node["spec"]["unschedulable"] = true.into();
        cluster.apply(Object::from_json(node)?);
    }
    // They would take no room that any other pod could use.
    let is_for_drained = |pod: &&Arc<Object>| pod.daemon_node().is_some_and(|node| nodes.contains(node));
    cluster
        .pending_pods()
        .iter()
        .filter(is_for_drained)
        .for_each(|pod| world.control_plane.delete_pod(cluster, pod.key()));
    Ok(())
}

fn residents_of(cluster: &Cluster, nodes: &BTreeSet<String>) -> Vec<Arc<Object>> {
    let slots = nodes.iter().filter_map(|name| cluster.row_of(name)).flat_map(|row| cluster.residents(row));
    slots.map(|&slot| cluster.pod(slot).clone()).collect()
}

/// Evicts what `kubectl drain --force --ignore-daemonsets` would. Returns each pod, and whether it was ready.
fn evict(world: &mut World, nodes: &BTreeSet<String>) -> Result<Vec<(Arc<Object>, bool)>, FieldError> {
    let World { cluster, control_plane, .. } = world;
    let mut evicted = Vec::new();
    for pod in residents_of(cluster, nodes).into_iter().filter(|pod| !pod.comes_with_node()) {
        let is_ready = control_plane.is_ready(&pod);
        // A pod that is terminating would have gone without the drain.
        let is_leaving = pod.is_terminating();
        if pod.is_replaceable() && !is_leaving && !is_pinned(cluster, &pod) {
            control_plane.recreate_pod(cluster, &pod)?;
        } else {
            control_plane.delete_pod(cluster, pod.key());
        }
        evicted.extend((!is_leaving).then_some((pod, is_ready)));
    }
    Ok(evicted)
}

fn delete_nodes(world: &mut World, nodes: &BTreeSet<String>) {
    let World { cluster, control_plane, .. } = world;
    residents_of(cluster, nodes).iter().for_each(|pod| control_plane.delete_pod(cluster, pod.key()));
    let is_on_drained = |slice: &&Arc<Object>| slice.node_name().is_some_and(|node| nodes.contains(node));
    for slice in Vec::from_iter(cluster.objects(kind::RESOURCE_SLICE).filter(is_on_drained).cloned()) {
        cluster.remove(kind::RESOURCE_SLICE, slice.key());
    }
    for name in nodes {
        cluster.remove(kind::NODE, &Key::new("", name));
    }
}
