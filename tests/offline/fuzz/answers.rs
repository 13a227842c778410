//! Random answers from a real component, within the contract and outside it.

use fastrand::Rng;
use serde_json::{Value, json};
use wasched_cluster::{Cluster, Effect};
use wasched_engine::{FailurePolicy, Options, Outcome, Policy};
use wasched_sandbox::{FailureKind, Hook};

use crate::engine::{cluster, object, puppet, random, scheduler, sized, tenant};
use crate::mutation::{damaged, pick, rounds, some};
use crate::pending::place_pending;
use crate::scene::{NAMESPACE, annotated, node, on};

const NODES: [&str; 4] = ["a", "b", "c", "d"];

fn text(rng: &mut Rng) -> String {
    damaged(rng, "said").repeat(*pick(rng, &[0, 1, 1, 1, 300]))
}

fn row(rng: &mut Rng) -> u32 {
    if rng.u8(..30) == 0 { *pick(rng, &[4, 65_536, u32::MAX]) } else { rng.u32(..4) }
}

fn verdicts(rng: &mut Rng) -> Vec<Value> {
    some(rng, 5, |rng| match rng.u8(..16) {
        0 => json!({"rejectPod": [text(rng), rng.bool()]}),
        1 | 2 => json!({"only": some(rng, 8, |rng| *pick(rng, &["a", "b", "c", "d", "", "absent"]))}),
        3 | 4 => json!({"detail": [row(rng), text(rng)]}),
        5 | 6 => json!({"capacity": (0..*pick(rng, &[4, 4, 4, 4, 0, 1, 5])).map(|_| row(rng)).collect::<Vec<_>>()}),
        7 => json!("ignoreNominees"),
        8..11 => json!("promise"),
        _ => json!({"reject": [some(rng, 2, row), text(rng), rng.bool()]}),
    })
}

fn scores(rng: &mut Rng, count: usize) -> Vec<u8> {
    let count = *pick(rng, &[count, count, count, count, 0, 1, 5]);
    (0..count).map(|_| if rng.u8(..20) == 0 { rng.u8(100..) } else { rng.u8(..=100) }).collect()
}

fn scripted(pod: Value, hook: &str, steps: Value) -> Value {
    annotated(pod, &format!("puppet/{hook}"), json!({"script": steps}).to_string())
}

/// The nodes that the steps leave, or `None` if they break the contract.
fn left_by(steps: &[Value]) -> Option<Vec<&'static str>> {
    let mut left = NODES.to_vec();
    let name = |row: &Value| NODES.get(row.as_u64().unwrap() as usize);
    for (call, with) in steps.iter().filter_map(|step| step.as_object()?.iter().next()) {
        match call.as_str() {
            "rejectPod" => left.clear(),
            "only" => left.retain(|name| with.as_array().unwrap().contains(&json!(name))),
            "detail" => drop(name(&with[0])?),
            "capacity" if with.as_array().unwrap().len() != NODES.len() => return None,
            "reject" => {
                let rejected: Vec<_> = with[0].as_array().unwrap().iter().map(name).collect::<Option<_>>()?;
                left.retain(|name| !rejected.contains(&name));
            }
            _ => {}
        }
    }
    Some(left)
}

#[test]
fn an_answer_counts_exactly_as_it_was_given_or_not_at_all() {
    let mut cluster = cluster(NODES.map(node));
    let policy = Policy { on_failure: Some(FailurePolicy::Ignore), ..puppet(json!({"obeyPod": true})) };
    let mut scheduler = scheduler([policy], Options::default());
    rounds(200, |rng| {
        let steps = verdicts(rng);
        let left = left_by(&steps);
        let feasible = left.clone().unwrap_or(NODES.to_vec());
        let scores = scores(rng, feasible.len());
        let is_scored = feasible.len() > 1;
        let is_ranking = scores.len() == feasible.len() && scores.iter().all(|&score| score <= 100);
        let pod = scripted(scripted(sized("p", 1, 0), "filter", json!(steps)), "score", json!([{"scores": scores}]));
        let explained = scheduler.explain(&mut cluster, &object(pod), 0);

        let failed = explained.decision.failures.iter().map(|failure| {
            assert!(matches!(failure.failure.kind, FailureKind::Violation(_)), "{failure}");
            failure.hook
        });
        let broken = [left.is_none().then_some(Hook::Filter), (is_scored && !is_ranking).then_some(Hook::Score)];
        assert_eq!(Vec::from_iter(failed), Vec::from_iter(broken.into_iter().flatten()), "{steps:?} {scores:?}");
        let passed: Vec<_> = explained.nodes.iter().filter(|node| node.feasible).collect();
        assert_eq!(Vec::from_iter(passed.iter().map(|node| &*node.name)), feasible, "{steps:?}");
        let counted = passed.iter().flat_map(|node| &node.scores).filter(|(policy, _)| policy == "puppet");
        let expected = if is_scored && is_ranking { &scores[..] } else { &[] };
        assert_eq!(Vec::from_iter(counted.map(|(_, score)| *score as u8)), expected);
        for rejection in explained.nodes.iter().flat_map(|node| &node.rejection) {
            let mut texts = rejection.reasons.iter().chain(&rejection.detail);
            assert!(texts.all(|text| !text.contains(char::is_control)), "{rejection:?}");
        }
    });
}

