//! Works out what a pod's claims require of a node: being their home, and free space in their pools.

use std::collections::{BTreeMap, BTreeSet};

use wasched_sdk::ObjectName;
use wasched_sdk::prelude::{Objects, Pod};

use crate::pool::{CLASS, CLASS_MARK, Class, Kind, Pool, ThinLimits};
use crate::{Lvm, home, size};

pub const CLAIM: &str = "PersistentVolumeClaim";
pub const CLASS_NAME: &str = "/spec/storageClassName";

/// What the pod's LVM claims require of a node.
#[derive(Default)]
pub struct Needs {
    /// The claims that already have a home.
    pub pins: Vec<Pin>,
    /// The space that the claims without a home need in each pool.
    pub demands: BTreeMap<Pool, Demand>,
}

/// A claim that ties the pod to its home node.
pub struct Pin {
    pub claim: String,
    pub node: String,
}

/// The space that a pod needs in one pool.
#[derive(Default)]
pub struct Demand {
    pub bytes: i64,
    /// For a thin pool, the strictest limits of the classes through which the pod uses it.
    pub thin: Option<ThinLimits>,
}

impl Needs {
    /// Reads the pod's claims. An error is the reason to reject the pod on every node.
    pub fn of(pod: &Pod, args: &Lvm) -> Result<Self, String> {
        let mut needs = Self::default();
        let names: BTreeSet<String> = pod.claims().into_iter().map(|claim| claim.name).collect();
        if names.is_empty() {
            return Ok(needs);
        }
        let namespace = pod.namespace();
        let names: Vec<_> = names.iter().map(|name| ObjectName::namespaced(&namespace, name)).collect();
        let claims = Objects::get(CLAIM, &names);
        if let Some(row) = claims.exists().iter().position(|exists| !exists) {
            return Err(format!("persistentvolumeclaim {:?} not found", names[row].name));
        }

        let class_names = claims.text(CLASS_NAME);
        for class_name in class_names.values().iter().flatten().filter(|name| !name.is_empty()) {
            let rows = class_names.rows_where(|name| name.as_ref() == Some(class_name));
            let claim_names = rows.iter().map(|&row| names[row as usize].name.clone()).collect();
            needs.add_class(class_name, &claims.select(&rows), claim_names, args)?;
        }
        Ok(needs)
    }

    /// Adds the pod's claims of one class.
    fn add_class(&mut self, class_name: &str, claims: &Objects, names: Vec<String>, args: &Lvm) -> Result<(), String> {
        let classes = Objects::get(CLASS, &[ObjectName::global(class_name)]);
        let class = Class::read(&classes, args).pop().flatten();
        let may_be_ours = class.is_some() || class_name.contains(CLASS_MARK) && classes.exists() == [false];
        let Some(class) = class.filter(|class| class.pool.has_agent()) else {
            // A volume still ties its pod to a node after its class is deleted, or after the last node drops the pool's
            // label.
            if may_be_ours {
                let nodes = home::mounted_on(&home::volumes_of(claims));
                for (claim, node) in names.into_iter().zip(nodes) {
                    self.pins.extend(node.map(|node| Pin { claim, node }));
                }
            }
            return Ok(());
        };

        let sizes = size::of_claims(claims, &class, args);
        let volume_names = claims.text(home::VOLUME_NAME);
        let selected_nodes = claims.text(home::SELECTED_NODE);
        let homes = home::names(claims, class.pool.kind);
        for (row, (claim, home)) in names.into_iter().zip(homes).enumerate() {
            let has_volume = volume_names.text(row).is_some_and(|name| !name.is_empty());
            let is_selected = selected_nodes.text(row).is_some_and(|name| !name.is_empty());
            match home {
                Some(node) => {
                    self.pins.push(Pin { claim, node });
                    // Another scheduler may have bound the claim's first user to a full node, and placing this pod is
                    // what gets the volume created. So the pool is checked. The node's account already includes the
                    // claim, so the demand is 0.
                    if !has_volume && !is_selected {
                        self.add_demand(&class, 0)?;
                    }
                }
                // A bound TopoLVM claim already has its space. The label agent allocates only at the first mount.
                None if has_volume && matches!(class.pool.kind, Kind::TopoLvm { .. }) => {}
                None => self.add_demand(&class, sizes[row])?,
            }
        }
        Ok(())
    }

    fn add_demand(&mut self, class: &Class, bytes: i64) -> Result<(), String> {
        let limits = class.thin_limits()?;
        let demand = self.demands.entry(class.pool.clone()).or_default();
        demand.bytes = demand.bytes.saturating_add(bytes);
        demand.thin = limits.map(|limits| demand.thin.map_or(limits, |earlier| earlier.stricter(limits)));
        Ok(())
    }
}
