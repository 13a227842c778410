//! Answers that depend on every bit of what some reads return, so that any stale or mixed-up read changes them.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde::Deserialize;
use wasched_sdk::prelude::*;
use wasched_sdk::{AffinityKind, ObjectName, Requirement, derived, reached};

const CLAIM: &str = "PersistentVolumeClaim";
const VOLUME: &str = "PersistentVolume";

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    /// The numbers of the reads that it makes of the batch, modulo how many there are.
    batch: Vec<usize>,
    /// Likewise of the whole cluster.
    all: Vec<usize>,
    /// Likewise of the pod and of objects.
    others: Vec<usize>,
    /// Likewise of the whole cluster, each within a derived value.
    #[serde(default)]
    derived: Vec<usize>,
    /// Likewise of one node, by a rule that runs once for all the nodes that it cannot tell apart.
    #[serde(default)]
    by_part: Vec<usize>,
    /// Without the promise, each row's answer also depends on all others of the batch.
    independent: bool,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn hashes<T: Hash>(values: impl IntoIterator<Item = T>) -> Vec<u64> {
    values.into_iter().map(hash).collect()
}

/// For each of `count` rows, a hash of the values that belong to it.
fn by_parent<T: Hash>(count: usize, values: impl IntoIterator<Item = (u32, T)>) -> Vec<u64> {
    let mut rows = vec![0; count];
    for (parent, value) in values {
        rows[parent as usize] = hash((rows[parent as usize], value));
    }
    rows
}

fn siblings(pod: &Pod) -> PodQuery {
    PodQuery::new(&[Requirement::equals("app", &pod.label("app").unwrap_or_default())])
}

fn read_nodes(read: usize, pod: &Pod, nodes: &Nodes) -> Vec<u64> {
    let through = |objects: Objects, values: &dyn Fn(&Objects) -> Vec<u64>| {
        by_parent(nodes.len(), objects.parents().into_iter().zip(values(&objects)))
    };
    let everyone = || PodQuery::new(&[]);
    match read % 16 {
        0 => hashes(nodes.label("zone").iter()),
        1 => hashes(nodes.taints().iter()),
        2 => hashes(nodes.allocatable("cpu")),
        3 => hashes(nodes.requested("cpu")),
        4 => hashes(nodes.requested_or("memory", 7)),
        5 => hashes(nodes.count_pods(&siblings(pod))),
        6 => hashes(nodes.field("/spec/unschedulable").iter()),
        7 => by_parent(nodes.len(), nodes.image("app:1")),
        8 => through(nodes.residents(&siblings(pod)), &|pods| hashes(pods.request("cpu"))),
        9 => through(nodes.residents(&everyone()), &|pods| hashes(pods.text("/metadata/deletionTimestamp").iter())),
        10 => through(nodes.claims(), &|claims| hashes(claims.quantity("/spec/resources/requests/storage"))),
        11 => through(nodes.claims(), &|claims| hashes(claims.follow("/spec/volumeName", VOLUME).label("zone").iter())),
        12 => through(nodes.related("VolumeAttachment.storage.k8s.io", "/spec/nodeName"), &|related| {
            hashes(related.text("/spec/source").iter())
        }),
        13 => {
            let groups = nodes.terms_selecting(pod, AffinityKind::RequiredAntiAffinity);
            by_parent(
                nodes.len(),
                groups.iter().flat_map(|group| group.rows.iter().map(|&row| (row, &group.topology_key))),
            )
        }
        14 => {
            let query = everyone();
            query.in_namespaces(&[], Some(&[Requirement::equals("team", "red")]));
            query.with_field("/metadata/deletionTimestamp", false);
            hashes(nodes.count_pods(&query))
        }
        _ => {
            // What it reads next depends on the rows that it is asked about.
            let crowded = |&count: &i64| if count > 1 { hash(pod.tolerations()) } else { 0 };
            nodes.requested("pods").iter().map(crowded).collect()
        }
    }
}

