//! A file of cases, as it is written, and the cluster that each case describes.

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
struct File {
    nodes: BTreeMap<String, Option<ShortNode>>,
    cluster: Vec<Value>,
    args: Map<String, Value>,
    kinds: Vec<String>,
    tenant: bool,
    policy_name: Option<String>,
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
    tenant: Option<bool>,
    pod: Option<Map<String, Value>>,
    replicas: Option<usize>,
    pods: Option<Vec<Map<String, Value>>>,
    group: Option<WrittenGroup>,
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

/// Reads every case in a file. With `as_tenant`, each that does not say otherwise is a tenant's.
pub fn read_cases(path: &Path, grants: &Grants, as_tenant: bool) -> Result<Vec<Case>, InputError> {
    let mut cases = Vec::new();
    for document in read_documents(path)? {
        let refuse = |problem| document.origin.error(problem);
        let (mut file, unknown) = decode::<File>(&document.value).map_err(refuse)?;
        unknown.first().map_or(Ok(()), |field| Err(refuse(field.problem())))?;
        check_kinds("kinds", &file.kinds).map_err(refuse)?;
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

impl File {
    fn case(
        &self,
        written: WrittenCase,
        origin: &Origin,
        directory: &Path,
        grants: &Grants,
    ) -> Result<Case, InputError> {
        let refuse = |problem| origin.error(problem);
        let is_burst = written.replicas.is_some() || written.pods.is_some();
        let manifests = pods::manifests(written.pod, written.replicas, written.pods).map_err(refuse)?;
        let keys: Vec<Key> = manifests.iter().map(key_of).collect();
        let mut names = BTreeSet::new();
        if let Some(key) = keys.iter().find(|key| !names.insert(&*key.name)) {
            return Err(refuse(Problem::invalid("pods", &*key.name, "two pods have this name")));
        }
        // The loader's errors name an object in place of the case, so the case goes with the file's name.
        let within = Origin::file(&origin.to_string());

        let mut cluster = Cluster::default();
        let warnings = {
            let mut loader = Loader::new(NAMESPACE, &mut cluster).as_written();
            for (name, node) in self.nodes.clone().into_iter().chain(written.nodes).collect::<BTreeMap<_, _>>() {
                loader.add(&within, node.unwrap_or_default().manifest(&name))?;
            }
            for entry in self.cluster.iter().chain(&written.cluster) {
                match entry {
                    Value::String(path) => loader.read_path(&directory.join(path))?,
                    object => loader.add(&within, object.clone())?,
                }
            }
            manifests.into_iter().try_for_each(|pod| loader.add(&within, pod))?;
            let loaded = loader.finish()?;
            let warnings = loader.warnings().into_iter().chain(loaded.warnings_for(&self.kinds));
            // Cases share objects, and without the case's name a warning about one is the same for all.
            warnings.map(|warning| warning.replacen(&*within.file, &origin.file, 1)).collect()
        };
        if let Some(release) = Release::of_newest_kubelet(cluster.objects(kind::NODE).map(|node| &**node)) {
            cluster.apply(release.to_object());
        }
        let pods: Option<Vec<Arc<Object>>> = keys.iter().map(|key| cluster.remove(kind::POD, key)).collect();
        let pods = pods.ok_or_else(|| refuse(Problem::at("pod", "must be a Pod")))?;
        let group = written.group.zip(pods.last()).map(|(group, last)| given_group(group, last));
        let group = group.transpose().map_err(refuse)?;

        let row = |field: &str, name: &str| {
            cluster.row_of(name).ok_or_else(|| refuse(Problem::invalid(field, name, "the case has no such node")))
        };
        let chosen = written.chosen.map(|name| row("chosen", &name)).transpose()?;
        let expected = written.expect.facts().map_err(|problem| refuse(problem.within("expect")))?;
        expected.nodes().try_for_each(|(field, name)| row(&format!("expect.{field}"), name).map(drop))?;
        if let Some(name) = expected.placed_pods().find(|name| !names.contains(name)) {
            return Err(refuse(Problem::invalid("expect.placed", name, "the case has no such pod")));
        }
        if is_burst && !["placed", "error", "domains", "groupRejected"].iter().any(|field| expected.has(field)) {
            return Err(refuse(Problem::at(
                "expect.placed",
                "is required with several pods; give the node of each that gets one",
            )));
        }
        let now = written.now.map_or(Ok(DEFAULT_NOW), |text| match text.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(time.as_second()),
            Err(_) => Err(refuse(Problem::invalid("now", text, "must be a time such as 2026-01-31T12:00:00Z"))),
        })?;

        let args = Value::from(written.args.unwrap_or_else(|| self.args.clone())).to_string();
        let tenant = written.tenant.unwrap_or(self.tenant).then(|| &*keys[0].namespace);
        if let Some(key) = keys.iter().find(|key| tenant.is_some_and(|own| own != &*key.namespace)) {
            return Err(refuse(Problem::invalid("pods", key.to_string(), "a tenant's pods are all in one namespace")));
        }
        let setup = grants.setup(tenant, args, &self.kinds).map_err(refuse)?;
        let policy_name = self.policy_name.clone().unwrap_or_else(|| "policy".to_owned());
        Ok(Case { name: written.name, warnings, cluster, pods, group, policy_name, setup, now, chosen, expected })
    }
}

fn key_of(pod: &Value) -> Key {
    let text = |field: &str| pod["metadata"][field].as_str().filter(|text| !text.is_empty());
    Key::new(text("namespace").unwrap_or(NAMESPACE), text("name").unwrap_or_default())
}
