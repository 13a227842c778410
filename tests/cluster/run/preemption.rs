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
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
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
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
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

/// Stands in for a kubelet, a controller and another scheduler: each evicted pod is at once replaced on its node.
/// Returns the nodes of the evictions, once `preemptor` says `part` or there have been too many.
fn replace_victims_until(api: &Api, preemptor: &str, part: &str) -> Vec<String> {
    let mut nodes = Vec::new();
    wait_until(part, || {
        for victim in api.list("Pod").iter().filter(|pod| is_terminating(pod)) {
            let node = victim["spec"]["nodeName"].as_str().unwrap();
            nodes.push(node.to_owned());
            api.create(lingering(&format!("{preemptor}-replacement-{}", nodes.len()), "2", node));
            api.delete("Pod", victim["metadata"]["name"].as_str().unwrap());
        }
        nodes.len() > 3 || condition(&api.get("Pod", preemptor), "PodScheduled")["message"].to_string().contains(part)
    });
    nodes
}

#[test]
fn a_pod_whose_room_keeps_being_taken_stops_evicting_and_says_why() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    priorities(api, &[10]);
    for (name, group) in [("lone", "one"), ("b", "several"), ("c", "several"), ("d", "several")] {
        api.create(node(name, 4).labelled(group, "yes"));
        api.create(lingering(&format!("on-{name}"), "2", name));
    }
    let _wasched = Wasched::run(&plane.kubeconfig(), &[]);

    api.create(pod("confined", "3").of_priority(10).needing("one"));
    assert_eq!(replace_victims_until(api, "confined", "node lone is left alone for 15 minutes"), ["lone"; 2]);
    api.create(pod("roaming", "3").of_priority(10).needing("several"));
    assert_eq!(replace_victims_until(api, "roaming", "preemption: paused for 15 minutes").len(), 3);
    for pod in ["confined", "roaming"] {
        wait_for_nomination(api, pod, None);
    }

    // Room that comes free by itself is still taken.
    api.delete("Pod", "confined-replacement-2");
    assert_eq!(api.wait_until_bound("confined"), "lone");
}

#[test]
fn where_a_victim_may_not_be_deleted_nobody_is_and_another_node_is_tried() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    priorities(api, &[1, 5, 10]);
    // From the cheapest node to preempt on.
    for name in ["alone", "pair", "dear"] {
        api.create(node(name, 2));
    }
    api.create(pod("protected-alone", "2").on("alone"));
    api.create(pod("protected-paired", "1").on("pair").of_priority(1));
    api.create(pod("bystander", "1").on("pair").of_priority(1));
    api.create(pod("victim", "2").on("dear").of_priority(5));
    let denial = proxy.inject("DELETE", "/protected-", ALWAYS, Fault::Refuse(403));
    let _wasched = Wasched::run(&kubeconfig, &[]);

    api.create(pod("urgent", "2").of_priority(10));
    wait_until("a node or a loop", || api.node_of("urgent").is_some() || denial.hits() > 2);
    assert_eq!(api.node_of("urgent").as_deref(), Some("dear"));
    for name in ["protected-alone", "protected-paired", "bystander"] {
        assert_eq!(condition(&api.get("Pod", name), "DisruptionTarget"), Value::Null, "{name}");
    }
    api.create(pod("another", "2").of_priority(10));
    api.wait_until_refused("another", "the API server refused to delete a victim on node pair");
    assert!(api.try_get("Pod", "bystander").is_some());
}
