//! Preemption under third parties' policies, which kube-scheduler's recordings cannot show.

use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Object, kind};
use wasched_engine::{FailurePolicy, Nomination, Options, Outcome, Pending, Policy, Scheduler, Wait};

use super::reuse::World;
use super::{cluster, eviction, node_of, object, pending, puppet, random, scheduler, sized, tenant};
use crate::pending::place_pending;
use crate::scene::{NAMESPACE, annotated, labelled, node, on};
use crate::support::assert_contains;

fn preempt(policy: Policy, objects: impl IntoIterator<Item = Value>, pod: Value) -> Pending {
    pending(scheduler([policy], Options::default()).decide(&mut cluster(objects), &object(pod), 0))
}

fn licensed(name: &str, priority: i32, node: &str) -> Value {
    annotated(on(sized(name, 0, priority), node), "licence", "yes")
}

#[test]
fn a_pod_that_only_a_third_party_counts_can_be_evicted() {
    let objects = [node("a"), licensed("holder", 5, "a"), on(sized("bystander", 1, 0), "a")];
    let found = preempt(puppet(json!({"filter": {"avoid": "licence"}})), objects, sized("p", 1, 10));
    assert_eq!(eviction(&found), Some(("a", vec!["holder"])));
}

#[test]
fn nobody_is_evicted_where_a_policy_would_still_refuse() {
    let full = |name: &str| [node(name), on(sized(&format!("on-{name}"), 16, 0), name)];
    let objects = full("a").into_iter().chain([licensed("untouchable", 99, "a")]);
    assert_eq!(eviction(&preempt(puppet(json!({"filter": {"avoid": "licence"}})), objects, sized("p", 1, 10))), None);

    let objects = [full("a"), full("b"), full("c")].concat().into_iter().chain([labelled(node("b"), "disk", "ssd")]);
    let found = preempt(puppet(json!({"filter": {"require": ["disk", "ssd"]}})), objects, sized("p", 1, 10));
    assert_eq!(eviction(&found), Some(("b", vec!["on-b"])));
}

#[test]
fn trials_on_two_nodes_do_not_add_up() {
    let objects = || [node("a"), node("b"), licensed("first", 0, "a"), licensed("second", 1, "b")];
    let under_quota =
        |most: u32| preempt(puppet(json!({"filter": {"quota": ["licence", most]}})), objects(), sized("p", 1, 10));
    assert_eq!(eviction(&under_quota(2)), Some(("a", vec!["first"])));
    assert_eq!(eviction(&under_quota(1)), None);
}

#[test]
fn a_policy_that_failed_and_is_ignored_does_not_stop_preemption() {
    let policy = Policy { on_failure: Some(FailurePolicy::Ignore), ..puppet(json!({"filter": "panic"})) };
    let found = preempt(policy, [node("a"), on(sized("victim", 16, 0), "a")], sized("p", 1, 10));
    assert_eq!(eviction(&found), Some(("a", vec!["victim"])));
}

#[test]
fn a_policy_that_fails_only_in_a_trial_has_the_pod_tried_again_even_if_failures_are_ignored() {
    let policy = Policy { on_failure: Some(FailurePolicy::Ignore), ..puppet(json!({"filter": {"miss": "licence"}})) };
    let victim = annotated(on(sized("victim", 16, 0), "a"), "licence", "yes");
    let found = preempt(policy, [node("a"), victim], sized("p", 1, 10));
    assert_eq!(eviction(&found), None);
    assert!(matches!(found.wait, Wait::Backoff));
}

#[test]
fn a_policy_that_ignores_nominees_does_so_in_trials_too() {
    let mut nominee = annotated(sized("nominee", 0, 20), "licence", "yes");
    nominee["status"] = json!({"nominatedNodeName": "a"});
    for (ignores, expected) in [(true, Some(("a", vec!["holder"]))), (false, None)] {
        let policy = puppet(json!({"filter": {"avoid": "licence"}, "ignoreNominees": ignores}));
        let found = preempt(policy, [node("a"), licensed("holder", 0, "a"), nominee.clone()], sized("p", 1, 10));
        assert_eq!(eviction(&found), expected);
    }
}

#[test]
fn a_tenants_rejection_never_causes_an_eviction() {
    let wants_ssd = || tenant(puppet(json!({"filter": {"require": ["disk", "ssd"]}})), NAMESPACE);
    let full_ssd = || [labelled(node("a"), "disk", "ssd"), on(sized("victim", 16, 0), "a"), node("b")];
    let found = preempt(wants_ssd(), full_ssd(), sized("p", 1, 10));
    assert_contains(&found.message, "nobody is evicted while t1/puppet refuses node b");
    assert_eq!(eviction(&found), None);

    let all_full = || full_ssd().into_iter().chain([on(sized("other", 16, 0), "b")]);
    assert_eq!(eviction(&preempt(wants_ssd(), all_full(), sized("p", 1, 10))), Some(("a", vec!["victim"])));
    let mut nominated = sized("p", 1, 10);
    nominated["status"] = json!({"nominatedNodeName": "b"});
    assert_eq!(eviction(&preempt(wants_ssd(), all_full(), nominated)), None);

    let avoids = tenant(puppet(json!({"filter": {"avoid": "licence"}})), NAMESPACE);
    assert_eq!(eviction(&preempt(avoids, [node("a"), licensed("holder", 0, "a")], sized("p", 1, 10))), None);
}

