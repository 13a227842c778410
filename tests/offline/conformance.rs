//! Replays kube-scheduler's recorded decisions. `tests/conformance/README.md` describes the corpus.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use wasched_cluster::{AllocatedDevice, Cluster, Effect, Key, kind};
use wasched_config::Config;
use wasched_engine::{Decision, Explanation, Nomination, Options, Outcome, Placement, Profile, Scheduler};
use wasched_manifests::{Document, Loader, Origin};

use crate::scene::{NOW, SANDBOX};
use crate::support::{self, Files, wasched};

/// Node, then plugin.
type Scores = BTreeMap<String, BTreeMap<String, u32>>;

/// By claim: the request, driver, pool and device of each result.
type Devices = BTreeMap<String, Vec<BTreeMap<String, String>>>;

#[derive(Clone, Deserialize)]
struct Case {
    name: String,
    config: Value,
    objects: Value,
    pod: String,
    expect: Expected,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Expected {
    feasible: Vec<String>,
    scores: Option<Scores>,
    totals: Option<BTreeMap<String, u32>>,
    best: Vec<String>,
    message: Option<String>,
    nominated: Option<String>,
    victims: Option<Vec<String>>,
    devices: Option<Bound>,
    /// Why kube-scheduler never tried the pod, which is ours to word.
    held: Option<String>,
}

/// Where kube-scheduler bound the pod, and with which devices.
#[derive(Clone, Deserialize)]
struct Bound {
    node: String,
    claims: Devices,
}

/// The fields of `wasched explain -o json` that a recording speaks of.
#[derive(Debug, Default, Deserialize, PartialEq)]
struct Actual {
    feasible: Vec<String>,
    scores: Option<Scores>,
    totals: Option<BTreeMap<String, u32>>,
    node: Option<String>,
    message: Option<String>,
    nominated: Option<String>,
    victims: Option<Vec<String>>,
    #[serde(default)]
    devices: Devices,
}

fn families() -> Vec<PathBuf> {
    let entries = std::fs::read_dir(support::repository().join("tests/conformance")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "gz"));
    paths.sort();
    paths
}

fn cases(family: &Path) -> impl Iterator<Item = Case> + use<> {
    let packed = std::fs::read(family).unwrap();
    let (header, deflated) = packed.split_at(10);
    assert_eq!(header[..4], [0x1f, 0x8b, 8, 0], "{} was not written by tools/pack-corpus", family.display());
    let lines = miniz_oxide::inflate::decompress_to_vec(deflated).unwrap();
    serde_json::Deserializer::from_reader(std::io::Cursor::new(lines)).into_iter().map(Result::unwrap)
}

/// The objects of the first few cases of each family.
pub fn clusters(each: usize) -> Vec<Vec<Value>> {
    let cases = families().into_iter().flat_map(|family| cases(&family).take(each));
    cases.map(|case| serde_json::from_value(case.objects).unwrap()).collect()
}

/// Runs cases through the same loader, configuration and engine as the binary, building each configuration once.
#[derive(Default)]
struct Replayer(HashMap<String, Vec<Profile>>);

impl Replayer {
    fn replay(&mut self, case: &Case) -> Actual {
        let origin = Origin::file(&case.name);
        let profiles = self.0.entry(case.config.to_string()).or_insert_with(|| {
            let document = Document { value: case.config.clone(), origin: origin.clone() };
            let config = match document.value {
                Value::Null => Config::standard("default-scheduler"),
                _ => Config::from_document(&document, "default-scheduler").unwrap(),
            };
            config.build(&SANDBOX).unwrap()
        });
        let mut cluster = Cluster::default();
        {
            let mut loader = Loader::new("default", &mut cluster);
            loader.add(&origin, case.objects.clone()).unwrap();
            loader.finish().unwrap();
        }
        let (namespace, name) = case.pod.split_once('/').unwrap();
        let pod = &cluster.get(kind::POD, &Key::new(namespace, name)).unwrap().clone();

        let mut scheduler = Scheduler::new(profiles.clone(), Options::default());
        let explanation = scheduler.explain(&mut cluster, pod, NOW);
        // Plugins take other paths when nobody wants details, and the engine when it has answers to reuse.
        for _ in 0..2 {
            let decided = Actual::decided(&scheduler.decide(&mut cluster, pod, NOW));
            assert_eq!(decided, Actual::decided(&explanation.decision), "{}", case.name);
        }
        Actual::explained(&explanation)
    }
}

