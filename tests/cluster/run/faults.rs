//! The API server, or the way to it, misbehaves, and others change the cluster at the worst moment.

use super::*;

#[test]
fn a_binding_whose_answer_is_an_error_holds_its_room_until_its_fate_is_known() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(node("a", 1));
    let _wasched = Wasched::run(&kubeconfig, &[]);

    // Committed, answered 504, and the watch lags. Labels let the pods through one by one without that watch.
    for name in ["first", "second"] {
        api.create(pod(name, "1").needing(name));
        api.wait_until_refused(name, "didn't match");
    }
    settle(api);
    let lag = proxy.hold_watches("/pods");
    let timeout = proxy.inject("POST", "/first/binding", 1, Fault::ForwardThenAnswer(504));
    let writes = count_requests(&proxy, "/first/status");
    label(api, "a", "first");
    wait_until("the 504 to be acted on", || timeout.hits() == 1 && count_requests(&proxy, "/first/status") > writes);
    label(api, "a", "second");
    api.wait_until_refused("second", "Insufficient cpu");
    lag.release();
    assert_eq!(api.wait_for_event("first", "Scheduled"), "Successfully assigned default/first to a");
    assert_eq!(condition(&api.get("Pod", "first"), "PodScheduled")["status"], "True");
    assert_eq!(count_requests(&proxy, "/second/binding"), 0);
    api.delete("Pod", "second");
    api.delete("Pod", "first");

    // Not committed, and answered in a way that does not say so.
    for code in [504, 500, 409, 404] {
        let name = format!("lost-{code}");
        let failure = proxy.inject("POST", "/binding", ALWAYS, Fault::Refuse(code));
        let _also = proxy.inject("PATCH", "/status", 1, Fault::Refuse(500));
        api.create(pod(&name, "1"));
        assert_contains(&api.wait_for_event(&name, "FailedScheduling"), &format!("(HTTP {code})"));
        assert_eq!(condition(&api.get("Pod", &name), "PodScheduled")["reason"], "SchedulerError");
        failure.wait_for_hits(2);
        failure.release();
        assert_eq!(api.wait_until_bound(&name), "a");
        api.delete("Pod", &name);
    }

    // Turned down for good, as by an admission policy: another pod may have the room.
    let _denial = proxy.inject("POST", "/denied/binding", ALWAYS, Fault::Refuse(403));
    api.create(pod("denied", "1"));
    api.wait_until_refused("denied", "binding to a failed");
    api.create(pod("welcome", "1"));
    assert_eq!(api.wait_until_bound("welcome"), "a");
}

#[test]
fn a_pod_that_is_recreated_elsewhere_while_the_watch_is_broken_is_charged_once_and_in_the_right_place() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    for name in ["old", "new", "third"] {
        api.create(node(name, 2).labelled(name, "yes"));
    }
    api.create(pod("vanishes", "2").on("third"));
    let _wasched = Wasched::run(&kubeconfig, &[]);
    api.create(pod("moves", "1").needing("old"));
    api.wait_for_event("moves", "Scheduled");
    // A list shows this one without a node, and must not free its room.
    api.create(node("held", 1).labelled("held", "yes"));
    let slow = proxy.inject("POST", "/slow/binding", 1, Fault::Hold);
    api.create(pod("slow", "1").needing("held"));
    slow.wait_for_hits(1);

    let gap = proxy.hold_watches("/pods");
    api.delete("Pod", "moves");
    api.delete("Pod", "vanishes");
    api.create(pod("moves", "1").on("new"));
    gap.wait_for_hits(1);
    proxy.break_watches("/pods");
    wait_until("a second list", || count_requests(&proxy, "GET /api/v1/pods?") >= 2);
    gap.release();

    for (name, cpu) in [("old", "2"), ("new", "1"), ("third", "2")] {
        api.create(pod(&format!("fills-{name}"), cpu).needing(name));
        assert_eq!(api.wait_until_bound(&format!("fills-{name}")), name);
    }
    for name in ["new", "held"] {
        api.create(pod(&format!("overfills-{name}"), "1m").needing(name));
        api.wait_until_refused(&format!("overfills-{name}"), "Insufficient cpu");
    }
    slow.release();
    assert_eq!(api.wait_until_bound("slow"), "held");
    assert_eq!(count_requests(&proxy, "/slow/binding"), 1);
}

