//! One Kubernetes object of any kind. It is shrunk and decoded once, when it enters the scheduler.

pub mod kind;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

pub use crate::decode::FieldError;
pub(crate) use crate::decode::Time;
use crate::decode::decode;
use crate::devices::{Pool, ResourceClaim};
use crate::field::{Field, lacks_a_key, unquote, walk};
use crate::json::Json;
use crate::pod::decode::decode_pod;
use crate::shrink::shrink;
use crate::{Group, Labels, Node, Pod};

/// Enough for the text of most objects, so that printing one seldom has to grow its buffer.
const USUAL_TEXT_BYTES: usize = 8192;

/// Marks a pod that is nominated only to hold room for its gang, so that plugins can tell it from a preemptor.
const HOLDS_ROOM: &str = "wasched.io/holds-room";

/// Identifies an object within its kind. It displays as `namespace/name`, or as `name` outside namespaces.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Empty for a kind that has no namespaces.
    pub namespace: Arc<str>,
    /// `metadata.name`.
    pub name: Arc<str>,
}

impl Key {
    /// `namespace` is empty for a kind that has none.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &*self.namespace {
            "" => formatter.write_str(&self.name),
            namespace => write!(formatter, "{namespace}/{}", self.name),
        }
    }
}

/// An object of any kind. Cloning is cheap, and two are equal when no plugin could tell them apart.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    kind: Arc<str>,
    key: Key,
    uid: Arc<str>,
    created: Option<i64>,
    terminating: bool,
    labels: Labels,
    annotations: Labels,
    /// `spec.nodeName`. It is kept out of `text`, so that placing a pod rewrites no JSON.
    node_name: Option<Arc<str>>,
    text: Arc<str>,
    decoded: Decoded,
    /// See [`Self::with_accounted_resources`].
    accounted_resources: Option<Arc<[String]>>,
    /// See [`Self::in_group`].
    group: Option<Arc<Group>>,
}

/// The decoded fields of the kinds that the host itself reads.
#[derive(Clone, Debug, PartialEq)]
enum Decoded {
    Pod(Arc<Pod>),
    Node(Arc<Node>),
    ResourceClaim(Arc<ResourceClaim>),
    ResourceSlice(Arc<Pool>),
    None,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TypeMeta {
    api_version: String,
    kind: String,
}

#[derive(Deserialize)]
struct WithMetadata {
    metadata: Metadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: Arc<str>,
    #[serde(default)]
    namespace: Arc<str>,
    #[serde(default)]
    uid: Arc<str>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    #[serde(default)]
    labels: Labels,
    #[serde(default)]
    annotations: Labels,
}

impl Object {
    /// Takes an object as the API server would return it, with `apiVersion`, `kind` and its defaults filled in.
    pub fn from_json(json: Value) -> Result<Self, FieldError> {
        Self::from_tree(json.into())
    }

    /// As [`Self::from_json`], for an object that was parsed with [`Json::parse_object`].
    pub fn from_tree(mut json: Json) -> Result<Self, FieldError> {
        let TypeMeta { api_version, kind } = decode(&json)?;
        let kind = kind::qualified(&api_version, &kind);
        shrink(&kind, &mut json);
        let WithMetadata { metadata } = decode(&json)?;
        let decoded = match kind.as_str() {
            kind::POD => Decoded::Pod(Arc::new(decode_pod(&json, &metadata.namespace, &metadata.name, false)?)),
            kind::NODE => Decoded::Node(Arc::new(Node::decode(&json)?)),
            kind::RESOURCE_CLAIM => Decoded::ResourceClaim(Arc::new(ResourceClaim::decode(&json)?)),
            kind::RESOURCE_SLICE => Decoded::ResourceSlice(Arc::new(Pool::of_slice(&json))),
            _ => Decoded::None,
        };
        let node_name = take_node_name(&mut json);
        let mut text = String::with_capacity(USUAL_TEXT_BYTES);
        json.print(&mut text);
        Ok(Self {
            key: Key {
                namespace: if kind == kind::NODE { Arc::default() } else { metadata.namespace },
                name: metadata.name,
            },
            kind: kind.into(),
            uid: metadata.uid,
            created: metadata.creation_timestamp.map(|time| time.0),
            terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels,
            annotations: metadata.annotations,
            node_name,
            text: text.into(),
            decoded,
            accounted_resources: None,
            group: None,
        })
    }

    /// A pod that asks for nothing, for calls that are not about any pod.
    pub fn placeholder_pod() -> Self {
        let json = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": ""}});
        Self::from_json(json).expect("this is a valid pod")
    }

    /// The object's JSON, without the fields that were removed on entry.
    pub fn to_json(&self) -> Value {
        let mut json: Value = serde_json::from_str(&self.text).unwrap_or_default();
        if let Some(node) = &self.node_name {
            set(&mut json, &["spec", "nodeName"], Value::from(&**node));
        }
        json
    }

