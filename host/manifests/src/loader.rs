//! The first pass: checks each object, and puts those of a dump in the cluster at once.
//!
//! An object without a uid may depend on a later object, such as its PriorityClass, and a workload depends on its pods
//! and nodes. Both are deferred to the second pass in `apply`.

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::Path;

use serde_json::Value;
use wasched_cluster::{Cluster, GROUP_KINDS, Key, Object};

use crate::apply::{self, Loaded};
use crate::control_plane::{Mode, is_stated_unready};
use crate::error::{InputError, Origin, Problem};
use crate::identity::Identity;
use crate::inventory::{Deferred, Inventory, Seen};
use crate::kinds::{self, Kind};
use crate::read::Document;
use crate::sources::{self, Paths, Selection, Sink};
use crate::values::{self, text};
use crate::warnings::Warnings;
use crate::workloads::autoscalers;
use crate::{limits, operators, validate};

/// Reads inputs into a cluster, which then holds what a real one would once they were all applied.
///
/// Objects of a dump (those with a uid) are added as they are read, and all others during [`Loader::finish`].
/// Secrets never are.
pub struct Loader<'a> {
    paths: Paths,
    first_pass: FirstPass<'a>,
    mode: Mode,
}

impl<'a> Loader<'a> {
    /// Objects that state no namespace get `namespace`.
    pub fn new(namespace: &str, cluster: &'a mut Cluster) -> Self {
        let mut inventory = Inventory::default();
        let namespaced = ["ConfigMap", "ServiceAccount"].into_iter().chain(GROUP_KINDS);
        let namespaced = namespaced.chain(autoscalers::KINDS).chain(operators::NAMESPACED_KINDS);
        inventory.is_namespaced.extend(namespaced.map(|kind| (kind.to_owned(), true)));
        let first_pass = FirstPass {
            namespace: namespace.to_owned(),
            cluster,
            inventory,
            warnings: Warnings::default(),
            hasher: RandomState::new(),
            on_object: Box::new(|| {}),
        };
        Self { paths: Paths::default(), first_pass, mode: Mode::Applied }
    }

    /// For the test of a policy, which states the cluster as the policy is to see it. Objects get their defaults and
    /// workloads their pods, but no object is refused or deleted, no claim is given a volume, and no budget a status.
    #[must_use]
    pub fn as_written(self) -> Self {
        Self { mode: Mode::AsWritten, ..self }
    }

    /// Calls `on_object` for each object that is read or made.
    #[must_use]
    pub fn with_progress(mut self, on_object: impl FnMut() + 'a) -> Self {
        self.first_pass.on_object = Box::new(on_object);
        self
    }

    /// The warnings so far. After an error they are worth showing too: a misspelt field often explains a missing one.
    pub fn warnings(&self) -> Vec<String> {
        self.first_pass.warnings.lines()
    }

    /// Reads a file, every manifest under a directory, or for `-` standard input. No file is read twice.
    pub fn read_path(&mut self, path: &Path) -> Result<(), InputError> {
        self.paths.read(path, &mut self.first_pass)
    }

    /// Reads YAML or JSON from anywhere. Errors call it `name`.
    pub fn read(&mut self, name: &str, input: impl Read) -> Result<(), InputError> {
        sources::read_stream(&Origin::file(name), input, Selection::Explicit, &mut self.first_pass)
    }

    /// Takes an object, a `List` or an array of objects that is parsed already.
    pub fn add(&mut self, origin: &Origin, value: Value) -> Result<(), InputError> {
        sources::read_value(value, origin.clone(), Selection::Explicit, &mut self.first_pass)
    }

    /// Applies the deferred objects, and does what the controllers then would. Call it once, after all input is read.
    pub fn finish(&mut self) -> Result<Loaded, InputError> {
        let FirstPass { namespace, cluster, inventory, warnings, on_object, .. } = &mut self.first_pass;
        let target = apply::Target { namespace, cluster, mode: self.mode, warnings, on_object };
        apply::apply(std::mem::take(inventory), target)
    }
}

/// The state of the first pass, which is given one object after another.
struct FirstPass<'a> {
    namespace: String,
    cluster: &'a mut Cluster,
    inventory: Inventory,
    warnings: Warnings,
    hasher: RandomState,
    on_object: Box<dyn FnMut() + 'a>,
}

impl Sink for FirstPass<'_> {
    fn object(&mut self, object: Value, mut origin: Origin) -> Result<(), InputError> {
        self.inventory.object_count += 1;
        if self.inventory.object_count > limits::OBJECTS {
            return Err(origin.error(limits::too_many_objects()));
        }
        (self.on_object)();
        self.take(object, &mut origin).map_err(|problem| origin.error(problem))
    }

    fn warn(&mut self, origin: &Origin, problem: Problem) {
        self.warnings.add(origin, problem);
    }
}

