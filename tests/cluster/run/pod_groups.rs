//! How PodGroups are found, and what is written in their statuses.

use super::gangs::{installed, succeed};
use super::*;

fn volcano_member(group: &str, number: u32, cpu: &str) -> Value {
    pod(&format!("{group}-{number}"), cpu).annotated("scheduling.k8s.io/group-name", group)
}

#[track_caller]
fn wait_for_phase(api: &Api, group: &str, phase: &str) -> Value {
    VOLCANO.wait_for_status(api, group, |status| status["phase"] == phase)
}

#[test]
fn volcanos_phases_are_moved_for_our_groups_and_no_others() {
    let Some((plane, proxy, kubeconfig)) = installed() else { return };
    let api = &plane.api;
    VOLCANO.install(api);
    api.create(node("a", 2));
    let ours = json!({}).annotated("wasched.io/scheduler-name", "wasched");
    let unclaimed = VOLCANO.create(api, "unclaimed", 2, json!({"status": {"phase": "Pending"}}));
    let foreign = VOLCANO.create(api, "foreign", 1, ours.clone());
    api.create(volcano_member("foreign", 0, "0").with(json!({"spec": {"schedulerName": "another"}})));
    let failure = proxy.inject("PATCH", "/podgroups/train", 1, Fault::Refuse(500));
    let mut wasched = Wasched::run(&kubeconfig, &[]);

    let theirs = json!({"type": "Audited", "status": "True"});
    VOLCANO.create(api, "train", 3, ours.with(json!({"status": {"conditions": [theirs], "failed": 1}})));
    wait_for_phase(api, "train", "Inqueue");
    assert_eq!(failure.hits(), 1);
    (0..3).for_each(|number| drop(api.create(volcano_member("train", number, "1"))));
    let is_full = |status: &Value| condition_in(status, "Unschedulable")["reason"] == "NotEnoughResources";
    let status = VOLCANO.wait_for_status(api, "train", is_full);
    let message = api.wait_until_refused("train-0", "2 of 3 fit");
    assert_eq!(condition_in(&status, "Unschedulable")["message"], message);
    assert_eq!(status["phase"], "Inqueue");

    api.create(node("b", 1));
    let status = wait_for_phase(api, "train", "Running");
    assert_eq!(census(api).values().sum::<usize>(), 3);
    assert_eq!(condition_in(&status, "Scheduled")["status"], "True");
    assert_eq!(condition_in(&status, "Unschedulable"), Value::Null);
    assert_eq!([&status["conditions"][0], &status["failed"]], [&theirs, &json!(1)]);

    api.delete("Pod", "train-2");
    api.create(volcano_member("train", 3, "9"));
    wait_for_phase(api, "train", "Unknown");
    api.delete("Pod", "train-3");
    api.create(volcano_member("train", 4, "1"));
    wait_for_phase(api, "train", "Running");
    ["train-0", "train-1", "train-4"].into_iter().for_each(|pod| succeed(api, pod));
    wait_for_phase(api, "train", "Completed");

    // A group of one is placed as a pod, and is ours by that pod alone.
    VOLCANO.create(api, "single", 1, json!({}));
    api.create(volcano_member("single", 0, "9"));
    assert_eq!(VOLCANO.wait_for_status(api, "single", is_full)["phase"], "Inqueue");
    api.create(node("c", 9));
    wait_for_phase(api, "single", "Running");
    assert_eq!(VOLCANO.get(api, "unclaimed"), unclaimed);

    // Under Volcano's name, a group without pods is ours. Statuses that are true are not written again.
    wasched.kill();
    let writes = count_requests(&proxy, "PATCH /apis/scheduling.volcano.sh");
    let profiles = json!([{"schedulerName": "wasched"}, {"schedulerName": "volcano"}]);
    let config = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"});
    let config = plane.write(config.with(json!({"profiles": profiles})).to_string());
    let _wasched = Wasched::run(&kubeconfig, &["--config", config.to_str().unwrap()]);
    wait_for_phase(api, "unclaimed", "Inqueue");
    assert_eq!(count_requests(&proxy, "PATCH /apis/scheduling.volcano.sh"), writes + 1);
    assert_eq!(VOLCANO.get(api, "foreign"), foreign);
}

#[test]
fn a_crd_that_comes_later_is_followed_and_one_that_may_not_be_read_holds_up_nothing() {
    let Some((plane, proxy, kubeconfig)) = installed() else { return };
    let api = &plane.api;
    VOLCANO.install(api);
    api.create(node("a", 1));
    let refusal = proxy.inject("*", "/scheduling.volcano.sh/v1beta1/podgroups", ALWAYS, Fault::Refuse(403));
    let warning = stderr(wasched().args(["schedule", "--kubeconfig"]).arg(&kubeconfig), 0);
    assert_contains(&warning, "results for gangs may be wrong: cannot read PodGroup.scheduling.volcano.sh objects");
    let wasched = Wasched::run(&kubeconfig, &[]);
    settle(api);
    let is_for_absent_kind = |line: &String| {
        (line.contains("/podgroups") || line.contains("/workloads")) && !line.contains("scheduling.volcano.sh")
    };
    assert_eq!(proxy.requests().into_iter().find(is_for_absent_kind), None);

    KAI.install(api);
    KAI.create(api, "train", 2, json!({}));
    for name in ["train-0", "train-1"] {
        api.create(pod(name, "1").annotated("pod-group-name", "train"));
    }
    let message = api.wait_until_refused("train-0", "1 of 2 fit");
    let status = KAI.wait_for_status(api, "train", |status| status["schedulingConditions"][0]["message"] == message);
    assert_eq!(status["schedulingConditions"][0]["type"], "UnschedulableOnNodePool");
    api.create(node("b", 1));
    KAI.wait_for_status(api, "train", |status| status["schedulingConditions"] == json!([]));
    api.wait_for_event("train", "Scheduled");

    refusal.wait_for_hits(3);
    assert_eq!(wasched.log().matches("cannot watch").count(), 1, "{}", wasched.log());
}
