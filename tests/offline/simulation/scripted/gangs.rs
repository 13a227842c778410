//! Scripted histories of gangs: held room, a failed binding, and what waiting costs.

use std::time::Duration;

use serde_json::{Value, json};
use wasched_cluster::{Key, kind};
use wasched_driver::{Action, Answer, Driver, Event, Report, Request, Settings, Step};

use super::{actions, claim_key, deleted, show, sized, with_leader, with_settings, work_without_statuses};
use crate::engine::random::HOSTNAME;
use crate::scene::{self, NAMESPACE, NOW, annotated, controlled_by, labelled, on};
use crate::simulation::calls::CallError;
use crate::simulation::gangs::{GANG_NAME, MIN_AVAILABLE};
use crate::simulation::objects::{self, LVM_CLASS, POOL_FREE, SELECTED_NODE};

/// Its members are `NAME-0` and so on, and all must run. Nodes have 16 cores.
fn gang(name: &str, size: u32, cores: u32) -> Vec<Value> {
    let member = |number| annotated(sized(&format!("{name}-{number}"), cores, 0), GANG_NAME, name);
    (0..size).map(|number| annotated(member(number), MIN_AVAILABLE, size.to_string())).collect()
}

fn holding_for(seconds: u64) -> Settings {
    Settings { gang_hold: Duration::from_secs(seconds), ..Settings::default() }
}

fn end(driver: &mut Driver, pod: &str) {
    driver.handle(deleted(kind::POD, Key::new(NAMESPACE, pod)));
}

/// Lets the driver work for the ten seconds from `first`, and carries its bindings out. Returns the bound pods' names.
fn bind_from(driver: &mut Driver, first: u64) -> Vec<String> {
    let mut bound = Vec::new();
    for second in first..first + 10 {
        for (id, request) in work_without_statuses(driver, second) {
            let Request::Bind { pod, node, .. } = &*request else { panic!("unexpected {request:?}") };
            driver.handle(Event::Answered(id, Answer::Written(Ok(()))));
            show(driver, [on(pod.to_json(), node)]);
            bound.push(pod.name().to_owned());
        }
    }
    bound.sort();
    bound
}

/// Eight small pods fill two nodes, and a gang waits for both. Every 20 s the oldest small pod ends and another comes.
/// Returns how many have ended when the gang is bound.
fn ends_until_gang_is_bound(settings: Settings) -> Option<u64> {
    let small = |number: u64| sized(&format!("small-{number}"), 4, 0);
    let residents = (0..8).map(|number| on(small(number), ["a", "b"][number as usize % 2]));
    let objects = [scene::node("a"), scene::node("b")].into_iter().chain(residents).chain(gang("large", 2, 16));
    with_settings(settings, objects, |driver| {
        assert!(bind_from(driver, 1).is_empty());
        (1..=20).find(|ends| {
            end(driver, &format!("small-{}", ends - 1));
            show(driver, [small(ends + 7)]);
            let bound = bind_from(driver, 20 * ends);
            bound == ["large-0", "large-1"]
        })
    })
}

#[test]
fn held_room_keeps_a_stream_of_small_pods_from_starving_a_large_gang() {
    assert_eq!(ends_until_gang_is_bound(holding_for(0)), None);
    assert_eq!(ends_until_gang_is_bound(Settings::default()), Some(8));
}

/// The node `a` is empty, and a pod that does not end takes up half of `b`.
fn half_free() -> Vec<Value> {
    vec![scene::node("a"), scene::node("b"), on(sized("lasting", 8, 0), "b")]
}

#[test]
fn held_room_is_given_up_after_its_time_and_held_again_after_as_long() {
    with_settings(holding_for(100), [half_free(), gang("large", 2, 16)].concat(), |driver| {
        bind_from(driver, 1);
        show(driver, [sized("first", 4, 0)]);
        assert!(bind_from(driver, 85).is_empty());
        assert_eq!(bind_from(driver, 102), ["first"]);
        show(driver, [sized("second", 4, 0)]);
        assert_eq!(bind_from(driver, 185), ["second"]);
        bind_from(driver, 210);
        show(driver, [sized("third", 4, 0)]);
        assert!(bind_from(driver, 220).is_empty());
    });
}