impl FirstPass<'_> {
    /// Checks an object, and then stores or defers it. `origin` gains the object's name as soon as that is known, for
    /// errors.
    fn take(&mut self, mut object: Value, origin: &mut Origin) -> Result<(), Problem> {
        origin.object = describe(&object);
        let kind_name = required_name(&object, "kind")?;
        let api_version = required_name(&object, "apiVersion")?;
        if let Some(owner) = Identity::of_controller(&object) {
            // A reference does not say whether its owner has a namespace.
            let namespace = if owner.key.namespace.is_empty() { &self.namespace } else { &*owner.key.namespace };
            self.inventory
                .controllers
                .extend([namespace, ""].map(|namespace| Identity::new(&owner.kind, namespace, &owner.key.name)));
        }
        let Some(kind) = Kind::of(&api_version, &kind_name)? else {
            return self.take_other(object, origin);
        };

        if kind.has_other_shape_in(&api_version) {
            let problem = |outcome| {
                let text = format!("has other fields than {}, {outcome}", kind.api_version());
                Problem::invalid("apiVersion", &*api_version, text)
            };
            // The rest of an old cluster's dump is still of use.
            if !kinds::is_dumped(&object) {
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
        if !kinds::is_dumped(&object) {
            self.defer(Some(kind), origin, &object);
            return Ok(());
        }
        if kind == Kind::Pod && is_stated_unready(&object) {
            let metadata = &object["metadata"];
            self.inventory.unready_pods.insert(Key::new(text(&metadata["namespace"]), text(&metadata["name"])));
        }
        // A dump holds up to ten retired ReplicaSets for each Deployment.
        let is_retired = kind == Kind::ReplicaSet && object["spec"]["replicas"] == 0;
        if kind.is_workload() && !is_retired {
            self.defer(Some(kind), origin, &object);
        }
        self.inventory.admission.observe(kind, &object);
        self.cluster.apply(Object::from_json(object)?);
        Ok(())
    }

    /// Takes an object of a kind that no built-in plugin reads. A policy may be granted that kind, or an operator may
    /// make pods for the object.
    fn take_other(&mut self, mut object: Value, origin: &Origin) -> Result<(), Problem> {
        let Identity { kind, key } = Identity::of(&object);
        let is_known_to_be_namespaced = self.inventory.is_namespaced.get(&kind) == Some(&true);
        if is_known_to_be_namespaced && key.namespace.is_empty() && object["metadata"].is_object() {
            object["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        let api_version = text(&object["apiVersion"]);
        match (kinds::group(api_version), text(&object["kind"])) {
            ("wasched.io", _) => {
                self.inventory.policies.push(Document { value: object, origin: origin.clone() });
                return Ok(());
            }
            (_, "SchedulingPolicy" | "ClusterSchedulingPolicy") => {
                let text = "not wasched.io/v1alpha1, so this policy is not applied";
                self.warnings.add(origin, Problem::invalid("apiVersion", api_version, text));
            }
            (_, "KubeSchedulerConfiguration") => {
                self.warnings.add(origin, Problem::new("has no effect here; pass it with --config"));
            }
            ("", "Secret") => return Ok(()),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => {
                let spec = &object["spec"];
                let kind = format!("{}.{}", text(&spec["names"]["kind"]), text(&spec["group"]));
                self.inventory.is_namespaced.insert(kind, spec["scope"] == "Namespaced");
            }
            (_, kind) if kinds::is_unserved(api_version, kind) && !operators::describes_pods(&object) => {
                let text = format!("no cluster has this kind in {api_version}, so the object has no effect");
                self.warnings.add(origin, Problem::invalid("kind", kind, text));
            }
            _ => autoscalers::check(&object)?,
        }
        let is_dumped = kinds::is_dumped(&object);
        if !is_dumped || operators::describes_pods(&object) {
            self.defer(None, origin, &object);
        }
        if is_dumped && !text(&object["metadata"]["name"]).is_empty() {
            self.cluster.apply(Object::from_json(object)?);
        }
        Ok(())
    }

    fn defer(&mut self, kind: Option<Kind>, origin: &Origin, object: &Value) {
        self.inventory.deferred.push(Deferred {
            kind,
            identity: Identity::of(object),
            origin: origin.clone(),
            is_dumped: kinds::is_dumped(object),
            json: object.to_string().into(),
        });
    }

    /// Returns false for an exact repeat, as when two dumps overlap. A different object of the same name is an error.
    fn is_new(&mut self, object: &Value, origin: &Origin) -> Result<bool, Problem> {
        if text(&object["metadata"]["name"]).is_empty() {
            return Ok(true);
        }
        let content = self.hasher.hash_one(object);
        let seen = if kinds::is_dumped(object) { &mut self.inventory.dumped } else { &mut self.inventory.manifests };
        match seen.entry(Identity::of(object)) {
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
}

fn required_name(object: &Value, field: &str) -> Result<String, Problem> {
    match &object[field] {
        Value::String(text) if !text.is_empty() => Ok(text.clone()),
        Value::Null => Err(Problem::at(field, "is required in a Kubernetes object")),
        other => Err(Problem::invalid(field, other.clone(), "must be a name")),
    }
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

/// Checks an object's names more loosely than the API server does. It is enough that `namespace/name` is unambiguous
/// and can be typed.
fn check_names(object: &Value) -> Result<(), Problem> {
    let metadata = &object["metadata"];
    if text(&metadata["name"]).is_empty() && (kinds::is_dumped(object) || text(&metadata["generateName"]).is_empty()) {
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
