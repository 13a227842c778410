//! `NodeVolumeLimits`: a node may have no more volumes of a CSI driver than its CSINode allows. If the CSIDriver sets
//! `preventPodSchedulingIfMissing`, the CSINode must also list the driver.
//!
//! The volumes of residents and of VolumeAttachments count, each once. Telling volumes apart costs a string each, so a
//! cheap upper bound comes first, and volumes are read only for the nodes that might be full.

mod volumes;

use std::collections::BTreeSet;

use storage::{CLAIM, CSI_NODE, IN_TREE, InTree, PodClaims, VOLUME, malformed, not_found};
use support::rows::rows_where;
use wasched_sdk::prelude::*;
use wasched_sdk::{Description, ObjectName};

use crate::volumes::{Volume, inline_pointer};

const ATTACHMENT: &str = "VolumeAttachment.storage.k8s.io";
const CSI_DRIVER: &str = "CSIDriver.storage.k8s.io";
const DRIVER_NAMES: &str = "/spec/drivers/*/name";

support::policy_without_arguments!(NodeVolumeLimits);

impl Describer for NodeVolumeLimits {
    const KINDS: &[&str] = &[ATTACHMENT, CLAIM, CSI_DRIVER, CSI_NODE, VOLUME];

    fn describe(&self, description: &Description) {
        description.name("NodeVolumeLimits");
    }
}

impl Predicate for NodeVolumeLimits {
    fn filter(&self, pod: &Pod, nodes: &Nodes, verdicts: &Verdicts) -> Result {
        rows_are_independent();
        let mut wanted = volumes::inline_in_pod(pod)?;
        if let Some(claims) = PodClaims::of(pod) {
            if let Some(name) = claims.first_missing() {
                let missing = not_found("persistentvolumeclaim", name);
                let rejection = Rejection::new(format!("looking up PVC {}/{name}: {missing}", claims.namespace));
                verdicts.reject(&Vec::from_iter(0..nodes.len() as u32), &rejection);
                return Ok(());
            }
            wanted.extend(volumes::behind_claims(&claims.objects).into_iter().map(|(_, volume)| volume));
        }

        let mut full = Vec::new();
        let mut without_driver = Vec::new();
        for driver in wanted.iter().map(|volume| volume.driver.as_str()).collect::<BTreeSet<_>>() {
            let driver = Driver { name: driver, in_tree: IN_TREE.iter().find(|plugin| plugin.driver == driver) };
            let wanted: Vec<_> = wanted.iter().filter(|volume| volume.driver == driver.name).collect();
            // A node is reported only for the first driver that it lacks.
            let mut lacking = driver.rows_without_it(nodes);
            lacking.retain(|row| without_driver.binary_search(row).is_err());
            let reason = format!("{} CSI driver is not installed on the node", driver.name);
            verdicts.reject(&lacking, &Rejection::new(reason).preemption_may_help());
            without_driver.extend(lacking);
            without_driver.sort_unstable();
            full.extend(driver.full_rows(&wanted, nodes, verdicts)?);
        }
        full.sort_unstable();
        full.dedup();
        full.retain(|row| without_driver.binary_search(row).is_err());
        verdicts.reject(&full, &Rejection::new("node(s) exceed max volume count").preemption_may_help());
        Ok(())
    }
}

/// A CSI driver of which the pod needs volumes, with the in-tree plugin that it replaced.
struct Driver<'a> {
    name: &'a str,
    in_tree: Option<&'static InTree>,
}

