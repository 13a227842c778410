//! The second pass: does for each object without a uid what `kubectl apply` and the controllers would.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::{Value, json};

use crate::error::{InputError, Origin, Problem};
use crate::kinds::Kind;
use crate::loader::{Key, Loader, Waiting, key};
use crate::read::Document;
use crate::values::{default, list, push, text};
use crate::{controllers, names};

/// What the inputs held besides the cluster's objects.
#[derive(Debug, Default)]
pub struct Loaded {
    /// Objects of the group `wasched.io`, as they were written.
    pub policies: Vec<Document>,
    /// For each workload that became pods, as `namespace/name`, the name of its first pod.
    pub first_pods: BTreeMap<String, String>,
    /// By `Kind.group`, the first object that was left without a namespace, and that may be meant to have one.
    unscoped: BTreeMap<String, Origin>,
}

impl Loaded {
    /// What matters only if a policy reads one of these kinds.
    pub fn warnings_for(&self, kinds: &[String]) -> Vec<String> {
        let text = "has no namespace, so policies find it in none; give it one, or add its CustomResourceDefinition";
        let read = self.unscoped.iter().filter(|(kind, _)| kinds.contains(kind));
        read.map(|(_, origin)| origin.error(Problem::new(text)).to_string()).collect()
    }
}

impl Loader<'_> {
    /// Sends the objects that are not yet applied, and those made from them, to the sink. Call it once, last.
    pub fn finish(&mut self) -> Result<Loaded, InputError> {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.retain(|waiting| self.prepare(waiting));
        self.check_workloads(&waiting)?;
        self.warn_of_missing_hostnames(&waiting);
        let loaded = Loaded { policies: std::mem::take(&mut self.policies), ..Loaded::default() };
        let mut pass = Pass { loader: self, loaded, made: HashSet::new(), candidates: HashMap::new() };
        for waiting in waiting {
            pass.apply(&waiting)?;
        }
        pass.add_namespaces()?;
        Ok(pass.loaded)
    }

    /// A kubelet adds this label, so a node written by hand easily lacks it, and anti-affinity then does not hold there.
    fn warn_of_missing_hostnames(&mut self, waiting: &[Waiting]) {
        const HOSTNAME: &str = "kubernetes.io/hostname";
        let usage = format!(r#""topologyKey":"{HOSTNAME}""#);
        if !waiting.iter().any(|waiting| waiting.json.contains(&usage)) {
            return;
        }
        for node in waiting.iter().filter(|waiting| waiting.kind == Some(Kind::Node)) {
            if node.object()["metadata"]["labels"].get(HOSTNAME).is_none() {
                let text = format!("lacks {HOSTNAME}, which pods in the input use as a topologyKey");
                self.warnings.add(&node.origin, Problem::at("metadata.labels", text));
            }
        }
    }

    /// Takes note of an object that others depend on. False if it is to be left out, as a dump has it already.
    fn prepare(&mut self, waiting: &Waiting) -> bool {
        let Some(kind) = waiting.kind.filter(|kind| *kind != Kind::Pod || !self.live.is_empty()) else { return true };
        let object = waiting.object();
        let can_grow = kind.is_workload() && kind != Kind::Job;
        if let Some(live) = self.live.get(&key(&object)).filter(|_| !can_grow) {
            let text =
                format!("left out, since the dump has it already ({}); rename it to add it", live.origin.position());
            self.warnings.add(&waiting.origin, Problem::new(text));
            return false;
        }
        self.observe(kind, &object);
        true
    }
}

struct Pass<'l, 'a> {
    loader: &'l mut Loader<'a>,
    loaded: Loaded,
    /// The objects that this pass has named.
    made: HashSet<Key>,
    /// For each `generateName`, the names not yet tried.
    candidates: HashMap<String, Box<dyn Iterator<Item = String>>>,
}

impl Pass<'_, '_> {
    fn apply(&mut self, waiting: &Waiting) -> Result<(), InputError> {
        let (mut object, origin) = (waiting.object(), &waiting.origin);
        let Some(kind) = waiting.kind else {
            let (kind, namespace, _) = key(&object);
            match self.loader.namespaced.get(&kind) {
                Some(true) => default(&mut object["metadata"]["namespace"], self.loader.namespace.as_str()),
                None if namespace.is_empty() => {
                    self.loaded.unscoped.entry(kind.trim_end_matches('.').to_owned()).or_insert_with(|| origin.clone());
                }
                _ => {}
            }
            return (self.loader.sink)(object).map_err(|problem| origin.error(problem));
        };
        if kind == Kind::Pod {
            return self.pod(object, origin, "").map(drop);
        }
        self.admit(kind, &mut object).map_err(|problem| origin.error(problem))?;
        if kind.is_workload()
            && let Some(pod) = self.workload(kind, &object, origin)?
        {
            let (_, namespace, name) = key(&object);
            self.loaded.first_pods.entry(format!("{namespace}/{name}")).or_insert(pod);
        }
        if self.loader.live.contains_key(&key(&object)) {
            return Ok(());
        }
        self.loader.emit(object).map_err(|problem| origin.error(problem))
    }

    fn exists(&self, key: &Key) -> bool {
        self.loader.live.contains_key(key) || self.loader.unapplied.contains_key(key) || self.made.contains(key)
    }

