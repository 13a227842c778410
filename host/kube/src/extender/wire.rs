//! The messages of `k8s.io/kube-scheduler/extender/v1`. Its Go types have no JSON tags, so keys are capitalised.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use wasched_cluster::Object;
use wasched_driver::Unscheduled;

use crate::mirror::unscheduled;

/// The limit on the `Pod` and `NodeNames` fields, because a parsed value takes many times the memory of its text. No
/// pod that etcd can store, nor any cluster's list of node names, comes near it.
const MAX_PARSED_BYTES: usize = 4 << 20;

/// What kube-scheduler asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Filter,
    Prioritize,
    Preempt,
}

/// `ExtenderArgs`, or `ExtenderPreemptionArgs`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Args<'a> {
    #[serde(borrow)]
    pod: &'a RawValue,
    nodes: Option<NodeList>,
    node_names: Option<&'a RawValue>,
    node_name_to_victims: Option<BTreeMap<String, Victims<WholePod>>>,
    node_name_to_meta_victims: Option<BTreeMap<String, Victims<MetaPod>>>,
}

#[derive(Deserialize, Serialize)]
struct NodeList {
    items: Option<Vec<Node>>,
}

/// Only a node's name is parsed. Its JSON is returned unchanged, because kube-scheduler scores the nodes that it gets
/// back.
#[derive(Deserialize, Serialize)]
#[serde(try_from = "Box<RawValue>")]
struct Node(NodeText);

#[derive(Serialize)]
#[serde(transparent)]
struct NodeText {
    #[serde(skip)]
    name: String,
    json: Box<RawValue>,
}

impl TryFrom<Box<RawValue>> for Node {
    type Error = &'static str;

    fn try_from(json: Box<RawValue>) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        struct Name {
            name: String,
        }
        let named: Described<Name> = serde_json::from_str(json.get()).map_err(|_| "a node lacks metadata.name")?;
        Ok(Self(NodeText { name: named.metadata.name, json }))
    }
}

#[derive(Deserialize)]
struct Described<T> {
    metadata: T,
}

type WholePod = Described<MetaPod>;

#[derive(Deserialize, Serialize)]
struct MetaPod {
    #[serde(rename = "UID", alias = "uid")]
    uid: String,
}

#[derive(Deserialize, Serialize)]
struct Victims<P> {
    #[serde(rename = "Pods")]
    pods: Option<Vec<P>>,
    #[serde(rename = "NumPDBViolations", default)]
    violations: i64,
}

/// The pod and the nodes that kube-scheduler asks about.
pub struct VerbRequest {
    pub pod: Object,
    /// The `resourceVersion` of kube-scheduler's copy of the pod, or 0.
    pub version: u64,
    /// The `PodScheduled` condition of kube-scheduler's copy, if that is false.
    pub unscheduled: Option<Arc<Unscheduled>>,
    pub nodes: Vec<String>,
}

/// What the response must repeat for each node that passes: its name, its whole object or its victims, in the request's
/// order.
pub struct ResponseItems(Form);

enum Form {
    Names,
    Nodes(Vec<Node>),
    Victims(Vec<Victims<MetaPod>>),
}

/// Why a policy rejects a node.
#[derive(Clone, Debug)]
pub struct NodeRejection {
    pub message: String,
    pub preemption_may_help: bool,
}

