//! The example policy `gpu-share`, built from its own crate.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};
use wasched_sandbox::{CompileLimits, Plugin};

use crate::guests;
use crate::scene::{self, Placement, Scene, annotated, offering, on, requesting};
use crate::support::{self, assert_contains, repository, wasched};

const GPU: &str = "example.com/gpu-milli";
const DEVICES: &str = "example.com/gpu-devices";
const EXAMPLE: &str = "examples/policies/gpu-share";

static COMPONENT: LazyLock<PathBuf> = LazyLock::new(|| guests::build(EXAMPLE));

fn policy(args: Value) -> Scene {
    static PLUGIN: LazyLock<Plugin> =
        LazyLock::new(|| scene::SANDBOX.load(&std::fs::read(&*COMPONENT).unwrap(), CompileLimits::default()).unwrap());
    Scene::new(PLUGIN.clone()).args(args)
}

fn best_fit() -> Scene {
    policy(json!({}))
}

/// Takes shapes of millicores and thousandths of a GPU, all equally common. Best fit has no say.
fn fragmentation_aware(shapes: &[(u32, u32)]) -> Scene {
    let workload: Vec<_> =
        shapes.iter().map(|(cpu, gpu)| json!({"milliCpu": cpu, "milliGpu": gpu, "weight": 3})).collect();
    policy(json!({"mode": "FragmentationAware", "workload": workload, "packing": 0}))
}

fn node(name: &str, gpus: u64) -> Value {
    offering(scene::node(name), GPU, 1000 * gpus)
}

fn pod(name: &str, milli: u64) -> Value {
    requesting(scene::pod(name), GPU, &milli.to_string())
}

fn resident(node: &str, devices: &str, milli: u64) -> Value {
    annotated(on(pod(&format!("{node}-{}-{milli}", devices.replace(',', "-")), milli), node), DEVICES, devices)
}

fn devices(placements: &[Placement]) -> Vec<&str> {
    placements.iter().map(|placement| placement.annotations.get(DEVICES).map_or("-", String::as_str)).collect()
}

#[test]
fn a_share_must_fit_one_device_however_much_the_node_has_in_all() {
    let cluster = best_fit().with([node("a", 2), resident("a", "0", 600), resident("a", "1", 700), node("b", 0)]);
    let answer = cluster.explain(pod("new", 401));
    assert_eq!(answer.reason("a"), "node(s) had too few GPUs with enough room");
    assert_eq!(answer.detail("a"), "the pod needs 1 x 401, and the GPUs have [400, 300] free");
    assert_eq!(answer.reason("b"), "node(s) had too few GPUs");
    assert_eq!(cluster.explain(pod("new", 400)).feasible(), ["a"]);
    assert_eq!(cluster.explain(scene::urgent(pod("new", 1000))).victims().len(), 1);
}

#[test]
fn best_fit_fills_the_fullest_device_and_gives_whole_ones_to_whole_requests() {
    let pods = [("p1", 500), ("p2", 700), ("p3", 300), ("p4", 2000), ("p5", 1000), ("p6", 500)]
        .map(|(name, milli)| pod(name, milli));
    assert_eq!(devices(&best_fit().with([node("a", 4)]).schedule(&pods)), ["0", "1", "1", "2,3", "-", "0"]);
}

#[test]
fn best_fit_prefers_the_node_that_is_left_with_least() {
    let cluster = policy(json!({"largestNode": {"cpus": 16, "gpus": 4}})).with([
        node("a", 4),
        node("b", 2),
        resident("b", "0", 1000),
    ]);
    // Half of the CPU is left on both, and three quarters or none of the GPU: 100 - 25 - 37.5 and 100 - 25.
    assert_eq!(cluster.explain(requesting(pod("new", 1000), "cpu", "8")).scores(), [("a", 37), ("b", 75)]);
}

#[test]
fn the_fragmentation_aware_mode_leaves_gaps_that_the_workload_can_use() {
    let nodes = [
        node("a", 1),
        resident("a", "0", 400),
        node("b", 1),
        resident("b", "0", 200),
        node("c", 1),
        resident("c", "0", 700),
    ];
    // For pods of 500, a gains a gap of 300, b keeps 500 usable, and c loses its gap of 300: 100 / (1 + e^(4 growth)).
    assert_eq!(
        fragmentation_aware(&[(0, 500)]).with(nodes).explain(pod("new", 300)).scores(),
        [("a", 23), ("b", 50), ("c", 76)]
    );

    let one_node = [node("a", 2), resident("a", "0", 400), resident("a", "1", 200)];
    assert_eq!(devices(&fragmentation_aware(&[(0, 500)]).with(one_node.clone()).schedule(&[pod("new", 300)])), ["1"]);
    assert_eq!(devices(&best_fit().with(one_node).schedule(&[pod("new", 300)])), ["0"]);
}