impl Actual {
    fn decided(decision: &Decision) -> Self {
        assert!(decision.failures.is_empty(), "{:?}", decision.failures);
        let pending = match &decision.outcome {
            Outcome::Placed(placement) => {
                return Self { node: Some(placement.node.clone()), devices: devices(placement), ..Self::default() };
            }
            Outcome::Pending(pending) => pending,
        };
        let mut actual = Self { message: Some(pending.message.clone()), ..Self::default() };
        if let Nomination::Node { node, victims } = &pending.nomination {
            actual.nominated = Some(node.clone());
            actual.victims = Some(victims.iter().map(|victim| victim.key().to_string()).collect());
        }
        actual
    }

    fn explained(Explanation { decision, nodes, .. }: &Explanation) -> Self {
        let scored = nodes.iter().filter(|node| !node.scores.is_empty());
        Self {
            feasible: nodes.iter().filter(|node| node.feasible).map(|node| node.name.clone()).collect(),
            scores: Some(scored.map(|node| (node.name.clone(), node.scores.iter().cloned().collect())).collect()),
            totals: Some(nodes.iter().filter_map(|node| Some((node.name.clone(), node.total?))).collect()),
            ..Self::decided(decision)
        }
    }
}

fn devices(placement: &Placement) -> Devices {
    let result = |one: AllocatedDevice| {
        let fields = [("request", one.request), ("driver", one.driver), ("pool", one.pool), ("device", one.device)];
        fields.map(|(name, value)| (name.to_owned(), value)).into()
    };
    let effects = placement.effects.iter().filter_map(Effect::on_resource_claim);
    effects
        .map(|effect| (effect.claim.to_string(), effect.devices().devices.into_iter().map(result).collect()))
        .collect()
}

/// One line for each fact on which the two disagree.
fn differences(expected: &Expected, actual: &Actual) -> Vec<String> {
    let mut found = Vec::new();
    let mut compare = |what: &str, expected: Value, actual: Value| {
        if expected != actual {
            found.push(format!("{what}: expected {expected}, got {actual}"));
        }
    };
    let sorted = |names: &[String]| {
        let mut names = names.to_vec();
        names.sort();
        json!(names)
    };
    compare("feasible", sorted(&expected.feasible), sorted(&actual.feasible));
    let [theirs, ours] = [&expected.scores, &actual.scores].map(|scores| scores.clone().unwrap_or_default());
    for node in theirs.keys().chain(ours.keys().filter(|node| !theirs.contains_key(*node))) {
        compare(&format!("scores of {node}"), json!(theirs.get(node)), json!(ours.get(node)));
    }
    let [theirs, ours] = [&expected.totals, &actual.totals].map(|totals| json!(totals.clone().unwrap_or_default()));
    compare("totals", theirs, ours);
    if !actual.node.as_ref().map_or(expected.best.is_empty(), |node| expected.best.contains(node)) {
        compare("node", json!({"one of": expected.best}), json!(actual.node));
    }
    if let Some(bound) = expected.devices.as_ref().filter(|bound| actual.node.as_ref() == Some(&bound.node)) {
        let [theirs, ours] = [bound.claims.clone(), actual.devices.clone()].map(|mut claims| {
            claims.values_mut().for_each(|results| results.sort());
            json!(claims)
        });
        compare("devices", theirs, ours);
    }
    // Where a DeviceClass is missing, kube-scheduler has other words in place of its usual last ones.
    let is_of_devices = expected.message.as_ref().is_some_and(|message| message.contains(": device class "));
    let ours =
        actual.message.as_deref().map(|all| all.strip_suffix(" not found").filter(|_| is_of_devices).unwrap_or(all));
    let [theirs, ours] = [expected.message.as_deref(), ours].map(|message| json!(message.map(filter_reasons)));
    if expected.held.is_none() {
        compare("message", theirs, ours);
    }
    compare("nominated", json!(expected.nominated), json!(actual.nominated));
    let [theirs, ours] = [&expected.victims, &actual.victims].map(|victims| json!(victims.as_deref().map(sorted)));
    compare("victims", theirs, ours);
    found
}

