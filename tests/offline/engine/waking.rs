//! A pending pod is woken by whatever could let it in, and not by what could not.

use serde_json::{Value, json};
use wasched_cluster::{Key, kind};
use wasched_engine::{Options, Outcome, assume};

use super::reuse::World;
use super::{cluster, object, pending, puppet, random, scheduler, sized};
use crate::scene::{NAMESPACE, annotated, labelled, node, on, pod};

#[test]
fn only_a_change_to_what_the_rejecters_read_ends_the_wait() {
    let mut cluster = cluster([node("a"), node("b")]);
    let mut picky = pod("p");
    picky["spec"]["nodeSelector"] = json!({"disk": "ssd"});
    let mut wait = pending(scheduler([], Options::default()).decide(&cluster, &object(picky), 0)).wait;
    let mut wakes = |change: Value| {
        cluster.apply(object(change));
        wait.is_over(&cluster, 0)
    };
    assert!(!wakes(on(sized("neighbour", 4, 0), "a")));
    assert!(!wakes(annotated(labelled(node("a"), "rack", "7"), "note", "x")));
    assert!(!wakes(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s", "namespace": NAMESPACE}})));
    assert!(wakes(labelled(node("b"), "disk", "ssd")));
}

#[test]
fn an_absent_object_that_appears_ends_the_wait() {
    let mut cluster = cluster([node("a")]);
    let mut stateful = pod("p");
    stateful["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "c1"}}]);
    let mut wait = pending(scheduler([], Options::default()).decide(&cluster, &object(stateful), 0)).wait;
    let woken = [0, 1].map(|number| {
        cluster.apply(object(random::claim(&mut fastrand::Rng::with_seed(0), number)));
        wait.is_over(&cluster, 0)
    });
    assert_eq!(woken, [false, true]);
}

#[test]
fn a_timer_ends_the_wait_at_its_second() {
    let (cluster, mut scheduler) =
        (cluster([node("a")]), scheduler([puppet(json!({"filter": {"until": 50}}))], Options::default()));
    let mut wait = pending(scheduler.decide(&cluster, &object(pod("p")), 10)).wait;
    assert_eq!((wait.timer(), wait.is_over(&cluster, 49), wait.is_over(&cluster, 50)), (Some(50), false, true));
    super::node_of(&scheduler.decide(&cluster, &object(pod("p")), 50));
}

#[test]
fn a_freed_nomination_ends_the_wait() {
    let mut nominee = sized("nominee", 16, 10);
    nominee["status"] = json!({"nominatedNodeName": "a"});
    let mut cluster = cluster([node("a"), nominee]);
    let mut wait = pending(scheduler([], Options::default()).decide(&cluster, &object(sized("p", 1, 0)), 0)).wait;
    assert!(!wait.is_over(&cluster, 0));
    cluster.remove(kind::POD, &Key::new(NAMESPACE, "nominee"));
    assert!(wait.is_over(&cluster, 0));
}

#[test]
fn a_pod_that_is_left_asleep_would_still_not_fit() {
    let mut slept = 0;
    for seed in 0..6 {
        let mut world = World::new(seed);
        let mut scheduler = scheduler([puppet(random::survey(&mut world.rng))], Options::default());
        let mut parked = Vec::new();
        for now in 0..80 {
            let pod = object(random::pod(&mut world.rng, &format!("p{now}")));
            match scheduler.decide(&world.cluster, &pod, now).outcome {
                Outcome::Placed(placement) => drop(assume(&mut world.cluster, &pod, &placement).unwrap()),
                Outcome::Pending(pending) => parked.push((pod, pending.wait)),
            }
            world.change();
            parked.retain_mut(|(_, wait)| !wait.is_over(&world.cluster, now));
            for (pod, _) in &parked {
                let outcome = scheduler.decide(&world.cluster, pod, now).outcome;
                assert!(
                    matches!(outcome, Outcome::Pending(_)),
                    "seed {seed}, step {now}: {} fits and sleeps",
                    pod.name()
                );
                slept += 1;
            }
        }
    }
    assert!(slept > 100, "only {slept} waits were checked");
}
