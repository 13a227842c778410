//! What a pod's claims ask of a node.

use std::collections::{BTreeMap, BTreeSet};

use wasched_sdk::ObjectName;
use wasched_sdk::prelude::{Objects, Pod};

use crate::pool::{CLASS, CLASS_MARK, Class, Kind, Pool, ThinLimits};
use crate::{Lvm, home, size};

pub const CLAIM: &str = "PersistentVolumeClaim";
pub const CLASS_NAME: &str = "/spec/storageClassName";

#[derive(Default)]
pub struct Needs {
    /// The claims that already have a home.
    pub pins: Vec<Pin>,
    /// The pools in which volumes have yet to be promised, with the space that the claims without a home need.
    pub demands: BTreeMap<Pool, Demand>,
}

pub struct Pin {
    pub claim: String,
    pub node: String,
}

#[derive(Default)]
pub struct Demand {
    pub bytes: i64,
    /// Present if the pool is thin.
    pub thin: Option<ThinLimits>,
}

impl Needs {
    /// The error is the reason why no node will do.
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
            // A volume stays where it is when its class is deleted, or the last node with its pool.
            if may_be_ours {
                let nodes = home::mounted_on(&home::volumes_of(claims));
                self.pins
                    .extend(names.into_iter().zip(nodes).filter_map(|(claim, node)| Some(Pin { claim, node: node? })));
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
                    // Its other user may have been bound without a look at the pool, and selecting the node for this
                    // one is what has the volume made. The claim is in the node's account already, so it adds nothing.
                    if !has_volume && !is_selected {
                        self.add_demand(&class, 0)?;
                    }
                }
                // TopoLVM makes the logical volume before the PersistentVolume; the label agent only at the first mount.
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
