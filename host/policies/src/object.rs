//! `SchedulingPolicy` and `ClusterSchedulingPolicy` objects, and what can be known of one whose spec is wrong.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use wasched_cluster::syntax::is_name;
use wasched_cluster::{Key, Selector};
use wasched_engine::{FailurePolicy, Scope};
use wasched_manifests::{Document, InputError, Origin, Problem};

use crate::field::Field;
use crate::pod_selector;
use crate::problems::Problems;
use crate::source::Source;

pub const GROUP: &str = "wasched.io";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "wasched.io/v1alpha1";
pub const TENANT_KIND: &str = "SchedulingPolicy";
pub const CLUSTER_KIND: &str = "ClusterSchedulingPolicy";

/// Names a policy. It displays as `name`, or for a tenant's as `namespace/name`. Cluster policies sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub namespace: Option<String>,
    pub name: String,
}

impl Id {
    pub fn kind(&self) -> &'static str {
        if self.namespace.is_some() { TENANT_KIND } else { CLUSTER_KIND }
    }

    /// `None` stands for the whole cluster.
    pub fn is_in(&self, namespace: Option<&str>) -> bool {
        namespace.is_none() || self.namespace.as_deref() == namespace
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.namespace.iter().try_for_each(|namespace| write!(f, "{namespace}/"))?;
        f.write_str(&self.name)
    }
}

/// A policy object whose kind and name are known, and whose spec may still be wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Declared {
    pub id: Id,
    /// Empty unless the object is, or was dumped from, a cluster's.
    pub uid: String,
    pub generation: i64,
    /// As RFC 3339 text, which sorts by time.
    pub created: String,
    /// The file in which somebody wrote it.
    pub file: Option<PathBuf>,
    /// The object without its metadata and status.
    pub body: Value,
}

impl Declared {
    /// `namespace` is for a `SchedulingPolicy` that names none.
    pub fn of_document(document: &Document, namespace: &str) -> Result<(Self, Origin), InputError> {
        let mut origin = document.origin.clone();
        let mut declared = Self::new(&document.value, namespace).map_err(|problem| origin.error(problem))?;
        origin.object = format!("{} {}", declared.id.kind(), declared.id);
        declared.file = declared.uid.is_empty().then(|| PathBuf::from(&*origin.file));
        Ok((declared, origin))
    }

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
            id: Id { namespace, name: text("name").to_owned() },
            uid: text("uid").to_owned(),
            generation: metadata.value["generation"].as_i64().unwrap_or_default(),
            created: text("creationTimestamp").to_owned(),
            file: None,
            body: body.into(),
        })
    }

    /// What relative paths start from.
    pub fn directory(&self) -> Option<&Path> {
        let parent = self.file.as_ref()?.parent()?;
        Some(if parent.as_os_str().is_empty() { Path::new(".") } else { parent })
    }

    /// The source alone, with a relative path resolved.
    pub fn source(&self) -> Result<Source, Problem> {
        let written = &self.body["spec"]["source"];
        let wrong = |text: String| Problem::invalid("spec.source", written.clone(), text);
        let source = Source::parse(written.as_str().unwrap_or_default(), self.id.namespace.as_deref());
        Ok(match (source.map_err(wrong)?, self.directory()) {
            (Source::File(path), Some(directory)) => Source::File(directory.join(path)),
            (source, _) => source,
        })
    }

    /// The selector alone, if it can be read.
    pub fn selector(&self) -> Option<Selector> {
        pod_selector::read(&Field::root(&self.body["spec"]["podSelector"]), &mut Problems::default())
    }

    /// The pods that it is meant for. Where its selector cannot be read, that may be any.
    pub fn scope(&self) -> Scope {
        Scope { namespace: self.id.namespace.clone(), selector: self.selector().unwrap_or_default() }
    }

    /// Whether a field of the spec has this value.
    pub fn says(&self, field: &str, value: &str) -> bool {
        self.body["spec"][field] == value
    }
}

/// A spec that is well formed. Whether its author may have all that it asks for is another matter.
#[derive(Clone, Debug)]
pub struct Spec {
    pub source: Source,
    /// Of the component itself.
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

/// A misspelt `namespace` would make it another namespace's policy.
fn check_metadata(metadata: &Field<'_>, problems: &mut Problems) {
    const FIELDS: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers \
        generateName generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid";
    if metadata.value.is_object() {
        metadata.check_keys(&FIELDS.split(' ').collect::<Vec<_>>(), problems);
    }
}

/// `name` is the field's text, or what stands in for it.
fn check_name(field: &Field<'_>, name: &str, problems: &mut Problems) {
    match is_name(name) {
        true => {}
        false if field.is_given() => {
            problems.add(field.invalid("must be a name of lower-case letters, digits, '-' and '.'"));
        }
        false => problems.add(field.problem("is required")),
    }
}
