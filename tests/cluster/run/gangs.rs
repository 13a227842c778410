//! Gangs, under a scheduler that has the chart's rights and no more.

use std::path::PathBuf;

use super::*;
use crate::guests::PUPPET;

/// A control plane with the chart's roles, a proxy, and the scheduler's kubeconfig that leads through it.
pub fn installed() -> Option<(Plane, Proxy, PathBuf)> {
    let plane = Plane::start()?;
    stdout(&mut plane.kubectl("create -f deploy/helm/wasched/crds -f deploy/manifests.yaml"));
    plane.wait_for_crds();
    let account = plane.service_account("kube-system/wasched-scheduler");
    eventually("the scheduler's rights", || account.request("GET", "/api/v1/nodes", None));
    let (proxy, _) = plane.proxy();
    let kubeconfig = plane.kubeconfig_for(&proxy.lead(&account));
    Some((plane, proxy, kubeconfig))
}

/// The pod `GANG-NUMBER`, of a gang that needs no object.
fn annotated_member(gang: &str, number: u32, minimum: u32, cpu: &str) -> Value {
    pod(&format!("{gang}-{number}"), cpu)
        .annotated("gang.scheduling.koordinator.sh/name", gang)
        .annotated("gang.scheduling.koordinator.sh/min-available", &minimum.to_string())
}

/// The pod `GANG-NUMBER`, of coscheduling's PodGroup `GANG`.
fn labelled_member(gang: &str, number: u32, cpu: &str) -> Value {
    pod(&format!("{gang}-{number}"), cpu).labelled("scheduling.x-k8s.io/pod-group", gang)
}

fn count_bound(api: &Api, gang: &str) -> usize {
    let is_member = |pod: &&Value| pod["metadata"]["name"].as_str().unwrap().starts_with(&format!("{gang}-"));
    api.list("Pod").iter().filter(is_member).filter(|pod| pod["spec"]["nodeName"].is_string()).count()
}

#[track_caller]
fn wait_for_bound(api: &Api, gang: &str, wanted: usize) {
    eventually(&format!("{wanted} members of {gang} to be bound"), || match count_bound(api, gang) {
        count if count == wanted => Ok(()),
        count => Err(count),
    });
}

pub fn succeed(api: &Api, pod: &str) {
    api.patch_status("Pod", pod, json!({"phase": "Succeeded"}));
}

#[test]
fn of_two_gangs_that_each_need_most_of_the_cluster_one_runs_and_the_other_starts_when_it_ends() {
    let Some((plane, _proxy, kubeconfig)) = installed() else { return };
    let api = &plane.api;
    COSCHEDULING.install(api);
    (0..5).for_each(|number| drop(api.create(node(&format!("n{number}"), 2))));
    let _wasched = Wasched::run(&kubeconfig, &[]);
    for gang in ["red", "blue"] {
        COSCHEDULING.create(api, gang, 6, json!({}));
    }
    for number in 0..6 {
        api.create(labelled_member("red", number, "1"));
        api.create(labelled_member("blue", number, "1"));
    }

    wait_until("a gang to be bound", || census(api).values().sum::<usize>() >= 6);
    let (first, second) = if count_bound(api, "red") > 0 { ("red", "blue") } else { ("blue", "red") };
    let message = api.wait_until_refused(&format!("{second}-5"), "fit");
    assert_contains(&message, &format!("gang default/{second}: 4 of 6 fit; the rest: Insufficient cpu"));
    wait_until("the PodGroup's event", || {
        let is_about_group = |event: &&Value| event["involvedObject"]["kind"] == "PodGroup";
        api.list("Event").iter().filter(is_about_group).any(|event| event["message"] == message)
    });
    assert_eq!(api.wait_for_event(first, "Scheduled"), format!("gang default/{first} is placed"));
    assert_eq!([count_bound(api, first), count_bound(api, second)], [6, 0]);

    (0..6).for_each(|number| succeed(api, &format!("{first}-{number}")));
    wait_for_bound(api, second, 6);
    api.wait_for_event(second, "Scheduled");
    assert!(COSCHEDULING.get(api, second)["status"].is_null(), "that is its own controller's to write");
}

