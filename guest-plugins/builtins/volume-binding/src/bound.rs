//! Finds the nodes that can reach a bound volume, by its node affinity and by CSI migration.

use storage::{BETA_REGION, BETA_ZONE, IN_TREE, REGION, ZONE, ZONE_SEPARATOR, field_of};
use wasched_sdk::Requirement;
use wasched_sdk::prelude::*;

use crate::topology::{Term, Topology, mask};

/// A volume's node affinity.
pub const TERMS: &str = "/spec/nodeAffinity/required/nodeSelectorTerms";

/// For each node, whether it reaches the one volume in `volume`.
pub fn reach(volume: &Objects, topology: &mut Topology) -> Result<Vec<bool>> {
    let terms: Option<Vec<Term>> = field_of(volume, 0, TERMS)?;
    let mut reach = admitted(terms.as_deref(), topology);
    for plugin in &IN_TREE {
        let Some(zone_label) = plugin.zone_label else { continue };
        if volume.text(&["/spec/", plugin.source].concat()).get(0).is_some() {
            let after_migration = admitted(migrate(terms.clone(), volume, zone_label).as_deref(), topology);
            for (row, migrated) in plugin.migrated_rows(topology.nodes).into_iter().enumerate() {
                if migrated {
                    reach[row] = after_migration[row];
                }
            }
        }
    }
    Ok(reach)
}

fn admitted(terms: Option<&[Term]>, topology: &mut Topology) -> Vec<bool> {
    let len = topology.nodes.len();
    terms.map_or_else(|| vec![true; len], |terms| mask(topology.matching_any(terms), len))
}

/// Rewrites an in-tree volume's node affinity as CSI migration does. The zones come from the affinity, or else from the
/// volume's labels, and are matched against the driver's own `zone_label`.
fn migrate(terms: Option<Vec<Term>>, volume: &Objects, zone_label: &str) -> Option<Vec<Term>> {
    let mut migrated = terms.clone().unwrap_or_default();
    let mut required = |key: &str| migrated.iter_mut().any(|term| term.expressions().iter().any(|one| one.key == key));
    let in_affinity = [ZONE, BETA_ZONE].into_iter().find(|key| required(key));
    let in_labels = || [ZONE, BETA_ZONE].into_iter().find_map(|key| Some((key, volume.label(key).get(0).clone()?)));

    let key = if let Some(key) = in_affinity {
        rename(&mut migrated, key, zone_label);
        key
    } else if let Some((key, zones)) = in_labels() {
        let values = zones.split(ZONE_SEPARATOR).map(str::trim).filter(|zone| !zone.is_empty()).map(str::to_owned);
        let zones = Requirement { key: zone_label.to_owned(), operator: "In".to_owned(), values: values.collect() };
        if zones.values.is_empty() {
            return terms;
        }
        if migrated.is_empty() {
            migrated.push(Term::default());
        }
        migrated.iter_mut().for_each(|term| term.expressions().push(zones.clone()));
        key
    } else {
        return terms;
    };
    if key == BETA_ZONE {
        rename(&mut migrated, BETA_REGION, REGION);
    }
    Some(migrated)
}

fn rename(terms: &mut [Term], from: &str, to: &str) {
    for requirement in terms.iter_mut().flat_map(Term::expressions).filter(|requirement| requirement.key == from) {
        to.clone_into(&mut requirement.key);
    }
}
