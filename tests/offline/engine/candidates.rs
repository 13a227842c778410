//! A policy's candidate: which pods it decides for, what happens when it fails, and how it is compared for the rest.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Effect, Object};
use wasched_engine::{Candidate, Options, Outcome, Policy, PolicySet, Scheduler, Share};

use super::workers::{decide, in_worker, not_waiting};
use super::{cluster, node_of, object, pending, puppet, scheduler, sized};
use crate::scene::{NAMESPACE, annotated, controlled_by, labelled, node};

fn require(disk: &str) -> Value {
    json!({"filter": {"require": ["disk", disk]}})
}

fn disks() -> Cluster {
    cluster(["hdd", "ssd"].map(|disk| labelled(node(disk), "disk", disk)))
}

fn pair(stable: Policy, candidate: Policy, percent: u8) -> PolicySet {
    let stable = Arc::new(stable);
    let policy = Arc::new(Policy { is_candidate: true, ..candidate });
    let candidates = vec![Candidate { stable: stable.clone(), policy, share: Share(percent) }];
    PolicySet { policies: vec![stable], candidates, awaited: Vec::new() }
}

fn with_candidate(stable: Value, candidate: Value, percent: u8) -> Scheduler {
    let mut scheduler = scheduler([], Options::default());
    scheduler.set_policies(pair(puppet(stable), puppet(candidate), percent));
    scheduler
}

/// A pod of a Deployment, in the ReplicaSet with this hash.
fn replica(deployment: &str, hash: &str, name: &str) -> Object {
    let pod = labelled(sized(name, 1, 0), "pod-template-hash", hash);
    let owner = format!("{deployment}-{hash}");
    object(controlled_by(pod, "apps/v1", "ReplicaSet", &owner))
}

#[test]
fn replicas_stay_together_and_a_larger_share_only_adds_workloads() {
    let mut cluster = disks();
    let mut earlier = BTreeSet::new();
    for (percent, least, most) in [(0, 0, 0), (10, 25, 55), (50, 170, 230), (100, 400, 400)] {
        let mut scheduler = with_candidate(require("hdd"), require("ssd"), percent);
        let mut moved = BTreeSet::new();
        for number in 0..400 {
            let deployment = format!("app-{number}");
            let replicas = [replica(&deployment, "5d4", "a"), replica(&deployment, "77f", "b")];
            let [first, second] = replicas.map(|pod| node_of(&scheduler.decide(&mut cluster, &pod, 0)).to_owned());
            assert_eq!(first, second, "{deployment} at {percent}%");
            moved.extend((first == "ssd").then_some(number));
        }
        assert!((least..=most).contains(&moved.len()), "{} of 400 at {percent}%", moved.len());
        assert!(moved.is_superset(&earlier));
        earlier = moved;
    }
}

/// An upgrade in the middle of a rollout must not move workloads from one version to the other.
#[test]
fn a_workloads_place_among_the_hundred_is_fixed() {
    let first_share = |pod: Object| (0..=100).find(|&percent| Share(percent).holds("rule", &pod)).unwrap();
    assert_eq!(
        [replica("web", "5d4", "a"), replica("db", "5d4", "a"), object(sized("lone", 1, 0))].map(first_share),
        [93, 98, 77]
    );
}

#[test]
fn where_any_hook_of_a_candidate_fails_the_whole_decision_is_the_stable_versions() {
    let annotate = |version: &str| json!({"annotate": [format!("puppet.{NAMESPACE}.tenant.wasched.io/by"), version]});
    let stable = json!({"filter": {"require": ["zone", "old"]}, "reserve": annotate("stable")});
    let mut cluster =
        cluster([("a", "old"), ("b", "new"), ("c", "new")].map(|(name, zone)| labelled(node(name), "zone", zone)));
    for failing in [None, Some("filter"), Some("score"), Some("reserve")] {
        let mut candidate = json!({"filter": {"require": ["zone", "new"]}, "reserve": annotate("candidate")});
        failing.into_iter().for_each(|hook| candidate[hook] = "panic".into());
        let pod = object(sized("p", 1, 0));
        let in_process = with_candidate(stable.clone(), candidate.clone(), 100).decide(&mut cluster, &pod, 0);
        let mut consulting = not_waiting([]);
        consulting.set_policies(pair(in_worker(stable.clone(), NAMESPACE), in_worker(candidate, NAMESPACE), 100));
        for decision in [in_process, decide(&mut consulting, &mut cluster, &pod, |_| {}).0] {
            let Outcome::Placed(placement) = &decision.outcome else { panic!("{failing:?}: {decision:?}") };
            let [Effect::AnnotatePod { value, .. }] = &placement.effects[..] else { panic!("{placement:?}") };
            assert_eq!(value, if failing.is_some() { "stable" } else { "candidate" });
            assert_eq!(placement.node == "a", failing.is_some());
            assert_eq!(placement.policies[0].is_candidate, failing.is_none());
            assert_eq!(decision.by_candidates.len(), usize::from(failing.is_none()));
            let failed = Vec::from_iter(decision.failures.iter().map(|failure| failure.hook.name()));
            assert_eq!(failed, Vec::from_iter(failing));
        }
    }
}

