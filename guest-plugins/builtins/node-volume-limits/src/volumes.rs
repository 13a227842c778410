//! Works out the CSI driver and volume handle behind a claim or an in-tree disk.

use storage::{BETA_ZONE, ClassNames, IN_TREE, InTree, VOLUME, ZONE, ZONE_SEPARATOR};
use wasched_sdk::prelude::*;

/// The field of a PersistentVolume that has the driver's name for the volume.
pub const HANDLE: &str = "/spec/csi/volumeHandle";

/// A volume that takes one of a node's attachments.
#[derive(Clone)]
pub struct Volume {
    pub driver: String,
    /// Tells the driver's volumes apart.
    pub handle: String,
    /// Whether the volume is declared with the in-tree source, and not as a CSI volume.
    pub in_tree: bool,
}

impl Volume {
    /// Builds the handle as CSI migration does, so that a disk counts once however it is declared.
    ///
    /// Every disk counts. kube-scheduler fails the pod for an inline disk that migration cannot translate, such as an
    /// Azure disk that is not `Managed`, and leaves out such a PersistentVolume.
    pub fn in_tree(plugin: &InTree, disk: &str, zones: Option<&str>) -> Self {
        let handle = match plugin.source {
            "awsElasticBlockStore" if disk.starts_with("aws://") => {
                disk.trim_end_matches('/').rsplit('/').next().unwrap_or(disk).to_owned()
            }
            "gcePersistentDisk" => match zones.and_then(|zones| zones.split_once(ZONE_SEPARATOR)) {
                Some((zone, _)) => {
                    let region = zone.rsplit_once('-').map_or(zone, |(region, _)| region);
                    format!("projects/UNSPECIFIED/regions/{region}/disks/{disk}")
                }
                None => format!("projects/UNSPECIFIED/zones/{}/disks/{disk}", zones.unwrap_or("UNSPECIFIED")),
            },
            _ => disk.to_owned(),
        };
        Self { driver: plugin.driver.to_owned(), handle, in_tree: true }
    }
}

/// The pointer to a pod's inline disks of this plugin. Reading `/spec/volumes` whole would keep pods from sharing an
/// answer, since each has a token volume with its own name.
pub fn inline_pointer(plugin: &InTree) -> String {
    ["/spec/volumes/*", plugin.source, plugin.disk].join("/")
}

/// The in-tree disks that the pod names directly.
pub fn inline_in_pod(pod: &Pod) -> Result<Vec<Volume>> {
    let mut volumes = Vec::new();
    for plugin in &IN_TREE {
        let disks: Vec<Option<String>> = pod.json(&inline_pointer(plugin))?.unwrap_or_default();
        volumes.extend(disks.iter().flatten().map(|disk| Volume::in_tree(plugin, disk, None)));
    }
    Ok(volumes)
}

/// The volumes of claims, each with its claim's row. Those that no driver attaches, such as local ones, are left out.
pub fn behind_claims(claims: &Objects) -> Vec<(u32, Volume)> {
    let volumes = claims.follow("/spec/volumeName", VOLUME);
    let drivers = volumes.text("/spec/csi/driver");
    let handles = volumes.text(HANDLE);
    let mut found = Vec::new();
    let mut other = Vec::new();
    let mut unbound = Vec::new();
    for (row, exists) in (0..).zip(volumes.exists()) {
        match (drivers.get(row as usize), handles.get(row as usize)) {
            (Some(driver), Some(handle)) => {
                found.push((row, Volume { driver: driver.clone(), handle: handle.clone(), in_tree: false }));
            }
            _ if exists => other.push(row),
            _ => unbound.push(row),
        }
    }
    if !other.is_empty() {
        found.extend(in_tree(&volumes.select(&other)).into_iter().map(|(at, volume)| (other[at], volume)));
    }
    if !unbound.is_empty() {
        found.extend(to_be_provisioned(&claims.select(&unbound)).into_iter().map(|(at, volume)| (unbound[at], volume)));
    }
    found
}

fn in_tree(volumes: &Objects) -> Vec<(usize, Volume)> {
    let zones = [volumes.label(BETA_ZONE), volumes.label(ZONE)];
    let mut found = Vec::new();
    for plugin in &IN_TREE {
        for (row, disk) in volumes.text(&["/spec", plugin.source, plugin.disk].join("/")).iter().enumerate() {
            if let Some(disk) = disk {
                let zones = zones.iter().filter_map(|label| label.text(row)).find(|zones| !zones.is_empty());
                found.push((row, Volume::in_tree(plugin, disk, zones)));
            }
        }
    }
    found
}

/// Counts each unbound claim as one future volume of its class's provisioner.
fn to_be_provisioned(claims: &Objects) -> Vec<(usize, Volume)> {
    let provisioners = ClassNames::of(claims).classes().text("/provisioner");
    let namespaces = claims.text("/metadata/namespace");
    let names = claims.text("/metadata/name");
    let volume = |row| {
        let provisioner = provisioners.text(row)?;
        let plugin = IN_TREE.iter().find(|plugin| plugin.name == provisioner);
        Some(Volume {
            driver: plugin.map_or(provisioner, |plugin| plugin.driver).to_owned(),
            handle: ["a volume for claim ", namespaces.text(row)?, "/", names.text(row)?].concat(),
            in_tree: plugin.is_some(),
        })
    };
    (0..claims.len()).filter_map(|row| Some((row, volume(row)?))).collect()
}
