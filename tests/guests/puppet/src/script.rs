//! Answers that are spelt out call by call, whether or not the contract allows them.

use serde::Deserialize;
use wasched_sdk::ObjectName;
use wasched_sdk::prelude::*;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Step {
    /// Rows, a reason, and whether preemption may help.
    Reject(Vec<u32>, String, bool),
    RejectPod(String, bool),
    Only(Vec<String>),
    Detail(u32, String),
    Capacity(Vec<u32>),
    IgnoreNominees,
    /// Promises independent rows, and reads something that each placement changes.
    Promise,
    Scores(Vec<u8>),
    Annotate(String, String),
    SelectNode(String),
    Bind(String, String),
}

/// Takes the steps for which the hook has the means, and returns the last scores among them.
pub fn play(
    steps: &[Step],
    pod: &Pod,
    nodes: &Nodes,
    verdicts: Option<&Verdicts>,
    effects: Option<&Effects>,
) -> Scores {
    let rejection = |reason: &String, may_help: &bool| match Rejection::new(reason.clone()) {
        rejection if *may_help => rejection.preemption_may_help(),
        rejection => rejection,
    };
    let claim = |name| ObjectName::namespaced(&pod.namespace(), name);
    let mut scores = Scores::skip();
    for step in steps {
        match (step, verdicts, effects) {
            (Step::Reject(rows, reason, may_help), Some(out), _) => out.reject(rows, &rejection(reason, may_help)),
            (Step::RejectPod(reason, may_help), Some(out), _) => out.reject_pod(&rejection(reason, may_help)),
            (Step::Only(names), Some(out), _) => out.only(names),
            (Step::Detail(row, text), Some(out), _) => out.details(&[*row], |_| text.clone()),
            (Step::Capacity(rows), Some(out), _) => out.capacity(rows),
            (Step::IgnoreNominees, Some(out), _) => out.ignore_nominees(),
            (Step::Promise, ..) => {
                rows_are_independent();
                nodes.requested("cpu");
            }
            (Step::Scores(bytes), ..) => scores = Scores::from_bytes(bytes.clone()),
            (Step::Annotate(key, value), _, Some(out)) => out.annotate_pod(key, value),
            (Step::SelectNode(name), _, Some(out)) => out.select_node_for_claim(&claim(name)),
            (Step::Bind(name, volume), _, Some(out)) => out.bind_volume(&claim(name), volume),
            _ => {}
        }
    }
    scores
}
