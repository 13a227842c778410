//! Creates and deletes objects as an API server would, with the claims that controllers give every pod.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::{Value, json};
use wasched_cluster::{Cluster, FieldError, Key, Object, Store, kind};

use super::own_claims::{ephemeral_claims_of, release_devices};
use super::pod_maker::{NewPod, PodMaker, Source};
use super::volumes::{self, Volumes};
use crate::admit::quota::Quotas;
use crate::admit::{Admission, Denial};
use crate::error::{InputError, Origin};
use crate::identity::Identity;
use crate::kinds::Kind;
use crate::values::{list, name, namespace, push, text};
use crate::{names, templates};

/// How much of the control plane is simulated.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Mode {
    /// Everything is simulated, as after `kubectl apply`.
    #[default]
    Applied,
    /// See [`Loader::as_written`](crate::Loader::as_written).
    AsWritten,
}

/// An object that the API server would not create.
#[derive(Clone)]
pub struct RefusedObject {
    /// Such as `Pod`.
    pub kind: &'static str,
    /// The object's namespace, and the name that it would have had.
    pub key: Key,
    /// Why the object is refused, in the API server's words where possible.
    pub message: String,
    /// Where the object, or the workload that makes it, was read.
    pub origin: Origin,
    /// The maker and slot of a pod whose controller keeps trying to create it.
    retry: Option<(PodMaker, usize)>,
}

impl RefusedObject {
    /// The text of a warning or an error about the object, to follow its `origin`.
    pub fn sentence(&self) -> String {
        format!("the API server would refuse a {}: {}", self.kind, self.message)
    }
}

#[derive(Clone, Default)]
pub(crate) struct ApiServer {
    pub mode: Mode,
    pub admission: Arc<Admission>,
    pub quotas: Quotas,
    pub refusals: Vec<RefusedObject>,
    /// The pods that have a node and are not ready. Any other pod counts as ready as soon as it has a node.
    pub unready_pods: HashSet<Key>,
    /// Whether objects can be refused. It is false while a hand-written snapshot is being loaded.
    is_enforcing: bool,
    /// The input's manifests, whose names no generated object may take.
    declared: Arc<HashSet<Identity>>,
    /// For each `generateName`, how many names have been tried.
    name_attempts: HashMap<String, u64>,
    volumes: Volumes,
    /// Whether a pod has been deleted since the refused pods were last tried, so that a quota may have room.
    has_freed_quota: bool,
}

impl ApiServer {
    pub fn new(mode: Mode, admission: Admission, declared: HashSet<Identity>, unready_pods: HashSet<Key>) -> Self {
        Self { mode, admission: Arc::new(admission), declared: Arc::new(declared), unready_pods, ..Self::default() }
    }

    /// Starts refusing objects, and charges the cluster's present objects to its quotas.
    pub fn start_enforcing(&mut self, cluster: &Cluster) {
        if self.mode == Mode::Applied {
            self.is_enforcing = true;
            self.quotas = Quotas::of(cluster);
        }
    }

    pub fn is_ready(&self, pod: &Object) -> bool {
        pod.is_running() && !self.unready_pods.contains(pod.key())
    }

    /// Gives an object that has only a `generateName` its name.
    pub fn name(&mut self, cluster: &Cluster, object: &mut Value) {
        let prefix = text(&object["metadata"]["generateName"]).to_owned();
        let mut identity = Identity::of(object);
        while name(object).is_empty() {
            let attempts = self.name_attempts.entry(prefix.clone()).or_default();
            identity.key.name = names::generated(&prefix, *attempts).into();
            *attempts += 1;
            if !self.is_taken(cluster, &identity) {
                object["metadata"]["name"] = (*identity.key.name).into();
            }
        }
    }

    /// Whether the input has a manifest of this object.
    pub fn is_declared(&self, object: &Object) -> bool {
        self.declared.contains(&Identity::of_stored(object))
    }

    /// Whether the cluster or the input has such an object.
    pub fn is_taken(&self, cluster: &Cluster, identity: &Identity) -> bool {
        self.declared.contains(identity) || cluster.get(&identity.kind, &identity.key).is_some()
    }

    /// Creates or updates any object but a pod. Returns its key, or `None` if it is refused.
    pub fn apply(
        &mut self,
        store: &mut dyn Store,
        kind: Kind,
        mut object: Value,
        origin: &Origin,
    ) -> Result<Option<Key>, InputError> {
        self.name(store.cluster(), &mut object);
        let identity = Identity::of(&object);
        let is_new = store.cluster().get(&identity.kind, &identity.key).is_none();
        let may_be_bound = kind == Kind::Claim && object["status"]["phase"].is_null();
        self.admission.admit(kind, &mut object).map_err(|problem| origin.error(problem))?;
        if is_new && !self.accept(kind, &object, origin) {
            return Ok(None);
        }
        let stored = match may_be_bound {
            true => self.put_claim(store, object),
            false => Object::from_json(object).map(|object| store.put(object.into())),
        };
        stored.map_err(|error| origin.error(error.into()))?;
        Ok(Some(identity.key))
    }

