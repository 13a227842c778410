//! `wasched plugin new`, `build`, `inspect` and `bench`.

use std::fs;

use serde_json::{Value, json};

use crate::project::{PROBE, Project, has_toolchain};
use crate::support::{Files, assert_contains, json, stderr, stdout, wasched};

#[test]
fn new_overwrites_nothing() {
    let files = Files::new();
    let mine = files.write("cases.yaml", "mine");
    let error = stderr(wasched().args(["plugin", "new", "--lang", "go"]).arg(files.path("")), 2);
    assert_contains(&error, "it holds cases.yaml already");
    assert_eq!(fs::read_to_string(mine).unwrap(), "mine");
    assert_eq!(fs::read_dir(files.path("")).unwrap().count(), 1);
}

#[test]
fn new_lists_the_languages() {
    assert_contains(&stderr(wasched().args(["plugin", "new", "--lang", "cobol"]), 2), "rust, python, js");
}

#[test]
fn build_names_a_missing_tool_and_how_to_install_it() {
    for (language, tool, command) in [
        ("rust", "cargo", "rustup target add wasm32-unknown-unknown"),
        ("python", "componentize-py", "pip install componentize-py"),
        ("js", "jco", "npm install --global @bytecodealliance/jco"),
        ("go", "go", "conda install"),
        ("c", "zig", "pip install ziglang"),
    ] {
        let project = Project::new("no-tools", language);
        let error = stderr(project.plugin("build").env("PATH", project.path("nowhere")), 1);
        assert_contains(&error, &format!("{tool} is not installed"));
        assert_contains(&error, command);
    }
}

#[test]
fn build_refuses_a_directory_that_is_not_one_project() {
    let files = Files::new();
    let refusal = |name: &str| stderr(wasched().args(["plugin", "build"]).arg(files.path(name)), 2);
    assert_contains(&refusal("absent"), "no such directory");
    assert_contains(&refusal(""), "start with `wasched plugin new`");
    files.write("policy.py", "");
    files.write("policy.c", "");
    assert_contains(&refusal(""), "both policy.py and policy.c");
}

#[test]
fn build_exports_the_hooks_that_there_are_and_keeps_the_last_component_when_it_fails() {
    if !has_toolchain("c") {
        return;
    }
    let project = Project::new("hooks", "c");
    let build = |code: &str| {
        project.write("policy.c", format!("#include \"wasched.h\"\n{code}\n"));
        let mut build = project.plugin("build");
        build.args(["--out", "out/mine.wasm"]);
        build
    };
    build("ws_error policy_score(ws_pod pod, ws_nodes *nodes, int *scores) { return NULL; }").assert().success();
    let misspelt = "ws_error policy_scores(ws_pod pod, ws_nodes *nodes, int *scores) { return NULL; }";
    assert_contains(&stderr(&mut build(misspelt), 1), "policy.c:2:");
    assert_contains(&stderr(&mut build(""), 1), "the policy has no hook");
    assert_eq!(json(project.plugin("inspect").arg("out/mine.wasm"))["hooks"], json!(["score", "validate"]));
}

#[test]
fn build_refuses_a_policy_in_gos_main_package() {
    if has_toolchain("go") {
        let project = Project::new("in-main", "go");
        project.write("policy.go", "package main\n\ntype Policy struct{}\n");
        assert_contains(&stderr(&mut project.plugin("build"), 1), "change `package main` to `package policy`");
    }
}

#[test]
fn inspect_describes_the_file() {
    let wasm = fs::read(&*PROBE).unwrap();
    let report = json(wasched().args(["plugin", "inspect"]).arg(&*PROBE));
    assert_eq!(report["hooks"], json!(["filter", "score", "reserve", "validate"]));
    assert_eq!(report["contract"], "1.1.0");
    assert_eq!(report["size"], wasm.len());
    assert_eq!(report["digest"], wasched_sandbox::digest(&wasm));
    assert!(report["imports"].as_array().unwrap().contains(&json!("wasched:policy/cluster@1.1.0")), "{report}");
    assert_contains(&stdout(wasched().args(["plugin", "inspect"]).arg(&*PROBE)), "Contract:  wasched:policy@1.1.0\n");
}

#[test]
fn inspect_shows_the_arguments_and_what_applies_under_given_ones() {
    let inspect = |flags: &[&str]| {
        let mut inspect = wasched();
        inspect.args(["plugin", "inspect"]).arg(&*PROBE).args(flags);
        inspect
    };
    let text = stdout(&mut inspect(&[]));
    assert_contains(&text, "Name:      common-probe 0.1.0\n");
    let rows: Vec<Vec<&str>> = text.lines().map(|line| line.split_whitespace().collect()).collect();
    for row in [["act", "string", "required"], ["number", "integer", "0"]] {
        assert!(rows.contains(&row.to_vec()), "{text}");
    }
    assert_eq!(json(&mut inspect(&["--args", "{act: scorer}"]))["hooks"], json!(["score", "reserve", "validate"]));
    assert_eq!(json(&mut inspect(&["--args", "{act: needy}"]))["kinds"], json!(["ConfigMap"]));
    assert_contains(&stderr(&mut inspect(&["--args", "{act: invalid}"]), 2), "no such act");
}

