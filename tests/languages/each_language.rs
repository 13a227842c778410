//! What must hold in every language. All are held to the same exact answers, so they agree with each other.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value, json};
use wasched_cluster::{Access, Scene};
use wasched_sandbox::{CompileLimits, Sandbox, Settings, Setup};

use crate::groups::{groups_pods_and_proposes_domains, passes_its_cases_about_groups};
use crate::project::{Project, has_toolchain};
use crate::support::{assert_contains, json, repository, stdout};

macro_rules! in_each_language {
    ($($language:ident),+) => {$(
        mod $language {
            #[test]
            fn the_scaffold_works_untouched() {
                super::scaffold(stringify!($language));
            }

            #[test]
            fn the_example_of_the_first_release_still_builds_and_passes_its_cases() {
                super::released_example(stringify!($language));
            }

            #[test]
            fn the_sdk_reaches_the_whole_contract_and_failures_reach_the_operator() {
                super::probe(stringify!($language));
            }
        }
    )+};
}

in_each_language!(rust, python, js, go, c);

const LABEL: &str = "example.com/capacity";

fn scaffold(language: &str) {
    if !has_toolchain(language) {
        return;
    }
    let project = Project::new("prefer-spot", language);
    project.plugin("build").assert().success();
    assert_contains(&stdout(project.plugin("test").arg("policy.wasm")), "6 passed, 0 failed");
    assert_eq!(json(project.plugin("inspect").arg("policy.wasm"))["hooks"], json!(["filter", "score", "validate"]));

    describes_its_arguments(&project);

    if ["python", "js"].contains(&language) {
        is_not_built_again_for_a_change_to_its_cases(&project);
    }

    let node_of_web = |files: &[&str]| json(project.wasched().arg("schedule").args(files))["results"][0]["node"].take();
    assert_eq!(node_of_web(&["-f", "cluster.yaml"]), "on-demand-1");
    assert_eq!(node_of_web(&["-f", "cluster.yaml", "-f", "policy.yaml"]), "spot-1");

    judges_a_varied_fleet(&project);
    is_not_asked_again_about_like_pods(&project);
    judges_5000_nodes_within_the_default_budget(&project, json!({"label": LABEL, "value": "spot", "required": true}));
    takes_little_fuel_for_each_node(&project);
    #[cfg(target_os = "linux")]
    judges_5000_nodes_in_a_worker_within_a_tenants_budget(&project);
}

fn describes_its_arguments(project: &Project) {
    let schema = json(project.plugin("inspect").arg("policy.wasm"))["arguments"].take();
    let types = ["label", "value", "required"].map(|name| &schema["properties"][name]["type"]);
    assert_eq!(json!([types, schema["required"]]), json!([["string", "string", "boolean"], ["label", "value"]]));
}

/// The host charges about 50 for each node. A loop over them in the guest would take 300 in Rust, and far more elsewhere.
fn takes_little_fuel_for_each_node(project: &Project) {
    let args = json!({"label": LABEL, "value": "spot", "required": true}).to_string();
    let [small, large] = ["50", "1050"].map(|nodes| {
        json(project.plugin("bench").args(["policy.wasm", "--calls", "1", "--nodes", nodes, "--args", &args]))
    });
    for hook in 0..2 {
        let [before, after] = [&small, &large].map(|report| report["hooks"][hook]["fuel"].as_u64().unwrap());
        assert!(after.saturating_sub(before) < 100 * 1000, "from {before} to {after}");
    }
}

/// With no tools on PATH, a build fails at once.
fn is_not_built_again_for_a_change_to_its_cases(project: &Project) {
    let test = || project.plugin("test").env("PATH", project.path("nowhere")).assert();
    let later = SystemTime::now() + Duration::from_secs(86_400);
    // The binary counts as a source, and may have been linked again since the build.
    File::open(project.path("policy.wasm")).unwrap().set_modified(later).unwrap();
    File::open(project.path("cases.yaml")).unwrap().set_modified(later + Duration::from_secs(1)).unwrap();
    test().success();
    File::open(project.write("lib/helper", "")).unwrap().set_modified(later + Duration::from_secs(1)).unwrap();
    assert_contains(&String::from_utf8_lossy(&test().failure().get_output().stderr), "is not installed");
}

