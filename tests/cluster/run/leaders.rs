//! Two replicas, of which the first comes to a bad end in a burst that fits the nodes exactly.

use std::path::Path;

use super::*;

const NODES: usize = 10;
const PODS_PER_NODE: usize = 10;
/// How many of one namespace's bindings a leader has in flight at most.
const WINDOW: usize = 64;

fn burst() -> Option<Plane> {
    let plane = Plane::start()?;
    (0..NODES).for_each(|number| drop(plane.api.create(node(&format!("n{number}"), PODS_PER_NODE as u32))));
    (0..NODES * PODS_PER_NODE).for_each(|number| drop(plane.api.create(pod(&format!("p{number}"), "1"))));
    Some(plane)
}

/// With different seeds, replicas that both placed pods would disagree.
fn replica(kubeconfig: &Path, seed: &str, duration: &str) -> Wasched {
    Wasched::run(kubeconfig, &["--leader-elect", "--lease-duration", duration, "--seed", seed])
}

#[track_caller]
fn assert_filled_exactly(api: &Api) {
    wait_until("every pod to be bound", || census(api).values().sum::<usize>() == NODES * PODS_PER_NODE);
    assert_eq!(Vec::from_iter(census(api).into_values()), [PODS_PER_NODE; NODES]);
}

#[test]
fn a_standby_whose_watch_lags_catches_up_before_it_takes_over_from_a_killed_leader() {
    let Some(plane) = burst() else { return };
    let api = &plane.api;
    let (first_proxy, first_config) = plane.proxy();
    let (proxy, config) = plane.proxy();
    // With fewer pods than fill a page, the standby would simply list them again.
    let another = json!({"spec": {"schedulerName": "another"}});
    (0..500).for_each(|number| drop(api.create(pod(&format!("other-{number}"), "1").with(another.clone()))));
    let committed = first_proxy.inject("POST", "/binding", 30, Fault::Hold);
    let _lost = first_proxy.inject("*", "/namespaces/default/pods/", ALWAYS, Fault::Refuse(500));
    let mut leader = replica(&first_config, "1", "15s");
    committed.wait_for_hits(30);
    let standby = replica(&config, "2", "15s");
    wait_for_metric(&leader, "leader_election_master_status", &["name=\"wasched\""], 1);
    assert_eq!(standby.metric("leader_election_master_status", &[]), 0.0);

    let lag = proxy.hold_watches("/pods");
    committed.release();
    wait_until("some bindings", || census(api).values().sum::<usize>() == 30);
    leader.kill();
    // One watch is from its start, and the next is to catch up.
    wait_until("the standby to lead", || count_requests(&proxy, "WATCH /api/v1/pods") >= 2);
    assert_eq!(count_requests(&proxy, "/namespaces/default/"), 0, "it wrote something");
    lag.release();
    assert_filled_exactly(api);
    assert_eq!(count_requests(&proxy, "/binding"), 70);
    assert_eq!(api.get("Lease", "kube-system/wasched")["spec"]["leaseTransitions"], 1);
}

#[test]
fn a_leader_that_is_frozen_past_its_lease_writes_nothing_when_it_resumes_and_can_lead_again() {
    let Some(plane) = burst() else { return };
    let api = &plane.api;
    let (proxy, config) = plane.proxy();
    let answers = proxy.inject("POST", "/binding", ALWAYS, Fault::HoldAnswer);
    let mut frozen = replica(&config, "1", "8s");
    answers.wait_for_hits(WINDOW);
    // It will wake up to answers that make room for more, and to no news of its successor's work.
    let lag = proxy.hold_watches("/pods");
    frozen.signal(Signal::STOP);
    answers.release();
    let mut successor = replica(&plane.kubeconfig(), "2", "60s");
    assert_filled_exactly(api);

    let writes = count_requests(&proxy, "/namespaces/default/");
    let reads = count_requests(&proxy, "/leases/");
    frozen.signal(Signal::CONT);
    frozen.wait_for_log("the lease was not renewed in time");
    wait_until("it to stand by", || count_requests(&proxy, "/leases/") >= reads + 2);
    assert_eq!(count_requests(&proxy, "/namespaces/default/"), writes);
    lag.release();

    successor.signal(Signal::TERM);
    assert!(successor.wait_for_exit().success());
    api.create(pod("surplus", "1"));
    api.wait_until_refused("surplus", "10 Insufficient cpu");
    let freed = api.node_of("p0");
    api.delete("Pod", "p0");
    assert_eq!(Some(api.wait_until_bound("surplus")), freed);
}

#[test]
fn binding_stops_while_the_lease_cannot_be_renewed_and_sigterm_finishes_what_was_begun() {
    let Some(plane) = Plane::start() else { return };
    let api = &plane.api;
    let (proxy, config) = plane.proxy();
    let holder = || api.get("Lease", "kube-system/wasched")["spec"]["holderIdentity"].take();
    api.create(node("a", 4));
    let mut wasched = replica(&config, "0", "9s");
    settle(api);

    let outage = proxy.inject("*", "/leases", ALWAYS, Fault::Refuse(500));
    wait_for_metric(&wasched, "leader_election_master_status", &[], 0);
    api.create(pod("waits", "1"));
    wait_for_metric(&wasched, "scheduler_pending_pods", &["active"], 1);
    assert_eq!(count_requests(&proxy, "/waits/"), 0);
    outage.release();
    api.wait_until_bound("waits");

    let held = proxy.inject("POST", "/binding", 1, Fault::Hold);
    api.create(pod("begun", "1"));
    held.wait_for_hits(1);
    wasched.signal(Signal::TERM);
    wasched.wait_for_log("stopping");
    api.create(pod("too-late", "1"));
    assert_ne!(holder(), "");
    held.release();
    assert!(wasched.wait_for_exit().success());
    assert_eq!((api.node_of("begun").as_deref(), api.node_of("too-late")), (Some("a"), None));
    api.wait_for_event("begun", "Scheduled");
    assert_eq!(holder(), "");

    // A binding that is never answered may yet happen, so no successor is let in early.
    let held = proxy.inject("POST", "/binding", 1, Fault::Hold);
    let mut wasched = Wasched::start(Wasched::command("run", &config, &["--leader-elect"]));
    held.wait_for_hits(1);
    wasched.signal(Signal::INT);
    assert!(wasched.wait_for_exit().success());
    assert_ne!(holder(), "");
}
