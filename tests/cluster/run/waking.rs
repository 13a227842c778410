//! The order of the queue, and what brings a parked pod back.

use super::*;

const ATTEMPTS: &str = "scheduler_schedule_attempts_total";

#[test]
fn a_parked_pod_is_woken_by_what_its_rejecters_read_and_by_nothing_else() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    api.create(node("a", 4));
    plane.install_crds();
    let wasched = Wasched::run(&plane.kubeconfig(), &[]);
    api.create(pod("choosy", "1").needing("ssd"));
    api.wait_until_refused("choosy", "didn't match Pod's node affinity/selector");

    api.create(namespace("other"));
    api.create(object("Service", "unrelated").with(json!({"spec": {"ports": [{"port": 80}]}})));
    api.patch("Node", "a", json!({}).annotated("note", "unrelated"));
    label(api, "a", "unrelated");
    api.create(pod("neighbour", "1").needing("unrelated"));
    api.wait_until_bound("neighbour");
    api.delete("Pod", "neighbour");
    // The wait for this timer outlasts any backoff of the parked pod's.
    let moment = jiff::Timestamp::now().as_second() + 4;
    let scope = json!({"spec": {"podSelector": {"matchLabels": {"timed": "yes"}}}});
    api.create(puppet_policy("timer", json!({"filter": {"until": moment}})).with(scope));
    api.wait_for("ClusterSchedulingPolicy", "timer", |it| it["status"]["conditions"][0]["status"] == "True");
    api.create(pod("timed", "0").labelled("timed", "yes"));
    api.wait_until_bound("timed");
    assert!(jiff::Timestamp::now().as_second() >= moment);

    wait_for_metric(&wasched, ATTEMPTS, &["\"scheduled\""], 2);
    let second_tries = || wasched.metric("scheduler_pod_scheduling_sli_duration_seconds_count", &["attempts=\"2\""]);
    let before = second_tries();
    // The test's patience is shorter than the flush, so only waking can do this.
    label(api, "a", "ssd");
    api.wait_for_event("choosy", "Scheduled");
    assert_eq!(second_tries(), before + 1.0, "it was attempted once without the label, and once with it");

    // A pod's own edit, a lifted gate, a freed node and a new node.
    api.patch("Node", "a", json!({"spec": {"taints": [{"key": "strict", "effect": "NoSchedule"}]}}));
    api.create(node("full", 0));
    wait_for_metric(&wasched, "scheduler_cache_size", &["nodes"], 2);
    api.create(pod("edited", "3"));
    api.wait_until_refused("edited", "untolerated taint");
    let tolerant = json!({"spec": {"tolerations": [{"operator": "Exists"}]}});
    api.patch("Pod", "edited", tolerant.clone());
    assert_eq!(api.wait_until_bound("edited"), "a");

    api.create(pod("gated", "1").with(tolerant).with(json!({"spec": {"schedulingGates": [{"name": "a.io/b"}]}})));
    wait_for_metric(&wasched, "scheduler_pending_pods", &["gated"], 1);
    assert_eq!(condition(&api.get("Pod", "gated"), "PodScheduled")["reason"], "SchedulingGated");
    api.patch("Pod", "gated", json!({"spec": {"schedulingGates": null}}));
    api.wait_until_refused("gated", "2 Insufficient cpu");
    api.patch_status("Pod", "choosy", json!({"phase": "Succeeded"}));
    assert_eq!(api.wait_until_bound("gated"), "a");

    api.create(pod("large", "8"));
    api.wait_until_refused("large", "Insufficient cpu");
    api.create(node("b", 8));
    assert_eq!(api.wait_until_bound("large"), "b");
}

#[test]
fn priority_goes_first_but_a_namespace_over_its_share_of_time_waits_and_others_do_not() {
    const FLOOD: usize = 40;
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    plane.install_crds();
    priorities(api, &[10, 20]);
    api.create(namespace("greedy"));
    api.create(config_map("greedy/code", "p.wasm", &std::fs::read(&*crate::guests::PUPPET).unwrap()));
    let spec = json!({"source": "configmap://code/p.wasm", "args": {"filter": "loop"}});
    api.create(object("SchedulingPolicy", "greedy/loop").with(json!({"spec": spec})));
    let settings = plane.write(json!({"tenants": {"timeSharePercent": 1}}).to_string());
    api.create(node("a", 1));
    api.create(pod("older", "1"));
    api.create(pod("urgent", "1").of_priority(10).with(json!({"spec": {"terminationGracePeriodSeconds": 30}})));
    (0..FLOOD).for_each(|number| drop(api.create(pod(&format!("greedy/p{number}"), "0").of_priority(20))));
    let wasched = Wasched::run(&plane.kubeconfig(), &["--policy-settings", settings.to_str().unwrap()]);

    // Each of the flood's refusals is charged 10 ms at least, which at this share is a second.
    api.wait_until_refused("older", "Insufficient cpu");
    assert_eq!(api.wait_until_bound("urgent"), "a");
    assert_eq!(wasched.metric("scheduler_preemption_attempts_total", &[]), 0.0);
    let untold = |pod: &&Value| condition(pod, "PodScheduled").is_null();
    assert!(api.list("Pod").iter().filter(untold).count() > FLOOD / 4, "the flood went first");
    api.wait_until_refused("greedy/p1", "greedy/loop");
}