fn judges_a_varied_fleet(project: &Project) {
    let values = [Some("spot"), Some("Spot"), Some("spot-2"), Some(""), None];
    let mut random = fastrand::Rng::with_seed(7);
    let fleet: Vec<_> = (0..300).map(|index| (format!("node-{index}"), random.choice(values).unwrap())).collect();
    let nodes = fleet.iter().map(|(name, value)| {
        let labels: Map<_, _> = value.iter().map(|value| (LABEL.to_owned(), json!(value))).collect();
        let metadata = json!({"name": name, "labels": labels});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": {"pods": "9"}}})
    });
    project
        .write("fleet.json", json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(nodes)}).to_string());
    project.write(
        "pod.yaml",
        "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}",
    );

    for required in [false, true] {
        project.write_policy(json!({"label": LABEL, "value": "spot", "required": required}));
        let found = json(project.wasched().args("explain p -f fleet.json -f pod.yaml -f mine.json".split(' ')));
        for (name, value) in &fleet {
            let expected = match value {
                Some("spot") => json!([null, 100]),
                _ if required => json!([["node(s) didn't have the required label"], null]),
                _ => json!([null, 0]),
            };
            assert_eq!(json!([found["rejected"][name]["reasons"], found["scores"][name]["mine"]]), expected, "{name}");
        }
    }
}

/// A runtime that read the wall clock as it started would make every answer one that cannot be kept.
fn is_not_asked_again_about_like_pods(project: &Project) {
    let template = "{metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}";
    let spec = format!("{{replicas: 20, selector: {{matchLabels: {{a: b}}}}, template: {template}}}");
    project
        .write("pods.yaml", format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: d}}, spec: {spec}}}"));
    let summary =
        &json(project.wasched().args("schedule -f fleet.json -f pods.yaml -f mine.json".split(' ')))["summary"];
    assert_eq!((&summary["placed"], &summary["policies"]["mine"]["calls"]), (&json!(20), &json!(2)));
}

/// A third of the fuel, so that a policy that does a good deal more than these fits too.
fn judges_5000_nodes_within_the_default_budget(project: &Project, args: Value) {
    let report = json(project.plugin("bench").args(["policy.wasm", "--calls", "1", "--args", &args.to_string()]));
    assert_eq!((&report["nodes"], &report["hooks"][1]["hook"]), (&json!(5000), &json!("score")));
    for cost in report["hooks"].as_array().unwrap() {
        assert!(3 * cost["fuel"].as_u64().unwrap() < report["fuel_budget"].as_u64().unwrap(), "{cost}");
    }
}

#[cfg(target_os = "linux")]
fn judges_5000_nodes_in_a_worker_within_a_tenants_budget(project: &Project) {
    let program = env!("CARGO_BIN_EXE_wasched").into();
    let sandbox = Sandbox::new(Settings { cache_dir: Some(project.path("cache")), program, ..Settings::default() });
    let wasm = fs::read(project.path("policy.wasm")).unwrap();
    let plugin = sandbox.as_ref().unwrap().load_for_tenant("default", &wasm, CompileLimits::default()).unwrap();
    let setup = Setup {
        args: json!({"label": LABEL, "value": "spot", "required": true}).to_string(),
        access: Access { namespace: Some("default".into()), kinds: Vec::new(), node_fields: Some(Vec::new()) },
        budget: wasched_policies::Settings::default().tenant_budget(),
    };
    plugin.validate(&setup).unwrap();
    let cluster = wasched_author::fleet(5000);
    let pod = &cluster.pending_pods()[0];
    let scene = Scene { capacity: Some(&[]), ..Scene::new(&cluster, pod, cluster.rows(), 0) };
    let verdicts = plugin.filter(&setup, scene, false).unwrap().answer;
    let scores = plugin.score(&setup, scene, false).unwrap().answer.unwrap();
    for (row, score) in scores.into_iter().enumerate() {
        let is_spot = cluster.node(cluster.rows()[row]).labels().get(LABEL) == Some("spot");
        assert_eq!((verdicts.cause(row).is_none(), score), (is_spot, if is_spot { 100 } else { 0 }), "row {row}");
    }
}

fn released_example(language: &str) {
    if has_toolchain(language) {
        let project = Project::copy_of("tests/fixtures/1.0.0/prefer-label", language);
        add_helpers_named_like_hooks(&project, language);
        assert_contains(&stdout(&mut project.plugin("test")), "6 passed, 0 failed");
        let hooks = json(project.plugin("inspect").arg("policy.wasm"))["hooks"].take();
        assert_eq!(hooks, json!(["filter", "score", "validate"]));
    }
}

/// The first release had no hooks called `assign` and `propose`, so a policy may have functions of those names.
fn add_helpers_named_like_hooks(project: &Project, language: &str) {
    let (file, helpers) = match language {
        "rust" => ("src/lib.rs", "impl Policy { pub fn assign(&self) {} pub fn propose(&self) {} }"),
        "python" => ("policy.py", "    def assign(self): ...\n    def propose(self): ..."),
        "js" => ("policy.js", "  assign() {}\n  propose() {}\n}"),
        "go" => ("policy.go", "func (p *Policy) Assign() {}\nfunc (p *Policy) Propose() {}"),
        _ => ("policy.c", "int policy_assign(void);\nint policy_assign(void) { return 0; }"),
    };
    let source = fs::read_to_string(project.path(file)).unwrap();
    // In JavaScript they go within the class, which ends the file.
    let source = if language == "js" { source.strip_suffix("}\n").unwrap() } else { &source };
    project.write(file, format!("{source}\n{helpers}\n"));
}

