//! Reads and checks a file of cases, and builds the cluster that each case describes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use wasched_cluster::{Cluster, Key, Object, Release, kind};
use wasched_manifests::{InputError, Loader, Origin, Problem, check_kinds, decode, read_documents};

use super::expect::{Expect, WrittenGroup};
use super::groups::given_group;
use super::{Case, pods};
use crate::Grants;

/// What the cases of a file share, and the cases.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CaseFile {
    nodes: BTreeMap<String, Option<ShortNode>>,
    cluster: Vec<Value>,
    args: Map<String, Value>,
    kinds: Vec<String>,
    tenant: bool,
    policy_name: Option<String>,
    cases: Vec<WrittenCase>,
}

/// One case in the file. Its `nodes` and `cluster` add to the file's; its `args` and `tenant` replace the file's.
#[derive(Deserialize)]
struct WrittenCase {
    name: String,
    #[serde(default)]
    nodes: BTreeMap<String, Option<ShortNode>>,
    #[serde(default)]
    cluster: Vec<Value>,
    args: Option<Map<String, Value>>,
    tenant: Option<bool>,
    pod: Option<Map<String, Value>>,
    replicas: Option<usize>,
    pods: Option<Vec<Map<String, Value>>>,
    group: Option<WrittenGroup>,
    now: Option<String>,
    chosen: Option<String>,
    expect: Expect,
}

/// An entry of `nodes`: the few fields of a Node that cases need most.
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
        for (resource, amount) in self.allocatable {
            node["status"]["allocatable"][resource] = amount;
        }
        node
    }
}

/// 2026-01-01T00:00:00Z: a case gives the same answer on any day.
const DEFAULT_NOW: i64 = 1_767_225_600;
const NAMESPACE: &str = "default";

/// Reads every case in a file. With `as_tenant`, the policy is a tenant's in each case that does not say otherwise.
pub fn read_cases(path: &Path, grants: &Grants, as_tenant: bool) -> Result<Vec<Case>, InputError> {
    let mut cases = Vec::new();
    for document in read_documents(path)? {
        let input_error = |problem| document.origin.error(problem);
        let (mut file, unknown) = decode::<CaseFile>(&document.value).map_err(input_error)?;
        if let Some(field) = unknown.first() {
            return Err(input_error(field.problem()));
        }
        check_kinds("kinds", &file.kinds).map_err(input_error)?;
        file.tenant |= as_tenant;
        for written in std::mem::take(&mut file.cases) {
            let origin = Origin { object: format!("case {:?}", written.name), ..document.origin.clone() };
            cases.push(file.case(written, &origin, path.parent().unwrap_or(Path::new("")), grants)?);
        }
    }
    if cases.is_empty() {
        return Err(Origin::file(&path.display().to_string()).error(Problem::at("cases", "there must be at least one")));
    }
    Ok(cases)
}

