//! Reuse changes no decision, and does save calls.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_engine::{Decision, HookStats, Options, Outcome, PolicySet, Scheduler};
use wasched_sandbox::Hook;

use super::{cluster, object, puppet, random, scheduler, sized, tenant};
use crate::scene::{labelled, node};

/// A cluster under random change.
pub struct World {
    pub rng: Rng,
    pub cluster: Cluster,
    kinds: BTreeSet<String>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut world = Self { rng: Rng::with_seed(seed), cluster: Cluster::default(), kinds: BTreeSet::new() };
        world.apply(object(random::storage_class()));
        for index in 0..12 {
            let node = random::node(&mut world.rng, &format!("n{index}"));
            let other = random::other(&mut world.rng);
            world.apply(object(node));
            world.apply(object(other));
        }
        world
    }

    pub fn apply(&mut self, object: Object) {
        self.kinds.insert(object.kind().to_owned());
        self.cluster.apply(object);
    }

    pub fn change(&mut self) {
        let rng = &mut self.rng;
        let name = format!("r{}", self.cluster.objects(kind::POD).count() % 7);
        let some_pod = rng.choice(self.cluster.objects(kind::POD).cloned().collect::<Vec<_>>());
        let node = random::node_name(rng);
        let new = match (rng.u8(..40), some_pod) {
            (0, _) => return drop(self.cluster.remove(kind::NODE, &Key::new("", &node))),
            (1..6, _) => object(random::node(rng, &node)),
            (6..16, Some(pod)) => return drop(self.cluster.remove(kind::POD, pod.key())),
            (16..18, Some(pod)) => {
                pod.with_field(&["metadata", "deletionTimestamp"], json!("2025-01-01T00:00:00Z")).unwrap()
            }
            (18..20, Some(pod)) => pod.with_field(&["metadata", "labels", "app"], json!("web")).unwrap(),
            (20, Some(pod)) => pod.with_field(&["status", "phase"], json!("Succeeded")).unwrap(),
            (21..23, _) => {
                object(random::pod(rng, &name)).with_field(&["status", "nominatedNodeName"], json!(node)).unwrap()
            }
            (23..27, _) => object(random::pod(rng, &name)).on_node(Some(&node)),
            (27..30, _) => {
                let other = object(random::other(rng));
                return drop(self.cluster.remove(other.kind(), other.key()));
            }
            _ => object(random::other(rng)),
        };
        self.apply(new);
    }

    /// The same objects, in a cluster that has no history: no caches, no journal, and other slots.
    pub fn rebuilt(&self) -> Cluster {
        let mut cluster = Cluster::default();
        for object in
            self.kinds.iter().map(String::as_str).chain([kind::POD]).flat_map(|kind| self.cluster.objects(kind))
        {
            cluster.apply(object.clone());
        }
        cluster
    }
}

pub fn gist(decision: &Decision) -> String {
    assert!(decision.failures.is_empty(), "{}", decision.failures[0]);
    match &decision.outcome {
        Outcome::Placed(placed) => format!("{} of {}, {:?}", placed.node, placed.feasible, placed.effects),
        Outcome::Pending(pending) => format!("{}, {:?}", pending.message, super::eviction(pending)),
    }
}

fn totals(scheduler: &Scheduler) -> [u64; 3] {
    let sum = |count: fn(HookStats) -> u64| scheduler.stats().map(|(.., stats)| count(stats)).sum();
    [sum(|stats| stats.calls - stats.checking_calls), sum(|stats| stats.partial_calls), sum(|stats| stats.reused)]
}

