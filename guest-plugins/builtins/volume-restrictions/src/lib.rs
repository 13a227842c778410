//! `VolumeRestrictions`: some in-tree disks cannot be shared by pods on one node, and a `ReadWriteOncePod` claim cannot
//! be shared at all.

use serde::Deserialize;
use storage::{CLAIM, PodClaims, malformed, not_found};
use wasched_sdk::Description;
use wasched_sdk::prelude::*;

const DISK_IN_USE: &str = "node(s) had no available disk";
const CLAIM_IN_USE: &str =
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod";

/// A volume source whose disks can conflict.
struct Source {
    /// Reading `/spec/volumes` whole would include the token volume, whose name differs from pod to pod.
    pointer: &'static str,
    readers_may_share: bool,
}

const SOURCES: [Source; 4] = [
    Source { pointer: "/spec/volumes/*/awsElasticBlockStore", readers_may_share: false },
    Source { pointer: "/spec/volumes/*/gcePersistentDisk", readers_may_share: true },
    Source { pointer: "/spec/volumes/*/iscsi", readers_may_share: true },
    Source { pointer: "/spec/volumes/*/rbd", readers_may_share: true },
];

/// A disk of any of the sources.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Disk {
    #[serde(rename = "volumeID", alias = "pdName", alias = "iqn", alias = "image")]
    name: String,
    read_only: Option<bool>,
    pool: Option<String>,
    monitors: Option<Vec<String>>,
}

impl Disk {
    fn conflicts_with(&self, other: &Self, source: &Source) -> bool {
        let same_cluster = match (&self.monitors, &other.monitors) {
            (Some(ours), Some(theirs)) => ours.iter().any(|monitor| theirs.contains(monitor)),
            _ => true,
        };
        let shared = source.readers_may_share && self.read_only == Some(true) && other.read_only == Some(true);
        self.name == other.name && self.pool() == other.pool() && same_cluster && !shared
    }

    fn pool(&self) -> &str {
        self.pool.as_deref().unwrap_or("rbd")
    }
}

support::policy_without_arguments!(VolumeRestrictions);

impl Describer for VolumeRestrictions {
    const KINDS: &[&str] = &[CLAIM];

    fn describe(&self, description: &Description) {
        description.name("VolumeRestrictions");
    }
}

impl Predicate for VolumeRestrictions {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let claims = PodClaims::persistent(pod);
        if let Some(name) = claims.as_ref().and_then(PodClaims::first_missing) {
            verdicts.reject_pod(&Rejection::new(not_found("persistentvolumeclaim", name)));
            return Ok(());
        }

        let mut taken = Vec::new();
        let mut has_disks = false;
        for source in &SOURCES {
            if let Some(wanted) = pod.json::<Vec<Option<Disk>>>(source.pointer)? {
                has_disks = true;
                taken.extend(rows_with_conflict(&wanted, source, nodes, verdicts)?);
            }
        }
        taken.sort_unstable();
        taken.dedup();
        verdicts.reject(&taken, &Rejection::new(DISK_IN_USE).preemption_may_help());

        if let Some(rejection) = claims.as_ref().map(exclusive_claim_in_use).transpose()?.flatten() {
            let others: Vec<u32> = (0..nodes.len() as u32).filter(|row| taken.binary_search(row).is_err()).collect();
            verdicts.reject(&others, &rejection);
        } else if !has_disks {
            verdicts.ignore_nominees();
        }
        Ok(())
    }
}

/// Returns the rows on which a resident uses one of the pod's disks of this source, and reports a detail for each.
fn rows_with_conflict(
    wanted: &[Option<Disk>],
    source: &Source,
    nodes: &Nodes,
    verdicts: &Verdicts,
) -> Result<Vec<u32>> {
    let query = PodQuery::new(&[]);
    query.with_field(source.pointer, true);
    let residents = nodes.residents(&query);
    let disks = residents.text(source.pointer).json::<Vec<Option<Disk>>>();
    let mut rows = Vec::new();
    for (resident, (row, used)) in residents.parents().into_iter().zip(disks.iter()).enumerate() {
        let Some(used) = used else { continue };
        let used = used.as_ref().map_err(|error| malformed(&residents, resident, source.pointer, error))?;
        let is_wanted = |disk: &&Disk| wanted.iter().flatten().any(|ours| ours.conflicts_with(disk, source));
        if let Some(disk) = used.iter().flatten().find(is_wanted) {
            verdicts.details(&[row], |_| format!("disk {} is in use by {}", disk.name, pod_name(&residents, resident)));
            rows.push(row);
        }
    }
    Ok(rows)
}

/// The rejection for the first `ReadWriteOncePod` claim that another pod uses. Unlike in kube-scheduler, a pod also
/// uses the claims of its `ephemeral` volumes.
fn exclusive_claim_in_use(claims: &PodClaims) -> Result<Option<Rejection>> {
    for (row, claim) in claims.named.iter().enumerate() {
        let modes: Vec<String> = storage::field_of(&claims.objects, row, "/spec/accessModes")?.unwrap_or_default();
        if modes.iter().any(|mode| mode == "ReadWriteOncePod") {
            let users = claims.objects.select(&[row as u32]).users();
            if !users.is_empty() {
                let detail = || format!("claim {} is in use by {}", claim.name, pod_name(&users, 0));
                return Ok(Some(Rejection::new(CLAIM_IN_USE).preemption_may_help().detail(detail)));
            }
        }
    }
    Ok(None)
}

fn pod_name(pods: &Objects, row: usize) -> String {
    let namespace = pods.select(&[row as u32]).text("/metadata/namespace");
    format!("pod {}/{}", namespace.text(0).unwrap_or_default(), storage::name_of(pods, row))
}

export!(VolumeRestrictions: Predicate, Describer);