#[test]
fn held_room_does_not_stop_a_pod_of_higher_priority() {
    with_leader([half_free(), gang("large", 2, 16)].concat(), |driver| {
        bind_from(driver, 1);
        show(driver, [sized("equal", 4, 0), sized("higher", 4, 1)]);
        assert_eq!(bind_from(driver, 20), ["higher"]);
    });
}

#[test]
fn a_gang_that_could_never_fit_holds_no_room() {
    with_leader([half_free(), gang("huge", 3, 16)].concat(), |driver| {
        bind_from(driver, 1);
        show(driver, [sized("whole-node", 16, 0)]);
        assert_eq!(bind_from(driver, 20), ["whole-node"]);
    });
}

#[test]
fn a_gang_holds_no_room_while_a_static_or_daemon_pod_is_in_its_way() {
    let resident = on(sized("resident", 8, 0), "b");
    let owned_by = |api_version: &str, kind: &str| controlled_by(resident.clone(), api_version, kind, "b");
    let cases = [
        (annotated(resident.clone(), "kubernetes.io/config.mirror", "1"), false),
        (owned_by("v1", "Node"), false),
        (owned_by("apps/v1", "DaemonSet"), false),
        (owned_by("batch/v1", "Job"), true),
    ];
    for (in_the_way, holds_room) in cases {
        let cluster = vec![scene::node("a"), scene::node("b"), in_the_way.clone()];
        with_leader([cluster, gang("large", 2, 16)].concat(), |driver| {
            bind_from(driver, 1);
            show(driver, [sized("whole-node", 16, 0)]);
            assert_eq!(bind_from(driver, 20).is_empty(), holds_room, "{in_the_way}");
        });
    }
}

#[test]
fn held_room_is_given_up_when_its_gang_can_no_longer_fit() {
    with_leader([half_free(), gang("large", 2, 16)].concat(), |driver| {
        bind_from(driver, 1);
        show(driver, [sized("small", 4, 0)]);
        assert!(bind_from(driver, 20).is_empty());
        let mut tainted = scene::node("b");
        tainted["spec"]["taints"] = json!([{"key": "special", "effect": "NoSchedule"}]);
        show(driver, [tainted]);
        assert_eq!([bind_from(driver, 30), bind_from(driver, 40)].concat(), ["small"]);
    });
}

#[test]
fn a_members_failed_binding_keeps_its_room_and_is_sent_again() {
    let objects = [vec![scene::node("a"), scene::node("b")], gang("pair", 2, 16)].concat();
    with_settings(holding_for(0), objects, |driver| {
        let [(first, bound), (second, failed)] = &work_without_statuses(driver, 1)[..] else { panic!("two bindings") };
        let Request::Bind { pod, node, .. } = &**bound else { panic!("{bound:?}") };
        driver.handle(Event::Answered(*first, Answer::Written(Ok(()))));
        show(driver, [on(pod.to_json(), node)]);
        driver.handle(Event::Answered(*second, Answer::Written(Err(CallError::TooManyRequests.into()))));

        // This pod cannot preempt, and would come first in the queue.
        let mut rival = sized("rival", 16, 10);
        rival["spec"]["preemptionPolicy"] = "Never".into();
        show(driver, [rival]);
        let Request::Bind { pod, .. } = &**failed else { panic!("{failed:?}") };
        assert_eq!(bind_from(driver, 1), [pod.name()]);
        assert_eq!(driver.pod_counts().unschedulable, 1);
    });
}

