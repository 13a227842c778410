//! Replays kube-scheduler's recorded decisions. `tests/conformance/README.md` describes the corpus.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};
use wasched_cluster::{AllocatedDevice, Cluster, Effect, Key, kind};
use wasched_config::Config;
use wasched_engine::{Decision, Explanation, Nomination, Options, Outcome, Placement, Profile, Scheduler};
use wasched_manifests::{Document, Loader, Origin};

use crate::scene::{NOW, SANDBOX};
use crate::support::{self, Files, wasched};

/// Scores by node, and then by plugin.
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
    devices: Option<Allocation>,
    /// Why kube-scheduler never tried the pod. wasched has its own message for that, so messages are not compared.
    held: Option<String>,
}

/// Where kube-scheduler bound the pod, and with which devices.
#[derive(Clone, Deserialize)]
struct Allocation {
    node: String,
    claims: Devices,
}

/// The fields of `wasched explain -o json` that are compared with a recorded case.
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

/// The corpus in the repository, which has one file for each family of cases.
fn families() -> Vec<PathBuf> {
    case_files(&support::repository().join("tests/conformance"))
}

/// The files of cases in a directory, or `path` itself if it is not a directory.
fn case_files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let mut paths: Vec<_> = std::fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "gz" || extension == "jsonl"));
    paths.sort();
    paths
}

/// The files that `WASCHED_CORPUS` names, or else the corpus in the repository.
fn chosen_files() -> Vec<PathBuf> {
    let Some(list) = std::env::var_os("WASCHED_CORPUS") else { return families() };
    // Cargo runs tests in the package's directory, so a relative path is taken from the root of the checkout.
    std::env::split_paths(&list).flat_map(|path| case_files(&support::repository().join(path))).collect()
}

/// The cases in a JSON Lines file, which may be gzipped.
fn cases(file: &Path) -> impl Iterator<Item = Case> + use<> {
    // With --force, gzip copies a file that is not compressed.
    let unpacked = Command::new("gzip").args(["--decompress", "--stdout", "--force"]).arg(file).output().unwrap();
    assert!(unpacked.status.success(), "{}", String::from_utf8_lossy(&unpacked.stderr));
    let name = file.display().to_string();
    let parsed = serde_json::Deserializer::from_reader(std::io::Cursor::new(unpacked.stdout)).into_iter();
    parsed.map(move |case| case.unwrap_or_else(|error| panic!("{name}: {error}")))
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
        // Plugins run other code when no explanation is wanted, and the second decision reuses the first's answers.
        for _ in 0..2 {
            let decided = Actual::decided(&scheduler.decide(&mut cluster, pod, NOW));
            assert_eq!(decided, Actual::decided(&explanation.decision), "{}", case.name);
        }
        Actual::explained(&explanation)
    }
}

/// Runs a case through `wasched explain`.
fn explain_with_binary(case: &Case) -> Actual {
    let files = Files::new();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": case.objects});
    let mut command = wasched();
    command.args(["explain", &case.pod, "-f"]).arg(files.write("objects.json", list.to_string()));
    if !case.config.is_null() {
        command.arg("--config").arg(files.write("config.json", case.config.to_string()));
    }
    serde_json::from_value(support::json(&mut command)).unwrap()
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

/// One line for each fact on which kube-scheduler and wasched disagree.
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
    let expected_scores = expected.scores.clone().unwrap_or_default();
    let actual_scores = actual.scores.clone().unwrap_or_default();
    let scored_nodes: BTreeSet<_> = expected_scores.keys().chain(actual_scores.keys()).collect();
    for node in scored_nodes {
        compare(&format!("scores of {node}"), json!(expected_scores.get(node)), json!(actual_scores.get(node)));
    }
    let expected_totals = expected.totals.clone().unwrap_or_default();
    let actual_totals = actual.totals.clone().unwrap_or_default();
    compare("totals", json!(expected_totals), json!(actual_totals));

    let is_among_best = match &actual.node {
        Some(node) => expected.best.contains(node),
        None => expected.best.is_empty(),
    };
    if !is_among_best {
        compare("node", json!({"one of": expected.best}), json!(actual.node));
    }
    if let Some(allocation) = &expected.devices
        && actual.node.as_ref() == Some(&allocation.node)
    {
        compare("devices", sorted_devices(&allocation.claims), sorted_devices(&actual.devices));
    }

    if expected.held.is_none() {
        let expected_message = expected.message.as_deref();
        let mut actual_message = actual.message.as_deref();
        // For a missing DeviceClass, wasched's message has two more words at its end than kube-scheduler's.
        if expected_message.is_some_and(|message| message.contains(": device class ")) {
            actual_message = actual_message.map(|message| message.strip_suffix(" not found").unwrap_or(message));
        }
        compare("message", json!(expected_message.map(filter_reasons)), json!(actual_message.map(filter_reasons)));
    }
    compare("nominated", json!(expected.nominated), json!(actual.nominated));
    compare("victims", json!(expected.victims.as_deref().map(sorted)), json!(actual.victims.as_deref().map(sorted)));
    found
}

