//! Decisions that owe something to timing come out the same in a replay.

use serde_json::{Value, json};
use wasched_engine::{FailurePolicy, Policy};

use super::assert_reproduced;
use super::live::record;
use crate::engine::workers::{elsewhere, in_worker};
use crate::engine::{puppet, sized};
use crate::scene::{NAMESPACE, annotated, node};
use crate::support::Files;

/// The surveys hash the totals that they read, so an answer from any other moment would pick other nodes.
#[test]
fn a_tenants_answers_on_totals_that_moved_during_its_calls() {
    let files = Files::new();
    let survey = json!({"survey": {"batch": [3], "all": [4], "others": [], "independent": false}});
    let annotate = json!({"annotate": [format!("puppet.{NAMESPACE}.tenant.wasched.io/a"), "b"]});
    let policy =
        Policy { weight: 50, ..in_worker(json!({"filter": survey, "score": survey, "reserve": annotate}), NAMESPACE) };
    let mut rng = fastrand::Rng::with_seed(0);
    record(&files.path("recording"), |live| {
        live.apply((0..40).map(|index| node(&format!("n{index}"))));
        live.enforce([policy]);
        for number in 0..30 {
            live.apply([sized(&format!("p{number}"), 1, 0)]);
            let decisions = live.decisions;
            while live.decisions == decisions {
                if !live.step() {
                    std::thread::park_timeout(std::time::Duration::from_millis(10));
                    continue;
                }
                // Four nodes at a time are filled by another namespace, so the feasible nodes keep changing too.
                live.show(elsewhere(&format!("big-{}", rng.u8(..4)), 16, &format!("n{}", rng.u8(..40))));
            }
        }
    });
    let decisions = json!(assert_reproduced(&files.path("recording")));
    let with =
        |part: &str| decisions.as_array().unwrap().iter().filter(|one| !one["circumstances"][part].is_null()).count();
    assert!(with("answers") >= 25 && with("withheld") >= 10, "{:?}", ["answers", "withheld", "chosen"].map(with));
}

#[test]
fn pods_that_found_a_policy_resting_although_it_would_have_answered_for_them() {
    for on_failure in [FailurePolicy::Fail, FailurePolicy::Ignore] {
        let files = Files::new();
        let refuses = |pod: Value| annotated(pod, "puppet/filter", r#"{"say": "no"}"#);
        record(&files.path("recording"), |live| {
            live.apply([node("a")]);
            live.enforce([Policy { on_failure: Some(on_failure), ..puppet(json!({"obeyPod": true})) }]);
            live.apply(
                (0..3).map(|number| annotated(sized(&format!("bad-{number}"), 0, 0), "puppet/filter", r#""panic""#)),
            );
            live.apply([refuses(sized("innocent", 0, 0))]);
            live.wait(0);
        });
        let decisions = assert_reproduced(&files.path("recording"));
        let innocent = decisions.iter().find(|decision| decision.pod.name.ends_with("/innocent")).unwrap();
        assert!(innocent.failures[0].message.contains("is resting"), "{innocent:?}");
        assert_eq!(innocent.outcome.node.is_some(), on_failure == FailurePolicy::Ignore);
    }
}
