//! Finds the nodes for which a StorageClass can provision a volume.
//!
//! As in kube-scheduler, each claim is compared with a CSIStorageCapacity by itself, and placements do not reduce it.

use serde::Deserialize;
use storage::{CLASS, field_of};
use support::rows::rows_where;
use wasched_sdk::prelude::*;
use wasched_sdk::{ObjectName, Requirement};

use crate::claims::WaitingClaim;
use crate::topology::{Topology, mask};

const CAPACITY: &str = "CSIStorageCapacity.storage.k8s.io";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AllowedTopology {
    match_label_expressions: Option<Vec<AllowedLabel>>,
}

#[derive(Deserialize)]
struct AllowedLabel {
    key: String,
    values: Vec<String>,
}

/// The StorageClass of a claim, with the driver that provisions its volumes.
pub struct Provisioner {
    class: Objects,
    driver: String,
}

impl Provisioner {
    /// Returns `None` if the class is missing or provisions nothing.
    pub fn of(claim: &WaitingClaim) -> Option<Self> {
        let class = Objects::get(CLASS, &[ObjectName::global(&claim.class)]);
        let driver = class.text("/provisioner").get(0).clone()?;
        (!matches!(driver.as_str(), "" | NO_PROVISIONER)).then_some(Self { class, driver })
    }

    /// For each node, whether the class makes volumes there. `None` if it does everywhere.
    pub fn allowed(&self, topology: &mut Topology) -> Result<Option<Vec<bool>>> {
        let terms: Vec<AllowedTopology> = field_of(&self.class, 0, "/allowedTopologies")?.unwrap_or_default();
        if terms.is_empty() {
            return Ok(None);
        }
        let mut rows = Vec::new();
        for labels in
            terms.into_iter().filter_map(|term| term.match_label_expressions).filter(|labels| !labels.is_empty())
        {
            let requirement = |AllowedLabel { key, values }| Requirement { key, operator: "In".to_owned(), values };
            rows.extend(topology.matching(&labels.into_iter().map(requirement).collect::<Vec<_>>()));
        }
        Ok(Some(mask(rows, topology.nodes.len())))
    }

    /// For each node, whether the driver reports room for the claim there. `None` if it does not report its capacity.
    pub fn has_room(&self, claim: &WaitingClaim, nodes: &Nodes) -> Option<Vec<bool>> {
        Some(mask(nodes.selected_by(&self.sufficient_reports(claim)?, "/nodeTopology").rows, nodes.len()))
    }

    /// As [`has_room`](Self::has_room), with the `capacity` of the first report that shows room on each node.
    pub fn capacities(&self, claim: &WaitingClaim, nodes: &Nodes) -> Option<Vec<Option<i64>>> {
        let reports = self.sufficient_reports(claim)?;
        let selections = nodes.selected_by(&reports, "/nodeTopology");
        let mut by_row = vec![None; nodes.len()];
        for (report, capacity) in reports.quantity("/capacity").into_iter().enumerate() {
            for &row in selections.of(report) {
                by_row[row as usize].get_or_insert(capacity.unwrap_or(0));
            }
        }
        Some(by_row)
    }

    /// The CSIStorageCapacity objects that have room for the claim. `None` if the driver does not report its capacity.
    fn sufficient_reports(&self, claim: &WaitingClaim) -> Option<Objects> {
        let driver = Objects::get("CSIDriver.storage.k8s.io", &[ObjectName::global(&self.driver)]);
        let (Some(size), Some("true")) = (claim.size, driver.text("/spec/storageCapacity").text(0)) else {
            return None;
        };
        let reports = Objects::find(CAPACITY, "/storageClassName", &claim.class);
        let largest = reports.quantity("/maximumVolumeSize").into_iter().zip(reports.quantity("/capacity"));
        let fits = largest.map(|(maximum, total)| maximum.or(total).is_some_and(|largest| largest >= size));
        Some(reports.select(&rows_where(fits)))
    }
}