#[test]
fn among_equally_fragmented_nodes_an_empty_one_is_kept_for_last() {
    let workload = json!([{"milliCpu": 0, "milliGpu": 1000, "weight": 1}]);
    let cluster = policy(json!({"mode": "FragmentationAware", "workload": workload}));
    let cluster = cluster.with([node("a", 8), node("b", 8), resident("b", "0,1,2,3", 4000)]);
    // Leftovers are (1/8 + 7/8) / 2 and (1/8 + 3/8) / 2, of which a tenth counts as growth.
    assert_eq!(cluster.explain(pod("new", 1000)).scores(), [("a", 45), ("b", 47)]);
}

#[test]
fn a_pod_without_gpus_is_steered_away_from_the_cpu_that_idle_gpus_need() {
    let cluster =
        fragmentation_aware(&[(8000, 1000), (2000, 1000)]).with([node("a", 2), node("b", 1), resident("b", "0", 1000)]);
    let pod = requesting(scene::pod("new"), "cpu", "10");
    // On a, half of the workload could no longer use the two GPUs, which is a growth of 1.
    assert_eq!(cluster.explain(pod.clone()).scores(), [("a", 1), ("b", 50)]);
    assert_eq!(devices(&cluster.schedule(&[pod])), ["-"]);
}

#[test]
fn a_resident_without_a_usable_record_still_takes_room() {
    let unrecorded = on(pod("unrecorded", 600), "a");
    let odd = on(pod("odd", 1500), "c");
    let cluster = best_fit().with([node("a", 1), unrecorded, node("b", 1), resident("b", "7", 600), node("c", 4), odd]);
    assert_eq!(cluster.explain(pod("new", 400)).feasible(), ["a", "b"]);
    assert!(cluster.explain(pod("new", 401)).feasible().is_empty());
}

#[test]
fn a_request_between_whole_gpus_is_refused_with_its_reason() {
    let answer = best_fit().with([node("a", 4)]).explain(pod("new", 1500));
    assert_contains(answer.summary(), "the pod requests 1500 of example.com/gpu-milli");
}

#[test]
fn bad_arguments_are_refused_by_name() {
    for (args, field) in [
        (json!({"mode": "FragmentationAware"}), "workload"),
        (json!({"workload": [{"milliCpu": 1, "milliGpu": 1500, "weight": 1}]}), "workload[0].milliGpu"),
        (json!({"largestNode": {"cpus": 0, "gpus": 8}}), "largestNode.cpus"),
        (json!({"annotation": "devices"}), "annotation"),
    ] {
        assert_contains(&policy(args).refusal(), field);
    }
}

#[test]
fn no_sequence_of_bursts_and_restarts_overcommits_a_device_or_wastes_one() {
    const GPUS: [(&str, u64); 3] = [("a", 1), ("b", 4), ("c", 8)];
    let mut refused = 0;
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let mode =
            if seed % 2 == 0 { best_fit() } else { fragmentation_aware(&[(1000, 460), (2000, 1000), (0, 2000)]) };
        let mut residents: Vec<(Placement, u64)> = Vec::new();
        for round in 0..4 {
            let asks: Vec<u64> =
                (0..25).map(|_| if rng.u8(..4) == 0 { 1000 * rng.u64(1..=4) } else { rng.u64(1..1000) }).collect();
            let pods: Vec<_> =
                asks.iter().zip(0..).map(|(&milli, at)| pod(&format!("r{round}-{at:02}"), milli)).collect();
            let cluster = mode.clone().with(GPUS.map(|(name, gpus)| node(name, gpus)));
            let cluster = cluster.with(residents.iter().filter_map(|(placement, _)| placement.resident()));
            let (placed, pending): (Vec<_>, Vec<_>) =
                cluster.schedule(&pods).into_iter().zip(asks).partition(|(one, _)| one.node.is_some());
            residents.extend(placed);

            let mut free: BTreeMap<&str, Vec<u64>> = GPUS.map(|(name, gpus)| (name, vec![1000; gpus as usize])).into();
            for (placement, milli) in &residents {
                let devices: Vec<usize> =
                    placement.annotations[DEVICES].split(',').map(|index| index.parse().unwrap()).collect();
                assert_eq!(devices.len() as u64, milli.div_ceil(1000), "seed {seed}");
                for device in devices {
                    let free = &mut free.get_mut(placement.node.as_deref().unwrap()).unwrap()[device];
                    *free = free
                        .checked_sub(*milli.min(&1000))
                        .unwrap_or_else(|| panic!("seed {seed} overcommits a device"));
                }
            }
            for (_, milli) in &pending {
                let roomy = |free: &Vec<u64>| free.iter().filter(|&free| free >= milli.min(&1000)).count() as u64;
                assert!(
                    free.values().all(|free| roomy(free) < milli.div_ceil(1000)),
                    "seed {seed}: {milli} would have fitted"
                );
            }
            refused += pending.len();
            residents.retain(|_| rng.bool());
        }
    }
    assert!(refused > 50, "the GPUs must fill up: {refused} pods were refused");
}

#[test]
fn the_readmes_cluster_fits_once_shares_are_packed() {
    let mut command = wasched();
    command
        .current_dir(repository().join(EXAMPLE))
        .args(["schedule", "-f", "cluster.yaml", "--config", "scheduler.yaml", "--plugin"])
        .arg(&*COMPONENT);
    assert_eq!(support::json(&mut command)["summary"]["placed"], 7);
}
