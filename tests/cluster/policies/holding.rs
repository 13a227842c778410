//! Which pods wait for a policy that cannot be loaded, and who is told.

use super::*;
use crate::handmade::{MEMORY, scorer};
use crate::support::wasched as wasched_command;

fn status_of(api: &Api, policy: &str) -> Value {
    api.get(kind_of(policy), policy)["status"].take()
}

#[test]
fn a_policy_that_was_never_in_force_spares_the_system_and_says_loudly_whom_it_holds() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    let files = Files::new();
    plane.install_crds();
    api.create(namespace("ours"));
    // Each start has a cache of its own for last good versions, as a new pod of the chart has.
    let start = |name: &str| {
        let flags = ["--leader-elect", "--lease-namespace", "ours", "--lease-name", name];
        let mut command = Wasched::command("run", &plane.kubeconfig(), &flags);
        let only_fit = json!({"disabled": [{"name": "*"}], "enabled": [{"name": "NodeName"}]});
        let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "profiles": [{"plugins": {"multiPoint": only_fit}}]});
        command.env("WASCHED_CACHE_DIR", files.path(name)).arg("--config").arg(plane.write(config.to_string()));
        Wasched::start(command).ready()
    };
    let wasched = start("first");

    api.declare(policy("slip", "/mistyped.wasm", json!({})));
    api.assert_refused("slip", "Unavailable", "the pods that it selects wait");
    api.place("kube-system", "any");
    let ours = api.pod_of("ours", "any");
    api.wait_until_bound(&ours);
    assert!(
        json(wasched_command().args(["explain", &ours, "--kubeconfig"]).arg(plane.kubeconfig()))["node"].is_string()
    );
    let held = api.pod_of("shop", "any");
    let message = api.wait_until_refused(&held, "cannot read /mistyped.wasm");
    assert_contains(&message, "an administrator must correct or delete ClusterSchedulingPolicy slip");
    assert_contains(&api.wait_for_event("slip", "HoldingPods"), "except those of kube-system and ours");
    assert_eq!(condition_in(&status_of(api, "slip"), "HoldingPods")["status"], "True");
    wait_until("the metric", || wasched.metric("wasched_policy_held_pods", &["policy=\"slip\""]) == 1.0);
    api.delete("ClusterSchedulingPolicy", "slip");
    api.wait_until_bound(&held);
    wait_until("the metric to go", || wasched.metric("wasched_policy_held_pods", &[]) == 0.0);

    // Both have been in force, and then every copy of them is lost. That is remembered through any number of restarts.
    let rule = files.write("rule.wasm", puppet(0));
    let preference = files.write("preference.wasm", scorer(MEMORY, ""));
    api.enforce(policy("rule", rule.to_str().unwrap(), json!({})).with(only("ruled")));
    api.enforce(policy("preference", preference.to_str().unwrap(), json!({})));
    drop(wasched);
    [rule, preference].iter().for_each(|path| std::fs::remove_file(path).unwrap());
    api.request("DELETE", &Api::collection("ConfigMap", Some("ours")), None).unwrap();
    for name in ["second", "third"] {
        let _wasched = start(name);
        api.place("shop", "any");
        api.wait_until_refused(&api.pod_of("kube-system", "ruled"), "waiting for policy \"rule\"");
        assert_eq!(api.wait_for_reason("rule", "Unavailable")["inForce"], Value::Null);
        assert_eq!(condition_in(&api.wait_for_reason("preference", "Unavailable"), "HoldingPods")["status"], "False");
    }
}

#[test]
fn a_policy_file_that_cannot_be_read_stops_the_start_and_later_holds_pods() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    let files = Files::new();
    let directory = files.path("policies");
    let start = |command| {
        Wasched::start(Wasched::command(command, &plane.kubeconfig(), &["--policy-dir", directory.to_str().unwrap()]))
    };
    for (command, text) in [("run", "spec: ["), ("run", ""), ("extender", "spec: [")] {
        files.write("policies/rule.yaml", text);
        let mut refused = start(command);
        wait_until("it to end or be ready", || refused.exit_status().is_some() || refused.get("/readyz").0 == 200);
        assert_eq!(refused.exit_status().and_then(|status| status.code()), Some(2));
        assert_contains(&refused.log(), "policies/rule.yaml");
    }

    std::fs::remove_file(files.path("policies/rule.yaml")).unwrap();
    let wasched = start("run").ready();
    files.write("policies/new.yaml", "");
    wait_until("the empty file to be noticed", || wasched.metric("wasched_policy_file_problems", &[]) == 1.0);
    api.place("shop", "any");
    files.write("policies/rule.yaml", "spec: [");
    wait_until("the other to be noticed", || wasched.metric("wasched_policy_file_problems", &[]) == 2.0);
    let held = api.pod_of("shop", "any");
    api.wait_until_refused(&held, "rule.yaml cannot be used");
    api.place("kube-system", "any");
    files.write("policies/rule.yaml", puppet_policy("rule", require("ssd")).to_string());
    assert_eq!(api.wait_until_bound(&held), "ssd");
}
