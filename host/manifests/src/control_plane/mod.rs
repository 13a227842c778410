//! Stands in for the API server and the controllers while pods are placed offline.

mod api_server;
mod budgets;
mod copies;
mod own_claims;
mod pod_maker;
mod replacements;
mod rollout;
mod volumes;

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use wasched_cluster::{Cluster, FieldError, Key, Object, Store};

pub use self::api_server::RefusedObject;
pub(crate) use self::api_server::{ApiServer, Mode, is_stated_unready};
pub use self::budgets::budget_selector;
pub(crate) use self::budgets::{Scales, update as update_budgets};
pub use self::copies::{Copies, PodCopy};
pub(crate) use self::pod_maker::{NewPod, PodMaker, Source};
pub use self::replacements::{is_pinned, would_fail_its_job};
pub(crate) use self::rollout::{OldPod, Pace, Rollout};
pub use self::volumes::{is_reachable, volumes_of};
use crate::error::{InputError, Origin, Problem};
use crate::kinds::Kind;
use crate::warnings::Warnings;

/// The simulated API server and controllers of one cluster. A copy of the cluster needs a clone of its control plane.
///
/// The default value suits a cluster that was read live, whose real controllers have made every pod that they want.
#[derive(Clone, Default)]
pub struct ControlPlane {
    pub(crate) api: ApiServer,
    pub(crate) rollouts: Vec<Rollout>,
    pub(crate) new_daemon_pods: Vec<Key>,
    /// The pods whose replacements would have a newer template, each with the maker and slot of its replacement.
    pub(crate) outdated: HashMap<Key, (PodMaker, usize)>,
}

impl ControlPlane {
    /// The pods that a dump's DaemonSets have just made. On a node that joins, such pods come before all others.
    pub fn new_daemon_pods(&self) -> &[Key] {
        &self.new_daemon_pods
    }

    /// Moves rollouts on, as far as the pods that now have nodes allow. Returns whether that has changed anything.
    pub fn advance(&mut self, store: &mut dyn Store) -> Result<bool, InputError> {
        let mut has_moved = false;
        for rollout in &mut self.rollouts {
            has_moved |= rollout.advance(store, &mut self.api)?;
        }
        has_moved |= self.api.retry_refused(store)?;
        Ok(has_moved)
    }

    /// The objects that the API server refuses, as things stand.
    pub fn refusals(&self) -> &[RefusedObject] {
        &self.api.refusals
    }

    /// One warning for each reason among the [`refusals`](Self::refusals).
    pub fn refusal_warnings(&self) -> Vec<String> {
        let mut warnings = Warnings::default();
        for refusal in self.refusals() {
            warnings.add_named(&refusal.origin, Problem::new(refusal.sentence()));
        }
        warnings.lines()
    }

    /// One warning for each rollout that has old pods left.
    pub fn rollout_warnings(&self) -> Vec<String> {
        let mut warnings = Warnings::default();
        for rollout in self.rollouts.iter().filter(|rollout| rollout.old_count() > 0) {
            let text = format!("its rollout stops with {} of the old pods left", rollout.old_count());
            warnings.add_named(&rollout.maker.source.origin, Problem::new(text));
        }
        warnings.lines()
    }

    /// Whether a pod has a node, and is not known to be unready.
    pub fn is_ready(&self, pod: &Object) -> bool {
        self.api.is_ready(pod)
    }

    /// Deletes a pod for good, with the claims that were made for it alone.
    pub fn delete_pod(&mut self, store: &mut dyn Store, pod: &Key) {
        self.api.delete_pod(store, pod);
    }

    /// Deletes a pod, and creates the replacement that its controller would. The replacement keeps the name, so that
    /// the reader of the results can follow the pod.
    pub fn recreate_pod(&mut self, store: &mut dyn Store, pod: &Object) -> Result<(), InputError> {
        let Some((maker, slot)) = self.outdated.remove(pod.key()) else {
            let origin = || Origin::file(&format!("pod {}", pod.key()));
            return self.api.recreate_pod(store, pod).map_err(|error| origin().error(error.into()));
        };
        self.api.delete_pod(store, pod.key());
        self.api.create_pod_of(store, &maker, slot).map(drop)
    }

    /// The API server's message, if a quota is so overdrawn that it has no room for this pod even once the pod is gone.
    pub fn overdrawn_quota(&self, pod: &Object) -> Option<String> {
        self.api.quotas.overdrawn_by(pod)
    }

    /// Gives a pod its defaults, as the model for [`Copies`]. `None` if it names a class that is not known.
    pub(crate) fn admitted(&self, mut pod: Value) -> Option<Object> {
        self.api.admission.admit(Kind::Pod, &mut pod).ok()?;
        Object::from_json(pod).ok()
    }

    /// Counts afresh what the cluster's ResourceQuotas have used.
    pub fn recount_quotas(&mut self, cluster: &Cluster) {
        self.api.start_enforcing(cluster);
    }

    /// Takes a pod and the claims that are its own out of their quotas, as if they did not exist.
    pub fn release_quota_of(&mut self, cluster: &Cluster, pod: &Object) {
        own_claims::own_claims(cluster, pod)
            .map(Arc::as_ref)
            .chain([pod])
            .for_each(|object| self.api.quotas.release(object));
    }

    /// Counts a copy and its claims in their quotas. The error is the API server's message, if one has no room.
    pub fn charge_quota(&mut self, copy: &PodCopy) -> Result<(), String> {
        copy.claims.iter().chain([&copy.pod]).try_for_each(|object| self.api.quotas.charge(object))
    }

    /// Undoes [`add_copy`](Self::add_copy).
    pub fn remove_copy(&mut self, store: &mut dyn Store, pod: &Key) {
        // `add_copy` charged no quota, so the deletion must not release any.
        let quotas = std::mem::take(&mut self.api.quotas);
        self.api.delete_pod(store, pod);
        self.api.quotas = quotas;
    }

    /// Adds a copy and its claims to the cluster, whatever its quotas say, and returns the pod.
    pub fn add_copy(&mut self, store: &mut dyn Store, copy: PodCopy) -> Result<Arc<Object>, FieldError> {
        for claim in copy.claims {
            if claim["kind"] == "PersistentVolumeClaim" {
                self.api.put_claim(store, claim)?;
            } else {
                store.put(Object::from_json(claim)?.into());
            }
        }
        let pod = Arc::new(Object::from_json(copy.pod)?);
        store.put(pod.clone());
        Ok(pod)
    }
}
