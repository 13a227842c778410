//! Evictions and nominations.

use super::*;

/// Once evicted, it stays until the test deletes it.
fn lingering(name: &str, cpu: &str, node: &str) -> Value {
    pod(name, cpu).on(node).with(json!({"spec": {"terminationGracePeriodSeconds": 3600}}))
}

#[track_caller]
fn wait_for_nomination(api: &Api, pod: &str, node: Option<&str>) {
    api.wait_for("Pod", pod, |pod| pod["status"]["nominatedNodeName"].as_str() == node);
}

fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

#[test]
fn victims_are_marked_and_deleted_once_and_their_room_is_held_for_the_most_urgent_pod() {
    let Some(plane) = Plane::start() else { return };
    let (api, (proxy, kubeconfig)) = (&plane.api, plane.proxy());
    priorities(api, &[5, 10, 20]);
    for name in ["a", "b"] {
        api.create(node(name, 4).labelled(name, "yes"));
    }
    api.create(lingering("victim", "3", "a"));
    api.create(lingering("spared", "4", "b").of_priority(5));
    let mut wasched = Wasched::run(&kubeconfig, &[]);

    let failure = proxy.inject("DELETE", "/victim", 1, Fault::Refuse(500));
    let uid = api.create(pod("high", "4").of_priority(10))["metadata"]["uid"].take();
    let victim = api.wait_for("Pod", "victim", is_terminating);
    assert_eq!(failure.hits(), 1);
    let mark = condition(&victim, "DisruptionTarget");
    assert_eq!((&mark["status"], &mark["reason"]), (&json!("True"), &json!("PreemptionByScheduler")));
    assert_eq!(mark["message"], "wasched: preempting to accommodate a higher priority pod");
    assert_eq!(
        api.wait_for_event("victim", "Preempted"),
        format!("Preempted by pod {} on node a", uid.as_str().unwrap())
    );
    wait_for_nomination(api, "high", Some("a"));
    assert!(wasched.metric("scheduler_preemption_victims_sum", &[]) >= 2.0);

    // The free core is the nominee's, also for a scheduler that knows of it from the API server alone.
    api.create(pod("small", "1"));
    api.wait_until_refused("small", "2 Insufficient cpu");
    wasched.kill();
    let wasched = Wasched::run(&kubeconfig, &[]);
    wait_for_metric(&wasched, "scheduler_pending_pods", &["unschedulable"], 2);
    api.wait_until_refused("high", "waiting for evicted pods to leave node a");
    assert_eq!(count_requests(&proxy, "DELETE"), 2);
    assert!(!is_terminating(&api.get("Pod", "spared")));

    // A more urgent pod takes the nomination, and the other has to find victims of its own.
    api.create(pod("highest", "4").of_priority(20).needing("a"));
    wait_for_nomination(api, "highest", Some("a"));
    wait_for_nomination(api, "high", Some("b"));
    api.wait_for("Pod", "spared", is_terminating);
    api.delete("Pod", "victim");
    assert_eq!(api.wait_until_bound("highest"), "a");

    // A nomination that can no longer come true is taken away, and so is a deleted pod's.
    api.patch("Node", "b", json!({"spec": {"unschedulable": true}}));
    wait_for_nomination(api, "high", None);
    api.patch("Node", "b", json!({"spec": {"unschedulable": false}}));
    wait_for_nomination(api, "high", Some("b"));
    api.delete("Pod", "high");
    api.delete("Pod", "spared");
    assert_eq!(api.wait_until_bound("small"), "b");
    assert_eq!(count_requests(&proxy, "DELETE"), 3);
}

#[test]
fn a_victims_namesake_is_not_evicted_in_its_place() {
    let Some(plane) = Plane::start() else { return };
    let (api, (proxy, kubeconfig)) = (&plane.api, plane.proxy());
    priorities(api, &[10]);
    api.create(node("elsewhere", 0));
    let _wasched = Wasched::run(&kubeconfig, &[]);
    for (name, verb) in [("marked", "PATCH"), ("deleted", "DELETE")] {
        api.create(node(name, 1).labelled(name, "yes"));
        api.create(pod(name, "1").on(name));
        let held = proxy.inject(verb, &format!("/pods/{name}"), 1, Fault::Hold);
        api.create(pod(&format!("for-{name}"), "1").of_priority(10).needing(name));
        held.wait_for_hits(1);
        api.delete("Pod", name);
        api.create(pod(name, "0").on("elsewhere"));
        held.release();
        assert_eq!(api.wait_until_bound(&format!("for-{name}")), name);
        settle(api);
        assert_eq!(condition(&api.get("Pod", name), "DisruptionTarget"), Value::Null);
    }
}
