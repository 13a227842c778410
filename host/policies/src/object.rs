//! `SchedulingPolicy` and `ClusterSchedulingPolicy` objects. Their names, sources and selectors can be read even if the
//! rest of the spec is invalid.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasched_cluster::syntax::is_name;
use wasched_cluster::{Key, Selector};
use wasched_engine::{FailurePolicy, Scope};
use wasched_manifests::{Document, InputError, Origin, Problem};
use wasched_sandbox::digest;

use crate::field::Field;
use crate::oci::Reference;
use crate::pod_selector;
use crate::problems::Problems;
use crate::source::Source;

pub const GROUP: &str = "wasched.io";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "wasched.io/v1alpha1";
pub const TENANT_KIND: &str = "SchedulingPolicy";
pub const CLUSTER_KIND: &str = "ClusterSchedulingPolicy";

/// Names a policy. It displays as `name`, or as `namespace/name` for a tenant's policy. Cluster policies sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PolicyId {
    pub namespace: Option<String>,
    pub name: String,
}

impl PolicyId {
    pub fn kind(&self) -> &'static str {
        if self.namespace.is_some() { TENANT_KIND } else { CLUSTER_KIND }
    }

    /// Whether the policy is in `namespace`. `None` stands for the whole cluster.
    pub fn is_in(&self, namespace: Option<&str>) -> bool {
        namespace.is_none() || self.namespace.as_deref() == namespace
    }
}

impl fmt::Display for PolicyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)
    }
}

/// A policy object whose kind and name are valid. Its spec has not been checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    pub id: PolicyId,
    /// Empty unless the object comes from a cluster or from a dump of one.
    pub uid: String,
    pub generation: i64,
    /// The `creationTimestamp`, as RFC 3339 text, which sorts by time.
    pub created: String,
    /// The manifest that declares the policy. `None` for an object from a cluster or a dump.
    pub file: Option<PathBuf>,
    /// The object without its metadata and status.
    pub body: Value,
}

impl Declared {
    /// Reads a policy from a manifest. `namespace` is the default for a `SchedulingPolicy` that names none.
    pub fn of_document(document: &Document, namespace: &str) -> Result<(Self, Origin), InputError> {
        let mut origin = document.origin.clone();
        let mut declared = Self::new(&document.value, namespace).map_err(|problem| origin.error(problem))?;
        origin.object = format!("{} {}", declared.id.kind(), declared.id);
        declared.file = declared.uid.is_empty().then(|| PathBuf::from(&*origin.file));
        Ok((declared, origin))
    }

    /// Checks the object's kind and metadata. `namespace` is the default for a `SchedulingPolicy` that names none.
    pub fn new(object: &Value, namespace: &str) -> Result<Self, Problem> {
        if object["apiVersion"] != API_VERSION {
            return Err(Problem::invalid("apiVersion", object["apiVersion"].clone(), format!("must be {API_VERSION}")));
        }
        let metadata = Field::root(object).get("metadata");
        let text = |field: &str| metadata.value[field].as_str().unwrap_or_default();
        let mut problems = Problems::default();
        if text("uid").is_empty() {
            check_metadata(&metadata, &mut problems);
        }
        let is_unset = metadata.value["namespace"].is_null() || metadata.value["namespace"] == "";
        let namespace = if is_unset { namespace } else { text("namespace") };
        match object["kind"].as_str() {
            Some(TENANT_KIND) => check_name(&metadata.get("namespace"), namespace, &mut problems),
            Some(CLUSTER_KIND) => {}
            _ => {
                let text = format!("must be {TENANT_KIND} or {CLUSTER_KIND}");
                problems.add(Problem::invalid("kind", object["kind"].clone(), text));
            }
        }
        check_name(&metadata.get("name"), text("name"), &mut problems);
        problems.finish()?;
        let namespace = (object["kind"] == TENANT_KIND).then(|| namespace.to_owned());
        let mut body = object.as_object().cloned().unwrap_or_default();
        body.retain(|field, _| field != "metadata" && field != "status");
        Ok(Self {
            id: PolicyId { namespace, name: text("name").to_owned() },
            uid: text("uid").to_owned(),
            generation: metadata.value["generation"].as_i64().unwrap_or_default(),
            created: text("creationTimestamp").to_owned(),
            file: None,
            body: body.into(),
        })
    }

    /// The directory of the policy's manifest, against which a relative source is resolved.
    pub fn directory(&self) -> Option<&Path> {
        let parent = self.file.as_ref()?.parent()?;
        Some(if parent.as_os_str().is_empty() { Path::new(".") } else { parent })
    }

