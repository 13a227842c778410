//! `run --record` against a real API server.

use std::path::Path;

use crate::guests::PUPPET;
use crate::support::*;

fn ask(recording: &Path, words: &str) -> assert_cmd::Command {
    let mut command = wasched();
    command.args(words.split(' ')).arg("--recording").arg(recording);
    command
}

#[test]
fn what_a_killed_scheduler_decided_under_swaps_tenants_and_preemption_is_replayed() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    let files = Files::new();
    let recording = files.path("recording");
    let start = || Wasched::run(&plane.kubeconfig(), &["--record", recording.to_str().unwrap()]);
    let mut first = start();
    for (name, disk) in [("a", "hdd"), ("b", "hdd"), ("c", "ssd")] {
        api.create(node(name, 4).labelled("disk", disk));
    }
    api.create(object("PriorityClass", "high").with(json!({"value": 1000})));
    api.create(config_map("code", "puppet.wasm", &std::fs::read(&*PUPPET).unwrap()));
    let by_totals = json!({"score": {"survey": {"batch": [3, 4], "all": [3], "others": [], "independent": false}}});
    api.create(
        object("SchedulingPolicy", "own")
            .with(json!({"spec": {"source": "configmap://code/puppet.wasm", "args": by_totals}})),
    );
    api.create(namespace("other"));
    let rule = |disk: &str| json!({"spec": {"args": {"filter": {"require": ["disk", disk]}}, "podSelector": {"matchLabels": {"app": "db"}}}});
    api.create(puppet_policy("disks", json!({})).with(rule("nvme")));
    api.create(pod("db", "3").labelled("app", "db"));
    api.wait_until_refused("db", "lacked the label");
    api.patch("ClusterSchedulingPolicy", "disks", rule("ssd"));
    assert_eq!(api.wait_until_bound("db"), "c");
    let small = Vec::from_iter((0..40).map(|number| format!("{}/small-{number}", ["default", "other"][number % 2])));
    small.iter().for_each(|name| drop(api.create(pod(name, "10m"))));
    small.iter().for_each(|name| drop(api.wait_until_bound(name)));
    let urgent = pod("urgent", "3").labelled("app", "db").with(json!({"spec": {"priorityClassName": "high"}}));
    eventually("the class", || api.try_create(&urgent));
    assert_eq!(api.wait_until_bound("urgent"), "c");
    wait_until("the recording", || {
        let shown = ask(&recording, "explain urgent -o json").output().unwrap().stdout;
        serde_json::from_slice::<Value>(&shown).is_ok_and(|answer| answer["bound"].is_string())
    });
    assert_eq!(first.metric("wasched_recording_active", &[]), 1.0);
    first.kill();

    let evicted = json(&mut ask(&recording, "explain db"));
    assert_eq!(
        [&evicted["evicted"]["by"], &evicted["evicted"]["node"], &evicted["node"]],
        ["default/urgent", "c", "c"]
    );
    assert!(evicted["attempts"].as_array().unwrap().len() >= 2);
    let shown =
        |name: &str| evicted["policies"].as_array().unwrap().iter().find(|policy| policy["name"] == name).unwrap();
    assert_eq!(shown("disks")["generation"], 2);
    assert_eq!(shown("default/own")["reference"], "configmap://default/code/puppet.wasm");
    for name in &small[..4] {
        assert_eq!(
            json(&mut ask(&recording, &format!("explain {name}")))["node"].as_str(),
            api.node_of(name).as_deref()
        );
    }

    let mut second = start();
    api.create(pod("later", "0"));
    api.wait_until_bound("later");
    second.signal(Signal::TERM);
    assert!(second.wait_for_exit().success());
    let own = json(&mut ask(&recording, "compare"));
    assert!(own["decisions"].as_u64() >= Some(45), "{own}");
    assert_eq!([&own["moved"], &own["changed"], &own["skipped"]], [&json!([]), &json!([]), &json!({})]);
    assert_eq!([&own["gaps"][0]["damaged"], &own["gaps"][1]], [&json!(false), &Value::Null]);
}

#[test]
fn a_directory_that_cannot_be_made_delays_no_pod() {
    let Some(plane) = Plane::start() else { return };
    let blocked = plane.write("a file").join("recording");
    let wasched = Wasched::run(&plane.kubeconfig(), &["--record", blocked.to_str().unwrap()]);
    plane.api.create(node("a", 4));
    plane.api.create(pod("web", "1"));
    assert_eq!(plane.api.wait_until_bound("web"), "a");
    wasched.wait_for_log("cannot record; scheduling goes on");
    wait_until("the metric", || wasched.metric("wasched_recording_missed_decisions_total", &[]) >= 1.0);
    assert_eq!(wasched.metric("wasched_recording_active", &[]), 0.0);
}