#[test]
fn failing_in_comparisons_does_not_take_a_candidate_from_its_own_share() {
    let mut scheduler = scheduler([], Options { live: true, ..Options::default() });
    let mut obedient = require("ssd");
    obedient["obeyPod"] = true.into();
    scheduler.set_policies(pair(puppet(require("hdd")), puppet(obedient), 50));
    let mut cluster = disks();
    let pods = (0..20).map(|number| sized(&format!("p{number}"), 1, 0));
    let (inside, outside): (Vec<_>, Vec<_>) = pods.partition(|pod| Share(50).holds("puppet", &object(pod.clone())));
    let failing = outside.into_iter().map(|pod| object(annotated(pod, "puppet/filter", r#""panic""#)));
    let failures = Vec::from_iter(failing.flat_map(|pod| scheduler.decide(&mut cluster, &pod, 0).failures));
    assert!(failures.last().unwrap().resting);
    assert_eq!(node_of(&scheduler.decide(&mut cluster, &object(inside[0].clone()), 0)), "ssd");
}

#[test]
fn a_candidate_that_refuses_every_node_is_not_overruled() {
    let decision =
        with_candidate(require("hdd"), require("nvme"), 100).decide(&mut disks(), &object(sized("p", 1, 0)), 0);
    assert!(pending(decision).message.starts_with("0/2 nodes are available: 2 node(s) lacked the label"));
}

#[test]
fn outside_its_share_a_candidate_is_compared_in_place_of_the_stable_version_and_changes_nothing() {
    let prefer = |disk| json!({"score": {"require": ["disk", disk]}});
    // The pod's node, whether the candidate was compared, and what it would have done if that is something else.
    for (stable, candidate, node, is_compared, instead) in [
        (require("hdd"), require("hdd"), Some("hdd"), true, None),
        (require("hdd"), require("ssd"), Some("hdd"), true, Some(Some("ssd"))),
        (require("hdd"), require("nvme"), Some("hdd"), true, Some(None)),
        (require("hdd"), prefer("ssd"), Some("hdd"), true, Some(Some("ssd"))),
        (require("hdd"), json!({}), Some("hdd"), true, None),
        (require("nvme"), require("ssd"), None, true, Some(Some("ssd"))),
        (require("nvme"), require("tape"), None, true, None),
        (require("hdd"), json!({"filter": "panic"}), Some("hdd"), false, None),
    ] {
        let pod = object(sized("p", 1, 0));
        let mut consulting = not_waiting([]);
        consulting.set_policies(pair(in_worker(stable.clone(), NAMESPACE), in_worker(candidate.clone(), NAMESPACE), 0));
        let in_process = with_candidate(stable.clone(), candidate.clone(), 0).decide(&mut disks(), &pod, 0);
        for decision in [in_process, decide(&mut consulting, &mut disks(), &pod, |_| {}).0] {
            let case = format!("{stable} against {candidate}");
            assert_eq!(decision.outcome.node(), node, "{case}");
            assert_eq!(
                [decision.compared.len(), decision.failures.len()],
                [is_compared, !is_compared].map(usize::from),
                "{case}"
            );
            assert_eq!(decision.shadows.first().map(|note| note.instead.as_deref()), instead, "{case}");
        }
    }
}

#[test]
fn the_extenders_steps_follow_the_share_and_fall_back_too() {
    let mut cluster = disks();
    let rows = cluster.rows().to_vec();
    let pod = object(sized("p", 1, 0));
    for (candidate, percent, passing) in
        [(require("ssd"), 0, 0), (require("ssd"), 100, 1), (json!({"filter": "panic"}), 100, 0)]
    {
        let verdicts =
            with_candidate(require("hdd"), candidate, percent).filter(&mut cluster, &pod, &rows, 0).outcome.unwrap();
        assert_eq!(Vec::from_iter(verdicts.rejections.iter().map(Option::is_none)), [passing == 0, passing == 1]);
    }
}