#[test]
fn decisions_are_the_same_with_reuse_as_without_it_on_a_cluster_without_history() {
    let mut placed = 0;
    let mut partial = 0;
    for seed in 0..8 {
        let mut world = World::new(seed);
        let [mut reusing, mut fresh] = [true, false].map(|reuse| scheduler([], Options { seed, reuse, live: false }));
        let mut policies = Vec::new();
        for now in 0..100 {
            if now % 20 == 0 {
                // The oldest gives way to another version, and the others stay as they are.
                let policy = puppet(random::survey(&mut world.rng));
                policies.push(Arc::new(policy));
                policies.drain(..policies.len().saturating_sub(2));
                let set = PolicySet { policies: policies.clone(), ..PolicySet::default() };
                reusing.set_policies(set.clone());
                fresh.set_policies(set);
            }
            (0..world.rng.u8(..3)).for_each(|_| world.change());
            let pod = object(random::pod(&mut world.rng, &format!("p{now}")));
            let mut rebuilt = world.rebuilt();
            let cluster = &mut world.cluster;
            let context = format!("seed {seed}, step {now}");
            // The two give their nodes different rows.
            let rows = cluster.rows().clone();
            let rebuilt_rows = rebuilt.rows().clone();
            assert_eq!(
                reusing.filter(cluster, &pod, &rows, now).outcome.map(|found| found.rejections),
                fresh.filter(&mut rebuilt, &pod, &rebuilt_rows, now).outcome.map(|found| found.rejections),
                "{context}"
            );
            let decision = reusing.decide(cluster, &pod, now);
            assert_eq!(gist(&decision), gist(&fresh.decide(&mut rebuilt, &pod, now)), "{context}");
            assert!(decision.broken_promises.is_empty(), "{context}: {}", decision.broken_promises[0]);
            let positions: Vec<usize> = (0..rows.len()).filter(|_| world.rng.u8(..8) > 0).collect();
            let scores = [(&mut reusing, cluster), (&mut fresh, &mut rebuilt)].map(|(one, cluster)| {
                let some = Vec::from_iter(positions.iter().map(|&position| cluster.rows()[position]));
                one.score(cluster, &pod, &some, now).outcome.unwrap()
            });
            assert_eq!(scores[0], scores[1], "{context}");
            if let Outcome::Placed(placement) = &decision.outcome {
                placement.commit(&mut world.cluster, &pod).unwrap();
                placed += 1;
            }
        }
        partial += totals(&reusing)[1];
        assert_eq!(totals(&fresh)[1..], [0, 0]);
    }
    assert!(
        (200..750).contains(&placed) && partial > 500,
        "the sequences must exercise both: {placed} placed, {partial} partial calls"
    );
}

#[test]
fn after_one_replica_the_next_costs_only_calls_about_the_node_that_changed() {
    let mut cluster = cluster((0..20).map(|index| node(&format!("n{index}"))));
    let mut scheduler = scheduler([tenant(puppet(json!({})), "t1")], Options::default());
    let mut place = |cluster: &mut Cluster, name: &str| {
        let pod = object(sized(name, 1, 0));
        let before = totals(&scheduler);
        let Outcome::Placed(placement) = scheduler.decide(cluster, &pod, 0).outcome else { panic!("{name} must fit") };
        placement.commit(cluster, &pod).unwrap();
        let asked = scheduler
            .stats()
            .filter(|(.., stats)| stats.partial_calls > 0)
            .map(|(policy, hook, _)| (policy.name.clone(), hook));
        (totals(&scheduler)[0] - before[0], totals(&scheduler)[1] - before[1], asked.collect::<Vec<_>>())
    };
    place(&mut cluster, "first");
    cluster.apply(object(labelled(node("n3"), "unread", "label")));
    let (calls, partial, asked) = place(&mut cluster, "second");
    assert_eq!((calls, partial), (3, 3));
    let expected = [
        ("NodeResourcesFit", Hook::Filter),
        ("NodeResourcesFit", Hook::Score),
        ("NodeResourcesBalancedAllocation", Hook::Score),
    ];
    assert_eq!(asked, expected.map(|(name, hook)| (name.to_owned(), hook)));
}

#[test]
fn a_node_that_comes_costs_each_plugin_one_row_and_one_that_goes_costs_none() {
    let mut cluster = cluster((0..20).map(|index| node(&format!("n{index}"))));
    let mut scheduler = scheduler([puppet(json!({"filter": {"avoid": "licence"}}))], Options::default());
    let pod = object(sized("p", 1, 0));
    // By plugin and hook, the rows of the calls that were made, less those that only checked a promise.
    let mut rows_asked = |cluster: &mut Cluster| {
        let before: Vec<HookStats> = scheduler.stats().map(|(.., stats)| stats).collect();
        super::node_of(&scheduler.decide(cluster, &pod, 0));
        let rows = scheduler.stats().zip(before).map(|((policy, hook, after), before)| {
            let checked = (after.checking_calls - before.checking_calls) * cluster.node_count() as u64;
            (format!("{}.{hook}", policy.name), after.rows - before.rows - checked)
        });
        // An image is worth more the more nodes hold it, so that plugin does have to read all of them.
        Vec::from_iter(rows.filter(|(name, rows)| *rows > 0 && name != "ImageLocality.score"))
    };
    rows_asked(&mut cluster);
    cluster.apply(object(node("first-by-name")));
    let asked = rows_asked(&mut cluster);
    assert!(asked.len() > 5 && asked.iter().all(|(_, rows)| *rows == 1), "{asked:?}");
    cluster.remove(kind::NODE, &Key::new("", "n3"));
    assert_eq!(rows_asked(&mut cluster), []);
}