fn sorted_devices(claims: &Devices) -> Value {
    let mut claims = claims.clone();
    claims.values_mut().for_each(|results| results.sort());
    json!(claims)
}

/// Cuts a message off before it speaks of preemption or deallocation, which wasched words differently.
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

/// Decides each case whose name contains `wanted`. Returns how many there were, and a report on each that differs.
fn check(file: &Path, wanted: &str, mut decide: impl FnMut(&Case) -> Actual) -> (usize, Vec<String>) {
    let mut count = 0;
    let mut reports = Vec::new();
    for case in cases(file).filter(|case| case.name.contains(wanted)) {
        count += 1;
        let mut found = differences(&case.expect, &decide(&case));
        found.truncate(4);
        if !found.is_empty() {
            reports.push(format!("{}\n  {}", case.name, found.join("\n  ")));
        }
    }
    (count, reports)
}

#[test]
fn every_recorded_decision_is_ours_too() {
    let wanted = std::env::var("WASCHED_CASES").unwrap_or_default();
    let through_binary = std::env::var_os("WASCHED_THROUGH_BINARY").is_some();
    let mut replayer = Replayer::default();
    let mut decide = |case: &Case| if through_binary { explain_with_binary(case) } else { replayer.replay(case) };
    let mut total = 0;
    let mut reports = Vec::new();
    for file in chosen_files() {
        let (count, differing) = check(&file, &wanted, &mut decide);
        println!("{}: {} of {count} agree", file.file_name().unwrap().display(), count - differing.len());
        total += count;
        reports.extend(differing);
    }
    assert!(total > 0, "no case has {wanted:?} in its name");
    assert!(reports.is_empty(), "{}\n{} of {total} cases differ", reports.join("\n"), reports.len());
}

#[test]
fn the_binary_explains_a_case_of_each_family_as_recorded() {
    for (index, family) in families().iter().enumerate() {
        // The families take turns between a case with no feasible node and a case with some.
        let case = cases(family).find(|case| case.expect.feasible.is_empty() == (index % 2 == 0)).unwrap();
        assert_eq!(differences(&case.expect, &explain_with_binary(&case)), [""; 0], "{}", case.name);
    }
}

#[test]
fn a_file_that_is_not_gzipped_is_checked_too() {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"pods": "1"}}});
    let spec = json!({"containers": [{"name": "main"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec});
    let case = |name: &str, best: &str| {
        let expect = json!({"feasible": ["a"], "best": [best]});
        json!({"name": name, "config": null, "objects": [node, pod], "pod": "default/web", "expect": expect})
    };
    let files = Files::new();
    let file = files.write("fresh/own.jsonl", format!("{}\n{}\n", case("right", "a"), case("wrong", "b")));
    files.write("fresh/notes.txt", "not a case");
    assert_eq!(case_files(&files.path("fresh")), std::slice::from_ref(&file));

    let mut replayer = Replayer::default();
    let (count, reports) = check(&file, "", |case| replayer.replay(case));
    assert_eq!(count, 2);
    assert_eq!(reports, ["wrong\n  node: expected {\"one of\":[\"b\"]}, got \"a\""]);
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
        expected.devices.iter_mut().for_each(|allocation| allocation.claims.clear())
    });
    assert_noticed(&preempting, "message", |expected| expected.message = Some("0/".into()));
    assert_noticed(&preempting, "nominated", |expected| expected.nominated = None);
    assert_noticed(&preempting, "victims", |expected| expected.victims = Some(Vec::new()));
}