fn probe(language: &str) {
    if !has_toolchain(language) {
        return;
    }
    let project = Project::probe(language);
    project.plugin("build").assert().success();
    let hooks = json(project.plugin("inspect").arg("policy.wasm"))["hooks"].take();
    assert_eq!(hooks, json!(["filter", "score", "reserve", "assign", "propose", "validate"]));
    groups_pods_and_proposes_domains(&project);
    passes_its_cases_about_groups(&project);
    assert_contains(&stdout(project.plugin("test").arg("policy.wasm")), "20 passed, 0 failed");
    for file in ["rule-cases.yaml", "argument-cases.yaml"].into_iter().filter(|file| project.path(file).exists()) {
        assert_contains(&stdout(project.plugin("test").args(["policy.wasm", "-f", file])), " passed, 0 failed");
    }
    judges_5000_nodes_within_the_default_budget(&project, json!({"act": "fit"}));
    if language == "go" {
        // Its heap grows while the host copies these in, when a call to the host would trap.
        judges_5000_nodes_within_the_default_budget(&project, json!({"act": "columns"}));
    }

    let explain = |act: &str| {
        project.write_policy(json!({"act": act}));
        json(project.wasched().args("explain web -f cluster.yaml -f mine.json --now 2030-01-01T00:00:00Z".split(' ')))
    };
    let crash = explain("crash");
    assert_eq!(crash["node"], Value::Null);
    for part in ["mine", "the probe crashed"] {
        assert_contains(crash["message"].as_str().unwrap(), part);
    }

    project.write_policy(json!({"act": "published"}));
    let mut command = project.wasched();
    command.args("explain inference --kubernetes-version 1.36 -f mine.json -f".split(' '));
    let published = json(command.arg(repository().join("examples/clusters/gpus")));
    for device in ["large-0", "small-0"] {
        assert_contains(published["message"].as_str().unwrap(), &format!(r#"1 36 [{{"claim":0,"device":"{device}""#));
    }

    // Slips that one language alone lets an author make, and that would otherwise change the verdicts unseen.
    let slips = [
        ("rust", "{act: others}", "only nodes of the batch"),
        ("js", "{act: unreasoned}", "a rejection needs a reason"),
        ("python", "{act: nothing, zones: east}", "`zones` must be of type list[str] | None"),
        ("python", "{act: nothing, zones: [east, 2]}", "`zones` must be of type"),
        ("python", "{act: error, zones: [east]}", "the probe gave up"),
        ("python", "{act: slip, text: async}", "a rule cannot be async"),
        ("python", "{act: slip, text: boolean}", "a rule returned True, and must return"),
        ("python", "{act: escape}", "can be read only until the rule returns"),
        ("python", "{act: score-slip, text: fraction}", "returned 0.5, and must return a whole number"),
        ("python", "{act: score-slip, text: large}", "score 300 for row 0 is not from 0 to 100"),
        ("python", "{act: others}", "only scores of the nodes that `score` was given"),
        ("js", "{act: slip, text: async}", "a rule cannot be async"),
        ("js", "{act: slip, text: boolean}", "a rule returned true, and must return"),
        ("js", "{act: escape}", "can be read only until the rule returns"),
        ("js", "{act: score-slip, text: fraction}", "returned 0.5, and must return a whole number"),
        ("js", "{act: score-slip, text: large}", "score 300 for row 0 is not from 0 to 100"),
        ("js", "{act: others}", "only scores of the nodes that `score` was given"),
    ];
    for (_, args, part) in slips.into_iter().filter(|slip| slip.0 == language) {
        let run = project.plugin("bench").args(["policy.wasm", "--nodes", "3", "--args", args]).assert().failure();
        assert_contains(&String::from_utf8_lossy(&run.get_output().stderr), part);
    }

    let logs = [(); 2].map(|()| explain("random")["logs"]["mine"].take());
    assert!(logs[0][0].is_string(), "{logs:?}");
    assert_eq!(logs[0], logs[1], "entropy and clocks repeat");

    // The other two have no standard input to read.
    if ["python", "go", "c"].contains(&language) {
        assert_contains(
            explain("input")["message"].as_str().unwrap(),
            "it called wasi:io/streams#[method]input-stream.",
        );
    }
}