    /// Reads only `spec.source`, and resolves a relative path.
    pub fn source(&self) -> Result<Source, Problem> {
        let written = &self.body["spec"]["source"];
        let wrong = |text: String| Problem::invalid("spec.source", written.clone(), text);
        let source = Source::parse(written.as_str().unwrap_or_default(), self.id.namespace.as_deref());
        Ok(match (source.map_err(wrong)?, self.directory()) {
            (Source::File(path), Some(directory)) => Source::File(directory.join(path)),
            (source, _) => source,
        })
    }

    /// Reads only `spec.podSelector`. Returns `None` if it is invalid.
    pub fn selector(&self) -> Option<Selector> {
        pod_selector::read(&Field::root(&self.body["spec"]["podSelector"]), &mut Problems::default())
    }

    /// The pods that the policy selects. An invalid selector counts as selecting every pod.
    pub fn scope(&self) -> Scope {
        Scope { namespace: self.id.namespace.clone(), selector: self.selector().unwrap_or_default() }
    }

    /// The policy without its candidate.
    pub fn stable(&self) -> Self {
        let mut stable = self.clone();
        if let Some(spec) = stable.body.get_mut("spec").and_then(Value::as_object_mut) {
            spec.remove("candidate");
        }
        stable
    }

    /// A short hash of the spec and of `component`, which is a digest. Every replica computes the same one.
    pub fn revision(&self, component: &str) -> String {
        // A built-in plugin's digest changes with each release of wasched, which must not make a new revision.
        let component = if self.is_builtin() { "" } else { component };
        let hash = digest(format!("{component} {}", self.body["spec"]).as_bytes());
        hash["sha256:".len()..][..12].to_owned()
    }

    /// The source in full, with a tag pinned to the digest `manifest`. A URL's query is left out, as it may hold a
    /// token.
    pub fn reference(&self, manifest: Option<&str>) -> Option<String> {
        Some(match self.source().ok()? {
            Source::Oci(reference) if reference.is_pinned() => reference.to_string(),
            Source::Oci(reference) => Reference { digest: manifest.map(str::to_owned), ..reference }.to_string(),
            Source::ConfigMap(object, key) => format!("configmap://{object}/{key}"),
            Source::Builtin(name) => format!("builtin://{name}"),
            Source::File(path) => path.display().to_string(),
            Source::Https(url) => url.as_str().split(['?', '#']).next()?.to_owned(),
        })
    }

    /// A copy of the policy that accepts only the component with the digest `component`. An OCI `reference` replaces
    /// the source, whose tag may have moved.
    pub fn pinned(&self, component: &str, reference: Option<&str>) -> Self {
        let mut pinned = self.clone();
        if let Some(spec) = pinned.body.get_mut("spec").and_then(|spec| spec.as_object_mut())
            && !self.is_builtin()
        {
            spec.insert("digest".into(), component.into());
            if let Some(reference) = reference.filter(|text| text.starts_with("oci://")) {
                spec.insert("source".into(), reference.into());
            }
        }
        pinned
    }

    pub fn is_builtin(&self) -> bool {
        matches!(self.source(), Ok(Source::Builtin(_)))
    }
}

/// A well-formed spec. `admission::admit` decides whether its author may have what it asks for.
#[derive(Clone, Debug)]
pub struct Spec {
    pub source: Source,
    /// The digest of the component's bytes, not of an OCI manifest.
    pub digest: Option<String>,
    pub pull_secret: Option<Key>,
    /// A JSON object.
    pub args: String,
    pub selector: Selector,
    pub weight: u32,
    pub shadow: bool,
    pub on_failure: Option<FailurePolicy>,
    pub kinds: Vec<String>,
    pub fuel: Option<u64>,
    pub memory: Option<usize>,
}

/// Reports unknown fields of `metadata`. A misspelt `namespace` would otherwise put the policy in another namespace.
fn check_metadata(metadata: &Field<'_>, problems: &mut Problems) {
    const FIELDS: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers \
        generateName generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid";
    if metadata.value.is_object() {
        metadata.check_keys(&FIELDS.split(' ').collect::<Vec<_>>(), problems);
    }
}

/// `name` is the field's text, or the default if the field is absent.
fn check_name(field: &Field<'_>, name: &str, problems: &mut Problems) {
    if is_name(name) {
        return;
    }
    if field.is_given() {
        problems.add(field.invalid("must be a name of lower-case letters, digits, '-' and '.'"));
    } else {
        problems.add(field.problem("is required"));
    }
}
