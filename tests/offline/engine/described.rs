//! What a policy says of itself decides whether it loads, which hooks are called, and who accounts for a resource.

use serde_json::{Value, json};
use wasched_cluster::Selector;
use wasched_engine::{FailurePolicy, Options, Outcome, Policy};
use wasched_sandbox::{Hook, Setup};

use super::workers::in_worker;
use super::{cluster, node_of, object, pending, puppet, scheduler, sized, tenant};
use crate::scene::{NAMESPACE, labelled, node};
use crate::support::assert_contains;

const LICENCES: &str = "example.com/licences";

/// Why the puppet does not load with these arguments, here and in a worker.
fn refusal(args: Value) -> String {
    let [here, there] = [tenant(puppet(json!({})), NAMESPACE), in_worker(json!({}), NAMESPACE)].map(|policy| {
        let mut setup = Setup { args: args.to_string(), ..policy.setup };
        setup.access.node_fields = Some(vec!["/spec".into()]);
        policy.plugin.validate(&setup).unwrap_err().to_string()
    });
    assert_eq!(here, there);
    here
}

#[test]
fn a_policy_is_refused_at_load_for_its_arguments_or_for_what_it_is_not_granted() {
    let schema = json!({"properties": {"obeyPod": {"const": false}}});
    let cases = [
        (
            json!({"describe": {"schema": schema}, "obeyPod": true}),
            "refused its arguments: obeyPod is true: must be false",
        ),
        (json!({"describe": {"kinds": ["Service", "ConfigMap"]}}), "needs to read ConfigMap, which its policy is not"),
        (
            json!({"describe": {"nodeFields": ["/spec/podCIDR", "/status/images"]}}),
            "needs to read /status/images of nodes",
        ),
    ];
    for (args, expected) in cases {
        assert_contains(&refusal(args), expected);
    }
}

#[test]
fn a_description_that_makes_no_sense_is_refused() {
    let many: Vec<String> = (0..257).map(|number| format!("Kind{number}")).collect();
    let cases = [
        (json!({"omit": ["validate"]}), "which is not `filter`, `score`, `reserve`, `assign` or `propose`"),
        (json!({"accountsFor": ["cpu"]}), "not an extended resource"),
        (json!({"accountsFor": ["kubernetes.io/batch-cpu"]}), "not an extended resource"),
        (json!({"nodeFields": ["spec"]}), "not a JSON Pointer"),
        (json!({"schema": {"not": {}}}), "has the keyword \"not\""),
        (json!({"kinds": many}), "lists more than 256"),
    ];
    for (described, expected) in cases {
        assert_contains(&refusal(json!({"describe": described})), expected);
    }
}

#[test]
fn an_omitted_hook_is_not_called_and_the_policy_is_then_only_a_scorer() {
    let args = json!({"filter": {"say": "no"}, "score": "error", "describe": {"omit": ["filter", "reserve"]}});
    let policy = puppet(args);
    assert_eq!(Vec::from_iter(policy.plugin.hooks()), [Hook::Score, Hook::Validate]);
    assert!(!policy.enforcement().is_required());
    // Other arguments bring the hooks back, though the plugin is shared.
    assert!(policy.plugin.validate(&Setup::default()).unwrap().has(Hook::Filter));

    let mut cluster = cluster([node("a"), node("b")]);
    let decision = scheduler([policy], Options::default()).decide(&mut cluster, &object(sized("p", 1, 0)), 0);
    assert!(["a", "b"].contains(&node_of(&decision)));
    assert_eq!(decision.failures[0].hook, Hook::Score);
}

fn licensed(name: &str, tier: &str) -> Value {
    let mut pod = labelled(sized(name, 1, 0), "tier", tier);
    pod["spec"]["containers"][0]["resources"]["requests"][LICENCES] = 1.into();
    pod
}

fn accounting(omitted: &[&str]) -> Policy {
    puppet(json!({"describe": {"accountsFor": [LICENCES], "omit": omitted}}))
}

#[test]
fn nodes_need_not_offer_a_resource_to_the_pods_of_a_policy_that_accounts_for_it() {
    let mut policy = accounting(&[]);
    policy.scope.selector = serde_json::from_value::<Selector>(json!({"matchLabels": {"tier": "web"}})).unwrap();
    let mut scheduler = scheduler([policy], Options::default());
    let mut cluster = cluster([node("a")]);
    // The pods request the same, so an answer for one must not be reused for the other.
    for (name, tier) in [("p", "web"), ("q", "batch"), ("r", "web")] {
        match scheduler.decide(&mut cluster, &object(licensed(name, tier)), 0).outcome {
            Outcome::Placed(_) => assert_eq!(tier, "web"),
            Outcome::Pending(pending) => {
                assert_eq!(tier, "batch");
                assert_contains(&pending.message, "Insufficient example.com/licences");
            }
        }
    }
}

#[test]
fn only_a_cluster_policy_whose_filter_a_pod_must_pass_can_account_for_a_resource() {
    let shadow = Policy { shadow: true, ..accounting(&[]) };
    let ignorable = Policy { on_failure: Some(FailurePolicy::Ignore), ..accounting(&[]) };
    for policy in [tenant(accounting(&[]), NAMESPACE), shadow, ignorable, accounting(&["filter"])] {
        let mut cluster = cluster([node("a")]);
        let decision = scheduler([policy], Options::default()).decide(&mut cluster, &object(licensed("p", "web")), 0);
        assert_contains(&pending(decision).message, "Insufficient example.com/licences");
    }
}