/// Parses a request. The error says what is wrong with the body.
pub fn parse(verb: Verb, body: &[u8]) -> Result<(VerbRequest, ResponseItems), String> {
    let args: Args = serde_json::from_slice(body).map_err(|error| error.to_string())?;
    let mut pod: serde_json::Map<String, Value> = parse_field("Pod", args.pod)?;
    // client-go strips these two fields from the objects that it decodes.
    pod.extend([("apiVersion".into(), json!("v1")), ("kind".into(), json!("Pod"))]);
    let pod = Value::Object(pod);
    let version = pod["metadata"]["resourceVersion"].as_str().and_then(|text| text.parse().ok()).unwrap_or(0);
    let unscheduled = unscheduled(&pod["status"]);
    let pod = Object::from_json(pod).map_err(|error| format!("Pod: {error}"))?.on_node(None);

    let (nodes, form) = if verb == Verb::Preempt {
        let shrink = |(node, Victims { pods, violations }): (String, Victims<WholePod>)| {
            (node, Victims { pods: pods.map(|pods| pods.into_iter().map(|pod| pod.metadata).collect()), violations })
        };
        let whole = args.node_name_to_victims.map(|victims| victims.into_iter().map(shrink).collect());
        let victims = args.node_name_to_meta_victims.or(whole);
        let (nodes, victims) =
            victims.ok_or("NodeNameToVictims or NodeNameToMetaVictims is required")?.into_iter().unzip();
        (nodes, Form::Victims(victims))
    } else if let Some(names) = args.node_names {
        (parse_field("NodeNames", names)?, Form::Names)
    } else {
        let nodes = args.nodes.ok_or("Nodes or NodeNames is required")?.items.unwrap_or_default();
        (nodes.iter().map(|node| node.0.name.clone()).collect(), Form::Nodes(nodes))
    };
    Ok((VerbRequest { pod, version, unscheduled, nodes }, ResponseItems(form)))
}

fn parse_field<T: serde::de::DeserializeOwned>(field: &str, json: &RawValue) -> Result<T, String> {
    if json.get().len() > MAX_PARSED_BYTES {
        return Err(format!("{field} is larger than the limit of {} MiB", MAX_PARSED_BYTES >> 20));
    }
    serde_json::from_str(json.get()).map_err(|error| format!("{field}: {error}"))
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct FilterResult<'a> {
    nodes: Option<NodeList>,
    node_names: Option<Vec<&'a String>>,
    failed_nodes: BTreeMap<&'a str, &'a str>,
    failed_and_unresolvable_nodes: BTreeMap<&'a str, &'a str>,
    error: &'a str,
}

/// Encodes an `ExtenderFilterResult` or an `ExtenderPreemptionResult`, given one verdict per node.
pub fn verdicts(nodes: &[String], ResponseItems(form): ResponseItems, verdicts: &[Option<NodeRejection>]) -> Vec<u8> {
    fn passing<T>(items: impl IntoIterator<Item = T>, verdicts: &[Option<NodeRejection>]) -> Vec<T> {
        items.into_iter().zip(verdicts).filter_map(|(item, rejection)| rejection.is_none().then_some(item)).collect()
    }
    let mut result = FilterResult::default();
    match form {
        Form::Names => result.node_names = Some(passing(nodes, verdicts)),
        Form::Nodes(whole) => result.nodes = Some(NodeList { items: Some(passing(whole, verdicts)) }),
        Form::Victims(victims) => {
            let kept = BTreeMap::from_iter(passing(nodes.iter().zip(victims), verdicts));
            return encode(&BTreeMap::from([("NodeNameToMetaVictims", kept)]));
        }
    }
    for (node, rejection) in nodes.iter().zip(verdicts) {
        match rejection {
            Some(NodeRejection { message, preemption_may_help: true }) => result.failed_nodes.insert(node, message),
            Some(NodeRejection { message, .. }) => result.failed_and_unresolvable_nodes.insert(node, message),
            None => None,
        };
    }
    encode(&result)
}

/// Encodes an `ExtenderFilterResult` that fails the cycle. Unlike an HTTP error's body, its text reaches the pod's
/// events.
pub fn filter_error(error: &str) -> Vec<u8> {
    encode(&FilterResult { error, ..FilterResult::default() })
}

/// Encodes a `HostPriorityList`.
pub fn priorities(nodes: &[String], scores: &[u8]) -> Vec<u8> {
    #[derive(Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct HostPriority<'a> {
        host: &'a str,
        score: u8,
    }
    encode(&nodes.iter().zip(scores).map(|(host, &score)| HostPriority { host, score }).collect::<Vec<_>>())
}

fn encode(answer: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(answer).expect("the keys of every map are strings")
}
