//! The loader, from text to the objects that reach the cluster.

mod admission;
mod budgets;
mod defaults;
mod dumps;
mod formats;
mod operators;
mod refusals;
mod unrendered;
mod volumes;
mod workloads;

use std::collections::BTreeMap;

use serde_json::Value;
use wasched_cluster::Cluster;
use wasched_manifests::{Document, Loader};

#[derive(Debug)]
struct Outcome {
    /// By kind and name, and last the pending pods in the order in which they were created.
    objects: Vec<Value>,
    warnings: Vec<String>,
    /// Each as `Kind name: message`.
    refusals: Vec<String>,
    policies: Vec<Document>,
    first_pods: BTreeMap<String, String>,
}

impl Outcome {
    fn all(&self, kind: &str) -> Vec<&Value> {
        self.objects.iter().filter(|object| object["kind"] == kind).collect()
    }

    fn names(&self, kind: &str) -> Vec<&str> {
        self.all(kind).iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
    }

    /// The pods that wait for a node, in the order in which they were created.
    fn pending(&self) -> Vec<&Value> {
        let is_pending = |pod: &&Value| pod["spec"]["nodeName"].is_null() && pod["status"]["phase"] != "Succeeded";
        self.all("Pod").into_iter().filter(is_pending).collect()
    }

    #[track_caller]
    fn assert_warns(&self, part: &str) {
        assert!(self.warnings.iter().any(|warning| warning.contains(part)), "{part:?} is not in {:?}", self.warnings);
    }

    fn one(&self, kind: &str) -> &Value {
        let all = self.all(kind);
        assert_eq!(all.len(), 1, "objects of kind {kind}");
        all[0]
    }
}

fn try_with(
    read: impl FnOnce(&mut Loader<'_>) -> Result<(), wasched_manifests::InputError>,
) -> Result<Outcome, String> {
    let mut cluster = Cluster::default();
    let mut loader = Loader::new("default", &mut cluster);
    let loaded = read(&mut loader).and_then(|()| loader.finish()).map_err(|error| error.to_string())?;
    let warnings = loader.warnings();
    drop(loader);
    let others = cluster.all_objects().filter(|object| !object.is_pending()).cloned();
    let objects = others.chain(cluster.pending_pods()).map(|object| object.to_json()).collect();
    let refusals = loaded.control_plane.refusals().iter();
    let refusals =
        refusals.map(|refusal| format!("{} {}: {}", refusal.kind, refusal.key.name, refusal.message)).collect();
    Ok(Outcome { objects, warnings, refusals, policies: loaded.policies, first_pods: loaded.first_pods })
}

fn try_load(input: impl AsRef<[u8]>) -> Result<Outcome, String> {
    try_with(|loader| loader.read("in.yaml", input.as_ref()))
}

#[track_caller]
fn load(input: impl AsRef<[u8]>) -> Outcome {
    try_load(input).unwrap()
}

#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, expected: &str) {
    let error = try_load(input).expect_err(expected);
    assert!(error.contains(expected), "{error:?} lacks {expected:?}");
}

/// A document with the pod `default/web`; `spec` is in flow style, without its braces.
fn pod(spec: &str) -> String {
    let containers = if spec.contains("containers:") { "" } else { "containers: [{name: main}]," };
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata: {{name: web, labels: {{app: web}}}}\nspec: {{{containers} {spec}}}\n"
    )
}

/// A document with one object; `rest` is in flow style, without its braces.
fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("---\n{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: {name}}}, {rest}}}\n")
}

/// A document with a node that has room for pods.
fn node(name: &str) -> String {
    object("v1", "Node", name, "status: {capacity: {pods: 110}}")
}

/// A document with the workload `default/web`, whose pods have the label `app: web`. Both specs are in flow style,
/// without their braces.
fn workload(kind: &str, spec: &str, pod_spec: &str) -> String {
    let containers = if pod_spec.contains("containers:") { "" } else { "containers: [{name: a}]," };
    let template = format!("template: {{metadata: {{labels: {{app: web}}}}, spec: {{{containers} {pod_spec}}}}}");
    object("apps/v1", kind, "web", &format!("spec: {{selector: {{matchLabels: {{app: web}}}}, {template}, {spec}}}"))
}

/// The same document as a cluster would export it.
fn dumped(document: &str) -> String {
    document.replacen("metadata: {", "metadata: {uid: from-a-dump, ", 1)
}

/// A dump's pod with the label `app: web`, whose controller is `owner`, such as `apps/v1 ReplicaSet web`.
fn owned_pod(name: &str, owner: &str, spec: &str, status: &str) -> String {
    let [api_version, kind, owner] = Vec::from_iter(owner.split(' '))[..] else { panic!("three words") };
    let owner =
        format!("{{apiVersion: {api_version}, kind: {kind}, name: {owner}, uid: from-a-dump, controller: true}}");
    let containers = if spec.contains("containers:") { "" } else { "containers: [{name: a}]," };
    format!(
        "---\n{{apiVersion: v1, kind: Pod, spec: {{{containers} {spec}}}, status: {{{status}}},
           metadata: {{name: {name}, uid: {name}, labels: {{app: web, pod-template-hash: abc}}, ownerReferences: [{owner}]}}}}\n"
    )
}
