//! `schedule --drain`: simulates cordoning, draining and then deleting some nodes.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use wasched_cluster::{Cluster, FieldError, Key, Object, Row, Store, Transaction, kind};
use wasched_engine::{Decision, Outcome, PendingKind};
use wasched_manifests::{ControlPlane, InputError, is_pinned, is_reachable, volumes_of, would_fail_its_job};

use super::budgets::{self, BlockingBudget, Eviction, ReadinessChanges};
use crate::output::{count, first_of};
use crate::simulation::Simulation;
use crate::world::World;

/// The result of a drain, in the form that is printed.
#[derive(Serialize)]
pub struct Drain {
    pub nodes: BTreeSet<String>,
    /// How many pods are evicted. DaemonSets' pods and static pods are not evicted, and go with their node.
    pub evicted: usize,
    /// The pods that would not come back.
    pub stranded: Vec<Stranded>,
    pub blocking_budgets: Vec<BlockingBudget>,
    /// The pods that were pending anyway, and that fit nowhere but on these nodes.
    pub turned_away: Vec<String>,
    /// The pods that come back only once the nodes are deleted, as when a cordoned node still counts in their spreading.
    pub after_deletion: Vec<String>,
    /// The evicted pods with `emptyDir` volumes, whose data goes.
    pub empty_dirs: Vec<String>,
}

#[derive(Serialize)]
pub struct Stranded {
    pub pod: String,
    /// The node on which the pod ran.
    pub node: String,
    /// One of `no controller`, `not replaced`, `local volume`, `no room` and `preempted`.
    pub cause: &'static str,
    pub message: String,
}

impl Drain {
    /// Whether the drain would finish, with every pod running again.
    pub fn is_possible(&self) -> bool {
        self.stranded.is_empty() && self.blocking_budgets.is_empty() && self.turned_away.is_empty()
    }

    /// The result in sentences, with the verdict last.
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
        let findings = [
            (self.stranded.len(), "pod", "would not come back"),
            (self.turned_away.len(), "pending pod", "would fit nowhere else"),
            (self.blocking_budgets.len(), "budget", "would block the drain"),
        ];
        let findings = findings.iter().filter(|(number, ..)| *number > 0);
        let findings = Vec::from_iter(findings.map(|(number, noun, what)| format!("{} {what}", count(*number, noun))));
        sentences.push(match self.is_possible() {
            true => format!("{nodes} can go: {evicted} would be evicted, and none is lost."),
            false => format!("{nodes} cannot go as things stand: {}.", findings.join(", and ")),
        });
        sentences
    }
}

/// The state of a drain whose nodes have been deleted. `--grow` may still add nodes for its pods before the report is
/// made.
pub struct FinishedDrain {
    nodes: BTreeSet<String>,
    evictions: Vec<Eviction>,
    turned_away: Vec<Arc<Object>>,
    blocking_budgets: Vec<BlockingBudget>,
    after_deletion: Vec<String>,
}