impl Driver<'_> {
    /// The rows whose CSINode does not list the driver. Empty unless the CSIDriver sets
    /// `preventPodSchedulingIfMissing`.
    fn rows_without_it(&self, nodes: &Nodes) -> Vec<u32> {
        let object = Objects::get(CSI_DRIVER, &[ObjectName::global(self.name)]);
        if object.text("/spec/preventPodSchedulingIfMissing").text(0) != Some("true") {
            return Vec::new();
        }
        let csi_nodes = nodes.related(CSI_NODE, "/metadata/name");
        let names = csi_nodes.text(DRIVER_NAMES).json::<Vec<Option<String>>>();
        let own_name = Some(self.name.to_owned());
        let listing = names.rows_where(|names| matches!(names, Some(Ok(names)) if names.contains(&own_name)));
        let rows = csi_nodes.parents();
        let mut lacks_it = vec![true; nodes.len()];
        for csi_node in listing {
            lacks_it[rows[csi_node as usize] as usize] = false;
        }
        rows_where(lacks_it.into_iter())
    }

    /// Returns the rows on which `wanted` would exceed the limit, and reports a detail for each.
    fn full_rows(&self, wanted: &[&Volume], nodes: &Nodes, verdicts: &Verdicts) -> Result<Vec<u32>> {
        let Some(limits) = self.limits(nodes)? else { return Ok(Vec::new()) };
        let mut at_most = vec![wanted.len() as u32; nodes.len()];
        let inline = self.inline_volumes(nodes)?.into_iter().map(|(row, _)| row).collect();
        for rows in [nodes.claims().parents(), nodes.related(ATTACHMENT, "/spec/nodeName").parents(), inline] {
            rows.into_iter().for_each(|row| at_most[row as usize] += 1);
        }
        let maybe_full = rows_where(at_most.iter().zip(&limits).map(|(most, limit)| most > limit));
        if maybe_full.is_empty() {
            return Ok(maybe_full);
        }

        let nodes = nodes.select(&maybe_full);
        let migrated =
            self.in_tree.filter(|plugin| plugin.limited_once_migrated).map(|plugin| plugin.migrated_rows(&nodes));
        let used = self.used_by_residents(&nodes)?;
        let attached = self.attached(&nodes);
        let mut full = Vec::new();
        for (at, &row) in maybe_full.iter().enumerate() {
            let counts = |volume: &&Volume| !volume.in_tree || migrated.as_ref().is_none_or(|migrated| migrated[at]);
            let mut present = distinct(used[at].iter().filter(counts).map(|volume| volume.handle.as_str()));
            let mut new = distinct(wanted.iter().copied().filter(counts).map(|volume| volume.handle.as_str()));
            new.retain(|handle| present.binary_search(handle).is_err());
            // As in kube-scheduler, a wanted volume that is attached but not in use counts both as present and as new.
            present = distinct(present.into_iter().chain(attached[at].iter().map(String::as_str)));
            let present = present.len();
            let limit = limits[row as usize] as usize;
            if !new.is_empty() && present + new.len() > limit {
                verdicts.details(&[row], |_| {
                    format!("{} allows {limit} volume(s) and has {present}; the pod adds {}", self.name, new.join(", "))
                });
                full.push(row);
            }
        }
        Ok(full)
    }

    /// Each node's limit, which is `u32::MAX` where it has none. `None` if no node has one.
    fn limits(&self, nodes: &Nodes) -> Result<Option<Vec<u32>>> {
        const COUNTS: &str = "/spec/drivers/*/allocatable/count";

        // A whole driver entry has the node's ID, and so differs on every node. These two columns have few distinct
        // values.
        let csi_nodes = nodes.related(CSI_NODE, "/metadata/name");
        let counts = csi_nodes.text(COUNTS);
        if counts.values().iter().all(Option::is_none) {
            return Ok(None);
        }
        let counts = counts.json::<Vec<Option<u32>>>();
        let names = csi_nodes.text(DRIVER_NAMES).json::<Vec<Option<String>>>();
        let entries = names.map(|names| {
            let names = names.as_ref().map(|names| names.as_ref()).transpose();
            names.map(|names| names?.iter().position(|name| name.as_deref() == Some(self.name)))
        });
        let mut limits = None;
        for (csi_node, row) in csi_nodes.parents().into_iter().enumerate() {
            let entry = entries.get(csi_node).map_err(|error| malformed(&csi_nodes, csi_node, DRIVER_NAMES, error))?;
            let (Some(entry), Some(counts)) = (entry, counts.get(csi_node)) else { continue };
            let counts = counts.as_ref().map_err(|error| malformed(&csi_nodes, csi_node, COUNTS, error))?;
            if let Some(&Some(count)) = counts.get(entry) {
                limits.get_or_insert_with(|| vec![u32::MAX; nodes.len()])[row as usize] = count;
            }
        }
        Ok(limits)
    }

    /// The in-tree disks that residents name directly, each with the row of its node.
    fn inline_volumes(&self, nodes: &Nodes) -> Result<Vec<(u32, Volume)>> {
        let Some(plugin) = self.in_tree else { return Ok(Vec::new()) };
        let pointer = inline_pointer(plugin);
        let query = PodQuery::new(&[]);
        query.with_field(&pointer, true);
        let residents = nodes.residents(&query);
        let disks = residents.text(&pointer).json::<Vec<Option<String>>>();
        let mut volumes = Vec::new();
        for (resident, (row, disks)) in residents.parents().into_iter().zip(disks.iter()).enumerate() {
            let Some(disks) = disks else { continue };
            let disks = disks.as_ref().map_err(|error| malformed(&residents, resident, &pointer, error))?;
            volumes.extend(disks.iter().flatten().map(|disk| (row, Volume::in_tree(plugin, disk, None))));
        }
        Ok(volumes)
    }

    /// For each node, this driver's volumes that its residents use, with repeats.
    fn used_by_residents(&self, nodes: &Nodes) -> Result<Vec<Vec<Volume>>> {
        let claims = nodes.claims();
        let rows = claims.parents();
        let claimed = volumes::behind_claims(&claims).into_iter().map(|(claim, volume)| (rows[claim as usize], volume));
        let mut used = vec![Vec::new(); nodes.len()];
        for (row, volume) in claimed.chain(self.inline_volumes(nodes)?) {
            if volume.driver == self.name {
                used[row as usize].push(volume);
            }
        }
        Ok(used)
    }

    /// For each node, the handles of this driver's volumes that are attached to it, whether or not a pod uses them.
    fn attached(&self, nodes: &Nodes) -> Vec<Vec<String>> {
        let attachments = nodes.related(ATTACHMENT, "/spec/nodeName");
        let rows = attachments.parents();
        let ours = attachments.text("/spec/attacher").rows_where(|attacher| attacher.as_deref() == Some(self.name));
        let volumes = attachments.select(&ours).follow("/spec/source/persistentVolumeName", VOLUME);
        let mut attached = vec![Vec::new(); nodes.len()];
        for (attachment, handle) in ours.into_iter().zip(volumes.text(volumes::HANDLE).iter()) {
            attached[rows[attachment as usize] as usize].extend(handle.clone());
        }
        attached
    }
}

/// Sorts the handles and drops repeats.
fn distinct<'a>(handles: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut handles: Vec<_> = handles.collect();
    handles.sort_unstable();
    handles.dedup();
    handles
}

export!(NodeVolumeLimits: Predicate, Describer);
