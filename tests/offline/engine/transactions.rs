//! A transaction is read as the cluster would be with its changes, and leaves no trace once it is dropped.

use std::sync::Arc;

use fastrand::Rng;
use wasched_cluster::{Cluster, Key, Object, Transaction, kind};
use wasched_engine::{Options, Outcome, Scheduler};

use super::reuse::{World, gist};
use super::{cluster, object, pending, puppet, random, scheduler, sized};
use crate::scene::{NAMESPACE, labelled, node, on};

const KINDS: [&str; 9] = [
    kind::NODE,
    kind::POD,
    kind::CLAIM,
    kind::VOLUME,
    kind::NAMESPACE,
    "Service",
    "StorageClass.storage.k8s.io",
    "CSINode.storage.k8s.io",
    "VolumeAttachment.storage.k8s.io",
];

fn objects(cluster: &Cluster) -> Vec<Arc<Object>> {
    KINDS.iter().flat_map(|kind| cluster.objects(kind)).cloned().collect()
}

fn change(rng: &mut Rng, cluster: &mut Cluster) {
    let name = random::node_name(rng);
    let some_object = rng.choice(objects(cluster)).unwrap();
    match rng.u8(..6) {
        0 => drop(cluster.apply(object(random::node(rng, &name)))),
        1 => drop(cluster.remove(kind::NODE, &Key::new("", &name))),
        2 => drop(cluster.remove(some_object.kind(), some_object.key())),
        3 => drop(cluster.apply(object(random::other(rng)))),
        _ => drop(cluster.apply(object(random::pod(rng, &format!("on-{name}"))).on_node(Some(&name)))),
    }
}

/// Two schedulers with the same policies, of which one remembers its answers.
struct Judges {
    reusing: Scheduler,
    fresh: Scheduler,
}

impl Judges {
    #[track_caller]
    fn agree_on(&mut self, cluster: &mut Cluster, rng: &mut Rng) {
        let pod = object(random::pod(rng, "p"));
        let mut rebuilt = Cluster::default();
        for object in objects(cluster) {
            rebuilt.apply(object);
        }
        assert_eq!(gist(&self.reusing.decide(cluster, &pod, 0)), gist(&self.fresh.decide(&mut rebuilt, &pod, 0)));
    }
}

/// Makes changes in a transaction and perhaps in further ones within it, and commits or drops it.
fn try_out(cluster: &mut Cluster, rng: &mut Rng, judges: &mut Judges, depth: u8) {
    let before = (objects(cluster), cluster.rows().to_vec(), cluster.pending_pods());
    let tick = cluster.tick();
    let mut transaction = Transaction::begin(cluster);
    for _ in 0..rng.u8(1..5) {
        change(rng, &mut transaction);
        if depth < 2 && rng.u8(..3) == 0 {
            try_out(&mut transaction, rng, judges, depth + 1);
        }
    }
    judges.agree_on(&mut transaction, rng);
    if rng.u8(..3) == 0 {
        let inside = objects(&transaction);
        transaction.commit();
        assert_eq!(objects(cluster), inside);
    } else {
        drop(transaction);
        assert_eq!((objects(cluster), cluster.rows().to_vec(), cluster.pending_pods()), before);
        assert_eq!(cluster.changes_since(tick).unwrap().count(), 0);
    }
    judges.agree_on(cluster, rng);
}

#[test]
fn nested_transactions_are_read_like_real_changes_and_kept_or_dropped_whole() {
    for seed in 0..6 {
        let mut world = World::new(seed);
        (0..60).for_each(|_| world.change());
        let policy = puppet(random::survey(&mut world.rng));
        let [reusing, fresh] =
            [true, false].map(|reuse| scheduler([policy.clone()], Options { reuse, ..Options::default() }));
        let mut judges = Judges { reusing, fresh };
        (0..10).for_each(|_| try_out(&mut world.cluster, &mut world.rng, &mut judges, 0));
    }
}

#[test]
fn residents_that_were_set_become_real_once_a_cycle_runs_or_the_transaction_is_committed() {
    let mut nominee = sized("nominee", 4, 0);
    nominee["status"] = serde_json::json!({"nominatedNodeName": "a"});
    let mut cluster = cluster([node("a"), on(sized("victim", 16, 0), "a"), nominee]);
    let mut scheduler = scheduler([], Options::default());
    let nominees = cluster.nominees().next().unwrap().1.to_vec();
    let pod = object(sized("p", 12, 0));
    let names = |cluster: &Cluster| {
        Vec::from_iter(cluster.residents(0).iter().map(|&slot| cluster.pod(slot).name().to_owned()))
    };

    let mut transaction = Transaction::begin(&mut cluster);
    transaction.set_residents(0, &nominees);
    assert!(matches!(scheduler.decide(&mut transaction, &pod, 0).outcome, Outcome::Placed(_)));
    drop(transaction);
    pending(scheduler.decide(&mut cluster, &pod, 0));
    assert_eq!(names(&cluster), ["victim"]);

    let mut transaction = Transaction::begin(&mut cluster);
    transaction.set_residents(0, &nominees);
    transaction.commit();
    assert_eq!(names(&cluster), ["nominee"]);
    assert!(cluster.pending_pods().is_empty() && cluster.get(kind::POD, &Key::new(NAMESPACE, "victim")).is_none());
}

#[test]
fn reverting_spares_what_has_been_written_since_even_if_that_is_equal() {
    let mut cluster = cluster(["a", "b", "c"].map(node));
    let marked = |name: &str, value: &str| object(labelled(node(name), "mark", value));
    let mut transaction = Transaction::begin(&mut cluster);
    for name in ["a", "b", "c", "d"] {
        transaction.apply(marked(name, "first"));
        transaction.apply(marked(name, "ours"));
    }
    let committed = transaction.commit();
    cluster.apply(marked("b", "theirs"));
    cluster.apply(marked("c", "ours"));
    committed.revert(&mut cluster);
    let marks = Vec::from_iter(cluster.objects(kind::NODE).map(|node| node.labels().get("mark")));
    assert_eq!(marks, [None, Some("theirs"), Some("ours")]);
}