#[test]
fn a_replacement_is_placed_although_most_members_have_succeeded() {
    let Some((plane, proxy, kubeconfig)) = installed() else { return };
    let api = &plane.api;
    COSCHEDULING.install(api);
    COSCHEDULING.create(api, "labelled", 4, json!({}));
    api.create(node("a", 8));
    for number in 0..5 {
        for member in [labelled_member("labelled", number, "1"), annotated_member("annotated", number, 5, "1")] {
            let created = api.create(if number < 4 { member.on("a") } else { member });
            if number < 3 {
                succeed(api, created["metadata"]["name"].as_str().unwrap());
            }
        }
    }
    api.create(annotated_member("short", 0, 3, "0").on("a"));
    api.create(annotated_member("short", 1, 3, "0").on("a"));
    api.patch_status("Pod", "short-1", json!({"phase": "Failed"}));
    api.create(annotated_member("short", 2, 3, "0"));
    for pod in ["labelled-4", "annotated-4"] {
        assert_eq!(json(wasched().args(["explain", pod, "--kubeconfig"]).arg(&kubeconfig))["node"], "a");
    }

    let _wasched = Wasched::run(&kubeconfig, &[]);
    assert_eq!(api.wait_until_bound("labelled-4"), "a");
    assert_eq!(api.wait_until_bound("annotated-4"), "a");
    api.wait_until_refused("short-2", "waiting for members: 2 of 3 exist");

    // Alone, a gang whose mark is a label is searched for by that label.
    succeed(api, "labelled-4");
    api.delete("Pod", "short-2");
    api.create(labelled_member("labelled", 5, "1"));
    api.wait_until_bound("labelled-5");
    COSCHEDULING.create(api, "lonely", 2, json!({}));
    api.create(labelled_member("lonely", 0, "0"));
    wait_until("a list by label", || count_requests(&proxy, "pod-group%3Dlonely&") > 0);
}

#[test]
fn a_stream_of_small_pods_does_not_starve_a_large_gang() {
    let Some((plane, _proxy, kubeconfig)) = installed() else { return };
    let api = &plane.api;
    api.create(node("a", 4));
    (0..4).for_each(|number| drop(api.create(pod(&format!("old-{number}"), "1").on("a"))));
    let _wasched = Wasched::run(&kubeconfig, &[]);
    (0..4).for_each(|number| drop(api.create(annotated_member("large", number, 4, "1"))));
    api.wait_until_refused("large-3", "0 of 4 fit");

    for number in 0..3 {
        api.delete("Pod", &format!("old-{number}"));
        api.create(pod(&format!("new-{number}"), "1"));
        api.wait_until_refused(&format!("new-{number}"), "Insufficient cpu");
    }
    assert!(api.get("Pod", "large-0")["status"]["nominatedNodeName"].is_null(), "an autoscaler would pass it over");
    api.delete("Pod", "old-3");
    wait_for_bound(api, "large", 4);
    assert_eq!(count_bound(api, "new"), 0);
}

#[test]
fn a_gang_keeps_its_room_while_a_binding_fails_and_the_next_scheduler_finishes_it() {
    let Some((plane, proxy, kubeconfig)) = installed() else { return };
    let api = &plane.api;
    api.create(node("a", 3));
    // It is older than the members, and comes before them by name.
    api.create(pod("intruder", "1").with(json!({"spec": {"schedulingGates": [{"name": "later"}]}})));
    let refusal = proxy.inject("POST", "/pods/train-2/binding", ALWAYS, Fault::Refuse(403));
    let mut first = Wasched::run(&kubeconfig, &[]);
    (0..3).for_each(|number| drop(api.create(annotated_member("train", number, 3, "1"))));
    wait_for_bound(api, "train", 2);
    refusal.wait_for_hits(1);

    api.patch("Pod", "intruder", json!({"spec": {"schedulingGates": null}}));
    api.wait_until_refused("intruder", "Insufficient cpu");
    refusal.wait_for_hits(2);
    first.kill();
    refusal.release();
    let _second = Wasched::run(&kubeconfig, &[]);
    wait_until("the last core to be taken", || census(api)["a"] == 3);
    assert_eq!(api.node_of("intruder"), None);
}