impl CaseFile {
    /// Checks one case and builds it. Paths in `cluster` start from `directory`.
    fn case(
        &self,
        written: WrittenCase,
        origin: &Origin,
        directory: &Path,
        grants: &Grants,
    ) -> Result<Case, InputError> {
        let input_error = |problem| origin.error(problem);
        let has_several_pods = written.replicas.is_some() || written.pods.is_some();
        let manifests = pods::manifests(written.pod, written.replicas, written.pods).map_err(input_error)?;
        let keys: Vec<Key> = manifests.iter().map(key_of).collect();
        let mut names = BTreeSet::new();
        if let Some(key) = keys.iter().find(|key| !names.insert(&*key.name)) {
            return Err(input_error(Problem::invalid("pods", &*key.name, "two pods have this name")));
        }

        let (mut cluster, warnings) =
            self.load_cluster(written.nodes, &written.cluster, manifests, origin, directory)?;
        // The pods were loaded to check them like any manifest. Each is added to the cluster again when it is placed.
        let pods: Option<Vec<Arc<Object>>> = keys.iter().map(|key| cluster.remove(kind::POD, key)).collect();
        let pods = pods.ok_or_else(|| input_error(Problem::at("pod", "must be a Pod")))?;
        let group = written.group.zip(pods.last()).map(|(group, last)| given_group(group, last));
        let group = group.transpose().map_err(input_error)?;

        let row = |field: &str, name: &str| {
            cluster.row_of(name).ok_or_else(|| input_error(Problem::invalid(field, name, "the case has no such node")))
        };
        let chosen = written.chosen.map(|name| row("chosen", &name)).transpose()?;
        let expected = written.expect.facts().map_err(|problem| input_error(problem.within("expect")))?;
        expected.nodes().try_for_each(|(field, name)| row(&format!("expect.{field}"), name).map(drop))?;
        if let Some(name) = expected.placed_pods().find(|name| !names.contains(name)) {
            return Err(input_error(Problem::invalid("expect.placed", name, "the case has no such pod")));
        }
        if has_several_pods && !["placed", "error", "domains", "groupRejected"].iter().any(|field| expected.has(field))
        {
            return Err(input_error(Problem::at(
                "expect.placed",
                "is required with several pods; give the node of each that gets one",
            )));
        }
        let now = written.now.map_or(Ok(DEFAULT_NOW), parse_now).map_err(input_error)?;

        let args = Value::from(written.args.unwrap_or_else(|| self.args.clone())).to_string();
        let tenant = written.tenant.unwrap_or(self.tenant).then(|| &*keys[0].namespace);
        if let Some(key) = keys.iter().find(|key| tenant.is_some_and(|own| own != &*key.namespace)) {
            return Err(input_error(Problem::invalid(
                "pods",
                key.to_string(),
                "a tenant's pods are all in one namespace",
            )));
        }
        let setup = grants.setup(tenant, args, &self.kinds).map_err(input_error)?;
        let policy_name = self.policy_name.clone().unwrap_or_else(|| "policy".to_owned());
        Ok(Case { name: written.name, warnings, cluster, pods, group, policy_name, setup, now, chosen, expected })
    }

    /// Builds a cluster of the file's objects and one case's `nodes`, `objects` and `pods`. Also returns the warnings.
    fn load_cluster(
        &self,
        nodes: BTreeMap<String, Option<ShortNode>>,
        objects: &[Value],
        pods: Vec<Value>,
        origin: &Origin,
        directory: &Path,
    ) -> Result<(Cluster, Vec<String>), InputError> {
        // The loader's errors name a file and an object, so the case's name is made part of the file's.
        let case_origin = Origin::file(&origin.to_string());
        let mut all_nodes = self.nodes.clone();
        all_nodes.extend(nodes);

        let mut cluster = Cluster::default();
        let warnings = {
            let mut loader = Loader::new(NAMESPACE, &mut cluster).as_written();
            for (name, node) in all_nodes {
                loader.add(&case_origin, node.unwrap_or_default().manifest(&name))?;
            }
            for entry in self.cluster.iter().chain(objects) {
                match entry {
                    Value::String(path) => loader.read_path(&directory.join(path))?,
                    object => loader.add(&case_origin, object.clone())?,
                }
            }
            for pod in pods {
                loader.add(&case_origin, pod)?;
            }
            let loaded = loader.finish()?;
            let warnings = loader.warnings().into_iter().chain(loaded.warnings_for(&self.kinds));
            // Cases share objects. Without the case's name, a warning about one reads the same in all of them.
            warnings.map(|warning| warning.replacen(&*case_origin.file, &origin.file, 1)).collect()
        };
        if let Some(release) = Release::of_newest_kubelet(cluster.objects(kind::NODE).map(|node| &**node)) {
            cluster.apply(release.to_object());
        }
        Ok((cluster, warnings))
    }
}

/// Converts a case's `now` to seconds since 1970.
fn parse_now(text: String) -> Result<i64, Problem> {
    match text.parse::<jiff::Timestamp>() {
        Ok(time) => Ok(time.as_second()),
        Err(_) => Err(Problem::invalid("now", text, "must be a time such as 2026-01-31T12:00:00Z")),
    }
}

fn key_of(pod: &Value) -> Key {
    let text = |field: &str| pod["metadata"][field].as_str().filter(|text| !text.is_empty());
    Key::new(text("namespace").unwrap_or(NAMESPACE), text("name").unwrap_or_default())
}
