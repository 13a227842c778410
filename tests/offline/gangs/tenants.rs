//! A gang under a tenant's policy, whose worker is asked while the cluster moves on.

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Key, kind};
use wasched_engine::{GangDecision, GangVerdict, Grouping, Nomination, Outcome, Scheduler, Spared};

use super::{member, pod_group};
use crate::engine::workers::{elsewhere, in_worker, not_waiting};
use crate::engine::{cluster, sized};
use crate::scene::{NAMESPACE, annotated, labelled, node, on};
use crate::support::assert_contains;

/// So many nodes, and a gang whose members each take a whole node and count towards the tenant's quota.
fn objects(nodes: u32, members: u32, priority: i32) -> Vec<Value> {
    let nodes = (0..nodes).map(|index| node(&format!("n{index}")));
    let counted = |index| annotated(member(sized(&format!("train-{index}"), 16, priority), "train"), "counted", "yes");
    nodes.chain([pod_group("train", members)]).chain((0..members).map(counted)).collect()
}

fn with_quota(most: u32) -> Scheduler {
    let annotate = json!({"annotate": [format!("puppet.{NAMESPACE}.tenant.wasched.io/a"), "b"]});
    not_waiting([in_worker(json!({"filter": {"quota": ["counted", most]}, "reserve": annotate}), NAMESPACE)])
}

/// Decides as the driver does. `meanwhile` runs after each read and each call.
fn decide(scheduler: &mut Scheduler, cluster: &mut Cluster, mut meanwhile: impl FnMut(&mut Cluster)) -> GangDecision {
    let pending = cluster.pending_pods().len();
    loop {
        let first = cluster.get(kind::POD, &Key::new(NAMESPACE, "train-0")).unwrap().clone();
        let Grouping::Gang(gang) = scheduler.grouping(cluster, &first, 0) else { panic!("it must be in a gang") };
        if let Some(decision) = scheduler.try_decide_gang(cluster, &gang, 0, &Spared::default()).decision {
            return decision;
        }
        loop {
            let Some(served) = scheduler.serve_workers(cluster) else {
                std::thread::park();
                continue;
            };
            assert_eq!(cluster.pending_pods().len(), pending, "no member waits half-placed");
            meanwhile(cluster);
            if served.has_ended {
                break;
            }
        }
    }
}

fn message(decision: &GangDecision) -> &str {
    let Outcome::Pending(pending) = &decision.members[0].1.outcome else { panic!("the gang must wait") };
    &pending.message
}

#[test]
fn a_tenants_quota_sees_each_member_as_it_is_placed() {
    let refused = decide(&mut with_quota(3), &mut cluster(objects(6, 4, 0)), |_| {});
    assert_contains(message(&refused), "3 of 4 fit");
    assert_contains(message(&refused), "SchedulingPolicy t1/puppet refused");

    let placed = decide(&mut with_quota(4), &mut cluster(objects(6, 4, 0)), |_| {});
    for (_, decision) in &placed.members {
        let Outcome::Placed(placement) = &decision.outcome else { panic!("{}", message(&placed)) };
        assert_eq!(placement.effects.len(), 1, "the tenant's annotation outlasts the last check");
    }
}

#[test]
fn a_node_that_is_taken_at_any_moment_of_the_decision_is_given_to_no_member() {
    let mut cluster = cluster(objects(4, 3, 0));
    let undisturbed = decide(&mut with_quota(3), &mut cluster, |_| {});
    let first_node = undisturbed.members[0].1.outcome.node().unwrap();
    let rival = elsewhere("rival", 16, first_node);
    for moment in (0..).step_by(3) {
        cluster.remove(kind::POD, rival.key());
        let mut moments = 0..;
        let arrive = |cluster: &mut Cluster| {
            if moments.next() == Some(moment) {
                cluster.apply(rival.clone());
            }
        };
        let decision = decide(&mut with_quota(3), &mut cluster, arrive);
        if cluster.get(kind::POD, rival.key()).is_none() {
            assert!(moment > 12, "{moment}");
            break;
        }
        let nodes: Vec<&str> = decision.members.iter().filter_map(|(_, decision)| decision.outcome.node()).collect();
        assert!(nodes.len() == 3 && !nodes.contains(&first_node), "moment {moment}: {nodes:?}");
    }
}

#[test]
fn nobody_is_evicted_for_a_gang_that_its_tenant_would_refuse_or_to_make_room_in_the_tenants_quota() {
    let with_residents = |is_counted: bool| {
        let resident = |index| on(sized(&format!("low-{index}"), 16, 0), &format!("n{index}"));
        let residents = (0..3).map(resident).map(|pod| if is_counted { annotated(pod, "counted", "yes") } else { pod });
        cluster(objects(3, 3, 10).into_iter().chain(residents))
    };
    let allowed = decide(&mut with_quota(3), &mut with_residents(false), |_| {});
    let victims = allowed.members.iter().map(|(_, decision)| match &decision.outcome {
        Outcome::Pending(wasched_engine::Pending { nomination: Nomination::Node { victims, .. }, .. }) => victims.len(),
        other => panic!("each member must be nominated: {other:?}"),
    });
    assert_eq!(victims.sum::<usize>(), 3);

    for (quota, is_counted) in [(2, false), (4, true)] {
        let refused = decide(&mut with_quota(quota), &mut with_residents(is_counted), |_| {});
        assert!(matches!(refused.verdict, GangVerdict::Waiting(_)));
        assert_contains(message(&refused), "nobody is evicted while t1/puppet refuses a member's node");
    }
}

#[test]
fn a_tenant_cannot_turn_down_free_nodes_to_have_others_emptied() {
    let residents = (2..5).map(|index| on(sized(&format!("low-{index}"), 16, 0), &format!("n{index}")));
    let mut objects = objects(5, 3, 10);
    objects[2..5].iter_mut().for_each(|node| *node = labelled(node.take(), "disk", "ssd"));
    let mut cluster = cluster(objects.into_iter().chain(residents));
    let mut scheduler = not_waiting([in_worker(json!({"filter": {"require": ["disk", "ssd"]}}), NAMESPACE)]);
    let refused = decide(&mut scheduler, &mut cluster, |_| {});
    assert_contains(message(&refused), "nobody is evicted while its namespace's policies refuse nodes that have room");
}

#[test]
fn a_long_search_through_a_worker_does_not_end_its_own_wait() {
    let mut scheduler = with_quota(69);
    let mut cluster = cluster(objects(70, 70, 0));
    let refused = decide(&mut scheduler, &mut cluster, |_| {});
    let (member, decision) = &refused.members[0];
    let Outcome::Pending(pending) = &decision.outcome else { panic!("the gang must wait") };
    assert!(pending.wait.id().is_some());
    assert!(!scheduler.is_worth_retrying(&mut cluster, member, &pending.wait, 0).outcome);
}