/// A message without what it says of preemption, for which we have our own words.
fn filter_reasons(message: &str) -> &str {
    let post_filter_texts = [
        " no new claims to deallocate",
        " still not schedulable",
        " deallocation of",
        " ResourceClaim claim-",
        " preemption:",
    ];
    let ends = post_filter_texts.into_iter().filter_map(|start| message.find(start));
    &message[..ends.min().unwrap_or(message.len())]
}

#[test]
fn every_recorded_decision_is_ours_too() {
    let wanted = std::env::var("WASCHED_CASES").unwrap_or_default();
    let (mut replayer, mut total, mut failures) = (Replayer::default(), 0, Vec::new());
    for family in families() {
        let (mut count, before) = (0, failures.len());
        for case in cases(&family).filter(|case| case.name.contains(&wanted)) {
            count += 1;
            let found = differences(&case.expect, &replayer.replay(&case));
            failures.extend(
                (!found.is_empty()).then(|| format!("{}\n  {}", case.name, found[..found.len().min(4)].join("\n  "))),
            );
        }
        println!("{}: {} of {count} agree", family.file_name().unwrap().display(), count - (failures.len() - before));
        total += count;
    }
    assert!(total > 0, "no case has {wanted:?} in its name");
    assert!(failures.is_empty(), "{}\n{} of {total} cases differ", failures.join("\n"), failures.len());
}

#[test]
fn the_binary_explains_a_case_of_each_family_as_recorded() {
    let files = Files::new();
    for (index, family) in families().iter().enumerate() {
        // In turn: the first case in which a node is feasible, and the first in which none is.
        let case = cases(family).find(|case| case.expect.feasible.is_empty() == (index % 2 == 0)).unwrap();
        let list = json!({"apiVersion": "v1", "kind": "List", "items": case.objects});
        let mut command = wasched();
        command.args(["explain", &case.pod, "-f"]).arg(files.write("objects.json", list.to_string()));
        if !case.config.is_null() {
            command.arg("--config").arg(files.write("config.json", case.config.to_string()));
        }
        let actual = serde_json::from_value(support::json(&mut command)).unwrap();
        assert_eq!(differences(&case.expect, &actual), [""; 0], "{}", case.name);
    }
}

#[test]
fn a_change_to_any_recorded_fact_is_noticed() {
    let mixed = support::repository().join("tests/conformance/mixed.jsonl.gz");
    let scored = cases(&mixed).find(|case| case.expect.scores.is_some()).unwrap();
    let preempting = cases(&mixed).find(|case| case.expect.nominated.is_some()).unwrap();
    let devices = support::repository().join("tests/conformance/devices.jsonl.gz");
    let allocating = cases(&devices).find(|case| case.expect.devices.is_some() && case.expect.best.len() == 1).unwrap();
    let mut replayer = Replayer::default();
    let mut assert_noticed = |case: &Case, fact: &str, change: fn(&mut Expected)| {
        let mut expected = case.expect.clone();
        change(&mut expected);
        let found = differences(&expected, &replayer.replay(case));
        assert!(!found.is_empty() && found.iter().all(|line| line.starts_with(fact)), "{fact}: {found:?}");
    };
    assert_noticed(&scored, "feasible", |expected| expected.feasible.truncate(1));
    assert_noticed(&scored, "scores", |expected| {
        expected.scores.iter_mut().flatten().for_each(|(_, scores)| scores.retain(|name, _| name != "ImageLocality"));
    });
    assert_noticed(&scored, "totals", |expected| {
        expected.totals.iter_mut().flatten().for_each(|(_, total)| *total += 1)
    });
    assert_noticed(&scored, "node", |expected| expected.best.clear());
    assert_noticed(&allocating, "devices", |expected| {
        expected.devices.iter_mut().for_each(|bound| bound.claims.clear())
    });
    assert_noticed(&preempting, "message", |expected| expected.message = Some("0/".into()));
    assert_noticed(&preempting, "nominated", |expected| expected.nominated = None);
    assert_noticed(&preempting, "victims", |expected| expected.victims = Some(Vec::new()));
}
