//! The first pass: reads inputs, checks each object, and lets live ones through at once.
//!
//! An object without a uid may depend on one that comes later (its PriorityClass, the nodes of a DaemonSet), so it
//! waits, as compact text, for the second pass in `apply`.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use wasched_cluster::{Cluster, GROUP_KINDS, Object};

use crate::admit::Admission;
use crate::error::{InputError, Origin, Place, Problem};
use crate::kinds::{self, Kind};
use crate::read::{self, Document, Parsed, Receiver};
use crate::values::{self, list, text};
use crate::warnings::Warnings;
use crate::{controllers, files, limits, validate};

/// The kind with its group, the namespace and the name.
pub(crate) type Key = (String, String, String);

pub(crate) fn key(object: &Value) -> Key {
    let kind = format!("{}.{}", text(&object["kind"]), kinds::group(text(&object["apiVersion"])));
    (kind, text(&object["metadata"]["namespace"]).to_owned(), text(&object["metadata"]["name"]).to_owned())
}

pub(crate) struct Seen {
    pub origin: Origin,
    content: u64,
}

/// An object that waits for the second pass.
pub(crate) struct Waiting {
    pub kind: Option<Kind>,
    pub origin: Origin,
    pub json: Box<str>,
}

impl Waiting {
    fn new(kind: Option<Kind>, origin: Origin, object: &Value) -> Self {
        Self { kind, origin, json: object.to_string().into() }
    }

    pub fn object(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was JSON within the nesting limit when it was stored")
    }
}

/// A sink for [`Loader::new`] that fills a cluster.
pub fn into_cluster(cluster: &mut Cluster) -> impl FnMut(Value) -> Result<(), Problem> {
    |json| {
        cluster.apply(Object::from_json(json)?);
        Ok(())
    }
}

/// Reads inputs into the objects that a cluster would hold once they were all applied.
///
/// Objects of a dump (those with a uid) reach the sink as they are read, and all others during [`Loader::finish`],
/// in the order of the input. Secrets never do.
pub struct Loader<'a> {
    pub(crate) namespace: String,
    pub(crate) sink: &'a mut dyn FnMut(Value) -> Result<(), Problem>,
    pub(crate) live: HashMap<Key, Seen>,
    pub(crate) unapplied: HashMap<Key, Seen>,
    pub(crate) waiting: Vec<Waiting>,
    pub(crate) admission: Admission,
    pub(crate) nodes: Vec<controllers::Node>,
    /// For each workload, the node of every pod of it in the input; empty for one that has none.
    pub(crate) controlled: HashMap<Key, Vec<String>>,
    /// Deployments with a ReplicaSet in the input that will make their pods.
    pub(crate) delegating: HashSet<Key>,
    /// Whether each further kind, with its group, lives in namespaces, as far as is known.
    pub(crate) namespaced: HashMap<String, bool>,
    pub(crate) namespaces: HashSet<String>,
    pub(crate) policies: Vec<Document>,
    pub(crate) warnings: Warnings,
    pub(crate) objects: usize,
    files: HashSet<PathBuf>,
    hasher: RandomState,
}

impl<'a> Loader<'a> {
    /// `namespace` is for objects that name none.
    pub fn new(namespace: &str, sink: &'a mut dyn FnMut(Value) -> Result<(), Problem>) -> Self {
        let namespaced = ["ConfigMap.", "ResourceQuota.", "ServiceAccount."].into_iter().chain(GROUP_KINDS);
        Self {
            namespace: namespace.to_owned(),
            sink,
            live: HashMap::new(),
            unapplied: HashMap::new(),
            waiting: Vec::new(),
            admission: Admission::default(),
            nodes: Vec::new(),
            controlled: HashMap::new(),
            delegating: HashSet::new(),
            namespaced: namespaced.map(|kind| (kind.to_owned(), true)).collect(),
            namespaces: HashSet::new(),
            policies: Vec::new(),
            warnings: Warnings::default(),
            objects: 0,
            files: HashSet::new(),
            hasher: RandomState::new(),
        }
    }

