//! The second pass: does what `kubectl apply` and then the controllers would.
//!
//! Objects that others depend on are applied first, whatever the order of the input: nodes, classes and quotas, then
//! the pods of a hand-written snapshot, then claims. Workloads and new pods follow in the order of the input.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, FieldError, Key, Object, kind};

use crate::control_plane::{
    ApiServer, ControlPlane, Mode, Rollout, Source, is_pinned, is_stated_unready, update_budgets,
};
use crate::error::{InputError, Origin, Problem};
use crate::identity::Identity;
use crate::incomplete;
use crate::inventory::{Deferred, Inventory};
use crate::kinds::Kind;
use crate::planning::{missing_claim_templates, plan_all};
use crate::read::Document;
use crate::values::{default, text};
use crate::warnings::Warnings;
use crate::workloads::{Batch, Observed, Plan, Update};

/// What the inputs held besides the cluster's objects.
#[derive(Default)]
pub struct Loaded {
    /// Objects of the group `wasched.io`, as they were written.
    pub policies: Vec<Document>,
    /// For each workload that made pods, as `namespace/name`, the name of the first.
    pub first_pods: BTreeMap<String, String>,
    /// The simulated controllers, which go on working as pods are placed.
    pub control_plane: ControlPlane,
    /// By `Kind.group`, the first object that was left without a namespace, and that may be meant to have one.
    unscoped: BTreeMap<String, Origin>,
}

impl Loaded {
    /// Warns of objects of these kinds that have no namespace. That matters only for the kinds that a policy reads.
    pub fn warnings_for(&self, kinds: &[String]) -> Vec<String> {
        let text = "has no namespace, so policies find it in none; give it one, or add its CustomResourceDefinition";
        let read = self.unscoped.iter().filter(|(kind, _)| kinds.contains(kind));
        read.map(|(_, origin)| origin.error(Problem::new(text)).to_string()).collect()
    }
}

/// The cluster that the second pass fills, and the settings for doing so.
pub(crate) struct Target<'a> {
    /// The namespace of objects that state none.
    pub namespace: &'a str,
    pub cluster: &'a mut Cluster,
    pub mode: Mode,
    pub warnings: &'a mut Warnings,
    /// Called for each pod that is made.
    pub on_object: &'a mut dyn FnMut(),
}

pub(crate) fn apply(mut inventory: Inventory, target: Target<'_>) -> Result<Loaded, InputError> {
    let mut deferred = std::mem::take(&mut inventory.deferred);
    deferred.retain(|input| is_applied(input, &inventory, target.warnings));
    for input in deferred.iter().filter(|input| !input.is_dumped) {
        if let Some(kind) = input.kind.filter(|kind| *kind != Kind::Pod) {
            inventory.admission.observe(kind, &input.object());
        }
    }
    incomplete::warn_of_missing_hostnames(&deferred, target.warnings);
    incomplete::warn_of_missing_daemon_sets(&deferred, target.cluster, target.warnings);

    let Inventory { manifests, controllers, unready_pods, is_namespaced, admission, policies, object_count, .. } =
        inventory;
    let api = ApiServer::new(target.mode, admission, manifests.into_keys().collect(), unready_pods);
    let control_plane = ControlPlane { api, ..ControlPlane::default() };
    let mut pass = SecondPass {
        target,
        loaded: Loaded { policies, control_plane, ..Loaded::default() },
        hand_written: HashSet::new(),
        changed_namespaces: HashSet::new(),
    };
    for input in deferred.iter_mut().filter(|input| !input.is_dumped) {
        let is_namespaced = is_namespaced.get(&input.identity.kind).copied();
        pass.complete_identity(input, is_namespaced);
    }
    pass.apply_prerequisites(&mut deferred)?;
    pass.replace_lost_pods().map_err(input_error)?;

    let admission = pass.api().admission.clone();
    let observed = Observed::new(pass.target.cluster, pass.target.mode, &deferred, &controllers);
    let mut plans = plan_all(&deferred, &observed, &admission, object_count, pass.target.warnings)?;
    drop(observed);
    // Delete surplus pods first, so that the quota they free is there for the pods of any workload.
    for (_, plan) in plans.by_position.values() {
        plan.surplus.iter().for_each(|pod| pass.delete_surplus(pod));
    }
    for (position, input) in deferred.into_iter().enumerate() {
        match plans.by_position.remove(&position) {
            Some((manifest, plan)) => pass.apply_workload(&input, manifest, plan)?,
            None if input.kind == Some(Kind::Pod) => pass.apply_pod_in_turn(&input)?,
            None => {}
        }
    }
    pass.add_namespaces()?;
    if pass.target.mode == Mode::Applied {
        let api = &pass.loaded.control_plane.api;
        update_budgets(pass.target.cluster, api, &plans.scales, &pass.changed_namespaces).map_err(input_error)?;
    }
    Ok(pass.loaded)
}