#[test]
fn members_share_one_claim_and_a_tenants_policy_counts_them_as_they_are_placed() {
    let Some((plane, _proxy, kubeconfig)) = installed() else { return };
    let api = &plane.api;
    api.create(devices::class());
    ["a", "b"].into_iter().for_each(|name| devices::node_with_devices(api, name, 1, &json!({})));
    api.create(devices::claim("shared"));
    let _wasched = Wasched::run(&kubeconfig, &[]);
    let claims = json!({"spec": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "shared"}]}});
    (0..4).for_each(|number| drop(api.create(annotated_member("sharing", number, 4, "1").with(claims.clone()))));
    wait_for_bound(api, "sharing", 4);
    let claim = api.get("ResourceClaim", "shared");
    assert_eq!(Vec::from_iter(devices::consumers(&claim)), ["sharing-0", "sharing-1", "sharing-2", "sharing-3"]);
    let nodes = Vec::from_iter(census(api).into_keys().map(|node| format!("{node}/gpu-0")));
    assert_eq!(nodes, Vec::from_iter(devices::device_of(&claim)));

    api.create(config_map("code", "puppet.wasm", &std::fs::read(&*PUPPET).unwrap()));
    let quota = json!({"source": "configmap://code/puppet.wasm", "args": {"filter": {"quota": ["counted", 3]}}});
    api.create(object("SchedulingPolicy", "quota").with(json!({"spec": quota})));
    api.wait_for("SchedulingPolicy", "quota", |policy| policy["status"]["conditions"][0]["status"] == "True");
    let create_counted = |gang, size| {
        (0..size)
            .for_each(|number| drop(api.create(annotated_member(gang, number, size, "1").annotated("counted", "1"))));
    };
    create_counted("four", 4);
    assert_contains(&api.wait_until_refused("four-0", "3 of 4 fit"), "the quota was used up");
    create_counted("three", 3);
    wait_for_bound(api, "three", 3);
    assert_eq!(count_bound(api, "four"), 0);
}

#[test]
fn a_gang_preempts_only_if_all_of_it_then_fits_and_a_running_gang_is_evicted_whole() {
    let Some((plane, proxy, kubeconfig)) = installed() else { return };
    let api = &plane.api;
    priorities(api, &[10]);
    COSCHEDULING.install(api);
    COSCHEDULING.create(api, "low", 2, json!({}));
    for (number, name) in (0..).zip(["a", "b"]) {
        api.create(node(name, 4));
        api.create(labelled_member("low", number, "4").on(name));
    }
    (0..3).for_each(|number| drop(api.create(annotated_member("vast", number, 3, "4").of_priority(10))));

    // Until its PodGroup is known, the running gang would be taken for two pods. An outage at the start is no excuse.
    let outage = proxy.inject("*", "/", ALWAYS, Fault::Refuse(500));
    let list = proxy.inject("GET", "/podgroups?", ALWAYS, Fault::Hold);
    let wasched = Wasched::start(Wasched::command("run", &kubeconfig, &[]));
    wasched.wait_for_log("PodGroup.scheduling.x-k8s.io");
    outage.release();
    wait_until("all else to be read", || wasched.get("/readyz").1.contains("PodGroup.scheduling.x-k8s.io objects are"));
    list.release();
    api.wait_until_refused("vast-0", "0 of 3 fit");
    assert_eq!(count_requests(&proxy, "DELETE"), 0);

    // One node would do for these.
    (0..2).for_each(|number| drop(api.create(annotated_member("high", number, 2, "2").of_priority(10))));
    wait_for_bound(api, "high", 2);
    for victim in ["low-0", "low-1"] {
        api.wait_for_event(victim, "Preempted");
        assert_eq!(api.try_get("Pod", victim), None);
    }
    assert_eq!(count_bound(api, "vast"), 0);
}
