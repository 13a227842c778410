//! An upgrade from the chart, policies, pods and cache directory of 0.1.0, while pods are pending.
//!
//! Each pod's label `app` names the one policy that selects it:
//!
//! | Policy     | As 0.1.0 left it                                       | Allows |
//! | ---------- | ------------------------------------------------------ | ------ |
//! | `gone`     | Its source is deleted, and its last good version runs  | east   |
//! | `edited`   | Its update is refused, and its last good version runs  | north  |
//! | `shop/own` | Ready                                                  | south  |
//! | `broken`   | It never loaded, and holds its pods                    | east   |
//!
//! At first the only node is in the west. A pod's node cannot change, so where it ends up shows every wrong binding.

use super::container::launch;
use super::stored::{Stored, share_compiled_code};
use super::{CHART, helm};
use crate::support::*;

const OLD: &str = "tests/fixtures/upgrade-0.1.0";
const CACHE: &str = "var/cache/wasched/scheduler";
const ZONES: [(&str, &str); 4] = [("gone", "east"), ("edited", "north"), ("own", "south"), ("broken", "east")];
const REJECTED: &str = "node(s) were in another zone";

fn run_helm(plane: &Plane, words: &str) {
    stdout(helm(&format!("{words} --namespace system")).unwrap().arg("--kubeconfig").arg(plane.kubeconfig()));
}

fn create_source(api: &Api, name: &str) {
    let component = std::fs::read(repository().join("tests/fixtures/1.0.0/witness.wasm")).unwrap();
    api.create(config_map(name, "policy.wasm", &component));
}

fn install_old_release(plane: &Plane) -> Stored<'_> {
    let api = &plane.api;
    api.create(namespace("system").labelled("pod-security.kubernetes.io/enforce", "restricted"));
    api.create(namespace("shop"));
    api.create(node("west", 4).labelled("zone", "west"));
    create_source(api, "code");
    create_source(api, "shop/code");
    let mut stored = Stored::new(api, OLD);
    run_helm(plane, &format!("install wasched {OLD}/chart --values {OLD}/values.yaml"));
    plane.wait_for_crds();
    stored.create("policies.json");
    stored.create("pods.json");
    stored
}

/// Creates a pod for each policy, and one that no policy selects.
fn create_pods(api: &Api, suffix: &str) {
    for app in ["gone", "edited", "own", "broken", "plain"] {
        api.create(pod(&format!("shop/{app}{suffix}"), "0").labelled("app", app));
    }
}

/// The steps in the changelog. Pods keep coming between them.
fn upgrade(plane: &Plane, values: &str) {
    stdout(&mut plane.kubectl(&format!("apply -f {CHART}/crds")));
    create_pods(&plane.api, "-during");
    run_helm(plane, &format!("upgrade wasched {CHART} {values}"));
}

fn add_other_zones(api: &Api) {
    for zone in ["east", "north", "south"] {
        api.create(node(zone, 4).labelled("zone", zone));
    }
}

#[track_caller]
fn assert_bound_rightly(api: &Api, suffixes: &[&str]) {
    for (app, zone) in ZONES {
        for suffix in suffixes {
            assert_eq!(api.wait_until_bound(&format!("shop/{app}{suffix}")), zone, "{app}{suffix}");
        }
    }
}

#[track_caller]
fn stop(mut scheduler: Wasched) {
    scheduler.signal(Signal::TERM);
    assert!(scheduler.wait_for_exit().success());
    assert!(!scheduler.log().contains("forbidden"), "{}", scheduler.log());
}

fn new_volumes() -> Files {
    let root = Files::new();
    share_compiled_code(&root.path(CACHE));
    root
}

#[test]
fn with_the_old_cache_directory_last_good_versions_stay_in_force() {
    let Some(_) = program("helm") else { return };
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let root = new_volumes();
    install_old_release(&plane).fill_cache(&root.path(CACHE));
    upgrade(&plane, "--reuse-values");

    let scheduler = launch(&plane, "wasched-scheduler", &root);
    assert_eq!(api.wait_until_bound("shop/plain-during"), "west");
    for app in ["gone", "edited", "own"] {
        api.wait_until_refused(&format!("shop/{app}-during"), REJECTED);
    }
    api.wait_until_refused("shop/broken-during", "broken");
    for (name, reason) in [("gone", "Unavailable"), ("edited", "ValidationFailed")] {
        // Only the new definitions have a history.
        api.wait_for("ClusterSchedulingPolicy", name, |policy| {
            let status = &policy["status"];
            let generations = [&status["inForce"]["generation"], &status["history"][0]["generation"]];
            condition_in(status, "Ready")["reason"] == reason && generations == [1, 1]
        });
    }

    // The leader copies those versions into ConfigMaps, so its successor needs no disk.
    wait_until("the last good versions", || {
        json!(api.list("ConfigMap")).to_string().matches("version.json\":\"").count() == 2
    });
    stop(scheduler);
    create_pods(api, "-after");
    let root = new_volumes();
    let successor = launch(&plane, "wasched-scheduler", &root);
    api.wait_until_refused("shop/gone-after", REJECTED);
    add_other_zones(api);
    create_source(api, "absent");
    assert_bound_rightly(api, &["", "-during", "-after"]);
    stop(successor);
}

/// The chart's default volume does not outlast a pod.
#[test]
fn without_it_a_policy_that_cannot_be_loaded_holds_its_pods_until_it_is_mended() {
    let Some(_) = program("helm") else { return };
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    install_old_release(&plane);
    upgrade(&plane, &format!("--values {OLD}/values.yaml"));

    let root = new_volumes();
    let scheduler = launch(&plane, "wasched-scheduler", &root);
    assert_eq!(api.wait_until_bound("shop/plain-during"), "west");
    add_other_zones(api);
    assert_eq!(api.wait_until_bound("shop/own"), "south");
    for name in ["gone", "edited", "broken"] {
        wait_until("both pods to be held", || {
            scheduler.metric("wasched_policy_held_pods", &[&format!("policy=\"{name}\"")]) == 2.0
        });
    }

    create_source(api, "gone");
    create_source(api, "absent");
    api.patch("ClusterSchedulingPolicy", "edited", json!({"spec": {"args": {"zone": "north"}}}));
    assert_bound_rightly(api, &["", "-during"]);
    stop(scheduler);
}