    /// Stores a new PersistentVolumeClaim, with the volume that it would get before any pod is placed.
    pub fn put_claim(&mut self, store: &mut dyn Store, mut claim: Value) -> Result<(), FieldError> {
        if self.mode == Mode::Applied {
            self.volumes.bind(store, &self.admission, &mut claim)?;
        }
        store.put(Object::from_json(claim)?.into());
        Ok(())
    }

    /// Binds the dump's unbound claims for which the manifests add a volume or a StorageClass.
    pub fn bind_dumped_claims(&mut self, cluster: &mut Cluster) -> Result<(), FieldError> {
        let is_added = |kind: Kind| {
            let kind = kind.qualified();
            self.declared.iter().any(|identity| identity.kind == kind)
        };
        if self.mode == Mode::AsWritten || !(is_added(Kind::Volume) || is_added(Kind::StorageClass)) {
            return Ok(());
        }
        let dumped = cluster.objects(kind::CLAIM).filter(|claim| !self.is_declared(claim));
        for claim in Vec::from_iter(dumped.cloned()) {
            let mut claim = claim.to_json();
            let class = Identity::new(&Kind::StorageClass.qualified(), "", volumes::class_of(&claim));
            let may_provision = self.declared.contains(&class);
            if self.volumes.bind_if(cluster, &self.admission, &mut claim, may_provision)? {
                cluster.apply(Object::from_json(claim)?);
            }
        }
        Ok(())
    }

    /// Creates a pod that a controller wants, unless it is refused for now. Returns its name either way.
    pub fn create_pod_of(&mut self, store: &mut dyn Store, maker: &PodMaker, slot: usize) -> Result<Key, InputError> {
        self.create_or_remember(store, maker.make(slot), maker, slot)
    }

    fn create_or_remember(
        &mut self,
        store: &mut dyn Store,
        mut new: NewPod,
        maker: &PodMaker,
        slot: usize,
    ) -> Result<Key, InputError> {
        self.name(store.cluster(), &mut new.pod);
        let node = text(&new.pod["spec"]["nodeName"]).to_owned();
        if self.mode == Mode::Applied && !node.is_empty() && store.cluster().row_of(&node).is_none() {
            // A pod on a missing node would never run. Make it a pending pod that no node suits, so that the result
            // shows this.
            new.pod["spec"]["nodeName"] = Value::Null;
            templates::tie_to_node(&mut new.pod, &node);
        }
        let key = Identity::of(&new.pod).key;
        if !self.create_pod(store, new, &maker.source)?
            && let Some(refusal) = self.refusals.last_mut()
        {
            refusal.retry = Some((maker.clone(), slot));
        }
        Ok(key)
    }

    /// Creates a named pod and its claims. Returns false if the pod is refused, and the pod is then the last of
    /// `refusals`.
    pub fn create_pod(&mut self, store: &mut dyn Store, new: NewPod, source: &Source) -> Result<bool, InputError> {
        let NewPod { mut pod, claims } = new;
        let origin = &source.origin;
        for claim in claims {
            if !self.create_unless_taken(store, Kind::Claim, claim, origin)? {
                let RefusedObject { key, message, .. } = self.refusals.pop().expect("a claim has just been refused");
                self.refuse(Kind::Pod, &pod, format!("its claim {} is refused: {message}", key.name), origin);
                return Ok(false);
            }
        }
        match self.admission.admit(Kind::Pod, &mut pod) {
            Ok(()) => {}
            Err(problem) if source.is_dumped => {
                self.refuse(Kind::Pod, &pod, problem.to_string(), origin);
                return Ok(false);
            }
            Err(problem) => return Err(source.error(problem)),
        }
        if !self.accept(Kind::Pod, &pod, origin) {
            return Ok(false);
        }
        for claim in templates::ephemeral_claims(&pod) {
            self.create_unless_taken(store, Kind::Claim, claim, origin)?;
        }
        self.create_resource_claims(store, &mut pod, origin)?;
        store.put(Object::from_json(pod).map_err(|error| source.error(error.into()))?.into());
        Ok(true)
    }

    /// Creates an object unless one of its name exists or is declared. Returns false if it is refused.
    pub fn create_unless_taken(
        &mut self,
        store: &mut dyn Store,
        kind: Kind,
        object: Value,
        origin: &Origin,
    ) -> Result<bool, InputError> {
        Ok(self.is_taken(store.cluster(), &Identity::of(&object)) || self.apply(store, kind, object, origin)?.is_some())
    }

    /// Makes a claim from each of the pod's templates, unless its status names one, and records that in its status.
    fn create_resource_claims(
        &mut self,
        store: &mut dyn Store,
        pod: &mut Value,
        origin: &Origin,
    ) -> Result<(), InputError> {
        for entry in list(&pod["spec"]["resourceClaims"]).to_vec() {
            let has_claim = templates::has_resource_claim(pod, &entry);
            let Some(template) = self.admission.claim_template(namespace(pod), &entry).filter(|_| !has_claim) else {
                continue;
            };
            let claim = templates::resource_claim(pod, &entry, template);
            if let Some(claim) = self.apply(store, Kind::ResourceClaim, claim, origin)? {
                let status = json!({"name": entry["name"], "resourceClaimName": claim.name});
                push(&mut pod["status"]["resourceClaimStatuses"], status);
            }
        }
        Ok(())
    }

