//! The in-tree volume plugins whose disks CSI drivers now attach.

use wasched_sdk::Nodes;

use crate::CSI_NODE;

/// An in-tree volume plugin, and the CSI driver that replaced it.
pub struct InTree {
    /// Its name as a provisioner, and in a CSINode's list of migrated plugins.
    pub name: &'static str,
    /// The CSI driver that replaced it.
    pub driver: &'static str,
    /// The field that holds its disks, in a pod's volume and in a PersistentVolume's spec.
    pub source: &'static str,
    /// The field of `source` that identifies a disk.
    pub disk: &'static str,
    /// The node label that the driver uses for zones, where migration rewrites a volume's node affinity.
    pub zone_label: Option<&'static str>,
    /// Whether its disks count against the driver's limit only on [`migrated_rows`](Self::migrated_rows).
    pub limited_once_migrated: bool,
}

/// Every in-tree plugin that kube-scheduler takes into account.
pub static IN_TREE: [InTree; 5] = [
    InTree {
        name: "kubernetes.io/aws-ebs",
        driver: "ebs.csi.aws.com",
        source: "awsElasticBlockStore",
        disk: "volumeID",
        zone_label: Some("topology.ebs.csi.aws.com/zone"),
        limited_once_migrated: false,
    },
    InTree {
        name: "kubernetes.io/azure-disk",
        driver: "disk.csi.azure.com",
        source: "azureDisk",
        disk: "diskURI",
        zone_label: None,
        limited_once_migrated: false,
    },
    InTree {
        name: "kubernetes.io/cinder",
        driver: "cinder.csi.openstack.org",
        source: "cinder",
        disk: "volumeID",
        zone_label: Some("topology.cinder.csi.openstack.org/zone"),
        limited_once_migrated: false,
    },
    InTree {
        name: "kubernetes.io/gce-pd",
        driver: "pd.csi.storage.gke.io",
        source: "gcePersistentDisk",
        disk: "pdName",
        zone_label: Some("topology.gke.io/zone"),
        limited_once_migrated: false,
    },
    InTree {
        name: "kubernetes.io/portworx-volume",
        driver: "pxd.portworx.com",
        source: "portworxVolume",
        disk: "volumeID",
        zone_label: None,
        limited_once_migrated: true,
    },
];

impl InTree {
    /// For each node: whether its CSINode lists this plugin as migrated.
    pub fn migrated_rows(&self, nodes: &Nodes) -> Vec<bool> {
        let csi_nodes = nodes.related(CSI_NODE, "/metadata/name");
        let lists = csi_nodes.annotation("storage.alpha.kubernetes.io/migrated-plugins");
        let listed =
            lists.map(|list| list.as_deref().is_some_and(|list| list.split(',').any(|name| name == self.name)));
        let mut migrated = vec![false; nodes.len()];
        for (row, &listed) in csi_nodes.parents().into_iter().zip(listed.iter()) {
            migrated[row as usize] = listed;
        }
        migrated
    }
}
