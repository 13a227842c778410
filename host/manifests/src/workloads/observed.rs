//! What the workload controllers see before they act: whose pods are whose, and which ReplicaSets serve a Deployment.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::{Cluster, Key, Object, kind};

use super::autoscalers::Autoscalers;
use super::plan::Workload;
use crate::control_plane::Mode;
use crate::error::Problem;
use crate::identity::Identity;
use crate::inventory::Deferred;
use crate::kinds::Kind;
use crate::limits;
use crate::values::{count, has_condition};

pub(crate) const DEPLOYMENT: &str = "Deployment.apps";
pub(crate) const ARGO_ROLLOUT: &str = "Rollout.argoproj.io";

/// The kinds that run their pods through ReplicaSets, each with the label that holds a revision's hash.
const HASH_LABELS: [(&str, &str); 2] =
    [(DEPLOYMENT, "pod-template-hash"), (ARGO_ROLLOUT, "rollouts-pod-template-hash")];

pub(crate) struct Observed<'a> {
    pub cluster: &'a Cluster,
    pub mode: Mode,
    /// Every object that some object of the input names as its controller.
    pub controllers: &'a HashSet<Identity>,
    /// The cluster's nodes, in the order of their names.
    pub nodes: Arc<[Arc<Object>]>,
    /// The pods of each controller. The pods of a Deployment's ReplicaSets are listed under the Deployment too.
    pods: HashMap<Identity, Vec<&'a Arc<Object>>>,
    /// By namespace, the pods that have no controller.
    orphans: HashMap<&'a str, Vec<&'a Arc<Object>>>,
    /// The input's workloads and operators' objects. If both the dump and a manifest have one, this holds the manifest.
    inputs: HashMap<&'a Identity, &'a Deferred>,
    /// The Deployment of each ReplicaSet in the input. `replica_sets` is the reverse.
    deployments: HashMap<&'a Identity, Identity>,
    replica_sets: HashMap<Identity, Vec<&'a Deferred>>,
    /// The CronJobs that have an unfinished Job in the input, or an active pod of one.
    running_cron_jobs: HashSet<Identity>,
    autoscalers: Autoscalers,
    /// For each label that has been asked about, how many pods have it, by their namespace and its value.
    label_values: RefCell<HashMap<&'static str, HashMap<Key, usize>>>,
}

impl<'a> Observed<'a> {
    pub fn new(cluster: &'a Cluster, mode: Mode, deferred: &'a [Deferred], controllers: &'a HashSet<Identity>) -> Self {
        let mut observed = Self {
            cluster,
            mode,
            controllers,
            nodes: cluster.objects(kind::NODE).cloned().collect(),
            pods: HashMap::new(),
            orphans: HashMap::new(),
            inputs: HashMap::new(),
            deployments: HashMap::new(),
            replica_sets: HashMap::new(),
            running_cron_jobs: HashSet::new(),
            autoscalers: Autoscalers::of(cluster),
            label_values: RefCell::default(),
        };
        for input in deferred.iter().filter(|input| input.kind.is_none_or(Kind::is_workload)) {
            let known = observed.inputs.entry(&input.identity).or_insert(input);
            if known.is_dumped {
                *known = input;
            }
        }
        for set in deferred.iter().filter(|input| input.kind == Some(Kind::ReplicaSet)) {
            let object = set.object();
            let label = |key: &str| object["metadata"]["labels"][key].as_str();
            let named_like = || deployment_named_like(&set.identity, label);
            if let Some(deployment) = Identity::of_controller(&object).or_else(named_like) {
                observed.replica_sets.entry(deployment.clone()).or_default().push(set);
                observed.deployments.insert(&set.identity, deployment);
            }
        }
        let jobs = deferred.iter().filter(|input| input.kind == Some(Kind::Job)).map(Deferred::object);
        observed
            .running_cron_jobs
            .extend(jobs.filter(|job| !has_ended(job)).filter_map(|job| Identity::of_controller(&job)));
        if !observed.inputs.is_empty() {
            cluster.objects(kind::POD).for_each(|pod| observed.add_pod(pod));
        }
        observed
    }

    fn add_pod(&mut self, pod: &'a Arc<Object>) {
        let Some(owner) = &pod.pod().controller else {
            return self.orphans.entry(pod.namespace()).or_default().push(pod);
        };
        let owner = Identity::new(&owner.kind, pod.namespace(), &owner.name);
        // A CronJob's run is named after it and the minute for which it was scheduled.
        if let Some((cron_job, minute)) = owner.key.name.rsplit_once('-').filter(|_| owner.kind == "Job.batch")
            && minute.parse::<u64>().is_ok()
            && pod.is_active()
        {
            self.running_cron_jobs.insert(Identity::new("CronJob.batch", pod.namespace(), cron_job));
        }
        // A pod's owner and hash label give away its Deployment's name, so the input need not hold the ReplicaSet
        // between them.
        let named_like = || deployment_named_like(&owner, |key| pod.labels().get(key));
        let deployment = self.deployments.get(&owner).cloned().or_else(named_like);
        for workload in deployment.into_iter().chain([owner]) {
            self.pods.entry(workload).or_default().push(pod);
        }
    }