#[test]
fn a_tenant_that_reads_hundreds_of_labels_does_not_change_what_another_pays() {
    let mut cluster = cluster((0..200).map(|index| labelled(node(&format!("n{index}")), "label-0", "value")));
    let modest = tenant(puppet(json!({"filter": {"readLabels": 3}})), "t1");
    let mut greedy = tenant(puppet(json!({"filter": {"readLabels": 520}})), "t2");
    greedy.setup.budget.fuel = 1_000_000_000;
    let mut scheduler = scheduler([modest, greedy], Options { reuse: false, ..Options::default() });
    let mut fuel_so_far = |namespace: &str| {
        let mut pod = sized("p", 1, 0);
        pod["metadata"]["namespace"] = namespace.into();
        super::node_of(&scheduler.decide(&mut cluster, &object(pod), 0));
        scheduler.stats().find(|(policy, hook, _)| policy.name == "t1/puppet" && *hook == Hook::Filter).unwrap().2.fuel
    };
    let totals = ["t1", "t1", "t2", "t1"].map(&mut fuel_so_far);
    assert_eq!(totals, [1, 2, 2, 3].map(|calls| calls * totals[0]));
    assert!(totals[0] > 0);
}

/// In a cluster of this size, calls about a few rows go to a copy of the code once there have been 64.
#[test]
fn calls_about_a_few_of_many_nodes_answer_as_whole_calls_do() {
    let mut rng = Rng::with_seed(1);
    let mut cluster = cluster((0..1100).map(|index| random::node(&mut rng, &format!("n{index}"))));
    let [mut reusing, mut fresh] = [true, false].map(|reuse| scheduler([], Options { reuse, ..Options::default() }));
    for index in 0..70 {
        let pod = object(sized(&format!("p{index}"), 1, 0));
        let rows = cluster.rows().clone();
        assert_eq!(
            reusing.score(&mut cluster, &pod, &rows, 0).outcome.unwrap(),
            fresh.score(&mut cluster, &pod, &rows, 0).outcome.unwrap()
        );
        cluster.apply(pod.on_node(Some(&random::node_name(&mut rng))));
    }
    assert_eq!(totals(&reusing)[1], 69 * 3);
}

/// A pod with some of three labels and one of its own, and perhaps a term that goes by one of the three.
fn opinionated(rng: &mut Rng, name: &str) -> Object {
    let mut pod = labelled(sized(name, 0, 0), "own", name);
    for key in ["a", "b", "c"] {
        if rng.bool() {
            pod = labelled(pod, key, &rng.u8(..2).to_string());
        }
    }
    let key = rng.choice(["a", "b", "c"]);
    let operator = rng.choice(["In", "NotIn", "Exists", "DoesNotExist"]).unwrap();
    let values = Vec::from_iter(operator.ends_with("In").then_some("1"));
    let selector = json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
    let term = json!({"labelSelector": selector, "topologyKey": random::HOSTNAME});
    pod["spec"]["affinity"]["podAntiAffinity"] = match rng.u8(..8) {
        0 => json!({"requiredDuringSchedulingIgnoredDuringExecution": [term]}),
        1 => json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 9, "podAffinityTerm": term}]}),
        _ => json!({}),
    };
    object(pod)
}

#[test]
fn pods_share_answers_about_residents_terms_only_while_they_agree_on_the_labels_that_those_go_by() {
    let names = ["n0", "n1", "n2", "n3"];
    let mut cluster = cluster(names.map(|name| labelled(node(name), random::HOSTNAME, name)));
    let [mut reusing, mut fresh] = [true, false].map(|reuse| scheduler([], Options { reuse, ..Options::default() }));
    let mut rng = Rng::with_seed(1);
    let rows = cluster.rows().clone();
    let mut refused = 0;
    for step in 0..400 {
        let resident = format!("r{}", rng.u8(..5));
        cluster.apply(opinionated(&mut rng, &resident).on_node(rng.choice(names)));
        let pod = opinionated(&mut rng, &format!("p{step}"));
        let [kept, expected] = [&mut reusing, &mut fresh].map(|one| {
            (
                one.filter(&mut cluster, &pod, &rows, 0).outcome.unwrap().rejections,
                one.score(&mut cluster, &pod, &rows, 0).outcome.unwrap(),
            )
        });
        assert_eq!(kept, expected, "step {step}");
        refused += expected.0.iter().flatten().count();
    }
    let of_affinity = reusing.stats().filter(|(policy, ..)| policy.name == "InterPodAffinity");
    let reused: u64 = of_affinity.map(|(.., stats)| stats.reused).sum();
    // Scoring filters again, which accounts for 400.
    assert!(refused > 100 && reused > 700, "{refused} nodes were refused, and {reused} answers reused");
}