    /// A copy in which the field at `path` holds `value`. Null removes the field.
    pub fn with_field(&self, path: &[&str], value: Value) -> Result<Self, FieldError> {
        let mut json = self.to_json();
        set(&mut json, path, value);
        Self::from_json(json)
    }

    /// A copy of this pod with `spec.nodeName` set to `node`, or without it.
    #[must_use]
    pub fn on_node(&self, node: Option<&str>) -> Self {
        Self { node_name: node.map(Arc::from), accounted_resources: None, group: None, ..self.clone() }
    }

    /// A copy of this pod with the requests of a resize counted in the given way (see `Release::sums_resizes_first`).
    /// `None` if that would change nothing.
    pub(crate) fn with_resize_counting(&self, sums_first: bool) -> Option<Self> {
        self.pod().sums_resizes_first.filter(|present| *present != sums_first)?;
        let json = Json::parse_object(&self.text).ok()?;
        let pod = decode_pod(&json, self.namespace(), self.name(), sums_first).ok()?;
        Some(Self { decoded: Decoded::Pod(Arc::new(pod)), ..self.clone() })
    }

    /// A copy of this pod for one cycle, in which some policy accounts for these extended `resources` itself.
    #[must_use]
    pub fn with_accounted_resources(&self, resources: Vec<String>) -> Self {
        Self { accounted_resources: Some(resources.into()), ..self.clone() }
    }

    /// As given to [`with_accounted_resources`](Self::with_accounted_resources).
    pub fn accounted_resources(&self) -> &[String] {
        self.accounted_resources.as_deref().unwrap_or_default()
    }

    /// A copy of this pod for the cycles in which it is judged as a member of `group`.
    #[must_use]
    pub fn in_group(&self, group: &Arc<Group>) -> Self {
        Self { group: Some(group.clone()), ..self.clone() }
    }

    /// As given to [`in_group`](Self::in_group).
    pub fn group(&self) -> Option<&Arc<Group>> {
        self.group.as_ref()
    }

    /// The kind and name of the workload that this pod belongs to. For a Deployment's pod that is the Deployment and
    /// not the ReplicaSet. A pod without a controller is its own workload.
    pub fn workload(&self) -> (&str, &str) {
        let Some(owner) = &self.pod().controller else { return (kind::POD, self.name()) };
        let revision = self.labels.get("pod-template-hash").filter(|_| owner.kind == "ReplicaSet.apps");
        match revision.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-')) {
            Some(deployment) => ("Deployment.apps", deployment),
            None => (&owner.kind, &owner.name),
        }
    }

    /// Whether this pod has neither finished nor been deleted, and so counts towards its workload's replicas.
    pub fn is_active(&self) -> bool {
        !self.pod().finished && !self.is_terminating()
    }

    /// Whether this pod belongs to its node, as a DaemonSet's or a static pod does, and so never moves to another.
    pub fn comes_with_node(&self) -> bool {
        self.is_static() || self.pod().controller.as_ref().is_some_and(|owner| owner.kind == kind::DAEMON_SET)
    }

    /// Whether a kubelet runs this pod from a file of its own, without any scheduler.
    pub fn is_static(&self) -> bool {
        self.annotations.get("kubernetes.io/config.mirror").is_some()
            || self.pod().controller.as_ref().is_some_and(|owner| owner.kind == kind::NODE)
    }

    /// Whether a controller makes another pod, for any node, once this one is deleted.
    pub fn is_replaceable(&self) -> bool {
        self.pod().controller.is_some() && !self.comes_with_node()
    }

    /// The node that a DaemonSet's pod is on or, while it is pending, is tied to by its node affinity.
    pub fn daemon_node(&self) -> Option<&str> {
        let tied_to = || self.pod().required_node_terms.as_ref()?.first()?.match_fields.first()?.values.first();
        self.node_name().or_else(|| tied_to().map(String::as_str)).filter(|_| self.comes_with_node())
    }

