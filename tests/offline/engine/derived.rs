//! Derived values are computed once, kept by what they read, and cost a call the same whether or not they were kept.

use serde_json::{Value, json};
use wasched_cluster::{Cluster, Scene, Transaction};
use wasched_engine::{Options, Policy};
use wasched_sandbox::{Failure, FailureKind};

use super::workers::in_worker;
use super::{cluster, object, pending, puppet, scheduler, sized, tenant};
use crate::scene::{NAMESPACE, node, on};
use crate::support::assert_contains;

#[derive(Debug, PartialEq)]
struct Answer {
    reason: String,
    /// The puppet logs each key that it derives.
    derivations: usize,
    fuel: u64,
}

fn deriving(keys: Value) -> Value {
    json!({"filter": {"derive": keys}})
}

fn ask(policy: &Policy, cluster: &Cluster, now: i64) -> Result<Answer, Failure> {
    let pod = object(sized("p", 1, 0));
    let scene = Scene::new(cluster, &pod, cluster.rows(), now);
    let called = policy.plugin.filter(&policy.setup, scene, false)?;
    Ok(Answer {
        reason: called.answer.veto.unwrap().reasons[0].clone(),
        derivations: called.log.len(),
        fuel: called.fuel,
    })
}

fn namespace(name: &str, team: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": {"team": team}}})
}

#[test]
fn a_value_is_derived_once_and_the_call_pays_only_for_its_bytes() {
    let args = deriving(json!(["spin 1000000", "bytes 3", "spin 1000000"]));
    for policy in [puppet(args.clone()), in_worker(args, NAMESPACE)] {
        let cluster = cluster([node("a")]);
        let first = ask(&policy, &cluster, 0).unwrap();
        assert_eq!(first.derivations, 2);
        assert!(first.fuel < 100_000, "{first:?}");
        assert_eq!(ask(&policy, &cluster, 0).unwrap(), Answer { derivations: 0, ..first });
    }
}

#[test]
fn a_value_is_derived_again_exactly_when_what_it_read_has_changed() {
    // The second key asks whether the seconds 20, 40 and 60 have passed.
    let policy = puppet(deriving(json!(["label shop", "survey 5"])));
    let mut cluster = cluster([node("a"), namespace("shop", "red")]);
    let derivations = |cluster: &Cluster, now, team: &str| {
        let answer = ask(&policy, cluster, now).unwrap();
        assert!(answer.reason.starts_with(&format!("derived {team},")), "{answer:?}");
        answer.derivations
    };
    assert_eq!(derivations(&cluster, 0, "red"), 2);
    cluster.apply(object(namespace("bank", "blue")));
    cluster.apply(object(node("b")));
    assert_eq!(derivations(&cluster, 19, "red"), 0);
    assert_eq!(derivations(&cluster, 20, "red"), 1);
    cluster.apply(object(namespace("shop", "green")));
    assert_eq!(derivations(&cluster, 20, "green"), 1);

    let mut trial = Transaction::begin(&mut cluster);
    trial.apply(object(namespace("shop", "tried")));
    assert_eq!(derivations(&trial, 20, "tried"), 1);
    drop(trial);
    assert_eq!(derivations(&cluster, 20, "green"), 1);
}

#[test]
fn a_preemption_trial_neither_gets_nor_leaves_a_value_that_rests_on_residents() {
    let policy = puppet(deriving(json!(["survey 0", "bytes 1"])));
    let mut cluster = cluster([node("a"), on(sized("resident", 4, 0), "a")]);
    let with_resident = ask(&policy, &cluster, 0).unwrap();
    let mut trial = Transaction::begin(&mut cluster);
    trial.set_residents(0, &[]);
    let without = ask(&policy, &trial, 0).unwrap();
    assert_ne!(without.reason, with_resident.reason);
    assert_eq!(without.derivations, 1);
    drop(trial);
    assert_eq!(ask(&policy, &cluster, 0).unwrap(), Answer { derivations: 0, ..with_resident });
}

#[test]
fn a_kept_answer_is_outdated_by_what_its_derived_value_read() {
    let mut scheduler = scheduler([puppet(deriving(json!(["label shop"])))], Options::default());
    let mut cluster = cluster([node("a")]);
    for team in ["red", "red", "green"] {
        cluster.apply(object(namespace("shop", team)));
        let message = pending(scheduler.decide(&mut cluster, &object(sized("p", 1, 0)), 0)).message;
        assert_contains(&message, &format!("derived {team}"));
    }
}

#[test]
fn no_value_is_shared_between_namespaces_or_between_arguments() {
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s", "namespace": "bank"}});
    let cluster = cluster([node("a"), service]);
    let policy = puppet(deriving(json!(["bytes 1"])));
    let other_arguments = puppet(json!({"filter": {"derive": ["bytes 1"]}, "ignoreNominees": true}));
    let policies = [tenant(policy.clone(), "shop"), tenant(policy.clone(), "bank"), policy, other_arguments];
    for expected in [1, 0] {
        assert_eq!(policies.each_ref().map(|policy| ask(policy, &cluster, 0).unwrap().derivations), [expected; 4]);
    }
}

#[test]
fn values_that_together_pass_the_second_budget_fail_the_call_even_if_all_were_kept() {
    // Each takes a little over half of the budget.
    let keys = ["spin 3000000 a", "spin 3000000 b"];
    let policy = puppet(json!({"obeyPod": true}));
    let cluster = cluster([node("a")]);
    let ask_for = |keys: &[&str]| {
        let mut pod = sized("p", 1, 0);
        pod["metadata"]["annotations"] = json!({"puppet/filter": json!({"derive": keys}).to_string()});
        let pod = object(pod);
        let scene = Scene::new(&cluster, &pod, cluster.rows(), 0);
        policy.plugin.filter(&policy.setup, scene, false).map(drop).map_err(|failure| failure.kind)
    };
    let out_of_fuel = Err(FailureKind::OutOfFuel(policy.setup.budget.fuel));
    assert_eq!(ask_for(&keys), out_of_fuel);
    assert_eq!([ask_for(&keys[..1]), ask_for(&keys[1..])], [Ok(()), Ok(())]);
    assert_eq!(ask_for(&keys), out_of_fuel);
}

#[test]
fn a_derivation_that_goes_wrong_fails_its_call_with_its_own_message() {
    let long_key = "k".repeat((64 << 10) + 1);
    let cases = [
        ("other", "reported an error: the puppet cannot derive that; its log: deriving other"),
        ("nested", "it asked for a derived value within `derive`"),
        ("kind ConfigMap", "not granted the kind \"ConfigMap\""),
        ("spin 4000000000", "own budget, which is of that size; it was in puppet::derive::spin"),
        ("bytes 2000000", "broke the contract"),
        (&long_key, "key is longer than 64 KiB"),
    ];
    for (key, expected) in cases {
        let args = deriving(json!([key]));
        for policy in [puppet(args.clone()), in_worker(args, NAMESPACE)] {
            assert_contains(&ask(&policy, &cluster([node("a")]), 0).unwrap_err().to_string(), expected);
        }
    }
}
