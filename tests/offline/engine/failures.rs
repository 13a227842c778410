//! Plugins that misbehave: the error names them, their failure policy applies, and the next pod still schedules.

use serde_json::{Value, json};
use wasched_cluster::Cluster;
use wasched_engine::{Awaited, FailurePolicy, Options, Outcome, PendingKind, Policy, PolicySet, Scope, Wait};

use super::{cluster, node_of, object, pending, puppet, scheduler, tenant};
use crate::scene::{NAMESPACE, annotated, labelled, node, on, pod};
use crate::support::assert_contains;

/// A hook, what the puppet does in it, and what the message must say.
fn misdeeds() -> Vec<(&'static str, Value, &'static str)> {
    let mut cases = vec![
        ("filter", json!("rejectMissingRow"), "it named row 2 of a batch of 2 nodes"),
        ("filter", json!("floodReasons"), "more than 1 MiB of reasons"),
        ("filter", json!("shortCapacity"), "it gave 1 capacities for 2 nodes"),
        ("filter", json!("floodLog"), "chatter chatter"),
        ("filter", json!("readLoop"), "ran out of fuel"),
        ("filter", json!("hoard"), "ran out of memory"),
        ("filter", json!("hugeArgument"), "broke the contract"),
        ("filter", json!({"leakObjects": ["Secret", "/data"]}), "no policy may read Secrets"),
        ("filter", json!({"leakObjects": ["ConfigMap", "/data"]}), r#"not granted the kind "ConfigMap""#),
        ("filter", json!({"leakNodes": "spec"}), r#"JSON Pointer "spec" must start with "/""#),
        ("score", json!("shortScores"), "it gave 1 scores for 2 nodes"),
        ("score", json!("highScore"), "it gave a score of 101"),
        ("reserve", json!({"annotate": ["no spaces", ""]}), r#""no spaces" is not a valid annotation key"#),
        ("reserve", json!({"bind": ["theirs", "disk"]}), "the pod does not use claim t1/theirs"),
    ];
    for hook in ["filter", "score", "reserve"] {
        cases.extend([
            (hook, json!("loop"), "ran out of fuel (10000000 units"),
            (hook, json!("recurse"), "call stack exhausted"),
            (hook, json!("allocate"), "and its budget is 8 MiB"),
            (hook, json!("panic"), r"the puppet's string \u{1b}[31mbroke"),
            (hook, json!("error"), "reported an error: the puppet declines"),
        ]);
    }
    cases
}

fn two_nodes() -> Cluster {
    cluster([node("a"), labelled(node("b"), "disk", "ssd")])
}

#[test]
fn a_failure_names_the_plugin_follows_its_failure_policy_and_spares_the_next_pod() {
    let mut cluster = two_nodes();
    for on_failure in [None, Some(FailurePolicy::Fail), Some(FailurePolicy::Ignore)] {
        let mut policy = Policy { on_failure, ..puppet(json!({"obeyPod": true})) };
        policy.setup.budget.memory = 8 << 20;
        for (hook, act, expected) in misdeeds() {
            // These two must not run out of fuel before they reach the limit that they test.
            policy.setup.budget.fuel = if act == "floodReasons" || act == "hoard" { 1_000_000_000 } else { 10_000_000 };
            let mut scheduler = scheduler([policy.clone()], Options::default());
            let bad = object(annotated(pod("bad"), &format!("puppet/{hook}"), act.to_string()));
            let decision = scheduler.decide(&mut cluster, &bad, 0);

            let message = decision.failures.first().unwrap_or_else(|| panic!("{act} must fail in {hook}")).to_string();
            assert!(message.starts_with(&format!(r#"plugin "puppet" failed in {hook}: it "#)), "{message}");
            assert_contains(&message, expected);
            assert!(message.len() < 1024 && !message.contains(char::is_control), "{message:?}");
            if on_failure.map_or(hook == "score", |chosen| chosen == FailurePolicy::Ignore) {
                assert!(matches!(&decision.outcome, Outcome::Placed(placed) if placed.policies.is_empty()), "{act}");
            } else {
                let pending = pending(decision);
                assert_eq!((pending.kind, &pending.message), (PendingKind::PolicyFailed, &message));
                assert!(matches!(pending.wait, Wait::Backoff));
            }

            let good = object(annotated(pod("good"), "puppet/filter", r#"{"require": ["disk", "ssd"]}"#));
            let decision = scheduler.decide(&mut cluster, &good, 0);
            assert_eq!((node_of(&decision), decision.failures.len()), ("b", 0));
        }
    }
}

#[test]
fn nothing_that_a_guest_stores_survives_to_the_next_call() {
    let policy = puppet(json!({"filter": "remember", "score": "remember", "reserve": "remember"}));
    let mut cluster = two_nodes();
    let mut scheduler = scheduler([policy], Options { reuse: false, ..Options::default() });
    for name in ["first", "second", "third"] {
        let decision = scheduler.decide(&mut cluster, &object(pod(name)), 0);
        assert!(decision.failures.is_empty(), "{}", decision.failures[0]);
    }
    let calls = scheduler.stats().filter(|(policy, ..)| policy.name == "puppet").map(|(.., stats)| stats.calls);
    assert_eq!(calls.collect::<Vec<_>>(), [3, 3, 3]);
}

#[test]
fn a_plugins_reasons_and_details_cannot_steer_a_terminal() {
    let mut scheduler = scheduler([puppet(json!({"filter": {"say": "a\u{1b}[2J\nb\u{202e}"}}))], Options::default());
    let explanation = scheduler.explain(&mut two_nodes(), &object(pod("p")), 0);
    let escaped = r"a\u{1b}[2J\nb\u{202e}";
    assert_eq!(explanation.nodes[0].rejection.as_ref().unwrap().detail.as_deref(), Some(escaped));
    assert_eq!(pending(explanation.decision).summary, format!("0/2 nodes are available: 2 {escaped}."));
}

#[test]
fn a_resting_predicate_lets_no_pod_through_and_is_probed_again() {
    let options = Options { live: true, ..Options::default() };
    let mut cluster = two_nodes();
    let mut scheduler = scheduler([puppet(json!({"obeyPod": true}))], options);
    let bad = object(annotated(pod("bad"), "puppet/filter", r#""error""#));
    let rested: Vec<bool> = (0..5).map(|_| scheduler.decide(&mut cluster, &bad, 100).failures[0].resting).collect();
    assert_eq!(rested, [false, false, false, true, true]);

    let message = pending(scheduler.decide(&mut cluster, &object(pod("good")), 101)).message;
    assert_contains(&message, "is resting after repeated failures");
    node_of(&scheduler.decide(&mut cluster, &object(pod("good")), 102));
}

#[test]
fn a_pod_waits_for_a_policy_that_is_not_loaded() {
    let mut cluster = two_nodes();
    let mut scheduler = scheduler([], Options::default());
    let scope = Scope { namespace: Some(NAMESPACE.into()), ..Scope::default() };
    let late = Awaited::new("late".into(), scope, "still compiling".into());
    scheduler.set_policies(PolicySet { awaited: vec![late], ..PolicySet::default() });
    assert_eq!(pending(scheduler.decide(&mut cluster, &object(pod("p")), 0)).kind, PendingKind::PolicyNotLoaded);
    let mut elsewhere = pod("p");
    elsewhere["metadata"]["namespace"] = "other".into();
    node_of(&scheduler.decide(&mut cluster, &object(elsewhere), 0));
}

#[test]
fn constraints_that_are_not_implemented_keep_a_pod_pending_and_say_so() {
    let with_spec = |field: &str, value: Value| {
        let mut pod = pod("p");
        pod["spec"][field] = value;
        pod
    };
    let cases = [
        (with_spec("workloadRef", json!({"name": "job"})), "spec.workloadRef.podGroup must name"),
        (labelled(pod("p"), "scheduling.x-k8s.io/pod-group", "g"), "waiting for PodGroup.scheduling.x-k8s.io t1/g"),
        (annotated(pod("p"), "yunikorn.apache.org/task-group-name", "g"), "a task group, which is not implemented"),
        (with_spec("schedulingGates", json!([{"name": "example.com/quota"}])), "scheduling gates: example.com/quota"),
    ];
    let mut cluster = two_nodes();
    let mut scheduler = scheduler([], Options::default());
    for (pod, expected) in cases {
        assert_contains(&pending(scheduler.decide(&mut cluster, &object(pod), 0)).message, expected);
    }
}

#[test]
fn a_tenant_sees_its_own_namespace_and_little_of_nodes() {
    let foreign = |mut object: Value| {
        object["metadata"]["namespace"] = "other".into();
        object
    };
    let service =
        |name: &str| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, "namespace": NAMESPACE}});
    let secretive = annotated(labelled(node("a"), "disk", "ssd"), "note", "private");
    let mut cluster = cluster([
        secretive,
        on(pod("mine"), "a"),
        foreign(on(pod("theirs"), "a")),
        service("own"),
        foreign(service("alien")),
    ]);
    let cases = [
        (json!({"leakResidents": "/metadata/name"}), "saw [mine]"),
        (json!({"leakObjects": ["Service", "/metadata/name"]}), "saw [own]"),
        (json!({"leakNodes": "/metadata/labels/disk"}), "saw [ssd]"),
        (json!({"leakNodes": "/metadata/annotations/note"}), "not granted the node field metadata.annotations.note"),
        (json!({"leakNodes": "/metadata"}), "not granted the node field metadata"),
    ];
    for (act, expected) in cases {
        let mut scheduler = scheduler([tenant(puppet(json!({"filter": act})), NAMESPACE)], Options::default());
        assert_contains(&pending(scheduler.decide(&mut cluster, &object(pod("p")), 0)).message, expected);
    }
}

#[test]
fn a_tenant_annotates_only_under_its_own_prefix() {
    let outcome = |key: &str| {
        let policy = tenant(puppet(json!({"reserve": {"annotate": [key, "1"]}})), NAMESPACE);
        scheduler([policy], Options::default()).decide(&mut two_nodes(), &object(pod("p")), 0)
    };
    assert!(
        matches!(outcome("puppet.t1.tenant.wasched.io/mark").outcome, Outcome::Placed(placed) if placed.effects.len() == 1)
    );
    assert_contains(
        &pending(outcome("wasched.io/selected-devices")).message,
        "keys start with puppet.t1.tenant.wasched.io/",
    );
}

#[test]
fn a_shadow_changes_nothing_and_reports_what_it_would_have() {
    let prefers_a = Policy { name: "real".into(), ..puppet(json!({"score": {"require": ["disk", "hdd"]}})) };
    let mut cluster = cluster([labelled(node("a"), "disk", "hdd"), labelled(node("b"), "disk", "ssd")]);
    let cases = [
        (json!({"filter": {"require": ["disk", "ssd"]}}), Some(Some("b"))),
        (json!({"filter": {"require": ["disk", "tape"]}}), Some(None)),
        (json!({"score": {"require": ["disk", "ssd"]}}), Some(Some("b"))),
        (json!({"filter": {"require": ["disk", "hdd"]}}), None),
        (json!({"filter": "panic"}), None),
    ];
    for (args, expected) in cases {
        let shadow = Policy { shadow: true, weight: 2, ..puppet(args) };
        let decision =
            scheduler([shadow, prefers_a.clone()], Options::default()).decide(&mut cluster, &object(pod("p")), 0);
        assert_eq!((node_of(&decision), decision.shadows.first().map(|note| note.instead.as_deref())), ("a", expected));
    }
}
