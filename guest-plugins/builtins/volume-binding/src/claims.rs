//! The pod's claims, sorted into those that are bound and those that wait for the pod to have a node.

use serde::Deserialize;
use storage::{ClassNames, PodClaims, field_of, not_found};
use wasched_sdk::prelude::*;

/// The claims of a pod, all of which exist and are usable.
pub struct Claims<'a> {
    pub all: &'a PodClaims,
    /// The bound claims as rows of `all`, in the pod's order.
    pub bound: Vec<usize>,
    /// The unbound claims in the order in which they choose volumes: those with a selected node, then the others from
    /// the smallest.
    pub waiting: Vec<WaitingClaim<'a>>,
}

/// An unbound claim whose class waits for the first consumer.
pub struct WaitingClaim<'a> {
    pub row: usize,
    pub name: &'a str,
    pub class: String,
    /// The request, in bytes.
    pub size: Option<i64>,
    /// The node for which a provisioner has already been asked to make its volume.
    pub selected_node: Option<String>,
    /// Whether the selected node holds another member of the pod's gang, and the volume can serve many nodes. The pod
    /// is then free to go elsewhere, or a gang that shares a new volume could never start.
    pub is_shared_with_group: bool,
}

#[derive(Deserialize)]
struct Owner {
    name: String,
    uid: Option<String>,
    controller: Option<bool>,
}

impl<'a> Claims<'a> {
    /// Sorts the pod's claims. The inner error is the reason to reject the pod on every node.
    pub fn sort(pod: &Pod, all: &'a PodClaims) -> Result<std::result::Result<Self, String>> {
        if let Some(reason) = first_unusable(pod, all)? {
            return Ok(Err(reason));
        }
        let volume_names = all.objects.text("/spec/volumeName");
        let completed = all.objects.annotation("pv.kubernetes.io/bind-completed");
        let has_volume = |row| volume_names.text(row).is_some_and(|name| !name.is_empty());
        let (bound, unbound): (Vec<_>, Vec<_>) =
            (0..all.named.len()).partition(|&row| has_volume(row) && completed.get(row).is_some());
        if unbound.is_empty() {
            return Ok(Ok(Self { all, bound, waiting: Vec::new() }));
        }

        let classes = ClassNames::of(&all.objects);
        let waits = storage::waits_for_consumer(&classes.classes());
        if unbound.iter().any(|&row| has_volume(row) || !waits[row]) {
            return Ok(Err("pod has unbound immediate PersistentVolumeClaims".to_owned()));
        }
        let sizes = all.objects.quantity("/spec/resources/requests/storage");
        let selected = all.objects.annotation("volume.kubernetes.io/selected-node");
        let describe = |row: usize| WaitingClaim {
            row,
            name: &all.named[row].name,
            class: classes.get(row).to_owned(),
            size: sizes[row],
            selected_node: selected.get(row).clone(),
            is_shared_with_group: selected
                .text(row)
                .is_some_and(|node| allows_many_nodes(&all.objects, row) && holds_member(pod, node)),
        };
        let mut waiting: Vec<_> = unbound.into_iter().map(describe).collect();
        waiting.sort_by_key(|claim| claim.selected_node.is_none().then_some(claim.size));
        Ok(Ok(Self { all, bound, waiting }))
    }

    /// Keeps only the claims that need a volume, each once even if the pod mounts it twice.
    pub fn keep_distinct_waiting(&mut self) {
        self.bound.clear();
        let mut seen = std::collections::BTreeSet::new();
        self.waiting.retain(|claim| seen.insert(claim.name));
    }
}

fn allows_many_nodes(claims: &Objects, row: usize) -> bool {
    let modes: Vec<String> = field_of(claims, row, "/spec/accessModes").ok().flatten().unwrap_or_default();
    modes.iter().any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany")
}

/// Whether a member of the pod's group is on the node.
fn holds_member(pod: &Pod, node: &str) -> bool {
    pod.placed_members().is_some_and(|members| {
        let all = Nodes::all();
        all.select(&all.named(&[node.to_owned()])).count(&members).iter().any(|count| *count > 0)
    })
}

/// The reason why the pod must wait, for the first claim that is missing, lost, being deleted or another pod's.
fn first_unusable(pod: &Pod, claims: &PodClaims) -> Result<Option<String>> {
    let objects = &claims.objects;
    let exists = objects.exists();
    let phases = objects.text("/status/phase");
    let deleted = objects.text("/metadata/deletionTimestamp");
    for (row, claim) in claims.named.iter().enumerate() {
        let namespace = &claims.namespace;
        let name = &claim.name;
        let reason = if !exists[row] && claim.ephemeral {
            format!("waiting for ephemeral volume controller to create the persistentvolumeclaim \"{name}\"")
        } else if !exists[row] {
            not_found("persistentvolumeclaim", name)
        } else if phases.text(row) == Some("Lost") {
            let volume = objects.text("/spec/volumeName").get(row).clone().unwrap_or_default();
            format!("persistentvolumeclaim \"{name}\" bound to non-existent persistentvolume \"{volume}\"")
        } else if deleted.get(row).is_some() {
            format!("persistentvolumeclaim \"{name}\" is being deleted")
        } else if claim.ephemeral && !is_controlled_by(pod, objects, row)? {
            format!("PVC {namespace}/{name} was not created for pod {namespace}/{} (pod is not owner)", pod.name())
        } else {
            continue;
        };
        return Ok(Some(reason));
    }
    Ok(None)
}

fn is_controlled_by(pod: &Pod, claims: &Objects, row: usize) -> Result<bool> {
    let owners: Vec<Owner> = field_of(claims, row, "/metadata/ownerReferences")?.unwrap_or_default();
    let Some(owner) = owners.into_iter().find(|owner| owner.controller == Some(true)) else { return Ok(false) };
    // A pod in a manifest has no uid yet.
    Ok(match pod.field("/metadata/uid") {
        Some(uid) => owner.uid == Some(uid),
        None => owner.name == pod.name(),
    })
}
