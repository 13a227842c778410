//! The three example policies: short, on the SDK alone, and held to the same cases in each language.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, has_toolchain};
use crate::support::{assert_contains, json, stdout};

macro_rules! in_each_language {
    ($($language:ident: $source:literal),+) => {$(
        mod $language {
            #[test]
            fn the_gpu_quota_leaves_the_third_replica_pending() {
                super::check("gpu-quota", stringify!($language), $source, &[Some("gpu-1"), Some("gpu-1"), None]);
            }

            #[test]
            fn the_price_table_sends_a_pod_to_the_smaller_node() {
                super::check("cheapest-node", stringify!($language), $source, &[Some("small-1")]);
            }

            #[test]
            fn the_spot_cap_sends_two_replicas_to_the_on_demand_node() {
                let nodes = ["spot-1", "spot-1", "on-demand-1", "on-demand-1"].map(Some);
                super::check("spot-cap", stringify!($language), $source, &nodes);
            }
        }
    )+};
}

in_each_language!(rust: "src/lib.rs", python: "policy.py", go: "policy.go");

fn check(example: &str, language: &str, source: &str, nodes: &[Option<&str>]) {
    if !has_toolchain(language) {
        return;
    }
    let project = Project::copy_of(&format!("examples/policies/{example}"), language);
    let text = fs::read_to_string(project.path(source)).unwrap();
    assert!(text.lines().count() <= 25, "{text}");
    for binding in [".raw", ".Raw", "wit_world", "wasched_policy_", "PodQuery", "Objects"] {
        assert!(!text.contains(binding), "it uses {binding}");
    }
    assert_contains(&stdout(&mut project.plugin("test")), " passed, 0 failed");
    let report = json(project.wasched().args("schedule -f cluster.yaml -f policy.yaml".split(' ')));
    let placed: Value = report["results"].as_array().unwrap().iter().map(|result| result["node"].clone()).collect();
    assert_eq!(placed, json!(nodes));
}