#[test]
fn others_may_do_as_they_like_while_a_binding_is_under_way() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, kubeconfig) = plane.proxy();
    api.create(node("spare", 0));
    let wasched = Wasched::run(&kubeconfig, &[]);
    // Makes a node of 2 cores and a pod of 1 for it, whose binding is kept back.
    let begin = |name: &str| {
        let held = proxy.inject("POST", &format!("/{name}/binding"), 1, Fault::Hold);
        api.create(node(name, 2).labelled(name, "yes"));
        api.create(pod(name, "1").needing(name));
        held.wait_for_hits(1);
        held
    };
    let fill = |node: &str, cpu: &str| {
        api.create(pod(&format!("fills-{node}"), cpu).needing(node));
        assert_eq!(api.wait_until_bound(&format!("fills-{node}")), node);
    };

    // A foreign pod lands on the node: both count.
    let held = begin("shared");
    api.create(pod("foreign", "1").on("shared").with(json!({"spec": {"schedulerName": "another"}})));
    api.create(pod("third", "1").needing("shared"));
    api.wait_until_refused("third", "Insufficient cpu");
    held.release();
    assert_eq!(api.wait_until_bound("shared"), "shared");
    settle(api);
    assert_eq!(api.node_of("third"), None);
    api.delete("Pod", "foreign");
    assert_eq!(api.wait_until_bound("third"), "shared");

    // The pod is deleted, and its namesake must not inherit the binding.
    let held = begin("deleted");
    api.delete("Pod", "deleted");
    api.create(pod("deleted", "1").needing("nowhere"));
    held.release();
    api.wait_until_refused("deleted", "didn't match");
    fill("deleted", "2");
    assert_eq!(api.node_of("deleted"), None);

    // Somebody else binds the pod to another node.
    let held = begin("stolen");
    let binding = json!({"metadata": {"name": "stolen"}, "target": {"name": "spare"}});
    api.request("POST", &format!("{}/binding", Api::path("Pod", "stolen")), Some(&binding)).unwrap();
    held.release();
    fill("stolen", "2");

    // The pod is edited, so the verdict on it is void and it is judged again.
    let held = begin("edited");
    api.patch("Pod", "edited", json!({}).labelled("new", "label"));
    assert_eq!(api.wait_until_bound("edited"), "edited");
    held.release();
    fill("edited", "1");

    // The node goes, and comes back under its name with the pod on it.
    let held = begin("gone");
    api.delete("Node", "gone");
    wait_for_metric(&wasched, "scheduler_cache_size", &["nodes"], 5);
    held.release();
    api.wait_for_event("gone", "Scheduled");
    api.create(node("gone", 2).labelled("gone", "yes"));
    api.create(pod("overfills", "2").needing("gone"));
    api.wait_until_refused("overfills", "1 Insufficient cpu");
    fill("gone", "1");
    wait_for_metric(&wasched, "scheduler_cache_size", &["assumed_pods"], 0);
}

#[test]
fn nothing_is_bound_before_every_watch_has_synced_and_a_busy_or_restarted_server_loses_no_pod() {
    let Some(mut plane) = Plane::start() else { return };
    let (proxy, kubeconfig) = plane.proxy();
    let burst =
        |api: &Api, name: &str| (0..10).for_each(|number| drop(api.create(pod(&format!("{name}-{number}"), "1"))));
    for name in ["a", "b", "c"] {
        plane.api.create(node(name, 10));
    }
    burst(&plane.api, "early");

    let unlisted = proxy.inject("GET", "/csinodes", ALWAYS, Fault::Refuse(503));
    let busy = [("GET", "/nodes", 2), ("WATCH", "/pods", 1), ("POST", "/binding", 15), ("POST", "/events", 5)];
    let busy = busy.map(|(verb, part, times)| (proxy.inject(verb, part, times, Fault::Refuse(429)), times));
    let mut wasched = Wasched::start(Wasched::command("run", &kubeconfig, &[]));
    wasched.wait_for_log("starting");
    wait_for_metric(&wasched, "scheduler_cache_size", &["nodes"], 3);
    wait_until("the reason", || wasched.get("/readyz").1.contains("cannot read CSINode.storage.k8s.io objects"));
    assert_eq!((wasched.get("/readyz").0, wasched.get("/healthz").0), (503, 200));
    assert_eq!(count_requests(&proxy, "/binding"), 0);
    unlisted.release();
    (0..10).for_each(|number| drop(plane.api.wait_for_event(&format!("early-{number}"), "Scheduled")));
    assert!(busy.iter().all(|(rule, times)| rule.hits() == *times));

    // The server dies with bindings under way.
    let held = proxy.inject("POST", "/binding", 10, Fault::Hold);
    burst(&plane.api, "caught");
    held.wait_for_hits(10);
    plane.stop_api_server();
    held.release();
    wait_until("it to notice", || wasched.get("/readyz").0 == 503);
    assert_eq!(wasched.get("/healthz").0, 200);
    plane.restart_api_server();
    burst(&plane.api, "late");
    wait_until("every pod to be bound", || census(&plane.api).values().sum::<usize>() == 30);
    assert_eq!(Vec::from_iter(census(&plane.api).into_values()), [10; 3]);
    wasched.assert_running();
}
