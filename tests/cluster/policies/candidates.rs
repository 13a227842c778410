//! `spec.candidate` when things go wrong. `rollout.rs` has the way that it should go.

use super::*;

fn candidate(fields: Value) -> Value {
    json!({"spec": {"candidate": fields}})
}

#[test]
fn the_stable_version_answers_where_a_tenants_candidate_fails_or_cannot_be_loaded() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let first = Wasched::run(&plane.kubeconfig(), &[]);
    api.create(config_map("shop/code", "one.wasm", &puppet(1)));
    api.create(config_map("shop/next", "two.wasm", &puppet(2)));
    let stable = policy("shop/rule", "configmap://code/one.wasm", require("hdd"))
        .with(json!({"spec": {"digest": digest(&puppet(1))}}));
    api.enforce(stable.clone());

    let obeying = require("ssd").with(json!({"obeyPod": true}));
    let with_candidate = |source: &str, percent: u8| {
        stable.clone().with(candidate(json!({"source": source, "args": obeying, "percent": percent})))
    };
    let status = api.enforce(with_candidate("configmap://next/two.wasm", 100));
    assert_eq!(
        [&status["inForce"]["digest"], &status["candidate"]["digest"]],
        [1, 2].map(|edition| json!(digest(&puppet(edition)))).each_ref()
    );
    let placed_by = |pod: &str| api.get("Pod", pod)["metadata"]["annotations"][PLACED_BY].take();
    let sound = api.pod_of("shop", "any");
    assert_eq!(api.wait_until_bound(&sound), "ssd");
    assert_eq!(placed_by(&sound), format!("shop/rule@{}", digest(&puppet(2))));
    assert_eq!(json(wasched().args(["explain", &sound, "--kubeconfig"]).arg(plane.kubeconfig()))["node"], "ssd");
    api.create(pod("shop/tripping", "0").annotated("puppet/filter", "\"panic\""));
    assert_eq!(api.wait_until_bound("shop/tripping"), "hdd");
    assert_eq!(placed_by("shop/tripping"), format!("shop/rule@{}", digest(&puppet(1))));
    let found =
        api.wait_for("SchedulingPolicy", "shop/rule", |found| found["status"]["candidate"]["failures"]["count"] == 1);
    assert_eq!(condition_in(&found["status"], "Degraded")["reason"], "CandidateFailing");
    assert_eq!(found["status"]["failures"]["count"], 0);

    // Pods that come during a restart wait for the candidate too, and its counts go on.
    drop(first);
    let waiting = [(); 6].map(|()| api.pod_of("shop", "any"));
    let _second = in_new_pod(Wasched::command("run", &plane.kubeconfig(), &[]), &plane);
    assert_eq!(waiting.map(|pod| api.wait_until_bound(&pod)), ["ssd"; 6]);
    let found = api.wait_for("SchedulingPolicy", "shop/rule", |found| found["status"]["candidate"]["decisions"] == 7);
    assert_eq!(found["status"]["candidate"]["failures"]["count"], 1);

    // An earlier candidate that stays in force can lose workloads, and gains none.
    api.declare(with_candidate("configmap://absent/three.wasm", 0));
    api.assert_refused("shop/rule", "Unavailable", "spec.candidate.source: ConfigMap shop/absent does not exist");
    api.declare(with_candidate("configmap://absent/three.wasm", 100));
    api.assert_refused("shop/rule", "Unavailable", "the earlier candidate is in force for 0% of workloads");
    assert_placed_on(api, "shop", "any", "hdd");
    api.declare(with_candidate("configmap://bank/code/one.wasm", 100));
    api.assert_refused("shop/rule", "Forbidden", "spec.candidate.source");
    api.patch("SchedulingPolicy", "shop/rule", json!({"spec": {"weight": 9}}));
    let names_both = |message: &str| message.starts_with("spec.weight") && message.contains("spec.candidate.source");
    api.wait_for("SchedulingPolicy", "shop/rule", |found| {
        found["status"]["conditions"][0]["message"].as_str().is_some_and(names_both)
    });
    assert_eq!(api.enforce(stable)["candidate"], Value::Null);
}

#[test]
fn a_candidate_in_a_directory_is_followed_and_a_malformed_one_stops_no_pod() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    let files = Files::new();
    let declare = |fields: Value| {
        files.write("rule.json", puppet_policy("rule", require("hdd")).with(candidate(fields)).to_string())
    };
    declare(json!({"args": require("ssd"), "percent": 100}));
    let wasched = Wasched::run(&plane.kubeconfig(), &["--policy-dir", files.path("").to_str().unwrap()]);
    wait_until("the candidate", || wasched.metric("wasched_policy_candidate_percent", &[]) == 100.0);
    assert_placed_on(api, "shop", "any", "ssd");
    declare(json!({"args": require("ssd"), "percnt": 100, "source": 7}));
    wasched.wait_for_log("spec.candidate.percnt");
    assert_contains(&wasched.log(), "spec.candidate.source");
    assert_placed_on(api, "shop", "any", "hdd");
}
