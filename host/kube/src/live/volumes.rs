//! A placement's effects on claims and volumes: written, awaited, and undone if the placement comes to nothing.
//!
//! Each write is conditional on the version that the cycle saw, and the cluster shows its outcome until the watch has
//! another version. Waiting can take minutes, so the cycle runs again on the pod's node before it is bound.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};
use wasched_cluster::{Cluster, Effect, Key, Object, kind};
use wasched_engine::{Placement, assume};

use super::bind::Placed;
use super::pods::Phase;
use super::signature::sign;
use super::writer::Done;
use super::{Live, unix_second};
use crate::api::{Api, ApiError, Pauses, parse};
use crate::mirror::Sighting;

/// kube-scheduler's default `bindTimeoutSeconds`.
const TIMEOUT: Duration = Duration::from_secs(600);
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const BOUND_BY_CONTROLLER: &str = "pv.kubernetes.io/bound-by-controller";
/// For about a quarter of a minute.
const MAX_TRIES: u32 = 7;

/// A claim or a volume.
type Target = (&'static str, Key);

#[derive(Default)]
pub struct Storage {
    versions: HashMap<Target, Arc<str>>,
    /// As the watch showed them, the objects that the cluster shows with an effect.
    covered: HashMap<Target, Arc<Object>>,
    /// The pods that are provisioning.
    waiting: HashSet<Key>,
    /// The pods for which something is being written or undone.
    busy: HashSet<Key>,
}

pub struct Provisioning {
    placed: Placed,
    /// `None` while they are under way.
    writes: Option<Vec<Write>>,
}

/// One effect's change to one object.
pub struct Write {
    target: Target,
    version: Arc<str>,
    before: Arc<Object>,
    after: Arc<Object>,
}

impl Storage {
    /// Returns whether the sighting is to be applied.
    pub fn see(&mut self, sighting: &Sighting) -> bool {
        let (kind, key, version) = match sighting {
            Sighting::Present(seen) => (seen.object.kind(), seen.object.key(), Some(&seen.version)),
            Sighting::Gone(kind, key) => (&**kind, key, None),
        };
        let Some(kind) = [kind::CLAIM, kind::VOLUME].into_iter().find(|own| *own == kind) else { return true };
        let target = (kind, key.clone());
        if self.versions.get(&target) == version {
            return false;
        }
        self.covered.remove(&target);
        match version {
            Some(version) => self.versions.insert(target, version.clone()),
            None => self.versions.remove(&target),
        };
        true
    }

    /// The claims and volumes that a placement concerns, as they are now.
    pub fn targets(&self, cluster: &Cluster, placement: &Placement) -> Vec<(Target, Arc<Object>)> {
        let targets = claims(placement).map(|(effect, claim)| effect.target(claim));
        targets.filter_map(|target| cluster.get(target.0, &target.1).map(|object| (target, object.clone()))).collect()
    }

    pub fn is_busy_for(&self, pod: &Key) -> bool {
        self.busy.contains(pod)
    }

    pub fn is_writing(&self) -> bool {
        !self.busy.is_empty()
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn reset(&mut self, cluster: &mut Cluster) {
        for (_, object) in self.covered.drain() {
            cluster.apply(object);
        }
        self.waiting.clear();
        self.busy.clear();
    }

    /// Whether all of a placement's claims are bound. An error says why they never will be.
    fn progress(&self, cluster: &Cluster, placement: &Placement) -> Result<bool, String> {
        let mut all_bound = true;
        for (effect, key) in claims(placement) {
            let claim = cluster.get(kind::CLAIM, key).filter(|claim| !claim.is_terminating());
            let claim = claim.ok_or_else(|| format!("claim {} was deleted", key.name))?;
            let volume = |name: &str| cluster.get(kind::VOLUME, &Key::new("", name));
            if claim.annotations().get(BIND_COMPLETED).is_some() {
                all_bound &= claim.field("/spec/volumeName").is_some_and(|name| volume(&name).is_some());
                continue;
            }
            all_bound = false;
            match effect {
                Effect::BindVolume { volume: name, .. } => {
                    let is_claims = |volume: &&Arc<Object>| {
                        volume.field("/spec/claimRef/uid").is_some_and(|uid| uid == claim.uid())
                    };
                    volume(name).filter(is_claims).ok_or_else(|| format!("claim {} lost volume {name}", key.name))?;
                }
                _ if claim.annotations().get(Effect::SELECTED_NODE) == Some(placement.node.as_str()) => {}
                _ => return Err(format!("claim {} was not provisioned there", key.name)),
            }
        }
        Ok(all_bound)
    }
}

/// The effects on storage, each with its claim.
fn claims(placement: &Placement) -> impl Iterator<Item = (&Effect, &Key)> {
    placement.effects.iter().filter_map(|effect| match effect {
        Effect::SelectNodeForClaim { claim } | Effect::BindVolume { claim, .. } => Some((effect, claim)),
        Effect::AnnotatePod { .. } => None,
    })
}

impl Live {
    /// The placement has just been assumed, and `targets` are from before that.
    pub(super) fn provision(&mut self, pod: &Key, placed: Placed, targets: Vec<(Target, Arc<Object>)>) {
        let (Some(entry), Some(writer)) = (self.pods.get_mut(pod), &mut self.writer) else { return };
        let mut writes: Vec<Write> = Vec::new();
        for (target, before) in targets {
            // Another user of the claim, or an earlier leader, may have done this already.
            if let Some(after) = self.mirror.cluster.get(target.0, &target.1).filter(|after| **after != before)
                && writes.iter().all(|write| write.target != target)
            {
                self.storage.covered.entry(target.clone()).or_insert_with(|| before.clone());
                let version = self.storage.versions.get(&target).cloned().unwrap_or_default();
                writes.push(Write { target, version, before, after: after.clone() });
            }
        }
        entry.phase = Phase::Provisioning(Box::new(Provisioning { placed, writes: None }));
        self.storage.waiting.insert(pod.clone());
        self.storage.busy.insert(pod.clone());
        let pod = pod.clone();
        writer.queue_placement(entry.seen.object.key(), entry.seen.object.pod().priority, |api| async move {
            let mut result = Ok(());
            for write in &writes {
                if result.is_ok() {
                    result = write.make(&api).await;
                }
            }
            Done::VolumeWrites { pod, writes, result }
        });
    }

    pub(super) fn follow_volume_writes(&mut self, pod: &Key, writes: Vec<Write>, result: Result<(), ApiError>) {
        self.storage.busy.remove(pod);
        let Some(Phase::Provisioning(provisioning)) = self.pods.get_mut(pod).map(|entry| &mut entry.phase) else {
            return self.undo(pod, writes);
        };
        provisioning.writes = Some(writes);
        self.is_review_wanted = true;
        if let Err(error) = result {
            self.give_up_provisioning(pod, &error.to_string());
        }
    }

    /// Binds the pods whose volumes are ready, and gives up on those whose volumes never will be.
    pub(super) fn review_provisioning(&mut self) {
        for pod in Vec::from_iter(self.storage.waiting.iter().cloned()) {
            match self.readiness_to_bind(&pod) {
                Ok(false) => {}
                Ok(true) => {
                    if let Some(provisioning) = self.leave_provisioning(&pod) {
                        self.bind(&pod, provisioning.placed);
                    }
                }
                Err(why) => self.give_up_provisioning(&pod, &why),
            }
        }
    }

    fn readiness_to_bind(&mut self, pod: &Key) -> Result<bool, String> {
        let Some(entry) = self.pods.get(pod) else { return Ok(false) };
        let Phase::Provisioning(provisioning) = &entry.phase else { return Ok(false) };
        let (Placed { placement, started, .. }, cluster) = (&provisioning.placed, &self.mirror.cluster);
        let row = cluster.row_of(&placement.node).ok_or("the node was deleted")?;
        if provisioning.writes.is_none() {
            return Ok(false);
        }
        if !self.storage.progress(cluster, placement)? {
            let timeout = self.volume_timeouts.get(&*entry.seen.object.pod().scheduler_name).unwrap_or(&TIMEOUT);
            let is_late = started.elapsed() > *timeout;
            return if is_late {
                Err(format!("its claims were not bound in {} s", timeout.as_secs()))
            } else {
                Ok(false)
            };
        }
        if entry.seen.problem.is_some() {
            return Err("the pod can no longer be read".into());
        }
        self.judge_again(pod, row).map(|()| true)
    }

    /// Runs the policies that are now in force for a pod whose volumes are ready, and assumes it on its node again.
    fn judge_again(&mut self, pod: &Key, row: u32) -> Result<(), String> {
        let Some(entry) = self.pods.get_mut(pod) else { return Ok(()) };
        let object = entry.unplaced();
        let Phase::Provisioning(provisioning) = &mut entry.phase else { return Ok(()) };
        let Placed { placement, judged, .. } = &mut provisioning.placed;
        let cluster = &mut self.mirror.cluster;
        cluster.apply(object.clone());
        let decision = self.scheduler.decide_on(cluster, &object, row, unix_second());
        self.feed.report(&object, decision.outcome.is_ok().then_some(&placement.node), &decision);
        let mut fresh = decision.outcome?;
        let is_provided = |claim: &Key| claims(placement).any(|(_, earlier)| earlier == claim);
        if let Some((_, claim)) = claims(&fresh).find(|(_, claim)| !is_provided(claim)) {
            return Err(format!("a policy now has an effect on claim {} too", claim.name));
        }

        // Later placements have counted on what was first reserved, so that stands unless its grounds have changed.
        let has_same_policies = fresh.policies.iter().map(Arc::as_ptr).eq(placement.policies.iter().map(Arc::as_ptr));
        if !has_same_policies || judged.labels() != object.labels() || judged.annotations() != object.annotations() {
            sign(&object, &mut fresh);
            *placement = fresh;
        }
        placement.effects.retain(|effect| matches!(effect, Effect::AnnotatePod { .. }));
        assume(cluster, &object, placement).map(drop).map_err(|error| error.to_string())
    }

    fn leave_provisioning(&mut self, pod: &Key) -> Option<Provisioning> {
        self.storage.waiting.take(pod)?;
        match std::mem::replace(&mut self.pods.get_mut(pod)?.phase, Phase::Queued) {
            Phase::Provisioning(provisioning) => Some(*provisioning),
            _ => None,
        }
    }

    pub(super) fn give_up_provisioning(&mut self, pod: &Key, why: &str) {
        let Some(provisioning) = self.leave_provisioning(pod) else { return };
        let message = format!("binding volumes for {} failed: {why}", provisioning.placed.placement.node);
        let started = provisioning.placed.started;
        self.mirror.cluster.apply(self.pods[pod].unplaced());
        self.stop_provisioning(pod, provisioning, true);
        self.fail(pod, wasched_sandbox::printable(&message), started);
    }

    /// Writes that are still under way are undone when they end.
    pub(super) fn stop_provisioning(&mut self, pod: &Key, provisioning: Provisioning, is_undone: bool) {
        self.storage.waiting.remove(pod);
        if let Some(writes) = provisioning.writes.filter(|_| is_undone) {
            self.undo(pod, writes);
        }
    }

    fn undo(&mut self, pod: &Key, writes: Vec<Write>) {
        let Some(writer) = &mut self.writer else { return };
        let pod = pod.clone();
        self.storage.busy.insert(pod.clone());
        // Other pods may be waiting for these claims and volumes, so undoing goes first.
        writer.queue_placement(&pod.clone(), i32::MAX, |api| async move {
            let mut unwritten = Vec::new();
            for write in writes {
                let was_made = write.undo(&api).await.unwrap_or_else(|error| {
                    tracing::warn!(%pod, kind = write.target.0, name = %write.target.1, %error, "cannot undo an effect");
                    false
                });
                unwritten.extend((!was_made).then_some(write));
            }
            Done::VolumeUndoing { pod, unwritten }
        });
    }

    pub(super) fn follow_volume_undoing(&mut self, pod: &Key, unwritten: Vec<Write>) {
        self.storage.busy.remove(pod);
        for Write { target, version, .. } in unwritten {
            if self.storage.versions.get(&target) == Some(&version)
                && let Some(object) = self.storage.covered.remove(&target)
            {
                self.mirror.cluster.apply(object);
            }
        }
    }
}

impl Write {
    fn path(&self) -> String {
        match &self.target {
            (kind::CLAIM, Key { namespace, name }) => {
                format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}")
            }
            (_, volume) => format!("/api/v1/persistentvolumes/{volume}"),
        }
    }

    /// Gives the fields that effects touch the values that they have in `object`, if the target is at `version`.
    fn patch(&self, object: &Object, version: &str) -> Value {
        let key = if self.target.0 == kind::CLAIM { Effect::SELECTED_NODE } else { BOUND_BY_CONTROLLER };
        let annotations = json!({key: object.annotations().get(key)});
        let mut patch = json!({"metadata": {"resourceVersion": version, "annotations": annotations}});
        if self.target.0 == kind::VOLUME {
            let mut reference = object.to_json()["spec"]["claimRef"].take();
            if reference.is_object() {
                // Indexing makes an absent field null, which is what removes it.
                reference["uid"] = reference["uid"].take();
            }
            patch["spec"] = json!({"claimRef": reference});
        }
        patch
    }

    async fn make(&self, api: &Api) -> Result<(), ApiError> {
        let (path, patch, mut pauses) = (self.path(), self.patch(&self.after, &self.version), Pauses::default());
        loop {
            match api.patch(&path, &patch).await {
                // The earlier try may be what changed it. The watch will tell.
                Err(error) if error.is_stale() && pauses.count() > 0 => return Ok(()),
                Err(error) if error.is_stale() || error.is_refusal() || pauses.count() == MAX_TRIES => {
                    return Err(error);
                }
                Err(_) => pauses.next().await,
                Ok(_) => return Ok(()),
            }
        }
    }

    /// Takes the effect back unless it has led to a bound volume. Returns whether the object has changed at all.
    async fn undo(&self, api: &Api) -> Result<bool, ApiError> {
        let mut pauses = Pauses::default();
        loop {
            match self.try_undo(api).await {
                Err(error) if error.code == Some(404) => return Ok(true),
                Err(error) if !error.is_refusal() && pauses.count() < MAX_TRIES => pauses.next().await,
                result => return result,
            }
        }
    }

    async fn try_undo(&self, api: &Api) -> Result<bool, ApiError> {
        let present: Value = parse(&api.get(&self.path()).await?)?;
        let version = present["metadata"]["resourceVersion"].as_str().unwrap_or_default();
        let (mark, is_bound) = match self.target.0 {
            kind::CLAIM => {
                ("/metadata/annotations/volume.kubernetes.io~1selected-node", present["spec"]["volumeName"].is_string())
            }
            // The volume controller sets this before it touches the claim.
            _ => ("/spec/claimRef/uid", present["status"]["phase"] == "Bound"),
        };
        let is_ours = present["metadata"]["uid"] == self.after.uid()
            && present.pointer(mark).and_then(Value::as_str) == self.after.field(mark).as_deref();
        if is_ours && !is_bound {
            api.patch(&self.path(), &self.patch(&self.before, version)).await?;
        }
        Ok(*version != *self.version)
    }
}
