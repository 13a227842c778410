//! Random bursts of pods, against a model of the disks that shares no logic with the plugin.
//!
//! Between bursts the scheduler is rebuilt from the objects, and provisioners and node agents make part of their
//! progress, so that published figures are stale in every way that the accounting is meant to cover.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::scene::{annotated, on};

const NODES: [&str; 4] = ["a", "b", "c", "d"];
/// One class per pool.
const CLASSES: [&str; 4] = ["lvm-a", "lvm-b", "lvm-thin", "topo"];
/// That of `lvm-thin`.
const MULTIPLIER: u64 = 2;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Placed,
    Selected,
    /// It has a PersistentVolume. TopoLVM has taken the space by now, and may not have said so.
    Bound,
    /// The node's figure shows it, unless that is stuck. Its PersistentVolume does not say so yet.
    Published,
    Settled,
}

struct Volume {
    name: String,
    class: &'static str,
    size: u64,
    node: &'static str,
    stage: Stage,
    has_pod: bool,
}

struct World {
    sizes: BTreeMap<(&'static str, &'static str), u64>,
    volumes: Vec<Volume>,
}

impl World {
    fn taken(&self, node: &str, class: &str, from: Stage) -> u64 {
        let volumes = self.volumes.iter().filter(|volume| volume.node == node && volume.class == class);
        volumes.filter(|volume| volume.stage >= from).map(|volume| volume.size).sum()
    }

    /// Negative if the pool is overcommitted.
    fn left(&self, node: &'static str, class: &'static str) -> i64 {
        let limit = self.sizes[&(node, class)] * if class == "lvm-thin" { MULTIPLIER } else { 1 };
        limit as i64 - self.taken(node, class, Stage::Placed) as i64
    }

    fn node(&self, name: &'static str) -> Value {
        let size = |class| self.sizes[&(name, class)];
        let published = |class| size(class) - self.taken(name, class, Stage::Published);
        // The agent of `lvm-b` never lowers its figure, which leaves only the total to go by.
        let labels = [
            ("lvm-a", published("lvm-a")),
            ("lvm-b", size("lvm-b")),
            ("total/lvm-b", size("lvm-b")),
            ("lvm-a/thin", size("lvm-thin")),
            ("lvm-a/thin-total", size("lvm-thin")),
        ];
        annotated(node(name, &labels), TOPOLVM_FREE, (published("topo") << 30).to_string())
    }

    fn scene(&self) -> Scene {
        let mut objects: Vec<Value> = NODES.map(|name| self.node(name)).into();
        for Volume { name, class, size, node, stage, has_pod } in &self.volumes {
            let claim = claim(name, class, *size);
            objects.extend(match (stage, *class) {
                (Stage::Placed, _) => vec![claim],
                (Stage::Selected, _) => vec![selected(claim, node)],
                (Stage::Settled, "topo") => provisioned(claim, node, 3600).into(),
                (_, "topo") => provisioned(claim, node, 3).into(),
                (Stage::Settled, _) => mounted(claim, node).into(),
                _ => bound(selected(claim, node)).into(),
            });
            objects.extend(has_pod.then(|| on(pod(&format!("user-{name}"), &[name]), node)));
        }
        cluster(objects)
    }

    /// Returns how many pods were placed, and how many were not.
    fn burst(&mut self, round: usize, rng: &mut Rng) -> (usize, usize) {
        let mut claims = |pod: usize| -> Vec<(String, &'static str, u64)> {
            (0..rng.usize(1..=3))
                .map(|at| (format!("r{round}-{pod:02}-{at}"), CLASSES[rng.usize(..4)], rng.u64(1..=40)))
                .collect()
        };
        let wanted: Vec<_> = (0..25).map(&mut claims).collect();
        let pod = |claims: &Vec<(String, _, _)>| {
            pod(&claims[0].0, &claims.iter().map(|claim| claim.0.as_str()).collect::<Vec<_>>())
        };
        let scene = self.scene().with(wanted.iter().flatten().map(|(name, class, size)| claim(name, class, *size)));
        let placements = scene.schedule(&wanted.iter().map(pod).collect::<Vec<_>>());

        let mut refused = Vec::new();
        for (placement, claims) in placements.iter().zip(&wanted) {
            let Some(node) = NODES.into_iter().find(|&node| placement.node.as_deref() == Some(node)) else {
                refused.push(claims);
                continue;
            };
            for (name, class, size) in claims.iter().cloned() {
                self.volumes.push(Volume { name, class, size, node, stage: Stage::Placed, has_pod: true });
                assert!(self.left(node, class) >= 0, "{class} is overcommitted on {node}");
            }
        }
        // A volume that is being handed over may count twice. Beyond that, no pod may be refused room that exists.
        let in_hand_over =
            |node, class| self.taken(node, class, Stage::Published) - self.taken(node, class, Stage::Settled);
        for (claims, node) in refused.iter().flat_map(|claims| NODES.map(|node| (claims, node))) {
            let demand = |class| claims.iter().filter(|claim| claim.1 == class).map(|claim| claim.2).sum::<u64>();
            let lacks = |class| {
                demand(class) > 0 && (demand(class) + in_hand_over(node, class)) as i64 > self.left(node, class)
            };
            assert!(CLASSES.into_iter().any(lacks), "{claims:?} would have fitted {node}");
        }
        (wanted.len() - refused.len(), refused.len())
    }

    fn make_progress(&mut self, rng: &mut Rng) {
        for volume in &mut self.volumes {
            let stage =
                [Stage::Placed, Stage::Selected, Stage::Bound, Stage::Published, Stage::Settled][rng.usize(..5)];
            if stage > volume.stage {
                volume.stage = stage;
            }
            volume.has_pod &= volume.stage == Stage::Placed || rng.u8(..4) > 0;
        }
        self.volumes.retain(|volume| volume.has_pod || rng.bool());
    }
}

#[test]
fn no_sequence_of_bursts_and_restarts_overcommits_a_pool_or_wastes_room() {
    let mut placed = 0;
    let mut refused = 0;
    for seed in 0..8 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let pools = NODES.into_iter().flat_map(|node| CLASSES.map(|class| (node, class)));
        let mut world = World { sizes: pools.map(|pool| (pool, rng.u64(20..=200))).collect(), volumes: Vec::new() };
        for round in 0..5 {
            let outcome = world.burst(round, &mut rng);
            (placed, refused) = (placed + outcome.0, refused + outcome.1);
            world.make_progress(&mut rng);
        }
    }
    assert!(placed > 200 && refused > 200, "the pools must fill up: {placed} placed, {refused} refused");
}
