//! Long random sequences under the default profile, checked on plain JSON by code that shares nothing with the plugins.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::Value;
use wasched_cluster::{Effect, kind};
use wasched_engine::{Options, Outcome};

use super::{cluster, object, random, scheduler};
use crate::pending::place_pending;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Default)]
struct Ledger {
    nodes: BTreeMap<String, Value>,
    /// By name, each with its node.
    pods: BTreeMap<String, (Value, String)>,
    claims: BTreeMap<String, Value>,
    volumes: BTreeMap<String, Value>,
    /// The volume of each claim.
    bindings: BTreeMap<String, String>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("")
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Millicores, gibibytes or a count, which is all that the generator writes.
fn amount(resource: &str, value: &Value) -> u64 {
    let number: u64 = text(value).trim_end_matches(char::is_alphabetic).parse().unwrap();
    if resource == "cpu" && !text(value).ends_with('m') { 1000 * number } else { number }
}

fn claim_of(pod: &Value) -> &Value {
    &pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"]
}

/// Whether a term or constraint of `owner` selects `other`.
fn selects(owner: &Value, term: &Value, other: &Value) -> bool {
    owner["metadata"]["namespace"] == other["metadata"]["namespace"]
        && term["labelSelector"]["matchLabels"]["app"] == other["metadata"]["labels"]["app"]
}

impl Ledger {
    fn label(&self, node: &str, key: &Value) -> Option<&str> {
        self.nodes[node]["metadata"]["labels"][text(key)].as_str()
    }

    /// The pods in the same topology domain as `node`.
    fn near<'a>(&'a self, node: &'a str, key: &'a Value) -> impl Iterator<Item = &'a Value> {
        let domain = self.label(node, key);
        self.pods
            .values()
            .filter(move |(_, other)| domain.is_some() && self.label(other, key) == domain)
            .map(|(pod, _)| pod)
    }

    /// The hard constraints that placing `pod` on `name` would break.
    fn broken(&self, pod: &Value, name: &str) -> Vec<&'static str> {
        let node = &self.nodes[name];
        let spec = &pod["spec"];
        let hostname = &random::HOSTNAME.into();
        let zone = &"zone".into();
        let together = || self.near(name, hostname).chain([pod]);
        let overfills = |resource: &str| {
            let request = |pod: &Value| match resource {
                "pods" => 1,
                _ => amount(resource, &pod["spec"]["containers"][0]["resources"]["requests"][resource]),
            };
            together().map(request).sum::<u64>() > amount(resource, &node["status"]["allocatable"][resource])
        };
        let terms = |pod: &'_ Value, kind: &str| items(&pod["spec"]["affinity"][kind][REQUIRED]).to_vec();
        let any_near = |term: &Value| self.near(name, &term["topologyKey"]).any(|other| selects(pod, term, other));
        let repelled = self.pods.values().any(|(other, at)| {
            let shares = |term: &Value| {
                self.label(at, &term["topologyKey"])
                    .is_some_and(|one| Some(one) == self.label(name, &term["topologyKey"]))
            };
            terms(other, "podAntiAffinity").iter().any(|term| selects(other, term, pod) && shares(term))
        });
        let lonely = |term: &Value| {
            let placed = |(other, at): &(Value, String)| {
                selects(pod, term, other) && self.label(at, &term["topologyKey"]).is_some()
            };
            let is_first = selects(pod, term, pod) && !self.pods.values().any(placed);
            self.label(name, &term["topologyKey"]).is_none() || !(any_near(term) || is_first)
        };
        let skewed = |constraint: &Value| {
            let count = |node: &str| self.near(node, zone).filter(|other| selects(pod, constraint, other)).count();
            let least = self.nodes.keys().filter(|node| self.label(node, zone).is_some()).map(|node| count(node)).min();
            constraint["whenUnsatisfiable"] == "DoNotSchedule"
                && (self.label(name, zone).is_none() || Some(count(name)) > least)
        };
        let claim = claim_of(pod).as_str();
        let unreachable = |claim: &str| {
            let volume = self.bindings.get(claim).filter(|_| pod["metadata"]["namespace"] == "t1");
            volume.is_none_or(|volume| {
                self.volumes[volume]["metadata"]["labels"]["zone"].as_str() != self.label(name, zone)
            })
        };
        let taken = |claim: &str| {
            self.claims[claim]["spec"]["accessModes"][0] == "ReadWriteOncePod"
                && self.pods.values().any(|(other, _)| claim_of(other) == claim)
        };
        let checks = [
            ("room", ["cpu", "memory", "pods"].into_iter().any(overfills)),
            ("cordon", node["spec"]["unschedulable"] == true),
            ("taint", node["spec"]["taints"][0]["effect"] == "NoSchedule" && spec["tolerations"].is_null()),
            (
                "selector",
                spec["nodeSelector"]["zone"].as_str().is_some_and(|wanted| self.label(name, zone) != Some(wanted)),
            ),
            ("port", together().filter(|pod| !pod["spec"]["containers"][0]["ports"].is_null()).count() > 1),
            ("anti-affinity", repelled || terms(pod, "podAntiAffinity").iter().any(any_near)),
            ("affinity", terms(pod, "podAffinity").iter().any(lonely)),
            ("spread", items(&spec["topologySpreadConstraints"]).iter().any(skewed)),
            ("volume", claim.is_some_and(|claim| unreachable(claim) || taken(claim))),
        ];
        checks.into_iter().filter_map(|(name, broken)| broken.then_some(name)).collect()
    }
}