    /// The kind, with its API group unless that is the core group: `Pod`, `StorageClass.storage.k8s.io`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Namespace and name.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        &self.key.name
    }

    /// Empty for a kind that has no namespaces.
    pub fn namespace(&self) -> &str {
        &self.key.namespace
    }

    /// `metadata.uid`. Empty for an object that was never applied to an API server.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// `metadata.creationTimestamp`, in seconds since 1970.
    pub fn created(&self) -> Option<i64> {
        self.created
    }

    /// Whether it has a deletion timestamp.
    pub fn is_terminating(&self) -> bool {
        self.terminating
    }

    /// `metadata.labels`.
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// `metadata.annotations`.
    pub fn annotations(&self) -> &Labels {
        &self.annotations
    }

    /// `spec.nodeName`.
    pub fn node_name(&self) -> Option<&str> {
        self.node_name.as_deref()
    }

    /// The node whose resources this pod uses. `None` if the pod has no node or has finished.
    pub fn resident_of(&self) -> Option<&str> {
        self.node_name().filter(|_| matches!(&self.decoded, Decoded::Pod(pod) if !pod.finished))
    }

    /// Whether this pod has a node, and has neither finished nor is being deleted.
    pub fn is_running(&self) -> bool {
        self.resident_of().is_some() && !self.terminating
    }

    /// Whether this pod is nominated for its node only so that room is held there for its gang.
    pub fn holds_room(&self) -> bool {
        self.annotations.get(HOLDS_ROOM).is_some()
    }

    /// A copy of this pending pod that [holds room](Self::holds_room) on `node`. It is never written to the API server.
    pub fn holding_room_on(&self, node: &str) -> Result<Self, FieldError> {
        let mut json = self.to_json();
        set(&mut json, &["status", "nominatedNodeName"], node.into());
        set(&mut json, &["metadata", "annotations", HOLDS_ROOM], "true".into());
        Self::from_json(json)
    }

    /// Whether this is a pod that waits for a node.
    pub fn is_pending(&self) -> bool {
        self.node_name.is_none() && matches!(&self.decoded, Decoded::Pod(pod) if !pod.finished)
    }

    /// The decoded fields of a pod. For another kind, those of a pod that requests nothing.
    pub fn pod(&self) -> &Pod {
        static NONE: LazyLock<Pod> = LazyLock::new(Pod::default);
        match &self.decoded {
            Decoded::Pod(pod) => pod,
            _ => &NONE,
        }
    }

    /// The decoded fields of a node. For another kind, those of a node that offers nothing.
    pub fn node(&self) -> &Node {
        static NONE: LazyLock<Node> = LazyLock::new(Node::default);
        match &self.decoded {
            Decoded::Node(node) => node,
            _ => &NONE,
        }
    }

    /// The decoded fields of a ResourceClaim. For another kind, those of an unallocated claim.
    pub fn resource_claim(&self) -> &ResourceClaim {
        static NONE: ResourceClaim = ResourceClaim { allocation: None, reserved_for: Vec::new(), controller: None };
        match &self.decoded {
            Decoded::ResourceClaim(claim) => claim,
            _ => &NONE,
        }
    }

    /// The pool of a ResourceSlice.
    pub fn pool(&self) -> Option<&Pool> {
        match &self.decoded {
            Decoded::ResourceSlice(pool) => Some(pool),
            _ => None,
        }
    }

    /// The length of the object's JSON.
    pub fn size(&self) -> usize {
        self.text.len()
    }

    /// The object's JSON on one line, without `spec.nodeName`.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// A field by JSON Pointer, as plugins read it: a string as itself, and any other value as JSON.
    pub fn field(&self, pointer: &str) -> Option<Cow<'_, str>> {
        self.read_field(&Field::parse(pointer).ok()?)
    }

    /// As [`field`](Self::field), for a pointer that is already parsed.
    pub(crate) fn read_field(&self, field: &Field) -> Option<Cow<'_, str>> {
        let typed = match field {
            Field::Name => Some(self.name()),
            Field::Namespace => Some(self.namespace()).filter(|namespace| !namespace.is_empty()),
            Field::NodeName if may_hide_node_name(self) => {
                return walk(self.text(), &["spec", "nodeName"].map(String::from));
            }
            Field::NodeName => self.node_name(),
            Field::Label(key) => self.labels().get(key),
            Field::Annotation(key) => self.annotations().get(key),
            Field::Request(resource) => return Some(self.pod().requests.get(resource).to_string().into()),
            Field::Path(segments) => return json_at(self, segments).map(unquote),
            Field::Json(field) => return self.read_field_as_json(field),
        };
        typed.map(Cow::Borrowed)
    }

    fn read_field_as_json(&self, field: &Field) -> Option<Cow<'_, str>> {
        match field {
            Field::Path(segments) => json_at(self, segments),
            Field::NodeName if may_hide_node_name(self) => self.read_field(field),
            _ => self.read_field(field).map(|text| serde_json::Value::from(text).to_string().into()),
        }
    }
}

fn take_node_name(json: &mut Json) -> Option<Arc<str>> {
    let spec = json.get_mut("spec")?;
    let name = Arc::<str>::from(spec.get("nodeName")?.as_str()?);
    spec.remove("nodeName");
    Some(name).filter(|name| !name.is_empty())
}

fn set(json: &mut Value, path: &[&str], value: Value) {
    let place = path.iter().fold(json, |parent, key| {
        if !parent.is_object() {
            *parent = Value::Object(serde_json::Map::new());
        }
        &mut parent[*key]
    });
    *place = value;
}

fn json_at<'a>(object: &'a Object, segments: &[String]) -> Option<Cow<'a, str>> {
    // `spec.nodeName` is stored outside the text, and must be put back when the whole `spec` is read.
    if segments == ["spec"] && object.node_name().is_some() {
        return Some(object.to_json()["spec"].to_string().into());
    }
    if lacks_a_key(object.text(), segments) { None } else { walk(object.text(), segments) }
}

/// A custom resource's `spec.nodeName` need not be a string, and then it stays in the text.
fn may_hide_node_name(object: &Object) -> bool {
    object.node_name().is_none() && object.kind() != kind::POD
}
