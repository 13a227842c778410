//! Short histories, written out event by event, for bugs that seeded ones have found.

use std::time::Duration;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Key, kind};
use wasched_driver::{
    Action, Answer, Driver, Event, Report, Request, RequestId, Settings, Step, WatchEvent, WriteError,
};
use wasched_engine::PolicySet;

use super::calls::CallError;
use super::objects::{self, LVM_CLASS, OUR_SCHEDULER, POOL_FREE, SELECTED_NODE};
use super::policies;
use super::watch::applied;
use crate::scene::{self, NAMESPACE, NOW, labelled};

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

/// The driver has selected a node for the claim of the pod `db`. That write has succeeded, and no watch has shown it.
fn while_provisioning(test: impl FnOnce(&mut Driver)) {
    let mut scheduler = policies::scheduler(true);
    let mut cluster = Cluster::default();
    let mut driver = Driver::new(&mut scheduler, &mut cluster, Settings::default());
    driver.handle(Event::Policies(PolicySet::default()));
    driver.handle(Event::Leading(true));
    driver.handle(Event::Synced(true));
    let node = labelled(scene::node("a"), POOL_FREE, "4Gi");
    for object in [node, objects::storage_class(LVM_CLASS), objects::claim(&claim_key(), LVM_CLASS, 3)] {
        driver.handle(Event::Watch(applied(&object)));
    }
    let mut db = pod("db");
    db["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    make_ready(&mut driver, &db);
    driver.step();
    let write = sent(&mut driver, |request| matches!(request, Request::WriteVolumes(..))).unwrap();
    driver.handle(Event::Answered(write, Answer::Written(Ok(()))));
    driver.handle(Event::Time { uptime: Duration::from_secs(1), unix_second: NOW });
    test(&mut driver);
}

#[test]
fn an_undo_that_fails_keeps_the_room_and_is_tried_again() {
    let is_undo = |request: &Request| matches!(request, Request::UndoVolumes(..));
    while_provisioning(|driver| {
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
    while_provisioning(|driver| {
        make_ready(driver, &pod("web"));
        driver.handle(deleted(kind::CLAIM, claim_key()));
        driver.handle(Event::Time { uptime: Duration::from_millis(1001), unix_second: NOW });
        driver.step();
        assert_eq!(driver.census().provisioning, 0);
        assert!(!has_decided(driver));
        driver.step();
        assert!(has_decided(driver));
    });
}