    fn admit(&mut self, kind: Kind, object: &mut Value) -> Result<(), Problem> {
        let mut key = key(object);
        if key.2.is_empty() {
            let prefix = text(&object["metadata"]["generateName"]).to_owned();
            let mut candidates = self.candidates.remove(&prefix).unwrap_or_else(|| Box::new(names::generated(&prefix)));
            while key.2.is_empty() || self.exists(&key) {
                key.2 = candidates.next().expect("there is no end to generated names");
            }
            self.candidates.insert(prefix, candidates);
            object["metadata"]["name"] = key.2.as_str().into();
        }
        if !self.loader.unapplied.contains_key(&key) {
            self.made.insert(key);
        }
        self.loader.admission.admit(kind, object)
    }

    /// Creates an object that a controller would, unless there is one of its name.
    fn create(&mut self, kind: Kind, mut object: Value, origin: &Origin) -> Result<Option<Value>, InputError> {
        if self.exists(&key(&object)) {
            return Ok(None);
        }
        self.loader.count(origin)?;
        self.admit(kind, &mut object)
            .and_then(|()| self.loader.emit(object.clone()))
            .map_err(|problem| origin.error(problem))?;
        Ok(Some(object))
    }

    /// Returns the pod's name. `field` is where the user wrote it, within the object that `origin` names.
    fn pod(&mut self, mut pod: Value, origin: &Origin, field: &str) -> Result<String, InputError> {
        let refuse = |problem: Problem| origin.error(problem.within(field));
        self.admit(Kind::Pod, &mut pod).map_err(refuse)?;
        for claim in controllers::ephemeral_claims(&pod) {
            self.create(Kind::Claim, claim, origin)?;
        }
        self.create_resource_claims(&mut pod, origin, field)?;
        let name = text(&pod["metadata"]["name"]).to_owned();
        self.loader.emit(pod).map_err(refuse)?;
        Ok(name)
    }

    /// Makes a claim from each of the pod's templates, unless its status names one, and records that in its status.
    fn create_resource_claims(&mut self, pod: &mut Value, origin: &Origin, field: &str) -> Result<(), InputError> {
        for (index, entry) in list(&pod["spec"]["resourceClaims"]).to_vec().iter().enumerate() {
            let template_name = text(&entry["resourceClaimTemplateName"]);
            let has_claim =
                list(&pod["status"]["resourceClaimStatuses"]).iter().any(|made| made["name"] == entry["name"]);
            if template_name.is_empty() || has_claim {
                continue;
            }
            let Some(template) = self.loader.admission.claim_template(text(&pod["metadata"]["namespace"]), entry)
            else {
                let text = "the input has no ResourceClaimTemplate of this name in the pod's namespace";
                let problem = Problem::invalid(
                    format!("spec.resourceClaims[{index}].resourceClaimTemplateName"),
                    template_name,
                    text,
                );
                self.loader.warnings.add(origin, problem.within(field));
                continue;
            };
            let claim = controllers::resource_claim(pod, entry, template);
            if let Some(claim) = self.create(Kind::ResourceClaim, claim, origin)? {
                let status = json!({"name": entry["name"], "resourceClaimName": claim["metadata"]["name"]});
                push(&mut pod["status"]["resourceClaimStatuses"], status);
            }
        }
        Ok(())
    }

    /// Makes the pods that the workload lacks, and returns the name of the first.
    fn workload(&mut self, kind: Kind, workload: &Value, origin: &Origin) -> Result<Option<String>, InputError> {
        let existing = self.loader.controlled.remove(&key(workload)).unwrap_or_default();
        if !existing.is_empty() && !self.loader.live.is_empty() {
            let text = "has pods in the dump already; they stay as they are, and only further ones are added";
            self.loader.warnings.add(origin, Problem::new(text));
        }
        let pods: Box<dyn Iterator<Item = (Value, Vec<Value>)>> = match kind {
            Kind::Deployment => {
                let is_own_work = !self.loader.delegating.contains(&key(workload));
                let set = controllers::replica_set(workload, existing.len()).filter(|_| is_own_work);
                let Some(set) = set else { return Ok(None) };
                let Some(set) = self.create(Kind::ReplicaSet, set, origin)? else { return Ok(None) };
                return self.workload(Kind::ReplicaSet, &set, origin);
            }
            Kind::StatefulSet => Box::new(controllers::stateful_pods(workload)),
            Kind::DaemonSet => {
                Box::new(controllers::daemon_pods(workload, &self.loader.nodes, &existing).map(without_claims))
            }
            Kind::Job => Box::new(controllers::job_pods(workload, existing.len()).map(without_claims)),
            _ => Box::new(controllers::replicas(workload, existing.len()).map(without_claims)),
        };
        let mut first = None;
        for (pod, claims) in pods {
            if self.exists(&key(&pod)) {
                continue;
            }
            for claim in claims {
                self.create(Kind::Claim, claim, origin)?;
            }
            self.loader.count(origin)?;
            first.get_or_insert(self.pod(pod, origin, "spec.template")?);
        }
        if kind == Kind::DaemonSet && first.is_none() && existing.is_empty() && !self.loader.nodes.is_empty() {
            let text = "makes no pods, since no node matches its node selector, affinity and tolerations";
            self.loader.warnings.add(origin, Problem::new(text));
        }
        Ok(first)
    }

    /// A namespace selector needs the namespaces, which few dumps and manifests include.
    fn add_namespaces(&mut self) -> Result<(), InputError> {
        let mut names: Vec<String> = self.loader.namespaces.drain().collect();
        names.sort();
        let origin = Origin::file("the input");
        for name in names {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            self.create(Kind::Namespace, namespace, &origin)?;
        }
        Ok(())
    }
}

fn without_claims(pod: Value) -> (Value, Vec<Value>) {
    (pod, Vec::new())
}
