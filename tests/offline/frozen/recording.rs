//! A recording of 0.2.0 with gangs, devices and candidates. `tests/offline/recording` replays the one without them.

use serde_json::{Value, json};

use crate::support::{assert_contains, json, wasched};

const FROZEN: &str = "tests/fixtures/recording-1-gangs";

#[track_caller]
fn explain(pod: &str) -> Value {
    let answer = json(wasched().args(["explain", "-n", "shop", pod, "--recording", FROZEN]));
    assert_eq!(answer["reproduced"], true, "{answer}");
    answer
}

#[test]
fn every_decision_is_reproduced() {
    let own = json(wasched().args(["compare", "--recording", FROZEN]));
    let fields = ["decisions", "moved", "changed", "skipped", "gaps"];
    assert_eq!(json!(fields.map(|field| &own[field])), json!([12, [], [], {}, []]));
}

#[test]
fn its_claims_candidates_gangs_and_held_pods_are_explained() {
    assert_eq!(explain("allocates")["devices"]["shop/fresh"][0]["device"], "one");
    assert_eq!(explain("creates")["devices"]["shop/creates-extended-resources-bc086833"][0]["device"], "two");
    assert_eq!(explain("promoted")["candidates"], json!(["promoted"]));
    let shadow = json!({"policy": "compared (candidate)", "node": "c", "reasons": ["node(s) were not in the east"]});
    assert_eq!(explain("compared")["shadows"], json!([shadow]));
    let victim = explain("pair-0");
    assert_eq!([&victim["gang"], &victim["node"], &victim["evicted"]["by"]], ["shop/pair", "b", "shop/urgent-0"]);
    // The victims are on the decision of another member than the one that is named.
    assert_eq!([&victim["evicted"]["node"], &victim["evicted"]["decision"]["pod"]], ["b", "shop/urgent-1"]);
    assert_eq!(explain("urgent-0")["attempts"][0]["nominated"], "b");
    assert_contains(explain("absent")["message"].as_str().unwrap(), "ConfigMap shop/absent does not exist");
}
