//! `explain --recording` and `compare --recording`.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use assert_cmd::Command;
use serde_json::{Value, json};
use wasched_cluster::Key;
use wasched_engine::{Policy, Profile, Provenance, Scope};

use super::live::{record, record_with};
use crate::engine::{puppet, sized, tenant};
use crate::guests::PUPPET;
use crate::scene::{NAMESPACE, annotated, controlled_by, labelled, node};
use crate::support::{Files, assert_contains, json, repository, stderr, stdout, wasched};

const PULLABLE: &str =
    "oci://registry.example.com/disks@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

fn of_app(name: &str, app: &str, cores: u32, priority: i32) -> Value {
    let pod = labelled(sized(name, cores, priority), "app", app);
    controlled_by(pod, "apps/v1", "StatefulSet", app)
}

fn disks(generation: i64, disk: &str) -> Policy {
    Policy {
        name: "disks".into(),
        scope: Scope {
            namespace: None,
            selector: serde_json::from_value(json!({"matchLabels": {"app": "db"}})).unwrap(),
        },
        provenance: Provenance { generation: Some(generation), reference: Some(PULLABLE.into()) },
        ..puppet(json!({"filter": {"require": ["disk", disk]}}))
    }
}

/// Three nodes of 16 cores. `db-0` waits for a better policy, is placed, is evicted, and a namesake follows it.
fn an_afternoon(directory: &Path) {
    record(directory, |live| {
        live.apply([("a", "hdd"), ("b", "hdd"), ("c", "ssd")].map(|(name, disk)| labelled(node(name), "disk", disk)));
        let scorer = || tenant(Policy { name: "own".into(), ..puppet(json!({"obeyPod": true})) }, NAMESPACE);
        live.enforce([disks(1, "nvme"), scorer()]);
        live.submit(of_app("db-0", "db", 10, 0));
        live.enforce([disks(2, "ssd"), scorer()]);
        live.wait(9);
        live.submit(of_app("web-0", "web", 4, 0));
        live.submit(annotated(of_app("web-1", "web", 2, 0), "puppet/score", r#""panic""#));
        live.delete(&Key::new(NAMESPACE, "web-1"));
        live.submit(of_app("db-1", "db", 12, 100));
        live.wait(7);
        live.submit(of_app("db-0", "db", 2, 0));
    });
}

fn afternoon() -> PathBuf {
    static RECORDED: LazyLock<PathBuf> = LazyLock::new(|| {
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("afternoon");
        drop(fs::remove_dir_all(&directory));
        an_afternoon(&directory);
        directory
    });
    RECORDED.clone()
}

fn on(recording: &Path, words: &str) -> Command {
    let mut command = wasched();
    let (subcommand, rest) = words.split_once(' ').unwrap_or((words, ""));
    command.args([subcommand, "--recording"]).arg(recording).args(rest.split_whitespace());
    command.args(["-n", NAMESPACE].into_iter().filter(|_| subcommand == "explain"));
    command
}

fn copy_of(recording: &Path, files: &Files) -> PathBuf {
    for file in fs::read_dir(recording).unwrap().map(Result::unwrap) {
        files.write(&format!("copy/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
    files.path("copy")
}

#[test]
fn explain_gives_the_decision_about_a_pod_that_is_gone_with_its_runner_up_and_failed_call() {
    let answer = json(&mut on(&afternoon(), "explain web-1"));
    assert_eq!([&answer["time"], &answer["bound"]], ["2026-01-31T12:00:12Z"; 2]);
    assert_eq!(answer["feasible"], json!(["a", "b", "c"]));
    let node = answer["node"].as_str().unwrap();
    let runner_up = answer["runner_up"]["node"].as_str().unwrap();
    let total = |node: &str| answer["totals"][node].as_u64().unwrap();
    // The emptiest node wins, and `c`, which holds ten cores, comes last.
    assert!(total(node) > total(runner_up) && total(runner_up) > total("c"), "{answer}");
    assert_eq!(answer["runner_up"]["behind"], total(node) - total(runner_up));
    assert_contains(answer["failures"][0].as_str().unwrap(), "failed in score: it crashed");
    assert_eq!(answer["reproduced"], true);
    assert_eq!(json(&mut on(&afternoon(), "explain web"))["pod"], answer["pod"]);
}

#[test]
fn explain_lists_attempts_and_says_why_a_pod_was_evicted() {
    let answer = json(&mut on(&afternoon(), "explain db-0 --at 2026-01-31T12:00:15Z"));
    assert_eq!([&answer["attempts"][0]["node"], &answer["attempts"][1]["node"]], [&Value::Null, &json!("c")]);
    let policy = answer["policies"].as_array().unwrap().iter().find(|policy| policy["name"] == "disks").unwrap();
    assert_eq!([&policy["generation"], &policy["reference"]], [&json!(2), &json!(PULLABLE)]);
    assert_eq!(policy["args"], json!({"filter": {"require": ["disk", "ssd"]}}));
    let evicted = &answer["evicted"];
    assert_eq!([&evicted["by"], &evicted["node"]], [&format!("{NAMESPACE}/db-1"), "c"]);
    assert_eq!(evicted["decision"]["rejected"]["c"]["reasons"], json!(["Insufficient cpu"]));

    let first = json(&mut on(&afternoon(), "explain db-0 --at 2026-01-31T12:00:01Z"));
    assert_eq!(first["rejected"]["c"]["plugin"], "disks");
    let texts =
        ["explain db-0 --at 2026-01-31T12:00:15Z", "explain db-0"].map(|words| stdout(&mut on(&afternoon(), words)));
    insta::with_settings!({filters => vec![(r"  sha256:\w{64}", "  sha256:...")]}, {
        insta::assert_snapshot!(texts.join("\n-----\n"));
    });
}

fn candidate(files: &Files, spec: Value) -> PathBuf {
    let mut policy = json!({"apiVersion": "wasched.io/v1alpha1", "kind": "ClusterSchedulingPolicy", "metadata": {"name": "disks"}, "spec": spec});
    policy["spec"]["source"] = json!(*PUPPET);
    policy["spec"]["podSelector"] = json!({"matchLabels": {"app": "db"}});
    files.write("next.json", policy.to_string())
}

#[test]
fn compare_asks_a_candidate_about_each_decision_in_place_of_the_policy_of_its_name() {
    let files = Files::new();
    let own = json(&mut on(&afternoon(), "compare"));
    assert_eq!([&own["decisions"], &own["moved"], &own["changed"]], [&json!(7), &json!([]), &json!([])]);

    let compare =
        |spec: Value, words: &str| json(on(&afternoon(), words).arg("--candidate").arg(candidate(&files, spec)));
    let require = |disk| json!({"args": {"filter": {"require": ["disk", disk]}}});
    // Only the first attempt was made under another rule than this.
    let same = compare(require("ssd"), "compare");
    assert_eq!(
        [&same["placed"], &same["unplaced"], &same["moved"][0]["candidate"]],
        [&json!(1), &json!(0), &json!("c")]
    );
    assert_eq!(compare(require("ssd"), "compare --since 2026-01-31T12:00:02Z")["moved"], json!([]));

    let starved = compare(require("tape"), "compare");
    assert_eq!(
        starved["workloads"],
        json!({format!("{NAMESPACE}/StatefulSet/db"): {"decisions": 5, "moved": 4, "unplaced": 3}})
    );
    assert_eq!(starved["causes"]["disks: node(s) lacked the label"]["unplaced"], 3);
    assert_eq!(starved["causes"]["it no longer preempts"]["moved"], 1);
    let mut as_candidate = require("ssd");
    as_candidate["candidate"] = require("tape");
    assert_eq!(compare(as_candidate, "compare")["moved"], starved["moved"]);

    let crashing = compare(json!({"args": {"filter": "panic"}}), "compare");
    assert_eq!(crashing["causes"]["disks fails in filter: it crashed"]["unplaced"], 3);
    assert_eq!(
        [&crashing["cost"]["candidate"]["disks"]["failures"], &crashing["cost"]["baseline"]["disks"]["failures"]],
        [5, 0]
    );

    let mut crashing_candidate = require("ssd");
    crashing_candidate["candidate"] = json!({"args": {"filter": "panic"}});
    assert_eq!(compare(crashing_candidate, "compare")["moved"], crashing["moved"]);

    // A component runs with the recorded arguments, of each generation in its turn.
    let component = files.write("disks.wasm", fs::read(&*PUPPET).unwrap());
    let rebuilt = json(on(&afternoon(), "compare --candidate").arg(component));
    assert_eq!([&rebuilt["moved"], &rebuilt["skipped"]], [&json!([]), &json!({})]);
}

#[test]
fn a_candidate_that_selects_one_member_is_asked_about_the_whole_gang() {
    let files = Files::new();
    let member = |name, app| {
        let named = annotated(of_app(name, app, 1, 0), "gang.scheduling.koordinator.sh/name", "shop");
        annotated(named, "gang.scheduling.koordinator.sh/min-available", "2")
    };
    record(&files.path("recording"), |live| {
        live.apply([labelled(node("a"), "disk", "ssd")]);
        live.enforce([disks(1, "ssd")]);
        live.apply([member("db-0", "db"), member("web-0", "web")]);
        live.wait(1);
    });

    let starving = candidate(&files, json!({"args": {"filter": {"require": ["disk", "tape"]}}}));
    let compared = json(on(&files.path("recording"), "compare --candidate").arg(starving));
    assert_eq!([&compared["decisions"], &compared["unplaced"]], [2, 2]);
}

#[test]
fn a_component_is_enforced_in_place_of_a_shadow_a_plugin_of_the_profile_or_a_tenants_policy() {
    let files = Files::new();
    let recording = files.path("recording");
    let profile = Profile {
        predicates: vec![Arc::new(Policy { name: "fit".into(), ..puppet(json!({})) })],
        ..Profile::empty("default-scheduler")
    };
    record_with(&recording, 1 << 30, vec![profile], |live| {
        live.apply([node("a")]);
        let own = tenant(Policy { name: "own".into(), ..puppet(json!({})) }, NAMESPACE);
        live.enforce([Policy { shadow: true, ..disks(1, "tape") }, own]);
        live.submit(of_app("db-0", "db", 1, 0));
    });
    let with = |name: &str, wasm: &[u8]| json(on(&recording, "compare --candidate").arg(files.write(name, wasm)));
    assert_eq!(with("disks.wasm", &fs::read(&*PUPPET).unwrap())["unplaced"], 1);
    let other = wasched_builtins::find("NodeName").unwrap().wasm;
    for (file, policy) in [("fit.wasm", "fit".to_owned()), ("own.wasm", format!("{NAMESPACE}/own"))] {
        let cost = with(file, other)["cost"].take();
        let fuel = ["baseline", "candidate"].map(|side| cost[side][&policy]["fuel"].as_u64().unwrap());
        assert_ne!(fuel[0], fuel[1], "{cost}");
    }
}

#[test]
fn a_victim_that_two_pods_chose_was_evicted_by_the_first() {
    let files = Files::new();
    record(&files.path("recording"), |live| {
        live.apply([node("a")]);
        live.submit(sized("large", 16, 0));
        live.apply([sized("first", 4, 100), sized("second", 4, 100)]);
        live.wait_for_slow_answers();
    });
    let answer = |name: &str| json(&mut on(&files.path("recording"), &format!("explain {name}")));
    assert_eq!(answer("second")["attempts"][0]["victims"][0], format!("{NAMESPACE}/large"));
    let evicted = answer("large")["evicted"].take();
    assert_eq!([&evicted["by"], &evicted["node"]], [&format!("{NAMESPACE}/first"), "a"]);
    assert_eq!(evicted["decision"]["pod"], evicted["by"]);
}

#[test]
fn a_plugins_words_stay_text_in_the_terminal_and_in_the_report() {
    let files = Files::new();
    let mut command = on(&afternoon(), "compare");
    command.arg("--candidate").arg(candidate(&files, json!({"args": {"filter": {"say": "<script>\u{1b}[2J"}}})));
    let text = stdout(command.arg("--html").arg(files.path("report.html")));
    assert_contains(&text, "4 of 7 decisions would move (57.1%); 3 of those would leave a pod unplaced");
    let page = fs::read_to_string(files.path("report.html")).unwrap();
    assert_contains(&page, "disks: &lt;script&gt;");
    assert!(!page.contains("<script>") && !text.contains('\u{1b}'));
}

#[test]
fn a_wasched_whose_built_ins_decide_otherwise_says_so_and_still_explains_what_was_decided() {
    let files = Files::new();
    // In this build of it, taints keep no pod away.
    let provenance = Provenance { generation: None, reference: Some("builtin://TaintToleration".into()) };
    let earlier_build = Arc::new(Policy { name: "TaintToleration".into(), provenance, ..puppet(json!({})) });
    let profile = Profile { predicates: vec![earlier_build], ..Profile::empty("default-scheduler") };
    record_with(&files.path("recording"), 1 << 30, vec![profile], |live| {
        let mut tainted = node("a");
        tainted["spec"]["taints"] = json!([{"key": "k", "effect": "NoSchedule"}]);
        live.apply([tainted]);
        live.submit(sized("p", 1, 0));
    });
    let answer = json(&mut on(&files.path("recording"), "explain p"));
    assert_eq!([&answer["node"], &answer["feasible"][0]], ["a", "a"]);
    assert_contains(answer["now"]["message"].as_str().unwrap(), "untolerated taint");
    assert_contains(&stdout(&mut on(&files.path("recording"), "explain p")), "this wasched would now decide otherwise");
    assert_eq!(json(&mut on(&files.path("recording"), "compare"))["unplaced"], 1);
}

#[test]
fn the_recordings_of_two_replicas_are_read_as_one() {
    let files = Files::new();
    for (replica, start, cores) in [("second", 60, 16), ("first", 0, 1)] {
        record(&files.path(replica), |live| {
            let mut small = node("a");
            small["status"]["allocatable"]["cpu"] = cores.into();
            live.apply([small]);
            live.wait(start);
            live.submit(sized("p", 2, 0));
        });
    }
    let answer = json(on(&files.path("second"), "explain p").arg("--recording").arg(files.path("first")));
    assert_eq!([&answer["attempts"][0]["node"], &answer["attempts"][1]["node"]], [&Value::Null, &json!("a")]);
}

#[test]
fn what_cannot_be_answered_gets_a_message_that_names_the_cause() {
    let files = Files::new();
    let refusal = |recording: &Path, words: &str| stderr(&mut on(recording, words), 2);
    assert_contains(
        &refusal(&afternoon(), "explain wbe-1"),
        "runs from 2026-01-31T12:00:00Z to 2026-01-31T12:00:21Z, has nothing about",
    );
    assert_contains(&refusal(&afternoon(), "explain bank/web-1"), &format!("did you mean {NAMESPACE}/web-1?"));
    assert_contains(&refusal(&afternoon(), "explain web-1 --seed 1"), "cannot be used with");
    assert_contains(&refusal(&files.path("absent"), "compare"), "absent: cannot list");
    assert_contains(&refusal(files.write("empty/notes.txt", "").parent().unwrap(), "compare"), "it holds no recording");
    let mut reading = on(&afternoon(), "compare --candidate");
    reading.arg(candidate(&files, json!({"kinds": ["Deployment.apps"]})));
    assert_contains(&stderr(&mut reading, 2), "reads Deployment.apps, which the scheduler was not following");
    assert_contains(
        &refusal(&afternoon(), "compare --since 2026-01-31T13:00:00Z"),
        "to 2026-01-31T12:00:21Z, has no decisions in the time that was asked for",
    );

    let copy = copy_of(&afternoon(), &files);
    let digest = wasched_sandbox::digest(&fs::read(&*PUPPET).unwrap()).replace(':', "-");
    fs::write(copy.join(format!("{digest}.wasm.zst")), "damaged").unwrap();
    let message = refusal(&copy, "explain db-1");
    assert_contains(&message, "the component of policy \"disks\" cannot be read");
    assert_contains(&message, "db-1 was placed on c");
    assert_contains(&refusal(&copy, "compare"), "cannot be read");

    let segment = copy.join("00000001.segment");
    let mut bytes = fs::read(&segment).unwrap();
    bytes["wasched recording, format ".len()] = b'2';
    fs::write(&segment, bytes).unwrap();
    assert_contains(&refusal(&copy, "compare"), "00000001.segment: it has format 2, and this wasched reads format 1");
}

#[test]
fn a_recording_of_format_1_is_read_and_replayed() {
    let frozen = repository().join("tests/fixtures/recording-1");
    let answer = json(&mut on(&frozen, "explain db-0 --at 2026-01-31T12:00:15Z"));
    assert_eq!([&answer["node"], &answer["evicted"]["node"], &answer["rejected"]["a"]["plugin"]], ["c", "c", "disks"]);
    assert_eq!([&answer["reproduced"], &answer["evicted"]["decision"]["reproduced"]], [true, true]);
    let own = json(&mut on(&frozen, "compare"));
    assert_eq!([&own["decisions"], &own["skipped"], &own["gaps"]], [&json!(7), &json!({}), &json!([])]);
}
