//! Where a class can have a new volume made.

use serde::Deserialize;
use storage::{CLASS, field_of, malformed};
use support::rows::rows_where;
use wasched_sdk::prelude::*;
use wasched_sdk::{LabelSelector, ObjectName, Requirement};

use crate::claims::Waiting;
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

/// The class of a claim, if it makes volumes.
pub struct Provisioner {
    class: Objects,
    driver: String,
}

impl Provisioner {
    pub fn of(claim: &Waiting) -> Option<Self> {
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
    pub fn has_room(&self, claim: &Waiting, topology: &mut Topology) -> Result<Option<Vec<bool>>> {
        let driver = Objects::get("CSIDriver.storage.k8s.io", &[ObjectName::global(&self.driver)]);
        let (Some(size), Some("true")) = (claim.size, driver.text("/spec/storageCapacity").text(0)) else {
            return Ok(None);
        };
        let reports = Objects::find(CAPACITY, "/storageClassName", &claim.class);
        let largest = reports.quantity("/maximumVolumeSize").into_iter().zip(reports.quantity("/capacity"));
        let fits = largest.map(|(maximum, total)| maximum.or(total).is_some_and(|largest| largest >= size));
        let reports = reports.select(&rows_where(fits));

        let mut room = vec![false; topology.nodes.len()];
        let mut mark = |rows: &[u32]| rows.iter().for_each(|&row| room[row as usize] = true);
        let selectors = reports.text("/nodeTopology");
        for (id, text) in (0..).zip(selectors.values()) {
            // A report without a topology is for storage that no node reaches.
            let Some(text) = text else { continue };
            if let Some((key, value)) = single_label(text) {
                mark(topology.index(key).rows(value));
                continue;
            }
            let selector = serde_json::from_str::<LabelSelector>(text).map_err(|error| {
                let row = selectors.index().iter().position(|&value| value == id).unwrap_or_default();
                malformed(&reports, row, "/nodeTopology", &error)
            })?;
            mark(&topology.matching(&selector.into_requirements()));
        }
        Ok(Some(room))
    }
}

/// The key and value of `{"matchLabels":{"key":"value"}}`. Drivers of local storage publish one of these per node.
fn single_label(selector: &str) -> Option<(&str, &str)> {
    let pair = selector.strip_prefix(r#"{"matchLabels":{""#)?.strip_suffix(r#""}}"#)?;
    let (key, value) = pair.split_once('"')?;
    let value = value.strip_prefix(r#":""#)?;
    (!value.contains('"') && !pair.contains('\\')).then_some((key, value))
}