#[test]
fn a_nomination_outlasts_a_tenants_refusal_only_while_it_is_of_use() {
    let wants_ssd = || tenant(puppet(json!({"filter": {"require": ["disk", "ssd"]}})), NAMESPACE);
    let nominated_for = |node: &str| {
        let mut pod = sized("p", 1, 10);
        pod["status"] = json!({"nominatedNodeName": node});
        pod
    };
    let full_ssd = || [labelled(node("a"), "disk", "ssd"), on(sized("equal", 16, 10), "a"), node("b")];
    assert_eq!(preempt(wants_ssd(), full_ssd(), nominated_for("gone")).nomination, Nomination::Clear);

    let mut scheduler = scheduler([wants_ssd()], Options::default());
    let mut cluster = cluster(full_ssd());
    let pod = object(nominated_for("a"));
    let refused = pending(scheduler.decide(&mut cluster, &pod, 0));
    assert_eq!(refused.nomination, Nomination::Keep);
    cluster.apply(object(on(sized("other", 16, 10), "b")));
    assert!(scheduler.is_worth_retrying(&mut cluster, &pod, &refused.wait, 0).outcome);
    assert_eq!(pending(scheduler.decide(&mut cluster, &pod, 0)).nomination, Nomination::Clear);
}

#[test]
fn offline_the_urgent_go_first_and_victims_leave_at_once() {
    let mut cluster = cluster([node("a"), on(sized("old", 10, 0), "a"), sized("low", 6, 0), sized("high", 12, 10)]);
    let settled = place_pending(&mut scheduler([], Options::default()), &mut cluster, 0);
    assert_eq!(
        (settled[0].pod.name(), node_of(&settled[0].decision), settled[0].victims[0].name()),
        ("high", "a", "old")
    );
    assert!(matches!(settled[1].decision.outcome, Outcome::Pending(_)));
    assert_eq!(cluster.residents(0).len(), 1);
}

/// The victims on one node, found by really removing pods and asking about the whole cluster, with no shortcut.
fn victims_by_hand(
    scheduler: &mut Scheduler,
    mut cluster: Cluster,
    pod: &Object,
    node: &str,
) -> Option<Vec<Arc<Object>>> {
    let row = cluster.row_of(node)?;
    let mut verdict =
        |cluster: &mut Cluster| scheduler.filter(cluster, pod, &[row], 0).outcome.unwrap().rejections.remove(0);
    verdict(&mut cluster).filter(|rejection| rejection.preemption_may_help)?;
    let mut lower: Vec<_> = cluster.residents(row).iter().map(|&slot| cluster.pod(slot).clone()).collect();
    lower.retain(|other| other.pod().priority < pod.pod().priority);
    lower.sort_by_key(|other| (Reverse(other.pod().priority), other.pod().started));
    lower.iter().for_each(|other| drop(cluster.remove(kind::POD, other.key())));
    verdict(&mut cluster).is_none().then_some(())?;
    lower.retain(|other| {
        cluster.apply(other.clone());
        verdict(&mut cluster).is_some() && cluster.remove(kind::POD, other.key()).is_some()
    });
    Some(lower)
}

#[test]
fn skipped_and_batched_trials_find_what_real_evictions_would() {
    let mut evictions = 0;
    for seed in 0..12 {
        let mut world = World::new(seed);
        let policy = puppet(random::survey(&mut world.rng));
        let [mut reusing, mut fresh] =
            [true, false].map(|reuse| scheduler([policy.clone()], Options { reuse, ..Options::default() }));
        let mut checked = 0;
        for step in 0..120 {
            let pod = object(random::pod(&mut world.rng, &format!("p{step}")));
            let found = match reusing.decide(&mut world.cluster, &pod, 0).outcome {
                Outcome::Placed(placement) => {
                    placement.commit(&mut world.cluster, &pod).unwrap();
                    continue;
                }
                Outcome::Pending(found) if pod.pod().priority > 0 && checked < 5 => found,
                Outcome::Pending(_) => continue,
            };
            checked += 1;
            let mut by_hand = |row| {
                victims_by_hand(&mut fresh, world.rebuilt(), &pod, world.cluster.node(row).name())
                    .filter(|victims| !victims.is_empty())
            };
            let candidates: Vec<_> =
                world.cluster.rows().iter().filter_map(|&row| Some((row, by_hand(row)?))).collect();
            let cost = |victims: &[Arc<Object>]| {
                let sum: i64 = victims.iter().map(|victim| i64::from(victim.pod().priority) + (1 << 31)).sum();
                (victims[0].pod().priority, sum, Reverse(victims[0].pod().started))
            };
            let expected = candidates.iter().min_by_key(|(_, victims)| cost(victims)).map(|(row, victims)| {
                let mut names: Vec<&str> = victims.iter().map(|victim| victim.name()).collect();
                names.sort_unstable();
                (world.cluster.node(*row).name(), names)
            });
            assert_eq!(eviction(&found), expected, "seed {seed}, step {step}");
            evictions += usize::from(expected.is_some());
        }
    }
    assert!(evictions > 15, "only {evictions} preemptions were checked");
}