#[test]
fn no_node_is_overfilled_no_hard_constraint_broken_and_no_pod_refused_without_cause() {
    let mut placed = 0;
    let mut evicted = 0;
    let mut obstacles = BTreeMap::<_, u32>::new();
    for seed in 0..6 {
        let mut rng = Rng::with_seed(seed);
        let named = |object: Value| (text(&object["metadata"]["name"]).to_owned(), object);
        let mut ledger = Ledger {
            nodes: (0..12).map(|index| named(random::node(&mut rng, &format!("n{index}")))).collect(),
            claims: (0..6).map(|number| named(random::claim(&mut rng, number))).collect(),
            volumes: (0..4).map(|number| named(random::volume(&mut rng, number))).collect(),
            ..Ledger::default()
        };
        let objects = ledger.nodes.values().chain(ledger.claims.values()).chain(ledger.volumes.values());
        let mut cluster = cluster(objects.cloned().chain([random::storage_class()]));
        let mut scheduler = scheduler([], Options { seed, ..Options::default() });
        for step in 0..400 {
            let (name, pod) = named(random::pod(&mut rng, &format!("p{step}")));
            cluster.apply(object(pod.clone()));
            let settled = place_pending(&mut scheduler, &mut cluster, 0).remove(0);
            for victim in &settled.victims {
                let (victim, _) = ledger.pods.remove(victim.name()).unwrap();
                assert!(victim["spec"]["priority"].as_i64() < pod["spec"]["priority"].as_i64());
                evicted += 1;
            }
            if let Outcome::Placed(placement) = settled.decision.outcome {
                for effect in placement.effects {
                    let Effect::BindVolume { claim, volume } = effect else { panic!("unexpected {effect:?}") };
                    let clash = |(other, its): (&String, &String)| (**other == *claim.name) != (*its == volume);
                    assert!(
                        !ledger.bindings.iter().any(clash),
                        "seed {seed}, step {step}: {volume} or {claim} is given twice"
                    );
                    ledger.bindings.insert(claim.name.to_string(), volume);
                }
                assert_eq!(ledger.broken(&pod, &placement.node), [""; 0], "seed {seed}, step {step}");
                ledger.pods.insert(name, (pod, placement.node));
                placed += 1;
            } else {
                assert!(settled.victims.is_empty(), "seed {seed}, step {step}: pods were evicted in vain");
                for node in ledger.nodes.keys() {
                    let broken = ledger.broken(&pod, node);
                    assert!(!broken.is_empty(), "seed {seed}, step {step}: {node} could have taken the pod");
                    broken.into_iter().for_each(|rule| *obstacles.entry(rule).or_default() += 1);
                }
                cluster.remove(kind::POD, settled.pod.key());
            }
            if let Some(name) = rng.choice(ledger.pods.keys().cloned().collect::<Vec<_>>()).filter(|_| rng.bool()) {
                cluster.remove(kind::POD, object(ledger.pods.remove(&name).unwrap().0).key());
            }
        }
    }
    assert!(placed > 1000 && evicted > 50 && obstacles.len() == 9, "{placed} placed, {evicted} evicted, {obstacles:?}");
}