#[test]
fn rusts_own_println_does_not_compile_and_the_error_names_the_one_that_reaches_the_log() {
    let project = Project::new("prints", "rust");
    let source = fs::read_to_string(project.path("src/lib.rs")).unwrap();
    let printing = source.replacen("rows_are_independent();", "dbg!(&self.label);", 1);
    project.write("src/lib.rs", &printing);
    assert_contains(&stderr(&mut project.plugin("build"), 1), "add `use wasched_sdk::dbg;`");

    project.write("src/lib.rs", printing + "use wasched_sdk::dbg;\n");
    let log = json(&mut project.plugin("test"))["cases"][0]["log"].take();
    assert_contains(log[0].as_str().unwrap(), r#"&self.label = "example.com/capacity""#);
}

fn bench(act: &str, flags: &str) -> assert_cmd::Command {
    let mut bench = wasched();
    bench.args(["plugin", "bench", "--calls", "3", "--args", &format!("{{act: {act}}}")]).arg(&*PROBE);
    bench.args(flags.split(' '));
    bench
}

#[test]
fn bench_measures_each_hook_and_its_fuel_follows_the_fleet() {
    let [small, again, large] =
        ["100", "100", "2000"].map(|nodes| json(&mut bench("fit", &format!("--nodes {nodes}"))));
    let column = |report: &Value, field: &str| -> Value {
        report["hooks"].as_array().unwrap().iter().map(|cost| cost[field].clone()).collect()
    };
    assert_eq!(column(&small, "hook"), json!(["filter", "score", "reserve"]));
    assert_eq!(column(&small, "calls"), json!([3, 3, 3]));
    assert_eq!(column(&small, "independent"), json!([true, true, false]));
    assert_eq!(column(&small, "fuel"), column(&again, "fuel"));
    assert!(column(&large, "fuel")[0].as_u64().unwrap() > 5 * column(&small, "fuel")[0].as_u64().unwrap());
    assert_contains(&stdout(&mut bench("fit", "--nodes 7 --fuel 5M")), "7 nodes, with a budget of 5.0M fuel and 64Mi");
}

#[test]
fn bench_takes_a_cluster_and_a_pod_from_files() {
    let report = json(&mut bench("fit", "-f examples/policies/prefer-label/cluster.yaml --pod db"));
    assert_eq!((&report["nodes"], &report["pod"]), (&json!(2), &json!("default/db")));
}

#[test]
fn bench_adds_the_objects_of_files_to_a_made_up_fleet() {
    let report = json(&mut bench("fit", "--nodes 50 -f examples/policies/prefer-label/cluster.yaml"));
    assert_eq!((&report["nodes"], &report["pod"]), (&json!(52), &json!("default/web")));

    // The file has no pod, so the fleet's own is asked about.
    let files = Files::new();
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: shop}}}";
    let report = json(bench("derive", "--nodes 50 -f").arg(files.write("namespace.yaml", namespace)));
    assert_eq!((&report["nodes"], &report["pod"]), (&json!(50), &json!("default/app-0-200")));
}

#[test]
fn bench_says_up_to_what_fleet_the_budget_holds_and_is_right_within_a_tenth() {
    let limit = json(&mut bench("fit", "--nodes 200 --fuel 1M"))["fleet_limit"].take();
    assert_eq!(limit["bound_by"], "fuel");
    let nodes = limit["nodes"].as_u64().unwrap();
    assert!(nodes > 400, "it must be beyond what was measured: {limit}");
    bench("fit", &format!("--nodes {} --fuel 1M", nodes * 9 / 10)).assert().success();
    let error = stderr(&mut bench("fit", &format!("--nodes {} --fuel 1M", nodes * 11 / 10)), 1);
    let (_, found) = error.split_once("The budget holds up to about ").unwrap_or_else(|| panic!("{error}"));
    assert!(found.split(' ').next().unwrap().parse::<u64>().unwrap().abs_diff(nodes) < nodes / 10, "{error}");

    assert_contains(&stdout(&mut bench("nothing", "--nodes 200")), "the budget holds beyond 100000 nodes");
    assert_eq!(json(&mut bench("veto", "--nodes 3 --tenant"))["fuel_budget"], 400_000_000);
}

#[test]
fn bench_fails_when_the_policy_does() {
    assert_contains(&stderr(&mut bench("fit", "--nodes 2000 --fuel 100k"), 1), "in filter, it ran out of fuel");
    assert!(!stderr(&mut bench("loop", "--nodes 50 --fuel 1M"), 1).contains("The budget holds"));
    assert_contains(&stderr(&mut bench("invalid", "--nodes 1"), 2), "no such act");
}
