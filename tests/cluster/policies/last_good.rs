//! What outlasts the replacement of every pod of the scheduler: last good versions, their history, and counts.

use super::*;

/// The names of the heads, or of the parts.
fn kept(api: &Api, role: &str) -> Vec<String> {
    let own = api.list("ConfigMap").into_iter().map(|mut found| found["metadata"].take());
    let own = own.filter(|metadata| {
        metadata["labels"]["wasched.io/last-good"].is_string() && metadata["labels"]["wasched.io/pushed"] == role
    });
    own.map(|metadata| format!("{}/{}", metadata["namespace"].as_str().unwrap(), metadata["name"].as_str().unwrap()))
        .collect()
}

fn wait_until_kept(api: &Api, component: &[u8]) -> String {
    eventually("the last good version", || {
        let holds = |head: &String| api.get("ConfigMap", head)["data"].to_string().contains(&digest(component));
        kept(api, "head").into_iter().find(holds).ok_or("none holds it")
    })
}

#[test]
fn every_sort_of_policy_comes_back_although_the_declared_version_is_bad() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let files = Files::new();
    let in_directory = |args: Value| {
        files.write("policies/filed.json", policy("filed", "filed.wasm", args).with(only("filed")).to_string())
    };
    in_directory(require("ssd"));
    files.write("policies/filed.wasm", puppet(3));
    let directory = files.path("policies");
    let command = || Wasched::command("run", &plane.kubeconfig(), &["--policy-dir", directory.to_str().unwrap()]);
    let first = Wasched::start(command()).ready();
    api.create(config_map("code", "puppet.wasm", &puppet(1)));
    api.create(config_map("shop/code", "puppet.wasm", &puppet(2)));
    let on_ssd = json!({"filter": "node.metadata.labels.disk == 'ssd'"});
    api.enforce(policy("stored", "configmap://default/code/puppet.wasm", require("ssd")).with(only("stored")));
    api.enforce(policy("built-in", "builtin://cel", on_ssd).with(only("built-in")));
    api.enforce(policy("shop/own", "configmap://code/puppet.wasm", require("ssd")).with(only("own")));
    let head = wait_until_kept(api, &puppet(1));
    wait_until_kept(api, &puppet(3));
    assert!(head.starts_with("kube-system/wasched-last-good-stored-"), "{head}");
    let mut pull = wasched();
    pull.args(["plugin", "pull", &format!("configmap://{head}/policy.wasm"), "--kubeconfig"]).arg(plane.kubeconfig());
    stdout(pull.arg("--out").arg(files.path("pulled.wasm")));
    assert!(std::fs::read(files.path("pulled.wasm")).unwrap() == puppet(1));

    drop(first);
    api.delete("ConfigMap", "code");
    api.patch("ClusterSchedulingPolicy", "built-in", json!({"spec": {"args": {"filter": "node.("}}}));
    api.patch("SchedulingPolicy", "shop/own", json!({"spec": {"source": "configmap://absent/puppet.wasm"}}));
    files.write("policies/filed.wasm", "not a component");
    let _second = in_new_pod(command(), &plane);
    for case in ["stored", "built-in", "own", "filed"] {
        assert_placed_on(api, "shop", case, "ssd");
    }
    for (name, reason) in [("stored", "Unavailable"), ("built-in", "ValidationFailed"), ("shop/own", "Unavailable")] {
        api.assert_refused(name, reason, "the last good version is in force");
    }

    // What is kept goes with its policy, and is not given to a later one of that name.
    api.delete("ClusterSchedulingPolicy", "stored");
    wait_until("the ConfigMaps to go", || kept(api, "head").len() == 1 && kept(api, "part").len() == 1);
}

#[test]
fn a_status_keeps_five_versions_and_its_counts_go_on_under_the_next_leader() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let start = || Wasched::run(&plane.kubeconfig(), &["--leader-elect"]);
    let mut leader = start();
    leader.wait_for_log("leading");
    let _standby = start();
    let version = |edition: u8| {
        let source = format!("configmap://default/code-{edition}/puppet.wasm");
        policy("rule", &source, require("ssd")).with(json!({"spec": {"mode": "Shadow"}})).with(only("any"))
    };
    api.enforce(
        puppet_policy("usual", json!({"score": {"require": ["disk", "hdd"]}})).with(json!({"spec": {"weight": 100}})),
    );
    for edition in 1..=6 {
        api.create(config_map(&format!("code-{edition}"), "puppet.wasm", &puppet(edition)));
        api.enforce(version(edition));
    }
    assert_placed_on(api, "shop", "any", "hdd");
    let status_when = |count: u64| {
        api.wait_for("ClusterSchedulingPolicy", "rule", |found| found["status"]["shadow"]["total"] == count)["status"]
            .take()
    };
    let before = status_when(6);
    let history = before["history"].as_array().unwrap();
    assert_eq!(Vec::from_iter(history.iter().map(|version| &version["generation"])), [6, 5, 4, 3, 2]);
    assert_eq!(
        [&history[4]["reference"], &history[4]["digest"]],
        ["configmap://default/code-2/puppet.wasm", &digest(&puppet(2))]
    );

    leader.signal(Signal::TERM);
    leader.wait_for_exit();
    assert_placed_on(api, "shop", "any", "hdd");
    let after = status_when(12);
    assert_eq!([&after["shadow"]["count"], &after["history"]], [&json!(12), &before["history"]]);

    // A key that is given another component no longer leads to the earlier one.
    api.patch("ConfigMap", "code-6", config_map("code-6", "puppet.wasm", &puppet(7)));
    let found = api.wait_for("ClusterSchedulingPolicy", "rule", |found| {
        found["status"]["inForce"]["digest"] == digest(&puppet(7))
    });
    assert_eq!(
        [&found["status"]["history"][1]["reference"], &found["status"]["shadow"]["total"]],
        [&Value::Null, &json!(0)]
    );
}

#[test]
fn a_version_beyond_the_bound_is_in_force_and_its_status_says_that_it_is_not_kept() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);
    api.create(config_map("code", "puppet.wasm", &puppet(1)));
    api.enforce(policy("large", "configmap://default/code/puppet.wasm", json!({})));
    let head = wait_until_kept(api, &puppet(1));
    api.patch("ConfigMap", &head, json!({}).annotated("wasched.io/stored-bytes", &((64 << 20) - 1024).to_string()));
    api.enforce(puppet_policy("late", require("ssd")));
    let problem = |found: &Value| found["status"]["lastGoodProblem"].as_str().map(str::to_owned);
    let found = api.wait_for("ClusterSchedulingPolicy", "late", |found| problem(found).is_some());
    assert_contains(&problem(&found).unwrap(), "other policies leave 1 KiB of the 64 MiB for all");
    api.delete("ClusterSchedulingPolicy", "large");
    api.wait_for("ClusterSchedulingPolicy", "late", |found| problem(found).is_none());
    wait_until_kept(api, &std::fs::read(&*PUPPET).unwrap());
}
