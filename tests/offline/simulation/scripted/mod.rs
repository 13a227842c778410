//! Short histories, written out event by event, for faults that seeded ones have found or are too small to reach.

mod gangs;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Key, kind};
use wasched_driver::{
    Action, Answer, Driver, Event, Evictions, PodEvent, Report, Request, RequestId, Settings, Step, WatchEvent,
    WriteError,
};
use wasched_engine::PolicySet;

use super::calls::CallError;
use super::devices;
use super::objects::{self, LVM_CLASS, OUR_SCHEDULER, POOL_FREE, SELECTED_NODE};
use super::policies;
use super::watch::applied;
use crate::engine;
use crate::scene::{self, NAMESPACE, NOW, labelled, on};

fn claim_key() -> Key {
    Key::new(NAMESPACE, "data")
}

fn pod(name: &str) -> Value {
    let mut pod = scene::pod(name);
    pod["spec"]["schedulerName"] = OUR_SCHEDULER.into();
    pod
}

fn deleted(kind: &str, key: Key) -> Event {
    Event::Watch(WatchEvent::Deleted(kind.into(), key))
}

fn actions(driver: &mut Driver) -> Vec<Action> {
    std::iter::from_fn(|| driver.next_action()).collect()
}

fn sent(driver: &mut Driver, is_wanted: impl Fn(&Request) -> bool) -> Option<RequestId> {
    actions(driver).into_iter().find_map(|action| match action {
        Action::Send(id, request) if is_wanted(&request) => Some(id),
        _ => None,
    })
}

/// Shows the driver a new pod, and lets the read of the policies for it end.
fn make_ready(driver: &mut Driver, pod: &Value) {
    driver.handle(Event::Watch(applied(pod)));
    assert!(matches!(driver.step(), Step::Idle(_)));
    driver.handle(Event::PoliciesRead);
}

/// Has a leader that has been shown `objects`.
fn with_leader(objects: impl IntoIterator<Item = Value>, test: impl FnOnce(&mut Driver)) {
    with_settings(Settings::default(), objects, test);
}

fn with_settings<T>(
    settings: Settings,
    objects: impl IntoIterator<Item = Value>,
    test: impl FnOnce(&mut Driver) -> T,
) -> T {
    let mut scheduler = policies::scheduler(true);
    let mut cluster = Cluster::default();
    let mut driver = Driver::new(&mut scheduler, &mut cluster, settings);
    driver.handle(Event::Policies(PolicySet::default()));
    driver.handle(Event::Leading(true));
    driver.handle(Event::Synced(true));
    show(&mut driver, objects);
    test(&mut driver)
}

fn show(driver: &mut Driver, objects: impl IntoIterator<Item = Value>) {
    objects.into_iter().for_each(|object| driver.handle(Event::Watch(applied(&object))));
}

/// Does all the work that there is at this second of the driver's life, and returns the requests that it sends.
fn work_at(driver: &mut Driver, second: u64) -> Vec<(RequestId, Arc<Request>)> {
    driver.handle(Event::Time { uptime: Duration::from_secs(second), unix_second: NOW });
    let mut requests = Vec::new();
    loop {
        let mut is_idle = matches!(driver.step(), Step::Idle(_));
        for action in actions(driver) {
            match action {
                Action::Send(id, request) => requests.push((id, request)),
                Action::ReadPolicies(_) => {
                    driver.handle(Event::PoliciesRead);
                    is_idle = false;
                }
                Action::Report(_) => {}
            }
        }
        if is_idle {
            return requests;
        }
    }
}

/// As [`work_at`], and tells the driver that each status is as it wanted already. Returns the other requests.
fn work_without_statuses(driver: &mut Driver, second: u64) -> Vec<(RequestId, Arc<Request>)> {
    let mut requests = work_at(driver, second);
    for (id, _) in requests.extract_if(.., |(_, request)| matches!(**request, Request::Status(_))) {
        driver.handle(Event::Answered(id, Answer::Status(Ok(false))));
    }
    requests.retain(|(_, request)| !matches!(**request, Request::Event(_)));
    requests
}