fn read_other(read: usize, pod: &Pod) -> u64 {
    let claims = || {
        let names: Vec<_> =
            pod.claims().iter().map(|claim| ObjectName::namespaced(&pod.namespace(), &claim.name)).collect();
        Objects::get(CLAIM, &names)
    };
    match read % 8 {
        0 => hash((pod.requests(), pod.priority(), pod.field("/spec/containers/*/image"))),
        1 => hash((pod.node_selector(), pod.required_node_terms(), pod.field("/spec/tolerations/*/key"))),
        2 => hash(claims().exists()),
        3 => hash(hashes(claims().follow("/spec/volumeName", VOLUME).label("zone").iter())),
        4 => hash(claims().users().parents()),
        5 => hash(hashes(Objects::find(VOLUME, "/status/phase", "Available").text("/metadata/name").iter())),
        6 => hash(Objects::list("VolumeAttachment.storage.k8s.io", None, &[]).node_position("/spec/nodeName")),
        _ => hash([20, 40, 60].map(reached)),
    }
}

/// A read that needs no pod.
pub fn derive(read: usize) -> u64 {
    let web = || Pods::all().with_label("app", "web");
    match read % 8 {
        0 => hash(Nodes::all().requested("cpu")),
        1 => hash(hashes(Nodes::all().label("zone").iter())),
        2 => hash(web().count_by("zone")),
        3 => hash(web().request("cpu")),
        4 => hash(hashes(Objects::find(VOLUME, "/status/phase", "Available").field_json("/metadata/name").iter())),
        5 => hash([20, 40, 60].map(reached)),
        6 => hash(Nodes::all().len()),
        _ => 7,
    }
}

fn read_node(read: usize, node: Node, replicas: &Pods) -> u64 {
    match read % 8 {
        0 => hash(node.requested("cpu")),
        1 => hash(node.label("zone")),
        2 => hash(node.taints()),
        3 => hash(node.allocatable("cpu")),
        4 => hash(node.field_json("/spec/unschedulable")),
        5 => hash(node.count(replicas)),
        6 => hash(node.name()),
        // What it reads next depends on what it has read.
        _ => hash(node.label("zone").filter(|zone| hash(zone).is_multiple_of(2)).map(|_| node.taints())),
    }
}

impl Survey {
    fn digest_of(&self, node: Node, replicas: &Pods) -> u64 {
        self.by_part.iter().fold(0, |digest, &read| hash((digest, read_node(read, node, replicas))))
    }

    fn digests(&self, pod: &Pod, nodes: &Nodes) -> Vec<u64> {
        let of_all: Vec<_> = self.all.iter().map(|&read| read_nodes(read, pod, &Nodes::all())).collect();
        let kept: Vec<_> = self.derived.iter().map(|read| derived(&format!("survey {read}"))).collect();
        let shared = hash((of_all, kept, self.others.iter().map(|&read| read_other(read, pod)).collect::<Vec<_>>()));
        let columns: Vec<_> = self.batch.iter().map(|&read| read_nodes(read, pod, nodes)).collect();
        let shared = if self.independent { shared } else { hash((shared, &columns)) };
        if self.independent {
            rows_are_independent();
        }
        let digest = |node: Node| columns.iter().fold(shared, |digest, column| hash((digest, column[node.row()])));
        nodes.iter().map(digest).collect()
    }

    pub fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) {
        let digests = self.digests(pod, nodes);
        verdicts.each(nodes, |node| match digests[node.row()] % 16 {
            reason @ 0..4 => Err(Rejection::new(format!("survey {reason}")).preemption_may_help()),
            _ => Ok(()),
        });
        if !self.by_part.is_empty() {
            let replicas = pod.replicas();
            let is_rejected = |node: Node| self.digest_of(node, &replicas).is_multiple_of(8);
            verdicts
                .check(nodes, |node| if is_rejected(node) { Err(Rejection::new("survey of parts")) } else { Ok(()) });
            let by_node = Scores::each(nodes, |node| (self.digest_of(node, &replicas) % 101) as i64);
            let by_part = nodes.scores(|node| (self.digest_of(node, &replicas) % 101) as i64);
            assert_eq!(by_part.normalize_with(|_| {}), by_node, "deciding by part must give each node its own answer");
        }
        verdicts.capacity(&digests.iter().map(|digest| (digest >> 60) as u32).collect::<Vec<_>>());
    }

    pub fn score(&self, pod: &Pod, nodes: &Nodes) -> Scores {
        let digests = self.digests(pod, nodes);
        Scores::each(nodes, |node| (hash((digests[node.row()], node.capacity())) % 101) as i64)
    }
}