    /// The warnings so far. After an error they are worth showing too: a misspelt field often explains a missing one.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.lines()
    }

    /// Reads a file, every manifest under a directory, or for `-` standard input. No file is read twice.
    pub fn read_path(&mut self, path: &Path) -> Result<(), InputError> {
        if path == Path::new("-") {
            return self.read("standard input", std::io::stdin().lock());
        }
        if !path.is_dir() {
            return self.read_file(path, false);
        }
        let origin = Origin::file(&path.display().to_string());
        let found =
            files::manifests_under(path).map_err(|error| origin.error(Problem::new(format!("cannot list {error}"))))?;
        if found.is_empty() {
            return Err(origin.error(Problem::new("the directory holds no .yaml, .yml or .json file")));
        }
        found.iter().try_for_each(|file| self.read_file(file, true))
    }

    /// Reads YAML or JSON from anywhere. Errors call it `name`.
    pub fn read(&mut self, name: &str, input: impl Read) -> Result<(), InputError> {
        self.stream(&Origin::file(name), input, false)
    }

    /// Takes an object, a `List` or an array of objects that is parsed already.
    pub fn add(&mut self, origin: &Origin, value: Value) -> Result<(), InputError> {
        self.take(value, origin.clone())
    }

    fn read_file(&mut self, path: &Path, is_found: bool) -> Result<(), InputError> {
        let origin = Origin::file(&path.display().to_string());
        let file = read::open(path, &origin)?;
        if path.canonicalize().is_ok_and(|path| !self.files.insert(path)) {
            return Ok(());
        }
        self.stream(&origin, file, is_found)
    }

    /// With `is_found`, the user did not name this file, so it may well be something else, such as a chart's values.
    fn stream(&mut self, file: &Origin, input: impl Read, is_found: bool) -> Result<(), InputError> {
        // The items of a typed list have no kind of their own, and the list's may come after them.
        let mut untyped: Vec<Waiting> = Vec::new();
        let mut is_empty = true;
        let mut take = |Parsed { document: Document { value, origin }, is_item, repeated }| {
            is_empty = false;
            for mut problem in repeated {
                problem.text.push_str("; the last one counts");
                self.warnings.add(&origin, problem);
            }
            let has_kind = value.get("kind").is_some();
            if is_item && (!has_kind || !untyped.is_empty()) {
                self.count(&origin)?;
                untyped.push(Waiting::new(None, origin, &value));
                return Ok(());
            }
            let looks_like_object =
                has_kind || ["items", "metadata", "spec"].iter().any(|field| value.get(field).is_some());
            if is_found && !looks_like_object && !value.is_array() {
                self.warnings.add(&origin, Problem::new("skipped, since it is not a Kubernetes object"));
                return Ok(());
            }
            for item in untyped.drain(..) {
                self.objects -= 1;
                self.take(typed_like(&value, item.object()), item.origin)?;
            }
            self.take(value, origin)
        };
        read::parse(file, input, limits::FILE_BYTES, Receiver { split_lists: true, take: &mut take })?;
        if is_empty && !is_found {
            self.warnings.add(file, Problem::new("holds no objects"));
        }
        Ok(())
    }

    pub(crate) fn count(&mut self, origin: &Origin) -> Result<(), InputError> {
        self.objects += 1;
        if self.objects > limits::OBJECTS {
            return Err(
                origin.error(Problem::new(format!("the input exceeds the limit of {} objects", limits::OBJECTS)))
            );
        }
        Ok(())
    }

    fn take(&mut self, mut value: Value, mut origin: Origin) -> Result<(), InputError> {
        let is_list = text(&value["kind"]).ends_with("List") && value["metadata"].get("name").is_none();
        // As for kubectl, whatever has `items` is a list.
        let items = match &mut value {
            Value::Null => return Ok(()),
            Value::Array(items) => std::mem::take(items),
            Value::Object(map) => match map.get_mut("items") {
                Some(Value::Array(items)) => std::mem::take(items),
                Some(Value::Null) => Vec::new(),
                Some(other) => return Err(origin.error(Problem::invalid("items", other.take(), "must be a list"))),
                None if is_list => return Err(origin.error(Problem::at("items", "is required in a list"))),
                None => {
                    self.count(&origin)?;
                    return self.object(value, &mut origin).map_err(|problem| origin.error(problem));
                }
            },
            _ => return Err(origin.error(Problem::invalid("", value, "not a Kubernetes object"))),
        };
        items.into_iter().enumerate().try_for_each(|(index, item)| {
            let place = if origin.place == Place::Whole { Place::Item(index + 1) } else { origin.place };
            self.take(typed_like(&value, item), origin.at(place))
        })
    }

    /// Names the object in `origin` as soon as that is known.
    fn object(&mut self, mut object: Value, origin: &mut Origin) -> Result<(), Problem> {
        origin.object = describe(&object);
        let [kind_name, api_version] = ["kind", "apiVersion"].map(|field| match &object[field] {
            Value::String(text) if !text.is_empty() => Ok(text.clone()),
            Value::Null => Err(Problem::at(field, "is required in a Kubernetes object")),
            other => Err(Problem::invalid(field, other.clone(), "must be a name")),
        });
        let (kind_name, api_version) = (kind_name?, api_version?);
        let Some(kind) = Kind::of(&api_version, &kind_name)? else {
            return self.other(object, origin);
        };

        if kind.has_other_shape_in(&api_version) {
            let problem = |outcome| {
                let text = format!("has other fields than {}, {outcome}", kind.api_version());
                Problem::invalid("apiVersion", &*api_version, text)
            };
            // The rest of an old cluster's dump is still of use.
            if !kinds::is_live(&object) {
                return Err(problem("to which it must be converted"));
            }
            self.warnings.add(origin, problem("so the object is left out"));
            return Ok(());
        }

        let mut warnings = Vec::new();
        if kinds::group(&api_version) == "resource.k8s.io" {
            // A cluster may well serve these in an earlier version.
            object["apiVersion"] = kind.api_version().into();
        } else if api_version != kind.api_version() {
            warnings.push(Problem::invalid(
                "apiVersion",
                api_version,
                format!("not served any more; read as {}", kind.api_version()),
            ));
            object["apiVersion"] = kind.api_version().into();
        }
        values::drop_nulls(&mut object);
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.remove("managedFields");
            if !kind.is_namespaced() {
                metadata.remove("namespace");
            } else if metadata.get("namespace").is_none_or(|namespace| namespace == "") {
                metadata.insert("namespace".to_owned(), self.namespace.as_str().into());
            }
        }
        origin.object = describe(&object);
        let checked = validate::check(kind, &object, &mut warnings);
        warnings.into_iter().for_each(|problem| self.warnings.add(origin, problem));
        checked?;
        check_names(&object)?;

        if !self.is_new(&object, origin)? {
            return Ok(());
        }
        self.note_controller(kind, &object);
        if kinds::is_live(&object) {
            self.observe(kind, &object);
            return self.emit(object);
        }
        self.waiting.push(Waiting::new(Some(kind), origin.clone(), &object));
        Ok(())
    }

    /// An object of a kind that no built-in plugin reads. A policy may be granted it.
    fn other(&mut self, object: Value, origin: &Origin) -> Result<(), Problem> {
        match (kinds::group(text(&object["apiVersion"])), text(&object["kind"])) {
            ("wasched.io", _) => {
                self.policies.push(Document { value: object, origin: origin.clone() });
                return Ok(());
            }
            (_, "SchedulingPolicy" | "ClusterSchedulingPolicy") => {
                let text = "not wasched.io/v1alpha1, so this policy is not applied";
                self.warnings.add(origin, Problem::invalid("apiVersion", object["apiVersion"].clone(), text));
            }
            (_, "KubeSchedulerConfiguration") => {
                self.warnings.add(origin, Problem::new("has no effect here; pass it with --config"));
            }
            ("", "Secret") => return Ok(()),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                let spec = &object["spec"];
                let kind = format!("{}.{}", text(&spec["names"]["kind"]), text(&spec["group"]));
                self.namespaced.insert(kind, spec["scope"] == "Namespaced");
            }
            _ if !kinds::is_live(&object) && describes_pods(&object["spec"]) => {
                self.warnings.add(origin, Problem::new("makes no pods here; check its kind and apiVersion"));
            }
            _ => {}
        }
        if text(&object["metadata"]["name"]).is_empty() {
            Ok(())
        } else if kinds::is_live(&object) {
            (self.sink)(object)
        } else {
            self.waiting.push(Waiting::new(None, origin.clone(), &object));
            Ok(())
        }
    }

    /// False for an exact repeat, as when two dumps overlap.
    fn is_new(&mut self, object: &Value, origin: &Origin) -> Result<bool, Problem> {
        if text(&object["metadata"]["name"]).is_empty() {
            return Ok(true);
        }
        let content = self.hasher.hash_one(object);
        let seen = if kinds::is_live(object) { &mut self.live } else { &mut self.unapplied };
        match seen.entry(key(object)) {
            Entry::Vacant(entry) => {
                entry.insert(Seen { origin: origin.at(origin.place), content });
                Ok(true)
            }
            Entry::Occupied(entry) if entry.get().content == content => Ok(false),
            Entry::Occupied(entry) => {
                Err(Problem::new(format!("is also defined, differently, at {}", entry.get().origin.position())))
            }
        }
    }

    fn note_controller(&mut self, kind: Kind, object: &Value) {
        let metadata = &object["metadata"];
        let Some(owner) = list(&metadata["ownerReferences"]).iter().find(|owner| owner["controller"] == true) else {
            return;
        };
        let key_of = |kind: String, name: &str| (kind, text(&metadata["namespace"]).to_owned(), name.to_owned());
        let name = text(&owner["name"]);
        let key = key_of(format!("{}.{}", text(&owner["kind"]), kinds::group(text(&owner["apiVersion"]))), name);
        let is_finished = ["Succeeded", "Failed"].contains(&text(&object["status"]["phase"]));
        // Only a DaemonSet waits for a terminating pod to be gone; a StatefulSet's are told by their names.
        let is_replaced = !metadata["deletionTimestamp"].is_null() && owner["kind"] != "DaemonSet";
        if kind == Kind::ReplicaSet && !kinds::is_live(object) {
            self.delegating.insert(key);
        } else if kind == Kind::Pod && !is_finished && !is_replaced {
            // A Deployment's pods tell its name, so the dump need not hold the ReplicaSet between them.
            let hash = metadata["labels"]["pod-template-hash"].as_str();
            let deployment = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
            for key in [key].into_iter().chain(deployment.map(|name| key_of("Deployment.apps".to_owned(), name))) {
                self.controlled.entry(key).or_default().push(controllers::node_of(object).to_owned());
            }
        }
    }

    pub(crate) fn observe(&mut self, kind: Kind, object: &Value) {
        self.admission.observe(kind, object);
        if kind == Kind::Node {
            self.nodes.push(controllers::Node::of(object));
        }
    }

    pub(crate) fn emit(&mut self, object: Value) -> Result<(), Problem> {
        let namespace = text(&object["metadata"]["namespace"]);
        if !namespace.is_empty() && !self.namespaces.contains(namespace) {
            self.namespaces.insert(namespace.to_owned());
        }
        (self.sink)(object)
    }
}