    /// Runs the admission checks on a new object, and returns whether to store it. An accepted object is charged to its
    /// quotas.
    fn accept(&mut self, kind: Kind, object: &Value, origin: &Origin) -> bool {
        if !self.is_enforcing {
            return true;
        }
        let denial = match self.admission.denial(kind, object) {
            Some(denial) if !denial.is_placed_anyway => Some(denial),
            tolerated => self.quotas.charge(object).err().map(Denial::blocking).or(tolerated),
        };
        let Some(Denial { message, is_placed_anyway }) = denial else { return true };
        self.refuse(kind, object, message, origin);
        is_placed_anyway
    }

    fn refuse(&mut self, kind: Kind, object: &Value, message: String, origin: &Origin) {
        let key = Identity::of(object).key;
        self.refusals.push(RefusedObject { kind: kind.name(), key, message, origin: origin.clone(), retry: None });
    }

    /// Tries refused pods again if a deletion may have made room in a quota. Returns whether any was created.
    pub fn retry_refused(&mut self, store: &mut dyn Store) -> Result<bool, InputError> {
        if !std::mem::take(&mut self.has_freed_quota) {
            return Ok(false);
        }
        let mut has_created = false;
        // Once one pod of a workload is refused, its others would be too.
        let mut still_refused = HashSet::new();
        for refusal in std::mem::take(&mut self.refusals) {
            let retry =
                refusal.retry.as_ref().filter(|(maker, _)| !still_refused.contains(&Arc::as_ptr(&maker.source)));
            let Some((maker, slot)) = retry else {
                self.refusals.push(refusal);
                continue;
            };
            let mut new = maker.make(*slot);
            new.pod["metadata"]["name"] = (*refusal.key.name).into();
            let key = self.create_or_remember(store, new, maker, *slot)?;
            if store.cluster().get(kind::POD, &key).is_some() {
                has_created = true;
            } else {
                still_refused.insert(Arc::as_ptr(&maker.source));
            }
        }
        Ok(has_created)
    }

    /// Deletes a pod, if it is there, with the claims that were made for it alone.
    pub fn delete_pod(&mut self, store: &mut dyn Store, key: &Key) {
        let Some(pod) = store.cluster().get(kind::POD, key).cloned() else { return };
        store.delete(kind::POD, key);
        self.quotas.release(&pod);
        self.has_freed_quota = true;
        self.unready_pods.remove(key);
        release_devices(store, &pod);
        let generated = pod.pod().resource_claims.iter().filter(|reference| reference.is_generated);
        for claim in generated.filter_map(|reference| reference.claim.as_ref()) {
            self.delete(store, kind::RESOURCE_CLAIM, &Key::new(pod.namespace(), claim));
        }
        for claim in ephemeral_claims_of(store.cluster(), &pod) {
            volumes::reclaim(store, &claim.to_json());
            self.delete(store, kind::CLAIM, claim.key());
        }
    }

    fn delete(&mut self, store: &mut dyn Store, kind: &str, key: &Key) {
        if let Some(object) = store.cluster().get(kind, key) {
            self.quotas.release(object);
        }
        store.delete(kind, key);
    }

    /// Replaces a running pod with a pending pod of the same name. Its ephemeral claims and its devices start afresh.
    pub fn recreate_pod(&mut self, store: &mut dyn Store, pod: &Object) -> Result<(), FieldError> {
        store.delete(kind::POD, pod.key());
        self.unready_pods.remove(pod.key());
        release_devices(store, pod);
        for claim in ephemeral_claims_of(store.cluster(), pod) {
            volumes::reclaim(store, &claim.to_json());
            self.put_claim(store, volumes::unbound(&claim))?;
        }
        let mut pending = pod.on_node(None);
        let facts = pod.pod();
        // Rewriting the status costs as much as reading the pod did, and most statuses have no bearing on placement.
        if facts.nominated_node.is_some() || facts.extended_resource_claim.is_some() || facts.preempted {
            let claims = pod.to_json()["status"]["resourceClaimStatuses"].take();
            pending = pending.with_field(&["status"], json!({"phase": "Pending", "resourceClaimStatuses": claims}))?;
        }
        store.put(pending.into());
        Ok(())
    }
}

/// Whether a pod's status says that it is not ready. A pod without a status, such as a hand-written one, counts as
/// ready.
pub(crate) fn is_stated_unready(pod: &Value) -> bool {
    let ready = list(&pod["status"]["conditions"]).iter().find(|condition| condition["type"] == "Ready");
    let has_node = !text(&pod["spec"]["nodeName"]).is_empty();
    has_node && ready.map_or(pod["status"]["phase"] == "Pending", |ready| ready["status"] != "True")
}
