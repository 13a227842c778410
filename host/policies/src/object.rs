//! `SchedulingPolicy` and `ClusterSchedulingPolicy`, read strictly.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use wasched_cluster::quantity::Quantity;
use wasched_cluster::syntax::{is_label_key, is_label_value, is_name};
use wasched_cluster::{Key, Requirement, Selector};
use wasched_engine::{FailurePolicy, MAX_WEIGHT, Scope};
use wasched_manifests::{Document, InputError, Origin, Problem, UnknownField, check_kinds, closest, decode};
use wasched_sandbox::Budget;

use crate::oci::is_digest;
use crate::source::{Source, object_key};

pub const GROUP: &str = "wasched.io";
pub const VERSION: &str = "v1alpha1";
pub const API_VERSION: &str = "wasched.io/v1alpha1";
pub const TENANT_KIND: &str = "SchedulingPolicy";
pub const CLUSTER_KIND: &str = "ClusterSchedulingPolicy";

/// A name is part of the prefix of a tenant's annotations, which must stay a valid key.
const MAX_NAME_BYTES: usize = 63;
/// Arguments are copied into every call.
const MAX_ARGS_BYTES: usize = 256 << 10;
/// Selectors are matched outside any budget, so their keys and values are counted.
const MAX_SELECTOR_WORDS: usize = 256;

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
        let metadata = &object["metadata"];
        let text = |field: &str| metadata[field].as_str().unwrap_or_default();
        let name = |field: &str, name: &str| match is_name(name) {
            true => Ok(name.to_owned()),
            false if metadata[field].is_null() => Err(Problem::at(format!("metadata.{field}"), "is required")),
            false => {
                let text = "must be a name of lower-case letters, digits, '-' and '.'";
                Err(Problem::invalid(format!("metadata.{field}"), metadata[field].clone(), text))
            }
        };
        if text("uid").is_empty() {
            check_metadata(metadata)?;
        }
        let is_unset = metadata["namespace"].is_null() || metadata["namespace"] == "";
        let namespace = match object["kind"].as_str() {
            Some(TENANT_KIND) => Some(name("namespace", if is_unset { namespace } else { text("namespace") })?),
            Some(CLUSTER_KIND) => None,
            _ => {
                let text = format!("must be {TENANT_KIND} or {CLUSTER_KIND}");
                return Err(Problem::invalid("kind", object["kind"].clone(), text));
            }
        };
        let mut body = object.as_object().cloned().unwrap_or_default();
        body.retain(|field, _| field != "metadata" && field != "status");
        Ok(Self {
            id: Id { namespace, name: name("name", text("name"))? },
            uid: text("uid").to_owned(),
            generation: metadata["generation"].as_i64().unwrap_or_default(),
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
        match &self.body["spec"]["podSelector"] {
            Value::Null => Some(Selector::default()),
            written => strictly::<LabelSelector>(written).and_then(LabelSelector::check).ok(),
        }
    }

    /// The pods that it is meant for. Where its selector cannot be read, that may be any.
    pub fn scope(&self) -> Scope {
        Scope { namespace: self.id.namespace.clone(), selector: self.selector().unwrap_or_default() }
    }

    /// Whether a field of the spec has this value.
    pub fn says(&self, field: &str, value: &str) -> bool {
        self.body["spec"][field] == value
    }

    pub fn spec(&self) -> Result<Spec, Problem> {
        if self.id.name.len() > MAX_NAME_BYTES {
            return Err(Problem::at("metadata.name", format!("must be at most {MAX_NAME_BYTES} characters")));
        }
        let written = strictly::<Body>(&self.body)?.spec.ok_or_else(|| Problem::at("spec", "is required"))?;
        written.source.as_ref().ok_or_else(|| Problem::at("spec.source", "is required"))?;
        written.check(self.source()?, self.id.namespace.as_deref()).map_err(|problem| problem.within("spec"))
    }
}

/// A misspelt `namespace` would make it another namespace's policy.
fn check_metadata(metadata: &Value) -> Result<(), Problem> {
    const FIELDS: &str = "annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers \
        generateName generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid";
    let mut written = metadata.as_object().into_iter().flat_map(Map::keys);
    written.find(|field| !FIELDS.split(' ').any(|known| known == *field)).map_or(Ok(()), |field| {
        Err(UnknownField { field: format!("metadata.{field}"), suggestion: closest(field, FIELDS.split(' ')) }
            .problem())
    })
}

/// As [`decode`], with an unknown field as an error.
pub fn strictly<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    let (decoded, unknown) = decode(value)?;
    unknown.first().map_or(Ok(decoded), |field| Err(field.problem()))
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