fn describes_pods(spec: &Value) -> bool {
    spec["containers"].is_array() || spec["template"]["spec"]["containers"].is_array()
}

/// Gives an item of a list such as `PodList` its kind.
fn typed_like(list: &Value, mut item: Value) -> Value {
    if let (Some(kind), Value::Object(item)) = (text(&list["kind"]).strip_suffix("List"), &mut item)
        && !kind.is_empty()
    {
        item.entry("kind").or_insert_with(|| kind.into());
        item.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
    }
    item
}

fn describe(object: &Value) -> String {
    let metadata = &object["metadata"];
    let name = metadata["name"].as_str().unwrap_or(text(&metadata["generateName"]));
    let described = match (text(&object["kind"]), text(&metadata["namespace"])) {
        (kind, namespace) if namespace.is_empty() || name.is_empty() => format!("{kind} {name}"),
        (kind, namespace) => format!("{kind} {namespace}/{name}"),
    };
    described.trim().chars().take(400).collect()
}

/// Looser than the API server: it is enough that `namespace/name` is unambiguous and can be typed.
fn check_names(object: &Value) -> Result<(), Problem> {
    let metadata = &object["metadata"];
    if text(&metadata["name"]).is_empty() && (kinds::is_live(object) || text(&metadata["generateName"]).is_empty()) {
        return Err(Problem::at("metadata.name", "is required"));
    }
    for field in ["name", "generateName", "namespace"] {
        let name = text(&metadata[field]);
        if name.len() > 253 || name.contains(|c: char| c == '/' || !c.is_ascii_graphic()) {
            let text = "must be at most 253 ASCII characters, without slashes or spaces";
            return Err(Problem::invalid(format!("metadata.{field}"), name, text));
        }
    }
    Ok(())
}