#[test]
fn a_member_that_waits_for_its_volume_is_not_bound_once_the_rest_of_its_gang_is_gone() {
    for (is_other_gone, expected) in [(false, &["pair-1"][..]), (true, &[])] {
        let [running, mut pending] = gang("pair", 2, 4).try_into().unwrap();
        pending["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
        let node = labelled(labelled(scene::node("a"), POOL_FREE, "4Gi"), HOSTNAME, "a");
        let mut claim = objects::claim(&claim_key(), LVM_CLASS, 1);
        // It has the gang's mark, and must not stand in for the member that has gone.
        let mut of_earlier_run = on(gang("pair", 2, 4).remove(0), "a");
        of_earlier_run["metadata"]["name"] = "earlier".into();
        of_earlier_run = controlled_by(of_earlier_run, "batch/v1", "Job", "earlier");
        of_earlier_run["status"]["phase"] = "Succeeded".into();
        let pods = [on(running, "a"), pending, of_earlier_run];
        with_leader([node, objects::storage_class(LVM_CLASS), claim.clone()].into_iter().chain(pods), |driver| {
            let [(id, _)] = work_without_statuses(driver, 1)[..] else { panic!("one write is due") };
            driver.handle(Event::Answered(id, Answer::Written(Ok(()))));
            if is_other_gone {
                end(driver, "pair-0");
            }
            let mut volume = objects::volume("made", LVM_CLASS, 1, "a");
            volume["spec"]["claimRef"] = json!({"namespace": NAMESPACE, "name": "data"});
            claim["metadata"]["resourceVersion"] = "2".into();
            claim["metadata"]["annotations"] = json!({SELECTED_NODE: "a", "pv.kubernetes.io/bind-completed": "yes"});
            claim["spec"]["volumeName"] = "made".into();
            claim["status"]["phase"] = "Bound".into();
            show(driver, [volume, claim]);
            let requests = Vec::from_iter((2..12).flat_map(|second| work_without_statuses(driver, second)));
            let bound = requests.iter().filter_map(|(_, request)| match &**request {
                Request::Bind { pod, .. } => Some(pod.name()),
                _ => None,
            });
            assert_eq!(Vec::from_iter(bound), expected);
        });
    }
}

/// Lets the driver work at this second. Returns how many pods it has decided.
fn decisions_at(driver: &mut Driver, second: u64) -> usize {
    driver.handle(Event::Time { uptime: Duration::from_secs(second), unix_second: NOW + second as i64 });
    let mut decisions = 0;
    loop {
        let is_idle = matches!(driver.step(), Step::Idle(_));
        let actions = actions(driver);
        if is_idle && actions.is_empty() {
            return decisions;
        }
        for action in actions {
            match action {
                Action::Send(id, request) if matches!(*request, Request::Status(_)) => {
                    driver.handle(Event::Answered(id, Answer::Status(Ok(false))));
                }
                Action::Send(id, _) => driver.handle(Event::Answered(id, Answer::Written(Ok(())))),
                Action::ReadPolicies(_) => driver.handle(Event::PoliciesRead),
                Action::Report(report) => decisions += usize::from(matches!(report, Report::Decided { .. })),
            }
        }
    }
}

fn plugin_calls(driver: &Driver) -> u64 {
    driver.scheduler().stats().map(|(_, _, stats)| stats.calls).sum()
}

#[test]
fn waiting_gangs_cost_nothing_until_something_that_they_read_changes() {
    // A gang of two could fit and holds room, and one of three could not.
    for sizes in [&[2][..], &[3], &[2, 2], &[2, 3], &[3, 3]] {
        let gangs = sizes.iter().enumerate().flat_map(|(number, &size)| gang(&format!("g{number}"), size, 16));
        with_leader(half_free().into_iter().chain(gangs), |driver| {
            assert!((1..30).map(|second| decisions_at(driver, second)).sum::<usize>() > 0);
            let calls = plugin_calls(driver);
            for second in (30..280).step_by(10) {
                let mark = second.to_string();
                let claim = objects::claim(&Key::new(NAMESPACE, &mark), LVM_CLASS, 1);
                let node = labelled(scene::node("a"), "example.com/unread", &mark);
                let resident = annotated(on(sized("lasting", 8, 0), "b"), "example.com/unread", &mark);
                show(driver, [claim, node, resident]);
                assert_eq!(decisions_at(driver, second), 0, "at {second} s, with gangs of {sizes:?}");
                assert_eq!(plugin_calls(driver), calls, "at {second} s, with gangs of {sizes:?}");
            }

            show(driver, [scene::node("c"), scene::node("d")]);
            assert!((280..295).map(|second| decisions_at(driver, second)).sum::<usize>() > 0);
            assert!(driver.pod_counts().binding >= 2, "no gang of {sizes:?} is woken: {:?}", driver.pod_counts());
        });
    }
}

#[test]
fn held_room_is_not_taken_from_a_member_whose_binding_is_being_retried() {
    let objects = [vec![scene::node("a"), scene::node("b")], gang("first", 2, 16)].concat();
    with_leader(objects, |driver| {
        let bindings = work_without_statuses(driver, 1);
        show(driver, gang("second", 2, 16));
        assert!(bind_from(driver, 2).is_empty());
        assert_eq!(driver.cluster().nominees().count(), 2, "the second gang holds both nodes");
        for (id, _) in bindings {
            driver.handle(Event::Answered(id, Answer::Written(Err(CallError::TooManyRequests.into()))));
        }
        assert_eq!(bind_from(driver, 15), ["first-0", "first-1"]);
    });
}

/// The names of the pods that the driver asks to have evicted in the ten seconds from `first`. No watch shows that.
fn evictions_from(driver: &mut Driver, first: u64) -> Vec<String> {
    let requests = (first..first + 10).flat_map(|second| work_without_statuses(driver, second));
    let victims = requests.flat_map(|(_, request)| match &*request {
        Request::Evict { victims, .. } => victims.clone(),
        other => panic!("unexpected {other:?}"),
    });
    victims.map(|victim| victim.name().to_owned()).collect()
}

#[test]
fn held_room_is_not_taken_from_a_pod_whose_victim_has_left_for_it() {
    let residents = [on(sized("equal", 8, 10), "a"), on(sized("victim", 8, 0), "a"), on(sized("lasting", 16, 10), "b")];
    with_leader([scene::node("a"), scene::node("b")].into_iter().chain(residents), |driver| {
        show(driver, [sized("preemptor", 8, 10)]);
        assert_eq!(evictions_from(driver, 1), ["victim"]);
        let at_its_priority = |mut member: Value| {
            member["spec"]["priority"] = 10.into();
            member
        };
        show(driver, gang("later", 3, 8).into_iter().map(at_its_priority));
        assert!(evictions_from(driver, 11).is_empty());
        assert_eq!(driver.cluster().nominees_for("a").len(), 2, "the gang holds room beside the preemptor");
        end(driver, "victim");
        assert_eq!(bind_from(driver, 21), ["preemptor"]);
    });
}

#[test]
fn two_preemptors_do_not_both_take_the_one_member_that_a_gang_can_spare() {
    let nodes = ["a", "b", "c"];
    let running =
        gang("old", 3, 16).into_iter().zip(nodes).map(|(pod, node)| on(annotated(pod, MIN_AVAILABLE, "2"), node));
    with_leader(nodes.map(scene::node).into_iter().chain(running), |driver| {
        show(driver, [sized("first", 16, 10), sized("second", 16, 10)]);
        let [spare] = &evictions_from(driver, 1)[..] else { panic!("one victim, until the watch shows it leaving") };
        end(driver, spare);
        let later = (11..15).flat_map(|second| work_without_statuses(driver, second));
        let evicted = later.filter_map(|(_, request)| match &*request {
            Request::Evict { victims, .. } => Some(victims.len()),
            _ => None,
        });
        assert_eq!(Vec::from_iter(evicted), [2], "the rest of the gang goes whole");
    });
}