fn input_error(error: FieldError) -> InputError {
    Origin::file("the input").error(error.into())
}

/// Returns false, with a warning, for a manifest that is left out because the dump has the object already.
fn is_applied(input: &Deferred, inventory: &Inventory, warnings: &mut Warnings) -> bool {
    let may_replace = input.is_dumped || input.kind.is_none_or(Kind::is_updated_by_manifests);
    let Some(dumped) = inventory.dumped.get(&input.identity).filter(|_| !may_replace) else { return true };
    let text = format!("left out, since the dump has it already ({}); rename it to add it", dumped.origin.position());
    warnings.add(&input.origin, Problem::new(text));
    false
}

struct SecondPass<'a> {
    target: Target<'a>,
    loaded: Loaded,
    /// The pods of a snapshot that was written by hand.
    hand_written: HashSet<Key>,
    /// The namespaces in which pods of the input were deleted, so that their budgets' status must be computed again.
    changed_namespaces: HashSet<Arc<str>>,
}

impl SecondPass<'_> {
    fn api(&mut self) -> &mut ApiServer {
        &mut self.loaded.control_plane.api
    }

    /// Gives a manifest the name and the namespace that it lacks.
    fn complete_identity(&mut self, input: &mut Deferred, is_namespaced: Option<bool>) {
        let key = &input.identity.key;
        let lacks_namespace = input.kind.is_none() && key.namespace.is_empty();
        if lacks_namespace && is_namespaced.is_none() && !key.name.is_empty() {
            self.loaded.unscoped.entry(input.identity.kind.clone()).or_insert_with(|| input.origin.clone());
        }
        let gets_namespace = lacks_namespace && is_namespaced == Some(true);
        if !gets_namespace && !key.name.is_empty() {
            return;
        }
        let mut object = input.object();
        if !object["metadata"].is_object() {
            return;
        }
        if gets_namespace {
            default(&mut object["metadata"]["namespace"], self.target.namespace);
        }
        if !text(&object["metadata"]["generateName"]).is_empty() {
            self.loaded.control_plane.api.name(self.target.cluster, &mut object);
        }
        input.identity = Identity::of(&object);
        input.json = object.to_string().into();
    }

    /// Applies every object except workloads and the pods that are yet to be created.
    fn apply_prerequisites(&mut self, deferred: &mut [Deferred]) -> Result<(), InputError> {
        let mut claims = Vec::new();
        let mut pods = Vec::new();
        for input in deferred.iter_mut().filter(|input| !input.is_dumped) {
            match input.kind {
                Some(Kind::Claim) => claims.push(input),
                Some(Kind::Pod) => pods.push(input),
                Some(kind) if kind.is_workload() => {}
                Some(kind) => self.apply_object(kind, input.take_object(), &input.origin).map(drop)?,
                None if input.identity.key.name.is_empty() => {}
                None => {
                    let object = Object::from_json(input.object()).map_err(|error| input.origin.error(error.into()))?;
                    self.target.cluster.apply(object);
                }
            }
        }
        self.loaded.control_plane.api.bind_dumped_claims(self.target.cluster).map_err(input_error)?;

        // A claim or pod that states its status, node or controller is taken to exist already, so admission does not
        // refuse it.
        for input in claims.extract_if(.., |claim| !claim.object()["status"]["phase"].is_null()) {
            self.apply_object(Kind::Claim, input.take_object(), &input.origin)?;
        }
        for input in pods {
            let pod = input.object();
            let has_node = !text(&pod["spec"]["nodeName"]).is_empty();
            if has_node || !pod["status"]["phase"].is_null() || Identity::of_controller(&pod).is_some() {
                input.json = Box::default();
                self.hand_written.insert(input.identity.key.clone());
                self.api().unready_pods.extend(is_stated_unready(&pod).then(|| input.identity.key.clone()));
                self.create_pod(pod, &input.origin)?;
            }
        }
        self.loaded.control_plane.api.start_enforcing(self.target.cluster);
        claims
            .into_iter()
            .try_for_each(|input| self.apply_object(Kind::Claim, input.take_object(), &input.origin).map(drop))
    }

    /// Returns false if the API server refuses the object.
    fn apply_object(&mut self, kind: Kind, object: Value, origin: &Origin) -> Result<bool, InputError> {
        Ok(self.loaded.control_plane.api.apply(self.target.cluster, kind, object, origin)?.is_some())
    }

    fn create_pod(&mut self, pod: Value, origin: &Origin) -> Result<(), InputError> {
        let api = &mut self.loaded.control_plane.api;
        missing_claim_templates(&pod, &api.admission)
            .into_iter()
            .for_each(|problem| self.target.warnings.add(origin, problem));
        let source = Source { origin: origin.clone(), field: String::new(), is_dumped: false };
        api.create_pod(self.target.cluster, pod.into(), &source).map(drop)
    }

    fn apply_pod_in_turn(&mut self, input: &Deferred) -> Result<(), InputError> {
        let key = &input.identity.key;
        if !self.hand_written.contains(key) {
            return self.create_pod(input.object(), &input.origin);
        }
        // The pod exists already. Applying it again gives it its place in the queue, which follows the order of the
        // input.
        if let Some(pod) = self.target.cluster.get(kind::POD, key).filter(|pod| pod.is_pending()).cloned() {
            self.target.cluster.remove(kind::POD, key);
            self.target.cluster.apply(pod);
        }
        Ok(())
    }

    /// Deletes the pods whose node is not in the input, as Kubernetes would, and has their controllers replace them.
    fn replace_lost_pods(&mut self) -> Result<(), FieldError> {
        if self.target.mode == Mode::AsWritten {
            return Ok(());
        }
        let cluster = &mut *self.target.cluster;
        let api = &mut self.loaded.control_plane.api;
        let is_lost = |pod: &&Arc<Object>| {
            let node = pod.resident_of().or(pod.daemon_node());
            pod.pod().controller.is_some() && node.is_some_and(|node| cluster.row_of(node).is_none())
        };
        let lost: Vec<Arc<Object>> = cluster.objects(kind::POD).filter(is_lost).cloned().collect();
        let is_replaced =
            |pod: &&Arc<Object>| pod.is_replaceable() && !pod.is_terminating() && !is_pinned(cluster, pod);
        let (replaced, dropped): (Vec<_>, Vec<_>) = lost.iter().partition(is_replaced);
        incomplete::warn_of_lost_pods(&replaced, self.target.warnings);
        self.changed_namespaces.extend(lost.iter().map(|pod| pod.key().namespace.clone()));
        dropped.iter().for_each(|pod| api.delete_pod(cluster, pod.key()));
        replaced.iter().try_for_each(|pod| api.recreate_pod(cluster, pod))
    }

    /// Deletes a pod that its workload no longer wants. Active pods of a hand-written snapshot stay, since a snapshot
    /// need not agree with its workloads' `replicas`.
    fn delete_surplus(&mut self, pod: &Key) {
        let is_leaving = self.target.cluster.get(kind::POD, pod).is_some_and(|pod| !pod.is_active());
        if is_leaving || (self.target.mode == Mode::Applied && !self.hand_written.contains(pod)) {
            self.changed_namespaces.insert(pod.namespace.clone());
            self.loaded.control_plane.api.delete_pod(self.target.cluster, pod);
        }
    }

    fn apply_workload(&mut self, input: &Deferred, manifest: Option<Value>, plan: Plan) -> Result<(), InputError> {
        for (kind, object) in input.kind.zip(manifest).into_iter().chain(plan.child) {
            if !self.apply_object(kind, object, &input.origin)? {
                return Ok(());
            }
        }
        for batch in plan.batches {
            if let Some(pod) = self.apply_batch(input, batch)? {
                self.loaded.first_pods.entry(input.identity.key.to_string()).or_insert_with(|| pod.name.to_string());
            }
        }
        Ok(())
    }

    /// Creates the batch's pods and starts its rollout. Returns the first pod that is made.
    fn apply_batch(&mut self, input: &Deferred, batch: Batch) -> Result<Option<Key>, InputError> {
        let ControlPlane { api, rollouts, new_daemon_pods, outdated } = &mut self.loaded.control_plane;
        outdated.extend(batch.outdated.into_iter().map(|pod| (pod.key, (batch.maker.clone(), pod.slot))));
        let mut made = Vec::new();
        for slot in batch.lacking {
            made.push(api.create_pod_of(self.target.cluster, &batch.maker, slot)?);
            (self.target.on_object)();
        }
        if input.is_dumped && input.kind == Some(Kind::DaemonSet) {
            new_daemon_pods.extend_from_slice(&made);
        }
        let mut first = made.first().cloned();
        if let Some(Update { pace, old, current }) = batch.update {
            self.changed_namespaces.insert(input.identity.key.namespace.clone());
            let mut rollout = Rollout::new(batch.maker, pace, old);
            current.into_iter().chain(made).for_each(|pod| rollout.add_new_pod(pod));
            rollout.advance(self.target.cluster, api)?;
            first = first.or_else(|| rollout.first_pod.clone());
            rollouts.push(rollout);
        }
        Ok(first)
    }

    /// Creates the namespaces that objects use. Namespace selectors need them, and few dumps or manifests include them.
    fn add_namespaces(&mut self) -> Result<(), InputError> {
        let used = self.target.cluster.all_objects().map(|object| &object.key().namespace);
        let used: BTreeSet<Arc<str>> = used.filter(|name| !name.is_empty()).cloned().collect();
        let origin = Origin::file("the input");
        for name in used {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            self.loaded.control_plane.api.create_unless_taken(
                self.target.cluster,
                Kind::Namespace,
                namespace,
                &origin,
            )?;
        }
        Ok(())
    }
}