    /// All of a workload's pods, finished and terminating ones too.
    pub fn pods_of(&self, workload: &Identity) -> &[&'a Arc<Object>] {
        self.pods.get(workload).map_or(&[], Vec::as_slice)
    }

    /// The workload's pods that count as its replicas.
    pub fn active_pods_of(&self, workload: &Identity) -> Vec<&'a Arc<Object>> {
        self.pods_of(workload).iter().copied().filter(|pod| pod.is_active()).collect()
    }

    /// Whether the input has no pods. Its workloads with a uid are then taken to be exported from another cluster.
    pub fn is_export(&self) -> bool {
        self.cluster.objects(kind::POD).next().is_none()
    }

    pub fn has_run_under_way(&self, cron_job: &Identity) -> bool {
        self.running_cron_jobs.contains(cron_job)
    }

    pub fn count_pods_labelled(&self, namespace: &str, label: &'static str, value: &str) -> usize {
        let mut label_values = self.label_values.borrow_mut();
        let counts = label_values.entry(label).or_insert_with(|| {
            let mut counts = HashMap::new();
            let values = self
                .cluster
                .objects(kind::POD)
                .filter_map(|pod| Some(Key::new(pod.namespace(), pod.labels().get(label)?)));
            values.for_each(|value| *counts.entry(value).or_default() += 1);
            counts
        });
        counts.get(&Key::new(namespace, value)).copied().unwrap_or_default()
    }

    pub fn orphans_in(&self, namespace: &str) -> &[&'a Arc<Object>] {
        self.orphans.get(namespace).map_or(&[], Vec::as_slice)
    }

    pub fn input(&self, identity: &Identity) -> Option<&'a Deferred> {
        self.inputs.get(identity).copied()
    }

    pub fn replica_sets_of(&self, deployment: &Identity) -> &[&'a Deferred] {
        self.replica_sets.get(deployment).map_or(&[], Vec::as_slice)
    }

    /// The Deployment or Argo Rollout of the input that a ReplicaSet belongs to.
    pub fn deployment_of(&self, set: &Identity) -> Option<&'a Deferred> {
        self.input(self.deployments.get(set)?).filter(|owner| hash_label(&owner.identity.kind).is_some())
    }

    /// How many pods a workload wants. Applying a manifest that states no number leaves the running one as it is.
    pub fn replicas(&self, workload: &Workload) -> Result<usize, Problem> {
        let active = Some(self.active_pods_of(&workload.identity).len()).filter(|active| *active > 0);
        let running = match &workload.running {
            Some(running) => count(&running["spec"]["replicas"]),
            None => active.filter(|_| !workload.is_dumped),
        };
        let stated = count(&workload.spec()["replicas"]).or(running).unwrap_or(1);
        let replicas = self.autoscalers.scale(&workload.identity, stated, running.unwrap_or_default());
        limits::check_replicas("spec.replicas", replicas)
    }
}

/// Whether a Job's status says that it starts no more pods.
pub(super) fn has_ended(job: &Value) -> bool {
    !job["status"]["completionTime"].is_null()
        || has_condition(job, &["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"])
}

/// The label by which a workload of this kind tells its ReplicaSets apart.
pub(super) fn hash_label(kind: &str) -> Option<&'static str> {
    HASH_LABELS.iter().find(|(known, _)| *known == kind).map(|(_, label)| *label)
}

/// Infers a ReplicaSet's Deployment from its name, which is the Deployment's name followed by the hash in its labels.
fn deployment_named_like<'v>(set: &Identity, label: impl Fn(&str) -> Option<&'v str>) -> Option<Identity> {
    let name_under = |key| set.key.name.strip_suffix(label(key)?)?.strip_suffix('-');
    let mut kinds = HASH_LABELS.into_iter().filter(|_| set.kind == "ReplicaSet.apps");
    kinds.find_map(|(kind, key)| Some(Identity::new(kind, &set.key.namespace, name_under(key)?)))
}

/// Whether the owner's ReplicaSets keep their own `replicas`. That is so for an Argo Rollout in a dump, since it may be
/// at any of its steps.
pub(super) fn is_passive(owner: &Deferred) -> bool {
    owner.is_dumped && owner.identity.kind == ARGO_ROLLOUT
}