fn sized(name: &str, cores: u32, priority: i32) -> Value {
    let mut pod = engine::sized(name, cores, priority);
    pod["spec"]["schedulerName"] = OUR_SCHEDULER.into();
    pod
}

/// The driver has selected a node for the claim of the pod `db`. That write has had this result, and no watch shows it.
fn while_provisioning(result: Result<(), CallError>, test: impl FnOnce(&mut Driver)) {
    let node = labelled(scene::node("a"), POOL_FREE, "4Gi");
    with_leader([node, objects::storage_class(LVM_CLASS), objects::claim(&claim_key(), LVM_CLASS, 3)], |driver| {
        let mut db = pod("db");
        db["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        make_ready(driver, &db);
        driver.step();
        for action in actions(driver) {
            let Action::Send(id, request) = action else { continue };
            let answer = match &*request {
                Request::WriteVolumes(..) => Answer::Written(result.map_err(WriteError::from)),
                Request::Status(_) => Answer::Status(Ok(false)),
                other => panic!("unexpected {other:?}"),
            };
            driver.handle(Event::Answered(id, answer));
        }
        driver.handle(Event::Time { uptime: Duration::from_secs(1), unix_second: NOW });
        test(driver);
    });
}

#[test]
fn an_undo_that_fails_keeps_the_room_and_is_tried_again() {
    let is_undo = |request: &Request| matches!(request, Request::UndoVolumes(..));
    while_provisioning(Ok(()), |driver| {
        driver.handle(deleted(kind::POD, Key::new(NAMESPACE, "db")));
        let first = sent(driver, is_undo).unwrap();
        driver.handle(Event::Answered(first, Answer::Undone(vec![Err(WriteError::from(CallError::Timeout))])));
        let claim = driver.cluster().get(kind::CLAIM, &claim_key()).unwrap();
        assert_eq!(claim.annotations().get(SELECTED_NODE), Some("a"));
        assert_eq!(sent(driver, is_undo), None);

        driver.handle(Event::Time { uptime: Duration::from_secs(2), unix_second: NOW });
        let second = sent(driver, is_undo).unwrap();
        driver.handle(Event::Answered(second, Answer::Undone(vec![Ok(true)])));
        assert!(driver.is_settled());
    });
}

#[test]
fn a_step_that_takes_a_pod_off_its_node_runs_no_cycle() {
    let has_decided = |driver: &mut Driver| {
        actions(driver).iter().any(|action| matches!(action, Action::Report(Report::Decided { .. })))
    };
    while_provisioning(Ok(()), |driver| {
        make_ready(driver, &pod("web"));
        driver.handle(deleted(kind::CLAIM, claim_key()));
        driver.handle(Event::Time { uptime: Duration::from_millis(1001), unix_second: NOW });
        driver.step();
        assert_eq!(driver.pod_counts().provisioning, 0);
        assert!(!has_decided(driver));
        driver.step();
        assert!(has_decided(driver));
    });
}

#[test]
fn a_pod_whose_claim_is_slow_to_be_written_is_nominated() {
    let mut user = pod("user");
    user["spec"]["resourceClaims"] = json!([{"name": "gpu", "resourceClaimName": "data"}]);
    with_leader(
        [scene::node("a"), devices::class(), devices::slice("a"), devices::claim(&claim_key(), 1), user],
        |driver| {
            let requests = work_at(driver, 1);
            assert!(
                matches!(&requests[..], [(_, request)] if matches!(**request, Request::ReserveClaims(..))),
                "{requests:?}"
            );
            let requests = work_at(driver, 4);
            let [(_, request)] = &requests[..] else { panic!("{requests:?}") };
            assert!(
                matches!(&**request, Request::Status(write) if write.nomination == Some(Some("a".into()))),
                "{request:?}"
            );
        },
    );
}

#[test]
fn a_pod_with_an_unknown_field_is_warned_of_it_once() {
    let WatchEvent::Applied(mut observed) = applied(&sized("new", 99, 0)) else { unreachable!() };
    observed.unknown_fields = Some("spec.rackAffinity".into());
    with_leader([scene::node("a")], |driver| {
        driver.handle(Event::Watch(WatchEvent::Applied(observed)));
        let mut warnings = Vec::new();
        for second in [1, 400, 800] {
            for (id, request) in work_at(driver, second) {
                match &*request {
                    Request::Event(PodEvent::Warning { reason, message, .. }) => {
                        warnings.push(format!("{reason}: {message}"))
                    }
                    Request::Status(_) => driver.handle(Event::Answered(id, Answer::Status(Ok(false)))),
                    _ => {}
                }
            }
        }
        assert_eq!(
            warnings,
            ["UnknownField: wasched does not know spec.rackAffinity, and enforces no constraint that is stated there"]
        );
    });
}

#[test]
fn a_list_that_repeats_a_placed_pod_does_not_free_its_room() {
    with_leader([scene::node("a"), sized("first", 16, 0)], |driver| {
        assert_eq!(work_without_statuses(driver, 1).len(), 1);
        show(driver, [sized("first", 16, 0), sized("second", 16, 0)]);
        assert!(work_without_statuses(driver, 2).is_empty());
        assert_eq!((driver.pod_counts().binding, driver.pod_counts().unschedulable), (1, 1));
    });
}

#[test]
fn a_namespace_that_is_over_its_share_keeps_no_other_namespaces_pod_parked() {
    let mut others = sized("others", 20, 0);
    others["metadata"]["namespace"] = "other".into();
    with_leader([scene::node("a"), sized("greedy", 99, 0), others], |driver| {
        work_without_statuses(driver, 1);
        let by_namespace = Duration::from_secs(1000);
        driver.handle(Event::TimeSpent { namespace: NAMESPACE.into(), by_namespace, by_retries: Duration::ZERO });
        show(driver, [scene::node("b")]);
        assert!(work_without_statuses(driver, 2).is_empty());

        let mut large = scene::node("c");
        large["status"]["allocatable"]["cpu"] = "32".into();
        show(driver, [large]);
        let [(_, request)] = &work_without_statuses(driver, 3)[..] else { panic!("one pod must be bound") };
        assert!(matches!(&**request, Request::Bind { pod, .. } if pod.name() == "others"));
    });
}

#[test]
fn after_three_failures_to_delete_a_victim_another_node_is_tried() {
    let full = |node: &str, priority| [scene::node(node), on(sized(&format!("on-{node}"), 16, priority), node)];
    with_leader([full("a", 0), full("b", 1)].concat(), |driver| {
        show(driver, [sized("urgent", 16, 10)]);
        let nodes = [10, 20, 30, 40].map(|second| {
            let [(id, request)] = &work_without_statuses(driver, second)[..] else { panic!("one eviction is due") };
            let Request::Evict { node, victims, .. } = &**request else { panic!("{request:?}") };
            let failed = vec![(victims[0].clone(), CallError::Timeout.into())];
            driver.handle(Event::Answered(*id, Answer::Evicted(Evictions { failed, ..Evictions::default() })));
            node.clone()
        });
        assert_eq!(nodes, ["a", "a", "a", "b"]);
    });
}

#[test]
fn a_nominee_whose_binding_is_always_denied_gives_up_its_room_after_half_a_minute() {
    let mut nominee = sized("nominee", 16, 10);
    nominee["status"] = json!({"nominatedNodeName": "a"});
    with_leader([scene::node("a"), nominee], |driver| {
        let holds_room = [1, 21, 31].map(|second| {
            let requests = work_without_statuses(driver, second);
            driver.handle(Event::Answered(requests[0].0, Answer::Written(Err(CallError::Forbidden.into()))));
            work_without_statuses(driver, second);
            !driver.cluster().nominees_for("a").is_empty()
        });
        assert_eq!(holds_room, [true, true, false]);
    });
}

/// The namespace has as many bindings in flight as it may, and they are slow. Returns their numbers.
fn clog_bindings(driver: &mut Driver) -> Vec<RequestId> {
    show(driver, (0..64).map(|number| sized(&format!("slow-{number}"), 0, 99)));
    Vec::from_iter(work_without_statuses(driver, 1).into_iter().map(|(id, _)| id))
}

/// Answers those bindings, and returns the requests that were waiting behind them.
fn unclog_bindings(driver: &mut Driver, slow: Vec<RequestId>) -> Vec<Arc<Request>> {
    slow.into_iter().for_each(|id| driver.handle(Event::Answered(id, Answer::Written(Ok(())))));
    Vec::from_iter(work_without_statuses(driver, 10).into_iter().map(|(_, request)| request))
}

#[test]
fn a_victim_whose_binding_has_not_been_sent_loses_its_place_and_is_not_deleted() {
    with_leader([scene::node("a")], |driver| {
        let slow = clog_bindings(driver);
        for (second, pod) in [(2, sized("modest", 16, 0)), (3, sized("urgent", 16, 10))] {
            show(driver, [pod]);
            assert!(work_without_statuses(driver, second).is_empty());
        }
        let [request] = &unclog_bindings(driver, slow)[..] else { panic!("one pod must be bound") };
        assert!(matches!(&**request, Request::Bind { pod, .. } if pod.name() == "urgent"));
    });
}

#[test]
fn an_eviction_that_has_not_been_sent_goes_with_its_preemptor() {
    for (is_deleted, evictions) in [(false, 1), (true, 0)] {
        with_leader([scene::node("a"), on(sized("victim", 16, 0), "a")], |driver| {
            let slow = clog_bindings(driver);
            show(driver, [sized("urgent", 16, 10)]);
            assert!(work_without_statuses(driver, 2).is_empty());
            if is_deleted {
                driver.handle(deleted(kind::POD, Key::new(NAMESPACE, "urgent")));
            }
            assert_eq!(unclog_bindings(driver, slow).len(), evictions);
        });
    }
}

#[test]
fn a_pod_whose_status_is_never_answered_is_looked_at_less_and_less_often() {
    with_leader([scene::node("a"), sized("large", 20, 0)], |driver| {
        work_at(driver, 1);
        driver.handle(deleted(kind::NODE, Key::new("", "a")));
        let mut reads = 0;
        for millisecond in (2000..12_000).step_by(10) {
            driver.handle(Event::Time { uptime: Duration::from_millis(millisecond), unix_second: NOW });
            driver.step();
            reads += actions(driver).iter().filter(|action| matches!(action, Action::ReadPolicies(_))).count();
            driver.handle(Event::PoliciesRead);
        }
        assert!((10..20).contains(&reads), "{reads}");
    });
}

#[test]
fn a_fence_that_is_denied_is_given_up_when_the_write_can_no_longer_land() {
    while_provisioning(Err(CallError::Timeout), |driver| {
        let needs_fence = [1, 30, 61, 63].map(|second| {
            let [(id, request)] = &work_without_statuses(driver, second)[..] else { panic!("one undo is due") };
            let Request::UndoVolumes(_, writes) = &**request else { panic!("{request:?}") };
            let result = if writes[0].needs_fence { Err(CallError::Forbidden.into()) } else { Ok(false) };
            driver.handle(Event::Answered(*id, Answer::Undone(vec![result])));
            writes[0].needs_fence
        });
        assert_eq!(needs_fence, [true, true, true, false]);
        assert!(!driver.has_unsettled_placements());
    });
}

#[test]
fn an_eviction_that_has_not_been_sent_goes_with_its_preemptors_nomination() {
    with_leader([scene::node("a"), on(sized("victim", 16, 0), "a")], |driver| {
        let slow = clog_bindings(driver);
        for (second, pod) in [(2, sized("urgent", 16, 10)), (3, sized("more-urgent", 16, 20))] {
            show(driver, [pod]);
            assert!(work_without_statuses(driver, second).is_empty());
        }
        let [request] = &unclog_bindings(driver, slow)[..] else { panic!("one eviction is due") };
        assert!(matches!(&**request, Request::Evict { preemptor, .. } if preemptor.name() == "more-urgent"));
        assert_eq!(driver.pod_counts().unschedulable, 1);
    });
}
