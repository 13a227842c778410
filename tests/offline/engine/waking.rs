//! A pending pod is woken by whatever could let it in, and not by what could not. Finding that out costs little.

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_engine::{Nomination, Options, Outcome, Scheduler, Wait};

use super::reuse::World;
use super::{cluster, object, pending, puppet, random, scheduler, sized, tenant};
use crate::scene::{NAMESPACE, annotated, labelled, node, on, pod};

/// A pod that has been refused, in a cluster that goes on changing.
struct Parked {
    scheduler: Scheduler,
    cluster: Cluster,
    pod: Object,
    wait: Wait,
}

impl Parked {
    fn new(objects: impl IntoIterator<Item = Value>, pod: Value) -> Self {
        let mut scheduler = scheduler([], Options::default());
        let mut cluster = cluster(objects);
        let pod = object(pod);
        let wait = pending(scheduler.decide(&mut cluster, &pod, 0)).wait;
        Self { scheduler, cluster, pod, wait }
    }

    fn is_woken(&mut self) -> bool {
        self.scheduler.is_worth_retrying(&mut self.cluster, &self.pod, &self.wait, 0).outcome
    }

    fn is_woken_by(&mut self, change: Value) -> bool {
        self.cluster.apply(object(change));
        self.is_woken()
    }

    /// How many calls have been made, and about how many nodes in all.
    fn calls_and_rows(&self) -> (u64, u64) {
        self.scheduler.stats().fold((0, 0), |(calls, rows), (.., stats)| (calls + stats.calls, rows + stats.rows))
    }
}