fn effect(rng: &mut Rng) -> Value {
    let claim = *pick(rng, &["c0", "c0", "c1", ""]);
    match rng.u8(..5) {
        0 => json!({"selectNode": claim}),
        1 => json!({"bind": [claim, pick(rng, &["v0", "v1", "absent"])]}),
        2 => json!({"annotate": [damaged(rng, "example.com/key"), text(rng)]}),
        _ => json!({"annotate": [pick(rng, &["key", "puppet.t1.tenant.wasched.io/key"]), text(rng)]}),
    }
}

/// Scripts ignore their batch, so they break their promises in every way: under reuse, preemption and nominations.
#[test]
fn no_answer_overfills_a_node_or_takes_more_than_its_policy_may() {
    let mut placed = 0;
    rounds(40, |rng| {
        let mut objects = NODES.map(node).to_vec();
        objects.extend(NODES.map(|name| on(sized(&format!("old-{name}"), 10, 0), name)));
        objects.extend([random::storage_class(), random::claim(rng, 0), random::claim(rng, 1)]);
        for number in 0..2 {
            let mut volume = random::volume(rng, number);
            volume["spec"]["nodeAffinity"].take();
            objects.push(volume);
        }
        let scripts = [(); 3].map(|()| {
            let count = rng.usize(1..5);
            [json!(verdicts(rng)), json!(["promise", {"scores": scores(rng, count)}]), json!(some(rng, 2, effect))]
        });
        for number in 0..10 {
            let mut pod = sized(&format!("new-{number}"), *pick(rng, &[1, 5, 12]), rng.i32(0..3));
            if rng.u8(..4) == 0 {
                pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "c0"}}]);
                pod["status"] = json!({"nominatedNodeName": pick(rng, &NODES)});
            }
            let hooks = ["filter", "score", "reserve"].into_iter().zip(pick(rng, &scripts).clone());
            objects.push(hooks.fold(pod, |pod, (hook, steps)| scripted(pod, hook, steps)));
        }
        let on_failure = Some(*pick(rng, &[FailurePolicy::Ignore, FailurePolicy::Ignore, FailurePolicy::Fail]));
        let policy = Policy { on_failure, shadow: rng.u8(..5) == 0, ..puppet(json!({"obeyPod": true})) };
        let is_tenant = rng.u8(..3) == 0;
        let mut cluster: Cluster = cluster(objects);
        let mut scheduler = scheduler([if is_tenant { tenant(policy, NAMESPACE) } else { policy }], Options::default());

        for settled in place_pending(&mut scheduler, &mut cluster, 0) {
            match settled.decision.outcome {
                Outcome::Pending(pending) => assert!(!pending.message.contains(char::is_control), "{pending:?}"),
                Outcome::Placed(placement) => {
                    placed += 1;
                    for effect in placement.effects {
                        let is_allowed = match &effect {
                            Effect::AnnotatePod { key, .. } => !is_tenant || key.starts_with("puppet.t1.tenant."),
                            Effect::SelectNodeForClaim { claim } | Effect::BindVolume { claim, .. } => {
                                &*claim.name == "c0" && !settled.pod.pod().claims.is_empty()
                            }
                            Effect::ReserveClaim(_) => false,
                        };
                        assert!(is_allowed, "{effect:?}");
                    }
                }
            }
        }
        for name in NODES {
            let residents = cluster.objects("Pod").filter(|pod| pod.resident_of() == Some(name));
            assert!(residents.map(|pod| pod.pod().requests.get("cpu")).sum::<i64>() <= 16_000);
        }
    });
    assert!(placed > 100, "{placed}");
}