/// Cordons the nodes, evicts their pods and deletes the nodes.
///
/// `make_room` places the pending pods, and may add nodes for them. It is called after the evictions, and again after
/// the nodes are deleted.
pub fn drain(
    simulation: &mut Simulation<'_>,
    nodes: BTreeSet<String>,
    mut make_room: impl FnMut(&mut Simulation<'_>) -> anyhow::Result<()>,
) -> anyhow::Result<FinishedDrain> {
    let uncordoned = cordon(simulation.world, &nodes)?;
    // Pods that are pending already would have taken their room before the first eviction.
    let ready_before = ready_pods(simulation.world);
    simulation.settle()?;
    let readiness_changes = readiness_changes(ready_before, ready_pods(simulation.world));

    let turned_away = pods_that_would_fit(simulation, &uncordoned);

    let mut evictions = evict(simulation.world, &nodes)?;
    make_room(simulation)?;
    let runs_elsewhere = |cluster: &Cluster, pod: &Object| {
        cluster.get(kind::POD, pod.key()).and_then(|pod| pod.resident_of()).is_some_and(|node| !nodes.contains(node))
    };
    evictions.iter_mut().for_each(|eviction| eviction.comes_back = runs_elsewhere(simulation.cluster(), &eviction.pod));
    let blocking_budgets = budgets::blocking(simulation.cluster(), &evictions, &readiness_changes);

    // A pod that tolerates the cordon may have been placed on a drained node again.
    evict(simulation.world, &nodes)?;
    delete_nodes(simulation.world, &nodes);
    make_room(simulation)?;
    let late =
        evictions.iter().filter(|eviction| !eviction.comes_back && runs_elsewhere(simulation.cluster(), &eviction.pod));
    let after_deletion = late.map(|eviction| eviction.pod.key().to_string()).collect();
    Ok(FinishedDrain { nodes, evictions, turned_away, blocking_budgets, after_deletion })
}

impl FinishedDrain {
    pub fn report(self, simulation: &Simulation<'_>) -> Drain {
        let evicted = || self.evictions.iter().map(|eviction| &eviction.pod);
        let refused = refused_pods(&simulation.world.control_plane);
        let mut stranded: Vec<Stranded> =
            self.evictions.iter().filter_map(|eviction| stranded(simulation, eviction, &refused)).collect();
        let evicted_keys: HashSet<&Key> = evicted().map(|pod| pod.key()).collect();
        let mut reported = evicted_keys.clone();
        for preemptor in simulation.settled.iter().filter(|settled| evicted_keys.contains(settled.pod.key())) {
            let is_down = |victim: &&Arc<Object>| !victim.is_terminating() && !is_running(simulation.cluster(), victim);
            let victims = preemptor.victims.iter().filter(is_down).filter(|victim| reported.insert(victim.key()));
            let message = format!("{} takes its place", preemptor.pod.key());
            stranded.extend(victims.map(|victim| Stranded::new(victim, "preempted", message.clone())));
        }
        let is_pending =
            |pod: &&Arc<Object>| simulation.cluster().get(kind::POD, pod.key()).is_some_and(|pod| pod.is_pending());
        Drain {
            turned_away: self.turned_away.iter().filter(is_pending).map(|pod| pod.key().to_string()).collect(),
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

/// The API server's first message about each pod that it refuses. A refused object of another kind may have a pod's
/// name, and says nothing about that pod.
fn refused_pods(control_plane: &ControlPlane) -> HashMap<&Key, &str> {
    let mut messages = HashMap::new();
    for refused in control_plane.refusals().iter().filter(|refused| refused.kind == kind::POD) {
        messages.entry(&refused.key).or_insert(refused.message.as_str());
    }
    messages
}

/// Returns why an evicted pod stays down, or `None` if it runs again. `refused` comes from [`refused_pods`].
fn stranded(simulation: &Simulation<'_>, eviction: &Eviction, refused: &HashMap<&Key, &str>) -> Option<Stranded> {
    let cluster = simulation.cluster();
    let pod = &*eviction.pod;
    if is_running(cluster, pod) {
        return None;
    }
    if !pod.is_replaceable() {
        return Some(Stranded::new(pod, "no controller", "nothing would create it again".to_owned()));
    }
    if let Some(why) = eviction.why_not_replaced.as_deref().or_else(|| refused.get(pod.key()).copied()) {
        return Some(Stranded::new(pod, "not replaced", why.to_owned()));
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

fn has_empty_dir(pod: &Object) -> bool {
    let pod = pod.to_json();
    pod["spec"]["volumes"].as_array().into_iter().flatten().any(|volume| !volume["emptyDir"].is_null())
}

fn ready_pods(world: &World) -> HashMap<Key, Arc<Object>> {
    let ready = world.cluster.objects(kind::POD).filter(|pod| world.control_plane.is_ready(pod));
    ready.map(|pod| (pod.key().clone(), pod.clone())).collect()
}

fn readiness_changes(mut before: HashMap<Key, Arc<Object>>, after: HashMap<Key, Arc<Object>>) -> ReadinessChanges {
    let gained = after.into_values().filter(|pod| before.remove(pod.key()).is_none()).collect();
    ReadinessChanges { gained, lost: before.into_values().collect() }
}

/// Cordons the nodes, and returns them as they were before.
fn cordon(world: &mut World, nodes: &BTreeSet<String>) -> Result<Vec<Arc<Object>>, FieldError> {
    let cluster = &mut world.cluster;
    let uncordoned =
        Vec::from_iter(nodes.iter().filter_map(|name| cluster.get(kind::NODE, &Key::new("", name))).cloned());
    for node in &uncordoned {
        let mut node = node.to_json();
        let taint = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        let others =
            node["spec"]["taints"].as_array().into_iter().flatten().filter(|other| other["key"] != taint["key"]);
        node["spec"]["taints"] = Value::from_iter(others.chain([&taint]).cloned());
        node["spec"]["unschedulable"] = true.into();
        cluster.apply(Object::from_json(node)?);
    }
    // Pending DaemonSet pods of the drained nodes would go with those nodes, so they need no place.
    let is_for_drained = |pod: &&Arc<Object>| pod.daemon_node().is_some_and(|node| nodes.contains(node));
    for pod in cluster.pending_pods().iter().filter(is_for_drained) {
        world.control_plane.delete_pod(cluster, pod.key());
    }
    Ok(uncordoned)
}

fn residents_of(cluster: &Cluster, nodes: &BTreeSet<String>) -> Vec<Arc<Object>> {
    let slots = nodes.iter().filter_map(|name| cluster.row_of(name)).flat_map(|row| cluster.residents(row));
    slots.map(|&slot| cluster.pod(slot).clone()).collect()
}

/// Evicts the pods that `kubectl drain --force --ignore-daemonsets` would. Their replacements are left pending.
fn evict(world: &mut World, nodes: &BTreeSet<String>) -> Result<Vec<Eviction>, InputError> {
    let mut pods = residents_of(&world.cluster, nodes);
    pods.retain(|pod| !pod.comes_with_node());
    // Terminating pods would have gone without the drain, so they do not count as evicted.
    let leaving: Vec<_> = pods.extract_if(.., |pod| pod.is_terminating()).collect();
    leaving.iter().for_each(|pod| world.control_plane.delete_pod(&mut world.cluster, pod.key()));
    let mut by_controller = HashMap::<_, usize>::new();
    pods.iter().for_each(|pod| *by_controller.entry(&pod.pod().controller).or_default() += 1);

    let mut evictions = Vec::new();
    for pod in &pods {
        let is_ready = world.control_plane.is_ready(pod);
        let why_not_replaced = why_not_replaced(world, pod, by_controller[&pod.pod().controller]);
        if pod.is_replaceable() && why_not_replaced.is_none() {
            world.control_plane.recreate_pod(&mut world.cluster, pod)?;
        } else {
            world.control_plane.delete_pod(&mut world.cluster, pod.key());
        }
        evictions.push(Eviction { pod: pod.clone(), is_ready, why_not_replaced, comes_back: false });
    }
    Ok(evictions)
}

/// Returns why the pod's controller would not replace it. `evictions` is the number of pods that the controller loses.
fn why_not_replaced(world: &World, pod: &Object, evictions: usize) -> Option<String> {
    if is_pinned(&world.cluster, pod) {
        Some("its template names its node".to_owned())
    } else if would_fail_its_job(&world.cluster, pod, evictions) {
        Some("its Job would exceed its backoff limit, and fail".to_owned())
    } else {
        world.control_plane.overdrawn_quota(pod)
    }
}

/// The pending pods that one of these nodes would take, if it were not cordoned.
fn pods_that_would_fit(simulation: &mut Simulation<'_>, uncordoned: &[Arc<Object>]) -> Vec<Arc<Object>> {
    // Members of gangs are left out, because one member may fit a node while its gang does not.
    let lacks_only_room = |decision: &Decision| {
        decision.gang.is_none()
            && matches!(&decision.outcome, Outcome::Pending(pending) if pending.kind == PendingKind::Unschedulable)
    };
    let mut pods = simulation.cluster().pending_pods();
    pods.retain(|pod| simulation.outcome_of(pod.key()).is_some_and(|settled| lacks_only_room(&settled.decision)));

    let now = simulation.world.now;
    let mut trial = Transaction::begin(&mut simulation.world.cluster);
    uncordoned.iter().for_each(|node| trial.put(node.clone()));
    let rows: Vec<Row> = uncordoned.iter().filter_map(|node| trial.row_of(node.name())).collect();
    pods.retain(|pod| {
        let verdicts = simulation.scheduler.filter(&mut trial, pod, &rows, now).outcome;
        verdicts.is_ok_and(|verdicts| verdicts.rejections.contains(&None))
    });
    pods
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

#[cfg(test)]
mod tests {
    use wasched_manifests::Loader;

    use super::*;

    #[test]
    fn a_refused_claim_is_not_taken_for_the_pod_of_its_name() {
        let manifests = "\
{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {pods: 0, persistentvolumeclaims: 0}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: db}, spec: {resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: main}]}}
";
        let mut cluster = Cluster::default();
        let mut loader = Loader::new("shop", &mut cluster);
        loader.read("manifests", manifests.as_bytes()).unwrap();
        let control_plane = loader.finish().unwrap().control_plane;

        assert_eq!(control_plane.refusals().len(), 2);
        assert_eq!(Vec::from_iter(refused_pods(&control_plane).into_keys()), [&Key::new("shop", "web")]);
    }
}