fn wanting_ssd() -> Value {
    let mut picky = pod("p");
    picky["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    picky
}

/// Twenty nodes of 16 cores, each with 10 taken by a pod that outranks all others and 4 by one that does not.
fn crowded() -> Vec<Value> {
    let names = (0..20).map(|number| format!("n{number}"));
    let with_pods = |name: String| {
        [node(&name), on(sized(&format!("high-{name}"), 10, 99), &name), on(sized(&format!("low-{name}"), 4, 0), &name)]
    };
    names.flat_map(with_pods).collect()
}

#[test]
fn only_a_change_to_what_the_rejecters_read_ends_the_wait() {
    let mut parked = Parked::new([node("a"), node("b")], wanting_ssd());
    let before = parked.calls_and_rows();
    assert!(!parked.is_woken_by(on(sized("neighbour", 4, 0), "a")));
    assert!(!parked.is_woken_by(annotated(labelled(node("a"), "rack", "7"), "note", "x")));
    assert!(!parked.is_woken_by(
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s", "namespace": NAMESPACE}})
    ));
    assert_eq!(parked.calls_and_rows(), before);
    assert!(!parked.is_woken_by(labelled(node("b"), "disk", "hdd")));
    assert!(parked.is_woken_by(labelled(node("b"), "disk", "ssd")));
}

#[test]
fn a_node_that_comes_costs_one_call_about_that_node_and_one_that_goes_costs_none() {
    let mut parked = Parked::new((0..20).map(|number| node(&format!("n{number}"))), wanting_ssd());
    let (calls, rows) = parked.calls_and_rows();
    assert!(!parked.is_woken_by(node("a")));
    parked.cluster.remove(kind::NODE, &Key::new("", "n3"));
    assert!(!parked.is_woken());
    assert_eq!(parked.calls_and_rows(), (calls + 1, rows + 1));
    assert!(parked.is_woken_by(labelled(node("b"), "disk", "ssd")));
}

#[test]
fn a_reason_that_comes_or_goes_ends_the_wait() {
    let mut tainted = node("b");
    tainted["spec"]["taints"] = json!([{"key": "k", "effect": "NoSchedule"}]);
    let mut parked = Parked::new([node("a"), tainted], sized("p", 17, 0));
    parked.cluster.remove(kind::NODE, &Key::new("", "b"));
    assert!(parked.is_woken());

    let mut parked = Parked::new([node("a")], sized("p", 17, 0));
    let mut without_room_for_pods = node("c");
    without_room_for_pods["status"]["allocatable"]["pods"] = "0".into();
    assert!(parked.is_woken_by(without_room_for_pods));
}

#[test]
fn a_pod_that_preemption_cannot_help_is_tried_on_the_changed_node_alone() {
    let mut parked = Parked::new(crowded(), sized("p", 8, 50));
    let (calls, rows) = parked.calls_and_rows();
    assert!(!parked.is_woken_by(on(sized("newcomer", 1, 0), "n7")));
    // As the node is, and with its lesser pods gone.
    assert_eq!(parked.calls_and_rows(), (calls + 2, rows + 2));
    // 16 - 7 cores would do, once the lesser pods are evicted.
    assert!(parked.is_woken_by(on(sized("high-n7", 7, 99), "n7")));
}

#[test]
fn like_pods_share_one_wait_and_one_search_for_victims() {
    let mut parked = Parked::new(crowded(), sized("p", 8, 50));
    let before = parked.calls_and_rows();
    let mut wait_of = |pod: Value| pending(parked.scheduler.decide(&mut parked.cluster, &object(pod), 0)).wait;
    let like = wait_of(sized("like", 8, 50));
    assert_eq!((like.id(), parked.calls_and_rows()), (parked.wait.id(), before));

    for unlike in [sized("larger", 9, 50), sized("lesser", 8, 49)] {
        assert_ne!(pending(parked.scheduler.decide(&mut parked.cluster, &object(unlike), 0)).wait.id(), like.id());
    }
}

#[test]
fn an_absent_object_that_appears_ends_the_wait() {
    let mut stateful = pod("p");
    stateful["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "c1"}}]);
    let mut parked = Parked::new([node("a")], stateful);
    assert!(!parked.is_woken_by(node("b")));
    let woken = [0, 1].map(|number| parked.is_woken_by(random::claim(&mut fastrand::Rng::with_seed(0), number)));
    assert_eq!(woken, [false, true]);
}

#[test]
fn a_timer_ends_the_wait_at_its_second() {
    let mut cluster = cluster([node("a")]);
    let mut scheduler = scheduler([puppet(json!({"filter": {"until": 50}}))], Options::default());
    let pod = object(pod("p"));
    let wait = pending(scheduler.decide(&mut cluster, &pod, 10)).wait;
    let woken = [49, 50].map(|now| scheduler.is_worth_retrying(&mut cluster, &pod, &wait, now).outcome);
    assert_eq!((wait.timer(), woken), (Some(50), [false, true]));
    super::node_of(&scheduler.decide(&mut cluster, &pod, 50));
}

#[test]
fn a_freed_nomination_ends_the_wait() {
    let mut nominee = sized("nominee", 16, 10);
    nominee["status"] = json!({"nominatedNodeName": "a"});
    let mut parked = Parked::new([node("a"), nominee], sized("p", 1, 0));
    assert!(!parked.is_woken());
    parked.cluster.remove(kind::POD, &Key::new(NAMESPACE, "nominee"));
    assert!(parked.is_woken());
}

#[test]
fn a_nominee_elsewhere_does_not_make_every_placement_end_the_wait() {
    let mut nominee = sized("nominee", 16, 10);
    nominee["status"] = json!({"nominatedNodeName": "a"});
    let mut parked = Parked::new([node("a"), node("b"), on(sized("large", 10, 0), "b"), nominee], sized("p", 8, 0));
    assert!(!parked.is_woken_by(on(sized("small", 1, 0), "b")));
    let mut larger = node("a");
    larger["status"]["allocatable"]["cpu"] = "24".into();
    assert!(parked.is_woken_by(larger));
}

#[test]
fn a_nominee_that_is_being_deleted_holds_no_room() {
    let mut nominee = sized("nominee", 16, 10);
    nominee["status"] = json!({"nominatedNodeName": "a"});
    let mut parked = Parked::new([node("a"), nominee.clone()], sized("p", 1, 0));
    nominee["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    assert!(parked.is_woken_by(nominee));
    super::node_of(&parked.scheduler.decide(&mut parked.cluster, &parked.pod, 0));
}

#[test]
fn a_resident_that_is_replaced_by_a_namesake_of_lower_priority_ends_the_wait() {
    let mut parked = Parked::new(crowded(), sized("p", 8, 50));
    assert!(parked.is_woken_by(on(sized("high-n7", 10, 0), "n7")));
}

#[test]
fn a_pod_that_is_left_asleep_would_still_not_fit_nor_preempt() {
    let mut slept = 0;
    for seed in 0..8 {
        let mut world = World::new(seed);
        let policy = puppet(random::survey(&mut world.rng));
        let policy = if seed % 4 == 3 { tenant(policy, "t1") } else { policy };
        let [mut reusing, mut fresh] =
            [true, false].map(|reuse| scheduler([policy.clone()], Options { reuse, ..Options::default() }));
        let mut parked = Vec::new();
        for now in 0..80 {
            let pod = object(random::pod(&mut world.rng, &format!("p{now}")));
            match reusing.decide(&mut world.cluster, &pod, now).outcome {
                Outcome::Placed(placement) => drop(placement.commit(&mut world.cluster, &pod).unwrap()),
                Outcome::Pending(pending) if matches!(pending.nomination, Nomination::Node { .. }) => {}
                Outcome::Pending(pending) => parked.push((pod, pending.wait)),
            }
            world.change();
            parked.retain(|(pod, wait)| !reusing.is_worth_retrying(&mut world.cluster, pod, wait, now).outcome);
            for (pod, _) in &parked {
                let outcome = fresh.decide(&mut world.cluster, pod, now).outcome;
                let is_stuck = matches!(&outcome, Outcome::Pending(pending) if !matches!(pending.nomination, Nomination::Node { .. }));
                assert!(is_stuck, "seed {seed}, step {now}: {} sleeps, and yet: {outcome:?}", pod.name());
                slept += 1;
            }
        }
    }
    assert!(slept > 100, "only {slept} waits were checked");
}