#[derive(Deserialize)]
struct Body {
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    spec: Option<WrittenSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WrittenSpec {
    source: Option<String>,
    digest: Option<String>,
    pull_secret: Option<String>,
    args: Map<String, Value>,
    pod_selector: LabelSelector,
    weight: Option<i64>,
    mode: Option<Mode>,
    failure_policy: Option<OnFailure>,
    kinds: Vec<String>,
    budget: WrittenBudget,
}

#[derive(Deserialize, PartialEq)]
enum Mode {
    Enforce,
    Shadow,
}

#[derive(Deserialize)]
enum OnFailure {
    Fail,
    Ignore,
}

impl WrittenSpec {
    fn check(self, source: Source, namespace: Option<&str>) -> Result<Spec, Problem> {
        match &self.digest {
            Some(digest) if !is_digest(digest) => {
                return Err(Problem::invalid("digest", &**digest, "must be sha256: and 64 hexadecimal digits"));
            }
            Some(_) if matches!(source, Source::Builtin(_)) => {
                return Err(Problem::at(
                    "digest",
                    "must be left out for a built-in plugin, which changes with wasched",
                ));
            }
            None if matches!(source, Source::Https(_)) => {
                return Err(Problem::at("digest", "is required for an https source; `sha256sum` prints it"));
            }
            _ => {}
        }
        let secret = |text: String| match (&source, object_key(&text, namespace)) {
            (Source::Oci(_), Some(key)) => Ok(key),
            (Source::Oci(_), None) => {
                let form = if namespace.is_some() { "a Secret's name" } else { "written as NAMESPACE/NAME" };
                Err(Problem::invalid("pullSecret", text, format!("must be {form}")))
            }
            _ => Err(Problem::at("pullSecret", "is only for an oci:// source")),
        };
        let args = Value::Object(self.args).to_string();
        if args.len() > MAX_ARGS_BYTES {
            return Err(Problem::at("args", format!("must be at most {} KiB of JSON", MAX_ARGS_BYTES >> 10)));
        }
        check_kinds("kinds", &self.kinds)?;
        let (fuel, memory) = self.budget.check().map_err(|problem| problem.within("budget"))?;
        Ok(Spec {
            digest: self.digest,
            pull_secret: self.pull_secret.map(secret).transpose()?,
            args,
            selector: self.pod_selector.check().map_err(|problem| problem.within("podSelector"))?,
            weight: in_range("weight", self.weight.unwrap_or(1), 1, MAX_WEIGHT)?,
            shadow: self.mode == Some(Mode::Shadow),
            on_failure: self.failure_policy.map(|written| match written {
                OnFailure::Fail => FailurePolicy::Fail,
                OnFailure::Ignore => FailurePolicy::Ignore,
            }),
            kinds: self.kinds,
            fuel,
            memory,
            source,
        })
    }
}

pub fn in_range(field: &str, number: i64, least: u32, most: u32) -> Result<u32, Problem> {
    let fitting = u32::try_from(number).ok().filter(|number| (least..=most).contains(number));
    fitting.ok_or_else(|| Problem::invalid(field, number, format!("must be from {least} to {most}")))
}

#[derive(Default, Deserialize)]
pub struct WrittenBudget {
    fuel: Option<Quantity>,
    memory: Option<Quantity>,
}

impl WrittenBudget {
    /// About a minute of one call, during which nothing else is scheduled.
    pub const MAX_FUEL: i64 = 100_000_000_000;

    /// The fuel and the memory.
    pub fn check(&self) -> Result<(Option<u64>, Option<usize>), Problem> {
        let amount = |field: &str, amount: Option<Quantity>, most: i64, text: &str| match amount.map(Quantity::value) {
            Some(amount) if !(1..=most).contains(&amount) => {
                Err(Problem::invalid(field, amount, format!("must be more than 0 and at most {text}")))
            }
            amount => Ok(amount.map(i64::unsigned_abs)),
        };
        let most_memory = format!("{}Mi", Budget::MAX_MEMORY >> 20);
        let memory = amount("memory", self.memory, Budget::MAX_MEMORY as i64, &most_memory)?;
        Ok((amount("fuel", self.fuel, Self::MAX_FUEL, "100G")?, memory.map(|bytes| bytes as usize)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: BTreeMap<String, String>,
    match_expressions: Vec<Requirement>,
}

impl LabelSelector {
    fn check(self) -> Result<Selector, Problem> {
        for (index, Requirement { operator, values, .. }) in self.match_expressions.iter().enumerate() {
            let text = match (operator.as_str(), values.is_empty()) {
                ("In" | "NotIn", true) => "must not be empty for In or NotIn",
                ("Exists" | "DoesNotExist", false) => "must be empty for Exists or DoesNotExist",
                _ => continue,
            };
            return Err(Problem::at(format!("matchExpressions[{index}].values"), text));
        }
        let exact = |(key, value)| Requirement { key, operator: "In".into(), values: vec![value] };
        let all: Vec<_> = self.match_labels.into_iter().map(exact).chain(self.match_expressions).collect();
        if all.iter().map(|requirement| 1 + requirement.values.len()).sum::<usize>() > MAX_SELECTOR_WORDS {
            return Err(Problem::new(format!("must have at most {MAX_SELECTOR_WORDS} keys and values in all")));
        }
        // A key or value that no pod can have would quietly turn the policy off.
        for Requirement { key, values, .. } in &all {
            if !is_label_key(key) {
                return Err(Problem::invalid("", &**key, "not a label's key"));
            }
            if let Some(value) = values.iter().find(|value| !is_label_value(value)) {
                return Err(Problem::invalid("", &**value, "not a label's value"));
            }
        }
        Selector::new(all).map_err(|text| Problem::at("matchExpressions", text))
    }
}
