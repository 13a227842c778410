//! A file of cases, as it is written, and the cluster that each case describes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use wasched_cluster::{Cluster, Key, Object, kind};
use wasched_manifests::{InputError, Loader, Origin, Problem, check_kinds, decode, into_cluster, read_documents};
use wasched_sandbox::{Budget, Setup};

use super::Case;
use super::expect::Expect;

/// What the cases of a file share, and the cases.
#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    nodes: BTreeMap<String, Option<ShortNode>>,
    cluster: Vec<Value>,
    args: Map<String, Value>,
    kinds: Vec<String>,
    cases: Vec<WrittenCase>,
}

#[derive(Deserialize)]
struct WrittenCase {
    name: String,
    #[serde(default)]
    nodes: BTreeMap<String, Option<ShortNode>>,
    #[serde(default)]
    cluster: Vec<Value>,
    args: Option<Map<String, Value>>,
    #[serde(default)]
    pod: Map<String, Value>,
    now: Option<String>,
    chosen: Option<String>,
    expect: Expect,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ShortNode {
    labels: Map<String, Value>,
    annotations: Map<String, Value>,
    taints: Vec<Value>,
    allocatable: Map<String, Value>,
}

impl ShortNode {
    fn manifest(self, name: &str) -> Value {
        let mut node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": self.labels, "annotations": self.annotations},
            "spec": {"taints": self.taints},
            "status": {"allocatable": {"cpu": "4", "memory": "16Gi", "pods": "110"}},
        });
        self.allocatable.into_iter().for_each(|(resource, amount)| node["status"]["allocatable"][resource] = amount);
        node
    }
}

/// 2026-01-01T00:00:00Z: a case gives the same answer on any day.
const DEFAULT_NOW: i64 = 1_767_225_600;
const NAMESPACE: &str = "default";

/// Reads every case in a file. Each may use `budget`.
pub fn read_cases(path: &Path, budget: Budget) -> Result<Vec<Case>, InputError> {
    let mut cases = Vec::new();
    for document in read_documents(path)? {
        let refuse = |problem| document.origin.error(problem);
        let (mut file, unknown) = decode::<File>(&document.value).map_err(refuse)?;
        unknown.first().map_or(Ok(()), |field| Err(refuse(field.problem())))?;
        check_kinds("kinds", &file.kinds).map_err(refuse)?;
        for written in std::mem::take(&mut file.cases) {
            let origin = Origin { object: format!("case {:?}", written.name), ..document.origin.clone() };
            cases.push(file.case(written, &origin, path.parent().unwrap_or(Path::new("")), budget)?);
        }
    }
    if cases.is_empty() {
        return Err(Origin::file(&path.display().to_string()).error(Problem::at("cases", "there must be at least one")));
    }
    Ok(cases)
}

impl File {
    fn case(
        &self,
        written: WrittenCase,
        origin: &Origin,
        directory: &Path,
        budget: Budget,
    ) -> Result<Case, InputError> {
        let refuse = |problem| origin.error(problem);
        let pod = whole_pod(written.pod).map_err(refuse)?;
        let text = |field: &str| pod["metadata"][field].as_str().filter(|text| !text.is_empty());
        let key = Key::new(text("namespace").unwrap_or(NAMESPACE), text("name").unwrap_or_default());
        // The loader's errors name an object in place of the case, so the case goes with the file's name.
        let within = Origin::file(&origin.to_string());

        let mut cluster = Cluster::default();
        let warnings = {
            let mut sink = into_cluster(&mut cluster);
            let mut loader = Loader::new(NAMESPACE, &mut sink);
            for (name, node) in self.nodes.clone().into_iter().chain(written.nodes).collect::<BTreeMap<_, _>>() {
                loader.add(&within, node.unwrap_or_default().manifest(&name))?;
            }
            for entry in self.cluster.iter().chain(&written.cluster) {
                match entry {
                    Value::String(path) => loader.read_path(&directory.join(path))?,
                    object => loader.add(&within, object.clone())?,
                }
            }
            loader.add(&within, pod)?;
            let loaded = loader.finish()?;
            let warnings = loader.warnings().into_iter().chain(loaded.warnings_for(&self.kinds));
            // Cases share objects, and without the case's name a warning about one is the same for all.
            warnings.map(|warning| warning.replacen(&*within.file, &origin.file, 1)).collect()
        };
        let pod: Arc<Object> =
            cluster.remove(kind::POD, &key).ok_or_else(|| refuse(Problem::at("pod", "must be a Pod")))?;

        let row = |field: &str, name: &str| {
            cluster.row_of(name).ok_or_else(|| refuse(Problem::invalid(field, name, "the case has no such node")))
        };
        let chosen = written.chosen.map(|name| row("chosen", &name)).transpose()?;
        let expected = written.expect.facts().map_err(|problem| refuse(problem.within("expect")))?;
        expected.nodes().try_for_each(|(field, name)| row(&format!("expect.{field}"), name).map(drop))?;
        let now = written.now.map_or(Ok(DEFAULT_NOW), |text| match text.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(time.as_second()),
            Err(_) => Err(refuse(Problem::invalid("now", text, "must be a time such as 2026-01-31T12:00:00Z"))),
        })?;

        let args = Value::from(written.args.unwrap_or_else(|| self.args.clone())).to_string();
        let mut setup = Setup { args, budget, ..Setup::default() };
        setup.access.kinds.extend(self.kinds.iter().cloned());
        Ok(Case { name: written.name, warnings, cluster, pod, setup, now, chosen, expected })
    }
}

/// Fills in what a manifest needs and a case seldom cares about.
fn whole_pod(written: Map<String, Value>) -> Result<Value, Problem> {
    let mut pod = Value::from(written);
    let defaults =
        [("metadata", "name", json!("pod")), ("spec", "containers", json!([{"name": "main", "image": "image"}]))];
    for (part, field, default) in defaults {
        if !pod[part].is_null() && !pod[part].is_object() {
            return Err(Problem::invalid(format!("pod.{part}"), pod[part].take(), "must be a map"));
        }
        if pod[part][field].is_null() {
            pod[part][field] = default;
        }
    }
    for (field, default) in [("apiVersion", "v1"), ("kind", "Pod")] {
        if pod[field].is_null() {
            pod[field] = default.into();
        }
    }
    Ok(pod)
}
