//! The loader, from text to the objects that reach the cluster.

mod defaults;
mod formats;
mod refusals;
mod workloads;

use serde_json::Value;
use wasched_manifests::{Loaded, Loader};

#[derive(Debug)]
struct Outcome {
    objects: Vec<Value>,
    warnings: Vec<String>,
    loaded: Loaded,
}

impl Outcome {
    fn all(&self, kind: &str) -> Vec<&Value> {
        self.objects.iter().filter(|object| object["kind"] == kind).collect()
    }

    fn names(&self, kind: &str) -> Vec<&str> {
        self.all(kind).iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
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
    let mut objects = Vec::new();
    let mut sink = |object| {
        objects.push(object);
        Ok(())
    };
    let mut loader = Loader::new("default", &mut sink);
    let loaded = read(&mut loader).and_then(|()| loader.finish()).map_err(|error| error.to_string())?;
    let warnings = loader.warnings();
    Ok(Outcome { objects, warnings, loaded })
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
