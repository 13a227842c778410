//! The settings change while the scheduler runs.

use super::*;

/// Nobody has its private half.
const PUBLIC_KEY: &str = "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEE4eoDehFfbxKUGHbSv/Jk8bS8Jdk
quaQ++5lkez9Sz1iJZ3kL+Ol3rzRoTRQUAUTWQhrEac5Zl6cIWxEu74suA==
-----END PUBLIC KEY-----";

#[test]
fn new_settings_let_policies_in_and_take_them_out_and_a_bad_file_changes_nothing() {
    let Some(plane) = two_disks() else { return };
    let api = &plane.api;
    plane.install_crds();
    let files = Files::new();
    let set = |settings: Value| files.write("settings.json", settings.to_string());
    let wasched = Wasched::run(&plane.kubeconfig(), &["--policy-settings", set(json!({})).to_str().unwrap()]);
    for namespace in ["shop", "bank"] {
        api.create(config_map(&format!("{namespace}/code"), "puppet.wasm", &puppet(1)));
        let name = format!("{namespace}/heavy");
        api.declare(policy(&name, "configmap://code/puppet.wasm", require("ssd")).with(json!({"spec": {"weight": 9}})));
        api.assert_refused(&name, "Forbidden", "at most 2");
    }
    let generous = json!({"namespaces": {"shop": {"maxWeight": 9}}});
    set(generous.clone());
    api.wait_for_reason("shop/heavy", "Loaded");
    assert_placed_on(api, "shop", "any", "ssd");
    api.assert_refused("bank/heavy", "Forbidden", "at most 2");

    set(json!({"namespaces": {"shop": {"maxWieght": 1}}}));
    wait_until("the metric", || wasched.metric("wasched_policy_settings_problem", &[]) == 1.0);
    wasched.wait_for_log("namespaces.shop.maxWieght");
    assert_placed_on(api, "shop", "any", "ssd");

    // A smaller budget holds at once, although the policy then fails where it did not before.
    set(generous.clone().with(json!({"tenants": {"maxBudget": {"fuel": "500k"}}})));
    let costly = |name: &str| pod(name, "0").annotated("puppet/filter", r#"{"readLabels": 2000}"#);
    api.enforce(policy("shop/obedient", "configmap://code/puppet.wasm", json!({"obeyPod": true})));
    wait_until("the metric", || wasched.metric("wasched_policy_settings_problem", &[]) == 0.0);
    let mut names = (0..).map(|number| format!("shop/costly-{number}"));
    let is_refused = || {
        let name = names.next().unwrap();
        api.create(costly(&name));
        let is_decided = |found: &Value| {
            found["spec"]["nodeName"].is_string() || found["status"].to_string().contains("out of fuel (500000")
        };
        api.wait_for("Pod", &name, is_decided)["spec"]["nodeName"].is_null()
    };
    wait_until("the smaller budget", is_refused);
    api.delete("SchedulingPolicy", "shop/obedient");

    // What was let in unsigned goes out of force once signatures are required, and its pods wait.
    set(generous.clone().with(json!({"signingKeys": [PUBLIC_KEY]})));
    assert_eq!(api.assert_refused("shop/heavy", "Unverified", "not signed")["inForce"], Value::Null);
    let waiting = api.pod_of("shop", "any");
    api.wait_until_refused(&waiting, "not signed");
    set(generous);
    assert_eq!(api.wait_until_bound(&waiting), "ssd");
}
